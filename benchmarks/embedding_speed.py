"""Compare the image encoder with the float32 model: python -m benchmarks.embedding_speed CHECKPOINT PHOTO..."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from albumd.imaging.decode import decode, read_photo
from albumd.vision.embeddings.checkpoint import read_checkpoint_config
from albumd.vision.embeddings.conversion import MERGE_SCHEDULE, convert_image_tower
from albumd.vision.embeddings.encoders import ImageEncoder

VARIANTS: dict[str, tuple[bool, dict[float, float]]] = {
    "float32": (False, {}),
    "int8": (True, {}),
    "int8, merged tokens": (True, MERGE_SCHEDULE),
}


def main() -> None:
    """Print each variant's CPU time per photo, and the cosine between its embeddings and those of float32."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("photos", type=Path, nargs="+")
    arguments = parser.parse_args()
    config = read_checkpoint_config(arguments.checkpoint).vision_config
    with tempfile.TemporaryDirectory() as temporary_directory:
        encoders = []
        for name, (is_quantised, schedule) in VARIANTS.items():
            (directory := Path(temporary_directory, name)).mkdir()
            convert_image_tower(
                arguments.checkpoint, directory, config, is_quantised=is_quantised, merge_schedule=schedule
            )
            encoders.append(ImageEncoder(directory))
        seconds, cosines = np.zeros((2, len(encoders), len(arguments.photos)))
        for photo_index, path in enumerate(arguments.photos):
            pixels, vectors = decode(read_photo(path), 2 * encoders[0].input_size_px).pixels, []
            for variant_index, encoder in enumerate(encoders):  # interleaved, so that load affects all of them equally
                start_time = time.process_time()
                vectors.append(encoder.embed_image(pixels))
                seconds[variant_index, photo_index] = time.process_time() - start_time
            cosines[:, photo_index] = np.array(vectors) @ vectors[0]
    for name, variant_seconds, variant_cosines in zip(VARIANTS, seconds, cosines, strict=True):
        print(
            f"{name}: {1000 * variant_seconds.mean():.0f} ms, {seconds[0].sum() / variant_seconds.sum():.2f}×,"
            f" cosine {variant_cosines.mean():.4f} (minimum {variant_cosines.min():.4f})"
        )


if __name__ == "__main__":
    main()
