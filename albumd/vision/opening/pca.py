"""Joint PCA after Liu and Ai, which predicts the unknown part of a vector from the known part.

"Automatic Eye State Recognition and Closed-eye Photo Correction" (2008), section 3, iterates the projection until the
unknown part converges. That fixed point is linear in the known part, so training solves for it once.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from albumd.vision.arrays import Array


@dataclass(frozen=True, eq=False)
class JointPca:
    """A fitted joint PCA. Field names are the suffixes of the npz array names."""

    known_mean: Array
    unknown_mean: Array
    projection: Array
    """Shape (known, components). Maps the known part to the coefficients at the fixed point."""
    components: Array
    """Shape (components, unknown)."""

    def predict_unknown(self, known: Array) -> Array:
        """Predict the unknown parts (..., unknown) from `known` (..., known)."""
        return np.asarray(self.unknown_mean + (known - self.known_mean) @ self.projection @ self.components)

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        """Return the fields as float16 arrays, with names that start with `prefix`."""
        return {f"{prefix}_{field.name}": getattr(self, field.name).astype(np.float16) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> JointPca:
        """Build a float32 PCA from the `arrays` whose names start with `prefix`."""
        return cls(*(arrays[f"{prefix}_{field.name}"].astype(np.float32) for field in fields(cls)))
