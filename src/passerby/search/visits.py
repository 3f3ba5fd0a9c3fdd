"""Where one person went: the sightings confirmed for them, and those that are only suggested."""

from collections.abc import Sequence
from typing import NamedTuple

from passerby.core.images import ImageLike
from passerby.gallery.gallery import Gallery
from passerby.gallery.records import Sighting
from passerby.visualisation.lanes import Timeline, lay_out

CANDIDATES = 50  # fixed, so that suggestions do not depend on how many matches someone lists
NEAREST = 15  # these may link though they are not even possible matches; linking is the slow part


class Visits(NamedTuple):
    """Each list is in order of time."""

    confirmed: list[Sighting]
    suggested: list[Sighting]
    rejected: list[Sighting]

    def timeline(self) -> Timeline | None:
        shown = (*self.confirmed, *self.suggested)
        return lay_out((s.time, s.end or s.time, s.id, s.camera) for s in shown)


def find_visits(
    gallery: Gallery,
    person: str | None = None,
    *,
    sighting: Sequence[int] = (),
    reject: Sequence[int] = (),
    images: Sequence[ImageLike] = (),
    suggest: bool = True,
) -> Visits:
    """One person's visits. Ids that have been erased are left out.

    Args:
        gallery: Where to look.
        person: The name of a saved person, whose marks count.
        sighting: Ids of sightings that show them.
        reject: Ids of sightings that show someone else.
        images: Pictures of them.
        suggest: Also look for confident matches, and for what is linked to those or to a
            confirmed sighting.

    Returns:
        The confirmed, suggested and rejected sightings.

    Example:
        >>> [(s.camera, s.time) for s in find_visits(gallery, "Red coat").confirmed]
    """
    if person is not None:
        saved = gallery.person(person)
        sighting, reject = [*saved.confirmed, *sighting], [*saved.rejected, *reject]
    confirmed, rejected = gallery.get(set(sighting)), gallery.get(set(reject) - set(sighting))
    wanted = suggest and (confirmed or images) and gallery.embedder.manifest.calibration
    suggested = _suggested(gallery, images, confirmed, rejected) if wanted else []
    return Visits(*(sorted(part, key=_when) for part in (confirmed, suggested, rejected)))


def _suggested(
    gallery: Gallery,
    images: Sequence[ImageLike],
    confirmed: list[Sighting],
    rejected: list[Sighting],
) -> list[Sighting]:
    own, others = [s.id for s in confirmed], [s.id for s in rejected]
    found = gallery.search(images or None, CANDIDATES, sighting=own, reject=others)
    matches = [
        match
        for rank, match in enumerate(found)
        if not match.doubt and (rank < NEAREST or match.confident or match.possible)
    ]
    sure = {*own, *(match.id for match in matches if match.confident)}
    groups = gallery.link([*own, *(match.id for match in matches)]) if sure else []
    linked = {s.id for group in groups if any(s.id in sure for s in group) for s in group}
    return [match for match in matches if match.id in linked]


def _when(sighting: Sighting) -> tuple[float, int]:
    return sighting.time.timestamp(), sighting.id
