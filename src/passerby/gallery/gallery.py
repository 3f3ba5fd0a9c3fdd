"""The public face of a stored gallery."""

import os
import time as clock
from collections.abc import Iterable, Sequence, Sized
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.images import ImageLike, Pixels
from passerby.core.manifest import BUNDLED, bundled_name, read_manifest
from passerby.core.times import Duration, Moment, as_datetime, seconds, timestamp
from passerby.gallery.arguments import (
    Cameras,
    Ids,
    Sources,
    as_ids,
    as_options,
    as_scope,
    linked_files,
    source_names,
    with_folders_opened,
)
from passerby.gallery.crops import commit, index_crops
from passerby.gallery.matching import alike, best_scores, stored_vectors
from passerby.gallery.records import (
    Box,
    Entry,
    Indexed,
    LogEntry,
    Match,
    Sighting,
    checked_name,
    is_storable,
    sighting_fields,
)
from passerby.gallery.reindexing import reindex
from passerby.gallery.transactions import Settings, Transactions
from passerby.retrieval.calibration import gallery_threshold
from passerby.retrieval.similarity import Floats, unit_vectors
from passerby.runtime.embedder import Embedder, Images, as_many

if TYPE_CHECKING:
    from passerby.video.detections import GivenBoxes

MOST_MATCHES = 10_000


