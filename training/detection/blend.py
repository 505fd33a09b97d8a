"""Blending real nodules into a scan: in open lung, on vessels and on the pleura.

A nodule is added to what is there, as tissue that displaces air. The scan's own vessels and noise run on through the
border, so that there is no edge but the nodule's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lungseg.imaging.hounsfield import BONE_FROM_HU, BORDER_HU
from lungseg.imaging.masks import signed_distance
from lungseg.imaging.resample import halve
from lungseg.nodules.detection.volume import Volume
from training.detection.donors import Donor

PLACES = {"free": 0.5, "vessel": 0.3, "pleura": 0.2}
"""Shares for nodules that did not lie on the pleura. Those that did go back onto it."""
_SATURATED_HU = 20  # A nodule on a vessel gets no denser than tissue.
_VESSEL_HU = -650  # A brighter voxel of 2 mm in the lung holds a vessel.
_CROWDED_HU = -450  # A nodule would not show in denser surroundings.
_APART_MM = 14  # Nodules lie this far apart, so that each is judged alone.
_TRIES = 40  # A graft that finds no room in so many places is left out.
_MARCH_MM = np.arange(0, 14, 0.5)  # The wall is sought at these distances from a place 4 to 7 mm inside the lung.


@dataclass(frozen=True)
class Graft:
    """A donor, enlarged by ``scale`` and thinned by ``density``."""

    donor: Donor
    scale: float = 1.0
    density: float = 1.0

    @property
    def radius_mm(self) -> float:
        return self.donor.radius_mm * self.scale


@dataclass(frozen=True)
class Planted:
    graft: Graft
    centre: np.ndarray


def blend(
    volume: Volume, grafts: Sequence[Graft], taken: np.ndarray, rng: np.random.Generator
) -> tuple[Volume, list[Planted]]:
    """Return a copy with the grafts that find room. ``taken`` has a row (z, y, x, radius) for each ball to avoid."""
    sites, hu, planted = _Sites(volume, rng), volume.hu.copy(), []
    for graft in sorted(grafts, key=lambda each: -each.radius_mm):
        place = "pleura" if graft.donor.to_wall_mm is not None else str(rng.choice([*PLACES], p=[*PLACES.values()]))
        for _ in range(_TRIES):
            pose = sites.on_pleura(graft) if place == "pleura" else sites.in_lung(graft, place == "vessel")
            if pose is None:
                continue
            centre, turn = pose
            if np.all(np.linalg.norm(taken[:, :3] - centre, axis=1) > taken[:, 3] + graft.radius_mm + _APART_MM):
                add_tissue(hu, graft.density * graft.donor.standard_tissue(graft.scale), centre, turn)
                taken = np.vstack([taken, [*centre, graft.radius_mm]])
                planted.append(Planted(graft, centre))
                break
    return replace(volume, hu=hu), planted


def add_tissue(hu: np.ndarray, tissue: np.ndarray, centre: np.ndarray, turn: Rotation) -> None:
    """Add a cube of tissue fractions to ``hu`` in place. Where there was little air, little is added."""
    reach = len(tissue) // 2
    starts = np.maximum(np.rint(centre).astype(int) - reach, 0)
    host = hu[tuple(slice(start, round(c) + reach + 1) for start, c in zip(starts, centre, strict=True))]
    back = turn.inv().as_matrix()
    order = 3 if reach < 16 else 1
    tissue = ndimage.affine_transform(tissue, back, reach + back @ (starts - centre), host.shape, order=order)
    lung_hu = min(np.percentile(host[::2, ::2, ::2], 20), -600)
    ceiling = np.maximum(np.maximum(host, lung_hu * (1 - tissue)), _SATURATED_HU)
    host[...] = np.minimum(host - lung_hu * tissue, np.minimum(ceiling, BONE_FROM_HU))


Placement = tuple[np.ndarray, Rotation]


class _Sites:
    """Random places in the lungs of one volume."""

    def __init__(self, volume: Volume, rng: np.random.Generator) -> None:
        self.hu, self.rng = volume.hu, rng
        self.depth_mm = -2 * signed_distance(volume.lungs)
        self.lung = np.argwhere(self.depth_mm > 2)
        self.vessels = np.argwhere((self.depth_mm > 4) & (halve(volume.hu) > _VESSEL_HU))
        self.rim = np.argwhere((self.depth_mm > 4) & (self.depth_mm < 7))

    def in_lung(self, graft: Graft, on_vessel: bool) -> Placement | None:
        voxel = self.rng.choice(self.vessels if on_vessel and len(self.vessels) else self.lung)
        centre = 2 * voxel + self.rng.uniform(-0.5, 1.5, 3)
        if on_vessel:
            centre += Rotation.random(None, self.rng).apply([0, 0, graft.radius_mm * self.rng.uniform(0.4, 1.2)])
        is_deep = self.depth_mm[tuple(voxel)] > 0.8 * graft.radius_mm
        return (centre, self._upright_turn()) if is_deep and self._has_air(centre, graft) else None

    def on_pleura(self, graft: Graft) -> Placement | None:
        voxel = self.rng.choice(self.rim)
        around = self.depth_mm[tuple(slice(max(index - 2, 0), index + 3) for index in voxel)]
        outwards = -np.array([gradient.mean() for gradient in np.gradient(around)])
        outwards /= np.linalg.norm(outwards) + 1e-6
        path = 2 * voxel + 0.5 + _MARCH_MM[:, None] * outwards
        dense = ndimage.map_coordinates(self.hu, path.T, order=1, mode="nearest") > BORDER_HU
        if dense[0] or not dense[dense.argmax() :].all():
            return None
        if graft.donor.to_wall_mm is None:
            gap_mm, turn = graft.radius_mm * self.rng.uniform(0.3, 1.2), self._upright_turn()
        else:
            gap_mm = graft.scale * np.linalg.norm(graft.donor.to_wall_mm) - self.rng.uniform(0, 1.2)
            turn = Rotation.align_vectors(outwards, graft.donor.to_wall_mm + 1e-6)[0]
        centre = path[dense.argmax()] - gap_mm * outwards
        return (centre, turn) if self._has_air(centre - 0.5 * graft.radius_mm * outwards, graft) else None

    def _upright_turn(self) -> Rotation:
        """Return any turn within the slices, and a slight tilt."""
        return Rotation.from_euler("xyz", [self.rng.uniform(0, 2 * np.pi), *self.rng.normal(0, 0.25, 2)])

    def _has_air(self, centre: np.ndarray, graft: Graft) -> bool:
        """Tell whether a nodule would show here, and not drown in a large vessel or the wall."""
        reach = max(round(0.6 * graft.radius_mm), 1)
        starts = np.rint(centre).astype(int) - reach
        if starts.min() < 0 or np.any(starts + 2 * reach >= self.hu.shape):
            return False
        return bool(self.hu[tuple(slice(start, start + 2 * reach + 1) for start in starts)].mean() < _CROWDED_HU)
