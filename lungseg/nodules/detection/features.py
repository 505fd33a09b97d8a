"""What the screen knows of a candidate: its grey values, its shape and what it is attached to.

All of it is read from rays whose length grows with the candidate. Nothing depends on the lung mask, on mirroring, or
on more of the orientation than the angle to the slices. Arrays are indexed (shell, direction, candidate).
"""

from collections.abc import Iterator

import numpy as np

from lungseg.imaging.hounsfield import BORDER_HU, CALCIUM_HU, SOFT_TISSUE_HU
from lungseg.nodules.detection.candidates import Spots
from lungseg.nodules.detection.rays import DIRECTIONS, FEW, OPPOSITE, Pyramid, widen, without_narrow_peaks
from lungseg.progress import Progress, span
from lungseg.threads import side_by_side

SHELLS = np.array([0.25, 0.55, 0.8, 1.05, 1.3, 1.6, 1.95, 2.35, 2.8, 3.3, 3.9, 4.6], np.float32)
"""Distances from the centre, in radii of the candidate."""
_CONTEXT_MM = np.array([12, 20], np.float32)  # These distances tell the hilum from the periphery.
_COARSE_SHELLS = np.array([0.4, 0.9, 1.4, 2.1], np.float32)  # They lie inside, on and twice beyond the border.
_LEAST_CONTRAST_HU = 50  # Dividing by less would turn noise into shape.
_FAT_RANGE_HU = (-200, -40)  # Fat beside a spot tells the mediastinum and the wall from a lesion.
_BATCH = 128  # The rays of so many spots stay in the processor's cache.
_OUTER = np.einsum("di,dj->dij", DIRECTIONS, DIRECTIONS).reshape(-1, 9)

Columns = Iterator[np.ndarray]


def coarse_features(pyramid: Pyramid, spots: Spots) -> np.ndarray:
    """Return a few quick features for each spot, enough to dismiss plain vessels."""
    tissue = np.minimum(pyramid.rays(spots, _COARSE_SHELLS, DIRECTIONS[:FEW]), np.float32(SOFT_TISSUE_HU))
    grey, columns = _relative(tissue, tissue[0].mean(axis=0), _quantiles(tissue[2:].min(axis=0), 0.15)[0])
    for shell in np.minimum.accumulate(grey[1:], axis=0):
        through = np.minimum(shell, shell[OPPOSITE[:FEW]])
        columns += [*_quantiles(shell, 0.1, 0.5, 0.8, 0.95, 1), through.max(axis=0)]
    columns += [*grey[1:].mean(axis=1), *grey[1:].std(axis=1)]
    return np.vstack([np.log(spots.radii_mm), *columns], dtype=np.float32).T


def ray_features(pyramid: Pyramid, spots: Spots, progress: Progress | None = None) -> np.ndarray:
    """Return one row of features for each of at least one spot."""

    def rows_of(batch: Spots) -> np.ndarray:
        context = pyramid.sample(1, batch.centres, np.tile(_CONTEXT_MM, (len(batch), 1)), DIRECTIONS)
        columns = [np.log(batch.radii_mm), *_columns(pyramid.rays(batch, SHELLS, DIRECTIONS)), *_context(context)]
        return np.vstack(columns, dtype=np.float32).T

    span(progress)(0.0, "Screening candidates")
    return np.vstack(side_by_side(rows_of, [spots[start : start + _BATCH] for start in range(0, len(spots), _BATCH)]))


