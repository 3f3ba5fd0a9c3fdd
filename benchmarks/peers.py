"""Every comparison with a peer, in one run."""

from pathlib import Path

from benchmarks import embedding, gallery, scoring
from benchmarks.common import real_vectors
from passerby import Embedder
from passerby.datasets import read_dataset


def main(data: Path) -> None:
    """Beside OSNet, torchreid and FAISS. torchreid's re-ranking needs about 10 GB."""
    embedding.peers([crop.path for crop in read_dataset(data).query], Embedder())
    real = real_vectors(data)
    for rerank in (False, True):
        scoring.agreement(real, rerank)
    gallery.measure(data, real, 1_000_000, None)
