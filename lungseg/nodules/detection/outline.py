"""Outlining a list of candidates."""

from collections.abc import Sequence

import SimpleITK as sitk

from lungseg.ct.result import LungResult
from lungseg.errors import NoLesionError
from lungseg.nodules.detection.result import Candidate
from lungseg.nodules.result import NoduleResult
from lungseg.nodules.segment import segment_nodule
from lungseg.progress import Progress, span

Outlined = dict[Candidate, NoduleResult | None]


def outline_candidates(
    image: sitk.Image, candidates: Sequence[Candidate], lungs: LungResult, progress: Progress | None = None
) -> Outlined:
    """Each candidate that does not lie in the outline of a better one. None stands for one without a border."""
    report = span(progress)
    outlined: Outlined = {}
    for done, candidate in enumerate(candidates):
        report(done / len(candidates), "Outlining candidates")
        if any(_holds(nodule.mask, candidate.point_lps) for nodule in outlined.values() if nodule):
            continue
        try:
            outlined[candidate] = segment_nodule(image, candidate.point_lps, lungs=lungs)
        except NoLesionError:
            outlined[candidate] = None
    return outlined


def _holds(mask: sitk.Image, point_lps: Sequence[float]) -> bool:
    index = mask.TransformPhysicalPointToIndex(point_lps)
    return all(0 <= i < size for i, size in zip(index, mask.GetSize(), strict=True)) and mask[index] > 0
