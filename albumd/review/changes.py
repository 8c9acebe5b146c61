"""The corrections of a copy, grouped into one comparison per face or faceless red eye."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

from albumd.db.queries.review_photos import Edit
from albumd.review.crops import PreviewCrop, build_comparison_crop


class SkipMessage(NamedTuple):
    """The reason why something is not corrected or cannot be shown."""

    face_id: int | None
    text: str


class PlanSummary(NamedTuple):
    """The copy that a previewed plan produces."""

    is_new: bool
    """Whether it differs from the existing copy."""
    copy_hash: str
    converted_to: str | None


@dataclass(frozen=True)
class FaceChange:
    """The corrections in one comparison."""

    face_id: int | None
    pupil_count: int
    opening_method: str | None
    """`donor`, `motion` or `pca`, if closed eyes were opened."""
    donor_face_id: int | None
    is_replaced: bool = False
    """Whether the donor's whole face is used."""


@dataclass(frozen=True)
class ChangeSet:
    """The changes and skip messages of a preview. The images of change n are `before<n>` and `after<n>`."""

    changes: list[FaceChange]
    messages: list[SkipMessage]

    def to_json(self) -> bytes:
        """Serialise the change set for the preview cache."""
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        """Deserialise the output of `to_json`."""
        fields = json.loads(data)
        changes = [FaceChange(**change) for change in fields["changes"]]
        return cls(changes, [SkipMessage(*message) for message in fields["messages"]])


def group_edits(edits: Iterable[Edit], size: tuple[int, int]) -> tuple[list[FaceChange], list[PreviewCrop]]:
    """Group `edits` by face from left to right, and return each group's change and crop."""
    groups = defaultdict(list)
    for edit in sorted(edits, key=lambda edit: edit.box.x):
        groups[edit.box if edit.face_id is None else edit.face_id].append(edit)
    changes, crops = [], []
    for index, group in enumerate(groups.values()):
        pupil_boxes = [edit.box for edit in group if edit.method == "pupil"]
        face_edit = next((edit for edit in group if edit.method != "pupil"), None)
        kind, method, face_box, _, donor_face_id = face_edit or (None, None, None, None, None)
        is_replaced = kind == "face"
        changes.append(FaceChange(group[0].face_id, len(pupil_boxes), method, donor_face_id, is_replaced))
        crops.append(build_comparison_crop(str(index), face_box, pupil_boxes, size, is_whole_head=is_replaced))
    return changes, crops
