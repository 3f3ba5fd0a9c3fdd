"""Linked people as a timeline and as MOT text."""

from collections import Counter
from pathlib import Path

from passerby.core.folders import is_picture
from passerby.core.outputs import write_outputs
from passerby.core.progress import log
from passerby.gallery.records import Sighting
from passerby.video.mot import mot_lines
from passerby.visualisation.saving import save_picture
from passerby.visualisation.sheet import MAX_ROWS
from passerby.visualisation.timeline import Journey, Visit, timeline


def save_timeline(people: list[list[Sighting]], path: Path, overwrite: bool = False) -> None:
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
    save_picture(timeline(journeys, title), path, overwrite)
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


def save_mot(people: list[list[Sighting]], folder: Path, overwrite: bool = False) -> None:
    stretches = {s.source: s.stretch for sightings in people for s in sightings}
    videos: dict[str, list[tuple[int, list[list[float]]]]] = {}
    for number, sightings in enumerate(people, start=1):
        for sighting in sightings:
            if sighting.track and not is_picture(Path(sighting.source)):
                videos.setdefault(sighting.source, []).append((number, sighting.track))
    seen: Counter[str] = Counter()
    paths: dict[str, Path] = {}
    for source in sorted(videos):
        stem = Path(source).stem
        seen[stem.casefold()] += 1
        repeat = seen[stem.casefold()]
        # Not STEM.txt, which is the usual name of the detections that went in.
        paths[source] = folder / f"{stem}{f'.{repeat}' if repeat > 1 else ''}.tracks.txt"
    texts = {
        path: "".join(mot_lines(videos[source], stretches[source])).encode()
        for source, path in paths.items()
    }
    write_outputs(texts, overwrite=overwrite)
    for source, path in paths.items():
        log.info(f"Saved {path} for {source}.")
    if not videos:
        log.info("No sighting is from a video, so there is no MOT text.")
