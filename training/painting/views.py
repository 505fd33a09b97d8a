"""Turning painted chests into a batch, on the device that trains: each is warped, cropped and scanned anew.

Tensors are indexed (example, z, y, x), and lengths are in voxels of 2.5 mm.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from lungseg.imaging.hounsfield import AIR_HU
from training.painting.donors import Mark
from training.painting.examples import Example

_KNOT_STEP = 4  # The warp is smooth, so it is computed sparsely and interpolated.


@dataclass(frozen=True, eq=False)
class Batch:
    hu: Tensor
    in_scan: Tensor
    lung: Tensor
    is_left: Tensor
    mass: Tensor
    is_organ: Tensor
    is_lung_known: Tensor
    is_mass_known: Tensor
    in_view: Tensor
    """False beyond the scan, and in the padding around a round field of view."""
    sources: Tensor
    """Where each voxel lies in its chest, as ``grid_sample`` wants it."""
    poses: Tensor
    """(example, 4, 3): each crop's three axes, and its middle from the chest's centre, before the chest is bent."""


@dataclass(frozen=True)
class _Draws:
    """Random numbers for each example of a batch, made on the device."""

    count: int
    device: torch.device

    def uniform(self, low: float, high: float) -> Tensor:
        return torch.empty(self.count, 1, 1, 1, device=self.device).uniform_(low, high)

    def chance(self, share: float) -> Tensor:
        return self.uniform(0, 1) < share

    def noise(self, shape: Sequence[int], width: float) -> Tensor:
        """Return noise of about unit deviation whose features are ``width`` voxels wide."""
        knots = torch.randn(self.count, 1, *(int(side / width) + 2 for side in shape), device=self.device)
        return functional.interpolate(1.8 * knots, tuple(shape), mode="trilinear", align_corners=True)[:, 0]

    def offsets(self, shape: Sequence[int], counts: Sequence[int]) -> Sequence[Tensor]:
        """Return z, y and x from the middle of a crop, at ``counts`` points along its sides."""
        axes = [
            torch.linspace((1 - side) / 2, (side - 1) / 2, count, device=self.device)
            for side, count in zip(shape, counts, strict=True)
        ]
        return axes[0][:, None, None], axes[1][:, None], axes[2]


def draw_batch(
    examples: Sequence[Example],
    shape: tuple[int, ...],
    rng: np.random.Generator,
    mirrored_share: float = 0.18,
    spread: tuple[float, float, float] = (13, 5, 10),
    focus: np.ndarray | None = None,
    offset_hu: float = 22,
) -> Batch:
    """Return a crop of each example, on the device that holds them.

    The crops' middles scatter by ``spread`` about ``focus``, or about the side of the chest that is diseased. The
    scanner's calibration is off by up to twice ``offset_hu``.
    """
    draws, is_mirrored = _Draws(len(examples), examples[0].volume.device), rng.random(len(examples)) < mirrored_share
    vectors = [_vectors(*each, spread, focus, rng) for each in zip(examples, is_mirrored, strict=True)]
    table = torch.from_numpy(np.array(vectors, np.float32)).to(draws.device)
    grids = _sampling_grids(table, shape, draws)
    sampled = [_sampled(*each) for each in zip(examples, grids, is_mirrored, strict=True)]
    fields, marks = (torch.stack(each) for each in zip(*sampled, strict=True))
    hu, lung, mass = fields.unbind(1)
    hu, in_scan, in_view = _cut(_scanned(hu, offset_hu, draws), _has(marks, Mark.IN_SCAN), draws)
    is_known = in_scan & ~_has(marks, Mark.MAYBE_LUNG)
    lung, mass = (lung > 0.5) & in_view, (mass > 0.5) & in_view
    is_organ, is_mass_known = _has(marks, Mark.ORGAN) & ~lung, is_known & ~_has(marks, Mark.MAYBE_MASS)
    is_left = _has(marks, Mark.LEFT)
    return Batch(hu, in_scan, lung, is_left, mass, is_organ, is_known, is_mass_known, in_view, grids, table[:, :4])


def _has(marks: Tensor, mark: Mark) -> Tensor:
    return (marks & int(mark)) > 0


def _sampling_grids(vectors: Tensor, shape: tuple[int, ...], draws: _Draws) -> Tensor:
    """Return where each voxel of each crop lies in its chest, as ``grid_sample`` wants it."""
    table = vectors[..., None, None, None]
    *axes, middle, right_hilum, left_hilum, swelling, volume_loss, centre, size = table.unbind(1)
    knots = [side // _KNOT_STEP + 1 for side in shape]
    turned = middle + sum(axis * offset for axis, offset in zip(axes, draws.offsets(shape, knots), strict=True))
    coarse, fine = draws.uniform(0, 3.5), draws.uniform(0, 1)
    z, y, x = (
        axis + coarse * gain * draws.noise(knots, 8) + fine * draws.noise(knots, 2.5)
        for axis, gain in zip(turned.unbind(1), (1.4, 1, 1), strict=True)
    )
    hand, rise, shift = volume_loss.unbind(1)
    x = x - hand * shift * torch.exp(-(((x - hand * shift / 2) / 34) ** 2) - ((y + 12) / 26) ** 2)
    z = z - rise * torch.sigmoid(hand * x / 10) * torch.exp(-(((z + 15) / 40) ** 2) - (x / 70) ** 4)
    place = torch.stack([z, y, x], 1)

    # Healthy hila come in many sizes, as do hearts and aortas, and a mass pushes its neighbours aside.
    vessels = draws.uniform(-0.2, 0.35) * draws.chance(0.6)
    swellings = [
        (hilum, vessels + draws.uniform(-0.08, 0.08), draws.uniform(9, 18)) for hilum in (right_hilum, left_hilum)
    ]
    for point, strength, radius in (*swellings, (swelling, draws.uniform(-0.05, 0.4), draws.uniform(9, 30))):
        away = place - point
        place = place - away * (strength * torch.exp(-away.square().sum(1) / radius**2))[:, None]
    place = ((place + centre) * 2 / (size - 1) - 1).flip(1)
    return functional.interpolate(place, shape, mode="trilinear", align_corners=True).movedim(1, -1)


def _vectors(
    example: Example, is_mirrored: bool, spread: Sequence[float], focus: np.ndarray | None, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return the three axes and the middle of a crop, and then what its warp needs to know of the chest."""
    stretch = np.exp(rng.normal(0, 0.075, 3) + rng.normal(0, 0.06)) * [1, 1, -1 if is_mirrored else 1]
    axes = stretch[:, None] * Rotation.from_rotvec(rng.normal(0, [0.13, 0.08, 0.08])).as_matrix()
    spreads = np.array(spread) * rng.choice([1, 2], p=[0.8, 0.2])
    middle = rng.normal([0, 0, 6 * example.volume_loss[0]] if focus is None else focus, spreads)
    size = np.array(example.volume.shape[1:])
    return [*axes, middle, *example.hila, example.swelling, example.volume_loss, example.centre, size]


