"""The anatomy beside its baselines: python benchmarks/anatomy.py DATA [PART ...]

All parts but "speed" score only patients that are marked for evaluation. Clinicians drew the oesophagus and the canal
over a part of their length, so those two are scored in the slices that they drew. "signs" scores
masses and the pleura.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from lungs import HOSTS
from painted import Host
from timing import added_memory_mb, full_size, seconds

import lungseg
from lungseg.anatomy.fields import LEAST_PART_SHARES, likeliest_classes
from lungseg.anatomy.network import CLASSES, SAC, Frame, find_logits, shipped_network
from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.mask_fit import fit_to_mask
from lungseg.ct.model import shipped_model
from lungseg.ct.result import LungResult
from lungseg.ct.scale import working_array
from lungseg.imaging.grid import Grid
from lungseg.imaging.metrics import dice

DRAWN = {"heart": 1, "oesophagus": 2, "spinal_canal": 3}
WITH_ORGANS = ("lung1_005", "lung1_007", "lung1_009")
WITH_TUMOURS = (*WITH_ORGANS, "lung1_001", "lung1_003", "interobs_05", "qin_LSC-0064", "qin_LSC-0088")
WITH_NODES = ("lung1_007", "lung1_009")
PLEURA = {"effusion": "pleural_fluid", "effusion of half a chest": "pleural_fluid", "pneumothorax": "pleural_air"}
CHANGED = ("lung1_007", "qin_LSC-0064", "LIDC-IDRI-0580")
TEMPLATE = "lctsc_S1-101"
"""The training scan whose organs, as clinicians drew them, are the null baseline."""
Masks = dict[str, np.ndarray]
array = sitk.GetArrayFromImage


@cache
def read(data: Path, name: str, part: str = "ct") -> sitk.Image:
    return sitk.DICOMOrient(sitk.ReadImage(next(data.glob(f"ct*/{name}_{part}.nii.gz"))), "LPS")


@cache
def lungs_of(data: Path, name: str) -> LungResult:
    return lungseg.segment_lungs(read(data, name))


def masks_of(found: AnatomyResult) -> Masks:
    return {name: array(found.mask(name)) > 0 for name in LEAST_PART_SHARES}


def placed_template(data: Path, lungs: LungResult) -> Masks:
    """Move the template's organs by the affine map between the shape model's two fits. It sees no grey value."""
    here, there = (fit_to_mask(each).landmarks_lps for each in (lungs, lungs_of(data, TEMPLATE)))
    matrix = np.linalg.lstsq(np.column_stack([here, np.ones(len(here))]), there)[0]
    move = sitk.AffineTransform(matrix[:3].T.ravel().tolist(), matrix[3].tolist())
    organs = array(sitk.Resample(read(data, TEMPLATE, "organs"), lungs.labels, move, sitk.sitkNearestNeighbor))
    return {name: organs == number for name, number in DRAWN.items()}


def network_alone(image: sitk.Image, lungs: LungResult, landmarks_lps: np.ndarray) -> Masks:
    """Return each working voxel's likeliest class, without smoothing or any rule."""
    hu, grid = working_array(image)
    box = Frame.around(grid.to_indices(landmarks_lps)).chest(hu.shape)
    in_lungs, landmarks = grid.read(lungs.labels)[box] > 0, grid.cropped(box).to_indices(landmarks_lps)
    logits = find_logits(shipped_network(), hu[box], np.ones(hu[box].shape, bool), in_lungs, landmarks)
    classes = likeliest_classes(logits)
    masks = {name: classes == CLASSES.index(name) for name in LEAST_PART_SHARES if name != "heart"}
    masks["heart"] = logits[..., SAC] > 0
    return {name: Grid.of(image).read_mask(mask, grid.cropped(box)) for name, mask in masks.items()}


