"""Cutting a skeleton into smooth branches, and drawing their centre lines on a scan's voxels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lungseg.airways.result import Branch
from lungseg.airways.skeleton import Skeleton
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid

# A path from voxel to voxel is a tenth longer than the airway, until it is smoothed over so many points.
_SMOOTHING_POINTS = 1.5
_STEP_MM = 1.0  # The tree was traced on voxels of this size.


def branches_of(skeleton: Skeleton, grid: Grid) -> list[Branch]:
    """Return the branches without names, generation by generation."""
    children: list[list[int]] = [[] for _ in skeleton.parents]
    for number, parent in enumerate(skeleton.parents[1:].tolist(), 1):
        children[parent].append(number)
    values = np.column_stack([grid.to_lps(skeleton.points), skeleton.radii * grid.voxel_mm])
    branches: list[Branch] = []
    waiting: list[tuple[list[int], Branch | None]] = [([0], None)]
    for line, above in waiting:
        while len(children[line[-1]]) == 1:
            line += children[line[-1]]
        points = evenly_spaced(values[line], _SMOOTHING_POINTS)
        parent, generation = (above.number, above.generation + 1) if above else (None, 0)
        branches.append(Branch(len(branches), parent, generation, points[:, :3].copy(), points[:, 3].copy()))
        waiting += [([line[-1], child], branches[-1]) for child in children[line[-1]]]
    return branches


def branches_within(branches: Sequence[Branch], mask: BoxMask | None, grid: Grid) -> tuple[Branch, ...]:
    """Return the branches that lie mostly in a mask, as all those above them do, with new numbers."""
    if mask is None:
        return ()
    part, kept = grid.cropped(mask.box), dict[int, Branch]()
    for branch in (each for each in branches if each.parent is None or each.parent in kept):
        line = branch.centre_line_lps
        if branch.parent is None or np.mean(part.nearest(mask.voxels, line) & part.holds(line)) >= 0.5:
            parent = None if branch.parent is None else kept[branch.parent].number
            kept[branch.number] = replace(branch, number=len(kept), parent=parent)
    return tuple(kept.values())


def evenly_spaced(line: np.ndarray, smoothing_points: float, step_mm: float = _STEP_MM) -> np.ndarray:
    """Smooth a line but for its ends, and sample it evenly. Columns beyond the three coordinates are carried along."""
    reach = int(4 * smoothing_points)
    padded = np.pad(line, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    smooth = ndimage.gaussian_filter1d(padded, smoothing_points, axis=0, radius=reach)[reach:-reach]
    along = np.append(0, np.linalg.norm(np.diff(smooth[:, :3], axis=0), axis=1).cumsum())
    wanted = np.linspace(0, along[-1], max(round(along[-1] / step_mm), 1) + 1)
    return np.column_stack([np.interp(wanted, along, column) for column in smooth.T])


def draw_centre_lines(branches: Sequence[Branch], mask: BoxMask, grid: Grid) -> None:
    """Set voxels that share faces along each centre line, since an airway may be narrower than a slice is thick."""
    part = grid.cropped(mask.box)
    starts = np.vstack([each.centre_line_lps[:-1] for each in branches])
    stops = np.vstack([each.centre_line_lps[1:] for each in branches])
    shares = np.linspace(0, 1, int(np.ceil(1.6 * _STEP_MM / grid.spacing_mm.min())) + 1)[:, None, None]
    at = (part.to_indices(starts + shares * (stops - starts)) + 0.5).astype(int).clip(0, np.array(part.shape) - 1)
    for axes in range(4):
        mask.voxels[*np.where(np.arange(3) < axes, at[1:], at[:-1]).reshape(-1, 3).T] = True
