"""Tracking and linking on clips with MOTChallenge's labels."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.clips import Clip
from passerby import Detector, Embedder, Gallery
from passerby.core.boxes import overlaps
from passerby.search.paths import visits
from passerby.video.mot import MotFile, mot_lines
from passerby.video.passages import follow

FROM_ONE = np.array([0, 0, 1, 1, 0, 0])


def as_rows(people: list[list[list[list[float]]]]) -> np.ndarray:
    """Each person's tracks, filled in as `link --mot` writes them."""
    tracks = [(number, track) for number, tracks in enumerate(people) for track in tracks]
    return np.loadtxt(mot_lines(tracks), delimiter=",", ndmin=2)[:, :6] - FROM_ONE


def shared_boxes(truth: np.ndarray, found: np.ndarray) -> np.ndarray:
    """For each true and each found id, the frames in which they overlap by half."""
    counts = np.zeros((int(truth[:, 1].max()) + 1, int(found[:, 1].max()) + 1))
    for frame in np.unique(found[:, 0]):
        a, b = truth[truth[:, 0] == frame], found[found[:, 0] == frame]
        rows, columns = np.nonzero(overlaps(a[:, None, 2:6], b[None, :, 2:6]) >= 0.5)
        np.add.at(counts, (a[rows, 1].astype(int), b[columns, 1].astype(int)), 1)
    return counts


def idf1(truth: np.ndarray, found: np.ndarray) -> float:
    counts = shared_boxes(truth, found)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return 200 * matched / (len(truth) + len(found))


def indexed(clip: Clip, boxes: object, embedder: Embedder) -> str:
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "g"), embedder) as gallery:
        gallery.add_video(clip.path, boxes, fps=clip.fps)
        people = gallery.link(gallery.find())
    groups = {"tracks": [[s] for p in people for s in p], "visits": visits(people)}
    return "; ".join(
        f"{len(group)} {name}, IDF1 "
        f"{idf1(clip.truth, as_rows([[s.track for s in p] for p in group])):.1f}"
        for name, group in groups.items()
    )


def slowed(clip: Clip, boxes: np.ndarray, rate: int, embedder: Embedder) -> str:
    """As a recorder at this rate would film it, starting at two different frames."""
    footage, last = clip.open(), int(clip.truth[:, 0].max())
    step = round(last / footage.duration / rate)
    scores, mixed, tracks = [], 0, 0
    for numbers in (range(first, last + 1, step) for first in (1, 1 + step // 2)):
        reports = follow(footage.numbered(numbers), MotFile(boxes), embedder)
        passages = [passage for report in reports for passage in report.passages]
        found = np.array([[f, n, *box] for n, p in enumerate(passages) for f, *box in p.boxes])
        truth = clip.truth[np.isin(clip.truth[:, 0], numbers)]
        scores.append(idf1(truth, found))
        owner = {(f, *np.round(box, 1)): person for f, person, *box in truth}
        mixed += sum(len({owner[tuple(row)] for row in p.boxes}) > 1 for p in passages)
        tracks += len(passages)
    return f"IDF1 {np.mean(scores):.1f}; {mixed} of {tracks} tracks mix people"


def main(*clips: str, detector: str | None = None, model: str = "default") -> None:
    """Each clip is VIDEO,LABELS or FRAMES,LABELS,FPS."""
    embedder = Embedder(model)
    for clip in map(Clip.parse, clips):
        boxes = clip.truth.round(1) + FROM_ONE
        boxes[:, 1] = -1
        print(f"{clip.name}, video alone: {indexed(clip, Detector(detector), embedder)}")
        print(f"{clip.name}, true boxes: {indexed(clip, boxes, embedder)}")
        for rate in (2, 1):
            print(
                f"{clip.name}, true boxes at {rate} a second: {slowed(clip, boxes, rate, embedder)}"
            )
