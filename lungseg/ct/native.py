"""From the working grid to masks on the scan's own grid, with borders that the native voxels decide."""

import numpy as np
import SimpleITK as sitk

from lungseg.ct.presegment import Presegmentation
from lungseg.ct.result import LUNG_KEYS
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Box, Grid, bounding_box
from lungseg.imaging.hounsfield import DENSEST_HU, clean_hu
from lungseg.imaging.masks import dilate, erode
from lungseg.imaging.resample import blur, covered_box, native_slices
from lungseg.threads import side_by_side

_NEVER_HU = -1600.0
_ALWAYS_HU = DENSEST_HU + 500
_TISSUE_SHARE = 0.5


class NativeDrawing:
    """Draws one scan's masks. A lung that a correction leaves as it was is not drawn again.

    It keeps its own copy of the chest's voxels, so that the caller may change or free the image.
    """

    def __init__(self, image: sitk.Image, scan: Presegmentation) -> None:
        self.scan, self.grid = scan, Grid.of(image)
        self._chest = covered_box(scan.grid, self.grid)
        self._voxels = sitk.GetArrayViewFromImage(image)[self._chest].copy()
        self._first: dict[int, tuple[np.ndarray, BoxMask]] = {}

    def masks(self, aerated: np.ndarray, dense: np.ndarray) -> dict[str, BoxMask]:
        """From labels on the working grid, for the aerated lungs and for the recovered tissue."""
        lungs = np.maximum(aerated, dense)
        sides = [side for side in LUNG_KEYS if (lungs == side).any()]
        drawn = side_by_side(lambda side: self._lung_with_tissue(lungs, dense, side), sides)
        masks = {LUNG_KEYS[side]: lung for side, (lung, _) in zip(sides, drawn, strict=True)}
        if len(masks) == 2:
            masks["left_lung"].remove(masks["right_lung"])
        whole = list(masks.values())
        if self.scan.airways.any():
            limits = np.where(self.scan.airways, np.float32(self.scan.threshold_hu), np.float32(_NEVER_HU))
            box = bounding_box(self.scan.airways, 2)
            masks["airways"] = self._darker_than(limits[box], box)
            for lung in whole:
                masks["airways"].remove(lung)
        if dense.any():
            masks["recovered"] = BoxMask.union([tissue for _, tissue in drawn if tissue is not None])
        return {key: mask for key, mask in masks.items() if mask.voxels.any()}

    def _lung_with_tissue(self, lungs: np.ndarray, dense: np.ndarray, side: int) -> tuple[BoxMask, BoxMask | None]:
        lung, tissue = BoxMask.union([self._lung(lungs, side)]), self._tissue(lungs, dense, side)
        if tissue is not None:
            lung.add(tissue)
            tissue.voxels[:] &= self._voxels_in(tissue.box) >= int(self.scan.threshold_hu)
        return lung, tissue

    def _lung(self, lungs: np.ndarray, side: int) -> BoxMask:
        """Each voxel gets a grey limit: none deep inside, the air threshold at the border, and below air beyond it."""
        own = lungs == side
        if side in self._first and np.array_equal(self._first[side][0], own):
            return self._first[side][1]
        box = bounding_box(own, 3)
        lung = own[box]
        foreign = ((self.scan.hu[box] < self.scan.threshold_hu) | (lungs[box] > 0)) & ~lung
        limits = np.full(lung.shape, _NEVER_HU, np.float32)
        limits[dilate(lung, 2) & ~foreign] = self.scan.threshold_hu
        limits[erode(lung)] = _ALWAYS_HU
        mask = self._darker_than(limits, box)
        self._first.setdefault(side, (own, mask))
        return mask

    def _tissue(self, lungs: np.ndarray, dense: np.ndarray, side: int) -> BoxMask | None:
        """One lung's recovered tissue with a smooth border, reaching into the aerated lung so that no gap is left."""
        own = dense == side
        if not own.any():
            return None
        coarse = bounding_box(own, 3)
        lung = lungs[coarse] == side
        share = np.minimum(blur(lung, 0.6), blur(dilate(own[coarse]) | ~lung & dilate(own[coarse], 2), 0.6))
        box, layers = native_slices(share, self.scan.grid.cropped(coarse), self.grid, outside=0)
        return BoxMask(np.stack([layer > _TISSUE_SHARE for layer in layers]), box)

    def _darker_than(self, limits: np.ndarray, coarse: Box) -> BoxMask:
        box, layers = native_slices(limits, self.scan.grid.cropped(coarse), self.grid, outside=_NEVER_HU)
        voxels = self._voxels_in(box)
        mask = np.empty(voxels.shape, bool)
        for grey, limit, result in zip(voxels, layers, mask, strict=True):
            np.less(clean_hu(grey), limit, out=result)
        return BoxMask(mask, box)

    def _voxels_in(self, box: Box) -> np.ndarray:
        return self._voxels[
            *(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, self._chest, strict=True))
        ]
