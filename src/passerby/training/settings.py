"""A recipe: every setting of a run, as a typed value with its description.

A new setting's default must be what runs did before it existed, because older checkpoints and
recipe files do not state it. Give the better value to the named recipes instead.
"""

import difflib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, get_type_hints

import msgspec
from msgspec import Meta, Struct

from passerby.core.errors import PasserbyError
from passerby.core.registry import registered_losses
from passerby.models import ModelConfig
from passerby.models.detector import DetectorConfig
from passerby.models.network import Positive, Rate, doc

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
AboveZero = Annotated[float, Meta(gt=0, le=1e9)]
Count = Annotated[int, Meta(ge=0)]
# "KEY=VALUE" as typed, or values by key, or a list of both
Changes = Iterable[str | Mapping[str, Any]] | Mapping[str, Any]

# No result depends on these, so a resumed run may change them.
RECORD_KEEPING = ("checkpoint_seconds", "score_every", "tensorboard")


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Augmentation(Settings, frozen=True, kw_only=True):
    flip: Annotated[Share, doc("The share of pictures that are mirrored.")] = 0.5
    pad: Annotated[Count, doc("Pixels added on each side before a random crop.")] = 0
    colour: Annotated[
        Share,
        doc(
            "The largest relative change of brightness, contrast, saturation and white balance. "
            "It trades accuracy at the training site for accuracy at others."
        ),
    ] = 0.0
    gamma: Annotated[Amount, doc("Values are raised to a power from e^-gamma to e^gamma.")] = 0.0
    blur: Annotated[Share, doc("How far a crop may be softened, or half as far sharpened.")] = 0.0
    scale: Annotated[Rate, doc("The largest relative change of a crop's height or width.")] = 0.0
    twins: Annotated[
        Share,
        doc(
            "The share of a batch's people whose red, green and blue are rotated. Each rotation "
            "counts as another person, which triples the people to tell apart."
        ),
    ] = 0.0
    erase: Annotated[Share, doc("The share of pictures in which a rectangle is erased.")] = 0.5
    erase_area: Annotated[
        tuple[Share, Share], doc("The smallest and largest share of a picture that is erased.")
    ] = (0.02, 1 / 3)
    erase_fill: Annotated[
        Literal["mean", "noise"], doc("What fills the rectangle: the 'mean' colour, or 'noise'.")
    ] = "mean"


class Losses(Settings, frozen=True, kw_only=True):
    id: Annotated[Amount, doc("The weight of cross-entropy over the training people.")] = 1.0
    triplet: Annotated[Amount, doc("The weight of the batch-hard triplet loss.")] = 1.0
    pair: Annotated[Amount, doc("The weight of a smooth triplet on the whole descriptor.")] = 0.0
    circle: Annotated[Amount, doc("The weight of the circle loss.")] = 0.0
    contrast: Annotated[Amount, doc("The weight of the contrastive loss.")] = 0.0
    instance: Annotated[Amount, doc("The weight of a loss that parts people's means.")] = 0.0
    sphere: Annotated[Amount, doc("The weight of SphereFace's angular softmax.")] = 0.0


class Recipe(Settings, frozen=True, kw_only=True):
    name: Annotated[str, doc("What the log and the model's manifest call this recipe.")]
    model: ModelConfig
    pretrained: Annotated[bool, doc("Start the backbone from its published weights.")] = True
    frozen: Annotated[
        tuple[str, ...],
        doc(
            "Submodules that keep their starting weights, such as 'stem'. Their batch-norm "
            "statistics still follow the data."
        ),
    ] = ()

    epochs: Annotated[Positive, doc("The schedule's length, unless steps or minutes is set.")]
    steps: Annotated[Positive | None, doc("The schedule's length, unless minutes is set.")] = None
    minutes: Annotated[
        AboveZero | None,
        doc("Fit the schedule to this much training. Decoding, export and scoring come on top."),
    ] = None

    batch: Annotated[int, Meta(ge=2), doc("Pictures in a step, over all processes.")] = 64
    images_per_person: Annotated[
        Positive, doc("Each person's pictures in a batch. With few people, the batch shrinks.")
    ] = 4
    mix_cameras: Annotated[
        bool,
        doc("Draw a person's pictures from as many cameras as possible, and shuffle the batches."),
    ] = False
    separate_data: Annotated[bool, doc("Draw each batch from one data set.")] = False
    augment: Augmentation = Augmentation()

    losses: Losses = Losses()
    own_losses: Annotated[
        dict[str, Amount], doc("The weights of your own losses. Set each one as losses.NAME.")
    ] = {}
    distillation: Annotated[AboveZero, doc("The weight of the teachers' losses, if any.")] = 1.0
    label_smoothing: Annotated[Rate, doc("The share of a label that goes to everyone.")] = 0.0
    margin: Annotated[Amount, doc("The triplet loss's margin.")] = 0.3
    classifier: Annotated[
        Literal["plain", "mgn", "cosine"],
        doc("'plain' is linear, 'mgn' has a bias too, and 'cosine' has CosFace's margin."),
    ] = "plain"

    optimiser: Annotated[
        Literal["adam", "sgd", "muon"],
        doc("'adam', 'sgd' (with momentum, and biases at twice the rate) or 'muon'."),
    ]
    lr: Annotated[AboveZero, doc("The highest learning rate. Muon's is relative to each matrix.")]
    vector_lr: Annotated[
        AboveZero, doc("With Muon, the rate at which AdamW trains norms, biases and classifiers.")
    ] = 2e-3
    weight_decay: Annotated[Amount, doc("The weight decay. With Muon, only matrices decay.")]
    schedule: Annotated[
        Literal["step", "cosine", "linear"],
        doc("How the rate falls: 'step', 'cosine' or 'linear'."),
    ]
    drops: Annotated[
        tuple[Share, ...], doc("The shares of a 'step' schedule at which the rate falls tenfold.")
    ] = (0.75, 0.875)
    warmup: Annotated[Rate, doc("The share of the schedule in which the rate rises.")] = 0.0

    seed: Annotated[Count, doc("Decides the starting weights and every random draw.")] = 0
    precision: Annotated[
        Literal["auto", "fp32", "bf16", "fp16"],
        doc(
            "'fp32', 'bf16' or 'fp16'. 'auto' is mixed precision on CUDA, bf16 on a CPU that has "
            "it in hardware, and fp32 otherwise."
        ),
    ] = "auto"
    checkpoint_seconds: Annotated[Amount, doc("The time between two checkpoints.")] = 60.0
    score_every: Annotated[
        Share,
        doc("With --validate, the share of the schedule between two scores on held-out people."),
    ] = 0.1
    tensorboard: Annotated[bool, doc("Also write the log for TensorBoard.")] = False

    def __post_init__(self) -> None:
        if not any([*msgspec.structs.astuple(self.losses), *self.own_losses.values()]):
            raise ValueError("at least one loss needs a weight above 0")


