"""The head swap pipeline: identity checks, candidate alignments and selection of the best composite."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from albumd.vision.arrays import Array, Pixels
from albumd.vision.filters import blur_image, convert_to_log
from albumd.vision.head_swap.compositing import HeadComposite
from albumd.vision.head_swap.donor import (
    AlignedDonor,
    align_background_frame,
    align_donor_face,
    iter_head_alignments,
    iter_scene_alignments,
)
from albumd.vision.head_swap.errors import HeadSwapRefusedError
from albumd.vision.head_swap.validation import BACKGROUND_REASONS, validate_composite
from albumd.vision.head_swap.view import CANONICAL_HEAD, CHEST_MASK, Head, HeadView

# Within this pose difference, the donor's face still fits the target's ears and hair.
MAX_FACE_POSE_DIFFERENCE_DEGREES = 12
# A composite whose artefact metrics are all below this fraction of their limits ends the search.
EARLY_ACCEPT_ARTEFACT_RATIO = 0.65
# With more upscaling, the donor is visibly less sharp than the target.
MAX_UPSCALE_FACTOR = 1.5
# Head sizes from the frame alignment and from the face boxes agree within this ratio, unless the distance changed.
MAX_SIZE_RATIO = 1.25
# Limits for an unrecognised face: its displacement, and the differences in log levels of the clothes' pattern, hue and
# brightness and of the head's colours.
MAX_DISPLACEMENT_FACE_SIZES = 1.3
MAX_APPEARANCE_DIFFERENCES = (0.065, 0.2, 0.4, 0.7)
# The fractions of the chest and head regions that must be visible for that comparison.
MIN_CHEST_FRACTION, MIN_HEAD_FRACTION = 0.2, 0.5


@dataclass(frozen=True)
class Subject:
    """One person in one frame."""

    pixels: Pixels
    """The whole frame, RGB (h, w, 3), uint8 or uint16."""
    head: Head
    neighbours: Sequence[Head] = ()
    """The other heads in the frame."""


def build_head_composite(
    target: Subject,
    donor: Subject,
    frame_transform: Array | None,
    *,
    pose_difference_degrees: float = 90,
    is_recognised: bool = True,
    background_frames: Iterable[tuple[Pixels, Array]] = (),
) -> HeadComposite:
    """Build the best composite of the head of `donor` onto `target`, or raise `HeadSwapRefusedError`.

    No pixels change until `write_pixels` is called. `frame_transform` is the result of `align_frames(target.pixels,
    donor.pixels)`, and `pose_difference_degrees` is the angle between the two heads. Unless `is_recognised`, position
    and clothes must confirm the identity. `background_frames` are other frames of the burst, each with its result of
    `align_frames`. They are read only if the background is occluded in both `target` and `donor`.
    """
    height, width = target.pixels.shape[:2]
    if not (0 <= target.head.x < width and 0 <= target.head.y < height):
        raise HeadSwapRefusedError("they are outside this frame")
    if frame_transform is None and not is_recognised:
        raise HeadSwapRefusedError("the frames are too unlike to be sure who this is")
    expected = donor.head if frame_transform is None else target.head.apply_transform(frame_transform)
    if not is_recognised and math.dist(expected[:2], donor.head[:2]) > MAX_DISPLACEMENT_FACE_SIZES * expected.size:
        raise HeadSwapRefusedError("they stand elsewhere in the other frame, so this may be someone else")
    is_same_size = 1 / MAX_SIZE_RATIO < expected.size / donor.head.size < MAX_SIZE_RATIO
    source_head = expected._replace(x=donor.head.x, y=donor.head.y) if is_same_size else donor.head
    if target.head.size > MAX_UPSCALE_FACTOR * source_head.size:
        raise HeadSwapRefusedError("the face is too small in the other frame")
    view = HeadView(target.pixels, target.head.view_to_image)

    head_alignments = iter_head_alignments(view, donor.pixels, source_head)
    aligned_donor = next(head_alignments)
    if not is_recognised and not _has_same_appearance(view, aligned_donor):
        raise HeadSwapRefusedError("their clothes or pose differ too much to be sure that it is not someone else")

    tone_curve = aligned_donor.body_layer.tone_curve
    composites_by_ratio: dict[float, HeadComposite] = {}
    refusals: list[str] = []

    def iter_candidates() -> Iterator[tuple[AlignedDonor, bool]]:
        """Yield (donor, is_whole_head), from a head with its own surroundings to one that needs matting."""
        if not aligned_donor.background_layer:
            yield aligned_donor, True
        if frame_transform is not None and is_same_size:
            for scene_donor in iter_scene_alignments(view, donor.pixels, source_head, frame_transform, tone_curve):
                yield scene_donor, True
        if pose_difference_degrees <= MAX_FACE_POSE_DIFFERENCE_DEGREES:
            yield align_donor_face(view, donor.pixels, source_head, tone_curve), False
        matted_donor = next(head_alignments, aligned_donor)
        yield matted_donor, True
        # Each further frame is decoded, so it is tried only if the background is all that prevents a composite.
        if not composites_by_ratio and refusals[-1] in BACKGROUND_REASONS:
            for frame in background_frames:
                yield replace(matted_donor, background_layer=align_background_frame(view, *frame)), True
                if composites_by_ratio:
                    return

    for candidate, is_whole_head in iter_candidates():
        neighbours = [
            *map(view.project_head, target.neighbours),
            *map(candidate.body_layer.view.project_head, donor.neighbours),
        ]
        composite = HeadComposite(view, candidate, neighbours, is_whole_head=is_whole_head)
        try:
            composites_by_ratio[validate_composite(composite)] = composite
        except HeadSwapRefusedError as refusal:
            refusals.append(str(refusal))
        if min(composites_by_ratio, default=1) < EARLY_ACCEPT_ARTEFACT_RATIO:
            break
    if not composites_by_ratio:
        raise HeadSwapRefusedError(refusals[0])
    return composites_by_ratio[min(composites_by_ratio)]


def _has_same_appearance(target: HeadView, donor: AlignedDonor) -> bool:
    """Return whether the clothes match, and both heads are present with similar dark and light colours."""
    layer = donor.body_layer
    chest_mask = (
        CHEST_MASK & (np.maximum(target.person_mask, layer.person_mask) > 0.5) & target.valid_mask & layer.valid_mask
    )
    target_mask = (CANONICAL_HEAD.compute_ellipse_distance(0.55, 0.7, -0.15) < 1) & target.valid_mask
    target_mask, region_area = target_mask & (target.refined_person_mask > 0.5), target_mask.sum()
    donor_mask = (donor.head.compute_ellipse_distance(0.55, 0.7, -0.15) < 1) & (layer.person_mask > 0.5)
    head_area = min(target_mask.sum(), donor_mask.sum())
    if chest_mask.sum() < MIN_CHEST_FRACTION * CHEST_MASK.sum() or head_area <= MIN_HEAD_FRACTION * region_area:
        return False
    target_log, donor_log = convert_to_log(target.image), convert_to_log(layer.image)
    pattern_error = np.median(np.abs(blur_image(target_log - donor_log, 2)).max(2)[chest_mask])
    # The tone curve was fitted partly on the clothes, so compare their colour relative to the rest of the view.
    difference = blur_image(target_log - convert_to_log(layer.view.image), 2)
    background_mask = target.background_mask & layer.valid_mask
    reference_mask = background_mask if background_mask.any() else target_mask
    tint = np.median(difference[chest_mask], axis=0) - np.median(difference[reference_mask], axis=0)
    head_error = np.percentile(target_log[target_mask], (8, 92), axis=0) - np.percentile(
        donor_log[donor_mask], (8, 92), axis=0
    )
    errors = pattern_error, np.ptp(tint), abs(tint.mean()), np.abs(head_error).max()
    return bool(np.less_equal(errors, MAX_APPEARANCE_DIFFERENCES).all())
