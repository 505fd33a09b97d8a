"""Chests with fissures at known places, away from where the model expects them."""

from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lungseg.ct.phantom import chest_phantom
from lungseg.imaging.grid import Grid


def heights_mm(x, y, z):
    """How far points lie above the right oblique, horizontal and left oblique fissure."""
    bowed = 0.0012 * (y**2 + z**2)
    return (
        (z - 1.15 * y + 12) / 1.52 - bowed,
        z - 12 - 0.1 * y + 0.002 * (x + 80) ** 2,
        (z - 1.3 * y - 14) / 1.64 + bowed,
    )


@cache
def lobed_chest():
    """Return a CT whose vessels keep clear of three thin fissures, its lungs (1, 2) and its lobes (1 to 5)."""
    phantom, rng = chest_phantom((1.5, 1.5, 1.5), mass=False, nodules=False), np.random.default_rng(0)
    grid, lungs = Grid.of(phantom.image), sitk.GetArrayFromImage(phantom.lungs)
    where = np.nonzero(lungs)
    right_oblique, horizontal, left_oblique = heights_mm(*grid.to_lps(np.column_stack(where)).T)
    is_right = lungs[where] == 1
    lobes = np.zeros_like(lungs)
    lobes[where] = np.select([~is_right, right_oblique < 0, horizontal < 0], [4 + (left_oblique < 0), 3, 2], 1)
    right = np.minimum(np.abs(right_oblique), np.where(right_oblique > 0, np.abs(horizontal), np.inf))
    distance = np.where(is_right, right, np.abs(left_oblique))
    vessels = (ndimage.uniform_filter(rng.standard_normal(lungs.shape, np.float32), 3)[where] - 0.22).clip(0)
    hu = sitk.GetArrayFromImage(phantom.image)
    texture = 3000 * vessels * (distance / 4 - 1).clip(0, 1) + 90 * np.exp(-(distance**2) / 1.5)
    hu[where] = (-860 + texture + rng.normal(0, 12, len(distance))).clip(None, 40)
    return grid.to_image(hu), phantom.lungs, grid.to_image(lobes)


def lobe_dice(found, truth):
    a, b = sitk.GetArrayViewFromImage(found), sitk.GetArrayViewFromImage(truth)
    counts = np.bincount((6 * a + b)[(a | b) > 0], minlength=36).reshape(6, 6)
    return (2 * counts.diagonal() / np.maximum(counts.sum(0) + counts.sum(1), 1))[1:]
