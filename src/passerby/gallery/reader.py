"""The half of `Gallery` that only looks: searching, selecting and reading sightings."""

import time
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.images import Pixels
from passerby.core.progress import log
from passerby.core.quality import Flaw
from passerby.core.times import Duration, Moment, as_datetime, seconds
from passerby.gallery import marking, matching
from passerby.gallery.arguments import Cameras, Ids, Sources, as_ids, as_query, as_scope
from passerby.gallery.finding import find_sources
from passerby.gallery.knowledge import Learner
from passerby.gallery.originals import whole_frame
from passerby.gallery.own_model import find_model
from passerby.gallery.records import (
    Found,
    LogEntry,
    Match,
    Scope,
    Sighting,
    checked_name,
    sighting_fields,
)
from passerby.gallery.transactions import Transactions
from passerby.retrieval.matching import Also, Knowledge, search
from passerby.retrieval.similarity import Floats
from passerby.runtime.embedder import Embedder, Images

MOST_MATCHES = 10_000


class GalleryReader:
    def __init__(
        self, location: StrPath, model: StrPath | Embedder | None = None, *, create: bool = True
    ) -> None:
        given = model if model is None or isinstance(model, Embedder) else Embedder(model)
        self.transactions = Transactions(location, given, create)
        self.embedder, self._store = self.transactions.embedder, self.transactions.store
        self.name = self._store.name
        self._learned = Learner(self._store, self.embedder.manifest)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the database. A `with` block does this at its end.

        Example:
            >>> gallery.close()
        """
        self.transactions.close()

    def __len__(self) -> int:
        with self.transactions.reading() as settings:
            cutoff = settings.cutoff
            if cutoff is not None and self._store.older_than(cutoff, 1):
                return len(self._store.select(Scope(cutoff=cutoff)))
            return settings.count

    def search(
        self,
        images: Images | None = None,
        top: int = 10,
        *,
        sighting: Ids = (),
        person: str | None = None,
        vectors: ArrayLike | None = None,
        reject: Ids = (),
        camera: Cameras = None,
        since: Moment | None = None,
        until: Moment | None = None,
        rerank: bool = False,
        expand: int = 0,
        query_camera: str | None = None,
        flaw: Flaw | None = None,
        all_confident: bool = False,
    ) -> list[Match]:
        """The sightings most like one person. A score is the mean cosine to all that show them.

        Args:
            images: Pictures of the person.
            top: How many matches to return.
            sighting: Ids of stored sightings of the person.
            person: The name of a saved person, whose marks add to `sighting` and `reject`.
            vectors: This model's vectors of the person.
            reject: Ids of other people. They are left out, and what is more like them than like
                the query is marked down.
            camera: Only these cameras.
            since: Only who was in view at or after this time.
            until: Only who was in view at or before this time.
            rerank: Re-rank by k-reciprocal neighbours.
            expand: Average the query with this many neighbours.
            query_camera: The camera that took the pictures. It is guessed if it is not named.
            flaw: The `flaw_of` the pictures behind `vectors`, so that no match is confident.
            all_confident: Also return the confident matches that rank past `top`.

        Returns:
            The matches, in order of `likeness`.

        Example:
            >>> gallery.search("query.jpg", top=3, since="2h")
        """
        if not 1 <= top <= MOST_MATCHES:
            raise PasserbyError(f"top is {top}: give a number from 1 to {MOST_MATCHES:,}.")
        own, rejected = as_ids(sighting), as_ids(reject)
        given, store = as_query(self.embedder, images, vectors, flaw), self._store
        with self.transactions.reading() as settings:
            if person is not None:
                marks = marking.named(store, person)
                own, rejected = [*marks.confirmed, *own], [*marks.rejected, *rejected]
            if given:
                self.transactions.check_model(settings)
            scope = as_scope(camera, since, until, settings.cutoff)
            same, others = (matching.stored_entries(store, ids).values() for ids in (own, rejected))
            who = matching.as_person(given, checked_name("camera", query_camera), same, others)
            among = matching.InScope(store, scope, same, {*own, *rejected})
            also: Also = "confident" if all_confident else None
            found = search(among, self._learned(), who, top, rerank, expand, also)
        self.transactions.note_search(len(found))
        return [
            Match(**sighting_fields(number, among.entries[number]), **judgement._asdict())
            for number, judgement in found.items()
        ]

    def find(
        self,
        *,
        sighting: Ids | None = None,
        person: str | None = None,
        source: Sources | None = None,
        label: str | None = None,
        camera: Cameras = None,
        since: Moment | None = None,
        until: Moment | None = None,
        older_than: Duration | None = None,
        like: Images | None = None,
        min_score: float | None = None,
    ) -> list[int]:
        """The sightings that meet every condition: a preview of `forget`.

        Args:
            sighting: Only these ids.
            person: Only the sightings confirmed for the person of this name.
            source: Files, or folders for everything below them.
            label: An exact label.
            camera: Only these cameras.
            since: Only who was in view at or after this time.
            until: Only who was in view at or before this time.
            older_than: Only what a retention period of this length would erase.
            like: Pictures, with any of which a sighting must be a confident match.
            min_score: With `like`, take every sighting with this raw score instead.

        Returns:
            Their ids, in order.

        Example:
            >>> gallery.find(camera="door", since="2027-01-31")
        """
        store = self._store
        if like is None and min_score is not None:
            raise PasserbyError("A minimum score needs a picture to compare with: give --like.")
        with self.transactions.reading() as settings:
            scope, sources = as_scope(camera, since, until, settings.cutoff), None
            if source is not None or label is not None:
                sources = [s.id for s in find_sources(store, source, checked_name("label", label))]
            found = set(store.select(scope, sources))
            if person is not None:
                found &= set(marking.named(store, person).confirmed)
            if older_than is not None:
                found -= set(store.select(Scope(cutoff=time.time() - seconds(older_than))))
            ids = sorted(found if sighting is None else found & set(as_ids(sighting)))
        return ids if like is None else self.find_like(like, ids, min_score).confident

    def find_like(
        self, images: Images, sighting: Ids | None = None, min_score: float | None = None
    ) -> Found:
        """Every sighting that is a confident or a possible match, by an exact scan.

        Args:
            images: Pictures of one person. A match with any of them counts.
            sighting: Only these ids.
            min_score: Count every sighting with this raw score as confident, and none as possible.

        Returns:
            The ids of the confident and of the possible matches.

        Example:
            >>> confident, possible = gallery.find_like("query.jpg")
        """
        given = as_query(self.embedder, images, None)
        for flaw in {flaw for _, flaw in given if flaw}:
            log.warning(f"A picture is {flaw}, so it matches nobody: give a clearer one.")
        with self.transactions.reading() as settings:
            self.transactions.check_model(settings)
            ids = self._store.select(Scope(cutoff=settings.cutoff))
            ids = ids if sighting is None else sorted(set(ids) & set(as_ids(sighting)))
            examples = [vector for vector, flaw in given if not flaw]
            found = matching.alike(self._store, self._judging(min_score), ids, examples, min_score)
        self.transactions.note_search(len(found.confident))
        return found

    def _judging(self, min_score: float | None) -> Knowledge:
        known = self._learned() if min_score is None else Knowledge(None, (), None)
        matching.check_judgeable(known, min_score)
        return known

    def vectors(self, sighting: Ids) -> Floats:
        """The model's raw vectors of stored sightings.

        Args:
            sighting: Their ids, which must all exist.

        Returns:
            An (N, D) array of unit vectors, in the order given.

        Example:
            >>> gallery.vectors(gallery.find(camera="door"))
        """
        ids = as_ids(sighting)
        with self.transactions.reading() as settings:
            entries = matching.stored_entries(self._store, ids)
        rows = np.array([entries[number].vector for number in ids], np.float32)
        return rows.reshape(len(ids), settings.dimensions)

    def browse(
        self, *, camera: Cameras = None, since: Moment | None = None, until: Moment | None = None
    ) -> list[int]:
        """The sightings in order of time.

        Args:
            camera: Only these cameras.
            since: Only who was in view at or after this time.
            until: Only who was in view at or before this time.

        Returns:
            Their ids, earliest first.

        Example:
            >>> gallery.get(gallery.browse(camera="door")[:20])
        """
        with self.transactions.reading() as settings:
            return self._store.by_time(as_scope(camera, since, until, settings.cutoff))

    def get(self, sighting: Ids) -> list[Sighting]:
        """Read sightings.

        Args:
            sighting: Their ids.

        Returns:
            Those that exist, in the order given.

        Example:
            >>> gallery.get(gallery.find(camera="door"))
        """
        ids = as_ids(sighting)
        with self.transactions.reading() as settings:
            entries = self._store.entries(ids, settings.cutoff)
        return [Sighting(**sighting_fields(n, entries[n])) for n in ids if n in entries]

    def link(self, sighting: Ids, min_score: float | None = None) -> list[list[Sighting]]:
        """Group sightings into people, where they match confidently. Two in one frame never join.

        Args:
            sighting: Their ids.
            min_score: Join groups whose mean raw score reaches this instead.

        Returns:
            Each person's sightings, in order of time.

        Example:
            >>> people = gallery.link(gallery.find(since="1d"))
        """
        from passerby.gallery.people import linked  # SciPy is slow to import

        with self.transactions.reading() as settings:
            if min_score is None:
                self.transactions.check_model(settings)
            entries = self._store.entries(as_ids(sighting), settings.cutoff)
            known = self._judging(min_score)
        return linked(entries, known, min_score)

    def frame(self, sighting: int) -> Pixels:
        """The whole frame or picture that a sighting came from, if its file still holds it.

        Args:
            sighting: Its id.

        Returns:
            An H×W×3 RGB array.

        Example:
            >>> Image.fromarray(gallery.frame(7)).save("frame.png")
        """
        with self.transactions.reading() as settings:
            [entry] = matching.stored_entries(self._store, as_ids(sighting)).values()
        return whole_frame(settings.secret, entry)

    def cameras(self) -> dict[str | None, int]:
        """Count each camera's sightings.

        Returns:
            The count for each camera's name, with None for sightings that have no camera.

        Example:
            >>> gallery.cameras()["door"]
        """
        with self.transactions.reading() as settings:
            counts = self._store.cameras(settings.cutoff)
        return dict(sorted(counts.items(), key=lambda item: item[0] or ""))

    @property
    def fingerprint(self) -> str:
        """The fingerprint of the model that made the stored vectors."""
        with self.transactions.reading() as settings:
            return settings.fingerprint

    @property
    def model_folder(self) -> Path | None:
        """Of the model that made the stored vectors, or None if it is not where it was."""
        with self.transactions.reading():
            return find_model(self._store)

    def log(self, last: int = 1000) -> list[LogEntry]:
        """Read the log of searches and erasures.

        Args:
            last: How many of the latest entries to return.

        Returns:
            The entries, oldest first. Each has a `time`, an `action` and a count of `sightings`.

        Example:
            >>> [(entry.time, entry.action) for entry in gallery.log(20)]
        """
        self.transactions.flush_log()
        with self.transactions.reading():
            rows = self._store.read_log()[-last:] if last > 0 else []
        return [LogEntry(as_datetime(moment), action, count) for moment, action, count in rows]
