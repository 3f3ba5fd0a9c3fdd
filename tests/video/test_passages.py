from types import SimpleNamespace

import footage
import numpy as np
import pytest
from PIL import Image

from passerby import Detections, PasserbyError
from passerby.video import passages
from passerby.video.frames import Frame


class Scripted:
    """Drawn walks, with a confidence for each frame and person. 0 means a miss."""

    fingerprint = "scripted"

    def __init__(self, walks, confidence=lambda frame, person: 0.9, threshold=0.5):
        self.walks, self.confidence, self.threshold = walks, confidence, threshold

    def detect(self, frames):
        for frame in frames:
            boxes = footage.boxes_at(frame.number, self.walks)
            scores = np.array([self.confidence(frame.number, person) for person in boxes])
            found = Detections.from_xywh(np.reshape([*boxes.values()], (-1, 4)) * 1.0, scores)
            yield frame, found[scores > 0]

    def reports(self, embedder, fps=5):
        numbers = range(1, max(walk[2] for walk in self.walks) + 1)
        pictures = (np.asarray(footage.picture_at(n, self.walks)) for n in numbers)
        frames = (Frame.of(n + 1, n / fps, pixels) for n, pixels in enumerate(pictures))
        return list(passages.follow(frames, self, embedder))

    def spans(self, embedder, fps=5):
        found = [p for report in self.reports(embedder, fps) for p in report.passages]
        return sorted((p.boxes[0][0], p.boxes[-1][0]) for p in found)


def test_a_flicker_is_dropped_unless_the_user_gave_the_box(embedder):
    walks = [(1, 1, 12, 10, 90), (2, 5, 6, 300, 300)]
    assert Scripted(walks).spans(embedder) == [(1, 12)]
    assert Scripted(walks, threshold=None).spans(embedder) == [(1, 12), (5, 6)]
    assert Scripted(walks).spans(embedder, fps=1) == [(1, 12), (5, 6)]


def test_a_doubtful_box_continues_a_track_but_starts_none(embedder):
    walks = [(1, 1, 12, 10, 90), (2, 1, 12, 300, 300)]
    fading = Scripted(walks, lambda frame, person: 0.9 if person == 1 and frame < 8 else 0.3)
    assert fading.spans(embedder) == [(1, 12)]
    fading.threshold = 0.2
    assert fading.spans(embedder) == [(1, 12), (1, 12)]


def test_a_track_is_rejoined_after_an_occlusion_but_not_with_someone_else(embedder):
    hidden = Scripted([(1, 1, 25, 40, 280)], lambda frame, _: 0.9 * (not 8 < frame < 18))
    assert hidden.spans(embedder) == [(1, 25)]
    assert Scripted([(1, 1, 8, 40, 110), (2, 18, 25, 210, 280)]).spans(embedder) == [
        (1, 8),
        (18, 25),
    ]


def test_reports_do_not_cut_a_track_and_only_a_long_stay_is_cut(embedder, monkeypatch):
    monkeypatch.setattr(passages, "RECORDED", passages.Pace(report=1))
    standing = Scripted([(1, 3, 30, 100, 100)])
    *early, last = standing.reports(embedder)
    assert {(len(report.passages), report.settled) for report in early} == {(0, 0.4)}
    assert [len(passage.boxes) for passage in last.passages] == [28]
    monkeypatch.setattr(passages, "RECORDED", passages.Pace(longest=3))
    assert standing.spans(embedder) == [(3, 17), (18, 30)]


def test_add_video_finds_each_walk_with_the_bundled_detector(site, clip):
    site.add_video(clip[0])
    found = sorted([s.track[0][0], s.track[-1][0]] for s in site.get(site.find()))
    assert np.abs(np.subtract(found, [walk[1:3] for walk in footage.WALKS])).max() <= 1


def test_add_video_takes_an_array(site, clip):
    assert site.add_video(clip[0], np.loadtxt(clip[1], delimiter=",")).added == 4
    assert site.get(1)[0].track[0] == [1, *footage.boxes_at(1)[1]]


@pytest.mark.parametrize("wrap", [list, lambda xyxy: SimpleNamespace(xyxy=xyxy, confidence=[0.2])])
def test_add_video_takes_a_callable(site, clip, wrap):
    site.add_video(clip[0], lambda pixels: wrap([[5, 6, pixels.shape[1] / 8, 106]]))
    assert {tuple(row[1:]) for s in site.get(site.find()) for row in s.track} == {(5, 6, 45, 100)}


def test_add_video_refuses_other_detections(site, clip):
    with pytest.raises(PasserbyError, match="a detector to call"):
        site.add_video(clip[0], 7)


def test_a_scene_with_nobody_in_it_stores_nothing(site, tmp_path):
    noise = np.random.default_rng(0).integers(100, 150, (20, 60, 80, 3), np.uint8)
    pictures = [Image.fromarray(pixels).resize((320, 240)) for pixels in noise]
    site.add_video(footage.write_video(tmp_path / "empty.mp4", pictures))
    assert len(site) == 0
