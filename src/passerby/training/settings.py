"""A recipe: every setting of a run, as a typed value."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from passerby.core.errors import PasserbyError
from passerby.models import ModelConfig
from passerby.models.network import Positive, Rate

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
AboveZero = Annotated[float, Meta(gt=0, le=1e9)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Augmentation(Settings, frozen=True, kw_only=True):
    flip: Share = 0.5
    pad: Annotated[int, Meta(ge=0)] = 0  # pixels added on each side before a random crop
    colour: Share = 0.0  # the largest relative change of brightness, contrast and saturation
    gamma: Amount = 0.0  # values are raised to a power between e^-gamma and e^gamma
    blur: Share = 0.0  # how far a crop may be softened, or half as far sharpened
    scale: Rate = 0.0  # the largest relative change of a crop's height, and of its width
    twins: Share = 0.0  # of a batch's people, recoloured and counted as other people
    erase: Share = 0.5
    erase_area: tuple[Share, Share] = (0.02, 1 / 3)
    erase_fill: Literal["mean", "noise"] = "mean"


class Losses(Settings, frozen=True, kw_only=True):
    """The weight of each term."""

    id: Amount = 1.0
    triplet: Amount = 1.0
    pair: Amount = 0.0
    circle: Amount = 0.0
    contrast: Amount = 0.0
    instance: Amount = 0.0
    sphere: Amount = 0.0

    def __post_init__(self) -> None:
        if not any(msgspec.structs.astuple(self)):
            raise ValueError("at least one loss needs a weight above 0")


class Recipe(Settings, frozen=True, kw_only=True):
    name: str
    model: ModelConfig
    pretrained: bool = True
    frozen: tuple[str, ...] = ()  # submodules that keep their starting weights

    # The schedule spans `minutes` if given, else `steps` if given, else `epochs`.
    epochs: Positive
    steps: Positive | None = None
    minutes: AboveZero | None = None

    batch: Annotated[int, Meta(ge=2)] = 64
    images_per_person: Positive = 4
    mix_cameras: bool = False  # draw a person's images from as many cameras as possible
    separate_data: bool = False  # draw each batch from one data set
    augment: Augmentation = Augmentation()

    losses: Losses = Losses()
    distillation: AboveZero = 1.0  # the weight of the teachers' losses, if there are teachers
    label_smoothing: Rate = 0.0
    margin: Amount = 0.3
    classifier: Literal["plain", "mgn", "cosine"] = "plain"

    optimiser: Literal["adam", "sgd", "muon"]
    lr: AboveZero
    vector_lr: AboveZero = 2e-3  # with Muon: AdamW's rate, for norms, biases and classifiers
    weight_decay: Amount
    schedule: Literal["step", "cosine", "linear"]
    warmup: Rate = 0.0  # share of the schedule

    seed: Annotated[int, Meta(ge=0)] = 0
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    checkpoint_seconds: Amount = 60.0


def parse_recipe(fields: dict[str, Any]) -> Recipe:
    try:
        return msgspec.convert(fields, Recipe)
    except msgspec.ValidationError as error:
        raise PasserbyError(f"Bad recipe setting: {str(error).replace('$.', '')}.") from error


def flatten(fields: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in fields.items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def as_fields(recipe: Recipe) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(msgspec.json.encode(recipe))
    return fields


def override(recipe: Recipe, assignments: Iterable[str]) -> Recipe:
    """Apply settings such as `lr=0.01`, `model.size=256x128` or `model.stripes=2,3`."""
    fields = as_fields(recipe)
    known = flatten(fields)
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise PasserbyError(f"'{assignment}' is not KEY=VALUE, as in --set lr=0.01.")
        if key not in known:
            near = [k for k in known if k.endswith(f".{key}")] or difflib.get_close_matches(
                key, known
            )
            hint = f"did you mean {near[0]}?" if near else "`passerby recipes NAME` lists them."
            raise PasserbyError(f"The recipe {recipe.name} has no setting '{key}': {hint}")
        section, _, leaf = key.rpartition(".")
        is_list = isinstance(known[key], list)
        (fields[section] if section else fields)[leaf] = _items(text) if is_list else _value(text)
    return parse_recipe(fields)


def _items(text: str) -> list[Any]:
    return [_value(item) for item in re.split(r"[][(),\s]+|(?<=\d)[x×](?=\d)", text) if item]


def _value(text: str) -> Any:
    for parse in (int, float, lambda word: json.loads(word.lower() if word.isalpha() else word)):
        try:
            return parse(text)
        except ValueError:
            continue
    return text
