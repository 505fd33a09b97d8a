"""Outlining a nodule or mass from a click, further points or a drawn diameter."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import SimpleITK as sitk

from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.result import LungResult
from lungseg.errors import InputError
from lungseg.imaging.grid import as_point
from lungseg.imaging.hounsfield import check_ct
from lungseg.memo import Memo
from lungseg.nodules.channels import Marks
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.measure import check_type, result_of, with_side
from lungseg.nodules.model import shipped_outline_model
from lungseg.nodules.outline import draw_outline, find_lesion
from lungseg.nodules.result import NoduleResult, check_method
from lungseg.nodules.tissue_map import TissueMap, lungs_of, tissue_map
from lungseg.progress import Progress, span

Points = Sequence[Sequence[float]]
_LARGEST_LESION_MM = 300.0  # No lesion is longer than a lung.


def outline_lesion(
    image: sitk.Image,
    point_lps: Sequence[float] | None = None,
    method: str = "auto",
    *,
    include: Points = (),
    exclude: Points = (),
    diameter: Points | None = None,
    looseness: float = 0.0,
    nodule_type: str | None = None,
    lungs: LungResult | Callable[[Progress], LungResult | None] | None = None,
    anatomy: AnatomyResult | None = None,
    memo: Memo | None = None,
    progress: Progress | None = None,
) -> NoduleResult:
    """Do the work of ``lungseg.segment_nodule``, without the lobe.

    A function for ``lungs`` is called only if the estimate may be a mass, so that its owner can keep them.
    With the scan's ``memo``, neither a further point nor another mass repeats any work.
    """
    check_method(method)
    check_type(nodule_type)
    if not -1 <= looseness <= 1:
        raise InputError(f"The looseness is {looseness}, and must lie between -1 (tight) and 1 (loose).")
    report = span(progress)
    report(0.0, "Finding the lesion")
    hu_image, warnings = check_ct(image)
    given, memo = None if callable(lungs) else lungs, memo or Memo()
    find_lungs = lungs if callable(lungs) else partial(memo.call, lungs_of, image)
    scan = UprightScan.of(hu_image)
    marks = _marks(scan, point_lps, include, exclude, diameter)

    def find_chest() -> TissueMap | None:
        known = given or find_lungs(span(progress, 0.2, 0.4))
        return tissue_map(scan, known, memo, anatomy, span(progress, 0.4, 0.7)) if known else None

    found = find_lesion(scan, marks, shipped_outline_model(), find_chest, memo)
    report(0.7, "Drawing the border")
    outline = draw_outline(found, method, looseness)
    report(0.9, "Measuring")
    result = with_side(result_of(outline.lesion, method, warnings + found.warnings, nodule_type, outline.fit), given)
    report(1.0, "Done")
    return result


def _marks(
    scan: UprightScan, point_lps: Sequence[float] | None, include: Points, exclude: Points, diameter: Points | None
) -> Marks:
    groups = [] if point_lps is None else [point_lps], include, exclude, () if diameter is None else diameter
    marks = Marks(*(np.reshape([_position_mm(scan, point) for point in group], (-1, 3)) for group in groups))
    if diameter is not None and (len(diameter) != 2 or math.dist(*marks.diameter) < scan.pixel_mm):
        raise InputError("A diameter needs two points, at least a pixel apart, on opposite borders of the lesion.")
    if not len(marks.inside):
        raise InputError("Give a point in the lesion, or a diameter across it.")
    if np.linalg.norm(np.ptp(np.vstack([marks.inside, marks.diameter]), axis=0)) > _LARGEST_LESION_MM:
        raise InputError(f"These points are over {_LARGEST_LESION_MM:.0f} mm apart, so they are not in one lesion.")
    inside = {index for point_mm in (*marks.click, *marks.include) for index in scan.indices_at(point_mm)}
    if any(inside & scan.indices_at(point_mm) for point_mm in marks.exclude):
        raise InputError("One voxel is marked both as lesion and as not lesion. Move or remove one of the two points.")
    if not len(marks.click) and diameter is None:
        return replace(marks, click=marks.include[:1])
    return marks


def _position_mm(scan: UprightScan, point_lps: Sequence[float]) -> np.ndarray:
    point = as_point(point_lps)
    if not scan.grid.holds(point, -1e-3):
        where = ", ".join(f"{value:g}" for value in point)
        raise InputError(
            f"The point ({where}) in LPS lies outside the scan. Give millimetres, not voxel indices; "
            "Slicer shows RAS, in which x and y have the opposite sign."
        )
    return scan.from_lps(point)
