"""Suspicion against the readers' ratings, and against the hospitals' diagnoses, from our own outlines.

Each nodule is rated by the member of the committee that never saw its patient.

python benchmarks/nodule_suspicion.py DATA
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import brier_score_loss, roc_auc_score

from lungseg.nodules.model import shipped_outline_model, shipped_suspicion_model
from training.nodules.data import read_cases
from training.nodules.rated import own_outlines
from training.nodules.suspicion import Rated, rated_lesions, train_suspicion_model
from training.scans import csv_rows

PAPER_FEATURES = ("area", "perimeter", "eccentricity")
CUTOFFS = (0.5, 0.3)


def against_diagnoses(data: Path, rated: list[Rated]) -> None:
    """A diagnosis is a patient's, so a patient counts by the most suspicious nodule, or by the largest."""
    known = {row["patient_id"]: row["diagnosis"] for row in csv_rows(data / "patches" / "diagnosis.csv")}
    rows: dict[str, list[tuple[float, float, float]]] = {}
    for each in rated:
        if each.is_own_outline and known.get(each.case.patient, "unknown") != "unknown":
            suspicion = shipped_suspicion_model().held_out(each.case.fold).rate(each.appearance)
            readers = (float(each.case.row[name]) for name in ("diameter_mm", "malignancy"))
            rows.setdefault(each.case.patient, []).append((suspicion, *readers))
    scores, diagnoses = np.array([np.max(each, axis=0) for each in rows.values()]), np.array([known[p] for p in rows])
    print("| AUC against benign | Suspicion | Diameter | Gain, 95% interval | The readers' rating |")
    for kinds in (["primary", "metastatic"], ["primary"]):
        chosen = np.isin(diagnoses, [*kinds, "benign"])
        truth, own = diagnoses[chosen] != "benign", scores[chosen]
        draws = np.random.default_rng(0).poisson(1, (300, len(truth)))
        gains = [np.subtract(*(roc_auc_score(truth, s, sample_weight=w) for s in own.T[:2])) for w in draws]
        (suspicion, diameter, readers), (low, high) = (
            (roc_auc_score(truth, s) for s in own.T),
            np.percentile(gains, (2.5, 97.5)),
        )
        print(
            f"| {truth.sum()} {' or '.join(kinds)}, {(~truth).sum()} benign | {suspicion:.3f} | {diameter:.3f} "
            f"| {suspicion - diameter:+.3f} ({low:+.3f} to {high:+.3f}) | {readers:.3f} |"
        )


def against_ratings(rated: list[Rated]) -> None:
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
    folder = Path(sys.argv[1])
    lesions = list(
        rated_lesions(list(own_outlines(read_cases(folder, "patches"), shipped_outline_model().held_out(), ())))
    )
    against_ratings(lesions)
    against_diagnoses(folder, lesions)
