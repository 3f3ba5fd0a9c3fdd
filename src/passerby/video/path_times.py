"""The time that a recorder wrote into a file's path.

A path holds it in one of three ways: a date and a time of day in the file's name, a Unix time in
the name, or a date in a folder close by, with the rest in the folders below it and in the name.
"""

import re
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from passerby.core.errors import PasserbyError

FIRST_YEAR = 2001  # a clock that was never set starts in 1970 or 2000
FIRST_UNIX_TIME = 1_400_000_000  # 2014; smaller numbers are more often serial numbers
YEAR = 365 * 86_400
DEEPEST = 4  # folders between a date's folder and the file
MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)

_Y, _M, _D = r"(?:19[7-9]|20\d)\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_MONTH = "(?<![a-z])(?:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + ")"
# `a` and `b` are the day and the month in an unknown order.
_DATES = (
    rf"(?P<Y>{_Y})[-_.]?(?P<M>{_M})(?P<D>{_D})",
    rf"(?P<Y>{_Y})[-_. y年](?P<M>{_M}|[1-9]|{_MONTH})[-_. m月](?P<D>{_D}|[1-9](?!\d))[d日]?",
    rf"(?P<D>\d\d?)[-_. ]?(?P<M>{_MONTH})[-_. ]?(?P<Y>{_Y})",
    rf"(?P<M>{_MONTH})[-_. ]?(?P<D>\d\d?),?[-_. ](?P<Y>{_Y})",
    rf"(?P<a>{_D}|[1-9])(?P<mark>[-_.])(?P<b>{_D}|[1-9])(?P=mark)(?P<Y>{_Y})",
    rf"(?P<a>{_D})(?P<b>{_D})(?P<Y>{_Y})",
)
_CLOCK = (
    r"(?P<h>[01]\d|2[0-3]|\d(?=\D))(?P<colon>[-_.:h ]?)(?P<m>[0-5]\d)"
    r"(?:(?:(?P=colon)|m)(?P<s>[0-5]\d)s?"
    r"(?:(?:\.(?!\d\d\.)|(?=\d{3}(?!\d))|(?<=-\d\d)-(?=\d{6}))(?P<fraction>\d{1,6}))?)?(?!\d)"
    r"(?:[-_ \u202f]?(?P<half>[ap])m(?![a-z]))?"
    r"(?:[-_ ]?(?P<utc>utc|gmt|(?<=\d)z)(?![a-z]))?"
    r"(?P<offset>(?(utc)[+-]\d\d?(?:[:_]?(?:00|30|45))?"
    r"|(?: ?\+(?:0\d|1[0-4])|-(?:0[1-9]|1[01]))[:_]?(?:00|30|45))(?![.:]?\d))?"
)
_STAMPS = [
    re.compile(rf"(?<!\d){day}(?:(?P<gap>[-_., @t]{{0,3}}| at ){_CLOCK}|(?!\d))", re.I)
    for day in _DATES
]
_DAYS = [
    re.compile(rf"(?<!\d){day}(?:[-_ t]?(?P<hour>\d\d)h?|[ap]m)?(?!\d)", re.I) for day in _DATES
]
# Without a date before it, the hour must not be the number of a camera, as in ch01_09_00_00.
_TIME_OF_DAY = re.compile(
    rf"(?<!\d)(?=\d\d|\d\D\d\d\D\d\d ?[ap]m)(?!\d\d([-_.])\d\d\1\d\d\1\d\d(?![-_.]?\d)){_CLOCK}",
    re.I,
)
_MINUTES = re.compile(r"(?P<m>[0-5]\d)(?:[-_.m](?P<s>[0-5]\d)(?:s\d*)?)?(?![-_.]?\w)", re.I)
_UNIX = re.compile(r"(?<![a-z\d])(?P<whole>1\d{9})(?:\.?(?P<part>\d{3}|\d{6}))?(?![a-z\d])", re.I)
_DATE_FOLDERS = re.compile(rf"(?<![^/])({_Y})[-_/]?({_M}|[1-9](?=/))/?({_D}|[1-9])(?=/)")
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])(0?\d|1[0-4])(?:[:_]?([0-5]\d))?", re.I)


class Stamp(NamedTuple):
    """What a name says of time, and the text on each side of that."""

    moment: datetime | None  # without a zone, unless the name gives one
    source: str  # where it was read, or else why it cannot be used
    before: str
    after: str


class Day(NamedTuple):
    """A folder that is named for a date."""

    day: date | str  # or why it cannot be used
    hour: str | None
    rest: str


def parse_zone(text: str) -> tzinfo:
    """A time zone as people type it.

    Args:
        text: An IANA name, UTC, or an offset from UTC, which is positive to the east.

    Returns:
        The zone.

    Example:
        >>> parse_zone("Europe/Berlin"), parse_zone("UTC"), parse_zone("-05:00")
    """
    name = text.strip().replace("−", "-")
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise PasserbyError(
            f"{text!r} is not a time zone: write it like Europe/Berlin, UTC or +01:00."
        ) from None


def join_date_folders(folders: Sequence[str]) -> list[str]:
    """2027/01/04 and 2027-01/04 become the one folder 2027-01-04."""
    path = "".join(f"{folder}/" for folder in folders)
    return _DATE_FOLDERS.sub(r"\1-\2-\3", path).split("/")[:-1]


