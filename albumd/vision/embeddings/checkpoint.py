"""A SigLIP 2 checkpoint in the layout of the transformers library."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, PositiveInt, ValidationError
from safetensors import safe_open

from albumd.errors import ModelError
from albumd.vision.arrays import Array
from albumd.vision.embeddings.files import CONFIG_FILE, WEIGHTS_FILE


class TowerConfig(BaseModel):
    """The hyperparameters of the image or text tower. A checkpoint omits those that have these default values."""

    num_hidden_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = 12
    layer_norm_eps: float = 1e-6
    hidden_act: Literal["gelu_pytorch_tanh"] = "gelu_pytorch_tanh"


class CheckpointConfig(BaseModel):
    """The contents of config.json. Fixed-resolution SigLIP 2 models have the type `siglip`."""

    model_type: Literal["siglip"]
    text_config: TowerConfig = TowerConfig()
    vision_config: TowerConfig = TowerConfig()


def read_checkpoint_config(source_directory: Path) -> CheckpointConfig:
    """Return the configuration in `source_directory`, or raise ModelError if it describes another architecture."""
    try:
        return CheckpointConfig.model_validate_json((source_directory / CONFIG_FILE).read_bytes())
    except ValidationError as error:
        details = error.errors()[0]
        raise ModelError(": ".join(map(str, (CONFIG_FILE, *details["loc"], details["msg"])))) from error


def get_tensor_shape(source_directory: Path, name: str) -> list[int]:
    """Return the shape of the tensor `name`, without reading its values."""
    with safe_open(source_directory / WEIGHTS_FILE, "numpy") as file:
        return list(file.get_slice(name).get_shape())


def read_tensor(source_directory: Path, name: str, rows: slice = slice(None)) -> Array:
    """Return `rows` of the tensor `name` as float32. The file is unmapped afterwards, which bounds resident memory."""
    with safe_open(source_directory / WEIGHTS_FILE, "numpy") as file:
        values = np.asarray(file.get_slice(name)[rows], np.float32)
    if not np.isfinite(values).all():
        raise ModelError(f"the tensor {name} has values that are not finite")
    return values
