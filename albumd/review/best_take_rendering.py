"""Worker jobs that render best take previews."""

import json

from albumd.corrections.best_take.apply import apply_correction
from albumd.corrections.canvas import Canvas, read_verified_bytes
from albumd.corrections.plan import FACE_KIND, CorrectionRefusedError, Plan, ProposalResult
from albumd.corrections.registry import CORRECTION_KINDS
from albumd.corrections.renderer import render_plan
from albumd.filesystem.paths import format_path
from albumd.findings import Box
from albumd.imaging.decode import decode
from albumd.review import crops
from albumd.review.cache import PreviewBundle
from albumd.review.rendering import encode_crops, encode_downscaled, has_new_changes


def render_best_take(plan: Plan, size: tuple[int, int]) -> PreviewBundle:
    """Render `plan` with the code that writes copies, and describe the result of each proposal."""
    render_result = render_plan(plan)
    data = render_result.data or read_verified_bytes(plan.original.path, plan.original.file_hash)
    preview_crops = [crops.build_full_crop("picture", size, crops.DETAIL_SIDE_PX)]
    outcome = {
        "plan_id": plan.id,
        "is_new": has_new_changes(plan, render_result),
        "has_corrections": bool(render_result.corrections),
        "regions": [_describe_result(result) for result in render_result.results],
    }
    image = decode(data, crops.compute_decode_side(preview_crops, size))
    return encode_crops(image, preview_crops) | _encode_outcome(outcome)


def render_face_swap(plan: Plan, region: Box) -> PreviewBundle:
    """Render `region` with the single face that `plan` proposes, or return the refusal reason."""
    [proposal] = plan.proposals
    if not proposal.sources:
        return _encode_outcome({"refusal": proposal.skip_reason})
    canvas = Canvas(plan)
    try:
        apply_correction(canvas, proposal, proposal.sources[0])
    except CorrectionRefusedError as error:
        return _encode_outcome({"refusal": str(error)})
    x, y, w, h = map(round, region)
    jpeg = encode_downscaled(canvas.pixels[y : y + h, x : x + w], crops.COMPARISON_SIDE_PX)
    return {"picture": jpeg} | _encode_outcome({"refusal": None})


def _describe_result(result: ProposalResult) -> dict[str, object]:
    kind, correction = CORRECTION_KINDS[result.proposal.kind], result.correction
    description = (
        kind.describe_correction(correction) if correction else f"{kind.UNCORRECTED_LABEL}: {result.refusal_reason}"
    )
    is_face = correction is not None and correction.kind == FACE_KIND
    return {
        "centre": result.proposal.box.centre,
        "description": format_path(description),
        "is_replaced": is_face,
        "face_id": result.donor_face_id if is_face else None,
    }


def _encode_outcome(outcome: dict[str, object]) -> PreviewBundle:
    return {"outcome": json.dumps(outcome).encode()}
