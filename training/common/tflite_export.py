"""Export of small torch networks to TFLite, which LiteRT runs in half the time that OpenCV takes for ONNX."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from albumd.vision.arrays import Array
from training.common.layers import MeshBlock, Residual

OPERATORS = schema.BuiltinOperator
# TFLite has two opcode fields. This is the maximum value of the deprecated one.
MAX_DEPRECATED_OPCODE = 127


class LiteGraph:
    """A TFLite model builder. Tensors are identified by index, and images are (n, height, width, channels)."""

    def __init__(self, input_shape: tuple[int, ...], min_quantised_elements: float = math.inf) -> None:
        """Create a graph that stores weights of at least `min_quantised_elements` as int8, dequantised on load."""
        self._min_quantised_elements = min_quantised_elements
        self._graph = schema.SubGraphT(tensors=[], operators=[])
        self._model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[self._graph], buffers=[schema.BufferT()])
        self.input_tensor = self._add_tensor(input_shape)

    def add_operator(self, name: str, inputs: list[int | Array], shape: tuple[int, ...], options: Any = None) -> int:
        """Add the operator `name` and return its output tensor. Arrays in `inputs` become constants."""
        tensors = [item if isinstance(item, int) else self._add_constant(item) for item in inputs]
        code, codes = getattr(OPERATORS, name), self._model.operatorCodes
        codes.append(schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=min(code, MAX_DEPRECATED_OPCODE)))
        operator = schema.OperatorT(opcodeIndex=len(codes) - 1, inputs=tensors, outputs=[self._add_tensor(shape)])
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self._graph.operators.append(operator)
        return int(operator.outputs[0])

    def add_reshape(self, tensor: int, *shape: int) -> int:
        """Reshape `tensor` to `shape` and return the output tensor."""
        return self.add_operator("RESHAPE", [tensor, np.array(shape, np.int32)], shape)

    def add_transpose(self, tensor: int, *axes: int) -> int:
        """Permute the dimensions of `tensor` by `axes` and return the output tensor."""
        shape = tuple(self.get_shape(tensor)[axis] for axis in axes)
        return self.add_operator("TRANSPOSE", [tensor, np.array(axes, np.int32)], shape)

    def add_layers(self, layers: Iterable[nn.Module], tensor: int, is_channels_last: bool = False) -> int:
        """Apply trained `layers` to `tensor`: feature rows, or images that are NCHW unless `is_channels_last`."""
        if len(self.get_shape(tensor)) == 4 and not is_channels_last:
            tensor = self.add_transpose(tensor, 0, 2, 3, 1)
        return self._add_sequence(list(layers), tensor)

    def _add_sequence(self, layers: list[nn.Module], tensor: int) -> int:
        for index, layer in enumerate(layers):
            if isinstance(layer, Residual):
                residual = self._add_sequence(list(layer), tensor)
                tensor = self.add_operator("ADD", [tensor, residual], tuple(self.get_shape(tensor)))
            elif isinstance(layer, MeshBlock):
                tensor = self._add_mesh_block(layer, tensor)
            elif isinstance(layer, nn.PReLU):
                slopes = layer.weight.numpy(force=True)[None, None]
                tensor = self.add_operator("PRELU", [tensor, slopes], tuple(self.get_shape(tensor)))
            elif isinstance(layer, nn.Sequential):
                tensor = self._add_sequence(list(layer), tensor)
            elif isinstance(layer, nn.AdaptiveAvgPool2d):
                batch_size, *_, channels = self.get_shape(tensor)
                axes = np.array([1, 2], np.int32)
                options = schema.ReducerOptionsT(True)
                tensor = self.add_operator("MEAN", [tensor, axes], (batch_size, 1, 1, channels), options)
            elif isinstance(layer, nn.Conv2d):
                norms = [item for item in layers[index + 1 : index + 2] if isinstance(item, nn.BatchNorm2d)]
                tensor = self._add_convolution(tensor, fuse_conv_bn_eval(layer, norms[0]) if norms else layer)
            elif isinstance(layer, nn.Flatten):
                batch_size, *dimensions = self.get_shape(tensor)
                tensor = self.add_reshape(self.add_transpose(tensor, 0, 3, 1, 2), batch_size, int(np.prod(dimensions)))
            elif isinstance(layer, nn.Linear):
                inputs = [tensor, layer.weight.numpy(force=True), layer.bias.numpy(force=True)]
                shape = self.get_shape(tensor)[0], layer.out_features
                tensor = self.add_operator("FULLY_CONNECTED", inputs, shape, schema.FullyConnectedOptionsT())
            elif isinstance(layer, nn.ReLU | nn.ReLU6):
                activation = getattr(schema.ActivationFunctionType, type(layer).__name__.upper())
                self._graph.operators[-1].builtinOptions.fusedActivationFunction = activation
            elif not isinstance(layer, nn.BatchNorm2d | nn.Dropout):
                raise TypeError(f"unsupported layer: {layer}")
        return tensor

    def save_model(self, path: Path, *outputs: int) -> None:
        """Write the model to `path`, with the tensors `outputs` as its outputs."""
        self._graph.inputs, self._graph.outputs = [self.input_tensor], list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        path.write_bytes(builder.Output())

    def _add_mesh_block(self, block: MeshBlock, tensor: int) -> int:
        is_strided = block.depthwise.stride[0] > 1
        padded_input = self._add_padding(tensor, (0, 1)) if is_strided else tensor
        residual = self._add_sequence([block.depthwise, block.pointwise], padded_input)
        *leading_shape, channels = self.get_shape(residual)
        if is_strided:
            options = schema.Pool2DOptionsT(schema.Padding.VALID, strideW=2, strideH=2, filterWidth=2, filterHeight=2)
            tensor = self.add_operator("MAX_POOL_2D", [tensor], (*leading_shape, self.get_shape(tensor)[-1]), options)
            tensor = self._add_padding(tensor, channels=channels - self.get_shape(tensor)[-1])
        return self.add_operator("ADD", [tensor, residual], (*leading_shape, channels))

    def _add_padding(self, tensor: int, padding: tuple[int, int] = (0, 0), channels: int = 0) -> int:
        margins = np.array([(0, 0), padding, padding, (0, channels)], np.int32)
        shape = tuple((self.get_shape(tensor) + margins.sum(axis=1)).tolist())
        return self.add_operator("PAD", [tensor, margins], shape) if margins.any() else tensor

    def _add_convolution(self, tensor: int, layer: nn.Conv2d) -> int:
        margin, stride, kernel = layer.padding[0], layer.stride[0], layer.kernel_size[0]
        padded_input = self._add_padding(tensor, (margin, margin))
        batch_size, *sides, _ = self.get_shape(padded_input)
        shape = (batch_size, *((side - kernel) // stride + 1 for side in sides), layer.out_channels)
        weights, bias = layer.weight.numpy(force=True), layer.bias.numpy(force=True)
        common_options = {"padding": schema.Padding.VALID, "strideW": stride, "strideH": stride}
        if layer.groups > 1:
            options = schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **common_options)
            filters = weights.transpose(1, 2, 3, 0)
            return self.add_operator("DEPTHWISE_CONV_2D", [padded_input, filters, bias], shape, options)
        options = schema.Conv2DOptionsT(**common_options)
        return self.add_operator("CONV_2D", [padded_input, weights.transpose(0, 2, 3, 1), bias], shape, options)

    def get_shape(self, tensor: int) -> list[int]:
        """Return the shape of `tensor`."""
        return list(self._graph.tensors[tensor].shape)

    def _add_tensor(self, shape: tuple[int, ...], **fields: Any) -> int:
        self._graph.tensors.append(schema.TensorT(shape=list(shape), **fields))
        return len(self._graph.tensors) - 1

    def _add_constant(self, values: Array, **fields: Any) -> int:
        if values.dtype == np.float32 and values.size >= self._min_quantised_elements and values.shape[0] > 1:
            scales = np.abs(values).reshape(len(values), -1).max(axis=1) / 127 + 1e-12
            quantisation = schema.QuantizationParametersT(scale=scales.tolist(), zeroPoint=[0] * len(scales))
            int8_tensor = self._add_constant(np.round(values.T / scales).T.astype(np.int8), quantization=quantisation)
            return self.add_operator("DEQUANTIZE", [int8_tensor], values.shape)
        self._model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        tensor_type = getattr(schema.TensorType, values.dtype.name.upper())
        return self._add_tensor(values.shape, type=tensor_type, buffer=len(self._model.buffers) - 1, **fields)