def _sampled(example: Example, grid: Tensor, is_mirrored: bool) -> tuple[Tensor, Tensor]:
    """Return the HU, lung and mass, interpolated, and the nearest marks, which are zero beyond the chest's edge."""
    hu, marks = example.volume
    fields = torch.stack([each.float() for each in (hu, _has(marks, Mark.LUNG), _has(marks, Mark.MASS))])
    values = functional.grid_sample(fields[None], grid[None], padding_mode="border", align_corners=True)
    nearest = functional.grid_sample(marks.float()[None, None], grid[None], mode="nearest", align_corners=True)
    return values[0], nearest[0, 0].to(torch.uint8) ^ (int(Mark.LEFT) if is_mirrored else 0)


def _scanned(hu: Tensor, offset_hu: float, draws: _Draws) -> Tensor:
    """Return the HU with some scanner's kernel, slice thickness, noise, shading and saturation."""
    shape = hu.shape[1:]
    for axis, sharpening in enumerate([draws.uniform(-0.15, 0.35) * draws.chance(0.6)] * 3, 1):
        hu = hu + sharpening * (hu - _neighbour_mean(hu, axis))
    hu = torch.lerp(hu, _neighbour_mean(hu, 1), draws.uniform(0, 0.7) * draws.chance(0.45))
    noise_hu = torch.where(draws.chance(0.85), draws.uniform(0, 14), draws.uniform(14, 45))
    hu = (
        hu
        + noise_hu * torch.randn_like(hu)
        + draws.uniform(-offset_hu, offset_hu)
        + draws.uniform(-offset_hu, offset_hu)
    )
    hu = hu + draws.uniform(0, 9) * draws.chance(0.5) * draws.noise(shape, 2.5)
    shading = (draws.uniform(0, 45) * draws.noise(shape, 40) - draws.uniform(0, 110)) * draws.chance(0.12)
    hu = hu + shading * (hu / 1000 + 1).clamp(0, 1)
    return torch.minimum(hu.clamp(min=AIR_HU), draws.uniform(100, 300) + 3000 * draws.chance(0.92))


def _neighbour_mean(values: Tensor, axis: int) -> Tensor:
    size = values.shape[axis]
    padded = torch.cat([values.narrow(axis, 0, 1), values, values.narrow(axis, size - 1, 1)], axis)
    return (padded.narrow(axis, 0, size) + padded.narrow(axis, 2, size)) / 2


def _cut(hu: Tensor, in_scan: Tensor, draws: _Draws) -> tuple[Tensor, Tensor, Tensor]:
    """Return the HU, the voxels in the scan, which may be a slab or a crop, and those in its round field of view."""
    shape = hu.shape[1:]
    z, y, x = draws.offsets(shape, shape)
    half_height = torch.where(draws.chance(0.5), draws.uniform(1, 8), draws.uniform(8, 35))
    in_slab = (z - draws.uniform(-0.3, 0.3) * shape[0]).abs() < half_height
    in_crop = ((x - draws.uniform(-25, 25)).abs() < draws.uniform(22, 45)) & (y.abs() < draws.uniform(25, 60))
    radius = draws.uniform(30, 60) + 999 * draws.chance(0.86)
    y, x = (y + draws.uniform(0, 12)).abs(), (x - draws.uniform(-10, 10)).abs()
    in_scan = in_scan & (in_slab | draws.chance(0.86)) & (in_crop | draws.chance(0.9)) & (y < radius) & (x < radius)
    in_circle = y**2 + x**2 < radius**2
    return torch.where(in_circle, hu, draws.uniform(AIR_HU, -1000)), in_scan, in_scan & in_circle
