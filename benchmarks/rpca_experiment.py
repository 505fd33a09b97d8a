"""The paper's Tables 1 and 2, on surfaces: python benchmarks/rpca_experiment.py DATA_FOLDER

Models are trained on 135 masks, some with a bite as a tumour leaves it, and fitted to LIDC scans with a ball painted on
the wall of each lung. Clustered bites all lie near one spot of each lung, as do the test masses; scattered ones do not.
Each seed's scores are kept in the --cache folder, so a run that was stopped goes on where it was.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import lungseg
from lungseg.ct.cases import lungs_of_mask
from lungseg.ct.correspondence import register_lungs
from lungseg.ct.fit import LungSearch
from lungseg.ct.learn import TrainingSettings, learn_model
from lungseg.ct.model import shipped_model
from lungseg.ct.presegment import presegment
from lungseg.ct.sites import site_landmarks
from lungseg.imaging.anatomy import SIDES
from lungseg.imaging.metrics import jaccard, tumour_kept
from lungseg.imaging.read import read_image
from training.lungs import build

TRAINING_SHAPES = 135
BITTEN_A_LUNG = (4, 8, 12, 16)
PATTERNS = ("clustered", "scattered")
SEARCHES = ("classic", "abnormal landmarks")
RADIUS_MM = (25, 40)
MASS_HU = 45
MODEL = shipped_model()
WALL = site_landmarks(MODEL, "wall")


class Biter:
    """Balls centred on the chest wall of a lung."""

    def __init__(self, pattern, random):
        self.random, self.choices = random, {}
        for side in SIDES:
            wall = WALL[MODEL.sides[WALL] == side]
            away = np.linalg.norm(MODEL.shapes.mean[wall] - MODEL.shapes.mean[random.choice(wall)], axis=1)
            self.choices[side] = wall[away < 15] if pattern == "clustered" else wall

    def bite(self, labels, grid, landmarks, side):
        centre = grid.to_indices(landmarks[self.random.choice(self.choices[side])])
        squares = sum((axis - at) ** 2 for axis, at in zip(np.ogrid[*map(slice, labels.shape)], centre, strict=True))
        return (labels == side) & (squares < (self.random.uniform(*RADIUS_MM) / grid.voxel_mm) ** 2)


def bitten_landmarks(case, landmarks, side, biter):
    labels, grid = lungs_of_mask(read_image(case.mask))
    bitten = landmarks.copy()
    lung = (labels == side) & ~biter.bite(labels, grid, landmarks, side)
    bitten[MODEL.sides == side] = MODEL.templates[side - 1].register(lung, grid)
    return bitten


def painted_scans(scans, biter):
    for scan, landmarks in scans:
        masses = np.logical_or(*(biter.bite(scan.lungs, scan.grid, landmarks, side) for side in SIDES))
        painted = replace(scan, hu=np.where(masses, np.float32(MASS_HU), scan.hu), lungs=scan.lungs * ~masses)
        yield painted, scan.lungs, masses


def scores(model, tests):
    """Rows of search, side, Jaccard and tumour kept. Each search adds the model's interior to the air."""
    for scan, truth, masses in tests:
        for name in SEARCHES:
            search = LungSearch(model, scan, robust=name != "classic")
            fit = search.fit()
            for side, template in zip(SIDES, model.templates, strict=True):
                indices = scan.grid.to_indices(fit.points[model.sides == side])
                added = template.mesh.interior(indices, truth.shape)
                found = added | (scan.lungs == side)
                yield name, side, jaccard(found, truth == side), tumour_kept(found, masses & (truth == side))


