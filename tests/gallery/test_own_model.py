"""A gallery opens with the model that made it."""

import shutil

import pytest

from passerby import Gallery, PasserbyError
from passerby.core.manifest import ACCURATE, DEFAULT, GRAPH


def test_no_command_needs_the_model_again(cli, location, crops, other_model):
    query = crops / "p1/0.png"
    cli("index", location, crops / "p1", "--model", other_model.folder)
    cli("index", location, crops / "p2")
    assert cli.json("search", query, "--in", location)[0]["matches"][0]["score"] > 0.999
    assert cli.json("link", location)
    assert cli.json("info", location)["model_folder"] == str(other_model.folder.resolve())
    assert "leave --model out" in cli.error("search", query, "--in", location, "--model=default")
    cli("reindex", location, "--model", "accurate")
    with Gallery(location) as gallery:
        assert gallery.embedder.folder == gallery.model_folder == ACCURATE
        assert not gallery.transactions.store.settings.model_paths


@pytest.fixture
def project(tmp_path, crops, other_model):
    model = shutil.copytree(other_model.folder, tmp_path / "project/runs/site")
    with Gallery(tmp_path / "project/site.gallery", model) as gallery:
        gallery.add(crops)
    return tmp_path / "project"


def test_the_gallery_may_move_alone_or_with_its_model(project, tmp_path):
    with Gallery(shutil.copy(project / "site.gallery", tmp_path)) as gallery:
        assert gallery.embedder.folder == project.resolve() / "runs/site"
    moved = project.rename(tmp_path / "moved")
    with Gallery(moved / "site.gallery") as gallery:
        assert gallery.embedder.folder == moved.resolve() / "runs/site"


def test_a_lost_model_is_named_and_is_remembered_at_its_new_place(cli, project, crops):
    path, moved = project / "site.gallery", (project / "runs/site").rename(project / "model")
    assert "runs/site" in cli.error("search", crops / "p1/0.png", "--in", path)
    assert cli.json("forget", path, "--sighting", 1, "--yes")["erased"] == 1
    cli("index", path, crops, "--model", moved)
    assert cli.json("info", path)["model_folder"] == str(moved.resolve())


@pytest.mark.parametrize("replaced", ["manifest.json", GRAPH])
def test_another_model_in_that_folder_is_never_used(project, crops, replaced):
    shutil.copy(DEFAULT / replaced, project / "runs/site")
    with Gallery(project / "site.gallery") as gallery:
        assert (gallery.model_folder is None) == (replaced != GRAPH)
        with pytest.raises(PasserbyError, match=r"no longer there|not the file"):
            gallery.search(crops / "p1/0.png")
