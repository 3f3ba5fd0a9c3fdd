"""The spatial prior module: convolutional features at strides 4, 8 and 16."""

from torch import Tensor, nn

from passerby.models.layers import conv_bn_relu

EXPANSION = 4


class SpatialPrior(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.widths = (width, 2 * width, 4 * width)
        self.steps = nn.ModuleList(
            [
                conv_bn_relu(7, 3, width, stride=2).append(nn.MaxPool2d(3, 2, padding=1)),
                conv_bn_relu(3, width, 2 * width, stride=2),
                conv_bn_relu(3, 2 * width, 4 * width, stride=2),
            ]
        )
        self.widen = nn.ModuleList(conv_bn_relu(1, c, EXPANSION * c) for c in self.widths)

    def forward(self, x: Tensor) -> list[Tensor]:
        scales = []
        for step, widen in zip(self.steps, self.widen, strict=True):
            x = step(x)
            scales.append(widen(x))
        return scales
