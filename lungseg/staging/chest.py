"""A map of the chest: the surfaces that a lesion may touch, and the landmarks of the nodal stations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk
from scipy.spatial import cKDTree

from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.airways import find_airways
from lungseg.ct.lobes.result import LobeResult
from lungseg.ct.mask_fit import fit_to_mask
from lungseg.ct.model import shipped_model
from lungseg.ct.result import LungResult
from lungseg.ct.scale import working_array
from lungseg.ct.sites import SITES, site_numbers
from lungseg.imaging.box_mask import BoxMask, read_masks
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.hounsfield import AERATED_HU, AIR_HU, BRIGHTEST_FAT_HU, check_ct, clean_hu, stored_offset
from lungseg.imaging.mask_geometry import border_points, holds
from lungseg.imaging.working_grid import native_mask
from lungseg.staging.landmarks import Landmarks, find_landmarks

NO_POINTS = np.empty((0, 3))
_VESSELS = ("aorta", "pulmonary_artery", "vena_cava")
ORGANS = ("heart", *_VESSELS, "oesophagus", "vertebrae")
_APART_MM = 2.0  # Points this far apart give distances within about a millimetre.
_DEEPEST_PLEURA_MM = 20.0
"""A border this far inside the shape model is that of a vessel or a tumour which the lung's mask leaves out."""
_BESIDE_MM = 10.0
"""Pleura this near to the spine is the chest wall's. Within twice that of an organ that it faces, it is mediastinal."""
_MAIN_BRONCHUS_MM = {-1: 22.0, 1: 45.0}
"""From the carina to the usual origin of the right and the left upper lobe's bronchus."""


@dataclass(frozen=True, eq=False)
class ChestMap:
    grid: Grid = field(repr=False)
    surfaces: Mapping[str, np.ndarray] = field(repr=False)
    """Points in LPS millimetres, by the name of each structure. One that the scan does not show has none."""
    masks: Mapping[str, BoxMask] = field(repr=False)
    """Those of the lungs, the lobes, the anatomy and its signs."""
    landmarks: Landmarks | None

    def holds(self, points_lps: np.ndarray, *names: str) -> np.ndarray:
        """Tell which points lie in any of these structures."""
        inside = np.zeros(points_lps.shape[:-1], bool)
        for name in self.masks.keys() & names:
            inside |= holds(self.masks[name], self.grid, points_lps)
        return inside

    def mask_on(self, grid: Grid, name: str) -> np.ndarray:
        return read_masks([self.masks.get(name)], self.grid, grid)


class HuSampler:
    """Reads a scan in HU at points and on small grids, without a copy of the scan."""

    def __init__(self, image: sitk.Image) -> None:
        self.image, self.grid, self._offset = image, Grid.of(image), stored_offset(image)

    def at(self, points_lps: np.ndarray) -> np.ndarray:
        return clean_hu(self.grid.sample(sitk.GetArrayViewFromImage(self.image), points_lps) - self._offset)

    def on(self, grid: Grid) -> np.ndarray:
        values = grid.read(self.image, linear=True, outside=AIR_HU + self._offset)
        return clean_hu(values.astype(np.float32) - self._offset)


def map_chest(
    image: sitk.Image,
    lungs: LungResult,
    anatomy: AnatomyResult,
    lobes: LobeResult | None = None,
    pleural: Sequence[BoxMask] = (),
) -> ChestMap:
    """``pleural`` is any fluid or air, which lies between the lung and the chest wall."""
    grid, masks = lungs.grid, {**lungs.masks, **anatomy.masks, **anatomy.signs, **(lobes.masks if lobes else {})}
    if "airways" not in masks and (airways := _airways(image, lungs, masks["body"])):
        masks["airways"] = airways
    landmarks = find_landmarks(masks, grid)
    organs = {name: masks[name] for name in ORGANS if name in masks}
    # The anatomy is found at 2.5 mm, so a vessel's mask can hold the thin plane of fat around it.
    voxels, fat = sitk.GetArrayViewFromImage(image), BRIGHTEST_FAT_HU + stored_offset(image)
    organs |= {e: BoxMask(m.voxels & (voxels[m.box] > fat), m.box) for e, m in organs.items() if e in _VESSELS}
    surfaces = {name: _border([organs[name]] if name in organs else [], grid) for name in ORGANS}
    surfaces |= _pleural_surfaces(lungs, pleural, surfaces) | _airway_surfaces(masks, grid, landmarks)
    return ChestMap(grid, surfaces | {"fissure": _fissures(masks, grid)}, masks, landmarks)


