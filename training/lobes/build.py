"""Make the shipped model of the lobes: ``python -m training.lobes.build DATA``.

The atlas and the lobe masks give a first prior. With it, plain filters label the fissures of the training scans. A
network learns from those that were plainly seen, labels the scans again and learns once more. Its labels also join
the prior. No person has drawn a fissure in these scans.
"""

import argparse
import csv
import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import SimpleITK as sitk

import lungseg
from lungseg.ct.lobes.anatomy import FISSURE_SIDES, HORIZONTAL, RIGHT_OBLIQUE
from lungseg.ct.lobes.fissure import Fissure
from lungseg.ct.lobes.model import SHIPPED_NAME, FissurePrior, LobeModel
from lungseg.ct.lobes.network import INPUT_NAMES, network_evidence
from lungseg.ct.lobes.prompt import LobePrompt
from lungseg.ct.lobes.segment import EvidenceFor, lobes_with
from lungseg.ct.lobes.slab import LungBox
from lungseg.ct.mask_fit import fit_to_mask
from lungseg.ct.model import shipped_model
from lungseg.ct.result import LungResult
from lungseg.imaging.anatomy import SIDES
from lungseg.learning.unet import UNet
from lungseg.modelfile import SHIPPED
from training.lobes.examples import Labelled, thickened
from training.lobes.network import LAYERS, train_network
from training.lobes.priors import Case, atlas_cases, learn_prior, mask_case, plane_through, scan_case
from training.lobes.teacher import filtered_evidence, sharpened
from training.unet import initial_unet

Scans = Mapping[str, tuple[sitk.Image, LungResult]]
Labels = Mapping[str, Mapping[str, Fissure]]
Value = TypeVar("Value")

_FIRST_STEPS, _SECOND_STEPS = 800, 2800
_SEEN_BY_FILTERS, _SEEN_BY_NETWORK = 0.42, 0.65  # The network sees more, so more is asked of it.
_LABELLED_FROM = 4.0
_THICKER_SLICES_MM = (2.5, 5.0, 7.0)  # Labels from thin slices then teach these too.
# On sagittal overlays, the filters' surfaces in this distorted lung do not follow its fissures.
_MISLABELLED = {("LIDC-IDRI-0003", RIGHT_OBLIQUE)}
_SCAN_WEIGHT = 5.0
"""A scan counts as so many patients of the atlas, whose points are sparse and lie in another's lungs."""
LICENCES = {
    "Chest Imaging Platform lobe atlas, Brigham and Women's Hospital (modified)": "see lobes-LICENSE.txt",
    "TotalSegmentator (Wasserthal et al. 2023)": "CC BY 4.0",
    "LIDC-IDRI, QIN LUNG CT, Anti-PD-1_Lung, LCTSC and LungCT-Diagnosis (TCIA)": "CC BY 3.0",
    "Pancreatic-CT-CBCT-SEG (TCIA)": "CC BY 4.0",
}


def training_scans(data: Path) -> Iterator[Path]:
    yield from sorted((data / "ct").glob("LIDC-*_ct.nii.gz"))
    with (data / "ct2" / "index.csv").open(newline="") as file:
        yield from (data / "ct2" / f"{row['id']}_ct.nii.gz" for row in csv.DictReader(file) if row["use"] == "train")


def learn_priors(drawn: list[Case], labelled: list[Case]) -> dict[str, FissurePrior]:
    priors = {}
    for name in FISSURE_SIDES:
        own = [case[name] for case in labelled if name in case]
        weights = [1.0] * len(drawn) + [_SCAN_WEIGHT] * len(own)
        priors[name] = learn_prior(plane_through(drawn, name), [case[name] for case in drawn] + own, weights)
    return priors


def label(scans: Scans, model: LobeModel, evidence_for: EvidenceFor, least_seen: float) -> Labels:
    """Return the fissures that were plainly seen. A horizontal one counts only if its oblique one does."""
    labels = {}
    for scan, (image, lungs) in scans.items():
        found = lobes_with(image, lungs, LobePrompt(), replace(model, seen_from=_LABELLED_FROM), evidence_for).fissures
        kept = {name: e for name, e in found.items() if e.seen_share > least_seen and (scan, name) not in _MISLABELLED}
        labels[scan] = {name: each for name, each in kept.items() if name != HORIZONTAL or RIGHT_OBLIQUE in kept}
    print(f"{sum(map(len, labels.values()))} fissures of {len(scans)} scans are labelled.", flush=True)
    return labels


def learn_network(scans: Scans, labels: Labels, model: LobeModel, steps: int, start: UNet | None = None) -> UNet:
    cases = []
    for scan, fissures in labels.items():
        lungs = {}
        for side in SIDES:
            box = LungBox.of(*scans[scan], side)
            lungs[side] = [box, *(thickened(box, mm) for mm in _THICKER_SLICES_MM if mm > 1.4 * box.grid.spacing_mm[0])]
        cases += [Labelled(lungs[FISSURE_SIDES[n]], e, model.priors[n], n == HORIZONTAL) for n, e in fissures.items()]
    return train_network(cases, steps, start, seed=steps)


def build(data: Path, work: Path | None) -> LobeModel:
    def kept(name: str, make: Callable[[], Value]) -> Value:
        if work is None:
            return make()
        if not (path := work / f"{name}.pickle").exists():
            work.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    images = {path.name.removesuffix("_ct.nii.gz"): lungseg.read_image(path) for path in training_scans(data)}
    lungs = kept("lungs", lambda: {n: replace(lungseg.segment_lungs(e), corrector=None) for n, e in images.items()})
    scans, masks = {name: (images[name], lungs[name]) for name in images}, sorted((data / "lobes").glob("ts_*.nii.gz"))
    drawn = atlas_cases(data / "lobes") + [mask_case(sitk.ReadImage(path)) for path in masks]
    model = LobeModel(shipped_model().shapes.mean, learn_priors(drawn, []), initial_unet(INPUT_NAMES, LAYERS), {})

    first = kept("first labels", lambda: label(scans, model, lambda _: filtered_evidence, _SEEN_BY_FILTERS))
    student = kept("first network", lambda: learn_network(scans, first, model, _FIRST_STEPS))

    def evidence_for(name: str) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        return partial(sharpened, partial(network_evidence, student, name == HORIZONTAL))

    second = kept("second labels", lambda: label(scans, model, evidence_for, _SEEN_BY_NETWORK))
    network = kept("second network", lambda: learn_network(scans, second, model, _SECOND_STEPS, student))
    labelled = [scan_case(fissures, fit_to_mask(lungs[scan])) for scan, fissures in second.items()]
    provenance = {
        "command": "python -m training.lobes.build DATA",
        "cases": [f"{len(drawn) - len(masks)} patients of the atlas", *(p.name.split(".")[0] for p in masks), *scans],
        "labels": "The fissures of the scans are model-labelled.",
        "licences": LICENCES,
    }
    return LobeModel(model.landmarks, learn_priors(drawn, labelled), network, provenance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED, help="the folder for the model")
    parser.add_argument("--work", type=Path, help="a folder that keeps each finished step, so that a run can go on")
    args = parser.parse_args()
    build(args.data, args.work).save(args.output / f"{SHIPPED_NAME}.npz")


if __name__ == "__main__":
    main()
