import numpy as np
import pytest
import SimpleITK as sitk

from lungseg.ct.phantom import PARENCHYMA_HU, TUMOUR_HU, chest_phantom

array = sitk.GetArrayFromImage


def test_the_lungs_are_an_adults_with_the_right_the_larger(coarse_phantom):
    voxel_ml = np.prod(coarse_phantom.image.GetSpacing()) / 1000
    lungs, mass = array(coarse_phantom.lungs), array(coarse_phantom.mass) > 0
    _, right_ml, left_ml = np.bincount(lungs.ravel()) * voxel_ml
    assert 2000 < left_ml < right_ml < 3500
    assert np.nonzero(lungs == 1)[2].max() < np.nonzero(lungs == 2)[2].min()
    assert 45 < mass.sum() * voxel_ml < 66
    assert (lungs[mass] == 1).all()
    assert np.median(array(coarse_phantom.image)[mass]) == pytest.approx(TUMOUR_HU, abs=5)


def test_a_solid_nodule_has_its_stated_volume(phantom):
    nodule, image = phantom.nodules[0], phantom.image
    x, y, z = image.TransformPhysicalPointToIndex(nodule.centre_lps)
    share = (array(image[x - 5 : x + 6, y - 5 : y + 6, z - 4 : z + 5]) - PARENCHYMA_HU) / (TUMOUR_HU - PARENCHYMA_HU)
    near = np.linalg.norm((np.indices(share.shape).T - (4, 5, 5)) * image.GetSpacing()[::-1], axis=-1).T < 8.5
    volume_mm3 = share[near].sum() * np.prod(image.GetSpacing())
    assert volume_mm3 == pytest.approx(np.pi / 6 * nodule.diameter_mm**3, rel=0.1)


def test_the_seed_decides_the_scan_and_lesions_can_be_left_out():
    first, again, other = (chest_phantom((6, 6, 6), mass=False, nodules=False, seed=seed) for seed in (1, 1, 2))
    assert sitk.Hash(first.image) == sitk.Hash(again.image) != sitk.Hash(other.image)
    assert (first.nodules, array(first.mass).any()) == ((), False)
