"""The order of one search's matches."""

from passerby.core.errors import PasserbyError
from passerby.retrieval.similarity import Floats, Indices, best, unit_vectors

SHORTLIST = 400  # a search re-ranks among this many, so its cost does not grow with the gallery
MOST_NEIGHBOURS = 100


def check_expand(expand: int) -> None:
    if not 0 <= expand <= MOST_NEIGHBOURS:
        raise PasserbyError(f"expand is {expand}: give 0 to {MOST_NEIGHBOURS} neighbours.")


def rank(
    query: Floats, vectors: Floats, scores: Floats, top: int, rerank: bool, expand: int
) -> Indices:
    """The rows of the `top` best vectors, by `scores` or by a refinement of their best."""
    check_expand(expand)
    if not (rerank or expand) or not len(scores):
        return best(scores, top)
    from passerby.retrieval.reranking import refined_rows  # SciPy is slow to import

    rows = best(scores, max(top, SHORTLIST))
    [refined] = refined_rows(unit_vectors(query[None]), vectors[rows], rerank, expand)
    return rows[best(refined, top)]
