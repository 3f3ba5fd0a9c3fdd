"""The `import` command's own options."""

import foreign
import numpy as np
import pytest

from passerby import Embedder


def test_numbers_are_read_as_people_type_them(cli, tmp_path):
    file, out = foreign.write_onnx(tmp_path / "a.ONNX", ("n", 3, "h", "w")), tmp_path / "model"
    options = "--size", "32x16", "--mean", "[0.1, 0.2, 0.3]", "--std", "0.5"
    result = cli.json("import", file, "--from", "torchreid", "--out", out, *options)
    assert (result["input_size"], result["dimensions"]) == ([32, 16], 64)
    assert not result["trainable"]
    crops = np.random.default_rng(0).integers(256, size=(2, 32, 16, 3), dtype=np.uint8)
    expected = foreign.unit_outputs((crops / 255 - [0.1, 0.2, 0.3]) / 0.5)
    assert np.allclose(Embedder(out, precision="fp32").embed(crops), expected, atol=1e-4)


@pytest.mark.parametrize(
    "option", [("--size", "256"), ("--mean", "0.1,0.2"), ("--std", "a"), ("--pixel-range", "2")]
)
def test_a_bad_option_is_named(cli, tmp_path, option):
    command = "import", tmp_path / "a.onnx", "--from", "torchreid", "--out", tmp_path / "model"
    assert option[0] in cli.error(*command, *option)
