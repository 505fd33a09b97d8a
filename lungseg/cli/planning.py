"""The options with which ``report`` makes the structures of a radiotherapy plan."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from lungseg.errors import InputError
from lungseg.export.save import RTSTRUCT, ending_of
from lungseg.files import check_not_input
from lungseg.imaging.notes import add_warnings
from lungseg.imaging.read import Scan, read_scan
from lungseg.notices import OPERATOR, Notice
from lungseg.planning.margins import Margins
from lungseg.planning.phases import Phase, chosen_phase, phases_of
from lungseg.progress import Progress, span
from lungseg.study.study import Study
from lungseg.study.tumours import tumours_of

if TYPE_CHECKING:
    from lungseg.export.existing_set import ExistingSet


def add_planning_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("radiotherapy")
    text = "a phase of a 4D CT, or a folder, series or file that holds them all; repeat for more. Gives the ITV"
    group.add_argument("--phase", metavar="CT", type=Path, action="append", default=[], help=text)
    text = "the margin from the GTV or ITV to the CTV, which stops at bone, heart and great vessels"
    group.add_argument("--ctv-mm", metavar="N", type=float, help=text)
    group.add_argument("--ptv-mm", metavar="N", type=float, help="the margin from the outermost of those to the PTV")
    text = "an existing structure set of this CT. The .rtstruct.dcm that is written holds its structures and ours"
    group.add_argument("--add-to", metavar="RTSTRUCT", type=Path, help=text)


class Planning:
    """What these options ask for. All that can be checked without an algorithm is checked first."""

    def __init__(self, args: argparse.Namespace) -> None:
        Margins(args.ctv_mm, args.ptv_mm)
        if args.add_to and RTSTRUCT not in map(ending_of, args.output):
            raise InputError(f"--add-to writes a new structure set. Name it with -o NAME{RTSTRUCT}.")
        self._args, self._phases = args, list[Phase]()
        self.existing: ExistingSet | None = None

    def read(self) -> Scan:
        """Return the CT. If its folder or file is also given as the phases, it is one of them: by default the first."""
        args = self._args
        held = {path.resolve(): phases_of(path, named=False) for path in args.phase}
        self._phases = phases_of(phase for each in held.values() for phase in each) if held else []
        own = held.get(args.image.resolve(), [])
        scan = chosen_phase(own, args.series, args.image) if own[1:] else None
        if scan and args.series is None:
            text = f"The CT is the first of the {len(own)} phases. Choose another with --series."
            add_warnings(scan.image, [Notice(text, "first-phase", OPERATOR)])
        scan = scan or read_scan(args.image, series=args.series)
        inputs = [*(file for each in self._phases for file in each.files), *filter(None, [args.add_to])]
        for output in args.output:
            check_not_input(output, inputs)
        if args.add_to:
            from lungseg.export.existing_set import ExistingSet  # pydicom is slow to import.

            self.existing = ExistingSet(args.add_to, scan, insist=args.insist)
        return scan

    def apply(self, study: Study, progress: Progress) -> None:
        """Make the targets. A margin that is not given stays as the saved study has it."""
        args = self._args
        given = {name: mm for name in ("ctv_mm", "ptv_mm") if (mm := getattr(args, name)) is not None}
        if self.existing and (given or self._phases) and all(each.is_node for each in tumours_of(study.state)):
            for each in self.existing.gross_targets():
                study.add_own_segment(each.mask, each.name)
        study.set_margins(**vars(study.state.margins) | given)
        if self._phases:
            study.follow_breathing(self._phases, insist=args.insist, progress=span(progress, 0.0, 0.7))
        if given or self._phases:
            study.ensure_targets(span(progress, 0.7 if self._phases else 0.0))
