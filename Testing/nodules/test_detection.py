import csv

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from lesions import ball
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lungseg import Cancelled, InputError, detect_nodules
from lungseg.cli import main
from lungseg.ct.phantom import MASS_CENTRE
from lungseg.imaging.labels import image_like
from lungseg.imaging.resample import blur
from lungseg.nodules.detection.candidates import Spots
from lungseg.nodules.detection.result import score_cutoff
from lungseg.nodules.detection.screen import Detector, merged_spots
from training.detection.blend import add_tissue
from training.detection.donors import lift
from training.detection.examples import Examples
from training.detection.fit import fit_detector


@pytest.fixture(scope="module")
def found(phantom):
    return detect_nodules(phantom.image, phantom.lungs)


def near(candidates, point, reach_mm):
    return [each for each in candidates if np.linalg.norm(np.subtract(each.point_lps, point)) < reach_mm]


def test_solid_and_subsolid_nodules_and_the_mass_are_each_listed_once(phantom, found):
    for nodule in phantom.nodules:
        (candidate,) = near(found.shortlist(), nodule.centre_lps, nodule.diameter_mm / 2)
        assert candidate.side == ("left" if nodule.centre_lps[0] > 0 else "right")
        core_mm = nodule.solid_diameter_mm or nodule.diameter_mm
        assert 0.6 * core_mm < candidate.diameter_mm < 1.4 * nodule.diameter_mm
    assert near(found, MASS_CENTRE, 25) == [found[0]]


def test_candidates_come_best_first_and_a_higher_sensitivity_lists_more(found):
    scores = [each.score for each in found]
    assert scores == sorted(scores, reverse=True)
    assert len(found.shortlist(0)) < len(found.shortlist(1)) == len(found)
    with pytest.raises(InputError, match="from 0 to 1"):
        score_cutoff(1.5)


def test_the_order_of_the_axes_changes_nothing(phantom, found):
    turned = detect_nodules(sitk.DICOMOrient(phantom.image, "IRA"), phantom.lungs)
    np.testing.assert_allclose([each.point_lps for each in turned], [each.point_lps for each in found], atol=0.01)


def test_the_search_can_be_cancelled(phantom):
    def cancel(fraction, step):
        if fraction > 0.2:
            raise Cancelled

    with pytest.raises(Cancelled):
        detect_nodules(phantom.image, phantom.lungs, progress=cancel)


def test_unusable_lungs_are_refused(coarse_phantom):
    with pytest.raises(InputError, match="empty"):
        detect_nodules(coarse_phantom.image, coarse_phantom.lungs * 0)
    with pytest.raises(InputError, match="label map"):
        detect_nodules(coarse_phantom.image, "lungs.nii")


def test_spots_merge_through_tissue_but_not_across_lung():
    hu = np.full((9, 9, 40), -850.0)
    hu[:, :, 2:16] = hu[:, :, 21:27] = 30
    spots = Spots(np.array([[4.0, 4, 4], [4, 4, 14], [4, 4, 24]]), np.full(3, 3.0))
    (first, _, _), (second, _, score) = merged_spots(hu, spots, np.array([0.9, 0.9, 0.8]))
    assert (first[2], second[2], score) == pytest.approx((9, 24, 0.8))


@given(st.integers(0, 99), st.floats(0.6, 2))
def test_banded_smoothing_is_a_gaussian_filter(seed, sigma):
    array = np.random.default_rng(seed).normal(size=(18, 20, 45)).astype(np.float32)
    inner = (slice(8, -8),) * 3
    np.testing.assert_allclose(blur(array, sigma)[inner], ndimage.gaussian_filter(array, sigma)[inner], atol=0.01)


def test_a_blended_nodule_keeps_its_size_and_leaves_no_seam():
    image, truth = ball(10)
    donor = lift("a", sitk.GetArrayFromImage(image), truth, np.array(image.GetSpacing()[::-1]))
    before = np.random.default_rng(0).normal(-780, 20, (40, 40, 40)).astype(np.float32)
    after = before.copy()
    add_tissue(after, donor.standard_tissue(1.0), np.full(3, 20.0), Rotation.identity())
    away_mm = np.linalg.norm(np.indices(after.shape).T - 20, axis=-1)
    assert np.count_nonzero(after > -400) == pytest.approx(np.pi / 6 * 10**3, rel=0.15)
    assert np.abs(after - before)[away_mm > 9].max() < 10


def test_a_detector_learns_its_examples_and_survives_its_file(tmp_path):
    rows = np.random.default_rng(0).normal(size=(3000, 50)).astype(np.float32)
    is_nodule = rows[:, 0] + rows[:, 1] > 1
    examples = Examples(rows[:, :4], rows, np.where(is_nodule, np.arange(len(rows)), -1))
    fit_detector(examples, {"name": "toy"}).save(tmp_path / "detector.npz")
    assert np.mean((Detector.load(tmp_path / "detector.npz").svm.margin(rows) > 0) == is_nodule) > 0.95


def test_the_command_writes_candidates_and_stages_none(phantom_file, tmp_path, capsys):
    assert main(["nodules", str(phantom_file), "-o", str(tmp_path / "out"), "--sensitivity", "0.2"]) == 0
    with (tmp_path / "out" / "nodules.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert any(abs(float(row["point_lps_x_mm"]) - 82) < 6 and float(row["long_axis_mm"]) > 9 for row in rows)
    assert "lung_rads" not in rows[0]
    assert "unreviewed" in capsys.readouterr().err
    assert "Right lung" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def found_on_thick_slices(coarse_phantom):
    """The phantom's mass is calcified, and its mirror image in the left lung is hollow."""
    hu, mass = (sitk.GetArrayFromImage(each) for each in (coarse_phantom.image, coarse_phantom.mass))
    inside, mirrored = ndimage.binary_erosion(mass, iterations=3), mass[..., ::-1] > 0
    hu[mirrored] = hu[..., ::-1][mirrored]
    hu[inside], hu[inside[..., ::-1]] = 700, -980
    return detect_nodules(image_like(hu, coarse_phantom.image))


@pytest.mark.parametrize("mirror", [(1, 1, 1), (-1, 1, 1)], ids=["calcified", "hollow"])
def test_a_calcified_and_a_hollow_mass_head_the_list_in_one_row_each(found_on_thick_slices, mirror):
    listed = found_on_thick_slices.shortlist()
    (mass,) = near(listed, np.multiply(MASS_CENTRE, mirror), 30)
    assert mass in listed[:2]
    assert 35 < mass.diameter_mm < 70


def test_thick_slices_are_named(found_on_thick_slices):
    assert "thinner" in found_on_thick_slices.warnings[-1]
