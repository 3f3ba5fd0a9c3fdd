import pytest
import torch
from torch import nn
from torch.nn import functional as F

from passerby.training import pooling
from passerby.training.classifier import COSINE_MARGIN, COSINE_SCALE, Classifier
from passerby.training.hardware import Hardware


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("bf16", 2e-2)])
def test_cosine_gradients_equal_those_through_normalised_weights(precision, error):
    torch.manual_seed(0)
    classifier, labels = Classifier(16, 9, "cosine"), torch.arange(6)
    head, weight = torch.randn(6, 16, requires_grad=True), classifier.linear.weight
    with Hardware(torch.device("cpu"), precision).arithmetic():
        ours = classifier(head, labels)
    cosines = F.normalize(head) @ F.normalize(weight).T
    plain = COSINE_SCALE * (cosines - COSINE_MARGIN * F.one_hot(labels, 9))
    found, expected = (
        (logits, *torch.autograd.grad(F.cross_entropy(logits, labels), (head, weight)))
        for logits in (ours, plain)
    )
    for value, reference in zip(found, expected, strict=True):
        assert (value - reference).norm() < error * reference.norm()


@pytest.mark.parametrize(("rows", "learns", "ours"), [(8, False, 1), (7, False, 0), (8, True, 0)])
def test_pooling_equals_pytorchs(rows, learns, ours, monkeypatch):
    calls, max_pool = [], pooling.max_pool
    monkeypatch.setattr(pooling, "max_pool", lambda maps: calls.append(1) or max_pool(maps))
    layer, maps = nn.MaxPool2d(3, 2, 1), torch.randn(2, 4, rows, 6, requires_grad=learns)
    with Hardware(torch.device("cpu"), "fp32").arithmetic():
        found = layer(maps)
    assert found.equal(layer(maps))
    assert len(calls) == ours
