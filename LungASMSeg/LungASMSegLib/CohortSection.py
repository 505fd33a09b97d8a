"""Whole folders of studies, with the settings of the sections above."""

from slicer.i18n import tr as _

from LungASMSegLib.LungsSection import LungsSection
from LungASMSegLib.RadiographSection import RadiographSection
from LungASMSegLib.SegmentingSection import SegmentingSection
from lungseg.ct.settings import LungSettings
from lungseg.mrml.cohort_section import CohortSection
from lungseg.xray.settings import XraySettings


class LungCohortSection(CohortSection):
    jobs = {"lungs": _("Lungs in CT"), "xray": _("Lungs and heart in radiographs")}

    def obstacle(self, job: str) -> str:
        return super().obstacle(job) or self._source(job).modelObstacle

    def arguments(self, job: str) -> list[str]:
        source = self._source(job)
        model = ["--model", str(source.modelPath)] if source.modelPath else []
        return [*model, *(_lungOptions if job == "lungs" else _xrayOptions)(source.settings)]

    def _source(self, job: str) -> SegmentingSection:
        return self.panel.section(LungsSection if job == "lungs" else RadiographSection)


def _lungOptions(settings: LungSettings) -> list[str]:
    return [
        *("--threshold", settings.threshold),
        *(("--median-filter",) if settings.median_filter else ()),
        *(() if settings.recover_tissue else ("--threshold-only",)),
        *(() if settings.use_network else ("--no-network",)),
    ]


def _xrayOptions(settings: XraySettings) -> list[str]:
    return [
        *("--grouping", settings.grouping, "--start", settings.start, "--score", settings.score),
        *("--iterations", str(settings.steps)),
        *(("--group", settings.group.replace(" ", "-")) if settings.group else ()),
        *(() if settings.refine else ("--no-refine",)),
    ]