def _relative(tissue: np.ndarray, centre_hu: np.ndarray, lung_hu: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return grey values that are 0 in lung and 1 at the centre, and the levels that this took out."""
    contrast_hu = np.maximum(centre_hu - lung_hu, _LEAST_CONTRAST_HU)
    grey = (tissue - lung_hu) / contrast_hu
    return np.minimum(grey, 1 + np.float32(0.15) * (grey - 1)), [centre_hu, lung_hu, np.log(contrast_hu)]


def _columns(hu: np.ndarray) -> Columns:
    tissue = np.minimum(hu, np.float32(SOFT_TISSUE_HU))
    grey, levels = _relative(tissue, tissue[:2].mean(axis=(0, 1)), _quantiles(tissue[5:9].min(axis=0), 0.15)[0])
    yield from (*levels, hu[0].mean(axis=0), hu[1:3].std(axis=(0, 1)))
    for near in (hu[2:5], hu[5:9]):
        yield np.sqrt((near > CALCIUM_HU).mean(axis=(0, 1)))
        yield np.sqrt(((near > _FAT_RANGE_HU[0]) & (near < _FAT_RANGE_HU[1])).mean(axis=(0, 1)))
    yield from _shell_profile(grey)
    yield from _moments(grey)
    yield from _attachments(grey)
    yield from _outline(grey)
    yield from _edges(grey)


def _shell_profile(grey: np.ndarray) -> Columns:
    yield grey[0].mean(axis=0)
    for shell in (1, 2, 3, 4, 5, 7, 9):
        yield from _quantiles(grey[shell], 0.05, 0.35, 0.65, 0.88, 1)


def _moments(grey: np.ndarray) -> Columns:
    """Describe how lopsided, long or flat each layer is, and whether the layers agree."""
    previous = None
    for layer in (grey[1:3], grey[3:5], grey[5:7], grey[7:10]):
        values = layer.mean(axis=0)
        values -= values.mean(axis=0)
        dipole = values.T @ DIRECTIONS / len(values)
        tensor = (values.T @ _OUTER).reshape(-1, 3, 3) / len(values)
        pull = np.linalg.norm(dipole, axis=1) + 1e-6
        yield from (pull, np.abs(dipole[:, 0]), tensor[:, 0, 0], values.std(axis=0))
        yield from np.linalg.eigvalsh(tensor).T[[0, 2]]
        yield np.einsum("ni,nij,nj->n", dipole, tensor, dipole) / (pull**2 + 1e-4)
        if previous is not None:
            yield _correlation(values, previous)
        previous = values


def _attachments(grey: np.ndarray) -> Columns:
    """Describe the brightest paths outwards from the centre, which may bend.

    Narrow ones are vessels and broad ones wall.
    """
    reach = np.minimum(grey[1], 1)
    for shell in range(2, len(SHELLS)):
        reach = np.minimum(widen(reach), grey[shell])
        if shell in (4, 6, 8, 11):
            wall = without_narrow_peaks(reach, 2)
            vessels = reach - wall
            yield from _quantiles(reach, 0.8, 0.95, 1)
            yield np.minimum(reach, widen(reach, 2)[OPPOSITE]).max(axis=0)
            yield np.minimum(vessels, widen(vessels, 3)[OPPOSITE]).max(axis=0)
            yield from (wall.max(axis=0), wall.mean(axis=0), vessels.max(axis=0), np.sqrt(vessels.mean(axis=0)))


def _outline(grey: np.ndarray) -> Columns:
    """Describe where the rays leave the candidate at two grey levels, with and without those along vessels."""
    darkest = np.minimum.accumulate(grey[:10], axis=0)
    widths = np.diff(SHELLS[:11])[:, None, None]
    for level in (0.35, 0.65):
        share = np.clip((darkest[:-1] - level) / (darkest[:-1] - darkest[1:] + 1e-4), 0, 1)
        radius = SHELLS[0] + (share * widths[:-1]).sum(axis=0)
        body = without_narrow_peaks(radius, 1)
        chords = np.log(radius + radius[OPPOSITE])
        yield from _quantiles(chords, 0, 0.25, 0.5, 0.75, 1)
        yield from ((share[-1] > 0.99).mean(axis=0), (radius - body).mean(axis=0), np.log(body).std(axis=0))
        yield np.log((body + body[OPPOSITE]).max(axis=0)) - chords.min(axis=0)


def _edges(grey: np.ndarray) -> Columns:
    """Describe how steep the border is, how squarely it faces the centre, and whether the grey rises again."""
    falls = (grey[:7] - grey[1:8]) / np.diff(SHELLS[:8])[:, None, None]
    yield from _quantiles(falls.max(axis=0), 0.1, 0.3, 0.6, 0.9)
    for shell in (2, 3, 4, 5):
        across = (widen(grey[shell]) - grey[shell]) / SHELLS[shell]
        yield (falls[shell] / np.sqrt(falls[shell] ** 2 + 10 * across**2 + 0.01)).mean(axis=0)
    rebound = grey - np.minimum.accumulate(grey, axis=0)
    for near in (rebound[:4], rebound[4:7], rebound[7:]):
        yield from np.sqrt(_quantiles(near.max(axis=0), 0.5, 0.9))


def _context(hu: np.ndarray) -> Columns:
    """Describe the surroundings at fixed distances, which tell the hilum from the periphery."""
    for shell in np.minimum(hu, np.float32(SOFT_TISSUE_HU)):
        smooth = without_narrow_peaks(shell, 2)
        yield from (_quantiles(shell, 0.2)[0], (smooth > BORDER_HU).mean(axis=0))
        yield np.sqrt((shell - smooth).mean(axis=0))


def _quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    return np.sort(values.T, axis=1).T[np.rint(np.array(shares) * (len(values) - 1)).astype(int)]


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).mean(axis=0) / (first.std(axis=0) * second.std(axis=0) + 1e-4)
