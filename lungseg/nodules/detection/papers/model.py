"""The papers' classifiers: a support vector machine for each mixture, and a back-propagation network for FLICM."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit

from lungseg.learning.perceptron import Perceptron
from lungseg.learning.svm import Svm
from lungseg.modelfile import SHIPPED, load_model, prefixed, save_model
from lungseg.nodules.detection.papers.classes import DENSE_CLASS
from lungseg.nodules.detection.papers.regions import FEATURES

PAPERS_FILE = "papers.npz"
_KIND, _VERSION = "the papers' nodule classifiers", 1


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
