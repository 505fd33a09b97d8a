"""``lungseg measure``"""

import argparse
from pathlib import Path

import SimpleITK as sitk

from lungseg.cli.clinical import add_entry_options, entries_from
from lungseg.cli.console import Console
from lungseg.cli.job import add_job_arguments, add_label_option, run_job
from lungseg.cli.study import add_study_options, labels_from, study_from
from lungseg.errors import InputError
from lungseg.export.findings import Findings
from lungseg.export.study import study_findings
from lungseg.guidelines import NoduleFacts, Patient
from lungseg.progress import Progress
from lungseg.study.from_masks import add_masks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    text = "lungs, lobes or lesions: a label map, .seg.nrrd, DICOM SEG, RTSTRUCT or a folder with one file a structure"
    parser.add_argument("mask", metavar="MASK", type=Path, help=text)
    add_label_option(parser, "--label", "to measure")
    add_study_options(parser)
    add_entry_options(parser, NoduleFacts)
    add_entry_options(parser, Patient)


def run(args: argparse.Namespace, console: Console) -> None:
    facts, patient = entries_from(args, NoduleFacts).entered(), entries_from(args, Patient).entered()

    def analyse(image: sitk.Image, args: argparse.Namespace, progress: Progress) -> Findings:
        study = study_from(image, args)
        progress(0.3, "Measuring the mask")
        known = len(study.lesions)
        warnings = add_masks(study, labels_from(args.mask, args.label, image, args))
        if facts and len(added := study.lesions[known:]) != 1:
            raise InputError(f"Entries about a nodule need a mask of one lesion, and this one has {len(added)}.")
        if facts:
            study.enter_facts(study.lesions[-1].number, **facts)
        study.enter_patient(**patient)
        return study_findings(study, warnings=warnings)

    run_job(analyse, args, console)
