"""Where a run stands, and its log of metrics."""

import json
import sys
from datetime import timedelta
from pathlib import Path

import msgspec

from passerby.core.files import write_bytes
from passerby.core.progress import log

METRICS = "metrics.jsonl"
ROWS = 100  # in a whole run
ROWS_PER_LINE = 5  # when standard error is a file, not a terminal


class RunState(msgspec.Struct, kw_only=True):
    """Saved with each checkpoint, so a resumed run's log has no gap and no repeat."""

    step: int = 0
    epoch: int = 0
    batch: int = 0  # within the epoch
    images: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    hardware: list[str] = []  # each kind that has taken steps
    figures: dict[str, float] = {}  # the objective's, for this epoch
    rows: list[dict[str, float]] = []
    pending: list[dict[str, float]] = []  # the steps since the last row

    def record(self, losses: dict[str, float], lr: float) -> None:
        self.pending.append(losses)
        logged = self.rows[-1]["progress"] if self.rows else 0
        if int(self.progress * ROWS + 1e-9) == int(logged * ROWS + 1e-9):
            return
        means = {k: sum(step[k] for step in self.pending) / len(self.pending) for k in losses}
        position = {"step": self.step, "epoch": self.epoch + 1, "progress": self.progress}
        self.rows.append(
            position | {"seconds": round(self.seconds, 1), "lr": lr} | self.figures | means
        )
        self.pending = []
        if not sys.stderr.isatty() and len(self.rows) % ROWS_PER_LINE == 0:
            log.info(f"{self.progress:4.0%} {self.status()}")

    def status(self) -> str:
        if not self.rows:
            return "starting"
        left = timedelta(seconds=round(self.seconds * (1 - self.progress) / self.progress))
        return (
            f"epoch {self.epoch + 1}, step {self.step}, loss {self.rows[-1]['loss']:.3f}, "
            f"{self.images / self.seconds:.0f} images/s, {left} left"
        )

    def write(self, folder: Path) -> None:
        write_bytes(folder / METRICS, "".join(json.dumps(r) + "\n" for r in self.rows).encode())
