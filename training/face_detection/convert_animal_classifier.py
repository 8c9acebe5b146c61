"""Convert timm's ImageNet MobileNetV3 to models/face_animal.tflite.

Usage: python -m training.face_detection.convert_animal_classifier
"""

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from torch import nn

from albumd.resources import BUILT_IN_MODELS_DIRECTORY
from albumd.vision.arrays import Array
from albumd.vision.faces.animals import INPUT_SIZE_PX, MODEL_FILE
from training.common.tflite_export import LiteGraph

PRETRAINED_REPOSITORY = "timm/mobilenetv3_small_100.lamb_in1k"
# Each stage is (block count, stride of the first block).
STAGES = ((1, 2), (2, 2), (3, 2), (2, 1), (3, 2))
RELU_STAGE_COUNT = 2
IMAGENET_MEAN, IMAGENET_STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
# Larger tensors are quantised to int8. Small tensors are more sensitive to quantisation error.
MIN_QUANTISED_ELEMENTS = 10_000


class _Converter:
    def __init__(self, weights: dict[str, Array]) -> None:
        self.graph, self._weights = LiteGraph((1, *INPUT_SIZE_PX, 3), MIN_QUANTISED_ELEMENTS), weights

    def build_graph(self) -> int:
        """Add the layers from an image in [0, 1] to the 1,000 ImageNet probabilities, and return the output tensor."""
        tensor = self._add_elementwise("SUB", self.graph.input_tensor, IMAGENET_MEAN)
        tensor = self._add_elementwise("MUL", tensor, 1 / IMAGENET_STD)
        tensor = self._add_elementwise("HARD_SWISH", self._add_conv(tensor, "conv_stem", "bn1", 2))
        for stage, (block_count, stride) in enumerate(STAGES):
            activation = "RELU" if stage < RELU_STAGE_COUNT else "HARD_SWISH"
            for block in range(block_count):
                tensor = self._add_block(tensor, f"blocks.{stage}.{block}", 1 if block else stride, activation)
        tensor = self._add_elementwise("HARD_SWISH", self._add_conv(tensor, "blocks.5.0.conv", "blocks.5.0.bn1"))
        tensor = self._add_elementwise("HARD_SWISH", self._add_conv(self._add_pooling(tensor), "conv_head"))
        logits = self.graph.add_reshape(self._add_conv(tensor, "classifier"), 1, 1000)
        return self.graph.add_operator("SOFTMAX", [logits], (1, 1000), schema.SoftmaxOptionsT(beta=1))

    def _add_block(self, block_input: int, name: str, stride: int, activation: str) -> int:
        layers = [layer for layer in ("conv_pw", "conv_dw", "conv_pwl") if f"{name}.{layer}.weight" in self._weights]
        if "conv_pwl" not in layers:  # The first block has no expansion layer.
            layers.reverse()
        tensor = block_input
        for number, layer in enumerate(layers, 1):
            tensor = self._add_conv(tensor, f"{name}.{layer}", f"{name}.bn{number}", stride if "dw" in layer else 1)
            if number < len(layers):
                tensor = self._add_elementwise(activation, tensor)
            if layer == "conv_dw" and f"{name}.se.conv_reduce.weight" in self._weights:
                tensor = self._add_elementwise("MUL", tensor, self._add_squeeze_excite(tensor, f"{name}.se"))
        has_skip = self.graph.get_shape(tensor) == self.graph.get_shape(block_input)
        return self._add_elementwise("ADD", tensor, block_input) if has_skip else tensor

    def _add_squeeze_excite(self, tensor: int, name: str) -> int:
        bottleneck = self._add_elementwise("RELU", self._add_conv(self._add_pooling(tensor), f"{name}.conv_reduce"))
        gate = self._add_conv(bottleneck, f"{name}.conv_expand")
        gate = self._add_elementwise("ADD", gate, np.array([3], np.float32))
        return self._add_elementwise("MUL", self._add_elementwise("RELU6", gate), np.array([1 / 6], np.float32))

    def _add_conv(self, tensor: int, name: str, norm: str | None = None, stride: int = 1) -> int:
        weight = self._weights[f"{name}.weight"]
        weight = weight.reshape(*weight.shape, 1, 1) if weight.ndim == 2 else weight
        if norm:
            fields = "weight", "bias", "running_mean", "running_var"
            scale, shift, mean, variance = (self._weights[f"{norm}.{field}"] for field in fields)
            gain = scale / np.sqrt(variance + 1e-5)
            weight, bias = weight * gain[:, None, None, None], shift - mean * gain
        else:
            bias = self._weights[f"{name}.bias"]
        in_channels, (out_channels, group_channels, kernel, _) = self.graph.get_shape(tensor)[3], weight.shape
        layer = nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2, groups=in_channels // group_channels)
        layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        return self.graph.add_layers([layer], tensor, is_channels_last=True)

    def _add_pooling(self, tensor: int) -> int:
        return self.graph.add_layers([nn.AdaptiveAvgPool2d(1)], tensor, is_channels_last=True)

    def _add_elementwise(self, operator: str, tensor: int, *operands: int | Array) -> int:
        return self.graph.add_operator(operator, [tensor, *operands], tuple(self.graph.get_shape(tensor)))


def main() -> None:
    """Run the command."""
    converter = _Converter(load_file(hf_hub_download(PRETRAINED_REPOSITORY, "model.safetensors")))
    converter.graph.save_model(BUILT_IN_MODELS_DIRECTORY / MODEL_FILE, converter.build_graph())


if __name__ == "__main__":
    main()
