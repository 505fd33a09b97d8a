"""What a user must be told about a scan."""

import numpy as np

from lungseg.ct.presegment import Presegmentation
from lungseg.imaging.anatomy import RIGHT
from lungseg.imaging.masks import erode
from lungseg.notices import Notice

CUT_OFF = Notice(
    "A lung is cut off by the edge of the scan, so its volume is incomplete.",
    "cut-off",
    brief="Part of the lungs lies outside the scan, and was not assessed.",
)
_LEAST_CUT_VOXELS = 30  # A cut under 2 cm² only grazes an apex or a recess.


def scan_warnings(scan: Presegmentation) -> tuple[str, ...]:
    warnings = []
    if not scan.is_human_sized:
        text = "This chest is too small to be a person's, so the human shape model was not applied."
        warnings.append(Notice(text, "small-animal"))
    if len(scan.sides) == 1:
        found, missing = ("right", "left") if scan.sides == [RIGHT] else ("left", "right")
        text = f"Only one lung was found, the {found}. The {missing} lung is absent or holds no air."
        warnings.append(Notice(text, "one-lung"))
    if is_cut_off(scan):
        warnings.append(CUT_OFF)
    return tuple(warnings)


def is_cut_off(scan: Presegmentation) -> bool:
    """Tell whether a lung reaches the edge of the scan or of its field of view."""
    if scan.is_cut_open:
        return True
    lungs = np.pad(scan.whole > 0, 1)
    border = scan.grid.to_lps(np.argwhere(lungs & ~erode(lungs)) - 1)
    return int(np.count_nonzero(~scan.field.holds(border, 1.01 * scan.grid.voxel_mm))) >= _LEAST_CUT_VOXELS