def _airways(image: sitk.Image, lungs: LungResult, body: BoxMask) -> BoxMask | None:
    """Find the trachea and the main bronchi, which the user's own lungs come without."""
    hu, cubes = working_array(check_ct(image)[0])
    across = np.flatnonzero(read_masks(lungs.lung_masks, lungs.grid, cubes).any(axis=(0, 1)))
    air = (hu < AERATED_HU) & read_masks([body], lungs.grid, cubes)
    found = find_airways(hu, air, float(across[0] + across[-1]) / 2)
    if not found.any():
        return None
    box = bounding_box(found, 1)
    return native_mask(found[box].astype(np.float32), cubes.cropped(box), lungs.grid, 0.0, lambda e, _: e > 0.5)


def _border(masks: Sequence[BoxMask], grid: Grid) -> np.ndarray:
    """Return the border of the masks' union. The edge of the scan is no border."""
    found = [NO_POINTS]
    for mask in masks:
        points, beyond = border_points(mask, grid, _APART_MM)
        found.append(points[grid.holds(beyond) & ~np.any([holds(other, grid, beyond) for other in masks], axis=0)])
    return np.vstack(found)


def _pleural_surfaces(
    lungs: LungResult, pleural: Sequence[BoxMask], surfaces: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Name each point of the lungs' border after the nearest landmark of the shape model."""
    model, landmarks = shipped_model(), fit_to_mask(lungs).landmarks_lps
    tree, normals, sites = cKDTree(landmarks), model.mesh.normals(landmarks), np.take(SITES, site_numbers(model))
    is_medial = normals[:, 0] * np.where(model.sides == 1, 1, -1) > 0.7
    sites = np.where(sites == "apex", np.where(is_medial, "mediastinum", "wall"), sites)
    # The diaphragm falls steeply behind the dome, where the model's own sites end.
    inwards = np.array([landmarks[model.sides == side].mean(axis=0) for side in (1, 2)])[model.sides - 1] - landmarks
    is_low = (inwards[:, 2] > 0) & (normals[:, 2] < -0.3) & (np.sum(inwards[:, :2] * normals[:, :2], axis=1) > 0)
    sites[is_low & (sites == "wall")] = "diaphragm"
    if len(organs := np.vstack([surfaces[name][::4] for name in ORGANS if name != "vertebrae"])):
        gaps_mm, nearest = cKDTree(organs).query(landmarks, eps=0.3)
        is_facing = np.sum((organs[nearest] - landmarks) * normals, axis=1) > 0
        sites[(sites == "wall") & (gaps_mm < 2 * _BESIDE_MM) & is_facing] = "mediastinum"
    if len(spine := surfaces["vertebrae"]):
        is_near = cKDTree(spine[::4]).query(landmarks, distance_upper_bound=_BESIDE_MM)[0] < np.inf
        sites[is_near & (sites == "mediastinum")] = "wall"

    def named(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest = tree.query(points, eps=0.3)[1]
        is_outer = np.sum((landmarks[nearest] - points) * normals[nearest], axis=1) < _DEEPEST_PLEURA_MM
        return points[is_outer], sites[nearest[is_outer]]

    points, names = named(np.vstack([_border([each], lungs.grid) for each in lungs.lung_masks]))
    pleura = points[names != "hilum"]
    if pleural:
        points, names = named(_border([*lungs.lung_masks, *pleural], lungs.grid))
    parts = {"chest_wall": "wall", "diaphragm": "diaphragm", "mediastinum": "mediastinum"}
    return {"pleura": pleura} | {name: points[names == site] for name, site in parts.items()}


def _airway_surfaces(masks: Mapping[str, BoxMask], grid: Grid, landmarks: Landmarks | None) -> dict[str, np.ndarray]:
    if landmarks is None:
        return dict.fromkeys(("carina", "trachea", "main_bronchus"), NO_POINTS)
    points, carina = _border([masks["airways"]], grid), landmarks.carina_lps
    offsets = points - carina
    is_trachea = (offsets[:, 2] > 8) & (np.abs(offsets[:, 0]) < 14 + offsets[:, 2] / 2)
    reach_mm = np.where(offsets[:, 0] < 0, _MAIN_BRONCHUS_MM[-1], _MAIN_BRONCHUS_MM[1])
    is_main = ~is_trachea & (np.linalg.norm(offsets, axis=1) < reach_mm)
    return {"carina": carina[None], "trachea": points[is_trachea], "main_bronchus": points[is_main]}


def _fissures(masks: Mapping[str, BoxMask], grid: Grid) -> np.ndarray:
    found = [NO_POINTS]
    for key in masks.keys() & {"right_middle_lobe", "right_lower_lobe", "left_lower_lobe"}:
        points, beyond = border_points(masks[key], grid, _APART_MM)
        found.append(points[holds(masks[f"{key.split('_')[0]}_lung"], grid, beyond)])
    return np.vstack(found)
