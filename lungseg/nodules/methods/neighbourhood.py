"""``neighbourhood``: a self-selected mixture in which a voxel's prior comes from its neighbours' posteriors."""

from dataclasses import replace

import numpy as np

from lungseg.nodules.methods.classes import Classes, GreySample, neighbour_sum, neighbour_weights
from lungseg.nodules.methods.dsem import COMPONENTS, k_means
from lungseg.nodules.methods.mixture import LEAST_SD, LEVELS, Mixture, bins_of

_STRENGTH = 2.0  # The paper gives no prior. This is the coupling of our mean-field Potts prior.
_STEPS, _RATE = 8, 0.7  # The start from k-means is close, so a few long steps suffice.
_NUDGE = 0.01  # This is the step of the numerical gradient, in standard deviations.


def classify(sample: GreySample) -> Classes:
    mixture, posteriors = fit_neighbourhood(sample)
    membership = np.tensordot(sample.lesion_shares(mixture.means_hu).astype(np.float32), posteriors, 1)
    membership[sample.hu > sample.lesion_hu] = 1
    return Classes(membership, mixture.scored(sample.counts))


def fit_neighbourhood(sample: GreySample, components: int = COMPONENTS) -> tuple[Mixture, np.ndarray]:
    """Return the mixture, and each component's posterior at each voxel."""
    windowed = bins_of(sample.hu[sample.window])
    mixture = Mixture.of_classes(k_means(sample.counts, components))
    posteriors = posteriors_of(mixture, sample.hu, sample.spacing_mm, 0)
    for _ in range(_STEPS):
        posteriors = posteriors_of(mixture, sample.hu, sample.spacing_mm, 1, posteriors)
        classes = np.array([np.bincount(windowed, each[sample.window], len(LEVELS)) for each in posteriors])
        mixture = _ascended(mixture, classes)
    return mixture, posteriors


def posteriors_of(
    mixture: Mixture, hu: np.ndarray, spacing_mm: np.ndarray, sweeps: int, start: np.ndarray | None = None
) -> np.ndarray:
    """Return each component's posterior at each voxel, after the neighbours have set its prior so many times."""
    bins, logs, weights = bins_of(hu), mixture.log_densities(), _STRENGTH * neighbour_weights(spacing_mm)
    likelihoods = np.exp(np.maximum(logs - logs.max(axis=0), -30)).astype(np.float32).take(bins, axis=1)
    posteriors = mixture.posteriors().astype(np.float32).take(bins, axis=1) if start is None else start
    for _ in range(sweeps):
        posteriors = np.exp(neighbour_sum(posteriors, weights)) * likelihoods
        posteriors /= posteriors.sum(axis=0)
    return posteriors


def _ascended(mixture: Mixture, classes: np.ndarray) -> Mixture:
    """Take one step up the log-likelihood's gradient, with means in units of their spread, and choose families anew."""
    shares = classes / classes.sum(axis=1, keepdims=True)

    def gradient(mean_step: float, sd_step: float) -> np.ndarray:
        up, down = (
            replace(mixture, means=mixture.means + s * mean_step * mixture.sds, sds=mixture.sds * (1 + s * sd_step))
            for s in (1, -1)
        )
        return np.clip((shares * (up.log_densities() - down.log_densities())).sum(axis=1) / (2 * _NUDGE), -1, 1)

    means = np.clip(mixture.means + _RATE * mixture.sds * gradient(_NUDGE, 0), LEVELS[0], LEVELS[-1])
    sds = np.maximum(mixture.sds * np.exp(_RATE / 2 * gradient(0, _NUDGE)), LEAST_SD)
    return replace(Mixture.of_classes(classes), means=means, sds=sds)
