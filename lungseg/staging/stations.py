"""The station of a lymph node on the IASLC map. Offsets are from the middle of the trachea, or from the carina."""

import numpy as np

from lungseg.staging.chest import ChestMap
from lungseg.staging.landmarks import Landmarks

_TRACHEA_RADIUS_MM = 9.0  # This is a usual adult's.
_NOTCH_ABOVE_ARCH_MM, _NOTCH_BELOW_APEX_MM = 28.0, 18.0
"""The sternal notch is not found, but placed by its usual distances. The higher place counts, since station 1 is N3."""
_PREVASCULAR_MM = 28.0  # The great vessels lie about this far in front of the trachea's middle.
_LIGAMENTUM_MM = 23.0  # CT rarely shows the ligament that parts 4L from 5, so its usual place stands for it.
_SUBCARINAL_MM = 38.0
"""Station 7 ends with the bronchus intermedius."""
_HILUM_MM = {"R": (27.0, 42.0, 65.0), "L": (26.0, 47.0, 75.0)}
"""How far to each side stations 10, 11 and 12 begin."""


def station_at(point_lps: np.ndarray, chest: ChestMap) -> str | None:
    """Return the station that holds a node's centre, or None if the scan does not show the carina."""
    if (marks := chest.landmarks) is None:
        return None
    height, middle = float(point_lps[2]), marks.midline_at(point_lps[2])
    left, back, _ = point_lps - middle
    side, below = "L" if left > 0 else "R", marks.carina_lps[2] - height
    if height > max(marks.arch_top_mm + _NOTCH_ABOVE_ARCH_MM, marks.apex_mm - _NOTCH_BELOW_APEX_MM):
        return f"1{side}"
    if station := _prevascular(point_lps, middle, chest, marks):
        return station
    if below < 0 and back > _TRACHEA_RADIUS_MM + 2 and abs(left) < 2 * _TRACHEA_RADIUS_MM:
        return "3p"
    if below > _SUBCARINAL_MM and abs(left) < 35 and back > -15:
        beside = point_lps[0] - _oesophagus_x(chest, height, middle[0])
        return f"{9 if below > 55 and abs(beside) > 22 else 8}{'L' if beside > 0 else 'R'}"
    if below > 0 and abs(left) < min(10 + below, 25) and back > -min(10 + below, 28):
        return "7"
    if below > 0 and back < -_PREVASCULAR_MM:
        return "6" if side == "L" else "3a"
    hilum, interlobar, lobar = _HILUM_MM[side]
    if _LIGAMENTUM_MM < left < lobar and back < 12 and marks.left_artery_top_mm - 10 < height < marks.arch_top_mm:
        return "5"
    if below > (5 if side == "R" else 10) or (abs(left) > hilum and height < marks.arch_bottom_mm + 5):
        return f"{12 if abs(left) > lobar else 11 if abs(left) > interlobar else 10}{side}"
    # Between 2R and 2L, and 4R and 4L, the border is the left wall of the trachea. The brachiocephalic vein, under
    # which 4R begins, crosses just below the top of the arch.
    if left < _TRACHEA_RADIUS_MM:
        return "2R" if height > marks.arch_top_mm - 5 else "4R"
    return "2L" if height > marks.arch_top_mm else "4L"


def _prevascular(point_lps: np.ndarray, middle: np.ndarray, chest: ChestMap, marks: Landmarks) -> str | None:
    """Return the station of a node that the great vessels part from the trachea."""
    left, back, _ = point_lps - middle
    line = middle + np.linspace(0, 1, 20)[:, None] * (point_lps - middle)
    is_behind = {name: chest.holds(line, name).sum() > 3 for name in ("aorta", "vena_cava", "neck_vessels")}
    if back > 0 and not is_behind["aorta"]:
        return None
    if point_lps[2] > marks.arch_top_mm:
        return "3a" if back < -_PREVASCULAR_MM or (any(is_behind.values()) and back < -20) else None
    is_beside_arch = is_behind["aorta"] and (point_lps[2] > marks.arch_bottom_mm + 3 or back < -25)
    if back < -_PREVASCULAR_MM - 14 or (is_beside_arch and point_lps[2] > marks.carina_lps[2] - 10):
        return "6" if left > -_TRACHEA_RADIUS_MM else "3a"
    return "3a" if is_behind["vena_cava"] and back < -_PREVASCULAR_MM else None


def _oesophagus_x(chest: ChestMap, height_mm: float, default: float) -> float:
    points = chest.surfaces["oesophagus"]
    near = points[np.abs(points[:, 2] - height_mm) < 10, 0]
    return float(near.mean()) if len(near) else default
