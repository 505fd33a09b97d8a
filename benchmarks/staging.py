"""Staging from the image: python benchmarks/staging.py DATA [PART ...] [--use train]

The parts are phantoms, vessels, nodes, pleura, negatives and cancers. ``--use train`` paints on training patients.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from painted import Host
from painted_nodes import places, with_nodes
from scipy import ndimage

import lungseg
from lungseg.ct import phantom
from lungseg.imaging.grid import Grid, value_at
from lungseg.imaging.mask_geometry import cubes_between
from lungseg.imaging.masks import dilate, largest_component
from lungseg.imaging.working_grid import covered_box
from lungseg.staging.contacts import surroundings_of
from lungseg.study.parts import NODE_SEARCH

HOSTS = {"evaluate": ("LIDC-IDRI-0580", "LIDC-IDRI-0295", "qin_LSC-0088"), "train": ("LIDC-IDRI-0005", "qin_LSC-0028")}
NEGATIVES = ("LIDC-IDRI-0295", "LIDC-IDRI-0580", "ricord_419639-001012", "LIDC-IDRI-0293", "LIDC-IDRI-0028")
"""No cancer is known in these. The anatomy's network was trained on the last two."""
CANCERS = (
    "lung1_001",
    "lung1_003",
    "lung1_005",
    "lung1_007",
    "lung1_009",
    "interobs_05",
    "qin_LSC-0064",
    "qin_LSC-0088",
)
EFFUSIONS_ML = (100, 500)
array = sitk.GetArrayFromImage


def read(data: Path, name: str, part: str = "ct") -> sitk.Image:
    return sitk.DICOMOrient(sitk.ReadImage(next(data.glob(f"ct*/{name}_{part}.nii.gz"))), "LPS")


@cache
def host(data: Path, name: str) -> Host:
    return Host(read(data, name), 0)


def phantoms(_data: Path, _use: str) -> Iterator[str]:
    """The whole route, from the image. The true distances are those between the generated surfaces."""
    for spacing in ((1, 1, 1.25), (1.4, 1.4, 3)):
        chest = phantom.chest_phantom(spacing)
        study, grid, errors = lungseg.Study(chest.image), Grid.of(chest.image), dict[str, list[float]]()
        lungs = (array(chest.lungs) > 0) | dilate(array(chest.airways) > 0, 2)
        border = grid.to_lps(np.argwhere(dilate(lungs) & ~lungs))
        for nodule in chest.nodules:
            centre = np.array(nodule.centre_lps)
            study.add_nodule(centre)
            found = study.distances_mm(study.lesions[-1].number)
            true = {
                "aorta": float(from_line(centre, np.array(phantom.AORTA))) - phantom.AORTA_RADIUS_MM,
                "pleura": np.linalg.norm(border - centre, axis=1).min() - min(spacing) / 2,
            }
            for name, mm in true.items():
                errors.setdefault(name, []).append(round(float(found[name] - mm + nodule.diameter_mm / 2), 1))
        size_mm = study.great_vessels.diameters["ascending_aorta"].diameter_mm
        yield f"{spacing}: errors of distances {errors}, of the aorta {size_mm - 2 * phantom.AORTA_RADIUS_MM:.1f}"


def vessels(data: Path, use: str) -> Iterator[str]:
    """A piece of each vessel is replaced by a wider cylinder of known diameter, in a thin coat of fat."""
    random = np.random.default_rng(0)
    for name in HOSTS[use]:
        study = lungseg.Study(read(data, name))
        grid = Grid.of(study.image)
        for key, each in study.great_vessels.diameters.items():
            hu, centre = array(study.image), np.array(each.centre_lps)
            true_mm = round(each.diameter_mm + random.uniform(2, 9))
            axis = np.cross(each.ends_lps[0] - centre, each.rim_lps - centre) / (each.diameter_mm / 2) ** 2
            box = covered_box(cubes_between(centre - 40, centre + 40, 1.0), grid)
            offsets = grid.to_lps(np.moveaxis(np.mgrid[box], 0, -1)) - centre
            beyond = np.linalg.norm(np.cross(offsets, axis), axis=-1) - true_mm / 2
            beyond += 0.5 * np.maximum(np.abs(offsets @ axis) - 14, 0) ** 1.5
            blood = random.normal(np.median(hu[box][np.linalg.norm(offsets, axis=-1) < 8]), 12, beyond.shape)
            coat = (beyond < 1.5) & (np.abs(offsets @ axis) < 14)
            coated = np.where(coat, np.minimum(hu[box], -60), hu[box])
            hu[box] = coated + (0.5 - beyond / 1.5).clip(0, 1) * (blood - coated)
            painted = lungseg.Study(grid.to_image(hu))
            painted.lungs = study.lungs
            found = painted.great_vessels.diameters.get(key)
            yield f"{name}: {key} of {true_mm} mm measures {found and round(found.diameter_mm, 1)}"


