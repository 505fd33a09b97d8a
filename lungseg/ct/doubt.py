"""Naming the places where the network and the shape model are unsure or disagree."""

import numpy as np

from lungseg.ct.fitted_lungs import FittedLungs
from lungseg.ct.network import UNLIKELY_LOG_ODDS, Evidence
from lungseg.ct.pieces import CoarseLungs
from lungseg.ct.presegment import EMPTY_HU, Presegmentation
from lungseg.ct.result import MASS, OTHER
from lungseg.ct.scale import WORKING_SPACING_MM
from lungseg.ct.sites import SITES
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import bounding_box
from lungseg.imaging.hounsfield import AERATED_HU
from lungseg.imaging.masks import components, deepest_index, dilate, erode
from lungseg.notices import Notice
from lungseg.shape.mesh import Mesh

_VOXELS_A_ML = 1000 / WORKING_SPACING_MM**3
_LEAST_UNSURE_ML, _LEAST_MISSING_ML, _LEAST_CENTRAL_ML = 4, 25, 5
"""Smaller doubts lie along every normal border, and would hide the ones that matter."""
_LEAST_OPACITY_ML = {MASS: 250, OTHER: 50}  # From these sizes, tumour, collapse and fluid are easily confused.
_FAT_HU = -50  # What is darker and left out is fat, which is rightly no lung.
_MOST_PLACES = 3  # A reader checks only the first few warnings.
# Each doubt has a code, a warning for the operator, and a sentence for the reader of the report.
_UNSURE = (
    "unsure-tissue",
    "About {ml} ml of tissue {place} may be a mass or other lung, and was left out. Check it.",
    "About {ml} ml of tissue {place} may be a mass or airless lung, and was not measured.",
)
_MISSING = (
    "missing-lung",
    "The shape model expects about {ml} ml more lung {place}. Check whether fluid or a missed mass lies there.",
    "Fluid or a mass may take the place of about {ml} ml of lung {place}.",
)
_AIR = (
    "pleural-air",
    "At least {ml} ml of air {place} was left out of the lung. Check whether it is a pneumothorax or a bulla.",
    "At least {ml} ml of air {place} may be a pneumothorax or a bulla.",
)
_OPACITY = (
    "dense-lung",
    "About {ml} ml of dense lung {place} has little visible border. Check that it holds no fluid, heart or liver.",
    "About {ml} ml of opacity {place} was counted as lung, and may include fluid or a neighbouring organ.",
)
_CENTRAL = (
    "central-mass",
    "The mass of about {ml} ml {place} meets the mediastinum, where its border is uncertain. Check it.",
    "The lung's border is uncertain where dense tissue {place} meets the mediastinum.",
)


def doubts(scan: Presegmentation, evidence: Evidence, fitted: FittedLungs, coarse: CoarseLungs) -> tuple[str, ...]:
    """Return a warning for each of the largest doubtful places. ``evidence`` is the network's own, or the surface's."""
    near_lungs = dilate(coarse.labels > 0)
    left_out = ~near_lungs & ~scan.airways & ((scan.hu > _FAT_HU) | (scan.hu < AERATED_HU))
    if scan.is_cut_open:
        left_out &= scan.hu > EMPTY_HU
    inside = Mesh(fitted.faces).interior(scan.grid.to_indices(fitted.points_lps), left_out.shape)
    unsure = left_out & (evidence.lung > UNLIKELY_LOG_ODDS / 2) & (scan.hu > _FAT_HU)
    touching, blobs = dilate(near_lungs), _thick_blobs(unsure, 1, _LEAST_UNSURE_ML)
    found = [(_UNSURE, blob) for blob in blobs if touching[blob.box][blob.voxels].any()]
    air = left_out & (scan.hu < AERATED_HU)
    blobs = _thick_blobs(air & dilate(near_lungs, 6), 2, _LEAST_MISSING_ML)
    found += [(_AIR, blob) for blob in blobs if _is_pleural(blob, touching, scan, fitted)]
    found += [(_MISSING, blob) for blob in _thick_blobs(left_out & inside & ~unsure & ~air, 2, _LEAST_MISSING_ML)]
    for piece in coarse.pieces:
        if _ml(piece.mask) >= _LEAST_CENTRAL_ML and piece.kind == MASS and _is_central(piece.mask, scan, fitted):
            found.append((_CENTRAL, piece.mask))
        elif _ml(piece.mask) >= _LEAST_OPACITY_ML[piece.kind] or _is_denied(piece.mask, evidence):
            found.append((_OPACITY, piece.mask))
    largest = sorted(found, key=lambda each: -_ml(each[1]))[:_MOST_PLACES]
    return tuple(_notice(*doubt, blob, scan, fitted) for doubt, blob in largest)


def _notice(code: str, text: str, brief: str, blob: BoxMask, scan: Presegmentation, fitted: FittedLungs) -> Notice:
    point_lps = scan.grid.cropped(blob.box).to_lps(deepest_index(blob.voxels))
    ml, place = round(_ml(blob) * fitted.scale**3), fitted.place_name(point_lps)
    exact_place = f"{place}, at LPS ({', '.join(str(round(at)) for at in point_lps.tolist())})"
    return Notice(text.format(ml=ml, place=exact_place), code, brief=brief.format(ml=ml, place=place))


def _ml(mask: BoxMask) -> float:
    """Return the volume that a mask would have in an adult."""
    return int(np.count_nonzero(mask.voxels)) / _VOXELS_A_ML


def _thick_blobs(mask: np.ndarray, radius: int, least_ml: float) -> list[BoxMask]:
    cores = erode(mask, radius)
    if not cores.any():
        return []
    box = bounding_box(cores, radius + 1)
    labels, sizes = components(dilate(cores[box], radius + 1) & mask[box])
    return [BoxMask(labels == label, box).tight() for label in np.flatnonzero(sizes >= least_ml * _VOXELS_A_ML)]


def _is_denied(mask: BoxMask, evidence: Evidence) -> bool:
    """Tell whether the network left most of a piece out, so that it owes its place to the shape model."""
    return _ml(mask) >= _LEAST_UNSURE_ML and bool(np.median(evidence.lung[mask.box][mask.voxels]) < 0)


def _is_pleural(air: BoxMask, touching: np.ndarray, scan: Presegmentation, fitted: FittedLungs) -> bool:
    """Tell whether air meets a lung elsewhere than at the diaphragm, under which it would be bowel gas."""
    contact = np.argwhere(air.voxels & touching[air.box])
    nearest = fitted.heights(scan.grid.cropped(air.box).to_lps(contact))[1]
    return bool(np.count_nonzero(fitted.sites[nearest] != SITES.index("diaphragm")) > 0.5 * len(contact) + 100)


def _is_central(mask: BoxMask, scan: Presegmentation, fitted: FittedLungs) -> bool:
    """Tell whether a tenth of a piece lies at the hilum's surface, or beyond the mediastinum's."""
    heights_mm, nearest = fitted.heights(scan.grid.cropped(mask.box).to_lps(np.argwhere(mask.voxels)[::4]))
    sites = fitted.sites[nearest]
    at_hilum, beyond = (sites == SITES.index("hilum")) & (heights_mm > -5), heights_mm > 2
    return bool(np.mean(at_hilum | beyond & (sites == SITES.index("mediastinum"))) > 0.1)
