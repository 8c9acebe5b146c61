"""The analysis parts and their versions. Imports no vision library, so that the indexer can import it cheaply."""

from pathlib import Path
from typing import Literal, NamedTuple

import xxhash

from albumd.findings import EyeMethod
from albumd.resources import BUILT_IN_MODELS_DIRECTORY

Part = Literal["faces", "eyes", "quality", "red_eye", "likeness", "kind"]

# Photos are not downscaled below this long side for analysis. A 12 MP photo is analysed at half size, which preserves
# all of its chroma samples.
WORKING_LONG_SIDE_PX = 1600


class StageVersion(NamedTuple):
    """The code revision and model files that determine the output of one analysis part."""

    revision: int
    """Incremented when a code change alters the stored output. Changed weights are detected by checksum."""
    model_patterns: tuple[str, ...] = ()
    """Glob patterns for the part's model files."""


PARTS: dict[Part, StageVersion] = {
    "faces": StageVersion(3, ("face_sweep.*", "face_check.*", "face_quick_mesh.*", "face_mesh.*", "face_animal.*")),
    "eyes": StageVersion(4, ("eye_*", "open_eye_cascade_*", "expression.*", "iris.*")),
    "quality": StageVersion(3, ("expression*",)),
    "red_eye": StageVersion(2, ("red_*", "iris.*")),
    "likeness": StageVersion(2, ("likeness.*",)),
    "kind": StageVersion(1),
}


def compute_analysis_version(eye_method: EyeMethod, models_directory: Path | None = None) -> str:
    """Return one token per part, such as `faces:1:9f3c01aa`. Hashing the model files takes a few milliseconds."""
    tokens = []
    for part, version in PARTS.items():
        checksum = xxhash.xxh3_64(eye_method.encode() if part == "eyes" else b"")
        for path in list_model_files(part, models_directory):
            checksum.update(path.read_bytes())
        tokens.append(f"{part}:{version.revision}:{checksum.hexdigest()[:8]}")
    return " ".join(tokens)


def list_model_files(part: Part, models_directory: Path | None = None) -> list[Path]:
    """Return the sorted model paths of `part` in `models_directory`, which defaults to the built-in models."""
    directory = models_directory or BUILT_IN_MODELS_DIRECTORY
    paths = (path for pattern in PARTS[part].model_patterns for path in directory.glob(pattern))
    return sorted(path for path in paths if path.suffix in (".tflite", ".npz") and path.is_file())


def find_outdated_parts(stored_version: str, current_version: str) -> set[Part]:
    """Return the parts whose version tokens differ, or all parts if `faces` differs, since they depend on it."""
    tokens = zip(PARTS, current_version.split(), strict=True)
    outdated_parts = {part for part, token in tokens if token not in stored_version.split()}
    return set(PARTS) if "faces" in outdated_parts else outdated_parts
