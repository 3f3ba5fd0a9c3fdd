"""Which camera filmed a file, and when, from its path alone.

The camera is the text nearest to the file that is left once dates, times, counters and words such
as "clip" are taken out. No other file is looked at, so the answer never depends on what else is
indexed.
"""

import os
import re
from collections.abc import Sequence
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

from passerby.core.files import StrPath
from passerby.core.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_video
from passerby.datasets.names import parse_name
from passerby.video import path_times

LONGEST_NAME = 200  # characters in a camera, a label or a name

# Words for the file or for why it was recorded. They are no part of a camera's name.
_FILE_WORD = re.compile(
    r"\d*(?:(?:clip|video|vid|movie|mov|record(?:ing)?|capture|export|segment|seg|chunk|part|file"
    r"|snap(?:shot)?|image|img|picture|pic|photo|frame|event|(?:md|sd|io)?alarm|alert|output|sample)s?"
    r"|rec(?:[ms][0-9a-f]{2})?|mp4(?:record)?|dav|jpe?g|mkv|avi|h26[45]|media|footage|dcim|gopro"
    r"|pxl|mvi|dsc|motion|detection|timing|continuous|normal|manual|copy"
    r"|(?:recent|saved|sentry)clips|(?:mon|tues|wednes|thurs|fri|satur|sun)day|[nep]f"
    r"|at|to|am|pm|dst|[ecmp][sd]t|ces?t|bst|utc|gmt)\d*",
    re.I,
)
# These name nothing alone, but do with a number or another word: cam 2, main gate.
_CHANNEL = r"ch(?:an(?:nel)?)?|cam(?:era)?|ipc(?:am)?|monitor"
_VAGUE_WORD = re.compile(
    rf"(?:{_CHANNEL})s?|[nd]vr|xvr|cctv|main|sub|stream|data|new|raw|person|vehicle", re.I
)
_NUMBERED_CHANNEL = re.compile(rf"(?<![a-z])(?:{_CHANNEL})[-_ ]?\d+", re.I)
_COUNTER = re.compile(r"0\d\d|[A-Z]{0,4}\d{4,}|[a-z]{1,4}0\d{3,}")  # 001, GOPR1234, hiv00012
# After the time come flags, sizes and random ids, so only these forms count there.
_AFTER_TIME = re.compile(
    rf"{_NUMBERED_CHANNEL.pattern}|(?<![a-z\d])(?:\d+(?:\.\d+){{3}}|(?=\d*[a-f])[\da-f]{{12}}"
    r"|(?:front|rear|back|left|right)(?:_[a-z]+)?)(?![a-z\d])",
    re.I,
)
_PLAIN_WORDS = re.compile(  # or else words of letters, perhaps with a small number
    r"(?<![^-_\s.,])(?![A-F]{4}\b)[^\W\d_]{2,}(?:[-_ ][^\W\d_]+)*[-_ ]?\d?\d?(?![^-_\s.])"
)
_REAR_LENS = re.compile(r"(?<=_)(?:\d+|[NEP])R$")  # as dashcams mark it
_WORD = re.compile(r"[^-_\s.,@()\[\]]+")
# Folders that hold anything. The search for a camera does not go up past them.
_SHARED = re.compile(r"|home|users|root|tmp|temp|mnt|volumes|var|desktop|downloads|documents", re.I)


class Origin(NamedTuple):
    camera: str
    camera_from: str  # a phrase to follow "from", such as "its folder"
    start: float | None  # seconds since 1970
    start_from: str  # the same; or, without a start, why a date in the path was not used


def infer_origin(path: StrPath, zone: tzinfo | None = None, near: float | None = None) -> Origin:
    """The camera and the start that a path gives.

    Args:
        path: A video, a snapshot or a folder of frames. Links are followed.
        zone: The zone of a time that names none. The default is this machine's.
        near: The file's own idea of its start. It only settles which of the two is meant
            when the clocks go back and an hour occurs twice.

    Returns:
        A camera, always; the start, if the path holds one; and where each was read.

    Example:
        >>> infer_origin("recordings/door/20270104_090000.mp4").camera
        'door'
    """
    real = Path(os.path.realpath(path))
    name = real.stem if real.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES else real.name
    name, *above = (_without_units(part) for part in (name, *real.parts[1:-1]))
    folders = path_times.join_date_folders(above)
    stamp = path_times.name_stamp(name)
    if not (stamp or is_video(real)) and (crop := parse_name(real)) and crop.camera:
        return Origin(crop.camera, "its name", None, "")
    stamp = stamp or path_times.split_stamp(folders, name)
    camera, source = _camera(folders, name, stamp)
    origin = Origin(camera.strip()[:LONGEST_NAME], source, None, stamp.source if stamp else "")
    if stamp and stamp.moment:
        start, phrase = path_times.as_timestamp(stamp.moment, zone, near)
        return origin._replace(start=start, start_from=stamp.source + phrase)
    return origin


