"""Fitting the proposal of spiculation to the readers' mean ratings, which run from 1 (none) to 5 (marked)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from lungseg.nodules.spiculation import SpiculationModel, margin_features
from training.nodules.data import FOLDS, Case

_NEUTRAL_RATING, _ODDS_A_POINT = 2.5, 2.5
_INVERSE_PENALTY = 0.1  # The penalty is strong, since few nodules are spiculated.


def train_spiculation_model(cases: Sequence[Case]) -> SpiculationModel:
    """Learn from the readers' outlines, so that the model does not depend on the network that outlines."""
    margins = [margin_features(case.truth) for case in cases]
    features = np.array([list(margin.values()) for margin in margins])
    targets = expit(_ODDS_A_POINT * (np.array([float(case.row["spiculation"]) for case in cases]) - _NEUTRAL_RATING))
    folds = np.array([case.fold for case in cases])
    members = [_weights(features[folds != fold], targets[folds != fold]) for fold in range(FOLDS)]
    return SpiculationModel(tuple(margins[0]), np.array(members))


def _weights(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Fit to targets between 0 and 1, and fold the scaling of the features into the weights."""
    centre, spread = features.mean(axis=0), features.std(axis=0)
    both, labels = np.tile((features - centre) / spread, (2, 1)), np.repeat([True, False], len(features))
    fit = LogisticRegression(C=_INVERSE_PENALTY).fit(both, labels, np.concatenate([targets, 1 - targets]))
    weights = fit.coef_[0] / spread
    return np.append(weights, fit.intercept_[0] - centre @ weights)
