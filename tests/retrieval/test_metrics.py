import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from passerby import PasserbyError, evaluate
from passerby.retrieval import similarity
from passerby.retrieval.calibration import calibrate

QUERY = [[1.0, 0.0]]


def ranked(count):
    """Gallery vectors that QUERY ranks in order."""
    angles = np.linspace(0.1, 1.5, count)
    return np.stack([np.cos(angles), np.sin(angles)], 1)


def reference(queries, gallery, query_ids, gallery_ids, query_cameras, gallery_cameras):
    """(AP, first rank, INP) for each query with a match, by a full sort."""
    gallery = gallery / np.linalg.norm(gallery, axis=1, keepdims=True)
    rows = []
    for vector, person, camera in zip(queries, query_ids, query_cameras, strict=True):
        kept = [
            gallery_ids[i]
            for i in np.argsort(-gallery @ vector)
            if gallery_ids[i] != -1 and (gallery_ids[i], gallery_cameras[i]) != (person, camera)
        ]
        if ranks := [rank for rank, found in enumerate(kept, 1) if found == person]:
            precision = np.mean([hit / rank for hit, rank in enumerate(ranks, 1)])
            rows.append((precision, ranks[0], len(ranks) / ranks[-1]))
    return np.array(rows)


@pytest.mark.parametrize(("ap", "expected"), [("step", 0.830357), ("trapezoid", 0.811012)])
def test_worked_example(ap, expected):
    scores = evaluate(QUERY, ranked(8), query_ids=[1], gallery_ids=[1, 1, 2, 1, 2, 2, 1, 2], ap=ap)
    assert scores.map == approx(expected, abs=1e-6)
    assert scores.minp == approx(4 / 7)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 10_000), st.integers(1, 150), st.integers(2, 200), st.floats(0.05, 3))
def test_agrees_with_a_full_sort(seed, query_count, gallery_count, noise):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(21, 8))
    ids = random.integers(0, 20, query_count), random.integers(-1, 20, gallery_count)
    cameras = random.integers(0, 3, query_count), random.integers(0, 3, gallery_count)
    ids[1][0], cameras[1][0] = ids[0][0], 3
    vectors = [centres[side] + noise * random.normal(size=(len(side), 8)) for side in ids]
    expected = reference(*vectors, *ids, *cameras)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "BLOCK_VALUES", 1)
        scores = evaluate(
            *vectors,
            query_ids=ids[0],
            gallery_ids=ids[1],
            query_cameras=cameras[0],
            gallery_cameras=cameras[1],
        )
    assert (scores.queries, scores.skipped) == (len(expected), query_count - len(expected))
    assert (scores.map, scores.minp) == approx(expected[:, ::2].mean(0), abs=1e-5)
    assert scores.cmc == approx([(expected[:, 1] <= rank).mean() for rank in range(1, 51)])


def test_an_absent_query_is_skipped_and_a_small_gallery_has_a_full_cmc():
    scores = evaluate(QUERY * 2, ranked(6), query_ids=["a", "z"], gallery_ids=list("bbaccc"))
    assert (scores.queries, scores.skipped, scores.map) == (1, 1, approx(1 / 3))
    assert scores.cmc.tolist() == [0, 0] + [1] * 48


@pytest.mark.parametrize("gallery_ids", [[1, 2, 2, 2], [2, 2, 2, 1]])
def test_ties_never_favour_the_match(gallery_ids):
    assert evaluate(QUERY, QUERY * 4, query_ids=[1], gallery_ids=gallery_ids).map == 0.25


def test_one_camera_drops_the_same_camera_rule():
    scores = evaluate(
        QUERY,
        ranked(2),
        query_ids=[1],
        gallery_ids=[2, 1],
        query_cameras=[3],
        gallery_cameras=[3, 3],
    )
    assert (scores.map, scores.same_camera_rule) == (0.5, False)


def test_a_query_never_matches_itself():
    vectors, ids = ranked(3), [1, 2, 1]
    assert evaluate(vectors, vectors, query_ids=ids, gallery_ids=ids).map == 0.5
    named = {"query_sources": ["a"], "gallery_sources": ["a", "b", "c"]}
    assert evaluate(vectors[:1], vectors, query_ids=[1], gallery_ids=ids, **named).map == 0.5


def test_the_callers_arrays_are_left_alone():
    gallery = (2 * ranked(4)).astype(np.float32)
    evaluate(QUERY, gallery, query_ids=[1], gallery_ids=[1, 2, 1, -1])
    assert np.array_equal(gallery, (2 * ranked(4)).astype(np.float32))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gallery_ids": [1]}, "gallery_ids must have one entry"),
        ({"query_cameras": [1]}, "gallery_cameras"),
        ({"query_ids": [9]}, "No query's person"),
        ({"gallery_ids": [-1, -1]}, "only junk"),
        ({"query_vectors": [[np.nan, 0]]}, "NaN"),
        ({"query_vectors": [[1, 0, 0]]}, "one model"),
        ({"query_vectors": [1, 0]}, r"\(N, D\)"),
        ({"ap": "area"}, "trapezoid"),
    ],
)
def test_bad_input_is_named(changes, message):
    good = {
        "query_vectors": QUERY,
        "gallery_vectors": ranked(2),
        "query_ids": [1],
        "gallery_ids": [1, 2],
    }
    with pytest.raises(PasserbyError, match=message):
        evaluate(**good | changes)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([-np.inf, -1, 0, 0.5, 1]), max_size=300), st.integers(1, 20))
def test_best_is_a_stable_sort_of_the_finite_scores(values, count):
    expected = sorted((i for i, v in enumerate(values) if v > -np.inf), key=lambda i: -values[i])
    assert similarity.best(np.array(values, np.float32), count).tolist() == expected[:count]


def test_the_calibrated_threshold_has_the_false_match_rate_asked_for():
    random = np.random.default_rng(0)
    people = np.arange(600) // 4
    vectors = similarity.unit_vectors(
        random.normal(size=(150, 32))[people] + random.normal(size=(600, 32))
    )
    found = calibrate(vectors, people, None, 0.01, "noise")
    passing, same = vectors @ vectors.T >= found.threshold, people[:, None] == people
    assert 0.0095 < passing[~same].mean() <= 0.01
    assert found.true_match_rate == approx(
        passing[same & ~np.eye(600, dtype=bool)].mean(), abs=1e-3
    )
    with pytest.raises(PasserbyError, match="cannot measure"):
        calibrate(vectors, people, None, 1e-6, "noise")
