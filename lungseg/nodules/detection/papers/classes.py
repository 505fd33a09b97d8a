"""The densest grey class of the whole lung, by each paper's filter and its mixture or fuzzy clusters."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from lungseg.imaging.hounsfield import DENSE_TISSUE_HU, SOFT_TISSUE_HU
from lungseg.nodules.methods import flicm, neighbourhood
from lungseg.nodules.methods.apso import fit_swarm
from lungseg.nodules.methods.classes import GreySample
from lungseg.nodules.methods.dsem import fit_dsem, fit_improved
from lungseg.nodules.methods.mixture import LEVELS, Mixture, bins_of, histogram

_FLICM_CLUSTERS = 3  # They stand for lung, blurred borders and tissue.
_LEARNT_SLICES = 9
"""The methods with neighbours learn their classes on this many slices, spread over the lungs."""
_SLAB, _OVERLAP = 12, 1  # Slabs bound the memory, and a voxel at their face still has its neighbours.
_SWEEPS = 2  # Each sweep costs a pass over the lungs, and the classes are already fitted.


def median_filtered(hu: np.ndarray) -> np.ndarray:
    """Return the median of 3x3 pixels in each slice. Sorting the columns first is exact, and far quicker than scipy."""

    def sorted_three(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        low, high = np.minimum(a, b), np.maximum(a, b)
        return np.minimum(low, c), np.maximum(low, np.minimum(high, c)), np.maximum(high, c)

    result = np.empty_like(hu)
    for layer, out in zip(hu, result, strict=True):
        padded = np.pad(layer, 1, "edge")
        columns = sorted_three(padded[:-2], padded[1:-1], padded[2:])
        lows, middles, highs = (sorted_three(each[:, :-2], each[:, 1:-1], each[:, 2:]) for each in columns)
        out[:] = sorted_three(lows[2], middles[1], highs[0])[1]
    return result


def _by_mixture(fit: Callable[[np.ndarray], Mixture], hu: np.ndarray, lungs: np.ndarray, _: np.ndarray) -> np.ndarray:
    hu = median_filtered(hu)
    mixture = fit(histogram(hu[lungs]))
    is_dense = mixture.posteriors().argmax(axis=0) == mixture.means.argmax()
    is_dense = is_dense & (mixture.means[mixture.weights.argmax()] < LEVELS) | (mixture.means.max() < LEVELS)
    return np.array([is_dense[bins_of(layer)] for layer in hu]) & lungs


def _by_neighbourhood(hu: np.ndarray, lungs: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    hu = median_filtered(hu)
    mixture, _ = neighbourhood.fit_neighbourhood(_few_slices(hu, lungs, spacing_mm))
    slabs = _in_slabs(hu, partial(neighbourhood.posteriors_of, mixture, spacing_mm=spacing_mm, sweeps=_SWEEPS))
    return np.concatenate([each.argmax(axis=0) == mixture.means.argmax() for each in slabs]) & lungs


def _by_flicm(hu: np.ndarray, lungs: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    hu = flicm.wiener(np.minimum(hu, DENSE_TISSUE_HU))
    sample = _few_slices(hu, lungs, spacing_mm)
    start = np.linspace(sample.lung_hu, sample.lesion_hu, _FLICM_CLUSTERS)
    prototypes, _ = flicm.fit_flicm(sample.hu, sample.spacing_mm, sample.window, start)
    slabs = _in_slabs(hu, partial(flicm.memberships_of, prototypes, spacing_mm=spacing_mm, sweeps=_SWEEPS))
    return np.concatenate([each.argmax(axis=0) == prototypes.argmax() for each in slabs]) & lungs


def _few_slices(hu: np.ndarray, lungs: np.ndarray, spacing_mm: np.ndarray) -> GreySample:
    layers = np.flatnonzero(lungs.any(axis=(1, 2)))
    step = 1 + len(layers) // _LEARNT_SLICES
    hu, lungs = hu[layers[step // 2 :: step]], lungs[layers[step // 2 :: step]]
    return GreySample(hu, spacing_mm * (step, 1, 1), lungs, float(np.median(hu[lungs])), SOFT_TISSUE_HU)


def _in_slabs(hu: np.ndarray, shares: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
    """Yield each class's share of the voxels, a few slices at a time, so that little memory is needed."""
    for start in range(0, len(hu), _SLAB):
        first = max(start - _OVERLAP, 0)
        yield shares(hu[first : start + _SLAB + _OVERLAP])[:, start - first :][:, :_SLAB]


DENSE_CLASS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "apso-gmm": partial(_by_mixture, partial(fit_swarm, family="gaussian")),
    "apso-gamma": partial(_by_mixture, partial(fit_swarm, family="gamma")),
    "dsem": partial(_by_mixture, fit_dsem),
    "dsem-improved": partial(_by_mixture, fit_improved),
    "neighbourhood": _by_neighbourhood,
    "flicm": _by_flicm,
}
"""For each method, the function of the grey values, the lungs and the spacing that gives the class."""
