"""With stand-ins for CUDA."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from passerby import Embedder
from passerby.core.manifest import read_manifest
from passerby.runtime import devices, torch_engine

FP32_MODEL = Path(__file__).parents[1] / "formats/1/model"
CROPS = np.zeros((3, 64, 32, 3), np.uint8)


@pytest.fixture(autouse=True)
def third_gpu(monkeypatch):
    """As under torchrun: only the main thread has chosen its device."""
    main = threading.current_thread()
    monkeypatch.setattr(devices, "_driver_and_torch", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        torch.cuda, "current_device", lambda: 2 * (threading.current_thread() is main)
    )


def test_a_model_goes_to_the_gpu_of_its_process(monkeypatch):
    ones, used = torch.ones, []
    monkeypatch.setattr(torch, "ones", lambda *shape, device: ones(shape))

    def engine(folder, device, *_):
        used.append(device)
        return lambda crop: np.ones((1, embedder.dimensions), np.float32)

    monkeypatch.setattr(torch_engine, "TorchEngine", engine)
    (embedder := Embedder(FP32_MODEL)).embed(CROPS)
    assert used == ["cuda:2"]


def test_a_gpu_that_pytorch_cannot_use_leaves_the_work_to_the_cpu(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch, "ones", no_kernel)
    embedder = Embedder(FP32_MODEL)
    assert (len(embedder.embed(CROPS)), embedder.device) == (3, "cpu")


def test_a_users_own_module_runs_as_its_graph(tmp_path, monkeypatch):
    monkeypatch.setattr("passerby.runtime.embedder.usable_gpu", lambda: "cuda:0")
    folder = shutil.copytree(FP32_MODEL, tmp_path / "model")
    replace(read_manifest(folder), architecture={"family": "own"}).save(folder)
    assert (Embedder(FP32_MODEL).device, Embedder(folder).device) == ("cuda", "cpu")