def from_line(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    gaps = []
    for start, step in zip(corners, np.diff(corners, axis=0), strict=False):
        along = ((points - start) @ step / (step @ step)).clip(0, 1)
        gaps.append(np.linalg.norm(points - start - along[..., None] * step, axis=-1))
    return np.min(gaps, axis=0)


def nodes(data: Path, use: str) -> Iterator[str]:
    """Each click is up to 2 mm off the centre along each axis."""
    random, rows = np.random.default_rng(0), []
    for name, sites in places(use).items():
        for image, painted in with_nodes(read(data, name), sites):
            study = lungseg.Study(image)
            candidates = study.ensure(NODE_SEARCH)
            for node in painted:
                is_proposed = any(math.dist(e.centre_lps, node.centre_lps) < node.short_axis_mm / 2 for e in candidates)
                click = node.centre_lps + random.uniform(-2, 2, 3)
                try:
                    found = lungseg.Study.of(study.snapshot).add_lymph_node(click)
                    error_mm, station = found.measurements.short_axis_mm - node.short_axis_mm, found.station
                except lungseg.InputError:
                    error_mm, station = math.inf, None
                rows.append((abs(error_mm), station == node.station, is_proposed, abs(16 - node.short_axis_mm)))
                yield f"{name} {node.station}, {node.short_axis_mm:.0f} mm: {error_mm:+.1f}, {station}, {is_proposed}"
    errors, stations, proposed, null = np.array(rows).T
    yield f"Of {len(rows)} nodes, {stations.sum():.0f} have the right station and {proposed.sum():.0f} are proposed"
    for name, each in (("lungseg", errors), ("Always 16 mm", null)):
        yield f"{name}: {np.sum(each <= 2)} within 2 mm, median error {np.median(each):.1f} mm"


def pleura(data: Path, use: str) -> Iterator[str]:
    """Fluid replaces the lung behind a level, with a meniscus. The pneumothorax is that of the lungs' benchmark."""
    for index, name in enumerate(HOSTS[use]):
        chest = host(data, name)
        voxel_ml = chest.grid.voxel_mm3 / 1000
        for turn, volume_ml in enumerate(EFFUSIONS_ML):
            side = 1 + (index + turn) % 2
            lung = chest.sides == side
            depth_mm = ndimage.distance_transform_edt(lung, chest.grid.spacing_mm)
            z, y, _ = (
                e * step for e, step in zip(np.ogrid[*map(slice, lung.shape)], chest.grid.spacing_mm, strict=True)
            )
            level = y - 0.15 * z + 15 * np.exp(-depth_mm / 10)
            behind = level > np.sort(level[lung])[-round(volume_ml / voxel_ml)]
            fluid = largest_component(behind & lung)
            fluid |= behind & dilate(fluid) & ~lung & (chest.hu < -130)
            hu = np.where(fluid, chest.random.normal(chest.random.uniform(0, 20), 15, lung.shape), chest.hu)
            true_ml = np.count_nonzero(fluid & (chest.hu < -500) | fluid & lung) * voxel_ml
            found = _found(chest.grid.to_image(hu.astype(np.int16)))
            yield f"{name}: {('right', 'left')[side - 1]} effusion of {true_ml:.0f} ml: {found}"
        air = next(each for each in chest.diffuse() if each.kind == "pneumothorax")
        true_ml = np.count_nonzero(chest.lungs & ~air.lungs) * voxel_ml
        yield f"{name}: pneumothorax of {true_ml:.0f} ml: {_found(air.image)}"


def _found(image: sitk.Image) -> dict[str, int]:
    return {name: round(ml) for name, ml in lungseg.Study(image).pleura.volumes_ml.items() if ml}


def negatives(data: Path, _use: str) -> Iterator[str]:
    for name in NEGATIVES:
        study = lungseg.Study(read(data, name))
        found = [f"{each.station} {each.short_axis_mm:.0f} mm" for each in study.ensure(NODE_SEARCH)]
        yield f"{name}: nodes {found}; pleura {list(study.pleura.masks)}"


def cancers(data: Path, _use: str) -> Iterator[str]:
    """The tumour is outlined by a click in the depth of the reference, as a user would. Times are CPU seconds."""
    for name in CANCERS:
        study, drawn = lungseg.Study(read(data, name)), read(data, name, "tumor")
        grid, labels = Grid.of(drawn), array(drawn)
        solid = (labels == 1) & (grid.read(study.image) > -300)
        box = ndimage.find_objects(solid.view(np.uint8))[0]
        depth = ndimage.distance_transform_edt(np.pad(solid[box], 1), grid.spacing_mm)
        tumour = study.add_nodule(
            grid.cropped(box).to_lps(np.subtract(np.unravel_index(depth.argmax(), depth.shape), 1))
        )
        start = time.process_time()
        offered = study.propose_stage()
        middle = time.process_time()
        assert study.state.chest is not None
        surroundings_of(tumour.mask, study.image, study.state.chest)
        yield f"{name}: proposing {middle - start:.1f} s, distances {time.process_time() - middle:.2f} s"
        for each in offered:
            is_drawn = each.category == "N" and value_at(drawn, each.point_lps) > 1
            yield f"  {each.text}{' (drawn by the clinicians)' * is_drawn}"


PARTS: dict[str, Callable[[Path, str], Iterator[str]]] = {
    e.__name__: e for e in (phantoms, vessels, nodes, pleura, negatives, cancers)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--use", choices=list(HOSTS), default="evaluate")
    args = parser.parse_args()
    for part in args.parts:
        for line in PARTS[part](args.data, args.use):
            print(line, flush=True)
