from passerby.retrieval.linking import Span, link
from passerby.retrieval.similarity import unit_vectors


def test_twins_in_one_frame_never_join_even_through_a_third_track():
    vectors = unit_vectors([[1, 0.1], [1, -0.1], [1, 0.01], [0, 1]])
    assert link(
        vectors, [Span("a", 1, 9), Span("a", 9, 20), Span("b", 1, 9), None], 0.5, False
    ) == [1, 2, 1, 3]
