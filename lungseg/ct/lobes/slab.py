"""The part of a scan in which a fissure is sought: a slab that follows a surface.

A slab's arrays are indexed (row, column, layer). Layers are one millimetre of the mean lung apart.
"""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.ct.result import LUNG_KEYS, LungResult
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import clean_hu
from lungseg.imaging.interpolation import interpolate
from lungseg.imaging.resample import apply_matrices, averaging_matrix, resample

SAMPLES_A_NODE = 3  # They lie 1.5 mm apart, which still shows the small vessels.
_FINEST_MM = 1.1  # Finer voxels are averaged, so that the network sees all scans alike.


@dataclass(frozen=True, eq=False)
class LungBox:
    """The grey values and the mask of one lung's box, with voxels averaged where they are needlessly small."""

    hu: np.ndarray
    mask: np.ndarray
    grid: Grid

    @classmethod
    def of(cls, image: sitk.Image, lungs: LungResult, side: int, scale: float = 1.0) -> "LungBox":
        """``scale`` is the patient's size over an adult's."""
        lung = lungs.masks[LUNG_KEYS[side]]
        native = lungs.grid.cropped(lung.box)
        steps = np.maximum(scale * _FINEST_MM / native.spacing_mm, 1)
        counts = np.maximum((np.divide(native.shape, steps) + 1e-3).astype(int), 1)
        centres = [
            (size - 1) / 2 + (np.arange(count) - (count - 1) / 2) * step
            for size, count, step in zip(native.shape, counts, steps, strict=True)
        ]
        matrices = list(map(averaging_matrix, native.shape, centres, steps))
        hu = apply_matrices(sitk.GetArrayViewFromImage(image)[lung.box], matrices, clean_hu)
        mask = lung.voxels
        for axis, along in enumerate(centres):
            mask = mask.take(np.rint(along).astype(int), axis)
        origin = native.to_lps(np.array([along[0] for along in centres]))
        return cls(hu, mask, Grid(hu.shape, origin, native.spacing_mm * steps, native.axes_lps))


def sample_slab(lung: LungBox, plane: Grid, heights: np.ndarray, layers: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the HU in a slab around a surface, three samples to a node, and which of them lie in the lung."""
    rows, columns = ((np.arange(size * SAMPLES_A_NODE) - 1) / SAMPLES_A_NODE for size in heights.shape)
    floor = resample(heights[None], [np.zeros(1), rows, columns])[0] - (layers - 1) / 2
    nodes = np.stack(np.broadcast_arrays(floor, rows[:, None], columns), axis=-1)
    starts = lung.grid.to_indices(plane.to_lps(nodes)).astype(np.float32)
    step = np.diff(lung.grid.to_indices(plane.to_lps(np.array([[0, 0, 0], [1, 0, 0]]))), axis=0)[0]
    indices = [starts[..., axis, None] + (step[axis] * np.arange(layers)).astype(np.float32) for axis in range(3)]
    inside, flat = np.ones(indices[0].shape, bool), np.zeros(indices[0].shape, np.int32)
    for along, size in zip(indices, lung.mask.shape, strict=True):
        inside &= (along > -0.5) & (along < size - 0.5)
        flat *= size
        flat += (along + np.float32(0.5)).astype(np.int32)
    inside &= lung.mask.take(flat, mode="clip")
    hu = np.zeros(inside.shape, np.float32)
    hu[inside] = interpolate(lung.hu, np.array([along[inside] for along in indices]))
    return hu, inside
