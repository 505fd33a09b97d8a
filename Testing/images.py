"""Small images for tests of files and geometry."""

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.anatomy import SIDES
from lungseg.imaging.labels import Labels
from lungseg.imaging.lung_labels import match_lungs

OBLIQUE = sitk.Euler3DTransform((0, 0, 0), 0.2, -0.1, 0.3).GetMatrix()


def volume(array, spacing=(0.8, 0.7, 2.5), origin=(-10.0, 20.0, -300.0), direction=None):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    image.SetDirection(direction or np.eye(3).ravel().tolist())
    return image


def noise_ct(**geometry):
    return volume(np.random.default_rng(0).integers(-1024, 400, (12, 34, 40)).astype(np.int16), **geometry)


def on_grid(mask, grid):
    """Return a mask or label map on the voxels of another image."""
    return sitk.Resample(mask, grid, sitk.Transform(), sitk.sitkNearestNeighbor, 0, mask.GetPixelID())


def lung_sides(labels, image=None):
    """Return the lungs that are found in a mask, as 1 on the right and 2 on the left, and the warnings."""
    labels = labels if isinstance(labels, Labels) else Labels.of(labels)
    labels = labels if image is None else labels.on_image(image)
    match = match_lungs(labels, image)
    sides = {side: mask for side, mask in match.masks.items() if side in SIDES}
    return labels.to_image(sides), (*labels.warnings, *match.warnings)


def assert_same_grid(first, second):
    assert first.GetSize() == second.GetSize()
    for part in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(first, part)(), getattr(second, part)(), atol=1e-4)


def assert_same(first, second):
    assert_same_grid(first, second)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(first), sitk.GetArrayFromImage(second))
