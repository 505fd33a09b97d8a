"""``lungseg nodule``"""

import argparse
from contextlib import suppress
from typing import TYPE_CHECKING

from lungseg.cli.clinical import add_nodule_options, add_patient_options, facts_from, patient_from
from lungseg.cli.console import Console
from lungseg.cli.job import add_job_arguments, run_job
from lungseg.cli.prior import add_prior_options, prior_from
from lungseg.cli.study import add_study_options, study_from
from lungseg.errors import InputError
from lungseg.nodules.result import METHODS
from lungseg.progress import Progress, span

if TYPE_CHECKING:
    import SimpleITK as sitk

    from lungseg.export.findings import Findings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    point = parser.add_mutually_exclusive_group(required=True)
    for space, source in (("ras", "as Slicer shows it"), ("lps", "as DICOM and ITK give it")):
        text = f"a point in the lesion, in {space.upper()} millimetres, {source}"
        point.add_argument(f"--{space}", nargs=3, type=float, metavar=("X", "Y", "Z"), help=text)
    parser.add_argument("--method", choices=list(METHODS), default="auto", help="how the border is drawn")
    parser.add_argument("--looseness", type=float, default=0.0, metavar="N", help="from -1 (tight) to 1 (loose)")
    add_study_options(parser)
    add_prior_options(parser, interval=False)
    add_nodule_options(parser)
    add_patient_options(parser)


def run(args: argparse.Namespace, console: Console) -> None:
    facts, patient = facts_from(args), patient_from(args)
    point_lps = tuple(args.lps) if args.lps else (-args.ras[0], -args.ras[1], args.ras[2])

    def analyse(image: "sitk.Image", args: argparse.Namespace, progress: Progress) -> "Findings":
        from lungseg.export.comparison import with_comparison
        from lungseg.export.study import lesion_findings
        from lungseg.study.state import Prompt

        study = study_from(image, args)
        prior = prior_from(args, study)
        lesion = study.add_lesion(
            Prompt(point_lps, args.method, args.looseness), progress=span(progress, 0.0, 0.2 if prior else 0.6)
        )
        study.enter_facts(lesion.number, **facts.entered())
        study.enter_patient(**patient.entered())
        study.locate_lesions(span(progress, 0.2, 0.4) if prior else span(progress, 0.6))
        comparison = prior.compare(study, span(progress, 0.4)) if prior else None
        if not prior and any(path.suffix.lower() == ".html" for path in args.output):
            with suppress(InputError):  # A report draws the lungs, unless the scan is a crop without them.
                study.ensure_lungs(span(progress, 0.6))
        click = {f"point_lps_{axis}_mm": value for axis, value in zip("xyz", point_lps, strict=True)}
        found = lesion_findings(
            comparison.later if comparison else study, settings={"looseness": args.looseness, **click}
        )
        return with_comparison(found, comparison) if comparison else found

    run_job(analyse, args, console)
