"""``lungseg lungs``"""

import argparse
from pathlib import Path

import SimpleITK as sitk

from lungseg.cli.console import Console
from lungseg.cli.job import add_job_arguments, run_job
from lungseg.cli.lobes import add_part_options, choose_for_lobes, has_lobe_options, thresholds_from
from lungseg.ct.settings import THRESHOLDS, LungSettings
from lungseg.export.findings import Findings
from lungseg.export.study import study_findings
from lungseg.progress import Progress, span
from lungseg.study.parts import ANATOMY
from lungseg.study.study import Study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    add_settings(parser)
    text = "leave out a piece of recovered tissue; may be repeated"
    parser.add_argument("--drop-piece", metavar="N", type=int, action="append", help=text)


def run(args: argparse.Namespace, console: Console) -> None:
    run_job(analyse, args, console)


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="FILE", type=Path, help="a shape model from train-ct, not the shipped one")
    parser.add_argument(
        "--threshold", choices=THRESHOLDS, default=LungSettings.threshold, help="how air is told from tissue"
    )
    parser.add_argument("--median-filter", action="store_true", help="filter noise before thresholding")
    parser.add_argument("--threshold-only", action="store_true", help="fit no shape model; tumours are left out")
    parser.add_argument("--no-network", action="store_true", help="use the paper's method, the shape model alone")
    parser.add_argument(
        "--lobes", action="store_true", help="add the lobes and lung density; a label map holds the lobes"
    )
    add_part_options(parser)


def analyse(image: sitk.Image, args: argparse.Namespace, progress: Progress) -> Findings:
    study = Study(image)
    settings = LungSettings(args.threshold, args.median_filter, not args.threshold_only, not args.no_network)
    wants_lobes = args.lobes or has_lobe_options(args)
    thresholds_from(args)  # This refuses bad thresholds before the work.
    share = 1 / (1 + wants_lobes + args.anatomy)
    study.segment_lungs(args.model, settings=settings, progress=span(progress, 0.0, share))
    if dropped := getattr(args, "drop_piece", None):  # A batch has no such option.
        study.correct_lungs(dropped=dropped)
    if wants_lobes:
        choose_for_lobes(study, args)
        study.complete(search=False, progress=span(progress, share, 2 * share))
    if args.anatomy:
        study.attempt(ANATOMY, span(progress, 1 - share))
    return study_findings(study, label_lobes=True)
