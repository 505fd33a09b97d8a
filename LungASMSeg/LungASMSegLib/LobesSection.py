"""The lobes, their correction, and the density of each."""

from collections.abc import Callable
from dataclasses import astuple
from functools import partial
from typing import Any

from slicer.i18n import tr as _

from LungASMSegLib import DensityViews
from LungASMSegLib.LungsSection import LungsSection
from LungASMSegLib.PointWatcher import Markups, PointWatcher
from lungseg.ct.density.result import BOTH_LUNGS, DensityResult
from lungseg.ct.density.thresholds import DensityThresholds
from lungseg.ct.lobes.anatomy import FISSURE_SIDES, LOBES
from lungseg.ct.result import LUNG_KEYS
from lungseg.export.findings import Findings
from lungseg.mrml import segments, views
from lungseg.mrml.lobes import LOBE_NODES, POINT_ROLES, SceneLobes
from lungseg.mrml.lungs import lungs_node
from lungseg.mrml.parameters import set_choices, show_value, silenced
from lungseg.mrml.scene import present
from lungseg.mrml.section import Section
from lungseg.mrml.study import scene_study
from lungseg.mrml.tables import show_rows
from lungseg.mrml.whole_study import own_warnings
from lungseg.progress import Progress
from lungseg.study.parts import LOBES as LOBES_PART
from lungseg.study.state import StudyState

FISSURE_NAMES = dict(zip(FISSURE_SIDES, (_("right oblique"), _("horizontal"), _("left oblique")), strict=True))
REGIONS = 1 + len(LUNG_KEYS) + len(LOBES)


