"""A sighting's stretch of video as MP4, with its box drawn and everyone else blurred."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath, replacing
from passerby.core.images import Pixels
from passerby.core.outputs import check_output
from passerby.core.parallel import ordered_map, usable_cores
from passerby.gallery.gallery import Gallery
from passerby.gallery.recordings import Recording
from passerby.search.sheets import check_not_indexed
from passerby.video.detector import Detector
from passerby.video.frame import Frame
from passerby.visualisation.blurring import Box, single_out

BLUR_THRESHOLD = 0.1  # a bush that is blurred costs nothing, and a face that is missed does
HELD_FRAMES = 2  # a box is also blurred this long before and after, as the detector misses frames
PLAYED_PIXELS = 1280  # the longer side of what the page plays
TICK = Fraction(1, 90_000)
LONGEST_PAUSE = 10.0  # seconds that one frame is shown, where a recorder paused
SAVED = {"preset": "veryfast", "crf": "20"}
# Each frame leaves the encoder at once, and the muxer passes on a quarter of a second at a time.
PLAYED = {"preset": "superfast", "tune": "zerolatency", "crf": "23", "g": "50"}
FRAGMENTS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "250000"}

Finder = Callable[[Pixels], Sequence[Box]]
Timed = tuple[float, Image.Image]
Looked = tuple[Frame, Box | None, Sequence[Box]]  # with the subject, and everyone to blur


@cache
def people_finder(detector: str | None = None) -> Finder:
    """Looks afresh at a frame, since stored tracks omit people who were erased or barely seen."""
    find = Detector(detector, threshold=BLUR_THRESHOLD)
    return lambda pixels: find(pixels).xywh.tolist()


def save_clip(
    gallery: Gallery,
    sighting: int,
    out: StrPath,
    *,
    blur: bool = True,
    detector: str | None = None,
    overwrite: bool = False,
) -> int:
    """Save the stretch of video that a sighting covers, as H.264 without sound.

    Args:
        gallery: The sighting's gallery.
        sighting: Its id.
        out: The .mp4 file to write.
        blur: Blur everyone else whom the detector finds.
        detector: A detector's folder or name, in place of the bundled one.
        overwrite: Replace a file that is there.

    Returns:
        The number of frames.

    Example:
        >>> save_clip(gallery, 7, "door.mp4")
    """
    path = Path(out)
    if path.suffix.lower() != ".mp4":
        raise PasserbyError(f"Cannot write a clip to {path}: end its name with .mp4.")
    check_not_indexed(gallery, path)
    check_output(path, overwrite=overwrite, inputs=[gallery.name])
    pictures = _pictures(gallery, sighting, people_finder(detector) if blur else None)
    with replacing(path) as partial:
        return sum(1 for _ in _encode(pictures, str(partial), SAVED, {"movflags": "faststart"}))


def clip_bytes(gallery: Gallery, sighting: int, blur: bool = True) -> bytes:
    """The same as `save_clip`, in memory, so that no copy is left on disk."""
    pictures = _pictures(gallery, sighting, people_finder() if blur else None)
    deque(_encode(pictures, encoded := io.BytesIO(), SAVED, {}), maxlen=0)
    return encoded.getvalue()


def played(gallery: Gallery, sighting: int) -> Iterator[bytes]:
    """Fragmented MP4, which a browser can play while the rest is made. Nobody is blurred."""
    pictures, pipe = _pictures(gallery, sighting, None, PLAYED_PIXELS), _Pipe()
    for _ in _encode(pictures, pipe, PLAYED, FRAGMENTS):  # type: ignore[arg-type]
        yield from pipe.drain()
    yield from pipe.drain()


class _Pipe:
    def __init__(self) -> None:
        self._written: list[bytes] = []
        self.write = self._written.append

    def drain(self) -> Iterator[bytes]:
        if self._written:
            yield b"".join(self._written)
            self._written.clear()


def _pictures(
    gallery: Gallery, sighting: int, find: Finder | None, longest: int | None = None
) -> Iterator[Timed]:
    recording = Recording(gallery.transactions, sighting)

    def look(item: tuple[Frame, Box | None]) -> Looked:
        return *item, find(item[0].pixels) if find else []

    frames = recording.frames()
    looked = (
        _held(ordered_map(look, frames, usable_cores(), ahead=1)) if find else map(look, frames)
    )
    size = None
    for frame, box, people in looked:
        if size is None:  # H.264 needs even sides, and one size throughout
            zoom = min((longest or np.inf) / max(frame.size), 1)
            size = [max(int(side * zoom) // 2 * 2, 2) for side in frame.size]
        scale = _scale(frame.size, size)
        picture = Image.fromarray(frame.resized(*size))
        subject = None if box is None else (scale * box).tolist()
        single_out(picture, subject, [(scale * person).tolist() for person in people])
        yield frame.seconds, picture
    if size is None:
        raise PasserbyError(f"{recording.name} cannot be decoded where sighting {sighting} is.")


def _scale(old: Sequence[int], new: Sequence[int]) -> NDArray[np.float64]:
    """What takes a box from one height and width of frame to another."""
    return np.tile(np.divide(new, old)[::-1], 2)


def _held(looked: Iterable[Looked]) -> Iterator[Looked]:
    """Each frame with the people of its neighbours too."""
    near: deque[Looked | None] = deque(maxlen=2 * HELD_FRAMES + 1)
    for item in chain(looked, [None] * HELD_FRAMES):
        near.append(item)
        if len(near) > HELD_FRAMES and (middle := near[-1 - HELD_FRAMES]):
            frame, subject, _ = middle
            boxes = [
                (_scale(other.size, frame.size) * box).tolist()
                for other, _, people in filter(None, near)
                for box in people
            ]
            yield frame, subject, boxes


def _encode(
    pictures: Iterable[Timed],
    target: str | IO[bytes],
    encoding: dict[str, str],
    muxing: dict[str, str],
) -> Iterator[None]:
    """Yields after each frame."""
    with av.open(target, "w", "mp4", options=muxing | {"flush_packets": "1"}) as container:
        stream = container.add_stream("libx264", 25, options=encoding)
        encoder, converter, stamp, before = stream.codec_context, VideoReformatter(), 0, None
        for seconds, picture in pictures:
            if before is None:
                encoder.width, encoder.height = picture.size
                encoder.pix_fmt, encoder.time_base = "yuv420p", TICK
                encoder.colorspace = encoder.color_primaries = encoder.color_trc = 1  # BT.709
                encoder.color_range, encoder.max_b_frames = ColorRange.MPEG, 0
            else:
                stamp += max(round(min(seconds - before, LONGEST_PAUSE) / TICK), 1)
            frame = converter.reformat(
                av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            frame.pts, frame.time_base, before = stamp, TICK, seconds
            container.mux(stream.encode(frame))
            yield
        container.mux(stream.encode())
