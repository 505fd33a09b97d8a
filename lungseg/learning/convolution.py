"""3x3x3 convolution by Winograd's minimal filtering, F(4x4, 3x3) along z and y, which needs a quarter of the products.

Volumes are float32 and indexed (z, y, x, channel). See Lavin and Gray, "Fast Algorithms for Convolutional Neural
Networks", 2016.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

TILE = 4
"""How many slices ``convolve_slab`` gives at a time."""
_SPAN = TILE + 2
_TO_TILES = np.array(
    [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0], [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0],
     [0, 4, 0, -5, 0, 1]], np.float32,
)  # fmt: skip
_FROM_TILES = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32)
_TO_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], np.float32) / 24


def transformed_kernel(matrix: np.ndarray) -> np.ndarray:
    """Prepare a matrix, which has a row for each tap (z, y, x) and input channel, for ``convolve_slab``."""
    kernel = np.kron(_TO_KERNEL, _TO_KERNEL) @ matrix.reshape(9, -1)
    return kernel.reshape(_SPAN, _SPAN, -1, matrix.shape[1])


def convolve_slab(volume: np.ndarray, kernel: np.ndarray, start: int) -> np.ndarray:
    """Return up to ``TILE`` slices of the convolution, from slice ``start`` on. Zeros lie beyond the volume's edge."""
    slices, rows, columns, channels = volume.shape
    tiles, below = -(-rows // TILE), int(start == 0)
    source = volume[start - 1 + below : start + TILE + 1]
    padded = np.zeros((_SPAN, TILE * tiles + 2, columns + 2, channels), np.float32)
    padded[below : below + len(source), 1 : rows + 1, 1:-1] = source

    along_z = (_TO_TILES @ padded.reshape(_SPAN, -1)).reshape(*padded.shape[:2], -1)
    by_z, by_y, by_value = along_z.strides
    along_y = _TO_TILES @ as_strided(
        along_z, (_SPAN, tiles, _SPAN, along_z.shape[2]), (by_z, TILE * by_y, by_y, by_value)
    )
    by_z, by_tile, by_y, _ = along_y.strides
    windows = as_strided(
        along_y, (_SPAN, _SPAN, tiles, columns, 3 * channels), (by_z, by_y, by_tile, channels * by_value, by_value)
    )
    products = windows.reshape(_SPAN, _SPAN, -1, 3 * channels) @ kernel
    back_along_z = (_FROM_TILES @ products.reshape(_SPAN, -1)).reshape(TILE, _SPAN, tiles, -1)
    result = (_FROM_TILES @ back_along_z.swapaxes(1, 2)).reshape(TILE, TILE * tiles, columns, -1)
    return result[: slices - start, :rows]
