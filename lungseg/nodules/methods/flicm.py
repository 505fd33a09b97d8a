"""``flicm``: fuzzy local information c-means (Krinidis and Chatzis 2010), after a Wiener filter."""

import numpy as np
from scipy import ndimage

from lungseg.imaging.hounsfield import ENHANCED_TISSUE_HU
from lungseg.nodules.methods.classes import Classes, GreySample, neighbour_sum, neighbour_weights

CLUSTERS = 5  # They start evenly spaced from the lung's grey value to the lesion's.
_MOST_STEPS, _TOLERANCE_HU = 15, 2.0  # A smaller move of the prototypes lies far below the noise.
_NEIGHBOURS_WEIGHT = 3.66
"""What the paper's 8 neighbours weigh together. The 26 of a volume would weigh 11, and erase a small nodule."""


def classify(sample: GreySample) -> Classes:
    hu = wiener(np.minimum(sample.hu, min(sample.lesion_hu + 150, ENHANCED_TISSUE_HU)))
    start = np.linspace(sample.lung_hu, sample.lesion_hu, CLUSTERS)
    prototypes, memberships = fit_flicm(hu, sample.spacing_mm, sample.window, start)
    return Classes(np.tensordot(sample.lesion_shares(prototypes), memberships, 1))


def wiener(hu: np.ndarray) -> np.ndarray:
    """Apply the locally adaptive filter over 3x3 pixels of each slice. The noise is the median local variance."""
    mean = ndimage.uniform_filter(hu, 3, axes=(1, 2))
    variance = np.maximum(ndimage.uniform_filter(hu * hu, 3, axes=(1, 2)) - mean * mean, 1)
    return mean + np.maximum(1 - np.median(variance) / variance, 0) * (hu - mean)


def fit_flicm(
    hu: np.ndarray, spacing_mm: np.ndarray, window: np.ndarray, prototypes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the prototypes in HU, learnt inside ``window``, and each cluster's membership. The fuzzifier is 2."""
    values, prototypes = hu[window], prototypes.astype(np.float32)
    memberships = memberships_of(prototypes, hu, spacing_mm, 0)
    for _ in range(_MOST_STEPS):
        memberships = memberships_of(prototypes, hu, spacing_mm, 1, memberships)
        pulls = memberships[:, window] ** 2
        previous, prototypes = prototypes, pulls @ values / pulls.sum(axis=1)
        if np.abs(prototypes - previous).max() < _TOLERANCE_HU:
            break
    return prototypes, memberships


def memberships_of(
    prototypes: np.ndarray, hu: np.ndarray, spacing_mm: np.ndarray, sweeps: int, start: np.ndarray | None = None
) -> np.ndarray:
    """Return each cluster's membership, after the neighbours have been heard so many times."""
    weights, distances = _NEIGHBOURS_WEIGHT * neighbour_weights(spacing_mm), (hu - prototypes[:, None, None, None]) ** 2
    memberships = _memberships(distances) if start is None else start
    for _ in range(sweeps):
        memberships = _memberships(distances + neighbour_sum((1 - memberships) ** 2 * distances, weights))
    return memberships


def _memberships(costs: np.ndarray) -> np.ndarray:
    closeness = 1 / (costs + 1)
    return closeness / closeness.sum(axis=0)
