"""``lungseg report``"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungseg.cli.clinical import add_nodule_options, add_patient_options, facts_from, patient_from
from lungseg.cli.console import Console
from lungseg.cli.job import add_job_arguments, run_job
from lungseg.cli.nodules import add_settings as add_search_settings
from lungseg.cli.study import add_study_options, study_from
from lungseg.errors import InputError
from lungseg.files import check_not_input
from lungseg.guidelines import NoduleFacts
from lungseg.nodules.detection.result import score_cutoff
from lungseg.progress import Progress, span

if TYPE_CHECKING:
    import SimpleITK as sitk

    from lungseg.export.findings import Findings
    from lungseg.study.study import Study

ALL = "all"


@dataclass
class _Subject:
    """A lesion that the command line names by a point or a number, with the entries that follow it."""

    point_lps: tuple[float, float, float] | None = None
    number: int | None = None
    facts: NoduleFacts | None = None


class _NextSubject(argparse.Action):
    def __call__(self, _parser: object, args: argparse.Namespace, value: Any, option: str | None = None) -> None:
        if args.subjects:
            args.subjects[-1].facts = facts_from(args)
            vars(args).update(dict.fromkeys(NoduleFacts.questions()))
        sign = -1 if option == "--ras" else 1
        subject = (
            _Subject(number=value) if option == "--lesion" else _Subject((sign * value[0], sign * value[1], value[2]))
        )
        args.subjects = [*args.subjects, subject]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    add_study_options(parser)
    parser.add_argument(
        "--structures", metavar="MASK", type=Path, action="append", default=[], help="your own segments, to export too"
    )
    signing = parser.add_argument_group("for the report")
    signing.add_argument("--reader", metavar="NAME", help="who reads the scan")
    signing.add_argument("--comment", metavar="TEXT", help="the reader's comment")
    signing.add_argument("--identify", action="store_true", help="name the patient, from the DICOM headers")
    review = parser.add_argument_group("review (entries about a nodule follow its --ras, --lps or --lesion)")
    for space in ("ras", "lps"):
        text = f"a point in a lesion, in {space.upper()} millimetres; repeat for more"
        review.add_argument(
            f"--{space}", nargs=3, type=float, metavar=("X", "Y", "Z"), action=_NextSubject, dest="subjects", help=text
        )
    text = "a lesion by the number in its name, which accepts it; repeat for more"
    review.add_argument("--lesion", type=int, metavar="N", action=_NextSubject, dest="subjects", help=text)
    for verb in ("accept", "reject"):
        text = f"{verb} the candidates with these numbers, or 'all' the others"
        review.add_argument(f"--{verb}", nargs="+", action="extend", type=_number, default=[], metavar="N", help=text)
    review.add_argument("--no-search", action="store_true", help="report only the lesions that you give")
    parser.set_defaults(subjects=[])
    add_nodule_options(parser)
    add_settings(parser)


def add_settings(parser: argparse.ArgumentParser) -> None:
    add_search_settings(parser)
    add_patient_options(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    score_cutoff(args.sensitivity)
    patient_from(args)
    if both := set(args.accept) & set(args.reject):
        raise InputError(f"Both --accept and --reject name {both.pop()}. Leave it out of one of them.")
    if args.subjects or facts_from(args).entered():
        args.subjects = args.subjects or [_Subject()]
        args.subjects[-1].facts = facts_from(args)
    for output in args.output:
        check_not_input(output, args.structures)
    run_job(_analyse_reviewed, args, console, as_report=True)


def analyse(image: "sitk.Image", args: argparse.Namespace, progress: Progress) -> "Findings":
    """Do the whole study without a reader, as a batch does."""
    from lungseg.export.study import study_findings

    study = study_from(image, args)
    study.enter_patient(**patient_from(args).entered())
    study.complete(args.sensitivity, progress=progress)
    return study_findings(study, args.sensitivity)


def _analyse_reviewed(image: "sitk.Image", args: argparse.Namespace, progress: Progress) -> "Findings":
    from lungseg.export.own_segments import read_own_segments, with_own_segments
    from lungseg.export.study import study_findings

    own, study = [each for path in args.structures for each in read_own_segments(path, image)], study_from(image, args)
    study.enter_patient(**patient_from(args).entered())
    study.enter_reading(**{name: text for name in ("reader", "comment") if (text := getattr(args, name)) is not None})
    # The search comes first, so that a candidate has the same number whatever points a later run adds.
    study.complete(args.sensitivity, search=not args.no_search, progress=span(progress, 0.0, 0.9))
    _review(study, args)
    study.complete(search=False, progress=span(progress, 0.9))
    return with_own_segments(study_findings(study, args.sensitivity), own)


def _review(study: "Study", args: argparse.Namespace) -> None:
    for number in dict.fromkeys(each for each in args.reject if each != ALL):
        study.remove_lesion(number)
    for number in (each for each in args.accept if each != ALL):
        study.accept_lesion(number)
    for subject in args.subjects:
        study.enter_facts(_accepted(study, subject), **subject.facts.entered())
    for lesion in (each for each in study.lesions if not each.is_reviewed):
        if ALL in args.reject:
            study.remove_lesion(lesion.number)
        elif ALL in args.accept:
            study.accept_lesion(lesion.number)


def _accepted(study: "Study", subject: _Subject) -> int:
    """Return the number of the lesion that is meant. Entries that name none can only mean a study's one lesion."""
    from lungseg.study.state import Prompt

    if subject.point_lps is not None:
        return study.add_lesion(Prompt(subject.point_lps)).number
    if subject.number is not None:
        return study.accept_lesion(subject.number).number
    lesions = [each for each in study.lesions if each.is_reviewed] or study.lesions
    if len(lesions) == 1:
        return lesions[0].number
    names = ", ".join(each.name for each in lesions) or "none"
    raise InputError(f"Put --lesion N or a point before the entries about a nodule. This study's lesions are: {names}.")


def _number(word: str) -> int | str:
    if word != ALL and not word.isdecimal():
        raise argparse.ArgumentTypeError(f"{word!r} is neither a lesion's number nor '{ALL}'")
    return word if word == ALL else int(word)
