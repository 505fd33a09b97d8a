"""Buttons that ask for one click in a view, or the two of a line, and pass on where they were."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import qt
import slicer
from slicer.i18n import tr as _

from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.mrml.points import PlaceButton, new_point_list, points_lps
from lungseg.mrml.scene import present
from lungseg.mrml.section import Section
from lungseg.terminology import SEGMENTS


class ClickCatcher:
    """Each button has a point list of its own, which is emptied after the click and is not saved."""

    def __init__(
        self,
        section: Section,
        scan: ScanSection,
        actions: Mapping[qt.QPushButton, Callable[..., object]],
        lineButtons: Sequence[qt.QPushButton] = (),
    ) -> None:
        self._section, self._scan, self._actions = section, scan, list(actions.items())
        self._isLine = [any(button is each for each in lineButtons) for button in actions]
        self._lists: dict[int, slicer.vtkMRMLMarkupsNode] = {}
        self._buttons = [PlaceButton(button, partial(self._list, index)) for index, button in enumerate(actions)]
        section.placeButtons += self._buttons
        for button in actions:
            button.connect("toggled(bool)", lambda: section.later(self._onToggled, 0))

    @property
    def isWaiting(self) -> bool:
        return any(button.checked for button, _action in self._actions)

    def stop(self) -> None:
        for button in self._buttons:
            button.stop()

    def _list(self, index: int) -> slicer.vtkMRMLMarkupsNode:
        scan, points = self._scan, self._lists.get(index)
        if not present(points):
            style = _("Nodule click"), SEGMENTS["nodule"].rgb
            points = self._lists[index] = new_point_list(
                *style, scan.volume, is_saved=False, is_listed=False, is_line=self._isLine[index]
            )
            self._section.ownNodes.append(points)
            self._section.observe(
                self._onPlaced, [(each, each.PointPositionDefinedEvent) for each in self._lists.values()]
            )
        scan.show()
        self._section.status.say("")
        self._section.later(scan.prepare, 0)
        return points

    def _onToggled(self) -> None:
        for index, points in self._lists.items():
            if self._isLine[index] and not self._actions[index][0].checked and len(points_lps(points)) == 1:
                points.RemoveAllControlPoints()  # The user gave up halfway.
        self._section.refresh()

    def _onPlaced(self, *_event: object) -> None:
        self._section.later(self._deliver, 0)  # Slicer is still placing the point

    def _deliver(self) -> None:
        if self._section.panel.busy:
            self._section.later(self._deliver)
            return
        for index, points in list(self._lists.items()):
            if (placed := points_lps(points)) and len(placed) > self._isLine[index]:
                points.RemoveAllControlPoints()
                clicks = [placed] if self._isLine[index] else [[point] for point in placed]
                for click in clicks if self._scan.study else ():
                    self._actions[index][1](*(self._scan.mapClick(point) for point in click))
