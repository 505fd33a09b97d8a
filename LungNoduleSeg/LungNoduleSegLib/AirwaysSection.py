"""The airway tree, the lung vessels, and the path of a bronchoscope to the selected nodule."""

from functools import partial

import slicer
from slicer.i18n import tr as _

from LungNoduleSegLib.NodulesSection import NodulesSection
from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.ct.lobes.anatomy import in_words
from lungseg.errors import InputError
from lungseg.mrml import whole_study
from lungseg.mrml.section import Section
from lungseg.progress import Progress, span
from lungseg.study.part import OrganPart
from lungseg.study.parts import AIRWAYS, LOBES, VESSELS
from lungseg.study.state import StudyState
from lungseg.study.study import Study

ENDOSCOPY = "Endoscopy"


class AirwaysSection(Section):
    title = _("Airways and vessels")
    tab = _("Surgery")
    uiFile = "UI/LungNoduleSegAirways.ui"

    def setup(self) -> None:
        self.scan, self.nodules = self.panel.section(ScanSection), self.panel.section(NodulesSection)
        for button, part in ((self.ui.airwaysButton, AIRWAYS), (self.ui.vesselsButton, VESSELS)):
            button.connect("clicked()", partial(self.run, partial(self._find, part)))
        self.ui.pathButton.connect("clicked()", lambda: self.run(self._drawPath))
        self.ui.flyButton.connect("clicked()", lambda: self.run(self._fly))

    def refresh(self) -> None:
        obstacle = self.scan.obstacle
        for button in (self.ui.airwaysButton, self.ui.vesselsButton):
            self.enable(button, obstacle)
        hasNodule = not obstacle and (self.panel.busy or self.nodules.selected)
        for button in (self.ui.pathButton, self.ui.flyButton):
            self.enable(button, obstacle or ("" if hasNodule else _("Add or select a nodule on the Nodules tab.")))

    def showTree(self, part: OrganPart) -> None:
        self.buildSurfacesSoon(whole_study.show_tree(self.scene, part))

    def _find(self, part: OrganPart, progress: Progress) -> None:
        def find(study: Study, report: Progress) -> None:
            study.ensure(part, span(report, 0.0, 0.7 if part is VESSELS else 1.0))
            if part is VESSELS:
                study.attempt(LOBES, span(report, 0.7))

        scene = self.scene
        scene.compute(find, progress)
        self.scan.show()
        self.showTree(part)
        self.scan.showLungsIn3d()
        state = scene.current().state
        self.status.say(
            (_airwayWords if part is AIRWAYS else _vesselWords)(state), whole_study.own_warnings(state, part)
        )

    def _drawPath(self, progress: Progress) -> slicer.vtkMRMLMarkupsCurveNode:
        scene, nodule = self.scene, self.nodules.selected
        if nodule is None:
            raise InputError(_("Add or select a nodule on the Nodules tab."))
        path = scene.compute(lambda study, report: study.path_to(nodule.record.number, report), progress)
        whole_study.show_path(scene, nodule.record, path)
        self.showTree(AIRWAYS)
        self.status.say(f"{nodule.name}: {path.words}")
        return whole_study.curve_to(scene, nodule.key)

    def _fly(self, progress: Progress) -> None:
        if not hasattr(slicer.modules, ENDOSCOPY.lower()):
            raise InputError(_("This Slicer lacks the Endoscopy module. Turn it on in the settings, under Modules."))
        curve = self._drawPath(progress)
        slicer.util.selectModule(ENDOSCOPY)
        endoscopy = slicer.util.getModuleWidget(ENDOSCOPY)
        endoscopy.inputCurveSelector.setCurrentNode(curve)
        endoscopy.flyTo(0)


def _airwayWords(state: StudyState) -> str:
    assert state.airways is not None
    text = _("{count} branches, with {length:.0f} cm of centre line.")
    return text.format(count=len(state.airways.branches), length=state.airways.length_mm / 10)


def _vesselWords(state: StudyState) -> str:
    assert state.vessels is not None
    by_lobe = state.vessels.volumes_by_lobe_ml(state.lobes) if state.lobes else {}
    lobes = ", ".join(f"{in_words(key.removesuffix('_lobe'))} {ml:.0f}" for key, ml in by_lobe.items())
    text = _("{ml:.0f} ml of vessels: {lobes}.") if lobes else _("{ml:.0f} ml of vessels.")
    return text.format(ml=state.vessels.volume_ml, lobes=lobes)
