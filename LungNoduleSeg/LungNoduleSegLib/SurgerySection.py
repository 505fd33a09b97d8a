"""The margins of each tumour, the lung function after each resection, and the sheet for the surgeon."""

from typing import Any

from slicer.i18n import tr as _

from LungNoduleSegLib.AirwaysSection import AirwaysSection
from LungNoduleSegLib.EntryForm import EntryForm
from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.guidelines.resection import RESECTIONS, LungFunction, Resection
from lungseg.mrml import views, whole_study
from lungseg.mrml.export_section import SURGERY_SHEET, SavingSection
from lungseg.mrml.section import Section
from lungseg.mrml.tables import show_rows
from lungseg.progress import Progress
from lungseg.study.parts import AIRWAYS, LOBES, SURGERY, VESSELS
from lungseg.study.state import StudyState
from lungseg.study.study import Study

COLUMNS = {
    "remaining_percent": (_("Left [%]"), 0),
    "fev1_litres": (_("FEV1 [l]"), 2),
    "fev1_percent": (_("FEV1 [%]"), 0),
    "dlco_percent": (_("DLCO [%]"), 0),
}
LOBE_OPACITY_3D = 0.15
MOST_LISTED = 2


class SurgerySection(Section):
    title = _("Resection")
    tab = _("Surgery")
    uiFile = "UI/LungNoduleSegSurgery.ui"
    errorDialogs = False

    def setup(self) -> None:
        self.scan = self.panel.section(ScanSection)
        self._volume = None
        self.form = EntryForm(self.ui.functionLayout, LungFunction.questions(), self._enter)
        self.ui.planButton.connect("clicked()", lambda: self.run(self._plan))
        self.ui.sheetButton.connect("clicked()", lambda: self.panel.section(SavingSection).export(SURGERY_SHEET, self))

    def scanChanged(self) -> None:
        super().scanChanged()
        self._volume = self.volume  # An entry goes to the CT that the form showed when it was made.
        self.form.forget()

    def refresh(self) -> None:
        scene = self.scan.study
        for button in (self.ui.planButton, self.ui.sheetButton):
            self.enable(button, self.scan.obstacle)
        for editor in self.form.editors.values():
            editor.enabled = self.ui.planButton.enabled
        self.form.show(scene.record.state.lung_function.entered() if scene else {}, self.form.editors, ())
        if self.isOpen and self.panel.isEntered and not self.panel.busy:  # This reads the segments that have changed.
            self._show(scene.current().state if scene else StudyState())

    def _show(self, state: StudyState) -> None:
        plan = state.surgery
        isStale = plan is None and SURGERY.is_stale(state)
        self.status.hint(_("The study has changed. Press Plan surgery again.") if isStale else "")
        targets = plan.targets if plan else ()
        lines = [f"{state.names[e.key]}: {e.lobe_words}. Margins: {e.margin_words}." for e in targets[:MOST_LISTED]]
        lines += [_("The sheet lists {n} more.").format(n=len(targets) - MOST_LISTED)] * (len(targets) > MOST_LISTED)
        self.ui.marginsLabel.text, self.ui.marginsLabel.visible = "\n".join(lines), bool(lines)
        rows = [_row(each) for each in plan.resections] if plan and plan.shows_whole_lungs else []
        show_rows(self.ui.resectionsTable, rows, len(RESECTIONS))

    def _enter(self, name: str, answer: Any) -> None:
        def store() -> None:
            with self.logic.study(self._volume).changing() as study:
                study.enter_lung_function(**{name: answer})

        if self._volume is not None:
            self.status.say("")
            self.attempt(store)
            self.panel.refresh()

    def _plan(self, progress: Progress) -> None:
        scene = self.scene
        plan = scene.compute(Study.plan_surgery, progress)
        self.scan.show()
        for part in (AIRWAYS, VESSELS):
            self.panel.section(AirwaysSection).showTree(part)
        if (lobes := scene.nodeOf(LOBES)) is None:
            (lobes,) = whole_study.show_organs(scene, [LOBES])
            lobes.GetDisplayNode().SetAllSegmentsOpacity3D(LOBE_OPACITY_3D)
        lobes.SetDisplayVisibility(True)
        views.hide_fill(lobes)
        self.buildSurfacesSoon(lobes)
        self.scan.frameIn3d(lobes)
        text = _("Check the fissures, since the margins and shares rest on them.")
        self.status.say(text if plan.targets else _("For margins, outline or accept the tumour."), plan.warnings)


def _row(resection: Resection) -> dict[str, str]:
    values = {title: (getattr(resection, name), digits) for name, (title, digits) in COLUMNS.items()}
    shown = {title: f"{value:.{digits}f}" for title, (value, digits) in values.items() if value is not None}
    return {
        _("Resection"): resection.name.capitalize().replace(" lobectomy", " lobe").replace("pneumonectomy", "lung"),
        **shown,
    }
