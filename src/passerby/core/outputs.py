"""The guard before every output: a user's file is replaced only on request, an input never."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath, making, write_bytes
from passerby.core.folders import IMAGE_SUFFIXES, RUN_LOCK, VIDEO_SUFFIXES, images_in

RUN_CHECKPOINT = "checkpoint.safetensors"
RUN_RECORDS = ("recipe.json", "metrics.jsonl", "curves.png")


def check_output(
    path: Path,
    *,
    overwrite: bool = False,
    inputs: Iterable[StrPath] = (),
    ours: Callable[[Path], bool] | None = None,
) -> None:
    """Refuse a file to write if that would lose something. Call it before the work.

    Args:
        path: The file to write.
        overwrite: The user allows a file of theirs to be replaced.
        inputs: What the command reads. None is ever replaced, under any of its names.
        ours: Recognises an earlier output that a rerun may replace, as `marks.is_sheet` does.

    Example:
        >>> check_output(Path("report.html"), inputs=["site.gallery"])
    """
    _check_folder(path.parent)
    if not os.path.lexists(path):
        return
    if path.exists():
        if not path.is_file():
            raise PasserbyError(f"Cannot write {path}, which is not a file: choose another name.")
        status = path.stat()
        if any(_is_file(source, status) for source in inputs):
            raise input_in_the_way(path)
    if not overwrite and not (ours and path.exists() and ours(path)):
        raise PasserbyError(f"{path} already exists: choose another name, or give --overwrite.")


def input_in_the_way(path: Path) -> PasserbyError:
    return PasserbyError(f"That would overwrite the input {path}: choose another name.")


def write_outputs(contents: Mapping[Path, bytes], *, overwrite: bool = False) -> None:
    """Write files that cannot hold a mark: all of them, or none if one is refused.

    A file that already has its content is no loss, so the same command can run again.
    """
    for path, content in contents.items():
        check_output(path, overwrite=overwrite, ours=partial(_holds, content))
    for path, content in contents.items():
        write_bytes(path, content)


@contextmanager
def run_folder(folder: Path, *, overwrite: bool = False) -> Iterator[None]:
    """Make a folder a run's, unless that would replace or hide a user's files.

    If the block fails before it writes anything, the folder is left as it was, or not at all.
    Blocks may nest, and an inner one needs no `overwrite`.

    Args:
        folder: A new folder, an earlier run's, or one with nothing in a run's way.
        overwrite: The user allows their own recipe.json and the like to be replaced.

    Example:
        >>> with run_folder(Path("runs/mine")):
        ...     train()
    """
    _check_folder(folder)
    lock = folder / RUN_LOCK
    if lock.exists():
        yield
        return
    if folder.exists() and not (folder / RUN_CHECKPOINT).exists():
        records = [folder / name for name in RUN_RECORDS]
        for path in images_in(folder, IMAGE_SUFFIXES + VIDEO_SUFFIXES):
            if path not in records:  # searches pass over a run's folder, and so would miss it
                raise PasserbyError(
                    f"{folder} holds the data or other pictures, such as {path.name}: "
                    "give the run a folder of its own."
                )
        for path in records:
            check_output(path, overwrite=overwrite)
    with making(folder):
        lock.touch()
        before = set(folder.iterdir())
        try:
            yield
        except BaseException:
            if set(folder.iterdir()) <= before:
                lock.unlink(missing_ok=True)
            raise


def _check_folder(folder: Path) -> None:
    nearest = next((above for above in (folder, *folder.parents) if os.path.lexists(above)), None)
    if nearest and not nearest.is_dir():
        raise PasserbyError(f"Cannot write into {nearest}, which is not a folder: choose another.")


def _is_file(source: StrPath, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(Path(source).stat(), status)
    except (OSError, ValueError):  # a URL, or a source that is gone
        return False


def _holds(content: bytes, path: Path) -> bool:
    return path.stat().st_size == len(content) and path.read_bytes() == content
