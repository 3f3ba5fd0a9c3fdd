"""The bundled detector, on drawn people."""

import footage
import numpy as np
import pytest
from PIL import Image, ImageDraw

from passerby import Detections, Detector, Embedder, PasserbyError
from passerby.core.boxes import overlaps, suppress_duplicates
from passerby.core.manifest import DEFAULT, DETECTOR, read_manifest
from passerby.datasets.drawn import draw_figure
from passerby.video.frames import Frame
from passerby.video.graph_detector import GraphDetector, overview_size


@pytest.fixture(scope="module")
def detector():
    return Detector()


def scene(size, *people):
    """Each person is a left, a top and a height. Also gives their boxes."""
    picture = Image.new("RGB", size, (140, 142, 138))
    for person, (left, top, height) in enumerate(people, 1):
        draw_figure(ImageDraw.Draw(picture), person, (left, top, height / 2, height), 0.6)
    boxes = [[left + 0.085 * h, top + 0.02 * h, 0.33 * h, 0.95 * h] for left, top, h in people]
    return np.asarray(picture), np.reshape(boxes, (-1, 4))


@pytest.mark.parametrize(
    ("size", "people"),
    [
        ((320, 240), [(20, 90, 32), (150, 20, 200)]),
        ((1920, 1080), [(100, 700, 36), (500, 300, 200), (1200, 60, 1000)]),
        ((3840, 2160), [(300, 1500, 36), (2000, 400, 1500)]),
        ((360, 640), [(100, 200, 300)]),
    ],
)
def test_near_and_far_people_are_found_once_from_left_to_right(detector, size, people):
    pixels, boxes = scene(size, *people)
    found = detector(pixels)
    assert len(found) == len(people)
    assert overlaps(found.xywh, boxes).min() > 0.5


def test_a_person_larger_than_the_frame_gets_a_box_inside_it(detector):
    [[left, top, right, bottom]] = detector(scene((640, 480), (150, -20, 620))[0]).xyxy
    assert 150 < left < 280 < right < 460
    assert 0 <= top < 40 < 440 < bottom <= 480


def test_files_and_bgr_arrays_give_the_same_boxes(detector, tmp_path):
    footage.picture_at(3).save(tmp_path / "a.png")
    expected, flipped = detector(tmp_path / "a.png"), np.array(footage.picture_at(3))[..., ::-1]
    assert len(expected) == 2
    assert np.array_equal(detector(flipped.copy(), bgr=True).xyxy, expected.xyxy)
    assert not np.array_equal(detector(flipped).confidence, expected.confidence)


@pytest.mark.parametrize("shape", [(240, 320, 3), (1, 1, 3), (2, 5000, 3)])
def test_an_empty_picture_gives_empty_arrays(detector, shape):
    found = detector(np.full(shape, 90, np.uint8))
    assert (found.xyxy.shape, found.confidence.shape) == ((0, 4), (0,))


def test_the_bundled_folder_is_small_and_holds_its_threshold(detector):
    manifest = read_manifest(DETECTOR)
    assert (manifest.precision, detector.threshold) == ("int8", manifest.threshold)
    assert sum(file.stat().st_size for file in DETECTOR.iterdir()) <= 5_000_000
    assert any("Non-commercial" in data.terms for data in manifest.training_data)
    assert not len(Detector(threshold=1)(footage.picture_at(3)))


def test_mistakes_are_named(detector):
    with pytest.raises(PasserbyError, match="uint8"):
        detector(np.zeros((9, 9, 3)))
    with pytest.raises(PasserbyError, match="not a detector"):
        Detector(DEFAULT)
    with pytest.raises(PasserbyError, match="not a Re-ID model"):
        Embedder(DETECTOR)


def test_only_a_kept_box_suppresses_others():
    chain = np.array([[left, 0, left + 100, 100.0] for left in (0, 20, 40)])
    kept = suppress_duplicates(Detections(chain, np.array([0.9, 0.8, 0.7])))
    assert kept.confidence.tolist() == [0.9, 0.7]
    many = np.tile(chain[[0, 2]], (100, 1))  # with ties, and in several blocks
    assert len(suppress_duplicates(Detections(many, np.linspace(1, 0, 200).round(1)))) == 2


def looks(monkeypatch, detector, pictures):
    """The frames that were looked at, and those that were looked at closely."""
    seen, candidates = [], GraphDetector._run

    def noting(self, frame, pixels, lowest):
        if pixels.shape[0] >= overview_size(frame.size)[0]:
            seen.append(frame.number)
        return candidates(self, frame, pixels, lowest)

    monkeypatch.setattr(GraphDetector, "_run", noting)
    frames = [Frame.of(index + 1, index / 10, pixels) for index, pixels in enumerate(pictures)]
    answered = [frame.number for frame, _ in detector.detect(frames)]
    assert answered == list(range(1, len(frames) + 1, 2))
    return sorted(set(seen)), sorted({number for number in seen if seen.count(number) > 1})


def test_a_still_scene_is_looked_at_once(monkeypatch, detector):
    pictures = [np.asarray(footage.picture_at(1 if index < 30 else 2)) for index in range(36)]
    assert looks(monkeypatch, detector, pictures) == ([1, 31], [])


@pytest.mark.parametrize(("height", "close"), [(300, [1, 11]), (40, [1, 11, 13, 15])])
def test_a_large_frame_is_searched_closely_while_someone_is_far(
    monkeypatch, detector, height, close
):
    pictures = [scene((1280, 720), (100 + 9 * step, 200, height))[0] for step in range(16)]
    assert looks(monkeypatch, detector, pictures)[1] == close
