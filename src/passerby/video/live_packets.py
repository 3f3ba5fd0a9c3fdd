"""A live camera's packets on their way to the decoder: when each was filmed, and which to drop."""

import threading
from collections import deque
from typing import NamedTuple

import av

from passerby.video.container import Packet

WINDOW = 15.0  # seconds; longer than any delay that a connection outlives
RESET = 1.0  # seconds; B-frames step back by less
LAG = 2.0  # seconds that a frame may wait and still be used
MOST_BYTES, MOST_PACKETS = 32_000_000, 2000


class WallClock:
    """Maps a camera's timestamps to this machine's clock, whose rate is not quite the same.

    A frame never arrives before it was filmed. So the least difference between arrival and
    timestamp is the best offset, and taking the least of only the recent ones follows drift.
    """

    def __init__(self) -> None:
        self._least = self._least_before = float("inf")
        self._since = self._stamp = -float("inf")

    def observe(self, stamp: float, arrival: float) -> None:
        if stamp < self._stamp - RESET:
            self._least = self._least_before = float("inf")
        if abs(arrival - self._since) > WINDOW:
            is_recent = abs(arrival - self._since) < 2 * WINDOW  # not so after a suspend
            self._least_before = self._least if is_recent else float("inf")
            self._least, self._since = float("inf"), arrival
        self._least, self._stamp = min(self._least, arrival - stamp), stamp

    def filmed(self, stamp: float) -> float:
        return stamp + min(self._least, self._least_before)


class Decoding(NamedTuple):
    """What one connection's packets need, which stays valid after that is closed."""

    decoder: av.VideoCodecContext
    aspect: float


class Arrival(NamedTuple):
    packet: Packet
    decoding: Decoding
    at: float  # by the monotonic clock


class Backlog:
    """Packets that wait to be decoded. Most need earlier ones, so it drops up to a key frame."""

    def __init__(self) -> None:
        self.dropped = 0
        self._waiting: deque[Arrival] = deque()
        self._bytes, self._needs_key = 0, False
        self._changed = threading.Condition()

    def put(self, arrival: Arrival) -> None:
        is_key = arrival.packet.is_keyframe
        with self._changed:
            is_full = self._bytes > MOST_BYTES or len(self._waiting) >= MOST_PACKETS
            if is_full or (is_key and self._waiting and arrival.at - self._waiting[0].at > 2 * LAG):
                self.dropped += len(self._waiting)
                self._waiting.clear()
                self._bytes, self._needs_key = 0, True
            if self._needs_key and not is_key:
                self.dropped += 1
                return
            self._waiting.append(arrival)
            self._bytes, self._needs_key = self._bytes + arrival.packet.size, False
            self._changed.notify()

    def take(self, timeout: float) -> Arrival | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting, timeout):
                return None
            self._bytes -= self._waiting[0].packet.size
            return self._waiting.popleft()
