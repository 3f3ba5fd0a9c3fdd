"""Indexing crops: which files need embedding, and the sightings that they become."""

import hashlib
import io
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.images import ImageLike, Pixels, describe, load_crop, open_crop
from passerby.core.parallel import ordered_map
from passerby.core.progress import track
from passerby.core.quality import Flaw, flaw_of
from passerby.gallery.content import Parts, Relation, file_stamp, has_stamp, read_parts
from passerby.gallery.corrections import contradicts
from passerby.gallery.origins import Origin, picture_origin
from passerby.gallery.records import Indexed, Options, is_storable
from passerby.gallery.sources import FIRST_INDEXED, GIVEN, File, Sources, too_old
from passerby.gallery.store import CHUNK, Store
from passerby.gallery.stored import Details, Entry, Source
from passerby.gallery.transactions import Transactions
from passerby.retrieval.similarity import Floats
from passerby.runtime.embedder import snapshot
from passerby.video.scenes import is_scene

THUMBNAIL = (128, 64)
COMMIT_EVERY = 1000  # files, or
COMMIT_SECONDS = 2.0
SAME_PICTURE = 0.995  # the cosine between one picture's vectors from two processors is above this
IN_MEMORY = "picture:"


class Look(NamedTuple):
    vector: Floats
    thumbnail: bytes | None
    origin: Origin
    flaw: Flaw | None


class Job(NamedTuple):
    image: ImageLike
    file: File | None  # None for a picture in memory, or a path that decoding will refuse
    embed: bool = True
    look: Look | None = None


class Diverted(NamedTuple):
    """A file that is not simply a crop."""

    path: str
    is_scene: bool
    earlier: Source | None  # how it is stored, if it was read in the other way
    fps: float | None = None  # if it is the first frame of a folder that is stored as footage


Divert = Callable[[Diverted], None]


def make_thumbnail(crop: Pixels) -> bytes:
    encoded = io.BytesIO()
    small = crop if crop.shape[:2] == THUMBNAIL else load_crop(crop, THUMBNAIL)
    Image.fromarray(small).save(encoded, "JPEG", quality=88)
    return encoded.getvalue()


def index_crops(
    transactions: Transactions,
    images: Iterable[ImageLike],
    total: int,
    options: Options,
    divert: Divert | None = None,
) -> Indexed:
    report = Indexed()
    batch: list[Job] = []
    committed = time.monotonic()
    jobs = _jobs(transactions, track(images, "Indexing", total), options, report, divert)
    embed = partial(_embedded, transactions, options)
    for result in ordered_map(embed, jobs, transactions.embedder.workers, ahead=64):
        if isinstance(result, UnreadableImageError):
            report.unreadable[result.source] = result.cause
        else:
            batch.append(result)
        if len(batch) >= COMMIT_EVERY or (batch and time.monotonic() - committed > COMMIT_SECONDS):
            _commit(transactions, batch, options, report)
            batch, committed = [], time.monotonic()
    if batch:
        _commit(transactions, batch, options, report)
    return report


def _jobs(
    transactions: Transactions,
    images: Iterable[ImageLike],
    options: Options,
    report: Indexed,
    divert: Divert | None,
) -> Iterator[Job]:
    """What needs embedding or storing. The rest is only counted."""
    located = map(partial(_locate, lru_cache(maxsize=256)(os.path.realpath)), images)
    for first in located:
        # Files are looked up many at a time. Pictures in memory may be large, so they go singly.
        jobs = [first, *islice(located, CHUNK - 1 if first.file else 0)]
        with transactions.reading() as settings:
            transactions.check_model(settings)
            sources, cutoff = Sources(transactions.store, "picture", options), settings.cutoff
            sources.load(job.file for job in jobs if job.file)
        if options.pictures != "scenes":
            jobs = [job for job in jobs if not _counted(sources, job, options, cutoff, report)]
        unread = [
            row for row, job in enumerate(jobs) if job.file and not _met(sources, job.file, options)
        ]
        if unread:
            hashed = ordered_map(
                partial(_hashed, transactions.secret),
                [[jobs[row] for row in unread[at : at + 25]] for at in range(0, len(unread), 25)],
                transactions.embedder.workers,
            )
            for row, job in zip(unread, (job for some in hashed for job in some), strict=True):
                jobs[row] = job
            with transactions.reading():
                sources = Sources(transactions.store, "picture", options)
                sources.load(job.file for job in jobs if job.file)
        for job in jobs:
            if divert and (apart := _diverted(sources, job, options)):
                divert(apart)
            elif job.file and (job.file.parts or sources.seen(job.file)):
                source, _ = sources.identify(job.file, lambda source: Relation.OTHER)
                absent = not source.names and (options.restore or not source.erased)
                yield job._replace(embed=absent)
            else:
                yield job._replace(file=None)


def _met(sources: Sources, file: File, options: Options) -> bool:
    """Whether the file is untouched since it was read, and so needs no hashing."""
    return bool(sources.seen(file) or (options.pictures != "crops" and sources.of_other_kind(file)))


