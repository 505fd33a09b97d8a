"""The whole scans that training may use, into which lesions are painted and blended."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, spatial

from lungseg.anatomy.segment import segment_anatomy
from lungseg.ct.phantom import chest_phantom
from lungseg.ct.segment import segment_lungs
from lungseg.imaging.hounsfield import SOLID_HU, clean_hu
from lungseg.imaging.masks import dilate, erode
from lungseg.imaging.read import read_image
from lungseg.imaging.resample import resample
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.tissue_map import Tissue, TissueMap
from training.scans import HostFile, host_files

PHANTOM = "phantom"
"""The patient whose scan is the demo's generated chest."""
_STEP_MM = 2.5
_FAT_HU = -40
_UNSIZED_DIAMETER_MM = 10.0
"""LUNA16's size for findings that were marked with a point alone."""


def training_hosts(data: Path) -> list[HostFile]:
    return [*(file for file in host_files(data) if file.may_train), HostFile(PHANTOM, data / "ct", True, True)]


def balls_of(rows: list[dict[str, str]]) -> np.ndarray:
    """Return a row (x, y, z, radius) in LPS mm for each finding of a table."""
    keys = ("x_lps", "y_lps", "z_lps", "diameter_mm")
    balls = np.reshape([[float(row[key]) for key in keys] for row in rows], (-1, 4))
    balls[:, 3] = np.where(balls[:, 3] > 0, balls[:, 3], _UNSIZED_DIAMETER_MM) / 2
    return balls


