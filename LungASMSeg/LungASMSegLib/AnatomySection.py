"""The heart, great vessels, oesophagus, spine, ribs, liver and body, from one button."""

from collections.abc import Callable

from slicer.i18n import tr as _

from LungASMSegLib.LungsSection import LungsSection
from lungseg.export.findings import Findings
from lungseg.mrml import segments, views
from lungseg.mrml.lungs import lungs_node
from lungseg.mrml.scene import Segmentation
from lungseg.mrml.section import Section
from lungseg.mrml.study import ORGAN_NODES, scene_study
from lungseg.mrml.tables import show_rows
from lungseg.mrml.whole_study import anatomy_findings, find_anatomy
from lungseg.progress import Progress
from lungseg.study.parts import ANATOMY
from lungseg.terminology import SEGMENTS


class AnatomySection(Section):
    title = _("Anatomy around the lungs")
    tab = _("Anatomy")
    uiFile = "UI/LungASMSegAnatomy.ui"

    def setup(self) -> None:
        self._lungsSection = self.panel.section(LungsSection)
        self._volume = None
        self.ui.findButton.connect("clicked()", self.find)
        self.ui.showCheck.connect("clicked(bool)", self._show)

    @property
    def node(self) -> Segmentation | None:
        volume = self._lungsSection.volume
        return volume and ORGAN_NODES[ANATOMY].node_of(volume)

    def find(self) -> None:
        """Find the anatomy, after segmenting the lungs if there are none."""
        volume = self._lungsSection.volume
        if volume and lungs_node(volume) is None:
            self._lungsSection.apply()
        if volume and lungs_node(volume) is not None:
            self.run(self._find)

    def refresh(self) -> None:
        ui, node, volume = self.ui, self.node, self._lungsSection.volume
        if volume is not self._volume:
            self._volume = volume
            self.status.say("")
        self.enable(ui.findButton, self._lungsSection.inputObstacle(), hint=True)
        self.enable(ui.showCheck, "" if node else _("Find the anatomy first."))
        ui.showCheck.checked = bool(node and node.GetDisplayVisibility())
        if self.isOpen and self.panel.isEntered and not self.panel.busy:  # Measuring reads every segment.
            found = node and scene_study(volume).current().state.anatomy
            ui.staleLabel.visible = bool(node and not found)
            volumes = {key: found.volumes_ml[key] for key in found.names if key in found.masks} if found else {}
            rows = [{_("Segment"): SEGMENTS[key].name, _("Volume [ml]"): round(ml)} for key, ml in volumes.items()]
            show_rows(ui.volumesTable, rows, len(ANATOMY.labels))

    def results(self) -> dict[str, Callable[[], Findings]]:
        volume = self._lungsSection.volume
        return {self.title: lambda: anatomy_findings(volume)} if self.node and lungs_node(volume) else {}

    def _find(self, progress: Progress) -> None:
        volume = self._lungsSection.volume
        isNew, node = self.node is None, find_anatomy(volume, progress)
        scene = scene_study(volume)
        state = scene.current().state
        own = (
            [e for e in state.anatomy.warnings if e not in state.lungs.warnings]
            if state.anatomy and state.lungs
            else []
        )
        self.status.say(" ".join(scene.notes), [*own, *ANATOMY.edit_warnings(state)])
        node.SetDisplayVisibility(True)
        if isNew:
            if views.has_window(volume, views.LUNG_WINDOW):  # It shows the whole mediastinum as white.
                views.set_window(volume, views.SOFT_TISSUE_WINDOW)
            if "heart" in segments.segment_ids(node):
                views.jump_into(segments.read_mask(node, segments.segment_ids(node)["heart"]))

    def _show(self, visible: bool) -> None:
        if self.node:
            self.node.SetDisplayVisibility(visible)
