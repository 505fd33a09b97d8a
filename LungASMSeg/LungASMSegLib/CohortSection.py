"""Whole folders of studies, with the settings of the other sections, and their review."""

from slicer.i18n import tr as _

from LungASMSegLib.LobesSection import LobesSection
from LungASMSegLib.LungsSection import LungsSection
from LungASMSegLib.RadiographSection import RadiographSection
from LungASMSegLib.SegmentingSection import SegmentingSection
from lungseg.ct.density.thresholds import DensityThresholds
from lungseg.ct.settings import LungSettings
from lungseg.errors import InputError
from lungseg.mrml.cohort_section import DENSITY, CohortSection, ReviewSection
from lungseg.mrml.scene import Volume
from lungseg.study.study import Study
from lungseg.xray.settings import XraySettings


class LungCohortSection(CohortSection):
    jobs = {
        "lungs": _("Lungs in CT"),
        DENSITY: _("Lungs, lobes and density in CT"),
        "xray": _("Lungs and heart in radiographs"),
    }

    def obstacle(self, job: str) -> str:
        source = self._source(job)
        if job == DENSITY and (source.modelPath or source.settings != LungSettings()):
            return _("This job takes the built-in model and the usual settings. Put those back under Advanced.")
        return super().obstacle(job) or source.modelObstacle

    def arguments(self, job: str) -> list[str]:
        if job == DENSITY:
            return _densityOptions(*self.panel.section(LobesSection).densityChoices)
        source = self._source(job)
        model = ["--model", str(source.modelPath)] if source.modelPath else []
        return [*model, *(_lungOptions if job == "lungs" else _xrayOptions)(source.settings)]

    def _source(self, job: str) -> SegmentingSection:
        return self.panel.section(RadiographSection if job == "xray" else LungsSection)


def _lungOptions(settings: LungSettings) -> list[str]:
    return [
        *("--threshold", settings.threshold),
        *(("--median-filter",) if settings.median_filter else ()),
        *(() if settings.recover_tissue else ("--threshold-only",)),
        *(() if settings.use_network else ("--no-network",)),
    ]


def _densityOptions(thresholds: DensityThresholds, keepsMasses: bool) -> list[str]:
    return [
        *("--laa", str(thresholds.laa_hu), "--haa", str(thresholds.haa_from_hu), str(thresholds.haa_to_hu)),
        *("--aeration", *map(str, thresholds.aeration_limits_hu)),
        *(("--keep-masses",) if keepsMasses else ()),
    ]


def _xrayOptions(settings: XraySettings) -> list[str]:
    return [
        *("--grouping", settings.grouping, "--start", settings.start, "--score", settings.score),
        *("--iterations", str(settings.steps)),
        *(("--group", settings.group.replace(" ", "-")) if settings.group else ()),
        *(() if settings.refine else ("--no-refine",)),
    ]


class LungReviewSection(ReviewSection):
    advice = _("Check the lobes and their figures, and correct what is wrong.")
    workSection = LobesSection

    def check(self, study: Study) -> None:
        if any(not each.is_reviewed for each in study.lesions):
            raise InputError(_("This batch has nodule candidates to decide on. Review it in LungNoduleSeg."))

    def present(self, volume: Volume) -> None:
        self.panel.section(LungsSection).showResultOf(volume)
        self.panel.section(LobesSection).showLobes(True)
