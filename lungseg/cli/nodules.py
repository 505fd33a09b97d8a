"""``lungseg nodules``"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from lungseg.cli.console import Console
from lungseg.cli.job import run_job
from lungseg.cli.study import add_study_options, study_from
from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY, score_cutoff
from lungseg.progress import Progress

if TYPE_CHECKING:
    import SimpleITK as sitk

    from lungseg.export.findings import Findings

OUTPUTS = ("nodules.csv", "nodules.json", "nodules.seg.nrrd", "report.html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="CT", type=Path, help="an image file or a DICOM folder")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, help=f"the folder for {', '.join(OUTPUTS)}")
    parser.add_argument("--series", metavar="N", help="the number or UID of the series, if a DICOM folder has several")
    add_study_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    score_cutoff(args.sensitivity)
    args.output = [args.output / name for name in OUTPUTS] if args.output else []
    run_job(analyse, args, console)


def add_settings(parser: argparse.ArgumentParser) -> None:
    text = f"from 0 (only the surest candidates) to 1 (all of them); default {DEFAULT_SENSITIVITY}"
    parser.add_argument("--sensitivity", type=float, default=DEFAULT_SENSITIVITY, metavar="N", help=text)


def analyse(image: "sitk.Image", args: argparse.Namespace, progress: Progress) -> "Findings":
    from lungseg.export.study import candidate_findings

    study = study_from(image, args)
    study.outline_candidates(args.sensitivity, progress)
    return candidate_findings(study, args.sensitivity)
