"""The command that adds pictures and footage to a gallery."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from passerby.cli.galleries import open_gallery
from passerby.cli.options import DetectorName, GalleryName, Json, Model
from passerby.cli.output import print_json, printable
from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.progress import log

Repeated = Annotated[tuple[str, ...], Parameter(json_list=False, show_default=False)]


def index(
    gallery: GalleryName,
    paths: list[Path],
    /,
    *,
    camera: Repeated = (),
    time: Repeated = (),
    label: str | None = None,
    detections: Annotated[tuple[Path, ...], Parameter(show_default=False)] = (),
    detector: DetectorName = None,
    fps: float | None = None,
    no_thumbnails: bool = False,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Add crops or videos to a gallery. Unchanged files are skipped, and changed ones replaced.

    Parameters
    ----------
    paths
        Pictures of one person each, videos, or folders of them.
    camera
        The camera's name, once or for each path. Without it: a video's file name, or the 3 in a
        name such as 0001_c3_1.jpg.
    time
        When the pictures were taken or the video starts, once or for each path. Without it, the
        time recorded in the file, or else the file's own time.
    label
        Your own name for all of these sightings.
    detections
        A MOT file of boxes for each video, in place of a detector.
    fps
        Take each folder as the frames of one video, at this rate.
    no_thumbnails
        Store no pictures in the gallery.
    """
    from dataclasses import asdict

    from passerby.gallery import indexing

    sources = indexing.plan(paths, camera, time, detections, fps)
    if detector and (detections or not any(source.footage for source in sources)):
        raise PasserbyError("--detector needs a video, or frames with --fps, and no --detections.")
    with open_gallery(gallery, model, create=True) as opened:
        report = indexing.index(
            opened, sources, detector, fps, label=label, thumbnails=not no_thumbnails
        )
        total = len(opened)
    if len(report.unreadable) == 1 == sum(len(s.crops + s.footage) for s in sources):
        raise UnreadableImageError(*report.unreadable.popitem())
    for source, cause in report.unreadable.items():
        log.warning(printable(f"Skipped {source}: {cause}."))
    for source, cause in report.damaged.items():
        log.warning(printable(f"{source} is damaged: {cause}. What could be decoded is kept."))
    if len(report.unreadable) == sum(len(s.crops + s.footage) for s in sources):
        raise PasserbyError("No file could be read, so nothing was added.")
    if json:
        print_json(asdict(report) | {"sightings": total})
    else:
        counts = {k: len(v) if isinstance(v, dict) else v for k, v in asdict(report).items()}
        done = ", ".join(f"{n:,} {what}" for what, n in counts.items() if n or what == "added")
        print(f"{done}. Sightings in the gallery: {total:,}.")
