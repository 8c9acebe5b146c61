"""The files of a source model and of a converted model. This module imports no vision library."""

from pathlib import Path

CONFIG_FILE = "config.json"
TOKENIZER_FILE = "tokenizer.model"
WEIGHTS_FILE = "model.safetensors"
# In download order. The small files come first, so that a wrong model is rejected before its weights are fetched.
SOURCE_FILES = (CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE)

TEXT_NETWORK_FILE = "text.onnx"
TOKEN_TABLE_FILE = "tokens.npy"


def get_image_stage_path(model_directory: Path, stage_index: int) -> Path:
    """Return the path of one stage of the image network. Tokens are merged between consecutive stages."""
    return model_directory / f"image_{stage_index}.onnx"


def list_image_stage_paths(model_directory: Path) -> list[Path]:
    """Return the paths of the image network's stages, in execution order."""
    return sorted(model_directory.glob("image_?.onnx"))
