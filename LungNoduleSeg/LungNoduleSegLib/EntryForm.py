"""A form with a row for each question of the guidelines. Every row starts as "Not entered"."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import qt
from slicer.i18n import tr as _

from lungseg.guidelines.entries import Question
from lungseg.mrml.parameters import set_choices, show_value

NOT_ENTERED = _("Not entered")
YES_NO = {"no": _("No"), "yes": _("Yes")}
SHORTEST_CHOICE = 12  # in characters, so that a long choice does not widen the panel
LONG_CHOICE = 23  # A box with a longer choice stands under its label, and gets the whole width.


class EntryForm:
    """``entered`` gets the field's name and its answer: None if taken back, and the bare text if that is no number."""

    def __init__(
        self, layout: qt.QGridLayout, questions: Mapping[str, Question], entered: Callable[[str, Any], object]
    ) -> None:
        self._questions, self._entered = questions, entered
        self._answers: dict[str, Any] = {}
        self._choices: dict[str, Mapping[str, str]] = {}
        self.editors: dict[str, qt.QWidget] = {}
        self._labels: dict[str, qt.QLabel] = {}
        layout.setRowStretch(2 * len(questions), 1)
        layout.setColumnStretch(1, 1)  # a grid, since the hidden rows of a QFormLayout keep their spacing
        for row, (name, question) in enumerate(questions.items()):
            self._labels[name] = qt.QLabel()
            self.editors[name] = self._numberEditor(name) if question.limits else self._choiceEditor(name)
            self.editors[name].toolTip = self._labels[name].toolTip = question.help
            layout.addWidget(self._labels[name], 2 * row, 0)
            isLong = any(len(each) > LONG_CHOICE for each in (question.choices or {}).values())
            layout.addWidget(self.editors[name], *((2 * row + 1, 0, 1, 2) if isLong else (2 * row, 1)))

    def setChoices(self, name: str, choices: Mapping[str, str]) -> None:
        if choices != self._choices.get(name):
            self._choices[name] = choices
            set_choices(self.editors[name], {"": NOT_ENTERED, **choices})
            self._answers.pop(name, None)

    def show(self, answers: Mapping[str, Any], asked: Collection[str], missing: Collection[str]) -> None:
        """Rows that are ``asked`` are shown, and those that a guideline is ``missing`` in bold."""
        for name, question in self._questions.items():
            self._labels[name].visible = self.editors[name].visible = name in {*asked, *missing}
            label = f"{question.label}, {question.unit}:" if question.unit else f"{question.label}:"
            self._labels[name].text = f"<b>{label}</b>" if name in missing else label
            if name not in self._answers or answers.get(name) != self._answers[name]:  # or typing would be undone
                self._fill(name, answers.get(name))

    def forget(self) -> None:
        """Let the next ``show`` overwrite whatever has been typed."""
        self._answers.clear()

    def _fill(self, name: str, answer: Any) -> None:
        self._answers[name] = answer
        if self._questions[name].limits:
            show_value(self.editors[name], "" if answer is None else f"{answer:.10g}")
        else:
            show_value(self.editors[name], {None: "", True: "yes", False: "no"}.get(answer, answer))

    def _choiceEditor(self, name: str) -> qt.QComboBox:
        box = self.editors[name] = qt.QComboBox()
        box.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        box.minimumContentsLength = SHORTEST_CHOICE
        self.setChoices(name, self._questions[name].choices or YES_NO)
        answers = {"": None, "yes": True, "no": False}
        box.connect(
            "currentIndexChanged(int)", lambda: self._enter(name, answers.get(box.currentData, box.currentData))
        )
        return box

    def _numberEditor(self, name: str) -> qt.QLineEdit:
        edit = qt.QLineEdit()
        edit.placeholderText = NOT_ENTERED
        edit.connect("editingFinished()", lambda: self._enter(name, _number(edit.text.strip())))
        return edit

    def _enter(self, name: str, answer: Any) -> None:
        if answer != self._answers.get(name):
            self._answers[name] = answer
            self._entered(name, answer)


def _number(text: str) -> float | str | None:
    try:
        return float(text) if text else None
    except ValueError:
        return text
