"""Choosing the device and number format, and setting a network up for them."""

import ctypes
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from passerby.core.errors import PasserbyError
from passerby.core.parallel import bf16_allowed, usable_cores
from passerby.training import depthwise, pooling, winograd

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
SPARE_SHARE = 1 / 8  # of a GPU's free memory, which the data may take
MOST_LOADERS = 8


class CpuConvolutions(TorchFunctionMode):
    """Inside this context, convolutions and pooling take our own code where it is faster."""

    def __init__(self, fp32: bool) -> None:
        self._fp32 = fp32

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        arguments: Sequence[Any] = (),
        keywords: dict[str, Any] | None = None,
    ) -> Any:
        if function is F.conv2d and not keywords:
            if self._fp32 and winograd.pays(*arguments):
                return winograd.convolve(*arguments[:2])
            if depthwise.pays(*arguments):
                return depthwise.convolve(*arguments)
        if function is F.max_pool2d and pooling.pays(*arguments, **(keywords or {})):
            return pooling.max_pool(arguments[0])
        return function(*arguments, **(keywords or {}))


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    any_layout: bool = True  # the network allows channels last, which our own convolutions give too

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def loaders(self) -> int:
        """Threads that prepare batches. On a CPU, more would only take time from the network."""
        return min(usable_cores(), MOST_LOADERS) if self.device.type == "cuda" else 1

    def spare_bytes(self) -> int:
        if self.device.type != "cuda":
            return 0
        return int(SPARE_SHARE * torch.cuda.mem_get_info(self.device)[0])

    @contextmanager
    def arithmetic(self) -> Iterator[None]:
        """The fastest way to compute at this precision."""
        fp32 = self.precision == "fp32"
        with (
            CpuConvolutions(fp32)
            if self.device.type == "cpu" and self.any_layout
            else nullcontext(),
            torch.autocast(self.device.type, None if fp32 else self.dtype, enabled=not fp32),
        ):
            yield

    def place(self, module: nn.Module) -> None:
        module.to(self.device)
        if self.any_layout:
            module.to(memory_format=torch.channels_last)
        if self.device.type == "cpu":
            _keep_freed_memory()
            for layer in module.modules():
                if hasattr(layer, "fused_attn"):  # its CPU backward is slow on short sequences
                    layer.fused_attn = False  # type: ignore[assignment]

    def __str__(self) -> str:
        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_name(self.device)}, {self.precision}"
        return f"CPU, {torch.get_num_threads()} thread(s), {self.precision}"


def choose_hardware(precision: str = "auto") -> Hardware:
    if torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        fastest = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        device = torch.device("cuda", torch.cuda.current_device())  # which other threads lack
        return Hardware(device, fastest if precision == "auto" else precision)
    if precision == "fp16":
        raise PasserbyError("fp16 needs a GPU: use precision=auto, bf16 or fp32.")
    fastest = "bf16" if cpu_has_bf16() else "fp32"
    return Hardware(torch.device("cpu"), fastest if precision == "auto" else precision)


def cpu_has_bf16() -> bool:
    """True only for bf16 in hardware. Emulated, it is several times slower than fp32."""
    return (
        torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.cpu._is_avx512_bf16_supported()
        and bf16_allowed()
    )


def _keep_freed_memory() -> None:
    """glibc hands big blocks back to the kernel, and faulting them in again slows every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
