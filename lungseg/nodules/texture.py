"""Solid, part-solid or ground glass: the texture rating that LIDC's readers would give.

The prompt network and a perceptron each predict it. Every feature of the perceptron is a weighted mean or a soft share,
so that no single voxel can tip the type.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.special import expit

from lungseg.guidelines.entries import GROUND_GLASS, PART_SOLID, SOLID
from lungseg.imaging.grid import bounding_box
from lungseg.imaging.hounsfield import BORDER_HU, DENSE_TISSUE_HU, SOLID_HU
from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import apply_matrices, gaussian_matrix
from lungseg.learning.unet import UNet
from lungseg.nodules.channels import Marks
from lungseg.nodules.density import LUNG_RANGE_HU, lung_level_hu
from lungseg.nodules.finder import LesionFinder
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.view import View

TYPES = (GROUND_GLASS, PART_SOLID, SOLID)
BOUNDS = (2.4, 3.6)
"""The mean ratings, from 1 (ground glass) to 5 (solid), at which the next type begins."""
NEAR_BOUND = 0.25  # Readers could as well give the other type to a rating this near to a bound.
_LEVELS_HU = (-700, -550, -400, -250, -100)  # They span the way from ground glass to solid.
_SOFTNESS_HU = 55.0  # A threshold is soft over about the noise of a scan.
_MOST_VOXELS_IN_RADIUS = 14  # A larger lesion is thinned out, which bounds the work.
_MOST_POINTS, _VOTES = 20_000, 2  # So many voxels fix the view, and both networks vote in it.


def types_of(rating: float) -> tuple[str, str | None]:
    """Return the type of a texture rating and, if the rating lies near a bound, the type beyond that."""
    own, *beside = (TYPES[np.digitize(rating + step, BOUNDS)] for step in (0, -NEAR_BOUND, NEAR_BOUND))
    return own, next((each for each in beside if each != own), None)


def seen_texture(lesion: Lesion, networks: Sequence[UNet]) -> float:
    """Return the prompt network's rating in the view that fits an outline."""
    points_mm = np.argwhere(lesion.mask)[:: 1 + len(lesion.values_hu) // _MOST_POINTS] * lesion.spacing_mm
    view = View.fitting(points_mm + lesion.scan.corner_mm(lesion.box), None, lesion.scan.pixel_mm)
    return LesionFinder(lesion.scan, Marks(click=view.centre_mm[None]), networks).predict(view, _VOTES).texture


def texture_features(lesion: Lesion, cavity: np.ndarray) -> dict[str, float]:
    """Return what the perceptron reads. The cavity is left out, so a hollow lesion has the type of its wall."""
    strides = np.maximum(1, (lesion.radius_mm / _MOST_VOXELS_IN_RADIUS / lesion.spacing_mm).astype(int))
    box = tuple(slice(a.start, a.stop, step) for a, step in zip(bounding_box(lesion.mask, 5), strides, strict=True))
    spacing_mm, lung_hu = lesion.spacing_mm * strides, lung_level_hu(lesion)
    pixel_mm, radius_mm = float(spacing_mm[1]), lesion.radius_mm

    def smoothed(values: np.ndarray, sigma_mm: float, slices: float = 1.0) -> np.ndarray:
        sigmas = np.maximum(sigma_mm * np.array([slices, 1, 1]) / spacing_mm, 0.01)
        return apply_matrices(values, list(map(gaussian_matrix, values.shape, sigmas)))

    mask = (lesion.mask & ~cavity)[box]
    hu = smoothed(np.minimum(lesion.hu[box], 2 * DENSE_TISSUE_HU), pixel_mm, 0.0).clip(max=DENSE_TISSUE_HU)
    depth = smoothed(mask, max(0.3 * radius_mm, pixel_mm)) * mask
    areas = mask.sum(axis=(1, 2), keepdims=True)
    weights = {
        "whole": smoothed(mask, pixel_mm) * mask,
        "core": (depth / max(depth.max(), 1e-6)) ** 5,
        "widest": smoothed(mask, 1.5 * pixel_mm, 0.0) ** 2 * mask * (areas / max(areas.max(), 1)) ** 2,
    }
    features = {
        "radius": np.log(np.clip(radius_mm / pixel_mm, 1.5, 20)),
        "slices": np.log(np.clip(radius_mm / spacing_mm[0], 0.5, 10)),
        "lung": np.clip(lung_hu, *LUNG_RANGE_HU),
        "cavity": np.sqrt(np.count_nonzero(cavity) / len(lesion.values_hu)),
    }
    inside_hu = hu[mask]
    for name, weight in weights.items():
        shares = (weight[mask] + 1e-9) / (weight[mask] + 1e-9).sum()
        mean_hu = shares @ inside_hu
        features[f"{name} mean"] = mean_hu
        features[f"{name} spread"] = np.sqrt(shares @ (inside_hu - mean_hu) ** 2)
        features[f"{name} peak"] = 80 * np.log(shares @ np.exp(inside_hu / 80) + 1e-9)
        features |= {f"{name} above {level}": np.sqrt(shares @ _above(inside_hu, level)) for level in _LEVELS_HU}
    solid = _above(hu, SOLID_HU) * mask
    far_from_solid = np.exp(-6 * smoothed(solid, max(2 * pixel_mm, 0.6 * spacing_mm[0])))
    features["haze"] = _share(far_from_solid * _above(hu, lung_hu + 90), weights["whole"])
    thick = ndimage.minimum_filter(hu, 3, axes=(1, 2))
    features["thick solid"] = np.cbrt(_share(_above(thick, BORDER_HU), weights["whole"]))
    features["solid focus"] = np.log1p((_above(thick, SOLID_HU) ** 2 * mask).sum() * spacing_mm.prod())
    near = dilate(dilate(mask, 1, (0,)), 2, (1, 2)) & ~cavity[box]
    features["mass"] = min(
        float(((hu - lung_hu) * near * (mask | (hu < SOLID_HU))).sum()) / max(len(inside_hu), 1), 2000
    )
    return {name: float(value) for name, value in (features | _sharpness(lesion)).items()}


def _sharpness(lesion: Lesion) -> dict[str, float]:
    """Return how blurred the scan is within and across its slices, since blur makes a small solid nodule look hazy."""
    middle = np.rint(lesion.centre_mm / lesion.spacing_mm).astype(int)
    hu = lesion.hu[
        tuple(slice(max(at - reach, 0), at + reach + 1) for at, reach in zip(middle, (6, 20, 20), strict=True))
    ]
    grain = np.diff(hu, 2, axis=2) if hu.shape[2] > 2 else hu

    def spread(values: np.ndarray, order: int, axis: int) -> float:
        steps = np.abs(np.diff(values, order, axis=axis))
        return float(np.log(np.median(steps) + 3)) if steps.size else 0.0

    return {
        "noise": spread(hu, 2, 1),
        "finest detail": spread(hu, 4, 1) - spread(hu, 2, 1),
        "fine detail": spread(hu, 2, 1) - spread(hu, 1, 1),
        "detail across slices": np.clip(spread(grain, 1, 0) - spread(grain, 0, 0), -1.5, 1),
    }


def _above(hu: np.ndarray, level_hu: float) -> np.ndarray:
    return expit((hu - np.float32(level_hu)) / np.float32(_SOFTNESS_HU))


def _share(values: np.ndarray, weights: np.ndarray) -> float:
    return float((values * weights).sum() / (weights.sum() + 1e-9))
