"""What the processor offers, and an ordered, bounded thread map to use it."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice, repeat, takewhile
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, ahead: int = 16
) -> Iterator[Result]:
    """Like `Executor.map`, but reads only `ahead` items per worker in advance."""
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers * ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetched(items: Iterable[Item], ahead: int) -> Iterator[Item]:
    """The same items, made in another thread while the caller works on earlier ones."""
    source = iter(items)
    taken = ordered_map(lambda _: [*islice(source, 1)], repeat(None), 1, ahead)
    for [item] in takewhile(bool, taken):
        yield item


def bf16_allowed() -> bool:
    """False if oneDNN, which PyTorch and OpenVINO compute with, is held to older instructions."""
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "ALL")).upper()
    return any(level in limit for level in ("ALL", "DEFAULT", "BF16", "FP16", "AMX", "AVX10"))
