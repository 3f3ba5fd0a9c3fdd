"""The detector's AP50 and speed, beside an Open Model Zoo detector's."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.clips import Clip
from benchmarks.common import side_by_side
from passerby import Detections, Detector
from passerby.evaluation.detection import LOWEST_CONFIDENCE, score_detections
from passerby.runtime.engine import number_format
from passerby.video.frames import Frame

TIMED_FRAMES = 100


class ZooDetector:
    """With the same resizing and number format as ours."""

    def __init__(self, path: Path) -> None:
        import openvino

        model = openvino.Core().read_model(path)
        self._size = list(model.input().shape)[2:]
        steps = openvino.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(
            openvino.Layout("NHWC")
        ).set_color_format(openvino.preprocess.ColorFormat.RGB)
        steps.input().model().set_layout(openvino.Layout("NCHW"))
        steps.input().preprocess().convert_color(openvino.preprocess.ColorFormat.BGR)
        settings = {
            "INFERENCE_PRECISION_HINT": number_format("auto"),
            "PERFORMANCE_HINT": "LATENCY",
        }
        self._request = openvino.compile_model(
            steps.build(), "CPU", settings
        ).create_infer_request()

    def __call__(self, pixels: np.ndarray, threshold: float) -> Detections:
        small = Frame.of(1, 0, pixels).resized(*self._size)
        rows = self._request.infer(small[None])[0].reshape(-1, 7).astype(float)
        rows = rows[(rows[:, 0].cumsum() >= 0) & (rows[:, 2] >= threshold)]
        return Detections(rows[:, 3:].clip(0, 1) * (pixels.shape[1::-1] * 2), rows[:, 2])


def main(
    *clips: str, peer: list[Path] | None = None, detector: str | None = None, every: int = 1
) -> None:
    """One frame at a time, as in a frame loop. Each clip is VIDEO,LABELS or FRAMES,LABELS,FPS.

    `peer` is an IR's .xml file.
    """
    usual = {"passerby": Detector(detector)}
    usual["passerby, shortest=64"] = Detector(detector, shortest=64)
    eager = {"passerby": Detector(detector, threshold=LOWEST_CONFIDENCE)}
    for path in peer or []:
        name, zoo = f"{path.stem} {path.parent.name}", ZooDetector(path)
        usual[name], eager[name] = (partial(zoo, threshold=t) for t in (0.5, LOWEST_CONFIDENCE))
    for clip in map(Clip.parse, clips):
        found, timed = {name: [] for name in eager}, []
        for frame in clip.open().numbered(range(1, int(clip.truth[:, 0].max()) + 1, every)):
            for name, detect in eager.items():
                people = detect(frame.pixels)
                counted = people[clip.counted(frame.number, people.xywh)]
                found[name].append((counted, clip.boxes(frame.number)))
            timed += [frame.pixels] * (len(timed) < TIMED_FRAMES)
        jobs = {
            name: lambda d=detect, pictures=timed: [*map(d, pictures)]
            for name, detect in usual.items()
        }
        for name, seconds in side_by_side(jobs, 5).items():
            scored = (
                f"AP50 {100 * score_detections(found[name]).ap50:.1f}, " if name in found else ""
            )
            print(f"{clip.name}, {name}: {scored}{len(timed) / seconds:.0f} frames/s")
