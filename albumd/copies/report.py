"""Results of a fix or an undo, for display by a front end."""

import errno
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from albumd.corrections.plan import PCA_METHOD
from albumd.db.queries.copies import Correction
from albumd.errors import AlbumdError

OutcomeStatus = Literal[
    "fixed", "restored", "unchanged", "removed", "dismissed", "kept", "nothing", "skipped", "waiting", "failed"
]


@dataclass(frozen=True)
class FixOutcome:
    """The result for one photo."""

    path: Path
    status: OutcomeStatus
    copy_path: Path | None = None
    message: str | None = None
    """A description of the applied and the refused corrections."""
    corrections: tuple[Correction, ...] = ()
    """The corrections that this fix added."""


@dataclass(frozen=True)
class FixReport:
    """The results for a batch of photos."""

    outcomes: tuple[FixOutcome, ...] = ()
    abort_reason: str | None = None
    """The reason why some photos were not attempted."""
    inventable_photo_count: int = 0
    """After a bulk fix, the number of photos that are left for `fix --pending --invent`."""
    index_gap: str | None = None
    """The reason why a bulk fix could not invent eyes. See `FixRequest.index_gap`."""

    def __add__(self, other: FixReport) -> FixReport:
        return FixReport(
            self.outcomes + other.outcomes,
            self.abort_reason or other.abort_reason,
            self.inventable_photo_count + other.inventable_photo_count,
            self.index_gap or other.index_gap,
        )

    def count_outcomes(self, status: OutcomeStatus) -> int:
        """Return the number of outcomes with `status`."""
        return sum(outcome.status == status for outcome in self.outcomes)

    @property
    def invented_face_count(self) -> int:
        """The number of faces that received invented eyes."""
        return sum(correction.method == PCA_METHOD for outcome in self.outcomes for correction in outcome.corrections)


def describe_error(error: Exception, original_path: Path) -> str:
    """Return a message for the user that describes `error` and its remedy."""
    if isinstance(error, AlbumdError):
        return str(error)
    if not isinstance(error, OSError):
        return f"albumd could not correct it ({type(error).__name__}: {error})."
    if error.filename and Path(error.filename) == original_path:
        return f"Cannot read it: {error.strerror}."
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return f"Cannot write its copy: {error.strerror}. Make the folder writable, or set [fix] output_dir."
    return f"Cannot write its copy: {error.strerror or error}. Check the disk, or set [fix] output_dir."
