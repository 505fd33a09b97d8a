"""``register``: which point of a later scan shows the same lung tissue as a point of an earlier one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import SimpleITK as sitk

from lungseg.ct.from_labels import LungsChoice, as_lungs
from lungseg.ct.mask_fit import fit_to_mask
from lungseg.ct.result import LungResult
from lungseg.ct.segment import segment_lungs
from lungseg.errors import InputError
from lungseg.imaging.grid import Grid, as_point
from lungseg.progress import Progress, span
from lungseg.shape.procrustes import align
from lungseg.study.deformation import Deformation, Stage, deep_values, fit_to_points, fit_to_textures
from lungseg.study.texture import Texture, lung_of_crop, textures, voxel_mm_for
from lungseg.threads import one_blas_thread, side_by_side

SAME_ANATOMY_FROM = 0.25
"""The agreement below which two scans do not look like one patient."""
POOR_AGREEMENT = "The vessels of the two scans do not line up, so positions mapped between them may be far off."
_SURE_FROM = 0.6
"""A start that reaches this agreement on the coarse grid is right, and no other is tried."""
_LANDMARK_STIFFNESS = 300.0
"""The shape model's landmarks slide along the wall, so they only give the broad shape of the map."""
_FEWEST_SAMPLES = 300
"""Fewer voxels in common could correlate by chance."""
_COARSE = (Stage(2, 3, 300, 8), Stage(2, 3, 30, 8), Stage(1, 4, 30, 8))
_FINE = (Stage(1, 3, 6, 6), Stage(0, 4, 9, 8))


