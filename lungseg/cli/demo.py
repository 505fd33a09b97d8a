"""``lungseg demo``"""

import argparse
from pathlib import Path

import SimpleITK as sitk

from lungseg.cli.console import Console
from lungseg.cli.job import deliver
from lungseg.ct.phantom import chest_phantom
from lungseg.ct.segment import segment_lungs
from lungseg.export.lungs import lung_findings
from lungseg.files import check_writable
from lungseg.imaging.metrics import tumour_kept
from lungseg.imaging.write import write_image
from lungseg.progress import span

PHANTOM = "phantom.nii.gz"
OUTPUTS = ("lungs.seg.nrrd", "overlay.png", "report.html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="DIR", type=Path, default=Path("demo"), help="the folder to write (default: demo)"
    )


def run(args: argparse.Namespace, console: Console) -> None:
    check_writable(args.output / PHANTOM)
    console.progress(0.0, "Generating a chest")
    phantom = chest_phantom()
    write_image(phantom.image, args.output / PHANTOM)
    console.say(f"Wrote {args.output / PHANTOM}, a generated chest with a 5 cm mass on the right chest wall")
    result = segment_lungs(phantom.image, progress=span(console.progress, 0.4, 0.85))
    kept = tumour_kept(sitk.GetArrayFromImage(result.labels), sitk.GetArrayFromImage(phantom.mass))
    console.say(f"{kept:.0%} of the mass lies inside the segmented lung")
    deliver(lung_findings(phantom.image, result), [args.output / name for name in OUTPUTS], None, console)
