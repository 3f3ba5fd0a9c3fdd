"""`evaluate` with its options, with a distance matrix, and for several models at once."""

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from passerby import Embedder, PasserbyError, evaluate
from passerby.datasets import read_dataset
from passerby.datasets.drawn import draw_crop
from passerby.evaluation.tables import as_latex, as_markdown, comparison


@pytest.fixture(scope="module")
def confusable(tmp_path_factory):
    """Ids 1 and 2 look alike, and so on, and a query has two views, so every option matters."""
    root = tmp_path_factory.mktemp("R&D_site")
    for split, camera, shots in (("query", 1, 2), ("gallery", 2, 2)):
        (root / split).mkdir()
        for person, shot in np.ndindex(6, shots):
            look = np.array(draw_crop(person // 3, camera + shot, 2 * person + shot))
            Image.fromarray(look).save(root / split / f"{person + 1:04}_c{camera}_{shot}.png")
    return root


def test_each_option_gives_what_python_does(cli, confusable, embedder):
    data, labels, vectors = read_dataset(confusable), {}, {}
    for side in ("query", "gallery"):
        crops = getattr(data, side)
        labels[f"{side}_ids"] = [crop.person for crop in crops]
        vectors[side] = [embedder.embed([c.path for c in crops], flip=flip) for flip in (0, 1)]
    plain, flipped = zip(*vectors.values(), strict=True)
    pooled = plain[0].reshape(6, 2, -1).mean(1).repeat(2, axis=0)
    expected = {
        "": evaluate(*plain, **labels),
        "--flip": evaluate(*flipped, **labels),
        "--multi-query": evaluate(pooled, plain[1], **labels),
        "--ap trapezoid": evaluate(*plain, **labels, ap="trapezoid"),
        "--expand 2": evaluate(*plain, **labels, expand=2),
    }
    assert len({scores.map for scores in expected.values()}) == len(expected)
    for flags, scores in expected.items():
        found = cli.json("evaluate", confusable, *flags.split())
        assert found == approx(scores.as_dict() | {"same_camera_rule": True})


def test_several_models_on_several_data_sets(cli, confusable, drawn, monkeypatch):
    def embed(self, paths, flip):
        """Each model reads another band of the picture."""
        band = 40 if self.folder.name == "market" else 90
        return np.stack([np.asarray(Image.open(path), np.float32)[band].ravel() for path in paths])

    monkeypatch.setattr(Embedder, "embed", embed)
    command = "evaluate", drawn, confusable, "--model", "market", "--model", "accurate"
    results = cli.json(*command)
    alone = cli.json("evaluate", drawn, "--model", "accurate")
    assert results[2] == {"model": "accurate", "data": drawn.name} | alone
    assert len({result["map"] for result in results}) == 4
    figures = [f"{100 * result[key]:.1f}" for result in results[2:] for key in ("map", "rank1")]
    assert f"| accurate | {' | '.join(figures)} |\n" in cli(*command, "--table", "markdown")
    latex = cli(*command, "--table", "latex")
    assert f"accurate & {' & '.join(figures)} \\\\\n" in latex
    assert r"R\&D\_site0 mAP" in latex
    assert "Choose one" in cli.error(*command, "--table", "latex", "--json")


def test_a_table_shortens_absolute_paths_while_they_still_differ():
    models = ["market", "/home/me/market", "/home/me/runs/a", "runs/b"]
    data = ["/home/me/door/crops", "/home/me/hall/crops"]
    results = [{"model": m, "data": d, "map": 0, "rank1": 0} for m in models for d in data]
    header, *rows = comparison(results)
    assert header[1::2] == ["door/crops mAP", "hall/crops mAP"]
    assert [row[0] for row in rows] == ["market", "me/market", "a", "runs/b"]


def test_names_stay_text_in_a_table():
    cells = [["model", "50%"], [r"[a]|<b>\input{x}", "1"]]
    assert as_markdown(cells).splitlines()[2] == r"| \[a\]\|\<b\>\\input{x} | 1 |"
    assert r"50\%" in as_latex(cells)
    assert r"\textbackslash{}input\{x\} & 1" in as_latex(cells)


@pytest.mark.parametrize("with_itself", [False, True])
def test_distances_score_as_their_vectors_do(with_itself):
    random = np.random.default_rng(0)
    ids = np.arange(60) // 5 - 1
    queries, gallery = random.normal(size=(12, 8))[ids] + random.normal(size=(2, 60, 8))
    queries, gallery = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (queries, gallery))
    gallery = queries if with_itself else gallery
    labels = {"query_ids": ids, "gallery_ids": ids}
    distances = np.linalg.norm(queries[:, None] - gallery, axis=2)
    given = distances.copy()
    expected = evaluate(queries, gallery, **labels).as_dict()
    assert evaluate(distances=given, **labels).as_dict() == approx(expected)
    assert np.array_equal(given, distances)


def test_distances_keep_their_precision_and_may_be_infinite():
    labels = {"query_ids": [7], "gallery_ids": [8, 7, 7]}
    assert evaluate(distances=[[1 + 1e-12, 1, np.inf]], **labels).map == approx((1 + 2 / 3) / 2)
    assert evaluate(distances=np.array([[0, 1, 2]], np.uint8), **labels).cmc[0] == 0
    for options, message in (
        ({"distances": [[0, np.nan, 1]]}, "NaN"),
        ({"distances": [[0], [1], [2]]}, "one entry for each"),
        ({"distances": [[0, 1, 2]], "rerank": True}, "need the vectors"),
        ({}, "either"),
    ):
        with pytest.raises(PasserbyError, match=message):
            evaluate(**options, **labels)
