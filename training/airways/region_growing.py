"""Leak-controlled region growing (Mori et al. 1996): the network's first teacher, and the benchmark's baseline."""

import numpy as np

from lungseg.imaging.masks import connected_to, dilate

_LEVELS_HU = range(-1000, -599, 10)
_MOST_STEP_VOXELS = 6000  # A gain of 6 ml in one step is a leak.
_LEAST_TREE_VOXELS = 15000  # The trachea alone holds about 15 ml.


def grow_region(hu: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Raise the threshold until the region that is joined to the seeds explodes, and return the one before."""
    start = np.zeros(hu.shape, bool)
    start[*seeds.T] = True
    region, size, is_filled = start, 0, False
    for level in _LEVELS_HU:
        grown = connected_to(hu < level, start)
        grown_size = int(np.count_nonzero(grown))
        # While the trachea itself is filling, large steps are no leak.
        if grown_size - size > (_MOST_STEP_VOXELS if is_filled else 10 * _MOST_STEP_VOXELS):
            break
        is_filled |= size > _LEAST_TREE_VOXELS and grown_size - size < _MOST_STEP_VOXELS / 2
        region, size = grown, grown_size
    return region


def out_to_wall(region: np.ndarray, hu: np.ndarray) -> np.ndarray:
    """Add the rim of partial volume that a low threshold leaves out."""
    return region | (dilate(region) & (hu < -500))
