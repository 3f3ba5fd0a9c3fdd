import footage
import numpy as np
import pytest
import torch

from passerby import Detections, PasserbyError, Tracker
from passerby.video import tracker as module


def see(tracker, seconds, lefts, bgr=False):
    """The ids of the people in `lefts`, which gives each one's place."""
    walks = [(person, 1, 2, left, left) for person, left in lefts.items()]
    xyxy = [[x, y, x + w, y + h] for x, y, w, h in footage.boxes_at(1, walks).values()]
    pixels = np.asarray(footage.picture_at(1, walks))
    return tracker.update(pixels[..., ::-1] if bgr else pixels, xyxy, seconds, bgr=bgr).tolist()


def test_someone_who_steps_into_anothers_place_keeps_their_own_id(embedder):
    tracker = Tracker(embedder)
    ids = [see(tracker, t, {1: 90 + 75 * t, 2: 15 + 75 * t}, bgr=t == 2) for t in range(4)]
    assert ids == [[1, 2]] * 4


def test_people_who_meet_and_turn_back_are_not_swapped(embedder):
    tracker = Tracker(embedder)
    gaps = [130, 100, 70, 40, 40, 70, 100, 130]
    ids = [see(tracker, t / 2, {1: 170 - gap, 2: 170 + gap}) for t, gap in enumerate(gaps)]
    assert ids == [[1, 2]] * 8


@pytest.mark.parametrize(("away", "expected"), [(30, [3, 2]), (90, [3, 4])])
def test_a_return_within_the_set_time_gets_the_same_id(embedder, away, expected):
    tracker = Tracker(embedder, remember=60)
    assert see(tracker, 0, {1: 20, 2: 200}) == [1, 2]
    assert see(tracker, 1, {}) == []
    assert see(tracker, away, {3: 200, 2: 20}) == expected


def test_two_lookalikes_in_one_frame_never_share_an_id(embedder):
    tracker = Tracker(embedder)
    see(tracker, 0, {1: 20})
    half = np.asarray(footage.picture_at(1, [(1, 1, 2, 20, 20)]))[:, :200]
    ids = tracker.update(np.hstack([half, half]), [[20, 42, 84, 170], [220, 42, 284, 170]], 20)
    assert sorted(ids) == [1, 2]


def test_memory_is_bounded(embedder, monkeypatch):
    monkeypatch.setattr(module, "MOST_REMEMBERED", 3)
    tracker = Tracker(embedder, remember=1e9)
    for person in range(1, 9):
        see(tracker, 10 * person, {person: 100})
    assert len(tracker._people) == 4


def test_an_empty_box_leaves_the_others_aligned(embedder):
    frame = np.asarray(footage.picture_at(1))
    xyxy = np.array([[10, 42, 74, 170], [900, 0, 950, 99], [330, 54, 394, 182]])
    assert Tracker(embedder).update(frame, xyxy, 0).tolist() == [1, -1, 2]
    vectors = embedder.embed(frame[..., ::-1], xyxy=xyxy, bgr=True)
    crops = [frame[42:170, 10:74], frame[54:182, 330:394]]
    assert np.array_equal(vectors[[0, 2]], embedder.embed(crops))
    assert np.array_equal(vectors[[0, 2]], embedder.embed([c[..., ::-1] for c in crops], bgr=True))
    assert not vectors[1].any()
    for given in (Detections(xyxy, np.ones(3)), torch.tensor(xyxy * 1.0, requires_grad=True)):
        assert np.array_equal(embedder.embed(frame, xyxy=given), vectors)
    assert embedder.embed(frame, xyxy=[]).shape == (0, embedder.dimensions)


def test_mistakes_are_named(embedder):
    tracker, frame = Tracker(embedder), footage.picture_at(1)
    see(tracker, 5, {1: 20})
    for xyxy, seconds, message in [
        ([], 4, "order of time"),
        ([[200, 40, 64, 128]], 6, "not a width"),
        ([[1, 2, 3]], 6, "N×4"),
        ([[0.1, 0.2, 0.3, 0.9]], 6, "fractions"),
        ([], "noon", "give a number"),
        ([[1, 2, 3, np.nan]], 6, "finite"),
    ]:
        with pytest.raises(PasserbyError, match=message):
            tracker.update(frame, xyxy, seconds)
    assert see(tracker, 5.1, {1: 20}) == [1]
