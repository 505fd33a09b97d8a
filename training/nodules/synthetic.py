"""Generated lesions, for what the real ones lack: masses, whole surroundings, thick slices and exact sizes."""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, special
from scipy.spatial.transform import Rotation

from lungseg.imaging.hounsfield import clean_hu
from lungseg.imaging.masks import dilate, erode, fill_holes, largest_component
from lungseg.imaging.resample import resample
from lungseg.nodules.crop import UprightScan
from training.nodules.data import Case, case_of

_REACH = 2.6
"""Of a scene, in radii of its lesion."""
_MOST_VOXELS_IN_RADIUS = 13


def ellipsoid_cases(count: int, rng: np.random.Generator) -> Iterator[Case]:
    """Ellipsoids in plain lung, some with vessels or a wall. A voxel is lesion if its centre is inside."""
    for index in range(count):
        pixel_mm = rng.choice([rng.uniform(0.5, 1.0), rng.uniform(0.5, 1.6)])
        spacing_mm = np.array([pixel_mm * rng.choice([1, rng.uniform(0.8, 2), rng.uniform(1, 5)]), pixel_mm, pixel_mm])
        radius_mm = max(pixel_mm * _log_uniform(rng, 2.2, 19), 0.9 * spacing_mm[0])
        points = _points(_axes(np.zeros(3), 2 * radius_mm + 6 * pixel_mm, spacing_mm, rng))
        stretch = rng.uniform(0.5, 1, 3) if rng.random() < 0.6 else np.ones(3)
        depth = _ellipsoid_depth(points, radius_mm * stretch / stretch.max(), rng)
        blur_mm = spacing_mm * rng.choice([0.01, 0.3, rng.uniform(0.3, 1.0)])
        blur_mm[0] = min(blur_mm[0], max(blur_mm[1], 0.35 * spacing_mm[0]))
        lung_hu = rng.uniform(-950, -760)
        hu = lung_hu + _inside(depth, blur_mm, spacing_mm) * (
            _texture(depth, lung_hu, blur_mm, spacing_mm, rng) - lung_hu
        )
        mask = depth > 0
        for _ in range(rng.choice([0, 0, 1, 2, 4])):
            vessel = _inside(_vessel_depth(points, radius_mm, pixel_mm, rng), blur_mm, spacing_mm)
            hu += vessel * (np.maximum(hu, rng.uniform(20, 120)) - hu)
        if rng.random() < 0.35:
            wall = _wall_depth(points, radius_mm, rng)
            hu += _inside(wall, blur_mm, spacing_mm) * (rng.uniform(0, 60) - hu)
            mask &= wall < 0
        hu += rng.normal(0, rng.choice([0, rng.uniform(5, 25), rng.uniform(5, 60)]), hu.shape)
        if mask.sum() > 8:
            yield _case(f"ellipsoid {index}", hu, mask, spacing_mm)


