"""``lungseg nodules``"""

import argparse
import os
import re
from pathlib import Path

import SimpleITK as sitk

from lungseg.cli.console import Console
from lungseg.cli.job import add_job_arguments, run_job
from lungseg.cli.prior import add_prior_options, prior_from
from lungseg.cli.study import SavedNumbers, add_study_options, study_from
from lungseg.export.findings import Findings
from lungseg.export.study import study_findings
from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY, score_cutoff
from lungseg.nodules.result import METHODS
from lungseg.progress import Progress, span
from lungseg.study.parts import FOLLOW_UP, LESIONS, SEARCH

OUTPUTS = ("nodules.csv", "nodules.json", "nodules.seg.nrrd", "report.html")
UNREVIEWED = "These are unreviewed candidates, and some may be false. No guideline was applied to them."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, more=f". A folder gets {', '.join(OUTPUTS)}")
    add_study_options(parser)
    add_prior_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    score_cutoff(args.sensitivity)
    args.output = [path for word in args.output for path in _files(word)]
    run_job(analyse, args, console)


def _files(path: Path) -> list[Path]:
    """Return the files that one ``-o`` asks for. It is a folder if it is one already, or has no ending of letters."""
    is_folder = os.path.isdir(path) or not re.fullmatch(r"\.[a-zA-Z]{2,5}", path.suffix)
    return [path / name for name in OUTPUTS] if is_folder else [path]


def add_settings(parser: argparse.ArgumentParser) -> None:
    text = f"from 0 (the surest candidates) to 1 (all); the default, {DEFAULT_SENSITIVITY}, lists the likely ones"
    parser.add_argument("--sensitivity", type=float, default=DEFAULT_SENSITIVITY, metavar="N", help=text)
    text = "auto, or a paper's own pipeline, which uses no U-Net and finds far less"
    parser.add_argument("--method", choices=list(METHODS), default="auto", help=text)


def analyse(image: sitk.Image, args: argparse.Namespace, progress: Progress) -> Findings:
    study = study_from(image, args)
    prior, numbers = prior_from(args, study), SavedNumbers(study)
    own = span(progress, 0.0, 0.4 if prior else 1.0)
    study.outline_candidates(args.sensitivity, span(own, 0.0, 0.8), args.method)
    if args.method == "auto":  # The lobes rest on a U-Net.
        study.locate_lesions(span(own, 0.8))
    if prior:
        prior.compare(study, span(progress, 0.4), args.sensitivity)
        prior.match(study, numbers)
    return study_findings(
        study,
        parts=(LESIONS, SEARCH, FOLLOW_UP),
        warnings=[] if all(each.is_reviewed for each in study.lesions) else [UNREVIEWED],
        settings={"sensitivity": args.sensitivity, "score_cutoff": round(score_cutoff(args.sensitivity), 4)},
    )
