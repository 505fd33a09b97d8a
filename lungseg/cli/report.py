"""``lungseg report``"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from lungseg.cli.clinical import add_entry_options, entries_from
from lungseg.cli.console import Console
from lungseg.cli.job import ANALYSING, POINT, add_job_arguments, deliver, in_lps, read_input
from lungseg.cli.lobes import add_part_options, choose_for_lobes, thresholds_from
from lungseg.cli.nodules import add_settings as add_search_settings
from lungseg.cli.planning import Planning, add_planning_options
from lungseg.cli.prior import add_prior_options, prior_from
from lungseg.cli.staging import add_staging_options, stage
from lungseg.cli.study import SavedNumbers, add_study_options, labels_from, study_from
from lungseg.errors import InputError
from lungseg.export.acquisition import check_identity
from lungseg.export.findings import Findings
from lungseg.export.narrative import narrate
from lungseg.export.report_text import report_text
from lungseg.export.save import CURVES, RTSTRUCT, SURGERY_SHEET, ending_of
from lungseg.export.study import study_findings
from lungseg.guidelines import NoduleFacts, Patient
from lungseg.guidelines.resection import LungFunction
from lungseg.imaging.grid import Point
from lungseg.nodules.detection.result import score_cutoff
from lungseg.progress import Progress, span
from lungseg.study.from_masks import own_segments_of
from lungseg.study.parts import AIRWAYS, VESSELS
from lungseg.study.state import Prompt
from lungseg.study.study import Study
from lungseg.threads import one_blas_thread

ALL = "all"


@dataclass
class _Subject:
    """A lesion that the command line names by a point or a number, with the entries that follow it."""

    point_lps: Point | None = None
    number: int | None = None
    facts: NoduleFacts | None = None


class _NextSubject(argparse.Action):
    def __call__(self, _parser: object, args: argparse.Namespace, value: Any, option: str | None = None) -> None:
        if args.subjects:
            args.subjects[-1].facts = entries_from(args, NoduleFacts)
            vars(args).update(dict.fromkeys(NoduleFacts.questions().keys() - {"days_since"}))
        subject = _Subject(number=value) if option == "--lesion" else _Subject(in_lps(value, str(option)[2:]))
        args.subjects = [*args.subjects, subject]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    add_study_options(parser)
    add_prior_options(parser, interval=False)
    parser.add_argument(
        "--structures", metavar="MASK", type=Path, action="append", default=[], help="your own segments, to export too"
    )
    add_planning_options(parser)
    add_entry_options(parser, LungFunction)
    signing = parser.add_argument_group("for the report")
    signing.add_argument("--reader", metavar="NAME", help="who reads the scan")
    signing.add_argument("--comment", metavar="TEXT", help="the reader's comment")
    signing.add_argument("--identify", action="store_true", help="name the patient, from the DICOM headers")
    review = parser.add_argument_group("review (entries about a nodule follow its --ras, --lps or --lesion)")
    for space in ("ras", "lps"):
        text = f"a point in a lesion, in {space.upper()} millimetres; repeat for more"
        review.add_argument(f"--{space}", **POINT, action=_NextSubject, dest="subjects", help=text)
    text = "a lesion by the number in its name, which accepts it; repeat for more"
    review.add_argument("--lesion", type=int, metavar="N", action=_NextSubject, dest="subjects", help=text)
    for verb in ("accept", "reject"):
        text = f"{verb} the candidates with these numbers, or 'all' the others"
        review.add_argument(f"--{verb}", nargs="+", action="extend", type=_number, default=[], metavar="N", help=text)
    parser.set_defaults(subjects=[])
    add_entry_options(parser, NoduleFacts)
    add_staging_options(parser)
    add_settings(parser)


def add_settings(parser: argparse.ArgumentParser) -> None:
    add_search_settings(parser)
    parser.add_argument("--no-search", action="store_true", help="look for no lesions")
    add_part_options(parser)
    text = "add the anatomy, chest wall and proximal bronchial tree, and say whether a tumour is central"
    parser.add_argument("--organs-at-risk", action="store_true", help=f"{text} (on for a margin or a .rtstruct.dcm)")
    parser.add_argument("--airways", action="store_true", help="add the airway tree")
    parser.add_argument("--vessels", action="store_true", help="add the lung vessels, with their volume in each lobe")
    add_entry_options(parser, Patient)


def run(args: argparse.Namespace, console: Console) -> None:
    _check(args)
    if args.subjects or entries_from(args, NoduleFacts).entered().keys() - ({"days_since"} if args.prior else set()):
        args.subjects = args.subjects or [_Subject()]
        args.subjects[-1].facts = entries_from(args, NoduleFacts)
    for subject in args.subjects:  # One interval holds for all lesions, and a comparison enters it itself.
        subject.facts = replace(subject.facts, days_since=None if args.prior else args.days_since)
    planning = Planning(args)
    scan = read_input(args, console, planning.read)
    if args.identify:
        check_identity(scan)
    with one_blas_thread():
        findings = _analyse_reviewed(planning, scan.image, args, span(console.progress, *ANALYSING))
        narrative = replace(narrate(findings, scan, identify=args.identify), limitations=())  # They print as warnings.
        text = report_text(narrative)
        deliver(findings, args.output, scan, console, text, identify=args.identify, add_to=planning.existing)


def analyse(image: sitk.Image, args: argparse.Namespace, progress: Progress) -> Findings:
    """Do the whole study without a reader, as a batch does."""
    study = Study(image)
    _search(study, args, span(progress, 0.0, 0.75))
    study.complete(search=False, progress=span(progress, 0.75, 0.9))
    if args.anatomy:
        study.propose_stage(span(progress, 0.9))
    _add_parts(study, args, span(progress, 1.0))
    return study_findings(study)


def _check(args: argparse.Namespace) -> None:
    """Refuse bad options before any work."""
    score_cutoff(args.sensitivity)
    thresholds_from(args)
    entries_from(args, Patient)
    entries_from(args, LungFunction)
    for yes, no in (("confirm", "deny"), ("accept", "reject")):
        if both := set(getattr(args, yes)) & set(getattr(args, no)):
            raise InputError(f"Both --{yes} and --{no} name {both.pop()}. Leave it out of one of them.")


def _analyse_reviewed(planning: Planning, image: sitk.Image, args: argparse.Namespace, progress: Progress) -> Findings:
    """The search and the comparison come before the reader's points, so that a lesion has one number in every run."""
    study = study_from(image, args)
    masks = {path: labels_from(path, [], image, args) for path in args.structures}
    for path, labels in masks.items():
        for each in own_segments_of(labels, path):
            study.add_own_segment(each.mask, each.name)
    prior, numbers = prior_from(args, study), SavedNumbers(study)
    _search(study, args, span(progress, 0.0, 0.35 if prior else 0.8))
    study.enter_reading(**{name: text for name in ("reader", "comment") if (text := getattr(args, name)) is not None})
    if prior:
        prior.compare(study, span(progress, 0.35, 0.9), None if args.no_search else args.sensitivity)
    keys = [each.point_lps and study.add_lesion(Prompt(each.point_lps, args.method)).key for each in args.subjects]
    if prior:
        study.refresh()
        prior.match(study, numbers)
        study.refresh()
    _review(study, args, numbers, keys)
    start = 0.9 if prior else 0.8
    planning.apply(study, span(progress, start, start + 0.05))
    finishing = span(progress, start + 0.05)
    study.complete(search=False, progress=span(finishing, 0.0, 0.5 if args.anatomy else 1.0))
    stage(study, args, span(finishing, 0.5))
    endings = {ending_of(path) for path in args.output}
    args.organs_at_risk |= RTSTRUCT in endings or (args.ctv_mm, args.ptv_mm) != (None, None)
    args.airways |= CURVES in endings
    _add_parts(study, args, span(progress, 1.0))
    study.enter_lung_function(**(entered := entries_from(args, LungFunction).entered()))
    if entered or SURGERY_SHEET in endings:
        study.plan_surgery(span(progress, 1.0))
    return study_findings(study, warnings=[text for labels in masks.values() for text in labels.warnings])


