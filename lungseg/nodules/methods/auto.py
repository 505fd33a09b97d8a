"""``auto``: a perceptron redraws the U-Nets' border voxel by voxel, at the scan's own resolution."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage
from scipy.special import expit

from lungseg.learning.perceptron import Perceptron
from lungseg.nodules.region import Region

_SURE_LOGIT = 6.0
_EDGE = 3
_STEPS_ACROSS = (-2.5, -1.2, 1.2, 2.5)
"""Pixels along the border's normal."""


def refined_logit(region: Region, perceptrons: Sequence[Perceptron]) -> np.ndarray:
    doubtful = doubtful_voxels(region)
    logit = region.logit.copy()
    if doubtful.any():
        features = border_features(region, doubtful)
        logit[doubtful] = np.mean([each.logit(features) for each in perceptrons], axis=0)
    return logit


def doubtful_voxels(region: Region) -> np.ndarray:
    sure = ~region.grown(~region.rough, 0.5) & (region.logit > _SURE_LOGIT)
    return (region.grown(region.rough, 0.5) | (region.logit > -_SURE_LOGIT)) & ~sure & region.in_scan


def border_features(region: Region, chosen: np.ndarray) -> np.ndarray:
    """A row for each chosen voxel. Grey is 0 in the lung and 1 in the lesion; no feature tells how a scan is turned."""
    grey = (np.clip(region.hu, -1024, 700) - region.lung_hu) / max(region.lesion_hu - region.lung_hu, 100)
    grey, logit = (np.pad(each, [(1, 1), (_EDGE, _EDGE), (_EDGE, _EDGE)], "edge") for each in (grey, region.logit))
    at = np.flatnonzero(np.pad(chosen, [(1, 1), (_EDGE, _EDGE), (_EDGE, _EDGE)]))
    columns = [
        *_local_features(grey, logit, at),
        *_slice_features(grey, logit, at),
        np.clip(region.hu[chosen], -1024, 700),
        *_lesion_features(region),
    ]
    features = np.empty((len(columns), len(at)), np.float32)
    for row, column in zip(features, columns, strict=True):
        row[:] = column
    return features.T


def _local_features(grey: np.ndarray, logit: np.ndarray, at: np.ndarray) -> Iterator[np.ndarray]:
    plane, width = grey[0].size, grey.shape[2]
    inside = expit(logit)
    soft, wide = _in_plane(grey, 1.0), _in_plane(grey, 2.2)
    share = _in_plane(inside, 2.2)
    inner = _in_plane(inside * grey, 2.2)
    levels = (inner.take(at) + 0.02) / (share.take(at) + 0.02), (wide - inner).take(at) / (1.02 - share.take(at))
    yield from (each.take(at) for each in (logit, inside, share, grey, soft, wide))
    yield from levels
    yield np.clip((grey.take(at) - levels[1]) / np.maximum(levels[0] - levels[1], 0.1), -1, 2)
    for ring in ((1, -1, width, -width), (width + 1, width - 1, 1 - width, -1 - width)):
        around = grey.take(at + np.array(ring)[:, None])
        yield from (around.min(axis=0), around.max(axis=0), around.mean(axis=0))
    inward = np.where(logit.take(at + plane) > logit.take(at - plane), plane, -plane)
    yield from (each.take(at + step) for each in (logit, grey, soft) for step in (inward, -inward))
    gradients = [
        (each.take(at + width) - each.take(at - width), each.take(at + 1) - each.take(at - 1)) for each in (logit, grey)
    ]
    sizes = [np.hypot(*gradient) + np.float32(1e-4) for gradient in gradients]
    down, right = gradients[0] / sizes[0]
    yield from (*sizes, gradients[1][0] * down + gradients[1][1] * right)
    for step in _STEPS_ACROSS:
        beside = at + (np.rint(step * down) * width + np.rint(step * right)).astype(np.intp)
        yield from (grey.take(beside), logit.take(beside))


def _slice_features(grey: np.ndarray, logit: np.ndarray, at: np.ndarray) -> Iterator[np.ndarray]:
    """Readers outline a slice at a time, each by its own contrast."""
    inside = expit(logit)
    area = inside.sum(axis=(1, 2))
    level = (inside * grey).sum(axis=(1, 2)) / area
    peak = (inside * grey).max(axis=(1, 2))
    layer = at // grey[0].size
    yield from (each[layer] for each in (np.log(area + 1), area / area.max(), level, peak, logit.max(axis=(1, 2))))
    yield np.clip(grey.take(at) / np.maximum(level, 0.1)[layer], -1, 3)


def _lesion_features(region: Region) -> list[float]:
    """Contrast, resolution, noise and sharpness."""
    hu, rough = region.hu[region.real], region.rough[region.real]
    rises = [np.abs(np.diff(hu, axis=axis)) for axis in (1, 2)]
    border = np.concatenate([rise[np.diff(rough, axis=axis)] for axis, rise in enumerate(rises, 1)] + [[0.0]])
    lung = hu[hu < region.lung_hu + 200]
    return [
        region.lung_hu,
        region.lesion_hu,
        min(float(np.percentile(hu[rough], 90)), 900),
        float(np.clip(np.median(hu[rough]), -1000, 300)),
        np.log(region.spacing_mm[0] / region.spacing_mm[1:].mean()),
        np.log(region.scale_mm / region.spacing_mm[1:].mean()),
        np.log(np.mean([np.median(rise) for rise in rises]) + 3),
        np.log(lung.std() + 3),
        min(float(np.percentile(border, 75)) / max(region.lesion_hu - region.lung_hu, 100), 1.2),
    ]


def _in_plane(volume: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(volume, sigma, axes=(1, 2), truncate=2.5)