def _without_units(text: str) -> str:
    """Chinese, Japanese and Korean put a character for the unit after each part of a time."""
    text = re.sub(r"(\d{4})[年년] ?(\d\d)[月월] ?(\d\d)[日일] ?", r"\1-\2-\3_", text)
    return re.sub(r"(\d\d)[时時시] ?(\d\d)[分분] ?(\d\d)[秒초]", r"\1-\2-\3", text)


def _camera(folders: Sequence[str], name: str, stamp: path_times.Stamp | None) -> tuple[str, str]:
    if own := _beside(stamp) if stamp else _undated(name):
        return own, "its name"
    folder = _from_folders(folders)
    # People number cameras this way as well as clips, so video1 and video2 stay apart.
    is_numbered = not stamp and re.fullmatch(r"\D*[1-9]\d?", name)
    if is_numbered and folder and not _NUMBERED_CHANNEL.search(folder):
        return f"{folder}/{name}", "its folder and name"
    if stamp and not folder:  # any name that its neighbours share is better than one of its own
        undated = (f for f in reversed(folders) if not (f.isdigit() or path_times.folder_day(f)))
        folder = next(undated, "camera")
    return (folder, "its folder") if folder else (name, "its name")


def _undated(name: str) -> str:
    """A name that someone chose is kept whole, but for a counter at its end."""
    if not _naming(name):
        return ""
    return _naming(name) if re.search(r"[-_ ]0\d\d+$", name) else name


def _beside(stamp: path_times.Stamp) -> str:
    before = _naming(re.sub(r"(?<![^-_ ])[A-Z]$", "", stamp.before))  # S2027... is the start
    after = _REAR_LENS.sub("rear", stamp.after)
    marks = _AFTER_TIME.findall(after)
    if not before and not marks:
        while end := path_times.name_stamp(after):
            after = f"{end.before} {end.after}"
        marks = [_naming(words) for words in _PLAIN_WORDS.findall(after)]
    return "_".join(filter(None, [before, *marks]))


def _naming(text: str) -> str:
    """The text from its first to its last word that could be part of a name, if it holds a name."""
    channels = [range(*match.span()) for match in _NUMBERED_CHANNEL.finditer(text)]
    words = [
        word
        for word in _WORD.finditer(text)
        if any(word.start() in channel for channel in channels)
        or not (_FILE_WORD.fullmatch(word[0]) or _COUNTER.fullmatch(word[0]))
    ]
    is_address = re.search(r"\d+(?:\.\d+){3}", text)
    if (
        channels
        or is_address
        or any(not (w[0].isdigit() or _VAGUE_WORD.fullmatch(w[0])) for w in words)
    ):
        return text[words[0].start() : words[-1].end()] if words else ""
    return ""


def _from_folders(folders: Sequence[str]) -> str:
    """The nearest folder that names something. A number below a date is a channel of that one."""
    channel = ""
    for index in reversed(range(len(folders))):
        folder, above = folders[index], folders[:index]
        if _SHARED.fullmatch(folder) or (above and above[-1].lower() in ("home", "users")):
            break
        if folder.isdigit():
            if len(folder) < 4 and not any(map(path_times.is_period, above[-path_times.DEEPEST :])):
                return folder
            if len(folder) in (1, 3):  # two digits are a month, an hour or a minute
                channel = folder
        elif name := _folder_name(folder):
            return f"{name}/{channel}" if channel else name
    return channel


def _folder_name(folder: str) -> str:
    if (stamp := path_times.name_stamp(folder)) and stamp.moment:
        return _beside(stamp)
    if dated := path_times.folder_day(folder):
        return _naming(dated.rest)
    return folder if _naming(folder) else ""
