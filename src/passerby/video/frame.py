"""One frame of footage, converted to upright RGB only as far as it is used."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorRange, VideoReformatter

from passerby.core.boxes import cut
from passerby.core.errors import UnreadableImageError
from passerby.core.images import MAX_PIXELS, Pixels, Size

TOO_LARGE = f"it has more than {MAX_PIXELS:,} pixels"
# The matrix numbers of ITU-T H.273, and the nearest that swscale has for each.
BT709, BT601, YCGCO, BT2020 = 1, 5, 8, 9
MATRICES = {1: BT709, 4: 4, 5: BT601, 6: BT601, 7: 7, 9: BT2020, 10: BT2020, 14: BT2020}
FROM_YCGCO = np.array([[1, 1, 1], [-1, 1, -1], [1, 0, -1]], np.float32)
LARGE = 1_000_000  # pixels; a smaller frame converts whole as fast as a few parts of it
BLOCK = 16  # swscale converts whole blocks of this width exactly as it does in the whole frame

_scalers = threading.local()


class Frame:
    """A picture of the footage: upright RGB with square pixels.

    Different frames may be used in different threads at once.

    Attributes:
        number: Its place among the frames that can be decoded, from 1.
        seconds: Its time since the first frame.
        stretch: How much wider and taller it is than the file stores it.
    """

    stretch = (1.0, 1.0)

    def __init__(self, number: int, seconds: float, decode: Callable[[], Pixels]) -> None:
        self.number, self.seconds, self._decode = number, seconds, decode
        self._pixels: Pixels | None = None

    @staticmethod
    def of(number: int, seconds: float, pixels: Pixels) -> "Frame":
        """The frame that shows an H×W×3 RGB array."""
        return Frame(number, seconds, pixels.view)

    @staticmethod
    def from_av(
        number: int,
        seconds: float,
        decoded: av.VideoFrame,
        stream: av.VideoStream,
        source: str = "the video",
    ) -> "Frame":
        """The frame that PyAV decoded from `stream`. Past the pixel limit, `source` is refused."""
        frame = DecodedFrame(number, seconds, decoded, pixel_aspect(stream), orientation(decoded))
        if max(frame.size[0] * frame.size[1], decoded.height * decoded.width) > MAX_PIXELS:
            raise UnreadableImageError(source, TOO_LARGE)
        return frame

    @property
    def pixels(self) -> Pixels:
        """Converted on first use, which many frames never have."""
        if self._pixels is None:  # cached_property would make all threads share one lock
            self._pixels = self._decode()
        return self._pixels

    @property
    def size(self) -> Size:
        """Height and width."""
        return self.pixels.shape[0], self.pixels.shape[1]

    def resized(self, height: int, width: int) -> Pixels:
        """The whole frame at this size, averaged so that fine patterns do not alias."""
        whole = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(self.pixels))
        return _rgb(whole, height, width, "resized")

    def crop(self, box: Sequence[float]) -> Pixels:
        """The part of a box (left, top, width, height) that lies in the frame. It may be empty."""
        return cut(self.pixels, box)


class Orientation(NamedTuple):
    mirrored: bool = False  # left to right, before turning
    turns: int = 0  # counter-clockwise quarters

    def apply(self, pixels: Pixels) -> Pixels:
        return np.rot90(pixels[:, ::-1] if self.mirrored else pixels, self.turns)


class DecodedFrame(Frame):
    """A frame that is still in the decoder's planes."""

    def __init__(
        self, number: int, seconds: float, decoded: av.VideoFrame, aspect: float, view: Orientation
    ) -> None:
        height, width = decoded.height, max(round(decoded.width * aspect), 1)
        super().__init__(number, seconds, lambda: view.apply(_rgb(decoded, height, width, "whole")))
        self._decoded, self._view = decoded, view
        self._size = (width, height) if view.turns % 2 else (height, width)
        wider = width / decoded.width
        self.stretch = (1.0, wider) if view.turns % 2 else (wider, 1.0)

    @property
    def size(self) -> Size:
        return self._size

    def resized(self, height: int, width: int) -> Pixels:
        if self._view.turns % 2:
            height, width = width, height
        return np.ascontiguousarray(self._view.apply(_rgb(self._decoded, height, width, "resized")))

    def crop(self, box: Sequence[float]) -> Pixels:
        decoded, (height, width) = self._decoded, self._size
        plain = self._view == Orientation() and self.stretch == (1, 1) and not height % 2
        if not (plain and decoded.format.name in ("yuv420p", "yuvj420p")) or (
            self._pixels is not None or height * width < LARGE
        ):
            return super().crop(box)
        left, top = (max(round(start), 0) for start in box[:2])
        right, bottom = min(round(box[0] + box[2]), width), min(round(box[1] + box[3]), height)
        x, y = left - left % BLOCK, top - top % 2
        columns, rows = right + -right % BLOCK - x, bottom + bottom % 2 - y
        if right <= left or bottom <= top:
            return np.empty((max(bottom - top, 0), max(right - left, 0), 3), np.uint8)
        if x + columns > width:
            return super().crop(box)
        part = av.VideoFrame(columns, rows, decoded.format.name)
        part.colorspace, part.color_range = _matrix(decoded), decoded.color_range
        for whole, plane, step in zip(decoded.planes, part.planes, (1, 2, 2), strict=True):
            _samples(plane)[:] = _samples(whole)[y // step :, x // step :][
                : plane.height, : plane.width
            ]
        return _rgb(part, rows, columns, "part")[top - y : bottom - y, left - x : right - x]


