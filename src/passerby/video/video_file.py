"""A video file's frames, numbered and timed alike for every container."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path

import av

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.images import MAX_PIXELS, Pixels
from passerby.video import container as containers
from passerby.video.clock import Clock
from passerby.video.container import RAW, Packet, container_of, kind, open_video, packets
from passerby.video.frame import TOO_LARGE, DecodedFrame, Frame, Orientation
from passerby.video.key_frames import KeyFrame, key_frames

SHORTFALL = 1.0  # seconds that a video may end before its header says, and still be whole
UNSET_CLOCK = 946_771_200  # cameras with no clock say 1904, 1970 or the first day of 2000
SAME_TIME = 1e-4  # seconds
INDEXED = ("mov", "matroska")  # they store times that never reset, so seeking by time is safe


def checked_fps(fps: float) -> float:
    if not 0 < fps <= 1000:
        raise PasserbyError(f"fps is {fps}: give the frames in a second, up to 1,000.")
    return fps


class VideoFile:
    """A video file.

    Args:
        path: The file.
        fps: The rate of a raw stream, such as .h264, in place of the one that it declares.
            Other files have timestamps, and keep them.
        damaged: An earlier pass found `damage`. No frame is then skipped without decoding,
            as only decoding tells which frames count.
        format_1: Give the frames and `duration` as a format 1 gallery knows them: turned, but
            neither mirrored nor stretched to square pixels. Find such a frame by its number.

    Example:
        >>> for frame in VideoFile(Path("door.mp4")).frames(start=60):
        ...     print(frame.number, frame.seconds, frame.size)
    """

    def __init__(
        self, path: Path, fps: float | None = None, *, damaged: bool = False, format_1: bool = False
    ) -> None:
        self.path, self._format_1 = path, format_1
        self.damage: str | None = None
        self._end = 0.0  # of the last packet that was read
        self._created: float | None = None
        given = fps if fps is None else checked_fps(fps)
        with open_video(path) as stream:
            container = container_of(stream)
            self._kind, self._tick = kind(stream), float(stream.time_base or 0)
            if self._kind in RAW:  # FFmpeg's other rates are 25 for these, whatever they declare
                self._rate = given or float(stream.codec_rate or 0) or math.nan
            else:
                self._rate = float(stream.guessed_rate or stream.average_rate or 25)
            self._span = containers.declared_span(stream)
            self._longest = containers.declared_end(stream)
            if format_1:
                self.duration = containers.format_1_duration(stream)
            with suppress(KeyError, ValueError):
                created = datetime.fromisoformat(container.metadata["creation_time"]).timestamp()
                late = (stream.start_time or 0) * self._tick - (container.start_time or 0) / 1e6
                self._created = created + max(round(late, 3), 0) if created > UNSET_CLOCK else None
            self._by_pts = containers.has_presentation_times(stream)
        self._skips = self._by_pts and not damaged and self._kind not in RAW
        self._modified = path.stat().st_mtime

    @cached_property
    def duration(self) -> float:
        """The picture's length in seconds. If the header lacks it, the file is read through."""
        if self._span:
            return self._span[1] - self._span[0]
        if math.isnan(self._rate):
            return 0.0
        clock, last = Clock(self._rate), -1 / self._rate
        with open_video(self.path) as stream:
            for packet in packets(stream):
                stamp = None if self._kind in RAW else packet.dts
                last = clock.tick(None if stamp is None else stamp * self._tick)
        return last + 1 / self._rate

    @property
    def start(self) -> float:
        return self._created or self._modified - self.duration

    @property
    def start_from(self) -> str:
        if self._created:
            return "the container's creation time"
        return "the file's modification time, less its length"

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        """The frames from `start` seconds on, with the numbers and times that they always have."""
        if math.isnan(self._rate):
            cause = "it is a raw stream that declares no frame rate, so give its rate with --fps"
            raise UnreadableImageError(str(self.path), cause)
        keys = self._keys(lambda key: (key.stamp - key.origin) * self._tick <= start, start > 0)
        frames = self._from(keys[-1] if keys else None)
        return dropwhile(lambda frame: frame.seconds < start - SAME_TIME, frames)

    def numbered(self, numbers: Iterable[int]) -> Iterator[Frame]:
        """Those of these frames that exist, in order. The stretches between them are skipped."""
        wanted = sorted(set(numbers))
        last = max(wanted, default=0)
        keys = self._keys(lambda key: key.number <= last, last > containers.REORDERING)
        frames, reached = self._from(None), 0
        for number in (number for number in wanted if number > 0):
            before = bisect_right(keys, number, key=lambda key: key.number)
            key = keys[before - 1] if before else None
            # Starting again reads the packets from the top, at a thousandth of decoding's cost.
            if key and key.number - reached > containers.REORDERING + key.packet / 1000:
                frames = self._from(key)
            if (frame := next((f for f in frames if f.number == number), None)) is None:
                return
            yield frame
            reached = number

    def frame_at(self, seconds: float) -> Pixels:
        """The frame at this time since the first, found by seeking where that is safe."""
        if self._kind in INDEXED and (sought := next(self._sought(0, seconds), None)):
            return sought.pixels
        for frame in self.frames(seconds):
            return frame.pixels
        raise PasserbyError(f"{self.path} has no frame at {seconds:.1f} s.")

    def _sought(self, number: int, seconds: float, early: float = 0) -> Iterator[Frame]:
        """The frames from this time on, or none unless seeking finds one at exactly that time."""
        with open_video(self.path) as stream, suppress(av.FFmpegError):
            first = next(self._decode(stream, packets(stream)), None)
            if first is None or (origin := self._stamp(first)) is None:
                return
            start = origin + max(seconds - early, 0)
            container_of(stream).seek(round(start / self._tick), stream=stream)
            now, count = None, 0
            for decoded in self._decode(stream, packets(stream)):
                stamp = self._stamp(decoded)
                if now is not None:
                    now = now + 1 / self._rate if stamp is None else stamp - origin
                elif stamp is None or stamp - origin > seconds + SAME_TIME:
                    return
                elif stamp - origin > seconds - SAME_TIME:
                    now = seconds
                else:
                    continue
                yield self._frame(number + count, now, decoded, stream)
                count += 1

    def _keys(self, needed: Callable[[KeyFrame], bool], any_needed: bool) -> list[KeyFrame]:
        return list(takewhile(needed, key_frames(self.path))) if any_needed and self._skips else []

    def _from(self, key: KeyFrame | None) -> Iterator[Frame]:
        self.damage = None
        self._end = 0.0
        number, seconds = key.number - 1 if key else 0, 0.0
        clock = Clock(self._rate, key.origin * self._tick if key else None)
        with open_video(self.path) as stream:
            decoded = self._decode(
                stream, islice(self._read(stream), key.packet if key else 0, None)
            )
            if key:
                decoded = dropwhile(lambda frame: (frame.pts or 0) < key.stamp, decoded)
            for picture in decoded:
                if key and number < key.number and picture.pts != key.stamp:
                    break
                number += 1
                if self._kind in RAW:
                    seconds = (number - 1) / self._rate
                else:
                    seconds = clock.tick(self._stamp(picture))
                try:
                    frame = self._frame(number, seconds, picture, stream)
                except UnreadableImageError as error:
                    if number == 1:
                        raise
                    self.damage = f"part of the way through, {error.cause}"
                    return
                yield frame
        if key and number < key.number:  # the decoder cannot start there after all
            yield from self._from(None)
        elif not number:
            raise UnreadableImageError(str(self.path), "no frame of it can be decoded")
        elif (missing := self._missing()) > SHORTFALL + 1 / self._rate:
            whole = seconds + 1 / self._rate + missing
            self.damage = f"it is cut off at frame {number:,}, {seconds:.1f} s into {whole:.1f} s"

    def _missing(self) -> float:
        """Seconds that the header promises beyond the last packet."""
        return (self._span[1] if self._span else self._longest) - self._end

    def _read(self, stream: av.VideoStream) -> Iterator[Packet]:
        """As `packets`, noting the damage, and how far the streams that the header covers go."""
        try:
            for packet in containers.demux(stream, all_streams=not self._span):
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = (stamp + (packet.duration or 0)) * float(packet.time_base)
                    self._end = max(self._end, end)
                if packet.size and packet.stream_index == stream.index:
                    yield packet
        except av.FFmpegError as error:
            self.damage = f"it cannot be read to its end ({error.strerror})"

    def _decode(self, stream: av.VideoStream, coded: Iterable[Packet]) -> Iterator[av.VideoFrame]:
        decoder = stream.codec_context
        for packet in chain(coded, [None]):
            try:
                yield from decoder.decode(packet)
            except av.FFmpegError:
                if decoder.width * decoder.height > MAX_PIXELS:
                    self.damage = f"part of the way through, {TOO_LARGE}"
                    return
                self.damage = "some of its frames cannot be decoded"

    def _stamp(self, decoded: av.VideoFrame) -> float | None:
        # A frame's dts is that of the packet that released it, so these are in order too.
        stamp = decoded.pts if self._by_pts else decoded.dts
        return None if stamp is None else stamp * self._tick

    def _frame(
        self, number: int, seconds: float, decoded: av.VideoFrame, stream: av.VideoStream
    ) -> Frame:
        if self._format_1:
            view = Orientation(turns=round(decoded.rotation / 90) % 4)
            return DecodedFrame(number, seconds, decoded, 1, view)
        return Frame.from_av(number, seconds, decoded, stream, str(self.path))
