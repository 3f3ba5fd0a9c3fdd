"""What goes into a gallery and what comes out."""

import unicodedata
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any, Literal, NamedTuple

from passerby.core.errors import PasserbyError
from passerby.core.times import as_datetime
from passerby.gallery.stored import Entry
from passerby.retrieval.matching import Judgement
from passerby.video.origin import LONGEST_NAME

Box = tuple[float, float, float, float]  # left, top, width, height
Pictures = Literal["auto", "crops", "scenes"]


@dataclass(frozen=True, kw_only=True)
class Sighting:
    """One appearance of someone in one source.

    Attributes:
        id: A number that no other sighting in the gallery has had.
        source: The path or name of its picture, video or stream.
        camera: Its camera's name, or None.
        label: Your own name for it, or None.
        time: When it was seen, or when its track began.
        end: When its track ended. It is None for a picture.
        leaves: Whether its track ends at the frame's edge.
        frame: The number of the frame that has its best crop, from 1.
        box: Left, top, width and height of that crop, in pixels.
        thumbnail: A small JPEG picture, if one was stored.
        track: Rows of a frame's number and the box in that frame.
        stretch: How much wider and taller the frame is shown than its file stores it.
    """

    id: int
    source: str
    camera: str | None
    label: str | None
    time: datetime
    end: datetime | None = None
    leaves: bool | None = None
    frame: int | None = None
    box: Box | None = None
    thumbnail: bytes | None = field(default=None, repr=False)
    track: list[list[float]] = field(default_factory=list, repr=False)
    stretch: tuple[float, float] = field(default=(1.0, 1.0), repr=False)

    def as_dict(self) -> dict[str, Any]:
        """Give the fields as `--json` prints them.

        Returns:
            Every field but `thumbnail`, `track` and `stretch`, with times in ISO 8601.

        Example:
            >>> json.dumps(sighting.as_dict())
        """
        return {
            name: value.isoformat(timespec="milliseconds") if isinstance(value, datetime) else value
            for name, value in vars(self).items()
            if name not in ("thumbnail", "track", "stretch")
        }


@dataclass(frozen=True, kw_only=True)
class Match(Sighting):
    """A sighting that a search found. In a folder it has no id, and 0 stands for that.

    Attributes:
        score: The cosine of the model's raw vectors.
        likeness: The cosine once the cameras' differences are taken out. It orders the matches.
        threshold: The likeness that this match needs to be confident, or None if nothing can tell.
        confident: It reaches the threshold, and there is no doubt.
        possible: It is not confident, but near enough to be worth a look.
        doubt: Why it cannot be a match whatever its likeness, such as "the query is too dark".
    """

    score: float
    likeness: float
    threshold: float | None
    confident: bool
    possible: bool
    doubt: str | None

    def as_dict(self) -> dict[str, Any]:
        """Give the fields as `--json` prints them.

        Returns:
            The sighting's fields and the match's. In a folder, `source` is the only sighting field.

        Example:
            >>> json.dumps([match.as_dict() for match in gallery.search("query.jpg")])
        """
        fields = super().as_dict()
        return fields if self.id else {key: fields[key] for key in ("source", *Judgement._fields)}


class Found(NamedTuple):
    """The ids of the sightings that look like one person."""

    confident: list[int]  # in order of id
    possible: list[int]  # the most alike first


@dataclass(frozen=True)
class Person:
    """Someone whom a reviewer has saved.

    Attributes:
        id: A number that nobody else in the gallery has had.
        name: What the reviewer calls them.
        confirmed: The ids of the sightings that show them.
        rejected: The ids of the sightings that show someone else.
    """

    id: int
    name: str
    confirmed: list[int]
    rejected: list[int]


class Scope(NamedTuple):
    """The part of a gallery that a search looks at."""

    cameras: tuple[str, ...] = ()
    since: float | None = None  # a track is in scope if any of its span is
    until: float | None = None
    cutoff: float | None = None  # of the retention period


@dataclass(frozen=True)
class Options:
    """What the caller says about sources. None leaves it to the file, or to an earlier call."""

    camera: str | None = None
    label: str | None = None
    time: float | None = None
    thumbnails: bool = True
    restore: bool = False  # index again what was erased
    replace: bool = False  # let a result that covers less take the place of a fuller one
    zone: tzinfo | None = None  # of the times in paths
    pictures: Pictures = "auto"


@dataclass
class Indexed:
    """What indexing did.

    Attributes:
        added: New sightings.
        replaced: Sightings that gave way to others, or whose tracks were lengthened.
        unchanged: Files that were indexed already, though they may have been touched or moved.
        expired: Sightings, or whole videos, that are past the retention period.
        unreadable: The cause for each file that could not be read.
        damaged: The cause for each video that was indexed only as far as it decodes.
        corrected: Files that were indexed already, and took a new camera, label or time.
        erased: Sightings that were left out because they had been forgotten.
        kept: The cause for each video whose stored tracks were kept in place of a lesser result.
        too_old: For each file with something expired, the time that was used.
        copies: For each file newly found to be a copy, the original's path.
        inferred: For each new video or scene, its camera and start, and where they were read.
    """

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    expired: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)
    damaged: dict[str, str] = field(default_factory=dict)
    corrected: int = 0
    erased: int = 0
    kept: dict[str, str] = field(default_factory=dict)
    too_old: dict[str, str] = field(default_factory=dict)
    copies: dict[str, str] = field(default_factory=dict)
    inferred: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "Indexed") -> "Indexed":
        return deepcopy(self).__iadd__(other)

    def __iadd__(self, other: "Indexed") -> "Indexed":
        for name, value in vars(other).items():
            if isinstance(value, dict):
                vars(self)[name] |= value
            else:
                vars(self)[name] += value
        return self


@dataclass
class Checked:
    """What `Gallery.check` found.

    Attributes:
        sightings: How many sightings are sound.
        damaged: The ids of the sightings that are damaged or missing.
        faults: What is wrong now. It is empty if the gallery is sound.
        mended: What was wrong, and has been put right.
    """

    sightings: int = 0
    damaged: list[int] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    mended: list[str] = field(default_factory=list)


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
    names, details = entry.names, entry.details
    return {
        "id": number,
        "source": names.path,
        "camera": names.camera,
        "label": names.label,
        "time": as_datetime(entry.time),
        "end": None if details.end is None else as_datetime(entry.end),
        "leaves": details.leaves,
        "frame": details.frame,
        "box": details.box and tuple(details.box),
        "thumbnail": entry.thumbnail,
        "track": details.track,
        "stretch": details.stretch,
    }
