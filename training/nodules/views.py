"""Random views of the training lesions, as the search meets them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lungseg.imaging.hounsfield import clean_hu
from lungseg.imaging.masks import erode
from lungseg.nodules.view import View, channels, continued
from training.nodules.data import Case

Example = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The input, the share of each voxel that is lesion, and each voxel's weight in the loss."""

_FIRST_LOOKS = 0.4
_TURNED = 0.3
"""The share of thin-slice views whose slices are made to run another way, so that no axis is known to end early."""
_SUBSOLID_REPEATS = 2


@dataclass(frozen=True, eq=False)
class Scene:
    hu: np.ndarray
    corner_mm: np.ndarray
    spacing_mm: np.ndarray
    sure: np.ndarray
    possible: np.ndarray | None
    """Voxels between ``sure`` and this count neither way."""
    mask_corner_mm: np.ndarray
    points_mm: np.ndarray
    view: View

    @classmethod
    def of(cls, case: Case, generous: bool = False) -> "Scene":
        truth, spacing_mm = case.truth, case.truth.spacing_mm
        hu, below = continued(clean_hu(truth.scan.voxels), spacing_mm, True, True)
        corner_mm = truth.scan.corner_mm(truth.box)
        points_mm = np.argwhere(truth.mask) * spacing_mm + corner_mm
        mask = np.pad(truth.mask, 1)
        return cls(
            hu.astype(np.int16),
            np.array([-below * spacing_mm[0], 0, 0]),
            spacing_mm,
            erode(mask) if generous else mask,
            mask if generous else None,
            corner_mm - spacing_mm,
            points_mm[:: max(1, len(points_mm) // 500)],
            View.fitting(points_mm, None, truth.scan.pixel_mm),
        )

    def example(self, rng: np.random.Generator) -> Example:
        view = self._random_view(rng)
        stretch = np.exp(rng.normal(0, 0.07, 3))
        spacing_mm = self.spacing_mm * stretch
        view = View(view.centre_mm * stretch, view.scale_mm)
        hu = view.sample(self.hu, self.corner_mm * stretch, spacing_mm)
        target = view.sample(self.sure, self.mask_corner_mm * stretch, spacing_mm)
        weight = np.ones_like(target)
        if self.possible is not None:
            weight -= view.sample(self.possible, self.mask_corner_mm * stretch, spacing_mm) - target
            target = np.minimum(target / np.maximum(weight, 1e-3), 1)
        hu = (hu + 900) * np.float32(rng.uniform(0.93, 1.07)) + np.float32(rng.normal(-900, 20))
        is_thin = spacing_mm[0] < 2 * spacing_mm[1]
        order = rng.permutation(3) if is_thin and rng.random() < _TURNED else [0, *rng.permutation([1, 2])]
        flips = tuple(np.flatnonzero(rng.random(3) < 0.5).tolist())
        hu, target, weight = (
            np.ascontiguousarray(np.flip(each, flips).transpose(order)) for each in (hu, target, weight)
        )
        return channels(hu, spacing_mm, view.scale_mm), target, weight

    def _random_view(self, rng: np.random.Generator) -> View:
        scale_mm = self.view.scale_mm
        if rng.random() > _FIRST_LOOKS:
            return View(self.view.centre_mm + rng.normal(0, 0.6 * scale_mm, 3), scale_mm * np.exp(rng.normal(0, 0.22)))
        click_mm = self.points_mm[rng.integers(len(self.points_mm))] + rng.normal(0, 0.5, 3) * self.spacing_mm[1]
        scale_mm *= np.exp(rng.uniform(-1.25 if scale_mm > 1.5 else -0.6, 0.85))
        return View(click_mm, max(scale_mm, 0.6 * self.spacing_mm[1]))


def scene_pools(
    patches: Sequence[Case], cubes: Sequence[Case], painted: Sequence[Case], ellipsoids: Sequence[Case]
) -> list[tuple[float, list[Scene]]]:
    """Each kind of scene, with its share of the examples."""
    real = [
        scene
        for case in patches
        for scene in [Scene.of(case)] * (_SUBSOLID_REPEATS if float(case.row["texture"]) < 4.5 else 1)
    ]
    return [
        (0.6, real),
        (0.07, [Scene.of(case, generous=True) for case in cubes]),
        (0.22, [Scene.of(case) for case in painted]),
        (0.11, [Scene.of(case) for case in ellipsoids]),
    ]


def draw_example(pools: Sequence[tuple[float, Sequence[Scene]]], rng: np.random.Generator) -> Example:
    scenes = pools[rng.choice(len(pools), p=[share for share, _ in pools])][1]
    return scenes[int(rng.integers(len(scenes)))].example(rng)
