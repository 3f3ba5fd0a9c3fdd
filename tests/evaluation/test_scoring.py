import shutil

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

from passerby import evaluate
from passerby.core.manifest import TrainingData
from passerby.datasets import read_dataset
from passerby.evaluation.scoring import unseen_by


@pytest.mark.parametrize("copy", ["as it is", "renamed to another camera", "encoded again"])
def test_a_query_copied_from_the_gallery_never_matches_itself(tmp_path, cli, copy):
    random = np.random.default_rng(0)
    for folder in ("query", "gallery"):
        (tmp_path / folder).mkdir()
    for person in range(1, 11):
        for shot in range(2):
            noise = Image.fromarray(random.integers(0, 256, (8, 4, 3), np.uint8)).resize((64, 128))
            noise.save(original := tmp_path / f"gallery/{person:04d}_c1_{shot}.png")
        if copy == "encoded again":
            noise.save(tmp_path / f"query/{original.stem}.jpg", quality=95)
        else:
            name = original.name if copy == "as it is" else f"{person:04d}_c2_9.png"
            shutil.copy(original, tmp_path / "query" / name)
    scores = cli.json("evaluate", tmp_path)
    assert scores["queries"] == 10
    assert scores["rank1"] < 0.5


@pytest.mark.parametrize(
    "given",
    [
        torch.Tensor.bfloat16,
        torch.Tensor.requires_grad_,
        lambda t: list(t.bfloat16().requires_grad_()),
    ],
)
def test_evaluate_takes_tensors_as_a_training_loop_has_them(given):
    queries, gallery = torch.tensor([[1.0, 0]]), torch.tensor([[0.5, 0.5], [1, 0.125], [0, 1]])
    ids = {"query_ids": torch.tensor([7]), "gallery_ids": list(torch.tensor([7, 8, 9]))}
    assert evaluate(given(queries), given(gallery), **ids).map == 0.5


def test_people_may_not_be_held_out_from_an_adapted_model(drawn, embedder, caplog):
    dataset = read_dataset(drawn / "bounding_box_train")
    unseen_by(embedder.manifest, dataset)
    assert "adapted" not in caplog.text
    site = TrainingData(name="site (unlabelled)", terms="", people=9, images=99)
    unseen_by(replace(embedder.manifest, training_data=[site]), dataset)
    assert "not held out" in caplog.text
