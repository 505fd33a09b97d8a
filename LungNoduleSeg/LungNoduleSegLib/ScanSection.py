"""The CT that the other sections work on."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import slicer
import vtk
from slicer.i18n import tr as _

from LungNoduleSegLib import Calipers
from LungNoduleSegLib.FollowUp import priorOf
from lungseg.errors import InputError
from lungseg.mrml import own_scan, segments, views
from lungseg.mrml.earlier_scan import header_of
from lungseg.mrml.lungs import CHOSEN_LUNGS, lungs_node
from lungseg.mrml.meshes import lungs_mesh
from lungseg.mrml.parameters import clear_on_removal, set_choices, show_value
from lungseg.mrml.points import Point, swap_ras_lps
from lungseg.mrml.scene import Volume, link, present
from lungseg.mrml.study import ORGAN_NODES, SceneStudy
from lungseg.mrml.volume_section import VolumeSection
from lungseg.nodules.model import shipped_outline_model
from lungseg.nodules.result import METHODS

VIEW_IN_DIAMETERS, LEAST_VIEW_IN_DIAMETERS = 3.0, 1.5
WIDEST_VIEW_MM = 320.0  # a whole chest
LUNGS_RGB, LUNGS_OPACITY, LUNGS_STEP_MM = (0.75, 0.8, 0.9), 0.2, 4.0


class ScanSection(VolumeSection):
    title = _("Chest CT")
    uiFile = "UI/LungNoduleSegScan.ui"
    parameters = {
        **VolumeSection.parameters,
        "Method": "methodBox",
        "Zoom": "zoomCheck",
        "Outlines": "outlinesCheck",
        "SlabMip": "slabCheck",
    }

    def setup(self) -> None:
        super().setup()
        self._obstacle: tuple[object, str] = (None, "")
        self._seenIds: set[str] = set()
        self.fromEarlierScan: Callable[[Point], Point] = lambda pointLps: pointLps
        """Gives the place in this CT of a point in the earlier scan that is on view beside it."""
        self._lungsAreFilled = True
        set_choices(self.ui.methodBox, METHODS)
        clear_on_removal(self.ui.lungsSelector)
        self.ui.lungsSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._chooseLungs)
        self.ui.outlinesCheck.connect("clicked()", self.showOutlines)
        self.ui.softTissueCheck.connect("clicked(bool)", self._setWindow)
        self._lungsAround = self.pointer(_("Lungs around the nodules"), LUNGS_RGB, LUNGS_OPACITY, isInSlices=False)
        self._lungsIn3d: object = None

    @property
    def obstacle(self) -> str:
        """Why there is no ``study``, or "". A refresh asks this dozens of times, and gets its first answer again."""
        asked = self.panel.refreshing, (volume := self.volume) and volume.GetID()
        if self.panel.refreshing is None or asked != self._obstacle[0]:
            self._obstacle = asked, self._findObstacle()
        return self._obstacle[1]

    def _findObstacle(self) -> str:
        if not present(self.volume):
            return _("Load a chest CT first, with Add Data or the DICOM module.")
        try:
            study = self.logic.study(self.volume)
            if study.record.state.lesions:  # An unreadable record raises here, and an image that is no CT below.
                study.nodules()
        except InputError as error:
            return str(error)
        return ""

    @property
    def study(self) -> SceneStudy | None:
        return None if self.obstacle else self.logic.study(self.volume)

    @property
    def hasBegun(self) -> bool:
        """Whether this CT has been searched, or has a nodule."""
        state = study.record.state if (study := self.study) else None
        return state is not None and (state.search is not None or bool(state.lesions))

    @property
    def showsOutlines(self) -> bool:
        return self.ui.outlinesCheck.checked

    @property
    def method(self) -> str:
        return self.ui.methodBox.currentData

    def scanChanged(self) -> None:
        self._lungsAround.hide()
        self._lungsIn3d = None
        with suppress(InputError):  # The obstacle will say why it cannot be read.
            scene = present(self.volume) and self.logic.study(self.volume)
            if scene and not scene.isRead and (scene.record.state.lesions or scene.record.state.search):
                step = _("Opening the study")
                self.status.hint("")  # It may still ask for a CT.
                with self.showingBar(step):
                    for done, read in enumerate(reads := (scene.image, scene.nodules, scene.current)):
                        self.status.progress(done / len(reads), step)
                        read()

    def refresh(self) -> None:
        super().refresh()
        self.status.hint(self.obstacle)
        slices = own_scan.slice_views() if self.ui.slabCheck.checked and self.panel.isEntered else ()
        self.observe(self._onSliceMoved, [(each, vtk.vtkCommand.ModifiedEvent) for each in slices])
        self._showSlab()
        self.ui.inputSelectorLabel.text = dated(self.volume, _("CT of {day}:"), _("CT volume:"))
        display = self.volume and self.volume.GetDisplayNode()
        self.observe(self._showWindow, [(display, vtk.vtkCommand.ModifiedEvent)] if display else ())
        self._showWindow()
        self._showLungs()

    def _onSliceMoved(self, *_event: object) -> None:
        self.later(self._showSlab)

    def _showSlab(self) -> None:
        views.show_slab(self.ui.slabCheck.checked and self.panel.isEntered)

    def preferred(self, onView: slicer.vtkMRMLScalarVolumeNode) -> slicer.vtkMRMLScalarVolumeNode:
        """A scan that has just been loaded gives way to a later one of the same patient, which is the one to read."""
        scans = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        isNew, self._seenIds = onView.GetID() not in self._seenIds, {each.GetID() for each in scans}
        while isNew and (later := next((each for each in scans if priorOf(each) is onView), None)):
            onView = later
        return onView

    def mapClick(self, clickLps: Point) -> Point:
        """Return the place in this CT that a click means, also on a slab or in the view of an earlier scan."""
        crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
        view = crosshair and crosshair.GetCursorPositionXYZ([0.0] * 3)
        if view is None:
            return clickLps
        if view.GetAttribute(own_scan.LENT) and (earlier := views.lent_volume()):
            return self.fromEarlierScan(views.point_seen(view, earlier, clickLps))
        return views.point_seen(view, self.volume, clickLps)

    def _showWindow(self, *_event: object) -> None:
        self.ui.softTissueCheck.enabled = self.volume is not None
        self.ui.softTissueCheck.checked = bool(self.volume and views.has_window(self.volume, views.SOFT_TISSUE_WINDOW))

    def _setWindow(self, isSoftTissue: bool) -> None:
        for volume in filter(None, (self.volume, views.lent_volume())):
            views.set_window(volume, views.SOFT_TISSUE_WINDOW if isSoftTissue else views.LUNG_WINDOW)

    def _showLungs(self) -> None:
        """The choice is stored on the CT, so each CT has its own."""
        study, selector = self.study, self.ui.lungsSelector
        selector.enabled = study is not None and not self.panel.busy
        show_value(selector, study and study.volume.GetNodeReference(CHOSEN_LUNGS))
        node = study and lungs_node(study.volume)
        self.ui.lungsLabel.text = _("The lungs are those of {name}.").format(name=node.GetName()) if node else ""
        self.ui.lungsLabel.visible = bool(node)
        if study and node:
            self.status.hint(study.lungsProblem)

    def _chooseLungs(self, node: slicer.vtkMRMLSegmentationNode | None) -> None:
        if self.panel.isSettled and (study := self.study):
            link(study.volume, CHOSEN_LUNGS, node)
            self.prepare()
            self.panel.refresh()

    def enter(self) -> None:
        self._lungsAreFilled = True
        super().enter()

    def exit(self) -> None:
        self._lungsAround.hide()
        views.show_slab(False)  # Painting on a projection would mislead.

    def sceneClosing(self) -> None:
        super().sceneClosing()
        self._seenIds = set()

    def showLungsIn3d(self) -> None:
        """Draw the lungs around the nodules, once they are known and unless their own segmentation is there."""
        scene = self.study
        if scene is None or not self.panel.isEntered or (lungs := scene.current().state.lungs) is None:
            return
        node = lungs_node(scene.volume)
        if node and node.GetDisplayVisibility() and segments.has_surface(node):
            self._lungsAround.hide()
        elif not self._lungsAround.isShown or lungs is not self._lungsIn3d:
            self._lungsAround.show(scene.volume, lungs_mesh(lungs, LUNGS_STEP_MM))
            self._lungsIn3d = lungs
            self.frameIn3d(self._lungsAround.model)

    def prepare(self) -> None:
        """Copy the image, read its lungs and load the network while the user is aiming, ahead of the click."""
        if study := self.study:
            with suppress(InputError):  # the click will report it
                study.current()
                shipped_outline_model()

    def show(self) -> None:
        """Show the CT and its nodules. Views that the user has given to another scan, to compare, keep it."""
        if self.volume is None:
            return
        layers = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
        backgrounds = {each.GetBackgroundVolumeID() for each in layers}
        if self.volume.GetID() not in backgrounds or len(backgrounds - {None}) == 1:
            views.show_ct(self.volume)
        self.showOutlines()
        if self._lungsAreFilled:  # once a visit, so that the user can turn the colours on again
            self._lungsAreFilled = False
            for node in (node for each in ORGAN_NODES.values() for node in each.nodes()):
                if segments.source_volume(node) is self.volume:
                    views.hide_fill(node)  # they would tint the nodules

    def showOutlines(self) -> None:
        for volume in filter(None, (self.volume, views.lent_volume())):
            if node := self.logic.study(volume).node:
                for part in (node, *Calipers.linesOf(node)):
                    part.SetDisplayVisibility(self.showsOutlines)

    def turnOutlinesOn(self) -> None:
        self.ui.outlinesCheck.checked = True
        self.showOutlines()

    def reveal(self, pointLps: Sequence[float], diameterMm: float) -> None:
        """Move the slices to a lesion. They keep their zoom unless the lesion is too large for it."""
        shown = (view for view in slicer.util.getNodesByClass("vtkMRMLSliceNode") if view.IsMappedInLayout())
        if any(min(view.GetFieldOfView()[:2]) < LEAST_VIEW_IN_DIAMETERS * diameterMm for view in shown):
            self.goTo(pointLps, diameterMm, 0.0)
        else:
            views.jump_to(pointLps)

    def goTo(self, pointLps: Sequence[float], diameterMm: float, narrowestViewMm: float) -> None:
        self.show()
        wantedMm = min(max(narrowestViewMm, VIEW_IN_DIAMETERS * diameterMm), WIDEST_VIEW_MM)
        for view in own_scan.own_slice_views():
            if self.ui.zoomCheck.checked:
                width, height, depth = view.GetFieldOfView()
                scale = wantedMm / min(width, height)
                view.SetFieldOfView(width * scale, height * scale, depth)
            view.JumpSliceByCentering(*swap_ras_lps(pointLps))


def dated(volume: Volume | None, label: str, undated: str) -> str:
    """Return a selector's label with the scan's date. The DICOM module gives a patient's scans much the same name."""
    day = present(volume) and header_of(volume).day
    return label.format(day=day.isoformat()) if day else undated
