"""Lungs from a mask that a person or another program made."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from lungseg.ct.checks import CUT_OFF
from lungseg.ct.lobes.given import LOBES_NOT_USED, given_lobes, has_lobes
from lungseg.ct.result import IMPORTED, LUNG_KEYS, LungResult
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid, bounding_box, within
from lungseg.imaging.hounsfield import AERATED_HU, SOLID_HU, check_ct, stored_offset
from lungseg.imaging.labels import Labels
from lungseg.imaging.lung_labels import match_lungs
from lungseg.imaging.masks import dilate, erode

LungsChoice: TypeAlias = LungResult | Labels | sitk.Image
_LEAST_CUT_SHARE = 0.01  # This is about 200 mm² in a lung of three litres.
_COARSE_VOXEL_MM = 2.5  # Finding thick tissue needs no finer voxels.
_VESSEL_RADIUS_VOXELS = 2  # Vessels within a lung are under a centimetre wide.


def lungs_from_labels(image: sitk.Image, labels: Labels | sitk.Image) -> LungResult:
    """Make lungs like those of ``segment_lungs`` from any mask of them.

    Parameters
    ----------
    image
        The 3D CT in Hounsfield units.
    labels
        The result of ``read_labels``, or a label image on any grid. It may hold one mask of both lungs, each lung,
        lobes, or many organs. Right and left come from names, codes or positions, never from the numbers.

    Returns
    -------
    LungResult
        The lungs on the grid of ``image``. Their ``recovered`` part is the solid tissue that the mask includes, where
        it is thicker than a vessel. They have no airways and no fitted surface.
    """
    return with_solid_tissue(image, plain_lungs(image, labels))


def as_lungs(image: sitk.Image, lungs: LungsChoice) -> LungResult:
    """Return whatever was given for ``lungs=`` as a result on the image's grid."""
    return plain_lungs(image, lungs) if isinstance(lungs, LungResult) else lungs_from_labels(image, lungs)


def plain_lungs(image: sitk.Image, lungs: LungsChoice) -> LungResult:
    """Do as ``as_lungs`` does, but spend no time on the solid tissue in a mask."""
    stored_offset(image)  # What is no CT is refused before anything is said of its lungs.
    grid = Grid.of(image)
    if isinstance(lungs, LungResult):
        result = lungs.on_grid(grid)
    elif isinstance(lungs, Labels | sitk.Image):
        labels = (lungs if isinstance(lungs, Labels) else Labels.of(lungs, source="The lung mask")).on_image(image)
        hu_image, warnings = check_ct(image)
        match = match_lungs(labels, hu_image)
        masks = {key: match.masks[side].tight() for side, key in LUNG_KEYS.items() if side in match.masks}
        lobes, warnings = given_lobes(labels, match), (*warnings, *labels.warnings, *match.warnings)
        warnings += (LOBES_NOT_USED,) if not lobes and has_lobes(labels, match) else ()
        warnings += (CUT_OFF,) if any(_is_cut_off(each, grid) for each in masks.values()) else ()
        result = LungResult(grid, masks, IMPORTED, IMPORTED, warnings, given_lobes=lobes)
    else:
        raise InputError("'lungs' must be the result of segment_lungs or read_labels, or a 3D label map.")
    if not result.masks.keys() & LUNG_KEYS.values():
        raise InputError("The lung mask is empty or lies outside the scan. Give the mask of this scan, or none.")
    return result


def _is_cut_off(lung: BoxMask, grid: Grid) -> bool:
    """Tell whether more than the tip of a lung lies on a face of the scan. The mask must have no empty margin."""
    areas_mm2 = [
        np.count_nonzero(lung.voxels.take(end, axis)) * grid.voxel_mm3 / grid.spacing_mm[axis]
        for axis, (side, size) in enumerate(zip(lung.box, grid.shape, strict=True))
        for end, is_at_face in ((0, side.start == 0), (-1, side.stop == size))
        if is_at_face
    ]
    return bool(sum(areas_mm2) > _LEAST_CUT_SHARE * (np.count_nonzero(lung.voxels) * grid.voxel_mm3) ** (2 / 3))


def with_solid_tissue(image: sitk.Image, lungs: LungResult) -> LungResult:
    """Return the lungs with the solid tissue in them that is thicker than a vessel as their ``recovered`` part."""
    image, found = check_ct(image)[0], []
    strides = np.maximum(1, np.rint(_COARSE_VOXEL_MM / lungs.grid.spacing_mm)).astype(int)
    coarse = tuple(slice(None, None, step) for step in strides)
    for lung in lungs.lung_masks:
        hu = sitk.GetArrayViewFromImage(image)[lung.box]
        cores = erode(np.pad(lung.voxels[coarse] & (hu[coarse] > SOLID_HU), 1), _VESSEL_RADIUS_VOXELS)[1:-1, 1:-1, 1:-1]
        if cores.any():
            near = dilate(cores, _VESSEL_RADIUS_VOXELS + 1)
            box = tuple(
                slice(side.start * step, min(side.stop * step, size))
                for side, step, size in zip(bounding_box(near), strides, hu.shape, strict=True)
            )
            nearest = [
                np.minimum((np.arange(side.start, side.stop) + step // 2) // step, size - 1)
                for side, step, size in zip(box, strides, near.shape, strict=True)
            ]
            voxels = near[np.ix_(*nearest)] & lung.voxels[box] & (hu[box] > AERATED_HU)
            found.append(BoxMask(voxels, within(lung.box, box)))
    return replace(lungs, masks={**lungs.masks, "recovered": BoxMask.union(found)}) if found else lungs
