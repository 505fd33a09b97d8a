"""Finding the nodules of a chest CT. In diffuse disease only what stands out from it is likely."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy.special import expit

from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.from_labels import LungsChoice, plain_lungs
from lungseg.ct.opacities import Opacities, find_opacities
from lungseg.ct.presegment import presegment
from lungseg.ct.result import LungResult
from lungseg.ct.segment import segment_lungs
from lungseg.guidelines.nodule import LARGEST_NODULE_MM
from lungseg.imaging.grid import as_point
from lungseg.imaging.hounsfield import check_ct
from lungseg.imaging.masks import connected_to
from lungseg.memo import Memo
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.detection.candidates import mass_spots
from lungseg.nodules.detection.evidence import shipped_fusion
from lungseg.nodules.detection.papers.pipeline import paper_candidates, shipped_paper_classifiers
from lungseg.nodules.detection.result import LIKELY_FROM, Candidate, Detection, score_cutoff
from lungseg.nodules.detection.screen import candidates_at, screen, shipped_detector
from lungseg.nodules.detection.second_look import JudgedCandidate, SecondLook
from lungseg.nodules.detection.volume import standard_volume
from lungseg.nodules.location import side_at
from lungseg.nodules.measure import THICKEST_SLICES_MM
from lungseg.nodules.model import shipped_outline_model
from lungseg.nodules.result import check_method
from lungseg.nodules.tissue_map import Tissue, TissueMap, tissue_map
from lungseg.notices import Notice
from lungseg.progress import Progress, span
from lungseg.threads import one_blas_thread

_MASS_SCORE = 0.6  # It stands for the screen's score of a mass in the tissue map, which may be hollow or calcified.
_SIZES_MM, _SUREST = (6.0, 60.0), (0.95, 1.0)
"""The highest score grows a little with size, so that among sure lesions a mass comes before a speck."""
_MASS_SHARE, _SOLID_TEXTURE = 0.4, 4.0  # One network's word makes a mass, and LIDC's rating of 4 a solid nodule.
_AROUND_MM, _CLEAR_PERCENT = (3.0, 15.0), 10.0  # A nodule stands out if less of the lung at these distances is opaque.


@one_blas_thread()
def detect_nodules(
    image: sitk.Image,
    lungs: LungsChoice | None = None,
    method: str = "auto",
    *,
    anatomy: AnatomyResult | None = None,
    memo: Memo | None = None,
    progress: Progress | None = None,
) -> Detection:
    """Find candidates for nodules and masses.

    Parameters
    ----------
    image
        A 3D chest CT in Hounsfield units.
    lungs
        A result of ``segment_lungs`` or ``read_labels``, or a label map. With None, the lungs are segmented first.
    method
        "auto", or one of the papers' own pipelines in ``METHODS``. Those use no U-Net, and find far less. Without
        ``lungs`` they take the lungs from a threshold.
    anatomy, memo
        A ``Study`` passes what it already knows of the scan. With None, the search finds the anatomy itself.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    Detection
        The candidates, best first, each with a point in LPS millimetres, a score from 0 to 1 and a rough diameter.
    """
    check_method(method)
    hu_image, warnings = check_ct(image)
    report = span(progress, 0.3 if lungs is None else 0.0)
    if lungs is None and method == "auto":
        # Nobody corrects these lungs, so their copy of the chest is freed.
        lungs = replace(segment_lungs(image, progress=span(progress, 0.0, 0.3)), corrector=None)
    elif lungs is None:
        aerated = presegment(hu_image)
        lungs = aerated.grid.to_image(aerated.lungs)
    given = plain_lungs(image, lungs)
    report(0.0, "Resampling the lungs")
    if method == "auto":
        scan, memo = UprightScan.of(hu_image), memo or Memo()
        chest = tissue_map(scan, given, memo, anatomy, span(report, 0.0, 0.3))
        looks = judge_candidates(
            SecondLook(scan, shipped_outline_model(), shipped_fusion(), chest), given, span(report, 0.3)
        )
        found, diffuse = ranked_candidates(scan, looks, find_opacities(hu_image, given, memo=memo))
        warnings, name = warnings + diffuse, shipped_detector().provenance["name"]
    else:
        volume = standard_volume(hu_image, given)
        report(0.15, "Classifying the lungs' grey values")
        found, name = list(paper_candidates(volume, method, shipped_paper_classifiers())), "LIDC-IDRI classifiers"
    candidates = tuple(replace(each, side=side_at(each.point_lps, given)) for each in found)
    report(1.0, "Done")
    warnings += given.warnings
    if round(spacing_mm := max(image.GetSpacing()), 2) > THICKEST_SLICES_MM:
        text = (
            f"The slices are {spacing_mm:.3g} mm apart. Above {THICKEST_SLICES_MM} mm the search misses more small "
            "nodules and takes more vessels for nodules. Use a thinner series if there is one."
        )
        warnings += (Notice(text, "thick-slices"),)
    return Detection(candidates, tuple(dict.fromkeys(warnings)), name)


def judge_candidates(judge: SecondLook, lungs: LungResult, progress: Progress | None = None) -> list[JudgedCandidate]:
    """Return the second look at the masses that reach into the lungs, and at the best of the screened candidates."""
    return judge.at(_screened(judge.scan, lungs, judge.chest, span(progress, 0.1, 0.5)), span(progress, 0.5))


def _screened(scan: UprightScan, lungs: LungResult, chest: TissueMap | None, progress: Progress) -> list[Candidate]:
    volume, masses = standard_volume(scan.image, lungs), list[Candidate]()
    if chest:
        own = replace(scan.grid, shape=chest.tissues.shape, spacing_mm=chest.spacing_mm)
        inside = volume.grid.halved().read_mask(chest.tissues & np.uint8(Tissue.MASS) > 0, own)
        spots = mass_spots(connected_to(inside, inside & volume.lungs))
        masses = candidates_at(volume, zip(spots.centres, spots.radii_mm, [_MASS_SCORE] * len(spots), strict=True))
    return masses + screen(volume, shipped_detector(), progress)


def ranked_candidates(
    scan: UprightScan, looks: list[JudgedCandidate], opacities: Opacities
) -> tuple[list[Candidate], tuple[str, ...]]:
    """Return the candidates, best first, and a warning if some were taken for parts of a diffuse disease."""
    extent, found, in_pattern = opacities.extent(), [], 0
    for look in looks:
        point_lps = scan.to_lps(look.point_mm)
        score = expit(look.log_odds) * np.interp(np.log(look.diameter_mm), np.log(_SIZES_MM), _SUREST)
        if extent.is_diffuse and not _stands_out(look, point_lps, opacities):
            in_pattern += score >= LIKELY_FROM
            score *= LIKELY_FROM / 2
        if score >= score_cutoff(1.0):
            found.append(Candidate(as_point(point_lps), float(score), look.diameter_mm))
    text = f"Ground glass and consolidation fill {extent.percent:.0f}% of the lungs, and can hide a nodule."
    advice = f"Candidates that do not stand out from them count as weak: {in_pattern}."
    warnings = (Notice(f"{text} {advice}" if in_pattern else text, "diffuse-disease", brief=text),)
    return sorted(found, key=lambda each: -each.score), warnings if extent.is_diffuse else ()


def _stands_out(look: JudgedCandidate, point_lps: np.ndarray, opacities: Opacities) -> bool:
    """Tell whether a candidate is a mass in the tissue map, or a solid nodule in clear lung."""
    if look.evidence["mass"] > _MASS_SHARE:
        return True
    if look.diameter_mm > LARGEST_NODULE_MM or look.estimate.texture < _SOLID_TEXTURE:
        return False
    return opacities.extent_around(point_lps, *np.add(_AROUND_MM, look.diameter_mm / 2)).percent < _CLEAR_PERCENT
