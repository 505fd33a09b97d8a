"""``lungseg xray``"""

import argparse
from pathlib import Path

import SimpleITK as sitk

from lungseg.cli.console import Console
from lungseg.cli.job import add_job_arguments, run_job
from lungseg.export.findings import Findings
from lungseg.export.xray import xray_findings
from lungseg.progress import Progress
from lungseg.xray.segment import segment_xray
from lungseg.xray.settings import GROUPS, OTHER, ROUTES, SCORES, STARTS, XraySettings

_GROUP_WORDS = {group.replace(" ", "-"): group for group in (*GROUPS, OTHER)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, "IMAGE")
    add_settings(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    run_job(analyse, args, console)


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="FILE", type=Path, help="a model from train-xray, not the shipped one")
    parser.add_argument("--group", choices=_GROUP_WORDS, help="fit this group's model")
    for option, choices, purpose in (
        ("grouping", ROUTES, "how a group's model is chosen"),
        ("start", STARTS, "where the search starts"),
        ("score", SCORES, "what finds the border"),
    ):
        default = getattr(XraySettings, option)
        parser.add_argument(f"--{option}", choices=choices, default=default, help=f"{purpose} (default: {default})")
    parser.add_argument("--iterations", metavar="N", type=int, help="steps of the search (default: by the score)")
    parser.add_argument("--no-refine", action="store_true", help="keep the shape model's own outline")


def analyse(image: sitk.Image, args: argparse.Namespace, progress: Progress) -> Findings:
    group = _GROUP_WORDS.get(args.group)
    settings = XraySettings(args.grouping, group, args.start, args.score, args.iterations, refine=not args.no_refine)
    return xray_findings(image, segment_xray(image, args.model, settings=settings, progress=progress), settings)
