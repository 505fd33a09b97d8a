"""Random views of the training lesions as the search meets them, with the marks of a simulated user."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lungseg.imaging.hounsfield import SOFT_TISSUE_HU, SOLID_HU, clean_hu
from lungseg.imaging.masks import dilate, erode, fill_holes
from lungseg.imaging.resample import blur
from lungseg.nodules.channels import Marks, view_context
from lungseg.nodules.tissue_map import chest_channels
from lungseg.nodules.view import LESION_RADIUS, View, continued
from training.nodules.data import Case
from training.painting.noise import random_direction, smooth_noise
from training.painting.scanner import shifted

_RADII_MM = np.log([3, 10, 25, 50])
_FIRST_LOOKS, _CLOSEST, _FARTHEST = (0.25, 0.3, 0.35, 0.35), (-0.2, -0.7, -0.9, -1.0), (1.3, 0.9, 0.6, 0.4)
"""By the lesion's radius: the share of views that the search has yet to settle, and the range of their log zoom."""
_CLOSE_UP = (-1.5, -0.5)
_DRAWN = 0.2
"""The share of lesions that are marked with a diameter instead of a click."""
_TURNED = 0.3
"""The share of thin-slice views whose slices are made to run another way, so that no axis is known to end early."""
_TWINNED = 0.05  # A few such examples teach the network to leave a neighbour out.
_MOST_POINTS, _NEAREST_POINTS = 300, 30
_BALL = np.array(sorted(np.ndindex(9, 9, 9), key=lambda index: math.dist(index, (4, 4, 4)))[:_MOST_POINTS]) * 2.0 - 8
"""Points that fill the place of a lesion in its view, the most central first, in units of the scale."""


@dataclass(frozen=True, eq=False)
class Example:
    hu: np.ndarray
    context: np.ndarray
    marks: Marks
    """In cells of the view."""
    target: np.ndarray
    """The share of each cell that is lesion."""
    weight: np.ndarray
    """Of each cell in the loss."""
    is_lesion: bool
    presence_weight: float
    texture: float = np.nan
    volume: float = np.nan
    """The lesion's true volume in cubes of the scale, if the view is one from which it would be measured."""
    previous: np.ndarray | None = None
    chest: np.ndarray | None = None
    """The further channels of the mass network."""


