"""Keeps Segment Editor from harming our results, whichever module is open. Slicer loads this file at its start."""

import qt
import slicer
import vtk
from slicer.util import VTKObservationMixin

from lungseg.mrml.tags import holds_results

EDITOR_CLASS = "vtkMRMLSegmentEditorNode"
OWN_OVERWRITE_MODE = "LungSeg.OverwriteMode"  # the editor's setting from before it was given our results
EDIT_PAUSE_MS = 400  # between the last stroke and looking at what it changed


def segments_changed(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Call this after adding, replacing or removing a segment.

    The editor's Undo puts all segments back as they were before a stroke, which would also take back this change. Its
    history is therefore dropped. It keeps the history of its last segmentation while none is chosen.
    """
    for editor in slicer.util.getNodesByClass(EDITOR_CLASS):
        _allow_overlap(editor)
        module = getattr(slicer.modules, "SegmentEditorWidget", None)  # it exists once the module has been opened
        if module and editor.GetSingletonTag() == "SegmentEditor" and editor.GetSegmentationNode() in (node, None):
            module.editor.setUndoEnabled(True)  # this clears the history


def _allow_overlap(editor: slicer.vtkMRMLSegmentEditorNode) -> None:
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
    """Lets our segments overlap while they are edited, and marks an edited one as no longer automatic."""

    def __init__(self) -> None:
        self._editors, self._results = VTKObservationMixin(), VTKObservationMixin()
        self._editedIds: set[str] = set()
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._markEdits)
        scene = slicer.mrmlScene
        scene.AddObserver(scene.NodeAddedEvent, self._onNodeAddedOrRemoved)
        scene.AddObserver(scene.NodeRemovedEvent, self._onNodeAddedOrRemoved)
        scene.AddObserver(scene.EndBatchProcessEvent, self._follow)
        scene.AddObserver(scene.StartSaveEvent, self._markEdits)
        self._follow()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeAddedOrRemoved(self, _scene: object, _event: object, node: slicer.vtkMRMLNode) -> None:
        if node.IsA(EDITOR_CLASS):
            self._follow()

    def _follow(self, *_event: object) -> None:
        self._editors.removeObservers()
        for editor in slicer.util.getNodesByClass(EDITOR_CLASS):
            self._editors.addObserver(editor, vtk.vtkCommand.ModifiedEvent, self._onEditorChanged)
        self._onEditorChanged()

    def _onEditorChanged(self, *_event: object) -> None:
        editors = [] if slicer.mrmlScene.IsBatchProcessing() else slicer.util.getNodesByClass(EDITOR_CLASS)
        for editor in editors:
            _allow_overlap(editor)
        self._results.removeObservers()
        for node in {editor.GetSegmentationNode() for editor in editors} - {None}:
            self._results.addObserver(node, slicer.vtkSegmentation.SourceRepresentationModified, self._onEdited)

    def _onEdited(self, node: slicer.vtkMRMLSegmentationNode, _event: object) -> None:
        self._editedIds.add(node.GetID())
        self._timer.start(EDIT_PAUSE_MS)

    def _markEdits(self, *_event: object) -> None:
        while self._editedIds:
            node = slicer.mrmlScene.GetNodeByID(self._editedIds.pop())
            if holds_results(node):
                from lungseg.mrml.segments import mark_edits

                mark_edits(node)
