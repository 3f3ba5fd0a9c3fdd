"""Times and durations as people type them."""

import re
import time
from datetime import UTC, date, datetime, timedelta

from passerby.core.errors import PasserbyError

Moment = datetime | date | str | float
Duration = timedelta | str

UNITS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}
_DURATION = re.compile(
    r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|mins?|minutes?|h|hours?|d|days?|w|weeks?|y|years?)", re.I
)
LATEST = 253_370_764_800  # the year 9999


def seconds(duration: Duration) -> float:
    if isinstance(duration, timedelta):
        length = duration.total_seconds()
    elif match := _DURATION.fullmatch(str(duration).strip()):
        unit = match[2].lower()
        length = float(match[1]) * UNITS["min" if unit[0] == "m" else unit[0]]
    else:
        length = 0
    if not 0 < length < LATEST:
        raise PasserbyError(f"'{duration}' is not a duration: write it like 45min, 12h or 30d.")
    return length


def timestamp(moment: Moment, end_of_day: bool = False) -> float:
    """Seconds since 1970. A time without a zone is local, and a duration means that long ago."""
    if isinstance(moment, str):
        text = moment.strip()
        if _DURATION.fullmatch(text):
            return time.time() - seconds(text)
        try:
            moment = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
        except ValueError as error:
            raise PasserbyError(
                f"'{text}' is not a time: write it like 2027-01-31, '2027-01-31 14:30' or 2h (ago)."
            ) from error
    try:
        if isinstance(moment, date) and not isinstance(moment, datetime):
            moment = datetime.combine(moment, (datetime.max if end_of_day else datetime.min).time())
        value = moment.timestamp() if isinstance(moment, datetime) else float(moment)
        as_datetime(value)
    except (ValueError, OverflowError, OSError) as error:
        raise PasserbyError(f"{moment} is not a time that a calendar can show.") from error
    return value


def as_datetime(value: float) -> datetime:
    return datetime.fromtimestamp(value, UTC).astimezone()
