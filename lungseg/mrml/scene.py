"""Adding, linking, removing and observing nodes, and changing the scene whole or not at all."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count, product
from typing import TypeAlias

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from lungseg.errors import Cancelled
from lungseg.progress import Progress, span

Segmentation: TypeAlias = slicer.vtkMRMLSegmentationNode
Volume: TypeAlias = slicer.vtkMRMLVolumeNode


class Deleted(Cancelled):
    """Something that an action works on has left the scene. The text is a message for the user."""

    def __init__(self, name: str) -> None:
        super().__init__(_("{name} was deleted, so the job was stopped. Nothing was changed.").format(name=name))


class Observer:
    """Calls a handler for some events. Unlike Slicer's mixin, it lets go of the nodes that it no longer watches."""

    def __init__(self, handler: Callable[..., object]) -> None:
        self._handler = handler
        self._tags: dict[tuple[slicer.vtkMRMLNode, int], int] = {}

    def watch(self, nodes: Iterable[slicer.vtkMRMLNode | None] = (), *events: int) -> None:
        """Watch these events, or else any modification, of these nodes, in place of those that were watched."""
        self.watchEach(product(filter(None, nodes), events or [vtk.vtkCommand.ModifiedEvent]))

    def watchEach(self, sources: Iterable[tuple[slicer.vtkMRMLNode, int]]) -> None:
        if (wanted := set(sources)) != self._tags.keys():
            for (node, _event), tag in self._tags.items():
                node.RemoveObserver(tag)
            self._tags = {(node, event): node.AddObserver(event, self._handler) for node, event in wanted}


def single_shot(action: Callable[[], object]) -> qt.QTimer:
    """Return a timer that calls ``action`` once after each start."""
    timer = qt.QTimer()
    timer.setSingleShot(True)
    timer.connect("timeout()", action)
    return timer


def add_node(class_name: str, name: str, *, is_listed: bool = True) -> slicer.vtkMRMLNode:
    """Return a new node under a name that no other has, with its display nodes if it can be displayed.

    One that is not listed stays out of the Data module and of all selectors.
    """
    node = slicer.mrmlScene.CreateNodeByClass(class_name)
    node.UnRegister(None)  # Python holds it now.
    rename(node, name)
    if not is_listed:
        node.SetHideFromEditors(True)
    slicer.mrmlScene.AddNode(node)
    if node.IsA("vtkMRMLDisplayableNode"):
        node.CreateDefaultDisplayNodes()
    return node


def unsaved(node: slicer.vtkMRMLDisplayableNode) -> slicer.vtkMRMLDisplayableNode:
    """Leave a node out of saved scenes, and return it."""
    for part in filter(None, (node, node.GetDisplayNode(), node.GetStorageNode())):
        part.SetSaveWithScene(False)
    return node


def rename(node: slicer.vtkMRMLNode, name: str) -> None:
    """Add a number if the name is taken. A scene that is saved as .mrml names each file after its node."""
    taken = {each.GetName() for each in slicer.mrmlScene.GetNodes() if each is not node}
    numbered = (f"{name}_{number}" for number in count(1))
    node.SetName(next(each for each in chain([name], numbered) if each not in taken))


