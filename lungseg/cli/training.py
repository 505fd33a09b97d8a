"""``lungseg train-ct`` and ``lungseg train-xray``"""

import argparse
from pathlib import Path
from typing import Any

from lungseg.cli.console import Console
from lungseg.cli.job import add_label_option
from lungseg.ct.train import train_lung_model
from lungseg.errors import InputError
from lungseg.files import written_whole
from lungseg.imaging.cases import find_cases
from lungseg.shape.training import METHODS, TrainingResult, TrainingSettings
from lungseg.xray.settings import POINTS, XrayTrainingSettings
from lungseg.xray.train import train_xray_model

_CASES_LISTED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    if parser.get_default("command") == "train-ct":
        parser.add_argument("folder", type=Path, help="masks NAME_lungs.*, CTs NAME_ct.*, or both")
        add_label_option(parser, "--label", "of the masks that is lung")
    else:
        text = "masks NAME_mask.* (lungs, and the heart as 3), with or without radiographs NAME.*"
        parser.add_argument("folder", type=Path, help=text)
        text = "on each lung (default: %(default)s)"
        parser.add_argument("--points", type=int, choices=POINTS, default=XrayTrainingSettings.points, help=text)
    method, modes = TrainingSettings.method, TrainingSettings.modes
    parser.add_argument("-o", "--output", type=Path, required=True, help="the model file to write, ending in .npz")
    parser.add_argument("--method", choices=METHODS, default=method, help=f"robust or plain PCA (default: {method})")
    parser.add_argument("--lambda", dest="weight", type=float, help="robust PCA's lambda (default: automatic)")
    parser.add_argument("--modes", type=int, default=modes, help=f"the most modes to keep (default: {modes})")
    parser.add_argument("--keep-names", action="store_true", help="store the cases' file names in the model")


def run(args: argparse.Namespace, console: Console) -> None:
    if args.output.suffix != ".npz":
        raise InputError(f"A model file ends in .npz, and {args.output.name} does not. Choose another name.")
    with written_whole(args.output) as scratch:  # Entered first, so that a read-only folder fails before training.
        result, unit = _train(args, console)
        result.model.save(scratch)
    for warning in result.warnings:
        console.warn(warning)
    console.say(f"Wrote {args.output}: {len(result.case_names)} cases, {len(result.model.shapes.variances)} modes.")
    if args.method == "rpca":
        worst = ", ".join(f"{name} ({error:.2f} {unit})" for name, error in result.ranking()[:_CASES_LISTED])
        console.say(f"Largest RMS sparse error: {worst}")


def _train(args: argparse.Namespace, console: Console) -> tuple[TrainingResult[Any], str]:
    """Return the result, and the unit of its sparse errors."""
    if args.command == "train-ct":
        cases, settings = find_cases(args.folder, args.label), TrainingSettings(args.method, args.weight, args.modes)
        return train_lung_model(cases, settings, console.progress, keep_names=args.keep_names), "mm"
    cases, settings = find_cases(args.folder), XrayTrainingSettings(args.method, args.weight, args.modes, args.points)
    return train_xray_model(cases, settings, console.progress, keep_names=args.keep_names), "% of the chest"
