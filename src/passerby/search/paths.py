"""Linked people as a timeline and as MOT text."""

from collections import Counter
from pathlib import Path

from passerby.core.files import write_bytes
from passerby.core.progress import log
from passerby.gallery.records import Sighting
from passerby.video.mot import mot_lines
from passerby.visualisation.saving import save_picture
from passerby.visualisation.sheet import MAX_ROWS
from passerby.visualisation.timeline import Journey, Visit, timeline


def save_timeline(people: list[list[Sighting]], path: Path) -> None:
    journeys = [
        Journey(
            f"person {number}",
            max(sightings, key=lambda sighting: len(sighting.track)).thumbnail,
            [Visit(s.camera or "no camera", s.time, s.end or s.time) for s in sightings],
        )
        for number, sightings in enumerate(people[:MAX_ROWS], start=1)
    ]
    title = (
        f"{len(journeys)} of {len(people):,} people, linked by appearance: leads to check by eye."
    )
    save_picture(timeline(journeys, title), path)
    log.info(f"Saved the timeline to {path}.")


def visits(people: list[list[Sighting]]) -> list[list[Sighting]]:
    """Split each person's tracks where they leave the view, as MOT's ids are."""
    found: list[list[Sighting]] = []
    for sightings in people:
        staying: dict[str, list[Sighting]] = {}
        for sighting in sightings:
            if sighting.source not in staying:
                found.append(staying.setdefault(sighting.source, []))
            staying[sighting.source].append(sighting)
            if sighting.leaves:
                del staying[sighting.source]
    return found


def save_mot(people: list[list[Sighting]], folder: Path) -> None:
    videos: dict[str, list[tuple[int, list[list[float]]]]] = {}
    for number, sightings in enumerate(people, start=1):
        for sighting in sightings:
            if sighting.track:
                videos.setdefault(sighting.source, []).append((number, sighting.track))
    seen: Counter[str] = Counter()
    for source, tracks in sorted(videos.items()):
        stem = Path(source).stem
        seen[stem.casefold()] += 1
        repeat = seen[stem.casefold()]
        # Not STEM.txt, which is the usual name of the detections that went in.
        path = folder / f"{stem}{f'.{repeat}' if repeat > 1 else ''}.tracks.txt"
        write_bytes(path, "".join(mot_lines(tracks)).encode())
        log.info(f"Saved {path} for {source}.")
    if not videos:
        log.info("No sighting is from a video, so there is no MOT text.")
