"""Preview images and correction previews, read from the cache or rendered in a worker."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from threading import Semaphore
from typing import Literal

from albumd.copies.eligibility import JPEG_TWIN_MESSAGE
from albumd.corrections.plan import Plan, RequestLevel
from albumd.db.queries import review_photos
from albumd.db.queries.copies import get_copy_by_original
from albumd.db.queries.decisions import list_decisions
from albumd.db.queries.photos import get_photo_by_path, is_ready
from albumd.db.queries.review_photos import FaceView
from albumd.db.serialisation import compute_content_hash
from albumd.errors import AlbumdError
from albumd.filesystem.paths import format_path
from albumd.library.accept import find_name_conflict
from albumd.library.actions import PlanChangedError, build_preview_plan, refresh_photo
from albumd.library.session import Library
from albumd.review import crops
from albumd.review.cache import PreviewBundle, PreviewCache
from albumd.review.changes import ChangeSet, FaceChange, PlanSummary, SkipMessage
from albumd.review.photos import NotFoundError, PhotoView, get_photo_view, load_photo_views

AcceptEffect = Literal["review", "keep_copy", "write_copy", "remove_copy", "decline_copy"]

FULL_IMAGE_SIDES_PX = {"screen": crops.SCREEN_SIDE_PX, "detail": crops.DETAIL_SIDE_PX}


@dataclass(frozen=True)
class PreviewJob:
    """A call of a rendering function in this package. Its fields fully determine its output."""

    function_name: str
    arguments: tuple[object, ...]
    cache_dependencies: tuple[object, ...] = ()
    module_name: str = "rendering"

    @property
    def cache_key(self) -> str:
        """A hash of all fields."""
        return compute_content_hash(repr(self).encode())


@dataclass(frozen=True)
class Comparison:
    """One before/after comparison, with the donor's photo and face if it used one."""

    change: FaceChange
    donor: tuple[PhotoView, FaceView] | None


@dataclass(frozen=True)
class Preview:
    """The corrections in a photo's current copy, or otherwise those that a fix would write."""

    shown_state: object
    """Values that identify the photo, its findings and the corrected pixels."""
    comparisons: Sequence[Comparison] = ()
    messages: Sequence[SkipMessage] = ()
    version: str = ""
    """The cache version of the comparison images."""
    plan_id: str | None = None
    """The plan that Fix now writes. None if there is nothing new, or if it cannot be written."""
    accept_effect: AcceptEffect = "review"
    """What Accept does. It also selects the button's label."""

    @property
    def id(self) -> str:
        """A hash of everything that the page shows and that Accept applies."""
        return compute_content_hash(repr((self.shown_state, self.plan_id, self.accept_effect)).encode())

    def is_blink_omitted(self, face: FaceView) -> bool:
        """Return whether this preview shows an existing copy in which the eyes of `face` are not opened."""
        return self.accept_effect == "keep_copy" and not any(
            comparison.change.face_id == face.id and comparison.change.opening_method for comparison in self.comparisons
        )


