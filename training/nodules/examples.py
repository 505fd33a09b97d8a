"""Random views of the training lesions as the search meets them, with the marks of a simulated user."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lungseg.imaging.hounsfield import SOLID_HU, clean_hu
from lungseg.imaging.masks import dilate, erode, fill_holes
from lungseg.imaging.resample import blur
from lungseg.nodules.channels import Marks, image_channels
from lungseg.nodules.view import LESION_RADIUS, SIDE, View, continued
from training.nodules.data import Case
from training.nodules.synthetic import random_direction

_RADII_MM = np.log([3, 10, 25, 50])
_FIRST_LOOKS, _CLOSEST, _FARTHEST = (0.25, 0.35, 0.5, 0.5), (-0.1, -0.8, -1.3, -1.7), (1.1, 0.8, 0.45, 0.3)
"""By the lesion's radius: the share of views that the search has yet to settle, and the range of their log zoom."""
_DRAWN = 0.2
"""The share of lesions that are marked with a diameter instead of a click."""
_TURNED = 0.3
"""The share of thin-slice views whose slices are made to run another way, so that no axis is known to end early."""
_TWINNED = 0.09
_MOST_POINTS = 300
_NOISE = np.random.default_rng(0).standard_normal(2**20, np.float32)


@dataclass(frozen=True, eq=False)
class Example:
    image: np.ndarray
    marks: Marks
    """In cells of the view."""
    target: np.ndarray
    """The share of each cell that is lesion."""
    weight: np.ndarray
    """Of each cell in the loss."""
    is_lesion: bool
    presence_weight: float
    previous: np.ndarray | None = None
    corrections: int = 0

    def corrected(self, probability: np.ndarray, rng: np.random.Generator) -> "Example | None":
        """Return the example with a further point in a thick part of the error, or None if nothing is wrong."""
        is_found, is_known = probability > 0.5, self.weight > 0.5
        missed, spilt = (self.target > 0.6) & ~is_found & is_known, (self.target < 0.4) & is_found & is_known
        thickness = np.stack([blur(error, 1.3) * error for error in (missed, spilt)])
        choices = np.flatnonzero(thickness > rng.uniform(0.6, 0.98) * thickness.max())
        if not len(choices):
            return None
        is_spill, *cell = np.unravel_index(rng.choice(choices), thickness.shape)
        return replace(
            self,
            marks=with_point(self.marks, np.array(cell) + rng.uniform(-0.3, 0.3, 3), not is_spill),
            previous=probability if rng.random() < 0.55 else None,
            presence_weight=0.0,
            corrections=self.corrections + 1,
        )


@dataclass(frozen=True, eq=False)
class Outline:
    sure: np.ndarray
    possible: np.ndarray | None
    """Voxels between ``sure`` and this count neither way."""
    corner_mm: np.ndarray
    diameters_mm: np.ndarray
    """The ends of the long axis in each of the wider slices."""


