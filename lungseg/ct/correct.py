"""Making a result honour the user's "lung" and "not lung" points, starting from the first result each time."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lungseg.ct.fit import LungFit
from lungseg.ct.recovery.cascade import Cascade, Networks
from lungseg.ct.recovery.features import BRIGHT_HU, FAT_HU, FitView
from lungseg.ct.recovery.tissue import Recovery, lesions_of
from lungseg.ct.result import Points
from lungseg.errors import InputError
from lungseg.imaging.grid import Box, bounding_box
from lungseg.imaging.masks import components, connected_to, dilate, erode, signed_distance
from lungseg.imaging.resample import halve

_FARTHEST_MM = 60.0
_CERTAIN_VOXELS = 2.0
_TRIM_VOXELS = 5.0
_LOCAL_VOXELS = 26


@dataclass(frozen=True)
class _Spot:
    """A point's neighbourhood on the working grid."""

    lps: np.ndarray
    box: Box
    distances: np.ndarray
    """From the point, in voxels."""

    @property
    def centre(self) -> np.ndarray:
        return self.distances == self.distances.min()


def correct(
    cascade: Cascade,
    networks: Networks,
    first: Recovery,
    lung_points: Points,
    not_lung_points: Points,
    factors: np.ndarray,
) -> Recovery:
    """``factors`` take the points into the space of the cascade's scan."""
    inside, outside = (_spots(cascade, first.fit, points, factors) for points in (lung_points, not_lung_points))
    result = replace(first, aerated=first.aerated.copy(), dense=first.dense.copy())
    if inside:
        result = _include(cascade, networks, result, inside)
    for spot in outside:
        _exclude(cascade, result, spot, inside)
    fit = result.fit
    for spots, outwards in ((inside, 1), (outside, -1)):
        for spot in spots:
            fit = _moved_past(cascade, fit, spot.lps, outwards)
    return replace(result, fit=fit)


def _spots(cascade: Cascade, fit: LungFit, points: Points, factors: np.ndarray) -> list[_Spot]:
    scan, spots = cascade.search.scan, []
    for point in np.array(points, float).reshape(-1, 3) * factors:
        index = scan.grid.to_indices(point)
        near = np.linalg.norm(fit.points[cascade.search.present] - point, axis=1).min() <= _FARTHEST_MM
        if not (near and scan.field.holds(point) and np.all((index > -1) & (index < scan.hu.shape))):
            where = ", ".join(f"{value:.0f}" for value in point / factors)
            raise InputError(
                f"The point at LPS ({where}) is outside the scan or far from the lungs. Move or delete it."
            )
        box = tuple(
            slice(max(int(at) - _LOCAL_VOXELS, 0), min(int(at) + _LOCAL_VOXELS + 1, size))
            for at, size in zip(index, scan.hu.shape, strict=True)
        )
        z, y, x = ((axis - at) ** 2 for axis, at in zip(np.ogrid[box], index, strict=True))
        spots.append(_Spot(point, box, np.sqrt(z + y + x)))
    return spots


def _include(cascade: Cascade, networks: Networks, result: Recovery, spots: list[_Spot]) -> Recovery:
    """Join each point to the lung through tissue like its own, then let the cascade grow that to the lesion's edge."""
    scan = cascade.search.scan
    seeds = np.zeros(scan.hu.shape, bool)
    for spot in spots:
        seeds[spot.box] |= _bridge(cascade, result, spot)
    if not seeds.any():
        return result
    belief = np.maximum(result.belief, halve(seeds.view(np.uint8)))
    fit = cascade.released(result.fit, belief)
    view = FitView(cascade.around, fit)
    belief = np.maximum(belief, cascade.grow(view, belief).answer(networks["grow"]))
    grown = lesions_of(scan, np.maximum(cascade.outline(view, belief).answer(networks["outline"]), seeds)) > 0
    box = bounding_box(grown | seeds)
    added = np.zeros_like(seeds)
    added[box] = connected_to((grown | seeds)[box], seeds[box]) & (result.dense[box] == 0)
    nearest = view.nearest_landmarks(scan.grid.to_lps(np.argwhere(added)))
    result.dense[added] = cascade.search.model.sides[nearest]
    return replace(result, fit=fit)


