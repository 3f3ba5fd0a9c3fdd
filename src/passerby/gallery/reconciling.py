"""Fitting newly tracked passages to the stored sightings and erasure marks of the same footage.

Tracking meets the same people again after an interruption, when a recording has grown, and with
other boxes. Its boxes and frames then differ a little, so tracks are paired by span and place.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from passerby.core.boxes import Array
from passerby.gallery.places import Pair, from_mark, length, same_person, thinned
from passerby.gallery.stored import Entry

COVERED = 0.75  # of a stored track's frames, for new tracks to stand for it


class Fit(NamedTuple):
    """What one new track turned out to be."""

    stored: list[Pair]  # with `old` a sighting's id; the one that ends last comes last
    erased: bool  # it shows someone who was forgotten


def fit(
    new: Sequence[Entry], stored: Mapping[int, Array], marks: list[bytes], taken: list[Pair]
) -> list[Fit]:
    """Lengthens `marks` that a new track runs on from. `taken` gathers the pairs of one run."""
    tracks = [np.array(entry.details.track, float) for entry in new]
    ids, erased = list(stored), [from_mark(mark) for mark in marks]
    chosen: list[list[Pair]] = [[] for _ in new]
    hits: list[list[Pair]] = [[] for _ in new]
    for pair in same_person(tracks, [*stored.values(), *erased]):
        if _clashes(pair, chosen[pair.new] + hits[pair.new]):
            continue
        if pair.old >= len(ids):
            hits[pair.new].append(pair._replace(old=pair.old - len(ids)))
            continue
        pair = pair._replace(old=ids[pair.old])
        if not _clashes(pair, [other for other in taken if other.old == pair.old]):
            chosen[pair.new].append(pair)
            taken.append(pair)
    for track, pairs, hit in zip(tracks, chosen, hits, strict=True):
        pairs.sort(key=lambda pair: pair.last)
        if last := max(hit, key=lambda pair: pair.last, default=None):
            later = track[track[:, 0] > erased[last.old][-1, 0]]
            if len(later):
                erased[last.old] = np.vstack([erased[last.old], later])
                marks[last.old] = thinned(erased[last.old].tolist())
    return [Fit(pairs, bool(hit)) for pairs, hit in zip(chosen, hits, strict=True)]


def _clashes(pair: Pair, others: list[Pair]) -> bool:
    """A track is one person at a time."""
    return any(
        2 * (min(pair.last, other.last) - max(pair.first, other.first) + 1) > pair.frames
        for other in others
    )


def lengthened(old: Entry, new: Entry) -> Entry:
    """A stored sighting with what a new track adds at its end."""
    before, after = old.details, new.details
    track = before.track + [row for row in after.track if row[0] > before.track[-1][0]]
    frames = track[-1][0] - track[0][0]
    if after.track[-1][0] - after.track[0][0] >= COVERED * frames:  # its crops speak for the whole
        return new._replace(
            details=replace(after, track=track, start=before.start, indexed=before.indexed)
        )
    return old._replace(details=replace(before, track=track, end=after.end, leaves=after.leaves))


def uncovered(stored: Mapping[int, Array], fits: Sequence[Fit]) -> list[int]:
    """The stored sightings that would be lost or cut short if the new tracks took their place."""
    covered = dict.fromkeys(stored, 0)
    for pair in (pair for found in fits for pair in found.stored):
        covered[pair.old] += pair.frames
    return [number for number in stored if covered[number] < COVERED * length(stored[number])]
