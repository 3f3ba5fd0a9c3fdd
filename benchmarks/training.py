"""A network's forward and backward pass, as passerby trains it and in plain fp32 PyTorch."""

import copy

import torch

from benchmarks.common import side_by_side
from passerby.models import build
from passerby.training.hardware import choose_hardware


def main(model: str = "quick", batch: int = 64) -> None:
    """Pictures a second, with random weights, which time the same."""
    plain, hardware = build(model, pretrained=False), choose_hardware()
    tuned, images = copy.deepcopy(plain), torch.randn(batch, 3, *plain.size)
    plain.to(hardware.device)
    hardware.place(tuned)
    images = images.to(hardware.device)

    def in_plain() -> None:
        plain.features(images).descriptor.square().sum().backward()

    def in_passerby() -> None:
        with hardware.arithmetic():
            features = tuned.features(images.contiguous(memory_format=torch.channels_last))
        features.descriptor.square().sum().backward()

    times = side_by_side({"plain fp32": in_plain, f"passerby ({hardware})": in_passerby})
    for name, seconds in times.items():
        print(f"{name}: {batch / seconds:.0f} pictures/s")
