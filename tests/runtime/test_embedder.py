import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image

from passerby import UnreadableImageError
from passerby.core.hub import cached_first
from passerby.core.manifest import BUNDLED
from passerby.datasets.drawn import draw_crop

CROPS = [draw_crop(person) for person in range(7)]


def test_paths_pictures_and_arrays_give_one_unit_vector(tmp_path, embedder):
    path = tmp_path / "a.png"
    CROPS[0].save(path)
    vectors = embedder.embed([path, str(path), CROPS[0], np.asarray(CROPS[0])])
    assert (vectors.dtype, vectors.shape) == (np.float32, (4, embedder.dimensions))
    assert (vectors == vectors[0]).all()
    assert np.linalg.norm(vectors[0]) == pytest.approx(1, abs=1e-6)


def test_a_vector_does_not_depend_on_its_batch_or_thread(embedder):
    together = embedder.embed(np.stack(CROPS))
    with ThreadPoolExecutor(7) as pool:
        assert np.array_equal(np.concatenate(list(pool.map(embedder.embed, CROPS))), together)
    assert np.array_equal(embedder.embed(CROPS[:2]), together[:2])
    assert embedder.embed([]).shape == (0, embedder.dimensions)


def test_red_and_blue_stay_unlike(embedder):
    vectors = embedder.embed([CROPS[0], np.asarray(CROPS[0])[..., ::-1]])
    assert vectors[0] @ vectors[1] < 0.9


def test_flip_makes_a_mirror_image_equal(embedder):
    vectors = embedder.embed([CROPS[1], np.asarray(CROPS[1])[:, ::-1]], flip=True)
    assert np.allclose(*vectors, atol=1e-6)


def test_a_reused_frame_buffer_or_closed_file_is_safe(tmp_path, embedder):
    def frames():
        buffer = np.empty((128, 64, 3), np.uint8)
        for crop in CROPS:
            buffer[:] = crop
            yield buffer

    def opened():
        for crop in CROPS:
            crop.save(tmp_path / "a.png")
            with Image.open(tmp_path / "a.png") as picture:
                yield picture

    for stream in (frames(), opened()):
        assert np.array_equal(embedder.embed(stream), embedder.embed(CROPS))


def test_streaming_is_lazy_and_keeps_errors_in_place(embedder):
    endless = itertools.cycle([CROPS[0], "missing.jpg"])
    results = list(itertools.islice(embedder.stream(endless), 4))
    assert [isinstance(result, UnreadableImageError) for result in results] == [False, True] * 2
    with pytest.raises(UnreadableImageError, match=r"missing\.jpg"):
        embedder.embed([CROPS[0], "missing.jpg"])


def test_the_bundle_is_small_and_states_its_terms(embedder):
    assert sum(path.stat().st_size for path in BUNDLED.glob("*/*")) < 38_000_000
    assert "research only" in embedder.manifest.training_data[0].terms


TRAPPED = """
import os, sys
def trap(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        open("connected", "a").write(event)
        os._exit(3)
sys.addaudithook(trap)
from passerby.cli import main
assert main(["demo"]) == 0
assert main(["index", "a.gallery", "passerby-demo/query"]) == 0
assert main(["evaluate", "passerby-demo"]) == 0
assert "torch" not in sys.modules
assert main(["export", "default", "--out", "int8", "--int8", "--crops", "passerby-demo/query"]) == 0
"""


def test_nothing_connects_or_leaves_an_id_and_search_needs_no_pytorch(tmp_path):
    (home := tmp_path / "home").mkdir()
    quiet = (
        "CI",
        "TF_BUILD",
        "JENKINS_URL",
        "NNCF_CI",
        "HF_HUB_DISABLE_TELEMETRY",
        "ORT_DISABLE_TELEMETRY",
        "XDG_CACHE_HOME",
    )
    environment = {k: v for k, v in os.environ.items() if k not in quiet} | {"HOME": str(home)}
    subprocess.run([sys.executable, "-c", TRAPPED], cwd=tmp_path, env=environment, check=True)
    assert not (tmp_path / "connected").exists()
    # ONNX Runtime reports from native code, which no hook sees, but it stores a device id first.
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_a_model_on_this_machine_needs_no_request(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert cached_first(constants.is_offline_mode)

    def not_yet_downloaded():
        if constants.is_offline_mode():
            raise FileNotFoundError
        return "downloaded"

    assert cached_first(not_yet_downloaded) == "downloaded"


FIRST_CALLS = """
import numpy as np
from concurrent.futures import ThreadPoolExecutor
from passerby import Embedder
with ThreadPoolExecutor(4) as pool:
    crops = np.zeros((8, 128, 64, 3), np.uint8)
    print(sum(pool.map(lambda _: len(Embedder().embed(crops)), range(4))))
"""


def test_threads_can_make_a_process_its_first_vectors_at_once():
    assert subprocess.check_output([sys.executable, "-c", FIRST_CALLS], timeout=120) == b"32\n"


def test_avx2_alone_gives_the_same_vectors(tmp_path, drawn, embedder):
    command = [sys.executable, "-m", "passerby", "embed", drawn / "query", "--out", "v.npz"]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True
    )
    saved = np.load(tmp_path / "v.npz")
    assert (saved["vectors"] * embedder.embed(list(saved["paths"]))).sum(1).min() > 0.995


def test_the_threshold_is_the_one_that_compare_uses(embedder, drawn, cli):
    crop = min((drawn / "query").iterdir())
    assert embedder.threshold == cli.json("compare", crop, crop)["threshold"] > 0
