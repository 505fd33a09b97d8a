"""The steps from a click to an outline: find the lesion, decide that it is one, and draw its border."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from lungseg.ct.result import LungResult
from lungseg.errors import NoLesionError
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.masses import find_mass, is_in_lungs, may_be_mass_on_wall
from lungseg.nodules.methods import apso_gamma, apso_gmm, auto, dsem, dsem_improved, flicm, neighbourhood
from lungseg.nodules.methods.classes import Classes, Sample
from lungseg.nodules.methods.cut import cut_attachments, sample_of
from lungseg.nodules.model import OutlineModel
from lungseg.nodules.presence import DOUBTED_BELOW, REFUSED_BELOW, presence_features
from lungseg.nodules.region import Region
from lungseg.nodules.result import HistogramFit
from lungseg.nodules.search import NEAR_PIXELS, Search

CLASSIFIERS: dict[str, Callable[[Sample], Classes]] = {
    "apso-gmm": apso_gmm.classify,
    "apso-gamma": apso_gamma.classify,
    "dsem": dsem.classify,
    "dsem-improved": dsem_improved.classify,
    "neighbourhood": neighbourhood.classify,
    "flicm": flicm.classify,
}
_ORGAN_MM = 60.0
"""What is this large and left out of the lungs is the heart or the liver."""
NOTHING_HERE = "No nodule or mass was found at this point. Click inside the lesion, or draw its outline by hand."
DOUBTFUL = "This may be a vessel or other normal tissue rather than a nodule. Check the outline."
ON_THE_WALL = "Where this mass meets other tissue, its border is estimated from shape. Check the outline there."


@dataclass(frozen=True, eq=False)
class Outline:
    lesion: Lesion
    fit: HistogramFit | None


def find_region(
    scan: UprightScan, click_mm: np.ndarray, model: OutlineModel, lungs: Iterable[LungResult]
) -> tuple[Region, tuple[str, ...]]:
    """Return the surroundings of the lesion at a click, and warnings. ``lungs`` are tried only for a mass on a wall."""
    search = Search(scan, click_mm, model.networks)
    estimate, found = search.find(), None
    for found in lungs if may_be_mass_on_wall(search, estimate) else ():
        if mass := find_mass(search, found):
            return Region.of(scan, mass), (ON_THE_WALL,)
    if estimate is None or estimate.distance_mm(click_mm) > NEAR_PIXELS * scan.pixel_mm + scan.spacing_mm[0] / 2:
        raise NoLesionError(NOTHING_HERE)
    features = presence_features(scan, estimate)[None]
    presence = expit(np.mean([each.logit(features) for each in model.presence]))
    is_outside = found is not None and not is_in_lungs(scan, click_mm, found)
    if presence < REFUSED_BELOW or (is_outside and estimate.diameter_mm > _ORGAN_MM):
        raise NoLesionError(NOTHING_HERE)
    return Region.of(scan, estimate), (DOUBTFUL,) if presence < DOUBTED_BELOW or is_outside else ()


def draw_outline(region: Region, method: str, model: OutlineModel, looseness: float = 0.0) -> Outline:
    if method in CLASSIFIERS:
        classes = CLASSIFIERS[method](sample_of(region))
        score, fit = cut_attachments(region, classes.membership), classes.fit
    else:
        score, fit = auto.refined_logit(region, model.border), None
    lesion = region.lesion(score, looseness)
    if lesion is None:
        raise NoLesionError(NOTHING_HERE if method == "auto" else f"'{method}' finds no lesion here. Try 'auto'.")
    return Outline(lesion, fit)
