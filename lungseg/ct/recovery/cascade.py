"""The cascade that tells lung tissue from its neighbours, one small network a stage.

1. "find" looks at 5 mm for soft tissue where the fit expects lung. The fit is then released from what was found.
2. "grow" looks again, knowing the better fit, the first belief and the lesion's own grey level.
3. "outline" draws the border at 2.5 mm.
"""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from lungseg.ct.fit import LungFit, LungSearch
from lungseg.ct.recovery.features import FitView, Surroundings, belief_maps, grey
from lungseg.imaging.grid import Box, bounding_box
from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import blur
from lungseg.learning.perceptron import Perceptron
from lungseg.modelfile import SHIPPED, load_model, prefixed, save_model
from lungseg.shape.profiles import profile_points
from lungseg.threads import side_by_side

_FILE, _KIND = "recovery.npz", "ct-recovery"
STAGES = ("find", "grow", "outline")
Networks = Mapping[str, Perceptron]
_SUSPECT = 0.2


@cache
def shipped_networks() -> Networks:
    return load_networks(SHIPPED)


def load_networks(folder: Path) -> Networks:
    arrays, _ = load_model(folder / _FILE, _KIND)
    return {stage: Perceptron.from_arrays(arrays.part(stage), [stage]) for stage in STAGES}


def save_networks(folder: Path, networks: Networks, provenance: Mapping[str, Any]) -> None:
    parts = [prefixed(stage, networks[stage].to_arrays([stage])) for stage in STAGES]
    save_model(folder / _FILE, _KIND, ChainMap(*parts), provenance)


@dataclass(frozen=True)
class Question:
    """Voxels for a network to judge."""

    shape: tuple[int, ...]
    voxels: np.ndarray
    features: np.ndarray

    def answer(self, network: Perceptron) -> np.ndarray:
        belief = np.zeros(self.shape, np.float32)
        if len(self.voxels):
            belief[*self.voxels.T] = network.probability(self.features)
        return belief


class Cascade:
    """The questions of each stage for one scan."""

    def __init__(self, search: LungSearch) -> None:
        self.search = search
        self.around = Surroundings(search)

    @cached_property
    def _open(self) -> np.ndarray:
        return (self.around.lung < 0.9) & (self.around.airways < 0.5)

    def find(self, view: FitView) -> Question:
        around = self.around
        near = dilate(view.inside, 2) & (around.soft > 0.4) | view.inside & (around.lung < 0.3)
        return self._coarse_question(view, near & self._open, [])

    def released(self, fit: LungFit, belief: np.ndarray) -> LungFit:
        """The fit, with the landmarks that touch a suspected lesion following the model alone."""
        samples = profile_points(fit.points - 2 * fit.normals, fit.normals, 1, 4.0)
        touching = self.around.grid.nearest(belief, samples).max(axis=1) > 0.5
        return self.search.refit(fit, touching) if touching.any() else fit

    def grow(self, view: FitView, belief: np.ndarray) -> Question:
        near = dilate(belief > _SUSPECT, 1) | dilate(belief > 0.7, 4)
        return self._coarse_question(view, near & self._open, belief_maps(self.around, belief)[0])

    def outline(self, view: FitView, belief: np.ndarray) -> Question:
        scan = self.search.scan
        near = dilate(belief > _SUSPECT)
        coarse = np.argwhere(near)
        voxels = (2 * coarse[:, None] + np.array(list(np.ndindex(2, 2, 2)))).reshape(-1, 3)
        parents = np.repeat(np.arange(len(coarse)), 8)
        usable = (voxels < scan.hu.shape).all(axis=1)
        usable[usable] = (scan.lungs[*voxels[usable].T] == 0) & ~scan.airways[*voxels[usable].T]
        voxels, parents = voxels[usable], parents[usable]
        if not len(voxels):
            return Question(scan.hu.shape, voxels, np.empty((0, 0)))

        maps, level = belief_maps(self.around, belief)
        inherited = _gathered([*maps, *self.around.neighbour_maps], coarse).take(parents, axis=0)
        nearest = view.nearest_landmarks(self.around.grid.to_lps(coarse)).take(parents)
        placed = view.measures(scan.grid.to_lps(voxels).astype(np.float32), nearest)
        return Question(scan.hu.shape, voxels, np.hstack([inherited, placed, self._fine(near, voxels, belief, level)]))

    def _fine(self, near: np.ndarray, voxels: np.ndarray, belief: np.ndarray, level: np.ndarray) -> np.ndarray:
        """Features at 2.5 mm, worked out only in a box around each suspect."""
        suspects, _ = ndimage.label(near)
        owners = suspects[*(voxels // 2).T]

        def features(label: int) -> np.ndarray:
            return self._fine_in(bounding_box(suspects == label, 2), voxels[owners == label], belief, level)

        rows = np.concatenate(side_by_side(features, np.unique(owners).tolist()))
        return rows[np.argsort(np.argsort(owners, kind="stable"))]

    def _fine_in(self, coarse_box: Box, voxels: np.ndarray, belief: np.ndarray, level: np.ndarray) -> np.ndarray:
        scan = self.search.scan
        box = tuple(slice(2 * axis.start, 2 * axis.stop) for axis in coarse_box)
        hu = scan.hu[box]
        belief, level = (_doubled(array[coarse_box], hu.shape) for array in (belief, level))
        difference = np.arcsinh((hu - level) / np.float32(25))
        alike = np.exp(-(difference**2))
        smooth = blur(belief, 1.0)
        maps = [
            grey(hu), difference, blur(np.clip(difference, -2, 2), 0.8), blur(alike, 0.8), smooth,
            blur(smooth * alike, 1.2), blur((1 - smooth) * alike, 1.2), blur(scan.lungs[box] > 0, 1.2),
            blur(smooth * (difference < -1.3), 1.2), blur((1 - smooth) * (difference < -1.3), 1.2),
        ]  # fmt: skip
        return _gathered(maps, voxels - [axis.start for axis in box])

    def _coarse_question(self, view: FitView, chosen: np.ndarray, extra_maps: list[np.ndarray]) -> Question:
        around, voxels = self.around, np.argwhere(chosen)
        points = around.grid.to_lps(voxels).astype(np.float32)
        mapped = _gathered([*around.maps, *view.maps, *extra_maps], voxels)
        placed = view.measures(points, view.nearest_landmarks(points))
        return Question(chosen.shape, voxels, np.hstack([mapped, around.rays(voxels), placed], dtype=np.float32))


def _gathered(maps: list[np.ndarray], voxels: np.ndarray) -> np.ndarray:
    flat = np.ravel_multi_index(tuple(voxels.T), maps[0].shape)
    return np.stack([values.take(flat) for values in maps], axis=1, dtype=np.float32)


def _doubled(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return array.repeat(2, axis=2).repeat(2, axis=1).repeat(2, axis=0)[*map(slice, shape)]
