"""Outlining a nodule or mass from one click."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from lungseg.ct.from_labels import LungsChoice
from lungseg.errors import InputError
from lungseg.imaging.grid import as_point
from lungseg.imaging.hounsfield import check_ct
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.lobe import with_lobe_on_demand
from lungseg.nodules.lung_source import LungSource
from lungseg.nodules.measure import check_type, result_of, with_side
from lungseg.nodules.model import shipped_outline_model
from lungseg.nodules.outline import draw_outline, find_region
from lungseg.nodules.result import METHODS, NoduleResult
from lungseg.progress import Progress, span


def segment_nodule(
    image: sitk.Image,
    point_lps: Sequence[float],
    method: str = "auto",
    *,
    looseness: float = 0.0,
    nodule_type: str | None = None,
    lungs: LungsChoice | None = None,
    progress: Progress | None = None,
) -> NoduleResult:
    """Outline and measure the lesion at a point.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units.
    point_lps
        A point in the lesion, in LPS millimetres.
    method
        "auto", or one of the papers' methods in ``METHODS``.
    looseness
        From -1 (tight) to 1 (loose).
    nodule_type
        "solid", "part-solid" or "ground-glass", to overrule the measured type.
    lungs
        A result of ``segment_lungs`` or ``read_labels``, or a label map. They tell the side, and bound a mass on the
        wall. Without them, the lungs are segmented for such a mass only.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    NoduleResult
        The mask, the measurements in millimetres and HU, the suspicion and warnings.

    Raises
    ------
    NoLesionError
        If there is nothing to outline at the point.
    """
    source = LungSource(image, lungs)
    result = outline_nodule(source, point_lps, method, looseness=looseness, nodule_type=nodule_type, progress=progress)
    return with_lobe_on_demand(result, image, source.given or source.segmented)


def outline_nodule(
    lungs: LungSource,
    point_lps: Sequence[float],
    method: str,
    *,
    looseness: float,
    nodule_type: str | None,
    progress: Progress | None,
) -> NoduleResult:
    """Do as ``segment_nodule`` does, with a source that keeps any lungs that had to be segmented."""
    _check_choices(method, looseness)
    check_type(nodule_type)
    report, model = span(progress), shipped_outline_model()
    report(0.0, "Finding the lesion")
    image, warnings = check_ct(lungs.image)
    scan = UprightScan.of(image)
    region, doubts = find_region(scan, _click_mm(scan, point_lps), model, lungs.for_masses(span(progress, 0.1, 0.7)))
    report(0.7, "Drawing the border")
    outline = draw_outline(region, method, model, looseness)
    report(0.9, "Measuring")
    result = with_side(result_of(outline.lesion, method, warnings + doubts, nodule_type, outline.fit), lungs.given)
    report(1.0, "Done")
    return result


def _check_choices(method: str, looseness: float) -> None:
    if method not in METHODS:
        raise InputError(f"'{method}' is not a method. Choose one of: {', '.join(METHODS)}.")
    if not -1 <= looseness <= 1:
        raise InputError(f"The looseness is {looseness}, and must lie between -1 (tight) and 1 (loose).")


def _click_mm(scan: UprightScan, point_lps: Sequence[float]) -> np.ndarray:
    point = as_point(point_lps)
    if not scan.grid.holds(point, -1e-3):
        where = ", ".join(f"{value:g}" for value in point)
        raise InputError(
            f"The point ({where}) in LPS lies outside the scan. Give millimetres, not voxel indices; "
            "Slicer shows RAS, in which x and y have the opposite sign."
        )
    return scan.from_lps(point)
