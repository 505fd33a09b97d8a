"""The options with which a command starts from a saved study, or from the user's own lungs."""

import argparse
from pathlib import Path

import SimpleITK as sitk

from lungseg.cli.job import add_label_option
from lungseg.files import check_not_input
from lungseg.imaging.label_files import mask_files, read_labels
from lungseg.imaging.labels import Labels
from lungseg.study.study import Study


def add_study_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--study", metavar="FILE", type=Path, help="a .study.zip of this CT to go on with")
    parser.add_argument("--lungs", metavar="MASK", type=Path, help="your own lungs or lobes, in any mask format")
    add_label_option(parser, "--lungs-label", "of that mask that is lung")
    text = "go on even if a DICOM mask or an earlier scan looks like another patient's, or does not fit this scan"
    parser.add_argument("--insist", action="store_true", help=text)


def study_from(image: sitk.Image, args: argparse.Namespace) -> Study:
    """Return the study that the options ask for. A batch has neither option, and starts each study afresh."""
    saved, mask = getattr(args, "study", None), getattr(args, "lungs", None)
    study = Study.open(saved, image) if saved else Study(image)
    if mask:
        study.lungs = labels_from(mask, args.lungs_label, image, args)
    return study


class SavedNumbers:
    """A number in an option means the lesion that has it in the saved study, even if a comparison changes it."""

    def __init__(self, study: Study) -> None:
        self._study, self._keys = study, {each.number: each.key for each in study.state.lesions}

    def now(self, number: int) -> int:
        lesion = self._study.state.lesion_with(self._keys.get(number))
        return lesion.number if lesion else number


def labels_from(path: Path, names: list[str], image: sitk.Image, args: argparse.Namespace) -> Labels:
    """Read the chosen labels of a mask, which no output may replace."""
    for output in args.output:
        check_not_input(output, mask_files(path) if path.is_dir() else [path])
    labels = read_labels(path, image, insist=args.insist)
    return labels.only(names) if names else labels
