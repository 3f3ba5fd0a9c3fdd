"""Where one person's visits go on a timeline, for the page and the report alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

NARROWEST = 0.07  # of the axis, so that a bar can be clicked and can hold its number
GAP = 0.004


@dataclass
class Bar:
    sighting: int
    left: float  # as shares of the axis
    width: float


@dataclass
class Lane:
    camera: str | None
    rows: list[list[Bar]]  # no two bars in a row touch


@dataclass
class Timeline:
    start: datetime
    end: datetime
    lanes: list[Lane]


def lay_out(visits: Iterable[tuple[datetime, datetime, int, str | None]]) -> Timeline | None:
    """From the start, end, id and camera of each. Cameras come in the order first visited."""
    ordered = sorted(visits)
    if not ordered:
        return None
    first, last = ordered[0][0], max(end for _, end, _, _ in ordered)
    length = (last - first).total_seconds() or 1
    lanes: dict[str | None, Lane] = {}
    for start, end, sighting, camera in ordered:
        width = max((end - start).total_seconds() / length, NARROWEST)
        bar = Bar(sighting, min((start - first).total_seconds() / length, 1 - width), width)
        rows = lanes.setdefault(camera, Lane(camera, [])).rows
        free = next((row for row in rows if row[-1].left + row[-1].width + GAP <= bar.left), None)
        if free is None:
            rows.append([bar])
        else:
            free.append(bar)
    return Timeline(first, last, list(lanes.values()))
