"""Markups: the points that the user places in the views, and the lines that show a result."""

from collections.abc import Callable, Sequence

import numpy as np
import qt
import slicer

from lungseg.imaging.grid import Point
from lungseg.mrml.images import from_world, ijk_to_local
from lungseg.mrml.own_scan import show_in_views, slice_views
from lungseg.mrml.scene import Observer, Segmentation, Volume, add_node, file_beside, link_part, unsaved
from lungseg.mrml.tags import source_volume

Points = Sequence[Sequence[float]]
SAME_POINT_MM = 1e-3
GREEN, RED = (0.2, 1.0, 0.2), (1.0, 0.15, 0.15)


def active_list_restorer() -> Callable[[], None]:
    """Return a call that makes the user's next point go to the markup that it would go to now, which may be none.

    Slicer gives it to each new markup, and to the last one used, even while the user is placing a point elsewhere.
    """
    selection = slicer.app.applicationLogic().GetSelectionNode()
    kind, node_id = selection.GetActivePlaceNodeClassName(), selection.GetActivePlaceNodeID()

    def restore() -> None:
        if kind and kind != selection.GetActivePlaceNodeClassName():
            selection.SetReferenceActivePlaceNodeClassName(kind)
        selection.SetReferenceActivePlaceNodeID(node_id if node_id and slicer.mrmlScene.GetNodeByID(node_id) else None)

    return restore


def _new_markup(kind: str, name: str, rgb: Sequence[float], *, is_listed: bool = True) -> slicer.vtkMRMLMarkupsNode:
    restore, node = active_list_restorer(), add_node(kind, name, is_listed=is_listed)
    restore()
    node.GetDisplayNode().SetSelectedColor(*rgb)
    return node


def new_point_list(
    name: str,
    rgb: Sequence[float],
    volume: Volume,
    *,
    is_saved: bool = True,
    is_listed: bool = True,
    is_line: bool = False,
) -> slicer.vtkMRMLMarkupsNode:
    """Return an empty list of unlabelled points, or a line, which moves with ``volume``."""
    kind = "vtkMRMLMarkupsLineNode" if is_line else "vtkMRMLMarkupsFiducialNode"
    node = _new_markup(kind, name, rgb, is_listed=is_listed)
    file_beside(volume, node)
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.GetDisplayNode().SetPointLabelsVisibility(False)
    return node if is_saved else unsaved(node)


def point_list_of(result: Segmentation, role: str, name: str, rgb: Sequence[float]) -> slicer.vtkMRMLMarkupsNode:
    """Return a list of points that belongs to a result, made if need be. "{name}" in its name stands for the scan's."""
    volume, points = source_volume(result) or result, result.GetNodeReference(role)
    return points or link_part(result, role, new_point_list(name.format(name=volume.GetName()), rgb, volume))


def points_lps(node: slicer.vtkMRMLMarkupsNode | None) -> list[Point]:
    """Return the world positions of the placed points. The one that follows the mouse in place mode is left out."""
    return [] if node is None else [swap_ras_lps(node.GetNthControlPointPositionWorld(i)) for i in _placed(node)]


def remove_last_point(node: slicer.vtkMRMLMarkupsNode) -> None:
    node.RemoveNthControlPoint(_placed(node)[-1])


def swap_ras_lps(point: Sequence[float] | np.ndarray) -> Point:
    return -float(point[0]), -float(point[1]), float(point[2])


def ijk_of(volume: Volume, point_lps: Sequence[float]) -> np.ndarray:
    """Return the volume's continuous voxel index at a point of the world."""
    return np.linalg.solve(ijk_to_local(volume), [*from_world(volume).TransformPoint(swap_ras_lps(point_lps)), 1])[:3]


class PlaceButton:
    """Makes a push button start and stop the placing of one point, into a list that need not exist until then.

    Afterwards the list that was active before is so again, or the user's own next point would go to ours.
    The 3D views take no point, since it would land on whatever surface lies in front.
    """

    def __init__(self, button: qt.QPushButton, getList: Callable[[], slicer.vtkMRMLMarkupsNode]) -> None:
        self._button, self._getList = button, getList
        self._listId = None
        self._before: tuple[Callable[[], None], int, list[str]] | None = None
        self._interaction = slicer.app.applicationLogic().GetInteractionNode()
        self._selection = slicer.app.applicationLogic().GetSelectionNode()
        self._observer = Observer(self._update)
        self._observer.watch([self._interaction, self._selection])
        button.checkable = True
        button.connect("clicked(bool)", self._onClicked)

    def stop(self) -> None:
        if self._placing():
            self._interaction.SwitchToViewTransformMode()

    def cleanup(self) -> None:
        self.stop()
        self._observer.watch()

    def _onClicked(self, checked: bool) -> None:
        if not checked:
            self.stop()
            return
        self._interaction.SwitchToViewTransformMode()  # another of these buttons hands back its list first
        points = self._getList()
        display = points.GetDisplayNode()
        before = active_list_restorer(), self._interaction.GetPlaceModePersistence(), list(display.GetViewNodeIDs())
        show_in_views(display, [each.GetID() for each in slice_views() if display.IsDisplayableInView(each.GetID())])
        self._listId = points.GetID()
        slicer.modules.markups.logic().SetActiveList(points)
        self._interaction.SwitchToSinglePlaceMode()
        self._before = before
        self._update()

    def _placing(self) -> bool:
        placing = self._interaction.GetCurrentInteractionMode() == self._interaction.Place
        return placing and self._listId is not None and self._selection.GetActivePlaceNodeID() == self._listId

    def _update(self, *_event: object) -> None:
        self._button.checked = self._placing()
        if self._before is not None and not self._placing():
            (restore, persistence, viewIds), self._before = self._before, None
            if (points := slicer.mrmlScene.GetNodeByID(self._listId)) and points.GetDisplayNode():
                show_in_views(points.GetDisplayNode(), viewIds)
            if self._selection.GetActivePlaceNodeID() in (self._listId, None):  # unless the user has chosen a list
                restore()
            self._interaction.SetPlaceModePersistence(persistence)


def _placed(node: slicer.vtkMRMLMarkupsNode) -> list[int]:
    indices = range(node.GetNumberOfControlPoints())
    return [index for index in indices if node.GetNthControlPointPositionStatus(index) == node.PositionDefined]


def are_same_points(one: Points, other: Points, within_mm: float = 0.01) -> bool:
    """Tell whether two lists have the same points, but for the rounding of a transform or a file."""
    return len(one) == len(other) and bool(np.allclose(one, other, rtol=0, atol=within_mm))


def new_line(name: str, rgb: Sequence[float], class_name: str = "vtkMRMLMarkupsLineNode") -> slicer.vtkMRMLMarkupsNode:
    """Return a thin, locked line or curve without a label."""
    line = _new_markup(class_name, name, rgb)
    line.SetLocked(True)
    display = line.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetGlyphScale(0.8)  # % of the view, so that the ends hide little
        display.SetLineThickness(0.4)
        display.SetPropertiesLabelVisibility(False)
    return line


def place_points(node: slicer.vtkMRMLMarkupsNode, wanted_lps: Points) -> None:
    """Put the control points at these world positions, unless they are there already."""
    if not are_same_points(points_lps(node), wanted_lps, SAME_POINT_MM):
        slicer.util.updateMarkupsControlPointsFromArray(node, np.array(list(map(swap_ras_lps, wanted_lps))), world=True)
