"""Lesions put into real scans, for what the patches lack: masses, cavities, part-solid nodules and surroundings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lungseg.imaging.hounsfield import LUNG_HU
from lungseg.imaging.masks import dilate, fill_holes, largest_component
from lungseg.imaging.resample import blur
from training.detection.donors import Donor
from training.nodules.data import Case
from training.nodules.hosts import Host
from training.nodules.synthetic import (
    ellipsoid_depth,
    generated_case,
    log_uniform,
    lumpy_depth,
    random_direction,
    scene_axes,
    scene_points,
    share_inside,
    smooth_noise,
)

LEAST_REACH_MM = 22.0
REACH = 2.7
"""Of a scene, in radii of its lesion."""
_MOST_VOXELS_IN_RADIUS = 12
_LARGEST_NODULE_RADIUS_MM = 15.0
_LEAST_SHAPE_RADIUS_MM = 6.0


@dataclass
class _Canvas:
    """A part of a scan. ``points`` are positions in mm from the middle of the lesion."""

    hu: np.ndarray
    lung: np.ndarray
    points: np.ndarray
    spacing_mm: np.ndarray
    rng: np.random.Generator

    def noise(self, knots: int, spread: float = 1.0) -> np.ndarray:
        return smooth_noise(self.hu.shape, knots, spread, self.rng)

    def cover(self, depth_mm: np.ndarray) -> np.ndarray:
        return share_inside(depth_mm, self.spacing_mm * self.rng.uniform(0.35, 0.8), self.spacing_mm)

    def paint(self, cover: np.ndarray, grey_hu: np.ndarray, taken: np.ndarray) -> None:
        """Replace air in proportion, so that the pleura leaves no seam, and then the tissue that is ``taken``."""
        wall_hu = 40 - (self.rng.random() < 0.4) * self.rng.uniform(0, 170)
        air = np.maximum((wall_hu - self.hu) / (wall_hu - LUNG_HU), 0) * (self.hu < -110) * dilate(self.lung > 0.2)
        filled = self.hu + air * (grey_hu - LUNG_HU)
        replaced = blur(taken, 0.6) * min(self.rng.uniform(0.6, 1.5), 1)
        self.hu += cover * (filled + replaced * (grey_hu - filled) - self.hu)


def painted_cases(
    host: Host, donors: Sequence[Donor], count: int, rng: np.random.Generator, mass_share: float = 0.62
) -> Iterator[Case]:
    """Yield lesions of 7 mm to 12 cm. Most large ones meet a wall or the hilum, and some invade it."""
    shapes = [donor for donor in donors if donor.radius_mm > _LEAST_SHAPE_RADIUS_MM]
    for _ in range(count):
        is_mass = rng.random() < mass_share
        radius_mm = log_uniform(rng, *((13, 55) if is_mass else (3.5, 18)))
        place = str(rng.choice(["lung", "border", "hilum"], p=[0.3, 0.3, 0.4] if is_mass else [0.65, 0.2, 0.15]))
        foot_mm, inside_mm = host.place_mm(place, rng), host.places_mm["lung"][::7]
        wanted_mm = radius_mm * rng.uniform(0, 0.7) * (place != "lung")
        misfit = np.abs(np.linalg.norm(inside_mm - foot_mm, axis=1) - wanted_mm) + rng.random(len(inside_mm))
        centre_mm = inside_mm[misfit.argmin()]
        if host.clearance_mm(centre_mm) < 1.4 * radius_mm + 3:
            continue
        spacing_mm = np.maximum(host.scan.spacing_mm, radius_mm / _MOST_VOXELS_IN_RADIUS)
        spacing_mm[0] = max(spacing_mm[0], min(rng.choice([0, 0, 2.5, 3, 5, 8]), 0.4 * radius_mm))
        axes = scene_axes(centre_mm, max(REACH * radius_mm, LEAST_REACH_MM), spacing_mm, rng)
        hu, lung = host.cut(axes, spacing_mm, host.lungs.voxels[host.scan.index_of(centre_mm)])
        canvas = _Canvas(hu, lung, scene_points(axes) - centre_mm.astype(np.float32), spacing_mm, rng)
        mask, texture = _paint_lesion(canvas, radius_mm, shapes)
        if mask.sum() > 30:
            yield generated_case(host.file.patient, canvas.hu, mask, spacing_mm, {"texture": str(texture)})


def blended_cases(host: Host, donors: Sequence[Donor], count: int, rng: np.random.Generator) -> Iterator[Case]:
    """Yield real nodules on their own voxels, added to the scan. Some are enlarged, or thinned to ground glass."""
    for donor in (donors[index] for index in rng.integers(len(donors), size=count)):
        scale = log_uniform(rng, 0.85, 1.2) if rng.random() < 0.8 else rng.uniform(1.2, 2.2)
        spacing_mm, radius_mm = donor.spacing_zyx * scale, donor.radius_mm * scale
        centre_mm = host.place_mm(str(rng.choice(["lung", "border", "vessel"], p=[0.6, 0.25, 0.15])), rng)
        centre_mm += random_direction(rng) * radius_mm * rng.uniform(0.3, 1.1)
        if host.clearance_mm(centre_mm) < 2 * radius_mm + 8:
            continue
        halves = np.ceil(max(REACH * radius_mm, LEAST_REACH_MM) / spacing_mm - np.array(donor.mask.shape) / 2)
        margins = [(max(int(half), 0),) * 2 for half in halves]
        flips = tuple(np.flatnonzero(rng.random(3) < 0.5).tolist())
        tissue, mask = (np.flip(np.pad(each, margins), flips) for each in (donor.tissue, donor.mask))
        middle = np.argwhere(mask).mean(axis=0)
        axes = [centre_mm[axis] + (np.arange(mask.shape[axis]) - middle[axis]) * spacing_mm[axis] for axis in range(3)]
        hu, lung = host.cut(axes, spacing_mm)
        if lung[mask].mean() < 0.6 or hu[mask].mean() > -480:
            continue
        if radius_mm > 3 and rng.random() < 0.15:
            tissue = tissue * rng.uniform(0.2, 0.6)
        lung_hu = min(np.percentile(hu[::2, ::2, ::2], 20), -600)
        hu = np.minimum(hu - lung_hu * tissue, np.maximum(np.maximum(hu, lung_hu * (1 - tissue)), 20))
        yield generated_case(host.file.patient, hu, largest_component(mask & dilate(lung > 0.5, 1, (1, 2))), spacing_mm)


def _paint_lesion(canvas: _Canvas, radius_mm: float, shapes: Sequence[Donor]) -> tuple[np.ndarray, int]:
    """Return the outline, and the texture as LIDC's readers would rate it: 1 ground glass, 3 part-solid, 5 solid."""
    rng, is_nodule = canvas.rng, radius_mm < _LARGEST_NODULE_RADIUS_MM
    is_irregular = rng.random() < 0.5
    if is_irregular:
        depth_mm = _straggling_depth(canvas, radius_mm)
    elif shapes and rng.random() < 0.6:
        depth_mm = _real_depth(canvas, shapes[int(rng.integers(len(shapes)))], radius_mm)
    else:
        depth_mm = lumpy_depth(canvas.points, radius_mm, rng)
    cover, taken = canvas.cover(depth_mm), canvas.lung > 0.5
    if rng.random() < (0.3 if is_nodule else 0.08) + 0.25 * (12 < radius_mm < 20):
        haze, has_core = _haze(canvas, depth_mm)
        canvas.hu += cover * haze * np.maximum(30 - canvas.hu, 0) * dilate(taken)
        return _outline(cover, taken), 3 if has_core else 1
    if not is_nodule and rng.random() < 0.45:
        near = blur(taken, rng.uniform(3, 9) / canvas.spacing_mm[1]) > rng.uniform(0.03, 0.3)
        taken = taken | (near & (canvas.hu < 170) & (canvas.hu > -700))
    if rng.random() < 0.2:
        _paint_neighbour(canvas, radius_mm)
    grey_hu = _tissue(canvas, depth_mm, radius_mm)
    if is_irregular and rng.random() < 0.6:  # Air is left between the strands of its rim, and in parts of its inside.
        loose = np.exp(-np.maximum(depth_mm, 0) / (rng.uniform(0.05, 0.3) * radius_mm)) + canvas.noise(8, 0.25)
        air = np.clip(canvas.noise(34, 0.9) + canvas.noise(20, 0.5) + 1.3 * loose - rng.uniform(0.7, 1.2), 0, 1)
        grey_hu = np.maximum(grey_hu - air * rng.uniform(400, 900), -960)
    canvas.paint(cover, grey_hu, taken)
    return _outline(cover, taken), 5