def file_beside(volume: slicer.vtkMRMLNode, node: slicer.vtkMRMLNode) -> None:
    """Put ``node`` under the study or folder of ``volume`` in the Data module, unless the user has filed it."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item, neighbour = hierarchy.GetItemByDataNode(node), hierarchy.GetItemByDataNode(volume)
    if item and neighbour and hierarchy.GetItemParent(item) == hierarchy.GetSceneItemID():
        hierarchy.SetItemParent(item, hierarchy.GetItemParent(neighbour), False)


def segmentations() -> list[Segmentation]:
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def link(owner: slicer.vtkMRMLNode, role: str, node: slicer.vtkMRMLNode | None) -> None:
    """Let ``owner.GetNodeReference(role)`` find ``node``, also in a reopened scene."""
    owner.SetNodeReferenceID(role, node.GetID() if node else None)


def link_part(result: Segmentation, role: str, node: slicer.vtkMRMLNode) -> slicer.vtkMRMLNode:
    """``link`` a table, a markup or a model that belongs to a result, and file it with that when it is new."""
    if result.GetNodeReference(role) is not node:
        link(result, role, node)
        file_beside(result, node)
    return node


def references(node: slicer.vtkMRMLNode, prefix: str = "") -> list[slicer.vtkMRMLNode]:
    """Return the nodes that ``node`` refers to under any role that begins with ``prefix``."""
    roles = map(node.GetNthNodeReferenceRole, range(node.GetNumberOfNodeReferenceRoles()))
    counts = {role: node.GetNumberOfNodeReferences(role) for role in roles if role.startswith(prefix)}
    return list(filter(None, (node.GetNthNodeReference(role, i) for role in counts for i in range(counts[role]))))


def present(node: slicer.vtkMRMLNode | None) -> slicer.vtkMRMLNode | None:
    """Return ``node``, or None if it has left the scene."""
    return node if node is not None and slicer.mrmlScene.IsNodePresent(node) else None


def remove_nodes(nodes: Iterable[slicer.vtkMRMLNode | None]) -> None:
    for node in filter(present, nodes):
        slicer.mrmlScene.RemoveNode(node)


def require_present(*nodes: slicer.vtkMRMLNode | None) -> None:
    """Cancel if one of ``nodes`` has left the scene, as happens when the scene is closed during a run."""
    for node in filter(None, nodes):
        if not present(node):
            raise Deleted(node.GetName())


def while_present(progress: Progress | None, *nodes: slicer.vtkMRMLNode | None) -> Progress:
    """Return ``progress``, which lets the user work, followed by ``require_present``."""

    def report(fraction: float, step: str) -> None:
        span(progress)(fraction, step)
        require_present(*nodes)

    return report


@contextmanager
def all_or_nothing(*nodes: slicer.vtkMRMLNode | None) -> Iterator[None]:
    """If the block fails, remove the nodes that it added and put ``nodes`` back. Views wait for its end."""
    require_present(*nodes)
    scene = slicer.mrmlScene
    before = set(scene.GetNodes())
    backups = {node: _backup(node) for node in filter(None, nodes)}
    with slicer.util.RenderBlocker():
        try:
            yield
        except BaseException:
            added = [each for each in reversed(list(scene.GetNodes())) if each not in before]
            remove_nodes(sorted(added, key=lambda each: each.IsA("vtkMRMLDisplayNode")))  # No node is left without one.
            for node, backup in backups.items():
                if node.IsA("vtkMRMLSegmentationNode"):
                    node.GetSegmentation().RemoveAllSegments()  # The Data module must hear of them one by one.
                node.CopyContent(backup)
            raise


def _backup(node: slicer.vtkMRMLNode) -> slicer.vtkMRMLNode:
    """Segments are replaced and never painted into, so their voxels need no copy unless they share a layer."""
    backup, own = type(node)(), node.GetSegmentation() if node.IsA("vtkMRMLSegmentationNode") else None
    if own is None or own.GetNumberOfLayers() != own.GetNumberOfSegments():
        backup.CopyContent(node)
        return backup
    for name in node.GetAttributeNames():
        backup.SetAttribute(name, node.GetAttribute(name))
    kept, source = backup.GetSegmentation(), own.GetSourceRepresentationName()
    kept.SetSourceRepresentationName(source)
    kept.CopyConversionParameters(own)
    for segment_id in own.GetSegmentIDs():
        kept.AddSegment(copied(own.GetSegment(segment_id), source), segment_id)
    return backup


def copied(segment: slicer.vtkSegment, representation: str = "") -> slicer.vtkSegment:
    """Return a segment with the same name, colour and tags, which shares this one representation."""
    copy = slicer.vtkSegment()
    copy.DeepCopyMetadata(segment)
    copy.SetLabelValue(segment.GetLabelValue())
    if (data := segment.GetRepresentation(representation)) is not None:
        copy.AddRepresentation(representation, data)
    return copy