def painted_cases(
    patient: str, image: sitk.Image, lungs: sitk.Image, marked: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[Case]:
    """Lumpy lesions of 6 mm to 12 cm, painted into the lungs of a real scan; most of the large ones meet a wall."""
    scan = UprightScan.of(image)
    labels = UprightScan.of(lungs).voxels
    taken = np.argwhere(scan.upright(marked)[:, ::4, ::4]) * scan.spacing_mm * (1, 4, 4)
    coarse = labels[:, ::4, ::4] > 0
    places = [np.argwhere(each) * (1, 4, 4) for each in (coarse, coarse & ~erode(coarse, 2, (1, 2)))]
    for _ in range(count):
        radius_mm = _log_uniform(rng, *((3.5, 16) if rng.random() < 0.4 else (16, 58)))
        choice = places[int(rng.random() < 0.4)]
        place = choice[rng.integers(len(choice))]
        centre_mm = place * scan.spacing_mm
        if len(taken) and np.linalg.norm(taken - centre_mm, axis=1).min() < 1.4 * radius_mm + 3:
            continue
        spacing_mm = np.maximum(scan.spacing_mm, radius_mm / _MOST_VOXELS_IN_RADIUS)
        spacing_mm[0] = max(spacing_mm[0], min(rng.choice([0, 0, 3, 5, 8]), 0.45 * radius_mm))
        axes = _axes(centre_mm, _REACH * radius_mm + 5, spacing_mm, rng)
        hu, lung = _read(scan, labels, labels[tuple(place)], axes, spacing_mm)
        depth = _lumpy_depth(_points(axes) - centre_mm.astype(np.float32), radius_mm, rng)
        cover = _inside(depth, spacing_mm * rng.uniform(0.4, 0.8), spacing_mm)
        mask = fill_holes(largest_component((cover > 0.35) & (lung > 0.5)), by_slice=True)
        if radius_mm < 16 and rng.random() < 0.45:
            cover *= _haze(depth, spacing_mm, rng)
        tissue = _tissue(depth, radius_mm, spacing_mm, rng)
        paintable = dilate(lung > 0.3, 1) & (hu < tissue + 900 * (depth > 0.3 * radius_mm))
        if mask.sum() > 30:
            yield _case(patient, hu + cover * paintable * (tissue - hu), mask, spacing_mm)


def _haze(depth: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The share of tissue in a ground-glass lesion, which more often than not has a solid core."""
    haze = rng.uniform(0.14, 0.45) * np.exp(_noise(depth.shape, 16, rng.uniform(0, 0.35), rng))
    if rng.random() < 0.6:
        below = depth + depth.max() * (_noise(depth.shape, 12, 0.2, rng) - rng.uniform(0.35, 0.8))
        haze += _inside(below, spacing_mm * rng.uniform(0.5, 1.2), spacing_mm)
    return np.minimum(haze, 1)


def _tissue(depth: np.ndarray, radius_mm: float, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Grainy soft tissue, at times with a cavity or with pockets of air."""
    grain = ndimage.gaussian_filter(rng.normal(size=depth.shape).astype(np.float32), (0.3, 0.7, 0.7))
    tissue, kind = rng.uniform(0, 70) + grain * rng.uniform(20, 90) / spacing_mm[1], rng.random()
    if kind < 0.08:
        tissue -= 950 * _inside(depth - rng.uniform(0.3, 0.6) * radius_mm, spacing_mm / 2, spacing_mm)
    elif kind < 0.25:
        tissue -= 900 * np.clip(_noise(depth.shape, 22, 3, rng) - rng.uniform(2.5, 4), 0, 1)
    return tissue


def _noise(shape: tuple[int, ...], knots: int, spread: float, rng: np.random.Generator) -> np.ndarray:
    values = rng.normal(0, spread, (knots,) * 3)
    return resample(values, [np.linspace(0, knots - 1, side) for side in shape], (1.0,) * 3)


def _case(patient: str, hu: np.ndarray, mask: np.ndarray, spacing_mm: np.ndarray) -> Case:
    image = sitk.GetImageFromArray(np.rint(hu).astype(np.int16))
    image.SetSpacing(spacing_mm[::-1].tolist())
    return case_of("generated", patient, image, mask, {})


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _axes(centre_mm: np.ndarray, reach_mm: float, spacing_mm: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    counts = np.ceil(reach_mm / spacing_mm)
    shifts = rng.uniform(-0.5, 0.5, 3) * (rng.random() < 0.8)
    return [centre_mm[i] + (np.arange(-counts[i], counts[i] + 1) + shifts[i]) * spacing_mm[i] for i in range(3)]


def _points(axes: list[np.ndarray]) -> np.ndarray:
    return np.stack(np.meshgrid(*(axis.astype(np.float32) for axis in axes), indexing="ij"), axis=-1)


def _read(
    scan: UprightScan, labels: np.ndarray, side: int, axes: list[np.ndarray], spacing_mm: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The grey values at these positions, and the share of one lung. Fine scenes keep the scan's own pixels."""
    ends = np.array([axis[[0, -1]] for axis in axes])
    box = scan.box_around(ends.mean(axis=1), np.ptp(ends, axis=1) / 2)
    strides = np.maximum(1, (spacing_mm / scan.spacing_mm / 1.5).astype(int))
    sparse = tuple(slice(axis.start, axis.stop, step) for axis, step in zip(box, strides, strict=True))
    steps_mm = scan.spacing_mm * strides
    centres = [(axis - start) / step for axis, start, step in zip(axes, scan.corner_mm(box), steps_mm, strict=True)]
    centres = [each - each[0] % 1 for each in centres]
    widths = spacing_mm / steps_mm
    return resample(clean_hu(scan.voxels[sparse]), centres, widths), resample(labels[sparse] == side, centres, widths)


def _norm(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors)) + np.float32(1e-6)


def _direction(rng: np.random.Generator) -> np.ndarray:
    vector = rng.normal(size=3)
    return (vector / np.linalg.norm(vector)).astype(np.float32)


def _ellipsoid_depth(points: np.ndarray, radii_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """About the distance below the surface, in mm."""
    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix() if rng.random() < 0.7 else np.eye(3)
    level = _norm(points @ (turn / radii_mm).astype(np.float32))
    return (1 - level) * np.clip(_norm(points) / level, radii_mm.min(), radii_mm.max()).astype(np.float32)


def _lumpy_depth(points: np.ndarray, radius_mm: float, rng: np.random.Generator) -> np.ndarray:
    """One ellipsoid or several that overlap, with a rough surface."""
    lobes = rng.choice([0, 0, 1, 2, 3])
    depth = _ellipsoid_depth(points, radius_mm * rng.uniform(0.6, 1.1, 3) * (0.85 if lobes else 1), rng)
    for _ in range(lobes):
        shift = _direction(rng) * np.float32(rng.uniform(0.4, 0.75) * radius_mm)
        depth = np.maximum(depth, _ellipsoid_depth(points - shift, radius_mm * rng.uniform(0.35, 0.75, 3), rng))
    for knots, height in ((7, 0.2), (14, 0.13), (28, 0.08)):
        depth += _noise(depth.shape, knots, rng.uniform(0, height) * radius_mm, rng)
    return depth


def _vessel_depth(points: np.ndarray, radius_mm: float, pixel_mm: float, rng: np.random.Generator) -> np.ndarray:
    along, offsets = _direction(rng), points - _direction(rng) * np.float32(rng.uniform(0, 1.6) * radius_mm)
    width_mm = rng.uniform(0.5 * pixel_mm, max(0.7 * pixel_mm, min(0.42 * radius_mm, 3.5)))
    return width_mm - _norm(offsets - (offsets @ along)[..., None] * along)


def _wall_depth(points: np.ndarray, radius_mm: float, rng: np.random.Generator) -> np.ndarray:
    curve_mm = max(radius_mm * _log_uniform(rng, 3, 60), 20.0)
    outward = _direction(rng) if rng.random() < 0.6 else np.eye(3, dtype=np.float32)[rng.integers(3)]
    return _norm(points + outward * np.float32(curve_mm - rng.uniform(0.1, 1.1) * radius_mm)) - curve_mm


def _texture(
    depth: np.ndarray, lung_hu: float, blur_mm: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator
) -> np.ndarray | float:
    solid_hu, glass_hu, kind = rng.uniform(-80, 100), lung_hu + rng.uniform(130, 420), rng.random()
    if kind < 0.5:
        return solid_hu if kind > 0.04 else rng.uniform(200, 900)
    if kind < 0.68:
        return glass_hu
    core = _inside(depth - rng.uniform(0.25, 0.8) * depth.max(), blur_mm, spacing_mm)
    return glass_hu + core * (solid_hu - glass_hu)


def _inside(depth: np.ndarray, blur_mm: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """The share of each voxel below a surface, for a scanner that blurs by ``blur_mm`` along each axis."""
    result = (depth > 0).astype(np.float32)
    near = np.abs(depth) < 3 * blur_mm.max()
    gradients = np.stack([each[near] for each in np.gradient(depth, *spacing_mm.tolist())], axis=-1)
    result[near] = special.ndtr(depth[near] * _norm(gradients) / _norm(gradients * blur_mm))
    return result
