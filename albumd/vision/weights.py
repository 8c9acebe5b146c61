"""Loading of models that are stored as NumPy arrays."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from albumd.resources import make_corrupt_model_error
from albumd.vision.arrays import Array


def read_weights(path: Path) -> dict[str, Array]:
    """Return the arrays of the .npz file at `path` by name, or raise ModelError if it is unreadable."""
    try:
        with path.open("rb") as file:
            return dict(np.load(file))
    except (OSError, EOFError, ValueError, BadZipFile) as error:
        raise make_corrupt_model_error(path) from error
