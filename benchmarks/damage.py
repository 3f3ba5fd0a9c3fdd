"""What randomly damaged gallery files do: each answer must be the right one, or an error."""

import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from passerby import Embedder, Gallery, PasserbyError
from passerby.datasets.drawn import draw_crop

PAGE = 16_384
WRONG = "silently wrong"


def build(folder: Path, embedder: Embedder) -> bytes:
    """Crops with thumbnails, plain vectors, a correction, an erasure and a log."""
    (folder / "crops").mkdir()
    for person in range(12):
        draw_crop(person).save(folder / f"crops/0001_c{person % 2}_{person}.png")
    vectors = np.random.default_rng(0).normal(size=(300, embedder.dimensions))
    with Gallery(folder / "sound.gallery", embedder) as gallery:
        gallery.add(folder / "crops", label="ann")
        for first in range(0, 300, 100):
            numbers = range(first, first + 100)
            gallery.add_vectors(
                vectors[numbers],
                [f"/day{number % 7}/{number}.jpg" for number in numbers],
                fingerprint=gallery.fingerprint,
                camera=f"camera {first}",
                times=numbers,
            )
        gallery.correct(camera="1", rename="door")
        gallery.forget([3, 50, 200])
    return (folder / "sound.gallery").read_bytes()


def damaged(content: bytes, random: np.random.Generator) -> bytes:
    data = np.frombuffer(content, np.uint8).copy()
    kind, page = random.integers(8), PAGE * random.integers(len(data) // PAGE)
    at = random.choice(np.flatnonzero(data))  # much of a file is unused, and holds zeros
    if kind == 0:
        data[at] ^= 1 << random.integers(8)
    elif kind == 1:
        data[random.integers(len(data), size=20)] = random.integers(256, size=20)
    elif kind == 2:
        data[at : at + 64] = random.integers(256, size=len(data[at : at + 64]))
    elif kind == 3:  # a disk's sector
        data[at // 4096 * 4096 :][:4096] = 0
    elif kind == 4:  # a page's header, or its first pointers to rows
        data[page + random.integers(16)] ^= 1 << random.integers(8)
    elif kind == 5:  # a page written in the wrong place
        data[page : page + PAGE] = data[at // PAGE * PAGE :][:PAGE].copy()
    elif kind == 6:  # the last bytes of a page, which hold its first rows
        data[page + PAGE - 1 - random.integers(64)] ^= 1 << random.integers(8)
    else:
        data = data[:at]
    return data.tobytes()


def questions(folder: Path, dimensions: int) -> dict[str, Callable[[Gallery], Any]]:
    query = np.ones(dimensions)
    return {
        "log": lambda gallery: gallery.log(),
        "len": len,
        "settings": lambda gallery: (gallery.retention, gallery.fingerprint),
        "cameras": lambda gallery: gallery.cameras(),
        "find": lambda gallery: gallery.find(),
        "find by time": lambda gallery: gallery.find(camera="camera 100", since=120, until=180),
        "find by label": lambda gallery: gallery.find(label="ann"),
        "find by source": lambda gallery: gallery.find(source="/day3"),
        "get": lambda gallery: gallery.get(range(1, 320)),
        "get one": lambda gallery: gallery.get(150),
        "search": lambda gallery: gallery.search(vectors=query),
        "search all": lambda gallery: gallery.search(vectors=query, top=400),
        "search a camera": lambda gallery: gallery.search(sighting=1, camera="door"),
        "index again": lambda gallery: (gallery.add(folder / "crops"), len(gallery)),
        "forget": lambda gallery: (gallery.forget(label="ann"), gallery.find()),
        "check": lambda gallery: gallery.check(),
    }


def answers(folder: Path, content: bytes, embedder: Embedder) -> dict[str, Any]:
    """Of the questions that are not refused."""
    found: dict[str, Any] = {}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        (path := Path(scratch, "a.gallery")).write_bytes(content)
        try:
            gallery = Gallery(path, embedder, create=False)
        except PasserbyError:
            return found
        with gallery:
            for name, ask in questions(folder, embedder.dimensions).items():
                with suppress(PasserbyError):
                    found[name] = ask(gallery)
    return found


def outcomes(folder: Path, embedder: Embedder, count: int, seed: int) -> Counter[str]:
    sound = build(folder, embedder)
    right, tally = answers(folder, sound, embedder), Counter[str]()
    assert len(right) == len(questions(folder, 1))
    for turn in range(count):
        found = answers(folder, damaged(sound, np.random.default_rng([seed, turn])), embedder)
        checked = found.pop("check", None)
        if wrong := [name for name, answer in found.items() if answer != right[name]]:
            tally[f"{WRONG}: file {turn}, {', '.join(wrong)}"] += 1
        elif len(found) < len(right) - 1:
            tally["refused in part" if found else "refused"] += 1
        else:
            tally["right" if checked == right["check"] else "right, and noticed by check"] += 1
    return tally


def main(count: int = 200, seed: int = 0) -> None:
    """Damage this many copies of a small gallery, and put the same questions to each."""
    with tempfile.TemporaryDirectory() as folder:
        tally = outcomes(Path(folder), Embedder(), count, seed)
    for outcome, files in tally.most_common():
        print(f"{outcome}: {files}")
    print(f"{WRONG}: {sum(n for outcome, n in tally.items() if WRONG in outcome)} of {count}")
