"""Worker jobs that render previews. The process that serves the page never imports this module."""

import json
from pathlib import Path

from albumd.corrections.canvas import read_verified_bytes
from albumd.corrections.plan import Plan, RenderResult
from albumd.corrections.registry import CORRECTION_KINDS
from albumd.corrections.renderer import render_each_proposal, render_plan
from albumd.db.queries.review_photos import Edit
from albumd.db.serialisation import compute_content_hash
from albumd.imaging.decode import DecodedImage, decode, read_photo
from albumd.imaging.previews import encode_preview
from albumd.imaging.raster import Samples, convert_to_uint8
from albumd.review.cache import PreviewBundle
from albumd.review.changes import ChangeSet, PlanSummary, SkipMessage, group_edits
from albumd.review.crops import PreviewCrop, compute_decode_side
from albumd.vision.crops import Pyramid

SIZE_MISMATCH_MESSAGE = "The copy is no longer the size of its original, so the two cannot be compared."


def render_crops(path: Path, file_hash: str, size: tuple[int, int], crops: list[PreviewCrop]) -> PreviewBundle:
    """Encode `crops` from one decode, at the smallest scale that gives each its full resolution."""
    return encode_crops(decode(read_verified_bytes(path, file_hash), compute_decode_side(crops, size)), crops)


def render_copy_comparison(
    path: Path, file_hash: str, size: tuple[int, int], copy_path: Path, edits: list[Edit]
) -> PreviewBundle:
    """Render before/after images of `edits` from the original at `path` and the copy at `copy_path`."""
    return _render_comparisons(read_verified_bytes(path, file_hash), read_photo(copy_path), size, edits, [])


def render_plan_comparison(plan: Plan, size: tuple[int, int]) -> PreviewBundle:
    """Render before/after images of `plan` in memory, with the same code that writes the copy."""
    render_result = render_plan(plan)
    edits = [
        Edit(correction.kind, correction.method, correction.box, result.proposal.face_id, result.donor_face_id)
        for result in render_result.results
        if (correction := result.correction)
    ]
    messages = [
        SkipMessage(
            result.proposal.face_id,
            f"{CORRECTION_KINDS[result.proposal.kind].UNCORRECTED_LABEL}: {result.refusal_reason}",
        )
        for result in render_result.results
        if not result.correction
    ]
    original_data = read_verified_bytes(plan.original.path, plan.original.file_hash)
    previews = _render_comparisons(original_data, render_result.data, size, edits, list(dict.fromkeys(messages)))
    summary = PlanSummary(
        is_new=has_new_changes(plan, render_result),
        copy_hash=compute_content_hash(render_result.data),
        converted_to=render_result.converted_to,
    )
    return previews | {"summary": json.dumps(summary).encode()}


def has_new_changes(plan: Plan, render_result: RenderResult) -> bool:
    """Return whether `render_result` differs from the existing copy."""
    return bool(plan.dropped_corrections) or any(
        result.correction != result.proposal.existing_correction for result in render_result.results
    )


def render_proposal_previews(plan: Plan, crop: PreviewCrop) -> PreviewBundle:
    """Render `crop` once per proposal, named by its index in `plan`. Refused proposals are omitted."""
    images = enumerate(render_each_proposal(plan, crop.box))
    return {
        str(index): encode_downscaled(convert_to_uint8(pixels), crop.long_side_px)
        for index, pixels in images
        if pixels is not None
    }


def _render_comparisons(
    original_data: bytes, copy_data: bytes, size: tuple[int, int], edits: list[Edit], messages: list[SkipMessage]
) -> PreviewBundle:
    changes, crops = group_edits(edits, size)
    previews = {"changes": ChangeSet(changes, messages).to_json()}
    for prefix, data in (("before", original_data), ("after", copy_data)) if crops else ():
        image = decode(data, compute_decode_side(crops, size))
        if (image.width, image.height) != size:
            return {"changes": ChangeSet([], [SkipMessage(None, SIZE_MISMATCH_MESSAGE)]).to_json()}
        previews |= {prefix + name: jpeg for name, jpeg in encode_crops(image, crops).items()}
    return previews


def encode_crops(image: DecodedImage, crops: list[PreviewCrop]) -> PreviewBundle:
    """Return each of `crops` as a JPEG, by name. `image` may be decoded at a reduced scale."""
    row_count, column_count = image.pixels.shape[:2]
    previews = {}
    for crop in crops:
        x, y, w, h = crop.box
        pixels = image.pixels[
            _scale_range(y, h, image.height, row_count), _scale_range(x, w, image.width, column_count)
        ]
        previews[crop.name] = encode_downscaled(pixels, crop.long_side_px)
    return previews


def encode_downscaled(pixels: Samples, long_side_px: int) -> bytes:
    """Encode `pixels` as a JPEG whose long side is at most `long_side_px`."""
    scale = min(1, long_side_px / max(pixels.shape[:2]))
    size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
    return encode_preview(Pyramid(pixels).resize_image(size))


def _scale_range(start: float, length: float, full_length: int, decoded_length: int) -> slice:
    scale = decoded_length / full_length
    start_index = min(round(start * scale), decoded_length - 1)
    return slice(start_index, max(start_index + 1, round((start + length) * scale)))