@dataclass(frozen=True, eq=False)
class Registration:
    """The map between two scans. It is fitted in the lungs, and only continued smoothly outside them."""

    deformation: Deformation = field(repr=False)
    agreement: float
    """The correlation of the two scans' vessel patterns after registration, up to 1."""

    @property
    def warnings(self) -> tuple[str, ...]:
        return () if self.agreement >= SAME_ANATOMY_FROM else (POOR_AGREEMENT,)

    def to_later(self, point_lps: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return where a point of the earlier scan lies in the later one, in LPS mm. Rows of points give rows."""
        return self.deformation.forward(_rows(point_lps)).reshape(np.shape(point_lps))

    def to_earlier(self, point_lps: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return where a point of the later scan lies in the earlier one, in LPS mm. Rows of points give rows."""
        return self.deformation.backward(_rows(point_lps)).reshape(np.shape(point_lps))


def register(
    earlier_image: sitk.Image,
    later_image: sitk.Image,
    *,
    earlier_lungs: LungsChoice | None = None,
    later_lungs: LungsChoice | None = None,
    progress: Progress | None = None,
) -> Registration:
    """Register the lungs of two CTs of one patient.

    Parameters
    ----------
    earlier_image, later_image
        3D CTs in Hounsfield units. They may differ in breath, pose, grid and coverage.
    earlier_lungs, later_lungs
        Results of ``segment_lungs`` or ``read_labels``, or label maps. Those not given are segmented.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    Registration
        It maps points in LPS millimetres with ``to_later`` and ``to_earlier``, and says how well the scans agree.
    """
    images, given = (earlier_image, later_image), (earlier_lungs, later_lungs)
    lungs = _lungs_of(images, given, span(progress, 0.0, 0.5))
    report = span(progress, 0.5 if earlier_lungs is None or later_lungs is None else 0.0)
    report(0.0, "Registering the scans")
    voxel_mm, slice_mm = max(map(voxel_mm_for, lungs)), max(each.grid.voxel_mm for each in lungs)
    with one_blas_thread():
        scans = zip(images, lungs, strict=True)
        fixed, moving = side_by_side(lambda scan: textures(*scan, voxel_mm, slice_mm), scans)
        region, tried = fixed[0].grid, list[Registration]()
        for start in _starts(lungs[0], lungs[1], region):
            report(0.7 - 0.4 / (1 + len(tried)), "Registering the scans")
            rough = fit_to_textures(start, region, fixed, moving, _COARSE)
            tried.append(Registration(rough, _agreement(rough, fixed[1], moving[1])))
            if tried[-1].agreement >= _SURE_FROM:
                break
        report(0.7, "Registering the scans")
        best = fit_to_textures(max(tried, key=lambda each: each.agreement).deformation, region, fixed, moving, _FINE)
        result = Registration(best, _agreement(best, fixed[0], moving[0]))
    report(1.0, "Done")
    return result


def _lungs_of(images: Sequence[sitk.Image], given: Sequence[LungsChoice | None], report: Progress) -> list[LungResult]:
    """Return the lungs of both scans. If one is a tight crop, both get the same plain mask, so that the walls agree."""
    lungs = [None if each is None else as_lungs(image, each) for image, each in zip(images, given, strict=True)]
    try:
        return [
            each or segment_lungs(image, progress=span(report, index / 2, (index + 1) / 2))
            for index, (image, each) in enumerate(zip(images, lungs, strict=True))
        ]
    except InputError:
        return [lung_of_crop(image) for image in images]


def _starts(earlier: LungResult, later: LungResult, region: Grid) -> Iterator[Deformation]:
    """Yield first guesses: from the shape model's landmarks, and then from the lungs' extent, in case they mislead."""
    affine = np.eye(4)
    if landmarks := _landmark_pairs(earlier, later):
        pose = align(*landmarks)
        affine[:3] = np.column_stack([pose.scale * pose.rotation, pose.translation])
        yield fit_to_points(Deformation.of_affine(affine, region), *landmarks, _LANDMARK_STIFFNESS)
    extents = _extents(earlier), _extents(later)
    if len(extents[0]) == len(extents[1]):
        extents = [np.concatenate(extents[0])], [np.concatenate(extents[1])]
    for first, second in product(*extents):  # A single lung is tried against each lung of the other scan.
        at_bottom, at_top = second.min(axis=0) - first.min(axis=0), second.max(axis=0) - first.max(axis=0)
        # A scan of a part of the lungs may lie at any height in the other.
        count = int(np.clip(abs(at_top[2] - at_bottom[2]) / (15 * region.voxel_mm) + 2, 2, 8))
        for height in np.linspace(at_top[2], at_bottom[2], count):
            affine = np.eye(4)
            affine[:3, 3] = (*(at_top + at_bottom)[:2] / 2, height)
            yield Deformation.of_affine(affine, region)


def _landmark_pairs(earlier: LungResult, later: LungResult) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the shape model's landmarks that both scans show. It is fitted to the masks, wherever they came from."""
    first, second = fit_to_mask(earlier), fit_to_mask(later)
    seen = first.seen & second.seen
    return (first.landmarks_lps[seen], second.landmarks_lps[seen]) if seen.mean() > 0.05 else None


def _extents(lungs: LungResult) -> list[np.ndarray]:
    """Return the corners of the box around each lung."""
    return [lungs.grid.cropped(mask.tight().box).corners_lps for mask in lungs.lung_masks]


def _agreement(deformation: Deformation, fixed: Texture, moving: Texture) -> float:
    """Return the correlation of the vessel patterns deep in the lungs of both scans."""
    first, second = deep_values(deformation, fixed, moving)
    is_told = len(first) >= _FEWEST_SAMPLES and first.std() and second.std()
    return float(np.corrcoef(first, second)[0, 1]) if is_told else 0.0


def _rows(points_lps: Sequence[float] | np.ndarray) -> np.ndarray:
    if np.ndim(points_lps) < 2:
        return np.array([as_point(points_lps)])
    points = np.asarray(points_lps, float)
    if points.shape[-1] != 3 or not np.isfinite(points).all():
        raise InputError("Each point must be three finite numbers: x, y and z in LPS millimetres.")
    return points.reshape(-1, 3)
