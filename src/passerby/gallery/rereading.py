"""Reading many sightings' crops again, while the gallery stays open to others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import TypeVar

from passerby.core.errors import UnreadableImageError
from passerby.core.images import Pixels, Size, load_crop
from passerby.core.parallel import ordered_map
from passerby.gallery.originals import locate, track_crops
from passerby.gallery.store import chunks
from passerby.gallery.stored import Entry
from passerby.gallery.transactions import Transactions

Result = TypeVar("Result")


def read_entries(transactions: Transactions, ids: Sequence[int]) -> Iterator[tuple[int, Entry]]:
    """Those that are still there, in order."""
    for chunk in chunks(ids):
        with transactions.reading():
            found = transactions.store.entries(chunk)
        yield from ((number, found[number]) for number in chunk if number in found)


def from_sources(
    transactions: Transactions,
    ids: Sequence[int],
    size: Size,
    use: Callable[[list[Pixels]], Result],
    format_1: bool = True,
) -> Iterator[tuple[int, Result]]:
    """What `use` makes of each sighting's crops, for those whose sources still hold them.

    Format 1 did not record a track's crops. With `format_1`, they are chosen anew.
    """
    footage: dict[int, list[int]] = {}

    def crops() -> Iterator[tuple[int, Entry]]:
        for number, entry in read_entries(transactions, ids):
            if not entry.details.track:
                yield number, entry
            elif entry.details.shots or format_1:
                footage.setdefault(entry.source.id, []).append(number)

    def read(item: tuple[int, Entry]) -> list[tuple[int, Result]]:
        with suppress(UnreadableImageError):
            if path := locate(transactions.secret, item[1]):
                return [(item[0], use([load_crop(path, size)]))]
        return []

    yield from chain.from_iterable(ordered_map(read, crops(), transactions.embedder.workers))
    for numbers in footage.values():
        entries = dict(read_entries(transactions, numbers))
        with suppress(UnreadableImageError):
            if entries and (path := locate(transactions.secret, next(iter(entries.values())))):
                yield from ((n, use(shots)) for n, shots in track_crops(path, entries, size))
