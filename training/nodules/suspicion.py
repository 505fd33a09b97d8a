"""Training the suspicion network on our own outlines of the rated nodules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from lungseg.guidelines.entries import SOLID
from lungseg.learning.perceptron import Perceptron, train_perceptron
from lungseg.nodules.appearance import appearance
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.measure import measure
from lungseg.nodules.model import SuspicionModel
from training.nodules.data import FOLDS, Case
from training.nodules.rated import Outlined

_NEUTRAL_RATING = 3.0
_ODDS_A_POINT = 3.0
_NETWORKS = 5  # Their mean is steadier than any one, on so few nodules.
_HIDDEN = 16  # With a few hundred nodules, the network must be small and its decay strong.
_DECAY = 0.3
_EPOCHS = 40


@dataclass(frozen=True, eq=False)
class Rated:
    case: Case
    appearance: dict[str, float]
    is_own_outline: bool


def rated_lesions(outlined: Sequence[Outlined]) -> Iterator[Rated]:
    """Yield each nodule twice: as the readers outlined it, and as the prompt network does."""
    for each in outlined:
        yield _rated(each.case, each.case.truth, is_own_outline=False)
        if "" in each.own:
            yield _rated(each.case, each.own[""], is_own_outline=True)


def train_suspicion_model(rated: Sequence[Rated], names: Sequence[str] | None = None) -> SuspicionModel:
    """Nodules of uncertain rating teach too: the target is the readers' mean rating, squashed to 0..1."""
    names = tuple(names or rated[0].appearance)
    features = np.array([[each.appearance[name] for name in names] for each in rated], np.float32)
    targets = expit(
        _ODDS_A_POINT * (np.array([float(each.case.row["malignancy"]) for each in rated]) - _NEUTRAL_RATING)
    )
    folds = np.array([each.case.fold for each in rated])
    members = tuple(_committee(features[folds != fold], targets[folds != fold]) for fold in range(FOLDS))
    held_out = np.choose(folds, [member.logit(features) for member in members])
    labels = np.array([each.case.row["label"] for each in rated])
    decided = (labels != "uncertain") & np.array([each.is_own_outline for each in rated])
    line = LogisticRegression().fit(held_out[decided, None], labels[decided] == "malignant")
    return SuspicionModel(names, members, np.array([line.coef_[0, 0], line.intercept_[0]]))


def _rated(case: Case, lesion: Lesion, is_own_outline: bool) -> Rated:
    return Rated(case, appearance(lesion, measure(lesion, SOLID)), is_own_outline)


def _committee(features: np.ndarray, targets: np.ndarray) -> Perceptron:
    """Several networks from different starts, joined into one that gives their mean log odds."""
    both, labels = np.tile(features, (2, 1)), np.repeat([True, False], len(features))
    weights = np.concatenate([targets, 1 - targets]) * 2
    networks = [
        train_perceptron(
            both, labels, (_HIDDEN,), weights=weights, epochs=_EPOCHS, batch=128, rate=0.01, decay=_DECAY, seed=seed
        )
        for seed in range(_NETWORKS)
    ]
    return Perceptron(
        (
            np.hstack([each.weights[0] for each in networks]),
            np.vstack([each.weights[1] for each in networks]) / _NETWORKS,
        ),
        (np.concatenate([each.biases[0] for each in networks]), np.mean([each.biases[1] for each in networks], axis=0)),
    )
