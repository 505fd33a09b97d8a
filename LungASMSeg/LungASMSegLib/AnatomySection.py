"""The heart, great vessels, oesophagus, spine, ribs, liver and body, from one button."""

from collections.abc import Callable

from slicer.i18n import tr as _

from LungASMSegLib.LungsSection import LungsSection
from lungseg.export.findings import Findings
from lungseg.export.study import study_findings
from lungseg.mrml import views
from lungseg.mrml.lungs import lungs_node
from lungseg.mrml.own_segments import with_added_segments
from lungseg.mrml.scene import Segmentation
from lungseg.mrml.section import Section
from lungseg.mrml.study import ORGAN_NODES, SceneStudy, scene_study
from lungseg.mrml.tables import show_rows
from lungseg.mrml.whole_study import own_warnings
from lungseg.progress import Progress
from lungseg.study.parts import ANATOMY, OWN_SEGMENTS
from lungseg.terminology import SEGMENTS


class AnatomySection(Section):
    title = _("Anatomy around the lungs")
    tab = _("Anatomy")
    uiFile = "UI/LungASMSegAnatomy.ui"

    def setup(self) -> None:
        self._lungs = self.panel.section(LungsSection)
        self.ui.findButton.connect("clicked()", lambda: self.run(self._find) if self._lungs.ensureLungs() else None)
        self.ui.showCheck.connect("clicked(bool)", lambda on: self.node and self.node.SetDisplayVisibility(on))

    @property
    def node(self) -> Segmentation | None:
        return ORGAN_NODES[ANATOMY].node_of(self.volume)

    def refresh(self) -> None:
        ui, node = self.ui, self.node
        self.enable(ui.findButton, self._lungs.inputObstacle(), hint=True)
        self.enable(ui.showCheck, "" if node else _("Find the anatomy first."))
        ui.showCheck.checked = bool(node and node.GetDisplayVisibility())
        if self.isOpen and self.panel.isEntered and not self.panel.busy:  # Measuring reads every segment.
            found = node and scene_study(self.volume).current().state.anatomy
            ui.staleLabel.visible = bool(node and not found)
            volumes = {key: found.volumes_ml[key] for key in found.names if key in found.masks} if found else {}
            rows = [{_("Segment"): SEGMENTS[key].name, _("Volume [ml]"): round(ml)} for key, ml in volumes.items()]
            show_rows(ui.volumesTable, rows, len(ANATOMY.labels))

    def results(self) -> dict[str, Callable[[], Findings]]:
        return {self.title: self._findings} if self.node and lungs_node(self.volume) else {}

    def _findings(self) -> Findings:
        scene = self._ensured(None)
        return study_findings(
            with_added_segments(scene.current(), scene.volume, [self.node]), parts=(ANATOMY, OWN_SEGMENTS)
        )

    def _ensured(self, progress: Progress | None) -> SceneStudy:
        """Find the anatomy unless it still holds. Painting is kept."""
        (scene := scene_study(self.volume)).requireLungs()
        scene.compute(lambda study, report: study.ensure(ANATOMY, report), progress)
        return scene

    def _find(self, progress: Progress) -> None:
        scene = self._ensured(progress)
        if scene.nodeOf(ANATOMY) is None:
            views.jump_into(scene.show(ANATOMY), "heart")
            if views.has_window(scene.volume, views.LUNG_WINDOW):  # It shows the whole mediastinum as white.
                views.set_window(scene.volume, views.SOFT_TISSUE_WINDOW)
        scene.nodeOf(ANATOMY).SetDisplayVisibility(True)
        self.status.say(" ".join(scene.notes), own_warnings(scene.current().state, ANATOMY))