def run(pattern, seed, data, landmarks, scans):
    random = np.random.default_rng(seed)
    biter, chosen = Biter(pattern, random), random.permutation(len(landmarks))[:TRAINING_SHAPES]
    tests = list(painted_scans(scans, biter))
    bitten = [
        bitten_landmarks(data.shapes[case], landmarks[case], SIDES[rank % 2], biter)
        for rank, case in enumerate(chosen[: 2 * max(BITTEN_A_LUNG)])
    ]
    for count in (0, *BITTEN_A_LUNG):
        shapes = np.stack([*bitten[: 2 * count], *landmarks[chosen[2 * count :]]])
        for method in ("pca", "rpca"):
            model = learn_model(shapes, MODEL.templates, MODEL.profiles, TrainingSettings(method), {})
            yield from ((pattern, count, method, *row) for row in scores(model, tests))


def print_tables(results):
    print("| Bites | Training | Search | Jaccard right | Jaccard left | Kept right | Kept left |\n" + "|---" * 7 + "|")
    for pattern in PATTERNS:
        for count, method in ((0, "pca"), (0, "rpca"), (16, "pca"), (16, "rpca")):
            for search in SEARCHES:
                (right_j, right_k), (left_j, left_k) = (
                    np.mean(results[pattern, count, method, search, side], axis=0) for side in SIDES
                )
                training = f"{method.upper()}, {'bitten' if count else 'clean'}"
                figures = f"{right_j:.3f} | {left_j:.3f} | {right_k:.1%} | {left_k:.1%}"
                print(f"| {pattern} | {training} | {search} | {figures} |")
    print(
        "\n| Tumour kept, right / left | "
        + " | ".join(f"{count} bitten" for count in BITTEN_A_LUNG)
        + " |\n"
        + "|---" * 5
        + "|"
    )
    for pattern in PATTERNS:
        for method in ("pca", "rpca"):
            kept = [
                [np.mean(results[pattern, count, method, SEARCHES[1], side], axis=0)[1] for side in SIDES]
                for count in BITTEN_A_LUNG
            ]
            print(
                f"| {pattern}, {method.upper()} | "
                + " | ".join(f"{right:.1%} / {left:.1%}" for right, left in kept)
                + " |"
            )


def draw(results, path):
    from matplotlib.figure import Figure

    figure, counts = Figure((9, 3.6), layout="constrained"), (0, *BITTEN_A_LUNG)
    for axes, pattern in zip(figure.subplots(1, 2, sharey=True), PATTERNS, strict=True):
        for colour, search in enumerate(SEARCHES):
            for method, line in (("rpca", "o-"), ("pca", "x--")):
                kept = [
                    100 * np.mean([results[pattern, count, method, search, side] for side in SIDES], axis=(0, 1))[1]
                    for count in counts
                ]
                axes.plot(counts, kept, line, color=f"C{colour}", label=f"{method.upper()}, {search}")
        axes.set(
            title=f"{pattern.capitalize()} bites",
            xlabel="Bitten training shapes a lung",
            ylabel="Tumour kept, %",
            xticks=counts,
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("build/rpca-experiment"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--figure", type=Path, default=Path("docs/rpca-experiment.png"))
    args = parser.parse_args()
    data = build.TrainingData.find(args.data)
    stored = args.cache / "landmarks.npy"
    args.cache.mkdir(parents=True, exist_ok=True)
    if not stored.exists():
        np.save(stored, [shape.landmarks for shape in build.measured(data.shapes, MODEL.templates)])
    scans = [presegment(lungseg.read_image(case.image)) for case in data.scans]
    scans = [(scan, register_lungs(MODEL.templates, scan.lungs, scan.grid)) for scan in scans]
    results = defaultdict(list)
    for seed in range(args.seeds):
        for pattern in PATTERNS:
            file = args.cache / f"rpca-{pattern}-{seed}.json"
            if not file.exists():
                file.write_text(json.dumps(list(run(pattern, seed, data, np.load(stored), scans))))
            for *key, overlap, kept in json.loads(file.read_text()):
                results[tuple(key)].append((overlap, kept))
    print_tables(results)
    draw(results, args.figure)


if __name__ == "__main__":
    main()
