"""Keeps each result in the views that show its own scan, in any module. Slicer loads this file at its start."""

from collections.abc import Iterator
from functools import cache

import slicer
import vtk

from lungseg.mrml.parameters import silenced
from lungseg.mrml.scene import Observer, references, single_shot
from lungseg.mrml.tags import segment_ids, source_volume

PREFIX = "LungSeg."
DRAWN_PARTS = "vtkMRMLMarkupsNode", "vtkMRMLModelNode", "vtkMRMLLabelMapVolumeNode"
LENT = "LungSeg.Lent"  # marks the slice view that shows an earlier scan, and follows the others by itself
WAS_HIDDEN = "LungSeg.WasHidden"  # marks a display node that is hidden only because its scan is in no view
CONFINED = "LungSeg.Confined"  # marks a display node that was shown in all views before
BEFORE_THE_SELECTORS = 20.0


def slice_views() -> list[slicer.vtkMRMLSliceNode]:
    """Return all slice views, the red one first."""
    return sorted(slicer.util.getNodesByClass("vtkMRMLSliceNode"), key=lambda view: view.GetLayoutName() != "Red")


def own_slice_views() -> list[slicer.vtkMRMLSliceNode]:
    """Return the slice views but for one that is lent to an earlier scan, whose coordinates differ."""
    return [view for view in slice_views() if not view.GetAttribute(LENT)]


def layers_of(view: slicer.vtkMRMLSliceNode) -> slicer.vtkMRMLSliceCompositeNode:
    return slicer.mrmlScene.GetSingletonNode(view.GetLayoutName(), "vtkMRMLSliceCompositeNode")


def all_layers() -> list[slicer.vtkMRMLSliceCompositeNode]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def scans_in(view: slicer.vtkMRMLSliceNode) -> tuple[str, ...]:
    """Return the IDs of the volumes in a view, the background first."""
    layers = layers_of(view)
    return tuple(filter(None, (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()))) if layers else ()


@cache
def scan_watcher() -> "ScanWatcher":
    return ScanWatcher()


class ScanWatcher:
    """A result is looked at when it is new and when a view gets another scan. In between, the user may show any."""

    def __init__(self) -> None:
        self._layers = Observer(self.update)
        self._settled: set[tuple[str, str | None]] = set()
        self._scans: dict[str, tuple[str, ...]] = {}
        self._isUpdating = False
        self._timer, scene = single_shot(self.update), slicer.mrmlScene
        scene.AddObserver(scene.NodeAddedEvent, self._onNodeAdded)
        scene.AddObserver(scene.EndBatchProcessEvent, self._onBatchEnded)
        self._layers.watch(all_layers())

    def update(self, *_event: object) -> None:
        if self._isUpdating or slicer.mrmlScene.IsBatchProcessing():
            return
        scans = _scans_by_view()
        if scans != self._scans:
            self._scans, self._settled = scans, set()
        self._isUpdating = True
        try:
            for node, scan_id in _results() if any(scans.values()) else ():
                if node.GetDisplayNode() and (node.GetID(), scan_id) not in self._settled:
                    self._settled.add((node.GetID(), scan_id))
                    is_overlay = node.IsA("vtkMRMLLabelMapVolumeNode")
                    _place_overlay(node, scan_id) if is_overlay else _place(node, scan_id, scans)
        finally:
            self._isUpdating = False

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeAdded(self, _scene: object, _event: object, node: slicer.vtkMRMLNode) -> None:
        if node.IsA("vtkMRMLSliceCompositeNode"):
            self._layers.watch(all_layers())
        if node.IsA("vtkMRMLDisplayableNode") or node.IsA("vtkMRMLAbstractViewNode"):
            self._timer.start(0)  # A new node does not name its scan yet.

    def _onBatchEnded(self, *_event: object) -> None:
        self._settled = set()
        self._layers.watch(all_layers())
        self.update()


def _scans_by_view() -> dict[str, tuple[str, ...]]:
    """The 3D views count as showing the scans of the first slice view."""
    first = next(filter(None, map(scans_in, own_slice_views())), ())
    in_3d = {view.GetID(): first for view in slicer.util.getNodesByClass("vtkMRMLViewNode")}
    return {view.GetID(): scans_in(view) for view in slice_views()} | in_3d


