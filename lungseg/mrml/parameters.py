"""Keeps widgets and the module's parameter node in step, so that the panel's state is saved with the scene."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

import qt
import slicer

from lungseg.mrml.scene import link

VERSION_KEY, VERSION = "FormatVersion", "1"
LIST_MARGIN = 40  # beside the longest choice, which the open list shows whole however narrow the box is

# By class: the property that holds the value, and the signal of its change.
VALUES = {
    "QCheckBox": ("checked", "toggled(bool)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "ctkSliderWidget": ("value", "valueChanged(double)"),
    "ctkPathLineEdit": ("currentPath", "textChanged(QString)"),
}


def set_choices(box: qt.QComboBox, labels: Mapping[str, str], current: str | None = None) -> None:
    """Fill a combo box. ``box.currentData`` is then a key, and scenes store that, never the translated label."""
    box.clear()
    for key, label in labels.items():
        box.addItem(label, key)
    box.view().minimumWidth = LIST_MARGIN + max(map(box.fontMetrics().horizontalAdvance, labels.values()), default=0)
    if current in labels:
        box.currentIndex = box.findData(current)


def clear_on_removal(selector: slicer.qMRMLNodeComboBox) -> None:
    """Slicer would select the neighbour of a deleted node, and the next result would be written into that."""

    def clear(node: slicer.vtkMRMLNode) -> None:
        if selector.noneEnabled and node is selector.currentNode():
            selector.setCurrentNode(None)

    selector.connect("nodeAboutToBeRemoved(vtkMRMLNode*)", clear)


class ValueBinding:
    """A widget whose value is stored as JSON. Its value when it is bound is the default."""

    def __init__(self, key: str, widget: qt.QWidget) -> None:
        self.key, self.widget = key, widget
        self.property, self.signal = VALUES.get(widget.className(), ("currentData", "currentIndexChanged(int)"))
        self.default = getattr(widget, self.property)
        # CTK itself is silent about a path that is empty or does not match its filter, such as one in quotes.
        self.sender = widget.findChild(qt.QLineEdit) if widget.className() == "ctkPathLineEdit" else widget

    def store(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        node.SetParameter(self.key, json.dumps(getattr(self.widget, self.property)))

    def load(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        value = self._stored(node)
        if self.property == "currentData":
            index = self.widget.findData(value)
            self.widget.currentIndex = index if index >= 0 else self.widget.findData(self.default)
        elif getattr(self.widget, self.property) != value:
            setattr(self.widget, self.property, value)

    def _stored(self, node: slicer.vtkMRMLScriptedModuleNode) -> Any:
        try:
            value = json.loads(node.GetParameter(self.key))
        except ValueError:
            return self.default
        return value if isinstance(value, str) == isinstance(self.default, str) else self.default


class NodeBinding:
    """A node selector. One that offers no "None" takes the volume on view, or else the first, when it has none."""

    signal = "currentNodeChanged(vtkMRMLNode*)"

    def __init__(self, key: str, widget: slicer.qMRMLNodeComboBox) -> None:
        self.key, self.widget, self.sender = key, widget, widget
        clear_on_removal(widget)

    def store(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        link(node, self.key, self.widget.currentNode())

    def load(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        chosen = node.GetNodeReference(self.key)
        if chosen is None and not self.widget.noneEnabled and self.widget.nodeCount() > 0:
            offered = [self.widget.nodeFromIndex(index) for index in range(self.widget.nodeCount())]
            on_view = slicer.app.applicationLogic().GetSelectionNode().GetActiveVolumeID()
            chosen = next((each for each in offered if each.GetID() == on_view), offered[0])
            link(node, self.key, chosen)
        self.widget.setCurrentNode(chosen)


class Parameters:
    """All bindings of one panel. ``changed`` is called once widgets and node agree again."""

    def __init__(self, get_node: Callable[[], slicer.vtkMRMLScriptedModuleNode], changed: Callable[[], None]) -> None:
        self._getNode, self._changed = get_node, changed
        self._bindings: list[ValueBinding | NodeBinding] = []
        self._loading = False
        self.paused = False
        """While a scene is closed or read. Selectors are rebuilt after the scene has stopped saying that it is busy."""

    @property
    def isSettled(self) -> bool:
        """Whether the widgets show the scene as it is, so that a change of one is the user's."""
        return not (self._loading or self.paused or slicer.mrmlScene.IsBatchProcessing())

    def bind(self, key: str, widget: qt.QWidget) -> None:
        binding = NodeBinding(key, widget) if widget.className() == "qMRMLNodeComboBox" else ValueBinding(key, widget)
        self._bindings.append(binding)
        binding.sender.connect(binding.signal, self._store)

    def load(self, *_event: object) -> None:
        """Show what the node holds."""
        if not self.isSettled:
            return
        self._loading = True
        try:
            node = self._getNode()
            for binding in self._bindings:
                binding.load(node)
        finally:
            self._loading = False
        self._changed()

    def clear(self) -> None:
        self._bindings.clear()

    def _store(self) -> None:
        if not self.isSettled or not self._bindings:
            return
        self._loading = True
        try:
            node = self._getNode()
            with slicer.util.NodeModify(node):
                node.SetParameter(VERSION_KEY, VERSION)
                for binding in self._bindings:
                    binding.store(node)
        finally:
            self._loading = False
        self.load()
