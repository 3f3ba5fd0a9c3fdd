import torch
from torch import nn

from passerby.models import build
from passerby.training.distributed import Processes


@torch.no_grad()
def test_synchronised_batch_norm_keeps_the_activations_of_timms_layers(monkeypatch):
    monkeypatch.setattr(nn.parallel, "DistributedDataParallel", lambda module, **_: module)
    network, images = build("detector", pretrained=False).eval(), torch.randn(1, 3, 64, 64)
    expected = network.stem(images)
    Processes(0, 2).wrap(network, torch.device("cuda"), False).eval()
    assert isinstance(network.stem[1], nn.SyncBatchNorm)
    torch.testing.assert_close(network.stem(images), expected)
