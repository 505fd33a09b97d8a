"""What the lungs can tell about a large find of which the prompt network is unsure."""

import numpy as np

from lungseg.ct.result import LungResult
from lungseg.imaging.masks import connected_to, dilate
from lungseg.imaging.resample import blur
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.search import Estimate
from lungseg.nodules.view import POSITIONS, View

_LEAST_MASS_MM, _ORGAN_MM = 20.0, 60.0
_SURE_OF_MASS = 8.0
"""Log odds."""
_ATTACHED_SHARE, _RIM_SHARE = 0.1, 0.2
_STEP_MM = 2.5


def needs_lungs(estimate: Estimate) -> bool:
    is_attached = estimate.attached_share > _ATTACHED_SHARE
    return is_attached and estimate.diameter_mm > _LEAST_MASS_MM and estimate.presence < _SURE_OF_MASS


def is_organ(scan: UprightScan, estimate: Estimate, lungs: LungResult) -> bool:
    """Tell whether a find is very large and has no more than its rim in the lungs, as the heart or the liver."""
    return estimate.diameter_mm > _ORGAN_MM and _at_cells(scan, estimate.view, lungs)[estimate.part].mean() < _RIM_SHARE


def middle_of_mass(scan: UprightScan, estimate: Estimate, click_mm: np.ndarray, lungs: LungResult) -> np.ndarray | None:
    """Return the deepest point of what the lung network takes for a mass at the click, if the find lacks that point."""
    if "masses" not in lungs.masks:
        return None
    view = View(click_mm, _STEP_MM)
    near = dilate(np.linalg.norm(POSITIONS, axis=-1) < 1, 2)
    mass = connected_to(_at_cells(scan, view, lungs, "masses"), near)
    middle_mm = click_mm + _STEP_MM * POSITIONS.reshape(-1, 3)[blur(mass, 2.5).argmax()]
    return middle_mm if mass.any() and estimate.distance_mm(middle_mm) else None


def _at_cells(scan: UprightScan, view: View, lungs: LungResult, *keys: str) -> np.ndarray:
    """Return for each cell of a view whether it lies in one of these masks, or else in any."""
    points_lps = scan.to_lps(view.centre_mm + POSITIONS.reshape(-1, 3) * view.scale_mm)
    inside = np.zeros(len(points_lps), bool)
    for mask in (lungs.masks[key] for key in keys or lungs.masks):
        grid = lungs.grid.cropped(mask.box)
        inside |= grid.nearest(mask.voxels, points_lps) & grid.holds(points_lps)
    return inside.reshape(POSITIONS.shape[:3])
