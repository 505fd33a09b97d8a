"""``python -m training.nodules.build DATA``: rebuild the shipped nodule models from LIDC-IDRI material."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from lungseg.errors import InputError
from lungseg.modelfile import SHIPPED
from lungseg.nodules.detection.evidence import FUSION_FILE
from lungseg.nodules.detection.papers.pipeline import PAPERS_FILE
from lungseg.nodules.detection.screen import DETECTOR_FILE, DETECTOR_NAME
from lungseg.nodules.model import OUTLINE_FILE, SUSPICION_FILE, TEXTURE_FILE, OutlineModel
from lungseg.nodules.spiculation import SPICULATION_FILE
from lungseg.progress import Progress
from training.detection.data import marked_files, read_donors, read_marked
from training.detection.examples import Examples, gather_examples
from training.detection.fit import fit_detector
from training.detection.fusion import fit_fusion, gather_rows
from training.detection.papers import fit_paper_classifiers, paper_examples
from training.nodules.data import CREDIT, is_held_out, read_cases
from training.nodules.hosts import host_files
from training.nodules.mass import train_mass_network
from training.nodules.outline import add_outline_options, train_outline_model
from training.nodules.rated import Outlined, own_outlines
from training.nodules.spiculation import train_spiculation_model
from training.nodules.suspicion import rated_lesions, train_suspicion_model
from training.nodules.texture import generated_readings, real_readings, train_texture_model

COMMAND = "python -m training.nodules.build DATA"


_PAPER_SCANS = 8


def provenance(data: Path, part: str) -> dict[str, object]:
    patients = {path.name.split("_")[0] for kind in ("patches", "cubes") for path in data.glob(f"{kind}/*_ct.nii.gz")}
    patients |= {file.patient for file in host_files(data) if file.may_train}
    cases = sorted(each for each in patients if part != "papers" or not is_held_out(each))
    return {"cases": cases, "licences": CREDIT, "command": f"{COMMAND} --only {part}"}


def _save_outline(data: Path, folder: Path, model: OutlineModel) -> None:
    model.save(folder / OUTLINE_FILE, provenance(data, "outline"))


def _outline_model(folder: Path) -> OutlineModel:
    """Return the outline model in ``folder``, or the shipped one if there is none."""
    return OutlineModel.load((folder if (folder / OUTLINE_FILE).is_file() else SHIPPED) / OUTLINE_FILE)


@cache
def _outlined(data: Path, folder: Path) -> list[Outlined]:
    return list(own_outlines(read_cases(data, "patches"), _outline_model(folder).held_out()))


def build_texture(data: Path, folder: Path, progress: Progress) -> None:
    progress(0.0, "Outlining the rated nodules")
    readings = [*real_readings(_outlined(data, folder)), *generated_readings(data)]
    train_texture_model(readings).save(folder / TEXTURE_FILE, provenance(data, "texture"))


def build_suspicion(data: Path, folder: Path, progress: Progress) -> None:
    progress(0.0, "Outlining the rated nodules")
    rated = list(rated_lesions(_outlined(data, folder)))
    progress(0.9, "Training the suspicion network")
    train_suspicion_model(rated).save(folder / SUSPICION_FILE, provenance(data, "suspicion"))


def build_papers(data: Path, folder: Path, progress: Progress) -> None:
    progress(0.0, "Classifying scans as the papers do")
    donors, rng = [each for each in read_donors(data) if not is_held_out(each.patient)], np.random.default_rng(0)
    files = [file for file in marked_files(data) if not is_held_out(file.patient)][:_PAPER_SCANS]
    scans = [paper_examples(read_marked(file), donors, rng) for file in files]
    fit_paper_classifiers(scans).save(folder / PAPERS_FILE, provenance(data, "papers"))


def build_spiculation(data: Path, folder: Path, progress: Progress) -> None:
    progress(0.0, "Measuring the rated nodules' margins")
    model = train_spiculation_model(read_cases(data, "patches"))
    model.save(folder / SPICULATION_FILE, provenance(data, "spiculation"))


def build_detector(data: Path, folder: Path, progress: Progress) -> None:
    parts = gather_examples(data, read_donors(data), progress)
    progress(0.9, "Training the support vector machine")
    record = provenance(data, "detector") | {"name": DETECTOR_NAME}
    fit_detector(Examples.joined([part for _, part in parts]), record).save(folder / DETECTOR_FILE)


def build_fusion(data: Path, folder: Path, progress: Progress) -> None:
    rows = gather_rows(data, _outline_model(folder), progress)
    fit_fusion(rows).save(folder / FUSION_FILE, provenance(data, "fusion"))


PARTS: dict[str, Callable[[Path, Path, Progress], None]] = {
    "texture": build_texture,
    "suspicion": build_suspicion,
    "spiculation": build_spiculation,
    "detector": build_detector,
    "fusion": build_fusion,
    "papers": build_papers,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog=COMMAND.removesuffix(" DATA"), description="Rebuild the nodule models.")
    parser.add_argument("data", metavar="DATA", type=Path, help="the folder that holds patches/, cubes/, ct/ and ct2/")
    parser.add_argument(
        "--only", choices=["outline", "mass", *PARTS], action="append", help="one model; repeat for more"
    )
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, default=SHIPPED, help="default: the shipped ones")
    add_outline_options(parser)
    args = parser.parse_args(argv)
    steps: set[str] = set()

    def progress(_: float, step: str) -> None:
        if step not in steps:
            steps.add(step)
            print(step, flush=True)

    try:
        args.output.mkdir(parents=True, exist_ok=True)
        if not args.only or "outline" in args.only:
            train_outline_model(args.data, args, partial(_save_outline, args.data, args.output), progress)
        if not args.only or "mass" in args.only:
            model, save = _outline_model(args.output), partial(_save_outline, args.data, args.output)
            train_mass_network(args.data, args, model, save, progress)
        for name in (name for name in PARTS if name in (args.only or PARTS)):
            PARTS[name](args.data, args.output, progress)
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