def _diverted(sources: Sources, job: Job, options: Options) -> Diverted | None:
    """Unless the caller says, a picture stays what it was stored as, and a new one goes by size."""
    if not (file := job.file):
        if options.pictures == "scenes" and not isinstance(job.image, str | os.PathLike):
            raise PasserbyError(
                "A scene must be a file: for an array, add the crops of `Detector`."
            )
        return None
    as_crop, as_scene = None, sources.of_other_kind(file)
    if as_scene and as_scene.tracked and as_scene.tracked.fps:
        if options.pictures == "auto" and is_scene(Path(file.path)):
            return Diverted(file.path, True, None, as_scene.tracked.fps)
        as_scene = None
    if file.parts or sources.seen(file):
        source, _ = sources.identify(file, lambda source: Relation.OTHER)
        as_crop = source if source.id else None
    if options.pictures == "scenes":
        return Diverted(file.path, True, as_crop)
    if options.pictures == "crops":
        return Diverted(file.path, False, as_scene) if as_scene else None
    is_whole = not (as_crop or sources.may_be_format1(file)) and (
        as_scene or is_scene(Path(file.path))
    )
    return Diverted(file.path, True, None) if is_whole else None


def _locate(real_folder: Callable[[str], str], image: ImageLike) -> Job:
    if not isinstance(image, str | os.PathLike):
        return Job(snapshot(image), None)
    folder, name = os.path.split(image)
    try:
        path = os.path.join(real_folder(folder), name)  # noqa: PTH118  (pathlib is the slow part)
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            path = os.path.realpath(path)
            status = os.lstat(path)
    except (OSError, ValueError):
        return Job(image, None)
    return Job(image, File(path, file_stamp(status)) if is_storable(path) else None)


def _counted(
    sources: Sources, job: Job, options: Options, cutoff: float | None, report: Indexed
) -> bool:
    """Count an untouched file for which there is nothing to do."""
    source = job.file and sources.seen(job.file)
    if not (job.file and source):
        return False
    if source.names:
        unchanged = not contradicts(source.names, options)
        report.unchanged += unchanged
        return unchanged
    return (
        not options.restore and options.time is None and _left_out(source, job.file, cutoff, report)
    )


def _left_out(source: Source, file: File, cutoff: float | None, report: Indexed) -> bool:
    if source.erased:
        report.erased += 1
    elif source.expired and source.expired.stays_out(cutoff):
        report.expired += 1
        report.too_old[file.path] = too_old(source.expired.counted, FIRST_INDEXED)
    else:
        return False
    return True


def _hashed(secret: bytes, jobs: list[Job]) -> list[Job]:
    for row, job in enumerate(jobs):
        with suppress(UnreadableImageError):  # decoding reports the cause
            if file := job.file:
                parts = read_parts(secret, "picture", file.path)
                jobs[row] = job._replace(file=file._replace(parts=parts))
    return jobs


def _embedded(transactions: Transactions, options: Options, job: Job) -> Job | UnreadableImageError:
    if not job.embed:
        return job
    try:
        crop, picture = open_crop(job.image, transactions.embedder.manifest.input_size)
    except UnreadableImageError as error:
        return error
    if not isinstance(job.image, str | os.PathLike):
        content = hashlib.sha256(crop.tobytes() + repr((options.camera, options.time)).encode())
        file = in_memory(transactions.secret, f"{IN_MEMORY}{content.hexdigest()[:16]}")
    elif not is_storable(os.path.realpath(job.image)):
        return UnreadableImageError(describe(job.image), "its name is not valid Unicode; rename it")
    elif job.file and has_stamp(job.file.path, job.file.stamp):
        file = job.file
    else:
        return UnreadableImageError(describe(job.image), "it changed while it was being read")
    thumbnail = make_thumbnail(crop) if options.thumbnails else None
    origin = picture_origin(file.path, file.stamp, picture)
    vector = transactions.embedder.embed_crop(crop)
    return Job("", file, look=Look(vector, thumbnail, origin, flaw_of(crop)))


def in_memory(secret: bytes, name: str) -> File:
    """Its name is a hash of its pixels already."""
    return File(name, None, Parts(secret, [name.encode()]))


def _commit(transactions: Transactions, jobs: list[Job], options: Options, report: Indexed) -> None:
    """Each file is identified again, as another indexer may have stored it meanwhile."""
    store, entries = transactions.store, []
    with transactions.writing() as settings:
        transactions.check_model(settings)
        sources, cutoff = Sources(store, "picture", options), settings.cutoff
        sources.load(job.file for job in jobs if job.file)
        for job in jobs:
            file, look = job.file, job.look
            assert file
            if not (file.parts or sources.seen(file)):
                report.unreadable[file.path] = "it changed while it was being read"
                continue
            source, relation = sources.identify(file, partial(_recognise, store, job))
            start = look and (look.origin.start if options.time is None else options.time)
            if look and start is not None and not source.names and start < (cutoff or start):
                report.expired += 1
                taken_from = look.origin.start_from if options.time is None else GIVEN
                report.too_old[file.path] = too_old(start, taken_from)
            elif sources.meet(source, file, relation, report):
                report.corrected += 1
            elif source.names:
                report.unchanged += file.path not in report.too_old
            elif not _left_out(source, file, cutoff, report) and look:
                sources.name(source, file, look.origin)
                source.thumbnails &= options.thumbnails
                details = Details(0, source.first_indexed(0), flaw=look.flaw)
                thumbnail, source.expired = look.thumbnail if source.thumbnails else None, None
                entries.append(Entry(source, details, look.vector, thumbnail))
        sources.save([entry.source for entry in entries])
        store.insert(entries)
    report.added += len(entries)


def _recognise(store: Store, job: Job, source: Source) -> Relation:
    """A crop from format 1 that was touched or moved has its old size, and gives its old vector."""
    if job.file and job.file.stamp and job.look and source.names:
        stamp = source.names.files[source.names.path]
        _, vectors = store.vectors(store.of_source(source.id))
        if (
            stamp
            and stamp[0] == job.file.stamp[0]
            and any(vectors @ job.look.vector > SAME_PICTURE)
        ):
            return Relation.SAME
    return Relation.OTHER
