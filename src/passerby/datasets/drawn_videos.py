"""Drawn people who walk past drawn cameras, for the demo."""

import math
from collections.abc import Sequence
from pathlib import Path
from random import Random

import av
from PIL import Image, ImageDraw

from passerby.datasets.drawn import draw_figure

WIDTH, HEIGHT, FPS = 512, 288, 10
CROSSING_SECONDS, APART_SECONDS = 3.5, 1.3


def draw_scene(camera: int, people: Sequence[int], seconds: float) -> Image.Image:
    """The people enter one after another, from alternate sides. The camera sets the backdrop."""
    site = Random(f"camera {camera}")
    wall, ground = (tuple(grey + site.randint(-12, 12) for _ in "rgb") for grey in (165, 125))
    scene = Image.new("RGB", (WIDTH, HEIGHT), wall)
    draw = ImageDraw.Draw(scene)
    draw.rectangle((0, HEIGHT * site.uniform(0.3, 0.45), WIDTH, HEIGHT), ground)
    for turn, person in sorted(enumerate(people), key=lambda pair: pair[0] % 2):  # far side first
        share, near = (seconds - turn * APART_SECONDS) / CROSSING_SECONDS, turn % 2
        if 0 <= share <= 1:
            height = 130 + 20 * near
            left = (WIDTH - height / 2) * (1 - share if near else share)
            draw_figure(
                draw, person, (left, 40 + 85 * near, height / 2, height), math.sin(7 * seconds)
            )
    return scene


def draw_video(path: Path, camera: int, people: Sequence[int]) -> None:
    length = CROSSING_SECONDS + APART_SECONDS * (len(people) - 1)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", FPS)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.bit_rate = WIDTH, HEIGHT, 1_000_000
        encoder.thread_count = 1  # the same bytes on every run
        for number in range(round(length * FPS)):
            picture = draw_scene(camera, people, number / FPS)
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
