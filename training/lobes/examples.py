"""Slabs around model-labelled fissures, varied in geometry, slice thickness, noise and disease."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lungseg.ct.lobes.fissure import Fissure, surface_lps
from lungseg.ct.lobes.model import FissurePrior
from lungseg.ct.lobes.network import network_input
from lungseg.ct.lobes.search import heights_at
from lungseg.ct.lobes.slab import SAMPLES_A_NODE, LungBox, sample_slab
from lungseg.imaging.grid import Grid
from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import resample

NODES, LAYERS = (28, 24), 56
_TARGET_WIDTH_MM = 1.5  # It allows for the error of the labels.
_UNSURE_WITHIN_MM = 14.0  # Where a fissure was not seen, it may lie this far from its label.


@dataclass(frozen=True, eq=False)
class Labelled:
    """One fissure of one scan. ``lungs`` holds its lung at several slice thicknesses, the thinnest first."""

    lungs: list[LungBox]
    fissure: Fissure
    prior: FissurePrior
    is_horizontal: bool

    @cached_property
    def extent(self) -> np.ndarray:
        return dilate(self.fissure.inside).astype(np.float32)

    @cached_property
    def trusted(self) -> np.ndarray:
        """The nodes at or near which the labelling saw the fissure, and those where it lies outside the lung."""
        return (dilate(self.fissure.seen & self.fissure.inside, 3) | ~self.fissure.inside).astype(np.float32)


def thickened(lung: LungBox, slice_mm: float) -> LungBox:
    """Return the lung as thicker slices would show it. The first axis must be the scanner's."""
    step, (count, rows, columns) = slice_mm / lung.grid.spacing_mm[0], lung.hu.shape
    centres = np.arange(0, count - 0.5, step)
    hu = resample(lung.hu, [centres, np.arange(rows), np.arange(columns)], (step, 1, 1))
    grid = replace(lung.grid, shape=hu.shape, spacing_mm=lung.grid.spacing_mm * (step, 1, 1))
    return LungBox(hu, lung.mask[np.rint(centres).astype(int)], grid)


def example(case: Labelled, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the network's input, and for each node and layer its target and whether that is known."""
    fissure, plane = case.fissure, _random_plane(case.fissure, rng)
    under = fissure.plane.to_indices(surface_lps(plane, np.zeros(NODES)))
    stray = case.prior.heights - fissure.heights + np.tensordot(rng.normal(0, 0.6, 12), case.prior.modes[:12], 1)
    stray = heights_at(stray, under) * rng.choice([0.15, 0.6, 1.0])
    stray += rng.uniform(-1, 1) * rng.choice([22, 22, 55]) - stray.mean()
    stretch = plane.spacing_mm[0] / fissure.plane.spacing_mm[0]
    lung = case.lungs[0 if rng.random() < 0.6 else rng.integers(len(case.lungs))]
    hu, inside = sample_slab(lung, plane, heights_at(fissure.heights, under) / stretch + stray, LAYERS)
    layers = np.arange(LAYERS, dtype=np.float32) - (LAYERS - 1) / 2
    above = stray[..., None] + layers
    is_fissure = (heights_at(case.extent, under) > 0.5)[..., None]
    fine = [(np.arange(size * SAMPLES_A_NODE) - 1) / SAMPLES_A_NODE for size in NODES]
    above_samples = resample(stray[None], [np.zeros(1), *fine])[0, ..., None] + layers
    _paint_fissure(hu, above_samples, is_fissure.repeat(SAMPLES_A_NODE, 0).repeat(SAMPLES_A_NODE, 1), rng)
    hu = _degraded(hu, inside, rng)
    known = (heights_at(case.trusted, under) > 0.5)[..., None] | (np.abs(above) > _UNSURE_WITHIN_MM)
    target = np.exp(-0.5 * (above / _TARGET_WIDTH_MM) ** 2) * is_fissure
    in_lung = inside[1::SAMPLES_A_NODE, 1::SAMPLES_A_NODE]
    return network_input(hu, inside, case.is_horizontal), target.astype(np.float32), known & in_lung


def _random_plane(fissure: Fissure, rng: np.random.Generator) -> Grid:
    """Return a part of the fissure's plane, turned about its normal, stretched and perhaps mirrored."""
    angle, steps = rng.normal(0, 0.35), fissure.plane.axes_lps * fissure.plane.spacing_mm[:, None]
    turn = np.array([[1, 0, 0], [0, np.cos(angle), np.sin(angle)], [0, -np.sin(angle), np.cos(angle)]])
    steps = (np.exp(rng.normal(0, 0.12, 3)) * (1, 1, rng.choice([-1, 1])))[:, None] * turn @ steps
    middle = fissure.plane.to_lps(np.r_[0, rng.choice(np.argwhere(fissure.inside)) + rng.normal(0, 2, 2)])
    lengths = np.linalg.norm(steps, axis=1)
    return Grid((1, *NODES), middle - np.r_[0, NODES] / 2 @ steps, lengths, steps / lengths[:, None])


def _field(shape: tuple[int, ...], samples: float, rng: np.random.Generator) -> np.ndarray:
    """Return smooth noise of about unit size, whose blobs are so many samples wide."""
    coarse = rng.standard_normal([int(size / samples) + 2 for size in shape], np.float32)
    return 1.7 * resample(coarse, [np.arange(size) / samples for size in shape])


def _paint_fissure(hu: np.ndarray, above: np.ndarray, where: np.ndarray, rng: np.random.Generator) -> None:
    """At times brighten parts of the plate, or make one lobe denser than the other."""
    if rng.random() < 0.2:
        contrast = rng.uniform(20, 150) * (_field(hu.shape, 30, rng) + 0.7).clip(0, 1) * where
        hu += contrast / (1 + (above / np.float32(rng.uniform(0.7, 1.5))) ** 4)
    if rng.random() < 0.15:
        density = rng.uniform(40, 300) * (_field(hu.shape, 35, rng) + 0.3).clip(0, 1) * where
        hu += density * (0.5 + rng.choice([-0.4, 0.4]) * above).clip(0, 1)


def _degraded(hu: np.ndarray, inside: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary contrast and noise, and add opacities, bullae and masses. A few slabs show nothing but the lung's shape."""
    typical = float(np.median(hu[inside][::7])) if inside.any() else 0.0
    hu = (hu - typical) * (0.0 if rng.random() < 0.06 else float(np.exp(rng.normal(0, 0.3))))
    if rng.random() < 0.4:
        hu += rng.uniform(10, 60) * _field(hu.shape, rng.uniform(8, 30), rng)
    if rng.random() < 0.3:
        lesion = (3 * (_field(hu.shape, rng.uniform(5, 25), rng) - rng.uniform(1.0, 1.8))).clip(0, 1)
        hu += lesion * (rng.choice([-130.0, 300.0, 850.0]) - hu)
    if rng.random() < 0.55:
        hu += rng.uniform(3, 40) * _field(hu.shape, rng.uniform(1.0, 1.6), rng)
    return hu.astype(np.float32)
