import csv
import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from passerby.cli import main
from passerby.visualisation.sheet import COLOURS


@pytest.fixture
def query(drawn):
    return min((drawn / "query").iterdir())


def test_demo_finds_its_people_and_frames_them(tmp_path, cli):
    *results, videos = cli.json("demo", "--out", tmp_path)
    assert len(videos["matches"]) == 6
    # Person 3 comes third at the door and second in the hall.
    assert sorted((m["camera"], m["time"][17:19]) for m in videos["matches"][:2]) == [
        ("door", "02"),
        ("hall", "21"),
    ]
    assert [result["matches"][0]["same_id"] for result in results] == [True] * 5
    sheet = Image.open(tmp_path / "sheet.png")
    colours = {"#{:02x}{:02x}{:02x}".format(*rgb) for _, rgb in sheet.getcolors(1_000_000)}
    assert {COLOURS["right"], COLOURS["wrong"]} <= colours


def test_search_ranks_by_likeness_and_scores_by_cosine(cli, drawn, query, embedder):
    folder = drawn / "bounding_box_test"
    [result] = cli.json("search", query, "--in", folder, "--top", 5)
    paths = sorted(folder.iterdir())
    scores = embedder.embed(paths) @ embedder.embed(query)[0]
    assert result["query"] == str(query)
    matches, cosines = result["matches"], dict(zip(map(str, paths), scores, strict=True))
    assert Path(matches[0]["source"]).name[:4] == query.name[:4]
    assert matches == sorted(matches, key=lambda match: -match["likeness"])
    expected = [cosines[match["source"]] for match in matches]
    assert [match["score"] for match in matches] == pytest.approx(expected, abs=1e-5)
    assert len(matches) == 5
    assert len(cli.json("search", drawn / "query", "--in", folder)) == 8
    assert len(cli.json("search", drawn / "query", "--in", folder, "--together")) == 1


def test_bad_files_are_skipped_and_names_stay_text(tmp_path, cli, query, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(query, "=1+1 [red]\x1b[2J.jpg")
    (tmp_path / "broken.jpg").write_text("no")
    table = cli("search", query, "--in", ".", "--sheet", "sheet.jpg")
    assert "=1+1 [red]\\x1b[2J.jpg" in table
    assert "Skipped broken.jpg" in cli.err
    rows = list(csv.DictReader(io.StringIO(cli("search", query, "--in", ".", "--csv"))))
    assert rows[0]["source"].startswith("'=1+1")


def test_an_unreadable_query_among_several_is_reported(tmp_path, cli, drawn, query):
    (empty := tmp_path / "empty.jpg").touch()
    for flags in ([], ["--together"]):
        [result] = cli.json("search", empty, query, "--in", drawn / "query", *flags)
        assert result["query"] == result["matches"][0]["source"] == str(query)
        assert f"Skipped {empty}" in cli.err
    assert "empty.jpg" in cli.error("search", empty, "--in", drawn / "query")


def test_redirected_text_is_utf8_under_any_code_page(tmp_path, query, monkeypatch):
    shutil.copy(query, tmp_path / "Zoë 東門.jpg")
    (tmp_path / "Łódź.jpg").touch()
    out, err = (io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for _ in "oe")
    monkeypatch.setattr(sys, "stdout", out)
    monkeypatch.setattr(sys, "stderr", err)
    assert main(["search", str(query), "--in", str(tmp_path), "--csv"]) == 0
    assert "Zoë 東門.jpg" in out.buffer.getvalue().decode()
    assert "Łódź.jpg" in err.buffer.getvalue().decode()


def test_embed(tmp_path, cli, drawn, embedder):
    cli("embed", drawn / "query", "--out", tmp_path / "v.npz")
    saved = np.load(tmp_path / "v.npz")
    assert list(saved["paths"]) == sorted(map(str, (drawn / "query").iterdir()))
    assert np.array_equal(saved["vectors"], embedder.embed(list(saved["paths"])))


def test_evaluate(cli, drawn):
    scores = cli.json("evaluate", drawn)
    assert (scores["queries"], scores["skipped"]) == (8, 0)
    assert 0.7 < scores["map"] <= 1
    assert scores["rank1"] <= scores["rank5"] <= scores["rank10"]


def test_evaluate_without_cameras_never_matches_a_file_with_itself(tmp_path, cli, drawn):
    # Each "person" here is two different people, so only self-matches could score well.
    for index, path in enumerate(sorted((drawn / "query").iterdir())[:6]):
        (tmp_path / "abc"[index // 2]).mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / "abc"[index // 2] / f"{index}.jpg")
    scores = cli.json("evaluate", tmp_path)
    assert (scores["queries"], scores["same_camera_rule"]) == (6, False)
    assert scores["rank1"] < 1
    assert "Cameras are unknown" in cli.err


def test_calibrate_then_compare(tmp_path, cli, drawn, query):
    found = cli.json("calibrate", drawn, "--false-match-rate", 0.02, "--out", tmp_path)
    other = max((drawn / "query").iterdir())
    same, different = (cli.json("compare", query, b, "--model", tmp_path) for b in (query, other))
    assert (same["same"], different["same"]) == (True, False)
    assert same["threshold"] == found["threshold"] != cli.json("compare", query, other)["threshold"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search missing.jpg --in {data}", "missing.jpg does not exist"),
        ("search {query} --in missing", "missing does not exist"),
        ("search {query} --in .", "holds no pictures"),
        ("search {query} --in {data} --top 0", "top"),
        ("search {query} --in {data} --sheet a.txt", ".png or .jpg"),
        ("search {query} --in {data} --sheet {query}", "overwrite"),
        ("search {query} --in {data} --model nothing", "not a model folder"),
        ("search {query} --in {data} --camera 1", "need a gallery"),
        ("search {query}", "--in"),
        ("embed {query} --out a.txt", ".npz"),
        ("evaluate .", "holds no pictures"),
        ("train {data} --out run --recipe fast", "no recipe 'fast'"),
        ("train {data} --out run --set batch=30", "multiple"),
        ("serch", "search"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(
    tmp_path, monkeypatch, cli, drawn, query, command, message
):
    monkeypatch.chdir(tmp_path)
    assert message in cli.error(*(word.format(data=drawn, query=query) for word in command.split()))
    assert list(tmp_path.iterdir()) == []


def test_a_missing_extra_is_named(drawn):
    hidden = (
        "import sys; sys.modules['torch'] = None; from passerby.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", hidden, "train", drawn, "--out", "unused"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert ".[train]" in result.stderr
