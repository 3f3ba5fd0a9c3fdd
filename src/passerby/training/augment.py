"""Flip, shift, relight and erase, with separate draws for each image of a batch."""

import torch
from torch import Tensor
from torch.nn import functional as F

from passerby.models.network import Network
from passerby.training.settings import Augmentation

WHITE_BALANCE_POWER = 0.3
ERASE_ASPECT = 0.3  # height over width lies between this and its inverse
ERASE_TRIES = 10  # rectangles drawn for each image; the first that fits is used
HUE_TURNS = 3  # the ways to rotate red, green and blue


def turn_hues(crops: Tensor, turns: Tensor) -> Tensor:
    """Each B×H×W×3 crop with its colour channels rotated that many times."""
    for turn in range(1, HUE_TURNS):
        crops[turns == turn] = crops[turns == turn].roll(turn, -1)
    return crops


def augment(crops: Tensor, settings: Augmentation, network: Network) -> Tensor:
    """B×H×W×3 uint8 to the network's normalised B×3×H×W, channels-last in memory."""
    crops = flip_and_shift(crops, settings.flip, settings.pad)
    images = normalised(crops, settings.colour, network)
    fill = torch.randn_like(images) if settings.erase_fill == "noise" else images.new_zeros(())
    return torch.where(erased_areas(crops, settings)[:, None], fill, images)


def normalised(pictures: Tensor, colour: float, network: Network) -> Tensor:
    images = pictures.permute(0, 3, 1, 2) / 255
    return network.normalise(relight(images, colour) if colour else images)


def flip_and_shift(crops: Tensor, flip: float, pad: int) -> Tensor:
    count, height, width, _ = crops.shape
    device = crops.device
    padded = F.pad(crops, (0, 0, pad, pad, pad, pad))
    top, left = torch.randint(2 * pad + 1, (2, count), device=device)
    windows = padded.unfold(1, height, 1).unfold(2, width, 1).movedim(3, -1)  # B×top×left×H×W×3
    shifted = windows[torch.arange(count, device=device), top, left].contiguous()
    mirrored = torch.rand(count, device=device) < flip
    shifted[mirrored] = shifted[mirrored].flip(2)
    return shifted


def relight(images: Tensor, strength: float) -> Tensor:
    """As another camera might see it. Hue stays, because clothing's colour is the evidence."""
    draws = 1 + strength * (2 * torch.rand(len(images), 6, 1, 1, device=images.device) - 1)
    brightness, contrast, saturation, balance = draws.split([1, 1, 1, 3], dim=1)
    grey = images.mean(1, keepdim=True)
    images = torch.lerp(grey, images, saturation)
    images = torch.lerp(grey.mean((2, 3), keepdim=True), images, contrast)
    return (images * (brightness * balance**WHITE_BALANCE_POWER)).clamp(0, 1)


def erased_areas(crops: Tensor, settings: Augmentation) -> Tensor:
    """A B×H×W mask with at most one rectangle in each image."""
    count, height, width, _ = crops.shape
    device = crops.device
    area, aspect = torch.rand(2, count, ERASE_TRIES, device=device)
    smallest, largest = settings.erase_area
    area = (smallest + area * (largest - smallest)) * height * width
    aspect = ERASE_ASPECT ** (2 * aspect - 1)
    tall, wide = (area * aspect).sqrt().round(), (area / aspect).sqrt().round()
    fits, first = ((tall < height) & (wide < width)).max(dim=1, keepdim=True)
    chosen = fits & (torch.rand(count, 1, device=device) < settings.erase)

    def span(lengths: Tensor, side: int) -> Tensor:
        length = lengths.gather(1, first)
        start = (torch.rand_like(length) * (side - length + 1)).floor()
        place = torch.arange(side, device=device)
        return chosen & (place >= start) & (place < start + length)

    return span(tall, height)[:, :, None] & span(wide, width)[:, None, :]
