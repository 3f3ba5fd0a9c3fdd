"""No command replaces a user's file unasked, or an input at all."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw

from passerby import Gallery, PasserbyError
from passerby.core.folders import RUN_LOCK, find_crops
from passerby.core.marks import is_sheet
from passerby.core.outputs import run_folder
from passerby.datasets.drawn import draw_crop
from passerby.visualisation.saving import save_picture


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "crops").mkdir()
    for person in range(3):
        draw_crop(person).save(f"crops/{person}.png")
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("search crops/0.png --in crops --sheet out/a.png", "a.png"),
        ("search crops/0.png --in g --sheet out/a.jpg", "a.jpg"),
        ("link g --timeline out/a.png", "a.png"),
        ("link g --mot out", "door.tracks.txt"),
        ("embed crops --out out/a.npz", "a.npz"),
        ("demo --out out", "query/0024_c1s1_000001_00.jpg"),
    ],
)
def test_a_users_file_needs_overwrite_and_our_own_does_not(
    here, cli, clip, embedder, command, name
):
    with Gallery("g", embedder) as gallery:
        gallery.add_video(*clip) if "link" in command else gallery.add("crops")
    (mine := here / "out" / name).parent.mkdir(parents=True)
    mine.write_bytes(b"mine")
    before = contents(here / "out")
    assert "--overwrite" in cli.error(*command.split())
    assert contents(here / "out") == before
    cli(*command.split(), "--overwrite")
    assert mine.read_bytes() != b"mine"
    cli(*command.split())


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("demo --out .", "sheet.png"),
        ("explain crops --out a.png", "a.png"),
        ("detect crops/0.png --sheet a.png", "a.png"),
        ("ablate crops --table msmg-2 --out .", "msmg-2.md"),
        ("adapt crops --out run", "run/recipe.json"),
    ],
)
def test_other_commands_refuse_before_they_work(here, cli, command, name):
    (here / name).parent.mkdir(exist_ok=True)
    (here / name).write_bytes(b"mine")
    before = contents(here)
    assert "--overwrite" in cli.error(*command.split())
    assert contents(here) == before


@pytest.mark.parametrize("sheet", ["crops/1.png", "crops/../crops/1.png", "alias/1.png"])
@pytest.mark.parametrize("where", ["crops", "g"])
def test_an_input_is_never_replaced(here, cli, where, sheet):
    cli("index", "g", "crops")
    (here / "alias").symlink_to("crops")
    before = contents(here / "crops")
    assert "the input" in cli.error(
        "search", "crops/0.png", "--in", where, "--sheet", sheet, "--overwrite"
    )
    assert contents(here / "crops") == before


def test_forget_erases_nothing_if_its_sheet_is_refused(here, cli):
    cli("index", "g", "crops")
    (here / "mine.png").write_bytes(b"mine")
    assert cli.run("forget", "g", "--source", "crops", "--sheet", "mine.png", "--yes")
    assert (here / "mine.png").read_bytes() == b"mine"
    with Gallery("g") as gallery:
        assert len(gallery) == 3


@pytest.mark.parametrize("name", ["sheet.png", "sheet.jpg"])
def test_a_sheet_is_no_crop(here, cli, name):
    for _ in range(2):
        [result] = cli.json("search", "crops/0.png", "--in", "crops", "--sheet", f"crops/{name}")
        assert len(result["matches"]) == 3
    shutil.copy(f"crops/{name}", "crops/renamed.png")
    assert cli.json("index", "g", "crops")["sightings"] == 3
    assert "sheet that passerby drew" in cli.err
    assert cli.json("embed", "crops", "--out", "v.npz")["skipped"] == 0


@pytest.mark.parametrize("name", ["sheet.png", "sheet.jpg"])
def test_a_sheet_that_was_edited_is_the_users(tmp_path, name):
    save_picture(draw_crop(1), path := tmp_path / name)
    with Image.open(path) as picture:
        picture.verify()
    assert is_sheet(path)
    path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    assert not is_sheet(path)
    save_picture(draw_crop(1), path, overwrite=True)
    with Image.open(path) as picture:  # Pillow keeps a JPEG's comment, as editors do
        ImageDraw.Draw(picture).line((0, 0, 60, 60), "red")
        picture.save(path)
    assert find_crops([tmp_path]) == [path]
    with pytest.raises(PasserbyError, match="--overwrite"):
        save_picture(draw_crop(1), path)


def test_vectors_that_the_user_saved_again_are_the_users(here, cli):
    cli("embed", "crops", "--out", "v.npz")
    np.savez("v.npz", **dict(np.load("v.npz")))
    assert "--overwrite" in cli.error("embed", "crops", "--out", "v.npz")


@pytest.mark.parametrize(
    "command",
    [
        "embed crops --out new/deep/v.npz --model nothing",
        "embed empty.png --out new/v.npz",
        "demo --out new --model nothing",
        "adapt crops --out new/run",
    ],
)
def test_a_refused_command_leaves_no_folder(here, cli, command):
    (here / "empty.png").touch()
    cli.error(*command.split())
    assert not (here / "new").exists()


def test_a_folder_or_a_pipe_in_the_way_is_named(here, cli):
    (here / "folder.npz").mkdir()
    os.mkfifo(here / "pipe.npz")
    for out in ("folder.npz", "pipe.npz", "crops/0.png/v.npz"):
        assert "which is not a" in cli.error("embed", "crops", "--out", out, "--overwrite")


@pytest.mark.parametrize("name", ["recipe.json", "metrics.jsonl", "curves.png"])
def test_a_run_replaces_only_its_own_records(tmp_path, name):
    (tmp_path / "log.txt").touch()
    (tmp_path / name).touch()
    with pytest.raises(PasserbyError, match=f"{name} already exists"), run_folder(tmp_path):
        pass
    with pytest.raises(KeyError), run_folder(tmp_path, overwrite=True):
        raise KeyError
    assert not (tmp_path / RUN_LOCK).exists()
    with run_folder(tmp_path, overwrite=True), run_folder(tmp_path):
        assert (tmp_path / RUN_LOCK).exists()


def test_a_run_never_hides_a_folder_of_pictures(here):
    with pytest.raises(PasserbyError, match="of its own"), run_folder(here, overwrite=True):
        pass
    assert len(find_crops([here])) == 3
