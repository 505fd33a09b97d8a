"""Markups: the points that the user places in the views, and the lines that show a result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import qt
import slicer

from lungseg.imaging.grid import Point
from lungseg.mrml.images import from_world, ijk_to_local
from lungseg.mrml.own_scan import show_in_views, slice_views
from lungseg.mrml.scene import add_node

SAME_POINT_MM = 1e-3


class ActiveList:
    """The markup that the user's next point would go to, as it is now. There may be none."""

    def __init__(self) -> None:
        self._selection = slicer.app.applicationLogic().GetSelectionNode()
        self._className, self._id = (
            self._selection.GetActivePlaceNodeClassName(),
            self._selection.GetActivePlaceNodeID(),
        )

    def restore(self) -> None:
        if self._className and self._className != self._selection.GetActivePlaceNodeClassName():
            self._selection.SetReferenceActivePlaceNodeClassName(self._className)
        is_present = self._id and slicer.mrmlScene.GetNodeByID(self._id)
        self._selection.SetReferenceActivePlaceNodeID(self._id if is_present else None)


@contextmanager
def keeping_active_list() -> Iterator[None]:
    """Slicer makes each new markup the one that clicks go to, even while the user is placing a point elsewhere."""
    active = ActiveList()
    yield
    active.restore()


def new_point_list(
    name: str,
    rgb: Sequence[float],
    volume: slicer.vtkMRMLVolumeNode,
    *,
    is_saved: bool = True,
    is_listed: bool = True,
    is_line: bool = False,
) -> slicer.vtkMRMLMarkupsNode:
    """Return an empty list of unlabelled points, or a line, which moves with ``volume``."""
    kind = "vtkMRMLMarkupsLineNode" if is_line else "vtkMRMLMarkupsFiducialNode"
    with keeping_active_list():
        node = add_node(kind, name, beside=volume, is_listed=is_listed)
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.GetDisplayNode().SetSelectedColor(*rgb)
    node.GetDisplayNode().SetPointLabelsVisibility(False)
    for part in filter(None, (node, node.GetDisplayNode(), node.GetStorageNode())):
        part.SetSaveWithScene(is_saved)
    return node


def points_lps(node: slicer.vtkMRMLMarkupsNode | None) -> list[Point]:
    """Return the world positions of the placed points. The one that follows the mouse in place mode is left out."""
    return [] if node is None else [swap_ras_lps(node.GetNthControlPointPositionWorld(i)) for i in _placed(node)]


def remove_last_point(node: slicer.vtkMRMLMarkupsNode) -> None:
    node.RemoveNthControlPoint(_placed(node)[-1])


def swap_ras_lps(point: Sequence[float]) -> Point:
    return -float(point[0]), -float(point[1]), float(point[2])


def ijk_of(volume: slicer.vtkMRMLVolumeNode, point_lps: Sequence[float]) -> np.ndarray:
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
        self._before: tuple[ActiveList, int, list[str]] | None = None
        self._interaction = slicer.app.applicationLogic().GetInteractionNode()
        self._selection = slicer.app.applicationLogic().GetSelectionNode()
        self._observers = [
            (node, node.AddObserver("ModifiedEvent", self._update)) for node in (self._interaction, self._selection)
        ]
        button.checkable = True
        button.connect("clicked(bool)", self._onClicked)

    def stop(self) -> None:
        if self._placing():
            self._interaction.SwitchToViewTransformMode()

    def cleanup(self) -> None:
        self.stop()
        for node, tag in self._observers:
            node.RemoveObserver(tag)

    def _onClicked(self, checked: bool) -> None:
        if not checked:
            self.stop()
            return
        self._interaction.SwitchToViewTransformMode()  # another of these buttons hands back its list first
        points = self._getList()
        display = points.GetDisplayNode()
        before = ActiveList(), self._interaction.GetPlaceModePersistence(), list(display.GetViewNodeIDs())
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
            (active, persistence, viewIds), self._before = self._before, None
            if (points := slicer.mrmlScene.GetNodeByID(self._listId)) and points.GetDisplayNode():
                show_in_views(points.GetDisplayNode(), viewIds)
            if self._selection.GetActivePlaceNodeID() in (self._listId, None):  # unless the user has chosen a list
                active.restore()
            self._interaction.SetPlaceModePersistence(persistence)


def _placed(node: slicer.vtkMRMLMarkupsNode) -> list[int]:
    indices = range(node.GetNumberOfControlPoints())
    return [index for index in indices if node.GetNthControlPointPositionStatus(index) == node.PositionDefined]


def are_same_points(one: Sequence[Sequence[float]], other: Sequence[Sequence[float]]) -> bool:
    """Tell whether two lists have the same points, but for the rounding of a transform or a file."""
    return len(one) == len(other) and bool(np.allclose(one, other, rtol=0, atol=0.01))


def new_line(name: str, rgb: Sequence[float], class_name: str = "vtkMRMLMarkupsLineNode") -> slicer.vtkMRMLMarkupsNode:
    """Return a thin, locked line or curve without a label."""
    with keeping_active_list():
        line = add_node(class_name, name)
    line.SetLocked(True)
    display = line.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetSelectedColor(*rgb)
        display.SetGlyphScale(0.8)  # % of the view, so that the ends hide little
        display.SetLineThickness(0.4)
        display.SetPropertiesLabelVisibility(False)
    return line


def place_points(node: slicer.vtkMRMLMarkupsNode, wanted_lps: Sequence[Sequence[float]]) -> None:
    """Put the control points at these world positions, unless they are there already."""
    now = points_lps(node)
    if len(now) != len(wanted_lps) or not np.allclose(now, wanted_lps, rtol=0, atol=SAME_POINT_MM):
        slicer.util.updateMarkupsControlPointsFromArray(node, np.array(list(map(swap_ras_lps, wanted_lps))), world=True)
