"""Blink and red-eye detection, corrected copies and search for a photo library. docs/python.md describes the API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from albumd.api import (
        AlbumdError,
        Analysis,
        Event,
        Filters,
        FixOutcome,
        FixReport,
        Photo,
        PhotoFace,
        PhotoLibrary,
        analyse_file,
        open_library,
    )

__all__ = [
    "AlbumdError", "Analysis", "Event", "Filters", "FixOutcome", "FixReport", "Photo", "PhotoFace", "PhotoLibrary",
    "analyse_file", "open_library",
]  # fmt: skip


def __getattr__(name: str) -> object:
    """Import the API on first use, so that commands and workers do not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module 'albumd' has no attribute {name!r}")
    return getattr(import_module("albumd.api"), name)


def __dir__() -> list[str]:
    return __all__
