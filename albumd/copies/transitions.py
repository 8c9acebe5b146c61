"""The copy state machine as a pure function. docs/architecture.md lists the same transitions."""

from enum import Enum, auto

from albumd.db.queries.copies import CopyState


class OriginalStatus(Enum):
    """The status of a copy's original, according to the index."""

    PRESENT = auto()
    REIMPORTED = auto()
    """A newly created file at the same path has the same bytes."""
    OFFLINE = auto()
    """The original is offline, unread or unwatched, so its status is unknown."""
    MOVED = auto()
    MISSING = auto()
    """The original is not at its path, but may be among the unread files."""
    DELETED = auto()
    MISMATCHED = auto()
    """The copy was unverified, and analysis shows that the photo is not its original."""


class CopyFileStatus(Enum):
    """The status of a copy's file on disk, relative to its row."""

    UNCHANGED = auto()
    CHANGED = auto()
    """The file was edited, restored, moved, or written by a process that was then killed."""
    MISSING = auto()
    OFFLINE = auto()
    """The disk is unavailable, so the status is unknown."""


class DesiredState(Enum):
    """The state of the copy that the caller requests."""

    UNCHANGED = auto()
    PRESENT = auto()
    RECREATED = auto()
    """Like PRESENT, but also replaces a deleted copy."""
    ABSENT = auto()


class Transition(Enum):
    """An action that `lifecycle` applies to a copy's file or row."""

    NO_OP = auto()
    RELINK = auto()
    DETACH = auto()
    PROMOTE_TO_PHOTO = auto()
    DELETE_RECORD = auto()
    UPDATE_RECORD = auto()
    MARK_DELETED = auto()
    WRITE_FILE = auto()
    REMOVE_FILE = auto()


def select_transition(
    state: CopyState, original_status: OriginalStatus, file_status: CopyFileStatus, desired_state: DesiredState
) -> Transition:
    """Return the next transition. The first matching rule applies."""
    has_file = state in (CopyState.WRITTEN, CopyState.EDITED)
    if original_status is OriginalStatus.MOVED:
        return Transition.RELINK
    if state is CopyState.KEPT or original_status is OriginalStatus.OFFLINE:
        return Transition.NO_OP
    if original_status is OriginalStatus.MISMATCHED:
        return Transition.DELETE_RECORD
    if original_status is OriginalStatus.MISSING:
        return Transition.DETACH
    if original_status is OriginalStatus.DELETED:
        return (
            Transition.PROMOTE_TO_PHOTO
            if has_file and file_status is not CopyFileStatus.MISSING
            else Transition.DELETE_RECORD
        )
    if file_status is CopyFileStatus.OFFLINE:
        return Transition.NO_OP
    if file_status is CopyFileStatus.CHANGED:
        return Transition.UPDATE_RECORD
    if file_status is CopyFileStatus.MISSING and has_file:
        return Transition.DELETE_RECORD if original_status is OriginalStatus.REIMPORTED else Transition.MARK_DELETED
    if state is CopyState.EDITED:
        return Transition.NO_OP
    if desired_state is DesiredState.RECREATED or (
        desired_state is DesiredState.PRESENT and state is not CopyState.DELETED
    ):
        return Transition.WRITE_FILE
    return (
        Transition.REMOVE_FILE
        if desired_state is DesiredState.ABSENT and state is CopyState.WRITTEN
        else Transition.NO_OP
    )
