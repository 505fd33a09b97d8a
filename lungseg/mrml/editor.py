"""Follows Segment Editor, and keeps it from harming our results. Slicer loads this file at its start."""

from collections.abc import Callable

import qt
import slicer
import vtk

from lungseg.mrml.scene import Observer, Segmentation, single_shot
from lungseg.mrml.tags import holds_results

EDITOR_CLASS = "vtkMRMLSegmentEditorNode"
OWN_OVERWRITE_MODE = "LungSeg.OverwriteMode"  # the editor's setting from before it was given our results
EDIT_PAUSE_MS = 400  # between the last stroke and looking at what it changed


def segments_changed(node: Segmentation) -> None:
    """Call this after adding, replacing or removing a segment.

    The editor's Undo puts all segments back as they were before a stroke, which would also take back this change. Its
    history is therefore dropped. It keeps the history of its last segmentation while none is chosen.
    """
    for editor in slicer.util.getNodesByClass(EDITOR_CLASS):
        allow_overlap(editor)
        module = getattr(slicer.modules, "SegmentEditorWidget", None)  # it exists once the module has been opened
        if module and editor.GetSingletonTag() == "SegmentEditor" and editor.GetSegmentationNode() in (node, None):
            module.editor.setUndoEnabled(True)  # this clears the history


def is_being_edited(node: Segmentation) -> bool:
    """Tell whether Segment Editor is open on ``node``.

    A segment must then keep its name and colour: Slicer loses its Redo when Undo has to put both back.
    """
    module = getattr(slicer.modules, "SegmentEditorWidget", None)
    return module is not None and module.editor.visible and module.editor.segmentationNode() is node


def allow_overlap(editor: slicer.vtkMRMLSegmentEditorNode) -> None:
    """By default a stroke erases all other segments under it, so painting a lung would eat its recovered tissue.

    The setting is changed once when the editor is given our results, and put back when it is given others.
    """
    own_mode, is_ours = editor.GetAttribute(OWN_OVERWRITE_MODE), holds_results(editor.GetSegmentationNode())
    if is_ours == bool(own_mode):
        return
    with slicer.util.NodeModify(editor):
        if is_ours:
            editor.SetAttribute(OWN_OVERWRITE_MODE, str(editor.GetOverwriteMode()))
            editor.SetOverwriteMode(editor.OverwriteNone)
        else:
            editor.RemoveAttribute(OWN_OVERWRITE_MODE)
            if editor.GetOverwriteMode() == editor.OverwriteNone:
                editor.SetOverwriteMode(int(own_mode))


class EditorWatcher:
    """Lets our segments overlap while they are edited, and passes ``edited`` each node of ours that has been."""

    def __init__(self, edited: Callable[[Segmentation], None]) -> None:
        self._edited, self._editedIds = edited, set[str]()
        self._editors, self._results = Observer(self._follow), Observer(self._onEdited)
        self._timer, scene = single_shot(self._afterPause), slicer.mrmlScene
        scene.AddObserver(scene.NodeAddedEvent, self._onNodeAddedOrRemoved)
        scene.AddObserver(scene.NodeRemovedEvent, self._onNodeAddedOrRemoved)
        scene.AddObserver(scene.EndBatchProcessEvent, self._follow)
        scene.AddObserver(scene.StartSaveEvent, self._report)
        self._follow()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeAddedOrRemoved(self, _scene: object, _event: object, node: slicer.vtkMRMLNode) -> None:
        if node.IsA(EDITOR_CLASS):
            self._follow()

    def _follow(self, *_event: object) -> None:
        editors = [] if slicer.mrmlScene.IsBatchProcessing() else slicer.util.getNodesByClass(EDITOR_CLASS)
        for editor in editors:
            allow_overlap(editor)
        self._editors.watch(editors)
        nodes = [each.GetSegmentationNode() for each in editors]
        self._results.watch(nodes, slicer.vtkSegmentation.SourceRepresentationModified)

    def _onEdited(self, node: Segmentation, _event: object) -> None:
        self._editedIds.add(node.GetID())
        self._timer.start(EDIT_PAUSE_MS)

    def _afterPause(self) -> None:
        """While the user could press Redo, changing even a segment's tag would end that."""
        isEdited = any(map(is_being_edited, filter(None, map(slicer.mrmlScene.GetNodeByID, self._editedIds))))
        if isEdited and slicer.modules.SegmentEditorWidget.editor.findChild(qt.QToolButton, "RedoButton").enabled:
            self._timer.start(EDIT_PAUSE_MS)
        else:
            self._report()

    def _report(self, *_event: object) -> None:
        while self._editedIds:
            if holds_results(node := slicer.mrmlScene.GetNodeByID(self._editedIds.pop())):
                self._edited(node)
