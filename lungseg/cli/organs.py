"""``lungseg anatomy``, ``lungseg airways`` and ``lungseg vessels``, each of which segments one part of a study."""

import argparse

import SimpleITK as sitk

from lungseg.cli.console import Console
from lungseg.cli.job import add_job_arguments, run_job
from lungseg.cli.study import add_study_options, study_from
from lungseg.export.findings import Findings
from lungseg.export.study import study_findings
from lungseg.progress import Progress, span
from lungseg.study.parts import AIRWAYS, ANATOMY, LOBES, VESSELS

_PARTS = {"anatomy": ANATOMY, "airways": AIRWAYS, "vessels": VESSELS}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    add_study_options(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    run_job(analyse, args, console)


def analyse(image: sitk.Image, args: argparse.Namespace, progress: Progress) -> Findings:
    study, part = study_from(image, args), _PARTS[args.command]
    study.ensure(part, span(progress, 0.0, 0.7 if part is VESSELS else 1.0))
    if part is VESSELS:  # Their volume is given for each lobe.
        study.attempt(LOBES, span(progress, 0.7))
    return study_findings(study, parts=[part])
