"""A model folder's weights in PyTorch, for a GPU."""

import queue
import threading
from concurrent.futures import Future
from pathlib import Path

from passerby.models.weights import load_network

# isort: split
import numpy as np
import torch
from numpy.typing import NDArray

from passerby.core.images import Pixels
from passerby.runtime.engine import Precision

Vectors = NDArray[np.float32]


class TorchEngine:
    """Takes one crop from each caller, and runs those that are waiting together.

    The batch is always padded to one size, so that a vector cannot depend on its neighbours.
    """

    def __init__(self, folder: Path, device: str, precision: Precision, batch: int) -> None:
        self._device, self._batch = torch.device(device), batch
        self._network = load_network(folder).to(self._device)
        self._bf16 = (
            precision == "auto"
            and self._device.type == "cuda"
            and torch.cuda.is_bf16_supported(including_emulation=False)
        )
        self._waiting: queue.SimpleQueue[tuple[Pixels, Future[Vectors]]] = queue.SimpleQueue()
        self._running = threading.Lock()

    def __call__(self, crop: Pixels) -> Vectors:
        answer: Future[Vectors] = Future()
        self._waiting.put((crop, answer))
        while not answer.done():
            with self._running:
                if not answer.done():  # or it went with another caller's batch
                    self._run_waiting()
        return answer.result()

    def _run_waiting(self) -> None:
        taken = [self._waiting.get() for _ in range(min(self._batch, self._waiting.qsize()))]
        try:
            vectors = self._embed(np.stack([crop for crop, _ in taken]))
        except BaseException as error:  # each of these callers must wake
            for _, answer in taken:
                answer.set_exception(error)
            raise
        for row, (_, answer) in enumerate(taken):
            answer.set_result(vectors[[row]])

    @torch.inference_mode()
    def _embed(self, crops: Pixels) -> Vectors:
        pixels = torch.zeros(self._batch, *crops.shape[1:], device=self._device)
        pixels[: len(crops)] = torch.from_numpy(crops).to(self._device)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16):
            vectors: torch.Tensor = self._network(pixels.permute(0, 3, 1, 2) / 255)
        return vectors.cpu().numpy()
