"""One button from the scan to a report to sign, and the exports of the whole study."""

from pathlib import Path

import slicer
from slicer.i18n import tr as _

from LungNoduleSegLib.FindSection import FindSection
from LungNoduleSegLib.NodulesSection import NodulesSection
from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.errors import Cancelled, InputError
from lungseg.export.findings import Findings
from lungseg.mrml import whole_study
from lungseg.mrml.dialogs import confirm
from lungseg.mrml.export_section import REPORT, STRUCTURE_SET, SURGERY_SHEET, SavingSection
from lungseg.mrml.parameters import set_choices, show_value
from lungseg.mrml.scene import Segmentation
from lungseg.mrml.sources import NO_SOURCE, is_from_dicom
from lungseg.mrml.study import SceneStudy
from lungseg.progress import Progress, span
from lungseg.study.state import Reading
from lungseg.study.study import Study

WHOLE_STUDY = {
    "segmentation.seg.nrrd": _("All: Slicer segmentation (.seg.nrrd)"),
    "segmentation.dcm": _("All: DICOM SEG (.dcm)"),
    STRUCTURE_SET: _("All: RT Structure Set (.rtstruct.dcm)"),
    "report.sr.dcm": _("All: DICOM SR (.sr.dcm)"),
    "mask_{segment}.nii.gz": _("All: a mask for each (.nii.gz)"),
    "study.csv": _("All: measurements (.csv)"),
    "study.json": _("All: measurements (.json)"),
    "ct.study.zip": _("All: study file (.study.zip)"),
}
WITH_ORGANS = ("segmentation.seg.nrrd", "segmentation.dcm", STRUCTURE_SET, "mask_{segment}.nii.gz")
UNSEEN = _(
    "The file would hold structures that you have not seen. They are now drawn in the slices: {names}.\n\n"
    "Write it now? Choose No to check them first."
)
NODULES_ALONE = {
    "nodules.seg.nrrd": _("Nodules: Slicer segmentation (.seg.nrrd)"),
    "labels.nii.gz": _("Nodules: NIfTI label map (.nii.gz)"),
    "labels.nrrd": _("Nodules: NRRD label map (.nrrd)"),
    "labels.mha": _("Nodules: MetaImage label map (.mha)"),
    "surface.stl": _("Nodules: surface (.stl)"),
    "measurements.csv": _("Nodules: measurements (.csv)"),
    "measurements.json": _("Nodules: measurements (.json)"),
    "overlay.png": _("Nodules: overlay picture (.png)"),
}


class ReportSection(SavingSection):
    uiFile = "UI/LungNoduleSegReport.ui"

    def setup(self) -> None:
        super().setup()
        self.scan, self.find = self.panel.section(ScanSection), self.panel.section(FindSection)
        self._shown: tuple[object, Reading] = (None, Reading())
        set_choices(self.ui.formatBox, WHOLE_STUDY | NODULES_ALONE)
        self.ui.copyButton.connect("clicked()", lambda: self.run(self._copyText))
        self.ui.readerEdit.connect("textChanged(QString)", lambda: self.attempt(self.storeReading))
        self.ui.commentEdit.connect("textChanged()", lambda: self.attempt(self.storeReading))

    @property
    def identifies(self) -> bool:
        return self.ui.identifyCheck.checked

    def refresh(self) -> None:
        for button in (self.ui.reportButton, self.ui.copyButton, self.ui.exportButton):
            self.enable(button, self.scan.obstacle)
        self.ui.readingBox.enabled = not (self.panel.busy or self.scan.obstacle)
        if self.panel.busy:
            return
        study = self.scan.study
        volume, reading = study and study.volume, study.record.state.reading if study else Reading()
        if volume is not self._shown[0]:
            self.ui.identifyCheck.checked = False
        if (volume, reading) != self._shown:
            self._shown = volume, reading
            show_value(self.ui.readerEdit, reading.reader or self.ui.readerEdit.text)  # One reader reads many studies.
            show_value(self.ui.commentEdit, reading.comment)

    def storeReading(self) -> None:
        """Give the study the name and the comment that the panel shows."""
        study, reading = self.scan.study, Reading(self.ui.readerEdit.text, self.ui.commentEdit.plainText)
        if study is not None and reading != study.record.state.reading:
            self._shown = study.volume, reading
            with study.changing() as changed:
                changed.enter_reading(**vars(reading))

    def findings(self, fileName: str, progress: Progress) -> Findings:
        scene, sensitivity = self.scene, self.find.sensitivity
        if fileName in NODULES_ALONE:
            return self.logic.findings(scene.volume)
        self.storeReading()
        search = fileName == REPORT and _needsSearch(scene)
        seen = whole_study.shown_results(scene)
        if fileName == STRUCTURE_SET:
            if not is_from_dicom(scene.volume):  # Say so before the long work.
                raise InputError(NO_SOURCE)
            whole_study.plan(scene, span(progress, 0.0, 0.6))
            progress = span(progress, 0.6)
        share = 0.3 if fileName == SURGERY_SHEET else 1.0
        warnings = whole_study.complete(scene, sensitivity, search=search, progress=span(progress, 0.0, share))
        self.panel.section(NodulesSection).changed()
        self.logic.followUp.current(scene.volume)
        if fileName == SURGERY_SHEET:
            scene.compute(Study.plan_surgery, span(progress, share))
        if fileName in WITH_ORGANS:
            self._showUnseen(scene, seen)
        return whole_study.whole_findings(scene, warnings)

    def _showUnseen(self, scene: SceneStudy, seen: dict[Segmentation, str]) -> None:
        """Draw what a file would hand over unseen, whether it is new or has changed, and ask before going on."""
        with scene.changing() as study:
            study.refresh()
        whole_study.show_organs(scene)
        if nodes := [node for node, result in whole_study.shown_results(scene).items() if seen.get(node) != result]:
            self.scan.show()
            whole_study.reveal(nodes)
            if not confirm(UNSEEN.format(names=", ".join(each.GetName() for each in nodes))):
                raise Cancelled(_("Nothing was written. Check the structures, and export again."))

    def _copyText(self, progress: Progress) -> None:
        from lungseg.export.narrative import narrate  # not needed to open the panel
        from lungseg.export.report_text import report_text

        found = self.findings(REPORT, span(progress, 0.0, 0.9))
        source = self.source(found, Path(REPORT))
        slicer.app.clipboard().setText(report_text(narrate(found, source, identify=self.identifies)))
        self.status.say(_("The report's text is on the clipboard."))


def _needsSearch(scene: SceneStudy) -> bool:
    """A reader who has outlined nodules without the search, or has read the whole scan, gets no candidates unasked."""
    state = scene.record.state
    return state.search is not None or not (scene.nodules() or state.patient.reviewed)
