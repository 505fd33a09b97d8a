"""The ``lungseg`` command. The module of a sub-command is imported only when it is chosen.

A module has ``add_arguments(parser)`` and ``run(args, console)``, which may return an exit code.
"""

import argparse
import gc
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from lungseg import __version__
from lungseg.cli.console import PROGRESS_STYLES, Console
from lungseg.errors import Cancelled, InputError

COMMANDS = {
    "demo": "segment a generated chest, and write the segmentation, an overlay and a report",
    "report": "do everything for one patient: lungs, lobes, density, lesions, verdicts and a report to sign",
    "lungs": "segment the lungs in a CT, tumours included",
    "anatomy": "segment the heart, great vessels, oesophagus, spine, ribs, liver and body in a CT",
    "airways": "segment the airway tree in a CT, and name its branches",
    "vessels": "segment the vessels in the lungs of a CT, and give their volume in each lobe",
    "nodule": "outline a nodule or mass from one point, measure it and stage it",
    "nodules": "find the nodules and masses in a CT, and outline and measure each candidate",
    "measure": "measure the lungs or lesions in a mask of your own, and stage the lesions",
    "xray": "outline lung fields and heart in a radiograph, and measure the cardiothoracic ratio",
    "train-xray": "train a radiograph model on your own masks and radiographs",
    "train-ct": "train a shape model of the lungs on your own masks or CTs",
    "evaluate": "score results against references: Dice, Jaccard, surface distances, tumour kept",
    "batch": "run a job on every study in a folder, with a summary table and a contact sheet",
}
_SHARED_MODULES = {
    **dict.fromkeys(("anatomy", "airways", "vessels"), "organs"),
    **dict.fromkeys(("train-ct", "train-xray"), "training"),
}
FAILED, BAD_INPUT, CANCELLED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with _loading_for_good() if argv is None else nullcontext():
            args = _parser(words).parse_args(words or ["--help"])
    except KeyboardInterrupt:
        return CANCELLED
    console = Console(args.progress)
    previous = signal.signal(signal.SIGTERM, _cancel)
    try:
        return command_module(args.command).run(args, console) or 0
    except InputError as error:
        console.error(str(error))
        return BAD_INPUT
    except (Cancelled, KeyboardInterrupt):
        console.error("Cancelled.")
        return CANCELLED
    except MemoryError:
        console.error("There is not enough memory. Close other programs, or crop the image to the chest.")
        return FAILED
    except Exception as error:
        if args.traceback:
            raise
        console.error(f"{type(error).__name__}: {error}\nThis is a fault in lungseg. --traceback shows where.")
        return FAILED
    finally:
        console.clear()
        signal.signal(signal.SIGTERM, previous)


def command_module(name: str) -> ModuleType:
    return import_module(f"lungseg.cli.{_SHARED_MODULES.get(name, name)}")


@contextmanager
def _loading_for_good() -> Iterator[None]:
    """Keep the garbage collector from walking through the libraries' objects, which last as long as the process."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def _parser(words: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lungseg",
        description="Lungs, nodules and lung fields in chest images. For research; not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"lungseg {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if words[:1] == [name]:
            command.set_defaults(command=name, words=words[1:])
            command_module(name).add_arguments(command)
            command.add_argument(
                "--progress", choices=PROGRESS_STYLES, default="auto", help="json prints all as one object a line"
            )
            command.add_argument("--traceback", action="store_true", help="show where a fault in lungseg arose")
    return parser


def _cancel(*_: object) -> NoReturn:
    """A terminated process unwinds like an interrupted one, and so removes its scratch files."""
    raise KeyboardInterrupt
