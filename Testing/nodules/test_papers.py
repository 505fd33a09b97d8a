import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lungseg import InputError, detect_nodules
from lungseg.cli import main
from lungseg.imaging.grid import Grid
from lungseg.learning.unet import UNet
from lungseg.nodules.detection.papers.classes import DENSE_CLASS, median_filtered
from lungseg.nodules.detection.papers.pipeline import (
    PaperClassifiers,
    Regions,
    paper_candidates,
    shipped_paper_classifiers,
)
from lungseg.nodules.detection.volume import Volume
from training.detection.papers import fit_paper_classifiers

CENTRE = (20, 30, 34)


@pytest.fixture(autouse=True)
def no_u_net(monkeypatch):
    monkeypatch.setattr(UNet, "logits", lambda *_: pytest.fail("A paper's pipeline ran a U-Net."))


@pytest.fixture(scope="module")
def volume():
    """Lung with a nodule of 12 mm, and vessels that run along the slices."""
    z, y, x = np.indices((40, 80, 80))
    dense = (np.linalg.norm([z - CENTRE[0], y - CENTRE[1], x - CENTRE[2]], axis=0) < 6) | (
        np.hypot(z % 10 - 5, y - 60) < 2.5
    )
    hu = ndimage.gaussian_filter(np.where(dense, 30.0, -850) + np.random.default_rng(0).normal(0, 120, z.shape), 0.8)
    return Volume(hu.astype(np.float32), np.ones((20, 40, 40), bool), Grid.isotropic(hu.shape, np.zeros(3), 1.0))


@pytest.mark.parametrize("method", DENSE_CLASS)
def test_each_pipeline_ranks_a_nodule_above_vessels_and_outlines_it_by_its_classes(volume, method, monkeypatch):
    best, *_ = paper_candidates(volume, method, shipped_paper_classifiers())
    assert best.point_lps == pytest.approx(CENTRE[::-1], abs=1.6)
    assert 0.6 < 2 * np.count_nonzero(best.mask) / (np.pi / 6 * 12**3) < 2.2
    monkeypatch.setitem(DENSE_CLASS, method, lambda hu, lungs, spacing: np.zeros_like(lungs))
    assert not list(paper_candidates(volume, method, shipped_paper_classifiers()))


def test_the_methods_classes_are_their_own(volume):
    areas = {method: np.count_nonzero(Regions.of(volume, method).labels) for method in DENSE_CLASS}
    assert len(set(areas.values())) >= 4


@given(st.integers(0, 99))
def test_the_median_filter_is_exact(seed):
    hu = np.random.default_rng(seed).integers(0, 9, (2, 5, 7)).astype(np.float32)
    np.testing.assert_array_equal(median_filtered(hu), ndimage.median_filter(hu, (1, 3, 3), mode="nearest"))


def test_the_classifiers_learn_and_survive_their_file(tmp_path):
    rows = np.random.default_rng(0).normal(size=(400, 6)).astype(np.float32)
    is_nodule = rows[:, 0] > 0.8
    fit_paper_classifiers([dict.fromkeys(DENSE_CLASS, (rows, is_nodule))]).save(tmp_path / "papers.npz", {})
    for method in ("dsem", "flicm"):
        scores = PaperClassifiers.load(tmp_path / "papers.npz").scores(method, rows)
        assert np.percentile(scores[is_nodule], 20) > np.percentile(scores[~is_nodule], 95)


def test_the_command_runs_a_paper_from_the_lungs_to_the_outlines(phantom_file, tmp_path):
    assert (
        main(["nodules", str(phantom_file), "-o", str(tmp_path), "--method", "dsem-improved", "--sensitivity", "0.6"])
        == 0
    )
    with (tmp_path / "nodules.csv").open(encoding="utf-8-sig") as file:
        assert "dsem-improved" in {row["method"] for row in csv.DictReader(file)}


def test_an_unknown_method_is_refused(coarse_phantom):
    with pytest.raises(InputError, match="flicm"):
        detect_nodules(coarse_phantom.image, method="magic")
