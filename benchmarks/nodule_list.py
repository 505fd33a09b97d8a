"""The list of findings at the default settings: python benchmarks/nodule_list.py DATA [unseen] [folds] [many]

``unseen`` judges the rows of the scans marked evaluate. ``folds`` cross-validates the fusion over the training scans,
with each piece of evidence left out in turn. ``many`` blends ever more nodules into one scan.
"""

import sys
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.special import expit

import lungseg
from lungseg.nodules.detection.result import LIKELY_FROM, SURE_FROM
from lungseg.nodules.model import shipped_outline_model
from lungseg.progress import span
from training.detection.data import FALSE, Reference, read_donors
from training.detection.fusion import (
    BLENDED,
    FIRST_FUSION,
    GRAFTS,
    PAINTED,
    REAL,
    LabelledEvidence,
    fit_fusion,
    gather_rows,
    with_nodules,
)
from training.nodules.data import is_held_out
from training.scans import HostFile, host_files

FOLDS = 7
LARGE_MM = 20
HOST_OF_MANY = "LIDC-IDRI-0580"


def unseen_files(data: Path) -> list[HostFile]:
    names = sorted(path.name.removesuffix("_ct.nii.gz") for path in data.glob("ct/*_ct.nii.gz"))
    first = [HostFile(name, data / "ct", False, False) for name in names if not name.startswith("LIDC")]
    return first + [file for file in host_files(data) if not file.may_train]


def unseen(data: Path) -> None:
    print("| Scan | Lesions | Found | Rows | False | False from 20 mm | False and sure | First row |")
    totals = []
    for file in unseen_files(data):
        rows, reference = lungseg.detect_nodules(lungseg.read_image(file.path("ct"))).shortlist(), Reference.of(file)
        verdicts = [reference.judge(np.array(each.point_lps)) for each in rows]
        false = [each for each, verdict in zip(rows, verdicts, strict=True) if verdict == FALSE]
        counts = [len(reference.lesions), len({each for each in verdicts if each >= 0}), len(rows), len(false)]
        counts += [sum(e.diameter_mm >= LARGE_MM for e in false), sum(e.score >= SURE_FROM for e in false)]
        first = "none" if not rows else "false" if verdicts[0] == FALSE else "real" if verdicts[0] >= 0 else "doubtful"
        print(f"| {file.patient} | " + " | ".join(map(str, counts)) + f" | {first} |", flush=True)
        totals.append(counts)
    print(f"| All {len(totals)} | " + " | ".join(map(str, np.sum(totals, axis=0))) + " | |")


def cross_validated(rows: Sequence[LabelledEvidence], features: Sequence[str]) -> np.ndarray:
    patients, scores = sorted({each.patient for each in rows}), np.zeros(len(rows))
    for fold in range(FOLDS):
        is_out = np.isin([each.patient for each in rows], patients[fold::FOLDS])
        fusion = fit_fusion([each for each, out in zip(rows, is_out, strict=True) if not out], features)
        scores[is_out] = [expit(fusion.log_odds(each.evidence)) for each, out in zip(rows, is_out, strict=True) if out]
    return scores


def folds(data: Path) -> None:
    """Only the scans that taught the networks no negatives count for the false rows."""
    rows = gather_rows(data, shipped_outline_model(), span(None))
    fair = {file.patient for file in host_files(data) if file.may_train and not file.is_complete}
    is_lesion, origins = (np.array([getattr(each, name) for each in rows]) for name in ("is_lesion", "origin"))
    is_real, is_blended, is_painted = (origins == each for each in (REAL, BLENDED, PAINTED))
    is_false, names = is_real & ~is_lesion & np.array([each.patient in fair for each in rows]), list(rows[0].evidence)
    variants = {"Hand-set weights": expit([FIRST_FUSION.log_odds(each.evidence) for each in rows])}
    variants |= {"The screen alone": cross_validated(rows, ["screen"]), "Learned": cross_validated(rows, names)}
    variants |= {f"... without {name}": cross_validated(rows, [e for e in names if e != name]) for name in names}
    print("| Fusion | False rows a scan | Own lesions found | Blended nodules found | ... at one false row a scan |")
    for title, scores in variants.items():
        listed, cutoff = scores >= LIKELY_FROM, np.sort(scores[is_false])[-len(fair) - 1]
        shares = [np.sum(each & is_blended) / (GRAFTS * len(fair)) for each in (listed, scores > cutoff)]
        own = listed[is_lesion & is_real].mean()
        print(f"| {title} | {listed[is_false].sum() / len(fair):.2f} | {own:.0%} | {shares[0]:.0%} | {shares[1]:.0%} |")
    for title, chosen in (("masses", is_painted & is_lesion), ("other opacities", is_painted & ~is_lesion)):
        listed, sure = (np.sum(variants["Learned"][chosen] >= each) for each in (LIKELY_FROM, SURE_FROM))
        print(f"Of {chosen.sum()} painted {title}, {listed} are listed and {sure} are sure")
    for low, high in pairwise((0.1, LIKELY_FROM, 0.5, 0.7, SURE_FROM, 1.01)):
        within = (variants["Learned"] >= low) & (variants["Learned"] < high) & is_real
        print(f"Scores from {low:.2f}: {is_lesion[within].sum()} of {within.sum()} are lesions")


def many(data: Path) -> None:
    (file,) = (each for each in host_files(data) if each.patient == HOST_OF_MANY)
    donors = [each for each in read_donors(data) if is_held_out(each.patient) and 2.5 < each.radius_mm < 8]
    print("| Nodules | Listed | CPU s, search | ... and outlines |")
    for count in (25, 100):
        host, rng = lungseg.read_image(file.path("ct")), np.random.default_rng(0)
        image, reference = with_nodules(host, Reference.of(file), donors * 3, rng, count)
        study = lungseg.Study(image)
        study.ensure_lungs()
        times = [time.process_time()]
        found = {reference.judge(np.array(each.candidate.point_lps)) for each in study.find_candidates().values()}
        times.append(time.process_time())
        study.outline_candidates()
        seconds = " | ".join(f"{each:.1f}" for each in np.diff([*times, time.process_time()]))
        print(f"| {len(reference.lesions)} | {sum(each >= 0 for each in found)} | {seconds} |", flush=True)


PARTS = {part.__name__: part for part in (unseen, folds, many)}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
