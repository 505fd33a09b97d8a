"""How a study's lobes, its density and the lobe of each lesion stay in step with the rest."""

from dataclasses import replace

import SimpleITK as sitk

from lungseg.ct.density.measure import measure_density
from lungseg.ct.lobes.result import LobeResult
from lungseg.nodules.lobe import with_lobe
from lungseg.study.state import LesionRecord, StudyState


def located(lesion: LesionRecord, lobes: LobeResult | None) -> LesionRecord:
    """Return the lesion with the lobe that the user entered, or else the one that it lies in."""
    result = lesion.result and with_lobe(lesion.result, lobes, lesion.facts.lobe)
    return lesion if result is lesion.result else replace(lesion, result=result)


def with_lobes(state: StudyState, lobes: LobeResult | None) -> StudyState:
    """Return the state with these lobes, or none, and without what was derived from the earlier ones."""
    return replace(state, lobes=lobes, density=None, lesions=tuple(located(each, lobes) for each in state.lesions))


def with_density(state: StudyState, image: sitk.Image) -> StudyState:
    """Return the state with its density up to date. It is measured again only if an outline has changed."""
    assert state.lungs is not None
    outlines = [each.result for each in state.lesions if each.result]
    basis = tuple((*each.measurements.centre_lps, each.measurements.volume_mm3) for each in outlines)
    density = state.density
    if density is None or basis != state.density_lesions or density.keep_masses != state.keep_masses:
        masks = [each.mask for each in outlines]
        density = measure_density(image, state.lobes or state.lungs, without=masks, keep_masses=state.keep_masses)
    elif density.thresholds == state.thresholds:
        return state
    return replace(state, density=density.with_thresholds(state.thresholds), density_lesions=basis)
