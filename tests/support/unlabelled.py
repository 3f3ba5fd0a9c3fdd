"""A small site without labels, and a model that is quick to adapt to it."""

from pathlib import Path

from passerby.datasets.drawn import draw_crop

TINY_MODEL = Path(__file__).parents[1] / "formats/1/model"


def draw_site(root):
    """16 people, with 5 crops in each of 2 cameras' folders."""
    for camera in (5, 6):
        (root / f"camera {camera}").mkdir(parents=True)
        for index in range(80):
            draw_crop(index // 5, camera, index).save(root / f"camera {camera}" / f"{index}.jpg")
    return root
