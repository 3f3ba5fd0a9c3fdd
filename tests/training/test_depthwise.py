import pytest
import torch
from torch import nn

from passerby.training.hardware import Hardware


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("bf16", 2e-2)])
@pytest.mark.parametrize(
    ("side", "stride", "rows"), [(5, 1, 9), (5, 2, 9), (5, 2, 8), (3, 2, 8), (7, 1, 6)]
)
def test_depthwise_gradients_equal_pytorchs(side, stride, rows, precision, error):
    torch.manual_seed(0)
    hardware = Hardware(torch.device("cpu"), precision)
    layer = nn.Conv2d(8, 8, side, stride, side // 2, groups=8, bias=False)
    maps = torch.randn(2, 8, rows, rows + 2, requires_grad=True)
    with hardware.arithmetic():
        ours = layer(maps.to(hardware.dtype))
    assert "Depthwise" in ours.grad_fn.name()
    found, expected = (
        torch.autograd.grad(output.float().square().sum(), (maps, layer.weight))
        for output in (ours, layer(maps))
    )
    for gradient, reference in zip(found, expected, strict=True):
        assert (gradient - reference).norm() < error * reference.norm()
