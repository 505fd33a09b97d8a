"""The pleura and the great vessels."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from chests import effusion_ml, mapped_study, proposed_study

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.masks import dilate
from lungseg.staging.chest import NO_POINTS, ChestMap
from lungseg.staging.great_vessels import AORTA, ARTERY, measure_great_vessels
from lungseg.staging.landmarks import Landmarks
from lungseg.staging.pleura import find_pleura

GRID = Grid((50, 90, 110), np.array([-60.0, -100, -70]), np.array([2, 1.2, 1.2]), np.eye(3)[::-1])
POINTS = GRID.to_lps(np.moveaxis(np.indices(GRID.shape), 0, -1))


def tube(centre, axis, diameter_mm):
    return np.linalg.norm(np.cross(POINTS - centre, axis / np.linalg.norm(axis)), axis=-1) < diameter_mm / 2


@pytest.mark.parametrize(
    ("aorta_mm", "artery_mm", "lean", "blood_hu"), [(24, 27, 0, 45), (46, 22, 0.5, 300), (35, 33, -0.4, 45)]
)
def test_diameters_are_square_to_the_axis_although_the_masks_are_too_wide(aorta_mm, artery_mm, lean, blood_hu):
    tubes = {
        "aorta": tube((-18, -50, -17), np.array([0, lean, 1]), aorta_mm),
        "pulmonary_artery": tube((36, -50, -20), np.array([0, 1, 0.6 + lean]), artery_mm),
    }
    hu = np.where(tubes["aorta"] | tubes["pulmonary_artery"], blood_hu, np.where(POINTS[..., 1] > -10, -900, -100))
    image = GRID.to_image((hu + np.random.default_rng(0).normal(0, 12, hu.shape)).astype(np.int16))
    masks = {name: BoxMask(dilate(each), tuple(map(slice, (0, 0, 0), GRID.shape))) for name, each in tubes.items()}
    found = measure_great_vessels(image, ChestMap(GRID, {}, masks, Landmarks(np.zeros(3), NO_POINTS, 40, 15, 8, 100)))
    sizes_mm = {name: each.diameter_mm for name, each in found.diameters.items()}
    assert sizes_mm == pytest.approx({AORTA: aorta_mm, ARTERY: artery_mm}, abs=1.5)
    assert bool(found.dilation(AORTA)) == (aorta_mm > 40)
    assert bool(found.dilation(ARTERY)) == (artery_mm > min(aorta_mm, 29))


def test_an_effusion_has_its_side_and_its_volume():
    volumes_ml = dict(proposed_study().pleura.volumes_ml)
    assert volumes_ml.pop("left_effusion") == pytest.approx(effusion_ml(), rel=0.2)
    assert set(volumes_ml.values()) == {0}


def test_air_is_parted_at_the_spine_and_a_little_is_not_named():
    study = mapped_study()
    lungs, hu = study.lungs, sitk.GetArrayViewFromImage(study.image)
    air = BoxMask.union(lungs.lung_masks)
    air.voxels[:, 25:] = False
    air.voxels[:, 8:, air.voxels.shape[2] // 2 :] = False
    found = find_pleura(study.image, lungs, replace(study.anatomy, signs={"pleural_air": air}))
    right = air.voxels & (hu[air.box] < -500) & (np.arange(air.voxels.shape[2]) < air.voxels.shape[2] // 2)
    assert list(found.masks) == ["right_pneumothorax"]
    assert found.volumes_ml["right_pneumothorax"] == pytest.approx(right.sum() * lungs.grid.voxel_mm3 / 1000, rel=0.1)
