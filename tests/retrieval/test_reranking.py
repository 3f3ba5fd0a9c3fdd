import tracemalloc

import numpy as np
import pytest

from passerby import evaluate
from passerby.retrieval.reranking import refined_rows
from passerby.retrieval.similarity import unit_vectors


def people(count, each, noise, seed=0):
    random = np.random.default_rng(seed)
    ids = np.arange(count * each) % count
    return unit_vectors(
        random.normal(size=(count, 32))[ids] + noise * random.normal(size=(len(ids), 32))
    ), ids


def dense_reranking(vectors, queries):
    """Zhong et al.'s equations with sets and dense matrices."""
    distance = (2 - 2 * vectors @ vectors.T).astype(float) ** 2
    distance /= distance.max(1, keepdims=True)
    order = distance.argsort(1)

    def reciprocal(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    encoding = np.zeros_like(distance)
    for i in range(len(vectors)):
        wide = reciprocal(i, 20)
        halves = [reciprocal(j, 10) for j in wide]
        members = list(wide.union(*(h for h in halves if 3 * len(h & wide) > 2 * len(h))))
        encoding[i, members] = np.exp(-distance[i, members]) / np.exp(-distance[i, members]).sum()
    encoding = encoding[order[:, :6]].mean(1)
    pairs = encoding[:queries, None], encoding[None, queries:]
    jaccard = 1 - np.minimum(*pairs).sum(2) / np.maximum(*pairs).sum(2)
    return 0.7 * jaccard + 0.3 * distance[:queries, queries:]


@pytest.mark.parametrize("size", [3, 15, 200])
def test_sparse_reranking_equals_the_dense_equations(size):
    vectors, count = people(20, 10, 1.0)[0][:size], size // 3
    rows = np.array(list(refined_rows(vectors[:count], vectors[count:], rerank=True, expand=0)))
    assert np.allclose(0.7 - rows, dense_reranking(vectors, count), atol=1e-5)


@pytest.mark.parametrize("option", [{"rerank": True}, {"expand": 5}])
def test_refinement_helps_clustered_vectors(option):
    vectors, ids = people(40, 20, 1.1)
    data = {"query_ids": ids[:80], "gallery_ids": ids[80:]}
    plain, refined = (evaluate(vectors[:80], vectors[80:], **data, **o) for o in ({}, option))
    assert refined.map > plain.map + 0.05


def test_identical_vectors_rerank_without_nan():
    rows = list(refined_rows(*np.split(unit_vectors(np.ones((40, 4))), [5]), rerank=True, expand=3))
    assert np.isfinite(rows).all()


def test_search_and_evaluate_take_both_options(cli, drawn, tmp_path):
    query, folder = min((drawn / "query").iterdir()), drawn / "bounding_box_test"
    cli("index", tmp_path / "g", folder)
    options = "--rerank", "--expand", 2
    found = [
        cli.json("search", query, "--in", place, *options)[0]["matches"]
        for place in (folder, tmp_path / "g")
    ]
    assert [match["source"] for match in found[0]] == [match["source"] for match in found[1]]
    assert found[0][0]["same_id"]
    assert cli.json("evaluate", drawn, *options)["map"] > 0.7


@pytest.mark.slow
def test_a_gallery_of_80_000_reranks_in_bounded_memory():
    random = np.random.default_rng(0)
    ids = np.arange(80_100) % 4000
    vectors = random.normal(size=(4000, 16))[ids] + 0.2 * random.normal(size=(len(ids), 16))
    tracemalloc.start()
    try:
        scores = evaluate(
            vectors[:100], vectors[100:], query_ids=ids[:100], gallery_ids=ids[100:], rerank=True
        )
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1e9  # the dense matrix alone would take 26 GB
    assert scores.map > 0.9
