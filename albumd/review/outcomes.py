"""The outcome of a page action: the stored state of the affected files before and after it."""

from collections.abc import Callable
from dataclasses import dataclass

from albumd.copies.report import FixReport
from albumd.db.queries.copies import CopyState, get_copy_by_original
from albumd.db.queries.decisions import Decision
from albumd.db.queries.photos import Photo
from albumd.db.queries.review_bursts import list_other_pick_ids
from albumd.library.session import Library
from albumd.library.snapshots import list_photo_decisions, list_related_photos
from albumd.review.photos import PhotoView, load_photo_views


@dataclass(frozen=True)
class StoredState:
    """What the index stores about one file."""

    photo: PhotoView
    decisions: list[Decision]
    copy_hash: str | None
    """None if the file has no copy on disk."""
    other_pick_names: list[str]
    """The file names of the other picked shots in its burst."""

    def has_decision(self, kind: str) -> bool:
        """Return whether a decision of `kind` is active."""
        return any(decision.kind == kind for decision in self.decisions)


@dataclass(frozen=True)
class StateChange:
    """The state of one file before and after an action."""

    before: StoredState
    after: StoredState

    @property
    def added_decisions(self) -> list[Decision]:
        """The decisions that are active only after the action."""
        return [decision for decision in self.after.decisions if decision not in self.before.decisions]

    @property
    def removed_decisions(self) -> list[Decision]:
        """The decisions that were active only before the action."""
        return [decision for decision in self.before.decisions if decision not in self.after.decisions]

    @property
    def is_copy_changed(self) -> bool:
        """Whether the copy was written or removed."""
        return self.before.copy_hash != self.after.copy_hash

    @property
    def is_empty(self) -> bool:
        """Whether the decisions and the copy are unchanged."""
        return not (self.is_copy_changed or self.added_decisions or self.removed_decisions)


@dataclass(frozen=True)
class ActionOutcome:
    """The changes to the photo `photo_id` and to its twins, versions and duplicates."""

    photo_id: int
    changes: list[StateChange]
    report: FixReport
    """The renderer's results, which give the reason for each refusal or failure."""

    @property
    def has_failed(self) -> bool:
        """Whether a copy could not be written or removed."""
        return bool(self.report.abort_reason or self.report.count_outcomes("failed"))


def observe_action(library: Library, photo: Photo, action: Callable[[], FixReport | None]) -> ActionOutcome:
    """Run `action`, and read its outcome from the index. The change to `photo` comes first."""
    old_states = _read_states(library, photo)
    report = action() or FixReport()
    new_states = _read_states(library, photo)
    file_ids = sorted(old_states.keys() & new_states.keys(), key=lambda file_id: (file_id != photo.id, file_id))
    return ActionOutcome(photo.id, [StateChange(old_states[id_], new_states[id_]) for id_ in file_ids], report)


def _read_states(library: Library, photo: Photo) -> dict[int, StoredState]:
    states = {}
    with library.db.begin_read() as connection:
        files = {file.id: file for file in list_related_photos(connection, [photo])}
        other_picks = load_photo_views(connection, list_other_pick_ids(connection, photo.picture_id))
        for view in load_photo_views(connection, list(files)):
            copy = get_copy_by_original(connection, view.file_path)
            states[view.id] = StoredState(
                photo=view,
                decisions=list_photo_decisions(connection, [files[view.id]]),
                copy_hash=copy.hash if copy and copy.state != CopyState.DELETED else None,
                other_pick_names=[pick.name for pick in other_picks],
            )
    return states
