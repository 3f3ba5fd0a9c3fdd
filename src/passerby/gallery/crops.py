"""Indexing crops: which files need embedding, and the sightings that they become."""

import hashlib
import io
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from passerby.core.errors import UnreadableImageError
from passerby.core.images import ImageLike, Pixels, describe, load_crop, open_crop
from passerby.core.parallel import ordered_map
from passerby.core.progress import track
from passerby.datasets.names import parse_name
from passerby.gallery.records import Entry, Indexed, is_storable
from passerby.gallery.store import CHUNK
from passerby.gallery.transactions import Transactions
from passerby.runtime.embedder import snapshot

THUMBNAIL = (128, 64)
COMMIT_EVERY = 1000  # sightings, or
COMMIT_SECONDS = 2.0


@dataclass(frozen=True)
class Options:
    """What the caller says about the pictures. None leaves it to the file or the earlier entry."""

    camera: str | None
    label: str | None
    time: float | None
    thumbnails: bool


class Job(NamedTuple):
    image: ImageLike
    source: str | None  # None for a picture in memory
    stamp: list[int] | None
    earlier: Entry | None


def file_stamp(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns]


def make_thumbnail(crop: Pixels) -> bytes:
    encoded = io.BytesIO()
    small = crop if crop.shape[:2] == THUMBNAIL else load_crop(crop, THUMBNAIL)
    Image.fromarray(small).save(encoded, "JPEG", quality=88)
    return encoded.getvalue()


def index_crops(
    transactions: Transactions, images: Iterable[ImageLike], total: int, options: Options
) -> Indexed:
    report = Indexed()

    def embed(job: Job) -> Entry | UnreadableImageError | None:
        try:
            return (
                _entry(transactions, job, options)
                if job.earlier is None or _changed(job, options)
                else None
            )
        except UnreadableImageError as error:
            return error

    batch: list[Entry] = []
    committed = time.monotonic()
    results = ordered_map(
        embed, _jobs(transactions, images), transactions.embedder.workers, ahead=64
    )
    for result in track(results, "Indexing", total):
        if result is None:
            report.unchanged += 1
        elif isinstance(result, UnreadableImageError):
            report.unreadable[result.source] = result.cause
        else:
            batch.append(result)
        if len(batch) >= COMMIT_EVERY or (batch and time.monotonic() - committed > COMMIT_SECONDS):
            commit(transactions, batch, report)
            batch, committed = [], time.monotonic()
    if batch:
        commit(transactions, batch, report)
    return report


def commit(transactions: Transactions, batch: list[Entry], report: Indexed) -> list[int]:
    """Each entry takes the place of what its source had, so nothing is ever doubled."""
    with transactions.writing() as settings:
        transactions.check_model(settings)
        cutoff = transactions.cutoff(settings)
        latest = {entry.source: entry for entry in batch}
        kept = [entry for entry in latest.values() if cutoff is None or entry.time >= cutoff]
        earlier = transactions.store.of_sources([entry.source for entry in kept])
        # Another indexer may have stored the same file meanwhile. Its sighting keeps its id.
        stored = transactions.store.entries([number for number, _ in earlier]).values()
        same = {
            e.source for e in stored if e.details.get("stamp") and e[:5] == latest[e.source][:5]
        }
        earlier = [(number, source) for number, source in earlier if source not in same]
        kept = [entry for entry in kept if entry.source not in same]
        transactions.erase([number for number, _ in earlier], "replace")
        ids = transactions.insert(kept)
    replaced = len({source for _, source in earlier})
    report.added += len(kept) - replaced
    report.replaced += replaced
    report.unchanged += len(batch) - len(latest) + len(same)
    report.expired += len(latest) - len(kept) - len(same)
    return ids


def _jobs(transactions: Transactions, images: Iterable[ImageLike]) -> Iterator[Job]:
    real_folder = lru_cache(maxsize=256)(os.path.realpath)

    def locate(image: ImageLike) -> Job:
        if not isinstance(image, str | os.PathLike):
            return Job(snapshot(image), None, None, None)
        folder, name = os.path.split(image)
        source = os.path.join(real_folder(folder), name)  # noqa: PTH118  (pathlib is the slow part)
        try:
            status = os.lstat(source)
            if stat.S_ISLNK(status.st_mode):
                source = os.path.realpath(source)
                status = os.lstat(source)
        except (OSError, ValueError):  # decoding reports the cause
            return Job(image, source, None, None)
        return Job(image, source, file_stamp(status), None)

    located = map(locate, images)
    for first in located:
        # Files are looked up many at a time. Pictures in memory may be large, so they go singly.
        jobs = [first, *islice(located, CHUNK - 1 if first.source else 0)]
        sources = [job.source for job in jobs if job.source and is_storable(job.source)]
        with transactions.reading() as settings:
            transactions.check_model(settings)
            stored = transactions.store.entries(
                [n for n, _ in transactions.store.of_sources(sources)]
            )
        earlier = {entry.source: entry for entry in stored.values()}
        yield from (job._replace(earlier=earlier.get(job.source or "")) for job in jobs)


def _changed(job: Job, options: Options) -> bool:
    assert job.earlier
    return (
        job.stamp != job.earlier.details.get("stamp")
        or options.camera not in (None, job.earlier.camera)
        or options.label not in (None, job.earlier.label)
        or options.time not in (None, job.earlier.time)
    )


def _entry(transactions: Transactions, job: Job, options: Options) -> Entry:
    if job.source and not is_storable(job.source):
        raise UnreadableImageError(describe(job.image), "its name is not valid Unicode; rename it")
    crop, picture = open_crop(job.image, transactions.embedder.manifest.input_size)
    source, camera, label, taken = job.source, options.camera, options.label, options.time
    if source is None:
        content = hashlib.sha256(crop.tobytes() + repr((camera, taken)).encode())
        source = f"picture:{content.hexdigest()[:16]}"
    if job.earlier:
        camera, label = camera or job.earlier.camera, label or job.earlier.label
        if taken is None and job.stamp == job.earlier.details.get("stamp"):
            taken = job.earlier.time
    if camera is None and (named := parse_name(Path(source))):
        camera = named.camera
    if taken is None:
        taken = _exif_time(picture) or (job.stamp[1] / 1e9 if job.stamp else time.time())
    thumbnail = make_thumbnail(crop) if options.thumbnails else None
    vector = transactions.embedder.embed_crop(crop)
    return Entry(source, camera, label, taken, {"stamp": job.stamp}, vector, thumbnail)


def _exif_time(picture: Image.Image) -> float | None:
    tags = picture.getexif().get_ifd(ExifTags.IFD.Exif) if "exif" in picture.info else {}
    if written := tags.get(ExifTags.Base.DateTimeOriginal):
        with suppress(ValueError, OverflowError, AttributeError):  # cameras write zeros if unset
            zone = tags.get(ExifTags.Base.OffsetTimeOriginal, "").strip("\0 :")
            return datetime.fromisoformat(
                written.strip("\0 ").replace(":", "-", 2) + zone
            ).timestamp()
    return None
