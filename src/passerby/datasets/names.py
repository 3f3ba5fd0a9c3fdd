"""What the name of a file or of a folder says: a person, a camera or a split."""

import re
from pathlib import Path

from passerby.datasets.records import JUNK, Crop

# Market-1501, CUHK03-NP and VeRi-776: 0001_c1s1_001051_00.jpg, 0030_c008_00049745_0.jpg
_PERSON_CAMERA = re.compile(r"(?P<person>-1|\d+)_c(?P<camera>\d+)(?![^s_.])", re.IGNORECASE)
# MARS: 0001C1T0001F001.jpg, and 00-1C1T0001F001.jpg for junk
_MARS = re.compile(r"(?P<person>0*-1|\d+)C(?P<camera>\d+)T\d+F\d+", re.IGNORECASE)
# MSMT17: 0000_000_01_0303morning_0008_0.jpg
_MSMT = re.compile(r"(?P<person>\d+)_\d+_(?P<camera>\d+)_\d{4}(?:morning|noon|afternoon)")
# 007_45.bmp, alice_2.jpg or person_0001.png. A bare number is a counter, and a long one a time.
_LEADING_PERSON = re.compile(
    r"(?:person|pid|id|p|subject)[ _-]?\d+|\d{1,6}(?=[ _-])|[^\W\d_]+(?=[ _-]\d)", re.IGNORECASE
)
_NOT_A_PERSON = re.compile(r"img|image|frame|crop|pic|photo|snap(shot)?|dsc|det|track|cam(era)?")

_CAMERA = re.compile(r".*\b(cam|camera|cctv)s?\b.*|(c|ch|channel|view) \d+|cam[a-h]")
_OCCASION = re.compile(
    r"(day|session|seq|sequence|video|clip|scene|site|part|batch|fold|mot) (\d+|[a-z])\b.*"
    r"|(19|20)\d\d ?[01]\d ?[0-3]\d\b.*"
)
_TRACK = re.compile(r"(t|track|tracklet|shot) \d+")
# The first that fits counts, so test_query is the queries.
_SPLITS = {
    "multi_query": re.compile(r"multi ?query|gt bbox"),
    "query": re.compile(r".*\b(query|queries|probes?)(set)?\b.*"),
    "gallery": re.compile(r".*\bgallery(set)?\b.*"),
    "train": re.compile(r".*\btrain(ing|val|all)?(set)?\b.*"),
    "test": re.compile(r".*\btest(ing)?(set)?\b.*"),
    "val": re.compile(r".*\b(val|valid|validation|dev|eval)(set)?\b.*"),
}


def parse_name(path: Path) -> Crop | None:
    """The person and camera in a benchmark's file name. Parent folders are never parsed."""
    match = _PERSON_CAMERA.match(path.name) or _MSMT.match(path.name) or _MARS.match(path.name)
    if not match:
        return None
    person = JUNK if match["person"].endswith(JUNK) else match["person"]
    return Crop(path, person, str(int(match["camera"])))


def camera_of(path: Path) -> str | None:
    """A crop's camera: in its name, or else a folder such as `cam1` just above it."""
    if named := parse_name(path):
        return named.camera
    # A longer name, such as "test of the new camera", only mentions one.
    short = (n for n in path.parent.parts[:-3:-1] if len(n) <= 30 and _words(n).count(" ") < 3)
    return next((name for name in short if is_camera(name) and name.isprintable()), None)


def is_distractor(crop: Crop) -> bool:
    """Market-1501 and MARS give id 0000 to all unrelated people. Elsewhere, 0 is a person."""
    if crop.person.strip("0"):
        return False
    match = _PERSON_CAMERA.match(crop.path.name) or _MARS.match(crop.path.name)
    return match is not None and match["person"] == "0000"


def leading_person(path: Path) -> str | None:
    """What may be a person at the start of any other file name."""
    match = _LEADING_PERSON.match(path.stem)
    return match[0] if match and not _NOT_A_PERSON.fullmatch(match[0].lower()) else None


def split_of(name: str) -> str | None:
    words = _words(name)
    return next((split for split, pattern in _SPLITS.items() if pattern.fullmatch(words)), None)


def is_camera(name: str) -> bool:
    return bool(_CAMERA.fullmatch(_words(name)))


def is_occasion(name: str) -> bool:
    """A day, a recording or a split: a folder of many people, but not a camera."""
    return bool(_OCCASION.fullmatch(_words(name)) or split_of(name))


def is_track(name: str) -> bool:
    return bool(_TRACK.fullmatch(_words(name)))


def _words(name: str) -> str:
    """`Cam01_door` gives `cam 01 door`."""
    return " ".join(re.findall(r"\d+|[^\W\d_]+", name.lower()))
