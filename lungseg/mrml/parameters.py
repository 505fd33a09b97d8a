"""The values of widgets: showing them, and keeping them in the module's parameter node, which a scene saves."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import qt
import slicer

from lungseg.mrml.scene import link

LIST_MARGIN = 40  # This lies beside the longest choice, which the open list shows whole however narrow the box is.
SELECTOR, PATH_EDIT = "qMRMLNodeComboBox", "ctkPathLineEdit"
# By class: the property that holds the value, and the signal of its change.
VALUES = {
    "QCheckBox": ("checked", "toggled(bool)"),
    "QComboBox": ("currentData", "currentIndexChanged(int)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "QLineEdit": ("text", "textChanged(QString)"),
    "QPlainTextEdit": ("plainText", "textChanged()"),
    "ctkSliderWidget": ("value", "valueChanged(double)"),
    PATH_EDIT: ("currentPath", "textChanged(QString)"),
    SELECTOR: ("", "currentNodeChanged(vtkMRMLNode*)"),
}


@contextmanager
def silenced(widget: qt.QWidget) -> Iterator[None]:
    was_blocked = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(was_blocked)


def value_of(widget: qt.QWidget) -> Any:
    return widget.currentNode() if widget.className() == SELECTOR else getattr(widget, VALUES[widget.className()][0])


def set_value(widget: qt.QWidget, value: Any) -> None:
    """Do as the user would. A combo box takes the key of a choice, and a node selector a node."""
    if widget.className() == SELECTOR:
        widget.setCurrentNode(value)
    elif widget.className() == "QComboBox":
        widget.currentIndex = widget.findData(value)
    elif value_of(widget) != value:
        setattr(widget, VALUES[widget.className()][0], value)


def show_value(widget: qt.QWidget, value: Any) -> None:
    """Do as ``set_value`` does, without the signals that stand for the user's doing."""
    with silenced(widget):
        set_value(widget, value)


def set_choices(box: qt.QComboBox, labels: Mapping[str, str], current: str | None = None) -> None:
    """Fill a combo box without a signal. Its ``currentData`` is a key, and scenes store that, not the label."""
    if [(box.itemData(index) or "", box.itemText(index)) for index in range(box.count)] != list(labels.items()):
        with silenced(box):
            box.clear()
            for key, label in labels.items():
                box.addItem(label, key)
        widths = map(box.fontMetrics().horizontalAdvance, labels.values())
        box.view().minimumWidth = LIST_MARGIN + max(widths, default=0)
    if current in labels:
        show_value(box, current)


def offered_nodes(selector: slicer.qMRMLNodeComboBox) -> dict[str, slicer.vtkMRMLNode]:
    """Return the nodes that a selector lists, by their IDs."""
    return {each.GetID(): each for each in map(selector.nodeFromIndex, range(selector.nodeCount()))}


def clear_on_removal(selector: slicer.qMRMLNodeComboBox) -> None:
    """Slicer would select the neighbour of a deleted node, and the next result would be written into that."""

    def clear(node: slicer.vtkMRMLNode) -> None:
        if selector.noneEnabled and node is selector.currentNode():
            selector.setCurrentNode(None)

    selector.connect("nodeAboutToBeRemoved(vtkMRMLNode*)", clear)


class Binding:
    """A widget whose value is stored as JSON, or whose node as a reference. Its first value is the default."""

    def __init__(self, key: str, widget: qt.QWidget, changed: Callable[[], None]) -> None:
        self.key, self.widget, kind = key, widget, widget.className()
        self.default = None if kind == SELECTOR else value_of(widget)
        if kind == SELECTOR:
            clear_on_removal(widget)
        # CTK itself is silent about a path that is empty or does not match its filter, such as one in quotes.
        (widget.findChild(qt.QLineEdit) if kind == PATH_EDIT else widget).connect(VALUES[kind][1], changed)

    def store(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        if self.widget.className() == SELECTOR:
            link(node, self.key, self.widget.currentNode())
        else:
            node.SetParameter(self.key, json.dumps(value_of(self.widget)))

    def load(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        set_value(self.widget, self._node(node) if self.widget.className() == SELECTOR else self._value(node))

    def _node(self, node: slicer.vtkMRMLScriptedModuleNode) -> slicer.vtkMRMLNode | None:
        """A selector that offers no "None" takes the volume on view, or else the first, when it has none."""
        if not (node.GetNodeReference(self.key) or self.widget.noneEnabled) and (offered := offered_nodes(self.widget)):
            on_view = slicer.app.applicationLogic().GetSelectionNode().GetActiveVolumeID()
            link(node, self.key, offered.get(on_view) or next(iter(offered.values())))
        return node.GetNodeReference(self.key)

    def _value(self, node: slicer.vtkMRMLScriptedModuleNode) -> Any:
        try:
            value = json.loads(node.GetParameter(self.key))
        except ValueError:
            return self.default
        is_unknown = self.widget.className() == "QComboBox" and self.widget.findData(value) < 0
        return self.default if is_unknown or isinstance(value, str) != isinstance(self.default, str) else value
