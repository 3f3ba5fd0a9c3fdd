"""Whether a site has enough crops to adapt on. It needs no PyTorch, which is slow to import."""

from itertools import islice
from pathlib import Path

from passerby.core.errors import PasserbyError
from passerby.core.folders import crops_in
from passerby.gallery.examples import count_crops
from passerby.gallery.gallery import Gallery

FEWEST_CROPS = 50


def check_enough(crops: int, source: object) -> None:
    if crops < FEWEST_CROPS:
        raise PasserbyError(
            f"Adaptation needs at least {FEWEST_CROPS} different crops, and {source} has {crops}."
        )


def is_folder_site(source: str) -> bool:
    """Whether it is a folder of crops, and not a gallery."""
    if "://" in source:
        return False
    if not Path(source).exists():
        raise PasserbyError(f"{source} does not exist: give a gallery, or a folder of crops.")
    return Path(source).is_dir()


def refuse_small_site(source: str) -> None:
    """A quick count. It includes copies and crops whose source is gone, which a run leaves out."""
    if is_folder_site(source):
        check_enough(len([*islice(crops_in(Path(source)), FEWEST_CROPS)]), source)
    else:
        with Gallery(source, create=False) as gallery:
            check_enough(count_crops(gallery.transactions, FEWEST_CROPS), gallery.name)
