"""Application of a plan to pixels. Runs in workers, and reads files but writes none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from albumd.corrections.apply_registry import APPLY_FUNCTIONS
from albumd.corrections.best_take.apply import is_redundant
from albumd.corrections.best_take.propose import is_superseding
from albumd.corrections.canvas import Canvas, read_verified_bytes
from albumd.corrections.plan import CorrectionRefusedError, PhotoFile, Plan, Proposal, ProposalResult, RenderResult
from albumd.corrections.registry import CORRECTION_KINDS
from albumd.db.queries.copies import Correction
from albumd.db.serialisation import build_image_key
from albumd.errors import AlbumdError
from albumd.findings import Box, RedEye
from albumd.imaging.copy_encoding import encode_copy, is_same_rendition, open_original
from albumd.imaging.formats import get_writable_format
from albumd.imaging.identity import compute_image_identity
from albumd.imaging.metadata.checksum import embed_checksum
from albumd.imaging.metadata.provenance import CorrectionTag, Provenance
from albumd.imaging.raster import Raster, convert_to_uint8
from albumd.imaging.sidecars.reader import Sidecars, read_sidecars
from albumd.vision.arrays import Pixels
from albumd.vision.redeye import detect_red_eye_at_point


def render_plan(plan: Plan) -> RenderResult:
    """Render and encode the copy for `plan`. The same plan always produces the same bytes."""
    canvas = Canvas(plan)
    refusals: dict[str, str] = {}
    results = _apply_proposals(canvas, refusals)
    preserved_corrections = [result.correction for result in results if result.correction and not result.source]
    if plan.copy and preserved_corrections:
        new_corrections = [result.correction for result in results if result.correction and result.source]
        copy = Raster(_decode_file(plan.copy))
        if plan.rotation:
            copy = copy.to_stored_orientation(plan.rotation.source_orientation)
            copy = copy.apply_orientation(plan.rotation.target_orientation)
        if not is_same_rendition(canvas.original, copy.colour):
            raise AlbumdError("Its copy has another crop or contrast. Run `albumd undo` on it, and then fix it again.")
        _copy_regions(canvas.pixels, copy.colour, preserved_corrections, [*plan.dropped_corrections, *new_corrections])
    original, rendering = canvas.original, RenderResult(results, refusals)
    if not rendering.corrections:
        return rendering
    tags = tuple(
        CorrectionTag(correction.kind, correction.method, correction.box, correction.donor_name)
        for correction in rendering.corrections
    )
    name, image_key = plan.original.path.name, build_image_key(*compute_image_identity(canvas.data))
    provenance, sidecars = Provenance(name, image_key, tags, plan.original.file_hash), _read_plan_sidecars(plan)
    data = embed_checksum(encode_copy(original, replace(provenance, sidecar_hash=sidecars.compute_digest()), sidecars))
    is_same_format = original.is_format_preserved and get_writable_format(name) == original.copy_format
    return RenderResult(results, refusals, data, None if is_same_format else original.copy_format)


def render_each_proposal(plan: Plan, region: Box) -> Iterator[Pixels | None]:
    """Yield `region` of the image with each proposal applied alone, or None for a refused proposal."""
    canvas = Canvas(plan)
    original_pixels = canvas.pixels.copy()
    x, y, w, h = (max(round(value), 0) for value in region)
    for proposal in plan.proposals:
        result = _apply_proposal(canvas, proposal, {})
        yield canvas.pixels[y : y + h, x : x + w].copy() if result.correction else None
        canvas.pixels[:] = original_pixels


def list_refusals(plan: Plan) -> list[str | None]:
    """Return the refusal reason for each proposal of `plan`, or None where it succeeds."""
    canvas = Canvas(plan)
    return [_apply_proposal(canvas, proposal, {}).refusal_reason for proposal in plan.proposals]


def find_clicked_pupil(file: PhotoFile, x: float, y: float) -> RedEye | None:
    """Return the red pupil at pixel (`x`, `y`) of `file`, or None."""
    return detect_red_eye_at_point(_decode_file(file), x, y)


def _read_plan_sidecars(plan: Plan) -> Sidecars:
    """Read the original's sidecars. An unreadable one does not block the fix; a later explicit fix reads it again."""
    try:
        return read_sidecars(sidecar.path for sidecar in plan.sidecars)
    except OSError:
        return Sidecars()


def _decode_file(file: PhotoFile) -> Pixels:
    return open_original(read_verified_bytes(file.path, file.file_hash)).pixels


def _apply_proposals(canvas: Canvas, refusals: dict[str, str]) -> tuple[ProposalResult, ...]:
    """Apply every proposal to `canvas`, and add the reason for each failed source to `refusals`."""
    results: list[ProposalResult] = []
    for proposal in canvas.plan.proposals:
        if is_redundant(canvas, proposal, (result.correction for result in results if result.correction)):
            continue
        result = _apply_proposal(canvas, proposal, refusals)
        if correction := result.correction:
            results = [
                item for item in results if not is_superseding(correction, item.proposal.kind, item.proposal.box)
            ]
        results.append(result)
    return tuple(results)


def _apply_proposal(canvas: Canvas, proposal: Proposal, refusals: dict[str, str]) -> ProposalResult:
    reason = proposal.skip_reason
    for source in proposal.sources:
        try:
            APPLY_FUNCTIONS[proposal.kind](canvas, proposal, source)
        except CorrectionRefusedError as error:
            reason = refusals[proposal.compute_refusal_key(source)] = str(error).rstrip(".")
        else:
            return ProposalResult(proposal, proposal.build_correction(source), source)
    correction = proposal.existing_correction
    return ProposalResult(proposal, correction, refusal_reason=reason if proposal.sources or not correction else None)


def _copy_regions(
    pixels: Pixels, copy_pixels: Pixels, corrections: Sequence[Correction], other_corrections: Sequence[Correction]
) -> None:
    """Copy the regions of `corrections` from `copy_pixels` to `pixels`, because their donors may no longer exist.

    A pixel that is also in the region of one of `other_corrections` is assigned to the nearest correction.
    """
    for extent in map(_compute_extent, corrections):
        left, top = max(round(extent.x), 0), max(round(extent.y), 0)
        region = slice(top, round(extent.y + extent.h)), slice(left, round(extent.x + extent.w))
        patch = copy_pixels[region]
        if patch.dtype != pixels.dtype:  # The copy of a 10-bit HEIC is an 8-bit JPEG.
            patch = convert_to_uint8(patch) if pixels.dtype == np.uint8 else patch.astype(np.uint16) * 257
        rows, columns = np.ogrid[top : top + patch.shape[0], left : left + patch.shape[1]]
        mask = np.ones(patch.shape[:2], bool)
        distance = np.hypot(columns - extent.centre[0], rows - extent.centre[1])
        for other_extent in map(_compute_extent, other_corrections):
            dx, dy = abs(columns - other_extent.centre[0]), abs(rows - other_extent.centre[1])
            mask &= (dx > other_extent.w / 2) | (dy > other_extent.h / 2) | (distance < np.hypot(dx, dy))
        pixels[region][mask] = patch[mask]


def _compute_extent(correction: Correction) -> Box:
    (x, y), ratio = correction.box.centre, CORRECTION_KINDS[correction.kind].MAX_EXTENT_RATIO
    w, h = ratio * correction.box.w, ratio * correction.box.h
    return Box(x - w / 2, y - h / 2, w, h)
