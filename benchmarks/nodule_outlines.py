"""Outlines against the readers' and clinicians', on patients that the prompt network never saw.

python benchmarks/nodule_outlines.py DATA [prompts] [tumours] [methods] [clicks] [nothing]
"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import lungseg
from lungseg.errors import NoLesionError
from lungseg.imaging.hounsfield import AERATED_HU
from lungseg.imaging.masks import connected_to, erode, fill_holes
from lungseg.imaging.metrics import dice, ruma
from lungseg.memo import Memo
from lungseg.nodules.channels import Marks
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.methods.classes import cut_attachments
from lungseg.nodules.model import OutlineModel, shipped_outline_model
from lungseg.nodules.outline import DOUBTFUL, draw_outline, find_lesion
from lungseg.nodules.result import METHODS
from lungseg.nodules.tissue_map import TissueMap, lungs_of, tissue_map
from training.nodules.data import Case, case_of, is_held_out, read_cases
from training.nodules.hosts import Host
from training.nodules.rated import outline_or_none
from training.nodules.user import corrected, drawn_diameter, on_one_box, whole_scan_cases
from training.scans import host_files

TUMOURS = {
    "central": ("ct/lung1_001", "ct/lung1_003", "ct2/lung1_005", "ct2/lung1_009"),
    "peripheral": (
        *("ct/interobs_05", "ct2/lung1_007", "ct2/qin_LSC-0064"),
        *("ct2/qin_LSC-0088", "ct2/ibsi_PAT2", "ct2/ibsi_PAT4"),
    ),
}
CLICK_REACH = 0.8
"""A click is a random voxel among this share of the lesion that is nearest to its centre."""
NULL, PLAIN_CUT, PLAIN = "everything, shared cut", "threshold, shared cut", "threshold, connected part"
SUBSOLID_BELOW = 4.0
MODEL = shipped_outline_model().held_out()
PROMPTS = "| One click | Two | Three | A diameter |"


def held_out(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if is_held_out(case.patient)]


def tumour_cases(data: Path, names: Sequence[str]) -> Iterator[Case]:
    for name in names:
        truth = sitk.GetArrayFromImage(sitk.ReadImage(data / f"{name}_tumor.nii.gz")) == 1
        yield case_of(Path(name).name, name, lungseg.read_image(data / f"{name}_ct.nii.gz"), truth, {})


def chest_of(case: Case) -> TissueMap | None:
    lungs = lungs_of(case.truth.scan.image)
    return lungs and tissue_map(case.truth.scan, lungs, Memo())


def click(case: Case, rng: np.random.Generator, reach: float = CLICK_REACH) -> Marks:
    return Marks(click=case.click_mm(rng, reach)[None])


def overlap(found: Lesion | None, truth: Lesion | None) -> tuple[float, float]:
    """Return Dice and RUMA."""
    if found is None or truth is None:
        return 0.0, 1.0
    masks = [each.voxels for each in on_one_box(found, truth)]
    return dice(*masks), ruma(*masks)


def steered(
    case: Case, rng: np.random.Generator, chest: TissueMap | None = None, model: OutlineModel = MODEL
) -> list[float]:
    """Return the Dice scores under ``PROMPTS``. Each further click is at the deepest voxel of the error."""
    marks, scan, scores = click(case, rng), case.truth.scan, []
    for _ in range(3):
        found = outline_or_none(scan, marks, model, chest)
        scores.append(overlap(found, case.truth)[0])
        marks = corrected(marks, found, case.truth)
    return [*scores, overlap(outline_or_none(scan, drawn_diameter(case.truth, rng), model, chest), case.truth)[0]]


def is_subsolid(case: Case) -> bool:
    return float(case.row["texture"]) < SUBSOLID_BELOW


def is_hollow(case: Case) -> bool:
    """Tell whether a dense nodule has air in a twentieth of its inside."""
    filled = fill_holes(case.truth.mask, by_slice=True)
    air = erode(filled, 2, (1, 2)) & (case.truth.hu < -700)
    return float(case.row["texture"]) > 3 and air.sum() > 0.05 * filled.sum()


def print_row(title: str, values: Sequence[float] | np.ndarray) -> None:
    print(f"| {title} | " + " | ".join(f"{value:.3f}" for value in values) + " |", flush=True)


def prompts(data: Path) -> None:
    rng, patches = np.random.default_rng(10), read_cases(data, "patches")
    print(f"| Dice {PROMPTS}\n" + "|---" * 5 + "|")
    cases = held_out(patches)
    scores = np.array([steered(case, rng) for case in cases])
    for title, is_chosen in (("patches", bool), ("subsolid", is_subsolid), ("hollow", is_hollow)):
        chosen = [is_chosen(case) for case in cases]
        print_row(f"{sum(chosen)} {title}", scores[chosen].mean(axis=0))
    seen = [case for case in patches if is_hollow(case) and case not in cases]
    for title, others in (("hollow, trained on", seen), ("cubes", held_out(read_cases(data, "cubes")))):
        print_row(f"{len(others)} {title}", np.mean([steered(case, rng) for case in others], axis=0))
    worse = np.mean(np.diff(scores[:, :3]) < -0.02)
    print(f"{(scores[:, 0] == 0).sum()} patches refused. A further click lowers Dice by over 0.02 in {worse:.1%}.")


def tumours(data: Path) -> None:
    """The baseline is the prompt networks without the tissue map."""
    print(f"| Dice, mean of 4 tries {PROMPTS} Worst click | Worst step | Without the map: one click | Three |")
    for kind, names in TUMOURS.items():
        rows = []
        for case in tumour_cases(data, names):
            scores, plain = (
                np.array([steered(case, rng, chest, shipped_outline_model()) for _ in range(4)])
                for chest in (chest_of(case), None)
                for rng in [np.random.default_rng(13)]
            )
            worst = scores[:, 0].min(), np.diff(scores[:, :3]).min()
            rows.append([*scores.mean(axis=0), *worst, *plain[:, [0, 2]].mean(axis=0)])
            print_row(case.name, rows[-1])
        print_row(f"Mean of the {kind} ones", np.mean(rows, axis=0))


def thresholded(case: Case, click_mm: np.ndarray) -> Lesion | None:
    scan = case.truth.scan
    box = scan.box_around(click_mm, 40.0)
    seed = np.zeros(scan.voxels[box].shape, bool)
    seed[scan.index_of(click_mm - scan.corner_mm(box))] = True
    mask = connected_to(scan.voxels[box] > AERATED_HU, seed)
    return Lesion.of(scan, box, mask) if mask.any() else None


def by_method(case: Case, marks: Marks) -> dict[str, Lesion | None]:
    lesions = dict.fromkeys([*METHODS, NULL, PLAIN_CUT]) | {PLAIN: thresholded(case, marks.click[0])}
    with suppress(NoLesionError):
        found = find_lesion(case.truth.scan, marks, MODEL)
        region = found.region
        for name, inside in ((NULL, region.in_scan), (PLAIN_CUT, region.hu > AERATED_HU)):
            lesions[name] = region.lesion(cut_attachments(region, inside.astype(np.float32)), found.marks)
        for method in METHODS:
            with suppress(NoLesionError):
                lesions[method] = draw_outline(found, method).lesion
    return lesions


def methods(data: Path) -> None:
    rng, patches, columns = np.random.default_rng(10), held_out(read_cases(data, "patches")), []
    for cases in (patches, whole_scan_cases(data)):
        outlines = [by_method(case, click(case, rng)) for case in cases]
        columns.append(
            np.array([[overlap(o, c.truth) for o in each.values()] for c, each in zip(cases, outlines, strict=True)])
        )
    subsolid = [is_subsolid(case) for case in patches]
    print(
        f"| Method | Dice, {len(patches)} patches | Subsolid | RUMA | Dice, {len(cases)} in whole scans |\n"
        + "|---" * 5
        + "|"
    )
    for index, name in enumerate(outlines[0]):
        (dices, rumas), whole = columns[0][:, index].T, columns[1][:, index, 0]
        print_row(name, [dices.mean(), dices[subsolid].mean(), rumas.mean(), whole.mean()])


def clicks(data: Path) -> None:
    """Compare two clicks anywhere in a lesion, its rim included."""
    rng, cases = np.random.default_rng(11), held_out(read_cases(data, "patches"))[::3]
    pairs = [[outline_or_none(case.truth.scan, click(case, rng, 1.0), MODEL) for _ in range(2)] for case in cases]
    agreement = np.array([overlap(*pair)[0] for pair in pairs])
    print(f"Two clicks, {len(cases)} patches: {agreement.mean():.3f}, under 0.9 in {np.mean(agreement < 0.9):.1%}")


def nothing(data: Path) -> None:
    rng, outcomes = np.random.default_rng(12), Counter[tuple[str, str]]()
    for file in host_files(data):
        if file.is_complete and "ibsi" not in file.patient and (is_held_out(file.patient) or not file.may_train):
            host = Host.read(file)
            for place in ("lung", "vessel", "wall", "elsewhere") * 6:
                if host.clearance_mm(click_mm := host.place_mm(place, rng)) > 15:
                    try:
                        warnings = find_lesion(
                            host.scan, Marks(click=click_mm[None]), MODEL, lambda host=host: host.chest
                        ).warnings
                        outcomes[place, "warned" if DOUBTFUL in warnings else "outlined"] += 1
                    except NoLesionError:
                        outcomes[place, "refused"] += 1
    print("Clicks on nothing:", sorted(outcomes.items()))


PARTS = {part.__name__: part for part in (prompts, tumours, methods, clicks, nothing)}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
