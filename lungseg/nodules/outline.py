"""The steps from the user's marks to an outline: find the lesion, decide that it is one, and draw its border."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lungseg.errors import NoLesionError
from lungseg.guidelines.nodule import LARGEST_NODULE_MM
from lungseg.imaging.hounsfield import AERATED_HU
from lungseg.memo import Memo
from lungseg.nodules.channels import Marks
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.estimate import DOUBTED_BELOW
from lungseg.nodules.finder import KEPT_STEPS, ON_WALL_SHARE, LesionFinder, may_be_mass, reconsidered
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.methods import apso, dsem, flicm, neighbourhood
from lungseg.nodules.methods.classes import Classes, GreySample, by_grey, cut_attachments
from lungseg.nodules.methods.mixture import HistogramFit
from lungseg.nodules.model import OutlineModel
from lungseg.nodules.region import Region
from lungseg.nodules.tissue_map import Tissue, TissueMap
from lungseg.notices import Notice

CLASSIFIERS: dict[str, Callable[[GreySample], Classes]] = {
    "apso-gmm": partial(by_grey, partial(apso.fit_swarm, family="gaussian")),
    "apso-gamma": partial(by_grey, partial(apso.fit_swarm, family="gamma")),
    "dsem": partial(by_grey, dsem.fit_dsem),
    "dsem-improved": partial(by_grey, dsem.fit_improved),
    "neighbourhood": neighbourhood.classify,
    "flicm": flicm.classify,
}
_REFUSED_BELOW = -4.0  # A plain click is refused below these log odds that there is a lesion.
_BURIED_SHARE = 0.8
"""An estimate with more tissue around it has no visible border, and must be likelier to be accepted."""
NOTHING_HERE = (
    "No nodule or mass was found at this point. Click inside the lesion, draw its diameter, or outline it by hand."
)
DOUBTFUL = Notice(
    "This may be a vessel or other normal tissue rather than a nodule. Check the outline.",
    "doubtful-lesion",
    brief="A vessel or other normal tissue may have been taken for a lesion.",
)
ON_THE_WALL = Notice(
    "Where this mass meets other tissue, its border is estimated from shape. Check the outline there.",
    "estimated-border",
    brief="Size is approximate where a mass merges with other tissue.",
)


class Found(NamedTuple):
    region: Region
    marks: Marks
    """The user's marks, with the click among the include points unless it lies in the air beside the lesion."""
    warnings: tuple[str, ...]


class DrawnOutline(NamedTuple):
    lesion: Lesion
    fit: HistogramFit | None


def find_lesion(
    scan: UprightScan,
    marks: Marks,
    model: OutlineModel,
    find_chest: Callable[[], TissueMap | None] = lambda: None,
    memo: Memo | None = None,
) -> Found:
    """Return the surroundings of the marked lesion. Only a plain click is refused: further marks insist on it.

    ``find_chest`` is called only for what may be a mass. A memo serves one scan and one model.
    """
    finder, memo, warnings = LesionFinder(scan, marks.first, model.networks), memo or Memo(), []
    estimate = memo.call(LesionFinder.first_estimate, finder, key=finder.marks.key, kept=KEPT_STEPS)
    if chest := find_chest() if may_be_mass(estimate) else None:
        finder, estimate = memo.call(reconsidered, finder, estimate, chest, model.mass_network, key=(estimate, chest))
    estimate = finder.corrected(estimate, marks, memo)
    is_buried = estimate.attached_share > _BURIED_SHARE
    is_unlikely = estimate.presence < (DOUBTED_BELOW + 1 if is_buried else _REFUSED_BELOW)
    if marks.is_plain_click and is_unlikely and not (finder.chest and finder.chest.has(Tissue.MASS, marks.click[0])):
        raise NoLesionError(NOTHING_HERE)
    for click_mm in marks.click:
        if scan.voxels[scan.index_of(click_mm)] > AERATED_HU or not estimate.distance_mm(click_mm):
            marks = replace(marks, include=np.vstack([click_mm, marks.include]))
    if estimate.presence < DOUBTED_BELOW:
        warnings.append(DOUBTFUL)
    if estimate.diameter_mm > LARGEST_NODULE_MM and estimate.attached_share > ON_WALL_SHARE:
        warnings.append(ON_THE_WALL)
    return Found(Region.of(scan, estimate, marks, chest), marks, tuple(warnings))


def draw_outline(found: Found, method: str = "auto", looseness: float = 0.0) -> DrawnOutline:
    region, fit = found.region, None
    if method in CLASSIFIERS:
        membership, fit = CLASSIFIERS[method](GreySample.of(region))
        score = cut_attachments(region, membership)
    else:
        score = region.score
    lesion = region.lesion(score, found.marks, looseness) if (score > 0).any() else None
    if lesion is None:
        raise NoLesionError(NOTHING_HERE if method == "auto" else f"'{method}' finds no lesion here. Try 'auto'.")
    return DrawnOutline(lesion, fit)
