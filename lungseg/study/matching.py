"""Which lesion of one scan is which of the other, and finding those that were outlined in only one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from lungseg.errors import NoLesionError
from lungseg.imaging.grid import Grid, as_point
from lungseg.imaging.hounsfield import AERATED_HU, AIR_HU, NOMINAL_AIR_HU, SOLID_HU, check_ct, clean_hu
from lungseg.nodules.outline import DOUBTFUL
from lungseg.nodules.result import NoduleResult
from lungseg.study.decisions import SLACK_MM, Pair
from lungseg.study.history import COPIED
from lungseg.study.parts.lesions import measured, outlined, put
from lungseg.study.state import Dismissal, LesionRecord, Prompt, Snapshot, StudyState
from lungseg.study.tissue import TissueChange, points_of, roundness

PointMap = Callable[[np.ndarray], np.ndarray]
_MOST_PADDING = 0.1
"""A lesion with a larger share of padding at its place lies beyond the field of view."""
_NEIGHBOURS = np.array(list(np.ndindex(2, 2, 2)))
_WIDEST_VESSEL_MM, _ROUND_FROM, _LEAST_FILLING = 9.0, 0.4, 1 / 3
"""A small outline may be of a vessel. It must be this round, and this much of it must be the lesion's tissue."""
_REMNANT_FROM, _UNCHANGED_FROM = 0.25, 0.6
"""The shares of a lesion's tissue from which a doubtful outline counts, and from which it is there without one."""


def match(
    earlier: dict[int, NoduleResult], later: dict[int, NoduleResult], to_later: PointMap, decisions: Mapping[Pair, bool]
) -> list[Pair]:
    """Pair lesions one to one by number, so that the distances between their mapped centres are least in sum.

    ``decisions`` holds the pairs that the user has matched (True) or parted (False).
    """
    made = [pair for pair, is_same in decisions.items() if is_same and pair[0] in earlier and pair[1] in later]
    rows = [number for number in earlier if all(number != pair[0] for pair in made)]
    columns = [number for number in later if all(number != pair[1] for pair in made)]
    if not rows or not columns:
        return made
    costs = _costs([earlier[number] for number in rows], [later[number] for number in columns], to_later)
    for first, second in decisions:
        if first in rows and second in columns:
            costs[rows.index(first), columns.index(second)] = 1
    from scipy.optimize import linear_sum_assignment  # Every command would wait for this import.

    return made + [(rows[i], columns[j]) for i, j in zip(*linear_sum_assignment(costs), strict=True) if costs[i, j] < 1]


def is_near(first: NoduleResult, second: NoduleResult, mapped: PointMap) -> bool:
    """Tell whether two outlines lie near enough to be one lesion."""
    return bool(_costs([first], [second], mapped)[0, 0] < 1)


def _costs(first: Sequence[NoduleResult], second: Sequence[NoduleResult], mapped: PointMap) -> np.ndarray:
    """Return the distances as shares of how far one lesion's centre may lie from itself. A cost of 1 is no match."""
    centres = [np.array([each.measurements.centre_lps for each in side]) for side in (first, second)]
    radii = [np.array([each.measurements.equivalent_diameter_mm / 2 for each in side]) for side in (first, second)]
    slice_mm = max(first[0].measurements.slice_spacing_mm, second[0].measurements.slice_spacing_mm)
    distances = np.linalg.norm(mapped(centres[0])[:, None] - centres[1], axis=-1)
    larger, smaller = np.maximum.outer(*radii), np.minimum.outer(*radii)
    shares = distances / (larger + max(SLACK_MM, slice_mm / 2))
    # Where a mass and a nodule beside it both reach a lesion, the one of like size gets it.
    return np.where(shares < 1, 0.7 * shares + 0.3 * (1 - smaller / larger), 1.0)


def is_covered(lesion: NoduleResult, image: sitk.Image, mapped: PointMap) -> bool:
    """Tell whether the whole of a lesion lies in another scan, and not in the padding around its field of view."""
    grid, points = Grid.of(image), mapped(points_of(lesion))
    if not grid.holds(points).all():
        return False
    voxels = sitk.GetArrayViewFromImage(image)
    indices = np.rint(grid.to_indices(points)).astype(int)
    # Padding is as dark as air and, unlike even the darkest lung, free of noise.
    around = np.clip(indices[:, None] + _NEIGHBOURS, 0, np.array(grid.shape) - 1)
    values = np.nan_to_num(voxels[*np.moveaxis(around, -1, 0)], nan=AIR_HU)
    is_padding = (values[:, 0] <= NOMINAL_AIR_HU) & (np.ptp(values, axis=1) == 0)
    return bool(is_padding.mean() < _MOST_PADDING)


