"""Video files and frame folders, as upright frames with their real times."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

import av
import numpy as np

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.folders import find_images
from passerby.core.images import MAX_PIXELS, Pixels, open_picture

# Plain containers only: a playlist could make FFmpeg open other files or hosts.
CONTAINERS = "mov,avi,matroska,mpegts,mpeg,asf,flv,ogg,h264,hevc,yuv4mpegpipe,dhav"
SHORTFALL = 1.0  # seconds that a video may end before its header says, and still be whole
LONGEST_JUMP = 86_400.0  # a larger step between two frames is a clock reset, not a pause
UNSET_CLOCK = 946_771_200  # cameras with no clock say 1904, 1970 or the first day of 2000


@dataclass
class Frame:
    number: int  # from 1
    seconds: float  # since the first frame
    decode: Callable[[], Pixels]

    @cached_property
    def pixels(self) -> Pixels:
        """Converted on first use, which many frames never have."""
        return self.decode()


class Footage(Protocol):
    path: Path
    start: float  # the best guess at when it began
    duration: float  # 0 if unknown
    damage: str | None  # known once `frames` has ended

    def frames(self) -> Iterator[Frame]: ...


class VideoFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: str | None = None
        with self._open() as (container, stream):
            self._rate = float(stream.average_rate or stream.guessed_rate or 25)
            self.duration = _declared_duration(container, stream, self._rate)
            self.start = path.stat().st_mtime - self.duration
            with suppress(KeyError, ValueError):
                stamped = datetime.fromisoformat(container.metadata["creation_time"]).timestamp()
                self.start = stamped if stamped > UNSET_CLOCK else self.start

    @contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        if not self.path.is_file():
            raise UnreadableImageError(str(self.path), "it is not a file")
        options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
        try:
            container = av.open(f"file:{self.path}", container_options=options)
        except av.FFmpegError as error:
            cause = f"it is not a video, or it was cut off before its index ({error.strerror})"
            raise UnreadableImageError(str(self.path), cause) from error
        with container:
            # Cover art is a video stream too, and may come first.
            cover = av.stream.Disposition.attached_pic
            videos = [v for v in container.streams.video if cover not in v.disposition]
            if not videos or videos[0].codec_context is None:
                raise UnreadableImageError(str(self.path), "it has no video that can be decoded")
            decoder = videos[0].codec_context
            if decoder.width * decoder.height > MAX_PIXELS:
                raise UnreadableImageError(
                    str(self.path), f"it has more than {MAX_PIXELS:,} pixels"
                )
            decoder.thread_type = "AUTO"
            yield container, videos[0]

    def frames(self) -> Iterator[Frame]:
        number, seconds, clock = 0, 0.0, None
        self.damage = None
        with self._open() as (container, stream):
            for number, frame in enumerate(self._decode(container, stream), start=1):
                if number > 1:
                    step = 0 if frame.time is None or clock is None else frame.time - clock
                    seconds += step if 0 < step < LONGEST_JUMP else 1 / self._rate
                clock = frame.time
                yield Frame(number, seconds, partial(_upright, frame))
        if not number:
            raise UnreadableImageError(str(self.path), "no frame of it can be decoded")
        if seconds + 1 / self._rate < self.duration - SHORTFALL:
            self.damage = (
                f"it is cut off at frame {number:,}, {seconds:.1f} s into {self.duration:.1f} s"
            )

    def frame_at(self, seconds: float) -> Pixels:
        """The frame at this time since the first, found by seeking."""
        with self._open() as (container, stream):
            first = next(self._decode(container, stream), None)
            if first is not None and first.pts is not None and stream.time_base:
                target = first.pts + round(seconds / stream.time_base)
                with suppress(av.FFmpegError):
                    container.seek(target, stream=stream)
                    for frame in self._decode(container, stream):
                        if frame.pts == target:
                            return _upright(frame)
                        if frame.pts is None or frame.pts > target:
                            break
        # Seeking fails in raw streams and after a clock reset.
        return first_where(self, lambda frame: frame.seconds >= seconds - 1e-4)

    def _decode(
        self, container: av.container.InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        try:
            for packet in container.demux(stream):
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self.damage = "some of its frames cannot be decoded"
        except av.FFmpegError as error:
            self.damage = f"it cannot be read to its end ({error.strerror})"


class FrameFolder:
    """Pictures in the order of the numbers in their names, `fps` to a second."""

    def __init__(self, path: Path, fps: float) -> None:
        if not 0 < fps <= 1000:
            raise PasserbyError(f"fps is {fps}: give the frames in a second, up to 1,000.")
        self.path, self._fps = path, fps
        self.files = sorted(find_images([path]), key=_natural)
        self.start = self.files[0].stat().st_mtime
        self.duration = len(self.files) / fps
        self.damage: str | None = None

    def frames(self) -> Iterator[Frame]:
        for index, file in enumerate(self.files):
            try:
                pixels = np.asarray(open_picture(file))
            except UnreadableImageError as error:
                self.damage = f"its frame {file.name} cannot be read: {error.cause}"
            else:
                yield Frame(index + 1, index / self._fps, pixels.view)


def first_where(footage: Footage, wanted: Callable[[Frame], bool]) -> Pixels:
    number = 0
    for frame in footage.frames():
        if wanted(frame):
            return frame.pixels
        number = frame.number
    raise PasserbyError(f"{footage.path} has no such frame: it has frames 1 to {number:,}.")


def _declared_duration(
    container: av.container.InputContainer, stream: av.VideoStream, rate: float
) -> float:
    if container.format.name == "avi" and stream.frames:  # FFmpeg shortens a cut file's duration
        return stream.frames / rate
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if match := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])  # Matroska's own
    return (container.duration or 0) / av.time_base


def _upright(frame: av.VideoFrame) -> Pixels:
    return np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)).astype(
        np.uint8, copy=False
    )


def _natural(path: Path) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]
