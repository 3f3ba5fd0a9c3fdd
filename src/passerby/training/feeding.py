"""Getting pictures and labels to the device without waiting for it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from passerby.core.progress import log
from passerby.training.distributed import Processes
from passerby.training.hardware import Hardware
from passerby.training.pictures import Pictures
from passerby.training.sampler import Integers

CHUNK = 1024  # crops copied to the device at once


def send(values: NDArray[Any], device: torch.device) -> Tensor:
    """A plain `.to(device)`, or indexing with an array, would wait for all queued work."""
    tensor = torch.from_numpy(values)
    if device.type != "cuda":
        return tensor
    with torch.cuda.device(device):  # other threads begin on device 0
        return tensor.pin_memory().to(device, non_blocking=True)


class Feed:
    """A run's pictures. Crops stay on the device if it has room to spare."""

    def __init__(self, pictures: Pictures, hardware: Hardware, processes: Processes) -> None:
        self.pictures, self.device, self.share = pictures, hardware.device, processes.share
        self._resident: Tensor | None = None
        if isinstance(pictures, np.ndarray) and pictures.nbytes <= hardware.spare_bytes():
            log.info(f"The crops stay on the device, in {pictures.nbytes / 1e9:.1f} GB.")
            self._resident = torch.empty(pictures.shape, dtype=torch.uint8, device=self.device)
            for start in range(0, len(pictures), CHUNK):
                part = slice(start, start + CHUNK)
                self._resident[part] = torch.from_numpy(np.array(pictures[part]))

    def crops(self, rows: Integers) -> Tensor:
        """B×H×W×3 uint8, on the device."""
        if self._resident is None:
            return send(np.asarray(self.pictures)[rows], self.device)
        return self._resident[send(rows, self.device)]
