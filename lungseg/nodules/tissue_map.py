"""What lies around a lesion: the lungs, the organs and the masses of the whole chest, on voxels of about 2 mm."""

from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntFlag

import numpy as np
import SimpleITK as sitk

from lungseg.anatomy.result import AnatomyResult
from lungseg.anatomy.segment import coarse_anatomy
from lungseg.ct.result import FITTED_METHODS, LungResult
from lungseg.ct.segment import segment_lungs
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask, read_masks
from lungseg.imaging.grid import Box
from lungseg.imaging.resample import resample
from lungseg.memo import Memo
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.view import View
from lungseg.progress import Progress, span


class Tissue(IntFlag):
    LUNG = 1
    """With its tumours."""
    LUNGS_MASS = 2
    ANATOMYS_MASS = 4
    """What each of the two networks that see the whole chest takes for a mass."""
    BARRED = 8
    """The aorta, the heart and the spine, which an outline enters only at the user's point."""
    OTHER_ORGAN = 16
    VESSEL = 32
    """The pulmonary arteries and veins, which a tumour may surround."""
    MASS = LUNGS_MASS | ANATOMYS_MASS
    ORGAN = BARRED | OTHER_ORGAN


CHEST_CHANNELS = ("lung", "mass", "organ", "pulmonary vessel")
_OF_ANATOMY = {
    Tissue.ANATOMYS_MASS: ("mass",),
    Tissue.BARRED: ("aorta", "heart", "vertebrae", "spinal_canal"),
    Tissue.OTHER_ORGAN: ("vena_cava", "oesophagus", "ribs", "liver", "azygos_vein", "pleural_fluid"),
    Tissue.VESSEL: ("pulmonary_artery", "pulmonary_veins"),
}
_VOXEL_MM = 2.0  # The anatomy network resolves no finer detail.


@dataclass(frozen=True, eq=False)
class TissueMap:
    """Positions are those of an ``UprightScan``."""

    tissues: np.ndarray
    """The ``Tissue`` flags of every so many voxels of the scan, from its first."""
    spacing_mm: np.ndarray

    @classmethod
    def of(cls, scan: UprightScan, lungs: LungResult, anatomy: AnatomyResult) -> "TissueMap":
        grid, found = scan.grid.cropped(_sparse(scan)), {**anatomy.masks, **anatomy.signs}
        masks = {flag: [found.get(name) for name in names] for flag, names in _OF_ANATOMY.items()}
        masks |= {Tissue.LUNG: [*lungs.lung_masks], Tissue.LUNGS_MASS: [lungs.masks.get("masses")]}
        tissues = np.zeros(grid.shape, np.uint8)
        for flag, own in masks.items():
            tissues |= read_masks(own, lungs.grid, grid) * np.uint8(flag)
        return cls(tissues, grid.spacing_mm)

    def mass_share(self, points_mm: np.ndarray) -> float:
        """Return the share of these points that lie in a mass, as the mean of the two networks."""
        opinions = [self.has(each, points_mm) for each in (Tissue.LUNGS_MASS, Tissue.ANATOMYS_MASS)]
        return float(np.mean(opinions)) if len(points_mm) else 0.0

    def has(self, tissue: Tissue, points_mm: np.ndarray) -> np.ndarray:
        """Tell which points lie in any of these tissues."""
        indices = np.rint(points_mm / self.spacing_mm).astype(int).clip(0, np.array(self.tissues.shape) - 1)
        return self.tissues[*np.moveaxis(indices, -1, 0)] & np.uint8(tissue) > 0

    def share(self, tissue: Tissue, positions_mm: list[np.ndarray], widths_mm: np.ndarray) -> np.ndarray:
        """Return the share of these tissues in boxes of this size, around the positions along each axis."""
        box, centres = self._around(positions_mm)
        return resample(self.tissues[box] & np.uint8(tissue) > 0, centres, widths_mm / self.spacing_mm)

    def seen_in(self, view: View) -> np.ndarray:
        """Return ``CHEST_CHANNELS``, channel first."""
        box, _ = self._around(list(view.axes_mm))
        strides = np.maximum(1, (0.8 * view.scale_mm / self.spacing_mm).astype(int))
        tissues = self.tissues[box][:: strides[0], :: strides[1], :: strides[2]]
        corner_mm = np.array([side.start for side in box]) * self.spacing_mm
        return chest_channels(np.ascontiguousarray(tissues), view, corner_mm, self.spacing_mm * strides)

    def _around(self, positions_mm: list[np.ndarray]) -> tuple[Box, list[np.ndarray]]:
        """Return the voxels that hold the positions along each axis, and their fractional indices in those."""
        indices = [each / step for each, step in zip(positions_mm, self.spacing_mm, strict=True)]
        box = tuple(
            slice(int(np.clip(each[0] - 1, 0, size - 1)), max(int(each[-1]) + 3, 1))
            for each, size in zip(indices, self.tissues.shape, strict=True)
        )
        return box, [each - side.start for each, side in zip(indices, box, strict=True)]