def folder_day(folder: str) -> Day | None:
    if not (match := _first(_DAYS, folder)):
        return None
    rest = folder[: match.start()] + folder[match.end() :]
    return Day(_day(match), match["hour"], rest.strip("-_. "))


def is_period(folder: str) -> bool:
    """Whether a folder is named for a year, a month or a day, and nothing else."""
    dated = folder_day(folder)
    return not dated.rest if dated else bool(re.fullmatch(rf"{_Y}(?:[-_]?{_M})?", folder))


def name_stamp(name: str) -> Stamp | None:
    """The first date or Unix time in a name. A second one is the recording's end."""
    match = _first(_STAMPS, name)
    if match and match["h"]:
        if match["gap"] and not match["s"] and _is_counter(match):
            return _stamp(match, f"{match['h']}{match['m']} in its name may be a counter")
        return _stamp(match, _moment(_day(match), match), "its name")
    if match:
        return _stamp(match, "its name has a date but no time of day")
    for unix in _UNIX.finditer(name):
        seconds = float(f"{unix['whole']}.{unix['part'] or 0}")
        if FIRST_UNIX_TIME < seconds < time.time() + YEAR:
            return _stamp(unix, datetime.fromtimestamp(seconds, UTC), "the Unix time in its name")
    return None


def split_stamp(folders: Sequence[str], name: str) -> Stamp | None:
    """A time whose date is in a folder. The name must end it, so a folder alone gives no time."""
    below: list[str] = []
    for folder in reversed(folders[-DEEPEST - 1 :]):
        if dated := folder_day(folder):
            break
        below.insert(0, folder)
    else:
        return None
    # Cases and backups are dated too, but have other words in their name, or a tree below.
    if (dated.rest and below) or sum(not folder.isdigit() for folder in below) > 1:
        return None
    fields = [f for f in (dated.hour, *below) if f and re.fullmatch(r"[0-5]\d", f)]
    if isinstance(dated.day, date):
        name = re.sub(rf"(?<!\d){dated.day:%y%m%d}[-_]?(?=\d{{6}})", "", name)
    source = "its folders and name"
    for clock in (_TIME_OF_DAY.match(name, start) for start in range(len(name))):
        if clock and clock["s"] and (not _is_counter(clock) or fields[:1] == ["00"]):
            return _stamp(clock, _moment(dated.day, clock), source)
    if rest := _MINUTES.match(name):
        fields += filter(None, rest.groups())
        if 2 <= len(fields) <= 3 and (whole := _TIME_OF_DAY.fullmatch(":".join(fields))):
            return _stamp(rest, _moment(dated.day, whole), source)
    return None


def as_timestamp(moment: datetime, zone: tzinfo | None, near: float | None) -> tuple[float, str]:
    """Seconds since 1970, and a phrase for the zone that they were read in."""
    if moment.tzinfo:
        return moment.timestamp(), ""
    first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    phrase = f", in {zone or 'local time'}"
    if first > second:
        return first, f"{phrase}, by a clock not yet put forward"
    if first == second:
        return first, phrase
    if near is not None and abs(near - second) < (second - first) / 2:
        return second, f"{phrase}, after the clocks went back"
    return first, f"{phrase}, taken as before the clocks went back"


def _first(patterns: list[re.Pattern[str]], text: str) -> re.Match[str] | None:
    """The year-first forms win: in cam_01_02_2027_01_04, the 01_02 is no day and month."""
    return next(filter(None, (pattern.search(text) for pattern in patterns)), None)


def _stamp(match: re.Match[str], moment: datetime | str, source: str = "") -> Stamp:
    sides = match.string[: match.start()], match.string[match.end() :]
    return Stamp(None, moment, *sides) if isinstance(moment, str) else Stamp(moment, source, *sides)


def _is_counter(clock: re.Match[str]) -> bool:
    """Nothing tells 000123 from 00:01:23, and a wrong time is worse than none."""
    return not clock["colon"] and clock["h"] == "00"


def _day(match: re.Match[str]) -> date | str:
    if "a" in match.re.groupindex:
        month, day = sorted((int(match["a"]), int(match["b"])))
        if month < day <= 12:
            return "the date in its path could have the day or the month first"
    else:
        written, day = match["M"].lower(), int(match["D"])
        month = (
            int(written) if written.isdigit() else [m[:3] for m in MONTHS].index(written[:3]) + 1
        )
    if int(match["Y"]) < FIRST_YEAR:
        return "the date in its path is from a clock that was not set"
    try:
        return date(int(match["Y"]), month, day)
    except ValueError:
        return "the date in its path is not in the calendar"


def _moment(day: date | str, clock: re.Match[str]) -> datetime | str:
    if isinstance(day, str):
        return day
    hour = int(clock["h"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"].lower() == "p")
    moment = datetime(day.year, day.month, day.day, hour, int(clock["m"]), int(clock["s"] or 0))
    moment += timedelta(seconds=float(f"0.{clock['fraction'] or 0}"))
    return moment.replace(tzinfo=_written_zone(clock))


def _written_zone(clock: re.Match[str]) -> tzinfo | None:
    offset = (clock["offset"] or "").strip()
    if offset.startswith("-") and not clock["utc"]:
        # In 0900-1000 it is the end, and in 090000-0500 it may be a counter.
        is_iso = (clock.groupdict().get("gap") or "").upper() == "T"
        if not (clock["s"] and (clock["colon"] or is_iso)):
            return None
    return parse_zone(offset) if _OFFSET.fullmatch(offset) else UTC if clock["utc"] else None