@dataclass(frozen=True, eq=False)
class Outline:
    sure: np.ndarray
    possible: np.ndarray | None
    """Voxels between ``sure`` and this count neither way."""
    corner_mm: np.ndarray
    diameters_mm: np.ndarray
    """The ends of the long axis in each of the wider slices."""
    volume_mm3: float
    texture: float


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
    presence_weight: float = 1.0
    is_close_up: bool = False
    """Whether it holds only the near surroundings of a mass, for the first look at a click in it."""
    tissues: np.ndarray | None = None
    """The tissue map on the scan's own voxels, for the mass network."""

    @classmethod
    def of(
        cls, case: Case, generous: bool = False, hu: np.ndarray | None = None, steps: np.ndarray | None = None
    ) -> "Scene":
        """``hu`` replaces the scan's grey values, and ``steps`` moves them by parts of a voxel."""
        truth, spacing_mm = case.truth, case.truth.spacing_mm
        hu, filled = truth.scan.voxels if hu is None else hu, fill_holes(truth.mask, by_slice=True)
        corner_mm, mask = truth.scan.corner_mm(truth.box) - spacing_mm, np.pad(filled, 1)
        sure, moved_mm = erode(mask) if generous else mask, corner_mm
        if steps is not None:
            hu, sure = shifted(hu, steps), np.pad(shifted(filled, steps), 1)
            sure, moved_mm = np.minimum(sure * (mask.sum() / sure.sum()), 1), corner_mm + steps * spacing_mm
        points_mm = np.argwhere(mask) * spacing_mm + moved_mm
        view = View.fitting(points_mm, None, truth.scan.pixel_mm)
        order = np.argsort(np.linalg.norm(points_mm - view.centre_mm, axis=1))[:: 1 + len(points_mm) // _MOST_POINTS]
        outline = Outline(
            sure,
            mask if generous else None,
            corner_mm,
            long_axes(mask, spacing_mm) + moved_mm,
            len(points_mm) * spacing_mm.prod(),
            float(case.row.get("texture", "nan")),
        )
        return replace(cls.without_lesion(hu, spacing_mm, view), points_mm=points_mm[order], outline=outline)

    @classmethod
    def without_lesion(cls, voxels: np.ndarray, spacing_mm: np.ndarray, view: View) -> "Scene":
        hu, below = continued(clean_hu(voxels), spacing_mm, True, True)
        corner_mm = np.array([-below * spacing_mm[0], 0, 0])
        points_mm = view.centre_mm + _BALL * view.scale_mm
        indices = np.clip(np.rint((points_mm - corner_mm) / spacing_mm).astype(int), 0, np.array(hu.shape) - 1)
        greys = np.minimum(hu[*indices.T], SOFT_TISSUE_HU)
        is_dense = greys >= np.percentile(greys[:_NEAREST_POINTS], 75) - 250  # As a lesion would be, if it were one.
        return cls(hu.astype(np.int16), corner_mm, spacing_mm, points_mm[is_dense], view, None)

    def random_stretch(self, rng: np.random.Generator) -> np.ndarray:
        """Return the factors by which a lesion and its voxels are enlarged along each axis."""
        stretch = np.exp(rng.normal(0, 0.06, 3) + rng.normal(0, 0.08))
        if 0.7 < self.view.scale_mm < 2 and rng.random() < 0.15:
            stretch *= rng.uniform(1, 2.5)  # Large real nodules are the best likeness of masses that there is.
        return stretch

    def example(self, stretch: np.ndarray, rng: np.random.Generator) -> Example:
        marks = self._random_marks(rng)
        view, is_settled = self._random_view(marks, rng)
        may_be_twinned = self.outline and len(marks.click) and not self.is_close_up and self.tissues is None
        is_twinned = bool(may_be_twinned and rng.random() < _TWINNED)
        if is_twinned:
            view = self.view.zoomed_out(rng.uniform(1.0, 1.9))
        view, spacing_mm = View(view.centre_mm * stretch, view.scale_mm * stretch.mean()), self.spacing_mm * stretch
        hu = view.sample(self.hu, self.corner_mm * stretch, spacing_mm)
        hu = (hu + 900) * np.float32(rng.uniform(0.96, 1.04)) + np.float32(rng.normal(-900, 12))
        target, weight = np.zeros((2, *hu.shape), np.float32)
        cells, texture, volume = marks.mapped(lambda points: view.cells(points * stretch)), np.nan, np.nan
        if outline := self.outline:
            target, weight = view.sample(outline.sure, outline.corner_mm * stretch, spacing_mm), weight + 1
            if outline.possible is not None:
                weight -= view.sample(outline.possible, outline.corner_mm * stretch, spacing_mm) - target
                target = np.minimum(target / np.maximum(weight, 1e-3), 1)
            if self.view.scale_mm > 0.6 and rng.random() < 0.04:
                hu = _hollowed(hu, target, rng)
            elif is_settled and not is_twinned:
                texture, volume = outline.texture, outline.volume_mm3 * stretch.prod() / view.scale_mm**3
            cells = _with_idle_points(cells, hu, target, rng)
        chest = None if self.tissues is None else chest_channels(self.tissues, view, np.zeros(3), spacing_mm)
        if chest is None and spacing_mm[0] < 2 * spacing_mm[1] and rng.random() < _TURNED:
            order = rng.permutation(3)
            hu, target, weight = (each.transpose(order) for each in (hu, target, weight))
            cells = cells.mapped(lambda points: points[:, order])
        previous = None
        if is_twinned and (twins := _twinned(hu, target, cells, rng)):
            hu, target, cells, previous = twins
        context, presence_weight = (
            view_context(hu, spacing_mm, view.scale_mm),
            self.presence_weight * cells.is_plain_click,
        )
        volume = volume if cells.is_plain_click else np.nan
        is_lesion = bool(outline)
        return Example(hu, context, cells, target, weight, is_lesion, presence_weight, texture, volume, previous, chest)

    def _random_marks(self, rng: np.random.Generator) -> Marks:
        pixel_mm = self.spacing_mm[1]
        if self.outline and not self.is_close_up and rng.random() < _DRAWN:
            ends_mm = self.outline.diameters_mm[rng.integers(len(self.outline.diameters_mm))]
            spread_mm = rng.uniform(0, 0.35) * (pixel_mm + self.view.scale_mm)
            return Marks(diameter=ends_mm + rng.normal(0, spread_mm, (2, 3)) * (0, 1, 1))
        click_mm = self.points_mm[int(rng.random() * len(self.points_mm) * rng.choice([0.03, 0.3, 0.8, 1]))]
        return Marks(click=click_mm + rng.normal(0, pixel_mm * (2 if rng.random() < 0.05 else 0.3), (1, 3)))

    def _random_view(self, marks: Marks, rng: np.random.Generator) -> tuple[View, bool]:
        """Return a view, and whether it is one at which the search would come to rest."""
        scale_mm = self.view.scale_mm
        share, *zooms = (
            np.interp(np.log(scale_mm * LESION_RADIUS), _RADII_MM, each) for each in (_FIRST_LOOKS, _CLOSEST, _FARTHEST)
        )
        if not self.is_close_up and rng.random() > share:
            spread = rng.choice([0.7, 1.6])
            centre_mm = self.view.centre_mm + rng.normal(0, 0.8 * spread * scale_mm, 3)
            return View(centre_mm, scale_mm * np.exp(rng.normal(0.02, 0.2 * spread))), True
        if len(marks.diameter):
            length_mm = float(np.linalg.norm(marks.diameter[1] - marks.diameter[0]))
            return View.of_ball(marks.diameter.mean(axis=0), length_mm / 2, self.spacing_mm[1]), False
        centre_mm = marks.click[0] + max(rng.uniform(-1, 1), 0) * (self.view.centre_mm - marks.click[0])
        return View(centre_mm, scale_mm * np.exp(rng.uniform(*(_CLOSE_UP if self.is_close_up else zooms)))), False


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
    depth = blur(target, 2.5) + 0.03 * smooth_noise(hu.shape, 3.5, rng)
    return hu + np.clip((depth - rng.uniform(0.68, 0.92)) * 12, 0, 1) * target * (rng.uniform(-1000, -820) - hu)


def _twinned(
    hu: np.ndarray, target: np.ndarray, cells: Marks, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, Marks, np.ndarray | None] | None:
    """Put a copy of the lesion against it. Only a further point tells whether the copy belongs to the lesion."""
    radius = np.cbrt(target.sum() * 0.75 / np.pi)
    steps = np.rint(random_direction(rng) * radius * rng.uniform(0.9, 2.2)).astype(int)
    moved_hu, moved = (ndimage.shift(each, steps, order=0) for each in (hu, target))
    new = np.maximum(moved - target, 0)
    if not len(places := np.argwhere(erode(new > 0.7))):
        return None
    hu = np.maximum(hu, hu + np.minimum(2 * blur(moved, 0.7), 1) * (moved_hu - hu))
    is_inside, point = rng.random() < 0.6, rng.choice(places)
    before, after = (target, target + new) if is_inside else (target + new, target)
    return hu, after, with_point(cells, point, is_inside), before if rng.random() < 0.7 else None


def _with_idle_points(cells: Marks, hu: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> Marks:
    """Add, now and then, points that need not correct anything, as a cautious user does."""
    for _ in range(rng.choice(3, p=(0.9, 0.07, 0.03))):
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
