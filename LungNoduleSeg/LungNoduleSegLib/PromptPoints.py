"""The include and exclude points of the selected nodule, as markups that the user can drag and delete."""

from collections.abc import Callable, Sequence

import numpy as np
import slicer
from slicer.i18n import tr as _

from lungseg.mrml.nodules import Nodule
from lungseg.mrml.points import SAME_POINT_MM, Point, new_point_list, place_points, points_lps
from lungseg.mrml.scene import link, present, remove_nodes
from lungseg.mrml.section import Section
from lungseg.mrml.tags import SOURCE_ROLE

STYLES = {
    "include": (_("Nodule: is lesion"), (0.2, 0.9, 0.3)),
    "exclude": (_("Nodule: is not lesion"), (1.0, 0.2, 0.2)),
}


class PromptPoints:
    """The study holds the points, so the lists are not saved. ``moved`` gets a nodule's key and its new points."""

    def __init__(self, section: Section, moved: Callable[[str, dict[str, list[Point]]], object]) -> None:
        self._section, self._moved = section, moved
        self.lists: dict[str, slicer.vtkMRMLMarkupsNode] = {}
        self._shown: tuple[str, dict[str, Sequence[Point]]] | None = None
        self._isFilling = self._isUsers = False

    def show(self, volume: slicer.vtkMRMLVolumeNode | None, nodule: Nodule | None) -> None:
        """Show a nodule's points, unless the user is changing them just now."""
        if self._isUsers or self._isFilling:
            return
        prompt = nodule and nodule.record.prompt
        wanted = {name: getattr(prompt, name, ()) for name in STYLES}
        self._shown, self._isFilling = (nodule.key, wanted) if nodule else None, True
        try:
            self.lists = {name: each for name, each in self.lists.items() if present(each)}
            for name, points in wanted.items():
                if points:
                    markup = self.lists.get(name) or self._newList(name, volume)
                    markup.SetAndObserveTransformNodeID(volume and volume.GetTransformNodeID())
                    link(markup, SOURCE_ROLE, volume)
                    markup.SetDisplayVisibility(True)
                    place_points(markup, points)
                elif name in self.lists and points_lps(self.lists[name]):
                    self.lists[name].RemoveAllControlPoints()
        finally:
            self._isFilling = False

    def remove(self) -> None:
        lists, self.lists, self._shown, self._isUsers = self.lists, {}, None, False
        self._observe()
        remove_nodes(lists.values())

    def _newList(self, name: str, volume: slicer.vtkMRMLVolumeNode) -> slicer.vtkMRMLMarkupsNode:
        markup = self.lists[name] = new_point_list(*STYLES[name], volume, is_saved=False)
        markup.GetDisplayNode().SetGlyphScale(2.0)
        self._observe()
        return markup

    def _observe(self) -> None:
        kinds, lists = slicer.vtkMRMLMarkupsNode, self.lists.values()
        self._section.observe(self._onGrabbed, [(each, kinds.PointStartInteractionEvent) for each in lists])
        ends = kinds.PointEndInteractionEvent, kinds.PointRemovedEvent, kinds.PointPositionDefinedEvent
        self._section.observe(self._onReleased, [(each, event) for each in lists for event in ends])

    def _onGrabbed(self, *_event: object) -> None:
        self._isUsers = True

    def _onReleased(self, *_event: object) -> None:
        if not self._isFilling:
            self._isUsers = True
            self._section.later(self._report, 0)

    def _report(self) -> None:
        if self._section.panel.busy:
            self._section.later(self._report)
            return
        self._isUsers = False
        if self._shown is not None:
            key, before = self._shown
            now = {name: [_kept(each, before[name]) for each in points_lps(self.lists.get(name))] for name in STYLES}
            if any(now[name] != list(before[name]) for name in STYLES):
                self._moved(key, now)


def _kept(point: Point, before: Sequence[Point]) -> Point:
    """Return the earlier point if this is the same one, rounded on its way through the markup."""
    return next((each for each in before if np.allclose(each, point, rtol=0, atol=SAME_POINT_MM)), point)
