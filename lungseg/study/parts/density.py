"""The density of the lungs and lobes, without the lesions that a reader has accepted."""

from dataclasses import asdict, replace

import SimpleITK as sitk

from lungseg.ct.density.measure import aeration_classes, measure_density
from lungseg.ct.density.result import BOTH_LUNGS, EMPHYSEMA_HU, GAS_TRAPPING_HU, DensityResult
from lungseg.ct.density.words import density_sentence, diffuse_sentences, emphysema_sentences, opacity_sentences
from lungseg.ct.opacities import find_opacities
from lungseg.imaging.hounsfield import check_ct
from lungseg.progress import Progress
from lungseg.study.contribution import Contribution, Value, rounded_row
from lungseg.study.part import Part
from lungseg.study.parts.follow_up import FOLLOW_UP
from lungseg.study.parts.lobes import LOBES
from lungseg.study.parts.lungs import BOTH_LUNGS_NAME, LUNGS
from lungseg.study.state import LesionRecord, Snapshot, StudyState
from lungseg.terminology import SEGMENTS

_SUMMARY_OF_A_REGION = ("mean_hu", "laa950_percent", "perc15_hu", "ground_glass_percent", "consolidation_percent")


class Density(Part):
    """It needs the follow-up because that accepts lesions."""

    name, needs = "density", (LUNGS, LOBES, FOLLOW_UP)

    def given(self, state: StudyState) -> object:
        lesions = state.accepted, _listed(state)
        places = [[(each.measurements.centre_lps, each.measurements.volume_mm3) for each in some] for some in lesions]
        return state.keep_masses, places

    def settled(self, state: StudyState) -> StudyState:
        """Other thresholds need no new histograms."""
        state = super().settled(state)
        if state.density is None or state.density.thresholds == state.thresholds:
            return state
        return replace(state, density=state.density.with_thresholds(state.thresholds))

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        state = study.state
        if state.lungs is None:
            return state
        progress(0.0, "Measuring density")
        regions, without = state.lobes or state.lungs, [each.outline.mask for each in state.accepted]
        density = measure_density(
            study.image, regions, state.thresholds, without=without, keep_masses=state.keep_masses
        )
        listed = [each.outline.mask for each in _listed(state)]
        found = find_opacities(check_ct(study.image)[0], state.lungs, listed, study.memo)
        masks = {**state.lungs.masks, **regions.masks}
        extents = {
            key: found.extent_in(masks[key], regions.grid) if key in masks else found.extent() for key in density
        }
        return replace(state, density=replace(density, opacities=extents))

    def describe(self, state: StudyState, density: DensityResult) -> Contribution:
        rows = {key: density_row(density, key) for key in density}
        summary = {
            f"{key}_{name}": value
            for key, row in rows.items()
            for name, value in row.items()
            if key == BOTH_LUNGS or name in _SUMMARY_OF_A_REGION
        }
        return Contribution(
            rows={region_name(key): row for key, row in rows.items()},
            summary=summary | rounded_row(asdict(density.technique)),
            warnings=density.warnings,
            sentences=[*opacity_sentences(density), density_sentence(density)],
            conclusions=[*diffuse_sentences(density), *emphysema_sentences(density, state.patient.emphysema)],
            settings=asdict(density.thresholds) | {"keep_masses": density.keep_masses},
        )


DENSITY = Density()


def aeration_of(study: Snapshot) -> sitk.Image:
    """Return the class of aeration, from 1, of each voxel that the study's density counts."""
    state, without = study.state, [each.outline.mask for each in study.state.accepted]
    return aeration_classes(study.image, LUNGS.result(state), state.thresholds, without, state.keep_masses)


def density_row(density: DensityResult, region: str) -> dict[str, Value]:
    """Return one region's figures as columns. LAA under a threshold of the user's is named after that threshold."""
    row, laa_hu = asdict(density[region]), density.thresholds.laa_hu
    names = {"volume_ml": "parenchyma_ml", "laa_percent": f"laa{-laa_hu}_percent"}
    if laa_hu in (EMPHYSEMA_HU, GAS_TRAPPING_HU):
        del row["laa_percent"]
    return rounded_row({names.get(name, name): value for name, value in row.items()})


def region_name(region: str) -> str:
    return BOTH_LUNGS_NAME if region == BOTH_LUNGS else SEGMENTS[region].name


def _listed(state: StudyState) -> list[LesionRecord]:
    """What is listed as a lesion is not counted again as an opacity, whether it has been reviewed or not."""
    return [each for each in state.outlined if not each.is_weak]
