"""Finding nodules, by LUNA16's rules: python benchmarks/nodule_detection.py DATA [screen] [held-out] [papers]

``screen`` cross-validates the support vector machine alone, in three folds by patient. ``held-out`` adds the prompt
network on the one fold that it never saw, and ``papers`` runs the papers' pipelines on the same.
"""

import argparse
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial.distance import cdist
from scipy.special import expit

from lungseg.imaging.grid import Grid, as_point
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.detection.evidence import shipped_fusion
from lungseg.nodules.detection.papers.classes import DENSE_CLASS
from lungseg.nodules.detection.papers.pipeline import paper_candidates, shipped_paper_classifiers
from lungseg.nodules.detection.result import Candidate, score_cutoff
from lungseg.nodules.detection.screen import Detector, screen
from lungseg.nodules.detection.second_look import SecondLook
from lungseg.nodules.detection.volume import Volume, standard_volume
from lungseg.nodules.model import shipped_outline_model
from training.detection.data import marked_files, read_cubes, read_donors, read_marked
from training.detection.examples import Examples, cube_volume, gather_examples
from training.detection.fit import fit_detector
from training.nodules.data import FOLDS, HELD_OUT_FOLD, fold_of, is_held_out
from training.scans import HostFile, host_files

FALSE_POSITIVES = (0.25, 0.5, 1, 2, 4, 8)
Finder = Callable[[UprightScan, Volume], Sequence[Candidate]]


@dataclass
class Scores:
    """The best score on each nodule, 0 for a miss, and the score of each false positive."""

    real: list[float] = field(default_factory=list)
    cubes: list[float] = field(default_factory=list)
    false: list[float] = field(default_factory=list)
    scans: int = 0

    def curve(self, found: list[float]) -> np.ndarray:
        return np.greater(found, np.append(np.sort(self.false)[::-1], 0)[:, None]).mean(axis=1)


def judged(found: Sequence[Candidate], nodules: np.ndarray, ignored: np.ndarray) -> tuple[list, list]:
    """A candidate within a nodule's radius hits it. One on an ignored finding counts neither way."""
    points, scores = np.reshape([each.point_lps for each in found], (-1, 3)), np.array([each.score for each in found])
    hits, excused = (cdist(points, balls[:, :3]) < balls[:, 3] for balls in (nodules, ignored))
    return list((hits * scores[:, None]).max(axis=0, initial=0)), list(scores[~hits.any(axis=1) & ~excused.any(axis=1)])


def search(
    data: Path, files: Sequence[HostFile], fold: int, finders: dict[str, Finder], scores: dict[str, Scores]
) -> None:
    """Add the scores of these scans and of the fold's cubes."""
    for marked in map(read_marked, files):
        scan, volume = UprightScan.of(marked.image), standard_volume(marked.image, marked.lungs)
        for name, find in finders.items():
            real, false = judged(find(scan, volume), marked.nodules, marked.ignored)
            own = scores.setdefault(name, Scores())
            own.real, own.false, own.scans = own.real + real, own.false + false, own.scans + 1
    for cube in (cube for cube in read_cubes(data) if fold_of(cube.patient) == fold):
        volume, nodule = cube_volume(cube)
        scan = UprightScan.of(
            Grid.isotropic(volume.hu.shape, np.zeros(3), 1.0).to_image(sitk.GetArrayFromImage(cube.image))
        )
        for name, find in finders.items():
            scores[name].cubes += judged(find(scan, volume), nodule[:, [2, 1, 0, 3]], np.empty((0, 4)))[0]


def detector_without(fold: int, data: Path, cache: Path) -> Detector:
    cache.mkdir(parents=True, exist_ok=True)
    examples, model = cache / "detection-examples.pickle", cache / f"detector-{fold}.npz"
    if not examples.exists():
        examples.write_bytes(pickle.dumps(gather_examples(data, read_donors(data))))
    if not model.exists():
        parts = [part for owner, part in pickle.loads(examples.read_bytes()) if fold_of(owner) != fold]
        fit_detector(Examples.joined(parts), {}).save(model)
    return Detector.load(model)


def screened(detector: Detector, _: UprightScan, volume: Volume) -> list[Candidate]:
    return screen(volume, detector)


def looked_at(detector: Detector, scan: UprightScan, volume: Volume) -> list[Candidate]:
    """A cube has no tissue map, so neither do the whole scans here."""
    looks = SecondLook(scan, shipped_outline_model().held_out(), shipped_fusion()).at(screen(volume, detector))
    return [Candidate(as_point(scan.to_lps(each.point_mm)), expit(each.log_odds), each.diameter_mm) for each in looks]


def by_paper(method: str, _: UprightScan, volume: Volume) -> list[Candidate]:
    return list(paper_candidates(volume, method, shipped_paper_classifiers()))


def unseen_files(data: Path) -> list[HostFile]:
    """Return LIDC scans only. In the others, only the main tumour is marked."""
    whole = [file for file in host_files(data) if file.is_complete and file.patient.startswith("LIDC")]
    return [file for file in whole if is_held_out(file.patient) or not file.may_train]


def report(scores: dict[str, Scores]) -> None:
    print("| Found at false positives a scan | " + " | ".join(map(str, FALSE_POSITIVES)) + " | All |")
    for name, own in scores.items():
        for kind, found in (("cubes", own.cubes), ("whole scans", own.real)):
            curve = own.curve(found)
            cells = [f"{curve[min(int(rate * own.scans), len(curve) - 1)]:.0%}" for rate in FALSE_POSITIVES]
            print(f"| {name}, {len(found)} in {kind} | " + " | ".join(cells) + f" | {curve[-1]:.0%} |")
        cutoffs = [score_cutoff(setting) for setting in (0, 0.25, 0.5, 0.75, 1)]
        rates = [
            f"{np.sum(np.array(own.false) >= cutoff) / own.scans:.1f} and {np.mean(np.array(own.cubes) >= cutoff):.0%}"
            for cutoff in cutoffs
        ]
        print(f"  {own.scans} scans. False positives and cubes found at sensitivities 0 to 1: {'; '.join(rates)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["screen", "held-out", "papers"])
    parser.add_argument("--cache", type=Path, default=Path("build"))
    args, scores = parser.parse_args(), dict[str, Scores]()
    for fold in range(FOLDS) if "screen" in args.parts else ():
        finders = {"SVM, all folds": partial(screened, detector_without(fold, args.data, args.cache))}
        search(args.data, [f for f in marked_files(args.data) if fold_of(f.patient) == fold], fold, finders, scores)
    finders = {method: partial(by_paper, method) for method in DENSE_CLASS if "papers" in args.parts}
    if "held-out" in args.parts:
        detector = detector_without(HELD_OUT_FOLD, args.data, args.cache)
        finders |= {"SVM": partial(screened, detector), "SVM and network": partial(looked_at, detector)}
    if finders:
        search(args.data, unseen_files(args.data), HELD_OUT_FOLD, finders, scores)
    report(scores)


if __name__ == "__main__":
    main()
