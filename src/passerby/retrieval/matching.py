"""One search, for a folder and for a gallery alike: shortlist, rank, then judge."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from passerby.core.manifest import Manifest
from passerby.core.quality import Flaw, doubt
from passerby.retrieval.blas import one_blas_thread
from passerby.retrieval.calibration import PairThresholds, pair_thresholds
from passerby.retrieval.confidence import POSSIBLE, UNKNOWN_CAMERA, Seen, least_needed, margins
from passerby.retrieval.shortlist import SHORTLIST, rank
from passerby.retrieval.similarity import Floats, Indices, best
from passerby.retrieval.site import Camera, Site, learn_site

CANDIDATES = 100  # at least; an index orders them only roughly as the site does
RIVALS = 100

Also = Literal["confident", "possible"] | None


class Person(NamedTuple):
    """Who is searched for."""

    vector: Floats  # the mean of their raw vectors
    camera: Camera = None
    flaw: Flaw | None = None
    others: Floats | None = None  # raw vectors of people who are known to be someone else


class Judgement(NamedTuple):
    score: float
    likeness: float
    threshold: float | None
    confident: bool
    possible: bool
    doubt: str | None


class Knowledge(NamedTuple):
    """What matches are judged by: the site or, if it shows too few people, the model."""

    site: Site | None
    sampled: Collection[int]  # the ids that the site was learned from, or that were unfit for it
    thresholds: PairThresholds | None

    def likeness(self, person: Floats, vectors: Floats) -> Floats:
        if self.site is None:
            return vectors @ person.T
        return self.site.ranking(vectors) @ self.site.ranking(person).T


def learn(
    vectors: Floats,
    cameras: Sequence[Camera],
    sampled: Sequence[int],
    total: int,
    manifest: Manifest | None,
) -> Knowledge:
    """From those of the `sampled` sightings that show enough, and from their model."""
    calibration, share = manifest.calibration if manifest else None, len(sampled) / max(total, 1)
    site = learn_site(vectors, cameras, calibration, share)
    return Knowledge(site, set(sampled), pair_thresholds(manifest) if manifest else None)


class Searchable(ABC):
    """Sightings, known by their ids."""

    @abstractmethod
    def nearest(self, probe: Floats, count: int) -> tuple[list[int], Floats]:
        """At least the `count` with the highest products with the probe, and their raw vectors."""

    @abstractmethod
    def cameras(self, ids: Sequence[int]) -> list[Camera]: ...

    @abstractmethod
    def doubts(self, ids: Sequence[int]) -> list[str | None]:
        """For each, why it cannot be a confident match whatever its score."""


@one_blas_thread()
def search(
    among: Searchable,
    known: Knowledge,
    person: Person,
    top: int,
    rerank: bool = False,
    expand: int = 0,
    also: Also = None,
) -> dict[int, Judgement]:
    """The `top` matches by id, best first, and then all others that are at least `also`."""
    probe = known.site.ranking.probe(person.vector) if known.site else person.vector
    refined = rerank or expand or person.others is not None or also
    count = max(4 * top, SHORTLIST if refined else CANDIDATES)
    while True:
        ids, vectors = among.nearest(probe, count)
        if not ids:
            return {}
        shortlist = _Shortlist(among, known, person, ids, vectors)
        rows = shortlist.top(top, rerank, expand)
        if also is None:
            return shortlist.judge(rows)
        order = best(shortlist.likeness, len(ids))
        rest = order[~np.isin(order, rows)]
        lowest = 0 if also == "confident" else -shortlist.slack
        rest = rest[shortlist.best_margins(rest) >= lowest]
        passing = rest[shortlist.margins(rest) >= lowest]
        if len(ids) < count or not np.isin(passing, order[len(ids) // 2 :]).any():
            more = shortlist.judge(passing).items()
            return shortlist.judge(rows) | {n: j for n, j in more if j.confident or j.possible}
        count *= 4


class _Shortlist:
    def __init__(
        self, among: Searchable, known: Knowledge, person: Person, ids: list[int], vectors: Floats
    ) -> None:
        self._among, self._known, self._person = among, known, person
        self._ids, self._vectors = np.array(ids), vectors
        site, pair = known.site, known.thresholds
        self._query = site.ranking(person.vector) if site else person.vector
        self._ranked = site.ranking(vectors) if site else vectors
        self.likeness = self._ranked @ self._query
        self._penalty = np.zeros(len(ids), np.float32)
        if person.others is not None:
            rival = known.likeness(person.others, vectors).max(axis=1)
            self._penalty = np.maximum(rival - self.likeness, 0)
            self.likeness -= self._penalty
        # How far a possible match may fall short of its threshold.
        self.slack = POSSIBLE * site.spread if site else pair.same - pair.different if pair else 0
        self._surcharge = 0.0
        if site and person.camera not in site.familiar:
            self._surcharge = UNKNOWN_CAMERA * site.spread
        self.slack += self._surcharge  # so that no fewer are possible

    def top(self, count: int, rerank: bool, expand: int) -> Indices:
        return rank(self._query, self._ranked, self.likeness, count, rerank, expand)

    def best_margins(self, rows: Indices) -> Floats:
        """Never below `margins`, and far cheaper."""
        if (site := self._known.site) is None:
            return self.margins(rows)
        scores = site.judging(self._vectors[rows]) @ site.judging(self._person.vector)
        return scores - np.float32(least_needed(site) + self._surcharge)

    def margins(self, rows: Indices) -> Floats:
        site, sampled, pair = self._known
        if site is None or not len(rows):
            return self.likeness[rows] - np.float32(pair.same if pair else np.inf)
        nearest = best(self.likeness, RIVALS)
        unsampled = nearest[[number not in sampled for number in self._ids[nearest].tolist()]]
        both = np.concatenate([rows, unsampled])
        cameras = [self._person.camera, *self._among.cameras(self._ids[both].tolist())]
        vectors = np.concatenate([self._person.vector[None], self._vectors[both]])
        seen = Seen(site.judging(vectors), site.number(cameras, vectors))
        query, candidates, rivals = map(
            seen.at, np.split(np.arange(len(vectors)), [1, 1 + len(rows)])
        )
        return margins(site, query, candidates, rivals) - self._penalty[rows] - self._surcharge

    def judge(self, rows: Indices) -> dict[int, Judgement]:
        ids, flaw = self._ids[rows].tolist(), self._person.flaw
        doubts = [doubt(flaw, None) or reason for reason in self._among.doubts(ids)]
        scores = self._vectors[rows] @ self._person.vector
        columns = scores.tolist(), self.likeness[rows].tolist(), self.margins(rows).tolist()
        return {
            number: Judgement(
                round(min(score, 1.0), 6),
                round(min(likeness, 1.0), 6),
                round(likeness - margin, 4) if margin > -np.inf else None,
                confident=margin >= 0 and not reason,
                possible=-self.slack <= margin < 0 and not reason,
                doubt=reason,
            )
            for number, reason, score, likeness, margin in zip(ids, doubts, *columns, strict=True)
        }
