"""What the `cross-domain` recipe adds to `quick`."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pytest import approx

from passerby.core.errors import PasserbyError
from passerby.datasets import read_dataset
from passerby.experiments.supervising import numbered, objective_of
from passerby.models import build
from passerby.training.augment import augment
from passerby.training.presets import RECIPES
from passerby.training.settings import Augmentation, override


def augmented(crop, **settings):
    torch.manual_seed(0)
    network = SimpleNamespace(normalise=lambda images: images)
    crops = crop.to(torch.uint8)[None, :, :, None].repeat(500, 1, 1, 3)
    return augment(crops, Augmentation(flip=0, erase=0, **settings), network)[:, 0]


def span(values):
    return [values.min().item(), values.max().item()]


def test_gamma_bends_grey_both_ways():
    powers = augmented(torch.full((4, 4), 51), gamma=0.3).log() / np.log(0.2)
    assert span(powers) == approx(np.exp([-0.3, 0.3]), abs=0.01)


def test_blur_softens_and_sharpens():
    stripes = torch.tensor([98, 158]).repeat(6, 18)
    contrast = augmented(stripes, blur=1).std((1, 2)) / (stripes / 255).std()
    assert contrast.min() < 0.3 < 1.4 < contrast.max()


def test_scale_changes_height_and_width_apart():
    crop = torch.zeros(80, 80)
    crop[20:60, 20:60] = 255
    images = augmented(crop, scale=0.2)
    heights, widths = images[:, :, 40].sum(1), images[:, 40].sum(1)
    assert span(heights) + span(widths) == approx([40 / 1.2, 40 / 0.8] * 2, abs=0.5)
    assert (heights - widths).abs().max() > 10


@pytest.mark.parametrize(("batch", "apart"), [(16, True), (64, False)])
def test_a_batch_is_from_one_data_set_if_each_can_fill_it(drawn, batch, apart):
    datasets = [read_dataset(drawn)] * 2
    recipe = override(RECIPES["cross-domain"], [f"batch={batch}"])
    run = SimpleNamespace(
        recipe=recipe, groups=numbered(datasets, "person"), start=None, teachers=()
    )
    objective = objective_of(run, datasets)(build(recipe.model, pretrained=False).example())
    batches = objective.batches(np.random.default_rng(0))
    sets = {frozenset(batch.rows // len(datasets[0].train)) for batch in batches}
    assert sets == ({frozenset([0]), frozenset([1])} if apart else {frozenset([0, 1])})


def test_each_stage_learns_its_own_centring():
    network = build("cross-domain", pretrained=False, size=(32, 16))
    network.features(torch.randn(3, 3, 32, 16)).descriptor[0].sum().backward()
    assert [int(layer.share.grad.any()) for layer in network.centrings] == [1, 1, 1]
    with pytest.raises(PasserbyError, match="Only a ResNet"):
        build("cross-domain", pretrained=False, backbone="mobilenetv4_conv_small")
