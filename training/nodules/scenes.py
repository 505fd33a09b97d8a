"""All that the prompt network learns from, in pools that each have their share of the examples."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lungseg.imaging.hounsfield import clean_hu
from lungseg.nodules.detection.candidates import Spots, propose
from lungseg.nodules.detection.features import coarse_features, describe
from lungseg.nodules.detection.model import shipped_detector
from lungseg.nodules.detection.pyramid import Pyramid
from lungseg.nodules.detection.volume import Volume, standard_volume
from lungseg.nodules.view import View
from lungseg.progress import Progress, span
from training.detection.data import read_cubes, read_donors
from training.detection.examples import cube_volume
from training.nodules.data import Case, case_of, is_held_out, read_cases
from training.nodules.examples import Example, Scene
from training.nodules.hosts import Host, host_files
from training.nodules.painted import LEAST_REACH_MM, REACH, blended_cases, painted_cases
from training.nodules.synthetic import ellipsoid_cases, generated_case, log_uniform, scene_axes, smooth_noise

SHARES = {
    "patches": 0.14,
    "warped patches": 0.18,
    "cubes": 0.03,
    "tumours": 0.03,
    "blended": 0.11,
    "painted": 0.32,
    "phantoms": 0.05,
    "normal": 0.18,
}
_CROPPED_PRESENCE = 0.25
"""Tight crops hold only lesions, so they count for little in learning whether there is one."""
_PAINTED_A_SCAN, _BLENDED_A_SCAN, _MIMICS_A_SCAN, _CLICKS_A_SCAN = 75, 110, 110, 45
_WARPS, _PHANTOMS = 4, 700

Pools = Mapping[str, Sequence[Scene]]


def draw_example(pools: Pools, rng: np.random.Generator) -> Example:
    shares = np.array([SHARES[name] for name in pools])
    scenes = list(pools.values())[rng.choice(len(pools), p=shares / shares.sum())]
    return scenes[int(rng.integers(len(scenes)))].example(rng)


def gather_scenes(data: Path, effort: float = 1.0, progress: Progress | None = None, seed: int = 0) -> Pools:
    """Return the scenes of every patient who is not held out. ``effort`` scales the number of generated ones."""
    report, rng, pools = span(progress), np.random.default_rng(seed), defaultdict[str, list[Scene]](list)
    patches, cubes = (
        [c for c in read_cases(data, kind) if not is_held_out(c.patient)] for kind in ("patches", "cubes")
    )
    for case in patches:
        repeats = 1 + (float(case.row["texture"]) < 4.5) + (case.truth.radius_mm > 7)
        pools["patches"] += [Scene.of(case, _CROPPED_PRESENCE)] * repeats
        for _ in range(round(effort * _WARPS)):
            pools["warped patches"] += [Scene.of(warped(case, rng), _CROPPED_PRESENCE)] * repeats
    pools["cubes"] = [Scene.of(case, generous=True) for case in cubes]
    pools["phantoms"] = [Scene.of(case, 0.5) for case in ellipsoid_cases(round(effort * _PHANTOMS), rng)]
    pools["normal"] = list(_cube_mimics(data))
    donors = [donor for donor in read_donors(data) if not is_held_out(donor.patient)]
    files = [file for file in host_files(data) if file.may_train and not is_held_out(file.patient)]
    for done, file in enumerate(files):
        report(done / len(files), "Putting lesions into scans")
        host = Host.read(file)
        pools["painted"] += map(Scene.of, painted_cases(host, donors, round(effort * _PAINTED_A_SCAN), rng))
        blends = round(effort * _BLENDED_A_SCAN * (1.5 if file.is_complete else 0.5))
        pools["blended"] += map(Scene.of, blended_cases(host, donors, blends, rng))
        pools["tumours"] += (
            Scene.of(each) for case in _tumour(host) for each in (case, *(warped(case, rng) for _ in range(3)))
        )
        if file.is_complete:
            pools["normal"] += _normal_scenes(host, [donor.spacing_zyx for donor in donors], effort, rng)
    return {name: scenes for name, scenes in pools.items() if scenes}


def warped(case: Case, rng: np.random.Generator) -> Case:
    """Return a lesion turned and bent within its slices."""
    scan, angle = case.truth.scan, rng.uniform(0, np.pi / 2)
    hu, mask = clean_hu(scan.voxels), np.zeros(scan.voxels.shape, np.float32)
    mask[case.truth.box] = case.truth.mask
    middle = np.argwhere(mask).mean(axis=0)[1:, None, None]
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    plane = np.einsum("ij,jyx->iyx", turn, np.indices(hu.shape[1:]) - middle) + middle
    bend = rng.uniform(0, 0.25) * min(case.truth.radius_mm / scan.pixel_mm, 8)
    places = plane[:, None] + [smooth_noise(hu.shape, 6, bend, rng) for _ in range(2)]
    hu, mask = (
        np.array(
            [ndimage.map_coordinates(layer, places[:, z], order=order, mode="mirror") for z, layer in enumerate(each)]
        )
        for each, order in ((hu, 3), (mask, 1))
    )
    return generated_case(case.patient, hu, mask > 0.5, scan.spacing_mm) if (mask > 0.5).sum() > 3 else case


def _tumour(host: Host) -> Iterator[Case]:
    if host.file.path("tumor").is_file():
        labels = host.scan.upright(sitk.GetArrayFromImage(sitk.ReadImage(host.file.path("tumor")))) == 1
        points_mm = np.argwhere(labels) * host.scan.spacing_mm
        box = host.scan.box_around(points_mm.mean(axis=0), 1.6 * np.ptp(points_mm, axis=0).max())
        image = host.scan.grid.cropped(box).to_image(np.ascontiguousarray(host.scan.voxels[box]))
        yield case_of(host.file.patient, host.file.patient, image, labels[box], {})


def _mimics(volume: Volume) -> Spots:
    """Return the spots that the detector's screen takes for nodules, the likeliest first."""
    detector, spots, pyramid = shipped_detector(), propose(volume), Pyramid(volume.hu)
    spots = spots[np.argsort(-detector.gate.logit(coarse_features(pyramid, spots)))[:600]]
    return spots[np.argsort(-detector.scores(describe(pyramid, spots)))] if len(spots) else spots


