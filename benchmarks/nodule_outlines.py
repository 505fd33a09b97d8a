"""Outlines from one click against the readers', with networks that never saw the patient.

python benchmarks/nodule_outlines.py DATA [patches] [cubes] [scans] [masses] [clicks] [nothing]
"""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import lungseg
from lungseg.errors import NoLesionError
from lungseg.imaging.hounsfield import AERATED_HU
from lungseg.imaging.masks import connected_to
from lungseg.imaging.metrics import dice, ruma
from lungseg.nodules.density import nodule_type
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.lung_source import LungSource
from lungseg.nodules.methods.cut import cut_attachments
from lungseg.nodules.model import shipped_outline_model
from lungseg.nodules.outline import DOUBTFUL, draw_outline, find_region
from lungseg.nodules.region import Region
from lungseg.nodules.result import METHODS
from training.nodules.data import (
    Case,
    case_of,
    empty_clicks,
    fold_of,
    read_cases,
    whole_scan_cases,
    whole_scans,
)

MASSES = ("lung1_001", "lung1_003", "interobs_05")
CLICK_REACH = 0.8
"""A click is a random voxel among this share of the lesion that is nearest to its centre."""
PLAIN, PLAIN_CUT = "threshold, connected part", "threshold, shared cut"
SUBSOLID_BELOW = 4.0


def region_at(case: Case, click_mm: np.ndarray) -> tuple[Region | None, tuple[str, ...]]:
    scan = case.truth.scan
    try:
        return find_region(
            scan, click_mm, shipped_outline_model().held_out(case.fold), LungSource(scan.image).for_masses()
        )
    except NoLesionError:
        return None, ()


def outlined(case: Case, region: Region | None, method: str) -> tuple[Lesion | None, object]:
    if region is None:
        return None, None
    if method == PLAIN_CUT:
        return region.lesion(cut_attachments(region, (region.hu > AERATED_HU).astype(np.float32))), None
    try:
        outline = draw_outline(region, method, shipped_outline_model().held_out(case.fold))
    except NoLesionError:
        return None, None
    return outline.lesion, outline.fit


def thresholded(case: Case, click_mm: np.ndarray) -> Lesion | None:
    scan = case.truth.scan
    box = scan.box_around(click_mm, 40.0)
    seed = np.zeros(scan.voxels[box].shape, bool)
    seed[scan.index_of(click_mm - scan.corner_mm(box))] = True
    mask = connected_to(scan.voxels[box] > AERATED_HU, seed)
    return Lesion.of(scan, box, mask) if mask.any() else None


def overlap(found: Lesion | None, truth: Lesion | None) -> tuple[float, float]:
    """Dice and RUMA."""
    if found is None or truth is None:
        return 0.0, 1.0
    masks = np.zeros((2, *truth.scan.voxels.shape), bool)
    masks[0][found.box], masks[1][truth.box] = found.mask, truth.mask
    both = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(found.box, truth.box, strict=True))
    return dice(masks[0][both], masks[1][both]), ruma(masks[0][both], masks[1][both])


def table(title: str, cases: Sequence[Case], methods: Sequence[str]) -> None:
    rng = np.random.default_rng(10)
    scores: dict[str, list] = {method: [] for method in (*methods, PLAIN_CUT, PLAIN)}
    fits: dict[str, list] = {method: [] for method in scores}
    events, types = Counter(), Counter()
    for case in cases:
        click_mm = case.click_mm(rng, CLICK_REACH)
        region, warnings = region_at(case, click_mm)
        events.update(refused=region is None, doubted=DOUBTFUL in warnings)
        for method, rows in scores.items():
            lesion, fit = (thresholded(case, click_mm), None) if method == PLAIN else outlined(case, region, method)
            rows.append(overlap(lesion, case.truth))
            fits[method] += [(fit.ks, fit.correlation)] if fit else []
            if method == "auto" and lesion:
                types[rated_type(case), nodule_type(lesion)] += 1
    subsolid = np.array([float(case.row["texture"]) < SUBSOLID_BELOW for case in cases])
    print(f"\n{title}: {len(cases)} lesions, {subsolid.sum()} subsolid; {dict(events)}\n")
    print("| Method | Dice | Median | Subsolid | RUMA | KS | Correlation |\n|---|---|---|---|---|---|---|")
    for method, rows in scores.items():
        dices, rumas = np.transpose(rows)
        soft = f"{dices[subsolid].mean():.3f}" if subsolid.any() else ""
        fit = "{:.3f} | {:.3f}".format(*np.mean(fits[method], axis=0)) if fits[method] else " | "
        print(f"| {method} | {dices.mean():.3f} | {np.median(dices):.3f} | {soft} | {rumas.mean():.3f} | {fit} |")
    print("\nType as (rated, measured):", sorted(types.items()))


