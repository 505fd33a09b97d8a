"""Cross-validates the radiograph model, repeats the paper's comparisons and times a large film.

python benchmarks/xray.py DATA WORK [train:0 ... train:4 accuracy paper:profiles paper:learned speed]

DATA/xray holds the Wingspan set. Each fold's models are kept in WORK, so the steps can run one by one.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image
from xray_films import TestFilm

from lungseg import InputError, segment_xray
from lungseg.imaging.cases import find_cases
from lungseg.imaging.metrics import dice
from lungseg.xray.examples import with_copies
from lungseg.xray.film import Film
from lungseg.xray.learn import learn_appearance, learn_model
from lungseg.xray.locator import Estimate, Locator
from lungseg.xray.model import XrayModel
from lungseg.xray.settings import POINTS, ROUTES, STARTS, XraySettings, XrayTrainingSettings
from lungseg.xray.train import copies_for_appearance, read_examples

FOLDS = 5
STEPS = (*(f"train:{fold}" for fold in range(FOLDS)), "accuracy", "paper:profiles", "paper:learned", "speed")
SEARCHES = {
    "profiles": (XraySettings(start="apex", score="profiles", refine=False), (10, 70, 110)),
    "learned": (XraySettings(), (1, 6, 12)),
}
MODELS = {"default": XrayTrainingSettings(), "plain PCA": XrayTrainingSettings(method="pca")} | {
    f"{points} points": XrayTrainingSettings(points=points)
    for points in POINTS
    if points != XrayTrainingSettings.points
}
ESTIMATES: dict[int, Estimate] = {}


class RememberingLocator(Locator):
    """Finds each film's chest once, since no setting changes that step."""

    def locate(self, film: Film, *, thorough: bool = True) -> Estimate:
        key = hash(film.pixels.tobytes())
        if key not in ESTIMATES:
            ESTIMATES[key] = super().locate(film, thorough=thorough)
        return ESTIMATES[key]


def train(data: Path, work: Path, fold: int) -> None:
    cases = [case for index, case in enumerate(find_cases(data)) if index % FOLDS != fold]
    examples = with_copies(read_examples(cases)[1], copies_for_appearance(len(cases)))
    appearance = learn_appearance(examples)
    for name, settings in MODELS.items():
        learn_model(examples, appearance, settings, {}, grouped=name == "default").save(work / f"{name} {fold}.npz")


@cache
def fold_model(work: Path, name: str, fold: int) -> XrayModel:
    model = XrayModel.load(work / f"{name} {fold}.npz")
    locator = RememberingLocator(**vars(model.appearance.locator))
    return replace(model, appearance=replace(model.appearance, locator=locator))


def scores(films: dict[int, TestFilm], work: Path, name: str, settings: XraySettings) -> np.ndarray:
    """For each film, by the model that never saw it: three Dice scores, the ratio's error, and whether it warned."""
    rows = []
    for index, film in films.items():
        try:
            result = segment_xray(film.image, fold_model(work, name, index % FOLDS), settings=settings)
        except InputError:
            rows.append([0, 0, 0, film.ratio, True])
            continue
        found = sitk.GetArrayFromImage(result.labels)
        overlaps = [dice(found == label, film.labels == label) for label in (1, 2, 3)]
        rows.append([*overlaps, abs(result.cardiothoracic_ratio - film.ratio), bool(result.warnings)])
    return np.array(rows, float)


def accuracy(films: dict[int, TestFilm], work: Path) -> None:
    print("| Films | n | Right lung | Left lung | Heart | Ratio error | Worst lung | Warned |\n" + "|---" * 8 + "|")
    plain = scores(films, work, "default", XraySettings())
    changed = scores({index: film.changed(0) for index, film in films.items()}, work, "default", XraySettings())
    small = np.array([film.ratio <= 0.5 for film in films.values()])
    sound = np.array([not film.has_swapped_labels for film in films.values()])
    groups = {"All": plain, "With sound masks": plain[sound], "... ratio up to 0.5": plain[sound & small]}
    for title, rows in (groups | {"All, changed": changed, "With sound masks, changed": changed[sound]}).items():
        cells = [f"{mean:.4f} ± {sd:.3f}" for mean, sd in zip(rows.mean(axis=0)[:4], rows.std(axis=0), strict=False)]
        print("", title, len(rows), *cells, f"{rows[:, :2].min():.2f}", int(rows[:, 4].sum()), "", sep=" | ")


def variants(search: str) -> Iterator[tuple[str, str, XraySettings]]:
    base, iterations = SEARCHES[search]
    yield "baseline", "default", base
    yield from ((f"grouping {route}", "default", replace(base, grouping=route)) for route in ROUTES[1:])
    yield from ((name, name, base) for name in MODELS if name != "default")
    yield from ((f"{count} iterations", "default", replace(base, iterations=count)) for count in iterations)
    yield from ((f"start {start}", "default", replace(base, start=start)) for start in STARTS if start != base.start)
    yield f"refinement {'off' if base.refine else 'on'}", "default", replace(base, refine=not base.refine)
    yield "abnormal landmarks not held", "default", replace(base, hold_abnormal=False)


def paper(films: dict[int, TestFilm], work: Path, search: str) -> None:
    """On every second film, changed."""
    chosen = {index: film.changed(0) for index, film in films.items() if index % 2}
    print(f"| Search by {search}, {len(chosen)} films | Right lung | Left lung | Heart |\n" + "|---" * 4 + "|")
    for title, name, settings in variants(search):
        means = scores(chosen, work, name, settings).mean(axis=0)[:3]
        print("", title, *(f"{mean:.4f}" for mean in means), "", sep=" | ", flush=True)


def speed(films: dict[int, TestFilm]) -> None:
    print("| Side in pixels | Median s | Slowest s | Refit s |\n" + "|---" * 4 + "|")
    segment_xray(films[0].image)
    for side in (512, 3000, 6000):
        times = []
        for film in list(films.values())[:: len(films) // 12]:
            pixels = np.asarray(Image.fromarray(film.pixels).resize((side, side))).astype(np.uint16) * 16
            image, start = sitk.GetImageFromArray(pixels), time.perf_counter()
            result = segment_xray(image)
            fitted = time.perf_counter()
            result.refitted({10: result.landmarks_lps[11]})
            times.append((fitted - start, time.perf_counter() - fitted))
        fits, refits = np.array(times).T
        print(f"| {side} | {np.median(fits):.2f} | {fits.max():.2f} | {np.median(refits):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("steps", nargs="*", default=STEPS)
    args = parser.parse_args()
    films = dict(enumerate(map(TestFilm.read, sorted((args.data / "xray").glob("*.jpg")))))
    for step in args.steps:
        match step.split(":"):
            case ["train", fold]:
                train(args.data / "xray", args.work, int(fold))
            case ["accuracy"]:
                accuracy(films, args.work)
            case ["paper", search]:
                paper(films, args.work, search)
            case ["speed"]:
                speed(films)
            case _:
                parser.error(f"choose steps among {' '.join(STEPS)}")


if __name__ == "__main__":
    main()
