"""The current CT in the red view and the earlier one in the yellow, each following the other through a registration."""

import json
from collections.abc import Sequence

import numpy as np
import slicer
import vtk

from LungNoduleSegLib import Calipers
from lungseg.imaging.grid import Point, as_point
from lungseg.mrml import views
from lungseg.mrml.points import swap_ras_lps
from lungseg.mrml.records import Volume
from lungseg.mrml.section import Section
from lungseg.mrml.tags import source_volume
from lungseg.study.registration import Registration

CURRENT_VIEW, EARLIER_VIEW = "Red", "Yellow"
LAYOUT = slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView
CONFINED = "LungSeg.Confined"  # marks a display node that was shown in all views before


class SideBySide:
    """What it needs to undo itself is in the scene, so it also ends a comparison that was saved while on view."""

    def __init__(self, section: Section) -> None:
        self._section = section
        self._registration: Registration | None = None
        self._poses: dict[str, np.ndarray] = {}
        self._isFollowing = False

    def show(self, volume: Volume, earlier: Volume, registration: Registration) -> None:
        """Begin, or go on with these scans."""
        manager, (current, other) = slicer.app.layoutManager(), _sliceNodes()
        if manager is None or current is None or other is None:
            return
        if not other.GetAttribute(views.LENT):
            views.show_ct(volume)
            other.SetAttribute(views.LENT, json.dumps([manager.layout, other.GetOrientation()]))
            manager.setLayout(LAYOUT)
        if _layers(other).GetBackgroundVolumeID() != earlier.GetID():
            views.set_lung_window(earlier)
            _layers(other).SetBackgroundVolumeID(earlier.GetID())
        _layers(other).SetDoPropagateVolumeSelection(False)
        _confine(earlier, other)
        wasLinked, self._registration = self._registration is not None, registration
        if not wasLinked:
            self._follow(current)
            self._section.observe(self._onMoved, [(each, vtk.vtkCommand.ModifiedEvent) for each in (current, other)])

    def release(self) -> None:
        """Stop linking the views, and leave them as they are."""
        self._registration = None
        self._section.observe(self._onMoved, ())

    def hide(self) -> None:
        """Give the views back as they were."""
        self.release()
        manager, (current, other) = slicer.app.layoutManager(), _sliceNodes()
        if other is None or not other.GetAttribute(views.LENT):
            return
        layout, orientation = json.loads(other.GetAttribute(views.LENT))
        other.RemoveAttribute(views.LENT)
        _layers(other).SetDoPropagateVolumeSelection(True)
        _layers(other).SetBackgroundVolumeID(_layers(current).GetBackgroundVolumeID())
        other.SetOrientation(orientation if other.HasSliceOrientationPreset(orientation) else "Sagittal")
        other.JumpSliceByCentering(*_centre(current))
        for display in slicer.util.getNodesByClass("vtkMRMLDisplayNode"):
            if display.GetAttribute(CONFINED):
                display.RemoveAllViewNodeIDs()
                display.RemoveAttribute(CONFINED)
        if manager is not None and manager.layout == LAYOUT:
            manager.setLayout(layout)

    def centreEarlier(self, pointLps: Sequence[float]) -> None:
        """Move the earlier view alone, onto a lesion's own centre."""
        if self._registration is not None:
            other, self._isFollowing = _sliceNodes()[1], True
            other.JumpSliceByCentering(*swap_ras_lps(pointLps))
            self._poses[EARLIER_VIEW], self._isFollowing = _pose(other), False

    def inCurrentScan(self, clickLps: Point) -> Point:
        """Return the place in the current CT that a click means, if it was made in the view of the earlier one."""
        crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
        if self._registration and crosshair and crosshair.GetCursorPositionXYZ([0.0] * 3) is _sliceNodes()[1]:
            return as_point(self._registration.to_later(clickLps))
        return clickLps

    def _onMoved(self, view: slicer.vtkMRMLSliceNode, _event: object) -> None:
        if not (self._isFollowing or np.allclose(_pose(view), self._poses[view.GetLayoutName()], atol=1e-3)):
            self._follow(view)

    def _follow(self, leader: slicer.vtkMRMLSliceNode) -> None:
        """Give the other view the same orientation and zoom, with the same tissue in its middle."""
        assert self._registration is not None
        current, other = _sliceNodes()
        follower = other if leader is current else current
        mapped = self._registration.to_later if leader is other else self._registration.to_earlier
        # The height is the zoom, since Slicer keeps that when a view is resized.
        (_width, height, _depth), (ownWidth, ownHeight, ownDepth) = leader.GetFieldOfView(), follower.GetFieldOfView()
        self._isFollowing = True
        try:
            with slicer.util.NodeModify(follower):
                follower.GetSliceToRAS().DeepCopy(leader.GetSliceToRAS())
                follower.SetFieldOfView(ownWidth * height / ownHeight, height, ownDepth)
                follower.UpdateMatrices()
                follower.JumpSliceByCentering(*swap_ras_lps(mapped(swap_ras_lps(_centre(leader))).tolist()))
        finally:
            self._isFollowing = False
        self._poses = {each.GetLayoutName(): _pose(each) for each in (current, other)}


def _sliceNodes() -> list[slicer.vtkMRMLSliceNode]:
    return [slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode") for name in (CURRENT_VIEW, EARLIER_VIEW)]


def _layers(view: slicer.vtkMRMLSliceNode) -> slicer.vtkMRMLSliceCompositeNode:
    return slicer.mrmlScene.GetSingletonNode(view.GetLayoutName(), "vtkMRMLSliceCompositeNode")


def _centre(view: slicer.vtkMRMLSliceNode) -> Point:
    """Return the RAS point in the middle of a view, however it has been panned."""
    return as_point((slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS()) @ [*view.GetXYZOrigin(), 1])[:3])


def _pose(view: slicer.vtkMRMLSliceNode) -> np.ndarray:
    axes = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, :3]
    return np.array([*_centre(view), *axes.ravel(), view.GetFieldOfView()[1]])


def _confine(earlier: Volume, view: slicer.vtkMRMLSliceNode) -> None:
    """Show the earlier scan's outlines in its view alone, and all others in the other views alone."""
    others = [each.GetID() for each in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode") if each is not view]
    models = [each for each in slicer.util.getNodesByClass("vtkMRMLModelNode") if not each.GetHideFromEditors()]
    groups = [(models, others)]
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        groups.append(([node, *Calipers.linesOf(node)], [view.GetID()] if source_volume(node) is earlier else others))
    for nodes, viewIds in groups:
        for display in filter(None, (each.GetDisplayNode() for each in nodes)):
            isOurs = display.GetAttribute(CONFINED) or not display.GetNumberOfViewNodeIDs()
            if isOurs and list(display.GetViewNodeIDs()) != viewIds:
                with slicer.util.NodeModify(display):
                    display.SetAttribute(CONFINED, "1")
                    display.RemoveAllViewNodeIDs()
                    for viewId in viewIds:
                        display.AddViewNodeID(viewId)
