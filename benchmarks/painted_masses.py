"""Test masses painted at native resolution. On purpose, they are made differently from the training lesions."""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

from lungseg.ct.correspondence import register_lungs
from lungseg.ct.model import shipped_model
from lungseg.ct.presegment import presegment
from lungseg.imaging.labels import image_like
from lungseg.imaging.masks import dilate, largest_component
from training.lungs.lesions import site_landmarks

DIAMETER_MM = (30, 80)
DENSITY_HU = (20, 120)
NOISE_HU = 15
LOBES = 7
LEAST_SHARE_IN_LUNG = 0.35


def painted_masses(
    image: sitk.Image, lungs: np.ndarray, count: int, seed: int
) -> Iterator[tuple[str, sitk.Image, np.ndarray]]:
    """For each site, ``count`` copies of an upright scan with one mass on the pleura, and that mass."""
    random, model, scan = np.random.default_rng(seed), shipped_model(), presegment(image)
    landmarks = register_lungs(model.templates, scan.lungs, scan.grid)
    normals = model.mesh.normals(landmarks)
    for site, choices in site_landmarks(model.shapes.mean, model.mesh.normals(model.shapes.mean)).items():
        made = 0
        while made < count:
            landmark, radius = random.choice(choices), random.uniform(*DIAMETER_MM) / 2
            centre = landmarks[landmark] - normals[landmark] * radius * random.uniform(0.1, 0.6)
            box, blob = _lobulated(image, centre, radius, random)
            mass = np.zeros_like(lungs)
            mass[box] = largest_component(blob & lungs[box])
            if mass[box].sum() >= LEAST_SHARE_IN_LUNG * blob.sum():
                made += 1
                voxels = sitk.GetArrayFromImage(image)
                # The pleura's partial volume is painted too: a dark seam there would give the border away.
                filled = mass[box] | blob & dilate(mass[box]) & (voxels[box] < -130)
                voxels[box][filled] = random.normal(random.uniform(*DENSITY_HU), NOISE_HU, filled.sum())
                yield site, image_like(voxels, image), mass


def _lobulated(image: sitk.Image, centre: np.ndarray, radius: float, random: np.random.Generator):
    """A ball with smaller balls sunk into it, all within ``radius``."""
    spacing = np.array(image.GetSpacing())[::-1]
    index = np.array(image.TransformPhysicalPointToContinuousIndex(centre.tolist()))[::-1]
    ends = np.clip([index - radius / spacing - 1, index + radius / spacing + 2], 0, image.GetSize()[::-1]).astype(int)
    box = tuple(map(slice, *ends))
    z, y, x = ((axis - at) * step for axis, at, step in zip(np.ogrid[box], index, spacing, strict=True))
    blob = z**2 + y**2 + x**2 < (0.8 * radius) ** 2
    for _ in range(LOBES):
        size, way = radius * random.uniform(0.35, 0.6), random.normal(size=3)
        dz, dy, dx = way / np.linalg.norm(way) * (radius - size)
        blob |= (z - dz) ** 2 + (y - dy) ** 2 + (x - dx) ** 2 < size**2
    return box, blob
