"""Outlining a nodule or mass from one click."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from lungseg.ct.result import LungResult
from lungseg.errors import InputError
from lungseg.imaging.grid import as_point
from lungseg.imaging.hounsfield import check_ct
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.masses import lungs_of
from lungseg.nodules.measure import check_type, lung_labels, result_of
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
    lungs: LungResult | sitk.Image | None = None,
    progress: Progress | None = None,
) -> NoduleResult:
    """Outline and measure the lesion at a point, or raise ``NoLesionError``.

    ``looseness`` runs from -1 (tight) to 1 (loose), and ``nodule_type`` overrules the measured type. ``lungs`` tells
    the side, and if it is a ``LungResult`` saves segmenting the lungs again for a mass on the wall.
    """
    _check_choices(method, looseness)
    check_type(nodule_type)
    report, model = span(progress), shipped_outline_model()
    report(0.0, "Finding the lesion")
    image, warnings = check_ct(image)
    scan, labels = UprightScan.of(image), lung_labels(lungs)

    def whole_lungs() -> LungResult | None:
        return lungs if isinstance(lungs, LungResult) else lungs_of(image, span(progress, 0.1, 0.7))

    region, doubts = find_region(scan, _click_mm(scan, point_lps), model, whole_lungs)
    report(0.7, "Drawing the border")
    outline = draw_outline(region, method, model, looseness)
    report(0.9, "Measuring")
    result = result_of(outline.lesion, method, warnings + doubts, nodule_type, labels, outline.fit)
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
