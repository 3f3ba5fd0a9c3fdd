"""People: names with the sightings confirmed and rejected for them. Call these in a transaction.

A person is stored only while they have a mark, and is erased with their last confirmed sighting.
So no name outlives the sightings, and retention needs no clock of its own for names.
"""

import time
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from passerby.core.errors import PasserbyError
from passerby.gallery.records import Person, checked_name
from passerby.gallery.store import Store
from passerby.gallery.stored import Marks

# For each sighting that goes, those that show the same person in its place. It may have none.
Successors = Mapping[int, Collection[int]]


class UnknownPersonError(PasserbyError):
    """No person has this name."""


def current(store: Store) -> list[Marks]:
    """Everyone, without what has expired and is yet to be erased."""
    cutoff = store.settings.cutoff
    expired = dict.fromkeys([] if cutoff is None else store.older_than(cutoff), ())
    return [kept for marks in store.people() if (kept := _carried(marks, expired))]


def look_up(store: Store, name: str) -> Marks | None:
    wanted = str(checked_name("name", name)).casefold()
    return next((marks for marks in current(store) if marks.name.casefold() == wanted), None)


def named(store: Store, name: str) -> Marks:
    if marks := look_up(store, name):
        return marks
    raise UnknownPersonError(f"Nobody in the gallery is named '{name}': `passerby info` lists all.")


def as_person(marks: Marks) -> Person:
    return Person(marks.id, marks.name, marks.confirmed, marks.rejected)


def new(store: Store, name: str | None) -> Marks:
    """Someone who is not stored until they have a mark."""
    number = store.settings.last_person = store.settings.last_person + 1
    if name is not None:
        return Marks(number, _unused(store, name, number))
    if look_up(store, f"Person {number}"):
        return new(store, None)
    return Marks(number, f"Person {number}")


def mark(
    store: Store, marks: Marks, confirm: Sequence[int], reject: Sequence[int], clear: Sequence[int]
) -> Marks:
    if both := set(confirm) & set(reject):
        raise PasserbyError(f"Sighting {min(both)} cannot be both confirmed and rejected.")
    marks.confirmed = sorted(set(marks.confirmed) - {*reject, *clear} | set(confirm))
    marks.rejected = sorted(set(marks.rejected) - {*confirm, *clear} | set(reject))
    if marks.confirmed or marks.rejected:
        store.put_people([marks])
    else:
        remove(store, [marks.id])
    return marks


def rename(store: Store, marks: Marks, name: str) -> Marks:
    marks.name = _unused(store, name, marks.id)
    store.put_people([marks])
    store.settings.unscrubbed = time.time()  # the old name leaves the journal too
    return marks


def remove(store: Store, ids: Sequence[int]) -> None:
    if ids and store.delete_people(ids):
        store.settings.unscrubbed = time.time()


def carry_over(store: Store, successors: Successors) -> None:
    """Move the marks of sightings that are replaced, and drop those of the erased."""
    pairs = [(marks, _carried(marks, successors)) for marks in store.people()]
    store.put_people([after for before, after in pairs if after and after != before])
    remove(store, [before.id for before, after in pairs if after is None])


def _carried(marks: Marks, successors: Successors) -> Marks | None:
    confirmed, rejected = (
        {heir for number in numbers for heir in successors.get(number, [number])}
        for numbers in (marks.confirmed, marks.rejected)
    )
    if not confirmed and (marks.confirmed or not rejected):
        return None
    # A track that joins a confirmed sighting to a rejected one needs another look.
    sure, others = sorted(confirmed - rejected), sorted(rejected - confirmed)
    return replace(marks, confirmed=sure, rejected=others) if sure or others else None


def _unused(store: Store, name: str, number: int) -> str:
    if (other := look_up(store, name)) and other.id != number:
        raise PasserbyError(f"Someone is already named '{other.name}': choose another name.")
    return str(checked_name("name", name))
