"""Network layers that are shared between models and supported by `tflite_export`."""

from torch import Tensor, nn


def build_conv_bn(
    in_channels: int, out_channels: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    """Return a convolution and its batch normalisation, without an activation."""
    layer = nn.Conv2d(in_channels, out_channels, kernel, stride, min(kernel // 2, 1), groups=groups, bias=False)
    return [layer, nn.BatchNorm2d(out_channels)]


class Residual(nn.Sequential):
    """A sequence of layers with a skip connection."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Return `inputs` plus the output of the layers."""
        return inputs + super().forward(inputs)


class MeshBlock(nn.Module):
    """A separable convolution with a skip connection, which is max-pooled if the stride is 2."""

    def __init__(self, depthwise: nn.Conv2d, pointwise: nn.Conv2d) -> None:
        super().__init__()
        self.depthwise, self.pointwise = depthwise, pointwise

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the block to `inputs` of shape (n, channels, height, width)."""
        if self.depthwise.stride[0] == 1:
            return inputs + self.pointwise(self.depthwise(inputs))
        # TFLite pads only the bottom and right edges here.
        residual = self.pointwise(self.depthwise(nn.functional.pad(inputs, (0, 1, 0, 1))))
        shortcut = nn.functional.max_pool2d(inputs, 2)
        return nn.functional.pad(shortcut, (0, 0, 0, 0, 0, residual.shape[1] - shortcut.shape[1])) + residual
