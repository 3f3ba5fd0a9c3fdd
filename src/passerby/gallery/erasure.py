"""Erasing sightings, and the marks that keep them out. Call these inside `Transactions.writing`."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal

from passerby.core.errors import PasserbyError
from passerby.gallery.content import has_stamp, read_parts
from passerby.gallery.keys import Keys
from passerby.gallery.marking import carry_over
from passerby.gallery.places import as_mark
from passerby.gallery.records import Scope
from passerby.gallery.store import Store, chunks
from passerby.gallery.stored import Entry, Expired, Source


def erase(store: Store, ids: Sequence[int], action: Literal["forget", "expire", "replace"]) -> int:
    """Return how many of them were there. A sighting that is replaced leaves no mark."""
    sources: dict[int, Source] = {}
    found: list[int] = []
    for chunk in chunks(sorted(set(ids))):
        for number, entry in store.entries(chunk).items():
            source = sources.setdefault(entry.source.id, entry.source)
            if action == "expire":
                if entry.counted >= (store.settings.cutoff or 0):
                    raise store.damaged(f"sighting {number} is filed under a wrong time")
                note_expired(source, entry)
            elif action == "forget" and source.kind != "live":
                source.erased.append(as_mark(entry.details))
            found.append(number)
    if not found:
        return 0
    store.delete(found)
    carry_over(store, dict.fromkeys(found, ()))
    if action == "forget":
        for source in sources.values():
            _read_content(store, source)
        _drop_renames(store, {source.names.camera for source in sources.values() if source.names})
    release(store, sources.values())
    note_erasure(store, action, len(found))
    return len(found)


def expire(store: Store) -> None:
    if (cutoff := store.settings.cutoff) is not None:
        erase(store, store.older_than(cutoff), "expire")


def note_expired(source: Source, entry: Entry) -> None:
    latest = entry.details.start, entry.counted, entry.details.indexed
    if (old := source.expired) and old.gone:
        latest = max(latest[0], old.until), max(latest[1], old.counted), max(latest[2], old.indexed)
    source.expired = Expired(*latest)


def note_erasure(store: Store, action: str, count: int) -> None:
    # The note outlives a crash, so whoever opens the gallery next finishes the scrub.
    store.settings.unscrubbed = time.time()
    store.log([(time.time(), action, count)])


def release(store: Store, sources: Collection[Source]) -> None:
    """Store sources that have lost sightings. The names of each go with its last one."""
    keys, occupied = Keys(store.settings.secret), store.occupied([s.id for s in sources])
    for source in sources:
        if source.names and source.id in occupied:
            source.keys = keys.of(source)
        elif source.names:
            drop_names(keys, source)
    # Footage stays even with no key, as a run may be adding to it.
    store.put_sources([source for source in sources if source.keys or source.tracked])
    store.delete_sources([source.id for source in sources if not (source.keys or source.tracked)])


def drop_names(keys: Keys, source: Source) -> None:
    source.keys, source.names = keys.of(source, with_names=False), None
    if source.tracked and source.tracked.damage:  # it may name a file
        source.tracked.damage = "part of it cannot be decoded"


def _read_content(store: Store, source: Source) -> None:
    """A source from format 1 has no hash yet, and its mark should outlast a move."""
    if source.names and source.content is None:
        path = source.names.path
        if has_stamp(path, source.names.files[path]):
            with suppress(PasserbyError):
                source.content = read_parts(store.settings.secret, source.kind, path).content()


def _drop_renames(store: Store, cameras: set[str | None]) -> None:
    """A camera's name goes when its last sighting is forgotten."""
    renames = store.renames()
    gone = {
        name for name in renames.values() if name in cameras and not store.select(Scope((name,)))
    }
    if gone:
        store.put_renames({old: new for old, new in renames.items() if new not in gone})