def rated_type(case: Case) -> str:
    return ("ground-glass", "part-solid", "solid")[np.digitize(float(case.row["texture"]), (2.4, 3.6))]


def clicks(data: Path) -> None:
    """Two clicks anywhere in a lesion, its rim included."""
    rng = np.random.default_rng(11)
    for title, cases in (("patches", read_cases(data, "patches")[::3]), ("cubes", read_cases(data, "cubes"))):
        pairs = [[outlined(c, region_at(c, c.click_mm(rng))[0], "auto")[0] for _ in range(2)] for c in cases]
        agreement = np.array([overlap(*pair)[0] for pair in pairs])
        print(
            f"Dice between two clicks, {len(cases)} {title}: mean {agreement.mean():.3f}, "
            f"median {np.median(agreement):.3f}, under 0.9 in {np.mean(agreement < 0.9):.1%}"
        )


def nothing(data: Path) -> None:
    rng, outcomes = np.random.default_rng(12), Counter()
    for patient, image, marked in whole_scans(data):
        lungs, model = lungseg.segment_lungs(image), shipped_outline_model().held_out(fold_of(patient))
        for scan, place, click_mm in empty_clicks(image, marked, 50, rng):
            try:
                _, warnings = find_region(scan, click_mm, model, [lungs])
                outcomes[place, "warned" if warnings else "outlined"] += 1
            except NoLesionError:
                outcomes[place, "refused"] += 1
    print("Clicks on nothing:", sorted(outcomes.items()))


def masses(data: Path) -> None:
    """With the whole committee: no model was trained on these patients."""
    print("| Mass | Dice, mean of 8 clicks | Worst | Seconds | With lungs given | Other methods |\n" + "|---" * 6 + "|")
    for name in MASSES:
        image = lungseg.read_image(data / "ct" / f"{name}_ct.nii.gz")
        labels = sitk.ReadImage(data / "ct" / f"{name}_tumor.nii.gz")
        truth = sitk.GetArrayFromImage(labels) == 1
        case, rng, lungs = (
            case_of(name, name, image, truth, {}),
            np.random.default_rng(13),
            lungseg.segment_lungs(image),
        )
        points = [case.truth.scan.to_lps(case.click_mm(rng, CLICK_REACH)) for _ in range(8)]
        dices, given = np.transpose([timed_dice(image, truth, point, lungs=lungs) for point in points])
        alone = np.median([timed_dice(image, truth, point)[1] for point in points[:3]])
        others = [timed_dice(image, truth, points[0], method=method, lungs=lungs)[0] for method in list(METHODS)[1:]]
        print(
            f"| {name} | {dices.mean():.3f} | {dices.min():.3f} | {alone:.2f} | {np.median(given):.2f} "
            f"| {min(others):.2f}-{max(others):.2f} |"
        )


def timed_dice(image: sitk.Image, truth: np.ndarray, point: np.ndarray, **options: object) -> tuple[float, float]:
    start = time.perf_counter()
    try:
        mask = lungseg.segment_nodule(image, point, **options).mask
    except NoLesionError:
        return 0.0, time.perf_counter() - start
    seconds = time.perf_counter() - start
    whole = sitk.Resample(mask, image, sitk.Transform(), sitk.sitkNearestNeighbor)
    return dice(sitk.GetArrayFromImage(whole) > 0, truth), seconds


PARTS = {
    "patches": lambda data: table("Patches", read_cases(data, "patches"), METHODS),
    "cubes": lambda data: table("Cubes", read_cases(data, "cubes"), METHODS),
    "scans": lambda data: table("Whole scans, 4 clicks each", whole_scan_cases(data) * 4, METHODS),
    "masses": masses,
    "clicks": clicks,
    "nothing": nothing,
}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
