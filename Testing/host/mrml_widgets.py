"""Stand-ins for the widgets that Slicer ties to the scene."""

import vtk
from PySide6 import QtWidgets

from host.ctk_widgets import fill
from host.pythonqt import StandIn

BEFORE_MODULES, AFTER_MODULES = 10.0, -10.0  # the priorities of Slicer's scene models


class qMRMLWidget(StandIn, QtWidgets.QWidget):
    _scene = None

    def setMRMLScene(self, scene):
        self._scene = scene

    def mrmlScene(self):
        return self._scene


class qMRMLNodeComboBox(qMRMLWidget):
    """As in Slicer, a deleted node hands the selection to its neighbour, and renaming reports the node again.

    While a scene is closed or read, the box keeps its old nodes. It then drops them all and lists the new ones,
    signalling as it goes, at a time when the scene no longer says that it is busy.
    """

    PROPERTIES = {"nodeTypes": (), "showChildNodeTypes": True, "noneEnabled": False, "noneDisplay": "None"}
    PROPERTIES |= {"addEnabled": True, "removeEnabled": True, "renameEnabled": False}
    SIGNALS = ("currentNodeChanged(vtkMRMLNode*)", "nodeAboutToBeRemoved(vtkMRMLNode*)")
    _observers = []  # of all boxes: VTK crashes on an observer that Python has collected

    def __init__(self, parent=None):
        super().__init__(parent)
        self._nodes, self._current, self._name = [], None, None
        self._relabelling = {}
        self._box = QtWidgets.QComboBox(minimumContentsLength=8)
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        fill(self, self._box)

    @classmethod
    def _release_all(cls):
        while cls._observers:
            subject, tag, _callback = cls._observers.pop()
            subject.RemoveObserver(tag)

    def setMRMLScene(self, scene):
        super().setMRMLScene(scene)
        self._observe(scene, scene.NodeAddedEvent, self._add, BEFORE_MODULES)
        self._observe(scene, scene.NodeAboutToBeRemovedEvent, self._remove, AFTER_MODULES)
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self._observe(scene, event, self._rebuild, 0.0)
        self._rebuild()

    def currentNode(self):
        return self._current

    def _rebuild(self, *_event):
        for node in self._nodes:
            node.RemoveObserver(self._relabelling.pop(node))
        self._nodes = []
        self.setCurrentNode(None)
        for node in self._scene.GetNodes():
            self._add(node)

    def nodeCount(self):
        return len(self._nodes)

    def nodeFromIndex(self, index):
        return self._nodes[index] if 0 <= index < len(self._nodes) else None

    def setCurrentNode(self, node):
        node = node if node in self._nodes else None
        name = node.GetName() if node else self._get("noneDisplay")
        changed = node is not self._current or (node and name != self._name)
        self._current, self._name = node, name
        self._box.clear()
        self._box.addItem(name)
        if changed:
            self._emit("currentNodeChanged(vtkMRMLNode*)", node)

    def _observe(self, subject, event, action, priority):
        @vtk.calldata_type(vtk.VTK_OBJECT)
        def callback(caller, event, node=None):
            action(node)

        self._observers.append((subject, subject.AddObserver(event, callback, priority), callback))

    def _add(self, node):
        if self._scene.IsImporting():
            return
        matches = node.IsA if self._get("showChildNodeTypes") else node.GetClassName().__eq__
        if any(map(matches, self._get("nodeTypes"))) and not node.GetHideFromEditors():
            self._nodes.append(node)
            self._relabelling[node] = node.AddObserver("ModifiedEvent", self._relabel)
            if len(self._nodes) == 1 and not self._get("noneEnabled"):
                self.setCurrentNode(node)

    def _relabel(self, *event):
        if self._observers:  # not after the box was released
            self.setCurrentNode(self._current)

    def _remove(self, node):
        if node in self._nodes and not self._scene.IsClosing():
            node.RemoveObserver(self._relabelling.pop(node))
            self._emit("nodeAboutToBeRemoved(vtkMRMLNode*)", node)
            index = self._nodes.index(node)
            del self._nodes[index]
            if node is self._current:
                self.setCurrentNode(self.nodeFromIndex(min(index, len(self._nodes) - 1)))


class qMRMLCheckableNodeComboBox(qMRMLNodeComboBox):
    SIGNALS = (*qMRMLNodeComboBox.SIGNALS, "checkedNodesChanged()")
    _checked = frozenset()

    def _rebuild(self, *_event):
        self._checked = frozenset()
        super()._rebuild()

    def checkedNodes(self):
        return [node for node in self._nodes if node in self._checked]

    def setCheckState(self, node, state):
        self._checked = self._checked | {node} if state == state.Checked else self._checked - {node}
        self._box.setItemText(0, ", ".join(node.GetName() for node in self.checkedNodes()) or "None")
        self._emit("checkedNodesChanged()")


CLASSES = (qMRMLWidget, qMRMLNodeComboBox, qMRMLCheckableNodeComboBox)
