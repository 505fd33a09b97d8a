"""The shape model on finished masks."""

import numpy as np
import pytest
import SimpleITK as sitk

import lungseg
from lungseg.ct.mask_fit import fit_to_mask


def fit(image, mask):
    return fit_to_mask(lungseg.lungs_from_labels(image, mask))


@pytest.fixture(scope="module")
def whole(coarse_phantom):
    return fit(coarse_phantom.image, coarse_phantom.lungs)


def test_the_landmarks_lie_on_the_mask(whole):
    assert whole.misfit_mm < 3.5 and whole.seen.all()
    assert whole.landmarks_lps[whole.sides == 1, 0].mean() < 0 < whole.landmarks_lps[whole.sides == 2, 0].mean()


def test_the_order_of_the_axes_does_not_matter(coarse_phantom, whole):
    turned = fit(*(sitk.DICOMOrient(each, "SRA") for each in (coarse_phantom.image, coarse_phantom.lungs)))
    assert np.abs(turned.landmarks_lps - whole.landmarks_lps).mean() < 1


@pytest.mark.parametrize("part", [slice(None, 60), slice(50, None)])
def test_a_partial_scan_keeps_the_landmarks_that_it_shows(coarse_phantom, whole, part):
    cut = fit(coarse_phantom.image[:, :, part], coarse_phantom.lungs[:, :, part])
    assert 0.2 < cut.seen.mean() < 0.8
    assert np.linalg.norm(cut.landmarks_lps - whole.landmarks_lps, axis=1)[cut.seen].mean() < 12


def test_one_lung_is_fitted_alone(coarse_phantom, whole):
    right = fit(coarse_phantom.image, coarse_phantom.lungs == 1)
    assert np.array_equal(right.seen, right.sides == 1)
    assert np.linalg.norm(right.landmarks_lps - whole.landmarks_lps, axis=1)[right.seen].mean() < 12
