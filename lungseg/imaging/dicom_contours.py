"""Filling the contours of an RT Structure Set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom

from lungseg.imaging.formats import check_size
from lungseg.imaging.grid import Grid
from lungseg.imaging.slabs import Plane, levels_of

_PIXEL_MM = 0.5  # Without a scan, contours are filled at least as finely as most scans are sampled.
_FLAT_MM = 0.1  # Writers round a contour's points by less.
# The last is not in the standard. Some planning systems give it to the contours between those that were drawn.
_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR", "INTERPOLATED_PLANAR")


class Contours:
    """The contours of a structure set, filled on the pixels of ``lattice`` where they are parallel to its slices.

    Attributes
    ----------
    stacks
        The planes, in one list for each direction.
    unclosed, slanted
        The numbers of the regions with points or open lines, and with contours that lie in no plane of the lattice.
    """

    def __init__(self, data: pydicom.Dataset, lattice: Grid | None, path: Path) -> None:
        grids = list(_grids(lattice))
        regions: dict[int, list[np.ndarray]] = defaultdict(list)
        self.unclosed: set[int] = set()
        self.slanted: set[int] = set()
        for region in data.get("ROIContourSequence") or ():
            number = int(region.ReferencedROINumber)
            for contour in region.get("ContourSequence") or ():
                points, kind = _points(contour), str(contour.get("ContourGeometricType") or _CLOSED[0]).upper()
                if len(points) and (kind in _CLOSED or (len(points) > 3 and np.array_equal(points[0], points[-1]))):
                    regions[number].append(points)
                elif len(points):
                    self.unclosed.add(number)
        stacks: dict[int, list[Plane]] = defaultdict(list)
        for number, contours in regions.items():
            turn = next((turn for turn, grid in enumerate(grids) if _are_parallel(contours, grid)), None)
            if turn is None:
                self.slanted.add(number)
            else:
                stacks[turn] += _planes(number, contours, grids[turn], path)
        self.stacks = list(stacks.values())


def _points(contour: pydicom.Dataset) -> np.ndarray:
    """Parse the stored text. That is faster than pydicom, and explicit VR gives a contour over 64 kB no type."""
    element = contour.get_item("ContourData")
    text = (element.value if element else None) or b""
    return np.array(text.strip(b" \0").split(b"\\") if text else (), float).reshape(-1, 3)


def _grids(lattice: Grid | None) -> Iterator[Grid]:
    """Yield the lattice with each of its axes as the first, and then an axial grid."""
    for turn in range(3):
        if lattice:
            spacing_mm, axes_lps = np.roll(lattice.spacing_mm, turn), np.roll(lattice.axes_lps, turn, axis=0)
            yield replace(lattice, spacing_mm=spacing_mm, axes_lps=axes_lps)
    yield Grid((1, 1, 1), np.zeros(3), np.array([1, _PIXEL_MM, _PIXEL_MM]), np.eye(3)[::-1])


def _are_parallel(contours: Sequence[np.ndarray], grid: Grid) -> bool:
    return all(np.ptp(points @ grid.axes_lps[0]) < _FLAT_MM for points in contours)


def _planes(number: int, contours: Sequence[np.ndarray], grid: Grid, path: Path) -> Iterator[Plane]:
    """Fill the contours of each plane together, so that one inside another is a hole. A repeated one counts once."""
    indices = [grid.to_indices(points) for points in {each.tobytes(): each for each in contours}.values()]
    depths_mm, levels = levels_of(
        [each[:, 0].mean() * grid.spacing_mm[0] for each in indices], grid.spacing_mm[1:].min()
    )
    outlines = defaultdict(list)
    for level, each in zip(levels.tolist(), indices, strict=True):
        outlines[level].append(each[:, 1:])
    for level, together in outlines.items():
        corner = np.floor(np.vstack(together).min(axis=0))
        pixels = _filled([outline - corner for outline in together], path)
        origin = grid.to_lps(np.array([depths_mm[level] / grid.spacing_mm[0], *corner]))
        yield Plane(number, pixels, replace(grid, shape=(1, *pixels.shape), origin_lps=origin))


def _filled(outlines: list[np.ndarray], path: Path) -> np.ndarray:
    """Return the pixels whose centres have an odd number of edges to their left. Points are rows and columns."""
    starts, ends = np.vstack(outlines), np.vstack([np.roll(each, 1, axis=0) for each in outlines])
    shape = (np.ceil(starts.max(axis=0)) + 2).astype(int).tolist()
    check_size(path, shape)
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((starts[:, 0] <= rows) != (ends[:, 0] <= rows))
    rise, run = (ends - starts)[edge].T
    crossings = np.zeros(shape, bool)
    np.logical_xor.at(
        crossings, (row, np.ceil(starts[edge, 1] + (row - starts[edge, 0]) / rise * run).astype(int)), True
    )
    return np.logical_xor.accumulate(crossings, axis=1)
