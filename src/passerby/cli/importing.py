"""The command that makes a model folder from someone else's model."""

import re
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from passerby.cli.options import Json
from passerby.cli.output import print_json, printable
from passerby.core.errors import PasserbyError
from passerby.core.progress import log


def import_(
    file: Path,
    /,
    *,
    out: Path,
    maker: Annotated[
        Literal["torchreid", "fast-reid", "open-model-zoo"] | None, Parameter(name="--from")
    ] = None,
    size: str | None = None,
    channels: Literal["rgb", "bgr"] | None = None,
    pixel_range: Literal[1, 255] | None = None,
    mean: str | None = None,
    std: str | None = None,
    output: str | None = None,
    json: Json = False,
) -> None:
    """Make a model folder from someone else's Re-ID model.

    Parameters
    ----------
    file
        An .onnx file, an OpenVINO model's .xml file, or one of torchreid's OSNet checkpoints.
    out
        The new model folder.
    maker
        Supplies that maker's channel order and normalisation. The options below override it.
    size
        The input as HEIGHTxWIDTH, where the file leaves it open. Otherwise 256x128.
    channels
        The order of colours that the model expects.
    pixel_range
        The value of white, before --mean and --std apply.
    mean
        Taken from each channel, in the model's order, as in 0.485,0.456,0.406.
    std
        Divides each channel after that, as in 0.229,0.224,0.225.
    output
        The name of the vector, in a graph with several outputs.
    """
    from passerby.experiments.importing.folder import import_model

    manifest = import_model(
        file,
        out,
        maker,
        size=_size(size),
        channels=channels,
        pixel_range=pixel_range,
        mean=_for_each_channel("--mean", mean),
        std=_for_each_channel("--std", std),
        output=output,
    )
    height, width = manifest.input_size
    if json:
        print_json(
            {
                "model": str(out),
                "input_size": [height, width],
                "dimensions": manifest.dimensions,
                "parity": manifest.parity,
                "trainable": manifest.weights_fingerprint is not None,
            }
        )
    else:
        print(
            f"Saved {printable(out)}: {height}x{width} crops to {manifest.dimensions} values, "
            f"cosine {manifest.parity:.5f} to the original."
        )
    log.info(f"Use it with --model {out}. It has no threshold until you run `passerby calibrate`.")


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"\s*(\d{1,6})\s*[xX×,]\s*(\d{1,6})\s*", text)):
        raise PasserbyError(f"--size is '{text}': give the height and the width, as in 256x128.")
    return int(found[1]), int(found[2])


def _for_each_channel(option: str, text: str | None) -> tuple[float, float, float] | None:
    if text is None:
        return None
    try:
        values = [float(part) for part in text.strip("[]() ").replace(",", " ").split()]
        first, second, third = values * 3 if len(values) == 1 else values
    except ValueError as error:
        raise PasserbyError(
            f"{option} is '{text}': give one number, or three, as in 0.5,0.4,0.3."
        ) from error
    return first, second, third
