"""A live camera, as frames with the times at which they were filmed.

A thread only receives packets, which is cheap enough never to fall behind, so their arrival can be
trusted as a clock. The thread that asks for frames decodes them.
"""

import math
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Self

import av

from passerby.core.addresses import parse_address
from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.images import MAX_PIXELS
from passerby.core.progress import log
from passerby.core.stopping import GLANCE, Stop
from passerby.video.container import Packet, video_stream
from passerby.video.frame import TOO_LARGE, DecodedFrame, Frame, orientation, pixel_aspect
from passerby.video.live_packets import LAG, Arrival, Backlog, Decoding, WallClock
from passerby.video.relay import Relay

TIMEOUT = 10.0  # seconds of silence
FIRST_RETRY, LONGEST_RETRY = 0.5, 30.0
FIRST_BURST = 0.3  # seconds in which the packets that were held back at a connection all arrive
LONGEST_GAP = 0.5  # seconds without a frame, after which a late one is better than none
TICK = 0.001  # seconds
OPTIONS = {
    "rtsp_transport": "tcp",
    "protocol_whitelist": "rtsp,tcp",
    "allowed_media_types": "video",
    "analyzeduration": "500000",
    "fpsprobesize": "0",
}


class LiveCamera:
    """An RTSP camera. Entering it connects, and raises PasserbyError if that fails.

    Args:
        url: rtsp:// or rtsps://, with any login.
        stop: Ends `frames`. Several cameras may share one.
        timeout: The seconds of silence after which the connection counts as lost.
        verify: Whether an rtsps camera needs a trusted certificate.

    Attributes:
        name: The URL without its secrets, to store and print.
        camera: A default name for the camera.
        start: When its first frame was filmed. A frame was filmed at `start + frame.seconds`.
        reconnections: How often the connection was lost and made again.

    Example:
        >>> with stop_on_signals() as stop, LiveCamera("rtsp://192.168.1.64/live", stop) as door:
        ...     for frame in door.frames():
        ...         print(door.start + frame.seconds, frame.size)
    """

    start_from = "this machine's clock"
    duration = 0.0
    damage: str | None = None

    def __init__(
        self, url: str, stop: Stop | None = None, timeout: float = TIMEOUT, verify: bool = True
    ) -> None:
        self._address = parse_address(url)
        self.name, self.camera = self._address.name, self._address.camera
        self.stop = stop or Stop()
        self.start, self.reconnections = time.time(), 0
        self._timeout, self._verify = timeout, verify
        self._backlog, self._late = Backlog(), 0
        self._number, self._seconds = 0, -TICK
        self._closed, self._has_begun, self._is_lost = Stop(), False, False
        self._failure = "its connection failed"
        self._receiver = threading.Thread(target=self._receive, name="camera", daemon=True)

    @property
    def dropped(self) -> int:
        """The frames that were left out so as not to fall behind."""
        return self._late + self._backlog.dropped

    def __enter__(self) -> Self:
        self._receiver.start()
        try:
            while not (self._has_begun or self.stop.wait(GLANCE)):
                self._check_receiver()
        except BaseException:
            self._closed.request()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.request()
        self._receiver.join(1)  # it is only ever longer in looking up or calling the host

    def frames(self, patience: float = math.inf) -> Iterator[Frame]:
        """Frames as they come, until a stop is requested, or none comes for `patience` seconds."""
        given, began = -LONGEST_GAP, time.monotonic()
        while not self._is_over():
            if (arrival := self._backlog.take(GLANCE)) is None:
                self._check_receiver()
                if time.monotonic() - max(given, began) > patience:
                    return
                continue
            for frame in self._decode(arrival):
                now = time.monotonic()
                if now - arrival.at > LAG and now - given < LONGEST_GAP:
                    self._late += 1
                else:
                    yield frame
                    given = time.monotonic()

    def _is_over(self) -> bool:
        return self.stop.requested or self._closed.requested

    def _check_receiver(self) -> None:
        if self._receiver.ident is None:
            raise PasserbyError("A live camera connects in a with block: use it in one.")
        if not self._receiver.is_alive() and not self._is_over():
            raise PasserbyError(f"Cannot read {self.name}: {self._failure}.")

    def _decode(self, arrival: Arrival) -> Iterator[Frame]:
        decoder, aspect = arrival.decoding
        try:
            pictures = decoder.decode(arrival.packet)
        except av.FFmpegError:  # the next key frame mends it
            return
        for picture in pictures:
            if picture.width * max(aspect, 1) * picture.height > MAX_PIXELS:
                raise UnreadableImageError(self.name, TOO_LARGE)
            self._number += 1
            self._seconds = max((picture.pts or 0) * TICK, self._seconds + TICK)
            yield DecodedFrame(self._number, self._seconds, picture, aspect, orientation(picture))

    def _receive(self) -> None:
        pause = FIRST_RETRY
        while True:
            began = time.monotonic()
            self._failure = self._connection()
            if not self._has_begun or self._is_over():
                return
            if not self._is_lost:
                log.warning(f"Lost {self.name}: {self._failure}. Trying again until it is back.")
                if time.monotonic() - began > LONGEST_RETRY:  # not a camera that keeps failing
                    pause = FIRST_RETRY
            self._is_lost = True
            if self._closed.wait(pause) or self._is_over():
                return
            pause = min(2 * pause, LONGEST_RETRY)

    def _connection(self) -> str:
        """Receive for as long as one connection lasts, and say why it ended.

        Only text leaves here: PyAV's errors hold the whole URL, and so may FFmpeg's log.
        """
        address, relay = self._address, None
        try:
            relay = Relay(address, self._timeout, self._verify, self._is_over)
            url = f"rtsp://{address.login}127.0.0.1:{relay.port}{address.path}"
            with (
                closing(relay),
                av.logging.Capture() as logged,
                av.open(url, "r", "rtsp", None, OPTIONS, timeout=self._timeout) as container,
            ):
                stream = video_stream(container, self.name)
                decoding = _decoding(stream)
                for packet, filmed in _timed(container.demux(stream)):
                    logged.clear()
                    self._accept(packet, filmed, decoding)
        except (av.FFmpegError, OSError, ValueError) as error:
            # FFmpeg calls a timeout in the handshake invalid data.
            is_silent = relay and time.monotonic() - relay.heard > 0.9 * self._timeout
            cause = _cause(TimeoutError() if is_silent else error, self._timeout)
            return (relay and relay.refusal) or cause
        return "it stopped sending"

    def _accept(self, packet: Packet, filmed: float, decoding: Decoding) -> None:
        if not self._has_begun:
            self.start, self._has_begun = filmed, True
        if self._is_lost:
            self._is_lost, self.reconnections = False, self.reconnections + 1
            log.info(f"{self.name} is back.")
        # The decoder carries this through its reordering of frames.
        packet.pts, packet.dts = round((filmed - self.start) / TICK), None
        self._backlog.put(Arrival(packet, decoding, time.monotonic()))


