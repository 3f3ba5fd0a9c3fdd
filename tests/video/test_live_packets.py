from types import SimpleNamespace

import numpy as np
import pytest

from passerby.video import live_packets
from passerby.video.live_packets import Arrival, Backlog, WallClock


def errors(filmed, stamps, arrivals):
    clock, found = WallClock(), []
    for stamp, arrival in zip(stamps.tolist(), arrivals.tolist(), strict=True):
        clock.observe(stamp, arrival)
        found.append(clock.filmed(stamp))
    return np.abs(found - filmed)


@pytest.mark.parametrize("drift", [-1e-3, 1e-3])
def test_times_stay_right_over_days_of_drift_jitter_and_stalls(drift):
    filmed = np.arange(0.0, 2 * 86_400)
    arrivals = filmed + np.random.default_rng(0).exponential(0.1, len(filmed))
    arrivals[5000::5000] += 9
    assert errors(filmed, filmed * (1 + drift), np.maximum.accumulate(arrivals))[20:].max() < 0.2


@pytest.mark.parametrize("jump", [-3600, -5, 5, 3600])
def test_a_jump_of_the_cameras_clock_changes_nothing(jump):
    filmed = np.arange(0, 100, 0.1)
    assert errors(filmed, filmed + jump * (filmed > 50), filmed).max() < 0.01


def test_times_follow_this_machine_after_a_suspend():
    stamps = np.arange(0, 100, 0.1)
    filmed = stamps + 3600 * (stamps > 50)
    assert errors(filmed, stamps, filmed).max() < 0.01


@pytest.mark.parametrize(("size", "keys"), [(1000, 20), (1_000_000, 50), (10, 3000)])
def test_the_backlog_is_bounded_and_goes_on_from_a_key_frame(size, keys):
    backlog, total = Backlog(), 9010
    for number in range(total):
        packet = SimpleNamespace(size=size, is_keyframe=number % keys == 0)
        backlog.put(Arrival(packet, None, number / 10))
        assert len(backlog._waiting) <= live_packets.MOST_PACKETS
        assert len(backlog._waiting) * size <= live_packets.MOST_BYTES + size
    kept = list(iter(lambda: backlog.take(0), None))
    assert kept[0].packet.is_keyframe
    assert [round(arrival.at * 10) for arrival in kept] == list(range(total - len(kept), total))
    assert len(kept) < 70
    assert backlog.dropped == total - len(kept)
