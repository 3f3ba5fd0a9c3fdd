"""Tracking, linking and search on one clip with MOT ground truth."""

import tempfile
from collections import Counter
from itertools import permutations
from pathlib import Path

import av
import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.common import command, in_new_process, timed
from passerby import Gallery
from passerby.core.boxes import cut, overlaps
from passerby.gallery.records import Sighting
from passerby.search.paths import visits
from passerby.video.frames import VideoFile
from passerby.video.mot import mot_lines


def as_rows(people: list[list[Sighting]]) -> np.ndarray:
    tracks = [(n, sighting.track) for n, group in enumerate(people) for sighting in group]
    return np.loadtxt(mot_lines(tracks), delimiter=",", ndmin=2)


def shared_boxes(truth: np.ndarray, found: np.ndarray) -> np.ndarray:
    """For each true and each found id, the frames in which they overlap by half."""
    counts = np.zeros((int(truth[:, 1].max()) + 1, int(found[:, 1].max()) + 1))
    for frame in np.unique(found[:, 0]):
        a, b = truth[truth[:, 0] == frame], found[found[:, 0] == frame]
        rows, columns = np.nonzero(overlaps(a[:, None, 2:6], b[None, :, 2:6]) >= 0.5)
        np.add.at(counts, (a[rows, 1].astype(int), b[columns, 1].astype(int)), 1)
    return counts


def idf1(truth: np.ndarray, people: list[list[Sighting]]) -> float:
    found = as_rows(people)
    counts = shared_boxes(truth, found)
    return (
        200 * counts[linear_sum_assignment(counts, maximize=True)].sum() / (len(truth) + len(found))
    )


def report(name: str, truth: np.ndarray, location: Path) -> None:
    with Gallery(location) as gallery:
        tracks, people = [[s] for s in gallery.get(gallery.find())], gallery.link(gallery.find())
    print(
        f"{name}: {len(tracks)} tracks, IDF1 {idf1(truth, tracks):.1f}; "
        f"{len(visits(people))} visits, IDF1 {idf1(truth, visits(people)):.1f}; "
        f"{len(people)} people, IDF1 {idf1(truth, people):.1f}"
    )


def save_boxes(path: Path, truth: np.ndarray) -> Path:
    anonymous = truth[:, :7].copy()
    anonymous[:, 1] = -1
    np.savetxt(path, anonymous, "%g", ",")
    return path


def index(location: Path, video: Path, boxes: Path, model: str = "default") -> None:
    with Gallery(location, model) as gallery:
        gallery.add_video(video, boxes)


def repeat(video: Path, copy: Path, times: int) -> None:
    with av.open(copy, "w") as output:
        stream, position = None, 0
        for _ in range(times):
            with av.open(video) as source:
                stream = stream or output.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.pts = packet.dts = position
                        packet.stream, position = stream, position + 1
                        output.mux(packet)


def three_cameras(
    video: Path, truth: np.ndarray, folder: Path, frames: int, same: list[set[int]], model: str
) -> None:
    """A person's middle box in one third of the clip is searched for in another third."""
    thirds = [truth[(truth[:, 0] - 1) * 3 // frames == third] for third in range(3)]
    wanted = {
        (third, person): (own := rows[rows[:, 1] == person])[len(own) // 2]
        for third, rows in enumerate(thirds)
        for person in np.unique(rows[:, 1])
    }
    crops = {
        key: cut(frame.pixels, row[2:6])
        for frame in VideoFile(video).frames()
        for key, row in wanted.items()
        if row[0] == frame.number
    }
    for third, rows in enumerate(thirds):
        index(folder / f"{third}.gallery", video, save_boxes(folder / f"{third}.txt", rows), model)
    searches = []  # the query's id, the first match's, and the ids that could be found
    for source, target in permutations(range(3), 2):
        with Gallery(folder / f"{target}.gallery", model) as gallery:
            for (third, person), crop in crops.items():
                if third == source:
                    found = shared_boxes(truth, as_rows([gallery.search(crop, top=1)])).argmax()
                    searches.append((person, found, set(thirds[target][:, 1])))
    for name, groups in (("the labels' ids", []), ("ids merged", same)):
        outcomes = Counter()
        for person, found, present in searches:
            aliases = next((group for group in groups if person in group), {person})
            if aliases & present:
                outcomes[found in aliases] += 1
        print(f"three cameras, {name}: right first in {outcomes[True]} of {outcomes.total()}")


def main(
    video: Path, labels: Path, detector: str | None = None, same: str = "", model: str = "default"
) -> None:
    """Video, with the true boxes and, if one is named, with a detector.

    `same` lists ids that are one person, such as "5,9 2,13". `model` is for the three-camera
    search.
    """
    groups = [set(map(int, group.split(","))) for group in same.split()]
    truth = np.loadtxt(labels, delimiter=",")
    truth = truth[truth[:, 6] != 0]
    footage = VideoFile(video)
    frames = sum(1 for _ in footage.frames())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        boxes = save_boxes(folder / "boxes.txt", truth)
        sources = {"true boxes": ("--detections", boxes)}
        if detector:
            sources["detector"] = ("--detector", detector)
        for source, flags in sources.items():
            location = folder / f"{source}.gallery"
            seconds, _ = timed(lambda at=location, f=flags: command("index", at, video, *f))
            print(
                f"{source}: {frames / seconds:.1f} frames/s, "
                f"{footage.duration / seconds:.1f}x real time"
            )
            report(source, truth, location)
        three_cameras(video, truth, folder, frames, groups, model)
        for times in (1, 10):
            repeat(video, longer := folder / f"{times}{video.suffix}", times)
            shifted = [truth + np.eye(truth.shape[1])[0] * frames * turn for turn in range(times)]
            boxes = save_boxes(folder / "boxes.txt", np.concatenate(shifted))
            seconds, peak = in_new_process(index, folder / f"x{times}.gallery", longer, boxes)
            print(f"{times}x as long: {seconds:.1f} s, {peak:.2f} GB")
