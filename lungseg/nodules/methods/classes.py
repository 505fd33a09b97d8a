"""What the papers' methods share: their input, their sums over neighbours, and the step from classes to an outline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lungseg.imaging.resample import blur
from lungseg.nodules.methods.mixture import LEVELS, ZERO_HU, HistogramFit, Mixture, bins_of, histogram
from lungseg.nodules.region import Region

_BORDER_SHARE = 0.3  # A class is lesion if it lies this far from the lung's grey value towards the lesion's.
_REACH = 2.0  # A class that runs on for this many units of the view's scale is a vessel or a wall.


@dataclass(frozen=True, eq=False)
class GreySample:
    """A box of grey values, of which ``window`` covers the lesion and a rim around it."""

    hu: np.ndarray
    spacing_mm: np.ndarray
    window: np.ndarray
    lung_hu: float
    lesion_hu: float

    @classmethod
    def of(cls, region: Region) -> "GreySample":
        return cls(region.hu, region.spacing_mm, region.window, region.lung_hu, region.lesion_hu)

    @property
    def counts(self) -> np.ndarray:
        return histogram(self.hu[self.window])

    def lesion_shares(self, class_hu: np.ndarray) -> np.ndarray:
        """How much each class counts as lesion, from 0 to 1. The darkest never does, and the brightest always does."""
        share = (class_hu - self.lung_hu) / max(self.lesion_hu - self.lung_hu, 1.0)
        share = np.clip(0.5 + (share - _BORDER_SHARE) * 3, 0, 1)
        share[class_hu.argmin()], share[class_hu.argmax()] = 0, 1
        return share


class Classes(NamedTuple):
    """Each voxel's membership of the lesion's classes, and the mixture behind it if there is one."""

    membership: np.ndarray
    fit: HistogramFit | None = None


def by_grey(fit: Callable[[np.ndarray], Mixture], sample: GreySample) -> Classes:
    """Classify by a mixture of the histogram. Beyond its outermost means, darker is lung and brighter is lesion."""
    mixture = fit(sample.counts)
    table = sample.lesion_shares(mixture.means_hu) @ mixture.posteriors()
    table[mixture.means.min() > LEVELS] = 0
    table[min(mixture.means.max(), sample.lesion_hu - ZERO_HU) < LEVELS] = 1
    return Classes(table.astype(np.float32)[bins_of(sample.hu)], mixture.scored(sample.counts))


def neighbour_weights(spacing_mm: np.ndarray) -> np.ndarray:
    """Return the weights of the 26 neighbours, indexed by whether they differ in z, y and x. They add up to 1.

    They fall as 1 / (1 + distance), with the distance in units of the finest spacing.
    """
    distances = np.linalg.norm(np.moveaxis(np.indices((2, 2, 2)), 0, -1) * spacing_mm / spacing_mm.min(), axis=-1)
    weights, neighbours = (distances > 0) / (1 + distances), 2 ** np.indices((2, 2, 2)).sum(axis=0)
    return (weights / (weights * neighbours).sum()).astype(np.float32)


def neighbour_sum(volumes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum over the last three axes. Beyond the edge, the edge value holds."""
    padded = np.pad(volumes, [(0, 0)] * (volumes.ndim - 3) + [(1, 1)] * 3, mode="edge")
    by_x = padded[..., 1:-1], padded[..., :-2] + padded[..., 2:]
    by_yx = [each[..., 1:-1, :] for each in by_x] + [each[..., :-2, :] + each[..., 2:, :] for each in by_x]
    same, next_slices = np.tensordot(weights.reshape(2, 4), np.stack(by_yx), 1)
    return same[..., 1:-1, :, :] + next_slices[..., :-2, :, :] + next_slices[..., 2:, :, :]


def cut_attachments(region: Region, membership: np.ndarray) -> np.ndarray:
    """Return a score that is above 0 in the lesion.

    Where the lesion's classes end near the rough outline, the method's border stands. Where they run on, they are a
    vessel or a wall, and are cut at the rough outline.
    """
    running_on = (membership > 0.5) & ~region.grown(region.rough, _REACH)
    attached = region.grown(running_on, _REACH) & ~region.rough
    kept = np.where(attached, 0, membership)
    return 8 * (0.7 * kept + 0.3 * blur(kept, 0.8) - 0.5)
