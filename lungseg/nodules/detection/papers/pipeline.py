"""From a grey class to candidates: its regions in each slice, the papers' features of those, and their classifiers."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import expit

from lungseg.imaging.grid import Grid, as_point
from lungseg.imaging.masks import erode
from lungseg.learning.perceptron import Perceptron
from lungseg.learning.svm import Svm
from lungseg.modelfile import SHIPPED, load_model, prefixed, save_model
from lungseg.nodules.detection.papers.classes import DENSE_CLASS
from lungseg.nodules.detection.result import Candidate, score_cutoff
from lungseg.nodules.detection.volume import Volume

FEATURES = ("area", "perimeter", "eccentricity", "circularity", "mean grey", "grey spread")
"""The FLICM paper names the first three. The mixture paper names none, and gets all."""
SPACING_MM = np.array([2.0, 1.0, 1.0])  # The papers work in slices, and these are of a usual thickness.
_LEAST_AREA_MM2 = 7  # This is the section of a nodule of 3 mm.
_IN_SLICE = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])
PAPERS_FILE = "papers.npz"
_KIND, _VERSION = "the papers' nodule classifiers", 1
_MOST_REGIONS = 200  # It bounds the work where the classifier passes many vessels.
_LARGEST_NEIGHBOUR, _MOST_SLICES = 4.0, 20
"""A region in the next slice continues a nodule if it is at most this many times the area of the last one."""


@dataclass(frozen=True, eq=False)
class Regions:
    labels: np.ndarray
    """On every second slice of the volume. Region n has the label n + 1."""
    centres: np.ndarray
    """As indices of the volume."""
    features: np.ndarray

    @classmethod
    def of(cls, volume: Volume, method: str) -> "Regions":
        hu = (volume.hu[0:-1:2] + volume.hu[1::2]) / 2
        lungs = volume.lungs.repeat(2, axis=1).repeat(2, axis=2)[: len(hu), : hu.shape[1], : hu.shape[2]]
        dense = DENSE_CLASS[method](hu, erode(lungs, 1, (1, 2)), SPACING_MM)
        labels, count = ndimage.label(dense, _IN_SLICE)
        is_kept = np.bincount(labels[dense], minlength=count + 1) >= _LEAST_AREA_MM2
        labels = (np.cumsum(is_kept, dtype=np.int32) * is_kept).take(labels)
        where = np.nonzero(labels)
        owners, grey = labels[where] - 1, hu[where].astype(float)
        area = np.bincount(owners)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, values) / area

        z, y, x = map(mean, where)
        down, right = where[1] - y[owners], where[2] - x[owners]
        yy, xx, yx = mean(down**2) + 1 / 12, mean(right**2) + 1 / 12, mean(down * right)
        major = (yy + xx) / 2 + np.hypot((yy - xx) / 2, yx)
        perimeter = np.maximum(np.bincount(owners, ~erode(dense, 1, (1, 2))[where]), 1)
        eccentricity = np.sqrt(np.maximum(2 - (yy + xx) / major, 0))
        spread = np.sqrt(np.maximum(mean(grey**2) - mean(grey) ** 2, 0))
        columns = np.log(area), np.log(perimeter), eccentricity, np.log(area / perimeter**2), mean(grey), spread
        return cls(labels, np.column_stack([2 * z + 0.5, y, x]), np.column_stack(columns).astype(np.float32))


def features_of(method: str) -> tuple[str, ...]:
    return FEATURES[:3] if method == "flicm" else FEATURES


@dataclass(frozen=True)
class PaperClassifiers:
    classifiers: Mapping[str, Svm | Perceptron]
    calibrations: Mapping[str, np.ndarray]
    """For each method, the gradient and intercept from its classifier's output to the log odds of the score."""

    def outputs(self, method: str, features: np.ndarray) -> np.ndarray:
        classifier, rows = self.classifiers[method], features[:, : len(features_of(method))]
        return classifier.margin(rows) if isinstance(classifier, Svm) else classifier.logit(rows)

    def scores(self, method: str, features: np.ndarray) -> np.ndarray:
        return expit(np.polyval(self.calibrations[method], self.outputs(method, features)))

    def save(self, path: str | os.PathLike[str], provenance: Mapping[str, Any]) -> None:
        arrays: dict[str, np.ndarray] = {}
        for method, classifier in self.classifiers.items():
            arrays |= prefixed(method, classifier.to_arrays(features_of(method)) | {"line": self.calibrations[method]})
        save_model(path, _KIND, arrays, provenance, _VERSION)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "PaperClassifiers":
        arrays, _ = load_model(path, _KIND, _VERSION)
        classifiers: dict[str, Svm | Perceptron] = {
            method: (Perceptron if method == "flicm" else Svm).from_arrays(arrays.part(method), features_of(method))
            for method in DENSE_CLASS
        }
        return cls(classifiers, {method: arrays.part(method)["line"] for method in DENSE_CLASS})


@cache
def shipped_paper_classifiers() -> PaperClassifiers:
    return PaperClassifiers.load(SHIPPED / PAPERS_FILE)


def paper_candidates(volume: Volume, method: str, classifiers: PaperClassifiers) -> Iterator[Candidate]:
    """Yield the candidates, best first. One that passes takes in the regions that continue it in the next slices."""
    regions = Regions.of(volume, method)
    if not len(regions.centres):
        return
    scores, boxes = classifiers.scores(method, regions.features), ndimage.find_objects(regions.labels)
    is_free, areas = np.ones(len(scores), bool), np.exp(regions.features[:, 0])
    for best in np.argsort(-scores, kind="stable")[: min(np.count_nonzero(scores >= score_cutoff(1.0)), _MOST_REGIONS)]:
        if not is_free[best]:
            continue
        members, layer = [best], boxes[best][0]
        centre = np.rint(regions.centres[best, 1:]).astype(int)
        for step in (1, -1):
            last = best
            for z in range(layer.start + step, layer.start + step * _MOST_SLICES, step):
                other = regions.labels[z, *centre] - 1 if 0 <= z < len(regions.labels) else -1
                if other < 0 or not is_free[other] or areas[other] > _LARGEST_NEIGHBOUR * areas[last]:
                    break
                members.append(last := other)
        widest = members[int(areas[members].argmax())]
        is_free[members] = False
        sides = zip(*(boxes[member] for member in members), strict=True)
        box = tuple(slice(min(each.start for each in side), max(each.stop for each in side)) for side in sides)
        mask = np.isin(regions.labels[box], np.add(members, 1))
        corner = np.array([side.start for side in box]) * SPACING_MM + (0.5, 0, 0)
        grid = Grid(mask.shape, volume.grid.to_lps(corner), SPACING_MM, volume.grid.axes_lps)
        point = as_point(volume.grid.to_lps(regions.centres[widest]))
        yield Candidate(
            point, float(scores[best]), 2 * math.sqrt(areas[widest] / np.pi), mask=grid.to_image(mask.astype(np.uint8))
        )
