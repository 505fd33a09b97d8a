"""Labelled candidates, from scans with blended nodules and from cubes as they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial.distance import cdist

from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import BORDER_HU
from lungseg.imaging.masks import closed, erode
from lungseg.imaging.resample import halve
from lungseg.learning.perceptron import Perceptron, train_perceptron
from lungseg.nodules.detection.candidates import Spots, propose
from lungseg.nodules.detection.features import coarse_features, ray_features
from lungseg.nodules.detection.rays import Pyramid
from lungseg.nodules.detection.volume import (
    SIGMA_PER_VOXEL,
    STANDARD_BLUR_MM,
    Volume,
    standard_volume,
    to_standard_resolution,
)
from lungseg.progress import Progress, span
from training.detection.blend import Graft, blend
from training.detection.data import Cube, MarkedScan, marked_files, read_cubes, read_marked
from training.detection.donors import Donor
from training.painting.scanner import rescan

_HOST_ROUNDS, _CUBE_ROUNDS = 4, 8  # Each scan and cube is altered anew so many times.
_GRAFTS = 130  # About so many nodules find room in one scan.
_HARD_NEGATIVES, _EASY_SHARE = 1100, 0.04  # The machine needs the hard negatives, and the gate some easy ones too.
_BODY_SCALES = (0.75, 1.2)  # Scaling a scan imitates other patients.
_FADED_SHARE, _LEAST_FADED_RADIUS_MM = 0.15, 3.0  # Few donors are ground glass, so some larger ones are thinned.
_MASSES, _MASS_RADII_MM, _LEAST_MASS_DONOR_MM = 3, (14, 30), 8  # No donor is a mass, so some large ones are enlarged.
_CUBE_RIM_MM = 8  # The rays of a spot nearer to a cube's face would leave the cube.


@dataclass(frozen=True)
class Examples:
    coarse: np.ndarray
    features: np.ndarray
    nodules: np.ndarray
    """For each row, a number that the candidates of one nodule share, or -1 for a candidate that is no nodule."""

    @staticmethod
    def joined(parts: Sequence["Examples"]) -> "Examples":
        firsts = np.cumsum([0] + [part.nodules.max(initial=-1) + 1 for part in parts])
        apart = [
            replace(part, nodules=np.where(part.nodules < 0, -1, part.nodules + first))
            for part, first in zip(parts, firsts, strict=False)
        ]
        return Examples(*(np.concatenate([getattr(part, f.name) for part in apart]) for f in fields(Examples)))


def gather_examples(
    data: Path, donors: Sequence[Donor], progress: Progress | None = None
) -> list[tuple[str, Examples]]:
    """Return examples by patient. The patients of the scans and cubes are no donors, so each can be left out."""
    report, hosts, cubes, parts = span(progress), marked_files(data), read_cubes(data), []
    patients = {file.patient for file in hosts} | {cube.patient for cube in cubes}
    donors = [donor for donor in donors if donor.patient not in patients]
    for number, file in enumerate(hosts):
        report(0.8 * number / len(hosts), f"Blending nodules into scan {number + 1} of {len(hosts)}")
        examples = host_examples(read_marked(file), donors, _HOST_ROUNDS, np.random.default_rng([0, number]))
        parts += [(file.patient, part) for part in examples]
    report(0.8, "Searching the cubes")
    rng = np.random.default_rng(1)
    return parts + [(cube.patient, part) for cube in cubes for part in cube_examples(cube, _CUBE_ROUNDS, rng)]


def host_examples(
    host: MarkedScan, donors: Sequence[Donor], rounds: int, rng: np.random.Generator
) -> Iterator[Examples]:
    """Yield one scan, altered anew in each round, mostly with the negatives that a gate would let through."""
    pilot: Perceptron | None = None
    for _ in range(rounds):
        volume, nodules, unsure = altered_scan(host, donors, rng)
        spots, labels = _labelled(propose(volume), nodules, unsure)
        pyramid = Pyramid(volume.hu)
        coarse = coarse_features(pyramid, spots)
        pilot = pilot or train_perceptron(coarse, labels >= 0, (24,), epochs=20, batch=128)
        rank = np.argsort(np.argsort(np.where(labels < 0, -pilot.logit(coarse), np.inf)))
        kept = (labels >= 0) | (rank < _HARD_NEGATIVES) | (rng.random(len(spots)) < _EASY_SHARE)
        yield Examples(coarse[kept], ray_features(pyramid, spots[kept]), labels[kept])


def cube_examples(cube: Cube, rounds: int, rng: np.random.Generator) -> Iterator[Examples]:
    """Yield a nodule that was not blended, and the vessels of one more patient."""
    for _ in range(rounds):
        volume, nodule = cube_volume(cube, rng.uniform(0.8, 1.1))
        volume = replace(volume, hu=rescan(volume.hu, rng))
        spots, labels = _labelled(propose(volume), nodule, nodule * [1, 1, 1, 1.4])
        to_face_mm = np.minimum(spots.centres, np.array(volume.hu.shape) - 1 - spots.centres).min(axis=1)
        kept = (labels >= 0) | (to_face_mm > np.maximum(_CUBE_RIM_MM, 3 * spots.radii_mm))
        if kept.any():
            pyramid = Pyramid(volume.hu)
            yield Examples(coarse_features(pyramid, spots[kept]), ray_features(pyramid, spots[kept]), labels[kept])


def cube_volume(cube: Cube, scale: float = 1.0) -> tuple[Volume, np.ndarray]:
    """Return a cube as a small scan, and its nodule as one row (z, y, x, radius)."""
    voxels, inside = sitk.GetArrayViewFromImage(cube.image), sitk.GetArrayViewFromImage(cube.mask) > 0
    # Cubes were interpolated from their slices. That blurred them, so they pass for slices of the standard thickness.
    stretch = np.array([STANDARD_BLUR_MM[0] / SIGMA_PER_VOXEL, scale, scale])
    positions = [np.arange(int(size * scale)) * step / scale for size, step in zip(voxels.shape, stretch, strict=True)]
    hu = to_standard_resolution(voxels, stretch, positions)
    lungs = halve(hu) < BORDER_HU
    volume = Volume(hu, lungs | erode(closed(lungs, 6)), Grid.isotropic(hu.shape, np.zeros(3), 1.0))
    return volume, scale * np.array([[*np.argwhere(inside).mean(axis=0), np.cbrt(inside.sum() * 0.75 / np.pi)]])


def balls_in(volume: Volume, balls_lps: np.ndarray) -> np.ndarray:
    return np.column_stack([volume.grid.to_indices(balls_lps[:, :3]), balls_lps[:, 3]])


def altered_scan(
    host: MarkedScan, donors: Sequence[Donor], rng: np.random.Generator
) -> tuple[Volume, np.ndarray, np.ndarray]:
    """Return the volume, its nodules, and the balls within which a candidate is no sure negative."""
    scales = rng.uniform(*_BODY_SCALES) * rng.uniform(0.93, 1.07, 3)
    volume = standard_volume(_scaled(host.image, scales), _scaled(host.lungs, scales))
    own = balls_in(volume, np.column_stack([host.nodules[:, :3], host.ball_radii_mm]) * [*scales, scales.mean()])
    marked = balls_in(volume, np.vstack([host.nodules, host.ignored]) * [*scales, scales.mean()])
    volume, planted = blend(volume, _grafts(donors, rng), marked, rng)
    added = np.reshape([[*each.centre, each.graft.radius_mm] for each in planted], (-1, 4))
    unsure = np.vstack([marked, added * [1, 1, 1, 1.5]])
    return replace(volume, hu=rescan(volume.hu, rng)), np.vstack([own, added]), unsure


def _scaled(image: sitk.Image, scales: np.ndarray) -> sitk.Image:
    """Return the same voxels in a space stretched along x, y and z. The image's axes are the patient's."""
    result = sitk.Image(image)
    result.SetSpacing((scales * image.GetSpacing()).tolist())
    result.SetOrigin((scales * image.GetOrigin()).tolist())
    return result


def _grafts(donors: Sequence[Donor], rng: np.random.Generator) -> list[Graft]:
    """Return donors at random, some thinned to ground glass, and a few of the largest as masses."""
    grafts = [Graft(donors[index], rng.uniform(0.8, 1.2)) for index in rng.permutation(len(donors))[:_GRAFTS]]
    for index, graft in enumerate(grafts):
        if graft.radius_mm > _LEAST_FADED_RADIUS_MM and rng.random() < _FADED_SHARE:
            grafts[index] = replace(graft, density=rng.uniform(0.2, 0.6))
    large = [donor for donor in donors if donor.radius_mm > _LEAST_MASS_DONOR_MM]
    chosen = [large[index] for index in rng.permutation(len(large))[:_MASSES]]
    return grafts + [Graft(donor, rng.uniform(*_MASS_RADII_MM) / donor.radius_mm) for donor in chosen]


def _labelled(spots: Spots, nodules: np.ndarray, unsure: np.ndarray) -> tuple[Spots, np.ndarray]:
    """Return the spots that match a nodule in place and size, with its number, and those clear of all, with -1."""
    radii_mm, ratios = nodules[:, 3], spots.radii_mm[:, None] / nodules[:, 3]
    matches = (cdist(spots.centres, nodules[:, :3]) < 0.5 * radii_mm + 0.7) & (ratios > 0.52) & (ratios < 1.45)
    is_clear = (cdist(spots.centres, unsure[:, :3]) > unsure[:, 3] + 1 + 0.5 * spots.radii_mm[:, None]).all(axis=1)
    kept = matches.any(axis=1) | is_clear
    return spots[kept], np.where(matches.any(axis=1), matches.argmax(axis=1), -1)[kept]
