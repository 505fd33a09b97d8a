"""Changing the lungs around the user's "lung" and "not lung" points. Lengths are in working voxels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lungseg.ct.fitted_lungs import FittedLungs
from lungseg.ct.network import Evidence
from lungseg.ct.pieces import CoarseLungs, piece_of
from lungseg.ct.presegment import Presegmentation
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Box, Point
from lungseg.imaging.hounsfield import CALCIUM_HU
from lungseg.imaging.masks import connected_to, dilate, erode, fill_holes, signed_distance
from lungseg.imaging.resample import blur

_FARTHEST_MM = 60.0  # A point farther from the lungs is a slip of the mouse.
_CERTAIN = 2.0  # Within 5 mm of a point, the user's word overrules all evidence.
_TRIM = 5.0  # A "not lung" point takes at least this ball, so that its effect shows.
_GROWTH = 16.0  # A "lung" point adds at most 4 cm around itself, so that one click cannot flood the wall.
_FARTHEST_EFFECT = 26  # A point only works in a box of this reach, which keeps a correction quick.
_ALIKE_HU = 70.0  # This spans the noise in a tumour, and leaves out fat.
_LEAST_HINT_LOG_ODDS = -6.0  # Below this, the network's log odds no longer tell a tumour from the wall.
_STRAY_SHARE = 0.1  # A pocket with more of the air is a lobe, which one point must not remove.


@dataclass(frozen=True, eq=False)
class CorrectionPoint:
    """A point with the box in which it may change the lungs."""

    lps: np.ndarray
    index: np.ndarray
    box: Box

    @classmethod
    def of(cls, point_lps: Point, scan: Presegmentation, fitted: FittedLungs) -> "CorrectionPoint":
        point = np.array(point_lps)
        index = scan.grid.to_indices(point)
        is_near = fitted.heights(point)[0] <= _FARTHEST_MM
        if not (is_near and scan.field.holds(point) and np.all((index > -1) & (index < scan.hu.shape))):
            where = ", ".join(f"{value:.0f}" for value in point)
            raise InputError(
                f"The point at LPS ({where}) is outside the scan or far from the lungs. Move or delete it."
            )
        ends = np.clip([index - _FARTHEST_EFFECT, index + _FARTHEST_EFFECT + 1], 0, scan.hu.shape).astype(int)
        return cls(point, index, tuple(map(slice, *ends.tolist())))

    def distances(self, box: Box) -> np.ndarray:
        z, y, x = ((axis - at) ** 2 for axis, at in zip(np.ogrid[box], self.index, strict=True))
        return np.sqrt(z + y + x)


def include(
    spot: CorrectionPoint, coarse: CoarseLungs, scan: Presegmentation, evidence: Evidence, fitted: FittedLungs
) -> CoarseLungs:
    """Add a piece that joins the point to the lung through tissue like its own.

    It also takes what the network finds about as likely to be lung as the point. It stops at bone, and reaches little
    farther beyond the fitted surface than the point does.
    """
    box, distances = spot.box, spot.distances(spot.box)
    lungs, certain = coarse.labels[box] > 0, distances <= _CERTAIN
    if lungs[certain].all():
        return coarse
    hu, log_odds, gaps = blur(scan.hu[box], 0.6), evidence.lung[box], np.maximum(signed_distance(lungs), 0)
    level, gap = float(np.median(hu[certain & ~lungs])), float(gaps.flat[distances.argmin()])
    bone = dilate(scan.hu[box] > max(CALCIUM_HU, level + 2 * _ALIKE_HU))
    alike = ((np.abs(hu - level) < _ALIKE_HU) | dilate(lungs, 2)) & ~bone
    bridge = (distances <= min(1.5 * gap + 5, _GROWTH)) & (gaps <= gap + 2.5)
    hinted = (distances <= _GROWTH) & (log_odds > np.clip(np.median(log_odds[certain]) - 1.5, _LEAST_HINT_LOG_ODDS, -1))
    allowed, grid = alike & (bridge | hinted) & ~lungs, scan.grid.cropped(box)
    height_mm, nearest = fitted.heights(spot.lps)
    allowed[allowed] = fitted.heights(grid.to_lps(np.argwhere(allowed)))[0] <= max(float(height_mm), 0) + 5
    if lungs.any():
        start, end = grid.to_indices(spot.lps), np.argwhere(lungs)[distances[lungs].argmin()]
        line = np.zeros_like(lungs)
        line[
            *np.rint(np.linspace(start, end, 4 * _FARTHEST_EFFECT)).clip(0, np.array(line.shape) - 1).astype(int).T
        ] = 1
        certain |= dilate(line) & ~bone
    added = fill_holes(connected_to(certain | allowed, certain)) & ~lungs & ~scan.airways[box]
    if not added.any():
        return coarse
    return replace(coarse, pieces=(*coarse.pieces, piece_of(added, box, int(fitted.sides[nearest]), evidence)))


def exclude(spot: CorrectionPoint, coarse: CoarseLungs, lung_spots: list[CorrectionPoint]) -> CoarseLungs:
    """Remove the piece or the stray air under a point, as far as halfway to any "lung" point.

    Of a piece it takes as much as is thick at the point, so the middle removes a whole mass and the rim only trims it.
    The other pieces lose only the point's own 5 mm. A piece that is left empty stays in its place in the list.
    """

    def is_nearest(box: Box) -> np.ndarray:
        own = spot.distances(box)
        return np.all([own <= own, *(own <= other.distances(box) for other in lung_spots)], axis=0)

    aerated, pieces, is_in_piece = coarse.aerated.copy(), [], False
    for piece in coarse.pieces:
        voxels, distances = piece.mask.voxels, spot.distances(piece.mask.box)
        removed = voxels & (distances <= _CERTAIN)
        if not is_in_piece and (voxels & (distances <= 0.9)).any():
            is_in_piece, removed = True, removed | _thick_around(voxels, distances)
        if removed.any():
            piece = replace(piece, mask=BoxMask(voxels & ~(removed & is_nearest(piece.mask.box)), piece.mask.box))
        pieces.append(piece)
    box, distances = spot.box, spot.distances(spot.box)
    removed = distances <= _CERTAIN
    if not is_in_piece and aerated[box][distances <= 1.2].any():
        part = connected_to(aerated[box] > 0, distances <= 1.2)
        is_stray = not (part & (distances >= _FARTHEST_EFFECT - 1)).any()
        removed = (distances <= _TRIM) | part & (is_stray and part.sum() < _STRAY_SHARE * np.count_nonzero(aerated))
    aerated[box][removed & is_nearest(box)] = 0
    return CoarseLungs(aerated, tuple(pieces))


def _thick_around(voxels: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return the part of a piece around a point, with the thin shreds that would be left beside it."""
    depth = ndimage.distance_transform_edt(np.pad(fill_holes(voxels), 1))[1:-1, 1:-1, 1:-1]
    reach = min(_TRIM + 1.5 * depth[distances <= _CERTAIN].max(), _FARTHEST_EFFECT)
    removed = connected_to(voxels & (distances <= reach), distances <= 0.9)
    rest = voxels & ~removed
    return removed | rest & ~connected_to(rest, erode(np.pad(rest, 1), 2)[1:-1, 1:-1, 1:-1]) & (distances <= 2 * reach)
