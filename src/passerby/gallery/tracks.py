"""Storing the passages of one source as sightings, a transaction at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from passerby.core.boxes import Array
from passerby.core.quality import flaw_of, shared_flaw
from passerby.gallery.crops import make_thumbnail
from passerby.gallery.erasure import note_erasure, note_expired
from passerby.gallery.marking import carry_over
from passerby.gallery.origins import Origin
from passerby.gallery.places import Pair
from passerby.gallery.reconciling import fit, lengthened, uncovered
from passerby.gallery.records import Indexed, Options
from passerby.gallery.sources import FIRST_INDEXED, GIVEN, File, Sources, too_old
from passerby.gallery.store import chunks
from passerby.gallery.stored import Details, Entry, Source
from passerby.gallery.transactions import Transactions

if TYPE_CHECKING:
    from passerby.video.passages import Passage


class TrackWriter:
    """For one run of tracking over a source that is stored already, with or without its names."""

    def __init__(
        self,
        transactions: Transactions,
        source: Source,
        file: File,
        origin: Origin,
        options: Options,
        report: Indexed,
    ) -> None:
        assert source.tracked
        self._transactions, self._store = transactions, transactions.store
        self._source, self._file, self._origin = source, file, origin
        self._options, self._report = options, report
        self._reached = source.tracked.reached
        self._others: dict[int, Array] = {}  # the tracks that this run did not store
        self._read_up_to = 0
        self._taken: list[Pair] = []

    def entry(self, passage: "Passage") -> Entry:
        best = passage.best
        details = Details(
            source=self._source.id,
            indexed=0,
            start=float(passage.start),
            box=_floats(best.box),
            end=float(passage.end),
            frame=int(best.frame),
            offset=float(best.seconds),
            leaves=bool(passage.leaves),
            track=[[int(frame), *_floats(box)] for frame, *box in passage.boxes],
            shots=[[int(s.frame), float(s.seconds), *_floats(s.box)] for s in passage.shots],
            flaw=shared_flaw(flaw_of(shot.crop) for shot in passage.shots),
            stretch=passage.stretch,
        )
        thumbnail = make_thumbnail(best.crop) if self._source.thumbnails else None
        return Entry(self._source, details, passage.vector, thumbnail)

    def add(self, entries: Sequence[Entry], advance: Callable[[Source], None]) -> None:
        """Store what is new, and lengthen stored tracks that go on. `advance` notes progress."""
        with self._writing(advance) as (source, added, changed):
            fits = fit(entries, self._others, source.erased, self._taken)
            for entry, found in zip(entries, fits, strict=True):
                entry = entry._replace(source=source)
                if found.erased:
                    continue
                if not found.stored:
                    added += self._unexpired(entry)
                    continue
                number = found.stored[-1].old
                if entry.details.track[-1][0] > max(self._reached, self._others[number][-1, 0]):
                    for old in self._store.entries([number]).values():  # unless it is erased since
                        changed[number] = lengthened(old._replace(source=source), entry)

    def replace(self, entries: Sequence[Entry], advance: Callable[[Source], None]) -> str | None:
        """Put these in place of all stored tracks, whose ids they take over, or return why not."""
        with self._transactions.reading():
            self._read_others()
            marks = self._store.sources([self._source.id])[self._source.id].erased
        lost = uncovered(self._others, fit(entries, self._others, marks, []))
        if lost and not self._options.replace:
            return (
                f"the new tracks would lose or shorten {len(lost):,} of its {len(self._others):,}"
            )
        self._others, self._read_up_to = {}, 0
        with self._writing(advance) as (source, added, changed):
            fits = fit(entries, self._others, source.erased, [])
            # A stored track that a new one joins to a forgotten one stays as it is.
            spared = {pair.old for found in fits if found.erased for pair in found.stored}
            heirs: dict[int, int] = {}
            pairs = [pair for found in fits if not found.erased for pair in found.stored]
            for pair in sorted(pairs, key=lambda pair: -pair.frames):
                if pair.new not in heirs and pair.old not in (*spared, *heirs.values()):
                    heirs[pair.new] = pair.old
            successors: dict[int, list[int]] = {n: [] for n in self._others if n not in spared}
            for row, (entry, found) in enumerate(zip(entries, fits, strict=True)):
                entry = entry._replace(source=source)
                if row in heirs:
                    entry.details.indexed = self._store.entries([heirs[row]])[
                        heirs[row]
                    ].details.indexed
                    changed[number := heirs[row]] = entry
                elif found.erased or any(pair.old in spared for pair in found.stored):
                    continue
                elif self._unexpired(entry):
                    added.append(entry)
                    number = self._store.settings.last_id + len(added)  # as `insert` will give it
                else:
                    continue
                for pair in found.stored:
                    successors.get(pair.old, []).append(number)
            carry_over(self._store, successors)
            dropped = [n for n in self._others if n not in changed and n not in spared]
            if dropped or changed:
                self._report.replaced += self._store.delete(dropped)
                note_erasure(self._store, "replace", len(dropped) + len(changed))
        return None

    @contextmanager
    def _writing(
        self, advance: Callable[[Source], None]
    ) -> Iterator[tuple[Source, list[Entry], dict[int, Entry]]]:
        """Yield the source as it is now, and places for new and for changed sightings."""
        store = self._store
        with self._transactions.writing() as settings:
            self._transactions.check_model(settings)
            sources = Sources(store, self._source.kind, self._options)
            source = store.sources([self._source.id])[self._source.id]
            sources.watch(source)
            source.names = source.names or self._source.names
            is_new = source.names is None
            self._source.names = names = sources.name(source, self._file, self._origin)
            if (
                is_new
                and self._origin.camera_from
                and (said := self._origin.described(self._options, names.camera))
            ):
                self._report.inferred[self._file.path] = said
            self._read_others()
            added: list[Entry] = []
            changed: dict[int, Entry] = {}
            yield source, added, changed
            assert source.tracked
            if source.content == self._source.content:  # else another run has a longer recording
                advance(source)
            ends = [entry.details.track[-1][0] for entry in (*added, *changed.values())]
            source.tracked.reached = max([source.tracked.reached, *ends])
            sources.save([source] if added else [])
            store.put(changed)
            store.insert(added)
            self._read_up_to = settings.last_id
        self._report.added += len(added)
        self._report.replaced += len(changed)

    def _read_others(self) -> None:
        """Another process may be indexing the same footage."""
        for chunk in chunks(self._store.of_source(self._source.id, after=self._read_up_to)):
            for number, entry in self._store.entries(chunk).items():
                self._others[number] = np.array(entry.details.track, float)
        still = set(self._store.of_source(self._source.id)) if self._others else set()
        self._others = {number: track for number, track in self._others.items() if number in still}

    def _unexpired(self, entry: Entry) -> list[Entry]:
        source, cutoff = entry.source, self._store.settings.cutoff
        entry.details.indexed = source.first_indexed(entry.details.start)
        if cutoff is None or entry.counted >= cutoff:
            return [entry]
        taken_from = self._origin.start_from if entry.names.given_start is None else GIVEN
        self._report.expired += 1
        self._report.too_old[self._file.path] = (
            too_old(entry.names.start, taken_from)
            if entry.time < cutoff
            else too_old(entry.counted, FIRST_INDEXED)
        )
        note_expired(source, entry)
        return []


def _floats(values: Sequence[float]) -> list[float]:
    return [float(value) for value in values]
