"""Sorting the paths given to `index` into crops and footage."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from passerby.core.errors import PasserbyError
from passerby.core.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_images, is_video
from passerby.gallery.arguments import as_options
from passerby.gallery.gallery import Gallery
from passerby.gallery.records import Indexed

if TYPE_CHECKING:
    from passerby.video.detections import BoxSource


class Source(NamedTuple):
    crops: list[Path]
    footage: list[Path]
    camera: str | None
    time: str | None
    detections: Path | None


def plan(
    paths: Sequence[Path],
    cameras: Sequence[str],
    times: Sequence[str],
    detections: Sequence[Path],
    fps: float | None,
) -> list[Source]:
    """Each option is given once for all paths, or once for each. With `fps`, a folder is frames."""

    def each(option: str, values: Sequence[Any]) -> list[Any]:
        if len(values) not in (0, 1, len(paths)):
            raise PasserbyError(f"Give {option} once, or once for each of the {len(paths)} paths.")
        return list(values) if len(values) > 1 else [values[0] if values else None] * len(paths)

    sources = []
    options = each("--camera", cameras), each("--time", times), each("--detections", detections)
    for path, camera, time, boxes in zip(paths, *options, strict=True):
        files = find_images([path], IMAGE_SUFFIXES + VIDEO_SUFFIXES)
        footage, crops = [f for f in files if is_video(f)], [f for f in files if not is_video(f)]
        if fps is not None and crops and path.is_dir():
            crops, footage = [], [path]
        if boxes and crops:
            raise PasserbyError(
                f"--detections needs footage: if {path} is a folder of frames, give --fps."
            )
        sources.append(Source(crops, footage, camera, time, boxes))
    if detections and sum(len(source.footage) for source in sources) != len(detections):
        raise PasserbyError("A detections file fits one video: give --detections once for each.")
    return sources


def index(
    gallery: Gallery,
    sources: list[Source],
    detector: str | None,
    fps: float | None,
    *,
    label: str | None,
    replace: bool,
    **flags: bool,
) -> Indexed:
    report = Indexed()
    for (camera, time), alike in groupby(sources, lambda source: (source.camera, source.time)):
        if crops := [crop for source in alike for crop in source.crops]:
            report += gallery.add(crops, camera=camera, label=label, time=time, **flags)
    stems = Counter(path.stem for source in sources for path in source.footage)
    if not stems:
        return report
    from passerby.gallery.videos import index_video  # PyAV and SciPy are slow to import

    named: BoxSource | None = None
    if detector:
        from passerby.video.detector import Detector

        named = Detector(detector)
    for source in sources:
        options = as_options(source.camera, label, source.time, replace=replace, **flags)
        for path in source.footage:
            # Videos that share a name have a folder for each camera.
            camera = f"{path.resolve().parent.name}/{path.stem}" if stems[path.stem] > 1 else None
            boxes = source.detections or named
            report += index_video(gallery.transactions, path, boxes, fps, options, camera)
    return report
