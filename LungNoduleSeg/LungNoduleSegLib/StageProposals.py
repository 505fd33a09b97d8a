"""The list of what the image suggests for a stage, with the lymph nodes, on the Stage tab."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

from slicer.i18n import tr as _

from LungNoduleSegLib.ClickCatcher import ClickCatcher
from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.errors import InputError
from lungseg.guidelines.nodes import STATIONS
from lungseg.imaging.grid import Point
from lungseg.mrml import views
from lungseg.mrml.dialogs import confirm
from lungseg.mrml.meshes import Pointer, outline_mesh, ring_mesh
from lungseg.mrml.parameters import set_choices, show_value
from lungseg.mrml.section import Section
from lungseg.mrml.tables import RowTable
from lungseg.mrml.undo import UndoButton
from lungseg.progress import Progress
from lungseg.staging.pleura import PNEUMOTHORACES
from lungseg.study.lymph_nodes import LymphNode, counterparts
from lungseg.study.parts import PLEURA, SURROUNDINGS
from lungseg.study.parts.chest import vessel_words
from lungseg.study.parts.stage import neighbour_words
from lungseg.study.proposals import is_staging, node_words, proposals
from lungseg.study.state import StudyState
from lungseg.study.study import Study
from lungseg.terminology import SEGMENTS

ANSWERS = {True: _("Yes"), False: _("No"), None: "?"}
MOST_ROWS, VIEW_MM, RING_MM, RING_RGB = 5, 150.0, 24.0, (0.5, 1.0, 0.5)
PAGE = 2


class Line(NamedTuple):
    text: str
    pointLps: Point
    answer: bool | None = None
    isAsked: bool = True
    """False for a measurement, which takes no answer."""
    node: LymphNode | None = None
    isNodeCandidate: bool = False

    @property
    def isOpen(self) -> bool:
        return self.isAsked and self.answer is None


class StageProposals:
    def __init__(self, section: Section, scan: ScanSection, changed: Callable[[], object]) -> None:
        self._section, self._scan, self._changed, self.ui = section, scan, changed, section.ui
        self._lines: dict[str, Line] = {}
        self._key: str | None = None
        self._table = RowTable(self.ui.proposalTable, self._goTo, MOST_ROWS)
        self._ring = Pointer(_("Place to check"), RING_RGB, None)
        self._clicks = ClickCatcher(section, scan, {self.ui.nodeButton: self._addNode})
        self._undo = UndoButton(section, self.ui.undoButton, lambda: scan.study and scan.study.node, self._say)
        set_choices(self.ui.stationBox, {"": _("No station")} | {key: f"{key}, {e}" for key, e in STATIONS.items()})
        self.ui.proposeButton.connect("clicked()", lambda: section.run(self._propose))
        self.ui.yesButton.connect("clicked()", lambda: self._answer(True))
        self.ui.noButton.connect("clicked()", lambda: self._answer(False))
        self.ui.confirmButton.connect("clicked()", self._confirm)
        self.ui.stationBox.connect("currentIndexChanged(int)", self._onStation)
        self.ui.targetCheck.connect("clicked(bool)", lambda isOn: self._enter(recist_target=isOn))
        self.ui.removeButton.connect("clicked()", self._removeNode)

    def refresh(self) -> None:
        scene, ui = self._scan.study, self.ui
        state = scene.current().state if scene and _isBegun(scene.record.state) else StudyState()
        self._lines = dict(_lines(state))
        line = self._lines.get(self._key or "")
        rows = {key: {_("Finding"): e.text, " ": ANSWERS[e.answer] * e.isAsked} for key, e in self._lines.items()}
        self._table.show(rows, self._key)
        ui.formTabs.setTabText(PAGE, _title(sum(each.isOpen for each in self._lines.values())))
        ui.answerBox.visible, ui.nodeBox.visible = bool(rows), bool(line and line.node)
        for button in (ui.yesButton, ui.noButton):
            self._section.enable(button, "" if line and line.isAsked else _("Select a proposal or a node."))
        hasTumour = bool(scene and scene.record.state.main_tumour)
        self._section.enable(ui.confirmButton, "" if hasTumour else _("Outline or accept the tumour first."))
        self._undo.refresh()
        if line and line.node:
            show_value(ui.stationBox, line.node.result.station or "")
            ui.targetCheck.checked = _isTarget(state, line.node)
        if not (line and self._section.isOpen):
            self._ring.hide()
        if self._clicks.isWaiting:
            views.set_window(self._scan.volume, views.SOFT_TISSUE_WINDOW)
            self._section.status.hint(_("Click in the middle of a hilar or mediastinal node."))
        elif SURROUNDINGS.name in state.bases and (state.surroundings is None or SURROUNDINGS.is_stale(state)):
            self._section.status.hint(_("The study has changed. Press Propose stage again; your answers are kept."))

    def stop(self) -> None:
        self._clicks.stop()
        self._ring.remove()

    def _propose(self, progress: Progress) -> None:
        def propose(study: Study, report: Progress) -> StudyState:
            study.propose_stage(report)
            if study.state.known_patient.setting is None and study.state.main_tumour:
                study.enter_patient(setting="staging")
            return study.state

        scene = self._scan.scene
        state = scene.compute(propose, progress)
        if state.pleura and state.pleura.masks and scene.nodeOf(PLEURA) is None:
            scene.show(PLEURA)
        self.ui.formTabs.currentIndex = PAGE
        isOpen = self._turnToNext()
        text = _("Answer each line, or confirm the stage.") if isOpen else _("The image suggests nothing more.")
        self._section.status.say(text, list(state.problems.values()))
        self._changed()

    def _addNode(self, pointLps: Point) -> None:
        def add(study: Study, progress: Progress) -> None:
            result = study.add_lymph_node(pointLps, progress=progress)
            self._key = next(each.key for each in study.lymph_nodes if each.result is result)
            self._section.status.say("", result.warnings)

        self._change(_("adding a node"), add)
        self._ring.hide()

    def _answer(self, answer: bool) -> None:
        key = self._key or ""
        if node := self._lines[key].node:
            self._enter(involved=answer)
        else:
            self._change(_("the answer"), lambda study, progress: study.answer(key, answer, progress))
        if node is None and (key not in self._lines or self._lines[key].answer == answer):
            self._turnToNext()
            self._section.refresh()

    def _confirm(self) -> None:
        unanswered = [each.text for each in self._lines.values() if each.isOpen]
        question = _("These proposals are still open, and will count as No:\n\n{lines}\n\nConfirm the stage?")
        if not unanswered or confirm(question.format(lines="\n".join(unanswered))):
            self._change(_("confirming the stage"), lambda study, _progress: study.confirm_stage())

    def _onStation(self) -> None:
        if self.ui.stationBox.currentData:
            self._enter(station=self.ui.stationBox.currentData)

    def _enter(self, **entries: Any) -> None:
        if node := self._lines[self._key or ""].node:
            name = _("the entry about {name}").format(name=node.name)
            self._change(name, lambda study, _progress: study.enter_lymph_node(node.number, **entries))

    def _removeNode(self) -> None:
        if node := self._lines[self._key or ""].node:
            name = _("deleting {name}").format(name=node.name)
            self._change(name, lambda study, _progress: study.remove_lymph_node(node.number))

    def _change(self, name: str, action: Callable[[Study, Progress], object]) -> None:
        """Call an action on the study as a step of Undo."""

        def job(progress: Progress) -> None:
            scene = self._scan.scene
            self._section.status.say("")
            with self._section.logic.history.changing(scene, name, scene.record.selected_key) as study:
                action(study, scene.whilePresent(progress))
            self._changed()

        self._section.run(job)

    def _say(self, text: str) -> None:
        self._section.status.say(text)
        self._changed()

    def _turnToNext(self) -> bool:
        """Go to the first open proposal, and tell whether there is one."""
        self._lines = dict(_lines(self._scan.scene.current().state))
        if key := next((key for key, each in self._lines.items() if each.isOpen), None):
            self._show(key)
        return key is not None

    def _goTo(self, key: str) -> None:
        self._show(key)
        self._section.refresh()

    def _show(self, key: str) -> None:
        self._key, line = key, self._lines[key]
        self._scan.goTo(line.pointLps, 0.0, VIEW_MM)
        isInLung = key in PNEUMOTHORACES or key.endswith(("same-cancer", "adjacent-lobe", "visceral-pleura"))
        views.set_window(self._scan.volume, views.LUNG_WINDOW if isInLung else views.SOFT_TISSUE_WINDOW)
        mesh, study = ring_mesh(line.pointLps, RING_MM), copy(self._scan.scene.current())
        if line.isNodeCandidate and study.state.chest:  # A reopened scene would have to find the anatomy first.
            with suppress(InputError):
                mesh = outline_mesh(study.add_lymph_node(line.pointLps).mask)  # It is what Yes would add.
        self._ring.show(self._scan.volume, mesh)


def _isBegun(state: StudyState) -> bool:
    return bool(SURROUNDINGS.name in state.bases or state.lymph_nodes or state.earlier_nodes or state.answers)


def _isTarget(state: StudyState, node: LymphNode) -> bool:
    pasts = (
        state.earlier_nodes[i] for i, e in counterparts(state.earlier_nodes, state.lymph_nodes).items() if e is node
    )
    return any(each.recist_target for each in pasts) if node.recist_target is None else node.recist_target


def _title(count: int) -> str:
    return _("Image ({n} open)").format(n=count) if count else _("Image")


def _lines(state: StudyState) -> Iterator[tuple[str, Line]]:
    """Yield the proposals, then the nodes that the user has, and then what was only measured."""
    offered = {each.key: each for each in proposals(state)}
    for key, each in offered.items():
        if each.category != "N" or state.node_at(each.point_lps) is None:
            yield key, Line(each.text, each.point_lps, each.answer, isNodeCandidate=each.category == "N")
    for node in state.lymph_nodes:
        text = f"{node.name}: {node_words(node.result.station, node.short_axis_mm)}"
        yield node.key, Line(text, node.result.measurements.centre_lps, node.is_involved, node=node)
    if (main := state.main_tumour) and main.result and is_staging(state) and (text := neighbour_words(state, main)):
        yield main.key, Line(text, main.result.measurements.centre_lps, isAsked=False)
    if pleura := state.pleura:
        for key in (each for each in pleura.masks if each not in offered):
            text = _("{name} of about {ml:.0f} ml").format(
                name=SEGMENTS[key].name, ml=round(pleura.volumes_ml[key], -1)
            )
            yield key, Line(text, pleura.middles_lps[key], isAsked=False)
    if vessels := state.great_vessels:
        for key in (each for each in vessels.diameters if each not in offered):
            yield key, Line(vessel_words(vessels, key), vessels.diameters[key].centre_lps, isAsked=False)
