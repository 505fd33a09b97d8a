"""Training the perceptron that tells a nodule's type, to give the readers' rating and to keep it on an altered scan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from lungseg.learning.perceptron import Perceptron
from lungseg.nodules.density import cavity_of
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.model import TextureModel
from lungseg.nodules.texture import BOUNDS, texture_features
from training.nodules.data import FOLDS, Case
from training.nodules.hosts import Host
from training.nodules.painted import NODULES, painted_lesion
from training.nodules.phantoms import ellipsoid_cases
from training.nodules.rated import ALTERATIONS, Outlined, altered
from training.painting.scanner import shifted
from training.scans import host_files

_HIDDEN, _STEPS, _RATE, _DECAY = 32, 500, 0.01, 0.3
_STEADINESS = 30.0
"""The weight of the variance among the readings of one nodule, beside the squared error of their mean."""
_BALANCE = 0.8
"""At 1 the three types count alike, and at 0 each by its number."""
_GENERATED_WEIGHT = 0.5  # The real nodules must decide where the two disagree.
_PAINTED_A_SCAN, _PHANTOMS, _HOSTS = 60, 600, 6
_LARGEST_PAINTED_MM = 22.0


@dataclass(frozen=True, eq=False)
class Readings:
    """The features of one nodule in several outlines and alterations. Generated ones belong to no fold."""

    features: list[dict[str, float]]
    rating: float
    fold: int | None


def features_of(lesion: Lesion) -> dict[str, float]:
    return texture_features(lesion, cavity_of(lesion))


def real_readings(outlined: Sequence[Outlined]) -> Iterator[Readings]:
    rng = np.random.default_rng(0)
    for each in outlined:
        lesions = [*each.own.values(), each.case.truth, *(_altered_truth(each.case, how, rng) for how in ALTERATIONS)]
        yield Readings([features_of(lesion) for lesion in lesions], float(each.case.row["texture"]), each.case.fold)


def generated_readings(data: Path) -> Iterator[Readings]:
    """Yield painted nodules and phantoms, of which many are part-solid or hollow, as few of the real ones are."""
    rng = np.random.default_rng(1)
    cases = list(ellipsoid_cases(_PHANTOMS, rng))
    for file in [file for file in host_files(data) if file.may_train][:_HOSTS]:
        host = Host.read(file)
        cases += [each.case for _ in range(_PAINTED_A_SCAN) if (each := painted_lesion(host, NODULES, (), rng))]
    for case in (case for case in cases if case.truth.radius_mm < _LARGEST_PAINTED_MM):
        lesions = [case.truth, *(_altered_truth(case, how, rng) for how in ALTERATIONS)]
        yield Readings([features_of(lesion) for lesion in lesions], float(case.row["texture"]), None)


def train_texture_model(readings: Sequence[Readings]) -> TextureModel:
    members = (_fit([each for each in readings if each.fold != fold], fold) for fold in range(FOLDS))
    return TextureModel(tuple(readings[0].features[0]), tuple(members), np.array([1.0, 0.0]))


def _altered_truth(case: Case, how: str, rng: np.random.Generator) -> Lesion:
    truth = case.truth
    scan, moved_mm = altered(truth.scan, how, rng)
    steps = moved_mm / truth.spacing_mm
    score = shifted(truth.mask, steps) + 1e-5 * shifted(truth.hu, steps)
    return Lesion.of(scan, truth.box, score >= np.sort(score, axis=None)[-len(truth.values_hu)])


def _fit(readings: Sequence[Readings], seed: int) -> Perceptron:
    rows = np.array([list(features.values()) for each in readings for features in each.features], np.float32)
    centre, spread = rows.mean(axis=0), rows.std(axis=0) + np.float32(1e-6)
    counts = torch.tensor([len(each.features) for each in readings])
    owners, inputs = torch.repeat_interleave(counts), torch.from_numpy((rows - centre) / spread)
    ratings, weights = torch.tensor([each.rating for each in readings]), torch.from_numpy(_weights(readings))
    torch.manual_seed(seed)
    hidden, last = nn.Linear(rows.shape[1], _HIDDEN), nn.Linear(_HIDDEN, 1)
    optimiser = torch.optim.AdamW([*hidden.parameters(), *last.parameters()], _RATE, weight_decay=_DECAY)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    for _ in range(_STEPS):
        rated = 3 + last(hidden(inputs).relu())[:, 0]
        means = torch.zeros(len(readings)).index_add(0, owners, rated) / counts
        variances = torch.zeros(len(readings)).index_add(0, owners, (rated - means[owners]) ** 2) / counts
        optimiser.zero_grad()
        (weights * ((means - ratings) ** 2 + _STEADINESS * variances)).sum().backward()
        optimiser.step()
        schedule.step()
    first, second = hidden.weight.detach().numpy().T / spread[:, None], last.weight.detach().numpy().T
    return Perceptron((first, second), (hidden.bias.detach().numpy() - centre @ first, 3 + last.bias.detach().numpy()))


def _weights(readings: Sequence[Readings]) -> np.ndarray:
    is_generated = np.array([each.fold is None for each in readings])
    groups = np.digitize([each.rating for each in readings], BOUNDS) + 3 * is_generated
    weights = np.bincount(groups)[groups] ** -_BALANCE * np.where(is_generated, _GENERATED_WEIGHT, 1)
    return (weights / weights.sum()).astype(np.float32)
