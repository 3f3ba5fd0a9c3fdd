"""A run's log in TensorBoard's format."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from passerby.core.errors import require_extra


def require_tensorboard() -> None:
    require_extra("tensorboard", "tensorboard")


@contextmanager
def tensorboard_log(folder: Path, step: int) -> Iterator[Callable[[dict[str, float]], None]]:
    """Yield a function that writes one row. What a stopped run wrote after `step` is dropped."""
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1, flush_secs=10) as writer:

        def write(row: dict[str, float]) -> None:
            for name in row.keys() - {"step"}:
                writer.add_scalar(name, row[name], row["step"])

        yield write
