"""Ending work that has no end of its own, such as a live camera, without losing any of it."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GLANCE = 0.05  # seconds between two looks at the request


class Stop:
    """A request to stop, which any thread or signal handler may make.

    It holds no lock: a handler that set a `threading.Event` could deadlock with the interrupted
    thread, if that one was waiting on the same event.
    """

    def __init__(self, event: threading.Event | None = None) -> None:
        self._requested, self._event = False, event

    @property
    def requested(self) -> bool:
        return self._requested or bool(self._event and self._event.is_set())

    def request(self, *_: object) -> None:
        self._requested = True

    def wait(self, seconds: float) -> bool:
        """Sleep for this long, or until a stop is requested, and tell whether one was."""
        end = time.monotonic() + seconds
        while not self.requested and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, GLANCE))
        return self.requested


@contextmanager
def stop_on_signals() -> Iterator[Stop]:
    """Turn the first Ctrl-C or SIGTERM into a request to stop. A second one acts as usual."""
    stop = Stop()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        stop.request()
        restore()

    for number in usual:
        signal.signal(number, handle)
    try:
        yield stop
    finally:
        restore()
