"""The correction plan for one photo, and its results: picklable values that pass to and from a worker."""

import json
import os
from dataclasses import dataclass, fields, is_dataclass
from enum import IntEnum
from pathlib import Path
from typing import Self

from albumd.corrections import refusal_keys
from albumd.corrections.details import BlinkDetail, FaceDetail, PhotoSourceDetail, SwapDetail, VideoSourceDetail
from albumd.db.queries.copies import Correction
from albumd.db.queries.files import IndexedStat
from albumd.db.queries.photos import AnalysedPhoto
from albumd.db.queries.videos import VideoFile
from albumd.db.serialisation import compute_content_hash
from albumd.errors import AlbumdError
from albumd.findings import Box, Landmarks, Point, RedEye
from albumd.indexer.rotation import Rotation

RED_EYE_KIND, CLOSED_EYES_KIND, FACE_KIND = "red_eye", "closed_eyes", "face"
PCA_METHOD, MOTION_METHOD = "pca", "motion"


class PhotoChangedError(AlbumdError):
    """The file at `path` differs from the analysed file, so the analysis does not apply to it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path.name} changed or went after it was analysed."


class CorrectionRefusedError(AlbumdError):
    """A correction would look wrong. The message gives the reason, and the pixels are unchanged."""


class RequestLevel(IntEnum):
    """The explicitness of a request. Each level allows everything that the lower levels allow."""

    DECISION = 0
    SCHEDULE = 1
    PENDING = 2
    INVENT = 3
    """`fix --pending --invent`. `fix_states.min_request_level` stores the values up to this one."""
    PHOTO = 4


@dataclass(frozen=True)
class FixRequest:
    """The options that select which sources a plan may use."""

    level: RequestLevel
    points: tuple[Point, ...] = ()
    """Points that the user selected. A proposal that contains one may use sources of any level."""
    is_invention_allowed: bool = True
    is_copy_requested: bool = False
    """Whether to write a copy even after an undo or a deletion."""
    is_best_take: bool = False
    """Whether whole faces may be replaced."""
    index_gap: str | None = None
    """Why a donor may be missing from the index. If set, eyes are invented only for explicit proposals."""


@dataclass(frozen=True)
class PhotoFile:
    """A file and its indexed hashes. A worker rejects content that does not match `file_hash`."""

    path: Path
    file_hash: str
    picture_hash: str

    @classmethod
    def from_photo(cls, photo: AnalysedPhoto) -> Self:
        """Return the path and hashes of `photo`."""
        return cls(photo.path, photo.content_hash, photo.picture_hash)


@dataclass(frozen=True)
class Donor:
    """A face in another file that supplies pixels for a correction."""

    file: PhotoFile
    face_id: int
    landmarks: Landmarks


@dataclass(frozen=True)
class CorrectionSource:
    """One method of correcting a region, with its inputs."""

    method: str
    min_level: RequestLevel
    donor: Donor | None = None
    detail: PhotoSourceDetail | VideoSourceDetail | SwapDetail | Donor | None = None
    """Further input to `apply_correction`. For invented eyes, it is the donor of their colour and shape, if any."""
    is_chosen: bool = False
    """Whether the user chose this source, in which case it replaces the copy's existing correction."""
    donor_name: str | None = None
    """The name of the file that supplies the pixels, if `donor` is None."""
    is_blink_required: bool = False
    """Whether the source is refused unless the photo's video shows a blink. Never set in a preview."""


