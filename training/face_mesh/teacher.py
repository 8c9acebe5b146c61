"""Google's face mesh as torch layers, loaded from its TFLite file."""

from collections.abc import Iterator

import flatbuffers
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from torch import Tensor, nn

from albumd.resources import get_model_path
from albumd.vision.faces.mesh import MODEL_FILE
from albumd.vision.networks import LiteNetwork
from training.common.layers import MeshBlock

# Tensor indices in that file: the features shared by both heads, and the output of each head.
SHARED_TENSOR_INDEX, LOGIT_TENSOR_INDEX, POINTS_TENSOR_INDEX = 141, 210, 213
OPERATORS = schema.BuiltinOperator


def load_mesh_layers(start: int, end: int) -> nn.Sequential:
    """Return the layers between the tensor indices `start` and `end`. Tensor 0 is the input image."""
    return nn.Sequential(*reversed(list(_MeshReader().iter_layers_reversed(end, start))))


def load_teacher_network(*tensors: int) -> LiteNetwork:
    """Return the TFLite model with `tensors` as its outputs. It runs faster than the same layers in torch."""
    model, builder = _read_model(), flatbuffers.Builder()
    model.subgraphs[0].outputs = list(tensors)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return LiteNetwork(MODEL_FILE, bytes(builder.Output()))


def _read_model() -> schema.ModelT:
    return schema.ModelT.InitFromPackedBuf(get_model_path(MODEL_FILE).read_bytes(), 0)


class _MeshReader:
    def __init__(self) -> None:
        self._model = _read_model()
        self._producers = {int(operator.outputs[0]): operator for operator in self._model.subgraphs[0].operators}

    def iter_layers_reversed(self, tensor: int, start: int) -> Iterator[nn.Module]:
        while tensor != start:
            operator = self._producers[tensor]
            opcode = self._model.operatorCodes[operator.opcodeIndex].deprecatedBuiltinCode
            if opcode == OPERATORS.ADD:
                pointwise = self._producers[operator.inputs[1]]
                operator = self._producers[pointwise.inputs[0]]
                yield MeshBlock(self._load_conv(operator, is_depthwise=True), self._load_conv(pointwise))
            elif opcode == OPERATORS.PRELU:
                slopes = self._read_weights(operator.inputs[1]).ravel()
                layer = nn.PReLU(len(slopes))
                layer.load_state_dict({"weight": slopes})
                yield layer
            else:
                yield self._load_conv(operator)
            tensor = operator.inputs[0]

    def _load_conv(self, operator: schema.OperatorT, is_depthwise: bool = False) -> nn.Conv2d:
        weight = self._read_weights(operator.inputs[1]).permute((3, 0, 1, 2) if is_depthwise else (0, 3, 1, 2))
        out_channels, in_channels, kernel, _ = weight.shape
        stride, groups = operator.builtinOptions.strideW, out_channels if is_depthwise else 1
        padding = int(is_depthwise and stride == 1)
        layer = nn.Conv2d(in_channels * groups, out_channels, kernel, stride, padding, groups=groups)
        layer.load_state_dict({"weight": weight, "bias": self._read_weights(operator.inputs[2])})
        return layer

    def _read_weights(self, tensor: int) -> Tensor:
        """Return `tensor` as float32. The file stores float16 weights, each followed by a dequantise operator."""
        source = self._model.subgraphs[0].tensors[self._producers[tensor].inputs[0]]
        values = np.frombuffer(self._model.buffers[source.buffer].data.tobytes(), np.float16)
        return torch.from_numpy(values.astype(np.float32).reshape(source.shape))
