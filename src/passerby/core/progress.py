"""Progress bars and notes. Both go to standard error, so results can be piped."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

log = logging.getLogger("passerby")

FEWEST_TRACKED = 200  # shorter jobs end before a bar could be read


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Yield `show(fraction, text)`, which draws only on a terminal and when notes are on."""
    if not sys.stderr.isatty() or not log.isEnabledFor(logging.INFO):
        yield lambda fraction, text: None
        return
    from rich import console, progress

    columns = progress.BarColumn(20), progress.TaskProgressColumn(), "{task.description}"
    terminal = console.Console(stderr=True)
    with progress.Progress(*columns, console=terminal, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task("", total=1)
        yield lambda fraction, text: bar.update(task, completed=fraction, description=text)


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    if total < FEWEST_TRACKED:
        yield from items
        return
    with progress_bar() as show:
        for done, item in enumerate(items):
            show(done / total, f"{description} {done:,} of {total:,}")
            yield item