class PreviewService:
    """The renderer and cache of previews."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._cache = PreviewCache(
            library.app_paths.cache_directory / "previews", library.settings.web.cache_megabytes * 10**6
        )
        # The worker pool is shared and first-in first-out, so many thumbnail jobs must not queue ahead of other work.
        self._worker_slots = Semaphore(library.workers.worker_count)
        # Part of the cache key: after a restart, other models or settings may render the same plan differently.
        self._start_time_ns = time.time_ns()

    def get_image(self, photo: PhotoView, name: str, version: str | None = None) -> bytes:
        """Return the JPEG `name`: `thumbnail`, `screen`, `detail`, a `preview_name`, `before<n>` or `after<n>`.

        Raises PlanChangedError if `version` is stale, since the browser would cache the new image under the old URL.
        """
        if name.startswith(("before", "after")):
            job = self._build_comparison_job(photo)
            if job and version not in (None, job.cache_key):
                raise PlanChangedError
            return self.get_job_output(job, name)
        if name in FULL_IMAGE_SIDES_PX:
            preview_crops = [crops.build_full_crop(name, photo.size, FULL_IMAGE_SIDES_PX[name])]
        else:
            preview_crops = [crops.build_full_crop("thumbnail", photo.size, crops.THUMBNAIL_SIDE_PX)]
            preview_crops += [
                crops.build_close_up_crop(subject.preview_name, subject.box, photo.size) for subject in photo.subjects
            ]
        return self.get_job_output(
            PreviewJob("render_crops", (photo.file_path, photo.file_hash, photo.size, preview_crops)), name
        )

    def refresh_preview(self, photo_id: int) -> tuple[PhotoView, Preview]:
        """Reindex the photo, its copy and its donors, and return its preview. Raises if the file is unavailable."""
        refresh_photo(self._library, photo_id)
        photo = get_photo_view(self._library, photo_id)
        return photo, self.get_preview(photo)

    def get_preview(self, photo: PhotoView) -> Preview:
        """Return the correction preview of `photo`, rendering it if it is not cached."""
        job = self._build_comparison_job(photo)
        findings = [(face.id, face.eye_state) for face in photo.faces], [red_eye.id for red_eye in photo.red_eyes]
        state = (photo.file_hash, findings)
        if job is None:
            is_declinable = photo.fix_note == JPEG_TWIN_MESSAGE and not photo.fixed_path
            return Preview(state, accept_effect="decline_copy" if is_declinable else "review")
        change_set = ChangeSet.from_json(self.get_job_output(job, "changes"))
        comparisons = [Comparison(change, self._find_donor(photo, change)) for change in change_set.changes]
        if not isinstance(plan := job.arguments[0], Plan):
            return Preview((state, job.cache_key), comparisons, change_set.messages, job.cache_key, None, "keep_copy")
        summary, messages = PlanSummary(*json.loads(self.get_job_output(job, "summary"))), change_set.messages
        plan_id: str | None = plan.id
        effect: AcceptEffect
        if photo.fix_status == "fixed" and not summary.is_new:
            plan_id, effect = None, "keep_copy"
        elif photo.fixed_path:
            effect = "write_copy" if comparisons else "remove_copy"
        elif comparisons and (conflict := find_name_conflict(self._library, photo.file_path, summary.converted_to)):
            plan_id, effect, messages = None, "decline_copy", [*messages, SkipMessage(None, format_path(conflict))]
        else:
            is_due = photo.fix_status in ("pending", "failed") or self._is_inventable(photo)
            effect = "write_copy" if comparisons and is_due else "decline_copy"
        # The rendered bytes identify the preview, since the cache key changes on a restart.
        return Preview((state, summary.copy_hash), comparisons, messages, job.cache_key, plan_id, effect)

    def _is_inventable(self, photo: PhotoView) -> bool:
        """Return whether a bulk fix skipped `photo` only because invented eyes need a request, such as Accept."""
        with self._library.db.begin_read() as connection:
            return review_photos.get_min_request_level(connection, photo.id) == RequestLevel.INVENT

    def _build_comparison_job(self, photo: PhotoView) -> PreviewJob | None:
        if not photo.has_correction:
            return None
        if photo.fixed_path and photo.fix_status not in ("pending", "failed") and not self._has_unapplied_blink(photo):
            return self._build_copy_comparison_job(photo)
        with self._library.db.begin_read() as connection:
            original = get_photo_by_path(connection, photo.file_path)
        if not is_ready(original):
            return None
        return PreviewJob(
            "render_plan_comparison",
            (build_preview_plan(self._library, original), photo.size),
            cache_dependencies=(self._start_time_ns,),
        )

    def _has_unapplied_blink(self, photo: PhotoView) -> bool:
        """Return whether a page action left a previewed blink uncorrected in a copy that albumd may rewrite.

        A `closed` mark adds no eyes to the copy, and a red-eye click writes only red eyes.
        """
        has_click = any(red_eye.source == "click" for red_eye in photo.red_eyes)
        with self._library.db.begin_read() as connection:
            declines = list_decisions(connection, photo.picture_id, "declined")
            return any(
                review_photos.is_face_uncorrected(connection, photo, face.id)
                for face in photo.closed_faces
                if face.mark or (has_click and not any(decline.is_inside(face.box) for decline in declines))
            )

    def _build_copy_comparison_job(self, photo: PhotoView) -> PreviewJob | None:
        with self._library.db.begin_read() as connection:
            copy = get_copy_by_original(connection, photo.file_path)
            edits = review_photos.list_edits(connection, photo.id)
        if copy is None:
            return None
        return PreviewJob(
            "render_copy_comparison",
            (photo.file_path, photo.file_hash, photo.size, copy.path, edits),
            cache_dependencies=(copy.hash,),
        )

    def _find_donor(self, photo: PhotoView, change: FaceChange) -> tuple[PhotoView, FaceView] | None:
        with self._library.db.begin_read() as connection:
            # A correction that a plan preserves from the copy has no source, so its donor is read from the index.
            edits = review_photos.list_edits(connection, photo.id)
            stored_donor_ids = {(edit.face_id, edit.method): edit.donor_face_id for edit in edits}
            face_id = change.donor_face_id or stored_donor_ids.get((change.face_id, change.opening_method or ""))
            photo_id = review_photos.find_file_id_by_face(connection, face_id)
            donors = [] if photo_id is None else load_photo_views(connection, [photo_id])
        return next(((donor, face) for donor in donors for face in donor.faces if face.id == face_id), None)

    def get_job_output(self, job: PreviewJob | None, name: str) -> bytes:
        """Return the output `name` of `job`, running the job if it is not cached. Raises NotFoundError if absent."""
        output = self._cache.get_or_render(job.cache_key, name, partial(self._run_job, job)) if job else None
        if output is None:
            raise NotFoundError(f"This photo has no preview named {name!r}.")
        return output

    def _run_job(self, job: PreviewJob) -> PreviewBundle:
        try:
            with self._worker_slots:
                future = self._library.workers.submit(
                    f"{__package__}.{job.module_name}:{job.function_name}", *job.arguments
                )
                bundle: PreviewBundle = future.result()
        except OSError as error:
            raise AlbumdError(f"Cannot read {format_path(error.filename or 'the photo')}: {error.strerror}.") from error
        return bundle
