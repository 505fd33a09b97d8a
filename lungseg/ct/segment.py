"""Both lungs of a chest CT, tumours included."""

from dataclasses import replace

import SimpleITK as sitk

from lungseg.ct.checks import scan_warnings
from lungseg.ct.chest import read_chest
from lungseg.ct.corrector import FitCorrector
from lungseg.ct.doubt import doubts
from lungseg.ct.model import LungModel, ModelChoice, chosen_model
from lungseg.ct.native import NativeDrawing
from lungseg.ct.network import shipped_network
from lungseg.ct.orientation import fit_lungs
from lungseg.ct.pieces import CoarseLungs, coarse_lungs, shape_evidence, weigh_evidence
from lungseg.ct.presegment import presegment_array
from lungseg.ct.result import NETWORK_AND_SHAPE_MODEL, SHAPE_MODEL, THRESHOLD_ONLY, LungResult
from lungseg.ct.scale import is_human_sized, working_array
from lungseg.ct.settings import LungSettings
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import check_ct
from lungseg.learning.unet import UNet
from lungseg.progress import Progress, span
from lungseg.threads import both, one_blas_thread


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
        How the air is thresholded, and whether and how dense tissue is recovered.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    LungResult
        The masks on the grid of ``image``, their volumes in millilitres, the pieces of recovered tissue, the fitted
        surface and warnings.
    """
    return segment_with(image, chosen_model(model), shipped_network(), settings or LungSettings(), span(progress))


@one_blas_thread()
def segment_with(
    image: sitk.Image, lung_model: LungModel, network: UNet, settings: LungSettings, report: Progress
) -> LungResult:
    """Do as ``segment_lungs`` does with every part given, so that other networks can be scored."""
    report(0.0, "Finding the lungs")
    image, warnings = check_ct(image)
    hu, grid = working_array(image)
    is_fitted, evidence = settings.recover_tissue and is_human_sized(grid), None
    report(0.15, "Finding the lungs")
    if is_fitted and settings.use_network:
        scan, evidence = read_chest(hu, grid, Grid.of(image), network, settings)
    else:
        scan = presegment_array(hu, grid, settings, Grid.of(image))

    def draw() -> tuple[NativeDrawing, tuple[str, ...]]:
        return NativeDrawing(image, scan), warnings + scan_warnings(scan)

    if not is_fitted:
        report(0.8, "Drawing the border")
        drawing, warnings = draw()
        masks = drawing.masks(CoarseLungs(scan.lungs, ()))
        result = LungResult(drawing.grid, masks, THRESHOLD_ONLY, THRESHOLD_ONLY, warnings, settings)
    else:
        report(0.6, "Fitting the shape model")
        fit, drawn = both(lambda: fit_lungs(lung_model, scan), draw)
        (fitted, fit_warnings), (drawing, warnings) = fit, drawn
        report(0.7, "Recovering dense tissue")
        if evidence is None:
            method, evidence = SHAPE_MODEL, shape_evidence(scan, fitted)
            coarse = coarse_lungs(scan, evidence)
        else:
            method, coarse = NETWORK_AND_SHAPE_MODEL, coarse_lungs(scan, weigh_evidence(scan, evidence, fitted))
        report(0.8, "Drawing the border")
        corrector = FitCorrector(drawing, evidence, fitted, coarse, method, lung_model.name, (), settings)
        result, doubted = both(lambda: corrector.corrected((), (), ()), lambda: doubts(scan, evidence, fitted, coarse))
        warnings += fit_warnings + doubted
        result = replace(result, warnings=warnings, corrector=replace(corrector, warnings=warnings))
    report(1.0, "Done")
    return result
