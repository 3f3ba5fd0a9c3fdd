"""The omni-scale residual block: four receptive fields, mixed by one shared gate."""

from typing import Literal

from torch import Tensor, nn
from torch.nn import functional as F

from passerby.models.layers import conv, conv_bn, conv_bn_relu

STREAMS = 4
BOTTLENECK, GATE_BOTTLENECK = 4, 16

# Where a block has instance norm: in place of its residual's batch norm, or after the sum.
InstanceNorm = Literal["residual", "sum"] | None


def lite_conv(width: int) -> nn.Sequential:
    """A 3×3 convolution factored into a pointwise one and then a depthwise one."""
    depthwise = nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False)
    return nn.Sequential(conv(1, width, width), depthwise, nn.BatchNorm2d(width), nn.ReLU())


class OmniScaleBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, instance_norm: InstanceNorm) -> None:
        super().__init__()
        width = outputs // BOTTLENECK
        self.narrow = conv_bn_relu(1, inputs, width)
        # Stream t stacks t convolutions, and so sees 2t + 1 cells each way.
        self.streams = nn.ModuleList(
            nn.Sequential(*(lite_conv(width) for _ in range(t))) for t in range(1, STREAMS + 1)
        )
        self.gate = nn.Sequential(
            conv(1, width, width // GATE_BOTTLENECK, bias=True),
            nn.ReLU(),
            conv(1, width // GATE_BOTTLENECK, width, bias=True),
            nn.Sigmoid(),
        )
        self.widen = nn.Sequential(
            conv(1, width, outputs), norm(outputs, instance=instance_norm == "residual")
        )
        self.shortcut = nn.Identity() if inputs == outputs else conv_bn(1, inputs, outputs)
        self.sum_norm = norm(outputs, instance=True) if instance_norm == "sum" else nn.Identity()

    def forward(self, feature_map: Tensor) -> Tensor:
        narrowed = self.narrow(feature_map)
        scales = (stream(narrowed) for stream in self.streams)
        first, *others = (scale * self.gate(scale.mean((2, 3), keepdim=True)) for scale in scales)
        return F.relu(self.sum_norm(self.shortcut(feature_map) + self.widen(sum(others, first))))


def norm(width: int, instance: bool) -> nn.Module:
    return nn.InstanceNorm2d(width, affine=True) if instance else nn.BatchNorm2d(width)
