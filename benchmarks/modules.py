"""What each module of a network does, before and after a short run."""

import math
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from passerby.cli.options import Assignments
from passerby.cli.output import print_table
from passerby.datasets import HOLDOUT, Dataset, read_dataset
from passerby.datasets.splitting import hold_out
from passerby.evaluation.scoring import score
from passerby.experiments.supervising import numbered
from passerby.models import build
from passerby.models.mhdnet.fusion import Fusion
from passerby.models.network import Network
from passerby.training.augment import as_images
from passerby.training.loop import Trainer
from passerby.training.objective import Supervised
from passerby.training.pictures import Pictures, decode_crops
from passerby.training.presets import load_recipe
from passerby.training.settings import override

GATES = ("alpha", "beta", "gate", "sum.weights")
BATCH = 64


def main(
    data: Path, recipe: str = "msmg-small", steps: int = 200, settings: Assignments = ()
) -> None:
    """Activations, gradients, attention and gates, then each head's mAP on held-out people."""
    chosen = override(load_recipe(recipe), [*settings, f"steps={steps}"])
    dataset = hold_out(read_dataset(data), HOLDOUT)
    torch.manual_seed(chosen.seed)
    network = build(chosen.model, chosen.pretrained)
    labels, cameras = (numbered([dataset], field) for field in ("person", "camera"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        crops, held_out = (
            decode_crops([crop.path for crop in split], network.size, folder)
            for split in (dataset.train, dataset.gallery)
        )
        objective = partial(Supervised, chosen, labels, cameras=cameras)
        trainer = Trainer(chosen, network, objective, folder, {})
        before, began = _measure(trainer, crops), process_time()
        trainer.run(crops)
        speed = trainer.state.images / (process_time() - began)
        trainer.objective.finish(trainer.step, crops)
        after = _measure(trainer, crops)
        rows = [[key, f"{before[key]:.3g}", f"{after[key]:.3g}"] for key in before]
        print_table([["measure", "at the start", f"after {steps} steps"], *rows])
        print()
        maps = [[key, f"{100 * value:.1f}"] for key, value in _heads(trainer, dataset, held_out)]
        print_table([["vector", "mAP"], *maps])
    print(f"\n{speed:.0f} pictures for each CPU second, on {trainer.hardware}")


def _parts(module: nn.Module, prefix: str = "", depth: int = 2) -> Iterator[tuple[str, nn.Module]]:
    """The modules that a paper would name: lists of them are opened, and plain stacks are not."""
    for name, child in module.named_children():
        own_code = not type(child).__module__.startswith("torch.")
        if isinstance(child, nn.ModuleList | nn.ModuleDict):
            yield from _parts(child, f"{prefix}{name}.", depth)
        elif name == "blocks" or (own_code and depth > 1 and name in ("vit", "cnn")):
            yield from _parts(child, f"{prefix}{name}.", depth - 1)
        elif any(True for _ in child.parameters()):
            yield prefix + name, child


class _Softmaxes(TorchFunctionMode):
    """Notes how sharp each attention is, under the name of the module that is running."""

    def __init__(self, figures: dict[str, float]) -> None:
        self.figures, self.running = figures, ""

    def begin(self, name: str, *_: object) -> None:
        self.running = name

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **(keywords or {}))
        if function is Tensor.softmax:
            logits, weights = arguments[0].detach().float(), result.detach().float()
            entropy = torch.special.entr(weights).sum(-1).mean() / math.log(weights.shape[-1])
            self.figures[f"{self.running}: spread of logits"] = float(logits.std(-1).mean())
            self.figures[f"{self.running}: entropy, from 0 (one-hot) to 1"] = float(entropy)
        return result


def _reach(figures: dict[str, float], name: str, fusion: Fusion, inputs: tuple) -> None:
    """How much of the ViT's patches comes through the gate."""
    state, tokens, _ = inputs
    with torch.no_grad():
        added = fusion.forward(state, torch.zeros_like(tokens), nn.Identity())[1]
    figures[f"{name}: CNN's input over the tokens"] = float(added.norm() / tokens.detach().norm())


def _measure(trainer: Trainer, crops: Pictures) -> dict[str, float]:
    """On one training batch, leaving the network as it was."""
    network, figures = trainer.network, {}
    kept = {key: tensor.clone() for key, tensor in trainer.modules.state_dict().items()}
    softmaxes = _Softmaxes(figures)

    def note(name: str, module: nn.Module, inputs: object, output: Tensor | tuple) -> None:
        last = output if isinstance(output, Tensor) else output[-1]
        figures[f"{name}: output RMS"] = float(last.detach().float().square().mean().sqrt())

    hooks = [part.register_forward_hook(partial(note, name)) for name, part in _parts(network)]
    for name, module in network.named_modules():
        if (kind := type(module).__name__).endswith("Attention"):
            begin = partial(softmaxes.begin, f"{name} ({kind})")
            hooks.append(module.register_forward_pre_hook(begin))
        elif isinstance(module, Fusion):
            hooks.append(module.register_forward_pre_hook(partial(_reach, figures, name)))
    batch = trainer.objective.batches(np.random.default_rng(0))[0]
    batch = batch._replace(turns=np.zeros_like(batch.turns))
    images = as_images(torch.from_numpy(np.asarray(crops)[batch.rows]))
    with trainer.hardware.arithmetic(), softmaxes:
        features = network.train().features(network.normalise(images.to(trainer.hardware.device)))
        sum(trainer.objective(features, batch).values()).backward()
    for name, part in _parts(network):
        if learning := [w for w in part.parameters() if w.grad is not None]:
            size, gradient = map(nn.utils.get_total_norm, (learning, [w.grad for w in learning]))
            figures[f"{name}: gradient over weight norm"] = float(gradient / size.clamp(min=1e-9))
    for name, weight in network.named_parameters():
        if name.endswith(GATES):
            figures[f"{name}: mean size"] = float(weight.detach().abs().mean())
    for hook in hooks:
        hook.remove()
    trainer.modules.zero_grad()
    trainer.modules.load_state_dict(kept)
    return dict(sorted(figures.items()))


@torch.no_grad()
def _heads(trainer: Trainer, dataset: Dataset, crops: Pictures) -> Iterator[tuple[str, float]]:
    network: Network = trainer.network.eval()
    parts = []
    for start in range(0, len(crops), BATCH):
        pixels = torch.from_numpy(np.array(crops[start : start + BATCH]))
        with trainer.hardware.arithmetic():
            features = network.features(
                network.normalise(as_images(pixels.to(trainer.hardware.device)))
            )
        parts.append([vector.float() for vector in (*features.identity, features.descriptor)])
    *heads, whole = map(torch.cat, zip(*parts, strict=True))
    vectors = {f"head {number}": head for number, head in enumerate(heads, start=1)}
    for number in range(len(heads) if heads[1:] else 0):
        vectors[f"all but head {number + 1}"] = torch.cat(heads[:number] + heads[number + 1 :], 1)
    vectors |= {"descriptor": whole, "as exported": network.finish(whole)}
    for name, vector in vectors.items():
        yield name, score(dataset, lambda _, vector=vector: vector.cpu().numpy()).map
