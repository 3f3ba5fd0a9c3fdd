"""Where a person will be: a Kalman filter on real times, so uneven frame rates need no care.

It follows the box's centre and the logarithm of its height. Distances are in the person's own
height, so that one set of figures suits near and far people.
"""

import numpy as np

from passerby.core.boxes import Array

# Standard deviations for x, y and log height.
JITTER = np.array([0.035, 0.035, 0.05])  # of a box round its person
FIRST_SPEED = np.array([0.8, 0.3, 0.12])  # a second, of someone not yet seen to move
TURNING = np.array([0.35, 0.12, 0.05])  # the change of that speed over one second
TAILS = 6  # of Student's t: a box jumps when its person is half hidden


def _measure(boxes: Array) -> Array:
    return np.concatenate([boxes[..., :2] + boxes[..., 2:] / 2, np.log(boxes[..., 3:])], axis=-1)


def _units(places: Array) -> Array:
    return np.exp(places[..., 2:] * np.array([1, 1, 0]))


def start(box: Array) -> Array:
    """A 5×3 state: place, speed, their variances and their covariance."""
    return np.stack([_measure(box), np.zeros(3), JITTER**2, FIRST_SPEED**2, np.zeros(3)])


def predict(states: Array, elapsed: Array) -> Array:
    """N states, each so many seconds on."""
    place, speed, of_place, of_speed, shared = states.transpose(1, 0, 2)
    t, noise = elapsed[:, None], TURNING**2 * elapsed[:, None]
    return np.stack(
        [
            place + speed * t * _units(place),
            speed,
            of_place + t * (2 * shared + t * (of_speed + noise / 3)),
            of_speed + noise,
            shared + t * (of_speed + noise / 2),
        ],
        axis=1,
    )


def log_likelihoods(states: Array, boxes: Array) -> Array:
    """Of each of M boxes under each of N predicted states, but for a constant: N×M."""
    place, spread = states[:, None, 0], states[:, None, 2] + JITTER**2
    distance = (((_measure(boxes) - place) / _units(place)) ** 2 / spread).sum(2)
    likelihoods: Array = -(TAILS + 3) / 2 * np.log1p(distance / TAILS) - np.log(spread).sum(2) / 2
    return likelihoods


def correct(states: Array, boxes: Array) -> Array:
    """N predicted states, each after seeing its box."""
    place, speed, of_place, of_speed, shared = states.transpose(1, 0, 2)
    error, spread = _measure(boxes) - place, of_place + JITTER**2
    kept = JITTER**2 / spread
    return np.stack(
        [
            place + error * (1 - kept),
            speed + error / _units(place) * shared / spread,
            of_place * kept,
            of_speed - shared**2 / spread,
            shared * kept,
        ],
        axis=1,
    )
