"""Linking sightings into people, by the judgement that a search uses and by time and place."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from passerby.retrieval.blas import one_blas_thread
from passerby.retrieval.confidence import Seen, least_needed, margins
from passerby.retrieval.linking import KNOWN_STRANGERS, Span, link, together
from passerby.retrieval.matching import Knowledge
from passerby.retrieval.pairing import group_means
from passerby.retrieval.similarity import Floats, Indices, best, similarity_rows
from passerby.retrieval.site import Camera, Site

# In deviations above strangers' scores.
BEYOND_DOUBT = 6.0, 8.0  # one camera's sightings join unjudged; people in one frame say where
RESUMED = 3.5  # for a track that begins where another was lost, as few others could have
GROUP_ALLOWANCE = 1.0  # the most that large groups may fall short, as their means are steadier
WITHIN_CAMERA = 3.0  # more, as strangers there also share light and background

CANDIDATES, RIVALS = 4, 20  # of each group's nearest, in each round
LONGEST_GAP = 5.0  # seconds that a track may have been lost for
REACH, SPEED = 0.5, 0.5  # in the person's heights: at once, and for each second

Pair = tuple[int, int]


class Place(NamedTuple):
    seconds: float
    box: Sequence[float]  # left, top, width, height


class Track(NamedTuple):
    span: Span
    start: Place
    lost: Place | None  # None if it ends at the frame's edge


@one_blas_thread()
def link_people(
    known: Knowledge, vectors: Floats, cameras: Sequence[Camera], tracks: Sequence[Track | None]
) -> Indices:
    """A person number from 0 for each sighting."""
    spans = [track.span if track else None for track in tracks]
    strangers, site = together(spans), known.site
    if site is None:
        assert known.thresholds
        groups = np.array(link(vectors, spans, known.thresholds.same, adaptive=True)) - 1
        return _joined(groups, _resumed(vectors, tracks, sum(known.thresholds) / 2), strangers)
    seen, ranked = Seen(site.judging(vectors), site.number(cameras, vectors)), site.ranking(vectors)
    groups = _beyond_doubt(site, seen, spans, strangers)
    resumed = _resumed(seen.vectors, tracks, site.middle + RESUMED * site.spread)
    groups = _joined(groups, resumed, strangers)
    # Within cameras first, as a group's mean is a better guide across them than any one picture.
    asked = np.ones(len(vectors), bool)
    while asked.any():
        pairs = _confident(site, seen, ranked, groups, asked, across=False)
        before, groups = groups, _joined(groups, pairs, strangers, chains=False)
        asked = np.bincount(groups)[groups] > np.bincount(before)[before]
    pairs = _confident(site, seen, ranked, groups, ~asked, across=True)
    # A person takes one group from each camera, or chains of look-alikes would join crowds.
    first = np.unique(groups, return_index=True)[1]
    return _joined(groups, pairs, strangers, homes=seen.cameras[first])


def _beyond_doubt(
    site: Site, seen: Seen, spans: Sequence[Span | None], strangers: list[Pair]
) -> Indices:
    lowest, certain = (site.middle + level * site.spread + site.crowding for level in BEYOND_DOUBT)
    if len(strangers) >= KNOWN_STRANGERS:
        highest = max(float(seen.vectors[a] @ seen.vectors[b]) for a, b in strangers)
        certain = min(max(highest, lowest), certain)
    groups = np.zeros(len(spans), np.intp)
    for own in (np.flatnonzero(seen.cameras == camera) for camera in np.unique(seen.cameras)):
        found = link(
            seen.vectors[own], [spans[row] for row in own.tolist()], certain, adaptive=True
        )
        groups[own] = groups.max() + np.array(found)
    return groups - 1


def _resumed(vectors: Floats, tracks: Sequence[Track | None], threshold: float) -> list[Pair]:
    """Each lost track with the most similar one that soon begins near it, surest first."""
    starts = sorted((t.span.source, t.start.seconds, row, t) for row, t in enumerate(tracks) if t)
    times, found = [start[:2] for start in starts], []
    for source, _, row, track in starts:
        if lost := track.lost:
            first = bisect_right(times, (source, lost.seconds))
            soon = starts[first : bisect_left(times, (source, lost.seconds + LONGEST_GAP))]
            near = [other for *_, other, later in soon if _reachable(lost, later.start)]
            options = [(float(vectors[row] @ vectors[other]), row, other) for other in near]
            found += sorted(options)[-1:]
    return [(a, b) for score, a, b in sorted(found, reverse=True) if score >= threshold]


def _reachable(lost: Place, found: Place) -> bool:
    a, b = np.array(lost.box), np.array(found.box)
    distance = np.hypot(*(a[:2] + a[2:] / 2 - b[:2] - b[2:] / 2)) / max(a[3], b[3])
    return bool(distance <= REACH + SPEED * (found.seconds - lost.seconds))


def _confident(
    site: Site, seen: Seen, ranked: Floats, groups: Indices, asked: Indices, across: bool
) -> list[Pair]:
    """A sighting from each of two groups that are a confident match, surest first."""
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    means, ranked = (
        Seen(group_means(seen.vectors, groups), seen.cameras[first]),
        group_means(ranked, groups),
    )
    surcharge = WITHIN_CAMERA * site.spread * (not across)
    least = least_needed(site) + surcharge - GROUP_ALLOWANCE * site.spread
    found, rows = [], np.flatnonzero(asked[first]).tolist()
    for row, scores in zip(rows, similarity_rows(ranked[rows], ranked), strict=True):
        scores[(means.cameras == means.cameras[row]) == across] = scores[row] = -np.inf
        rivals = best(scores, RIVALS)
        near = rivals[:CANDIDATES]
        near = near[means.vectors[near] @ means.vectors[row] >= least]
        if len(near):
            margin = margins(site, means.at([row]), means.at(near), means.at(rivals))
            margin += GROUP_ALLOWANCE * site.spread * (1 - (sizes[row] * sizes[near]) ** -0.5)
            margin -= surcharge
            found += [
                (m, first[row], b) for m, b in zip(margin, first[near], strict=True) if m >= 0
            ]
    return [(a, b) for _, a, b in sorted(found, reverse=True)]


def _joined(
    groups: Indices,
    pairs: list[Pair],
    strangers: list[Pair],
    chains: bool = True,
    homes: Indices | None = None,
) -> Indices:
    """Join the groups of these pairs, but never strangers'. Without `chains`, two at most.

    If each group has one of `homes`, no person takes two groups from the same.
    """
    barred = {(groups[a], groups[b]) for pair in strangers for a, b in (pair, pair[::-1])}
    people = np.arange(groups.max() + 1)
    members = [[group] for group in people]
    for pair in pairs:
        a, b = people[groups[list(pair)]]
        allowed = a != b and (chains or len(members[a]) + len(members[b]) == 2)
        allowed = allowed and (homes is None or {*homes[members[a]]}.isdisjoint(homes[members[b]]))
        if allowed and barred.isdisjoint(product(members[a], members[b])):
            people[members[b]] = a
            members[a] += members[b]
    return np.unique(people, return_inverse=True)[1][groups]
