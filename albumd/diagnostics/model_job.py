"""The worker job of the model check."""

import numpy as np

from albumd.resources import BUILT_IN_MODELS_DIRECTORY, get_model_path
from albumd.vision.analyse import analyse
from albumd.vision.networks import load_network
from albumd.vision.weights import read_weights


def verify_models() -> int:
    """Load each model and analyse a blank image. Return the model count, or raise ModelError."""
    names = sorted(path.name for path in BUILT_IN_MODELS_DIRECTORY.iterdir() if path.suffix in (".tflite", ".npz"))
    for name in names:
        if name.endswith(".tflite"):
            load_network(name)
        else:
            read_weights(get_model_path(name))
    analyse(np.full((96, 96, 3), 128, np.uint8))
    return len(names)
