"""How well a found mask matches a reference. Masks are boolean arrays of one shape; an undefined measure is NaN."""

import math
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, spatial

from lungseg.imaging.grid import bounding_box


def dice(found: np.ndarray, reference: np.ndarray) -> float:
    return _ratio(2 * _overlap(found, reference), _size(found) + _size(reference))


def jaccard(found: np.ndarray, reference: np.ndarray) -> float:
    return _ratio(_overlap(found, reference), _size(np.logical_or(found, reference)))


def true_positive_fraction(found: np.ndarray, reference: np.ndarray) -> float:
    return _ratio(_overlap(found, reference), _size(reference))


def tumour_kept(lungs: np.ndarray, tumour: np.ndarray) -> float:
    """Return the share of the tumour that lies inside the lungs."""
    return true_positive_fraction(lungs, tumour)


def ruma(found: np.ndarray, reference: np.ndarray) -> float:
    """Relative ultimate measurement accuracy: the error in size as a share of the true size."""
    return _ratio(abs(_size(reference) - _size(found)), _size(reference))


def surface_distances_mm(found: np.ndarray, reference: np.ndarray, spacing_zyx: Sequence[float]) -> tuple[float, float]:
    """Return the mean and 95th percentile of the distances from each mask's border voxels to the other's border."""
    if not (found.any() and reference.any()):
        return math.nan, math.nan
    box = bounding_box(np.logical_or(found, reference))
    first, second = (_border_points(mask[box].astype(bool), spacing_zyx) for mask in (found, reference))
    distances = np.concatenate([_nearest(first, second), _nearest(second, first)])
    return float(distances.mean()), float(np.percentile(distances, 95))


def compare(found: sitk.Image, reference: sitk.Image) -> dict[str, float]:
    """Every measure, for the voxels other than 0 of two images on one grid."""
    masks = sitk.GetArrayViewFromImage(found) != 0, sitk.GetArrayViewFromImage(reference) != 0
    mean_mm, percentile_mm = surface_distances_mm(*masks, reference.GetSpacing()[::-1])
    return {
        "dice": dice(*masks),
        "jaccard": jaccard(*masks),
        "true_positive_fraction": true_positive_fraction(*masks),
        "ruma": ruma(*masks),
        "mean_surface_distance_mm": mean_mm,
        "surface_distance_95_mm": percentile_mm,
    }


def _border_points(mask: np.ndarray, spacing_zyx: Sequence[float]) -> np.ndarray:
    """An axis of one voxel, as in a radiograph stored in 3D, has no border across it."""
    wide = [axis for axis, side in enumerate(mask.shape) if side > 1] or [0]
    neighbours = ndimage.generate_binary_structure(mask.ndim, 1)
    neighbours = neighbours[tuple(slice(None) if axis in wide else slice(1, 2) for axis in range(mask.ndim))]
    return np.argwhere(mask & ~ndimage.binary_erosion(mask, neighbours)) * spacing_zyx


def _nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return spatial.KDTree(others, balanced_tree=False).query(points)[0]


def _size(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))


def _overlap(first: np.ndarray, second: np.ndarray) -> int:
    return _size(np.logical_and(first, second))


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else math.nan
