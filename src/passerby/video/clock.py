"""Timestamps, with their gaps, repeats and resets, to times that only go forward."""

LONGEST_JUMP = 86_400.0  # a larger step between two frames is a clock reset, not a pause
JITTER = 1.0  # and so is a larger step back
CATCHING_UP = 0.3  # of a frame's time, between frames whose timestamps repeat or step back


class Clock:
    """Gives each frame in turn its seconds since the first.

    Args:
        rate: The usual frames in a second, for frames without a usable timestamp.
        origin: The first frame's timestamp, for a clock that joins the footage later.

    Example:
        >>> clock = Clock(rate=2)
        >>> [clock.tick(stamp) for stamp in (100, 100.5, 103, None, 7, 7.5)]
        [0.0, 0.5, 3.0, 3.5, 4.0, 4.5]
    """

    def __init__(self, rate: float, origin: float | None = None) -> None:
        self._step, self._origin = 1 / rate, origin
        self._last: float | None = None

    def tick(self, stamp: float | None) -> float:
        """The next frame's time, from its timestamp in seconds."""
        last = self._last
        seconds = 0.0 if last is None else last + self._step
        if stamp is not None:
            told = None if self._origin is None else float(stamp - self._origin)
            if told is None or (last is not None and not -JITTER < told - last < LONGEST_JUMP):
                self._origin = stamp - seconds
            elif last is None or told > last:
                seconds = told
            else:
                seconds = last + CATCHING_UP * self._step
        self._last = seconds
        return seconds