def pixel_aspect(stream: av.VideoStream) -> float:
    """A stored pixel's width over its height."""
    return float(stream.sample_aspect_ratio or 1)


def orientation(decoded: av.VideoFrame) -> Orientation:
    """What the display matrix asks for. It maps (x, y) to (ax + cy, bx + dy), with y downwards."""
    # Not `decoded.side_data`, whose reference cycle keeps each frame until the collector runs.
    matrix = cast("Any", SideDataContainer)(decoded).get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    a, b, _, c, d, *_ = np.frombuffer(matrix, np.int32).tolist()
    return Orientation(a * d < b * c, round(np.arctan2(c, d) / (np.pi / 2)) % 4)


def _matrix(decoded: av.VideoFrame) -> int:
    """Untagged video is BT.709 above standard definition, as players take it."""
    if decoded.colorspace == YCGCO:
        return YCGCO
    shorter, longer = sorted((decoded.height, decoded.width))
    return MATRICES.get(decoded.colorspace, BT709 if longer >= 1280 or shorter > 576 else BT601)


def _rgb(decoded: av.VideoFrame, height: int, width: int, use: str) -> Pixels:
    # A scaler is set up again when its sizes change, so each thread keeps one for each use.
    scaler = vars(_scalers).get(use) or vars(_scalers).setdefault(use, VideoReformatter())
    matrix = _matrix(decoded)
    scaled = scaler.reformat(
        decoded,
        width,
        height,
        "yuv444p" if matrix == YCGCO else "rgb24",
        src_colorspace=BT601 if matrix == YCGCO else matrix,
        dst_colorspace=BT601 if matrix == YCGCO else None,
        src_color_range=decoded.color_range,
        dst_color_range=ColorRange.JPEG,
        interpolation="AREA",  # which is bilinear when it enlarges
        threads=1,
    )
    if matrix == YCGCO:  # swscale does not have it
        planes = scaled.to_ndarray(channel_last=True) - np.array([0, 128, 128], np.float32)
        converted: Pixels = (planes @ FROM_YCGCO).clip(0, 255).astype(np.uint8)
        return converted
    return scaled.to_ndarray().astype(np.uint8, copy=False)


def _samples(plane: av.video.plane.VideoPlane) -> Pixels:
    rows = np.frombuffer(cast("bytes", plane), np.uint8).reshape(plane.height, plane.line_size)
    return rows[:, : plane.width]
