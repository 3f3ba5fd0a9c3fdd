"""Flip, shift, relight and erase, with separate draws for each image of a batch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from passerby.models.network import Network
from passerby.training.feeding import send
from passerby.training.sampler import Integers
from passerby.training.settings import Augmentation

WHITE_BALANCE_POWER = 0.3
BLUR_SIDE = 3  # pixels that merge into one in the softest crop
ERASE_ASPECT = 0.3  # height over width lies between this and its inverse
ERASE_TRIES = 10  # rectangles drawn for each image; the first that fits is used
HUE_TURNS = 3  # the ways to rotate red, green and blue


def turn_hues(crops: Tensor, turns: Integers) -> Tensor:
    """Each B×H×W×3 crop with its colour channels rotated that many times."""
    for turn in range(1, HUE_TURNS):
        rows = send(np.flatnonzero(turns == turn), crops.device)
        crops[rows] = crops[rows].roll(turn, -1)
    return crops


def augment(crops: Tensor, settings: Augmentation, network: Network) -> Tensor:
    """B×H×W×3 uint8 to the network's normalised B×3×H×W, channels-last in memory."""
    crops = flip_and_shift(crops, settings.flip, settings.pad)
    images = as_images(crops)
    if settings.scale:
        images = rescale(images, settings.scale)
    if settings.blur:
        images = refocus(images, settings.blur)
    images = network.normalise(recolour(images, settings))
    if not settings.erase:
        return images
    fill = torch.randn_like(images) if settings.erase_fill == "noise" else images.new_zeros(())
    return torch.where(erased_areas(crops, settings)[:, None], fill, images)


def as_images(pictures: Tensor) -> Tensor:
    """B×H×W×3 uint8 to B×3×H×W in [0, 1]."""
    return pictures.permute(0, 3, 1, 2) / 255


def recolour(images: Tensor, settings: Augmentation) -> Tensor:
    if settings.colour:
        images = relight(images, settings.colour)
    if settings.gamma:
        images = images ** (settings.gamma * _draws(images, 1)).exp()
    return images


def _draws(images: Tensor, count: int) -> Tensor:
    """B×count×1×1, from -1 to 1."""
    return 2 * torch.rand(len(images), count, 1, 1, device=images.device) - 1


def rescale(images: Tensor, strength: float) -> Tensor:
    """As a looser or tighter box would show the person."""
    zoom = 1 + strength * _draws(images, 2).flatten(1)
    grid = F.affine_grid(F.pad(zoom.diag_embed(), (0, 1)), [*images.shape], align_corners=False)
    scaled = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return scaled.contiguous(memory_format=torch.channels_last)


def refocus(images: Tensor, strength: float) -> Tensor:
    """As a farther or a nearer camera would show the person."""
    small = F.avg_pool2d(images, BLUR_SIDE, ceil_mode=True)
    soft = F.interpolate(small, images.shape[2:], mode="bilinear")
    return images.lerp(soft, strength * (0.25 + 0.75 * _draws(images, 1))).clamp(0, 1)


def flip_and_shift(crops: Tensor, flip: float, pad: int) -> Tensor:
    count, height, width, _ = crops.shape
    device = crops.device
    padded = F.pad(crops, (0, 0, pad, pad, pad, pad))
    top, left = torch.randint(2 * pad + 1, (2, count), device=device)
    windows = padded.unfold(1, height, 1).unfold(2, width, 1).movedim(3, -1)  # B×top×left×H×W×3
    shifted = windows[torch.arange(count, device=device), top, left].contiguous()
    mirrored = torch.rand(count, 1, 1, 1, device=device) < flip
    return torch.where(mirrored, shifted.flip(2), shifted)


def relight(images: Tensor, strength: float) -> Tensor:
    """As another camera might see it. Hue stays, because clothing's colour is the evidence."""
    draws = 1 + strength * _draws(images, 6)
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
