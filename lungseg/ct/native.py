"""From the working grid to masks on the scan's own grid, with borders that the native voxels decide."""

import math
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from lungseg.ct.pieces import CoarseLungs, CoarsePiece
from lungseg.ct.presegment import EMPTY_HU, Presegmentation
from lungseg.ct.result import LUNG_KEYS, MASS
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Box, Grid, bounding_box, widened
from lungseg.imaging.hounsfield import AIR_HU, DENSEST_HU, SOLID_HU, clean_hu
from lungseg.imaging.masks import dilate, erode
from lungseg.imaging.resample import blur
from lungseg.imaging.working_grid import covered_box, native_mask
from lungseg.threads import in_slabs, side_by_side

_NEVER_HU = -1600.0  # No voxel is darker than this limit, and every voxel is darker than the next.
_ALWAYS_HU = DENSEST_HU + 500
_TISSUE_SHARE = 0.5  # Half of a blurred mask is where its border was.
_LEVEL_HU, _THRESHOLD_LEVEL, _NO_LEVEL = 16, 48, -20
"""One byte then spans the whole scale, and a level begins at the threshold."""


class DrawnPiece(NamedTuple):
    whole: BoxMask
    dense: BoxMask
    """The same without air."""


class _Recipe(NamedTuple):
    """All that decides the mask of one lung."""

    box: Box
    zones: np.ndarray
    """On the working grid: 0 beyond the lung, 1 at its border and 2 deep inside."""
    pieces: list[CoarsePiece]

    def is_same(self, other: "_Recipe") -> bool:
        return (self.box, self.pieces) == (other.box, other.pieces) and np.array_equal(self.zones, other.zones)


