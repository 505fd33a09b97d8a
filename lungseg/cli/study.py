"""The options with which a command starts from a saved study, or from the user's own lungs."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from lungseg.files import check_not_input

if TYPE_CHECKING:
    import SimpleITK as sitk

    from lungseg.study.study import Study


def add_study_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--study", metavar="FILE", type=Path, help="a .study.zip of this CT to go on with")
    parser.add_argument("--lungs", metavar="MASK", type=Path, help="your own lungs or lobes, in any mask format")


def study_from(image: "sitk.Image", args: argparse.Namespace) -> "Study":
    """Return the study that the options ask for. A batch has neither option, and starts each study afresh."""
    from lungseg.imaging.label_files import read_labels
    from lungseg.imaging.lung_labels import lung_sides
    from lungseg.study.study import Study

    saved, mask = getattr(args, "study", None), getattr(args, "lungs", None)
    study = Study.open(saved, image) if saved else Study(image)
    if mask:
        for output in args.output:
            check_not_input(output, [mask])
        study.lungs = lung_sides(read_labels(mask, image), image)[0]
    return study
