"""Rebuilding the shipped CT models: ``python -m training.lungs.build DATA``.

DATA holds ``shapes/`` (lung masks and their ``index.csv``) and ``ct/LIDC-*_ct.nii.gz``, each with its ``_nodules``.
"""

import argparse
import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungseg.ct.cases import lungs_of_mask
from lungseg.ct.correspondence import LungTemplate, average_template, register_lungs
from lungseg.ct.learn import joint_mesh, learn_model, learn_profiles
from lungseg.ct.model import SHIPPED_NAME, LungModel
from lungseg.ct.recovery.cascade import save_networks
from lungseg.ct.scale import WORKING_SPACING_MM
from lungseg.ct.train import Example, measure_cases
from lungseg.imaging.anatomy import SIDES
from lungseg.imaging.cases import TrainingCase
from lungseg.imaging.read import read_image
from lungseg.modelfile import SHIPPED
from lungseg.shape.procrustes import generalised_procrustes
from lungseg.shape.training import TrainingSettings
from lungseg.threads import side_by_side
from training.lungs.cascade import train_cascade
from training.lungs.chests import Donor
from training.lungs.examples import PaintedScan, painted_scans

_FOLDS = 4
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
        """The masks that are whole and typical, and the LIDC scans."""
        with (folder / "shapes" / "index.csv").open(encoding="utf-8", newline="") as file:
            names = [row["id"] for row in csv.DictReader(file) if row["cut_off"] == row["atypical"] == "0"]
        scans = sorted((folder / "ct").glob("LIDC-*_ct.nii.gz"))
        return cls(
            [TrainingCase(name, mask=folder / "shapes" / f"{name}_lungs.nii.gz") for name in names],
            [TrainingCase(path.name.removesuffix("_ct.nii.gz"), image=path) for path in scans],
        )


def first_templates(cases: Sequence[TrainingCase]) -> list[LungTemplate]:
    """The surface of the average mask, twice moved to the mean of its own registrations."""
    lungs = [lungs_of_mask(read_image(str(case.mask))) for case in cases]
    templates = [average_template([labels == side for labels, _ in lungs], WORKING_SPACING_MM) for side in SIDES]
    for _ in range(2):
        mean = generalised_procrustes(np.stack([register_lungs(templates, *case) for case in lungs])).mean(axis=0)
        parts = np.split(mean, [len(templates[0].vertices)])
        templates = [LungTemplate(part, template.mesh) for part, template in zip(parts, templates, strict=True)]
    return templates


def measured(cases: Sequence[TrainingCase], templates: list[LungTemplate]) -> list[Example]:
    return [outcome for outcome in measure_cases(cases, templates) if isinstance(outcome, Example)]


def build_shape_model(data: TrainingData) -> tuple[LungModel, np.ndarray]:
    """The model, and the landmarks of its training shapes."""
    templates = first_templates(data.shapes[::10])
    shapes, scans = measured(data.shapes, templates), measured(data.scans, templates)
    grey = np.stack([scan.profiles for scan in scans if scan.profiles is not None])
    provenance = {"cases": [shape.name for shape in shapes], "scans": [scan.name for scan in scans], **_SOURCES}
    landmarks = np.stack([shape.landmarks for shape in shapes])
    profiles = learn_profiles(grey, joint_mesh(templates))
    return learn_model(landmarks, templates, profiles, TrainingSettings(), provenance), landmarks


def cascade_examples(data: TrainingData, model: LungModel, landmarks: np.ndarray) -> list[PaintedScan]:
    """Painted chests for every shape, each fitted by a model that has not seen that shape."""
    files = [(str(case.image), str(case.image).replace("_ct.nii", "_nodules.nii")) for case in data.scans]
    donors = [Donor.of(read_image(scan), read_image(marked), model.templates) for scan, marked in files]

    def painted(fold: int) -> list[PaintedScan]:
        held_out = np.arange(len(landmarks)) % _FOLDS == fold
        blind = learn_model(landmarks[~held_out], model.templates, model.profiles, TrainingSettings(), {})
        return list(painted_scans(donors, landmarks[held_out], blind, np.random.default_rng(fold)))

    return [example for examples in side_by_side(painted, range(_FOLDS)) for example in examples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED, help="folder (default: the shipped models)")
    args = parser.parse_args()
    data = TrainingData.find(args.data)
    print(f"Training the shape model on {len(data.shapes)} masks", flush=True)
    model, landmarks = build_shape_model(data)
    model.save(args.output / f"{SHIPPED_NAME}.npz")
    print("Painting training chests", flush=True)
    networks = train_cascade(cascade_examples(data, model, landmarks), lambda _, step: print(step, flush=True))
    save_networks(args.output, networks, model.provenance)


if __name__ == "__main__":
    main()
