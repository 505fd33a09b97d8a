"""The structures of a radiotherapy plan: margins, organs at risk and the export."""

from slicer.i18n import tr as _

from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.mrml import whole_study
from lungseg.mrml.dialogs import typed_path
from lungseg.mrml.export_section import STRUCTURE_SET, SavingSection
from lungseg.mrml.parameters import show_value
from lungseg.mrml.scene import Segmentation
from lungseg.mrml.section import Section
from lungseg.mrml.study import ORGAN_NODES, SceneStudy
from lungseg.mrml.tables import show_rows
from lungseg.planning.margins import Margins
from lungseg.progress import Progress, span
from lungseg.study.part import OrganPart
from lungseg.study.parts import ANATOMY, CENTRALITY, RISK_ORGANS, TARGETS
from lungseg.study.parts.targets import motion_sentences, recipe
from lungseg.study.study import Study
from lungseg.study.tumours import tumours_of
from lungseg.terminology import SEGMENTS

STALE = _("The targets are not up to date. Press Make structures.")
NO_GTV = _("For targets, outline or accept the tumour on the Nodules tab.")


class PlanningSection(Section):
    title = _("Structures for radiotherapy")
    tab = _("Planning")
    uiFile = "UI/LungNoduleSegPlanning.ui"

    def setup(self) -> None:
        ui, self.scan = self.ui, self.panel.section(ScanSection)
        self._margins = ((ui.ctvCheck, ui.ctvBox), (ui.ptvCheck, ui.ptvBox))
        for check, box in self._margins:
            check.connect("toggled(bool)", self._onMargins)
            box.connect("valueChanged(double)", self._onMargins)
        ui.makeButton.connect("clicked()", lambda: self.run(self._make))
        ui.organsCheck.connect("clicked(bool)", self._showOrgans)
        ui.exportButton.connect("clicked()", self._export)

    def scanChanged(self) -> None:
        super().scanChanged()
        self.ui.addToPath.currentPath = ""

    def refresh(self) -> None:
        ui, scene = self.ui, self.scan.study
        for button in (ui.makeButton, ui.exportButton, ui.ctvCheck, ui.ptvCheck):
            self.enable(button, self.scan.obstacle)
        self.enable(ui.organsCheck, "" if self._organNodes() else _("Make the structures first."))
        ui.organsCheck.checked = any(each.GetDisplayVisibility() for each in self._organNodes())
        margins = scene.record.state.margins if scene else Margins()
        for (check, box), mm in zip(self._margins, (margins.ctv_mm, margins.ptv_mm), strict=True):
            show_value(check, mm is not None)
            show_value(box, box.value if mm is None else mm)
            box.enabled = check.checked and check.enabled
        if self.isOpen and self.panel.isEntered and not self.panel.busy:  # This reads the segments that have changed.
            self._showResults(scene.current() if scene else None)

    def _showResults(self, study: Study | None) -> None:
        state, lines, rows = study and study.state, [], []
        if study and state:
            lines = [*CENTRALITY.contribution(study.snapshot).sentences, *motion_sentences(state)]
            volumes = state.targets.volumes_ml if state.targets else {}
            names = {
                f"{SEGMENTS[key].name}: {recipe(state, key)}": volumes[key] for key in TARGETS.labels if key in volumes
            }
            names = {"GTV": state.targets.gtv_ml, **names} if state.targets and names else {}
            rows = [{_("Target"): name, _("Volume [ml]"): f"{ml:.1f}"} for name, ml in names.items()]
        isStale = state and state.targets is None and (TARGETS.is_wanted(state) or self._node(TARGETS))
        self.status.hint(NO_GTV if state and not tumours_of(state) else STALE if isStale else "")
        self.ui.summaryLabel.text, self.ui.summaryLabel.visible = "\n".join(lines), bool(lines)
        show_rows(self.ui.volumesTable, rows)

    def _onMargins(self) -> None:
        if scene := self.scan.study:
            self.attempt(lambda: self._storeMargins(scene))
            self.panel.refresh()

    def _storeMargins(self, scene: SceneStudy) -> None:
        margins = [box.value if check.checked else None for check, box in self._margins]
        with scene.changing() as study:
            study.set_margins(*margins)

    def _make(self, progress: Progress) -> None:
        scene = self.scene
        whole_study.plan(scene, span(progress, 0.0, 0.8))
        whole_study.complete(scene, search=False, progress=span(progress, 0.8, 0.95))
        self.status.progress(0.95, _("Drawing the structures"))
        self.scan.show()
        whole_study.reveal(whole_study.show_organs(scene))
        self._showOrgans(True)
        whole_study.reveal(filter(None, [self._node(TARGETS)]))
        state = scene.current().state
        said = [e for part in (TARGETS, RISK_ORGANS) for e in part.contribution(scene.current().snapshot).warnings]
        self.status.say(
            _("Check the structures, and correct them in Segment Editor."), [*said, *state.problems.values()]
        )

    def _export(self) -> None:
        self.panel.section(SavingSection).export(STRUCTURE_SET, self, typed_path(self.ui.addToPath))

    def _node(self, part: OrganPart) -> Segmentation | None:
        return self.volume and ORGAN_NODES[part].node_of(self.volume)

    def _organNodes(self) -> list[Segmentation]:
        return list(filter(None, map(self._node, (ANATOMY, RISK_ORGANS))))

    def _showOrgans(self, visible: bool) -> None:
        for node in self._organNodes():
            node.SetDisplayVisibility(visible)
