"""Moving a gallery to another model, by embedding its sources again."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.images import load_crop
from passerby.core.parallel import ordered_map
from passerby.core.progress import log, track
from passerby.gallery.crops import file_stamp
from passerby.gallery.records import Entry, Scope
from passerby.gallery.store import chunks
from passerby.gallery.transactions import Transactions
from passerby.retrieval.similarity import Floats


def reindex(transactions: Transactions) -> int:
    """All or nothing. Ids, names and times stay; the gallery stays usable until the last step."""
    embedder, store = transactions.embedder, transactions.store
    with transactions.reading():
        ids = store.select(Scope())

    def entries() -> Iterator[tuple[int, Entry]]:
        for chunk in chunks(ids):
            with transactions.reading():
                found = store.entries(chunk)
            yield from found.items()

    def embed(numbered: tuple[int, Entry]) -> tuple[int, Floats, bool]:
        number, entry = numbered
        size = embedder.manifest.input_size
        with suppress(OSError, UnreadableImageError):
            if "frame" not in entry.details and file_stamp(
                Path(entry.source).stat()
            ) == entry.details.get("stamp"):
                return number, embedder.embed_crop(load_crop(entry.source, size)), False
        if entry.thumbnail is None:
            raise PasserbyError(
                f"Sighting {number} has no thumbnail, and its source {entry.source} is gone, has "
                "changed or is not a crop: restore it or forget the sighting. Nothing was changed."
            )
        return number, embedder.embed_crop(load_crop(entry.thumbnail, size)), True

    rows: dict[int, int] = {}
    vectors = np.empty((len(ids), embedder.dimensions), np.float32)
    from_thumbnails = 0
    results = ordered_map(embed, entries(), embedder.workers)
    for row, (number, vector, from_thumbnail) in enumerate(track(results, "Embedding", len(ids))):
        rows[number], vectors[row] = row, vector
        from_thumbnails += from_thumbnail

    with transactions.writing():
        present = store.select(Scope())
        if not rows.keys() >= set(present):
            raise PasserbyError(
                "Sightings were added meanwhile: stop the indexing and run this again."
            )
        store.replace_vectors(present, vectors[[rows[number] for number in present]])
        transactions.adopt_model()
        transactions.note_erasure("reindex", len(present))
    if from_thumbnails:
        log.info(
            f"{from_thumbnails:,} sightings have no unchanged crop file: used their thumbnails."
        )
    return len(present)