class NativeDrawing:
    """Draws one scan's masks. A lung or a piece that a correction leaves as it was is not drawn again.

    It keeps its own copy of the chest's voxels, so that the caller may change or free the image. The copy has one
    byte a voxel: grey levels of 16 HU, of which one begins at the air threshold.
    """

    def __init__(self, image: sitk.Image, scan: Presegmentation) -> None:
        self.scan, self.grid = scan, Grid.of(image)
        self._chest = covered_box(scan.grid, self.grid)
        voxels = sitk.GetArrayViewFromImage(image)[self._chest]
        self._voxels = np.empty(voxels.shape, np.uint8)
        in_slabs(lambda some: np.copyto(self._voxels[some], self._levels(voxels[some]), "unsafe"), voxels, 2**19)
        self._recipes: dict[str, _Recipe] = {}
        self._pieces: dict[CoarsePiece, DrawnPiece] = {}
        self._last: dict[str, BoxMask] = {}
        self._airways = None
        if scan.airways.any():
            box = bounding_box(scan.airways, 2)
            limits = np.where(scan.airways[box], np.float32(scan.threshold_hu), np.float32(_NEVER_HU))
            self._airways = self._darker_than(limits, box)

    def masks(self, coarse: CoarseLungs) -> dict[str, BoxMask]:
        """Return each lung, the airways, the recovered tissue and the masses, as far as they are not empty.

        A mask that the last call also gave is the same object, so that a display can skip it.
        """
        lungs, pieces = coarse.labels, [piece for piece in coarse.pieces if piece.mask.voxels.any()]
        self._pieces = {piece: drawn for piece, drawn in self._pieces.items() if piece in pieces}
        recipes = {key: self._recipe(lungs, side, pieces) for side, key in LUNG_KEYS.items() if (lungs == side).any()}
        is_kept = {key: key in self._last and recipe.is_same(self._recipes[key]) for key, recipe in recipes.items()}
        if not is_kept.get("right_lung", "right_lung" not in self._last):
            is_kept["left_lung"] = False  # It yields to the right lung where they meet.
        drawn = side_by_side(lambda key: self._last[key] if is_kept[key] else self._lung(recipes[key]), recipes)
        masks, self._recipes = dict(zip(recipes, drawn, strict=True)), recipes
        if len(masks) == 2 and not is_kept["left_lung"]:
            masks["left_lung"].remove(masks["right_lung"])
        whole = list(masks.values())
        if self._airways is not None:
            masks["airways"] = BoxMask.union([self._airways])
            for lung in whole:
                masks["airways"].remove(lung)
        for key, chosen in (("recovered", pieces), ("masses", [piece for piece in pieces if piece.kind == MASS])):
            if chosen:
                masks[key] = BoxMask.union([self.piece(piece).dense for piece in chosen])
        last = self._last
        self._last = {
            key: last[key] if key in last and mask.is_same(last[key]) else mask
            for key, mask in masks.items()
            if mask.voxels.any()
        }
        return dict(self._last)

    def piece(self, piece: CoarsePiece) -> DrawnPiece:
        """Draw a piece with a smooth border. It reaches into the aerated lung, so that no gap is left between them."""
        if piece not in self._pieces:
            coarse = widened(piece.mask.box, 3, self.scan.hu.shape)
            own = BoxMask(np.zeros_like(self.scan.lungs[coarse], bool), coarse)
            own.add(piece.mask)
            air = (self.scan.lungs[coarse] == piece.side) & (self.scan.hu[coarse] < SOLID_HU)
            share = blur(own.voxels | air & dilate(own.voxels), 0.6)
            whole = native_mask(share, self.scan.grid.cropped(coarse), self.grid, 0, lambda at, _: at > _TISSUE_SHARE)
            dense = whole.voxels & (self._voxels_in(whole.box) >= _THRESHOLD_LEVEL)
            self._pieces[piece] = DrawnPiece(whole, BoxMask(dense, whole.box))
        return self._pieces[piece]

    def _recipe(self, lungs: np.ndarray, side: int, pieces: list[CoarsePiece]) -> _Recipe:
        own = lungs == side
        box = bounding_box(own, 3)
        foreign = ((self.scan.hu[box] < self.scan.threshold_hu) | (lungs[box] > 0)) & ~own[box]
        lung = own[box]
        zones = (dilate(lung, 2) & ~foreign).view(np.uint8) + erode(lung).view(np.uint8)
        return _Recipe(box, zones, [piece for piece in pieces if piece.side == side])

    def _lung(self, recipe: _Recipe) -> BoxMask:
        """Give each voxel a grey limit: none deep inside, the air threshold at the border, and below air beyond it."""
        limits = np.array([_NEVER_HU, self.scan.threshold_hu, _ALWAYS_HU], np.float32).take(recipe.zones)
        lung = self._darker_than(limits, recipe.box)
        for piece in recipe.pieces:
            lung.add(self.piece(piece).whole)
        if self.scan.is_cut_open:
            lung.voxels[:] &= ~self._padding(lung.box)
        return lung

    def _padding(self, box: Box) -> np.ndarray:
        """Return what lies outside a round field of view, which is empty and alike from head to foot."""
        axis = self.grid.upright()[1][0]
        voxels = np.moveaxis(self._voxels_in(box), axis, 0)
        some, empty = voxels[:: max(len(voxels) // 12, 1)], self._levels(np.array([EMPTY_HU]))
        return np.expand_dims((np.ptp(some, axis=0) == 0) & (some[0] < empty) & (len(some) > 1), axis)

    def _levels(self, voxels: np.ndarray) -> np.ndarray:
        darkest_hu = math.ceil(self.scan.threshold_hu) - _LEVEL_HU * _THRESHOLD_LEVEL
        hu = voxels if voxels.dtype == np.int16 else np.floor(clean_hu(voxels)).astype(np.int16)
        hu = hu.clip(np.int16(AIR_HU), np.int16(darkest_hu + 255 * _LEVEL_HU))
        hu -= darkest_hu
        hu //= _LEVEL_HU
        return hu

    def _darker_than(self, limits: np.ndarray, coarse: Box) -> BoxMask:
        levels = (limits - self.scan.threshold_hu) / _LEVEL_HU + _THRESHOLD_LEVEL - 0.5
        grid = self.scan.grid.cropped(coarse)
        return native_mask(levels, grid, self.grid, _NO_LEVEL, lambda limit, box: self._voxels_in(box) < limit)

    def _voxels_in(self, box: Box) -> np.ndarray:
        return self._voxels[
            *(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, self._chest, strict=True))
        ]
