"""The papers' tables: each row's settings, and the paper's mAP and Rank-1 on Market-1501."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from passerby.models.striped import StripedConfig
from passerby.training.presets import RECIPES
from passerby.training.settings import Losses, Recipe, override


class Row(NamedTuple):
    name: str
    paper: tuple[float, float] | None
    settings: str = ""  # as for --set, with spaces between
    resnet: str | None = None  # a plain ResNet in place of the paper's network


class Table(NamedTuple):
    title: str
    recipe: str
    rows: tuple[Row, ...]


MSMG = Row("MSMG-Net", (88.6, 96.3))
MHDNET = Row("MHDNet", (87.7, 94.6))
NO_FUSION = "model.fusion=false"
VIT_HEAD = f"{NO_FUSION} model.pool=cls model.embed_linear=false"
DEIT = {False: "deit_base_patch16_224.fb_in1k", True: "deit_small_patch16_224.fb_in1k"}
OWN = "own"  # the recipe's own ResNet
# The paper gives no recipe for its ResNets, so they take these settings from "Bag of Tricks".
STRONG_BASELINE: dict[str, Any] = {
    key: getattr(RECIPES["bot"], key)
    for key in ("optimiser", "lr", "weight_decay", "warmup", "label_smoothing")
}


def _losses(names: str, paper: tuple[float, float]) -> Row:
    chosen = names.lower().split(" + ")
    weights = (f"losses.{name}={int(name in chosen)}" for name in Losses.__struct_fields__)
    return Row(names, paper, " ".join(weights))


TABLES = {
    "msmg-2": Table(
        "MSMG-Net, Table 2: branches",
        "msmg",
        (
            Row("baseline", (73.2, 89.6), "model.last_stride=2 model.bn_neck=false", OWN),
            Row("+ pyramids", (80.2, 91.4), "model.transformer=false model.stripes="),
            Row("+ transformer", (85.6, 94.9), "model.stripes="),
            MSMG._replace(name="+ stripes (MSMG-Net)"),
        ),
    ),
    "msmg-3": Table(
        "MSMG-Net, Table 3: pyramids",
        "msmg",
        (
            Row("none", (84.9, 94.2), "model.pyramids="),
            Row("3-4 only", (87.1, 95.4), "model.pyramids=34"),
            Row("4-5 only", (86.8, 94.6), "model.pyramids=45"),
            MSMG,
        ),
    ),
    "msmg-4": Table(
        "MSMG-Net, Table 4: attention",
        "msmg",
        (
            Row("none", (86.4, 94.7), "model.pam=false model.cam=false"),
            Row("position only", (88.1, 95.6), "model.cam=false"),
            Row("channel only", (87.5, 95.2), "model.pam=false"),
            MSMG,
        ),
    ),
    "msmg-5": Table(
        "MSMG-Net, Table 5: position codes",
        "msmg",
        (
            Row("none", (85.7, 92.6), "model.position=none"),
            Row("1-D", (86.8, 95.4), "model.position=1d"),
            MSMG,
        ),
    ),
    "msmg-6": Table(
        "MSMG-Net, Table 6: stripes",
        "msmg",
        (
            MSMG._replace(name="2 and 3 (MSMG-Net)"),
            Row("2 and 4", (86.5, 93.8), "model.stripes=2,4"),
            Row("3 and 4", (86.9, 94.3), "model.stripes=3,4"),
            Row("2, 3 and 4", (88.9, 96.1), "model.stripes=2,3,4"),
        ),
    ),
    "mhdnet-2": Table(
        "MHDNet, Table 2: backbones",
        "mhdnet",
        (
            Row("ResNet-18", (77.5, 91.2), resnet="resnet18.tv_in1k"),
            Row("ResNet-34", (82.4, 92.5), resnet="resnet34.tv_in1k"),
            Row("ResNet-50", (85.7, 94.2), resnet="resnet50.tv_in1k"),
            Row("ResNet-101", (86.8, 94.4), resnet="resnet101.tv_in1k"),
            Row("ViT", (86.8, 94.5), VIT_HEAD),
            Row("DeiT", (86.6, 94.4), VIT_HEAD + " model.backbone={deit}"),
            MHDNET,
        ),
    ),
    "mhdnet-3": Table(
        "MHDNet, Table 3: components",
        "mhdnet",
        (
            Row("baseline", (84.0, 92.4), f"{VIT_HEAD} model.bn_neck=false"),
            Row("+ GAP", (85.1, 93.7), f"{NO_FUSION} model.embed_linear=false model.bn_neck=false"),
            Row("+ BN", (85.2, 93.9), f"{NO_FUSION} model.embed_linear=false"),
            Row("+ FC", (86.8, 94.5), NO_FUSION),
            MHDNET,
        ),
    ),
    # The paper's Table 4 is on Market-1501, and its Table 5 has the same rows on another set.
    "mhdnet-4": Table(
        "MHDNet, Tables 4 and 5: losses",
        "mhdnet",
        (
            _losses("ID", (81.8, 93.1)),
            _losses("triplet", (80.3, 91.8)),
            _losses("ID + sphere", (78.5, 90.9)),
            _losses("ID + contrast", (82.6, 93.0)),
            _losses("ID + circle", (83.4, 93.7)),
            _losses("ID + instance", (82.2, 92.9)),
            _losses("ID + triplet", (87.7, 94.6)),
            _losses("ID + triplet + circle", (84.1, 93.6)),
            _losses("ID + triplet + instance", (83.8, 93.4)),
        ),
    ),
    "mhdnet-fusion": Table(
        "MHDNet: fusion off and on, which the paper does not isolate",
        "mhdnet",
        (Row("fusion off", None, NO_FUSION), Row("fusion on", None)),
    ),
}
TABLES["mhdnet-5"] = TABLES["mhdnet-4"]


def row_recipe(table: Table, row: Row, small: bool, assignments: Sequence[str]) -> Recipe:
    """The caller's assignments change the table's recipe, and the row's switches then apply."""
    recipe = override(RECIPES[f"{table.recipe}-small" if small else table.recipe], assignments)
    if row.resnet:
        backbone = recipe.model.backbone if row.resnet == OWN else row.resnet
        frozen = tuple(name.replace("layer1", "stages.0") for name in recipe.frozen)
        model = StripedConfig(
            backbone=backbone, size=recipe.model.size, dimensions=recipe.model.dimensions
        )
        recipe = replace(recipe, model=model, frozen=frozen)
        if row.resnet != OWN and not small:
            kept = [a for a in assignments if not a.strip().startswith("model.")]
            recipe = override(replace(recipe, **STRONG_BASELINE), kept)
    return override(recipe, row.settings.format(deit=DEIT[small]).split())
