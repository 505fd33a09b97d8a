"""Random numbers and random fields, from which every painter draws. Lengths are in voxels."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from lungseg.imaging.resample import resample

Random = np.random.Generator
Item = TypeVar("Item")


def smooth_noise(shape: Sequence[int], width: float, rng: Random) -> np.ndarray:
    """Return noise of about unit deviation whose features are ``width`` voxels wide."""
    knots = rng.standard_normal([int(side / width) + 3 for side in shape], np.float32) * np.float32(1.8)
    return resample(knots, [np.arange(side) / width + rng.random() for side in shape])


def grain(shape: Sequence[int], rng: Random) -> np.ndarray:
    """Return texture and noise like a scan's own, so that smoothness does not give painted tissue away."""
    return rng.uniform(1, 10) * smooth_noise(shape, 3, rng) + rng.uniform(0, 9) * smooth_noise(shape, 1.2, rng)


def one_of(items: Sequence[Item], rng: Random, odds: Sequence[float] | None = None) -> Item:
    index = rng.integers(len(items)) if odds is None else rng.choice(len(items), p=np.divide(odds, sum(odds)))
    return items[int(index)]


def log_uniform(rng: Random, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + 1e-6)


def random_direction(rng: Random) -> np.ndarray:
    return unit(rng.normal(size=3)).astype(np.float32)
