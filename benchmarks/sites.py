"""What a gallery gains by learning its cameras, and how often its confident matches are right."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from passerby import Embedder, evaluate
from passerby.core.manifest import Manifest
from passerby.datasets import read_dataset
from passerby.retrieval.in_memory import InMemory
from passerby.retrieval.matching import Person, search
from passerby.retrieval.people import link_people
from passerby.retrieval.similarity import Floats, Indices

QUERIES = 100  # in each trial
TRIALS = 6


class Labelled(NamedTuple):
    vectors: Floats
    people: Indices
    cameras: Indices

    def at(self, rows: np.ndarray) -> "Labelled":
        return Labelled(*(column[rows] for column in self))

    def searchable(self) -> InMemory:
        return InMemory(self.vectors, self.cameras.astype(str).tolist())


def labelled(data: Path, embedder: Embedder) -> Labelled:
    """Every picture of the data's test people, or of everyone if it has no split."""
    dataset = read_dataset(data, 1)
    wanted = {crop.person for crop in dataset.query}
    crops = [c for c in dict.fromkeys(dataset.query + dataset.gallery) if c.person in wanted]
    labels = ([crop.person for crop in crops], [str(crop.camera) for crop in crops])
    codes = (np.unique(column, return_inverse=True)[1] for column in labels)
    return Labelled(embedder.embed([crop.path for crop in crops]), *codes)


def thinned(site: Labelled, seed: int) -> Labelled:
    """One picture of a person in each camera."""
    site = site.at(np.random.default_rng(seed).permutation(len(site.people)))
    return site.at(np.unique(np.c_[site.people, site.cameras], axis=0, return_index=True)[1])


def mean_ap(queries: Labelled, gallery: Labelled, cameras: bool = True) -> np.ndarray:
    """With plain vectors, and as a gallery."""
    labels = {"query_ids": queries.people, "gallery_ids": gallery.people}
    if cameras:
        labels |= {"query_cameras": queries.cameras, "gallery_cameras": gallery.cameras}
    scores = (
        evaluate(queries.vectors, gallery.vectors, as_gallery=g, **labels) for g in (False, True)
    )
    return 100 * np.array([score.map for score in scores])


def small_galleries(site: Labelled, size: int) -> np.ndarray:
    """The queries are the other pictures of the people in a random gallery."""
    random, scores = np.random.default_rng(0), []
    for _ in range(4 * TRIALS):
        chosen, rest = np.split(random.permutation(len(site.people)), [size])
        queries = site.at(rest[np.isin(site.people[rest], site.people[chosen])][:QUERIES])
        gallery = site.at(chosen)
        learned = gallery.searchable().learn(None).site
        mapped = (learned.ranking(s.vectors) if learned else s.vectors for s in (queries, gallery))
        labels = {"query_ids": queries.people, "gallery_ids": gallery.people}
        scores.append(
            [evaluate(*v, **labels).map for v in ((queries.vectors, gallery.vectors), mapped)]
        )
    return 100 * np.mean(scores, axis=0)


def searches(site: Labelled, seed: int, stored: bool, manifest: Manifest) -> Iterator[list[int]]:
    """One camera is searched, and half of the people are absent from it.

    A query that is not `stored` has no camera, and shows someone whom only that camera has seen.
    """
    random, searched = np.random.default_rng(seed), seed % (site.cameras.max() + 1)
    present, asked = (random.random((2, site.people.max() + 1)) < [[0.5], [0.3]])[:, site.people]
    inside = site.cameras == searched
    gallery = site.at(np.where(inside, present, stored | ~asked))
    known, camera = gallery.searchable().learn(manifest), site.at(inside & present)
    # Ids here are rows of the one camera, so which of them were sampled is counted anew.
    rows = np.flatnonzero(gallery.cameras == searched)
    known = known._replace(sampled={n for n, row in enumerate(rows) if row in known.sampled})
    among = camera.searchable()
    for row in random.permutation(np.flatnonzero(~inside & (stored | asked)))[:QUERIES]:
        person = Person(site.vectors[row], str(site.cameras[row]) if stored else None)
        found, own = (
            search(among, known, person, 1, also="possible"),
            camera.people == site.people[row],
        )
        sure = own[[n for n, match in found.items() if match.confident]]
        offered = own[[n for n, match in found.items() if match.confident or match.possible]]
        yield [sure.sum(), len(sure), sure.any(), offered.any(), own.any()]


def links(site: Labelled, manifest: Manifest) -> np.ndarray:
    """Pairs that are joined rightly and that are joined; across cameras, the same and the true."""
    known, count = site.searchable().learn(manifest), len(site.people)
    groups = link_people(known, site.vectors, site.cameras.astype(str).tolist(), [None] * count)
    joined, true, near = (
        labels[:, None] == labels for labels in (groups, site.people, site.cameras)
    )
    np.fill_diagonal(joined, False)
    return np.array(
        [
            p.sum()
            for p in (joined & true, joined, joined & true & ~near, joined & ~near, true & ~near)
        ]
    )


def report(site: Labelled, manifest: Manifest) -> None:
    print("  mAP, plain and as a gallery: {:.1f}, {:.1f}".format(*mean_ap(site, site)))
    for size in (5, 20, 100):
        print("  {} sightings: {:.1f}, {:.1f}".format(size, *small_galleries(site, size)))
    versions = {"all": [site] * TRIALS, "one each": [thinned(site, s) for s in range(2 * TRIALS)]}
    for name, sites in versions.items():
        for stored in (True, False):
            rows = [row for n, s in enumerate(sites) for row in searches(s, n, stored, manifest)]
            right, sure, found, offered, present = np.sum(rows, axis=0)
            print(
                f"  {name}, {'stored' if stored else 'new'} queries: {right / max(sure, 1):.0%} of "
                f"{sure:,} confident matches right, finding {found / present:.0%} of those "
                f"present; {offered / present:.0%} with the possible ones"
            )
        counts = sum(links(s, manifest) for s in sites[: 1 if name == "all" else TRIALS])
        right, joined, right_across, across, true = counts
        print(
            f"  {name}, link: {right / max(joined, 1):.0%} of pairs right; across cameras "
            f"{right_across / max(across, 1):.0%}, finding {right_across / true:.0%}"
        )


def main(*data: Path, model: str = "default") -> None:
    """Each picture is a query against the others. "one each" is one of a person in each camera."""
    embedder = Embedder(model)
    for path in data:
        print(path.name)
        report(labelled(path, embedder), embedder.manifest)