def _results() -> Iterator[tuple[slicer.vtkMRMLDisplayableNode, str | None]]:
    """Yield all that the modules have drawn, each with the ID of its scan, or None if that was deleted."""
    for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode"):
        scan = source_volume(node)
        if not node.IsA("vtkMRMLSegmentationNode"):
            if scan and not node.GetSaveWithScene():
                yield node, scan.GetID()
        elif any(name.startswith(PREFIX) for name in node.GetAttributeNames()) or (scan and segment_ids(node)):
            parts = (each for each in references(node, PREFIX) if any(map(each.IsA, DRAWN_PARTS)))
            yield from ((each, scan and scan.GetID()) for each in (node, *parts))


def _place(node: slicer.vtkMRMLDisplayableNode, scan_id: str | None, scans: dict[str, tuple[str, ...]]) -> None:
    """Hide a node whose scan is in no view, and keep one whose scan is in some views out of the others."""
    display, is_on_view = node.GetDisplayNode(), any(scan_id in each for each in scans.values())
    allowed = [view_id for view_id, each in scans.items() if scan_id in each or not each]
    wanted = allowed if is_on_view and len(allowed) < len(scans) else []
    is_users_choice = display.GetNumberOfViewNodeIDs() and not display.GetAttribute(CONFINED)
    with slicer.util.NodeModify(display):
        if not is_users_choice and list(display.GetViewNodeIDs()) != wanted:
            show_in_views(display, wanted)
            display.SetAttribute(CONFINED, "1" if wanted else None)
        if not is_on_view and display.GetVisibility():
            display.SetVisibility(False)
            display.SetAttribute(WAS_HIDDEN, "1" if node.GetSaveWithScene() else None)  # A pointer does not return.
        elif is_on_view and display.GetAttribute(WAS_HIDDEN):
            display.SetVisibility(True)
            display.RemoveAttribute(WAS_HIDDEN)


def _place_overlay(overlay: slicer.vtkMRMLLabelMapVolumeNode, scan_id: str | None) -> None:
    """A label map is not hidden but taken out of the views' label layer. It remembers of which."""
    display = overlay.GetDisplayNode()
    taken_from = set((display.GetAttribute(WAS_HIDDEN) or "").split())
    for view in filter(scans_in, slice_views()):
        layers, is_own = layers_of(view), scan_id in scans_in(view)
        if not is_own and layers.GetLabelVolumeID() == overlay.GetID():
            layers.SetLabelVolumeID(None)
            taken_from.add(view.GetID())
        elif is_own and view.GetID() in taken_from:
            layers.SetLabelVolumeID(overlay.GetID())
            taken_from.remove(view.GetID())
    display.SetAttribute(WAS_HIDDEN, " ".join(sorted(taken_from)) or None)


def show_in_views(display: slicer.vtkMRMLDisplayNode, view_ids: list[str]) -> None:
    """An empty list stands for all views."""
    with slicer.util.NodeModify(display):
        display.RemoveAllViewNodeIDs()
        for view_id in view_ids:
            display.AddViewNodeID(view_id)


def guard_slice_controllers() -> None:
    """Keep Slicer's slice controllers from hiding segments.

    Each lists the visible segments of one segmentation. When it moves on to another, because that one is removed or a
    scene is read, it applies the old list to the new one and hides its segments. An empty list does no harm.
    """
    scene = slicer.mrmlScene
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _on_removing, BEFORE_THE_SELECTORS)
    for event in (scene.StartCloseEvent, scene.EndImportEvent):
        scene.AddObserver(event, lambda *_event: _empty_lists(), BEFORE_THE_SELECTORS)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _on_removing(_scene: object, _event: object, node: slicer.vtkMRMLNode) -> None:
    if node.IsA("vtkMRMLSegmentationNode"):
        _empty_lists(node)


def _empty_lists(of_node: slicer.vtkMRMLNode | None = None) -> None:
    manager = slicer.app.layoutManager()
    for name in manager.sliceViewNames() if manager is not None else ():
        selector = manager.sliceWidget(name).sliceController().findChild(slicer.qMRMLSegmentSelectorWidget)
        if selector is not None and of_node in (None, selector.currentNode()):
            with silenced(selector):
                selector.setSelectedSegmentIDs([])
