"""Whole studies, or the search alone, on a folder of studies, and the review of their lesions."""

from collections.abc import Iterable

from slicer.i18n import tr as _

from LungNoduleSegLib.FindSection import FindSection
from LungNoduleSegLib.NodulesSection import NodulesSection
from LungNoduleSegLib.ReportSection import ReportSection
from LungNoduleSegLib.ScanSection import ScanSection
from lungseg.mrml.cohort_section import CohortSection, ReviewSection
from lungseg.mrml.scene import Volume
from lungseg.study.study import Study


class NoduleCohortSection(CohortSection):
    jobs = {"report": _("Whole study: lungs, lobes, density, lesions"), "nodules": _("Nodules alone")}

    def arguments(self, job: str) -> list[str]:
        """What was entered about the open study's patient is not passed on."""
        return ["--sensitivity", f"{self.panel.section(FindSection).sensitivity:g}"]


class NoduleReviewSection(ReviewSection):
    advice = _("Delete false candidates and correct the rest. Accept keeps all that are left.")
    workSection = NodulesSection

    def warnings(self, study: Study) -> Iterable[str]:
        lobes, search = study.state.lobes, study.state.search
        return dict.fromkeys((*(lobes or study.lungs).warnings, *(search.warnings if search else ())))

    def present(self, volume: Volume) -> None:
        scan, nodules = self.panel.section(ScanSection), self.logic.nodules(volume)
        self.logic.updateDisplay(volume)
        scan.startOn(volume)
        scan.enter()
        scan.show()
        if nodules:
            self.panel.section(NodulesSection).select(nodules[0].key)
            if result := nodules[0].result:
                scan.reveal(result.measurements.centre_lps, result.measurements.longest_diameter_mm)

    def beforeAccepting(self, volume: Volume) -> None:
        if self.panel.section(ScanSection).volume is volume:
            self.panel.section(ReportSection).storeReading()
