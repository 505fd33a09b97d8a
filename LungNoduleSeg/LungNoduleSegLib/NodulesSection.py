"""The table of nodules: it adds one by a click, and follows what is done to them in other modules."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from LungNoduleSegLib import Calipers, Plots, Wording
from LungNoduleSegLib.ClickCatcher import ClickCatcher
from LungNoduleSegLib.LobeFinder import LobeFinder
from LungNoduleSegLib.NoduleControls import NoduleControls
from LungNoduleSegLib.PromptPoints import PromptPoints
from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.errors import InputError
from lungseg.mrml import segments
from lungseg.mrml.editor import EDIT_PAUSE_MS
from lungseg.mrml.nodules import Nodule
from lungseg.mrml.panel import ModuleWidget
from lungseg.mrml.points import Point
from lungseg.mrml.section import Section
from lungseg.mrml.study import SceneStudy
from lungseg.mrml.tables import RowTable
from lungseg.mrml.tags import source_volume
from lungseg.mrml.undo import UndoButton
from lungseg.nodules.result import NoduleResult
from lungseg.progress import Progress
from lungseg.study.parts.lesions import overlap_warnings

NARROWEST_VIEW_MM = 60.0  # close enough to judge the outline of a small nodule


class NodulesSection(Section):
    title = _("Nodules")
    tab = _("Nodules")
    uiFile = "UI/LungNoduleSegNodules.ui"
    errorDialogs = False  # a click that finds nothing should not have to be acknowledged

    def __init__(self, panel: ModuleWidget) -> None:
        super().__init__(panel)
        self.whenSelected: list[Callable[[], object]] = []
        """Called when the user turns to a nodule."""

    def setup(self) -> None:
        self.scan = self.panel.section(ScanSection)
        self._table = RowTable(self.ui.noduleTable, lambda key: self.attempt(lambda: self.goTo(key)))
        self._watched: tuple[object, object] = (None, None)
        self._controls = NoduleControls(self, self.scan, lambda: self.selected, self.changed)
        actions: dict[Any, Callable[..., None]] = {
            self.ui.addButton: self.add,
            self.ui.diameterButton: self.add,
            self.ui.redoButton: self._controls.redoAt,
            self.ui.includeButton: partial(self._controls.addPoint, "include"),
            self.ui.excludeButton: partial(self._controls.addPoint, "exclude"),
        }
        self._clicks = ClickCatcher(self, self.scan, actions, [self.ui.diameterButton])
        self.points = PromptPoints(self, self._controls.steer)
        self._lobes = LobeFinder(self, self.scan, self.changed)
        self._undo = UndoButton(
            self, self.ui.undoButton, lambda: self.scan.study and self.scan.study.node, self._onUndone
        )
        self.ui.deleteButton.connect("clicked()", lambda: self.attempt(self._deleteSelected))
        self.ui.drawButton.connect("clicked()", lambda: self.attempt(self._draw))
        self.ui.adoptButton.connect("clicked()", lambda: self.attempt(self._adopt))

    @property
    def selected(self) -> Nodule | None:
        """The last one stands in for a selected nodule that is gone."""
        study = self.scan.study
        nodules, key = (study.nodules(), study.record.selected_key) if study else ([], None)
        return next((each for each in nodules if each.key == key), nodules[-1] if nodules else None)

    def select(self, key: str) -> None:
        self.scene.select(key)
        self.changed()

    def changed(self) -> None:
        """The outline is drawn first; lines, surfaces and the table node follow."""
        self.later(self._catchUp)

    def delete(self, nodule: Nodule) -> bool:
        """Tell whether it was deleted. The user is asked if work of theirs would go with it."""
        return self._controls.delete(nodule)

    def useMethod(self, method: str) -> None:
        """Outline the selected nodule with another method."""
        if nodule := self.selected:
            self.open()
            self._controls.redo(nodule, method=method)

    def bringIntoView(self, nodule: Nodule) -> None:
        if result := nodule.result:
            self.scan.goTo(_calipersCentre(result), result.measurements.longest_diameter_mm, NARROWEST_VIEW_MM)

    def refresh(self) -> None:
        for button in (self.ui.addButton, self.ui.diameterButton, self.ui.drawButton):
            self.enable(button, self.scan.obstacle)
        self._undo.refresh()
        for widget in (self.ui.adoptButton, self.ui.selectedBox):
            widget.enabled = not self.panel.busy
        if self.panel.busy:
            return
        study, selected, other = self.scan.study, self.selected, self._otherSegmentId()
        self._watch(study and study.volume, study and study.node)
        self._table.show(self._rows(), selected and selected.key)
        overlaps = " ".join(overlap_warnings([each.record for each in study.nodules()])) if study else ""
        self.status.hint(self._whereToClick() if self._clicks.isWaiting else overlaps)
        self.ui.adoptButton.visible = other is not None
        if study is not None and other is not None:
            name = Wording.caption(f"“{study.segment(other).GetName()}”", _("your newest segment"))
            self.ui.adoptButton.text = _("Measure {name} as a nodule").format(name=name)
        self._controls.show(selected)
        self.points.show(self.volume, selected if self.panel.isEntered and self.scan.showsOutlines else None)
        if self._clicks.isWaiting or self.scan.hasBegun:
            self._lobes.findSoon()

    def enter(self) -> None:
        if self.selected:
            self.changed()

    def exit(self) -> None:
        self._clicks.stop()
        self.points.remove()

    def sceneClosing(self) -> None:
        super().sceneClosing()
        self._clicks.stop()
        self.points.remove()
        self._watch(None, None)

    def _whereToClick(self) -> str:
        if self.ui.diameterButton.checked:
            return _("Click on two opposite borders of the lesion, where it is widest.")
        if self.ui.includeButton.checked or self.ui.excludeButton.checked:
            return _("Click in the middle of what the outline gets wrong. You can drag the point afterwards.")
        return _("Click inside the nodule in a slice view.")

    def _rows(self) -> dict[str, dict[str, str]]:
        if (study := self.scan.study) is None or not study.nodules():
            return {}
        assessment = self.logic.assessment(study.volume)
        return {each.key: Wording.tableRow(each, assessment) for each in study.nodules()}

    def _watch(self, volume: Any, segmentation: Any) -> None:
        """Follow edits and moves, also while the user is in another module."""
        if (volume, segmentation) == self._watched:
            return
        if volume is not self._watched[0]:
            self._clicks.stop()
            if volume is not None:
                self.status.say("")
        self._watched = volume, segmentation
        if segmentation is None:
            self.observe(self._onChangedElsewhere, ())
            return
        kinds, moved = slicer.vtkSegmentation, slicer.vtkMRMLTransformableNode.TransformModifiedEvent
        edits = (kinds.SourceRepresentationModified, kinds.SegmentAdded, kinds.SegmentRemoved, kinds.SegmentModified)
        self.observe(self._onChangedElsewhere, [(volume, moved), *((segmentation, each) for each in (moved, *edits))])
        self.changed()

    def _onChangedElsewhere(self, *_event: object) -> None:
        if not self.panel.busy:
            self.later(self._catchUp, EDIT_PAUSE_MS)

    def _catchUp(self) -> None:
        if self.panel.busy or slicer.mrmlScene.IsBatchProcessing():
            self.changed()
            return
        if study := self.scan.study:
            with self.panel.holdingBack():
                selected, wasEmpty = self.selected, not _isIn3dView(study)
                self.logic.updateDisplay(study.volume)
                if wasEmpty and _isIn3dView(study):
                    self.scan.frameIn3d()
                if selected:
                    self.scan.showLungsIn3d()
                if Plots.isHistogramShown(study.node) and selected and selected.result:
                    self.logic.plotHistogram(study.volume, selected.key)
        self.panel.refresh()

    def goTo(self, key: str) -> None:
        if self.panel.busy:
            return
        nodule = self.scan.study.nodule(key) if self.scan.study else None
        if nodule is None:
            self.status.say(_("That nodule was deleted."))
            self.panel.refresh()
            return
        self.status.say("")
        self._turnTo(nodule)
        self.bringIntoView(nodule)
        self.panel.refresh()

    def add(self, *pointsLps: Point) -> None:
        """Add the nodule at one point, or between the two ends of a diameter."""

        def outline(progress: Progress) -> None:
            volume = self.volume
            before = [each.key for each in self.logic.nodules(volume)]
            if len(pointsLps) == 1:
                nodule = self.logic.addNodule(volume, pointsLps[0], self.scan.method, progress)
            else:
                nodule = self.logic.addNoduleByDiameter(volume, pointsLps, self.scan.method, progress)
            self._turnTo(nodule)
            self.scan.turnOutlinesOn()
            if nodule.key in before and len(pointsLps) == 1:
                self.status.say(_("That is {name}, which is outlined already.").format(name=nodule.name))
            elif nodule.result:
                self.scan.reveal(_calipersCentre(nodule.result), nodule.result.measurements.longest_diameter_mm)

        self.run(outline)
        self.changed()

    def _turnTo(self, nodule: Nodule) -> None:
        self.select(nodule.key)
        self.announceSelection()

    def announceSelection(self) -> None:
        for listener in self.whenSelected:
            listener()

    def _deleteSelected(self) -> None:
        """In a list of candidates that nobody has reviewed, go on to the next."""
        if (nodule := self.selected) and self.delete(nodule):
            others = (each for each in self.logic.nodules(self.volume) if not each.record.is_reviewed)
            following = next((each for each in others if each.record.number > nodule.record.number), None)
            if following and not nodule.record.is_reviewed:
                self.select(following.key)
                self.bringIntoView(following)
        self.panel.refresh()

    def _onUndone(self, message: str) -> None:
        self.status.say(message)
        self.changed()

    def _otherSegmentId(self) -> str | None:
        """Return the ID of the newest segment that the user has added."""
        ids = self.scan.study.otherSegmentIds() if self.scan.study else []
        return ids[-1] if ids else None

    def _draw(self) -> None:
        nodule = self.logic.addEmptyNodule(self.volume)
        self.goTo(nodule.key)
        self._controls.edit(nodule)

    def _adopt(self) -> None:
        if (segmentId := self._otherSegmentId()) is None:
            raise InputError(_("That segment was deleted."))
        self.goTo(self.logic.adoptSegment(self.volume, segmentId).key)


def _isIn3dView(study: SceneStudy) -> bool:
    """Tell whether a nodule's lines or the lungs of this CT are there already."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    others = [node for node in nodes if node is not study.node and source_volume(node) is study.volume]
    hasLungs = any(map(segments.has_surface, others))
    return hasLungs or (study.node is not None and bool(Calipers.linesOf(study.node)))


def _calipersCentre(result: NoduleResult) -> list[float]:
    """Return the middle of the long axis, whose slice shows both axes."""
    return np.mean(result.measurements.long_axis_lps, axis=0).tolist()
