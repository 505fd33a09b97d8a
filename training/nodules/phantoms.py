"""Ellipsoids in plain lung, which teach exact sizes. Lengths are in millimetres."""

from collections.abc import Iterator

import numpy as np
from scipy import special
from scipy.spatial.transform import Rotation

from training.nodules.data import Case, generated_case
from training.painting.noise import log_uniform, random_direction
from training.painting.shapes import lengths


def ellipsoid_cases(count: int, rng: np.random.Generator, is_painted: bool = True) -> Iterator[Case]:
    """Yield ellipsoids in plain lung, some with vessels or a wall. A voxel is lesion if its centre is inside.

    Without ``is_painted``, the scan shows only the surroundings.
    """
    for index in range(count):
        pixel_mm = rng.choice([rng.uniform(0.5, 1.0), rng.uniform(0.5, 1.6)])
        spacing_mm = np.array([pixel_mm * rng.choice([1, rng.uniform(0.8, 2), rng.uniform(1, 5)]), pixel_mm, pixel_mm])
        radius_mm = max(pixel_mm * log_uniform(rng, 2.2, 17), 0.9 * spacing_mm[0])
        points = _points(2 * radius_mm + 6 * pixel_mm, spacing_mm, rng)
        stretch = rng.uniform(0.5, 1, 3) if rng.random() < 0.6 else np.ones(3)
        depth = _ellipsoid_depth(points, radius_mm * stretch / stretch.max(), rng)
        blur_mm = spacing_mm * rng.choice([0.01, 0.3, rng.uniform(0.3, 1.0)])
        blur_mm[0] = min(blur_mm[0], max(blur_mm[1], 0.35 * spacing_mm[0]))
        lung_hu = rng.uniform(-950, -760)
        grey_hu, texture = _texture(depth, lung_hu, blur_mm, spacing_mm, rng)
        hu = lung_hu + _share_inside(depth, blur_mm, spacing_mm) * (grey_hu - lung_hu) * is_painted
        mask = depth > 0
        for _ in range(rng.choice([0, 0, 1, 2, 4])):
            vessel = _share_inside(_vessel_depth(points, radius_mm, pixel_mm, rng), blur_mm, spacing_mm)
            hu += vessel * (np.maximum(hu, rng.uniform(20, 120)) - hu)
        if rng.random() < (0.35 if is_painted else 0.6):
            wall = _wall_depth(points, radius_mm, rng)
            hu += _share_inside(wall, blur_mm, spacing_mm) * (rng.uniform(0, 60) - hu)
            mask &= wall < 0
        hu += rng.normal(0, rng.choice([0, rng.uniform(5, 25), rng.uniform(5, 60)]), hu.shape)
        if radius_mm > 10 * pixel_mm and rng.random() < 0.5:  # A view of a mass has coarser cells than its scan.
            spacing_mm *= log_uniform(rng, 1, 4)
        if mask.sum() > 8:
            yield generated_case(f"ellipsoid {index}", hu, mask, spacing_mm, {"texture": str(texture)})


def _points(reach_mm: float, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    counts, shifts = np.ceil(reach_mm / spacing_mm).astype(int), rng.uniform(-0.5, 0.5, 3) * (rng.random() < 0.8)
    return ((np.moveaxis(np.indices(2 * counts + 1), 0, -1) - counts + shifts) * spacing_mm).astype(np.float32)


def _ellipsoid_depth(points: np.ndarray, radii_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return about the distance below the surface."""
    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix() if rng.random() < 0.7 else np.eye(3)
    level = lengths(points @ (turn / radii_mm).astype(np.float32))
    return (1 - level) * np.clip(lengths(points) / level, radii_mm.min(), radii_mm.max()).astype(np.float32)


def _vessel_depth(points: np.ndarray, radius_mm: float, pixel_mm: float, rng: np.random.Generator) -> np.ndarray:
    along, offsets = random_direction(rng), points - random_direction(rng) * np.float32(rng.uniform(0, 1.6) * radius_mm)
    width_mm = rng.uniform(0.5 * pixel_mm, max(0.7 * pixel_mm, min(0.42 * radius_mm, 3.5)))
    return width_mm - lengths(offsets - (offsets @ along)[..., None] * along)


def _wall_depth(points: np.ndarray, radius_mm: float, rng: np.random.Generator) -> np.ndarray:
    curve_mm = max(radius_mm * log_uniform(rng, 3, 60), 20.0)
    outward = random_direction(rng) if rng.random() < 0.6 else np.eye(3, dtype=np.float32)[rng.integers(3)]
    return lengths(points + outward * np.float32(curve_mm - rng.uniform(0.1, 1.1) * radius_mm)) - curve_mm


def _texture(
    depth: np.ndarray, lung_hu: float, blur_mm: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray | float, int]:
    """Return the grey values, and the texture as readers would rate it: 1 ground glass, 3 part-solid, 5 solid."""
    solid_hu, glass_hu, kind = rng.uniform(-80, 100), lung_hu + rng.uniform(130, 420), rng.random()
    if kind < 0.4:
        return solid_hu if kind > 0.04 else rng.uniform(200, 900), 5
    if 0.48 < kind < 0.66:
        return glass_hu, 1
    core = _share_inside(depth - rng.uniform(0.25, 0.88) * depth.max(), blur_mm, spacing_mm)
    return (glass_hu + core * (solid_hu - glass_hu), 3) if kind > 0.48 else (solid_hu + core * (-980 - solid_hu), 5)


def _share_inside(depth: np.ndarray, blur_mm: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Return the share of each voxel below a surface, for a scanner that blurs by ``blur_mm`` along each axis."""
    result = (depth > 0).astype(np.float32)
    near = np.abs(depth) < 3 * blur_mm.max()
    gradients = np.stack([each[near] for each in np.gradient(depth, *spacing_mm.tolist())], axis=-1)
    result[near] = special.ndtr(depth[near] * lengths(gradients) / lengths(gradients * blur_mm))
    return result
