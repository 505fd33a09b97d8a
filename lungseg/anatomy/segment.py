"""The structures around the lungs of a chest CT."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.anatomy.fields import (
    DISEASE_LOG_ODDS,
    LEAST_DISEASE_VOXELS,
    LEAST_PART_SHARES,
    LEAST_SIGN_VOXELS,
    LIMIT,
    Field,
    body_field,
    disease_field,
    disease_odds,
    fill_oesophagus,
    filled_body,
    likeliest_classes,
    structure_field,
    weigh_pleura,
)
from lungseg.anatomy.network import Frame, find_logits, shipped_network
from lungseg.anatomy.result import NAMES, NETWORK, SIGNS, AnatomyResult
from lungseg.ct.chest import filled_up, scanned_voxels
from lungseg.ct.from_labels import LungsChoice, as_lungs
from lungseg.ct.mask_fit import MaskFit, fit_to_mask
from lungseg.ct.result import LungResult
from lungseg.ct.scale import is_human_sized, working_array
from lungseg.ct.segment import segment_lungs
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask, read_masks
from lungseg.imaging.grid import Box, Grid, within
from lungseg.imaging.hounsfield import check_ct
from lungseg.imaging.working_grid import native_mask
from lungseg.learning.unet import UNet
from lungseg.memo import Memo
from lungseg.notices import Notice
from lungseg.progress import Progress, span
from lungseg.threads import both, one_blas_thread, side_by_side

_SEEN_IN_A_MASS = ("aorta", "oesophagus")
"""The lungs take these for a part of a tumour that touches them, so here they yield only to aerated lung."""
_LEAST_SEEN_SHARE = 0.5  # With less, the fit guesses most of the chest's coordinates.
_CUT_HEART_MM2 = 500  # A smaller cut only grazes the heart.


def segment_anatomy(
    image: sitk.Image, lungs: LungsChoice | None = None, *, progress: Progress | None = None
) -> AnatomyResult:
    """Segment the heart, great vessels, oesophagus, spine, ribs and liver of a chest CT, and the body.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units, in any orientation, with or without contrast agent.
    lungs
        A result of ``segment_lungs`` or ``read_labels``, or a label map. None segments them.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    AnatomyResult
        The masks on the grid of ``image``, their volumes in millilitres, and warnings. The body is drawn in the whole
        scan, and the rest from 3 cm below the lungs to 3 cm above them.

    Raises
    ------
    InputError
        For a small animal, whose anatomy is not a person's.
    """
    start = 0.5 if lungs is None else 0.0
    found = segment_lungs(image, progress=span(progress, 0.0, start)) if lungs is None else as_lungs(image, lungs)
    return anatomy_with(image, found, Memo(), span(progress, start))


@dataclass(frozen=True, eq=False)
class CoarseAnatomy:
    """The structures as fields on the working grid. It is small, and can be drawn on the voxels of any grid."""

    grid: Grid
    fields: Mapping[str, Field]
    fit: MaskFit

    def drawn(self, lungs: LungResult) -> AnatomyResult:
        """Return the structures on the grid of ``lungs``."""

        def draw(name: str) -> BoxMask:
            values, box = self.fields[name]
            mask = native_mask(values, self.grid.cropped(box), lungs.grid, -LIMIT, lambda field, _: field > 0)
            if name in LEAST_PART_SHARES:
                _leave_lungs(mask, lungs, is_seen_in_a_mass=name in _SEEN_IN_A_MASS)
            return mask

        drawn = dict(zip(self.fields, side_by_side(draw, self.fields), strict=True))
        for mask in (*lungs.lung_masks, *(drawn[name] for name in drawn if name not in (*SIGNS, "body"))):
            drawn["body"].add(mask)
        masks, signs = ({e: drawn[e] for e in of if e in drawn and drawn[e].voxels.any()} for of in (NAMES, SIGNS))
        return AnatomyResult(lungs.grid, masks, NETWORK, (*lungs.warnings, *_warnings(self.fit, masks, lungs)), signs)


def anatomy_with(image: sitk.Image, lungs: LungResult, memo: Memo, report: Progress) -> AnatomyResult:
    """Do as ``segment_anatomy`` does. If a search or an outline has run the network, only the drawing is left."""
    coarse = coarse_anatomy(image, lungs, memo, span(report, 0.0, 0.75))
    report(0.75, "Drawing the organs")
    result = coarse.drawn(lungs)
    report(1.0, "Done")
    return result


def coarse_anatomy(image: sitk.Image, lungs: LungResult, memo: Memo, report: Progress) -> CoarseAnatomy:
    return memo.call(find_fields, check_ct(image)[0], lungs, shipped_network(), memo, report, key=lungs.digest)


@one_blas_thread()
def find_fields(image: sitk.Image, lungs: LungResult, network: UNet, memo: Memo, report: Progress) -> CoarseAnatomy:
    report(0.0, "Fitting the shape model")
    working, fit = both(lambda: memo.call(working_array, image), lambda: fit_to_mask(lungs))
    hu, grid = working
    if not is_human_sized(grid):
        raise InputError("This chest is too small to be a person's, and only human anatomy is known.")
    report(0.15, "Finding the organs")
    coarse_lungs = read_masks(lungs.lung_masks, lungs.grid, grid)
    body = filled_body(hu, coarse_lungs)
    fields = _structure_fields(hu, body, coarse_lungs, grid, lungs.grid, fit, network)
    return CoarseAnatomy(grid, {"body": body_field(hu, body), **fields}, fit)


def _structure_fields(
    hu: np.ndarray, body: np.ndarray, lungs: np.ndarray, grid: Grid, native: Grid, fit: MaskFit, network: UNet
) -> dict[str, Field]:
    chest = Frame.around(grid.to_indices(fit.landmarks_lps)).chest(hu.shape)
    box = filled_up(chest, network.side_multiple, hu.shape)
    in_scan, landmarks = scanned_voxels(grid.cropped(box), native), grid.cropped(box).to_indices(fit.landmarks_lps)
    logits = find_logits(network, hu[box], in_scan, lungs[box], landmarks)
    logits = logits[_inner(box, chest)]
    classes = likeliest_classes(logits)
    fill_oesophagus(logits, classes)
    weigh_pleura(logits, classes, hu[chest], lungs[chest], body[chest])

    def fields_of(name: str) -> dict[str, Field | None]:
        if name not in LEAST_DISEASE_VOXELS:
            return {name: structure_field(name, logits, classes, body[chest])}
        levels = DISEASE_LOG_ODDS[name]
        odds, voxels = disease_odds(name, logits, classes, min(levels.values())), LEAST_DISEASE_VOXELS[name]
        return {key: odds and disease_field(odds, body[chest], voxels, level) for key, level in levels.items()}

    fields = ChainMap(*side_by_side(fields_of, [*LEAST_DISEASE_VOXELS, *LEAST_PART_SHARES, *LEAST_SIGN_VOXELS]))
    return {name: Field(field.values, within(chest, field.box)) for name, field in fields.items() if field}


def _inner(outer: Box, box: Box) -> Box:
    return tuple(slice(b.start - a.start, b.stop - a.start) for a, b in zip(outer, box, strict=True))


def _leave_lungs(mask: BoxMask, lungs: LungResult, *, is_seen_in_a_mass: bool) -> None:
    kept = None
    if is_seen_in_a_mass and "recovered" in lungs.masks:
        kept = BoxMask(np.zeros_like(mask.voxels), mask.box)
        kept.add(lungs.masks["recovered"])
        kept.voxels[:] &= mask.voxels
    for lung in lungs.lung_masks:
        mask.remove(lung)
    if kept:
        mask.add(kept)


def _warnings(fit: MaskFit, masks: Mapping[str, BoxMask], lungs: LungResult) -> Iterator[str]:
    present = np.isin(fit.sides, fit.sides[fit.seen])
    if np.count_nonzero(fit.seen) < _LEAST_SEEN_SHARE * np.count_nonzero(present):
        text = "The scan shows less than half of the lungs, so the organs around them are less certain."
        yield Notice(f"{text} Check them.", "little-anatomy", brief=text)
    if lungs.is_largely_dense:
        text = "Much of the lungs is dense, so parts of the heart and vessels beside it may be missing."
        yield Notice(f"{text} Check them.", "hidden-anatomy", brief=text)
    if "heart" in masks and _cut_area_mm2(masks["heart"], lungs.grid) > _CUT_HEART_MM2:
        yield Notice("The heart is cut off by the edge of the scan, so its volume is incomplete.", "heart-cut-off")


def _cut_area_mm2(mask: BoxMask, grid: Grid) -> float:
    """Return how much of a mask lies on the faces of the scan."""
    return sum(
        np.count_nonzero(mask.voxels.take(end, axis)) * grid.voxel_mm3 / grid.spacing_mm[axis]
        for axis, side in enumerate(mask.box)
        for end, is_at_edge in ((0, side.start == 0), (-1, side.stop == grid.shape[axis]))
        if is_at_edge
    )