def _search(study: Study, args: argparse.Namespace, progress: Progress) -> None:
    study.enter_patient(**entries_from(args, Patient).entered())
    choose_for_lobes(study, args)
    study.ensure_lungs(span(progress, 0.0, 0.4))
    if not args.no_search:
        study.outline_candidates(args.sensitivity, span(progress, 0.4), args.method)


def _add_parts(study: Study, args: argparse.Namespace, progress: Progress) -> None:
    if args.organs_at_risk:
        study.plan(progress)
    for is_wanted, part in ((args.airways, AIRWAYS), (args.vessels, VESSELS)):
        if is_wanted:
            study.attempt(part, progress)


def _review(study: Study, args: argparse.Namespace, numbers: SavedNumbers, keys: list[str | None]) -> None:
    """``keys`` has that of each subject which was given as a point."""
    subjects = [
        lesion.number if (lesion := study.state.lesion_with(key)) else each.number and numbers.now(each.number)
        for each, key in zip(args.subjects, keys, strict=True)
    ]
    accepted, rejected = ([numbers.now(n) for n in each if n != ALL] for each in (args.accept, args.reject))
    for number in dict.fromkeys(rejected):
        study.remove_lesion(number)
    for number in filter(None, (*accepted, *subjects)):
        study.accept_lesion(number)
    if ALL in (*args.accept, *args.reject):
        study.decide_on_unreviewed(ALL in args.accept)
    for number, subject in zip(subjects, args.subjects, strict=True):
        study.enter_facts(number or _only_lesion(study), **subject.facts.entered())


def _only_lesion(study: Study) -> int:
    """Return the number of the lesion that entries must mean if they name none."""
    lesions = [each for each in study.lesions if each.is_reviewed] or study.lesions
    if len(lesions) == 1:
        return lesions[0].number
    names = ", ".join(each.name for each in lesions) or "none"
    raise InputError(f"Put --lesion N or a point before the entries about a nodule. This study's lesions are: {names}.")


def _number(word: str) -> int | str:
    if word != ALL and not word.isdecimal():
        raise argparse.ArgumentTypeError(f"{word!r} is neither a lesion's number nor '{ALL}'")
    return word if word == ALL else int(word)
