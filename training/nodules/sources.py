"""The real material from which the prompt network's scenes are made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg.nodules.detection.candidates import Spots, propose
from lungseg.nodules.detection.features import coarse_features, ray_features
from lungseg.nodules.detection.rays import Pyramid
from lungseg.nodules.detection.screen import shipped_detector
from lungseg.nodules.detection.volume import Volume, standard_volume
from training.detection.data import Cube, read_cubes
from training.detection.examples import cube_volume
from training.feed import mapped
from training.nodules.data import LEAST_READERS, Case, case_of, is_held_out, read_cases
from training.nodules.hosts import Host, training_hosts
from training.painting.shapes import Shapes, tumour_shapes
from training.scans import HostFile

_GATED_SPOTS = 600


@dataclass(frozen=True, eq=False)
class Sources:
    """Mimics have a row (z, y, x, radius) in mm for each normal spot, the likeliest nodule first."""

    patches: Sequence[Case]
    cubes: Sequence[Case]
    lesions: Sequence[Case]
    """Those that are outlined in the whole scans."""
    hosts: Sequence[Host]
    mimics: Sequence[tuple[Host, np.ndarray]]
    cube_mimics: Sequence[tuple[Cube, np.ndarray]]
    shapes: Shapes = ()
    """Of the larger nodules, which are enlarged to masses."""

    @classmethod
    def read(cls, data: Path, workers: int = 0) -> "Sources":
        patches, cubes = (read_cases(data, kind) for kind in ("patches", "cubes"))
        read = mapped(_read_host, training_hosts(data), workers)
        crops = read_cubes(data)
        return cls(
            [c for c in patches for _ in range(1 + (float(c.row["texture"]) < 4.5) + (c.truth.radius_mm > 7))],
            cubes,
            [case for _, cases, _ in read for case in cases],
            [host for host, _, _ in read],
            [(host, balls) for host, _, balls in read if len(balls)],
            [pair for pair in zip(crops, mapped(_cube_mimics, crops, workers), strict=True) if len(pair[1])],
            tumour_shapes(data / "cubes"),
        )

    def without_held_out(self) -> "Sources":
        return Sources(
            [case for case in self.patches if not is_held_out(case.patient)],
            [case for case in self.cubes if not is_held_out(case.patient)],
            [case for case in self.lesions if not is_held_out(case.patient)],
            [host for host in self.hosts if not is_held_out(host.file.patient)],
            [pair for pair in self.mimics if not is_held_out(pair[0].file.patient)],
            [pair for pair in self.cube_mimics if not is_held_out(pair[0].patient)],
        )


def _read_host(file: HostFile) -> tuple[Host, list[Case], np.ndarray]:
    host, balls = Host.read(file), np.empty((0, 4))
    if file.is_complete:
        volume = standard_volume(host.scan.image, host.lungs.image)
        spots = _ranked_spots(volume)
        balls = np.column_stack([host.scan.from_lps(volume.grid.to_lps(spots.centres)), spots.radii_mm])
    return host, list(_own_lesions(host)), balls


def _own_lesions(host: Host) -> Iterator[Case]:
    """Yield the tumour and the agreed nodules of a scan, each in a crop."""
    rows = [row for row in host.file.rows("nodules") if int(row["n_readers"]) >= LEAST_READERS]
    for part, row in [("tumor", {"label": "1"}), *(("nodules", row) for row in rows)]:
        if host.file.path(part).is_file():
            mask = host.scan.upright(sitk.GetArrayFromImage(sitk.ReadImage(host.file.path(part)))) == int(row["label"])
            points_mm = np.argwhere(mask) * host.scan.spacing_mm
            box = host.scan.box_around(points_mm.mean(axis=0), max(1.4 * np.ptp(points_mm, axis=0).max(), 25))
            image = host.scan.grid.cropped(box).to_image(np.ascontiguousarray(host.scan.voxels[box]))
            yield case_of(host.file.patient, host.file.patient, image, mask[box], row)


def _ranked_spots(volume: Volume) -> Spots:
    """Return the spots that the detector's screen takes for nodules, the likeliest first."""
    detector, spots, pyramid = shipped_detector(), propose(volume), Pyramid(volume.hu)
    spots = spots[np.argsort(-detector.gate.logit(coarse_features(pyramid, spots)))[:_GATED_SPOTS]]
    return spots[np.argsort(-detector.scores(ray_features(pyramid, spots)))] if len(spots) else spots


def _cube_mimics(cube: Cube) -> np.ndarray:
    """Return vessels of a cube, so that the look of a cube does not mean a nodule."""
    volume, ((*centre, radius_mm),) = cube_volume(cube)
    spots = _ranked_spots(volume)
    is_clear = np.linalg.norm(spots.centres - centre, axis=1) > 1.6 * radius_mm + spots.radii_mm + 3
    spots = spots[is_clear & (np.abs(spots.centres - np.array(volume.hu.shape) / 2).max(axis=1) < 18)][:8]
    return np.column_stack([spots.centres, spots.radii_mm])
