"""Pleural effusion and pneumothorax, each on its side."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.result import LungResult
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid, Point, as_point, widened
from lungseg.imaging.hounsfield import AERATED_HU, clean_hu, stored_offset
from lungseg.imaging.mask_geometry import on_box, volume_ml
from lungseg.imaging.mask_result import MaskResult
from lungseg.imaging.masks import components, connected_to, deepest_index, dilate, erode
from lungseg.imaging.resample import blur

EFFUSIONS, PNEUMOTHORACES = ("right_effusion", "left_effusion"), ("right_pneumothorax", "left_pneumothorax")
NAMES = (*EFFUSIONS, *PNEUMOTHORACES)
_LEAST_ML = 30.0
"""Less cannot be told from thickened pleura, or from a bleb."""
_SEAM_MM = 3.0
"""The network works at 2.5 mm, and leaves a seam this wide towards the lung."""
_EDGE_MM, _REACH_MM, _ALIKE_HU = 8.0, 20.0, 18.0
"""The edge that it misses is so thick and so wide at most. Muscle and fat differ from the fluid by more."""
_OTHER_SIDE_SHARE = 0.15
"""A smaller part of one collection that lies beyond the spine has only bulged across."""


@dataclass(frozen=True, eq=False)
class PleuraResult(MaskResult):
    warnings: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return NAMES

    @cached_property
    def middles_lps(self) -> dict[str, Point]:
        """The point that lies deepest in each mask."""
        some = tuple(slice(None, None, max(round(4 / each), 1)) for each in self.grid.spacing_mm)
        return {
            name: as_point(self.grid.cropped(mask.box).cropped(part).to_lps(deepest_index(mask.voxels[part])))
            for name, mask in self.masks.items()
            for part in [some if mask.voxels[some].any() else (slice(None),) * 3]
        }


def find_pleura(image: sitk.Image, lungs: LungResult, anatomy: AnatomyResult) -> PleuraResult:
    """Finish what the anatomy's network takes for pleural fluid or air, at the scan's own resolution."""
    grid, masks = lungs.grid, dict[str, BoxMask]()
    for sign, names, finish in (("pleural_fluid", EFFUSIONS, _fluid), ("pleural_air", PNEUMOTHORACES, _air)):
        if sign in anatomy.signs:
            whole = finish(image, anatomy.signs[sign], lungs, anatomy)
            sides = zip(names, _sides(whole, grid, _midline_mm(lungs, anatomy)), strict=True)
            masks |= {name: BoxMask(e, whole.box).tight() for name, e in sides if volume_ml(e, grid) >= _LEAST_ML}
    return PleuraResult(grid, masks)


def _fluid(image: sitk.Image, sign: BoxMask, lungs: LungResult, anatomy: AnatomyResult) -> BoxMask:
    """Close the seam towards the lung, and follow the thin edges of the fluid along it by their grey value."""
    seam, edge, reach = (
        max(round(e / float(lungs.grid.spacing_mm.mean())), 1) for e in (_SEAM_MM, _EDGE_MM, _REACH_MM)
    )
    box = widened(sign.box, reach + seam, lungs.grid.shape)
    hu = clean_hu(sitk.GetArrayViewFromImage(image)[box]) - stored_offset(image)
    is_dark, found = hu < AERATED_HU, on_box([sign], box).voxels
    aerated = on_box(lungs.lung_masks, box).voxels & is_dark
    organs = on_box((mask for name, mask in anatomy.masks.items() if name != "body"), box).voxels
    smooth = blur(hu, 1.0)
    is_alike = np.abs(smooth - np.median(smooth[found][::7])) < _ALIKE_HU
    free = is_alike & ~organs & (dilate(aerated, edge) | dilate(found))
    for _ in range(reach):
        found |= dilate(found) & free
    return BoxMask((found | dilate(found, seam) & dilate(aerated, seam)) & ~is_dark, box)


def _air(image: sitk.Image, sign: BoxMask, lungs: LungResult, anatomy: AnatomyResult) -> BoxMask:
    """Add the air outside the lungs that is connected to the sign. The network sees only a part of a large space."""
    box = anatomy.masks["body"].box
    is_dark = sitk.GetArrayViewFromImage(image)[box] < AERATED_HU + stored_offset(image)
    found, others = on_box([sign], box).voxels, [*lungs.masks.values(), anatomy.masks.get("oesophagus")]
    free = is_dark & anatomy.masks["body"].voxels & (found | ~on_box(others, box).voxels)
    # Opening cuts the rim of partial volume around the lungs, and any bridge to the gas under the diaphragm.
    return BoxMask(dilate(connected_to(erode(free, 2), found), 3) & free | found & is_dark, box)


def _midline_mm(lungs: LungResult, anatomy: AnatomyResult) -> float:
    mask = anatomy.masks.get("spinal_canal") or anatomy.masks["body"]
    return float(lungs.grid.cropped(mask.box).to_lps(np.argwhere(mask.voxels[::2, ::2, ::2]) * 2)[:, 0].mean())


def _sides(mask: BoxMask, grid: Grid, midline_mm: float) -> Iterator[np.ndarray]:
    """Yield the part of a mask on the right, and that on the left."""
    own, (labels, sizes) = grid.cropped(mask.box), components(mask.voxels)
    steps = own.spacing_mm * own.axes_lps[:, 0]
    along = np.ix_(
        *(np.arange(size, dtype=np.float32) * np.float32(e) for size, e in zip(own.shape, steps, strict=True))
    )
    is_left = along[0] + along[1] > midline_mm - own.origin_lps[0] - along[2]
    shares = np.bincount(labels[mask.voxels & is_left], minlength=len(sizes)) / np.maximum(sizes, 1)
    is_left = (shares > 1 - _OTHER_SIDE_SHARE).take(labels) | is_left & (shares >= _OTHER_SIDE_SHARE).take(labels)
    yield mask.voxels & ~is_left
    yield mask.voxels & is_left
