"""Pick a radiograph, press Apply, and drag a landmark where an outline is wrong."""

from functools import partial

from slicer.i18n import tr as _

from LungASMSegLib.LungsSection import LungsSection
from LungASMSegLib.PointWatcher import PointWatcher
from LungASMSegLib.RadiographLogic import GROUP_LABELS, LANDMARKS, TABLE, RadiographLogic, isRadiograph, writeMeasures
from LungASMSegLib.SegmentingSection import SegmentingSection
from lungseg.mrml import views
from lungseg.mrml.parameters import set_choices
from lungseg.mrml.records import RADIOGRAPH_NODES
from lungseg.mrml.scene import Segmentation
from lungseg.mrml.tables import read_table, show_rows
from lungseg.progress import Progress
from lungseg.xray.settings import XraySettings

ROUTES = {
    "none": _("One model for all"),
    "manual": _("By the rule"),
    "dice": _("By Dice to a head"),
    "correlation": _("By correlation to a head"),
    "svm-manual": _("By SVM, from the rule"),
    "svm-dice": _("By SVM, from Dice"),
    "svm-correlation": _("By SVM, from correlation"),
}
SCORES = {"learned": _("Learned score"), "profiles": _("Grey profiles (the paper)")}
STARTS = {
    "outline": _("First fit"),
    "best": _("Mean shape, best position"),
    "apex": _("Mean shape at the apex"),
    "inner-wall": _("Mean shape at the inner wall"),
    "outer-wall": _("Mean shape at the outer wall"),
    "inner-base": _("Mean shape at the inner base"),
    "outer-base": _("Mean shape at the outer base"),
}


class RadiographSection(SegmentingSection):
    title = _("Lungs and heart in a radiograph")
    tab = _("X-ray")
    uiFile = "UI/LungASMSegRadiograph.ui"
    modelKind = "xray"
    resultNodes = RADIOGRAPH_NODES
    parameters = {
        "RadiographSegmentation": "outputSelector",
        "RadiographModel": "modelBox",
        "RadiographModelPath": "modelPath",
        "RadiographGrouping": "groupingBox",
        "RadiographScore": "scoreBox",
        "RadiographStart": "startBox",
        "RadiographIterations": "iterationsSpin",
        "RadiographRefine": "refineCheck",
    }

    def setup(self) -> None:
        super().setup()
        self.logic = RadiographLogic()
        self.segment = self.logic.segment
        self._landmarks = PointWatcher(self, self._refitIfNeeded)
        chosen = {group: _("My choice: {group}").format(group=label) for group, label in GROUP_LABELS.items()}
        set_choices(self.ui.groupingBox, ROUTES | chosen, XraySettings.grouping)
        set_choices(self.ui.scoreBox, SCORES, XraySettings.score)
        set_choices(self.ui.startBox, STARTS, XraySettings.start)
        self.ui.refineCheck.checked = XraySettings.refine
        self.ui.resetButton.connect("clicked()", lambda: self.run(partial(self._refit, reset=True)))
        self.ui.landmarksCheck.connect("clicked(bool)", self._showLandmarks)

    @property
    def settings(self) -> XraySettings:
        choice = self.ui.groupingBox.currentData
        return XraySettings(
            grouping=choice if choice in ROUTES else "manual",
            group=None if choice in ROUTES else choice,
            start=self.ui.startBox.currentData,
            score=self.ui.scoreBox.currentData,
            iterations=self.ui.iterationsSpin.value or None,
            refine=self.ui.refineCheck.checked,
        )

    def inputObstacle(self) -> str:
        isChosen = isRadiograph(self.volume)
        return "" if isChosen else _("Choose a frontal chest radiograph. Load one with Add Data or the DICOM module.")

    def present(self, result: Segmentation, *, isNew: bool) -> None:
        views.show_film(self.volume)

    def refresh(self) -> None:
        super().refresh()
        self.logic.freeFitOfDeletedVolume()
        fields = self.result
        self._landmarks.watch(fields, [LANDMARKS])
        self.enable(self.ui.landmarksCheck, "" if self._landmarks.lists else _("Press Apply first."))
        self.enable(self.ui.resetButton, "" if self.logic.movedLandmarks(fields) else _("No landmark was dragged."))
        self.ui.landmarksCheck.checked = any(points.GetDisplayVisibility() for points in self._landmarks.lists)
        show_rows(self.ui.measuresTable, read_table(fields and fields.GetNodeReference(TABLE)))

    def scanChanged(self) -> None:
        super().scanChanged()
        self.later(self._followInput, 0)  # A volume that is being loaded has no pixels yet.

    def enter(self) -> None:
        if self.result is not None:
            writeMeasures(self.result)  # the user may come from the Segment Editor
            self.refresh()

    def _followInput(self) -> None:
        """Turn to the tab that suits the volume that was just loaded or chosen."""
        if isRadiograph(self.volume):
            self.open()
        elif self.volume is not None and self.isOpen:
            self.panel.section(LungsSection).open()
        self.refresh()

    def _showLandmarks(self, visible: bool) -> None:
        for points in self._landmarks.lists:
            points.SetDisplayVisibility(visible)

    def _refitIfNeeded(self) -> None:
        if self.result is not None and self.logic.needsRefit(self.result):
            self.run(self._refit)

    def _refit(self, progress: Progress, *, reset: bool = False) -> None:
        self.logic.refit(self.result, progress, reset=reset)
        moved = len(self.logic.movedLandmarks(self.result))
        summary = _("Dragged landmarks in force: {count}.").format(count=moved)
        self.report(" ".join([summary if moved else _("Back to the automatic result."), *self.logic.notes]))
