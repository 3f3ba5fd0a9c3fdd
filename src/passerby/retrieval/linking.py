"""Which tracks show one person: by appearance, and never two that share a frame."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from passerby.retrieval.neighbours import nearest_neighbours
from passerby.retrieval.similarity import Floats

NEIGHBOURS = 30
KNOWN_STRANGERS = 20  # pairs needed before they may move the threshold
STRANGER_QUANTILE = 0.99


class Span(NamedTuple):
    source: str
    first: int  # frames
    last: int


def together(spans: Sequence[Span | None]) -> list[tuple[int, int]]:
    """The pairs of tracks that are in one frame, and so are two people."""
    pairs: list[tuple[int, int]] = []
    present: list[tuple[Span, int]] = []
    for span, track in sorted((span, track) for track, span in enumerate(spans) if span):
        present = [(s, t) for s, t in present if s.source == span.source and s.last >= span.first]
        pairs += [(other, track) for _, other in present]
        present.append((span, track))
    return pairs


def link(
    vectors: Floats, spans: Sequence[Span | None], threshold: float, adaptive: bool
) -> list[int]:
    """A person number from 1 for each track, by average linkage among near neighbours.

    Tracks in one frame show how alike strangers look here. If `adaptive`, the threshold suits them.
    """
    if not len(vectors):
        return []
    strangers = together(spans)
    if adaptive and len(strangers) >= KNOWN_STRANGERS:
        alike = [vectors[a] @ vectors[b] for a, b in strangers]
        threshold = max(threshold, float(np.quantile(alike, STRANGER_QUANTILE)))
    members = {track: {track} for track in range(len(vectors))}
    barred: dict[int, set[int]] = {track: set() for track in members}
    for a, b in strangers:
        barred[a].add(b)
        barred[b].add(a)
    sums, group = vectors.copy(), list(members)

    near = nearest_neighbours(vectors, NEIGHBOURS + 1)
    rows, ranks = np.nonzero(near.scores >= threshold)
    pairs = np.sort([rows, near.indices[rows, ranks]], axis=0)
    once = np.unique(pairs[0] * len(vectors) + pairs[1], return_index=True)[1]
    queue = list(
        zip((-near.scores[rows, ranks])[once].tolist(), *pairs[:, once].tolist(), strict=True)
    )
    heapq.heapify(queue)
    while queue:
        negated, a, b = heapq.heappop(queue)
        a, b = group[a], group[b]
        if len(members[a]) < len(members[b]):
            a, b = b, a
        if a == b or not barred[a].isdisjoint(members[b]):
            continue
        mean = float(sums[a] @ sums[b]) / (len(members[a]) * len(members[b]))
        if mean < threshold:
            continue
        if mean < -negated - 1e-5:  # a group has grown since this was queued
            heapq.heappush(queue, (-mean, a, b))
            continue
        sums[a] += sums[b]
        barred[a] |= barred.pop(b)
        for track in members.pop(b):
            members[a].add(track)
            group[track] = a
    numbers: dict[int, int] = {}
    return [numbers.setdefault(g, len(numbers) + 1) for g in group]
