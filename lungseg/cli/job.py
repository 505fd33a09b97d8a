"""What the commands that analyse one image share: reading it, saving the findings and printing them.

Such a command's module adds ``add_settings(parser)`` and ``analyse(image, args, progress)``, which batches use too.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import SimpleITK as sitk

from lungseg.cli.console import Console
from lungseg.export.findings import Findings
from lungseg.export.page import heading, shown
from lungseg.export.save import RTSTRUCT, check_output, ending_of, save
from lungseg.files import check_writable
from lungseg.imaging.grid import Point
from lungseg.imaging.read import Scan, read_scan
from lungseg.progress import Progress, span

if TYPE_CHECKING:  # It needs pydicom, which is slow to import.
    from lungseg.export.existing_set import ExistingSet

Analyse = Callable[[sitk.Image, argparse.Namespace, Progress], Findings]
POINT: dict[str, Any] = {"nargs": 3, "type": float, "metavar": ("X", "Y", "Z")}
"""The arguments of an option that takes a point."""
ANALYSING = (0.15, 0.85)
"""The part of the progress that lies between reading and writing."""


def add_job_arguments(parser: argparse.ArgumentParser, metavar: str = "CT", more: str = "") -> None:
    parser.add_argument("image", metavar=metavar, type=Path, help="an image file, or a folder or zip of DICOM")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="a file to write; repeat for more. Its ending sets the format: .seg.nrrd (Slicer), .nii.gz .nii .nrrd "
        ".mha .labels.png (label map), .dcm (DICOM SEG), .rtstruct.dcm, .sr.dcm, .stl, .csv .json (measurements), "
        ".png (overlay), .html (report), .txt (its text), "
        ".surgery.html (sheet for the surgeon), .mrk.json (paths to the lesions), "
        ".study.zip (a CT's study, to go on with)" + more,
    )
    parser.add_argument("--series", metavar="N", help="the number or UID of the series, if a DICOM folder has several")


def add_label_option(parser: argparse.ArgumentParser, option: str, which: str) -> None:
    text = f"a label {which}, by its name or value; repeat for more (default: told by name or place)"
    parser.add_argument(option, metavar="NAME", action="append", default=[], help=text)


def in_lps(values: Sequence[float], space: str) -> Point:
    x, y, z = values
    return (x, y, z) if space == "lps" else (-x, -y, z)


def run_job(analyse: Analyse, args: argparse.Namespace, console: Console) -> None:
    scan = read_input(args, console)
    deliver(analyse(scan.image, args, span(console.progress, *ANALYSING)), args.output, scan, console)


def read_input(args: argparse.Namespace, console: Console, read: Callable[[], Scan] | None = None) -> Scan:
    """Read the image, and refuse each output that could not be written as soon as that shows."""
    for path in args.output:
        ending_of(path)
        check_writable(path)
    console.progress(0.0, "Reading the image")
    scan = read() if read else read_scan(args.image, series=args.series)
    for path in args.output:
        check_output(path, scan)
    return scan


def deliver(
    findings: Findings,
    outputs: Sequence[Path],
    scan: Scan | None,
    console: Console,
    text: str = "",
    *,
    identify: bool = False,
    add_to: "ExistingSet | None" = None,
) -> None:
    """Print the text, or else all measurements, and save the findings. A structure set is added to ``add_to``."""
    for warning in findings.warnings:
        console.warn(warning)
    for line in text.splitlines() or _lines(findings):
        console.say(line)
    for done, path in enumerate(outputs):
        span(console.progress, ANALYSING[1])(done / len(outputs), f"Writing {path.name}")
        existing = add_to if ending_of(path) == RTSTRUCT else None
        for warning in save(findings, path, scan, identify=identify, add_to=existing):
            console.warn(warning)
        console.say(f"Wrote {path}")
    console.progress(1.0, "Done")


def _lines(findings: Findings) -> Iterator[str]:
    for subject, row in [("", findings.summary), *((row.get("segment"), row) for row in findings.telling_rows)]:
        values = [(heading(key), shown(value)) for key, value in row.items() if key != "segment" and value is not None]
        values += [(each.system, f"{each.value}: {each.reason}") for each in findings.categories_of(subject)]
        if subject:
            yield str(subject)
        width = max((len(name) for name, _ in values), default=0)
        yield from (f"{'  ' if subject else ''}{name:{width}}  {value}" for name, value in values)
