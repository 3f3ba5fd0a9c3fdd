"""The commands' verdicts, on drawn people."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from passerby import Gallery
from passerby.datasets.drawn import draw_crop, draw_dataset


@pytest.fixture(scope="module")
def crowd(tmp_path_factory, embedder):
    root = tmp_path_factory.mktemp("crowd")
    draw_dataset(root, train=0, test=24, cameras=4, shots=1)
    with Gallery(root / "g", embedder) as gallery:
        gallery.add(root / "bounding_box_test")
    return root


@pytest.fixture
def copy(crowd, tmp_path):
    return shutil.copy(crowd / "g", tmp_path / "g")


def test_a_folder_and_its_gallery_give_one_answer(crowd, cli):
    folder, gallery = (
        cli.json("search", crowd / "query", "--in", crowd / where, "--top", 2)
        for where in ("bounding_box_test", "g")
    )
    for ours, theirs in zip(folder, gallery, strict=True):
        assert ours["confident"] == theirs["confident"]
        for match, stored in zip(ours["matches"], theirs["matches"], strict=True):
            assert match == pytest.approx({key: stored[key] for key in match}, abs=2e-3)
    confident = [m for result in folder for m in result["matches"] if m["confident"]]
    assert sum(m["same_id"] for m in confident) >= max(len(folder), 0.9 * len(confident))
    most = max(folder, key=lambda result: result["confident"])
    table = cli("search", most["query"], "--in", crowd / "g", "--top", 1)
    assert f"{most['confident']} confident matches, {most['confident'] - 1} of them past" in table


def test_forget_takes_the_confident_and_offers_the_possible(crowd, copy, cli, monkeypatch):
    with Gallery(copy) as gallery:
        found = {query: gallery.find_like(query) for query in sorted((crowd / "query").iterdir())}
    query, (sure, possible) = next((q, f) for q, f in found.items() if f[0] and len(f[1]) > 1)
    forget = "forget", copy, "--like", query
    assert f"that remain: {len(possible)}." in cli(
        *forget, "--preview", "--sheet", copy.with_name("s.png")
    )
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n9999\n"))
    assert "Nothing was erased: 9999" in cli.error(*forget)
    spare = shutil.copy(copy, copy.with_name("spare"))
    monkeypatch.setattr("sys.stdin", io.StringIO(f"y\n{possible[0]}\n"))
    done = cli.json(*forget)
    assert (done["sightings"], done["possible"]) == (sorted([*sure, possible[0]]), possible[1:])
    done = cli.json("forget", spare, "--like", query, "--yes")
    assert (done["erased"], done["possible"]) == (len(sure), possible)


def test_a_group_keeps_its_id_when_another_is_erased(copy, cli):
    before = cli.json("link", copy)
    group = next(p for p in before[1:] if len(p["sightings"]) > 2)
    with Gallery(copy) as gallery:
        gallery.forget([sighting["id"] for sighting in before[0]["sightings"]])
    [after] = (p for p in cli.json("link", copy) if p["group"] == group["group"])
    assert (after["person"] < group["person"], len(after["sightings"]) > 1) == (True, True)


def test_compare_has_three_answers(cli, tmp_path):
    answers = {}
    for person in range(30):
        draw_crop(person).save(other := tmp_path / f"{person}.png")
        found = cli.json("compare", tmp_path / "0.png", other)
        answers[found["same"]] = found["score"], other
        if len(answers) == 3:
            break
    assert answers[False][0] < found["different_below"] <= answers[None][0] < found["threshold"]
    assert answers[True][0] >= found["threshold"]
    assert "not sure" in cli("compare", tmp_path / "0.png", answers[None][1])


def test_evaluate_can_score_as_a_gallery(cli, tmp_path):
    """The second camera has its red and blue swapped."""
    for person in range(1, 31):
        Image.fromarray(np.asarray(draw_crop(person, 2))[..., ::-1]).save(
            tmp_path / f"{person:04}_c2_1.png"
        )
        draw_crop(person).save(tmp_path / f"{person:04}_c1_1.png")
    plain, learned = (
        cli.json("evaluate", tmp_path, "--holdout", 1, *flag)["map"]
        for flag in ([], ["--as-gallery"])
    )
    assert learned > plain