def is_click_unmatched(lesion: LesionRecord, image: sitk.Image, other: sitk.Image, mapped: PointMap) -> bool:
    """Tell whether the point that outlined a lesion is solid, and all around its place in another scan is air."""
    if not (lesion.prompt and lesion.prompt.point_lps):
        return False
    point = np.array([lesion.prompt.point_lps])
    here, there = (
        clean_hu(Grid.of(scan).nearest(sitk.GetArrayViewFromImage(check_ct(scan)[0]), points))
        for scan, points in ((image, point), (other, mapped(point) + SLACK_MM * (_NEIGHBOURS - 0.5)))
    )
    return bool(here.min() > SOLID_HU and there.max() < AERATED_HU)


def lesion_under(lesion: NoduleResult, other: StudyState, mapped: PointMap) -> LesionRecord | None:
    """Return the lesion of another study that holds this one's mapped centre."""
    return other.lesion_at(as_point(mapped(np.array(lesion.measurements.centre_lps))))


def dismissals(state: StudyState) -> list[Dismissal]:
    """Return the places of the lesions that were removed from a study, and of its rejected candidates."""
    points = (each.candidate.point_lps for each in state.candidates.values() if each.is_rejected)
    return [*state.dismissed, *map(Dismissal, points)]


def look_for(
    lesion: LesionRecord, source: Snapshot, target: Snapshot, mapped: PointMap, is_forward: bool
) -> StudyState:
    """Return the target's state with a lesion of ``source`` outlined, if it is there and has no outline yet.

    A lesion that the user has removed there is not brought back, nor is a rejected candidate by an unreviewed one.
    """
    state, result = target.state, lesion.result
    if result is None or not is_covered(result, target.image, mapped) or lesion_under(result, state, mapped):
        return state
    place, reach_mm = mapped(np.array(result.measurements.centre_lps)), result.measurements.equivalent_diameter_mm / 2
    barred = (each for each in dismissals(state) if each.was_reviewed or not lesion.is_reviewed)
    if any(math.dist(place, each.point_lps) < reach_mm + SLACK_MM for each in barred):
        return state
    prompt, found = _outline_there(lesion, source.image, target, mapped)
    if found is None:
        return state
    new = LesionRecord(state.last_number + 1, found, prompt, is_reviewed=False, is_automatic=True, score=lesion.score)
    return put(state, new if is_forward else replace(new, is_reviewed=lesion.is_reviewed, is_retrospective=True))


def _outline_there(
    lesion: LesionRecord, image: sitk.Image, target: Snapshot, mapped: PointMap
) -> tuple[Prompt | None, NoduleResult | None]:
    around = TissueChange.of(image, [result := lesion.outline], target.image, mapped)
    share, asked = around.remaining_share, lesion.prompt or Prompt()
    # A lesion that shrank towards a wall, or has a cavity, is not at its mapped centre.
    for point in map(as_point, (mapped(np.array(result.measurements.centre_lps)), around.densest_lps)):
        if target.state.lesion_at(point):
            continue
        try:
            found = outlined(target, prompt := Prompt(point, asked.method, asked.looseness))
        except NoLesionError:
            continue
        if target.state.lesion_at(found.measurements.centre_lps) or not is_near(result, found, mapped):
            continue
        if share >= _UNCHANGED_FROM or _is_remnant(found, result, share, target.image):
            return prompt, found
    return None, _copied(result, target, around.shift_mm) if share >= _UNCHANGED_FROM else None


def _is_remnant(found: NoduleResult, lesion: NoduleResult, share: float, image: sitk.Image) -> bool:
    """Tell whether what was outlined where much of a lesion's tissue is missing is that lesion, and not a vessel."""
    sizes, is_doubtful = found.measurements, DOUBTFUL in found.warnings
    volume_share = sizes.volume_mm3 / lesion.measurements.volume_mm3
    is_small = sizes.equivalent_diameter_mm < _WIDEST_VESSEL_MM
    # A bit of the wall passes for a small nodule, and a vessel beside the place holds none of the lesion's tissue.
    if is_small and is_doubtful and (sizes.pleural_contact or share < _LEAST_FILLING * volume_share):
        return False
    if is_small and not sizes.pleural_contact:
        return roundness(image, found) >= _ROUND_FROM
    return share >= _REMNANT_FROM or not (is_doubtful or volume_share > 1)


def _copied(lesion: NoduleResult, target: Snapshot, shift_mm: np.ndarray) -> NoduleResult | None:
    """The tissue is there although the outliner sees no lesion, so it must not count as new or gone."""
    if Grid.of(target.image).voxel_mm3 >= lesion.measurements.volume_mm3 / 4:
        return None
    mask = sitk.Image(lesion.mask)
    mask.SetOrigin((mask.GetOrigin() + shift_mm).tolist())
    result = measured(target, mask)
    return replace(result, warnings=(*result.warnings, COPIED))
