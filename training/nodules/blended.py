"""Real nodules on their own voxels, added to real scans, and the same scans without them.

Both are cut alike and mostly without interpolation, so that sharpness and noise do not tell which has a nodule.
"""

from collections.abc import Sequence

import numpy as np

from lungseg.imaging.masks import dilate, largest_component
from lungseg.imaging.resample import blur
from training.nodules.canvas import LEAST_REACH_MM, REACH
from training.nodules.data import Case, generated_case, warped
from training.nodules.hosts import Host
from training.painting.noise import log_uniform, random_direction


def blended_case(host: Host, patches: Sequence[Case], rng: np.random.Generator) -> Case | None:
    """Return a nodule in the scan, or None if it found no room. Some are enlarged, or thinned to ground glass."""
    case = _suited(host, patches, rng)
    donor, texture = warped(case, rng).lifted(), case.row.get("texture", "nan")
    steps_mm = _steps_mm(host, donor.spacing_zyx, rng)
    radius_mm = donor.radius_mm * steps_mm[1] / donor.spacing_zyx[1]
    centre_mm = host.place_mm(str(rng.choice(["lung", "border", "vessel", "hilum"], p=[0.4, 0.3, 0.15, 0.15])), rng)
    centre_mm += random_direction(rng) * radius_mm * rng.uniform(0.3, 1.1)
    if host.clearance_mm(centre_mm) < 2 * radius_mm + 8:
        return None
    halves = np.ceil(max(REACH * donor.radius_mm, LEAST_REACH_MM) / donor.spacing_zyx - np.array(donor.mask.shape) / 2)
    tissue, mask = (np.pad(each, [(max(int(half), 0),) * 2 for half in halves]) for each in (donor.tissue, donor.mask))
    hu, lung = _cut(host, centre_mm, mask.shape, np.argwhere(mask).mean(axis=0), steps_mm)
    if lung[mask].mean() < 0.6 or hu[mask].mean() > -480:
        return None
    if donor.radius_mm > 3 and rng.random() < 0.15:
        tissue, texture = tissue * rng.uniform(0.2, 0.6), "nan"
    lung_hu = min(np.percentile(hu[::2, ::2, ::2], 20), -600)
    hu = np.minimum(hu - lung_hu * tissue, np.maximum(np.maximum(hu, lung_hu * (1 - tissue)), 20))
    mask = largest_component(mask & dilate(lung > 0.5, 1, (1, 2)))
    return generated_case(host.file.patient, hu, mask, donor.spacing_zyx, {"texture": texture}) if mask.any() else None


def unblended(
    host: Host, patches: Sequence[Case], centre_mm: np.ndarray, radius_mm: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the grey values around a normal spot, their spacing, and the spot's radius at that spacing."""
    spacing_mm = _suited(host, patches, rng).truth.spacing_mm
    steps_mm = _steps_mm(host, spacing_mm, rng)
    radius_mm *= spacing_mm[1] / steps_mm[1]
    halves = np.ceil(max(REACH * radius_mm, LEAST_REACH_MM) / spacing_mm).astype(int)
    if rng.random() < 0.2:  # As tight along z as the patches are.
        halves[0] = radius_mm / spacing_mm[0] + rng.uniform(0.5, 2.5)
    hu, _ = _cut(host, centre_mm, 2 * halves + 1, halves, steps_mm)
    if rng.random() < 0.6:  # A blended nodule brings its own noise along.
        reaches = ((radius_mm + 2) / spacing_mm).astype(int)
        box = tuple(map(slice, np.maximum(halves - reaches, 0), halves + reaches + 1))
        hu[box] += blur(rng.standard_normal(hu[box].shape, np.float32), 0.5) * rng.uniform(0, 70)
    return hu, spacing_mm, radius_mm


def _suited(host: Host, patches: Sequence[Case], rng: np.random.Generator) -> Case:
    """Return, of a few patches, the one whose voxels have most nearly the scan's proportions."""
    wanted = host.scan.spacing_mm[0] / host.scan.pixel_mm
    drawn = [patches[index] for index in rng.integers(len(patches), size=3)]
    return min(drawn, key=lambda case: abs(np.log(case.truth.spacing_mm[0] / case.truth.scan.pixel_mm / wanted)))


def _steps_mm(host: Host, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the steps in the scan that stand for voxels of this spacing. Vessels look alike over a range of sizes."""
    own = host.scan.spacing_mm
    if rng.random() < 0.35:
        return spacing_mm * log_uniform(rng, 0.9, 1.8)
    slice_mm = spacing_mm[0] * own[1] / spacing_mm[1]
    return np.array([own[0] if abs(np.log(slice_mm / own[0])) < 0.3 else slice_mm, *own[1:]])


def _cut(
    host: Host, centre_mm: np.ndarray, shape: Sequence[int], middle: np.ndarray, steps_mm: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    first_mm = np.rint((centre_mm - middle * steps_mm) / host.scan.spacing_mm) * host.scan.spacing_mm
    return host.cut([first_mm[axis] + np.arange(shape[axis]) * steps_mm[axis] for axis in range(3)], steps_mm)
