"""Linking stored sightings into people."""

import numpy as np

from passerby.gallery.records import Sighting, sighting_fields
from passerby.gallery.stored import Entry
from passerby.retrieval.linking import Span, link
from passerby.retrieval.matching import Knowledge
from passerby.retrieval.people import Place, Track, link_people


def linked(
    entries: dict[int, Entry], known: Knowledge, min_score: float | None
) -> list[list[Sighting]]:
    """The sightings as people, each in order of time. One that shows too little stays alone."""
    found = sorted(entries.items(), key=lambda item: (item[1].time, item[0]))
    fit = {number: entry for number, entry in found if not entry.details.flaw}
    groups = dict(zip(fit, _groups([*fit.values()], known, min_score) if fit else [], strict=True))
    people: dict[int, list[Sighting]] = {}
    for number, entry in found:
        sighting = Sighting(**sighting_fields(number, entry))
        people.setdefault(groups.get(number, -number), []).append(sighting)
    return list(people.values())


def _groups(entries: list[Entry], known: Knowledge, min_score: float | None) -> list[int]:
    vectors = np.array([entry.vector for entry in entries])
    tracks = [*map(_track, entries)]
    if min_score is not None:
        return link(vectors, [t.span if t else None for t in tracks], min_score, adaptive=False)
    return [*link_people(known, vectors, [entry.names.camera for entry in entries], tracks)]


def _track(entry: Entry) -> Track | None:
    if not entry.frames:
        return None
    boxes = entry.details.track
    lost = None if entry.details.leaves else Place(entry.end, boxes[-1][1:])
    return Track(Span(str(entry.source.id), *entry.frames), Place(entry.time, boxes[0][1:]), lost)
