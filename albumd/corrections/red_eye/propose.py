"""Proposals for detected and clicked red pupils."""

from albumd.config import FixSettings
from albumd.corrections.plan import RED_EYE_KIND, CorrectionSource, Proposal, RequestLevel
from albumd.db.database import Connection
from albumd.db.queries.copies import Correction
from albumd.db.queries.faces import list_red_eyes
from albumd.db.queries.photos import AnalysedPhoto
from albumd.findings import Box, RedEye

MAX_EXTENT_RATIO = 3.0
IS_REPEATABLE = True
UNCORRECTED_LABEL = "a red eye left as it is"


def list_enabled_red_eyes(connection: Connection, picture_id: int, settings: FixSettings) -> list[RedEye]:
    """Return the clicked pupils of `picture_id`, and the detected ones if `settings.red_eye` is set."""
    return [eye for eye in list_red_eyes(connection, picture_id) if settings.red_eye or eye.source == "click"]


def propose_corrections(connection: Connection, photo: AnalysedPhoto, settings: FixSettings) -> list[Proposal]:
    """Return one proposal for each red pupil in `photo`."""
    sources = (CorrectionSource("pupil", RequestLevel.SCHEDULE),)
    return [
        Proposal(RED_EYE_KIND, Box(eye.x - eye.r, eye.y - eye.r, 2 * eye.r, 2 * eye.r), eye.face_index, sources, eye)
        for eye in list_enabled_red_eyes(connection, photo.picture_id, settings)
    ]


def describe_correction(correction: Correction) -> str:
    """Return a short user-facing description of `correction`."""
    return "red eye corrected"
