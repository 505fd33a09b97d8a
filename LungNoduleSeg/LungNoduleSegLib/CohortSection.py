"""The search on a whole folder of studies."""

from slicer.i18n import tr as _

from LungNoduleSegLib.FindSection import FindSection
from lungseg.mrml.cohort_section import CohortSection


class NoduleCohortSection(CohortSection):
    jobs = {"nodules": _("Find nodules")}

    def arguments(self, job: str) -> list[str]:
        """What was entered about the open study's patient is not passed on."""
        return ["--sensitivity", f"{self.panel.section(FindSection).sensitivity:g}"]
