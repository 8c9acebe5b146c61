"""ONNX Runtime sessions. No other module may import onnxruntime, because this one disables its telemetry."""

import os
from pathlib import Path

import numpy as np

from albumd.vision.arrays import Array

# The official builds upload usage events and store a device id, unless this is set before they are loaded.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

FATAL_LOG_SEVERITY = 4


class OnnxNetwork:
    """A single-threaded session for the model at `path`, whose first input has the shape (tokens, channels)."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # The arena retains a second copy of the weights.
        options.log_severity_level = FATAL_LOG_SEVERITY  # Errors are also raised.
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._input_names = [item.name for item in self._session.get_inputs()]
        self.token_count, self.channel_count = map(int, self._session.get_inputs()[0].shape)

    def __call__(self, *inputs: Array) -> list[Array]:
        """Return the outputs for `inputs`, which are in the model's order."""
        outputs = self._session.run(None, dict(zip(self._input_names, inputs, strict=True)))
        return [np.asarray(output) for output in outputs]
