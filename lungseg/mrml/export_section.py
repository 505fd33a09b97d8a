"""The section that saves the results of a panel's other sections."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.export.findings import Findings
from lungseg.files import check_writable
from lungseg.imaging.read import Scan
from lungseg.mrml.dialogs import ask_save_path, open_in_browser
from lungseg.mrml.parameters import set_choices
from lungseg.mrml.section import Section
from lungseg.mrml.sources import dicom_source, loaded_files
from lungseg.progress import Progress

# Suggested names are neutral, because the names of nodes often hold a patient's.
REPORT = "report.html"
FORMATS = {
    "segmentation.seg.nrrd": _("Slicer segmentation (.seg.nrrd)"),
    "labels.nii.gz": _("NIfTI label map (.nii.gz)"),
    "labels.nrrd": _("NRRD label map (.nrrd)"),
    "labels.mha": _("MetaImage label map (.mha)"),
    "segmentation.dcm": _("DICOM SEG (.dcm)"),
    "surface.stl": _("Surface (.stl)"),
    "measurements.csv": _("Measurements (.csv)"),
    "measurements.json": _("Measurements (.json)"),
    "overlay.png": _("Overlay picture (.png)"),
    "ct.study.zip": _("Study, for the command line (.study.zip)"),
}


class ExportSection(Section):
    title = _("Report and export")
    uiFile = str(Path(__file__).parent / "UI" / "Export.ui")
    parameters = {"ExportFormat": "formatBox"}

    def setup(self) -> None:
        self._folder = Path.home()
        self._names: list[str] = []
        set_choices(self.ui.formatBox, FORMATS)
        self.ui.exportButton.connect("clicked()", lambda: self._ask(self.ui.formatBox.currentData))
        self.ui.reportButton.connect("clicked()", lambda: self._ask(REPORT))

    def refresh(self) -> None:
        names = list(self._results())
        if names != self._names:
            newest = next((name for name in names if name not in self._names), self.ui.resultBox.currentData)
            set_choices(self.ui.resultBox, {name: name for name in names}, newest)
            self._names = names
        self.ui.resultBox.visible = self.ui.resultBoxLabel.visible = len(names) > 1
        for button in (self.ui.exportButton, self.ui.reportButton):
            self.enable(button, "" if names else _("There is no result to save yet."), hint=True)

    def _results(self) -> dict[str, Callable[[], Findings]]:
        return {name: get for section in self.panel.sections for name, get in section.results().items()}

    def _ask(self, fileName: str) -> None:
        path = ask_save_path(self.title, self._folder / fileName, "".join(Path(fileName).suffixes))
        if path is not None:
            self._folder = path.parent
            self.run(lambda progress: self._save(path, progress))

    def _save(self, path: Path, progress: Progress) -> None:
        from lungseg.export.save import DICOM_SEG, save  # not needed to open the panel

        check_writable(path)
        results = self._results()
        if self.ui.resultBox.currentData not in results:
            raise InputError(_("The result was deleted, so there is nothing to save."))
        findings = results[self.ui.resultBox.currentData]()
        progress(0.3, _("Writing {name}").format(name=path.name))
        source = dicom_source(findings.image) if path.suffix == DICOM_SEG else Scan(findings.image, ())
        save(findings, path, replace(source, files=(*source.files, *loaded_files())))
        self.status.say(_("Saved {path}").format(path=path))
        if path.suffix == Path(REPORT).suffix:
            open_in_browser(path)
