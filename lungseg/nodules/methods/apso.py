"""``apso-gmm`` and ``apso-gamma``: an adaptive particle swarm fits a mixture and its number of components."""

import numpy as np

from lungseg.nodules.methods.mixture import LEAST_SD, LEVELS, LOG_DENSITIES, Mixture, description_length, quantiles

FEWEST, MOST = 2, 5  # These bound the number of components.
_PARTICLES, _STEPS = 48, 130  # Each number of components gets twelve particles.
_PULL, _INERTIA, _FASTEST = 1.5, (0.4, 0.85), 0.2  # These are usual values for a swarm in the unit cube.
_WIDEST_SD, _WEIGHT_RANGE = 400.0, 4.0  # They bound a component's spread in HU, and the log ratio of two weights.
_COUNT = 3 * MOST
"""A particle is in the unit cube: ``MOST`` means, spreads and weights, and at this index how many are in use."""


def fit_swarm(counts: np.ndarray, family: str) -> Mixture:
    rng = np.random.default_rng(0)
    places = _first_places(counts, rng)
    speeds = np.zeros_like(places)
    costs = _costs(places, counts, family)
    best, best_costs = places.copy(), costs.copy()
    for step in range(_STEPS):
        leaders = best[_leaders(best, best_costs, step / _STEPS)]
        own, social = rng.random((2, *places.shape)) * _PULL
        speeds = _inertia(places, costs)[:, None] * speeds + own * (best - places) + social * (leaders - places)
        places = np.clip(places + np.clip(speeds, -_FASTEST, _FASTEST), 0, 1)
        costs = _costs(places, counts, family)
        better = costs < best_costs
        best[better], best_costs[better] = places[better], costs[better]
    weights, means, sds = (each[best_costs.argmin()] for each in _decoded(best))
    used = weights > 0
    return Mixture((family,) * int(used.sum()), weights[used], means[used], sds[used])


def _first_places(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each particle's components in use start spread over the histogram, in rising order."""
    places = rng.uniform(0.3, 0.7, (_PARTICLES, _COUNT + 1))
    places[:, _COUNT] = (np.arange(_PARTICLES) + 0.5) / _PARTICLES
    shares = (np.arange(MOST) + rng.uniform(0.05, 0.95, (_PARTICLES, MOST))) / _components(places)[:, None] % 1
    low, high = quantiles(counts, np.array([0.01, 0.99]))
    means = np.where(rng.random((_PARTICLES, 1)) < 0.5, quantiles(counts, shares), low + shares * (high - low))
    places[:, :MOST] = (means - LEVELS[0]) / np.ptp(LEVELS)
    return places


def _components(places: np.ndarray) -> np.ndarray:
    return np.minimum(FEWEST + (places[:, _COUNT] * (MOST - FEWEST + 1)).astype(int), MOST)


def _decoded(places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    means, sds, weights = np.split(places[:, :_COUNT], 3, axis=1)
    weights = np.exp(_WEIGHT_RANGE * weights) * (np.arange(MOST) < _components(places)[:, None])
    means = LEVELS[0] + means * np.ptp(LEVELS)
    return weights / weights.sum(axis=1, keepdims=True), means, LEAST_SD * (_WIDEST_SD / LEAST_SD) ** sds


def _costs(places: np.ndarray, counts: np.ndarray, family: str) -> np.ndarray:
    weights, means, sds = _decoded(places)
    filled = counts > 0
    logs = LOG_DENSITIES[family](LEVELS[filled], means[..., None], sds[..., None])
    density = np.einsum("pk,pkb->pb", weights, np.exp(np.maximum(logs, -60).astype(np.float32)))
    return description_length(counts[filled], np.log(density), _components(places))


def _leaders(best: np.ndarray, costs: np.ndarray, elapsed: float) -> np.ndarray:
    """At first a particle follows the best of its own number of components, so that each number gets a fair try."""
    if elapsed > 0.7:
        return np.full(len(best), costs.argmin())
    components = _components(best)
    return np.where(components[:, None] == components, costs, np.inf).argmin(axis=1)


def _inertia(places: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Fit particles slow down to refine and unfit ones keep exploring; all speed up when the swarm has collapsed."""
    rank = costs.argsort().argsort() / (len(costs) - 1)
    collapse = np.exp(-places.std(axis=0).mean() / 0.02)
    return np.interp(np.maximum(rank, 0.7 * collapse), (0, 1), _INERTIA)
