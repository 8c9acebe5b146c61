"""Paths of the models and migrations: inside an installed package, or next to the package in a checkout."""

from pathlib import Path

from albumd.errors import ModelError

_PACKAGE_DIRECTORY = Path(__file__).parent
_DATA_DIRECTORY = _PACKAGE_DIRECTORY / "_data" if (_PACKAGE_DIRECTORY / "_data").is_dir() else _PACKAGE_DIRECTORY.parent

MIGRATIONS_DIRECTORY = _DATA_DIRECTORY / "migrations"
BUILT_IN_MODELS_DIRECTORY = _DATA_DIRECTORY / "models"

_models_directory = BUILT_IN_MODELS_DIRECTORY


def set_models_directory(directory: Path | None) -> None:
    """Apply `[models] dir`; None selects the built-in models. Each process must call this before loading a model."""
    global _models_directory
    _models_directory = directory or BUILT_IN_MODELS_DIRECTORY


def get_model_path(filename: str) -> Path:
    """Return the path of `filename` in the models directory, or raise ModelError if it is not a file."""
    path = _models_directory / filename
    if not path.is_file():
        raise ModelError(f"The model {path} is missing. Check [models] dir, or install albumd again.")
    return path


def make_corrupt_model_error(path: Path) -> ModelError:
    """Return the error for a model file at `path` that cannot be parsed."""
    return ModelError(f"The model {path} is damaged. Check [models] dir, or install albumd again.")
