"""Array type aliases for the vision package."""

from typing import Any

from numpy.typing import NDArray

Pixels = NDArray[Any]
"""An upright RGB image, shape (height, width, 3): uint8, or uint16 where a function documents it."""

Array = NDArray[Any]
