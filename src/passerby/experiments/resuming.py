"""What a command means for a run's folder: a new run, or the one that is there, as it began.

Named recipes and the model called `default` change between releases. So a run goes on with the
recipe and the models that its checkpoint states, and only what the user gave must stay the same.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from passerby.training.checkpoint import CHECKPOINT, read_notes

# isort: split
import msgspec
from msgspec.structs import replace

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.manifest import BUNDLED, MANIFEST, MARKET, model_folder, read_manifest
from passerby.core.progress import log
from passerby.models import parse_config
from passerby.training.settings import (
    RECORD_KEEPING,
    Changes,
    Recipe,
    as_fields,
    flatten,
    nest,
    override,
    parse_recipe,
    typed_changes,
    with_network,
)


class Command(msgspec.Struct, frozen=True):
    """What the user gave, as against what the release filled in."""

    settings: list[str] = []
    models: dict[str, str] = {}  # the fingerprint that each bundled model's name stood for


class Begun(NamedTuple):
    """A run, as its checkpoint describes it."""

    recipe: Recipe
    inputs: dict[str, Any]  # the fingerprints of its data, starting model and teachers
    command: Command


class Plan(NamedTuple):
    """The arguments of `Run` that follow from a command."""

    recipe: Recipe
    start: Path | None = None
    teachers: Sequence[Path] = ()
    command: Command = Command()


def read_begun(folder: Path) -> Begun | None:
    """The run in `folder`, if there is one. This is the one migration of older checkpoints."""
    if not (folder / CHECKPOINT).exists():
        return None
    stated = {"teacher": []} | read_notes(folder / CHECKPOINT)["identity"]
    inputs = {key: stated.pop(key) for key in ("data", "starting model", "teacher")}
    # Releases up to 0.2.0 kept no command. Their named recipes set no steps or minutes, and their
    # default model is now called 'market'.
    command = stated.pop("command", None) or {
        "settings": [key for key in ("steps", "minutes") if stated[key]],
        "models": {"default": read_manifest(MARKET).fingerprint},
    }
    # A setting that is not stated came later, and its declared default is what runs did before.
    return Begun(parse_recipe(nest(stated)), inputs, msgspec.convert(command, Command))


def joined_changes(settings: Changes, *more: Mapping[str, Any]) -> Changes:
    """The argument `settings` of `train` or `adapt`, which may be one change, and then `more`."""
    return [*([settings] if isinstance(settings, str | Mapping) else settings), *more]


def plan_run(
    out: Path,
    recipe: Recipe,
    changes: Changes = (),
    model: StrPath | None = None,
    teachers: Iterable[StrPath] = (),
    *,
    named: bool = True,
    chosen: Sequence[str] = (),
) -> Plan:
    """Work out the recipe and the models for a run into `out`.

    Args:
        out: The run's folder. If it holds a run, the plan is that run's, or an error.
        recipe: The recipe before the user's changes.
        changes: The user's changes, as for `override`.
        model: The model to start from, as the user named it. It brings its own network.
        teachers: Models to learn from, as the user named them.
        named: False if the recipe is the user's own file, which is taken as it is.
        chosen: The keys of settings in `recipe` that the user has chosen in other ways.

    Returns:
        What to give to `Run`.

    Example:
        >>> plan = plan_run(out, RECIPES["quick"], ["steps=5"], "default")
        >>> run = Run(out, plan.recipe, paths, labels, plan.start, plan.teachers, plan.command)
    """
    begun, bundled = read_begun(out), {}

    def find(name: StrPath) -> Path:
        folder = model_folder(name)
        if folder.parent == BUNDLED:
            key = Path(name).name
            folder = _bundled(begun.command.models.get(key) if begun else None) or folder
            bundled[key] = read_manifest(folder).fingerprint
        return folder

    start, teaching = None if model is None else find(model), [*map(find, teachers)]
    if start and named:
        recipe = on_model(recipe, start)
    typed = typed_changes(begun.recipe if begun and named else recipe, changes)
    given = [*(chosen if named else run_settings(recipe)), *typed]
    if begun and named:
        recipe = _as_begun(out, begun, recipe, typed, chosen)
    return Plan(override(recipe, typed), start, teaching, Command(given, bundled))


def _bundled(fingerprint: str | None) -> Path | None:
    folders = (path.parent for path in BUNDLED.glob(f"*/{MANIFEST}") if fingerprint)
    return next((f for f in folders if read_manifest(f).fingerprint == fingerprint), None)


def _as_begun(
    out: Path, begun: Begun, recipe: Recipe, typed: Container[str], chosen: Sequence[str]
) -> Recipe:
    """The run's own recipe, unless the user has chosen otherwise or has dropped a change."""
    stored, now = run_settings(begun.recipe), run_settings(recipe)
    keys = [key for key in ("name", *chosen, *begun.command.settings) if key not in typed]
    refuse_changes(out, {key: stored.get(key) for key in keys}, now)
    if kept := [f"{k}={v}" for k, v in stored.items() if k not in typed and now.get(k) != v]:
        log.info(f"This run keeps the settings that it began with: {', '.join(kept)}.")
    return replace(begun.recipe, **{key: getattr(recipe, key) for key in RECORD_KEEPING})


def run_settings(recipe: Recipe) -> dict[str, Any]:
    """The settings that a run's result depends on."""
    return {k: v for k, v in flatten(as_fields(recipe)).items() if k not in RECORD_KEEPING}


def refuse_changes(folder: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    for key, earlier in stored.items():
        if asked.get(key) != earlier:
            raise PasserbyError(
                f"{folder} holds a run whose {key} is {earlier}, not {asked.get(key)}: "
                "repeat its command to resume it, or choose another --out."
            )


def on_model(recipe: Recipe, folder: Path) -> Recipe:
    """The recipe, with the network of a model folder."""
    return with_network(recipe, parse_config(read_manifest(folder).architecture))
