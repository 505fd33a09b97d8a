"""Painting masses and consolidation onto a chest, so that their true outline is known."""

import numpy as np
from scipy.spatial.transform import Rotation

from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import blur
from training.lungs.chests import Chest, smooth_noise

_PARENCHYMA_HU = -850.0
_UNYIELDING_HU = 170.0
_RAGGED_SHARE = 0.5
SITES = ("wall", "apex", "mediastinum", "hilum", "diaphragm")


def site_landmarks(mean: np.ndarray, normals: np.ndarray) -> dict[str, np.ndarray]:
    """Which landmarks of a model's mean shape lie at each site."""
    x, y, z = mean.T
    height = (z - z.min()) / np.ptp(z)
    medial = normals[:, 0] * np.sign(x) < -0.3
    hilum = (np.abs(x) < 65) & (np.hypot(y + 3, z - np.percentile(z, 62)) < 32)
    apex, diaphragm = height > 0.88, (normals[:, 2] < -0.6) & (height < 0.45)
    wall = ~medial & ~hilum & ~apex & ~diaphragm
    chosen = (wall, apex, medial & ~hilum & ~apex & ~diaphragm, hilum, diaphragm)
    return {site: np.flatnonzero(landmarks) for site, landmarks in zip(SITES, chosen, strict=True)}


def paint_lesion(
    hu: np.ndarray, chest: Chest, site: str, point: np.ndarray, normal: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Paint one lesion into ``hu`` at a point of the pleura, and return its mask."""
    radius = random.choice(
        [random.uniform(15, 42), random.uniform(7, 18), random.uniform(38, 58)], p=[0.75, 0.13, 0.12]
    )
    deepest, invasive_share, invasion = (0.7, 0.65, 8) if site == "hilum" else (0.9, 0.35, 5)
    centre = chest.grid.to_indices(point - normal * radius * random.uniform(-0.1, deepest))
    radius /= chest.grid.voxel_mm
    box = tuple(slice(max(int(c - 1.7 * radius) - 2, 0), max(int(c + 1.7 * radius) + 3, 4)) for c in centre)
    mask = np.zeros(hu.shape, bool)
    old, lung = hu[box], chest.lungs[box]
    if not lung.any():
        return mask
    offsets = np.moveaxis(np.indices(old.shape), 0, -1) + [axis.start for axis in box] - centre
    share = (_ragged_share if random.random() < _RAGGED_SHARE else _lobulated_share)(offsets, radius, random)
    grey = _texture(old.shape, share, random)

    # Air is replaced in proportion, so that the pleura's partial volume leaves no dark seam, or only a faint one.
    neighbour_hu = random.choice([40.0, random.uniform(-150, 40)])
    air = np.clip((neighbour_hu - old) / (neighbour_hu - _PARENCHYMA_HU), 0, None) * dilate(lung) * (old < -110)
    filled = old + air * (grey - _PARENCHYMA_HU)
    taken = lung
    if random.random() < invasive_share:
        taken = lung | dilate(lung, int(random.integers(1, invasion))) & (old < _UNYIELDING_HU) & (old > -700)
    replaced = np.minimum(blur(taken, 0.5), 1) if random.random() < 0.8 else taken & (old < _UNYIELDING_HU)
    old += share * (filled + replaced * (grey - filled) - old)
    mask[box] = (share > 0.5) & taken
    return mask


def _lobulated_share(offsets: np.ndarray, radius: float, random: np.random.Generator) -> np.ndarray:
    """How much of each voxel a bumpy ellipsoid fills."""
    axes = Rotation.random(rng=random).as_matrix() / np.exp(random.normal(0, 0.17, 3))
    depth = radius - np.linalg.norm(offsets @ axes, axis=-1)
    depth += random.uniform(0.02, 0.16) * radius * smooth_noise(depth.shape, 0.3 * radius, random)
    if random.random() < 0.35:
        depth += random.uniform(0.5, 1.8) * smooth_noise(depth.shape, random.uniform(0.7, 1.6), random)
    return np.clip(0.5 + depth / random.uniform(1.0, 2.2), 0, 1)


def _ragged_share(offsets: np.ndarray, radius: float, random: np.random.Generator) -> np.ndarray:
    """The same for a chain of flat or long lumps with a frayed, hazy edge, as a tumour that creeps along a wall."""
    depth, centre = np.full(offsets.shape[:3], -np.inf), np.zeros(3)
    for _ in range(random.integers(2, 7)):
        size = radius * random.uniform(0.35, 0.75)
        axes = Rotation.random(rng=random).as_matrix() / np.exp(random.normal(0, 0.3, 3))
        depth = np.maximum(depth, size - np.linalg.norm((offsets - centre) @ axes, axis=-1))
        centre = 0.6 * centre + Rotation.random(rng=random).apply([0, 0, radius * random.uniform(0.4, 0.8)])
    depth += random.uniform(0.3, 1.8) * smooth_noise(depth.shape, random.uniform(0.6, 1.4), random)
    return np.clip(0.5 + depth / random.uniform(1.2, 3.5), 0, 1)


def _texture(shape: tuple[int, ...], share: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Soft tissue, at times with necrosis, air or specks of calcium."""
    level = random.choice([random.uniform(15, 55), random.uniform(20, 125)])
    grey = level + random.uniform(2, 14) * smooth_noise(shape, random.uniform(0.5, 3), random)
    inner = blur(share, 2.0) > 0.9
    kind = random.choice(["plain", "necrotic", "aerated", "calcified"], p=[0.62, 0.1, 0.2, 0.08])
    patches = smooth_noise(shape, random.uniform(0.8, 2.5), random)
    if kind == "necrotic":
        grey -= blur(inner & (patches > -0.5), 1.0) * (level - 5)
    elif kind == "aerated":
        grey -= blur(patches > random.uniform(1.2, 2.4), 0.6) * random.uniform(300, 1000)
    elif kind == "calcified":
        grey += blur(inner & (patches > 2), 0.5) * random.uniform(150, 700)
    return grey
