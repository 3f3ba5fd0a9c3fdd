"""The command that adds pictures and footage to a gallery."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from passerby.cli.galleries import open_gallery
from passerby.cli.options import DetectorName, GalleryName, Json, Model
from passerby.cli.output import print_json, printable
from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.progress import log

if TYPE_CHECKING:
    from passerby.gallery.records import Indexed

MOST_NOTES = 5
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
    restore: bool = False,
    replace: bool = False,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Add crops or videos to a gallery. What is there already is skipped, under any name.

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
    restore
        Also index what was erased from these files.
    replace
        Let a video's new tracks take the place of stored ones that cover more.
    """
    from dataclasses import asdict

    from passerby.gallery import indexing

    sources = indexing.plan(paths, camera, time, detections, fps)
    if detector and (detections or not any(source.footage for source in sources)):
        raise PasserbyError("--detector needs a video, or frames with --fps, and no --detections.")
    with open_gallery(gallery, model, create=True) as opened:
        report = indexing.index(
            opened,
            sources,
            detector,
            fps,
            label=label,
            thumbnails=not no_thumbnails,
            restore=restore,
            replace=replace,
        )
        total = len(opened)
    if len(report.unreadable) == 1 == sum(len(s.crops + s.footage) for s in sources):
        raise UnreadableImageError(*report.unreadable.popitem())
    _note(report)
    if len(report.unreadable) == sum(len(s.crops + s.footage) for s in sources):
        raise PasserbyError("No file could be read, so nothing was added.")
    if json:
        print_json(asdict(report) | {"sightings": total})
    else:
        counts = {k: len(v) if isinstance(v, dict) else v for k, v in asdict(report).items()}
        del counts["too_old"], counts["copies"]  # these explain other counts
        done = ", ".join(f"{n:,} {what}" for what, n in counts.items() if n or what == "added")
        print(f"{done}. Sightings in the gallery: {total:,}.")


def _note(report: "Indexed") -> None:
    for source, cause in report.unreadable.items():
        log.warning(printable(f"Skipped {source}: {cause}."))
    for source, cause in report.damaged.items():
        log.warning(printable(f"{source} is damaged: {cause}. What could be decoded is kept."))
    for source, cause in report.kept.items():
        log.warning(
            printable(f"Kept the stored tracks of {source}: {cause}. --replace replaces them.")
        )
    old = [f"{path} is past the retention period: {why}." for path, why in report.too_old.items()]
    _note_some(old, "If a time is wrong, give the right one with --time.")
    _note_some([f"{copy} is a copy of {path}." for copy, path in report.copies.items()])
    if report.erased:
        log.info(f"Left out {report.erased:,} erased sighting(s): --restore indexes them again.")


def _note_some(notes: list[str], advice: str = "") -> None:
    more = [f"... and {len(notes) - MOST_NOTES:,} more."] * (len(notes) > MOST_NOTES)
    for note in filter(None, [*notes[:MOST_NOTES], *more, advice] if notes else []):
        log.warning(printable(note))
