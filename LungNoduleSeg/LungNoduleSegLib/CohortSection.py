"""Whole studies, or the search alone, on a whole folder of studies."""

from slicer.i18n import tr as _

from LungNoduleSegLib.FindSection import FindSection
from lungseg.mrml.cohort_section import CohortSection


class NoduleCohortSection(CohortSection):
    jobs = {"report": _("Whole study: lungs, lobes, density, lesions"), "nodules": _("Nodules alone")}

    def arguments(self, job: str) -> list[str]:
        """What was entered about the open study's patient is not passed on."""
        return ["--sensitivity", f"{self.panel.section(FindSection).sensitivity:g}"]
