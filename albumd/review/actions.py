"""Review page actions. Each is validated against the displayed preview and can be taken back."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from albumd.copies.report import FixReport
from albumd.db.queries.decisions import list_decisions, record_decisions
from albumd.db.queries.photos import Photo, list_burst_photos
from albumd.library import actions
from albumd.library.session import Library
from albumd.review.outcomes import ActionOutcome, observe_action
from albumd.review.previews import Preview, PreviewService

log = logging.getLogger(__name__)


class ReviewActions:
    """The executor of review actions, with one background thread that writes accepted copies."""

    def __init__(self, library: Library, preview_service: PreviewService) -> None:
        self._library = library
        self._preview_service = preview_service
        # Accepted copies are written in the background. Those left pending by a restart are written first.
        self._copy_executor = ThreadPoolExecutor(1, "accepted copies")
        self._copy_executor.submit(self._write_accepted_copies)

    def run_action(
        self,
        photo_id: int,
        action: Callable[[Photo], FixReport | None],
        shown_picture_id: int | None = None,
        *,
        is_burst_wide: bool = False,
        other_photo_ids: Sequence[int] = (),
    ) -> tuple[ActionOutcome, str]:
        """Run `action` on the photo, and return its outcome and the token for `take_back_action`.

        The token also reverts changes to `other_photo_ids` and, if `is_burst_wide`, to the rest of the photo's burst.

        Raises:
            AlbumdError: The photo is moved, deleted or offline, or its picture is not `shown_picture_id`.
        """
        photo = actions.refresh_photo(self._library, photo_id)
        if shown_picture_id not in (None, photo.picture_id):
            raise actions.PlanChangedError
        with self._library.db.begin_read() as connection:
            burst_photos = list_burst_photos(connection, [photo]) if is_burst_wide else []
        other_photos = [actions.refresh_photo(self._library, other_id) for other_id in other_photo_ids]
        with actions.record_snapshot(self._library, photo, *burst_photos, *other_photos) as token:
            outcome = observe_action(self._library, photo, partial(action, photo))
        if any(change.after.has_decision("accepted") for change in outcome.changes):
            self._copy_executor.submit(self._write_accepted_copies)
        return outcome, token

    def take_back_action(self, photo_id: int, token: str) -> ActionOutcome:
        """Revert the action on `photo_id` that returned `token`."""
        photo = actions.refresh_photo(self._library, photo_id)
        return observe_action(self._library, photo, partial(actions.restore_snapshot, self._library, token))

    def accept_preview(self, photo: Photo, preview_id: str) -> None:
        """Mark `photo` as reviewed, with the `accept_effect` of the preview `preview_id`."""
        preview = self._verify_preview(photo.id, preview_id)
        plan_id = preview.plan_id if preview.accept_effect in ("write_copy", "remove_copy") else None
        actions.accept_photo(self._library, photo, plan_id, is_copy_declined=preview.accept_effect == "decline_copy")

    def write_previewed_copy(self, photo: Photo, preview_id: str) -> FixReport:
        """Write the copy that the preview `preview_id` showed, without marking `photo` as reviewed."""
        if (plan_id := self._verify_preview(photo.id, preview_id).plan_id) is None:
            raise actions.PlanChangedError
        report = self.write_plan(photo, plan_id)
        with self._library.db.begin_write() as connection:
            record_decisions(connection, to_remove=list_decisions(connection, photo.picture_id, "reviewed"))
        return report

    def write_plan(self, photo: Photo, plan_id: str) -> FixReport:
        """Accept the plan `plan_id` and write it now, on the background thread, which would otherwise race for it."""

        def accept_and_write() -> FixReport:
            actions.accept_photo(self._library, photo, plan_id)
            return actions.write_accepted_copies(self._library, photo)

        return self._copy_executor.submit(accept_and_write).result()

    def close(self) -> None:
        """Wait until all accepted copies are written."""
        self._copy_executor.shutdown()

    def _verify_preview(self, photo_id: int, preview_id: str) -> Preview:
        """Return the current preview, or raise PlanChangedError if its id is not `preview_id`."""
        _, preview = self._preview_service.refresh_preview(photo_id)
        if preview.id != preview_id:
            raise actions.PlanChangedError
        return preview

    def _write_accepted_copies(self) -> None:
        try:
            actions.write_accepted_copies(self._library)
        except Exception as error:  # no caller receives this error, so only the log and the lists report it
            log.warning("Cannot write an accepted copy: %s", error)
