"""Opening a video file, and what its header says of its frames' times."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, TypeAlias

import av

from passerby.core.errors import UnreadableImageError
from passerby.core.images import MAX_PIXELS
from passerby.video.frame import TOO_LARGE

Packet: TypeAlias = "av.Packet[Any]"

RAW = ("h264", "hevc", "mpegvideo", "m4v", "mjpeg", "jpeg_pipe")  # streams with no timestamps
# Plain containers only: a playlist could make FFmpeg open other files or hosts.
CONTAINERS = "mov,avi,matroska,mpegts,mpeg,asf,flv,ogg,yuv4mpegpipe,dhav," + ",".join(RAW)
START_CODE = b"\0\0\1"
# Where MP4's setup gives the width of a NAL unit's length, and which first bytes mean a slice.
SLICES: dict[str, tuple[int, Callable[[int], bool]]] = {
    "h264": (4, lambda first: 1 <= first % 32 <= 5),
    "hevc": (21, lambda first: first < 64),
}
PIXEL_LIMIT = {"max_pixels": str(MAX_PIXELS)}  # for probing, and for the decoder
DECODING_TIMES = ("avi", "asf")  # these store no presentation times
REORDERING = 16  # no codec moves a frame further than this


@contextmanager
def open_video(path: Path) -> Iterator[av.VideoStream]:
    if not path.is_file():
        raise UnreadableImageError(str(path), "it is not a file")
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
    try:
        container = av.open(f"file:{path}", container_options=options, options=PIXEL_LIMIT)
    except av.FFmpegError as error:
        cause = f"it is not a video, or it was cut off before its index ({error.strerror})"
        raise UnreadableImageError(str(path), cause) from error
    with container:
        yield video_stream(container, str(path))


def video_stream(container: av.container.InputContainer, source: str) -> av.VideoStream:
    """The container's video, with a decoder that allocates no frame past the pixel limit."""
    # Cover art is a video stream too, and may come first.
    cover = av.stream.Disposition.attached_pic
    videos = [video for video in container.streams.video if cover not in video.disposition]
    if not videos or videos[0].codec_context is None:
        raise UnreadableImageError(source, "it has no video that can be decoded")
    decoder = videos[0].codec_context
    if decoder.width * decoder.height > MAX_PIXELS:
        raise UnreadableImageError(source, TOO_LARGE)
    decoder.thread_type = "AUTO"
    decoder.options = dict(PIXEL_LIMIT)
    return videos[0]


def container_of(stream: av.VideoStream) -> av.container.InputContainer:
    assert isinstance(stream.container, av.container.InputContainer)
    return stream.container


def kind(stream: av.VideoStream) -> str:
    """The container's name in CONTAINERS."""
    return stream.container.format.name.split(",")[0]


def demux(stream: av.VideoStream, all_streams: bool = False) -> Iterator[Packet]:
    container, guessed = container_of(stream), kind(stream) in DECODING_TIMES
    for packet in container.demux() if all_streams else container.demux(stream):
        if guessed:  # FFmpeg takes the next packet's time, which is wrong before a pause
            packet.pts = packet.dts
        yield packet


def packets(stream: av.VideoStream) -> Iterator[Packet]:
    """The stream's packets as far as they can be read, without the empty one that ends them."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in demux(stream) if packet.size)


def has_presentation_times(stream: av.VideoStream) -> bool:
    """False if the timestamps follow the order of decoding. This reads the first packets.

    A copy from AVI, ASF or a raw stream into another container keeps such timestamps.
    """
    if not stream.codec_context.has_b_frames:
        return True
    if kind(stream) in (*DECODING_TIMES, *RAW):
        return False
    stamps = [p.pts for p in islice(packets(stream), 2 * REORDERING) if p.pts is not None]
    return len(stamps) <= REORDERING // 2 or any(a > b for a, b in pairwise(stamps))


def declared_span(stream: av.VideoStream) -> tuple[float, float] | None:
    """The times at which the picture begins and ends, if the header has them apart from sound's."""
    tick = float(stream.time_base or 0)
    first = (stream.start_time or 0) * tick
    if kind(stream) == "avi" and stream.frames:  # FFmpeg shortens a cut file's duration
        return first, stream.frames * tick
    if kind(stream) in ("mov", "yuv4mpegpipe") and stream.duration:
        return first, first + stream.duration * tick
    if kind(stream) == "matroska" and first < (end := _tagged_duration(stream)):
        return first, end
    return None


def declared_end(stream: av.VideoStream) -> float:
    """When the last of all streams ends, or 0 if FFmpeg only estimates that from what is there."""
    container = container_of(stream)
    if (
        kind(stream) in ("matroska", "asf", "flv")
        and container.duration_estimation_method == "stream"
    ):
        return (container.duration or 0) / av.time_base
    return 0


def format_1_duration(stream: av.VideoStream) -> float:
    """The length that a format 1 gallery has in its mark of an indexed video."""
    if kind(stream) == "avi" and stream.frames:
        return stream.frames / float(stream.average_rate or stream.guessed_rate or 25)
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return _tagged_duration(stream) or (container_of(stream).duration or 0) / av.time_base


def _tagged_duration(stream: av.VideoStream) -> float:
    match = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]) if match else 0


def coded_pictures(stream: av.VideoStream) -> Iterator[bytes]:
    """Each packet as it is in any container. H.264 and HEVC are wrapped in two different ways."""
    codec, setup = stream.codec_context.name, stream.codec_context.extradata or b"\0"
    if codec not in SLICES:
        yield from map(bytes, packets(stream))
        return
    length_at, is_slice = SLICES[codec]
    width = setup[length_at] % 4 + 1 if setup[0] == 1 and len(setup) > length_at else 0
    for packet in map(bytes, packets(stream)):
        units = _prefixed(packet, width) if width else packet.split(START_CODE)[1:]
        if picture := b"".join(unit.rstrip(b"\0") for unit in units if unit and is_slice(unit[0])):
            yield picture


def _prefixed(packet: bytes, width: int) -> Iterator[bytes]:
    end = 0
    while (start := end + width) < len(packet):
        end = start + int.from_bytes(packet[end:start])
        yield packet[start:end]