def chest_channels(tissues: np.ndarray, view: View, corner_mm: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Return ``CHEST_CHANNELS`` for an array of ``Tissue`` flags. A mass that only one network sees counts half."""

    def of(tissue: Tissue) -> np.ndarray:
        return (tissues & np.uint8(tissue) > 0).view(np.uint8)

    layers = of(Tissue.LUNG), of(Tissue.LUNGS_MASS) + of(Tissue.ANATOMYS_MASS), of(Tissue.ORGAN), of(Tissue.VESSEL)
    channels = np.stack([view.sample(each, corner_mm, spacing_mm) for each in layers])
    channels[1] /= 2
    return channels


def tissue_map(
    scan: UprightScan,
    lungs: LungResult,
    memo: Memo,
    anatomy: AnatomyResult | None = None,
    progress: Progress | None = None,
) -> TissueMap | None:
    """Return the map of a scan with these lungs, or None if it is no human chest. Without ``anatomy`` that is found."""
    organs = anatomy and tuple(mask.digest for mask in anatomy.masks.values())
    return memo.call(_mapped, scan, lungs, memo, anatomy, span(progress), key=(lungs.digest, organs))


def _mapped(
    scan: UprightScan, lungs: LungResult, memo: Memo, anatomy: AnatomyResult | None, report: Progress
) -> TissueMap | None:
    if anatomy:
        return TissueMap.of(scan, _with_masses(scan, lungs, memo), anatomy)
    with suppress(InputError):
        coarse, grid = coarse_anatomy(scan.image, lungs, memo, report), scan.grid.cropped(_sparse(scan))
        # Drawing the organs on the map's voxels alone takes a tenth of the time and memory.
        whole = tuple(slice(0, size) for size in grid.shape)
        own = _with_masses(scan, lungs, memo).masks
        masks = {key: BoxMask(read_masks([mask], lungs.grid, grid), whole) for key, mask in own.items()}
        sparse = replace(lungs, grid=grid, masks=masks)
        return TissueMap.of(scan, sparse, coarse.drawn(sparse))
    return None


def lungs_of(image: sitk.Image, progress: Progress | None = None) -> LungResult | None:
    """Return the segmented lungs, or None for a crop that holds no whole lung."""
    with suppress(InputError):
        return replace(segment_lungs(image, progress=progress), corrector=None)
    return None


def _with_masses(scan: UprightScan, lungs: LungResult, memo: Memo) -> LungResult:
    """Lungs from a threshold or from another program know no masses, so the lung network is asked for them."""
    own = None if lungs.method in FITTED_METHODS else memo.call(lungs_of, scan.image)
    masses = own and own.on_grid(lungs.grid).masks.get("masses")
    return replace(lungs, masks={**lungs.masks, "masses": masses}) if masses else lungs


def _sparse(scan: UprightScan) -> Box:
    return tuple(slice(None, None, max(1, round(_VOXEL_MM / step))) for step in scan.spacing_mm)
