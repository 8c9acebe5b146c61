from contextlib import suppress

from albumd.vision.opening import OpeningRefusedError
from tests.support.faces import (
    FaceImage,
    compute_masked_difference,
    has_open_eyes,
    render_borrowed_eyes,
    render_invented_eyes,
)
from training.common.datasets import read_labels, read_rgb


def test_real_blinks_are_opened_by_transfer_and_synthesis(data_directory):
    entries = read_labels(data_directory, "test/pairs")
    paths = {(entry["pair"], entry["state"]): data_directory / "test/pairs" / entry["file"] for entry in entries}
    pairs = sorted({pair for pair, _ in paths})[::2]
    success_counts = {render_borrowed_eyes: 0, render_invented_eyes: 0}
    for pair in pairs:
        closed_face, donor = (FaceImage.from_pixels(read_rgb(paths[pair, state])) for state in ("closed", "open"))
        for render_eyes, donors in ((render_borrowed_eyes, [donor]), (render_invented_eyes, [])):
            with suppress(OpeningRefusedError):
                pixels = render_eyes(closed_face, *donors)
                assert compute_masked_difference(pixels, closed_face.pixels, ~closed_face.make_eye_mask(1.6)) == 0
                success_counts[render_eyes] += has_open_eyes(pixels)
    assert success_counts[render_borrowed_eyes] >= 0.8 * len(pairs)
    assert success_counts[render_invented_eyes] >= 0.65 * len(pairs)
