"""A run's whole state in one safetensors file, replaced atomically."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from passerby.core.errors import PasserbyError
from passerby.core.files import replacing

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.safetensors"


class Snapshot(NamedTuple):
    modules: dict[str, Tensor]
    optimisers: dict[str, Tensor]


def snapshot(modules: nn.Module, optimisers: list[Optimizer]) -> Snapshot:
    """Copies in the host's memory, which later steps leave alone."""

    def copied(tensor: Tensor) -> Tensor:
        return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)

    return Snapshot(
        {f"modules/{name}": copied(tensor) for name, tensor in modules.state_dict().items()},
        {
            f"{number}/{index}/{key}": copied(tensor)
            for number, optimiser in enumerate(optimisers)
            for index, state in optimiser.state_dict()["state"].items()
            for key, tensor in state.items()
        },
    )


def save_checkpoint(path: Path, tensors: Snapshot, notes: dict[str, Any]) -> None:
    described = json.dumps(notes | {"format_version": FORMAT_VERSION})
    with replacing(path) as partial:
        save_file(tensors.modules | tensors.optimisers, partial, {"passerby": described})


def read_notes(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            notes: dict[str, Any] = json.loads(file.metadata()["passerby"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise PasserbyError(
            f"{path} is damaged: restore it, or train into a new folder."
        ) from error
    if notes["format_version"] > FORMAT_VERSION:
        raise PasserbyError(f"{path} is from a newer release: upgrade passerby.")
    return notes


def restore_checkpoint(path: Path, modules: nn.Module, optimisers: list[Optimizer]) -> None:
    weights: dict[str, Tensor] = {}
    states: list[dict[int, dict[str, Tensor]]] = [{} for _ in optimisers]
    for name, tensor in load_file(path).items():
        match name.split("/"):
            case ["modules", key]:
                weights[key] = tensor
            case [number, index, key]:
                states[int(number)].setdefault(int(index), {})[key] = tensor
    try:
        modules.load_state_dict(weights)
    except RuntimeError as error:
        raise PasserbyError(
            f"{path} does not fit this network and its losses: give those that the run began "
            "with, or choose another --out."
        ) from error
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        for weight, of_weight in optimiser.state.items():
            for key, tensor in of_weight.items():
                # Fused optimisers walk memory in order, so state must be laid out like its weight.
                if tensor.shape == weight.shape:
                    of_weight[key] = weight.detach().clone().copy_(tensor)
