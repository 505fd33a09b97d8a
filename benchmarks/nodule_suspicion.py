"""Suspicion against the readers' ratings, from our own outlines, with networks that never saw the patient.

python benchmarks/nodule_suspicion.py DATA
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import brier_score_loss, roc_auc_score

from lungseg.nodules.model import shipped_outline_model, shipped_suspicion_model
from training.nodules.data import read_cases
from training.nodules.suspicion import rated_lesions, train_suspicion_model

PAPER_FEATURES = ("area", "perimeter", "eccentricity")
CUTOFFS = (0.5, 0.3)


def main(data: Path) -> None:
    rated = list(rated_lesions(read_cases(data, "patches"), shipped_outline_model()))
    decided = [each for each in rated if each.is_own_outline and each.case.row["label"] != "uncertain"]
    truth = np.array([each.case.row["label"] == "malignant" for each in decided])
    diameter = np.array([float(each.case.row["diameter_mm"]) for each in decided])
    print(f"{truth.sum()} rated malignant, {(~truth).sum()} benign; diameter AUC {roc_auc_score(truth, diameter):.3f}")
    print(
        "| Features | AUC | Gain, 95% interval | Brier | Cut-off | Sensitivity | Specificity | PPV | NPV | Accuracy |"
    )
    print("|---" * 10 + "|")
    models = {"all": shipped_suspicion_model(), "the paper's three": train_suspicion_model(rated, PAPER_FEATURES)}
    patients = np.unique([each.case.patient for each in decided], return_inverse=True)[1]
    draws = np.random.default_rng(0).poisson(1, (500, patients.max() + 1))[:, patients]
    for name, model in models.items():
        score = np.array([model.held_out(each.case.fold).rate(each.appearance) for each in decided])
        gains = [
            roc_auc_score(truth, score, sample_weight=w) - roc_auc_score(truth, diameter, sample_weight=w)
            for w in draws
        ]
        auc, (low, high) = roc_auc_score(truth, score), np.percentile(gains, (2.5, 97.5))
        gain = f"{auc - roc_auc_score(truth, diameter):+.3f} ({low:+.3f} to {high:+.3f})"
        for cutoff in CUTOFFS:
            called = score >= cutoff
            groups = truth, ~truth, called, ~called, slice(None)
            rates = " | ".join(f"{(called == truth)[group].mean():.3f}" for group in groups)
            print(f"| {name} | {auc:.3f} | {gain} | {brier_score_loss(truth, score):.3f} | {cutoff} | {rates} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
