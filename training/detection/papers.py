"""Training the papers' classifiers on the regions that their own classes give, in scans with blended nodules."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logit

from lungseg.learning.perceptron import Perceptron, train_perceptron
from lungseg.learning.svm import Svm, standardised
from lungseg.nodules.detection.papers.classes import DENSE_CLASS
from lungseg.nodules.detection.papers.pipeline import PaperClassifiers, Regions, features_of
from lungseg.nodules.detection.result import score_cutoff
from training.detection.data import MarkedScan
from training.detection.donors import Donor
from training.detection.examples import altered_scan
from training.detection.fit import svm_of

_MOST_NEGATIVES = 6000  # The time of the fit grows with the square of their number.
_KERNEL_WIDTH = 0.4  # It scales the standardised features for the Gaussian kernel.
_FALSE_REGIONS = {0.5: 6, 1.0: 80}
"""How many false regions of a training scan pass the cut-off of two sensitivities."""

RegionRows = tuple[np.ndarray, np.ndarray]
"""The features of regions, and whether each is a nodule."""


def paper_examples(scan: MarkedScan, donors: Sequence[Donor], rng: np.random.Generator) -> dict[str, RegionRows]:
    volume, nodules, unsure = altered_scan(scan, donors, rng)
    rows = {}
    for method in DENSE_CLASS:
        regions = Regions.of(volume, method)
        radii_mm = np.sqrt(np.exp(regions.features[:, :1]) / np.pi)
        is_near = cdist(regions.centres, nodules[:, :3]) < 0.6 * nodules[:, 3] + 0.5
        is_nodule = (is_near & (radii_mm < 2 * nodules[:, 3] + 1)).any(axis=1)
        kept = is_nodule | (cdist(regions.centres, unsure[:, :3]) > unsure[:, 3] + 2).all(axis=1)
        rows[method] = regions.features[kept], is_nodule[kept]
    return rows


def fit_paper_classifiers(scans: Sequence[Mapping[str, RegionRows]]) -> PaperClassifiers:
    classifiers: dict[str, Svm | Perceptron] = {}
    calibrations = {}
    for method in DENSE_CLASS:
        features, is_nodule = (np.concatenate(part) for part in zip(*(scan[method] for scan in scans), strict=True))
        features = np.ascontiguousarray(features[:, : len(features_of(method))])
        if method == "flicm":
            classifiers[method] = train_perceptron(features, is_nodule, (16,), epochs=40, batch=128, rate=0.01)
        else:
            classifiers[method] = _fit_svm(features, is_nodule)
        false = np.sort(PaperClassifiers(classifiers, {}).outputs(method, features[~is_nodule]))[::-1]
        outputs = false[np.minimum(len(scans) * np.array(list(_FALSE_REGIONS.values())), len(false) - 1)]
        calibrations[method] = np.polyfit(outputs, logit([score_cutoff(each) for each in _FALSE_REGIONS]), 1)
    return PaperClassifiers(classifiers, calibrations)


def _fit_svm(features: np.ndarray, is_nodule: np.ndarray) -> Svm:
    centre, spread = features.mean(axis=0), features.std(axis=0) + np.float32(1e-6)
    kept = is_nodule | (np.random.default_rng(0).random(len(features)) < _MOST_NEGATIVES / len(features))
    projection = np.eye(features.shape[1], dtype=np.float32) * np.float32(_KERNEL_WIDTH)
    return svm_of(standardised(features[kept], centre, spread), is_nodule[kept], (centre, spread, projection))