def organ_scores(found: Masks, organs: np.ndarray) -> Iterator[tuple[str, float]]:
    for name, number in DRAWN.items():
        if (drawn := organs == number).any():
            slices = drawn.any(axis=(1, 2)) | (name == "heart")
            yield name, dice(found[name][slices], drawn[slices])
            if name == "heart":
                heights = np.flatnonzero(drawn.any(axis=(1, 2)))
                lower = slice(heights[2 * len(heights) // 3])
                yield "lower two thirds of the heart", dice(found[name][lower], drawn[lower])


def accuracy(data: Path) -> None:
    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in WITH_TUMOURS:
        image, lungs = read(data, name), lungs_of(data, name)
        landmarks = fit_to_mask(lungs).landmarks_lps
        methods = {"Placed template": placed_template(data, lungs)}
        methods["Network alone"] = network_alone(image, lungs, landmarks)
        methods["lungseg"] = masks_of(lungseg.segment_anatomy(image, lungs))
        tumour = lungs.grid.read(read(data, name, "tumor")) == 1
        for method, found in methods.items():
            share = np.mean([mask[tumour] for mask in found.values()], axis=0).astype(bool).mean()
            rows["Share of a tumour called an organ"][method].append(share)
            if name in WITH_ORGANS:
                for organ, score in organ_scores(found, lungs.grid.read(read(data, name, "organs"))):
                    rows[f"Dice, {organ}"][method].append(score)
    print("| Mean (each patient) | " + " | ".join(methods) + " |")
    for title, cells in sorted(rows.items()):
        print(f"| {title} | " + " | ".join(_summary(each) for each in cells.values()) + " |")


def signs(data: Path) -> None:
    rows = defaultdict(list)
    for name in WITH_TUMOURS:
        drawn = (lungs := lungs_of(data, name)).grid.read(read(data, name, "tumor"))
        found = lungseg.segment_anatomy(read(data, name), lungs)
        mass = array(found.mask("mass")) > 0
        rows["Share of a tumour called a mass"].append(mass[drawn == 1].mean())
        rows["Share of the nodes called a mass"] += [mass[drawn > 1].mean()] if name in WITH_NODES else []
    for seed, name in enumerate(HOSTS):
        hu, grid = working_array(read(data, name))
        for case in (host := Host(grid.to_image(hu.astype(np.int16)), seed)).diffuse():
            lungs = lungseg.segment_lungs(case.image)
            if sign := PLEURA.get(case.kind):
                found = array(lungseg.segment_anatomy(case.image, lungs).mask(sign))
                rows[f"Volume found, painted {case.kind}"].append(found.sum() / (host.lungs & ~case.lungs).sum())
        found = lungseg.segment_anatomy(read(data, name), lungs_of(data, name))
        for sign in ("mass", "pleural_fluid", "pleural_air"):
            rows[f"Unpainted, {sign}, ml"].append(array(found.mask(sign)).sum() * found.grid.voxel_mm3 / 1000)
    for title, values in rows.items():
        print(f"| {title} | {_summary(values)} |")


def changes(data: Path) -> None:
    """Score each changed scan, with its own lungs, against the result for the scan as it was."""
    print("| Mean Dice with the unchanged scan | " + " | ".join(LEAST_PART_SHARES) + " |")
    before = {name: lungseg.segment_anatomy(read(data, name), lungs_of(data, name)) for name in CHANGED}
    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for title, change in CHANGES.items():
        for name in CHANGED:
            image, move = change(read(data, name))
            lungs = lungseg.segment_lungs(image)
            methods = {title: masks_of(lungseg.segment_anatomy(image, lungs))}
            if title in ("Upper half", "Lower half"):
                for source, points in (("the shape model", fit_to_mask(lungs).landmarks_lps), ("the mask", _of(lungs))):
                    methods[f"{title}, network alone, frame from {source}"] = network_alone(image, lungs, points)
            for organ in LEAST_PART_SHARES:
                was = array(sitk.Resample(before[name].mask(organ), image, move, sitk.sitkNearestNeighbor)) > 0
                if was.sum() * lungs.grid.voxel_mm3 > 10_000:
                    for method, found in methods.items():
                        rows[method][organ].append(dice(found[organ], was))
    for title, cells in rows.items():
        means = (f"{np.mean(cells[organ]):.2f}" if organ in cells else "" for organ in LEAST_PART_SHARES)
        print(f"| {title} | " + " | ".join(means) + " |")


def speed(data: Path) -> None:
    for name in ("LIDC-IDRI-0007", "lung1_001", "interobs_05"):
        image = full_size(read(data, name))
        lungs = lungseg.segment_lungs(image)
        jobs = {
            "lungs": partial(lungseg.segment_lungs, image),
            "anatomy": partial(lungseg.segment_anatomy, image, lungs),
        }
        for title, job in jobs.items():
            megabytes, start = added_memory_mb(job), time.process_time()
            clock = seconds(job, 3)
            print(f"{name}, {title}: {clock:.2f} s, {(time.process_time() - start) / 3:.2f} CPU s, {megabytes:.0f} MB")


def _summary(values: list[float]) -> str:
    return f"{np.mean(values):.3f} ({' '.join(f'{each:.2f}' for each in values)})"


def _of(lungs: LungResult) -> np.ndarray:
    """Return the mean shape, stretched to fill the box of the lungs' mask."""
    corners = np.vstack([lungs.grid.cropped(mask.tight().box).corners_lps for mask in lungs.lung_masks])
    mean = shipped_model().shapes.mean
    return corners.min(axis=0) + (mean - mean.min(axis=0)) / np.ptp(mean, axis=0) * np.ptp(corners, axis=0)


def _thick(image: sitk.Image, slice_mm: float) -> tuple[sitk.Image, sitk.Transform]:
    return sitk.BinShrink(image, [1, 1, int(np.ceil(slice_mm / image.GetSpacing()[2]))]), sitk.Transform()


def _cropped(image: sitk.Image, axis: int, start: float, stop: float) -> tuple[sitk.Image, sitk.Transform]:
    box, size = [slice(None)] * 3, image.GetSize()[axis]
    box[axis] = slice(int(start * size), int(stop * size))
    return image[tuple(box)], sitk.Transform()


def _turned(image: sitk.Image) -> tuple[sitk.Image, sitk.Transform]:
    centre = image.TransformContinuousIndexToPhysicalPoint([size / 2 for size in image.GetSize()])
    move = sitk.Euler3DTransform(centre, 0, 0, np.radians(15))
    return sitk.Resample(image, move, sitk.sitkLinear, -1000), move


def _noisy(image: sitk.Image) -> tuple[sitk.Image, sitk.Transform]:
    return sitk.AdditiveGaussianNoise(sitk.Cast(image, sitk.sitkFloat32), 60, seed=1), sitk.Transform()


CHANGES: dict[str, Callable[[sitk.Image], tuple[sitk.Image, sitk.Transform]]] = {
    "Stored as a prone, feet-first scan is": lambda image: (sitk.DICOMOrient(image, "LAI"), sitk.Transform()),
    "Slices of 5 to 6 mm": partial(_thick, slice_mm=5),
    "Slices of 8 to 10 mm": partial(_thick, slice_mm=8),
    "Noise of 60 HU": _noisy,
    "Rolled by 15°": _turned,
    "Upper half": partial(_cropped, axis=2, start=0.5, stop=1),
    "Lower half": partial(_cropped, axis=2, start=0, stop=0.5),
    "A middle fifth of the slices": partial(_cropped, axis=2, start=0.45, stop=0.65),
    "The middle 60% of the width": partial(_cropped, axis=0, start=0.2, stop=0.8),
}

if __name__ == "__main__":
    PARTS = {"accuracy": accuracy, "signs": signs, "changes": changes, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    args = parser.parse_args()
    for part in args.parts:
        PARTS[part](args.data)
