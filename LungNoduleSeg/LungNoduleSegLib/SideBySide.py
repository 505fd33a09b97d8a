"""The current CT in the red view and the earlier one in the yellow, each following the other through a registration."""

import json
from collections.abc import Sequence

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from lungseg.imaging.grid import Point, as_point
from lungseg.mrml import views
from lungseg.mrml.earlier_scan import header_of
from lungseg.mrml.own_scan import LENT, layers_of
from lungseg.mrml.points import swap_ras_lps
from lungseg.mrml.scene import Volume
from lungseg.mrml.section import Section
from lungseg.study.registration import Registration

CURRENT_VIEW, EARLIER_VIEW = "Red", "Yellow"
LAYOUT = slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView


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
        if not other.GetAttribute(LENT):
            views.show_ct(volume)
            other.SetAttribute(LENT, json.dumps([manager.layout, other.GetOrientation()]))
            manager.setLayout(LAYOUT)
        if layers_of(other).GetBackgroundVolumeID() != earlier.GetID():
            views.set_lung_window(earlier)
            layers_of(other).SetBackgroundVolumeID(earlier.GetID())
        layers_of(other).SetDoPropagateVolumeSelection(False)
        _caption(CURRENT_VIEW, _("Current: {when}").format(when=_when(volume)))
        _caption(EARLIER_VIEW, _("Earlier: {when}").format(when=_when(earlier)))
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
        if other is None or not other.GetAttribute(LENT):
            return
        layout, orientation = json.loads(other.GetAttribute(LENT))
        other.RemoveAttribute(LENT)
        for name in (CURRENT_VIEW, EARLIER_VIEW):
            _caption(name, "")
        layers_of(other).SetDoPropagateVolumeSelection(True)
        layers_of(other).SetBackgroundVolumeID(layers_of(current).GetBackgroundVolumeID())
        other.SetOrientation(orientation if other.HasSliceOrientationPreset(orientation) else "Sagittal")
        other.JumpSliceByCentering(*_centre(current))
        if manager is not None and manager.layout == LAYOUT:
            manager.setLayout(layout)

    def centreEarlier(self, pointLps: Sequence[float]) -> None:
        """Move the earlier view alone, onto a lesion's own centre."""
        if self._registration is not None:
            other, self._isFollowing = _sliceNodes()[1], True
            other.JumpSliceByCentering(*swap_ras_lps(pointLps))
            self._poses[EARLIER_VIEW], self._isFollowing = _pose(other), False

    def inCurrentScan(self, earlierLps: Point) -> Point:
        return as_point(self._registration.to_later(earlierLps)) if self._registration else earlierLps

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


def _when(volume: Volume) -> str:
    day = header_of(volume).day
    return day.isoformat() if day else volume.GetName()


def _caption(viewName: str, text: str) -> None:
    """Write at the top of a slice view. Slicer's own annotations take the corners."""
    manager = slicer.app.layoutManager()
    if (widget := manager and manager.sliceWidget(viewName)) is not None:
        widget.sliceView().cornerAnnotation().SetText(vtk.vtkCornerAnnotation.UpperEdge, text)
        widget.sliceView().scheduleRender()


def _centre(view: slicer.vtkMRMLSliceNode) -> Point:
    """Return the RAS point in the middle of a view, however it has been panned."""
    return as_point((slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS()) @ [*view.GetXYZOrigin(), 1])[:3])


def _pose(view: slicer.vtkMRMLSliceNode) -> np.ndarray:
    axes = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, :3]
    return np.array([*_centre(view), *axes.ravel(), view.GetFieldOfView()[1]])
