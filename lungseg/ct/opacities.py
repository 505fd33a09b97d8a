"""Ground glass and consolidation: lung that has lost air over more than a vessel's width, and is no mass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.ct.result import LungResult
from lungseg.ct.scale import working_array
from lungseg.imaging.box_mask import BoxMask, read_masks
from lungseg.imaging.grid import Box, Grid, bounding_box
from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.imaging.masks import dilate, erode
from lungseg.memo import Memo

GROUND_GLASS_HU = -650.0
"""The back of a healthy lung stays below this, unless the patient has breathed out."""
_DIFFUSE_CONSOLIDATION, _DIFFUSE_OPACITY = 3.0, 25.0
"""Percentages of both lungs. The training scans have up to 0.7 and, in free breathing, 12."""


@dataclass(frozen=True)
class Extent:
    """Percentages of a lung's or a lobe's volume."""

    ground_glass_percent: float
    consolidation_percent: float

    @property
    def percent(self) -> float:
        return self.ground_glass_percent + self.consolidation_percent

    @property
    def is_diffuse(self) -> bool:
        return self.consolidation_percent >= _DIFFUSE_CONSOLIDATION or self.percent >= _DIFFUSE_OPACITY


@dataclass(frozen=True, eq=False)
class Opacities:
    """Masks on the working grid, in the box of the lungs."""

    grid: Grid
    lung: np.ndarray
    """The lungs without their masses, and without the rim that is blurred with the chest wall."""
    opaque: np.ndarray
    consolidation: np.ndarray
    """The part of ``opaque`` that is as dense as tissue. The rest is ground glass."""

    def extent(self, region: np.ndarray | bool = True, box: Box = ()) -> Extent:
        """Return the extent in all of the lungs, or in a region that fills ``box``."""
        lung, opaque, dense = (
            int(np.count_nonzero(e[box] & region)) for e in (self.lung, self.opaque, self.consolidation)
        )
        return Extent(100 * (opaque - dense) / max(lung, 1), 100 * dense / max(lung, 1))

    def extent_in(self, mask: BoxMask, own: Grid) -> Extent:
        return self.extent(read_masks([mask], own, self.grid))

    def extent_around(self, point_lps: np.ndarray, from_mm: float, to_mm: float) -> Extent:
        middle, reach = self.grid.to_indices(point_lps), to_mm / self.grid.voxel_mm
        starts, stops = (np.clip(middle + each, 0, self.grid.shape).astype(int) for each in (-reach, reach + 1))
        box = tuple(map(slice, starts.tolist(), stops.tolist()))
        away_mm = np.linalg.norm(np.moveaxis(np.mgrid[box], 0, -1) - middle, axis=-1) * self.grid.voxel_mm
        return self.extent((away_mm > from_mm) & (away_mm < to_mm), box)


def find_opacities(
    image: sitk.Image, lungs: LungResult, without: Sequence[sitk.Image] = (), memo: Memo | None = None
) -> Opacities:
    """Return the opacities of a CT in HU, apart from the lungs' masses and the lesions in ``without``."""
    hu, grid = (memo or Memo()).call(working_array, image)
    whole = read_masks(lungs.lung_masks, lungs.grid, grid)
    box = bounding_box(whole, 1)
    hu, grid, whole = hu[box], grid.cropped(box), whole[box]
    lesions = [lungs.masks.get("masses"), *(BoxMask.of(each, lungs.grid) for each in without)]
    lung = erode(whole) & ~dilate(read_masks(lesions, lungs.grid, grid), 2)
    opaque = _thick(hu > GROUND_GLASS_HU, lung)
    return Opacities(grid, lung, opaque, _thick(hu > SOLID_HU, lung) & opaque)


def _thick(mask: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """Return the parts of a mask in the lung that hold a cube of three voxels a side, which a vessel does not."""
    core = mask & lung
    for axis in range(3):
        core = erode(core, 1, (axis,))
    return dilate(core, 3) & mask & lung
