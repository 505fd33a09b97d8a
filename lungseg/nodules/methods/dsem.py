"""``dsem`` and ``dsem-improved``: dictionary-based stochastic EM, in which each component picks its own family."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from lungseg.nodules.methods.mixture import LEVELS, Mixture, quantiles

COMPONENTS = 4  # They suffice for lung, the blurred border, ground glass and solid tissue.
STEPS = 200  # The chain never converges, so the best of this many steps is kept.
_LEAST_WEIGHT = 0.02  # A lighter component has too few voxels for its moments.
_K_MEANS_STEPS = 20  # It only starts the chain, so it need not converge.
_LEAST_GAIN, _PATIENCE = 2e-4, 8  # The paper gives no stopping rule. Ours is so many steps without this gain.


def fit_dsem(counts: np.ndarray, components: int = COMPONENTS) -> Mixture:
    """From a random start, take a fixed number of steps and keep the best mixture met."""
    rng = np.random.default_rng(0)
    low, high = quantiles(counts, np.array([0.02, 0.98]))
    centres = low + (np.arange(components) + rng.random(components)) / components * (high - low)
    chain = stochastic_steps(counts, nearest_classes(counts, centres), rng)
    return min(islice(chain, STEPS), key=lambda mixture: mixture.cost(counts))


def nearest_classes(counts: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the counts split among the centres, a row for each."""
    return counts * (np.abs(LEVELS - centres[:, None]).argmin(axis=0) == np.arange(len(centres))[:, None])


def stochastic_steps(counts: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> Iterator[Mixture]:
    """Estimate the components from their voxels, deal each bin's voxels out by the posteriors, and so on for ever.

    A component that is left with almost no voxels is dropped.
    """
    while True:
        mixture = Mixture.of_classes(classes[classes.sum(axis=1) >= _LEAST_WEIGHT * counts.sum()])
        yield mixture
        classes = rng.multinomial(counts, mixture.posteriors().T).T


def fit_improved(counts: np.ndarray, components: int = COMPONENTS) -> Mixture:
    """Start from k-means, and stop when the likelihood no longer gains."""
    chain = stochastic_steps(counts, k_means(counts, components), np.random.default_rng(0))
    best, stalled = next(chain), 0
    least = best.cost(counts)
    for mixture in islice(chain, STEPS):
        cost = mixture.cost(counts)
        stalled = 0 if cost < least - _LEAST_GAIN else stalled + 1
        if cost < least:
            best, least = mixture, cost
        if stalled == _PATIENCE:
            break
    return best


def k_means(counts: np.ndarray, components: int) -> np.ndarray:
    """Return the counts split into classes, a row for each."""
    low, high = quantiles(counts, np.array([0.05, 0.95]))
    centres = np.linspace(low, high, components)
    for _ in range(_K_MEANS_STEPS):
        classes = nearest_classes(counts, centres)
        classes = classes[classes.any(axis=1)]
        centres = classes @ LEVELS / classes.sum(axis=1)
    return classes
