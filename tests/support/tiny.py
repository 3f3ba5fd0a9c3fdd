"""Networks and recipes small enough to train in a test, with no download."""

from passerby.training.presets import RECIPES
from passerby.training.settings import override

TINY_VIT = ["model.backbone=vit_tiny_patch16_224", "model.depth=4"]
MODELS = {
    "quick": ["model.stages=2", "model.width=32", "model.dimensions=16"],
    "msmg": [
        *("model.backbone=resnet10t", "model.pyramid_width=16", "model.width=32"),
        *("model.depth=2", "model.heads=2", "model.head_width=16", "model.size=96x32"),
    ],
    "mhdnet": [*TINY_VIT, "model.width=8", "model.gate=0.1"],
    "vit": TINY_VIT,
}


def settings(name, *changes):
    return ["pretrained=false", "batch=16", "epochs=2", "model.size=64x32", *MODELS[name], *changes]


def recipe(name, *changes):
    return override(RECIPES[name], settings(name, *changes))


def flags(name, *changes):
    pairs = [("--set", setting) for setting in settings(name, *changes)]
    return ["--recipe", name, *(word for pair in pairs for word in pair)]
