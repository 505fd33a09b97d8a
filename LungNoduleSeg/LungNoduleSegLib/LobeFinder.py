"""Gives the nodules their lobes once their outlines are on the screen, so that a click stays quick."""

from collections.abc import Callable

import slicer
from slicer.i18n import tr as _

from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.mrml.images import state_of
from lungseg.mrml.lungs import lungs_node, lungs_stamp
from lungseg.mrml.section import Section

PAUSE_MS = 300


class LobeFinder:
    """It tries once for each CT and its lungs, since a crop or a small animal has no lobes."""

    def __init__(self, section: Section, scan: ScanSection, found: Callable[[], None]) -> None:
        self._section, self._scan, self._found = section, scan, found
        self._failedOn: object = None

    def findSoon(self) -> None:
        if self._isNeeded():
            self._section.later(self._find, PAUSE_MS)

    def _isNeeded(self) -> bool:
        study = self._scan.study
        if study is None or not self._section.panel.isEntered or self._basis() == self._failedOn:
            return False
        isLacking = any(each.result and each.result.measurements.lobe is None for each in study.nodules())
        return isLacking and study.current().state.lobes is None

    def _basis(self) -> object:
        volume = self._scan.volume
        return volume and (volume.GetID(), state_of(volume), lungs_stamp(lungs_node(volume)))

    def _find(self) -> None:
        if self._section.panel.busy or not (study := self._scan.study) or not self._isNeeded():
            return
        self._failedOn = self._basis()
        self._section.status.hint(_("Finding the lobes…"))
        self._section.status.widget.repaint()
        with slicer.util.WaitCursor():
            (current := study.current()).locate_lesions()
        self._failedOn = None if current.state.lobes else self._failedOn
        self._found()
