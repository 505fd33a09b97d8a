"""Scripted effects of Segment Editor: their loading, their adaptor and the mouse. The editing is Slicer's own logic."""

import importlib.util
import sys
import types
from pathlib import Path

import numpy as np
import slicer
import vtk

registered = []


class qSlicerSegmentEditorAbstractEffect:
    ModificationModeSet, ModificationModeAdd, ModificationModeRemove, ModificationModeRemoveAll = range(4)


class qSlicerSegmentEditorScriptedEffect:
    """Its public members are properties or Q_INVOKABLE in Slicer, and it takes no new attributes."""

    __slots__ = ("_actors", "_editor", "_script", "_source", "_widgets", "name", "perSegment", "title")

    def __init__(self, parent):
        self.name, self.title, self.perSegment = "", "", True
        self._actors, self._widgets, self._editor = [], [], None

    def setPythonSource(self, file):
        """The module is named after the file's folder, and replaces any of that name that lacks the class."""
        assert isinstance(file, str)
        self._source = path = Path(file)
        module_name, class_name = path.parent.name, path.stem.removesuffix("Effect") + "Effect"
        if not hasattr(sys.modules.get(module_name), class_name):
            spec = importlib.util.spec_from_file_location(module_name, path)
            sys.modules[module_name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[module_name])
        self._script = getattr(sys.modules[module_name], class_name)(self)
        return True

    def self(self):
        return self._script

    def addOptionsWidget(self, widget):
        self._widgets.append(widget)

    def parameterSetNode(self):
        return self._editor.node

    def confirmCurrentSegmentVisible(self):
        return 1

    def sourceVolumeImageData(self):
        logic = self._editor._logic
        return logic.GetAlignedSourceVolume() if logic.UpdateAlignedSourceVolume() else None

    def saveStateForUndo(self):
        self._editor._logic.SaveStateForUndo()

    def modifySelectedSegmentByLabelmap(self, labelmap, mode, /):
        node, logic = self._editor.node, self._editor._logic
        modes = [getattr(logic, f"ModificationMode{name}") for name in ("Set", "Add", "Remove", "RemoveAll")]
        segmentation, segment_id = node.GetSegmentationNode(), node.GetSelectedSegmentID()
        logic.ModifySegmentByLabelmap(segmentation, segment_id, labelmap, modes[mode], self.perSegment, False)

    def addActor2D(self, view, actor):
        assert actor.IsA("vtkActor2D")
        self._actors.append((view, actor))

    def removeActor2D(self, view, actor):
        self._actors.remove((view, actor))

    def scheduleRender(self, view):
        pass


class AbstractScriptedSegmentEditorEffect:
    def __init__(self, scriptedEffect):
        self.scriptedEffect = scriptedEffect

    def register(self):
        assert self.scriptedEffect.name, "An effect cannot be registered without a name"
        if self.scriptedEffect.name not in [each.name for each in registered]:
            registered.append(self.scriptedEffect)

    def xyToRas(self, xy, viewWidget):
        assert all(isinstance(each, int) for each in xy), "QPoint takes integers"
        return list(viewWidget._node.GetXYToRAS().MultiplyPoint((*xy, 0, 1))[:3])


class qMRMLSliceWidget:
    def __init__(self, node):
        self._node = node

    def className(self):
        return type(self).__name__


class ActiveEffect:
    """A registered effect as an editor clones and activates it, with a mouse in the red slice view."""

    def __init__(self, editor, name):
        self.adaptor = next(each for each in registered if each.name == name).self().clone()
        self.adaptor._editor, self.script = editor, self.adaptor.self()
        assert not self.script.icon().isNull()
        assert isinstance(self.script.helpText(), str)
        self.script.setupOptionsFrame()
        self.script.activate()
        self._view = qMRMLSliceWidget(slicer.app.layoutManager().views["Red"].node)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()

    def drag(self, *points_ras, control=False, shift=False):
        """Press at the first point and release at the last. Returns whether the effect took the press."""
        node = self._view._node
        node.JumpSliceByCentering(*points_ras[0])
        to_xy = np.linalg.inv(slicer.util.arrayFromVTKMatrix(node.GetXYToRAS()))
        first, *_, last = [np.rint(to_xy @ (*point, 1))[:2].astype(int).tolist() for point in points_ras * 2]
        command, taken = vtk.vtkCommand, []
        for event, xy in (
            (command.LeftButtonPressEvent, first),
            (command.MouseMoveEvent, last),
            (command.LeftButtonReleaseEvent, last),
        ):
            self._interactor.SetEventInformation(*xy, control, shift)
            taken.append(self.script.processInteractionEvents(self._interactor, int(event), self._view))
            assert isinstance(taken[-1], bool), "Slicer ignores an answer that is no bool"
        assert not self.adaptor._actors, "A line stays in the view"
        return taken[0]


def install():
    slicer.qSlicerSegmentEditorAbstractEffect = qSlicerSegmentEditorAbstractEffect
    for name, member in (
        ("qSlicerSegmentationsEditorEffectsPythonQt", qSlicerSegmentEditorScriptedEffect),
        ("SegmentEditorEffects", AbstractScriptedSegmentEditorEffect),
    ):
        sys.modules[name] = types.ModuleType(name)
        setattr(sys.modules[name], member.__name__, member)