def _normal_scenes(
    host: Host, spacings_mm: Sequence[np.ndarray], effort: float, rng: np.random.Generator
) -> Iterator[Scene]:
    """Yield what looks most like a nodule, and clicks anywhere, on the voxels that blended nodules have."""
    volume = standard_volume(host.scan.image, host.lungs.image)
    spots = _mimics(volume)[: round(effort * _MIMICS_A_SCAN)]
    balls = list(zip(host.scan.from_lps(volume.grid.to_lps(spots.centres)), 1.3 * spots.radii_mm, strict=True))
    for kind in rng.choice(["lung", "vessel", "wall", "wall", "elsewhere"], round(effort * _CLICKS_A_SCAN)):
        if len(host.places_mm[kind]):
            balls.append((host.place_mm(kind, rng), log_uniform(rng, 3, 12 if kind in ("lung", "vessel") else 50)))
    for centre_mm, radius_mm in balls:
        if host.clearance_mm(centre_mm) > radius_mm + 6:
            spacing_mm = host.scan.spacing_mm if rng.random() < 0.3 else rng.choice(np.array(spacings_mm))
            spacing_mm = np.maximum(spacing_mm, radius_mm / 12)
            axes = scene_axes(centre_mm, max(REACH * radius_mm, LEAST_REACH_MM), spacing_mm, rng)
            if rng.random() < 0.2:
                axes[0] = axes[0][np.abs(axes[0] - centre_mm[0]) < radius_mm + spacing_mm[0]]
            view = View.of_ball(centre_mm - [axis[0] for axis in axes], radius_mm, spacing_mm[1])
            yield Scene.without_lesion(host.cut(axes, spacing_mm)[0], spacing_mm, view)


def _cube_mimics(data: Path) -> Iterator[Scene]:
    """Yield vessels from the cubes, so that the look of a cube does not mean a nodule."""
    for cube in (cube for cube in read_cubes(data) if not is_held_out(cube.patient)):
        volume, ((*centre, radius_mm),) = cube_volume(cube)
        spots, voxels = _mimics(volume), sitk.GetArrayViewFromImage(cube.image)
        is_clear = np.linalg.norm(spots.centres - centre, axis=1) > 1.6 * radius_mm + spots.radii_mm + 3
        spots = spots[is_clear & (np.abs(spots.centres - np.array(voxels.shape) / 2).max(axis=1) < 18)][:4]
        for centre_mm, spot_mm in zip(spots.centres, spots.radii_mm, strict=True):
            yield Scene.without_lesion(voxels, np.ones(3), View.of_ball(centre_mm, 1.3 * spot_mm, 1.0))
