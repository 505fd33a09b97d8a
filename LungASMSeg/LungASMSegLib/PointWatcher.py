"""Follows point lists that the user edits in the views."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import TypeAlias

import qt
import slicer
from slicer.i18n import tr as _

from lungseg.mrml.points import PlaceButton, points_lps, remove_last_point
from lungseg.mrml.scene import Segmentation, present
from lungseg.mrml.section import Section

Markups: TypeAlias = slicer.vtkMRMLMarkupsNode
SETTLE_MS = 30  # gathers the steps of a point that is moved without being dragged


class PointWatcher:
    """Calls ``changed`` once points were placed, moved or removed, but not in the middle of a drag or of a job."""

    def __init__(self, section: Section, changed: Callable[[], None]) -> None:
        self._section, self._changed = section, changed
        self._dragging = False
        self.lists: list[Markups] = []
        self.history: list[Markups] = []
        """For each point that was placed, its list."""

    def placeWith(self, button: qt.QPushButton, makeList: Callable[[], Markups]) -> None:
        """Let a button place one point in a list that the section's ``refresh`` will watch."""

        def shownList() -> Markups:
            (points := makeList()).SetDisplayVisibility(True)
            self._section.refresh()
            return points

        self._section.placeButtons.append(PlaceButton(button, shownList))

    @property
    def undoObstacle(self) -> str:
        return "" if any(map(points_lps, self.lists)) else _("There are no points.")

    def watch(self, result: Segmentation | None, roles: Iterable[str]) -> bool:
        """Watch these lists of a result. If one is watched no longer, stop placing, and tell so."""
        lists = list(filter(present, map(result.GetNodeReference, roles))) if result else []
        if lists == self.lists:
            return False
        if isLost := not set(self.lists) <= set(lists):
            self._section.exit()
        self.lists, self._dragging = lists, False
        self.history = [points for points in self.history if points in lists]
        events: dict[Callable[..., None], tuple[int, ...]] = {
            self._onPlaced: (Markups.PointPositionDefinedEvent,),
            self._onGrabbed: (Markups.PointStartInteractionEvent,),
            self._onReleased: (Markups.PointEndInteractionEvent, Markups.PointRemovedEvent),
            self._reportSoon: (Markups.PointModifiedEvent,),
        }
        for handler, kinds in events.items():
            self._section.observe(handler, product(lists, kinds))
        self._reportSoon()
        return isLost

    def undo(self) -> None:
        """Remove the point that was placed last."""
        history = self.history
        points = next(filter(points_lps, reversed([*self.lists, *history])), None)
        if points is None:
            return
        if points in history:
            del history[len(history) - 1 - history[::-1].index(points) :]
        remove_last_point(points)
        self._section.refresh()

    def _onPlaced(self, points: Markups, _event: object) -> None:
        self.history.append(points)
        self._onReleased()

    def _onGrabbed(self, *_event: object) -> None:
        self._dragging = True

    def _onReleased(self, *_event: object) -> None:
        self._dragging = False
        self._section.later(self._report, 0)

    def _reportSoon(self, *_event: object) -> None:
        self._section.later(self._report, SETTLE_MS)

    def _report(self) -> None:
        if self._section.panel.busy:
            self._reportSoon()
        elif not self._dragging:
            self._changed()
