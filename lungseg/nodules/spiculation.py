"""Proposing whether a lesion is spiculated, for the user to confirm.

The lung around the border is unrolled, so that a spicule becomes a thin bright line that runs away from the lesion.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import expit

from lungseg.imaging.hounsfield import AIR_HU, BORDER_HU, DENSE_TISSUE_HU
from lungseg.modelfile import SHIPPED, load_model, save_model
from lungseg.nodules.lesion import Lesion

SPICULATION_FILE = "spiculation.npz"
_KIND = "nodule spiculation"
_RAYS, _STEP_MM = 96, 0.3  # The rays are about a pixel apart on a nodule of 20 mm.
_AWAY_MM = np.array([-1, 0, 1, 2, 3, 4.5, 6])  # The lung is read at these distances from the border.
_BLUR_MM, _WIDEST_SPICULE_MM = 0.4, 5.0  # What is wider than a spicule counts as background.
_FAINTEST_SPICULE_HU = 50  # A fainter strand may be noise.


@dataclass(frozen=True, eq=False)
class SpiculationModel:
    """A logistic regression for each fold of the patients. A row of ``weights`` ends with the intercept."""

    features: tuple[str, ...]
    weights: np.ndarray

    def held_out(self, fold: int) -> "SpiculationModel":
        return SpiculationModel(self.features, self.weights[[fold]])

    def rate(self, margin: Mapping[str, float]) -> float:
        """Return from 0 to 1 how likely radiologists are to call a lesion with these ``margin_features`` spiculated."""
        return float(expit(self.weights.mean(axis=0) @ [*(margin[name] for name in self.features), 1]))

    def save(self, path: str | os.PathLike[str], provenance: Mapping[str, Any]) -> None:
        save_model(path, _KIND, {"features": np.array(self.features), "weights": self.weights}, provenance)


@cache
def shipped_spiculation_model() -> SpiculationModel:
    arrays, _ = load_model(SHIPPED / SPICULATION_FILE, _KIND)
    return SpiculationModel(tuple(arrays["features"].tolist()), arrays["weights"])


def margin_features(lesion: Lesion) -> dict[str, float]:
    """Measure the strands and the haze around a lesion, where it borders on aerated lung."""
    sections = [_unrolled(lesion.hu[z], lesion.mask[z], lesion.spacing_mm[1:]) for z in lesion.wide_slices]
    hu = np.clip([rim for rim, _ in sections], AIR_HU, DENSE_TISSUE_HU)
    radius_mm = float(np.mean([radius for _, radius in sections]))
    half_width = int(np.clip(_WIDEST_SPICULE_MM / (radius_mm + 2) * _RAYS / (4 * np.pi), 2, 8))
    background = ndimage.grey_opening(hu, size=(1, 2 * half_width + 1, 1), mode="wrap")
    strands, is_aerated = hu - background, background[..., 3:5].max(axis=-1) < BORDER_HU

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=is_aerated + 1e-3))

    features = {"radius": np.log(radius_mm + 0.5), "aerated": is_aerated.mean(), "inside_hu": mean(hu[..., 0])}
    lung_hu = np.percentile(hu[..., -3:], 20)
    features |= {f"haze_{_AWAY_MM[at]:g}": mean(hu[..., at] - lung_hu) for at in (1, 2, 3)}
    features |= {f"strands_{_AWAY_MM[at]:g}": np.log(mean(strands[..., at]) + 5) for at in (0, 1, 2, 3, 5)}
    for at in (2, 3, 4, 5):
        unbroken = strands[..., 1 : at + 1].min(axis=-1)
        is_peak = unbroken == ndimage.maximum_filter1d(unbroken, 5, axis=1, mode="wrap")
        features[f"unbroken_{_AWAY_MM[at]:g}"] = np.log(mean(unbroken) + 3)
        features[f"count_{_AWAY_MM[at]:g}"] = np.sqrt(_RAYS * mean(is_peak & (unbroken > _FAINTEST_SPICULE_HU)))
    return features


def _unrolled(hu: np.ndarray, mask: np.ndarray, pixel_mm: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a slice's values by ray and by distance from the smoothed border, and that border's mean radius."""
    pixels, angles = np.argwhere(mask), np.arange(_RAYS) * 2 * np.pi / _RAYS
    centre, directions = pixels.mean(axis=0), np.array([np.sin(angles), np.cos(angles)]) / pixel_mm[:, None]
    steps_mm = np.arange(0, np.linalg.norm((np.abs(pixels - centre).max(axis=0) + 1) * pixel_mm), _STEP_MM)
    rays = centre[:, None, None] + directions[..., None] * steps_mm
    radii_mm = ndimage.map_coordinates(mask.astype(np.float32), rays, order=1).sum(axis=1) * _STEP_MM
    border_mm = ndimage.gaussian_filter1d(radii_mm, 4, mode="wrap")
    rim = centre[:, None, None] + directions[..., None] * (border_mm[:, None] + _AWAY_MM)
    smooth = ndimage.gaussian_filter(hu.astype(np.float32), _BLUR_MM / pixel_mm)
    return ndimage.map_coordinates(smooth, rim, order=1, mode="nearest"), float(radii_mm.mean())
