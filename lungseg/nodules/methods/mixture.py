"""Histograms, and finite mixtures over them. Grey levels are HU above ``ZERO_HU``, since most families need x > 0.

Each family of the dictionary is a log density that is set by its mean and standard deviation. All arguments broadcast.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import gammaln

Values = np.ndarray | float

_SHAPES = np.geomspace(400, 0.3, 300)
_VARIATIONS = np.sqrt(np.expm1(gammaln(1 + 2 / _SHAPES) - 2 * gammaln(1 + 1 / _SHAPES)))
"""The coefficient of variation of a Weibull distribution with each of ``_SHAPES``."""
ZERO_HU = -1100.0  # It lies below air, so that every grey level is positive.
BIN_HU = 12.0  # Narrower bins would stay empty in a small nodule.
LEVELS = np.arange(76.0, 1600.0, BIN_HU)
"""The bins' centres, from air to 500 HU. What is denser counts in the last bin."""
LEAST_SD = 0.6 * BIN_HU  # No component may collapse into one bin.
_MOST_INDEPENDENT_VOXELS = 1500  # See ``description_length``.
_LEAST_LOG = -200.0  # It keeps every posterior defined.


def gaussian(x: Values, mean: Values, sd: Values) -> np.ndarray:
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(np.sqrt(2 * np.pi) * sd)


def gamma(x: Values, mean: Values, sd: Values) -> np.ndarray:
    shape, rate = (mean / sd) ** 2, mean / sd**2
    return shape * np.log(rate) - gammaln(shape) + (shape - 1) * np.log(x) - rate * x


def log_normal(x: Values, mean: Values, sd: Values) -> np.ndarray:
    variance = np.log1p((sd / mean) ** 2)
    return gaussian(np.log(x), np.log(mean) - variance / 2, np.sqrt(variance)) - np.log(x)


def weibull(x: Values, mean: Values, sd: Values) -> np.ndarray:
    shape = np.interp(sd / mean, _VARIATIONS, _SHAPES)
    power = np.minimum(shape * (np.log(x / mean) + gammaln(1 + 1 / shape)), 30)
    return np.log(shape / x) + power - np.exp(power)


LOG_DENSITIES: dict[str, Callable[[Values, Values, Values], np.ndarray]] = {
    "gaussian": gaussian,
    "gamma": gamma,
    "log-normal": log_normal,
    "weibull": weibull,
}


def bins_of(hu: np.ndarray) -> np.ndarray:
    return np.clip(np.rint((hu - ZERO_HU - LEVELS[0]) / BIN_HU), 0, len(LEVELS) - 1).astype(np.intp)


def histogram(hu: np.ndarray) -> np.ndarray:
    return np.bincount(bins_of(hu).ravel(), minlength=len(LEVELS))


def quantiles(counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return LEVELS[np.minimum(np.searchsorted(np.cumsum(counts), shares * counts.sum()), len(LEVELS) - 1)]


def description_length(counts: np.ndarray, log_density: np.ndarray, components: np.ndarray | int) -> np.ndarray:
    """Return the negative log-likelihood per voxel plus the Bayesian information penalty; smaller is better.

    Neighbouring voxels are not independent, so their number is capped. Else every large lesion gets most components.
    """
    size = min(counts.sum(), _MOST_INDEPENDENT_VOXELS)
    return -(log_density @ counts) / counts.sum() + 1.5 * components * np.log(size) / size


@dataclass(frozen=True, eq=False)
class FittedComponent:
    family: str
    weight: float
    mean_hu: float
    sd_hu: float
    density: np.ndarray = field(repr=False)
    """Its share of the fitted density, per HU."""


@dataclass(frozen=True, eq=False)
class HistogramFit:
    """The grey values in and around a lesion, and the mixture fitted to them. Densities are per HU."""

    hu: np.ndarray = field(repr=False)
    observed: np.ndarray = field(repr=False)
    fitted: np.ndarray = field(repr=False)
    components: tuple[FittedComponent, ...]
    ks: float
    """The Kolmogorov-Smirnov distance between the observed and fitted distributions; 0 is best."""
    correlation: float
    """Between the observed and fitted densities; 1 is best."""


@dataclass(frozen=True, eq=False)
class Mixture:
    families: tuple[str, ...]
    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    @classmethod
    def of_classes(cls, counts: np.ndarray) -> "Mixture":
        """Make a component of each row of bin counts, with their moments and the family that fits them best."""
        sizes = counts.sum(axis=1)
        means = counts @ LEVELS / sizes
        sds = np.maximum(np.sqrt((counts * (LEVELS - means[:, None]) ** 2).sum(axis=1) / sizes), LEAST_SD)
        scores = [(counts * each(LEVELS, means[:, None], sds[:, None])).sum(axis=1) for each in LOG_DENSITIES.values()]
        names = list(LOG_DENSITIES)
        return cls(tuple(names[best] for best in np.argmax(scores, axis=0)), sizes / sizes.sum(), means, sds)

    @property
    def means_hu(self) -> np.ndarray:
        return self.means + ZERO_HU

    def log_densities(self) -> np.ndarray:
        """Return the log density of each component at each bin, without its weight."""
        described = zip(self.families, self.means, self.sds, strict=True)
        return np.maximum([LOG_DENSITIES[family](LEVELS, mean, sd) for family, mean, sd in described], _LEAST_LOG)

    def densities(self) -> np.ndarray:
        return self.weights[:, None] * np.exp(self.log_densities())

    def posteriors(self) -> np.ndarray:
        densities = self.densities()
        return densities / densities.sum(axis=0)

    def cost(self, counts: np.ndarray) -> float:
        return float(description_length(counts, np.log(self.densities().sum(axis=0)), len(self.families)))

    def scored(self, counts: np.ndarray) -> HistogramFit:
        densities = self.densities()
        observed, fitted = counts / counts.sum() / BIN_HU, densities.sum(axis=0)
        components = tuple(
            FittedComponent(
                self.families[i], float(self.weights[i]), float(self.means_hu[i]), float(self.sds[i]), densities[i]
            )
            for i in np.argsort(self.means)
        )
        ks = np.abs(np.cumsum(observed) * BIN_HU - np.cumsum(fitted) / fitted.sum()).max()
        correlation = np.corrcoef(observed, fitted)[0, 1]
        return HistogramFit(LEVELS + ZERO_HU, observed, fitted, components, float(ks), float(correlation))
