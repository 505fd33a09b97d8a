"""Turning a training mask into right and left lung on the working grid."""

import numpy as np
import SimpleITK as sitk

from lungseg.ct.scale import WORKING_SPACING_MM
from lungseg.errors import InputError
from lungseg.imaging.anatomy import LEFT, RIGHT
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.sides import split_sides
from lungseg.imaging.working_grid import to_working_grid

_LUNG_VOLUME_ML = (300, 12000)  # A mask outside this range has the wrong spacing, or shows another organ.
_LEAST_SIDE_SHARE = 0.15  # A smaller side is the remnant of a lung, which would teach the model a wrong shape.
_MARGIN_VOXELS = 4  # The margin lets a lung's border be traced where the scan ends.


def lungs_of_mask(mask: sitk.Image) -> tuple[np.ndarray, Grid]:
    """Return labels 1 (right) and 2 (left), by position in the patient whatever values the mask uses."""
    if mask.GetDimension() != 3 or mask.GetNumberOfComponentsPerPixel() > 1:
        raise InputError("it is not a 3D label map")
    share, grid = to_working_grid(mask > 0, WORKING_SPACING_MM, outside=0)
    lungs = share > 0.5
    volume_ml = lungs.sum() * WORKING_SPACING_MM**3 / 1000
    if not _LUNG_VOLUME_ML[0] <= volume_ml <= _LUNG_VOLUME_ML[1]:
        raise InputError(f"its mask holds {volume_ml:.0f} ml, which is not a pair of human lungs")
    box = bounding_box(lungs)
    lungs = np.pad(lungs[box], _MARGIN_VOXELS)  # The margin may reach beyond the scan.
    corner_lps = grid.to_lps(np.array([axis.start for axis in box]) - _MARGIN_VOXELS)
    grid = Grid.isotropic(lungs.shape, corner_lps, WORKING_SPACING_MM)
    labels = split_sides(lungs, (lungs.shape[2] - 1) / 2)
    check_both_lungs(labels)
    return labels, grid


def check_both_lungs(labels: np.ndarray) -> None:
    right, left = (labels == RIGHT), (labels == LEFT)
    _, depth, width = (axis.stop - axis.start for axis in bounding_box(labels > 0))
    if min(right.sum(), left.sum()) < _LEAST_SIDE_SHARE * (right | left).sum() or width < 0.95 * depth:
        raise InputError("it does not show two lungs")
