"""Moving a gallery to another model, by embedding its sources again."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from passerby.core.errors import PasserbyError
from passerby.core.images import load_crop
from passerby.core.parallel import ordered_map
from passerby.core.progress import log, track
from passerby.gallery.erasure import note_erasure
from passerby.gallery.originals import mean_vector
from passerby.gallery.own_model import model_paths
from passerby.gallery.records import Scope
from passerby.gallery.rereading import from_sources, read_entries
from passerby.gallery.store import chunks
from passerby.gallery.stored import Entry
from passerby.gallery.transactions import Transactions
from passerby.retrieval.similarity import Floats

THUMBNAILS_QUESTION = (
    "The sources of {:,} sighting(s) are gone or have changed. "
    "Use their thumbnails, which give worse vectors?"
)


def reindex(transactions: Transactions, allow_thumbnails: Callable[[int], bool]) -> int:
    """All or nothing. Ids, names and times stay; the gallery stays usable until the last step."""
    embedder, store = transactions.embedder, transactions.store
    with transactions.reading() as settings:
        ids = store.select(Scope())
        model, last_id = settings.fingerprint, settings.last_id
    same_model = model == embedder.manifest.fingerprint
    rows = {number: row for row, number in enumerate(ids)}
    vectors, done = np.empty((len(ids), embedder.dimensions), np.float32), np.zeros(len(ids), bool)

    def fill(results: Iterator[tuple[int, Floats]], total: int) -> None:
        for number, vector in track(results, "Embedding", total):
            vectors[rows[number]], done[rows[number]] = vector, True

    size, embed = embedder.manifest.input_size, partial(mean_vector, embedder)
    # The crops behind a vector from format 1 are unknown, and others may be worse.
    fill(from_sources(transactions, ids, size, embed, format_1=not same_model), len(ids))
    rest = [ids[row] for row in np.flatnonzero(~done)]
    if rest and same_model:
        log.info(f"{len(rest):,} sightings cannot be read from their sources: kept their vectors.")
    elif rest:
        _check_thumbnails(transactions, rest, allow_thumbnails)
        entries = read_entries(transactions, rest)

        def from_thumbnail(item: tuple[int, Entry]) -> tuple[int, Floats]:
            return item[0], embedder.embed_crop(load_crop(item[1].thumbnail or b"", size))

        fill(ordered_map(from_thumbnail, entries, embedder.workers), len(rest))
        log.warning(f"{len(rest):,} sightings cannot be read from their sources: used thumbnails.")

    with transactions.writing() as settings:
        if (settings.fingerprint, settings.last_id) != (model, last_id):
            raise PasserbyError(
                "Sightings were added meanwhile: stop the indexing and run this again."
            )
        present = store.select(Scope())
        settings.fingerprint = embedder.manifest.fingerprint
        settings.dimensions = embedder.dimensions
        settings.model_paths = model_paths(store, embedder.folder)
        with store.rebuilding():
            for chunk in chunks(present):
                store.put(
                    {
                        n: entry._replace(vector=vectors[rows[n]]) if done[rows[n]] else entry
                        for n, entry in store.entries(chunk).items()
                    }
                )
        note_erasure(store, "reindex", len(present))
    return len(present)


def _check_thumbnails(
    transactions: Transactions, ids: list[int], allow: Callable[[int], bool]
) -> None:
    for number, entry in read_entries(transactions, ids):
        if entry.thumbnail is None:
            raise PasserbyError(
                f"Sighting {number} has no thumbnail, and its source {entry.names.path} is gone or "
                "has changed: restore it, index it at its new path, or forget the sighting. "
                "Nothing was changed."
            )
    if not allow(len(ids)):
        raise PasserbyError(
            f"The sources of {len(ids):,} sighting(s) are gone or have changed, and their "
            "thumbnails give worse vectors: restore the files, or give --yes. Nothing was changed."
        )
