"""The second stage's network: MobileNetV2 as far as stride 16, with a small head."""

from collections.abc import Sequence
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from albumd.vision.eyes.second_stage import BAND_HEIGHT_PX, CLASSES, INPUT_WIDTH_PX, LOWER_FACE_HEIGHT_PX
from training.common.layers import Residual, build_conv_bn
from training.common.tflite_export import LiteGraph

BACKBONE_REPOSITORY = "timm/mobilenetv2_100.ra_in1k"
# Each stage's expansion ratio, output channels, block count and stride.
STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
FROZEN_BLOCK_COUNT, HEAD_CHANNELS = 4, 192


def _build_conv_relu(
    in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    return [*build_conv_bn(in_channels, out_channels, kernel, stride, groups), nn.ReLU6(inplace=True)]


def build_network() -> tuple[nn.Sequential, nn.Sequential]:
    """Return the frozen stem and the trainable body. All but the body's head has ImageNet weights."""
    weights = load_file(hf_hub_download(BACKBONE_REPOSITORY, "model.safetensors"))

    def load_weights(layers: list[nn.Module], prefix: str, convolution_names: Sequence[str]) -> list[nn.Module]:
        for index, name in enumerate(convolution_names):
            for layer, key in ((layers[3 * index], name), (layers[3 * index + 1], f"bn{index + 1}")):
                layer.load_state_dict({part: weights[f"{prefix}{key}.{part}"] for part in layer.state_dict()})
        return layers

    blocks, in_channels = [nn.Sequential(*load_weights(_build_conv_relu(3, 32, 3, 2), "", ["conv_stem"]))], 32
    for stage, (expansion, out_channels, block_count, stride) in enumerate(STAGES):
        for index in range(block_count):
            width = in_channels * expansion
            layers = _build_conv_relu(width, width, 3, 1 if index else stride, width)
            layers, names = layers + build_conv_bn(width, out_channels, 1), ["conv_dw", "conv_pw"]
            if expansion > 1:
                layers, names = _build_conv_relu(in_channels, width) + layers, ["conv_pw", "conv_dw", "conv_pwl"]
            block_type = Residual if index else nn.Sequential
            blocks.append(block_type(*load_weights(layers, f"blocks.{stage}.{index}.", names)))
            in_channels = out_channels
    pooling = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2)]
    head = nn.Sequential(
        *_build_conv_relu(in_channels, HEAD_CHANNELS), *pooling, nn.Linear(HEAD_CHANNELS, len(CLASSES))
    )
    network = nn.Sequential(*blocks, head).to(memory_format=torch.channels_last)
    return network[:FROZEN_BLOCK_COUNT].requires_grad_(False).eval(), network[FROZEN_BLOCK_COUNT:]


def export_ensemble(stem: nn.Sequential, bodies: Sequence[nn.Sequential], path: Path) -> None:
    """Write a TFLite model to `path` that runs `stem` once, and has the logits of each of `bodies` as an output."""
    graph = LiteGraph((1, BAND_HEIGHT_PX + LOWER_FACE_HEIGHT_PX, INPUT_WIDTH_PX, 3))
    features = graph.add_layers(stem, graph.input_tensor, is_channels_last=True)
    graph.save_model(path, *(graph.add_layers(body, features, is_channels_last=True) for body in bodies))
