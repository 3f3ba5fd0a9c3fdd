"""Identity-balanced batches: P people with K images each."""

import numpy as np
from numpy.typing import NDArray

from passerby.core.errors import PasserbyError

Integers = NDArray[np.int64]


def people_per_batch(batch: int, images_per_person: int, people: int) -> int:
    if people < 2:
        raise PasserbyError(f"Training needs at least 2 people, and the data has {people}.")
    if batch % images_per_person or batch < 2 * images_per_person:
        raise PasserbyError(
            f"A batch of {batch} is not two or more people with {images_per_person} images each: "
            f"set batch to a multiple of images_per_person, from {2 * images_per_person}."
        )
    return min(people, batch // images_per_person)


def pools(labels: Integers, data_sets: Integers | None, people: int) -> list[Integers]:
    """The rows that may share a batch: each data set's, if each has the people to fill one.

    People of two sites are told apart by the background alone, which teaches nothing.
    """
    if data_sets is not None:
        apart = [np.flatnonzero(data_sets == number) for number in np.unique(data_sets)]
        if all(len(np.unique(labels[rows])) >= people for rows in apart):
            return apart
    return [np.arange(len(labels))]


def epoch_batches(
    labels: Integers,
    people: int,
    images_per_person: int,
    random: np.random.Generator,
    cameras: Integers | None = None,
) -> Integers:
    """One row of image indices for each step.

    Each person's images are cut into groups. A batch takes one group from each of `people`
    different people, until too few have a group left. With `cameras`, each group spans as many
    of them as it can, and the batches are shuffled: the last ones hold only the best-filmed people.
    """
    order = np.argsort(labels, kind="stable")
    waiting = []
    for images in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        if len(images) < images_per_person:
            extra = random.choice(images, images_per_person - len(images))
            images = np.concatenate([images, extra])
        whole = len(images) - len(images) % images_per_person
        images = random.permutation(images)[:whole]
        if cameras is None:
            waiting.append(list(images.reshape(-1, images_per_person)))
        else:
            waiting.append(list(_dealt(images, cameras[images], images_per_person, random)))

    batches = []
    while len(waiting) >= people:
        chosen = random.choice(len(waiting), people, replace=False)
        batches.append(np.concatenate([waiting[person].pop() for person in chosen]))
        for person in sorted(chosen, reverse=True):
            if not waiting[person]:
                waiting[person] = waiting[-1]
                waiting.pop()
    return np.stack(batches) if cameras is None else random.permutation(np.stack(batches))


def _dealt(images: Integers, cameras: Integers, each: int, random: np.random.Generator) -> Integers:
    """Sorted by camera and dealt out like cards, so that one camera's images part ways."""
    seen, suits = np.unique(cameras, return_inverse=True)
    deck = images[np.argsort(random.permutation(len(seen))[suits], kind="stable")]
    return random.permutation(deck.reshape(each, -1).T)
