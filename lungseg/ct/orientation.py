"""Fitting the model the right way round, and what a poor fit says about the scan."""

import numpy as np

from lungseg.ct.fit import LungSearch
from lungseg.ct.fitted_lungs import FittedLungs
from lungseg.ct.model import LungModel
from lungseg.ct.normalisation import Normalisation
from lungseg.ct.presegment import NO_LUNGS, Presegmentation
from lungseg.errors import InputError
from lungseg.notices import Notice

POOR_FIT_MM = 4.5  # The model follows a usual chest more closely than this.
_GOOD_FIT_MM = 2.5  # After so close a fit, trying the mirror image is not worth its time.
_MIRROR_GAIN = 0.9  # Mirrored chests are rare, so the mirror image must fit clearly better.
_MIRRORED_IN_BRIEF = "The chest looks mirrored: either situs inversus, or left and right are swapped in this report."
_MIRRORED = (
    "The heart seems to lie on the patient's right: a mirrored scan, or situs inversus. "
    "The lungs are labelled as the header says, so check left and right."
)
_LEAST_UNSHAPELY_LUNG_ML = 600  # More air than this is taken for lung, whatever its shape.
_LEAST_SEEN_SHARE = 0.75
"""A scan that shows less of the lungs' surface says too little about its own orientation."""
_CONTRADICTIONS = {
    "the spine is in front": (1.0, -1.0, 1.0),
    "the patient is upside down": (1.0, 1.0, -1.0),
    "the patient is upside down with the spine in front": (1.0, -1.0, -1.0),
}


def fit_lungs(model: LungModel, scan: Presegmentation) -> tuple[FittedLungs, tuple[str, ...]]:
    """Fit the model to the scan as it lies or, if that is clearly better, to its mirror image.

    Returns the fit and warnings.
    """
    as_it_lies = Normalisation(scan)
    plain = LungSearch(model, as_it_lies.scan())
    fit = plain.fit()
    misfit_mm = plain.misfit_mm(fit.placement)
    shows_orientation = fit.seen[plain.present].mean() >= _LEAST_SEEN_SHARE
    if misfit_mm > _GOOD_FIT_MM and shows_orientation:
        mirror = Normalisation(scan, is_mirrored=True)
        mirrored = LungSearch(model, mirror.scan())
        plain_mm, mirrored_mm = (search.misfit_mm(search.upright) for search in (plain, mirrored))
        if len(scan.sides) == 2 and mirrored_mm < plain_mm:
            other = mirrored.fit()
            if mirrored.misfit_mm(other.placement) < min(_MIRROR_GAIN * misfit_mm, POOR_FIT_MM):
                return mirror.fitted(mirrored, other), (Notice(_MIRRORED, "mirrored", brief=_MIRRORED_IN_BRIEF),)
        volume_ml = np.count_nonzero(scan.whole) * scan.grid.voxel_mm3 / 1000
        if misfit_mm > 1.8 * POOR_FIT_MM and volume_ml < _LEAST_UNSHAPELY_LUNG_ML:
            raise InputError(NO_LUNGS)  # Little air of so wrong a shape is a sinus or bowel gas.
        if misfit_mm > POOR_FIT_MM:
            _check_header([plain, mirrored], min(plain_mm, mirrored_mm))
    return as_it_lies.fitted(plain, fit), (_poor_fit_warning(misfit_mm),) if POOR_FIT_MM < misfit_mm < np.inf else ()


def _check_header(searches: list[LungSearch], upright_mm: float) -> None:
    """Refuse a scan that the model fits much better when it is turned."""
    best_mm, why = min(
        (search.misfit_mm(search.rough_placement(np.diag(axes))), why)
        for why, axes in _CONTRADICTIONS.items()
        for search in searches
    )
    if best_mm < min(0.75 * upright_mm, 1.5 * POOR_FIT_MM):
        raise InputError(
            f"The scan's orientation contradicts its anatomy: by its header, {why}. "
            "Left and right cannot be trusted. Correct the header, or convert the DICOM series again."
        )


def _poor_fit_warning(misfit_mm: float) -> str:
    return Notice(
        f"The shape model fits poorly ({misfit_mm:.1f} mm from the lungs' border on average). "
        "Check the outline, above all the recovered tissue, and the scan's orientation.",
        "poor-fit",
        brief="The lungs have an unusual shape, so their outline and volumes are uncertain.",
    )
