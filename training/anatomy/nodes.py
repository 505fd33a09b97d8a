"""Painting enlarged lymph nodes, which push their neighbours aside. Lengths are in voxels of 2.5 mm."""

import numpy as np
from scipy import ndimage

from lungseg.imaging.masks import dilate
from training.anatomy.labels import BONES, LABELS, is_any
from training.painting.chests import Chest
from training.painting.noise import Random, grain, smooth_noise
from training.painting.shapes import box_around, random_axes

_RADII = (1.9, 6.5)
"""Half the short axis, which is 10 to 32 mm."""
_FIRM = ("chambers", "aorta", "arch_branches", "airway", "spinal_canal", *BONES)


def node_sites(labels: np.ndarray, hu: np.ndarray, sac: np.ndarray, hila: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the fat beside the airway, under the carina, beside the arch, and at the hila."""
    airway, aorta, artery = (labels == LABELS[name] for name in ("airway", "aorta", "pulmonary_artery"))
    free = is_any(labels, "other", "no_mass") & (hu > -250) & (hu < 60) & ~sac & ~dilate(is_any(labels, *BONES), 3)
    z, y, x = np.ogrid[*map(slice, labels.shape)]
    (height, _, middle), arch = hila.mean(axis=0), np.percentile(np.nonzero(aorta)[0], 99)
    beside_airway = dilate(airway, 5) & (z > height) & (z < arch + 12)
    under_carina = dilate(airway | artery, 6) & (np.abs(x - middle) < 7) & (np.abs(z - height - 3) < 8)
    beside_arch = dilate(aorta, 5) & (z > height + 4) & (x > middle) & (y < hila[1, 1])
    at_hila = dilate(artery, 2) & (np.abs(x - middle) > 13) & (hu > -600) & is_any(labels, "other", "no_mass", "lung")
    in_front = beside_airway & np.maximum.accumulate(dilate(airway, 4)[:, ::-1], axis=1)[:, ::-1] & (x < middle + 2)
    sites = (
        beside_airway & free,
        in_front & free,
        under_carina & free & (y > hila[:, 1].mean() - 6),
        beside_arch & free,
    )
    return [np.argwhere(each) for each in (*sites, at_hila) if each.any()]


def paint_node(chest: Chest, labels: np.ndarray, sac: np.ndarray, centre: np.ndarray, rng: Random) -> None:
    """Make room for a node, as a growing one does, and let it replace the fat that is still in its way."""
    radius = float(np.exp(rng.uniform(np.log(_RADII[0]), np.log(_RADII[1]), 2).mean() + rng.normal(0, 0.1)))
    box, offsets = box_around(labels.shape, centre, 1.6 * radius + 1)
    part, labels, sac = chest.part(box), labels[box], sac[box]
    stretched = offsets / np.array([rng.uniform(1, 1.7), 1, 1], np.float32)
    away = np.linalg.norm(stretched @ random_axes(rng), axis=-1) + 1e-3
    room = rng.uniform(0.4, 0.95) * radius
    pull = (1 - np.cbrt(np.maximum(1 - (room / away) ** 3, 0))) * np.clip(3 - away / radius, 0, 1)
    pull *= 1 - ndimage.gaussian_filter(dilate(is_any(labels, *BONES)).astype(np.float32), 1)
    sources = np.indices(away.shape) - np.moveaxis(offsets, -1, 0) * pull
    for array in (part.hu, part.distance, part.marks, part.lung, part.mass, labels, sac):
        array[:] = ndimage.map_coordinates(array, sources, order=int(array.dtype.kind == "f"), mode="nearest")
    depth = radius - away + rng.uniform(0, 0.1) * radius * smooth_noise(away.shape, 3, rng)
    is_soft = is_any(labels, "other", "no_mass", "no_organ", "lung", "lung_or_mass", "mass") | (away < room)
    is_soft &= ~is_any(labels, *_FIRM) | (away < room - 0.5)
    share = np.clip(0.5 + depth / 1.2, 0, 1) * ndimage.gaussian_filter(is_soft.astype(np.float32), 0.45)
    if rng.random() < 0.5:  # A thin plane of fat parts it from its neighbours.
        coat = np.clip(1 - np.abs(depth + 0.6), 0, 1) * rng.uniform(0, 0.6)
        part.hu[:] -= coat * np.clip(part.hu + 70, 0, 150)
    part.hu[:] += share * (
        rng.uniform(20, 55) + (rng.random() < 0.3) * rng.uniform(0, 45) + grain(away.shape, rng) - part.hu
    )
    node = share > 0.5
    part.mass[node], labels[node], sac[node] = True, LABELS["node"], False
