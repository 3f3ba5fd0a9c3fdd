"""OSNet, and importing torchreid's checkpoints of it."""

from pathlib import Path

import numpy as np
import pytest
import torch
from foreign import osnet_checkpoint

from passerby import Embedder, PasserbyError
from passerby.core.images import load_crop
from passerby.datasets.drawn import draw_crop
from passerby.experiments.importing.folder import import_model
from passerby.experiments.training import plan_training
from passerby.models import build
from passerby.models.osnet.checkpoint import read_osnet
from passerby.models.weights import load_network

SIZE = (64, 32)
# The sum of each quarter of the descriptor that torchreid's own networks give for these weights.
TORCHREID = {
    "osnet": [4.1791, 3.4983, 3.1496, 5.3096],
    "osnet_ibn": [2.7615, 1.8301, 0.8697, 1.7904],
    "osnet_ain": [5.1107, 4.8178, 2.8832, 4.8929],
}


def saved(content, path, **options):
    torch.save(content, path, **options)
    return path


@pytest.mark.parametrize("variant", TORCHREID)
def test_each_variant_computes_what_torchreid_does(variant, tmp_path):
    network, config = read_osnet(saved(osnet_checkpoint(variant), tmp_path / "a.pth"), SIZE)
    picture = torch.rand(1, 3, *SIZE, generator=torch.Generator().manual_seed(1))
    with torch.no_grad():
        quarters = network.describe(picture).view(4, -1).sum(1)
    assert config.backbone == variant
    assert quarters.tolist() == pytest.approx(TORCHREID[variant], abs=1e-3)


def test_a_trainers_checkpoint_becomes_a_folder_that_can_be_fine_tuned(tmp_path):
    weights = {f"module.{name}": tensor for name, tensor in osnet_checkpoint().items()}
    stored = {"state_dict": weights, "epoch": 60, "rank1": np.float32(0.9)}
    file = saved(stored, tmp_path / "model.pth.tar-60", _use_new_zipfile_serialization=False)
    model = tmp_path / "model"
    import_model(file, model, "torchreid", size=SIZE, channels="bgr")
    crops = np.stack([load_crop(draw_crop(person), SIZE) for person in (1, 2)])
    with torch.no_grad():
        bgr = torch.from_numpy(crops).flip(3).permute(0, 3, 1, 2) / 255
        expected = read_osnet(file, SIZE)[0](bgr)
    assert np.allclose(Embedder(model, precision="fp32").embed(crops), expected, atol=1e-5)

    recipe, start, *_ = plan_training(tmp_path / "run", "quick", [], model)
    network = load_network(start, into=build(recipe.model, pretrained=False))
    assert torch.allclose(network(bgr.flip(1)), expected, atol=1e-5)


def test_a_checkpoint_runs_no_code(tmp_path):
    class Marks:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    file = saved(osnet_checkpoint() | {"extra": Marks()}, tmp_path / "a.pth")
    with pytest.raises(PasserbyError, match="could run code"):
        import_model(file, tmp_path / "model", "torchreid")
    assert [*tmp_path.iterdir()] == [file]


def test_other_checkpoints_are_refused(tmp_path):
    whole = osnet_checkpoint()
    partial = {name: tensor for name, tensor in whole.items() if "conv3.1.gate" not in name}
    others = [partial, whole | {"more.weight": torch.ones(1)}, {"model": whole}, torch.ones(3)]
    for content in others:
        with pytest.raises(PasserbyError, match="not one of torchreid's OSNet"):
            read_osnet(saved(content, tmp_path / "a.pth"), SIZE)
    file = saved(whole, tmp_path / "a.pth")
    with pytest.raises(PasserbyError, match="to ONNX"):
        import_model(file, tmp_path / "model", "fast-reid")
    for content in (file.read_bytes()[:5000], b"", b"<!DOCTYPE html>"):
        file.write_bytes(content)
        with pytest.raises(PasserbyError, match="damaged"):
            read_osnet(file, SIZE)
