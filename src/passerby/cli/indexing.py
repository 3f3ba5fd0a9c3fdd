"""The command that adds pictures and footage to a gallery."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from passerby.cli.galleries import open_gallery, suggest_adapting
from passerby.cli.options import DetectorName, GalleryModel, GalleryName, Json
from passerby.cli.output import print_json, printable
from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.progress import log

if TYPE_CHECKING:
    from passerby.gallery.records import Indexed

MOST_NOTES = 5
Repeated = Annotated[tuple[str, ...], Parameter(json_list=False, show_default=False)]


def index(
    gallery: GalleryName,
    paths: Annotated[list[str], Parameter(json_list=False)],
    /,
    *,
    camera: Repeated = (),
    time: Repeated = (),
    zone: str | None = None,
    label: str | None = None,
    pictures: Literal["auto", "crops", "scenes"] = "auto",
    watch: bool = False,
    detections: Annotated[tuple[Path, ...], Parameter(show_default=False)] = (),
    detector: DetectorName = None,
    fps: float | None = None,
    no_thumbnails: bool = False,
    restore: bool = False,
    replace: bool = False,
    no_verify: bool = False,
    model: GalleryModel = None,
    json: Json = False,
) -> None:
    """Add footage or pictures to a gallery. What is there already is skipped, under any name.

    Parameters
    ----------
    paths
        Videos, snapshots, crops of one person each, folders of them, or rtsp:// cameras.
    camera
        The camera's name. Repeat to give each path its own. The default is read from the path.
    time
        When the pictures were taken or the video starts, once or for each path. Without it: the
        time in the path, the time recorded in the file, or else the file's own time.
    zone
        The time zone of times in paths, such as UTC or Europe/Paris. The default is local.
    pictures
        Whether pictures are crops or whole scenes. With auto, a camera's frame size means a scene.
    watch
        Go on until Ctrl-C, and add each new file once it is finished.
    no_verify
        Accept an rtsps camera whose certificate is not trusted.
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
    from passerby.core.addresses import is_url
    from passerby.core.stopping import Stop, stop_on_signals
    from passerby.gallery import indexing
    from passerby.gallery.arguments import as_options

    flags = {"thumbnails": not no_thumbnails, "restore": restore, "replace": replace}
    options = as_options(None, label, None, zone, pictures, **flags)
    inputs = indexing.plan(paths, camera, time, detections, fps, options, watch)
    files = [one for one in inputs if not is_url(one.given)]
    named = None
    if detector:
        from passerby.video.detector import Detector

        if detections:
            raise PasserbyError("Give --detector or --detections, not both.")
        named = Detector(detector)
    endless, tally = watch or len(files) < len(inputs), _Tally()
    with _resumable(), ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals() if endless else nullcontext(Stop()))
        cameras = indexing.connect(inputs, stop, not no_verify, stack)
        opened = stack.enter_context(open_gallery(gallery, model, create=True))
        indexer = indexing.Indexer(opened.transactions, named, fps)
        if endless:
            log.info("Press Ctrl-C to stop.")
        with indexer.live(cameras, stop, tally.add) if cameras else nullcontext():
            for report in indexer.watched(files, stop) if watch else [indexer.files(files)]:
                if not endless:
                    _check_some_read(report, sum(len([*f.pictures, *f.footage]) for f in files))
                tally.add(report, keep=not watch)
        tally.show(len(opened), json)
        suggest_adapting(opened)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("Stopped. What was stored is kept, and the same command continues from there.")
        raise


class _Tally:
    """Notes are printed as they come."""

    def __init__(self) -> None:
        from passerby.gallery.records import Indexed

        self._total = Indexed()

    def add(self, report: "Indexed", keep: bool = True) -> None:
        """A command that never ends cannot `keep` a line for each file that went well."""
        _note(report)
        if not keep:
            report.inferred, report.copies, report.too_old = {}, {}, {}
        self._total += report

    def show(self, sightings: int, json: bool) -> None:
        fields = vars(self._total)
        if json:
            print_json(fields | {"sightings": sightings})
            return
        counts = {k: len(v) if isinstance(v, dict) else v for k, v in fields.items()}
        del counts["too_old"], counts["copies"], counts["inferred"]  # these explain other counts
        done = ", ".join(f"{n:,} {what}" for what, n in counts.items() if n or what == "added")
        print(f"{done}. Sightings in the gallery: {sightings:,}.")


def _check_some_read(report: "Indexed", files: int) -> None:
    if len(report.unreadable) == 1 == files:
        raise UnreadableImageError(*report.unreadable.popitem())
    if len(report.unreadable) == files:
        _note(report)
        raise PasserbyError("No file could be read, so nothing was added.")


def _note(report: "Indexed") -> None:
    alike: dict[str, list[str]] = {}  # one line for each camera
    for path, said in report.inferred.items():
        alike.setdefault(re.sub(r"starts at [^,]*", "", said), []).append(path)
    for first, *others in alike.values():
        more = f" Likewise for {len(others):,} more." if others else ""
        log.info(printable(f"{first}: {report.inferred[first]}.{more}"))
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
