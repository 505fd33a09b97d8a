"""The proposal of spiculation against the readers' ratings, by models that never saw the patient.

python benchmarks/nodule_spiculation.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from sklearn.metrics import roc_auc_score

import lungseg
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.result import SPICULATED_FROM
from lungseg.nodules.spiculation import margin_features, shipped_spiculation_model
from training.nodules.data import read_cases

SPICULATED_RATING, LARGE_MM = 3, 8


def rated(data: Path, kind: str):
    """Yield the rating, the long axis and the score of each nodule that one click outlines."""
    for case in read_cases(data, kind):
        image, scan = sitk.ReadImage(data / kind / f"{case.name}_ct.nii.gz"), case.truth.scan
        try:
            result = lungseg.segment_nodule(image, scan.to_lps(case.click_mm(np.random.default_rng(0), 0.5)))
        except lungseg.NoLesionError:
            continue
        whole = tuple(slice(0, side) for side in scan.voxels.shape)
        margin = margin_features(Lesion.of(scan, whole, scan.sample(result.mask, whole) > 0))
        score = shipped_spiculation_model().held_out(case.fold).rate(margin)
        yield float(case.row["spiculation"]), result.measurements.long_axis_mm, score


def main(data: Path) -> None:
    print(
        "| Nodules | Spiculated | AUC | AUC of the long axis | Sensitivity | Specificity | PPV |\n" + "|---" * 7 + "|"
    )
    patches, cubes = (np.array(list(rated(data, kind))) for kind in ("patches", "cubes"))
    groups = {"Patches": patches, f"Patches from {LARGE_MM} mm": patches[patches[:, 1] >= LARGE_MM], "Cubes": cubes}
    for name, (rating, size_mm, score) in ((name, rows.T) for name, rows in groups.items()):
        truth, called = rating >= SPICULATED_RATING, score >= SPICULATED_FROM
        rates = [(called == truth)[group].mean() for group in (truth, ~truth, called)]
        figures = " | ".join(f"{each:.2f}" for each in (*(roc_auc_score(truth, x) for x in (score, size_mm)), *rates))
        print(f"| {name} | {truth.sum()} of {len(truth)} | {figures} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
