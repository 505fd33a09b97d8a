"""What the commands that train a model share: their options, saving the model and saying what it learned."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lungseg.cli.console import Console
from lungseg.errors import InputError
from lungseg.files import written_whole
from lungseg.shape.training import METHODS, TrainingResult, TrainingSettings

_CASES_LISTED = 5


def add_training_arguments(parser: ArgumentParser, contents: str) -> None:
    method, modes = TrainingSettings.method, TrainingSettings.modes
    parser.add_argument("folder", type=Path, help=contents)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the model file to write, ending in .npz")
    parser.add_argument("--method", choices=METHODS, default=method, help=f"robust or plain PCA (default: {method})")
    parser.add_argument("--lambda", dest="weight", type=float, help="robust PCA's lambda (default: automatic)")
    parser.add_argument("--modes", type=int, default=modes, help=f"the most modes to keep (default: {modes})")
    parser.add_argument("--keep-names", action="store_true", help="store the cases' file names in the model")


def run_training(
    train: Callable[..., TrainingResult[Any]], settings: TrainingSettings, unit: str, args: Namespace, console: Console
) -> None:
    """Train on the folder, save the model and say what it learned. ``unit`` is that of the sparse error."""
    from lungseg.imaging.cases import find_cases

    if args.output.suffix != ".npz":
        raise InputError(f"A model file ends in .npz, and {args.output.name} does not. Choose another name.")
    with written_whole(args.output) as scratch:  # Entered first, so that a read-only folder fails before training.
        result = train(
            find_cases(args.folder, getattr(args, "label", ())), settings, console.progress, keep_names=args.keep_names
        )
        result.model.save(scratch)
    for warning in result.warnings:
        console.warn(warning)
    console.say(f"Wrote {args.output}: {len(result.case_names)} cases, {len(result.model.shapes.variances)} modes.")
    if settings.method == "rpca":
        worst = ", ".join(f"{name} ({error:.2f} {unit})" for name, error in result.ranking()[:_CASES_LISTED])
        console.say(f"Largest RMS sparse error: {worst}")