@dataclass(frozen=True, eq=False)
class Scene:
    """A lesion in its surroundings or, without an outline, a place that only looks like one."""

    hu: np.ndarray
    corner_mm: np.ndarray
    spacing_mm: np.ndarray
    points_mm: np.ndarray
    """Where a user may click, the most central first."""
    view: View
    outline: Outline | None
    presence_weight: float

    @classmethod
    def of(cls, case: Case, presence_weight: float = 1.0, generous: bool = False) -> "Scene":
        truth, spacing_mm = case.truth, case.truth.spacing_mm
        mask = np.pad(fill_holes(truth.mask, by_slice=True), 1)
        corner_mm = truth.scan.corner_mm(truth.box) - spacing_mm
        points_mm = np.argwhere(mask) * spacing_mm + corner_mm
        view = View.fitting(points_mm, None, truth.scan.pixel_mm)
        order = np.argsort(np.linalg.norm(points_mm - view.centre_mm, axis=1))[:: 1 + len(points_mm) // _MOST_POINTS]
        outline = Outline(
            erode(mask) if generous else mask,
            mask if generous else None,
            corner_mm,
            long_axes(mask, spacing_mm) + corner_mm,
        )
        scene = cls.without_lesion(truth.scan.voxels, spacing_mm, view)
        return replace(scene, points_mm=points_mm[order], outline=outline, presence_weight=presence_weight)

    @classmethod
    def without_lesion(cls, voxels: np.ndarray, spacing_mm: np.ndarray, view: View) -> "Scene":
        hu, below = continued(clean_hu(voxels), spacing_mm, True, True)
        corner_mm = np.array([-below * spacing_mm[0], 0, 0])
        return cls(hu.astype(np.int16), corner_mm, spacing_mm, view.centre_mm[None], view, None, 1.0)

    def example(self, rng: np.random.Generator) -> Example:
        stretch = np.exp(rng.normal(0, 0.07, 3) + rng.normal(0, 0.06))
        if 0.7 < self.view.scale_mm < 2 and rng.random() < 0.2:
            stretch *= rng.uniform(1, 2.5)  # Large real nodules are the best likeness of masses that there is.
        marks = self._random_marks(rng)
        view = self._random_view(marks, rng)
        is_twinned = bool(self.outline and len(marks.click) and rng.random() < _TWINNED)
        if is_twinned:
            view = self.view.zoomed_out(rng.uniform(1.0, 1.9))
        view, spacing_mm = View(view.centre_mm * stretch, view.scale_mm * stretch.mean()), self.spacing_mm * stretch
        voxels, corner_mm = self._rescanned(rng)
        hu = view.sample(voxels, corner_mm * stretch, spacing_mm)
        hu = (hu + 900) * np.float32(rng.uniform(0.93, 1.07)) + np.float32(rng.normal(-900, 20))
        target, weight = np.zeros((2, *hu.shape), np.float32)
        cells = marks.mapped(lambda points: view.cells(points * stretch))
        if outline := self.outline:
            target, weight = view.sample(outline.sure, outline.corner_mm * stretch, spacing_mm), weight + 1
            if outline.possible is not None:
                weight -= view.sample(outline.possible, outline.corner_mm * stretch, spacing_mm) - target
                target = np.minimum(target / np.maximum(weight, 1e-3), 1)
            if self.view.scale_mm > 0.6 and rng.random() < 0.05:
                hu = _hollowed(hu, target, rng)
            cells = _with_idle_points(cells, hu, target, rng)
        is_thin = spacing_mm[0] < 2 * spacing_mm[1]
        order = rng.permutation(3) if is_thin and rng.random() < _TURNED else np.array([0, *rng.permutation([1, 2])])
        flips = rng.random(3) < 0.5
        hu, target, weight = (
            np.ascontiguousarray(np.flip(each, tuple(np.flatnonzero(flips).tolist())).transpose(order))
            for each in (hu, target, weight)
        )
        cells = cells.mapped(lambda points: np.where(flips, SIDE - 1 - points, points)[:, order])
        if is_twinned and (twins := _twinned(hu, target, cells, rng)):
            hu, target, cells, previous = twins
            return Example(image_channels(hu, spacing_mm, view.scale_mm), cells, target, weight, True, 0.0, previous, 1)
        image = image_channels(hu, spacing_mm, view.scale_mm)
        return Example(image, cells, target, weight, outline is not None, self.presence_weight * cells.is_plain_click)

    def _rescanned(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the voxels and their corner, at times moved by half a voxel or with more noise."""
        hu, corner_mm = self.hu, self.corner_mm.copy()
        if rng.random() < 0.3:
            for axis in np.flatnonzero(rng.random(3) < 0.7):
                rows = np.moveaxis(hu, axis, 0)
                hu = np.moveaxis((rows[1:] + rows[:-1]) // 2, 0, axis)
                corner_mm[axis] += self.spacing_mm[axis] / 2
        if rng.random() < 0.3 and hu.size < len(_NOISE):
            start = rng.integers(len(_NOISE) - hu.size)
            hu = hu + _NOISE[start : start + hu.size].reshape(hu.shape) * np.float32(rng.uniform(0, 45))
        return hu, corner_mm

    def _random_marks(self, rng: np.random.Generator) -> Marks:
        pixel_mm = self.spacing_mm[1]
        if self.outline and rng.random() < _DRAWN:
            ends_mm = self.outline.diameters_mm[rng.integers(len(self.outline.diameters_mm))]
            return Marks(diameter=ends_mm + rng.normal(0, 0.25 * (pixel_mm + self.view.scale_mm), (2, 3)) * (0, 1, 1))
        click_mm = self.points_mm[int(rng.random() * len(self.points_mm) * rng.choice([0.15, 0.8, 1]))]
        if self.outline is None:
            click_mm = click_mm + rng.normal(0, rng.choice([1, 3]) * self.view.scale_mm, 3)
        return Marks(click=click_mm + rng.normal(0, pixel_mm * (2 if rng.random() < 0.06 else 0.3), (1, 3)))

    def _random_view(self, marks: Marks, rng: np.random.Generator) -> View:
        scale_mm = self.view.scale_mm
        share, low, high = (
            np.interp(np.log(scale_mm * LESION_RADIUS), _RADII_MM, each) for each in (_FIRST_LOOKS, _CLOSEST, _FARTHEST)
        )
        if rng.random() > share:
            return View(
                self.view.centre_mm + rng.normal(0, 0.8 * scale_mm, 3), scale_mm * np.exp(rng.normal(0.04, 0.2))
            )
        if len(marks.diameter):
            length_mm = float(np.linalg.norm(marks.diameter[1] - marks.diameter[0]))
            return View.of_ball(marks.diameter.mean(axis=0), length_mm / 2, self.spacing_mm[1])
        centre_mm = marks.click[0] + max(rng.uniform(-1, 1), 0) * (self.view.centre_mm - marks.click[0])
        return View(centre_mm, scale_mm * np.exp(rng.uniform(low, high)))


def long_axes(mask: np.ndarray, spacing_mm: np.ndarray, least_share: float = 0.8) -> np.ndarray:
    """Return the ends of the long axis, border to border, in each slice with that share of the largest area."""
    areas, axes = np.count_nonzero(mask, axis=(1, 2)), []
    for layer in np.flatnonzero(areas >= least_share * areas.max()):
        points = np.argwhere(mask[layer]) * spacing_mm[1:]
        ends = [points[0]]
        for _ in range(3):
            ends.append(points[np.linalg.norm(points - ends[-1], axis=1).argmax()])
        way = ends[-1] - ends[-2]
        beyond = way / (np.linalg.norm(way) + 1e-6) * 0.4 * spacing_mm[1]
        axes.append([[layer * spacing_mm[0], *(ends[-2] - beyond)], [layer * spacing_mm[0], *(ends[-1] + beyond)]])
    return np.array(axes)


def _hollowed(hu: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    depth = blur(target, 2.5) + 0.03 * blur(rng.standard_normal(hu.shape, np.float32), 1.5) / 0.08
    return hu + np.clip((depth - rng.uniform(0.68, 0.92)) * 12, 0, 1) * target * (rng.uniform(-1000, -820) - hu)


def _twinned(
    hu: np.ndarray, target: np.ndarray, cells: Marks, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, Marks, np.ndarray | None] | None:
    """Put a copy of the lesion against it. Only a further point tells whether the copy belongs to the lesion."""
    radius = np.cbrt(target.sum() * 0.75 / np.pi)
    steps = np.rint(random_direction(rng) * radius * rng.uniform(0.9, 2.0)).astype(int)
    moved_hu, moved = (ndimage.shift(each, steps, order=0) for each in (hu, target))
    new = np.maximum(moved - target, 0)
    if not len(places := np.argwhere(erode(new > 0.7))):
        return None
    hu = np.maximum(hu, hu + np.minimum(2 * blur(moved, 0.7), 1) * (moved_hu - hu))
    is_inside, point = rng.random() < 0.6, rng.choice(places)
    before, after = (target, target + new) if is_inside else (target + new, target)
    return hu, after, with_point(cells, point, is_inside), before if rng.random() < 0.8 else None


def _with_idle_points(cells: Marks, hu: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> Marks:
    """Add, now and then, points that need not correct anything, as a cautious user does."""
    while rng.random() < 0.1:
        is_inside = rng.random() < 0.5
        places = target > 0.7 if is_inside else dilate(target > 0.5, 6) & (target < 0.2)
        if not is_inside and (places & (hu > SOLID_HU)).any():
            places &= hu > SOLID_HU
        if places.any():
            cells = with_point(cells, rng.choice(np.argwhere(places)), is_inside)
    return cells


def with_point(marks: Marks, point: np.ndarray, is_inside: bool) -> Marks:
    if is_inside:
        return replace(marks, include=np.vstack([marks.include, point]))
    return replace(marks, exclude=np.vstack([marks.exclude, point]))
