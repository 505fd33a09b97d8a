"""Options for what the guidelines need and the image does not tell."""

import argparse
from typing import Any, TypeVar

from lungseg.guidelines.entries import NoduleFacts, Patient
from lungseg.guidelines.resection import LungFunction

Entries = TypeVar("Entries", Patient, NoduleFacts, LungFunction)
_YES_NO = {"yes": True, "no": False}
_TITLES = {
    Patient: "about the patient (a guideline names what it lacks)",
    NoduleFacts: "about the nodule",
    LungFunction: "for the surgeon's sheet, -o NAME.surgery.html",
}


def add_entry_options(parser: argparse.ArgumentParser, kind: type[Entries]) -> None:
    group = parser.add_argument_group(_TITLES[kind])
    for name, question in kind.questions().items():
        option, text = f"--{name.replace('_', '-')}", f"{question.label}. {question.help}"
        if question.limits:
            group.add_argument(option, type=float, metavar="N", help=text)
        elif question.choices:
            listed = f"{text} One of: {', '.join(question.choices)}."
            group.add_argument(option, choices=list(question.choices), metavar="NAME", help=listed)
        else:
            group.add_argument(option, choices=list(_YES_NO), help=text)


def entries_from(args: argparse.Namespace, kind: type[Entries]) -> Entries:
    """Return the checked entries. The options of a batch lack some."""
    given = {name: answer for name in kind.questions() if (answer := getattr(args, name, None)) is not None}
    entries: dict[str, Any] = {name: _YES_NO.get(answer, answer) for name, answer in given.items()}
    return kind(**entries)
