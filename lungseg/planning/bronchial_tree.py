"""The proximal bronchial tree: the last 2 cm of the trachea and the main and lobar bronchi, with their walls."""

from collections.abc import Collection

import numpy as np
from scipy.spatial import KDTree

from lungseg.airways.naming import INTERMEDIUS, LOBAR_BRONCHI, MAIN_BRONCHI, TRACHEA
from lungseg.airways.result import AIRWAY_TREE, AirwayResult, Branch
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import widened
from lungseg.imaging.mask_geometry import around, on_box
from lungseg.notices import Notice
from lungseg.planning.margins import expanded

TREE = "proximal_tree"
CENTRAL_WITHIN_MM = 20.0  # This is the usual zone of a central tumour in stereotactic radiotherapy.
_TRACHEA_MM = 20.0
# The walls measure 1 to 3 mm, and a lumen that is drawn at half of its contrast ends about where they begin.
_WALL_MM = 2.5
_FORK_MM, _WIDEST_RADIUS_MM = 6.0, 15.0  # Centre lines part this far before their bronchi. No airway is wider.
_BRONCHI = (*MAIN_BRONCHI.values(), INTERMEDIUS, *LOBAR_BRONCHI.values())
NO_TREE = Notice(
    "The carina was not found, so there is no proximal bronchial tree, and no tumour is called central or peripheral.",
    "no-proximal-tree",
)


def proximal_tree(airways: AirwayResult) -> BoxMask | None:
    """Return the tree, cut straight across where it ends, or None if the scan shows no carina."""
    if airways.carina_lps is None or not airways.branches:
        return None
    grid, top_mm = airways.grid, airways.carina_lps[2] + _TRACHEA_MM
    # A twig of the trachea or of a main bronchus is left out, or it would take a part of the wall that it leaves from.
    branches = [each for each in airways.branches if each.name or each.lobe]
    if not any(each.name in _BRONCHI for each in branches):
        return None
    points = np.concatenate([each.centre_line_lps for each in branches])
    reach_mm = np.concatenate([np.full(len(each.radii_mm), each.diameter_mm + 2 * _WALL_MM) for each in branches])
    is_trachea = np.concatenate([np.full(len(each.radii_mm), each.name == TRACHEA) for each in branches])
    is_proximal = np.concatenate([_is_proximal(each, airways) for each in branches])
    nearest, indices = KDTree(points), grid.to_indices(points[is_proximal & ~is_trachea]).astype(int)
    box = widened(tuple(map(slice, indices.min(axis=0).tolist(), (indices.max(axis=0) + 1).tolist())), 0, grid.shape)

    def proximal_part(mask: BoxMask) -> BoxMask:
        at = np.nonzero(mask.voxels)
        distances_mm, closest = nearest.query(places := grid.cropped(mask.box).to_lps(np.column_stack(at)))
        is_low = ~is_trachea[closest] | (places[:, 2] <= top_mm)
        mask.voxels[at] = is_proximal[closest] & is_low & (distances_mm < reach_mm[closest])
        return mask

    lumen = proximal_part(on_box([airways.masks[AIRWAY_TREE]], around(box, grid, _TRACHEA_MM + _WIDEST_RADIUS_MM)))
    return proximal_part(expanded(lumen.tight(), grid, _WALL_MM)) if lumen.voxels.any() else None


def _is_proximal(branch: Branch, airways: AirwayResult) -> np.ndarray:
    """Tell which points of a branch belong to the tree. Centre lines part a few millimetres before their bronchi do."""
    line = branch.centre_line_lps
    if branch.name in (TRACHEA, *_BRONCHI) or branch.parent is None:
        return np.ones(len(line), bool)
    return (np.linalg.norm(line - line[0], axis=1) < _FORK_MM) & (airways.branches[branch.parent].name in _BRONCHI)


def missing_bronchi(airways: AirwayResult, missing_lobes: Collection[str]) -> list[str]:
    """Return the lobes that the patient has, and whose bronchus was not found."""
    return [lobe for lobe, name in LOBAR_BRONCHI.items() if lobe not in missing_lobes and not airways.named(name)]
