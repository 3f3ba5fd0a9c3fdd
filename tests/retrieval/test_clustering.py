"""Guessing who is who, and judging a model, without labels."""

import numpy as np
import pytest

from passerby.retrieval.clustering import Evidence, cluster, look_alikes, standardised
from passerby.retrieval.judging import (
    chosen_check,
    clarity,
    estimate_calibration,
    has_stalled,
    is_beyond_chance,
)
from passerby.retrieval.similarity import unit_vectors


def site(count, each, noise=0.7, seed=0):
    """Vectors, people and cameras. Each of two cameras adds more than a person does."""
    random = np.random.default_rng(seed)
    cameras, people = np.divmod(np.arange(2 * count).repeat(each), count)
    looks, biases = random.normal(size=(count, 256)), 2 * random.normal(size=(2, 256))
    own = noise * random.normal(size=(len(people), 256))
    return unit_vectors(looks[people] + biases[cameras] + own), people, cameras


@pytest.mark.parametrize(("count", "each"), [(300, 1), (150, 2), (60, 6)])
def test_people_are_found_whatever_their_number_of_pictures(count, each):
    vectors, people, cameras = site(count, each)
    labels, links = cluster(standardised(vectors, cameras), Evidence.of_cameras(cameras))
    assert len(np.unique(np.c_[labels, people], axis=0)) == labels.max() + 1  # none mixes people
    assert labels.max() < 1.1 * count
    assert links > 0.9 * count


def test_cameras_that_share_nobody_are_hardly_linked():
    vectors, people, cameras = site(400, 1)
    seen = people % 2 == cameras
    vectors, cameras = vectors[seen], cameras[seen]
    assert cluster(standardised(vectors, cameras), Evidence.of_cameras(cameras)).links < 40


def test_what_is_known_outweighs_appearance():
    vectors, people, cameras = site(40, 4)
    vectors, tracks = standardised(vectors, cameras), np.arange(len(people)) // 2
    tracks[[8, 12, 200]] = 1000  # people 2, 3 and, in the other camera, 10
    labels, _ = cluster(vectors, Evidence(cameras, tracks, [(0, 1)]))  # both are of person 0
    assert labels[0] == labels[1] != labels[2] == labels[3]
    assert labels[4] == labels[6]
    assert labels[8] == labels[12] == labels[200]


def test_a_look_alike_is_spared_unless_it_is_known_to_differ():
    vectors, _, cameras = (column[:80] for column in site(40, 2))
    labels = np.arange(80)  # each person is two clusters
    alike = look_alikes(standardised(vectors, cameras), labels, Evidence(cameras, labels, [(2, 3)]))
    assert 1 in alike[0]
    assert 3 not in alike[2]


def test_rounding_does_not_split_one_picture_into_clusters():
    noise, cameras = np.random.default_rng(0).normal(0, 1e-4, (200, 64)), np.zeros(200, int)
    vectors = standardised(unit_vectors(np.ones(64) / 8 + noise), cameras)
    assert not cluster(vectors, Evidence.of_cameras(cameras)).labels.any()


@pytest.mark.parametrize("camera_count", [1, 2])
def test_clarity_falls_with_a_worse_model(camera_count):
    def judged(noise):
        vectors, _, cameras = site(100, 2, noise)
        vectors, cameras = vectors[cameras < camera_count], cameras[cameras < camera_count]
        return clarity(
            standardised(vectors, cameras), Evidence.of_cameras(cameras), np.arange(40)
        ).mean()

    assert judged(0.5) > judged(1) > judged(2)


def test_the_start_stays_unless_it_is_clearly_beaten():
    assert chosen_check([5, 5.05, 4]) == 0
    assert chosen_check([5, 6, 5.99, 5.5]) == 2
    assert has_stalled([5, 6, 6, 6, 6])
    assert not has_stalled([5, 4, 4, 6, 6])


def test_a_gain_must_hold_for_several_people():
    gains = np.repeat([1, 0.9, -0.5], 20)
    assert is_beyond_chance(gains, np.arange(60) // 2)
    assert not is_beyond_chance(gains, np.arange(60) // 20)


def test_with_one_camera_clarity_follows_the_tracks():
    vectors, people, cameras = (column[:200] for column in site(50, 4))
    vectors, rows = standardised(vectors, cameras), np.arange(200)
    right, wrong = (clarity(vectors, Evidence(cameras, t), rows) for t in (people, rows % 50))
    assert right.mean() > 1 > wrong.mean()


def test_an_estimated_threshold_holds_for_other_people():
    vectors, people, _ = site(120, 2)
    known = people < 60
    threshold = estimate_calibration(vectors[known], people[known], "site").threshold
    scores, same = vectors[~known] @ vectors[~known].T, people[~known, None] == people[~known]
    assert (scores[~same] >= threshold).mean() <= 0.001
    assert (scores[same] >= threshold).mean() >= 0.5