class LobesSection(Section):
    title = _("Lobes and density")
    tab = _("Lobes")
    uiFile = "UI/LungASMSegLobes.ui"
    parameters = {"DensityView": "viewBox"}
    errorDialogs = False

    def setup(self) -> None:
        ui, self._lungs = self.ui, self.panel.section(LungsSection)
        self.lobes: SceneLobes | None = None
        """Those of the chosen CT, whether or not they have been found."""
        self._density: DensityResult | None = None
        self._tried: object = None
        """The basis of the last update, so that one which failed is not tried again and again."""
        self._region = BOTH_LUNGS
        self._points = PointWatcher(self, self._updateIfNeeded)
        self._fissureButtons = (ui.rightObliqueButton, ui.horizontalButton, ui.leftObliqueButton)
        for button, name in zip(self._fissureButtons, FISSURE_SIDES, strict=True):
            self._points.placeWith(button, partial(self._pointList, name))
        checks = ui.rulCheck, ui.rmlCheck, ui.rllCheck, ui.lulCheck, ui.lllCheck
        self._missingChecks = dict(zip(LOBES, checks, strict=True))
        self._spins = (ui.laaSpin, ui.haaFromSpin, ui.haaToSpin, ui.normalSpin, ui.poorSpin, ui.noneSpin)
        set_choices(ui.viewBox, DensityViews.VIEWS)
        ui.findButton.connect("clicked()", self.find)
        ui.undoButton.connect("clicked()", self._points.undo)
        ui.lobesCheck.connect("clicked(bool)", self.showLobes)
        ui.overlayCheck.connect("clicked(bool)", lambda on: self.run(partial(self._showOverlay, on)))
        ui.usualButton.connect("clicked()", lambda: self._choose("thresholds", DensityThresholds))
        ui.massesCheck.connect("clicked(bool)", lambda on: self._choose("keep_masses", lambda: on))
        ui.densityTable.connect("itemSelectionChanged()", self._onRowChosen)
        for check in self._missingChecks.values():
            check.connect("clicked()", lambda: self._choose("missing_lobes", self._missing))
        for spin in self._spins:
            spin.connect("valueChanged(int)", lambda: self._choose("thresholds", self._thresholds))

    def scanChanged(self) -> None:
        super().scanChanged()
        self.lobes, self._density, self._tried = self.volume and SceneLobes(self.volume), None, None

    @property
    def densityChoices(self) -> tuple[DensityThresholds, bool]:
        """The thresholds that the section shows, and whether it keeps the masses."""
        return self._thresholds(), self.ui.massesCheck.checked

    def find(self) -> None:
        """Find the lobes and measure them, after segmenting the lungs if there are none."""
        if self._lungs.ensureLungs():
            self.run(self._update)
            self.showLobes(True)
            self.refresh()

    def refresh(self) -> None:
        lobes, ui = self.lobes, self.ui
        node = lobes and lobes.node
        if node is None:
            self._density = self._tried = None
        self._points.watch(node, POINT_ROLES.values())
        noScan = self._lungs.inputObstacle()
        self.enable(ui.findButton, noScan, hint=True)
        for widget in (*self._missingChecks.values(), *self._spins, ui.usualButton, ui.massesCheck):
            self.enable(widget, noScan)
        for widget in (*self._fissureButtons, ui.lobesCheck, ui.overlayCheck):
            self.enable(widget, "" if node else _("Find the lobes first."))
        self.enable(ui.undoButton, self._points.undoObstacle)
        ui.lobesCheck.checked = bool(node and node.GetDisplayVisibility())
        ui.overlayCheck.checked = bool(lobes and lobes.hasOverlay)
        if not self.panel.busy:
            self._fill()
            if self._isStale:
                self.later(self._updateIfNeeded)

    def results(self) -> dict[str, Callable[[], Findings]]:
        lobes = self.lobes
        return {self.title: lobes.findings} if lobes and lobes.node and lungs_node(lobes.volume) else {}

    def enter(self) -> None:
        for node in LOBE_NODES.nodes():
            views.restore_fill(node)

    @property
    def _isStale(self) -> bool:
        """A reopened scene is left alone until the section is opened."""
        lobes = self.lobes
        if not (lobes and lobes.node and self.panel.isEntered and lungs_node(lobes.volume)):
            return False
        return (self.isOpen or self._tried is not None) and lobes.basis != self._tried

    def _updateIfNeeded(self) -> None:
        if self.panel.isSettled and self._isStale:
            self.run(self._update)

    def _update(self, progress: Progress) -> None:
        lobes, self._density = self.lobes, None
        assert lobes is not None
        try:
            study = lobes.update(progress)
        finally:
            self._tried = lobes.basis if present(lobes.volume) else None
        found, self._density = study.state.lobes, study.density
        shares = [f"{FISSURE_NAMES[name]} {share:.0%}" for name, share in (found.seen_shares if found else {}).items()]
        seen = [_("Fissures seen: {shares}.").format(shares=", ".join(shares))] if shares else []
        self.status.say(
            " ".join([*seen, *lobes.notes]), [*own_warnings(study.state, LOBES_PART), *self._density.warnings]
        )
        self.buildSurfacesSoon(lobes.node)

    def _fill(self) -> None:
        """Show the stored choices and the figures."""
        density, ui = self._density, self.ui
        state = scene_study(self.volume).record.state if self.volume else StudyState()
        ui.massesCheck.checked = state.keep_masses
        for name, check in self._missingChecks.items():
            check.checked = name in state.missing_lobes
        for spin, hu in zip(self._spins, astuple(state.thresholds), strict=True):
            show_value(spin, hu)
        with silenced(ui.densityTable):
            show_rows(
                ui.densityTable, DensityViews.densityRows(density, ui.viewBox.currentData) if density else [], REGIONS
            )
        ui.viewBox.visible = density is not None
        if density is None:
            ui.techniqueLabel.clear()
            ui.histogramLabel.clear()
        else:
            ui.techniqueLabel.text = DensityViews.techniqueText(density)
            ui.histogramLabel.setPixmap(DensityViews.histogram(density, self._region))

    def _onRowChosen(self) -> None:
        row = self.ui.densityTable.currentRow()
        if self._density is not None and row >= 0:
            self._region = list(self._density)[row]
            self.ui.histogramLabel.setPixmap(DensityViews.histogram(self._density, self._region))

    def _thresholds(self) -> DensityThresholds:
        return DensityThresholds(*(spin.value for spin in self._spins))

    def _missing(self) -> list[str]:
        return [name for name, check in self._missingChecks.items() if check.checked]

    def _choose(self, choice: str, read: Callable[[], Any]) -> None:
        """Store what the widgets say. What is impossible gets a message, and the widgets go back."""

        def store() -> None:
            with scene_study(self.volume).changing() as study:
                study.choose(**{choice: read()})

        self.attempt(store)
        self.refresh()

    def _pointList(self, fissure: str) -> Markups:
        assert self.lobes is not None
        return self.lobes.pointList(fissure)

    def showLobes(self, visible: bool) -> None:
        """The lobes take the place of the two lungs, whose colours would mix with theirs."""
        if not (node := self.lobes and self.lobes.node):
            return
        node.SetDisplayVisibility(visible)
        lungs = lungs_node(segments.source_volume(node))
        if lungs is not None and segments.segment_ids(node):
            for segmentId in filter(None, map(segments.segment_ids(lungs).get, LUNG_KEYS.values())):
                lungs.GetDisplayNode().SetSegmentVisibility(segmentId, not visible)

    def _showOverlay(self, visible: bool, progress: Progress) -> None:
        if (lobes := self.lobes) and (node := lobes.node):
            (lobes.showOverlay if visible else lobes.hideOverlay)()
            node.GetDisplayNode().SetVisibility2DFill(not visible)
            self._update(progress)
