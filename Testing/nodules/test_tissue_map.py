"""Masses are outlined, and candidates judged, with the rest of the chest in view."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from chests import ball
from hypothesis import given
from hypothesis import strategies as st

import lungseg
from lungseg.ct.from_labels import lungs_from_labels
from lungseg.ct.opacities import find_opacities
from lungseg.ct.phantom import MASS_CENTRE
from lungseg.ct.result import LUNG_KEYS
from lungseg.export.narrative import narrate
from lungseg.export.study import study_findings
from lungseg.imaging.grid import Grid, value_at
from lungseg.memo import Memo
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.detection.detect import ranked_candidates
from lungseg.nodules.detection.result import LIKELY_FROM, Candidate
from lungseg.nodules.detection.second_look import JudgedCandidate, SecondLook
from lungseg.nodules.model import OutlineModel, shipped_outline_model
from lungseg.nodules.tissue_map import Tissue, TissueMap, tissue_map
from lungseg.study.state import Prompt


@given(st.integers(0, 99), st.sampled_from(list(Tissue)))
def test_the_share_of_a_tissue_at_the_maps_own_voxels_is_whether_they_have_it(seed, tissue):
    rng = np.random.default_rng(seed)
    chest = TissueMap(rng.integers(64, size=(6, 7, 8), dtype=np.uint8), rng.uniform(1.5, 3, 3))
    axes = [np.arange(rng.integers(3), 6) * step for step in chest.spacing_mm]
    points_mm = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    np.testing.assert_allclose(chest.share(tissue, axes, chest.spacing_mm), chest.has(tissue, points_mm), atol=1e-4)


def test_a_kept_map_serves_only_the_same_lungs(coarse_phantom, phantom_lungs):
    scan, memo = UprightScan.of(coarse_phantom.image), Memo()
    first = tissue_map(scan, phantom_lungs, memo)
    assert tissue_map(scan, replace(phantom_lungs), memo) is first
    without = replace(phantom_lungs, masks={key: each for key, each in phantom_lungs.masks.items() if key != "masses"})
    centre_mm = scan.from_lps(MASS_CENTRE)
    assert first.has(Tissue.LUNGS_MASS, centre_mm)
    assert not tissue_map(scan, without, memo).has(Tissue.LUNGS_MASS, centre_mm)


def test_supplied_lungs_get_the_networks_masses_which_an_edit_does_not_seek_again(coarse_phantom, monkeypatch):
    scan, memo = UprightScan.of(coarse_phantom.image), Memo()
    given = lungs_from_labels(coarse_phantom.image, coarse_phantom.lungs)
    first = tissue_map(scan, given, memo)
    monkeypatch.setattr("lungseg.nodules.tissue_map.segment_lungs", None)
    edited = tissue_map(scan, replace(given, masks={key: given.masks[key] for key in LUNG_KEYS.values()}), memo)
    assert edited is not first
    assert all(each.has(Tissue.LUNGS_MASS, scan.from_lps(MASS_CENTRE)) for each in (first, edited))


@pytest.mark.afresh
def test_a_staging_draws_the_anatomy_that_an_outline_has_found(coarse_phantom, phantom_lungs, monkeypatch):
    study, scan = lungseg.Study(coarse_phantom.image), UprightScan.of(coarse_phantom.image)
    study.lungs = phantom_lungs
    early = tissue_map(scan, study.lungs, study.snapshot.memo)
    monkeypatch.setattr("lungseg.anatomy.segment.find_logits", None)
    assert study.state.anatomy is None
    assert np.mean(TissueMap.of(scan, study.lungs, study.anatomy).tissues != early.tissues) < 1e-5


def test_an_outline_keeps_out_of_the_aorta_unless_a_point_asks_for_it(coarse_phantom, phantom_lungs):
    study, middle = lungseg.Study(coarse_phantom.image), tuple(np.add(MASS_CENTRE, (0, 16, 0)))
    study.lungs = phantom_lungs
    aorta = ball(Grid.of(study.image), middle, 18)
    assert value_at(study.add_lesion(Prompt(MASS_CENTRE)).result.mask, middle)
    assert study.anatomy
    study.edit_segment("aorta", aorta)
    inside = sitk.GetArrayFromImage(aorta) > 0
    assert Grid.of(aorta).read(study.redo_lesion(1).result.mask)[inside].mean() < 0.05
    assert Grid.of(aorta).read(study.steer_lesion(1, include=[middle]).result.mask)[inside].mean() > 0.5


def test_the_mass_network_survives_its_file_and_a_model_without_one_still_opens(tmp_path):
    shipped = shipped_outline_model()
    assert shipped.mass_network.inputs[-1] == "pulmonary vessel"
    small = replace(shipped, networks=shipped.networks[-1:])
    small.save(tmp_path / "a.npz", {})
    read = OutlineModel.load(tmp_path / "a.npz").mass_network
    assert all(np.array_equal(each, read.weights[name]) for name, each in shipped.mass_network.weights.items())
    replace(small, mass_network=None).save(tmp_path / "b.npz", {})
    assert OutlineModel.load(tmp_path / "b.npz").mass_network is None


@given(st.lists(st.integers(0, 15), max_size=60))
def test_the_looking_goes_on_for_as_long_as_lesions_turn_up(gaps):
    scores = [score for gap in gaps for score in [0] * gap + [1]] + [0] * 80
    spots, seen = [Candidate((30.0 * index, 0, 0), score, 5) for index, score in enumerate(scores)], []

    class Judge(SecondLook):
        def _look(self, lesions, spot):
            seen.append(spot)
            return Speck(np.array(spot.point_lps), 5, None, {}, 2 * spot.score - 1)

    class Speck(JudgedCandidate):
        def holds(self, point_mm):
            return False

    assert sum(each.log_odds > 0 for each in Judge(None, None, None).at(spots)) == len(gaps)
    assert len(seen) < len(spots) - 40


@pytest.fixture(scope="module")
def pneumonia(coarse_phantom):
    """The back of the left lung is ground glass, and consolidated behind that."""
    grid, hu = Grid.of(coarse_phantom.image), sitk.GetArrayFromImage(coarse_phantom.image)
    left = sitk.GetArrayFromImage(coarse_phantom.lungs) == 2
    y_mm = grid.to_lps(np.moveaxis(np.indices(hu.shape), 0, -1))[..., 1]
    glass_mm, dense_mm = np.percentile(y_mm[left], (50, 75))
    hu[left & (y_mm > glass_mm)], hu[left & (y_mm > dense_mm)] = -500, 20
    study = lungseg.Study(grid.to_image(hu))
    study.lungs = coarse_phantom.lungs
    return study, glass_mm


def test_opacities_are_given_by_extent_and_a_healthy_lung_has_none(pneumonia):
    study, _ = pneumonia
    left, right = study.density["left_lung"], study.density["right_lung"]
    assert (left.ground_glass_percent, left.consolidation_percent) == pytest.approx((26, 22), abs=5)
    assert right.ground_glass_percent < 2
    notes = " ".join(narrate(study_findings(study)).notes)
    assert f"Ground glass: {left.ground_glass_percent:.0f}% of the left lung." in notes


def test_in_diffuse_disease_only_a_solid_nodule_in_clear_lung_stays_likely(pneumonia):
    study, glass_mm = pneumonia
    scan, solid = UprightScan.of(study.image), type("Find", (), {"texture": 5.0})
    points = [(70, glass_mm - 40, 0), (70, glass_mm + 10, 0)]
    looks = [JudgedCandidate(scan.from_lps(each), 8, solid, {"mass": 0}, 3.0) for each in points]
    found, (warning,) = ranked_candidates(scan, looks, find_opacities(study.image, study.lungs))
    assert [each.score >= LIKELY_FROM for each in found] == [True, False]
    assert found[0].point_lps == pytest.approx(points[0]) and "count as weak: 1" in warning
