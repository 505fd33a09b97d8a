"""What a lesion looks like, as numbers for the suspicion network.

Each feature is clipped to about its range in the training nodules, so that the network never has to extrapolate.
Margins are read in the slices that hold the lesion, so that it does not matter how much of the scan lies around them.
"""

import numpy as np
from scipy import ndimage, spatial

from lungseg.imaging.hounsfield import DENSE_TISSUE_HU, SOLID_HU
from lungseg.nodules.density import LUNG_RANGE_HU, lung_level_hu
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.result import Measurements

_RAYS = 48  # They resolve the border's waves well beyond those of lobulation.
_RIM_MM = (1.5, 5.0)  # The lung at these distances lies beyond the border's blur, and holds the spicules.
_DARKER_THAN_FAT_HU = -150  # A brighter pixel of the rim belongs to a wall or a vessel, and shows no spicule.


def appearance(lesion: Lesion, measured: Measurements) -> dict[str, float]:
    return _size(measured) | _texture(lesion, measured) | _lobulation(lesion) | _margin(lesion)


def _size(measured: Measurements) -> dict[str, float]:
    """The paper's three features come first."""
    return {
        "area": np.log(measured.area_mm2),
        "perimeter": np.log(measured.perimeter_mm),
        "eccentricity": measured.eccentricity,
        "volume": np.log(measured.volume_mm3),
        "long_axis": np.log(measured.long_axis_mm + 0.5),
        "short_axis": np.log(measured.short_axis_mm + 0.5),
        "longest": np.log(measured.longest_diameter_mm + 0.5),
        "sphericity": measured.sphericity,
        "slice_spacing": np.log(np.clip(measured.slice_spacing_mm, 0.6, 2.5)),
    }


def _texture(lesion: Lesion, measured: Measurements) -> dict[str, float]:
    smooth = lesion.smooth_hu[lesion.mask]
    low, middle, high = np.percentile(smooth, (15, 50, 85))
    return {
        "low_hu": min(low, 200),
        "middle_hu": min(middle, 400),
        "high_hu": min(high, 600),
        "peak_hu": min(smooth.max(), 900),
        "above_tissue": np.log1p(np.clip(high - 80, 0, 800) / 40),
        "calcification": np.sqrt(measured.calcified_fraction),
        "solid_share": np.mean(smooth > SOLID_HU),
        "core_spread": np.log(lesion.smooth_hu[lesion.core].std() + 10),
    }


def _lobulation(lesion: Lesion) -> dict[str, float]:
    """Describe how far the largest section is from convex, and how its radius varies beyond an ellipse's."""
    layer = lesion.mask[np.count_nonzero(lesion.mask, axis=(1, 2)).argmax()]
    pixels = np.argwhere(layer)
    corners = (pixels[:, None] + [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]).reshape(-1, 2)
    angles = np.arange(_RAYS) * 2 * np.pi / _RAYS
    steps = np.linspace(0, np.hypot(*np.ptp(corners, axis=0)), 80)
    rays = pixels.mean(axis=0)[:, None, None] + np.array([np.sin(angles), np.cos(angles)])[..., None] * steps
    radii = ndimage.map_coordinates(layer.astype(np.float32), rays, order=1).sum(axis=1) + 1e-3
    waves = np.abs(np.fft.rfft(radii / radii.mean())) / _RAYS
    return {
        "concavity": np.clip(1 - len(pixels) / spatial.ConvexHull(corners).volume, -0.1, 0.4),
        "lobulation": min(float(np.linalg.norm(waves[3:7])), 0.2),
        "roughness": min(float(np.linalg.norm(waves[7:])), 0.1),
    }


def _margin(lesion: Lesion) -> dict[str, float]:
    """Spicules are strands that run outwards: around them grey changes along the border rather than across it."""
    layers = lesion.wide_slices
    mask, pixel_mm = lesion.mask[layers], lesion.spacing_mm[1:]
    hu, lung_hu = np.minimum(lesion.smooth_hu[layers], DENSE_TISSUE_HU), lung_level_hu(lesion)
    away_mm = np.array([ndimage.distance_transform_edt(~layer, pixel_mm) for layer in mask])
    (down, right), (out_down, out_right) = (_gradients(each, pixel_mm) for each in (hu, away_mm))
    along, across = (down * out_right - right * out_down) ** 2, (down * out_down + right * out_right) ** 2
    border = (away_mm > 0) & (away_mm <= 1.1 * pixel_mm.max())
    rim = (away_mm > _RIM_MM[0]) & (away_mm <= _RIM_MM[1])
    aerated = rim & (ndimage.maximum_filter(hu, 3, axes=(1, 2)) < _DARKER_THAN_FAT_HU)
    contrast = max(np.percentile(hu[mask], 85) - lung_hu, 100)
    return {
        "sharpness": _mean(np.sqrt(across[border])) / contrast,
        "ragged_border": _mean(along[border]) / (_mean((along + across)[border]) + 1),
        "spiculation": _mean(along[aerated]) / (_mean((along + across)[aerated]) + 1),
        "strands": np.log(_mean(along[aerated]) + 100),
        "halo": np.clip(_mean(hu[aerated] - lung_hu), -30, 250),
        "attached": _mean(hu[rim] > SOLID_HU),
        "lung_hu": np.clip(lung_hu, *LUNG_RANGE_HU),
    }


def _gradients(layers: np.ndarray, pixel_mm: np.ndarray) -> list[np.ndarray]:
    return [ndimage.correlate1d(layers, np.array([-0.5, 0, 0.5]) / mm, axis) for axis, mm in enumerate(pixel_mm, 1)]


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else 0.0
