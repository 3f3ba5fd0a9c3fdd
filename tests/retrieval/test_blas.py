import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from passerby.retrieval import blas
from passerby.retrieval.in_memory import InMemory
from passerby.retrieval.matching import Person, search


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_search_uses_one_blas_thread_and_overlapping_ones_give_the_others_back(monkeypatch):
    blas._controller.cache_clear()  # other tests have loaded more libraries since
    among, seen = InMemory(np.eye(3, dtype=np.float32), [None] * 3), []
    monkeypatch.setattr(among, "doubts", lambda ids: seen.append(threads()) or [None] * len(ids))
    with threadpool_limits(2, "blas"):
        search(among, among.learn(None), Person(np.eye(3, dtype=np.float32)[0]), 1)
        assert (seen, threads()) == ([{1}], {2})
        first, second = blas.one_blas_thread(), blas.one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
