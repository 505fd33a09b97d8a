"""Finding the nodules of a chest CT."""

import SimpleITK as sitk

from lungseg.ct.from_labels import LungsChoice, plain_lungs
from lungseg.ct.segment import segment_lungs
from lungseg.imaging.hounsfield import check_ct
from lungseg.nodules.detection.candidates import propose
from lungseg.nodules.detection.features import coarse_features, describe
from lungseg.nodules.detection.merge import lesions
from lungseg.nodules.detection.model import Detector, shipped_detector
from lungseg.nodules.detection.pyramid import Pyramid
from lungseg.nodules.detection.result import Candidate, Detection, score_cutoff
from lungseg.nodules.detection.volume import Volume, standard_volume
from lungseg.progress import Progress, span

THICKEST_SLICE_MM = 2.5


def detect_nodules(
    image: sitk.Image, lungs: LungsChoice | None = None, *, progress: Progress | None = None
) -> Detection:
    """Find candidates for nodules and masses.

    Parameters
    ----------
    image
        A 3D chest CT in Hounsfield units.
    lungs
        A result of ``segment_lungs`` or ``read_labels``, or a label map. With None, the lungs are segmented first.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    Detection
        The candidates, best first, each with a point in LPS millimetres, a score from 0 to 1 and a rough diameter.
    """
    detector = shipped_detector()
    hu_image, warnings = check_ct(image)
    report = span(progress, 0.35 if lungs is None else 0.0)
    if lungs is None:
        lungs = segment_lungs(image, progress=span(progress, 0.0, 0.35))
    lungs = plain_lungs(image, lungs)
    warnings += lungs.warnings
    report(0.0, "Resampling the lungs")
    candidates = find_candidates(standard_volume(hu_image, lungs.labels), detector, span(report, 0.2))
    report(1.0, "Done")
    warnings += _thickness_warnings(max(image.GetSpacing()))
    return Detection(candidates, tuple(dict.fromkeys(warnings)), detector.provenance["name"])


def find_candidates(volume: Volume, detector: Detector, progress: Progress | None = None) -> tuple[Candidate, ...]:
    spots, pyramid = propose(volume, span(progress, 0.0, 0.6)), Pyramid(volume.hu)
    spots = spots[detector.passed(coarse_features(pyramid, spots))]
    if not spots:
        return ()
    scores = detector.scores(describe(pyramid, spots, span(progress, 0.7, 1.0)))
    listed = scores >= score_cutoff(1.0)
    return tuple(
        Candidate(tuple(volume.grid.to_lps(centre).tolist()), score, 2 * radius_mm)
        for centre, radius_mm, score in lesions(volume.hu, spots[listed], scores[listed])
    )


def _thickness_warnings(spacing_mm: float) -> tuple[str, ...]:
    if round(spacing_mm, 2) <= THICKEST_SLICE_MM:
        return ()
    return (
        f"The slices are {spacing_mm:.3g} mm apart. Above {THICKEST_SLICE_MM} mm the search misses more small nodules "
        "and takes more vessels for nodules. Use a thinner series if there is one.",
    )
