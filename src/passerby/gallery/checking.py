"""Verifying everything that a gallery stores, and rebuilding what is derived from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from passerby.gallery.checksums import Damage
from passerby.gallery.erasure import note_erasure, release
from passerby.gallery.marking import carry_over
from passerby.gallery.records import Checked, Scope
from passerby.gallery.store import Store, chunks
from passerby.gallery.transactions import Transactions

Record = TypeVar("Record")


def check(transactions: Transactions, repair: bool) -> Checked:
    store = transactions.store
    with transactions.reading(tidy=False):
        if broken := store.structural_faults():
            return Checked(faults=[f"the database is broken: {fault}" for fault in broken])
        survey = _Survey(store)
    lost, derived = survey.lost(), survey.derived
    if store.read_only or (lost and not repair) or not (lost or derived):
        return Checked(survey.sound, survey.damaged, lost + derived)
    with transactions.writing(tidy=False):
        survey = _Survey(store)
        survey.mend()
    return Checked(survey.sound, survey.damaged, mended=lost + derived)


class _Survey:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.damaged: list[int] = []
        self.damaged_sources: list[int] = []
        ids, sources = store.ids("sightings"), store.ids("sources")
        self.sound, filed, keys = 0, True, set()
        for entries in _readable(store.entries, ids, self.damaged):
            self.sound += len(entries)
            filed = filed and _holds(partial(store.is_filed, entries))
        for found in _readable(store.sources, sources, self.damaged_sources):
            keys |= {(key, number) for number, source in found.items() for key in source.keys}
        try:
            self.damaged += sorted(set(store.select(Scope())) - set(ids))
        except Damage:
            filed = False
        self.missing = max(store.settings.count - self.sound, len(self.damaged))
        self.missing_sources = store.settings.sources - len(sources) + len(self.damaged_sources)
        self.damaged_people: list[int] = []
        people = sum(
            map(len, _readable(store.some_people, store.ids("people"), self.damaged_people))
        )
        self.missing_people = max(store.settings.people - people, len(self.damaged_people))
        self.log = _holds(lambda: store.read_log() is not None)
        self.renames = _holds(lambda: store.renames() is not None)
        self.derived = [] if filed else ["the search index is damaged"]
        if not self.missing_sources and set(store.keys()) != keys:
            self.derived.append("the index of sources is damaged")

    def lost(self) -> list[str]:
        """The faults that cannot be put right without dropping something."""
        faults = {
            f"{self.missing:,} sighting(s) are damaged or missing": self.missing,
            f"{self.missing_sources:,} source(s) are damaged or missing": self.missing_sources,
            f"{self.missing_people:,} person(s) are damaged or missing": self.missing_people,
            "the log is damaged": not self.log,
            "the record of renamed cameras is damaged": not self.renames,
        }
        return [fault for fault, found in faults.items() if found]

    def mend(self) -> None:
        store = self.store
        with store.rebuilding():
            store.delete(self.damaged)
            for chunk in chunks(ids := store.ids("sightings")):
                store.refile(store.entries(chunk))
        store.settings.count = len(ids)
        store.delete_people(self.damaged_people)
        store.settings.people = len(store.ids("people"))
        marked = {n for marks in store.people() for n in (*marks.confirmed, *marks.rejected)}
        carry_over(store, dict.fromkeys(marked - set(ids), ()))
        store.delete_sources(self.damaged_sources, readable=False)
        store.settings.sources = len(store.ids("sources"))
        store.rebuild_keys()
        if self.missing:
            # Which sources lost a sighting cannot be known, so all footage is looked at again.
            sources = [source for source in store.all_sources() if source.names]
            for tracked in filter(None, (source.tracked for source in sources)):
                tracked.complete, tracked.settled = False, 0
            occupied = store.occupied([source.id for source in sources])
            release(store, [s for s in sources if s.tracked or s.id not in occupied])
        if not self.log:
            store.drop_damaged_log()
        if not self.renames:
            store.put_renames({})
        note_erasure(store, "repair", self.missing)


def _readable(
    read: Callable[[Sequence[int]], dict[int, Record]], ids: list[int], damaged: list[int]
) -> Iterator[dict[int, Record]]:
    for chunk in chunks(ids):
        try:
            found = read(chunk)
        except Damage:
            found = {}
            for number in chunk:
                with suppress(Damage):
                    found |= read([number])
        damaged += [number for number in chunk if number not in found]
        yield found


def _holds(test: Callable[[], bool]) -> bool:
    with suppress(Damage):
        return test()
    return False
