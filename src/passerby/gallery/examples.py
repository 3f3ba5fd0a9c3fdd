"""What a model can learn from a gallery: its crops, and what is known of who is who."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from passerby.core.images import Pixels, Size, load_crop
from passerby.core.manifest import WEIGHTS, read_manifest
from passerby.core.progress import log, track
from passerby.gallery import marking
from passerby.gallery.own_model import find_model
from passerby.gallery.records import Scope
from passerby.gallery.rereading import from_sources, read_entries
from passerby.gallery.stored import Entry, Marks
from passerby.gallery.transactions import Transactions

if TYPE_CHECKING:
    from passerby.retrieval.clustering import Evidence

MOST_CROPS = 12_000  # the latest, as people pass several cameras at about one time
ENOUGH_CROPS = 500  # about what adapting was measured to pay for, at PKU-Reid


class Examples(NamedTuple):
    crops: list[Pixels]  # in memory only
    evidence: "Evidence"
    last_id: int  # no later sighting was considered


def worth_adapting(transactions: Transactions) -> bool:
    """Whether it holds enough, and has a model that can be adapted and has not been."""
    store = transactions.store
    with transactions.reading() as settings:
        folder = find_model(store)
        if not folder or not (folder / WEIGHTS).exists():
            return False
        if read_manifest(folder).training.get("recipe") == "adapt":
            return False
        latest = range(max(settings.last_id - 2 * ENOUGH_CROPS, 0) + 1, settings.last_id + 1)
        return sum(map(_crops_of, store.entries(latest, settings.cutoff).values())) >= ENOUGH_CROPS


def count_crops(transactions: Transactions, enough: int) -> int:
    """The most crops that `read_examples` could give. Counting stops at `enough`."""
    with transactions.reading() as settings:
        ids = transactions.store.by_time(Scope(cutoff=settings.cutoff))
    count = 0
    for _, entry in read_entries(transactions, ids):
        if (count := count + _crops_of(entry)) >= enough:
            break
    return count


def read_examples(transactions: Transactions, size: Size, last_id: int | None = None) -> Examples:
    """From the sightings up to `last_id`, so that a run can resume while its gallery grows."""
    with transactions.reading() as settings:
        last_id = last_id or settings.last_id
        ids = [n for n in transactions.store.by_time(Scope(cutoff=settings.cutoff)) if n <= last_id]
        people = marking.current(transactions.store)
    entries, count = {}, 0
    for number, entry in read_entries(transactions, ids[::-1]):
        if crops := _crops_of(entry):
            entries[number], count = entry, count + crops
        if count >= MOST_CROPS:
            log.info(f"The latest {len(entries):,} of {len(ids):,} sightings are used.")
            break
    read = from_sources(transactions, sorted(entries), size, lambda crops: crops)
    found = dict(track(read, "Reading crops", len(entries)))
    if gone := [number for number in entries if number not in found]:
        log.warning(
            f"{len(gone):,} sightings cannot be read from their sources: "
            "only their thumbnails are used, where they have one."
        )
        found |= {n: [load_crop(small, size)] for n in gone if (small := entries[n].thumbnail)}
    with transactions.reading() as settings:  # reading footage takes long enough for an erasure
        kept = sorted(found.keys() & transactions.store.select(Scope(cutoff=settings.cutoff)))
    evidence = _evidence({n: entries[n] for n in kept}, [len(found[n]) for n in kept], people)
    return Examples([crop for number in kept for crop in found[number]], evidence, last_id)


def _crops_of(entry: Entry) -> int:
    if entry.details.flaw or not (entry.thumbnail or entry.source.content):
        return 0
    return 1 if entry.source.kind == "live" else max(len(entry.details.shots), 1)


def _evidence(entries: dict[int, Entry], crops: list[int], people: list[Marks]) -> "Evidence":
    """A saved person's sightings count as one track."""
    from passerby.retrieval.clustering import Evidence  # SciPy is slow to import
    from passerby.retrieval.linking import Span, together

    rows = {number: row for row, number in enumerate(entries)}
    tracks = np.arange(len(rows))
    strangers = together(
        [Span(str(e.source.id), *e.frames) if e.frames else None for e in entries.values()]
    )
    for marks in people:
        if confirmed := [rows[number] for number in marks.confirmed if number in rows]:
            tracks[confirmed] = tracks[confirmed[0]]
            strangers += [(confirmed[0], rows[n]) for n in marks.rejected if n in rows]
    cameras = np.unique([e.names.camera or "" for e in entries.values()], return_inverse=True)[1]
    pairs = {(int(tracks[a]), int(tracks[b])) for a, b in strangers if tracks[a] != tracks[b]}
    return Evidence(cameras.repeat(crops), tracks.repeat(crops), sorted(pairs))
