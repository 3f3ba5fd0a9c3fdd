"""Which stored source a file is, and what meeting it again changes. For crops and footage alike."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from passerby.core.times import as_datetime
from passerby.gallery.content import Parts, Relation, has_stamp, holds
from passerby.gallery.corrections import amend, contradicts, refile
from passerby.gallery.erasure import drop_names
from passerby.gallery.keys import Keys, format1_digest
from passerby.gallery.origins import Origin
from passerby.gallery.records import Indexed, Options
from passerby.gallery.store import Store, encode
from passerby.gallery.stored import Kind, Names, Source, Stamp

MOST_KEYS = 16  # of a source without names; a forgotten key costs one more reading of the file
GIVEN = "as you gave it"
FIRST_INDEXED = "from when it was indexed before"

# Relates a file to a source from format 1, which has no hash, by what else is stored of it.
Recogniser = Callable[[Source], Relation]


class File(NamedTuple):
    path: str
    stamp: Stamp | None  # None for a picture in memory
    parts: Parts | None = None  # None while it is unread


class Sources:
    """The sources that one transaction meets. Changes to them are stored by `save`."""

    def __init__(self, store: Store, kind: Kind, options: Options) -> None:
        self._store, self._kind, self._options = store, kind, options
        self._keys = Keys(store.settings.secret)
        self._by_key: dict[int, list[Source]] = {}
        self._loaded: dict[int, Source] = {}
        self._other_kind: dict[int, Source] = {}
        self._met: dict[int, tuple[Source, bytes]] = {}  # each with how it was, by id()
        self._corrected: list[Source] = []

    def load(self, files: Iterable[File]) -> None:
        """Fetch whatever these files may be, in one go."""
        keys = [key for file in files for key in self._lookups(file)]
        for number, source in self._store.sources_by_key(keys).items():
            if number not in self._loaded and source.kind == self._kind:
                self._loaded[number] = source
                self._file_under(source, source.keys)
            elif source.kind != self._kind:
                self._other_kind |= dict.fromkeys(source.keys, source)

    def _file_under(self, source: Source, keys: Iterable[int]) -> None:
        for key in keys:
            filed = self._by_key.setdefault(key, [])
            filed += [source] * all(other is not source for other in filed)

    def _lookups(self, file: File) -> list[int]:
        keys = [self._keys.file(file.path, file.stamp)] if file.stamp else []
        if file.parts:
            keys += [self._keys.content(file.parts.content()), *self._format1_lookups(file)]
        return keys

    def _format1_lookups(self, file: File) -> list[int]:
        if not (file.stamp and self._store.settings.upgraded):
            return []
        return [
            self._keys.file(file.path, file.stamp[:2]),
            self._keys.format1_video(format1_digest(file.path)),
            self._keys.name(file.path),
            self._keys.stamp(file.stamp),
        ]

    def seen(self, file: File) -> Source | None:
        """The source that this file was when it was last read, if it is untouched since."""
        found = self._by_key.get(self._keys.file(file.path, file.stamp))
        return found[0] if found else None

    def of_other_kind(self, file: File) -> Source | None:
        """Footage that this picture is, or begins: a scene, or a folder of frames."""
        found = map(self._other_kind.get, self._lookups(file)[:2] if self._other_kind else ())
        return next(filter(None, found), None)

    def may_be_format1(self, file: File) -> bool:
        """Whether a source without a hash has this file's size, and its name or its time."""
        found = (
            source for key in self._format1_lookups(file) for source in self._by_key.get(key, [])
        )
        stamps = (s.names.files[s.names.path] for s in found if s.names and not s.content)
        return any(stamp and file.stamp and stamp[0] == file.stamp[0] for stamp in stamps)

    def identify(self, file: File, recognise: Recogniser) -> tuple[Source, Relation]:
        """A source that is new has no id yet, and its relation is OTHER."""
        if source := self.seen(file):
            return source, Relation.SAME
        assert file.parts
        content = file.parts.content()
        related = [
            (file.parts.relation(source.content), source)
            for source in self._by_key.get(self._keys.content(content), [])
            if source.content
        ]
        untouched, *_ = lookups = self._format1_lookups(file) or [0]
        for source in {s.id: s for key in lookups for s in self._by_key.get(key, [])}.values():
            if not source.content:
                known = untouched in source.keys
                related.append((Relation.SAME if known else recognise(source), source))
        related = [(relation, source) for relation, source in related if relation < Relation.OTHER]
        related.sort(key=lambda r: (not (r[1].names and file.path in r[1].names.files), r[0]))
        for relation, source in related:
            if not self._is_twin(source, file):
                return source, relation
        marks = [mark for _, source in related for mark in source.erased]
        return Source(0, self._kind, erased=list(dict.fromkeys(marks))), Relation.OTHER

    def _is_twin(self, source: Source, file: File) -> bool:
        """A copy that the user gives another camera, label or time is a source of its own."""
        names = source.names
        if not names or file.path in names.files or not contradicts(names, self._options):
            return False
        return any(path != file.path and self._is_there(source, path) for path in names.files)

    def _is_there(self, source: Source, path: str) -> bool:
        assert source.names
        return has_stamp(path, source.names.files[path]) or holds(
            self._store.settings.secret, source.kind, source.content, path
        )

    def meet(self, source: Source, file: File, relation: Relation, report: Indexed) -> bool:
        """Note where the source is now, and what the caller says. True if that corrects it."""
        self.watch(source)
        if file.parts and self.seen(file) is not source and (file.stamp or not source.id):
            self._note_file(source, file, relation, report)
        if self._options.restore:
            source.erased = []
            if source.expired:
                source.expired.counted = source.expired.indexed = float("inf")
        if source.names and contradicts(source.names, self._options):
            return self._amend(source, self._options, report)
        if source.expired and self._options.time is not None:
            source.expired.count_from(self._options.time)
        return False

    def reinfer(self, source: Source, start: float, report: Indexed) -> bool:
        """Correct the start of a source for which the user gave none."""
        names = source.names
        if corrected := bool(names and self._amend(source, Options(time=start), report)):
            assert names
            names.inferred_start, names.given_start = start, None
        return corrected

    def _amend(self, source: Source, options: Options, report: Indexed) -> bool:
        if not amend(self._store, source, options):
            assert source.names and options.time is not None
            report.expired += 1
            report.too_old[source.names.path] = too_old(options.time, GIVEN)
            return False
        self._corrected.append(source)
        return True

    def _note_file(self, source: Source, file: File, relation: Relation, report: Indexed) -> None:
        assert file.parts
        if names := source.names:
            files = names.files
            if relation != Relation.SAME:
                files.clear()
            while files and names.path != file.path and not self._is_there(source, names.path):
                del files[names.path]
            if files and file.path not in files:
                report.copies[file.path] = names.path
            files[file.path] = file.stamp
        kept = source.keys[-MOST_KEYS:] if source.content and relation == Relation.SAME else []
        source.content = file.parts.content()
        keys = [self._keys.file(file.path, file.stamp), self._keys.content(source.content)]
        source.keys = list(dict.fromkeys([*kept, *keys]))
        self._file_under(source, keys)

    def watch(self, source: Source) -> None:
        """Have `save` store this source if it changes from now on."""
        if id(source) not in self._met:
            self._met[id(source)] = source, encode(source)

    def name(self, source: Source, file: File, origin: Origin) -> Names:
        """Give names to a source that is about to have a sighting."""
        if source.names is None:
            options, camera = self._options, origin.camera
            given = options.camera or self._renames.get(camera or "")
            files = {file.path: file.stamp}
            source.names = Names(files, camera, origin.start, given, options.label, options.time)
        return source.names

    @cached_property
    def _renames(self) -> dict[str, str]:
        return self._store.renames()

    def changed(self) -> list[Source]:
        return [source for source, before in self._met.values() if encode(source) != before]

    def save(self, gaining: Collection[Source] = ()) -> None:
        """Names are stored only for a source that has a sighting, or is `gaining` one."""
        changed, filled = self.changed(), {id(source) for source in gaining}
        occupied = self._store.occupied([source.id for source in changed if source.id])
        for source in changed:
            if source.names and (source.id in occupied or id(source) in filled):
                source.keys = self._keys.of(source)
            elif source.names:
                drop_names(self._keys, source)
        self._store.put_sources(changed)
        refile(self._store, self._corrected)
        self._met, self._corrected = {}, []


def too_old(moment: float, taken_from: str) -> str:
    return f"its time is {as_datetime(moment):%Y-%m-%d %H:%M:%S} ({taken_from})"
