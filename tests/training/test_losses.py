import itertools
import math

import numpy as np
import pytest
import tiny
import torch
from msgspec.structs import replace
from pytest import approx
from torch.nn import functional as F

from passerby import PasserbyError
from passerby.models.network import Features
from passerby.training import losses
from passerby.training.objective import Batch, Supervised

LABELS = torch.tensor([0, 0, 1, 1])
ALL = {"triplet": losses.triplet, "pair": losses.pair, **losses.METRIC_LOSSES}


def on_circle(*degrees):
    angles = torch.tensor(degrees).deg2rad()
    return 3 * torch.stack([angles.cos(), angles.sin()], 1)


def softplus(x):
    return math.log1p(math.exp(x))


def test_triplet_by_hand():
    # Anchors at 0, 2, 3 and 7 give 0, 0.3 + 2 - 1, 0.3 + 4 - 1 and 0.
    assert losses.triplet(torch.tensor([[0.0], [2], [3], [7]]), LABELS) == approx(4.6 / 4)


def test_triplet_against_loops():
    torch.manual_seed(0)
    features, labels = torch.randn(12, 5), torch.arange(12) // 3
    terms = []
    for a in range(12):
        distance = [(features[a] - features[b]).norm() for b in range(12)]
        farthest = max(d for b, d in enumerate(distance) if labels[b] == labels[a])
        nearest = min(d for b, d in enumerate(distance) if labels[b] != labels[a])
        terms.append(max(0, 0.3 + farthest - nearest))
    assert losses.triplet(features, labels) == approx(float(sum(terms)) / 12, abs=1e-5)


def test_triplet_averages_over_valid_anchors_only():
    features = torch.tensor([[0.0], [2], [3], [7]])
    assert losses.triplet(features, torch.tensor([1, 1, 3, 4])) == approx(1.3 / 2)


def test_pair_against_loops():
    torch.manual_seed(0)
    features, labels = torch.randn(6, 4), torch.arange(6) // 3
    cosine = F.cosine_similarity(features[:, None], features[None], dim=2)
    sums = [0.0] * 6
    for a, p, n in itertools.product(range(6), repeat=3):
        if a != p and labels[a] == labels[p] != labels[n]:
            sums[a] += math.exp(
                losses.PAIR_SCALE * (cosine[a, n] - cosine[a, p] + losses.PAIR_MARGIN)
            )
    assert losses.pair(features, labels) == approx(sum(map(math.log1p, sums)) / 6, rel=1e-5)


def test_circle_by_hand():
    # One positive pair at cosine 0.5; negative pairs at -0.5 and 0.5.
    pull = -32 * 0.75 * (0.5 - 0.75)
    push = math.log(math.exp(0) + math.exp(32 * 0.75 * 0.25))
    assert losses.circle(on_circle(0, 60, 120), LABELS[:3]) == approx(softplus(pull + push) / 3)


def test_contrast_by_hand():
    # Positive pairs lie √2 and 0 apart. The only negative pairs within 1 are 30° apart.
    expected = math.sqrt(2) + 1 - 2 * math.sin(math.radians(15))
    assert losses.contrast(on_circle(0, 90, 120, 120), LABELS) == approx(expected, abs=1e-5)


def test_instance_by_hand():
    # The two people's centres are 20° apart.
    expected = softplus(32 * (math.cos(math.radians(20)) - 1)) / 4
    assert losses.instance(on_circle(-10, 10, 15, 25), LABELS) == approx(expected, abs=1e-5)


def test_sphere_by_hand():
    # 60° from its class lies in the second sector: -cos 240° - 2. The other class is 30° away.
    expected = softplus(math.cos(math.radians(30)) + 1.5)
    assert losses.sphere(on_circle(60), LABELS[:1], on_circle(0, 90)) == approx(expected)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("labels", [[1, 1, 3, 4], [2, 2, 2], [5], [1, 2]])
@pytest.mark.parametrize("make", [torch.randn, torch.ones])
def test_awkward_batches_stay_finite(name, labels, make):
    features = make(len(labels), 4, requires_grad=True)
    loss = ALL[name](features, torch.tensor(labels))
    loss.backward()
    assert loss.isfinite()
    assert features.grad.isfinite().all()


def test_objective_smooths_labels_and_weighs_the_mean_over_heads():
    torch.manual_seed(0)
    heads = [torch.randn(4, 6), torch.randn(4, 6)]
    features = Features(heads, heads[:1], torch.cat(heads, 1))
    recipe = tiny.recipe("msmg", "label_smoothing=0.1", "losses.triplet=2", "losses.sphere=1")
    objective = Supervised(recipe, np.array([0, 0, 1, 1, 2, 3, 4]), features)
    targets = 0.9 * F.one_hot(LABELS, 5) + 0.1 / 5
    entropies = [
        -(targets * classify(head, LABELS).log_softmax(1)).sum(1).mean()
        for classify, head in zip(objective.classifiers, heads, strict=True)
    ]
    terms = objective(features, Batch.of(np.arange(4)))
    assert set(terms) == {"id", "triplet", "sphere"}
    assert terms["id"].item() == approx(sum(entropies).item() / 2)
    assert terms["triplet"].item() == approx(2 * losses.triplet(heads[0], LABELS).item())


def test_a_loss_with_a_weight_but_no_code_is_refused():
    recipe, head = replace(tiny.recipe("msmg"), own_losses={"mine": 1}), torch.randn(4, 6)
    with pytest.raises(PasserbyError, match="'mine' has a weight but no code"):
        Supervised(recipe, LABELS.numpy(), Features([], [], head))
