"""The `propose` module of each kind of correction. A new kind needs an entry here and in `apply_registry`."""

from typing import Protocol

from albumd.config import FixSettings
from albumd.corrections.best_take import propose as best_take
from albumd.corrections.closed_eyes import propose as closed_eyes
from albumd.corrections.plan import CLOSED_EYES_KIND, FACE_KIND, RED_EYE_KIND, Proposal
from albumd.corrections.red_eye import propose as red_eye
from albumd.db.database import Connection
from albumd.db.queries.copies import Correction
from albumd.db.queries.photos import AnalysedPhoto


class CorrectionKind(Protocol):
    """The interface of a `propose` module, which reads only the index and imports no vision library."""

    MAX_EXTENT_RATIO: float
    """The size of the region whose pixels may change, as a multiple of the correction's box."""
    IS_REPEATABLE: bool
    """Whether applying the correction again reproduces the copy, which avoids compressing its pixels twice."""
    UNCORRECTED_LABEL: str
    """The user-facing label of a region that is not corrected."""

    def propose_corrections(
        self, connection: Connection, photo: AnalysedPhoto, settings: FixSettings
    ) -> list[Proposal]:
        """Return the proposals for `photo`, with the sources of every request level."""

    def describe_correction(self, correction: Correction) -> str:
        """Return a short user-facing description of `correction`."""


# In order of application.
CORRECTION_KINDS: dict[str, CorrectionKind] = {
    RED_EYE_KIND: red_eye,
    CLOSED_EYES_KIND: closed_eyes,
    FACE_KIND: best_take,
}
