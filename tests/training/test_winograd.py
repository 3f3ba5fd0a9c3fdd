import pytest
import torch
from torch import nn

from passerby.training import winograd
from passerby.training.hardware import Hardware


def output_and_gradients(layer, maps, gradient):
    output = layer(maps)
    return output, *torch.autograd.grad(output, (maps, layer.weight), gradient)


@pytest.mark.parametrize(
    "count, inputs, outputs, size, settings, replaced",
    [
        (8, 64, 96, (16, 8), {}, True),
        (19, 96, 64, (32, 16), {}, True),  # in three unequal parts
        (48, 64, 64, (4, 4), {}, True),
        (8, 64, 64, (18, 8), {}, False),
        (8, 64, 64, (16, 8), {"bias": True}, False),
        (8, 64, 64, (16, 8), {"stride": 2}, False),
        (8, 64, 64, (16, 8), {"dilation": 2}, False),
        (8, 128, 128, (16, 8), {"groups": 2}, False),
        (8, 64, 64, (16, 8), {"padding_mode": "reflect"}, False),
    ],
)
def test_fp32_convolutions_equal_pytorchs(
    count, inputs, outputs, size, settings, replaced, monkeypatch
):
    calls, convolve = [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *a: calls.append(a) or convolve(*a))
    torch.manual_seed(0)
    layer = nn.Conv2d(inputs, outputs, 3, **{"padding": 1, "bias": False} | settings)
    maps = torch.randn(count, inputs, *size, requires_grad=True)
    gradient = torch.randn_like(layer(maps))
    expected = output_and_gradients(layer, maps, gradient)
    with Hardware(torch.device("cpu"), "fp32").arithmetic():
        found = output_and_gradients(layer, maps, gradient)
    assert bool(calls) == replaced
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < 2e-5 * theirs.norm()
