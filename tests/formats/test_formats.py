"""Files written by released versions. They are never regenerated: add a folder for a new format."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from passerby import Embedder, Gallery
from passerby.core.errors import PasserbyError
from passerby.core.images import load_crop
from passerby.datasets.drawn import draw_crop
from passerby.export.graph import FromPixels
from passerby.models.weights import load_network


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("1"), tmp_path / "1")


def test_a_model_folder_gives_the_vector_that_it_gave(stored):
    crop, expected = load_crop(stored / "crop.png", (64, 32)).copy(), np.load(stored / "vector.npy")
    assert np.allclose(
        Embedder(stored / "model", precision="fp32").embed(crop), expected, atol=1e-4
    )
    with torch.no_grad():
        assert np.allclose(
            FromPixels(load_network(stored / "model"))(torch.from_numpy(crop[None])),
            expected,
            atol=1e-4,
        )


def test_a_checkpoint_resumes(stored, drawn, cli):
    run = stored / "run"
    assert (
        cli.json("train", drawn, "--recipe", run / "recipe.json", "--out", run)["training"]["steps"]
        == 6
    )
    assert "Resuming at step 3" in cli.err


def test_a_gallery_opens_whole_and_moves_to_the_bundled_model(stored):
    with Gallery(stored / "gallery.sqlite", stored / "model") as gallery:
        assert gallery.cameras() == {"door": 4, "hall": 1}
        [match] = gallery.search(stored / "crop.png", top=1)
        assert (match.label, match.time.timestamp(), match.score > 0.99) == ("drawn", 1e9, True)
        assert [len(sighting.track) for sighting in gallery.get(gallery.find(camera="door"))] == [
            30,
            30,
            30,
            25,
        ]
        assert gallery.log()[0].action == "forget"
    with Gallery(stored / "gallery.sqlite") as gallery:
        assert gallery.reindex() == 5
        assert gallery.search(draw_crop(9), top=1)[0].label == "drawn"


def test_a_gallery_in_format_2_opens_whole(stored, tmp_path):
    """It is format 1's sample, upgraded, with more crops and tracks, some of them erased."""
    path = shutil.copy(Path(__file__).with_name("2") / "gallery.sqlite", tmp_path)
    with Gallery(path, stored / "model") as gallery:
        checked = gallery.check()
        assert (checked.sightings, checked.faults, checked.mended) == (8, [], [])
        assert gallery.cameras() == {None: 1, "door": 4, "gate": 2, "hall": 1}
        assert gallery.search(stored / "crop.png", top=1, camera="hall")[0].score > 0.99
        assert [len(s.track) for s in gallery.get(gallery.find(camera="gate"))] == [30, 25]
        person = gallery.person("Drawn person")
        assert person.confirmed + person.rejected == gallery.find(camera="gate")
        assert gallery.add(stored / "crop.png").unchanged == 1
        assert gallery.add(Path(__file__).with_name("2") / "erased.png").erased == 1


def test_a_gallery_of_the_released_default_opens_with_it(tmp_path, cli, embedder):
    Gallery(tmp_path / "site.gallery", "market").close()
    with Gallery(tmp_path / "site.gallery") as gallery:
        assert gallery.embedder.manifest.fingerprint.startswith("76fb01ee2e7f")
        with pytest.raises(PasserbyError, match="embed with the gallery's model"):
            gallery.search(vectors=embedder.embed(draw_crop(1)))
    assert "(market)" in cli("info", tmp_path / "site.gallery")
    assert "passerby reindex" in cli.err
    cli("reindex", tmp_path / "site.gallery")
    assert "(default)" in cli("info", tmp_path / "site.gallery")
    assert "passerby reindex" not in cli.err
