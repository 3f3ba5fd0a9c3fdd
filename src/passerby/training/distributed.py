"""Several processes under `torchrun`, sharing one global batch.

Every process draws the same batch, embeds its own share and gathers the others' features. The loss,
hard mining included, is then that of the whole batch, however many processes there are.
"""

import atexit
import logging
import os
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from timm.layers import convert_sync_batchnorm
from torch import Tensor, distributed, nn

from passerby.core.errors import PasserbyError
from passerby.core.progress import log
from passerby.models.network import Features, Network
from passerby.training.sampler import Integers

Value = TypeVar("Value")


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, share: Tensor) -> Tensor:
        shares = [torch.empty_like(share) for _ in range(distributed.get_world_size())]
        distributed.all_gather(shares, share)
        return torch.cat(shares)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        # Each process holds the whole loss, and DDP will average what should be summed.
        size = distributed.get_world_size()
        return gradient.chunk(size)[distributed.get_rank()] * size


class _FeaturesOf(nn.Module):
    """DDP only hooks `forward`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Features:
        return self.network.features(images)


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes files and prints."""
        return self.rank == 0

    def wrap(self, network: Network, device: torch.device, idle_weights: bool) -> nn.Module:
        module: nn.Module = _FeaturesOf(network)
        if self.size == 1:
            return module
        if device.type == "cuda":  # PyTorch has no synchronised batch norm for the CPU
            module = convert_sync_batchnorm(module)  # PyTorch's drops timm's fused activations
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=idle_weights)

    def share(self, batch: Integers) -> Integers:
        if len(batch) % self.size or len(batch) < 2 * self.size:
            raise PasserbyError(
                f"A batch of {len(batch)} does not give {self.size} processes an equal share of "
                "two or more: change batch, or the number of processes."
            )
        return batch[self.rank :: self.size]

    def gather(self, features: Features) -> Features:
        if self.size == 1:
            return features

        def whole(share: Tensor) -> Tensor:
            joined: Tensor = _Gather.apply(share.float().contiguous())
            return joined.unflatten(0, (self.size, -1)).transpose(0, 1).flatten(0, 1)

        identity, metric, descriptor = features
        return Features([*map(whole, identity)], [*map(whole, metric)], whole(descriptor))

    def agree(self, value: Value) -> Value:
        """The leader's value, in every process."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]


def join_processes() -> Processes:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return Processes()
    if not distributed.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
        atexit.register(distributed.destroy_process_group)
    processes = Processes(distributed.get_rank(), distributed.get_world_size())
    if not processes.leads:
        log.setLevel(logging.WARNING)
    return processes
