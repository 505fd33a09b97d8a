"""Two visits of the phantom patient. At the second the breath is deeper, the pose differs and lesions have changed."""

from functools import cache

import numpy as np
import SimpleITK as sitk

import lungseg
from lungseg.ct.phantom import chest_phantom
from lungseg.imaging.grid import Grid

SPACING = (1.5, 1.5, 2.0)
PLACES = {
    "stable": (82.0, 48.0, -30.0),
    "growing": (-70.0, 58.0, -42.0),
    "shrinking": (76.0, -14.0, 58.0),
    "gone": (-62.0, -22.0, 68.0),
    "new": (-95.0, 20.0, 10.0),
}
DIAMETERS_MM = {"stable": (12, 12), "growing": (12, 16), "shrinking": (16, 11), "gone": (11, 0), "new": (0, 11)}
SHIFT = np.array([14.0, -9.0, 300.0])


def later_place(points):
    """The true place at the second visit. The lower lungs have moved down by up to 12 mm."""
    points = np.asarray(points, float)
    found = points.copy()
    for _ in range(30):
        found = points - _offsets(found)
    return found + SHIFT


def _offsets(points):
    x, y, z = np.moveaxis(points, -1, 0)
    return np.stack([0.05 * y, -0.05 * x + 2 * np.sin(z / 40), 6 - 6 * np.tanh(z / 60)], axis=-1)


@cache
def plain_chest(seed=0):
    return chest_phantom(SPACING, mass=False, nodules=False, seed=seed).image


@cache
def moved_chest():
    image = plain_chest()
    nodes = Grid.isotropic((36, 32, 40), np.array([-195.0, -155.0, -175.0]), 10.0)
    field = sitk.GetImageFromArray(_offsets(nodes.to_lps(np.moveaxis(np.indices(nodes.shape), 0, -1))), isVector=True)
    moved = sitk.Resample(image, sitk.DisplacementFieldTransform(nodes.place(field)), sitk.sitkLinear, -1000)
    moved.SetOrigin((image.GetOrigin() + SHIFT).tolist())
    return moved


def with_balls(image, centres, diameters_mm):
    grid, hu = Grid.of(image), sitk.GetArrayFromImage(image)
    for centre, diameter in zip(centres, diameters_mm, strict=True):
        box = tuple(slice(at - 10, at + 11) for at in grid.to_indices(centre).astype(int))
        distance = np.linalg.norm(grid.to_lps(np.moveaxis(np.mgrid[box], 0, -1)) - centre, axis=-1)
        hu[box] = hu[box] + np.clip(0.5 + (diameter / 2 - distance) / 1.6, 0, bool(diameter)) * (35 - hu[box])
    return grid.to_image(hu)


@cache
def scans():
    centres, (before, after) = np.array(list(PLACES.values())), zip(*DIAMETERS_MM.values(), strict=True)
    return with_balls(plain_chest(), centres, before), with_balls(moved_chest(), later_place(centres), after)


@cache
def lungs():
    return tuple(map(lungseg.segment_lungs, scans()))


@cache
def registration():
    return lungseg.register(*scans(), earlier_lungs=lungs()[0], later_lungs=lungs()[1])


@cache
def _state(visit, names):
    study = lungseg.Study(scans()[visit])
    study.lungs = lungs()[visit]
    for name in names:
        study.add_nodule(later_place(PLACES[name]) if visit else PLACES[name])
    return study.state


def study(visit, *names):
    """A fresh study of visit 0 or 1, in which these lesions are outlined and numbered from 1."""
    made = lungseg.Study(scans()[visit])
    made.state = _state(visit, names)
    return made
