"""What a store holds. These records are format 2: a new field goes last, and has a default."""

import time
from typing import Any, Literal, NamedTuple

import msgspec

from passerby.core.quality import Flaw
from passerby.retrieval.similarity import Floats

FORMAT_VERSION = 2

Stamp = list[int]  # size, and the times of the last write and change; format 1 has the first two
Track = list[list[Any]]  # rows of frame, left, top, width, height
# A "live" source has no content to know it by, so erasing it leaves no mark.
Kind = Literal["picture", "footage", "live"]


class Record(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    pass


class Settings(msgspec.Struct):
    fingerprint: str  # of the model
    dimensions: int
    secret: bytes  # keys the hashes, so that they match nothing outside this gallery
    retention: float | None = None
    count: int = 0
    sources: int = 0
    last_id: int = 0
    last_source: int = 0
    renamed: bool = False  # there is a record of renamed cameras
    upgraded: bool = False  # it may hold sources from format 1
    unscrubbed: float = 0  # when an erasure began whose bytes may still be on disk
    blank_rows: int = 0
    revision: int = 0  # rises whenever a stored sighting is changed or erased
    people: int = 0
    last_person: int = 0
    model_paths: list[str] = []  # where the model was, unless it is a bundled one

    @property
    def cutoff(self) -> float | None:
        """What counts from before this time is past the retention period."""
        return time.time() - self.retention if self.retention else None


class Content(Record):
    """Keyed hashes of the first so many parts of a file: see `content.py`."""

    parts: int
    size: int
    digests: bytes


class Names(Record):
    """All that a source says in words. It is erased with the source's last sighting."""

    files: dict[str, Stamp | None]  # where it is, then its copies
    inferred_camera: str | None
    inferred_start: float
    given_camera: str | None = None
    label: str | None = None
    given_start: float | None = None

    @property
    def path(self) -> str:
        return next(iter(self.files))

    @property
    def camera(self) -> str | None:
        return self.given_camera or self.inferred_camera

    @property
    def start(self) -> float:
        return self.inferred_start if self.given_start is None else self.given_start


class Tracked(Record):
    """How far footage is indexed, and how."""

    boxes: str | None = None  # the fingerprint of the boxes; None for the default detector's
    fps: float | None = None
    settled: float = 0  # where tracking starts again, in seconds
    reached: int = 0  # the last frame in any of its tracks
    complete: bool = False
    damage: str | None = None
    format1: tuple[str, Stamp | None] | None = None  # that format's digest, and the stamp in it
    boxes_file: int | None = None  # the key of the detections file, which saves reading it again


class Expired(Record):
    """What retention took from a source, so that indexing it again does not renew it."""

    until: float  # the latest start among those sightings, in seconds into the source
    counted: float  # the latest time that their age counted from
    indexed: float
    gone: bool = True  # False once a longer period or a corrected time has let them back

    def count_from(self, start: float) -> None:
        """The user has said when the source starts."""
        self.counted = min(start + self.until, self.indexed)

    def stays_out(self, cutoff: float | None) -> bool:
        return cutoff is not None and self.counted < cutoff


class Source(Record):
    """A picture or a recording. Without its names, it is the mark that an erasure leaves."""

    id: int  # 0 until it is stored
    kind: Kind
    names: Names | None = None
    keys: list[int] = []  # it is looked up by these
    content: Content | None = None  # None if it is live, or from format 1 and not met since
    thumbnails: bool = True
    tracked: Tracked | None = None
    erased: list[bytes] = []  # the span and place of each forgotten sighting; empty for a crop
    expired: Expired | None = None

    def first_indexed(self, start: float) -> float:
        """For a new sighting that starts so many seconds in. One that expired is no younger."""
        now, expired = time.time(), self.expired
        return min(now, expired.counted) if expired and start <= expired.until else now


class Details(Record):
    """A sighting, without its vector and thumbnail. Times are seconds into its source."""

    source: int
    indexed: float  # when it was first stored, in seconds since 1970
    start: float = 0
    box: list[float] | None = None
    end: float | None = None
    frame: int | None = None  # of the best crop, as are `box`, `offset` and `file`
    offset: float | None = None
    leaves: bool | None = None
    track: Track = []
    shots: Track = []  # frame, seconds and box of the crops behind the vector; none in format 1
    file: tuple[str, Stamp] | None = None  # in a folder of frames
    flaw: Flaw | None = None  # why it shows too little to be matched
    stretch: tuple[float, float] = (1.0, 1.0)  # of a video whose pixels are not square


class Marks(Record):
    """A person: see `marking.py`."""

    id: int
    name: str
    confirmed: list[int] = []  # sightings
    rejected: list[int] = []


class Entry(NamedTuple):
    """A sighting with its source."""

    source: Source
    details: Details
    vector: Floats
    thumbnail: bytes | None

    @property
    def names(self) -> Names:
        assert self.source.names
        return self.source.names

    @property
    def time(self) -> float:
        return self.names.start + self.details.start

    @property
    def end(self) -> float:
        return self.time if self.details.end is None else self.names.start + self.details.end

    @property
    def counted(self) -> float:
        """Retention counts from here, so that a clock that runs ahead prolongs nothing."""
        return min(self.time, self.details.indexed)

    @property
    def frames(self) -> tuple[int, int] | None:
        """The first and last of a track."""
        track = self.details.track
        return (int(track[0][0]), int(track[-1][0])) if track else None

    def shares_frame(self, other: "Entry") -> bool:
        own, others = self.frames, other.frames
        if not own or not others or self.source.id != other.source.id:
            return False
        return own[0] <= others[1] and others[0] <= own[1]
