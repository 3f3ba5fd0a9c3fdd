"""People's paths as a timeline: a band for each person, a line for each camera."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from passerby.core.images import ImageLike
from passerby.visualisation.sheet import fitted, thumbnail

WIDTH, LEFT, RIGHT, TOP, LINE = 1000, 240, 20, 58, 20
PORTRAIT = (64, 32)
TICKS = 4


class Visit(NamedTuple):
    camera: str
    start: datetime
    end: datetime


class Journey(NamedTuple):
    name: str
    picture: ImageLike | None
    visits: list[Visit]


def timeline(journeys: Sequence[Journey], title: str) -> Image.Image:
    cameras = [list(dict.fromkeys(visit.camera for visit in j.visits)) for j in journeys]
    heights = [max(PORTRAIT[0], LINE * len(names)) + 12 for names in cameras]
    picture = Image.new("RGB", (WIDTH, TOP + sum(heights)), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(13)
    visits = [visit for journey in journeys for visit in journey.visits]
    first, last = min(visit.start for visit in visits), max(visit.end for visit in visits)
    length = max((last - first).total_seconds(), 1)

    def x(moment: datetime) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (moment - first).total_seconds() / length

    draw.text((10, 10), title, "#333333", font)
    for tick in range(TICKS + 1):
        moment = first + (last - first) * tick / TICKS
        label = (
            f"{moment:%H:%M:%S}"
            if tick and first.date() == last.date()
            else f"{moment:%Y-%m-%d %H:%M:%S}"
        )
        draw.line((x(moment), TOP - 4, x(moment), picture.height), "#e4e4e4")
        draw.text((x(moment), TOP - 6), label, "#555555", font, "rd" if tick == TICKS else "md")
    top = TOP
    for journey, names, height in zip(journeys, cameras, heights, strict=True):
        draw.line((0, top, WIDTH, top), "#cccccc")
        picture.paste(thumbnail(journey.picture).resize(PORTRAIT[::-1]), (10, top + 6))
        draw.text((50, top + 8), journey.name, "#111111", font)
        for line, name in enumerate(names):
            y = top + 8 + line * LINE
            draw.text((LEFT - 8, y), fitted(name, font, 105), "#555555", font, "ra")
            for visit in journey.visits:
                if visit.camera == name:
                    draw.rectangle(
                        (x(visit.start), y, x(visit.end) + 2, y + 14), "#2b6cb0", "white"
                    )
        top += height
    return picture
