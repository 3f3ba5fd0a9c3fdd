"""Indexing pictures, each as a crop of one person or as a whole scene."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from passerby.core.images import ImageLike
from passerby.core.progress import track
from passerby.gallery.crops import Diverted, index_crops
from passerby.gallery.erasure import erase
from passerby.gallery.records import Indexed, Options
from passerby.gallery.stored import Source
from passerby.gallery.transactions import Transactions

if TYPE_CHECKING:
    from passerby.video.detections import GivenBoxes


def index_pictures(
    transactions: Transactions,
    images: Iterable[ImageLike],
    total: int,
    options: Options,
    detector: "GivenBoxes" = None,
) -> Indexed:
    diverted: list[Diverted] = []
    report = index_crops(transactions, images, total, options, diverted.append)
    if not diverted:
        return report
    from passerby.gallery.videos import index_video  # PyAV and SciPy are slow to import

    # Frames that are stored as footage stay footage, or their people would be added again.
    folders = {Path(one.path).parent: one.fps for one in diverted if one.fps}
    for folder, fps in folders.items():
        report += index_video(transactions, folder, detector, fps, options)
    diverted = [one for one in diverted if Path(one.path).parent not in folders]
    for path, is_scene, earlier, _ in track(diverted, "Detecting", len(diverted)):
        if earlier and earlier.erased and not options.restore:
            report.erased += len(earlier.erased)
            continue
        given = _carried_over(earlier, options)
        if is_scene:
            done = index_video(transactions, Path(path), detector, None, given)
        else:
            done = index_crops(transactions, [path], 1, given)
        if earlier and not done.unreadable:
            if done.added or options.replace or not earlier.names:
                done.replaced += _drop(transactions, earlier.id)
            else:
                done.kept[path] = "nobody is found in it when it is read this way"
        report += done
    return report


def _carried_over(earlier: Source | None, options: Options) -> Options:
    """What the user said of a picture holds when it is read in the other way."""
    if not (earlier and (names := earlier.names)):
        return options
    return replace(
        options,
        camera=options.camera or names.given_camera,
        label=options.label or names.label,
        time=names.given_start if options.time is None else options.time,
        thumbnails=options.thumbnails and earlier.thumbnails,
    )


def _drop(transactions: Transactions, source: int) -> int:
    store = transactions.store
    with transactions.writing():
        erased = erase(store, store.of_source(source), "replace")
        store.delete_sources([*store.sources([source])])
    return erased
