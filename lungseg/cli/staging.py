"""The options of ``lungseg report`` that stage from the image."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

from lungseg.cli.job import POINT, in_lps
from lungseg.errors import InputError
from lungseg.guidelines.nodes import as_station
from lungseg.progress import Progress
from lungseg.study.study import Study


def add_staging_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("staging (--setting staging or --anatomy prints the proposals with their keys)")
    for space in ("ras", "lps"):
        text = f"a point in a hilar or mediastinal lymph node, in {space.upper()} millimetres; repeat for more"
        group.add_argument(f"--node-{space}", **POINT, action="append", default=[], help=text)
    for option, value, kind, text in (
        ("station", "4R", as_station, "give node N another IASLC station"),
        ("involved", "yes|no", _yes_or_no, "whether node N counts for N; by default it does from 10 mm"),
        ("node-target", "yes|no", _yes_or_no, "whether node N is a RECIST target"),
    ):
        group.add_argument(
            f"--{option}", type=partial(_entry, kind), action="append", default=[], metavar=f"N={value}", help=text
        )
    group.add_argument("--remove-node", type=int, action="append", default=[], metavar="N", help="remove node N")
    for verb in ("confirm", "deny"):
        group.add_argument(f"--{verb}", nargs="+", action="extend", default=[], metavar="KEY", help=f"{verb} proposals")
    text = "deny the other proposals, and take the tumour as N0 M0 unless more is confirmed or entered"
    group.add_argument("--confirm-stage", action="store_true", help=text)


def stage(study: Study, args: argparse.Namespace, progress: Progress) -> None:
    """Propose a stage if an option asks for that, and take the reader's nodes and answers."""
    if args.anatomy or args.confirm or args.deny or args.confirm_stage:
        study.propose_stage(progress)
    for point in (*args.node_lps, *(in_lps(each, "ras") for each in args.node_ras)):
        study.add_lymph_node(point)
    for key in (*args.confirm, *args.deny):
        study.answer(key, key in args.confirm)
    for name, entries in (("station", args.station), ("involved", args.involved), ("recist_target", args.node_target)):
        for number, value in entries:
            study.enter_lymph_node(number, **{name: value})
    for number in dict.fromkeys(args.remove_node):
        study.remove_lymph_node(number)
    if args.confirm_stage:
        study.confirm_stage()


def _entry(kind: Callable[[str], Any], text: str) -> tuple[int, Any]:
    number, _, value = text.partition("=")
    try:
        if not number.isdecimal():
            raise InputError(f"{text!r} does not begin with a node's number and '='.")
        return int(number), kind(value)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _yes_or_no(text: str) -> bool:
    if text not in ("yes", "no"):
        raise InputError(f"{text!r} is neither yes nor no.")
    return text == "yes"
