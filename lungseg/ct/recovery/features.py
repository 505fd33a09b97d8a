"""What the cascade sees of a voxel: its grey surroundings, what encloses it, and where it lies against the fit.

Wide context is measured on the half grid (5 mm), and lengths in voxels refer to the grid in use.
"""

from functools import cached_property
from itertools import product

import numpy as np
from scipy.spatial import cKDTree

from lungseg.ct.fit import LungFit, LungSearch
from lungseg.imaging.resample import blur, halve

FAT_HU = -40
BRIGHT_HU = 170
_SOFT, _LUNG, _FAT, _BRIGHT = range(4)
_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])
_RAY_STEPS = 9
_PROFILE_MM = np.array([-16, -10, -5, 5, 10, 16], np.float32)


def grey(hu: np.ndarray) -> np.ndarray:
    """Soft tissue spread out, air and bone squeezed."""
    return np.arcsinh((hu - np.float32(30)) / np.float32(60))


class Surroundings:
    """The maps of one scan that do not depend on the fit."""

    def __init__(self, search: LungSearch) -> None:
        self.search, self.scan = search, search.scan
        self.grid = self.scan.grid.halved()
        hu = self.scan.hu
        self.hu = halve(hu)
        self.lung = _share(self.scan.lungs > 0)
        self.airways = _share(self.scan.airways)
        self.fat = _share((hu < FAT_HU) & (hu > -250) & (self.scan.lungs == 0))
        self.bright = _share(hu > BRIGHT_HU)
        self.soft = _share((hu >= FAT_HU) & (hu <= BRIGHT_HU) & (self.scan.lungs == 0))

    @cached_property
    def maps(self) -> list[np.ndarray]:
        level = np.clip(self.hu, FAT_HU, BRIGHT_HU) / 100
        weights = [blur(self.soft, sigma) + 0.02 for sigma in (1, 2.5)]
        means = [blur(self.soft * level, sigma) / weight for sigma, weight in zip((1, 2.5), weights, strict=True)]
        roughness = np.sqrt(blur(self.soft * (level - means[0]) ** 2, 1) / weights[0])
        lungs = [blur(self.lung, sigma) for sigma in (2, 4)]
        airways = np.log(blur(self.airways, 3) + 1e-3)
        return [grey(self.hu), self.soft, *weights, *means, roughness, *self.neighbour_maps, *lungs, airways]

    @cached_property
    def neighbour_maps(self) -> list[np.ndarray]:
        """How much fat, bone or contrast, and lung lie close by."""
        return [*(blur(kind, sigma) for kind in (self.fat, self.bright) for sigma in (0.8, 2)), blur(self.lung, 1)]

    def rays(self, voxels: np.ndarray) -> np.ndarray:
        """For half-grid voxels, what 26 rays meet first: lung, fat or something bright."""
        kinds = np.select([self.lung > 0.5, self.bright > 0.3, self.soft < 0.55], [_LUNG, _BRIGHT, _FAT], _SOFT)
        kinds[(kinds == _FAT) & (self.hu < -250)] = _SOFT  # Partial volume at the lung's border.
        kinds = np.pad(kinds.astype(np.uint8), _RAY_STEPS)
        strides = np.array(kinds.strides)
        starts = (voxels + _RAY_STEPS) @ strides
        met = np.zeros((len(_DIRECTIONS), len(voxels)), np.uint8)
        to_lung = np.zeros_like(met)
        for direction, first, nearness in zip(_DIRECTIONS, met, to_lung, strict=True):
            steps = round(_RAY_STEPS / np.linalg.norm(direction))
            for step in range(1, steps + 1):
                kind = kinds.take(starts + step * (direction @ strides))
                first += kind * (first == _SOFT)
                np.maximum(nearness, (kind == _LUNG) * np.uint8(1 + 8 * (steps - step) // steps), out=nearness)
        lung, reached = met == _LUNG, to_lung > 0
        units = (_DIRECTIONS / np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)).astype(np.float32)
        pull = units.T @ to_lung.astype(np.float32) / 26
        counts = [lung, met == _FAT, met == _BRIGHT, reached, lung & lung[::-1], reached & reached[::-1]]
        summaries = [*(count.sum(axis=0, dtype=np.uint8) for count in counts), to_lung.sum(axis=0, dtype=np.uint8)]
        vertical = [to_lung[_DIRECTIONS.tolist().index(way)] for way in ([1, 0, 0], [-1, 0, 0])]
        return np.column_stack([*summaries, *vertical, np.linalg.norm(pull, axis=0), pull[0]]).astype(np.float32)


class FitView:
    """The maps and measures that depend on one fit."""

    def __init__(self, around: Surroundings, fit: LungFit) -> None:
        self.around, self.fit = around, fit
        search = around.search
        self.landmarks = np.flatnonzero(search.present)
        self.tree = cKDTree(fit.points[self.landmarks], balanced_tree=False)
        self.inside = search.present_mesh.interior(around.grid.to_indices(fit.points), around.hu.shape)

    @cached_property
    def maps(self) -> list[np.ndarray]:
        missing = self.inside * self.around.soft
        return [blur(self.inside, 2), *(np.sqrt(blur(missing, sigma)) for sigma in (1, 2, 4))]

    @cached_property
    def _landmark_table(self) -> np.ndarray:
        model, fit = self.around.search.model, self.fit
        mirrored = np.where(model.sides == 1, -1, 1)[:, None] ** np.array([1, 0, 0])
        shifts = np.clip(fit.shifts_mm, -30, 10) * fit.seen
        near = model.mesh.smoothed(shifts, 3)
        offsets = np.sum((fit.points - fit.rigid_points) * fit.normals, axis=1)
        columns = [model.shapes.mean * mirrored, fit.normals * mirrored, model.sides, model.spread_mm, offsets]
        return np.column_stack([*columns, shifts, near, model.mesh.smoothed(near, 16)]).astype(np.float32)

    def nearest_landmarks(self, points: np.ndarray) -> np.ndarray:
        return self.landmarks[self.tree.query(points, eps=0.2)[1]]

    def measures(self, points: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """The depth of points below the fitted surface, and what is known of the landmark nearest to each."""
        table = self._landmark_table.take(nearest, axis=0)
        normals = self.fit.normals.astype(np.float32).take(nearest, axis=0)
        away = points - self.fit.points.astype(np.float32).take(nearest, axis=0)
        height = np.einsum("ij,ij->i", away, normals)
        distance = np.sqrt(np.einsum("ij,ij->i", away, away))
        along = (points.T[:, None] + _PROFILE_MM[:, None] * normals.T[:, None]).T
        profile = grey(self.around.scan.grid.nearest(self.around.scan.hu, along))
        return np.column_stack([np.arcsinh(height / 5), np.arcsinh(distance / 5), table, profile])


def belief_maps(around: Surroundings, belief: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Maps of an earlier stage's belief on the half grid, and the grey level of the suspected lesion nearby."""
    weight = belief**2 * around.soft
    level = (blur(weight * np.clip(around.hu, FAT_HU, BRIGHT_HU), 3) + 0.004) / (blur(weight, 3) + 1e-4)
    unlike = np.minimum(np.abs(around.hu - level), 80) / 40
    alike = np.exp(-(((around.hu - level) / 25) ** 2))
    maps = [belief, *(np.sqrt(blur(belief, sigma)) for sigma in (1, 2, 4)), unlike, blur(alike, 1), level / 100]
    return [*maps, np.sqrt(blur(belief * alike, 2))], level


def _share(mask: np.ndarray) -> np.ndarray:
    return halve(mask.view(np.uint8))
