"""Choosing the working grid by the size of the body, so that a child or a rat fills as many voxels as an adult."""

import numpy as np
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.anatomy import SMALLEST_HUMAN_WIDTH_MM, is_small_animal
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.imaging.masks import dilate, erode, largest_component
from lungseg.imaging.working_grid import to_working_grid

WORKING_SPACING_MM = 2.5  # A chest then has about two million voxels, and a mass still shows.
_ADULT_WIDTH_MM = 340.0  # This is the width of a usual adult's chest.
_WIDEST_CHILD_MM = 240.0  # A wider body is near enough to an adult's to need no scaling.
_FINEST_HUMAN_SPACING_MM = WORKING_SPACING_MM * SMALLEST_HUMAN_WIDTH_MM / _ADULT_WIDTH_MM
_LARGEST_FIELD_MM = 3000.0  # No scanner covers so much, so the header's unit is wrong.


def working_array(image: sitk.Image) -> tuple[np.ndarray, Grid]:
    """Return the HU on the working grid, and that grid."""
    extent_mm = np.array(image.GetSize()) * image.GetSpacing()
    if extent_mm.max() > _LARGEST_FIELD_MM and np.prod(extent_mm) > 1000**2 * _LARGEST_FIELD_MM:
        raise InputError(f"By its header this scan is {extent_mm.max() / 1000:.0f} m long. Correct its voxel spacing.")
    may_be_animal = is_small_animal(image.GetSpacing())
    first_mm = min(WORKING_SPACING_MM, float(np.median(extent_mm)) / 96) if may_be_animal else WORKING_SPACING_MM
    hu, grid = to_working_grid(image, first_mm)
    body = body_of(hu[::2, ::2, ::2])
    spacing_mm = WORKING_SPACING_MM
    if body.any():
        across = bounding_box(body)[2]
        width_mm = 2 * (across.stop - across.start) * first_mm
        is_whole = across.start > 1 and across.stop < body.shape[2] - 1  # Else it may be part of an adult.
        is_child = is_whole and SMALLEST_HUMAN_WIDTH_MM <= width_mm < _WIDEST_CHILD_MM
        if is_small_animal(image.GetSpacing(), width_mm) or is_child:
            spacing_mm *= width_mm / _ADULT_WIDTH_MM
    return (hu, grid) if spacing_mm == first_mm else to_working_grid(image, spacing_mm)


def is_human_sized(grid: Grid) -> bool:
    """Tell from its working grid whether a chest is large enough to be a person's."""
    return grid.voxel_mm >= _FINEST_HUMAN_SPACING_MM


def body_of(hu: np.ndarray) -> np.ndarray:
    """Return the patient's tissue. The table's thin shells do not survive the erosion."""
    tissue = hu > SOLID_HU
    return dilate(largest_component(erode(tissue, axes=(1, 2))), 2) & tissue
