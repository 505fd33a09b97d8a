"""Train a shape model of the lungs on your own masks or CTs."""

from argparse import ArgumentParser, Namespace

from lungseg.cli.console import Console
from lungseg.cli.training import add_training_arguments, run_training
from lungseg.shape.training import TrainingSettings


def add_arguments(parser: ArgumentParser) -> None:
    add_training_arguments(parser, "masks NAME_lungs.*, CTs NAME_ct.*, or both")
    text = "a label of the masks that is lung, by its name or value; repeat for more (default: told by name or place)"
    parser.add_argument("--label", metavar="NAME", action="append", default=[], help=text)


def run(args: Namespace, console: Console) -> None:
    from lungseg.ct.train import train_lung_model

    run_training(train_lung_model, TrainingSettings(args.method, args.weight, args.modes), "mm", args, console)
