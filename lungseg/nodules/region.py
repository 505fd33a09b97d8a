"""The voxels around the first estimate of a lesion, on which every method draws its border."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from lungseg.imaging.grid import Box, bounding_box
from lungseg.imaging.hounsfield import SOFT_TISSUE_HU, clean_hu
from lungseg.imaging.masks import dilate, fill_holes
from lungseg.imaging.resample import resample
from lungseg.nodules.channels import Marks
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.density import aerated_level_hu
from lungseg.nodules.estimate import Estimate
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.tissue_map import Tissue, TissueMap
from lungseg.nodules.view import POSITIONS, continued

# These lengths are in units of the view's scale, in which a lesion's radius is 9.
_MARGIN, _RIM = 4.0, 2.8  # The region leaves room for a looser outline. The methods' window takes in a rim of lung.
_FINEST_STEP = 0.4  # The network resolves no finer detail, so finer voxels are averaged.
_BEND, _HEEDED_LOGIT = 1.5, 1.5  # A point that the network did not heed bends the outline this far, to these log odds.
_BARRED_SHARE, _BARRED_LOGIT = 0.4, 8.0  # The outline stops a little short of an organ, since the map is coarse.
_ASKED_MM = 12.0  # A mark inside an organ opens it for about this far.
_FAINTEST = 0.03
"""A probability this near to 0 or 1 counts as that, since more voxels lie just outside a border than just inside."""
VOLUME_FACTOR = 1.8  # A looseness of 1 grows the volume by this factor, and one of -1 shrinks it.


@dataclass(frozen=True, eq=False)
class Region:
    """The scan's own voxels, or for a large lesion averages of them, so that the work does not grow with its size."""

    scan: UprightScan
    box: Box
    """The voxels of the scan that it covers."""
    positions_mm: list[np.ndarray]
    spacing_mm: np.ndarray
    hu: np.ndarray
    real: slice
    """The slices that the scan has. Any others continue it."""
    estimate: Estimate
    chest: TissueMap | None = None

    @classmethod
    def of(cls, scan: UprightScan, estimate: Estimate, marks: Marks, chest: TissueMap | None = None) -> "Region":
        view = estimate.view
        seen = POSITIONS[estimate.logit >= min(-1.0, estimate.logit.max())] * view.scale_mm
        seen = np.vstack([seen, marks.inside - view.centre_mm])
        low, high = seen.min(axis=0), seen.max(axis=0)
        margin_mm = np.maximum(_MARGIN * view.scale_mm, 1.5 * scan.spacing_mm)
        box = scan.box_around(view.centre_mm + (low + high) / 2, (high - low) / 2 + margin_mm)
        steps = view.scale_mm * _FINEST_STEP / scan.spacing_mm
        steps = np.where(steps > 1.15, steps, 1.0)
        hu = clean_hu(scan.voxels[box])
        indices = [np.arange(0, side - 1 + step / 2, step) for side, step in zip(hu.shape, steps, strict=True)]
        if (steps > 1).any():
            hu = resample(hu, indices, steps)
        spacing_mm, slices = scan.spacing_mm * steps, len(hu)
        hu, below = continued(hu, spacing_mm, box[0].start == 0, box[0].stop == len(scan.voxels))
        first_mm = scan.corner_mm(box) - (below * spacing_mm[0], 0, 0)
        positions_mm = [first_mm[axis] + np.arange(hu.shape[axis]) * spacing_mm[axis] for axis in range(3)]
        return cls(scan, box, positions_mm, spacing_mm, hu, slice(below, below + slices), estimate, chest)

    @property
    def scale_mm(self) -> float:
        return self.estimate.view.scale_mm

    @cached_property
    def logit(self) -> np.ndarray:
        """The network's log odds."""
        return self.estimate.view.spread(np.clip(self.estimate.logit, -9, 9), self.positions_mm)

    @cached_property
    def score(self) -> np.ndarray:
        """The log odds, shifted so that the voxels above 0 have the volume of the soft outline.

        A cut at even odds takes or leaves a whole slice of a small nodule at once. The sum of the probabilities
        changes smoothly instead.
        """
        probability = self.estimate.view.spread(self.estimate.probability, self.positions_mm)[self.real]
        voxels = float(np.clip((probability - _FAINTEST) / (1 - 2 * _FAINTEST), 0, 1).sum())
        return _cut_to(self.logit, self.real, voxels)

    @cached_property
    def in_scan(self) -> np.ndarray:
        result = np.zeros(self.hu.shape, bool)
        result[self.real] = True
        return result

    @cached_property
    def rough(self) -> np.ndarray:
        """The lesion as the network sees it; never empty."""
        return (self.logit >= min(0.0, self.logit[self.real].max() - 0.5)) & self.in_scan

    @cached_property
    def window(self) -> np.ndarray:
        """The rough lesion and a rim around it."""
        return self.grown(self.rough, _RIM) & self.in_scan

    @cached_property
    def lesion_hu(self) -> float:
        return min(float(np.percentile(self.hu[self.rough], 85)), SOFT_TISSUE_HU)

    @cached_property
    def lung_hu(self) -> float:
        around = self.hu[self.in_scan & ~self.rough]
        return aerated_level_hu(around if around.size else self.hu)

    def grown(self, mask: np.ndarray, distance: float) -> np.ndarray:
        """Return a mask widened by about ``distance`` in units of the view's scale, and by at least a voxel."""
        slices, pixels = np.maximum(1, np.rint(distance * self.scale_mm / self.spacing_mm[:2])).astype(int)
        both = min(slices, pixels)
        return dilate(dilate(dilate(mask, both), pixels - both, (1, 2)), slices - both, (0,))

    def lesion(self, score: np.ndarray, marks: Marks, looseness: float = 0.0) -> Lesion | None:
        """Return the voxels of the scan whose score is above 0, or None if there are none.

        Whatever the score, they hold every include point and no exclude point.
        """
        score = self._whole(score, marks)
        if looseness and (score > 0).any():
            score = self._whole(self._loosened(score, looseness), marks)
        axes = zip(self.box, self.scan.spacing_mm, self.positions_mm, self.spacing_mm, strict=True)
        indices = [(np.arange(side.start, side.stop) * native - own[0]) / step for side, native, own, step in axes]
        mask, first = resample(score, indices) > 0, np.array([side.start for side in self.box])
        for points_mm, is_inside in ((marks.include, True), (marks.exclude, False)):
            for index in (each - first for point_mm in points_mm for each in self.scan.indices_at(point_mm)):
                if (index >= 0).all() and (index < mask.shape).all():
                    mask[tuple(index)] = is_inside
        return Lesion.of(self.scan, self.box, mask) if mask.any() else None

    def _whole(self, score: np.ndarray, marks: Marks) -> np.ndarray:
        """Keep the parts that are marked or most like the rough lesion, fill their cavities, and heed the points."""
        ceiling = self._ceiling(marks)
        score = self._bent(self._bent(np.minimum(score, ceiling), marks.include, 1), marks.exclude, -1)
        labels, count = ndimage.label((score > 0) & self.in_scan, np.ones((3, 3, 3)))
        if not count:
            return np.full_like(score, -1)
        best = 1 + np.bincount(labels[self.rough], minlength=count + 1)[1:].argmax()
        part = np.isin(labels, [best, *(labels[self._index(point_mm)] or best for point_mm in marks.inside)])
        box = bounding_box(part, 1)
        part[box] = fill_holes(part[box], by_slice=True)
        score = np.where(part == (score > 0), score, np.where(part, 1, -1)).astype(np.float32)
        return self._bent(np.minimum(score, ceiling), marks.exclude, -1)

    def _ceiling(self, marks: Marks) -> np.ndarray | np.float32:
        """Return each voxel's highest score. It is below 0 in the aorta, heart and spine, except near a mark there."""
        if self.chest is None:
            return np.float32(np.inf)
        barred = self.chest.share(Tissue.BARRED, self.positions_mm, self.spacing_mm)
        for point_mm in (each for each in marks.inside if barred[self._index(each)] > _BARRED_SHARE / 2):
            barred *= 1 - self._bell(point_mm, _ASKED_MM)
        return np.where(barred > 0, _BARRED_LOGIT * (1 - barred / _BARRED_SHARE), np.inf).astype(np.float32)

    def _bell(self, point_mm: np.ndarray, spread_mm: float) -> np.ndarray:
        z, y, x = (
            np.exp(-0.5 * ((positions - at) / spread_mm) ** 2).astype(np.float32)
            for positions, at in zip(self.positions_mm, point_mm, strict=True)
        )
        return z[:, None, None] * y[:, None] * x

    def _bent(self, score: np.ndarray, points_mm: np.ndarray, sign: int) -> np.ndarray:
        """Raise or lower the score smoothly around each point at which it has the wrong sign."""
        for point_mm in points_mm:
            if (lack := _HEEDED_LOGIT - sign * score[self._index(point_mm)]) > _HEEDED_LOGIT:
                score = score + sign * lack * self._bell(point_mm, max(_BEND * self.scale_mm, 0.6 * self.scan.pixel_mm))
        return score

    def _index(self, point_mm: np.ndarray) -> tuple[int, ...]:
        return tuple(int(np.abs(each - at).argmin()) for each, at in zip(self.positions_mm, point_mm, strict=True))

    def _loosened(self, score: np.ndarray, looseness: float) -> np.ndarray:
        """Change the volume by a set factor, taking or giving the least certain voxels near the border first."""
        inside, sampling = score > 0, self.spacing_mm / self.scale_mm
        depth = ndimage.distance_transform_edt(inside, sampling) - ndimage.distance_transform_edt(~inside, sampling)
        grey = np.clip((self.hu - self.lung_hu) / max(self.lesion_hu - self.lung_hu, 50), 0, 1)
        order = np.clip(score, -6, 6) + depth + grey
        return _cut_to(order, self.real, np.count_nonzero(inside) * VOLUME_FACTOR**looseness)


def _cut_to(score: np.ndarray, slices: slice, voxels: float) -> np.ndarray:
    """Shift a score so that this many voxels of the slices are above 0."""
    values = score[slices].ravel()
    rank = len(values) - int(np.clip(round(voxels), 1, len(values) - 1))
    return score - np.partition(values, (rank - 1, rank))[rank - 1 : rank + 1].mean()
