"""A detector from a model folder, such as the bundled one."""

import threading
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from passerby.core.boxes import Detections, overlaps, suppress_duplicates
from passerby.core.errors import PasserbyError
from passerby.core.images import Pixels, Size
from passerby.core.manifest import read_graph, read_manifest
from passerby.runtime.engine import Engine
from passerby.video.frame import Frame

SIDE_STEP, CLOSE_SIDE_STEP = 32, 64  # the graph's stride; twice that makes for fewer shapes
OVERVIEW_PIXELS = 512 * 384
MOST_ZOOM = 2
SHORTEST_SEEN = 24  # pixels of a person's height, for the network
CLOSE_PIXELS = 5_400_000  # enough for people of 30 pixels in 4K
WORTH_A_CLOSE_LOOK = 1.25  # times the overview's zoom
DISTANT = 36  # pixels of a person's height in the overview
NEAR, FAINT, WIDE_ZOOM = 180, 0.05, 0.5  # such a height, and the confidence that hints at it
AGREEING = 0.75  # intersection over union
SHAPES_KEPT = 8


class GraphDetector:
    def __init__(self, folder: Path, shortest: float, streams: int | None) -> None:
        self._shortest = shortest
        manifest = read_manifest(folder)
        if manifest.threshold is None:
            raise PasserbyError(
                f"{folder} is a Re-ID model, not a detector: give it as --model, or train a "
                "detector with --recipe detector."
            )
        self.fingerprint, self.threshold = manifest.fingerprint, manifest.threshold
        self._graph = lru_cache(1)(partial(read_graph, folder, manifest))
        self._engine = lru_cache(SHAPES_KEPT)(
            lambda size: Engine(self._graph(), size, "auto", streams=streams)
        )
        self._compiling = threading.Lock()

    def overview(self, frame: Frame) -> Pixels:
        return frame.resized(*overview_size(frame.size))

    def candidates(self, frame: Frame, overview: Pixels, lowest: float) -> Detections:
        """Someone who may fill the frame is larger than the network knows, so it steps back."""
        found, zoom = self._run(frame, overview, lowest), overview.shape[0] / frame.size[0]
        if (found.xywh[:, 3] * zoom > NEAR).any():
            wide = frame.resized(*_zoomed(frame.size, WIDE_ZOOM * zoom, SIDE_STEP))
            near = self._run(frame, wide, lowest)
            found = Detections.joined([found, near[near.xywh[:, 3] * zoom > NEAR]])
        if self._close_zoom(frame.size):  # then these are left to the close look
            found = found[found.xywh[:, 3] * zoom >= SHORTEST_SEEN]
        return _voted(found, lowest)

    def distant(self, frame: Frame, lowest: float) -> Detections:
        if not (zoom := self._close_zoom(frame.size)):
            return Detections.none()
        found = self._run(frame, frame.resized(*_zoomed(frame.size, zoom, CLOSE_SIDE_STEP)), lowest)
        is_distant = found.xywh[:, 3] * _zoom_to(OVERVIEW_PIXELS, frame.size) < DISTANT
        return _voted(found[is_distant], lowest)

    def _close_zoom(self, size: Size) -> float | None:
        zoom = min(SHORTEST_SEEN / self._shortest, _zoom_to(CLOSE_PIXELS, size))
        return zoom if zoom >= WORTH_A_CLOSE_LOOK * _zoom_to(OVERVIEW_PIXELS, size) else None

    def _run(self, frame: Frame, pixels: Pixels, lowest: float) -> Detections:
        """Each cell's box, faint ones included."""
        with self._compiling:
            engine = self._engine(pixels.shape[:2])
        [cells] = engine(pixels)
        found = cells[cells[:, 4] >= min(lowest, FAINT)].astype(float)
        scale = np.divide(frame.size, pixels.shape[:2])[::-1]
        return Detections(found[:, :4] * np.tile(scale, 2), found[:, 4])


def _voted(cells: Detections, lowest: float) -> Detections:
    """Several cells see each person, and their weighted mean fits better than the best one."""
    kept = suppress_duplicates(cells[cells.confidence >= lowest])
    agree = overlaps(kept.xywh[:, None], cells.xywh[None]) > AGREEING
    weights = agree * cells.confidence**2
    return Detections(weights @ cells.xyxy / weights.sum(axis=1, keepdims=True), kept.confidence)


def overview_size(size: Size) -> Size:
    return _zoomed(size, min(_zoom_to(OVERVIEW_PIXELS, size), MOST_ZOOM), SIDE_STEP)


def _zoom_to(pixels: int, size: Size) -> float:
    return float((pixels / size[0] / size[1]) ** 0.5)


def _zoomed(size: Size, zoom: float, step: int) -> Size:
    height, width = (max(1, round(side * zoom / step)) * step for side in size)
    return height, width
