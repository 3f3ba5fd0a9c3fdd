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
COLUMNS = ("step", "epoch", "progress", "seconds", "lr", "map", "rank1", "loss")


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

    def has_passed(self, share: float) -> bool:
        """Whether the end, or another multiple of `share`, was reached since the last row."""
        if not share:
            return False
        logged = self.rows[-1]["progress"] if self.rows else 0
        return self.progress == 1 or int(self.progress / share + 1e-9) > int(logged / share + 1e-9)

    def row_is_due(self) -> bool:
        return self.has_passed(1 / ROWS)

    def add_row(self, lr: float, scores: dict[str, float]) -> None:
        """The losses come last, beginning with their total."""
        steps, self.pending = self.pending, []
        means = {k: sum(step.get(k, 0) for step in steps) / len(steps) for k in steps[-1]}
        position = {"step": self.step, "epoch": self.epoch + 1, "progress": self.progress}
        timing = {"seconds": round(self.seconds, 1), "lr": lr}
        self.rows.append(position | timing | self.figures | scores | means)
        if not sys.stderr.isatty() and (scores or len(self.rows) % ROWS_PER_LINE == 0):
            log.info(f"{self.progress:4.0%} {self.status()}")

    def status(self) -> str:
        if not self.rows:
            return "starting"
        left = timedelta(seconds=round(self.seconds * (1 - self.progress) / self.progress))
        scored = [f"held-out mAP {100 * row['map']:.1f}, " for row in self.rows if "map" in row]
        return (
            f"epoch {self.epoch + 1}, step {self.step}, loss {self.rows[-1]['loss']:.3f}, "
            f"{''.join(scored[-1:])}{self.images / self.seconds:.0f} images/s, {left} left"
        )

    def write(self, folder: Path) -> None:
        write_bytes(folder / METRICS, "".join(json.dumps(r) + "\n" for r in self.rows).encode())