def _outline(cover: np.ndarray, taken: np.ndarray) -> np.ndarray:
    return fill_holes(largest_component((cover > 0.35) & taken), by_slice=True)


def _straggling_depth(canvas: _Canvas, radius_mm: float) -> np.ndarray:
    """Return the depth below the surface of a bent chain of lumps, which is two or three times as long as wide."""
    rng = canvas.rng
    along, bend = random_direction(canvas.rng), random_direction(canvas.rng) * np.float32(rng.uniform(0, 0.6))
    depths = []
    for step in np.linspace(-1, 1, 4, dtype=np.float32) * np.float32(rng.uniform(0.45, 0.85)):
        offset = radius_mm * (step * along + (step**2 - 0.2) * bend)
        depths.append(
            ellipsoid_depth(
                canvas.points - offset, radius_mm * rng.uniform(0.35, 0.75) * rng.uniform(0.75, 1.2, 3), rng
            )
        )
    roughness = canvas.noise(14, rng.uniform(0, 0.1)) + canvas.noise(28, rng.uniform(0, 0.08))
    return blur(np.max(depths, axis=0), 1.0) + radius_mm * (0.03 + roughness)


def _real_depth(canvas: _Canvas, donor: Donor, radius_mm: float) -> np.ndarray:
    """Return the depth below the surface of a real nodule's outline, turned and enlarged."""
    mask, spacing_mm, scale = donor.mask, donor.spacing_zyx, 0.85 * radius_mm / donor.radius_mm
    depth_mm = ndimage.distance_transform_edt(mask, spacing_mm) - ndimage.distance_transform_edt(~mask, spacing_mm)
    turn = Rotation.random(None, canvas.rng).as_matrix() / scale / spacing_mm[:, None]
    shift = turn @ canvas.points[0, 0, 0] + donor.centre_mm / spacing_mm
    turned = ndimage.affine_transform(
        blur(depth_mm, 0.7), turn * canvas.spacing_mm, shift, canvas.hu.shape, order=1, cval=-donor.radius_mm
    )
    return scale * turned + canvas.noise(28, canvas.rng.uniform(0, 0.05) * radius_mm)


