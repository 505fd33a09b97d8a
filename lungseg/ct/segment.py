"""Both lungs of a chest CT, tumours included."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from lungseg.ct.checks import scan_warnings
from lungseg.ct.correct import correct
from lungseg.ct.likeness import Likeness
from lungseg.ct.model import LungModel, ModelChoice, chosen_model
from lungseg.ct.native import NativeDrawing
from lungseg.ct.orientation import oriented_fit
from lungseg.ct.presegment import presegment
from lungseg.ct.recovery.cascade import Cascade, Networks, shipped_networks
from lungseg.ct.recovery.tissue import Recovery, recover_tissue
from lungseg.ct.result import SHAPE_MODEL, THRESHOLD_ONLY, FittedSurface, LungResult, Points
from lungseg.ct.settings import LungSettings
from lungseg.imaging.grid import as_point
from lungseg.imaging.hounsfield import check_ct
from lungseg.progress import Progress, span
from lungseg.threads import one_blas_thread


def segment_lungs(
    image: sitk.Image,
    model: ModelChoice = None,
    *,
    settings: LungSettings | None = None,
    progress: Progress | None = None,
) -> LungResult:
    """Segment both lungs of a chest CT, tumours included.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units, in any orientation.
    model
        A trained shape model or its file. None is the shipped one.
    settings
        How the air is thresholded, and whether dense tissue is recovered.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    LungResult
        The masks on the grid of ``image``, their volumes in millilitres, the fitted surface and warnings.
    """
    return segment_with(image, chosen_model(model), shipped_networks(), settings or LungSettings(), span(progress))


@one_blas_thread()
def segment_with(
    image: sitk.Image, lung_model: LungModel, networks: Networks, settings: LungSettings, report: Progress
) -> LungResult:
    """``segment_lungs`` with every part given, as cross-validation needs."""
    report(0.0, "Finding the aerated lungs")
    image, warnings = check_ct(image)
    scan = presegment(image, settings)
    warnings += scan_warnings(scan)
    if not (settings.recover_tissue and scan.is_human_sized):
        report(0.8, "Drawing the border")
        drawing = NativeDrawing(image, scan)
        masks = drawing.masks(scan.lungs, np.zeros_like(scan.lungs))
        result = LungResult(drawing.grid, masks, THRESHOLD_ONLY, THRESHOLD_ONLY, warnings, settings)
    else:
        report(0.4, "Fitting the shape model")
        likeness, search, fit, doubts = oriented_fit(lung_model, scan)
        report(0.55, "Recovering dense tissue")
        cascade = Cascade(search)
        first = recover_tissue(cascade, fit, networks)
        report(0.8, "Drawing the border")
        corrector = FitCorrector(
            NativeDrawing(image, scan), warnings + doubts, settings, networks, likeness, cascade, first
        )
        result = corrector.result(first)
    report(1.0, "Done")
    return result


@dataclass(frozen=True)
class FitCorrector:
    """What one segmentation found before any correction, so that corrections need not start over."""

    drawing: NativeDrawing
    warnings: tuple[str, ...]
    settings: LungSettings
    networks: Networks
    likeness: Likeness
    cascade: Cascade
    first: Recovery

    def result(self, recovery: Recovery) -> LungResult:
        search, fit, likeness = self.cascade.search, recovery.fit, self.likeness
        faces = search.present_mesh.faces[:, :: -1 if likeness.is_mirrored else 1]
        vertices = fit.points[search.present] / likeness.factors
        surface = FittedSurface(vertices, faces - faces.min(), fit.abnormal[search.present])
        masks = self.drawing.masks(likeness.labels(recovery.aerated), likeness.labels(recovery.dense))
        return LungResult(
            self.drawing.grid,
            masks,
            SHAPE_MODEL,
            search.model.name,
            self.warnings,
            self.settings,
            surface,
            corrector=self,
        )

    @one_blas_thread()
    def corrected(self, lung_points: Points, not_lung_points: Points) -> LungResult:
        inside, outside = (tuple(map(as_point, points)) for points in (lung_points, not_lung_points))
        result = self.result(correct(self.cascade, self.networks, self.first, inside, outside, self.likeness.factors))
        return replace(result, lung_points=inside, not_lung_points=outside)