class Gallery:
    """Sightings in a SQLite file or at a postgresql:// URL. Safe across threads and processes."""

    def __init__(
        self, location: StrPath, model: StrPath | Embedder | None = None, *, create: bool = True
    ) -> None:
        self.embedder = model if isinstance(model, Embedder) else Embedder(model)
        self.transactions = Transactions(location, self.embedder, create)
        self._store = self.transactions.store
        self.name = self._store.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.transactions.close()

    def __len__(self) -> int:
        with self.transactions.reading() as settings:
            return int(settings["count"])

    def add(
        self,
        images: Images,
        *,
        camera: str | None = None,
        label: str | None = None,
        time: Moment | None = None,
        thumbnails: bool = True,
    ) -> Indexed:
        """Add crops: files, folders, PIL images or arrays. Adding one again changes nothing."""
        options = as_options(camera, label, time, thumbnails)
        many = as_many(images)
        pictures: Iterable[ImageLike] = (
            picture for image in many for picture in with_folders_opened(image)
        )
        if isinstance(many, Sized):
            pictures = list(pictures)
        return index_crops(
            self.transactions,
            pictures,
            len(pictures) if isinstance(pictures, Sized) else 0,
            options,
        )

    def add_video(
        self,
        path: StrPath,
        detections: "GivenBoxes" = None,
        *,
        camera: str | None = None,
        label: str | None = None,
        time: Moment | None = None,
        fps: float | None = None,
        thumbnails: bool = True,
    ) -> Indexed:
        """Add a sighting for each track in a video, or in a folder of frames taken at `fps`.

        `detections` is a MOT file or a `Detector`. `time` is when the footage starts.
        """
        from passerby.gallery.videos import index_video  # PyAV and SciPy are slow to import

        options = as_options(camera, label, time, thumbnails)
        return index_video(self.transactions, Path(path), detections, fps, options)

    def add_vectors(
        self,
        vectors: ArrayLike,
        sources: Sequence[str],
        *,
        fingerprint: str,
        camera: str | None = None,
        label: str | None = None,
        times: Sequence[Moment] | None = None,
        boxes: Sequence[Box] | None = None,
    ) -> Indexed:
        """Add vectors that the model with this `fingerprint` made. Each source holds one."""
        unit = unit_vectors(vectors)
        if fingerprint != self.fingerprint:
            raise PasserbyError(
                f"These vectors are from another model than {self.name}'s, whose fingerprint "
                f"is {self.fingerprint}: embed with the gallery's model."
            )
        self._check_length(unit)
        if any(
            column is not None and len(column) != len(unit) for column in (sources, times, boxes)
        ):
            raise PasserbyError(f"sources, times and boxes must each have {len(unit)} entries.")
        if not all(is_storable(str(source)) for source in sources):
            raise PasserbyError("A source must be valid Unicode, without NUL.")
        camera, label, now = (
            checked_name("camera", camera),
            checked_name("label", label),
            clock.time(),
        )
        entries = [
            Entry(
                str(source),
                camera,
                label,
                now if times is None else timestamp(times[row]),
                {} if boxes is None else {"box": [float(value) for value in boxes[row]]},
                unit[row],
                None,
            )
            for row, source in enumerate(sources)
        ]
        report = Indexed()
        commit(self.transactions, entries, report)
        return report

    def search(
        self,
        images: Images | None = None,
        top: int = 10,
        *,
        sighting: Ids = (),
        vectors: ArrayLike | None = None,
        reject: Ids = (),
        camera: Cameras = None,
        since: Moment | None = None,
        until: Moment | None = None,
        rerank: bool = False,
        expand: int = 0,
    ) -> list[Match]:
        """The sightings most like one person, best first.

        The person is given by any mix of pictures, stored sightings and this model's vectors, and
        a score is the mean cosine to those. Sightings in `reject` show other people: they are left
        out, and what is more like them than like the query is marked down.
        """
        if not 1 <= top <= MOST_MATCHES:
            raise PasserbyError(f"top is {top}: give a number from 1 to {MOST_MATCHES:,}.")
        own, rejected = as_ids(sighting), as_ids(reject)
        given = self._embed_query(images, vectors)
        with self.transactions.reading() as settings:
            if given:
                self.transactions.check_model(settings)
            scope = as_scope(camera, since, until, self.transactions.cutoff(settings))
            ranked = best_scores(self._store, given, own, rejected, scope, top, rerank, expand)
            entries = self._store.entries(list(ranked))
            threshold = self._threshold(settings)
        self.transactions.note_search(len(ranked))
        return [
            Match(
                **sighting_fields(number, entries[number]),
                score=round(score, 6),
                threshold=threshold,
                confident=threshold is not None and score >= threshold,
            )
            for number, score in ranked.items()
        ]

    def find(
        self,
        *,
        sighting: Ids | None = None,
        source: Sources | None = None,
        label: str | None = None,
        camera: Cameras = None,
        since: Moment | None = None,
        until: Moment | None = None,
        older_than: Duration | None = None,
        like: Images | None = None,
        min_score: float | None = None,
    ) -> list[int]:
        """The ids of the sightings that meet every condition: a preview of `forget`.

        `source` may be a folder. `like` keeps what scores `min_score` or more against any of the
        pictures, by default the model's threshold for one pair.
        """
        examples = self._embed_query(like, None)
        if like is None and min_score is not None:
            raise PasserbyError("A minimum score needs a picture to compare with: give --like.")
        with self.transactions.reading() as settings:
            scope = as_scope(camera, since, until, self.transactions.cutoff(settings))
            if older_than is not None:
                limit = clock.time() - seconds(older_than)
                scope = scope._replace(
                    until=limit if scope.until is None else min(limit, scope.until)
                )
            label = checked_name("label", label)
            if not isinstance(source, str | os.PathLike | None):
                source = list(source)
            found = {
                i for name in source_names(source) for i in self._store.select(scope, label, name)
            }
            if linked := self._store.of_sources(linked_files(source)):
                found |= {number for number, _ in linked} & set(self._store.select(scope, label))
            ids = sorted(found if sighting is None else found & set(as_ids(sighting)))
            if like is None:
                return ids
            self.transactions.check_model(settings)
            ids = alike(self._store, ids, examples, self._pair_threshold(min_score))
        self.transactions.note_search(len(ids))
        return ids

    def forget(self, sighting: Ids | None = None, **conditions: Any) -> int:
        """Erase for good what `find` selects with the same arguments, and return how many."""
        if any(value is not None for value in conditions.values()):
            ids = self.find(sighting=sighting, **conditions)
        elif sighting is not None:
            ids = as_ids(sighting)
        else:
            raise PasserbyError(
                "Say what to forget: sighting, source, label, camera, age or likeness."
            )
        with self.transactions.writing():
            return self.transactions.erase(ids, "forget")

    def get(self, sighting: Ids) -> list[Sighting]:
        """Those of the sightings that exist, in the order given."""
        ids = as_ids(sighting)
        with self.transactions.reading():
            entries = self._store.entries(ids)
        return [
            Sighting(**sighting_fields(number, entries[number]))
            for number in ids
            if number in entries
        ]

    def link(self, sighting: Ids, min_score: float | None = None) -> list[list[Sighting]]:
        """Group sightings into people, each in order of time. Two in one frame never join."""
        from passerby.retrieval.linking import Span, link

        with self.transactions.reading() as settings:
            if min_score is None:
                self.transactions.check_model(settings)
            found = sorted(
                self._store.entries(as_ids(sighting)).items(), key=lambda e: (e[1].time, e[0])
            )
        sightings = [Sighting(**sighting_fields(number, entry)) for number, entry in found]
        spans = [
            Span(s.source, int(s.track[0][0]), int(s.track[-1][0])) if s.track else None
            for s in sightings
        ]
        vectors = np.array([entry.vector for _, entry in found])
        numbers = link(vectors, spans, self._pair_threshold(min_score), adaptive=min_score is None)
        people: dict[int, list[Sighting]] = {}
        for number, member in zip(numbers, sightings, strict=True):
            people.setdefault(number, []).append(member)
        return list(people.values())

    def frame(self, sighting: int) -> Pixels:
        """The whole frame or picture that a sighting came from, if its file is unchanged."""
        from passerby.gallery.videos import whole_frame

        with self.transactions.reading():
            stored_vectors(self._store, as_ids(sighting))
            entry = self._store.entries([sighting])[sighting]
        return whole_frame(entry)

    def cameras(self) -> dict[str | None, int]:
        """How many sightings each camera has."""
        with self.transactions.reading():
            rows = self._store.query(
                f"SELECT camera, count(*) FROM {self._store.NAMES} GROUP BY camera"
            )
        return dict(sorted(rows, key=lambda row: row[0] or ""))

    @property
    def fingerprint(self) -> str:
        """Of the model that made the stored vectors."""
        with self.transactions.reading() as settings:
            return str(settings["fingerprint"])

    @property
    def retention(self) -> timedelta | None:
        """Sightings older than this are erased whenever the gallery is opened or used."""
        with self.transactions.reading() as settings:
            return timedelta(seconds=settings["retention"]) if settings["retention"] else None

    @retention.setter
    def retention(self, period: Duration | None) -> None:
        with self.transactions.writing():
            self._store.set(retention=None if period is None else seconds(period))

    def log(self, last: int = 1000) -> list[LogEntry]:
        """When searches and erasures happened, oldest first, and how many sightings each met."""
        self.transactions.flush_log()
        with self.transactions.reading():
            rows = self._store.query(
                "SELECT * FROM passerby_log ORDER BY time DESC LIMIT ?", [last]
            )
        return [
            LogEntry(as_datetime(moment), action, count) for moment, action, count in rows[::-1]
        ]

    def reindex(self) -> int:
        """Embed every sighting again with this object's model, which becomes the gallery's."""
        return reindex(self.transactions)

    def _embed_query(self, images: Images | None, vectors: ArrayLike | None) -> list[Floats]:
        examples = [] if images is None else list(self.embedder.embed(images))
        if vectors is not None:
            examples += list(self._check_length(unit_vectors(np.atleast_2d(np.asarray(vectors)))))
        return examples

    def _check_length(self, vectors: Floats) -> Floats:
        if vectors.shape[1] != self.embedder.dimensions:
            raise PasserbyError(
                f"These vectors have {vectors.shape[1]} values, and the model's have "
                f"{self.embedder.dimensions}: embed with the gallery's model."
            )
        return vectors

    def _threshold(self, settings: Settings) -> float | None:
        manifest = self.embedder.manifest
        if manifest.fingerprint != settings["fingerprint"]:  # a search by sighting needs no model
            if (name := bundled_name(settings["fingerprint"])) is None:
                return None
            manifest = read_manifest(BUNDLED / name)
        if manifest.calibration is None:
            return None
        return gallery_threshold(manifest.calibration, settings["count"])

    def _pair_threshold(self, given: float | None) -> float:
        if given is not None:
            if not -1 <= given <= 1:
                raise PasserbyError(f"The minimum score is {given}: give a cosine, from -1 to 1.")
            return given
        if self.embedder.manifest.calibration is None:
            raise PasserbyError("The model has no threshold: give --min-score, or calibrate it.")
        return self.embedder.manifest.calibration.threshold
