"""``lungseg nodule``"""

import argparse
from contextlib import suppress
from typing import Any

import SimpleITK as sitk

from lungseg.cli.clinical import add_entry_options, entries_from
from lungseg.cli.console import Console
from lungseg.cli.job import POINT, add_job_arguments, in_lps, run_job
from lungseg.cli.prior import add_prior_options, prior_from
from lungseg.cli.study import SavedNumbers, add_study_options, study_from
from lungseg.errors import InputError
from lungseg.export.findings import Findings
from lungseg.export.study import LESION_PARTS, study_findings
from lungseg.guidelines import NoduleFacts, Patient
from lungseg.nodules.result import METHODS
from lungseg.progress import Progress, span
from lungseg.study.state import Prompt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    point = parser.add_mutually_exclusive_group()
    for space, source in (("ras", "as Slicer shows it"), ("lps", "as DICOM and ITK give it")):
        text = f"a point in the lesion, in {space.upper()} millimetres, {source}"
        point.add_argument(f"--{space}", **POINT, help=text)
    for name, verb in (("include", "must"), ("exclude", "must not")):
        text = f"a further point that {verb} be in the outline; repeat for more"
        parser.add_argument(f"--{name}", **POINT, action="append", default=[], help=text)
    ends = tuple(f"{axis}{end}" for end in "12" for axis in "XYZ")
    parser.add_argument("--diameter", nargs=6, type=float, metavar=ends, help="the ends of a line across the lesion")
    text = "of --include, --exclude and --diameter; default: that of the point"
    parser.add_argument("--space", choices=("ras", "lps"), help=text)
    parser.add_argument("--method", choices=list(METHODS), default="auto", help="how the border is drawn")
    parser.add_argument("--looseness", type=float, default=0.0, metavar="N", help="from -1 (tight) to 1 (loose)")
    add_study_options(parser)
    add_prior_options(parser, interval=False)
    add_entry_options(parser, NoduleFacts)
    add_entry_options(parser, Patient)


def run(args: argparse.Namespace, console: Console) -> None:
    facts, patient = entries_from(args, NoduleFacts), entries_from(args, Patient)
    marks = _marks(args)

    def analyse(image: sitk.Image, args: argparse.Namespace, progress: Progress) -> Findings:
        study = study_from(image, args)
        prior, numbers = prior_from(args, study), SavedNumbers(study)
        lesion = study.add_lesion(
            Prompt(method=args.method, looseness=args.looseness, **marks),
            progress=span(progress, 0.0, 0.2 if prior else 0.6),
        )
        study.enter_facts(lesion.number, **facts.entered())
        study.enter_patient(**patient.entered())
        study.locate_lesions(span(progress, 0.2, 0.4) if prior else span(progress, 0.6))
        if prior:
            prior.compare(study, span(progress, 0.4))
            prior.match(study, numbers)
        elif any(path.suffix.lower() == ".html" for path in args.output):
            with suppress(InputError):  # A report draws the lungs, unless the scan is a crop without them.
                study.ensure_lungs(span(progress, 0.6))
        return study_findings(study, parts=LESION_PARTS, settings={"looseness": args.looseness, **_settings(marks)})

    run_job(analyse, args, console)


def _marks(args: argparse.Namespace) -> dict[str, Any]:
    """Return the points of the options in LPS, by the names of ``segment_nodule``'s arguments."""
    point, own_space = args.lps or args.ras, "lps" if args.lps else "ras"
    if not (point or args.diameter or args.include):
        raise InputError("Give a point in the lesion with --ras or --lps, or a line across it with --diameter.")
    if not (point or args.space):
        raise InputError("Say with --space whether the points are in RAS, as Slicer shows them, or in LPS.")
    space = args.space or own_space
    return {
        "point_lps": point and in_lps(point, own_space),
        "include": [in_lps(each, space) for each in args.include],
        "exclude": [in_lps(each, space) for each in args.exclude],
        "diameter": args.diameter and [in_lps(args.diameter[:3], space), in_lps(args.diameter[3:], space)],
    }


def _settings(marks: dict[str, Any]) -> dict[str, Any]:
    settings = {f"point_lps_{axis}_mm": value for axis, value in zip("xyz", marks["point_lps"] or (), strict=False)}
    for name in ("include", "exclude", "diameter"):
        if marks[name]:
            settings[f"{name}_lps_mm"] = ", ".join("({:g} {:g} {:g})".format(*point) for point in marks[name])
    return settings
