"""Stand-ins for the modules of Slicer that ours hand over to or appear in: Segment Editor, Plots, Sample Data, Data."""

import sys
import types
from pathlib import Path
from urllib.request import urlretrieve

import numpy as np
import slicer
from vtk.util.numpy_support import vtk_to_numpy


class qMRMLSegmentEditorWidget:
    """Paints and undoes with Slicer's own logic, and keeps its selection in the same node as the real one."""

    visible = False

    def __init__(self):
        scene = slicer.mrmlScene
        self.node = scene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
        if self.node is None:
            self.node = slicer.vtkMRMLSegmentEditorNode()
            self.node.SetSingletonTag("SegmentEditor")
            scene.AddNode(self.node)
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetMRMLScene(scene)
        self._logic.SetSegmentEditorNode(self.node)
        self._logic.SetMaximumNumberOfUndoStates(10)

    def setSegmentationNode(self, node):
        self._logic.SetSegmentationNode(node)

    def segmentationNode(self):
        return self.node.GetSegmentationNode()

    def findChild(self, _kind, name):
        return {"RedoButton": types.SimpleNamespace(enabled=self._logic.CanRedo())}[name]

    def redo(self):
        self._logic.Redo()

    def setSourceVolumeNode(self, node):
        assert self.node.GetSegmentationNode(), "Segment Editor needs a segmentation before a source volume"
        self._logic.SetSourceVolumeNode(node)

    def setCurrentSegmentID(self, segment_id):
        self._logic.SetCurrentSegmentID(segment_id)

    def setUndoEnabled(self, enabled):
        if enabled:
            self._logic.ClearUndoState()

    def undo(self):
        """In Slicer, putting back both the name and the colour of a segment counts as a new change."""
        if self._logic.CanUndo():
            segmentation = self.segmentationNode().GetSegmentation()
            looks = [
                (each, each.GetName(), each.GetColor())
                for each in map(segmentation.GetSegment, segmentation.GetSegmentIDs())
            ]
            self._logic.Undo()
            for segment, name, colour in looks:
                if segment.GetName() != name and segment.GetColor() != colour:
                    segment.Modified()

    def stroke(self, node, segment_id, box, erase=False):
        """What the user does: choose a segment and paint a (k, j, i) box of the editor's grid. Returns its voxels."""
        self.setSegmentationNode(node)
        self.setSourceVolumeNode(node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole()))
        self.setCurrentSegmentID(segment_id)
        self._logic.SaveStateForUndo()
        self._logic.ResetModifierLabelmapToDefault()
        brush = self._logic.GetModifierLabelmap()
        voxels = vtk_to_numpy(brush.GetPointData().GetScalars()).reshape(brush.GetDimensions()[::-1])
        voxels[box] = 1
        brush.Modified()
        mode = self._logic.ModificationModeRemove if erase else self._logic.ModificationModeAdd
        self._logic.ModifySegmentByLabelmap(node, segment_id, brush, mode, True, False)
        return np.array(voxels, bool)

    def close(self):
        self._logic.SetSegmentEditorNode(None)
        self._logic.SetMRMLScene(None)


def shown_chart():
    view = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLPlotViewNode")
    return view and view.GetPlotChartNode()


def _show_chart(chart):
    scene = slicer.mrmlScene
    view = scene.GetFirstNodeByClass("vtkMRMLPlotViewNode") or scene.AddNewNodeByClass("vtkMRMLPlotViewNode")
    view.SetMappedInLayout(True)
    view.SetPlotChartNodeID(chart.GetID())

    def all_series():
        return map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes()))

    def redraw(table, _event):
        """Slicer's view follows each change of a table at once, and logs an error if a series lacks its column."""
        for series in (each for each in all_series() if each and each.GetTableNode() is table):
            assert table.GetColumnIndex(series.GetYColumnName()) >= 0, "No Y column is set"

    for table in {each.GetTableNode() for each in all_series()}:
        table.AddObserver("ModifiedEvent", redraw)


class SampleDataLogic:
    @staticmethod
    def registerCustomSampleDataSource(category, **source):
        if not isinstance(source.get("uris"), str | list | tuple):
            raise TypeError("Sample Data takes the length of uris, even with a custom downloader")
        sources = vars(slicer.modules).setdefault("sampleDataSources", {})
        sources.setdefault(category, []).append(types.SimpleNamespace(**source))


file_readers = {}
"""By their type of file."""


def download_sample(name):
    """As in Slicer, the custom downloader is ignored, and the file goes to the reader of its type."""
    (source,) = (
        each for group in slicer.modules.sampleDataSources.values() for each in group if each.sampleName == name
    )
    assert source.uris.startswith("file:"), "The tests run offline"
    file, _headers = urlretrieve(source.uris, Path(slicer.app.temporaryPath, source.fileNames))
    reader = file_readers[source.loadFileTypes]
    assert reader.load({"fileName": str(file), "name": source.nodeNames})
    return slicer.mrmlScene.GetNodeByID(reader.parent.loadedNodes[0])


class qSlicerSubjectHierarchyPluginHandler:
    plugins = []

    @classmethod
    def instance(cls):
        return cls

    @classmethod
    def registerPlugin(cls, plugin):
        assert plugin.name not in ("", *(each.name for each in cls.plugins)), "A plugin needs a name of its own"
        cls.plugins.append(plugin)


def context_menu(node):
    """The actions that scripted plugins offer for a node in the Data module, by their text."""
    handler, shown = qSlicerSubjectHierarchyPluginHandler, {}
    item = slicer.mrmlScene.GetSubjectHierarchyNode().GetItemByDataNode(node)
    for plugin in handler.plugins:
        for action in plugin.script.itemContextMenuActions():
            action.visible = False
        plugin.script.showContextMenuActionsForItem(item)
        shown |= {action.text: action for action in plugin.script.itemContextMenuActions() if action.visible}
    return shown


def install(qt):
    class qSlicerSubjectHierarchyScriptedPlugin(qt.QObject):
        def setPythonSource(self, file):
            """Slicer finds the class by the file's name, in the module of that name."""
            stem = Path(file).stem
            self.script = getattr(sys.modules[stem], f"{stem}SubjectHierarchyPlugin")(self)
            return True

    slicer.qSlicerSubjectHierarchyScriptedPlugin = qSlicerSubjectHierarchyScriptedPlugin
    slicer.qSlicerSubjectHierarchyPluginHandler = qSlicerSubjectHierarchyPluginHandler
    sample_data = types.SimpleNamespace(SampleDataLogic=SampleDataLogic, downloadSample=download_sample)
    sys.modules.setdefault("SampleData", sample_data)
    plots = types.SimpleNamespace(ShowChartInLayout=_show_chart)
    slicer.modules.plots = types.SimpleNamespace(logic=lambda: plots)
