"""The named recipes."""

import json
from pathlib import Path

from msgspec.structs import replace

from passerby.core.errors import PasserbyError
from passerby.core.files import read_limited
from passerby.models import CONFIGS
from passerby.training.settings import Augmentation, Losses, Recipe, parse_recipe

MAX_RECIPE_BYTES = 1_000_000

MSMG = Recipe(
    name="msmg",
    model=CONFIGS["msmg"],
    epochs=160,
    batch=32,
    augment=Augmentation(erase_area=(0.02, 0.4)),
    classifier="mgn",
    optimiser="adam",
    lr=2.5e-4,
    weight_decay=5e-4,
    schedule="step",
    drops=(120 / 160, 140 / 160),
)
MHDNET = Recipe(
    name="mhdnet",
    model=CONFIGS["mhdnet"],
    epochs=500,
    augment=Augmentation(pad=10, erase_fill="noise"),
    optimiser="sgd",
    lr=0.008,  # as in the authors' logs; the paper prints 0.08
    weight_decay=1e-4,
    schedule="cosine",
    warmup=0.01,
    seed=1234,
)
VIT = replace(MHDNET, name="vit", model=CONFIGS["vit"])

# The papers' networks at a batch that fills a GPU. Adam's rate grows with the root of the batch,
# and SGD's with the batch.
MSMG_FAST = replace(
    MSMG, name="msmg-fast", epochs=80, batch=256, lr=7e-4, schedule="cosine", warmup=0.1
)
MHDNET_FAST = replace(MHDNET, name="mhdnet-fast", epochs=120, batch=256, lr=0.032, warmup=0.05)

BOT = Recipe(  # "Bag of Tricks" (Luo et al., 2019), without its optional centre loss
    name="bot",
    model=CONFIGS["bot"],
    epochs=120,
    augment=Augmentation(pad=10, erase_area=(0.02, 0.4)),
    label_smoothing=0.1,
    optimiser="adam",
    lr=3.5e-4,
    weight_decay=5e-4,
    schedule="step",
    drops=(40 / 120, 70 / 120),
    warmup=10 / 120,
)
OSNET = Recipe(  # as torchreid trains it, but from random weights: `--model` can give others
    name="osnet",
    model=CONFIGS["osnet"],
    pretrained=False,
    epochs=250,
    augment=Augmentation(erase=0),
    losses=Losses(triplet=0),
    label_smoothing=0.1,
    optimiser="adam",
    lr=1.5e-3,
    weight_decay=5e-4,
    schedule="cosine",
)

QUICK = Recipe(
    name="quick",
    model=CONFIGS["quick"],
    frozen=("stem",),
    epochs=25,
    mix_cameras=True,
    augment=Augmentation(pad=4, twins=0.4),
    losses=Losses(triplet=0, pair=0.5),
    label_smoothing=0.1,
    classifier="cosine",
    optimiser="muon",
    lr=0.01,
    vector_lr=3e-3,
    weight_decay=0.02,
    schedule="linear",
    warmup=0.05,
)
CROSS_DOMAIN = replace(
    QUICK,
    name="cross-domain",
    model=CONFIGS["cross-domain"],
    epochs=35,
    separate_data=True,
    # No erasing: it helps on the training cameras, and costs more on others.
    augment=Augmentation(pad=4, twins=0.4, colour=0.3, gamma=0.3, blur=0.8, scale=0.1, erase=0),
    lr=0.006,
    vector_lr=2e-3,
    warmup=0.02,
)
SMALL = replace(QUICK, epochs=15, batch=96, lr=0.008)
MSMG_SMALL = replace(
    SMALL, name="msmg-small", model=CONFIGS["msmg-small"], frozen=("stem", "layer1")
)
MHDNET_SMALL = replace(
    SMALL, name="mhdnet-small", model=CONFIGS["mhdnet-small"], frozen=(), lr=0.005, vector_lr=1e-3
)
DETECTOR_FULL = Recipe(
    name="detector-full",
    model=CONFIGS["detector"],
    epochs=80,
    batch=16,
    augment=Augmentation(colour=0.4, erase=0.1),
    optimiser="muon",
    lr=0.006,
    vector_lr=1.5e-3,
    weight_decay=0.02,
    schedule="linear",
    warmup=0.01,
)
DETECTOR = replace(DETECTOR_FULL, name="detector", epochs=10, vector_lr=5e-4, warmup=0.05)

RECIPES = {
    recipe.name: recipe
    for recipe in (
        *(QUICK, CROSS_DOMAIN, MSMG_SMALL, MHDNET_SMALL),
        *(MSMG, MHDNET, VIT, MSMG_FAST, MHDNET_FAST),
        *(BOT, OSNET),
        *(DETECTOR, DETECTOR_FULL),
    )
}


def load_recipe(name: str) -> Recipe:
    """A named recipe, or a JSON file such as a run's recipe.json."""
    if name in RECIPES:
        return RECIPES[name]
    if not Path(name).is_file():
        raise PasserbyError(
            f"There is no recipe '{name}': use {', '.join(RECIPES)} or a JSON file."
        )
    content = read_limited(Path(name), MAX_RECIPE_BYTES)
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise PasserbyError(f"{name} is not valid JSON: {error}.") from error
    return parse_recipe(fields)
