"""Other patients and other scanners, imitated. Blended nodules and the scan around them change alike."""

import numpy as np
from scipy import ndimage

from lungseg.imaging.hounsfield import BONE_FROM_HU
from lungseg.imaging.resample import resample
from lungseg.nodules.detection.volume import STANDARD_BLUR_MM

_NOISE_TILE = 96  # The noise repeats after so many voxels, which is far beyond what a candidate's rays reach.


def thickened(array: np.ndarray, step: float) -> np.ndarray:
    """Return slices that are ``step`` of the array's thick. Floats are averaged, and labels come from the nearest."""
    centres = np.arange(0, len(array) - 0.5, step)
    if array.dtype.kind != "f":
        return array[np.rint(centres).astype(int)]
    return resample(array, [centres, *map(np.arange, array.shape[1:])], (step, 1, 1))


def shifted(array: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return an array moved by parts of a voxel along each axis."""
    return resample(array, [np.arange(side) - step for side, step in zip(array.shape, steps, strict=True)])


def rescan(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a volume at the standard resolution with another kernel, slice profile, inspiration, contrast and dose."""
    kernel, slices = rng.uniform(-0.25, 0.1), rng.uniform(-0.2, 0.2)
    for axis, spread in enumerate((slices, kernel, kernel)):
        hu = _spread(hu, axis, np.float32(spread))
    gain, lung_shift_hu = np.float32(rng.uniform(0.97, 1.1)), np.float32(rng.uniform(-60, 70))
    hu += np.clip(hu / np.float32(-850), 0, 1) * lung_shift_hu
    hu += (hu + np.float32(850)) * (gain - 1)
    hu += _noise(hu.shape, rng.exponential(12), rng)
    return np.minimum(hu, BONE_FROM_HU, out=hu)


def with_other_kernel(hu: np.ndarray, rng: np.random.Generator, noises_hu: tuple[float, ...] = (15, 55)) -> np.ndarray:
    """Return a crop on any voxels that is sharper or softer and noisier, in a deeper or a shallower breath.

    The noise has one of these mean deviations. It may run in streaks, as it does between the shoulders.
    """
    kernel, noise = rng.uniform(-0.25, 0.28), rng.standard_normal(hu.shape, np.float32)
    for axis, spread in enumerate((rng.uniform(-0.1, 0.2), kernel, kernel)):
        hu = _spread(hu, axis, np.float32(spread))
    grain, along = np.float32(rng.uniform(-0.1, 0.3)), int(rng.integers(1, 3))
    noise = _spread(_spread(noise, 1, grain), 2, grain)
    if rng.random() < 0.3:
        noise = noise + ndimage.uniform_filter1d(noise, int(rng.integers(3, 9)), along) * np.float32(4)
    hu += np.clip(hu / np.float32(-850), 0, 1) * np.float32(rng.uniform(-50, 80))
    return hu + noise * np.float32(min(rng.exponential(rng.choice(noises_hu)), 170) / noise.std())


def _spread(hu: np.ndarray, axis: int, share: np.float32) -> np.ndarray:
    """Give each neighbour along an axis a share of every voxel. A negative share sharpens."""
    result = hu.copy()
    source, target = np.moveaxis(hu, axis, 0), np.moveaxis(result, axis, 0)
    flow = share * (source[1:] - source[:-1])
    target[:-1] += flow
    target[1:] -= flow
    return result


def _noise(shape: tuple[int, ...], sigma_hu: float, rng: np.random.Generator) -> np.ndarray:
    white = rng.standard_normal(np.minimum(shape, _NOISE_TILE), np.float32)
    tile = ndimage.gaussian_filter(white, STANDARD_BLUR_MM, mode="wrap")
    tile *= np.float32(sigma_hu) / tile.std()
    return np.pad(tile, [(0, size - have) for size, have in zip(shape, tile.shape, strict=True)], mode="wrap")
