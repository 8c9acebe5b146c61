"""Single-threaded LiteRT inference for Google's face models and albumd's own networks."""

from functools import cache, lru_cache

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from albumd.resources import get_model_path, make_corrupt_model_error
from albumd.vision.arrays import Array, Pixels


class LiteNetwork:
    """A TFLite model with one input and a batch size of 1."""

    def __init__(self, filename: str, model_bytes: bytes, shape: tuple[int, ...] | None = None) -> None:
        try:
            self._interpreter = Interpreter(model_content=model_bytes, num_threads=1)
            if shape:
                self._interpreter.resize_tensor_input(self._interpreter.get_input_details()[0]["index"], (1, *shape))
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise make_corrupt_model_error(get_model_path(filename)) from error
        self._get_input_buffer = self._interpreter.tensor(self._interpreter.get_input_details()[0]["index"])
        self._output_indices = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, image: Array, gain: float = 1) -> list[Array]:
        """Return the outputs for `image * gain`. Neither the input nor the outputs have a batch axis."""
        np.multiply(image, np.float32(gain), out=self._get_input_buffer()[0])
        return self._run_inference()

    def run_with_lut(self, pixels: Pixels, lut: Array) -> list[Array]:
        """Return the outputs for uint8 `pixels` mapped through `lut`, float32, shape (256,)."""
        cv2.LUT(pixels, lut, dst=self._get_input_buffer()[0])
        return self._run_inference()

    def _run_inference(self) -> list[Array]:
        """Run inference. LiteRT raises an error if a reference to its input buffer is still held."""
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0] for index in self._output_indices]


@cache
def load_network(filename: str) -> LiteNetwork:
    """Load `filename` from the models directory, once per process."""
    return LiteNetwork(filename, get_model_path(filename).read_bytes())


@lru_cache(maxsize=64)
def load_resized_network(filename: str, shape: tuple[int, ...]) -> LiteNetwork:
    """Load the fully convolutional network `filename` with its input resized to `shape`, excluding the batch axis."""
    return LiteNetwork(filename, get_model_path(filename).read_bytes(), shape)
