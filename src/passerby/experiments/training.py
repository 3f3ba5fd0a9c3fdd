"""`passerby.train`, which the command line calls too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from passerby.experiments.supervising import supervised_run, train_supervised

# isort: split
from msgspec.structs import replace
from torch import nn

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.manifest import DETECTOR, Manifest, model_folder, read_manifest
from passerby.core.outputs import run_folder
from passerby.core.progress import log
from passerby.core.registry import PLUGINS, registered_networks
from passerby.datasets import HOLDOUT
from passerby.experiments.data import Data, read_data, split_data
from passerby.experiments.resuming import Plan, joined_changes, plan_run, run_settings
from passerby.models import CONFIGS, ModelConfig
from passerby.models.detector import DetectorConfig
from passerby.models.own import OwnConfig
from passerby.training.losses import Loss
from passerby.training.presets import RECIPES, load_recipe
from passerby.training.settings import Changes, Recipe, with_network

FINE_TUNING_RATE = 0.2  # of the recipe's, or a small data set would overwrite what a model knows


@dataclass(frozen=True)
class Trained:
    """A finished run. It stands for its folder wherever a model or a path is wanted."""

    folder: Path
    manifest: Manifest = field(repr=False)

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """For each data set, `map`, `rank1` and the others that `evaluate` prints."""
        return self.manifest.scores

    def __fspath__(self) -> str:
        return str(self.folder)


def train(
    data: Data,
    out: StrPath,
    *,
    recipe: StrPath = "quick",
    network: nn.Module | str | None = None,
    losses: Mapping[str, Loss | float] | None = None,
    model: StrPath | None = None,
    teachers: StrPath | Sequence[StrPath] = (),
    holdout: float = HOLDOUT,
    validate: bool = False,
    score: bool = True,
    overwrite: bool = False,
    settings: Changes = (),
    **keywords: Any,
) -> Trained | None:
    """Train a model into a folder. The same call again resumes the run.

    Args:
        data: A data set's folder or table, several of them, or a list of (path, person, camera).
            The camera may be left out.
        out: The run's folder, which ends as a model folder.
        recipe: A name from `passerby recipes`, or a recipe.json file.
        network: In place of the recipe's, a module from B×3×H×W to B×D, which is trained in
            place. It may also be the name of a registered or a built-in network.
        losses: Functions from B×D features and B labels to one number, by name, to use beside
            the recipe's losses. A number in place of a function sets a named loss's weight.
        model: A model folder or a bundled model, to fine-tune. If it was trained from your own
            module, give that as `network` again.
        teachers: Model folders or bundled models whose vectors the network also learns from.
        holdout: For data without a test split, the share of people to test on.
        validate: Score on people held out of the training set, during training and at its end,
            and leave the test set alone.
        score: Score the exported model, and measure its threshold.
        overwrite: Replace a recipe.json or a log of yours that is in the way.
        settings: Changes to the recipe, as "KEY=VALUE" texts or as values by key.
        **keywords: More changes, such as `steps=5`, `size=(256, 128)` or `augment={"twins": 0}`.

    Returns:
        The model's `folder`, `scores` and `manifest`. Under `torchrun`, every process but the
        first gets None.

    Example:
        >>> trained = train("passerby-demo", "runs/mine", steps=50)
        >>> vectors = Embedder(trained).embed(["a.jpg", "b.jpg"])
    """
    out, losses = Path(out), losses or {}
    teachers = [teachers] if isinstance(teachers, str | PathLike) else teachers
    own = {name: loss for name, loss in losses.items() if callable(loss)}
    weights = {f"losses.{name}": weight for name, weight in losses.items() if name not in own}
    changes = joined_changes(settings, keywords, weights)
    plan = plan_training(out, str(recipe), changes, model, teachers, network, [*own])
    module = network if isinstance(network, nn.Module) else None
    with run_folder(out, overwrite=overwrite):
        if isinstance(plan.recipe.model, DetectorConfig):
            if teachers or validate or plan.recipe.own_losses:
                raise PasserbyError(
                    "--teacher, --validate and your own losses are for Re-ID models: "
                    "leave them out."
                )
            manifest = _train_detector(data, plan, out, holdout, score)
        else:
            datasets = read_data(data, holdout, validate)
            log.info("\n".join(dataset.summary() for dataset in datasets))
            held_out = [dataset.query for dataset in datasets if validate]
            run = supervised_run(datasets, plan, out, module=module, held_out=held_out)
            manifest = train_supervised(run, datasets, own, score)
    return Trained(out, manifest) if manifest else None


def plan_training(
    out: Path,
    name: str,
    changes: Changes = (),
    model: StrPath | None = None,
    teachers: Sequence[StrPath] = (),
    network: nn.Module | str | None = None,
    own_losses: Sequence[str] = (),
) -> Plan:
    """`name` is a recipe's, or a recipe file's. The rest is as for `train`."""
    recipe, named = load_recipe(name), name in RECIPES
    given = [f"own_losses.{loss}" for loss in own_losses]
    if recipe.name == "detector" and model in (None, "default"):
        model = DETECTOR
    if model is not None and named:
        recipe = replace(recipe, lr=recipe.lr * FINE_TUNING_RATE)
    if network is not None:
        config = _config_of(network, recipe)
        if model is not None:  # which brings its own settings
            _check_same_network(config, model)
        elif named or config.backbone != recipe.model.backbone:
            recipe = with_network(recipe, config)
            built_in = [key for key in run_settings(recipe) if key.startswith("model.")]
            given += ["model.backbone"] if isinstance(config, OwnConfig) else built_in
    recipe = replace(recipe, own_losses=dict.fromkeys(own_losses, 1.0) | recipe.own_losses)
    return plan_run(out, recipe, changes, model, teachers, named=named, chosen=given)


def _config_of(network: nn.Module | str, recipe: Recipe) -> ModelConfig:
    if isinstance(network, nn.Module):
        names = (name for name, made in registered_networks().items() if made is type(network))
        name = next(names, type(network).__name__)
    elif not isinstance(network, str):
        raise PasserbyError("network must be a name or a module, such as Mine() and not Mine.")
    elif network in registered_networks():
        name = network
    elif network in CONFIGS:
        return CONFIGS[network]
    else:
        raise PasserbyError(
            f"There is no network '{network}': use {', '.join([*registered_networks(), *CONFIGS])}"
            f", or register it in a file that {PLUGINS} names."
        )
    return OwnConfig(backbone=name, size=recipe.model.size, dimensions=recipe.model.dimensions)


def _check_same_network(config: ModelConfig, model: StrPath) -> None:
    stored = read_manifest(model_folder(model)).architecture
    if stored.get("family") != config.__struct_config__.tag:
        raise PasserbyError(
            f"{model} was not trained from the network {config.backbone}: leave one of them out."
        )


def _train_detector(
    data: Data, plan: Plan, out: Path, holdout: float, score: bool
) -> Manifest | None:
    from passerby.datasets.scenes import read_scenes
    from passerby.experiments.detecting import train_detector

    paths, crops = split_data(data)
    if crops:
        raise PasserbyError("A detector learns from boxes: give a folder in YOLO's format.")
    scenes = [read_scenes(path, holdout) for path in paths]
    log.info("\n".join(part.summary() for part in scenes))
    return train_detector(scenes, plan, out, scored=score)