def _paint_neighbour(canvas: _Canvas, radius_mm: float) -> None:
    """Paint what touches the lesion and is no part of it: collapsed or inflamed lung, or another lump."""
    rng, is_lump = canvas.rng, canvas.rng.random() < 0.3
    shift = random_direction(rng) * np.float32(
        radius_mm * (rng.uniform(1.3, 1.8) if is_lump else rng.uniform(0.8, 1.5))
    )
    depth_mm = lumpy_depth(canvas.points - shift, radius_mm * rng.uniform(0.5, 1.1), rng)
    grey_hu = rng.uniform(15, 80) + canvas.noise(30, 10)
    if not is_lump:
        depth_mm += canvas.noise(18, 0.2 * radius_mm)
        grey_hu -= np.clip(canvas.noise(32) - rng.uniform(-0.3, 1.2), 0, 1) * rng.uniform(300, 900)
        grey_hu -= (rng.random() < 0.3) * rng.uniform(100, 500)
    canvas.paint(canvas.cover(depth_mm), np.maximum(grey_hu, -950), canvas.lung > 0.5)


def _haze(canvas: _Canvas, depth_mm: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the share of air that a subsolid lesion replaces, and whether it has a solid core."""
    rng = canvas.rng
    haze = rng.uniform(0.1, 0.42) * np.exp(canvas.noise(20, rng.uniform(0, 0.35)) + canvas.noise(40, 0.15))
    haze *= np.clip(0.55 + depth_mm / (depth_mm.max() * rng.uniform(0.05, 1.2)), 0.55, 1)
    has_core = rng.random() < 0.6
    if has_core:
        haze += canvas.cover(depth_mm + depth_mm.max() * (canvas.noise(14, 0.2) - rng.uniform(0.3, 0.75)))
    return np.minimum(haze, 1), has_core


def _tissue(canvas: _Canvas, depth_mm: np.ndarray, radius_mm: float) -> np.ndarray:
    """Return grainy soft tissue, at times with a cavity, pockets of air, necrosis or calcium."""
    rng, patches = canvas.rng, canvas.noise(20)
    grain = rng.standard_normal(depth_mm.shape, np.float32) * min(rng.uniform(5, 35) / canvas.spacing_mm[1], 35)
    grey_hu = rng.uniform(10, 55) + (rng.random() < 0.4) * rng.uniform(0, 55) + grain + canvas.noise(30, 8)
    if rng.random() < 0.15:
        grey_hu -= (depth_mm > 0.3 * radius_mm) * (patches > -0.3) * rng.uniform(10, 50)
    if rng.random() < 0.1:
        grey_hu += (depth_mm > 1) * np.clip(canvas.noise(26) - rng.uniform(-0.3, 1.3), 0, 0.5) * rng.uniform(400, 1600)
    if rng.random() < 0.18:
        grey_hu -= 900 * np.clip(2 * canvas.noise(26) - rng.uniform(1.2, 3), 0, 1)
    if radius_mm > 5 and rng.random() < 0.24:
        wall_mm = log_uniform(rng, max(1.3, 0.13 * radius_mm), max(0.5 * radius_mm, 2))
        lopsided = canvas.points @ random_direction(rng) / radius_mm * rng.uniform(0, 1.6) + 0.4 * patches
        grey_hu -= canvas.cover(depth_mm - wall_mm * np.exp(np.clip(lopsided, -0.7, 2))) * (grey_hu + 960)
    return grey_hu
