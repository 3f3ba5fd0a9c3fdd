"""Gallery search against FAISS, and indexing against bare embedding."""

import tempfile
from pathlib import Path
from statistics import median

import faiss
import numpy as np

from benchmarks.common import command, like_real, real_vectors, side_by_side, timed
from passerby import Embedder, Gallery
from passerby.datasets import read_dataset
from passerby.retrieval.similarity import Floats, best

CAMERAS, QUERIES, BATCH = 50, 100, 1000


def fill(gallery: Gallery, vectors: Floats, start: int, end: int) -> None:
    """Sighting i has time i, and each thousand belongs to one camera."""
    for first in range(start, end, BATCH):
        numbers = range(first, first + BATCH)
        gallery.add_vectors(
            vectors[numbers],
            [f"/footage/{number}.jpg" for number in numbers],
            fingerprint=gallery.fingerprint,
            camera=str(first // BATCH % CAMERAS),
            times=numbers,
        )


def searches(gallery: Gallery, vectors: Floats, queries: Floats) -> None:
    size = len(vectors)
    flat = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    numbers = np.arange(size)
    with gallery.transactions.reading():
        known = gallery._learned()
    parts = np.array_split(vectors, max(1, size // 50_000))
    likeness = np.concatenate([known.likeness(queries, part) for part in parts]).T
    for name, scope, allowed in (
        ("all", {}, None),
        ("one camera in 50", {"camera": "3"}, numbers // BATCH % CAMERAS == 3),
        ("latest 1%", {"since": size * 0.99}, numbers >= size * 0.99),
    ):
        bits = None if allowed is None else np.packbits(allowed, bitorder="little")
        only = None if bits is None else faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
        gallery.search(vectors=queries[0], **scope)
        ours = [timed(lambda q=q, s=scope: gallery.search(vectors=q, **s)) for q in queries]
        theirs = [timed(lambda q=q, o=only: flat.search(q[None], 10, params=o)) for q in queries]
        rows = numbers if allowed is None else numbers[allowed]
        recall = np.mean(  # against an exact ranking by likeness
            [
                len({round(m.time.timestamp()) for m in found} & {*rows[best(exact[rows], 10)]})
                / 10
                for (_, found), exact in zip(ours, likeness, strict=True)
            ]
        )
        a, b = (1000 * median(seconds for seconds, _ in side) for side in (ours, theirs))
        print(f"{size:,}, {name}: {a:.1f} ms, FAISS {b:.1f} ms ({b / a:.1f}x), recall {recall:.3f}")


def indexing(paths: list[Path], folder: Path) -> None:
    embedder, names = Embedder(), (folder / f"{turn}.gallery" for turn in range(3))
    embedder.embed(paths[:8])

    def index(path: Path) -> None:
        with Gallery(path, embedder) as gallery:
            gallery.add(paths)

    times = side_by_side(
        {
            "embed": lambda: embedder.embed(paths),
            "index": lambda: index(next(names)),
            "index again": lambda: index(folder / "0.gallery"),
        }
    )
    rates = (
        f"{k} {len(paths) / s:.0f} files/s ({times['embed'] / s:.0%})" for k, s in times.items()
    )
    print(", ".join(rates))


def main(data: Path, largest: int = 1_000_000, url: str | None = None) -> None:
    """Search and indexing. `url` is an empty PostgreSQL database, to use in place of SQLite."""
    measure(data, real_vectors(data), largest, url)


def measure(data: Path, real: dict[str, np.ndarray], largest: int, url: str | None) -> None:
    dataset = read_dataset(data)
    made = like_real(real["gallery_vectors"], real["gallery_ids"], largest + QUERIES, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        if url is None:
            indexing([crop.path for crop in dataset.query], Path(folder))
        location = url or Path(folder, "search.gallery")
        with Gallery(location) as gallery:
            for size in (size for size in (10_000, 100_000, 1_000_000) if size <= largest):
                start = len(gallery)
                seconds, _ = timed(lambda start=start, size=size: fill(gallery, made, start, size))
                print(f"{size:,}: added {(size - start) / seconds:.0f} vectors/s")
                searches(gallery, made[:size], made[-QUERIES:])
                cold = {"": lambda: command("search", dataset.query[0].path, "--in", location)}
                print(f"{size:,}, from a new process: {side_by_side(cold)['']:.2f} s")
            seconds, _ = timed(lambda: gallery.forget(source="/footage/5000.jpg"))
            print(f"forgetting one source: {seconds:.2f} s")
        if url is None:
            print(f"file: {Path(location).stat().st_size / 1e9:.2f} GB")