@dataclass(frozen=True)
class Proposal:
    """One region to correct, and the sources to try, best first."""

    kind: str
    box: Box
    face_id: int | None
    sources: tuple[CorrectionSource, ...]
    detail: RedEye | BlinkDetail | FaceDetail | None = None
    """None for a proposal that only preserves `existing_correction`."""
    skip_reason: str | None = None
    """Why the region is not corrected, if no source is tried."""
    is_donor_offline: bool = False
    existing_correction: Correction | None = None
    """The copy's correction in this region. Its pixels are preserved unless a source succeeds."""
    is_explicit: bool = False
    """Whether the user named this photo or selected a point in this region."""

    @property
    def video(self) -> VideoFile | None:
        """The photo's video, if this proposal is for closed eyes."""
        return self.detail.video if isinstance(self.detail, BlinkDetail) else None

    @property
    def is_marked_closed(self) -> bool:
        """Whether this proposal is for eyes that the user marked as closed."""
        return isinstance(self.detail, BlinkDetail) and self.detail.is_marked

    def is_same_region(self, correction: Correction) -> bool:
        """Return whether `correction` has this kind and box, allowing for a small shift by a new analysis."""
        box, other_box = self.box, correction.box
        is_aligned = box.contains_point(*other_box.centre) and other_box.contains_point(*box.centre)
        return self.kind == correction.kind and is_aligned

    def compute_refusal_key(self, source: CorrectionSource) -> str:
        """Return the stored key of a refusal of `source`. Duplicates share it, and it survives moves and new tags."""
        detail, input_text = source.detail, refusal_keys.NO_INPUT_TEXT
        if source.donor:
            input_text = refusal_keys.format_donor(source.donor.file.picture_hash, source.donor.landmarks)
        elif isinstance(detail, VideoSourceDetail):
            input_text = refusal_keys.format_video(detail.video, is_sharpness_required=detail.is_sharpness_required)
        elif isinstance(detail, Donor):
            input_text = refusal_keys.format_iris_donor(
                detail.file.path, detail.file.file_hash, detail.file.picture_hash, detail.face_id, detail.landmarks
            )
        return refusal_keys.compute_key(self.kind, self.box, source.method, input_text, is_chosen=source.is_chosen)

    def build_correction(self, source: CorrectionSource) -> Correction:
        """Return the record of applying `source` to this region."""
        if (donor := source.donor) is None:
            return Correction(self.kind, source.method, self.box, donor_name=source.donor_name)
        file = donor.file
        return Correction(
            self.kind, source.method, self.box, file.picture_hash, *donor.landmarks.nose_tip, file.path.name
        )


@dataclass(frozen=True)
class Plan:
    """Every input that determines a copy's bytes. The review page previews a plan and accepts it by `id`."""

    original: PhotoFile
    proposals: tuple[Proposal, ...]
    copy: PhotoFile | None = None
    """The copy that supplies the pixels of existing corrections."""
    dropped_corrections: tuple[Correction, ...] = ()
    """Corrections in `copy` that the new copy must not contain."""
    sidecars: tuple[IndexedStat, ...] = ()
    rotation: Rotation | None = None
    """The rotation of the original since `copy` was written."""

    @property
    def id(self) -> str:
        """The hash of the plan as nested JSON arrays of field values. It contains no class or field names."""
        return compute_content_hash(json.dumps(self, default=_serialise_value).encode())

    @property
    def has_work(self) -> bool:
        """Whether any proposal has a source to try or a correction to preserve."""
        return any(proposal.sources or proposal.existing_correction for proposal in self.proposals)


@dataclass(frozen=True)
class ProposalResult:
    """The result of rendering one proposal."""

    proposal: Proposal
    correction: Correction | None
    source: CorrectionSource | None = None
    """None for a correction that was preserved from the existing copy."""
    refusal_reason: str | None = None
    """Why the last attempted source failed, or why there was no source."""

    @property
    def donor_face_id(self) -> int | None:
        """The ID of the face that supplied the pixels, if any."""
        return self.source.donor.face_id if self.source and self.source.donor else None


@dataclass(frozen=True)
class RenderResult:
    """A rendered copy that has not been written to disk."""

    results: tuple[ProposalResult, ...]
    refusals: dict[str, str]
    """The reason for each failed source, by `Proposal.compute_refusal_key`."""
    data: bytes = b""
    """The encoded copy. Empty if there is no correction."""
    converted_to: str | None = None
    """The copy's format, if it differs from the original's."""

    @property
    def corrections(self) -> tuple[Correction, ...]:
        """The new and preserved corrections."""
        return tuple(result.correction for result in self.results if result.correction)


def _serialise_value(value: object) -> object:
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, Path | bytes):
        return os.fsencode(value).hex()
    raise TypeError(f"Cannot serialise {value!r} in a plan ID.")
