"""Rebuilding the shipped CT models: ``python -m training.lungs.build DATA``.

DATA holds ``shapes/`` (lung masks and their ``index.csv``) and the scans of ``ct/``, ``ct2/`` and ``cubes/``; see
docs/models.md.
"""

import argparse
import csv
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lungseg.ct.cases import lungs_of_mask
from lungseg.ct.correspondence import LungTemplate, average_template, register_lungs
from lungseg.ct.learn import joint_mesh, learn_model, learn_profiles
from lungseg.ct.model import SHIPPED_NAME, LungModel
from lungseg.ct.network import NETWORK_FILE, load_network, save_network, shipped_network
from lungseg.ct.scale import WORKING_SPACING_MM
from lungseg.ct.train import Example, measure_cases
from lungseg.imaging.anatomy import SIDES
from lungseg.imaging.cases import TrainingCase
from lungseg.imaging.read import read_image
from lungseg.learning.unet import UNet
from lungseg.modelfile import SHIPPED
from lungseg.shape.procrustes import generalised_procrustes
from lungseg.shape.training import TrainingSettings
from training.feed import Feed, mapped
from training.lungs.examples import draw_example
from training.lungs.network import fine_tune
from training.painting.donors import phantom_donor, read_donor
from training.painting.shapes import tumour_shapes
from training.scans import training_scans

_PHANTOM_DONORS = 2
_SPARE_SECONDS = 12  # They leave time to write the last checkpoint.
_SCANS = dict.fromkeys(("LIDC-IDRI", "QIN LUNG CT", "Anti-PD-1_Lung", "LCTSC", "LungCT-Diagnosis"), "CC BY 3.0") | {
    "Pancreatic-CT-CBCT-SEG": "CC BY 4.0"
}
_SOURCES = {
    "command": "python -m training.lungs.build DATA",
    "licences": [
        "Shapes: AIMI annotations (BAMF Health) of TCIA collections, from an MIT-licensed repository",
        "Shapes: Learn2Reg LungCT, CC BY 4.0",
        "Scans: LIDC-IDRI (Armato et al. 2011), CC BY 3.0",
    ],
}


@dataclass(frozen=True)
class TrainingData:
    shapes: list[TrainingCase]
    scans: list[TrainingCase]

    @classmethod
    def find(cls, folder: Path) -> "TrainingData":
        """Return the masks that are whole and typical, and the LIDC scans."""
        with (folder / "shapes" / "index.csv").open(encoding="utf-8", newline="") as file:
            names = [row["id"] for row in csv.DictReader(file) if row["cut_off"] == row["atypical"] == "0"]
        scans = sorted((folder / "ct").glob("LIDC-*_ct.nii.gz"))
        return cls(
            [TrainingCase(name, mask=folder / "shapes" / f"{name}_lungs.nii.gz") for name in names],
            [TrainingCase(path.name.removesuffix("_ct.nii.gz"), image=path) for path in scans],
        )


def first_templates(cases: Sequence[TrainingCase]) -> list[LungTemplate]:
    """Return the surface of the average mask, twice moved to the mean of its own registrations."""
    lungs = [lungs_of_mask(read_image(str(case.mask))) for case in cases]
    templates = [average_template([labels == side for labels, _ in lungs], WORKING_SPACING_MM) for side in SIDES]
    for _ in range(2):
        mean = generalised_procrustes(np.stack([register_lungs(templates, *case) for case in lungs])).mean(axis=0)
        parts = np.split(mean, [len(templates[0].vertices)])
        templates = [LungTemplate(part, template.mesh) for part, template in zip(parts, templates, strict=True)]
    return templates


def measured(cases: Sequence[TrainingCase], templates: list[LungTemplate]) -> list[Example]:
    return [outcome for outcome in measure_cases(cases, templates) if isinstance(outcome, Example)]


def build_shape_model(data: TrainingData) -> LungModel:
    templates = first_templates(data.shapes[::10])
    shapes, scans = measured(data.shapes, templates), measured(data.scans, templates)
    grey = np.stack([scan.profiles for scan in scans if scan.profiles is not None])
    provenance = {"cases": [shape.name for shape in shapes], "scans": [scan.name for scan in scans], **_SOURCES}
    landmarks = np.stack([shape.landmarks for shape in shapes])
    profiles = learn_profiles(grey, joint_mesh(templates))
    return learn_model(landmarks, templates, profiles, TrainingSettings(), provenance)


def build_network(data: Path, start: UNet, end: float, workers: int, path: Path) -> None:
    """Train ``start`` further until the monotonic clock shows ``end``. The file is rewritten at every checkpoint."""
    scans, teacher = training_scans(data), shipped_network()
    donors = mapped(lambda scan: read_donor(scan, teacher), scans, workers) + [phantom_donor()] * _PHANTOM_DONORS
    shapes = tumour_shapes(data / "cubes")
    print(f"{len(donors)} donors and {len(shapes)} shapes of tumours", flush=True)
    with Feed(partial(draw_example, donors, shapes), workers, seed=time.time_ns()) as feed:
        for checkpoint in fine_tune(start, feed, seconds=end - time.monotonic() - _SPARE_SECONDS):
            save_network(path, checkpoint.network, network_provenance(scans, checkpoint.steps))


def network_provenance(scans: Sequence[Path], steps: int) -> dict[str, object]:
    return {
        "cases": [scan.name.removesuffix("_ct.nii.gz") for scan in scans],
        "command": "python -m training.lungs.build DATA --only network",
        "steps of the last run": steps,
        "labels": "Model-labelled lungs, the collections' outlines of lesions, and painted disease",
        "start": "A trial network that had learned from 135,000 generated crops of the same scans",
        "licences": [f"{collection} (The Cancer Imaging Archive), {licence}" for collection, licence in _SCANS.items()],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED, help="folder (default: the shipped models)")
    parser.add_argument("--only", choices=("shapes", "network"), help="one of the two models")
    parser.add_argument("--seconds", type=float, default=500, help="for the network; allow hours without a GPU")
    parser.add_argument("--workers", type=int, default=8, help="processes that paint chests")
    parser.add_argument("--start", type=Path, default=SHIPPED / NETWORK_FILE, help="the network to go on from")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    if args.only != "network":
        data = TrainingData.find(args.data)
        print(f"Training the shape model on {len(data.shapes)} masks", flush=True)
        build_shape_model(data).save(args.output / f"{SHIPPED_NAME}.npz")
    if args.only != "shapes":
        end = time.monotonic() + args.seconds
        build_network(args.data, load_network(args.start), end, args.workers, args.output / NETWORK_FILE)


if __name__ == "__main__":
    main()