def _decoding(stream: av.VideoStream) -> Decoding:
    own = stream.codec_context
    decoder = av.CodecContext.create(own.codec, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.extradata, decoder.options = own.extradata, dict(own.options)
    decoder.thread_type, decoder.thread_count = "AUTO", 2  # each thread delays frames by one
    return Decoding(decoder, pixel_aspect(stream))


def _timed(packets: Iterator[Packet]) -> Iterator[tuple[Packet, float]]:
    """Each packet, with the time at which it was filmed."""
    clock, release, stamp = WallClock(), None, 0.0
    held: list[tuple[Packet, float]] = []
    for packet in packets:
        if not packet.size:
            continue
        if packet.pts is not None and packet.time_base:  # the first often has none, and is at 0
            stamp = float(packet.pts * packet.time_base)
            clock.observe(stamp, time.time())
            release = release or time.monotonic() + FIRST_BURST
        elif release or held:
            clock.observe(stamp, time.time())
            release = release or time.monotonic()
        held.append((packet, stamp))
        if release and time.monotonic() >= release:
            yield from ((waiting, clock.filmed(its_stamp)) for waiting, its_stamp in held)
            held.clear()


def _cause(error: Exception, timeout: float) -> str:
    match error:
        case UnreadableImageError():
            return error.cause
        case av.HTTPUnauthorizedError() | av.HTTPForbiddenError():
            return "it refused the user name or password. Check them"
        case av.HTTPNotFoundError():
            return "it has no stream at that path. Check the path"
        case ConnectionRefusedError():
            return "it refused the connection. Check the host and port, and that RTSP is on"
        case TimeoutError() | av.ExitError():
            return f"it sent nothing for {timeout:g} s"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
    return f"its connection failed ({getattr(error, 'strerror', None) or type(error).__name__})"
