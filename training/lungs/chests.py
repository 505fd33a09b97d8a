"""New chests for training: a real scan warped until its lungs have another person's shape."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.interpolate import RBFInterpolator

from lungseg.ct.correspondence import LungTemplate, register_lungs
from lungseg.ct.presegment import presegment
from lungseg.ct.scale import WORKING_SPACING_MM
from lungseg.imaging.grid import Box, Grid
from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import blur, resample, to_working_grid
from lungseg.shape.procrustes import align

_DONOR_SPACING_MM = 1.7
_WARP_STEP = 5
_MARGIN_MM = np.array([45.0, 45.0, 25.0])
_BLOOD_HU = 45.0


@dataclass(frozen=True)
class Donor:
    """A scan without a large mass."""

    hu: np.ndarray
    enhancement: np.ndarray
    """The HU that contrast agent adds to the heart and vessels."""
    lungs: np.ndarray
    grid: Grid
    landmarks: np.ndarray
    nodules: np.ndarray

    @classmethod
    def of(cls, image: sitk.Image, marked: sitk.Image, templates: list[LungTemplate]) -> "Donor":
        """``marked`` shows the scan's own nodules, which must not be taught as normal anatomy."""
        scan = presegment(image)
        hu, grid = to_working_grid(image, _DONOR_SPACING_MM)
        points = grid.to_lps(np.moveaxis(np.indices(hu.shape, np.float32), 0, -1))
        lungs = scan.grid.sample((scan.lungs > 0).astype(np.float32), points) > 0.5
        nodules = to_working_grid(marked > 0, _DONOR_SPACING_MM, outside=0)[0] > 0.3
        lungs |= nodules
        enhancement = np.maximum(hu - _BLOOD_HU, 0) * blur(_mediastinum(hu, lungs), 1.0)
        return cls(hu, enhancement, lungs, grid, register_lungs(templates, scan.lungs, scan.grid), nodules)


@dataclass(frozen=True)
class Chest:
    """On the working grid."""

    hu: np.ndarray
    lungs: np.ndarray
    grid: Grid
    landmarks: np.ndarray
    nodules: np.ndarray

    def part(self, hu: np.ndarray, box: Box) -> "Chest":
        """A box of this chest with other grey values."""
        return Chest(hu, self.lungs[box], self.grid.cropped(box), self.landmarks, self.nodules[box])


def warped_chest(donor: Donor, shape: np.ndarray, random: np.random.Generator) -> Chest:
    """The donor with lungs of the given landmarks, and with other contrast, breath and local anatomy."""
    pose = align(shape, donor.landmarks)
    target = (shape - shape.mean(axis=0)) @ pose.rotation.T * random.uniform(0.92, 1.06, 3)
    low = target.min(axis=0) - _MARGIN_MM
    size = np.ceil((target.max(axis=0) + _MARGIN_MM - low) / WORKING_SPACING_MM).astype(int)[::-1]
    grid = Grid.isotropic(size, low, WORKING_SPACING_MM)

    knots = grid.to_lps(_WARP_STEP * np.moveaxis(np.indices(size // _WARP_STEP + 2), 0, -1))
    some = random.choice(len(target), 400, replace=False)
    spline = RBFInterpolator(target[some], donor.landmarks[some], kernel="linear", degree=1, smoothing=6.0)
    sources = donor.grid.to_indices(spline(knots.reshape(-1, 3))).reshape(knots.shape)
    positions = [np.arange(count) / _WARP_STEP for count in size]
    wobble = random.uniform(0.3, 1.5)
    indices = np.stack(
        [
            resample((sources[..., axis] + wobble * smooth_noise(knots.shape[:3], 1.2, random)).astype("f4"), positions)
            for axis in range(3)
        ]
    )
    contrast = random.choice([0.0, random.uniform(0.1, 0.6), 1.0], p=[0.5, 0.3, 0.2])
    hu = ndimage.map_coordinates(
        donor.hu - np.float32(1 - contrast) * donor.enhancement, indices, order=1, mode="nearest"
    )
    kinds = ndimage.map_coordinates(donor.lungs.astype(np.uint8) + donor.nodules, indices, order=0, mode="nearest")
    lungs = kinds > 0
    hu += _wider_vessels(hu, lungs, random)
    hu += _less_fat(hu, lungs, random)
    denser = random.uniform(-0.03, 0.2)
    hu += (denser * np.maximum(-100 - hu, 0) * lungs).astype(np.float32)
    return Chest(hu, lungs, grid, target, kinds == 2)


def rescanned(hu: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As another scanner would show it: thicker slices or breathing blur, noise and another calibration."""
    if random.random() < 0.45:
        hu = ndimage.gaussian_filter1d(hu, random.uniform(0.4, 1.1), axis=0)
    noise = random.uniform(0, 14) * random.standard_normal(hu.shape, np.float32)
    return hu + noise + np.float32(random.uniform(-15, 15))


def smooth_noise(shape: tuple[int, ...], sigma: float, random: np.random.Generator) -> np.ndarray:
    """Noise of unit deviation whose features are about ``sigma`` voxels wide."""
    noise = blur(random.standard_normal(shape, np.float32), sigma)
    return noise / noise.std()


def _wider_vessels(hu: np.ndarray, lungs: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """What to add so that vessels are as wide as age or a shallow breath makes them, most of all at the hila."""
    z, y, x = (
        (axis - size * at) * WORKING_SPACING_MM
        for axis, size, at in zip(np.ogrid[*map(slice, hu.shape)], hu.shape, (0.56, 0.5, 0.5), strict=True)
    )
    central = np.exp(-(((z / 70) ** 2 + (y / 55) ** 2 + (x / 85) ** 2) ** 2)).astype(np.float32)
    soft = np.minimum(hu, _BLOOD_HU)
    widened = ndimage.grey_dilation(soft, footprint=ndimage.generate_binary_structure(3, 1)) - soft
    return np.float32(random.choice([0, random.uniform(0.2, 1)], p=[0.35, 0.65])) * central * widened * dilate(lungs)


def _less_fat(hu: np.ndarray, lungs: np.ndarray, random: np.random.Generator) -> np.ndarray | np.float32:
    """What to add so that fat turns to muscle in wide patches, as in a lean or muscular person."""
    if random.random() < 0.6:
        return np.float32(0)
    coarse = smooth_noise(tuple(size // 8 + 2 for size in hu.shape), 1.5, random) + random.uniform(-0.3, 1.5)
    lean = resample(np.clip(coarse, 0, 0.9), [np.arange(size) / 8 for size in hu.shape])
    return lean * np.clip(_BLOOD_HU - hu, 0, 150) * np.clip((hu + 330) / 180, 0, 1) * ~lungs


def _mediastinum(hu: np.ndarray, lungs: np.ndarray) -> np.ndarray:
    """What lies in or between the lungs, without the spine."""
    between = np.maximum.accumulate(lungs, axis=2) & np.maximum.accumulate(lungs[:, :, ::-1], axis=2)[:, :, ::-1]
    _, y, x = np.nonzero(lungs)
    rows, columns = np.ogrid[: hu.shape[1], : hu.shape[2]]
    for layer, lung in zip(between, dilate(lungs, 12, axes=(0,)), strict=True):
        back = np.flatnonzero(lung.any(axis=1)).max(initial=y.min())
        behind_mm, aside_mm = (back - rows) * _DONOR_SPACING_MM, (columns - (x.min() + x.max()) / 2) * _DONOR_SPACING_MM
        layer &= ~((behind_mm < 32) | (np.hypot(behind_mm - 42, aside_mm + 2) < 24))
    return between | lungs
