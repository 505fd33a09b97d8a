"""The shapes of lesions, as the depth below their surface. Offsets, radii and depths are in voxels."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from lungseg.imaging.grid import Box, bounding_box
from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.imaging.masks import fill_holes, largest_component, signed_distance
from lungseg.imaging.resample import blur, resample
from training.painting.noise import Random, one_of, random_direction, smooth_noise

Shapes = Sequence[np.ndarray]
"""Real lesions. Each is a cube of depths that reaches ``_SHAPE_RADII`` from its centre, in units of its radius."""

_SHAPE_RADII, _SHAPE_SIDE = 2.0, 40
_REAL_SHARE = 0.4  # The real shapes are few, so most tumours are generated.
_LEAST_NODULE_VOXELS, _LEAST_CANCER_VOXELS = 500, 150
"""Smaller outlines have too few voxels to be enlarged."""


def tumour_shapes(cubes: Path) -> list[np.ndarray]:
    """Return the shapes of the large solid nodules in a folder of cubes with 1 mm voxels."""
    solids = (
        (_read(path) > 0) & (_read(path.with_name(path.name.replace("_mask", "_ct"))) > SOLID_HU)
        for path in sorted(cubes.glob("*_mask.nii.gz"))
    )
    return _shapes(solids, _LEAST_NODULE_VOXELS)


def cancer_shapes(masses: Path) -> list[np.ndarray]:
    """Return the shape of each patient's largest lesion on PET."""
    return _shapes((_read(path) == 2 for path in sorted(masses.glob("*.nii.gz"))), _LEAST_CANCER_VOXELS)


def _read(path: Path) -> np.ndarray:
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def _shapes(masks: Iterator[np.ndarray], least_voxels: int) -> list[np.ndarray]:
    shapes = []
    for mask in (each for each in masks if np.count_nonzero(each) >= least_voxels):
        solid = fill_holes(largest_component(mask[bounding_box(mask, 30)]))
        radius = np.float32(np.cbrt(solid.sum() * 0.75 / np.pi))
        steps = np.linspace(-_SHAPE_RADII, _SHAPE_RADII, _SHAPE_SIDE) * radius
        depth = blur(-signed_distance(solid), 0.5) / radius
        shapes.append(resample(depth, [at + steps for at in np.argwhere(solid).mean(axis=0)]))
    return shapes


def box_around(shape: tuple[int, ...], centre: np.ndarray, radius: float) -> tuple[Box, np.ndarray]:
    """Return a box with room for a lump, and the offset (z, y, x) of each of its voxels from ``centre``."""
    middle = np.clip(centre, 0, np.array(shape) - 1).astype(int)
    reach = int(1.7 * radius) + 3
    box = tuple(slice(max(at - reach, 0), min(at + reach, side)) for at, side in zip(middle, shape, strict=True))
    return box, (np.moveaxis(np.mgrid[box], 0, -1) - centre).astype(np.float32)


def random_axes(rng: Random) -> np.ndarray:
    """Return a matrix that turns offsets and stretches them a little."""
    stretch = np.exp(rng.normal(0, 0.2, 3).clip(-0.35, 0.35))
    return (Rotation.from_quat(rng.normal(size=4)).as_matrix() * stretch).astype(np.float32)


def lengths(offsets: np.ndarray) -> np.ndarray:
    """Return the norms along the last axis, several times faster than ``np.linalg.norm``. None is zero."""
    return np.sqrt(np.einsum("...i,...i", offsets, offsets)) + np.float32(1e-6)


def lump(offsets: np.ndarray, radius: float, rng: Random, *, is_straggling: bool = False) -> np.ndarray:
    """Return a smooth, lobulated or ragged lump, or a bent chain of them that is up to three times as long as wide."""
    if is_straggling:
        along, bend = random_direction(rng), random_direction(rng) * rng.uniform(0, 0.6)
        steps = np.linspace(-1, 1, 4) * rng.uniform(0.45, 0.9)
        parts = [(step * along + (step**2 - 0.2) * bend, rng.uniform(0.35, 0.75)) for step in steps]
    else:
        parts = [(rng.normal(0, 0.38, 3), rng.uniform(0.35, 0.7)) for _ in range(rng.choice([0, 3]))]
        parts.append((np.zeros(3), rng.uniform(0.55, 0.85) if parts else 1))
    depth = np.max(
        [radius * size - lengths((offsets - np.float32(radius * at)) @ random_axes(rng)) for at, size in parts], 0
    )
    depth += radius * rng.uniform(0.02, 0.12) * smooth_noise(depth.shape, 6, rng)
    if rng.random() < 0.5:
        depth += rng.uniform(0.2, 1.1) * smooth_noise(depth.shape, 2, rng)
    return depth


def tumour_depth(offsets: np.ndarray, radius: float, shapes: Shapes, rng: Random) -> np.ndarray:
    """Return a lump, or a real lesion that is turned and enlarged."""
    if not shapes or rng.random() > _REAL_SHARE:
        return lump(offsets, radius, rng)
    size = 0.9 * radius
    places = (offsets @ random_axes(rng) / (_SHAPE_RADII * size) + 1) * ((_SHAPE_SIDE - 1) / 2)
    depth = size * (interpolated(one_of(shapes, rng)[None] + 1, places, "zeros")[0] - 1)
    return depth + rng.uniform(0, 0.6) * smooth_noise(depth.shape, 2, rng)


def interpolated(fields: np.ndarray, places: np.ndarray, beyond: str = "border") -> np.ndarray:
    """Return fields (field, z, y, x) at fractional indices (z, y, x, 3). PyTorch does this faster than SciPy."""
    grid = (places * (2 / np.maximum(np.array(fields.shape[1:], np.float32) - 1, 1)) - 1)[..., ::-1]
    source, grid = (torch.from_numpy(np.ascontiguousarray(each, np.float32))[None] for each in (fields, grid))
    return functional.grid_sample(source, grid, padding_mode=beyond, align_corners=True)[0].numpy()
