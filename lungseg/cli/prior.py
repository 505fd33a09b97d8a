"""The options with which a command compares its CT with an earlier one."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from lungseg.cli.study import SavedNumbers
from lungseg.errors import InputError
from lungseg.files import check_not_input
from lungseg.imaging.read import read_scan
from lungseg.progress import Progress, span
from lungseg.study.archive import ENDING
from lungseg.study.same_patient import check_headers
from lungseg.study.study import Study

_NEED_PRIOR = ("prior_ct", "prior_series", "match", "no_match")


def add_prior_options(parser: argparse.ArgumentParser, *, interval: bool = True) -> None:
    """Add ``--prior`` and its companions. Leave the ``interval`` out if the nodule's options add ``--days-since``."""
    group = parser.add_argument_group("comparing with an earlier scan")
    text = "an earlier CT of this patient, or its .study.zip together with --prior-ct"
    group.add_argument("--prior", metavar="CT_OR_STUDY", type=Path, help=text)
    group.add_argument("--prior-ct", metavar="CT", type=Path, help="the CT of the study given as --prior")
    group.add_argument("--prior-series", metavar="N", help="the earlier series, if its DICOM folder has several")
    if interval:
        group.add_argument("--days-since", type=float, metavar="N", help="the interval, if DICOM dates do not give it")
    for option, text in (("--match", "these two are one lesion"), ("--no-match", "these two are not one lesion")):
        group.add_argument(
            option, nargs=2, type=int, action="append", metavar=("EARLIER", "LATER"), help=f"by their numbers: {text}"
        )


@dataclass(frozen=True)
class Prior:
    """The earlier visit that the options name."""

    study: Study
    is_saved: bool
    args: argparse.Namespace

    def compare(self, later: Study, progress: Progress, sensitivity: float | None = None) -> None:
        """Compare a study with it. With a ``sensitivity``, a bare earlier CT is searched too."""
        args, start = self.args, 0.0
        if sensitivity is not None and not self.is_saved:
            start = 0.5
            self.study.outline_candidates(sensitivity, span(progress, 0.0, start), args.method)
        later.compare_with(self.study, args.days_since, insist=args.insist, progress=span(progress, start))

    def match(self, later: Study, numbers: SavedNumbers) -> None:
        """Apply the options that make and break matches."""
        for pairs, is_same in ((self.args.no_match, False), (self.args.match, True)):
            for first, second in pairs or ():
                later.match_lesions(first, numbers.now(second), is_same)


def prior_from(args: argparse.Namespace, later: Study) -> Prior | None:
    """Read the earlier visit and check its header against ``later``. Call it first, so that a fault costs no work."""
    if getattr(args, "prior", None) is None:
        if stray := next((name for name in _NEED_PRIOR if getattr(args, name, None)), None):
            raise InputError(f"--{stray.replace('_', '-')} belongs to a comparison. Give the earlier scan as --prior.")
        return None
    is_saved = args.prior.name.lower().endswith(ENDING)
    if is_saved and not args.prior_ct:
        raise InputError(f"{args.prior} is a study, which holds no voxels. Give its CT as --prior-ct.")
    if args.prior_ct and not is_saved:
        raise InputError(f"--prior-ct is the CT of a saved study, and {args.prior} does not end with {ENDING}.")
    try:
        scan = read_scan(args.prior_ct or args.prior, series=args.prior_series)
        study = Study.open(args.prior, scan.image) if is_saved else Study(scan.image)
    except InputError as error:
        raise InputError(f"The earlier scan: {str(error).replace('--series', '--prior-series')}") from error
    for output in args.output:
        check_not_input(output, [args.prior, *scan.files])
    check_headers(study.header, later.header, args.days_since, args.insist)
    return Prior(study, is_saved, args)
