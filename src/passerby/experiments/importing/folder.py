"""From someone else's file to a checked model folder."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from passerby.core.errors import PasserbyError
from passerby.core.files import content_mark, making
from passerby.core.images import Pixels, Size, load_crop
from passerby.core.manifest import (
    IMPORTED,
    LOWEST_COSINE,
    MANIFEST,
    Manifest,
    Side,
    TrainingData,
    check_vacant,
    fingerprint,
    write_graph,
)
from passerby.core.outputs import check_output
from passerby.core.progress import log
from passerby.datasets.drawn import draw_crop
from passerby.experiments.importing.makers import (
    USUAL_SIZE,
    Channels,
    Maker,
    Preprocessing,
    Triple,
    choose_preprocessing,
)
from passerby.experiments.importing.source import Source, check_fits, not_reid, read_source
from passerby.experiments.importing.wrapping import wrappings
from passerby.retrieval.similarity import Floats, unit_vectors
from passerby.runtime.engine import Engine, last_line

GRAPHS, CHECKPOINTS = (".onnx", ".xml"), (".pth", ".pt", ".tar")
CHECKED_CROPS = 4
TERMS = "not stated: those of the model's maker, and of its training data, apply"


def import_model(
    file: Path,
    out: Path,
    maker: Maker | None = None,
    *,
    size: Size | None = None,
    channels: Channels | None = None,
    pixel_range: int | None = None,
    mean: Triple | None = None,
    std: Triple | None = None,
    output: str | None = None,
) -> Manifest:
    """Write a model folder whose graph does the maker's preprocessing itself.

    Args:
        file: An ONNX file, an IR's .xml file, or one of torchreid's OSNet checkpoints.
        out: The new model folder.
        maker: Supplies `channels`, `pixel_range`, `mean` and `std`, where those are not given.
        size: The input's height and width, if the file leaves them open. 256×128 by default.
        channels: The order that the model expects.
        pixel_range: 1 or 255: the value of white, before `mean` and `std` apply.
        mean: Taken from each channel, in the model's order.
        std: Divides each channel after that.
        output: The name of the vector, in a graph with several outputs.

    Returns:
        The folder's manifest.

    Example:
        >>> import_model(Path("osnet_x0_25_msmt17.onnx"), Path("osnet"), "torchreid")
    """
    given = {"channels": channels, "pixel_range": pixel_range, "mean": mean, "std": std}
    stated: dict[str, object] = {key: value for key, value in given.items() if value is not None}
    preprocessing = choose_preprocessing(maker, stated)
    if not file.is_file():
        raise PasserbyError(f"{file} is missing, or is not a file: give the model's own file.")
    # torchreid's trainer ends a checkpoint's name with its epoch: model.pth.tar-60.
    suffix = file.suffix.lower().partition("-")[0]
    if suffix not in GRAPHS + CHECKPOINTS:
        raise PasserbyError(
            f"{file} is not a kind of file that can be imported: give an .onnx file, "
            "an OpenVINO model's .xml file, or an OSNet checkpoint (.pth)."
        )
    if size:
        _check_size(size)
    check_vacant(out)
    check_output(out / MANIFEST)
    origin = {"imported": file.name, "mark": content_mark(file), "maker": maker}
    description: dict[str, Any] = {
        "training": origin | msgspec.to_builtins(preprocessing),
        # So that a model that learns from this one carries its terms.
        "training_data": [
            TrainingData(name=f"that of {file.name}", terms=TERMS, people=0, images=0)
        ],
    }
    if suffix in CHECKPOINTS:
        if maker not in ("torchreid", None) or output:
            raise PasserbyError(
                f"{file} is a PyTorch checkpoint, and only torchreid's OSNet ones can be read, "
                "with no --output: export any other to ONNX with its maker's tools."
            )
        return _import_checkpoint(file, out, size or USUAL_SIZE, preprocessing, description)
    if maker == "open-model-zoo" and suffix == ".onnx" and not channels:
        raise PasserbyError(
            f"Only the zoo's IR files are known to take BGR, and {file} is ONNX: "
            "import the model's .xml file, or give --channels."
        )
    try:
        source = read_source(file, size, output)
        _check_size(source.size)
        if maker and stated.keys() <= {"channels"}:
            check_fits(source, preprocessing, maker)
        return _import_graph(source, out, preprocessing, description)
    except RuntimeError as error:
        raise PasserbyError(
            f"OpenVINO cannot run {file} ({last_line(error)}): check --size, or export it again."
        ) from error


def _import_graph(
    source: Source, out: Path, preprocessing: Preprocessing, description: dict[str, Any]
) -> Manifest:
    if not source.model.input().get_element_type().is_real() and not preprocessing.keeps_values:
        raise PasserbyError(
            f"{source.path} takes whole numbers, so its pixels cannot be normalised first: "
            "give --channels and --pixel-range 255, and nothing else."
        )
    crops = _drawn_crops(source.size)
    expected = _checked_vectors(source.path, source.embed(preprocessing(crops)))
    operations = {node.get_type_name() for node in source.model.get_ops()}
    precision = "int8" if "FakeQuantize" in operations else "fp32"
    for graph, copies in wrappings(source, preprocessing):
        found = np.concatenate([*map(Engine(graph, source.size, "fp32"), crops)])
        parity = float((found * expected).sum(1).min()) if found.shape == expected.shape else 0
        if parity >= LOWEST_COSINE[precision]:
            if copies > 1:
                log.warning(
                    f"This graph works only in batches of {copies}, so it takes that many times "
                    "as long: for full speed, export it with a batch size of 1."
                )
            break
    else:
        raise not_reid(source.path, "a picture's vector changes from one run or batch to the next")
    manifest = Manifest(
        architecture={"family": IMPORTED},
        input_size=source.size,
        dimensions=expected.shape[1],
        precision=precision,
        graph_format="ir",
        fingerprint=fingerprint(graph),
        weights_fingerprint=None,
        parity=min(parity, 1.0),
        **description,
    )
    with making(out):
        write_graph(out, manifest, graph)
        manifest.save(out)
    return manifest


def _import_checkpoint(
    file: Path, out: Path, size: Size, preprocessing: Preprocessing, description: dict[str, Any]
) -> Manifest:
    from passerby.export.folder import write_model  # first, as it names a missing extra

    # isort: split
    import torch

    from passerby.export.graph import FromPixels
    from passerby.models.osnet.checkpoint import read_osnet

    network, config = read_osnet(file, size)
    crops = _drawn_crops(size)
    order = [2, 1, 0] if preprocessing.channels == "bgr" else [0, 1, 2]
    with torch.no_grad():
        first = network.get_parameter("stem.0.weight")
        first.copy_(first[:, order])
        network.mean.copy_(torch.from_numpy(preprocessing.offset[order] / 255).view(1, 3, 1, 1))
        network.std.copy_(torch.from_numpy(preprocessing.divisor[order] / 255).view(1, 3, 1, 1))
        _checked_vectors(file, FromPixels(network)(torch.from_numpy(crops)).numpy())
    log.info("Exporting and checking the ONNX graph.")
    return write_model(network, out, crops, architecture=msgspec.to_builtins(config), **description)


def _check_size(size: Size) -> None:
    try:
        msgspec.convert(size, tuple[Side, Side])
    except msgspec.ValidationError as error:
        raise PasserbyError(
            f"An input of {size[0]}x{size[1]} is not a person's crop: each side must be from "
            "16 to 2048."
        ) from error


def _drawn_crops(size: Size) -> Pixels:
    return np.stack([load_crop(draw_crop(n, camera=n), size) for n in range(CHECKED_CROPS)])


def _checked_vectors(file: Path, outputs: Floats) -> Floats:
    """A model's outputs for different people as unit vectors, if they can tell people apart."""
    if not np.isfinite(outputs).all() or not outputs.any(axis=1).all():
        raise not_reid(file, "its vectors are zero or not finite")
    if outputs.min() >= 0 and np.allclose(outputs.sum(1), 1, atol=1e-2):
        raise not_reid(file, "it gives the probabilities of classes")
    vectors = unit_vectors(outputs)
    if np.allclose(vectors, vectors[0], atol=1e-6):
        raise not_reid(file, "it gives different people the same vector")
    return vectors