class Setting(NamedTuple):
    key: str  # as for --set
    value: Any
    description: str


def describe_settings(recipe: Recipe) -> list[Setting]:
    """List a recipe's settings, in the order of their declaration.

    Args:
        recipe: The recipe. Its network decides which `model.*` settings there are.

    Returns:
        Each setting's key, its value in this recipe, and its description.

    Example:
        >>> for key, value, description in describe_settings(load_recipe("quick")):
        ...     print(key, value, description)
    """

    def described(group: Struct, prefix: str) -> Iterator[Setting]:
        hints = get_type_hints(type(group), include_extras=True)
        for name, value in msgspec.structs.asdict(group).items():
            if isinstance(value, Struct):
                yield from described(value, f"{prefix}{name}.")
            else:
                texts = (note.description for note in getattr(hints[name], "__metadata__", ()))
                yield Setting(prefix + name, value, " ".join(filter(None, texts)))

    return [*described(recipe, "")]


def parse_recipe(fields: dict[str, Any]) -> Recipe:
    try:
        return msgspec.convert(fields, Recipe)
    except msgspec.ValidationError as error:
        raise PasserbyError(f"Bad recipe setting: {str(error).replace('$.', '')}.") from error


def flatten(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in fields.items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`."""
    fields: dict[str, Any] = {}
    for key, value in flat.items():
        section, dot, leaf = key.partition(".")
        (fields.setdefault(section, {}) if dot else fields)[leaf or key] = value
    return fields


def as_fields(recipe: Recipe) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(msgspec.json.encode(recipe))
    return fields


def with_network(recipe: Recipe, config: ModelConfig) -> Recipe:
    """The recipe for another network, in which what it froze may not exist."""
    if isinstance(config, DetectorConfig) != isinstance(recipe.model, DetectorConfig):
        kind = "a detector" if isinstance(config, DetectorConfig) else "a Re-ID model"
        raise PasserbyError(f"The model is {kind}, which '{recipe.name}' does not train.")
    frozen = recipe.frozen if type(config) is type(recipe.model) else ()
    return msgspec.structs.replace(recipe, model=config, frozen=frozen)


def override(recipe: Recipe, changes: Changes) -> Recipe:
    """Apply settings such as `lr=0.01`, `model.size=256x128` or `{"model.stripes": (2, 3)}`."""
    return parse_recipe(nest(flatten(as_fields(recipe)) | typed_changes(recipe, changes)))


def typed_changes(recipe: Recipe, changes: Changes) -> dict[str, Any]:
    """The values by their full keys. `size` stands for `model.size` if nothing else is so named."""
    known, typed = flatten(as_fields(recipe)), {}
    for change in [changes] if isinstance(changes, Mapping) else changes:
        if isinstance(change, Mapping):
            for name, value in flatten(change).items():
                # NumPy's numbers, as a sweep makes them, become Python's.
                plain = value.tolist() if hasattr(value, "tolist") else value
                typed[_key(name, known, recipe)] = plain
            continue
        name, equals, text = (part.strip() for part in change.partition("="))
        if not equals:
            raise PasserbyError(f"'{change}' is not KEY=VALUE, as in --set lr=0.01.")
        key = _key(name, known, recipe)
        typed[key] = _items(text) if isinstance(known.get(key), list) else _value(text)
    return typed


def _key(name: str, known: Mapping[str, Any], recipe: Recipe) -> str:
    section, _, leaf = name.partition(".")
    if section in ("losses", "own_losses") and leaf in recipe.own_losses | registered_losses():
        return f"own_losses.{leaf}"
    ending = [name] if name in known else [key for key in known if key.endswith(f".{name}")]
    if len(ending) == 1:
        return ending[0]
    near = ending or difflib.get_close_matches(name, known)
    hint = f"did you mean {near[0]}?" if near else "`passerby recipes NAME` lists them."
    raise PasserbyError(f"The recipe {recipe.name} has no setting '{name}': {hint}")


def _items(text: str) -> list[Any]:
    return [_value(item) for item in re.split(r"[][(),\s]+|(?<=\d)[x×](?=\d)", text) if item]


def _value(text: str) -> Any:
    for parse in (int, float, lambda word: json.loads(word.lower() if word.isalpha() else word)):
        try:
            return parse(text)
        except ValueError:
            continue
    return text