@dataclass(frozen=True, eq=False)
class Host:
    """A scan with its lungs. Positions are (z, y, x) millimetres in ``scan``."""

    file: HostFile
    scan: UprightScan
    lungs: UprightScan
    chest: TissueMap

    @classmethod
    def read(cls, file: HostFile) -> "Host":
        is_phantom = file.patient == PHANTOM
        image = chest_phantom(mass=False, nodules=False, seed=1).image if is_phantom else read_image(file.path("ct"))
        scan, lungs = UprightScan.of(image), segment_lungs(image)
        host = cls(file, scan, UprightScan.of(lungs.labels), TissueMap.of(scan, lungs, segment_anatomy(image, lungs)))
        _ = host.places_mm, host.organs_mm, host._lesions  # Forked workers then share them.
        return host

    @cached_property
    def _strides(self) -> np.ndarray:
        return np.maximum(1, np.rint(_STEP_MM / self.scan.spacing_mm)).astype(int)

    def coarse(self, voxels: np.ndarray) -> np.ndarray:
        """Return every so many voxels, about 2.5 mm apart."""
        return voxels[tuple(slice(None, None, step) for step in self._strides)]

    def positions_mm(self, coarse_mask: np.ndarray) -> np.ndarray:
        return np.argwhere(coarse_mask) * self._strides * self.scan.spacing_mm

    @cached_property
    def places_mm(self) -> dict[str, np.ndarray]:
        """Points in the open lung, on its border, at the mediastinum, on vessels, in the wall and elsewhere."""
        labels, dense = self.coarse(self.lungs.voxels), self.coarse(self.scan.voxels) > SOLID_HU
        lung = labels > 0
        inner, near = erode(lung), dilate(lung, 6)
        places = {
            "lung": inner & ~dense,
            "border": lung & ~inner,
            "vessel": erode(inner) & dense,
            "wall": near & ~lung & dense,
            "elsewhere": ~near,
        }
        points = {name: self.positions_mm(mask) for name, mask in places.items()}
        middle = points["lung"].mean(axis=0)
        hila = [0.55 * self.positions_mm(labels == side).mean(axis=0) + 0.45 * middle for side in np.unique(labels)[1:]]
        away = spatial.distance.cdist(points["border"], np.array(hila) + np.array([10, 0, 0])).min(axis=1)
        border, roots = points["border"], points["wall"][self.chest.has(Tissue.VESSEL, points["wall"])]
        is_medial = self.chest.has(Tissue.BARRED, border + 8 * np.sign(middle - border) * (0, 0, 1))
        return points | {
            "hilum": border[away <= np.percentile(away, 5)],
            "root": roots[self.chest.has(Tissue.LUNG, roots - 12 * np.sign(middle - roots) * (0, 0, 1))],
            "mediastinum": border[is_medial & (border[:, 0] > middle[0] - 40)],  # Few cancers lie by the ventricles.
        }

    @cached_property
    def organs_mm(self) -> np.ndarray:
        """A row (z, y, x, radius) for each ball that fills a piece of soft tissue or bone near the lungs."""
        steps_mm, near = self._strides * self.scan.spacing_mm, dilate(self.coarse(self.lungs.voxels) > 0, 8)
        depth_mm = ndimage.distance_transform_edt(self.coarse(self.scan.voxels) > _FAT_HU, steps_mm)
        peaks = near & (depth_mm > 4) & (depth_mm == ndimage.maximum_filter(depth_mm, 3))
        return np.column_stack([self.positions_mm(peaks), depth_mm[peaks]])

    def place_mm(self, kind: str, rng: np.random.Generator) -> np.ndarray:
        points = self.places_mm[kind]
        return points[rng.integers(len(points))] + rng.uniform(-1, 1, 3)

    def inside_mm(self, foot_mm: np.ndarray, away_mm: float, rng: np.random.Generator) -> np.ndarray:
        """Return a point of the open lung at about this distance from another."""
        points = self.places_mm["lung"][::13]
        return points[(np.abs(np.linalg.norm(points - foot_mm, axis=1) - away_mm) + rng.random(len(points))).argmin()]

    def hilum_mm(self, point_mm: np.ndarray) -> np.ndarray:
        """Return the nearest point of a hilum."""
        return self.places_mm["hilum"][np.linalg.norm(self.places_mm["hilum"] - point_mm, axis=1).argmin()]

    def clearance_mm(self, point_mm: np.ndarray) -> float:
        """Return the distance to the nearest lesion, whether it is marked or only looks like one."""
        return float(self._lesions.query(point_mm)[0])

    @cached_property
    def _lesions(self) -> spatial.KDTree:
        return spatial.KDTree(np.vstack([np.full((1, 3), 1e5), *self._lesion_points_mm()]))

    def _lesion_points_mm(self) -> Iterator[np.ndarray]:
        for path in (self.file.path(part) for part in ("nodules", "tumor")):
            if path.is_file():
                labels = UprightScan.of(sitk.ReadImage(path))
                yield self.positions_mm(self.coarse(labels.voxels) > 0)
        yield self.scan.from_lps(balls_of(self.file.rows("ignore_findings") + self.file.rows("nodules"))[:, :3])
        if not self.file.is_complete:
            dense = (self.coarse(self.scan.voxels) > SOLID_HU) & (self.coarse(self.lungs.voxels) > 0)
            yield self.positions_mm(dilate(erode(dense, 2), 2))

    def cut(self, axes_mm: list[np.ndarray], spacing_mm: np.ndarray, side: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the grey values at these positions along each axis, and the share of the lung labelled ``side``."""
        scan, ends = self.scan, np.array([axis[[0, -1]] for axis in axes_mm])
        box = scan.box_around(ends.mean(axis=1), np.ptp(ends, axis=1) / 2)
        strides = np.maximum(1, (spacing_mm / scan.spacing_mm / 1.5).astype(int))
        sparse = tuple(slice(axis.start, axis.stop, step) for axis, step in zip(box, strides, strict=True))
        steps_mm = scan.spacing_mm * strides
        centres = [(axis - at) / step for axis, at, step in zip(axes_mm, scan.corner_mm(box), steps_mm, strict=True)]
        lung = self.lungs.voxels[sparse] == side if side else self.lungs.voxels[sparse] > 0
        widths = spacing_mm / steps_mm
        return resample(clean_hu(scan.voxels[sparse]), centres, widths), resample(lung, centres, widths)
