"""What goes into a gallery and what comes out."""

import unicodedata
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from passerby.core.errors import PasserbyError
from passerby.core.times import as_datetime
from passerby.retrieval.similarity import Floats

Box = tuple[float, float, float, float]  # left, top, width, height

LONGEST_NAME = 200  # characters in a camera or a label


class Entry(NamedTuple):
    """A sighting as a store holds it."""

    source: str
    camera: str | None
    label: str | None
    time: float
    details: dict[str, Any]  # box, frame, end, track, and the stamp that tells a changed file
    vector: Floats
    thumbnail: bytes | None


@dataclass(frozen=True, kw_only=True)
class Sighting:
    id: int
    source: str
    camera: str | None
    label: str | None
    time: datetime
    end: datetime | None = None  # of a track in a video
    leaves: bool | None = None  # the track ends at the frame's edge
    frame: int | None = None  # of its best crop, from 1
    box: Box | None = None
    thumbnail: bytes | None = field(default=None, repr=False)  # JPEG
    track: list[list[float]] = field(default_factory=list, repr=False)  # rows of frame and box

    def as_dict(self) -> dict[str, Any]:
        """The fields for a table or JSON: all but the thumbnail and the track."""
        return {
            name: value.isoformat(timespec="milliseconds") if isinstance(value, datetime) else value
            for name, value in vars(self).items()
            if name not in ("thumbnail", "track")
        }


@dataclass(frozen=True, kw_only=True)
class Match(Sighting):
    score: float
    threshold: float | None  # None if the model is not calibrated
    confident: bool


class Scope(NamedTuple):
    """The part of a gallery that a search looks at."""

    cameras: tuple[str, ...] = ()
    since: float | None = None
    until: float | None = None


@dataclass
class Indexed:
    """What indexing did. `added` and `replaced` count sightings, and `unchanged` counts files."""

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    expired: int = 0  # already older than the retention period
    unreadable: dict[str, str] = field(default_factory=dict)  # source: cause
    damaged: dict[str, str] = field(default_factory=dict)  # videos indexed as far as they decode

    def __add__(self, other: "Indexed") -> "Indexed":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        merged: list[Any] = [a | b if isinstance(a, dict) else a + b for a, b in pairs]
        return Indexed(*merged)


class LogEntry(NamedTuple):
    time: datetime
    action: str
    sightings: int


def is_storable(text: str) -> bool:
    """Databases hold neither NUL nor the undecodable bytes that a file name can have."""
    return "\0" not in text and text.encode(errors="replace").decode() == text


def checked_name(kind: str, name: object) -> str | None:
    if name is None:
        return None
    text = unicodedata.normalize("NFC", str(name)).strip()
    if not text or len(text) > LONGEST_NAME or not is_storable(text):
        raise PasserbyError(f"A {kind} must be text of 1 to {LONGEST_NAME} characters.")
    return text


def sighting_fields(number: int, entry: Entry) -> dict[str, Any]:
    box, end = entry.details.get("box"), entry.details.get("end")
    return {
        "id": number,
        "source": entry.source,
        "camera": entry.camera,
        "label": entry.label,
        "time": as_datetime(entry.time),
        "end": None if end is None else as_datetime(end),
        "leaves": entry.details.get("leaves"),
        "frame": entry.details.get("frame"),
        "box": box and tuple(box),
        "thumbnail": entry.thumbnail,
        "track": entry.details.get("track", []),
    }
