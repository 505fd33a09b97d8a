"""The trained screen: a quick gate, a support vector machine for what passes it, and one candidate for each lesion."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import expit

from lungseg.imaging.grid import as_point
from lungseg.imaging.hounsfield import LUNG_HU, SOFT_TISSUE_HU
from lungseg.learning.perceptron import Perceptron
from lungseg.learning.svm import Svm
from lungseg.modelfile import SHIPPED, load_model, prefixed, save_model
from lungseg.nodules.detection.candidates import Spots, propose
from lungseg.nodules.detection.features import coarse_features, ray_features
from lungseg.nodules.detection.rays import Pyramid
from lungseg.nodules.detection.result import Candidate, score_cutoff
from lungseg.nodules.detection.volume import Volume
from lungseg.progress import Progress, span

KIND, _VERSION = "nodule detector", 2
_GATE_INPUTS, _SVM_INPUTS = ("short-ray features",), ("ray features",)
DETECTOR_FILE, DETECTOR_NAME = "detector.npz", "LIDC-IDRI detector"
_GATE_LOGIT = -3.5  # In the training scans, a laxer gate passes more spots and lists no more nodules.
_APART_RADII, _APART_MM = 1.3, 4.0  # Spots that lie closer than either overlap.
_JOINED_RADII, _JOINED_MM = 2.0, 4.0  # Spots up to this far apart may be bulges of one lesion.
_DEEPEST_DIP = 0.75
"""The least share of the fainter spot's contrast that the way between two spots of one lesion keeps."""
_WAY = np.linspace(0, 1, 16)  # The way between two spots is read at these shares of its length.


@dataclass(frozen=True)
class Detector:
    gate: Perceptron
    svm: Svm
    calibration: np.ndarray
    """Slope and intercept from the margin to the log odds of the score."""
    provenance: Mapping[str, Any]

    def scores(self, features: np.ndarray) -> np.ndarray:
        return expit(np.polyval(self.calibration, self.svm.margin(features)))

    def save(self, path: str | os.PathLike[str]) -> None:
        arrays = prefixed("gate", self.gate.to_arrays(_GATE_INPUTS)) | prefixed("svm", self.svm.to_arrays(_SVM_INPUTS))
        save_model(path, KIND, arrays | {"calibration": self.calibration}, self.provenance, _VERSION)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Detector":
        arrays, provenance = load_model(path, KIND, _VERSION)
        gate = Perceptron.from_arrays(arrays.part("gate"), _GATE_INPUTS)
        svm = Svm.from_arrays(arrays.part("svm"), _SVM_INPUTS)
        return cls(gate, svm, arrays["calibration"], provenance)


@cache
def shipped_detector() -> Detector:
    return Detector.load(SHIPPED / DETECTOR_FILE)


def screen(volume: Volume, detector: Detector, progress: Progress | None = None) -> list[Candidate]:
    """Return the candidates as the support vector machine scores them, best first."""
    spots, pyramid = propose(volume, span(progress, 0.0, 0.6)), Pyramid(volume.hu)
    spots = spots[detector.gate.logit(coarse_features(pyramid, spots)) > _GATE_LOGIT]
    if not spots:
        return []
    scores = detector.scores(ray_features(pyramid, spots, span(progress, 0.7, 1.0)))
    kept = scores >= score_cutoff(1.0) / 4
    return candidates_at(volume, merged_spots(volume.hu, spots[kept], scores[kept]))


def candidates_at(volume: Volume, balls: Iterable[tuple[np.ndarray, float, float]]) -> list[Candidate]:
    return [
        Candidate(as_point(volume.grid.to_lps(centre)), float(score), 2 * float(radius_mm))
        for centre, radius_mm, score in balls
    ]


def merged_spots(hu: np.ndarray, spots: Spots, scores: np.ndarray) -> Iterator[tuple[np.ndarray, float, float]]:
    """Yield the centre, radius and score of each lesion, best first.

    Every bulge of a lumpy lesion looks like a small nodule, so a spot absorbs the worse ones that overlap or join it.
    """
    left, centres, radii_mm = np.ones(len(spots), bool), spots.centres, spots.radii_mm
    for best in np.argsort(-scores, kind="stable"):
        if not left[best]:
            continue
        away_mm = np.linalg.norm(centres - centres[best], axis=1)
        joined = left & (away_mm <= _JOINED_RADII * (radii_mm + radii_mm[best]) + _JOINED_MM)
        joined[joined] = _is_joined(hu, centres[best], centres[joined])
        joined[best] = True
        left &= ~joined & (away_mm > np.maximum(_APART_RADII * np.maximum(radii_mm, radii_mm[best]), _APART_MM))
        odds = scores[joined] / (1.01 - scores[joined])
        centre = np.average(centres[joined], axis=0, weights=odds)
        reach_mm = np.linalg.norm(centres[joined] - centre, axis=1) + radii_mm[joined]
        yield centre, float(np.average(reach_mm, weights=odds)), float(scores[best])


def _is_joined(hu: np.ndarray, start: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Tell whether the straight way to each end stays in tissue."""
    ways = start[:, None, None] + (ends - start).T[:, :, None] * _WAY
    contrast = np.minimum(ndimage.map_coordinates(hu, ways, order=1, mode="nearest"), SOFT_TISSUE_HU) - LUNG_HU
    return contrast.min(axis=1) > _DEEPEST_DIP * np.minimum(contrast[:, 0], contrast[:, -1])
