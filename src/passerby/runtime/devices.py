"""Whether there is a GPU to embed on."""

import ctypes
import sys
from functools import cache
from importlib.util import find_spec

from passerby.core.progress import log

DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


def usable_gpu() -> str | None:
    """This thread's CUDA device by its number, since a bare "cuda" is device 0 in other threads."""
    if not _driver_and_torch():
        return None
    import torch

    try:
        device = f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_available() else None
        if device:
            # PyTorch also calls a GPU available that is full, or too old or new for its kernels.
            ones = torch.ones(1, 1, 1, 1, device=device)
            torch.nn.functional.conv2d(ones, ones).relu().item()
    except RuntimeError as error:
        log.warning(f"PyTorch cannot use the GPU: {str(error).splitlines()[0]}")
        return None
    return device


@cache
def _driver_and_torch() -> bool:
    """PyTorch takes seconds to import, so it is asked only where NVIDIA's driver is installed."""
    try:
        ctypes.CDLL(DRIVER)
    except OSError:
        return False
    return all(map(find_spec, ("torch", "timm", "safetensors")))
