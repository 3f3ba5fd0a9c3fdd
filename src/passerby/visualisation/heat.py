"""A heat map laid over its picture."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from passerby.core.images import ImageLike, load_crop
from passerby.visualisation.sheet import CROP


def overlay(image: ImageLike, heat: NDArray[np.float32]) -> Image.Image:
    """Dark where the heat is lowest and yellow where it is highest, over the picture in grey."""
    scaled = (heat - heat.min()) / max(np.ptp(heat), 1e-9)
    smooth = Image.fromarray((255 * scaled).astype(np.uint8)).resize(
        CROP[::-1], Image.Resampling.BICUBIC
    )
    colours = ImageOps.colorize(smooth, "#100c40", "#ffff60", mid="#e03020")
    grey = Image.fromarray(load_crop(image, CROP)).convert("L").convert("RGB")
    return Image.blend(grey, colours, 0.55)
