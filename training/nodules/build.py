"""``python -m training.nodules.build DATA``: rebuild the shipped nodule models from LIDC-IDRI material."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from lungseg.errors import InputError
from lungseg.modelfile import SHIPPED
from lungseg.nodules.detection.model import DETECTOR_FILE, DETECTOR_NAME
from lungseg.nodules.model import OUTLINE_FILE, SUSPICION_FILE, OutlineModel
from lungseg.nodules.spiculation import SPICULATION_FILE
from lungseg.progress import Progress
from training.detection.data import read_donors
from training.detection.examples import Examples, gather_examples
from training.detection.fit import fit_detector
from training.nodules.data import CREDIT, read_cases
from training.nodules.outline import Effort, train_outline_model
from training.nodules.spiculation import train_spiculation_model
from training.nodules.suspicion import rated_lesions, train_suspicion_model

COMMAND = "python -m training.nodules.build DATA"


def provenance(data: Path, part: str) -> dict[str, object]:
    patients = sorted({path.name.split("_")[0] for path in data.glob("*/LIDC-*_ct.nii.gz")})
    return {"cases": patients, "licences": CREDIT, "command": f"{COMMAND} --only {part}"}


def build_outline(data: Path, folder: Path, progress: Progress) -> None:
    train_outline_model(data, Effort(), progress).save(folder / OUTLINE_FILE, provenance(data, "outline"))


def build_suspicion(data: Path, folder: Path, progress: Progress) -> None:
    """Uses the outline model in ``folder``, or the shipped one if there is none."""
    outlines = OutlineModel.load((folder if (folder / OUTLINE_FILE).is_file() else SHIPPED) / OUTLINE_FILE)
    progress(0.0, "Outlining the rated nodules")
    rated = list(rated_lesions(read_cases(data, "patches"), outlines))
    progress(0.9, "Training the suspicion network")
    train_suspicion_model(rated).save(folder / SUSPICION_FILE, provenance(data, "suspicion"))


def build_spiculation(data: Path, folder: Path, progress: Progress) -> None:
    progress(0.0, "Measuring the rated nodules' margins")
    model = train_spiculation_model(read_cases(data, "patches"))
    model.save(folder / SPICULATION_FILE, provenance(data, "spiculation"))


def build_detector(data: Path, folder: Path, progress: Progress) -> None:
    parts = gather_examples(data, read_donors(data), progress)
    progress(0.9, "Training the support vector machine")
    record = provenance(data, "detector") | {"name": DETECTOR_NAME}
    fit_detector(Examples.joined([part for _, part in parts]), record).save(folder / DETECTOR_FILE)


PARTS: dict[str, Callable[[Path, Path, Progress], None]] = {
    "outline": build_outline,
    "suspicion": build_suspicion,
    "spiculation": build_spiculation,
    "detector": build_detector,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog=COMMAND.removesuffix(" DATA"), description="Rebuild the nodule models.")
    parser.add_argument("data", metavar="DATA", type=Path, help="the folder that holds patches/, cubes/ and ct/")
    parser.add_argument("--only", choices=list(PARTS), action="append", help="one model; repeat for more")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, default=SHIPPED, help="default: the shipped ones")
    args = parser.parse_args(argv)
    steps: set[str] = set()

    def progress(_: float, step: str) -> None:
        if step not in steps:
            steps.add(step)
            print(step, flush=True)

    try:
        args.output.mkdir(parents=True, exist_ok=True)
        for name in (name for name in PARTS if name in (args.only or PARTS)):
            PARTS[name](args.data, args.output, progress)
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
