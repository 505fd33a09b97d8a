"""Deciding which dense tissue is lung, from the network's evidence and the fitted shape, and cutting it into pieces.

Lengths are in working voxels, or in an adult's millimetres where their names say so.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from lungseg.ct.effusion import large_effusion
from lungseg.ct.fitted_lungs import FittedLungs
from lungseg.ct.invasion import invaded_tissue
from lungseg.ct.network import UNLIKELY_LOG_ODDS, Evidence
from lungseg.ct.overlooked import overlooked_tissue
from lungseg.ct.presegment import Presegmentation
from lungseg.ct.result import MASS, OTHER
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Box, widened
from lungseg.imaging.masks import components, dilate, erode, fill_holes
from lungseg.shape.mesh import Mesh

_KEPT_LOG_ODDS, _SURE_LOG_ODDS = -0.25, 1.5  # A doubtful voxel is kept, but only beside a sure core.
_FREE_SPREADS, _FREE_MM = 2.0, 4.0
"""How far tissue may lie outside the fitted surface before the shape model counts against it."""
_INVASION_MM = 12.0  # A mass may reach this much farther into the wall than other tissue.
_VETO_PER_MM = 0.6  # A centimetre beyond that overturns even a sure network.
_SUPPORT = 1.0  # It lets in the doubtful rim of a mass, and nothing that the network denies.
_INVASION_SUPPORT, _ORGAN_VETO = 4.0, 2.0
"""On masses painted into training scans, more of the first adds mostly wrong tissue, and of the second loses tumour."""
_FIRM_ORGANS = ("heart", "aorta", "vertebrae", "spinal_canal")
_LEAST_VOXELS = {MASS: 32, OTHER: 128}  # These are 0.5 and 2 ml. Less is not worth a row in the list of pieces.
_LEAST_SHARE = 0.08  # A smaller part of a region joins its neighbour.
_LEAST_CORE_VOXELS = 8  # A core under 5 mm across may be noise.


@dataclass(frozen=True, eq=False)
class CoarsePiece:
    """One piece of dense tissue on the working grid."""

    mask: BoxMask
    side: int
    kind: str
    mass_probability: float


@dataclass(frozen=True, eq=False)
class CoarseLungs:
    aerated: np.ndarray
    """The lungs without their pieces: 0, or the side."""
    pieces: tuple[CoarsePiece, ...]

    @property
    def labels(self) -> np.ndarray:
        """The whole lungs: 0, or the side."""
        labels = self.aerated.copy()
        for piece in self.pieces:
            labels[piece.mask.box][piece.mask.voxels] = piece.side
        return labels


def weigh_evidence(scan: Presegmentation, evidence: Evidence, fitted: FittedLungs) -> Evidence:
    """Return the evidence with the shape model's prior added to the log odds of dense tissue.

    Tissue far outside the fitted lungs is vetoed, later if it looks like a mass, since masses invade. Up to there, what
    lies in or beside a mass gets some support. What a mass seems to invade gets more, and so does a block that the
    surface encloses. Doubtful tissue loses where most patients have their heart, aorta or spine, and a large effusion
    is struck out.
    """
    voxels = np.argwhere((evidence.lung > UNLIKELY_LOG_ODDS) & ~dilate(scan.lungs > 0))
    heights_mm, nearest = fitted.heights(scan.grid.to_lps(voxels))
    mass = expit(evidence.mass[*voxels.T])
    free_mm = _FREE_MM + fitted.misfit_mm + _FREE_SPREADS * fitted.spread_mm[nearest] + _INVASION_MM * mass
    prior = _SUPPORT * dilate(evidence.mass > 0, 2)[*voxels.T]
    prior -= _VETO_PER_MM * np.maximum(heights_mm - free_mm, 0) * fitted.seen[nearest]
    lung = evidence.lung.copy()
    lung[*voxels.T] += prior
    doubtful = voxels[np.abs(lung[*voxels.T] - _KEPT_LOG_ODDS - _ORGAN_VETO / 2) < _ORGAN_VETO / 2]
    lung[*doubtful.T] -= _ORGAN_VETO * fitted.organ_shares(scan.grid.to_lps(doubtful), _FIRM_ORGANS)
    lung[large_effusion(scan, (lung > _KEPT_LOG_ODDS) & (scan.lungs == 0), fitted)] = 2 * UNLIKELY_LOG_ODDS
    possible = (lung > UNLIKELY_LOG_ODDS) & (lung <= _KEPT_LOG_ODDS) & (scan.lungs == 0)
    lung[overlooked_tissue(scan, possible, fitted)] -= UNLIKELY_LOG_ODDS
    masses = (lung > _KEPT_LOG_ODDS) & (evidence.mass > 0) & (scan.hu >= scan.threshold_hu)
    invaded, mass = invaded_tissue(scan, masses, fitted) & (lung <= _KEPT_LOG_ODDS), evidence.mass.copy()
    lung[invaded] += _INVASION_SUPPORT
    mass[invaded] += _INVASION_SUPPORT
    return Evidence(lung, evidence.is_left, mass)


def shape_evidence(scan: Presegmentation, fitted: FittedLungs) -> Evidence:
    """Return the paper's answer in the network's terms: what the surface holds under abnormal landmarks is a mass.

    So is what that mass seems to invade beyond the surface.
    """
    inside = Mesh(fitted.faces).interior(scan.grid.to_indices(fitted.points_lps), scan.hu.shape)
    voxels = np.argwhere(inside & (scan.lungs == 0) & (scan.hu >= scan.threshold_hu))
    nearest = fitted.heights(scan.grid.to_lps(voxels))[1]
    sure = np.float32(2 * _SURE_LOG_ODDS)
    lung, mass = (np.full(inside.shape, 2 * UNLIKELY_LOG_ODDS, np.float32) for _ in range(2))
    lung[*voxels.T] = mass[*voxels.T] = np.where(fitted.abnormal[nearest], sure, np.float32(_SURE_LOG_ODDS / 2))
    is_left = np.zeros_like(inside)
    is_left[*voxels.T] = fitted.sides[nearest] > 1
    masses = coarse_lungs(scan, evidence := Evidence(lung, is_left, mass)).labels.astype(bool) & (mass > 0)
    invaded = invaded_tissue(scan, masses, fitted) & (lung < 0)
    lung[invaded] = mass[invaded] = _SURE_LOG_ODDS / 2
    is_left[invaded] = fitted.sides[fitted.heights(scan.grid.to_lps(np.argwhere(invaded)))[1]] > 1
    return evidence


def coarse_lungs(scan: Presegmentation, evidence: Evidence) -> CoarseLungs:
    """Return the lungs, with each piece that has a thick and sure core and is joined to a lung."""
    is_aerated = scan.lungs > 0
    kept = (evidence.lung > _KEPT_LOG_ODDS) & ~scan.airways
    is_mass = kept & (evidence.mass > 0) & (scan.hu >= scan.threshold_hu)
    dense = kept & ~is_aerated | is_mass
    thick = erode(dense) | is_mass
    cores = thick & (evidence.lung > _SURE_LOG_ODDS)
    regions, _ = components(dense & dilate(thick, 2))
    aerated, pieces = scan.lungs.copy(), []
    is_sure = np.bincount(regions[cores]) >= _LEAST_CORE_VOXELS
    boxes = ndimage.find_objects(regions)
    for label in np.flatnonzero(is_sure).tolist():
        box = widened(boxes[label - 1], 3, regions.shape)
        region = regions[box] == label
        contact = np.bincount(scan.whole[box][dilate(region, 2)], minlength=3)[1:]
        halves = [region & ~evidence.is_left[box], region & evidence.is_left[box]]
        if not (contact.all() and all(half.sum() > 0.1 * region.sum() for half in halves)):
            halves = [region & (side == contact.argmax()) & contact.any() for side in range(2)]
        for side, half in enumerate(halves, 1):
            if half.any():
                pieces += _pieces(fill_holes(half) & ~scan.airways[box], side, box, evidence)
    for piece in pieces:
        aerated[piece.mask.box][piece.mask.voxels] = 0
    pieces.sort(key=lambda piece: (piece.kind != MASS, -piece.mass_probability * np.count_nonzero(piece.mask.voxels)))
    return CoarseLungs(aerated, tuple(pieces))


def piece_of(voxels: np.ndarray, box: Box, side: int, evidence: Evidence, kind: str | None = None) -> CoarsePiece:
    """Make a piece of the voxels in a box. Without ``kind``, the network's opinion decides it."""
    probability = float(expit(evidence.mass[box][voxels]).mean())
    return CoarsePiece(BoxMask(voxels, box).tight(), side, kind or (MASS if probability > 0.5 else OTHER), probability)


def _pieces(region: np.ndarray, side: int, box: Box, evidence: Evidence) -> list[CoarsePiece]:
    """Cut a region into its masses and its other thick parts. Whatever is thinner joins the nearest of them."""
    seeds, kinds = np.zeros(region.shape, np.int32), list[str]()
    masses = region & (evidence.mass[box] > 0)
    for kind, part in ((MASS, masses), (OTHER, dilate(erode(region & ~dilate(masses), 2), 2))):
        if kind == OTHER and not kinds:
            part = region
        labels, sizes = components(part & region & (seeds == 0))
        for label in np.flatnonzero(sizes >= max(_LEAST_VOXELS[kind], _LEAST_SHARE * region.sum())):
            kinds.append(kind)
            seeds[labels == label] = len(kinds)
    if not kinds:
        return []
    if len(kinds) == 1:
        return [piece_of(region, box, side, evidence, kinds[0])]
    owners = seeds[*ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True)]
    return [piece_of(region & (owners == label), box, side, evidence, kind) for label, kind in enumerate(kinds, 1)]
