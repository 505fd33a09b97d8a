"""Tumours followed through real scans that breathe in a known way: python benchmarks/breathing.py DATA [--train]

Each scan is cut to 7 cm around its tumour and made into ten phases. The tumour moves by 8 to 28 mm along the body, less
across it, and on a loop; the lung around it stretches unevenly, changes its density, and gets new noise. In every
second case the chest wall stays still, so that the lung slides along it.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import lungseg
from lungseg.ct.result import LungResult
from lungseg.imaging.box_mask import BoxMask, moved_to
from lungseg.imaging.grid import Grid
from lungseg.imaging.mask_geometry import around, on_box
from lungseg.imaging.masks import dilate
from lungseg.imaging.metrics import dice
from lungseg.imaging.visit import MismatchError, VisitHeader
from lungseg.planning.phases import phases_of
from lungseg.progress import span
from lungseg.study.breathing import follow
from lungseg.study.texture import lung_of_crop

TRAIN = {"LIDC-IDRI-0001": (1,), "LIDC-IDRI-0003": (2, 3), "LIDC-IDRI-0005": (2,), "LIDC-IDRI-0012": (4, 7)}
TRAIN |= {f"qin_{each}": (1,) for each in ("LSC-0014", "LSC-0028", "LSC-0055", "LUNG-01-0007")}
EVALUATE = dict.fromkeys(("lung1_001", "lung1_003", "lung1_005", "lung1_007", "lung1_009", "interobs_05"), (1,))
EVALUATE |= dict.fromkeys(("qin_LSC-0064", "qin_LSC-0088", "LIDC-IDRI-0580", "pd1_00002"), (1,))
PHASES, CROP_MM, NOISE_HU = 10, 70.0, 30.0
array = sitk.GetArrayFromImage


class Breath:
    """For each point of a phase, the way back to the same tissue in the CT."""

    def __init__(self, centre_lps: np.ndarray, random: np.random.Generator) -> None:
        self.centre, self.depth_mm = centre_lps, random.uniform(8, 28) * random.choice([-1, 1])
        self.way, self.loop = np.array([random.uniform(-0.2, 0.2), random.uniform(0, 0.4), 1]), random.normal(0, 0.1, 3)
        self.bumps = [(centre_lps + random.normal(0, 35, 3), random.normal(0, 0.1, 3)) for _ in range(6)]

    def back(self, points: np.ndarray, phase: int) -> np.ndarray:
        angle, (x, y, z) = 2 * np.pi * phase / PHASES, np.moveaxis(points - self.centre, -1, 0)
        way = (1 - 0.6 * np.tanh(z / 120) + y / 400 + x / 800)[..., None] * self.way
        for place, push in self.bumps:
            way = way + np.exp(-((points - place) ** 2).sum(axis=-1) / (2 * 28**2))[..., None] * push
        return self.depth_mm * (np.sin(angle / 2) ** 2 * way + np.sin(angle) * self.loop)

    def forth(self, points: np.ndarray, phase: int) -> np.ndarray:
        found = points
        for _ in range(30):
            found = points - self.back(found, phase)
        return found

    def warp(self, grid: Grid, phase: int) -> Callable[[np.ndarray], np.ndarray]:
        corners = grid.corners_lps
        nodes = Grid.isotropic(np.ptp(corners, axis=0)[::-1] // 5 + 4, corners.min(axis=0) - 5, 5.0)
        field = self.back(nodes.to_lps(np.moveaxis(np.indices(nodes.shape), 0, -1)), phase)
        transform = sitk.DisplacementFieldTransform(nodes.place(sitk.GetImageFromArray(field, isVector=True)))
        return lambda values: array(
            sitk.Resample(grid.to_image(values.astype(np.float32)), transform, useNearestNeighborExtrapolator=True)
        )


def cases(data: Path, names: dict[str, tuple[int, ...]]) -> Iterator[tuple[str, sitk.Image, LungResult, BoxMask]]:
    for name, labels in names.items():
        path = next(data.glob(f"ct*/{name}_ct.nii.gz"))
        image = lungseg.read_image(path)
        drawn = sitk.ReadImage(next(e for k in ("tumor", "nodules") for e in data.glob(f"ct*/{name}_{k}.nii.gz")))
        lungs, whole = lungseg.segment_lungs(image), Grid.of(image)
        for label in labels:
            box = around(BoxMask.of(drawn == label, whole).tight().box, whole, CROP_MM)
            grid = whole.cropped(box)
            cropped = LungResult(grid, moved_to(grid, lungs.masks, whole), lungs.method, lungs.model_name)
            yield f"{name} {label}", image[box[::-1]], cropped, BoxMask.of(drawn == label, grid).tight()


def breathing(
    image: sitk.Image, lungs: LungResult, tumour: BoxMask, seed: int
) -> tuple[list[sitk.Image], np.ndarray, np.ndarray, LungResult]:
    """Return the phases, the tumour's true centre in each, the true ITV, and the true lungs of the deepest phase."""
    grid, random, hu = lungs.grid, np.random.default_rng(seed), array(image).clip(-1024)
    points = grid.cropped(tumour.box).to_lps(np.argwhere(tumour.voxels))
    breath, everything = Breath(points.mean(axis=0), random), tuple(slice(0, size) for size in grid.shape)
    drawn, cavity = on_box([tumour], everything).voxels, dilate(on_box([tumour, *lungs.lung_masks], everything).voxels)
    phases, centres, itv, some = [], [], drawn.copy(), random.choice(points, 3000)
    for phase in range(PHASES):
        warp = breath.warp(grid, phase)
        moved = warp(hu)
        moved += (
            0.01 * breath.depth_mm * np.sin(np.pi * phase / PHASES) ** 2 * (moved + 1000).clip(0, 150) * (moved < -300)
        )
        moved = np.where(cavity | (warp(cavity) > 0.5), moved, hu) if seed % 2 else moved
        phases.append(grid.to_image((moved + NOISE_HU * random.standard_normal(hu.shape, np.float32)).astype(np.int16)))
        centres.append(points.mean(axis=0) + (breath.forth(some, phase) - some).mean(axis=0))
        itv |= warp(drawn) > 0.5
    warp = breath.warp(grid, PHASES // 2)
    masks = {
        key: BoxMask(warp(on_box([each], everything).voxels) > 0.5, everything) for key, each in lungs.masks.items()
    }
    deepest = replace(lungs, masks={key: each for key, each in masks.items() if each.voxels.any()})
    return phases, np.array(centres), itv, deepest


def main(data: Path, names: dict[str, tuple[int, ...]]) -> None:
    print("| Tumour | ml | Slice mm | Motion mm | Mean error mm | Worst | ITV Dice | GTV Dice | `register` mm |")
    print("|---" * 9 + "|")
    rows, others = [], []
    for seed, (name, image, lungs, tumour) in enumerate(cases(data, names)):
        grid, (phases, centres, itv, deepest) = lungs.grid, breathing(image, lungs, tumour, seed)
        found = follow(image, VisitHeader(), lungs, {name: tumour}, phases_of(phases), False, span(None))
        track, everything = found.tracks[0], tuple(slice(0, size) for size in grid.shape)
        errors_mm = np.linalg.norm(np.add(*track.shifts_mm(tumour, grid)) - centres, axis=1)
        ours = on_box([tumour, *(track.carried(tumour, grid, each) for each in range(PHASES))], everything).voxels
        others.append((image, lungs, tumour))
        visit = lungseg.register(image, phases[PHASES // 2], earlier_lungs=lungs, later_lungs=deepest)
        points = grid.cropped(tumour.box).to_lps(np.argwhere(tumour.voxels))
        rows.append(
            [
                *(len(points) * grid.voxel_mm3 / 1000, grid.voxel_mm, np.linalg.norm(np.ptp(centres, axis=0))),
                *(errors_mm.mean(), errors_mm.max(), dice(ours, itv), dice(on_box([tumour], everything).voxels, itv)),
                np.linalg.norm(visit.to_later(points).mean(axis=0) - centres[PHASES // 2]),
            ]
        )
        print(f"| {name} |", *(f"{each:.2f} |" for each in rows[-1]), *found.warnings, flush=True)
    for name, summary in (("Least", np.min), ("Mean", np.mean), ("Most", np.max)):
        print(f"| {name} |", *(f"{each:.2f} |" for each in summary(rows, axis=0)))
    refused = [is_refused(own, other) for own in others for other in others if other is not own]
    print(f"Other patients refused: {sum(refused)} of {len(refused)}")


def is_refused(own: tuple[sitk.Image, LungResult, BoxMask], other: tuple[sitk.Image, LungResult, BoxMask]) -> bool:
    """Offer another case as a phase, on the same grid and with its tumour in the same place."""
    here, there = (lungs.grid.cropped(tumour.box).corners_lps.mean(axis=0) for _, lungs, tumour in (own, other))
    shift = sitk.TranslationTransform(3, (there - here).tolist())
    phase = sitk.Resample(other[0], own[0], shift, useNearestNeighborExtrapolator=True)
    try:
        follow(own[0], VisitHeader(), own[1], {"": own[2]}, phases_of(phase), False, span(None))
    except MismatchError:
        return True
    return False


def real_pair(data: Path) -> None:
    """Two visits of one lung, put on one grid by their landmarks' mean shift. A ball at each landmark is followed."""
    stems = [data / "pairs" / f"elastix_{name}" for name in ("baseline", "followup")]
    image, later = (lungseg.read_image(f"{stem}_ct.nii.gz") for stem in stems)
    first, second = (np.loadtxt(f"{stem}_landmarks.csv", delimiter=",", skiprows=1)[:, 1:] for stem in stems)
    grid, shift, lungs = Grid.of(image), (second - first).mean(axis=0), lung_of_crop(image)
    later = sitk.Resample(
        later, image, sitk.TranslationTransform(3, shift.tolist()), useNearestNeighborExtrapolator=True
    )
    errors_mm, doubts = [], []
    for start, way in zip(first, second - first - shift, strict=True):
        box = around(tuple(slice(at, at + 1) for at in np.rint(grid.to_indices(start)).astype(int).tolist()), grid, 5)
        ball = BoxMask(np.linalg.norm(grid.to_lps(np.moveaxis(np.mgrid[box], 0, -1)) - start, axis=-1) < 5, box)
        found = follow(image, VisitHeader(), lungs, {"": ball}, phases_of(later), True, span(None))
        errors_mm.append(np.linalg.norm(found.tracks[0].shifts_mm(ball, grid)[1][0] - way))
        doubts += [each.code for each in found.warnings]
    still_mm = np.linalg.norm(second - first - shift, axis=1).mean()
    print(f"Real pair: mean {np.mean(errors_mm):.2f}, median {np.median(errors_mm):.2f}, worst {max(errors_mm):.1f} mm")
    print(f"  without motion {still_mm:.2f} mm; doubts {Counter(doubts)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--train", action="store_true", help="use the scans that the method was tuned on")
    arguments = parser.parse_args()
    real_pair(arguments.data)
    main(arguments.data, TRAIN if arguments.train else EVALUATE)