def _bridge(cascade: Cascade, result: Recovery, spot: _Spot) -> np.ndarray:
    """The tissue around a point that lies no farther from the lung than the point does, give or take a margin."""
    scan, box = cascade.search.scan, spot.box
    hu, aerated = scan.hu[box], result.aerated[box] > 0
    if aerated[spot.distances <= _CERTAIN_VOXELS].all():
        return np.zeros_like(aerated)
    gaps = np.maximum(signed_distance(aerated | (result.dense[box] > 0)), 0)
    gap, certain = float(gaps[spot.centre].min()), spot.distances <= _CERTAIN_VOXELS
    level = float(np.median(hu[certain & ~aerated]))
    alike = (hu > min(FAT_HU, level - 60)) & (hu < max(BRIGHT_HU, level + 60)) | dilate(aerated) | scan.loose_air[box]
    reach = (spot.distances <= 1.5 * gap + 5) & (gaps <= gap + 2.5)
    return connected_to(certain | alike & reach & ~aerated & ~scan.airways[box], certain) & ~aerated


def _exclude(cascade: Cascade, result: Recovery, spot: _Spot, lung_spots: list[_Spot]) -> None:
    """Remove the recovered lump or the stray air under a point. At the rim of a thick lump or a lung, only trim."""
    seed = np.zeros(result.dense.shape, bool)
    seed[spot.box] = spot.distances <= 1.2
    is_dense = bool(result.dense[seed].any())
    labels = result.dense if is_dense else result.aerated
    if not labels[seed].any():
        return
    box = bounding_box(labels > 0, 2)
    lump = _lump(labels[box] > 0, seed[box])
    if is_dense:
        depth = -signed_distance(lump | (result.aerated[box] > 0))
        is_whole = depth[seed[box] & lump].max() >= 0.3 * depth[lump].max() or lump.sum() < 1000
    else:
        is_whole = lump.sum() < 0.1 * np.count_nonzero(labels)
    removed = np.zeros_like(seed)
    removed[box] = lump & is_whole
    removed[spot.box] |= spot.distances <= _TRIM_VOXELS
    voxels = np.argwhere(removed)
    points = cascade.search.scan.grid.to_lps(voxels)
    away = np.linalg.norm(points - spot.lps, axis=1)
    for other in lung_spots:
        removed[*voxels[np.linalg.norm(points - other.lps, axis=1) < away].T] = False
    labels[removed] = 0
    result.aerated[spot.box][removed[spot.box] & (spot.distances <= _CERTAIN_VOXELS)] = 0


def _lump(mask: np.ndarray, seed: np.ndarray) -> np.ndarray:
    """The part of a mask around a seed, cut from other lumps at the thin necks between them."""
    blob = connected_to(mask, seed)
    box = bounding_box(blob, 1)
    cores, sizes = components(erode(blob[box], 2))
    cores *= sizes.take(cores) >= 40
    if np.count_nonzero(sizes >= 40) > 1:
        owner = cores[*ndimage.distance_transform_edt(cores == 0, return_distances=False, return_indices=True)]
        blob[box] &= owner == owner[seed[box] & blob[box]][0]
    return blob


def _moved_past(cascade: Cascade, fit: LungFit, point: np.ndarray, outwards: int) -> LungFit:
    """Bend the surface so that the point lies inside it (``outwards`` 1) or outside (-1)."""
    search = cascade.search
    nearest = np.where(search.present, np.linalg.norm(fit.points - point, axis=1), np.inf).argmin()
    offset = point - fit.points[nearest]
    if outwards * (offset @ fit.normals[nearest]) <= 0:
        return fit
    distance = float(np.linalg.norm(offset))
    share = np.exp(-0.5 * (np.linalg.norm(fit.points - fit.points[nearest], axis=1) / (distance + 10)) ** 2)
    share *= search.model.sides == search.model.sides[nearest]
    return replace(fit, points=fit.points + share[:, None] * offset * (1 + 4 / (distance + 1e-6)))
