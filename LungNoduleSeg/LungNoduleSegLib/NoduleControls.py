"""The controls under the table of nodules, which correct the selected one."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LungNoduleSegLib import Wording
from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.guidelines.entries import TEXTURES
from lungseg.mrml.dialogs import confirm
from lungseg.mrml.nodules import Nodule
from lungseg.mrml.parameters import set_choices, show_value
from lungseg.mrml.points import Point
from lungseg.mrml.section import Section
from lungseg.nodules.result import METHODS, SUSPICION_NOTE

LOOSENESS_STEP = 0.25


class NoduleControls:
    """A part of ``section``. ``selected`` gives the nodule to act on, and ``changed`` is called after a change."""

    def __init__(
        self, section: Section, scan: ScanSection, selected: Callable[[], Nodule | None], changed: Callable[[], None]
    ) -> None:
        self._section, self._scan, self._logic, self._ui = section, scan, section.logic, section.ui
        self._selected, self._changed = selected, changed
        ui = section.ui
        set_choices(ui.methodBox, METHODS)
        set_choices(ui.typeBox, {"": _("As measured"), **TEXTURES})
        ui.summaryLabel.toolTip = f"<p>{SUSPICION_NOTE}</p>"
        ui.detailsLabel.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self._connect(ui.methodBox, lambda nodule: self.redo(nodule, method=ui.methodBox.currentData))
        self._connect(ui.typeBox, self._overruleType)
        self._connect(ui.tighterButton, lambda nodule: self._loosen(nodule, -LOOSENESS_STEP))
        self._connect(ui.looserButton, lambda nodule: self._loosen(nodule, LOOSENESS_STEP))
        self._connect(ui.mergeBox, self._merge)
        self._connect(ui.clearPointsButton, lambda nodule: self.steer(nodule.key, {}))
        self._connect(ui.editButton, self.edit)
        self._connect(ui.histogramButton, self._plot)

    def show(self, nodule: Nodule | None) -> None:
        ui, enable = self._ui, self._section.enable
        ui.selectedBox.visible = nodule is not None
        if nodule is None:
            return
        looseness, nodules = _looseness(nodule), self._logic.nodules(self._scan.volume)
        show_value(ui.methodBox, nodule.record.prompt.method if nodule.record.prompt else "auto")
        show_value(ui.typeBox, nodule.record.facts.texture or "")
        others = {each.key: each.name for each in nodules if each.result and each.key != nodule.key}
        set_choices(ui.mergeBox, {"": _("Choose another nodule"), **others}, "")
        ui.mergeBox.visible = ui.mergeBoxLabel.visible = bool(others and nodule.result)
        enable(ui.clearPointsButton, "" if any(_points(nodule).values()) else _("This nodule has no further points."))
        for button in (ui.includeButton, ui.excludeButton):
            enable(button, nodule.problem)
        ui.summaryLabel.text, ui.detailsLabel.text = Wording.summaryHtml(nodule), Wording.detailsHtml(nodule)
        ui.loosenessValue.text = f"{looseness:+g}" if looseness else "0"
        enable(ui.tighterButton, "" if looseness > -1 else _("This is the tightest outline."))
        enable(ui.looserButton, "" if looseness < 1 else _("This is the loosest outline."))
        enable(ui.histogramButton, nodule.problem)

    def redoAt(self, pointLps: Point) -> None:
        if nodule := self._selected():
            self.redo(nodule, pointLps=pointLps)

    def addPoint(self, kind: str, pointLps: Point) -> None:
        """``kind`` is "include" or "exclude"."""
        if nodule := self._selected():
            points = _points(nodule)
            self.steer(nodule.key, points | {kind: [*points[kind], pointLps]})

    def steer(self, key: str, points: dict[str, list[Point]]) -> None:
        self._scan.turnOutlinesOn()
        self._section.run(lambda progress: self._logic.steerNodule(self._scan.volume, key, progress=progress, **points))
        self._changed()

    def delete(self, nodule: Nodule) -> bool:
        """Tell whether it was deleted. The user is asked if work of theirs would go with it."""
        question = _("Delete {name}, with your edits and entries?").format(name=nodule.name)
        if (nodule.isHandmade or nodule.record.facts.entered()) and not confirm(question):
            return False
        self._logic.removeNodule(self._scan.volume, nodule.key)
        self._section.status.say(_("{name} was deleted.").format(name=nodule.name))
        self._changed()
        return True

    def _connect(self, widget: qt.QWidget, action: Callable[[Nodule], object]) -> None:
        def act() -> None:
            if nodule := self._selected():
                self._section.attempt(lambda: action(nodule))
                self._section.panel.refresh()

        widget.connect("currentIndexChanged(int)" if widget.className() == "QComboBox" else "clicked()", act)

    def _merge(self, nodule: Nodule) -> None:
        study = self._scan.scene
        if other := study.nodule(self._ui.mergeBox.currentData):
            question = _("What you entered about {name} will be dropped. Merge it?").format(name=other.name)
            if not other.record.facts.entered() or confirm(question):
                self._section.run(lambda _progress: self._logic.mergeNodules(study.volume, nodule.key, other.key))
                self._changed()

    def _overruleType(self, nodule: Nodule) -> None:
        self._logic.enterFacts(self._scan.volume, nodule.key, texture=self._ui.typeBox.currentData or None)
        self._changed()

    def _loosen(self, nodule: Nodule, step: float) -> None:
        self.redo(nodule, looseness=min(max(_looseness(nodule) + step, -1.0), 1.0))

    def redo(self, nodule: Nodule, **change: Any) -> None:
        question = _("You have edited {name}. Replace your outline with a new one?").format(name=nodule.name)
        if not nodule.isHandmade or confirm(question):
            redo, volume = self._logic.redoNodule, self._scan.volume
            self._section.run(lambda progress: redo(volume, nodule.key, discardEdits=True, progress=progress, **change))
            self._changed()

    def edit(self, nodule: Nodule) -> None:
        study = self._scan.scene
        self._scan.show()
        self._scan.turnOutlinesOn()
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(study.node)
        editor.setSourceVolumeNode(study.volume)
        editor.setCurrentSegmentID(nodule.segmentId)

    def _plot(self, nodule: Nodule) -> None:
        show, volume = slicer.modules.plots.logic().ShowChartInLayout, self._scan.volume
        self._section.run(lambda _progress: show(self._logic.plotHistogram(volume, nodule.key)))


def _points(nodule: Nodule) -> dict[str, list[Point]]:
    return {kind: list(getattr(nodule.record.prompt, kind, ())) for kind in ("include", "exclude")}


def _looseness(nodule: Nodule) -> float:
    return nodule.record.prompt.looseness if nodule.record.prompt else 0.0
