"""Pictures in, unit vectors out."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from functools import cached_property
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from passerby.core.boxes import Array, as_xywh, cut, in_picture
from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.files import StrPath
from passerby.core.images import ImageLike, Pixels, as_pixels, load_crop, open_picture
from passerby.core.manifest import OWN, WEIGHTS, model_folder, read_graph, read_manifest
from passerby.core.parallel import ordered_map, usable_cores
from passerby.core.progress import log, track
from passerby.retrieval.calibration import pair_thresholds
from passerby.runtime.devices import usable_gpu
from passerby.runtime.engine import Engine, Precision

Vectors = NDArray[np.float32]
Images = ImageLike | Iterable[ImageLike]

GPU_BATCH = 32


def as_many(images: Images) -> Iterable[ImageLike]:
    """One picture becomes a list of one."""
    if isinstance(images, np.ndarray):
        return images if images.ndim == 4 else [images]
    return [images] if isinstance(images, str | bytes | os.PathLike | Image.Image) else images


def snapshot(image: ImageLike) -> ImageLike:
    """Workers run behind the caller, who may reuse a frame buffer or close a picture meanwhile."""
    if isinstance(image, Image.Image):
        with suppress(UnreadableImageError):  # the worker reports it, in its place in the order
            return np.array(open_picture(image))
    return image.copy() if isinstance(image, np.ndarray) else image


class Embedder:
    """Turns person crops into unit vectors. It is safe to share between threads.

    Args:
        model: A model folder, or a bundled model: "default", "market" or "accurate".
        precision: "fp32" turns off bf16, which is used where the processor has it.
        device: "auto" takes CUDA if it can, except for an int8 graph, whose vectors the PyTorch
            weights only approximate.

    Example:
        >>> first, second = Embedder().embed(["a.jpg", "b.jpg"])
        >>> score = first @ second
    """

    def __init__(
        self,
        model: StrPath | None = None,
        *,
        precision: Precision = "auto",
        device: Literal["auto", "cpu", "cuda"] = "auto",
    ) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise PasserbyError(f"device is {device!r}: use 'auto', 'cpu' or 'cuda'.")
        if device == "cuda" and not usable_gpu():
            raise PasserbyError("CUDA needs a GPU and the 'train' extra: use device='cpu'.")
        if precision not in ("auto", "fp32"):
            raise PasserbyError(f"precision is {precision!r}: use 'auto' or 'fp32'.")
        self.folder = model_folder(model)
        self.manifest = read_manifest(self.folder)
        if self.manifest.threshold is not None:
            raise PasserbyError(f"{self.folder} is a detector, not a Re-ID model: use --detector.")
        self.dimensions = self.manifest.dimensions
        self._precision, self._device = precision, device
        self._engine: Callable[[Pixels], Vectors] | None = None
        self._compiling = threading.Lock()

    @cached_property
    def _gpu(self) -> str | None:
        has_weights = self.manifest.precision == "fp32" and (self.folder / WEIGHTS).exists()
        # The code of a user's own module is not in its folder.
        rebuilds = has_weights and self.manifest.architecture.get("family") != OWN
        wanted = self._device == "cuda" or (self._device == "auto" and rebuilds)
        return usable_gpu() if wanted else None

    @property
    def threshold(self) -> float | None:
        """The cosine from which `compare` calls two crops one person, or None if not calibrated."""
        thresholds = pair_thresholds(self.manifest)
        return None if thresholds is None else thresholds.same

    @property
    def device(self) -> str:
        """Where the model runs: "cpu" or "cuda"."""
        return "cuda" if self._gpu else "cpu"

    @property
    def workers(self) -> int:
        """Enough that some decode while the others keep every core, or the GPU, busy."""
        return 2 * GPU_BATCH if self.device == "cuda" else usable_cores() + 1

    @property
    def engine(self) -> Callable[[Pixels], Vectors]:
        """Compiled on first use: opening a gallery to count or erase needs only the manifest."""
        with self._compiling:
            if self._engine is None and self._gpu:
                from passerby.runtime.torch_engine import TorchEngine

                self._engine = TorchEngine(self.folder, self._gpu, self._precision, GPU_BATCH)
            elif self._engine is None:
                graph = read_graph(self.folder, self.manifest)
                self._engine = Engine(graph, self.manifest.input_size, self._precision)
            return self._engine

    def embed(
        self,
        images: Images,
        *,
        flip: bool = False,
        xyxy: ArrayLike | None = None,
        bgr: bool = False,
    ) -> Vectors:
        """Turn crops, or the people in one frame, into vectors.

        Args:
            images: Paths, files' bytes, PIL images or H×W×3 uint8 arrays, or just one of them.
            flip: Average each vector with its mirror image's.
            xyxy: An (N, 4) array of left, top, right and bottom. `images` is then one frame.
            bgr: The arrays are in OpenCV's channel order.

        Returns:
            (N, D) float32 unit vectors, in order. A box that holds nothing of the frame gives a
            row of zeros, which matches nobody, and a warning.

        Example:
            >>> vectors = Embedder().embed(frame, xyxy=people.xyxy, bgr=True)  # from OpenCV
        """
        if xyxy is not None:
            return self._embed_boxes(as_pixels(cast("ImageLike", images), bgr), as_xywh(xyxy), flip)
        if bgr:
            images = (as_pixels(image, bgr) for image in as_many(images))

        def checked() -> Iterator[Vectors]:
            for result in self.stream(images, flip=flip):
                if isinstance(result, UnreadableImageError):
                    raise result
                yield result

        return np.fromiter(checked(), np.dtype((np.float32, self.dimensions)))

    def _embed_boxes(self, frame: Pixels, boxes: Array, flip: bool) -> Vectors:
        vectors = np.zeros((len(boxes), self.dimensions), np.float32)
        shown = in_picture(boxes, (frame.shape[0], frame.shape[1]))
        vectors[shown] = self.embed([cut(frame, box) for box in boxes[shown]], flip=flip)
        if not shown.all():
            empty = ", ".join(map(str, np.flatnonzero(~shown)))
            log.warning(f"These boxes hold nothing of the frame, so their rows are 0: {empty}.")
        return vectors

    def stream(
        self, images: Images, *, flip: bool = False
    ) -> Iterator[Vectors | UnreadableImageError]:
        """Embed any number of crops in constant memory, and go on past unreadable ones.

        Args:
            images: As for `embed`. It may be a generator.
            flip: Average each vector with its mirror image's.

        Returns:
            An iterator with each picture's vector, or else its `UnreadableImageError`, in order.

        Example:
            >>> for path, result in zip(paths, embedder.stream(paths)):
            ...     if isinstance(result, UnreadableImageError):
            ...         print(path, result.cause)
        """

        def attempt(image: ImageLike) -> Vectors | UnreadableImageError:
            try:
                return self.embed_crop(load_crop(image, self.manifest.input_size), flip)
            except UnreadableImageError as error:
                return error

        images = as_many(images)
        total = len(images) if isinstance(images, Sized) else 0
        if total == 1:
            return map(attempt, images)
        results = ordered_map(attempt, map(snapshot, images), self.workers)
        return track(results, "Embedding", total)

    def embed_crop(self, crop: Pixels, flip: bool = False) -> Vectors:
        """The vector of a crop that already has the model's input size."""
        vector: Vectors = self.engine(crop)[0]
        if flip and not self.manifest.architecture.get("mirror"):  # or the graph has done it
            vector += self.engine(crop[:, ::-1])[0]
        length = np.sqrt(vector @ vector)  # again in fp32: bf16 leaves it up to 0.4% off
        if not 0 < length < np.inf:
            raise PasserbyError(f"The model in {self.folder} gives no usable vector: retrain it.")
        vector /= length
        return vector
