"""Margins in true millimetres. They count from a mask's surface, and not from the centres of its voxels."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Box, Grid, widened, within
from lungseg.imaging.mask_geometry import around, on_box, surface_lps
from lungseg.imaging.masks import components, dilate

Barrier = Callable[[Box], np.ndarray]
"""Gives the voxels within a box of the grid at which a margin stops."""
WIDEST_MM = 50.0  # A wider margin is a typing error.
# Half of the thinnest rib, so that no line of sight steps over one.
_SIGHT_STEP_MM = 1.5


@dataclass(frozen=True)
class Margins:
    """None means that there is no such target."""

    ctv_mm: float | None = None
    ptv_mm: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= WIDEST_MM):
                raise InputError(f"The {name[:3].upper()} margin must be from 0 to {WIDEST_MM:g} mm, and is {value}.")
            object.__setattr__(self, name, None if value is None else float(value))


def expanded(mask: BoxMask, grid: Grid, margin_mm: float, barrier: Barrier | None = None) -> BoxMask:
    """Return a mask with every voxel whose centre lies within the margin of its surface.

    The margin neither enters a ``barrier`` nor goes on behind it.
    """
    if not margin_mm:
        return mask.tight()
    labels = components(mask.voxels)[0]
    pieces = [BoxMask(labels[box] == n, within(mask.box, box)) for n, box in enumerate(ndimage.find_objects(labels), 1)]
    # Each piece has a box of its own, unless all of those together are larger than the one around the whole.
    sizes = [np.prod(grid.cropped(around(each.box, grid, margin_mm)).shape) for each in (mask, *pieces)]
    pieces = pieces if sum(sizes[1:]) < sizes[0] else [mask]
    return BoxMask.union([_expanded(each, grid, margin_mm, barrier) for each in pieces]).tight()


def gap_mm(mask: BoxMask, other: BoxMask, grid: Grid) -> float:
    """Return the distance between the surfaces of two masks, which is 0 if they touch."""
    near = on_box([mask], widened(mask.box, 1, grid.shape))
    if np.logical_and(*BoxMask(dilate(near.voxels), near.box).overlap(other)).any():
        return 0.0
    first, second = surface_lps(mask, grid), KDTree(surface_lps(other, grid))
    bound_mm = second.query(first[:: len(first) // 200 + 1])[0].min()
    return float(min(bound_mm, second.query(first, distance_upper_bound=bound_mm)[0].min()))


def _expanded(mask: BoxMask, grid: Grid, margin_mm: float, barrier: Barrier | None) -> BoxMask:
    own = on_box([mask], around(mask.box, grid, margin_mm))
    nearest = ndimage.distance_transform_edt(~own.voxels, grid.spacing_mm, False, True)
    indices: tuple[np.ndarray, ...] = np.indices(own.voxels.shape, np.int32, sparse=True)
    axes = zip(nearest, indices, grid.spacing_mm.tolist(), strict=True)
    squares = sum(((there - here).astype(np.float32) * step_mm) ** 2 for there, here, step_mm in axes)
    grown = np.asarray(squares <= margin_mm**2)
    # The surface lies less than a voxel beyond the centres, so only this band has to be measured against it.
    band = np.nonzero(~grown & (squares <= (margin_mm + grid.voxel_mm) ** 2))
    points = grid.cropped(own.box).to_lps(np.column_stack(band))
    surface = KDTree(surface_lps(mask, grid))
    grown[band] = np.isfinite(surface.query(points, distance_upper_bound=margin_mm + 1e-3)[0])
    if barrier is not None and (blocked := barrier(own.box) & grown & ~own.voxels).any():
        shell = np.array(np.nonzero(grown & ~own.voxels), np.int32)
        way, is_hidden = (nearest[:, *shell] - shell).astype(np.float32), np.zeros(shell.shape[1], bool)
        for share in np.arange(0, 1, _SIGHT_STEP_MM / max(margin_mm, _SIGHT_STEP_MM), dtype=np.float32):
            is_hidden |= blocked[*(shell + np.rint(share * way).astype(np.int32))]
        grown[*shell[:, is_hidden]] = False
    return BoxMask(grown, own.box)
