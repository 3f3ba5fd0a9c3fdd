"""Drawn pedestrians, for the demo and the tests. None of them is a real person."""

import colorsys
import math
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

Colour = tuple[int, int, int]

WIDTH, HEIGHT = 64, 128
OVERSAMPLE = 3
SKINS = ((238, 200, 170), (214, 166, 128), (168, 118, 84), (112, 76, 54))
HAIRS = ((28, 24, 22), (72, 48, 30), (150, 112, 60), (140, 140, 140))
GOLDEN = (math.sqrt(5) - 1) / 2  # spreads consecutive people's hues evenly


def _colour(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = (int(255 * c) for c in colorsys.hsv_to_rgb(hue % 1, saturation, value))
    return red, green, blue


def draw_figure(
    draw: ImageDraw.ImageDraw, person: int, box: tuple[float, ...], stride: float
) -> None:
    """A person inside (left, top, width, height), with legs `stride` apart (-1 to 1)."""
    outfit = Random(f"person {person}")
    top = _colour(person * GOLDEN, outfit.uniform(0.45, 0.9), outfit.uniform(0.55, 0.95))
    bottom = _colour(outfit.random(), outfit.uniform(0.1, 0.7), outfit.choice((0.15, 0.4, 0.85)))
    trim = _colour(outfit.random(), outfit.uniform(0, 0.6), outfit.choice((0.1, 0.95)))
    skin, hair = outfit.choice(SKINS), outfit.choice(HAIRS)
    shorts, sleeves, bag = (outfit.random() < chance for chance in (0.4, 0.5, 0.35))
    bands = outfit.choice((0, 0, 1, 3))

    def at(*points: float) -> list[float]:
        return [box[i % 2] + value * box[2 + i % 2] for i, value in enumerate(points)]

    def limb(colour: Colour, thickness: float, *points: float) -> None:
        draw.line(at(*points), colour, round(thickness * box[2]))

    for side in (-1, 1):
        hip, foot = 0.5 + 0.09 * side, 0.5 + side * (0.09 + 0.08 * stride)
        limb(skin if shorts else bottom, 0.14, hip, 0.5, foot, 0.93)
        limb(bottom, 0.18, hip, 0.5, (hip + foot) / 2, 0.71)
        draw.ellipse(at(foot - 0.09, 0.91, foot + 0.09, 0.97), trim)
        shoulder, hand = 0.5 + 0.21 * side, 0.5 + side * (0.27 - 0.04 * stride)
        limb(skin, 0.09, shoulder, 0.2, hand, 0.54)
        limb(
            top, 0.12, shoulder, 0.19, *((hand, 0.5) if sleeves else ((shoulder + hand) / 2, 0.33))
        )
    limb(skin, 0.1, 0.5, 0.12, 0.5, 0.2)
    draw.rounded_rectangle(at(0.29, 0.17, 0.71, 0.53), 0.08 * box[2], top)
    for band in range(bands):
        limb(trim, 0.06, 0.29, 0.28 + 0.08 * band, 0.71, 0.28 + 0.08 * band)
    if bag:
        limb(trim, 0.04, 0.34, 0.18, 0.7, 0.47)
        draw.rounded_rectangle(at(0.6, 0.44, 0.84, 0.57), 0.04 * box[2], trim)
    draw.ellipse(at(0.39, 0.03, 0.61, 0.16), skin)
    draw.chord(at(0.38, 0.02, 0.62, 0.15), 175, 365, hair)


def draw_crop(person: int, camera: int = 1, shot: int = 0) -> Image.Image:
    """A 64×128 crop. The camera sets the background and light, the shot the pose and framing."""
    site, moment = Random(f"camera {camera}"), Random(f"{person} {camera} {shot}")
    width, height = WIDTH * OVERSAMPLE, HEIGHT * OVERSAMPLE
    canvas = Image.new(
        "RGB", (width, height), _colour(site.random(), 0.12, site.uniform(0.45, 0.7))
    )
    draw = ImageDraw.Draw(canvas)
    ground = _colour(site.random(), 0.08, site.uniform(0.4, 0.65))
    draw.rectangle((0, height * moment.uniform(0.25, 0.6), width, height), ground)
    scale = moment.uniform(0.88, 1.0)
    left, top = (1 - scale) / 2 + moment.uniform(-0.07, 0.07), (1 - scale) * moment.random()
    box = (left * width, top * height, scale * width, scale * height)
    draw_figure(draw, person, box, moment.uniform(-0.4, 1))
    if moment.random() < 0.5:
        canvas = canvas.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    canvas = canvas.reduce(OVERSAMPLE).filter(ImageFilter.GaussianBlur(site.uniform(0.3, 0.7)))
    light = site.uniform(0.85, 1.1) * np.array([site.uniform(0.95, 1.05) for _ in "rgb"])
    noise = np.random.default_rng(moment.getrandbits(32)).normal(0, 3, (HEIGHT, WIDTH, 3))
    return Image.fromarray((np.asarray(canvas) * light + noise).clip(0, 255).astype(np.uint8))


def draw_dataset(root: Path, train: int, test: int, cameras: int = 3, shots: int = 2) -> None:
    """A data set in Market-1501's layout, with one query for each test person."""

    def save(split: str, person: int, camera: int, shot: int) -> None:
        (root / split).mkdir(parents=True, exist_ok=True)
        name = f"{person:04d}_c{camera}s1_{shot:06d}_00.jpg"
        draw_crop(person, camera, shot).save(root / split / name, quality=92)

    for person in range(1, train + test + 1):
        for camera in range(1, cameras + 1):
            for shot in range(shots):
                save(
                    "bounding_box_train" if person > test else "bounding_box_test",
                    person,
                    camera,
                    shot,
                )
        if person <= test:
            save("query", person, 1 + person % cameras, shots)
