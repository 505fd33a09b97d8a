"""Finding the nodules of a chest CT."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.from_labels import LungsChoice, plain_lungs
from lungseg.ct.opacities import find_opacities
from lungseg.ct.presegment import presegment
from lungseg.ct.result import LungResult
from lungseg.ct.segment import segment_lungs
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import as_point
from lungseg.imaging.hounsfield import check_ct
from lungseg.imaging.masks import connected_to
from lungseg.memo import Memo
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.detection.candidates import mass_spots, propose
from lungseg.nodules.detection.evidence import shipped_fusion
from lungseg.nodules.detection.features import coarse_features, describe
from lungseg.nodules.detection.listing import listed
from lungseg.nodules.detection.merge import lesions
from lungseg.nodules.detection.model import Detector, shipped_detector
from lungseg.nodules.detection.papers.model import shipped_paper_classifiers
from lungseg.nodules.detection.papers.pipeline import paper_candidates
from lungseg.nodules.detection.pyramid import Pyramid
from lungseg.nodules.detection.result import Candidate, Detection, score_cutoff
from lungseg.nodules.detection.second_look import Look, SecondLook
from lungseg.nodules.detection.volume import Volume, standard_volume
from lungseg.nodules.location import side_at
from lungseg.nodules.model import shipped_outline_model
from lungseg.nodules.result import check_method
from lungseg.nodules.tissue_map import Tissue, tissue_map
from lungseg.notices import Notice
from lungseg.progress import Progress, span
from lungseg.threads import one_blas_thread

THICKEST_SLICE_MM = 2.5
_MASS_SCORE = 0.6
"""It stands for the screen's score of what the tissue map takes for a mass, which may be hollow or calcified."""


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
        looks = looks_in(SecondLook(scan, shipped_outline_model(), shipped_fusion(), chest), given, span(report, 0.3))
        found, diffuse = listed(scan, looks, find_opacities(hu_image, given, memo=memo))
        warnings, name = warnings + diffuse, shipped_detector().provenance["name"]
    else:
        volume = standard_volume(hu_image, _both_lungs(given))
        report(0.15, "Classifying the lungs' grey values")
        found, name = list(paper_candidates(volume, method, shipped_paper_classifiers())), "LIDC-IDRI classifiers"
    candidates = tuple(replace(each, side=side_at(each.point_lps, given)) for each in found)
    report(1.0, "Done")
    warnings += given.warnings + _thickness_warnings(max(image.GetSpacing()))
    return Detection(candidates, tuple(dict.fromkeys(warnings)), name)


def looks_in(judge: SecondLook, lungs: LungResult, progress: Progress | None = None) -> list[Look]:
    """Return the second look at the masses that reach into the lungs, and at the best of the screened candidates."""
    scan, chest, spots = judge.scan, judge.chest, list[Candidate]()
    volume = standard_volume(scan.image, _both_lungs(lungs))
    if chest:
        own = replace(scan.grid, shape=chest.tissues.shape, spacing_mm=chest.spacing_mm)
        inside = volume.grid.halved().read_mask(chest.tissues & np.uint8(Tissue.MASS) > 0, own)
        masses = mass_spots(connected_to(inside, inside & volume.lungs))
        spots = _candidates(volume, zip(masses.centres, masses.radii_mm, [_MASS_SCORE] * len(masses), strict=True))
    spots += screen(volume, shipped_detector(), span(progress, 0.1, 0.5))
    return judge.at(spots, span(progress, 0.5))


def screen(volume: Volume, detector: Detector, progress: Progress | None = None) -> list[Candidate]:
    """Return the candidates as the support vector machine scores them, best first."""
    spots, pyramid = propose(volume, span(progress, 0.0, 0.6)), Pyramid(volume.hu)
    spots = spots[detector.passed(coarse_features(pyramid, spots))]
    if not spots:
        return []
    scores = detector.scores(describe(pyramid, spots, span(progress, 0.7, 1.0)))
    kept = scores >= score_cutoff(1.0) / 4
    return _candidates(volume, lesions(volume.hu, spots[kept], scores[kept]))


def _both_lungs(lungs: LungResult) -> sitk.Image:
    """Return the lungs on their own box, which takes less memory than the label map of the whole scan."""
    return BoxMask.union(lungs.lung_masks).to_image(lungs.grid)


def _candidates(volume: Volume, balls: Iterable[tuple[np.ndarray, float, float]]) -> list[Candidate]:
    return [
        Candidate(as_point(volume.grid.to_lps(centre)), float(score), 2 * float(radius_mm))
        for centre, radius_mm, score in balls
    ]


def _thickness_warnings(spacing_mm: float) -> tuple[str, ...]:
    if round(spacing_mm, 2) <= THICKEST_SLICE_MM:
        return ()
    text = (
        f"The slices are {spacing_mm:.3g} mm apart. Above {THICKEST_SLICE_MM} mm the search misses more small nodules "
        "and takes more vessels for nodules. Use a thinner series if there is one."
    )
    return (Notice(text, "thick-slices"),)
