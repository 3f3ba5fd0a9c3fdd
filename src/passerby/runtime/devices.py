"""Whether there is a GPU to embed on."""

import ctypes
import sys
from functools import cache
from importlib.util import find_spec

DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


@cache
def cuda_available() -> bool:
    """Asks PyTorch, which takes seconds to import, only where NVIDIA's driver is installed."""
    try:
        ctypes.CDLL(DRIVER)
    except OSError:
        return False
    if not all(map(find_spec, ("torch", "timm", "safetensors"))):
        return False
    import torch

    return torch.cuda.is_available()
