"""Training the outline model: first the U-Nets, then the perceptrons on what the U-Nets make of unseen patients."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungseg.ct.segment import segment_lungs
from lungseg.imaging.metrics import dice
from lungseg.imaging.resample import resample
from lungseg.learning.perceptron import Perceptron, train_perceptron
from lungseg.learning.unet import UNet
from lungseg.nodules.methods.auto import border_features, doubtful_voxels
from lungseg.nodules.model import OutlineModel
from lungseg.nodules.presence import presence_features
from lungseg.nodules.region import Region
from lungseg.nodules.search import Search
from lungseg.progress import Progress, span
from training.nodules.data import FOLDS, Case, empty_clicks, fold_of, read_cases, whole_scans
from training.nodules.network import fit_unet
from training.nodules.synthetic import ellipsoid_cases, painted_cases
from training.nodules.views import draw_example, scene_pools

_VOXELS_A_LESION = 700
_LEAST_DICE = 0.4


@dataclass(frozen=True)
class Effort:
    steps: int = 3600
    ellipsoids: int = 900
    painted_a_scan: int = 220
    empty_clicks_a_scan: int = 150
    border_epochs: int = 10


@dataclass(frozen=True, eq=False)
class Material:
    patches: Sequence[Case]
    cubes: Sequence[Case]
    painted: Sequence[Case]
    ellipsoids: Sequence[Case]


@dataclass(frozen=True, eq=False)
class Rows:
    """Examples from one patient."""

    fold: int
    features: np.ndarray
    labels: np.ndarray
    weight: float = 1.0


def train_outline_model(data: Path, effort: Effort, progress: Progress | None = None) -> OutlineModel:
    report = span(progress)
    report(0.0, "Generating lesions")
    material = gather(data, effort)
    shares = np.linspace(0.05, 0.85, FOLDS + 1)
    networks = [train_unet(material, fold, effort, span(progress, *shares[fold : fold + 2])) for fold in range(FOLDS)]
    report(0.85, "Outlining unseen patients")
    border, present = zip(*lesion_rows(material, networks), strict=True)
    absent = empty_rows(data, networks, effort)
    report(0.95, "Training the perceptrons")
    return OutlineModel(tuple(networks), fit_border(border, effort), fit_presence([*present, *absent]))


def gather(data: Path, effort: Effort) -> Material:
    patches, cubes = read_cases(data, "patches"), read_cases(data, "cubes")
    rng = np.random.default_rng(0)
    ellipsoids = list(ellipsoid_cases(effort.ellipsoids, rng))
    painted = [
        case
        for patient, image, marked in whole_scans(data)
        for case in painted_cases(patient, image, segment_lungs(image).labels, marked, effort.painted_a_scan, rng)
    ]
    return Material(patches, cubes, painted, ellipsoids)


def train_unet(material: Material, fold: int, effort: Effort, progress: Progress) -> UNet:
    """On every patient outside ``fold``."""
    kinds = material.patches, material.cubes, material.painted, material.ellipsoids
    pools = scene_pools(*([case for case in cases if case.fold != fold] for cases in kinds))
    rng = np.random.default_rng(fold)
    step = f"Training U-Net {fold + 1} of {FOLDS}"
    return fit_unet(lambda: draw_example(pools, rng), effort.steps, fold, lambda share: progress(share, step))


def lesion_rows(material: Material, networks: Sequence[UNet]) -> Iterator[tuple[Rows, Rows]]:
    """For each lesion that the search finds: border voxels, and an example of a lesion being present."""
    rng = np.random.default_rng(1)
    kinds = (material.patches, 1.0), (material.painted[::5], 0.4), (material.ellipsoids[::2], 0.6)
    for case, weight in ((case, weight) for cases, weight in kinds for case in cases):
        scan = case.truth.scan
        seen = Search(scan, case.click_mm(rng, 0.8), [networks[case.fold]]).find()
        if seen is None:
            continue
        region = Region.of(scan, seen)
        truth = _truth_in(region, case)
        if dice(region.rough, truth) < _LEAST_DICE:
            continue
        doubtful = doubtful_voxels(region)
        count = np.count_nonzero(doubtful)
        chosen = doubtful & (rng.random(doubtful.shape) < _VOXELS_A_LESION / count)
        share = count / np.count_nonzero(chosen) / np.count_nonzero(truth) ** 0.85
        border = Rows(case.fold, border_features(region, chosen), truth[chosen], weight * share)
        yield border, Rows(case.fold, presence_features(scan, seen)[None], np.ones(1, bool))


def empty_rows(data: Path, networks: Sequence[UNet], effort: Effort) -> Iterator[Rows]:
    """What the search makes of clicks where no reader marked anything."""
    rng = np.random.default_rng(2)
    for patient, image, marked in whole_scans(data):
        for scan, _, click_mm in empty_clicks(image, marked, effort.empty_clicks_a_scan, rng):
            seen = Search(scan, click_mm, [networks[fold_of(patient)]]).find()
            if seen is not None:
                yield Rows(fold_of(patient), presence_features(scan, seen)[None], np.zeros(1, bool))


def fit_border(rows: Sequence[Rows], effort: Effort) -> tuple[Perceptron, ...]:
    return tuple(
        train_perceptron(features, labels, (64, 32), weights=weights, epochs=effort.border_epochs, decay=0.01)
        for features, labels, weights in _training_sets(rows)
    )


def fit_presence(rows: Sequence[Rows]) -> tuple[Perceptron, ...]:
    return tuple(
        train_perceptron(features, labels, (32,), weights=weights, epochs=60, batch=64, rate=0.01, decay=0.1)
        for features, labels, weights in _training_sets(rows)
    )


def _training_sets(rows: Sequence[Rows]) -> Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    for fold in range(FOLDS):
        others = [each for each in rows if each.fold != fold]
        weights = np.concatenate([np.full(len(each.labels), each.weight, np.float32) for each in others])
        features = np.ascontiguousarray(np.concatenate([each.features for each in others]))
        yield features, np.concatenate([each.labels for each in others]), weights / weights.mean()


def _truth_in(region: Region, case: Case) -> np.ndarray:
    truth = case.truth
    first_mm = truth.scan.corner_mm(truth.box) - truth.spacing_mm
    indices = [(region.positions_mm[axis] - first_mm[axis]) / truth.spacing_mm[axis] for axis in range(3)]
    return resample(np.pad(truth.mask, 1), indices, region.spacing_mm / truth.spacing_mm) > 0.5
