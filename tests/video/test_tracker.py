import numpy as np

from passerby.video.tracker import Tracker


def test_a_doubtful_box_continues_a_track_but_starts_none():
    tracker = Tracker()
    [track] = tracker.update(np.array([[0, 0, 20, 50, 0.9], [99, 0, 20, 50, 0.4]]), 0).values()
    assert tracker.update(np.array([[3.0, 0, 20, 50, 0.4]]), 0.1) == {0: track}
    tracker.update(np.empty((0, 5)), 1)
    assert tracker.update(np.array([[3.0, 0, 20, 50, 0.9]]), 5)[0] is not track
