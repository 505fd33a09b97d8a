"""The one resampler. Averaging, interpolation and Gaussian smoothing are each a matrix along every axis."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from lungseg.threads import in_slabs, side_by_side

_BLOCK_ROWS = 16  # Blocks of this size skip most of a matrix's zeros, and still multiply quickly.
_SLAB_VOXELS = 2**18  # A slab of this size stays in the processor's cache.
_THREADED_VOXELS = 2**20  # Less work is not worth a thread.
_as_float32 = partial(np.asarray, dtype=np.float32)


def averaging_matrix(size: int, centres: np.ndarray, widths: np.ndarray | float = 1.0) -> np.ndarray:
    """Return rows that average ``widths`` voxels around fractional indices. A width up to 1 interpolates linearly."""
    reach = (np.maximum(widths, 1.0) + 1) / 2
    overlap = np.clip(reach - np.abs(np.arange(size)[:, None] - np.clip(centres, 0, size - 1)), 0, 1)
    return (overlap / overlap.sum(axis=0)).T.astype(np.float32)


def gaussian_matrix(size: int, sigma: float, rows: slice = slice(None)) -> np.ndarray:
    offsets = (np.arange(size)[rows, None] - np.arange(size)) / sigma
    weights = np.exp(-0.5 * offsets**2) * (np.abs(offsets) <= 3.5)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


class _Banded:
    """A matrix that is multiplied block by block, so that its zeros cost nothing."""

    def __init__(self, matrix: np.ndarray, block_rows: int | None = None) -> None:
        self.rows, is_used = len(matrix), matrix != 0
        firsts, stops = is_used.argmax(axis=1).tolist(), (matrix.shape[1] - is_used[:, ::-1].argmax(axis=1)).tolist()
        first, stop = min(firsts), max(stops)
        if block_rows is None:
            shrinks = stop - first > 2 * self.rows
            block_rows = self.rows if stop - first <= 2 * _BLOCK_ROWS else _BLOCK_ROWS // (1 + shrinks)
        self.used, self.blocks = slice(first, stop), []
        for start in range(0, self.rows, block_rows):
            rows = slice(start, start + block_rows)
            low, high = min(firsts[rows]), max(stops[rows])
            self.blocks.append((rows, slice(low - first, high - first), matrix[rows, low:high].astype(np.float32)))

    def along_rows(self, values: np.ndarray) -> np.ndarray:
        """Apply it along the last axis but one."""
        result = np.empty((*values.shape[:-2], self.rows, values.shape[-1]), np.float32)
        for rows, columns, block in self.blocks:
            np.matmul(block, values[..., columns, :], out=result[..., rows, :])
        return result

    def along_columns(self, values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Apply it along the last axis."""
        result = np.empty((*values.shape[:-1], self.rows), np.float32) if out is None else out
        values, flat = values.reshape(-1, values.shape[-1]), result.reshape(-1, self.rows)
        for rows, columns, block in self.blocks:
            np.matmul(values[:, columns], block.T, out=flat[:, rows])
        return result


def apply_matrices(
    array: np.ndarray, matrices: Sequence[np.ndarray], prepare: Callable[[np.ndarray], np.ndarray] = _as_float32
) -> np.ndarray:
    """Apply one matrix along each axis of a 3D array. ``prepare`` turns a few slices at a time into float32."""
    return _apply(array, [_Banded(matrix) for matrix in matrices], prepare)


def _apply(array: np.ndarray, matrices: Sequence[_Banded], prepare: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    along_z, along_y, along_x = matrices
    array = array[along_z.used, along_y.used, along_x.used]
    layers = np.empty((len(array), along_y.rows, along_x.rows), np.float32)
    result = np.empty((along_z.rows, along_y.rows * along_x.rows), np.float32)

    def in_plane(some: slice) -> None:
        along_x.along_columns(along_y.along_rows(prepare(array[some])), layers[some])

    def across(part: tuple[slice, slice, np.ndarray]) -> None:
        rows, columns, block = part
        np.matmul(block, layers.reshape(len(layers), -1)[columns], out=result[rows])

    in_slabs(in_plane, array, _SLAB_VOXELS)
    side_by_side(across, along_z.blocks, threaded=result.size >= _THREADED_VOXELS)
    return result.reshape(-1, *layers.shape[1:])


def interpolated_mask(
    coarse: np.ndarray, positions: Sequence[np.ndarray], decide: Callable[[np.ndarray, slice], np.ndarray]
) -> np.ndarray:
    """Interpolate linearly at fractional indices along each axis, and return a mask made from the values.

    ``decide`` gets the values of a few slices and their place, and returns their mask. No more values are ever held.
    """
    mask = np.empty([len(each) for each in positions], bool)
    z, y, x = map(averaging_matrix, coarse.shape, positions)
    along_z, along_y, along_x = _Banded(z, max(1, 2 * _SLAB_VOXELS // mask[0].size)), _Banded(y), _Banded(x, 64)
    coarse = np.ascontiguousarray(coarse[along_z.used, along_y.used, along_x.used], np.float32)

    def fill(part: tuple[slice, slice, np.ndarray]) -> None:
        slices, near, block = part
        layers = (block @ coarse.reshape(len(coarse), -1)[near]).reshape(-1, *coarse.shape[1:])
        mask[slices] = decide(along_y.along_rows(along_x.along_columns(layers)), slices)

    side_by_side(fill, along_z.blocks, threaded=mask.size >= _THREADED_VOXELS)
    return mask


def resample(
    array: np.ndarray, centres: Sequence | np.ndarray, widths: Sequence | np.ndarray = (1.0, 1.0, 1.0)
) -> np.ndarray:
    """Average over boxes around fractional indices along each axis. Beyond the edge, the edge value holds."""
    return apply_matrices(array, list(map(averaging_matrix, array.shape, centres, widths)))


def blur(array: np.ndarray, sigma: float, slices: slice | None = None) -> np.ndarray:
    """Smooth a 3D array with a Gaussian of ``sigma`` voxels, and return all of it or only some slices."""
    along_z, along_y, along_x = (_banded_gaussian(size, sigma) for size in array.shape)
    if slices is None:
        return _apply(array, [along_z, along_y, along_x], _as_float32)
    along_z = _Banded(gaussian_matrix(len(array), sigma, slices), _BLOCK_ROWS // 2)
    result = along_z.along_rows(array.reshape(len(array), -1)[along_z.used]).reshape(-1, *array.shape[1:])
    in_slabs(lambda some: along_x.along_columns(along_y.along_rows(result[some]), result[some]), result, _SLAB_VOXELS)
    return result


@lru_cache(maxsize=128)
def _banded_gaussian(size: int, sigma: float) -> _Banded:
    return _Banded(gaussian_matrix(size, sigma))


def halve(array: np.ndarray) -> np.ndarray:
    """Average blocks of 2x2x2 voxels, of floats or of 0 and 1. An odd side repeats its last layer."""
    result = np.empty([-(-size // 2) for size in array.shape], np.result_type(array, np.float32))

    def fill(some: slice) -> None:
        slab = array[2 * some.start : 2 * some.stop]
        if any(size % 2 for size in slab.shape):
            slab = np.pad(slab, [(0, size % 2) for size in slab.shape], mode="edge")
        slab = slab[0::2] + slab[1::2]
        slab = slab[:, 0::2] + slab[:, 1::2]
        np.divide(slab[:, :, 0::2] + slab[:, :, 1::2], np.float32(8), out=result[some])

    in_slabs(fill, result, _SLAB_VOXELS // 4)
    return result
