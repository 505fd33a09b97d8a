"""Each of the papers' methods recovers known parameters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from lungseg.nodules.methods import flicm
from lungseg.nodules.methods.apso import fit_swarm
from lungseg.nodules.methods.classes import GreySample, neighbour_sum, neighbour_weights
from lungseg.nodules.methods.dsem import fit_dsem, fit_improved
from lungseg.nodules.methods.mixture import LEVELS, LOG_DENSITIES, ZERO_HU, Mixture, histogram
from lungseg.nodules.methods.neighbourhood import fit_neighbourhood
from lungseg.nodules.outline import CLASSIFIERS

FAMILIES = {
    "gaussian": stats.norm(700, 150),
    "gamma": stats.gamma(9, scale=55),
    "log-normal": stats.lognorm(0.35, scale=380),
    "weibull": stats.weibull_min(9, scale=1100),
}
SPACING = np.array([1.0, 0.7, 0.7])


def counts_of(*parts):
    return histogram(np.concatenate([law.rvs(size, random_state=1) for law, size in parts]) + ZERO_HU)


def noisy_halves(noise_hu):
    dense = np.broadcast_to(np.arange(24) >= 12, (12, 24, 24))
    hu = np.where(dense, -300, -750) + np.random.default_rng(0).normal(0, noise_hu, dense.shape)
    return GreySample(hu.astype(np.float32), SPACING, np.ones(dense.shape, bool), -750, -300), dense


@pytest.mark.parametrize("family", FAMILIES)
def test_densities_are_the_named_distributions(family):
    law = FAMILIES[family]
    np.testing.assert_allclose(np.exp(LOG_DENSITIES[family](LEVELS, law.mean(), law.std())), law.pdf(LEVELS), atol=2e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_component_picks_the_family_that_made_its_voxels(family):
    assert Mixture.of_classes(counts_of((FAMILIES[family], 40_000))[None]).families == (family,)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize("means", [(260, 1100), (260, 650, 1100), (220, 520, 820, 1150)])
def test_the_swarm_finds_the_number_of_components_and_their_parameters(family, means):
    laws = [stats.norm(m, 45) if family == "gaussian" else stats.gamma((m / 45) ** 2, scale=45**2 / m) for m in means]
    found = fit_swarm(counts_of(*((law, 4000) for law in laws)), family)
    np.testing.assert_allclose(np.sort(found.means), means, atol=10)
    np.testing.assert_allclose(found.sds, 45, atol=8)
    np.testing.assert_allclose(found.weights, 1 / len(means), atol=0.04)


@pytest.mark.parametrize("fit", [fit_dsem, fit_improved])
def test_stochastic_em_finds_each_components_family_and_parameters(fit):
    dark, bright = stats.lognorm(0.3, scale=260), stats.weibull_min(14, scale=1150)
    counts = counts_of((dark, 30_000), (bright, 10_000))
    found = fit(counts, components=2).scored(counts)
    assert [each.family for each in found.components] == ["log-normal", "weibull"]
    assert [each.weight for each in found.components] == pytest.approx([0.75, 0.25], abs=0.01)
    assert [each.mean_hu - ZERO_HU for each in found.components] == pytest.approx([dark.mean(), bright.mean()], abs=5)
    assert found.ks < 0.01
    assert found.correlation > 0.99


def test_a_wrong_mixture_scores_badly():
    wrong = Mixture(("gaussian",), np.ones(1), np.array([400.0]), np.array([50.0]))
    scores = wrong.scored(counts_of((stats.norm(500, 50), 40_000)))
    assert scores.ks == pytest.approx(2 * stats.norm.cdf(1) - 1, abs=0.02)
    assert scores.correlation < 0.5


def test_the_neighbourhood_prior_finds_the_classes_and_beats_a_threshold():
    sample, dense = noisy_halves(110)
    mixture, posteriors = fit_neighbourhood(sample, components=2)
    np.testing.assert_allclose(mixture.means_hu, [-750, -300], atol=15)
    np.testing.assert_allclose(mixture.sds, 110, atol=12)
    assert np.mean((posteriors[1] > 0.5) != dense) < np.mean((sample.hu > -525) != dense) / 2


def test_flicm_finds_the_prototypes_and_beats_a_threshold():
    sample, dense = noisy_halves(150)
    prototypes, memberships = flicm.fit_flicm(sample.hu, SPACING, sample.window, np.array([-900.0, 0.0]))
    np.testing.assert_allclose(prototypes, [-750, -300], atol=40)
    assert np.mean((memberships[1] > 0.5) != dense) < np.mean((sample.hu > -525) != dense) / 5


def test_the_wiener_filter_lowers_noise_and_keeps_an_edge():
    sample, _ = noisy_halves(40)
    filtered = flicm.wiener(sample.hu)
    assert filtered[..., :10].std() < 0.6 * 40
    assert np.mean(filtered[..., 12] - filtered[..., 11]) > 400


@given(st.lists(st.floats(0.3, 6), min_size=3, max_size=3))
def test_neighbours_weigh_less_the_farther_they_are(spacing):
    offsets = np.moveaxis(np.indices((3, 3, 3)) - 1, 0, -1)
    distances = np.linalg.norm(offsets * spacing, axis=-1) / min(spacing)
    kernel = (distances > 0) / (1 + distances)
    values = np.random.default_rng(0).random((4, 5, 6))
    expected = ndimage.correlate(values, kernel / kernel.sum(), mode="nearest")
    np.testing.assert_allclose(neighbour_sum(values, neighbour_weights(np.array(spacing))), expected, atol=1e-5)


@pytest.mark.parametrize("method", CLASSIFIERS)
@pytest.mark.parametrize("levels", [(-850,), (-1024, 3000), (-850, 30)])
def test_one_or_two_grey_values_give_finite_memberships(method, levels):
    hu = np.resize(np.repeat(np.float32(levels), 256 // len(levels)), (4, 8, 8))
    classes = CLASSIFIERS[method](GreySample(hu, SPACING, np.ones(hu.shape, bool), levels[0], min(levels[-1], 50)))
    assert np.all((classes.membership > -1e-5) & (classes.membership < 1 + 1e-5))
    assert classes.fit is None or np.isfinite([classes.fit.ks, classes.fit.correlation]).all()
