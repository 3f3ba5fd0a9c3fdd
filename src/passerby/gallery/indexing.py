"""The inputs of `index`: files and folders, folders to watch, and live cameras."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from passerby.core.addresses import is_url
from passerby.core.errors import PasserbyError
from passerby.core.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_images, is_video
from passerby.core.stopping import Stop
from passerby.gallery.arguments import as_options
from passerby.gallery.pictures import index_pictures
from passerby.gallery.records import Indexed, Options
from passerby.gallery.transactions import Transactions

if TYPE_CHECKING:
    from passerby.video.detector import Detector
    from passerby.video.streams import LiveCamera


class Input(NamedTuple):
    given: str  # a path, or a URL that may hold a password
    options: Options
    pictures: Sequence[Path] = ()
    footage: Sequence[Path] = ()
    detections: Path | None = None


def plan(
    paths: Sequence[str],
    cameras: Sequence[str],
    times: Sequence[str],
    detections: Sequence[Path],
    fps: float | None,
    options: Options,
    watch: bool = False,
) -> list[Input]:
    """Each option is given once for all paths, or once for each. With `fps`, a folder is frames."""

    def each(option: str, values: Sequence[Any]) -> list[Any]:
        if len(values) not in (0, 1, len(paths)):
            raise PasserbyError(f"Give {option} once, or once for each of the {len(paths)} paths.")
        return list(values) if len(values) > 1 else [values[0] if values else None] * len(paths)

    if (watch or any(map(is_url, paths))) and (times or detections):
        raise PasserbyError("--time and --detections are for given files, not for new footage.")
    inputs = []
    columns = each("--camera", cameras), each("--time", times), each("--detections", detections)
    for given, camera, time, boxes in zip(paths, *columns, strict=True):
        said, path = as_options(camera, None, time), Path(given)
        own = replace(options, camera=said.camera, time=said.time)
        if is_url(given) or (watch and path.exists()):
            inputs.append(Input(given, own))
            continue
        pictures, footage = _sorted(find_images([path], IMAGE_SUFFIXES + VIDEO_SUFFIXES))
        if fps is not None and pictures and path.is_dir():
            pictures, footage = [], [path]
        if boxes and pictures:
            raise PasserbyError(
                f"--detections needs footage: if {path} is a folder of frames, give --fps."
            )
        inputs.append(Input(given, own, pictures, footage, boxes))
    if detections and sum(len(one.footage) for one in inputs) != len(detections):
        raise PasserbyError("A detections file fits one video: give --detections once for each.")
    return inputs


def _sorted(files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    return [f for f in files if not is_video(f)], [f for f in files if is_video(f)]


class Indexer(NamedTuple):
    transactions: Transactions
    detector: "Detector | None"
    fps: float | None

    def files(self, inputs: Sequence[Input]) -> Indexed:
        report = Indexed()
        for options, alike in groupby(inputs, lambda one: one.options):
            if pictures := [picture for one in alike for picture in one.pictures]:
                report += index_pictures(
                    self.transactions, pictures, len(pictures), options, self.detector
                )
        for one in inputs:
            for path in one.footage:
                from passerby.gallery.videos import index_video  # PyAV and SciPy are slow to import

                boxes = one.detections or self.detector
                report += index_video(self.transactions, path, boxes, self.fps, one.options)
        return report

    def watched(self, inputs: Sequence[Input], stop: Stop) -> Iterator[Indexed]:
        """A report for each video or batch of pictures, until a stop is requested."""
        from passerby.video.watching import watch

        roots = {Path(one.given): one for one in inputs}
        for files in watch(roots, stop):
            one = next(roots[path] for path in (files[0], *files[0].parents) if path in roots)
            yield self.files([Input(one.given, one.options, *_sorted(files))])

    @contextmanager
    def live(
        self,
        cameras: Sequence[tuple["LiveCamera", Options]],
        stop: Stop,
        done: Callable[[Indexed], None],
    ) -> Iterator[None]:
        """Index each camera in a thread, during the block and then until a stop is requested."""
        from passerby.gallery.live import index_live
        from passerby.video.detections import live_boxes

        boxes = live_boxes(self.detector)
        with ThreadPoolExecutor(len(cameras)) as pool:
            runs = [pool.submit(index_live, self.transactions, c, boxes, o) for c, o in cameras]
            try:
                for run in runs:
                    run.add_done_callback(stop.request)  # only a failure ends one early
                yield
                stop.wait(float("inf"))
            finally:
                stop.request()
        for run in runs:
            done(run.result())


def connect(
    inputs: Sequence[Input], stop: Stop, verify: bool, stack: ExitStack
) -> list[tuple["LiveCamera", Options]]:
    """The cameras among the inputs. A first connection that fails is an error."""
    cameras = []
    for one in inputs:
        if is_url(one.given):
            from passerby.video.streams import LiveCamera

            camera = stack.enter_context(LiveCamera(one.given, stop, verify=verify))
            cameras.append((camera, one.options))
    return cameras
