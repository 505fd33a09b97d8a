"""Tumours kept in the lungs, by a threshold, a 25 mm closing and lungseg: python benchmarks/lungs.py DATA_FOLDER

The LIDC scans train the shipped networks, so they are scored with networks that have not seen them. Those are trained
on the first run (about 12 minutes and 12 GB) and kept in the --cache folder.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from painted_masses import painted_masses

import lungseg
from lungseg.ct import build
from lungseg.ct.model import shipped_model
from lungseg.ct.native import NativeDrawing
from lungseg.ct.presegment import presegment
from lungseg.ct.recovery.cascade import Networks, load_networks, save_networks, shipped_networks
from lungseg.ct.segment import segment_with
from lungseg.ct.settings import LungSettings
from lungseg.imaging.masks import signed_distance
from lungseg.imaging.metrics import jaccard, tumour_kept
from lungseg.progress import span
from training.lungs.cascade import train_cascade
from training.lungs.lesions import SITES

REAL_MASSES = ("lung1_001", "lung1_003", "interobs_05")
METHODS = ("threshold", "25 mm closing", "lungseg")
CLOSING_VOXELS = 10
FOLDS = 3


def outlines(image: sitk.Image, networks: Networks) -> dict[str, np.ndarray]:
    scan = presegment(image)
    bridged = np.zeros_like(scan.lungs)
    for side in scan.sides:
        grown = signed_distance(np.pad(scan.lungs == side, CLOSING_VOXELS)) <= CLOSING_VOXELS
        closing = (signed_distance(grown) < -CLOSING_VOXELS)[(slice(CLOSING_VOXELS, -CLOSING_VOXELS),) * 3]
        bridged[closing & (scan.lungs == 0) & ~scan.airways] = side
    drawing, masks = NativeDrawing(image, scan), []
    for dense in (np.zeros_like(bridged), bridged):
        masks.append(np.zeros(image.GetSize()[::-1], bool))
        for key, part in drawing.masks(scan.lungs, dense).items():
            masks[-1][part.box] |= part.voxels & key.endswith("lung")
    ours = segment_with(image, shipped_model(), networks, LungSettings(), span(None))
    return dict(zip(METHODS, [*masks, sitk.GetArrayFromImage(ours.labels) > 0], strict=True))


def row(title: str, values: dict[str, list[float]], style: str, summary=np.mean) -> None:
    print(f"| {title} | " + " | ".join(format(summary(values[method]), style) for method in METHODS) + " |", flush=True)


def real_masses(data: Path) -> None:
    kept, overlap = defaultdict(list), defaultdict(list)
    for name in REAL_MASSES:
        found = outlines(lungseg.read_image(data / "ct" / f"{name}_ct.nii.gz"), shipped_networks())
        tumour = sitk.GetArrayFromImage(sitk.ReadImage(data / "ct" / f"{name}_tumor.nii.gz")) == 1
        for method, mask in found.items():
            kept[method].append(tumour_kept(mask, tumour))
        row(f"Tumour kept, {name}", kept, ".1%", lambda values: values[-1])
        if (lungs_file := data / "ct" / f"{name}_lungs.nii.gz").exists():
            reference = tumour | (sitk.GetArrayFromImage(sitk.ReadImage(lungs_file)) > 0)
            for method, mask in found.items():
                overlap[method].append(jaccard(mask, reference))
            row(f"Jaccard against clinical lungs or tumour, {name}", overlap, ".3f", lambda values: values[-1])
    row("Tumour kept, mean of the real masses", kept, ".1%")
    row("Jaccard against clinical lungs or tumour, mean", overlap, ".3f")


def held_out_networks(data: build.TrainingData, cache: Path) -> list[Networks]:
    """Networks number ``f`` have not seen the scans whose number leaves ``f`` when divided by the folds."""
    folders = [cache / f"fold{fold}" for fold in range(FOLDS)]
    if not all(folder.exists() for folder in folders):
        examples = build.cascade_examples(data, *build.build_shape_model(data))
        for fold, folder in enumerate(folders):
            save_networks(folder, train_cascade([one for one in examples if one.donor % FOLDS != fold]), {})
    return [load_networks(folder) for folder in folders]


def lidc_scans(data: build.TrainingData, networks: list[Networks], masses_a_site: int) -> None:
    scores = defaultdict(lambda: defaultdict(list))
    for number, case in enumerate(data.scans):
        image, blind = lungseg.read_image(case.image), networks[number % FOLDS]
        voxel_ml = np.prod(image.GetSpacing()) / 1000
        clean = outlines(image, blind)
        lungs = clean["threshold"]
        for method, mask in clean.items():
            scores["added"][method].append(np.count_nonzero(mask & ~lungs) * voxel_ml)
        for site, painted, mass in painted_masses(image, lungs, masses_a_site, seed=number):
            for method, mask in outlines(painted, blind).items():
                scores[site][method].append(tumour_kept(mask, mass))
                scores["kept"][method].append(scores[site][method][-1])
                scores["spill"][method].append(np.count_nonzero(mask & ~lungs & ~mass) * voxel_ml)
                scores["new"][method].append(np.count_nonzero(mask & ~clean[method] & ~mass) * voxel_ml)
                scores["jaccard"][method].append(jaccard(mask, lungs | mass))
    row(f"Tumour kept, mean of {len(scores['kept'][METHODS[0]])} painted masses", scores["kept"], ".1%")
    for site in SITES:
        row(f"... at the {site}", scores[site], ".1%")
    row("... share of masses with under 80% kept", scores["kept"], ".1%", lambda kept: np.mean(np.less(kept, 0.8)))
    row("Spill with a painted mass, ml", scores["spill"], ".1f")
    row("... of which not added to the unpainted scan", scores["new"], ".1f")
    row("Lung Jaccard with a painted mass", scores["jaccard"], ".3f")
    row("Tissue added to scans without a mass, ml", scores["added"], ".1f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("build/held-out-networks"))
    parser.add_argument("--masses-a-site", type=int, default=4, help="on each scan; 0 scores the real masses alone")
    args = parser.parse_args()
    print("| Measure | " + " | ".join(METHODS) + " |\n|---|---|---|---|")
    real_masses(args.data)
    if args.masses_a_site:
        data = build.TrainingData.find(args.data)
        lidc_scans(data, held_out_networks(data, args.cache), args.masses_a_site)


if __name__ == "__main__":
    main()
