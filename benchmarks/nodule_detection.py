"""Finding nodules, leaving one scan out, by LUNA16's rules: python benchmarks/nodule_detection.py DATA

Each scan is searched by a detector that never saw its patient. That detector also lacks a share of the cubes, which
hold real nodules that were not blended, and all patches of the cubes' patients, which are blended into the scan.
"""

import argparse
import pickle
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from lungseg.nodules.detection.detect import find_candidates
from lungseg.nodules.detection.model import Detector
from lungseg.nodules.detection.result import score_cutoff
from lungseg.nodules.detection.volume import Volume, standard_volume
from training.detection.blend import Graft, blend
from training.detection.data import host_patients, read_cubes, read_donors, read_host
from training.detection.examples import Examples, balls_in, cube_volume, gather_examples
from training.detection.fit import fit_detector

FALSE_POSITIVES = (0.125, 0.25, 0.5, 1, 2, 4, 8)
BLENDED_AT_ONCE = 60
LEAST_DIAMETER_MM = 4


@dataclass
class Scores:
    """The best score on each nodule, 0 for a miss, and the score of each false positive."""

    real: list[float] = field(default_factory=list)
    cubes: list[float] = field(default_factory=list)
    blended: list[float] = field(default_factory=list)
    false: list[float] = field(default_factory=list)


def search(volume: Volume, detector: Detector, nodules: np.ndarray, ignored: np.ndarray) -> tuple[list, list]:
    """A candidate within a nodule's radius hits it. One on an ignored finding counts neither way."""
    found = find_candidates(volume, detector)
    points = volume.grid.to_indices(np.reshape([each.point_lps for each in found], (-1, 3)))
    scores = np.array([each.score for each in found])
    hits, excused = (cdist(points, balls[:, :3]) < balls[:, 3] for balls in (nodules, ignored))
    return list((hits * scores[:, None]).max(axis=0, initial=0)), list(scores[~hits.any(axis=1) & ~excused.any(axis=1)])


def cross_validate(data: Path, cache: Path) -> Scores:
    hosts, cubes, donors, scores = host_patients(data), read_cubes(data), read_donors(data), Scores()
    cube_patients = sorted({cube.patient for cube in cubes} - set(hosts))
    if not cache.exists():
        cache.parent.mkdir(parents=True, exist_ok=True)
        teaching = [donor for donor in donors if donor.patient not in cube_patients]
        cache.write_bytes(pickle.dumps(gather_examples(data, teaching)))
    parts, rng, nothing = pickle.loads(cache.read_bytes()), np.random.default_rng(5), np.empty((0, 4))
    for fold, patient in enumerate(hosts):
        unseen = {patient, *cube_patients[fold :: len(hosts)]}
        detector = fit_detector(Examples.joined([part for owner, part in parts if owner not in unseen]), {})
        host = read_host(data, patient)
        volume = standard_volume(host.image, host.lungs)
        nodules, ignored = balls_in(volume, host.nodules), balls_in(volume, host.ignored)
        real, false = search(volume, detector, nodules, ignored)
        scores.real += real
        scores.false += false
        for cube in (cube for cube in cubes if cube.patient in unseen):
            small, nodule = cube_volume(cube)
            scores.cubes += search(small, detector, nodule, nothing)[0]
        grafts = [Graft(d) for d in donors if d.patient in unseen - {patient} and 2 * d.radius_mm >= LEAST_DIAMETER_MM]
        blended, planted = blend(volume, grafts[:BLENDED_AT_ONCE], np.vstack([nodules, ignored]), rng)
        balls = np.array([[*each.centre, each.graft.radius_mm] for each in planted])
        scores.blended += search(blended, detector, balls, nothing)[0]
    return scores


def report(scores: Scores, scans: int, figure: Path) -> None:
    from matplotlib.figure import Figure

    false = np.append(np.sort(scores.false)[::-1], 0)
    kinds = {"Real, in whole scans": scores.real, "Real, in cubes": scores.cubes, "Blended": scores.blended}
    print("| Sensitivity at false positives a scan | n | " + " | ".join(map(str, FALSE_POSITIVES)) + " |")
    print("|---" * (2 + len(FALSE_POSITIVES)) + "|")
    plot = Figure((5.5, 3.6), layout="constrained")
    axes = plot.subplots()
    for title, found in kinds.items():
        curve = np.greater(found, false[:, None]).mean(axis=1)
        cells = [f"{curve[min(int(rate * scans), len(curve) - 1)]:.0%}" for rate in FALSE_POSITIVES]
        print(f"| {title} | {len(found)} | " + " | ".join(cells) + " |")
        axes.step(np.arange(len(curve)) / scans, 100 * curve, where="post", label=f"{title} ({len(found)})")
    axes.set(xlim=(0, 8), ylim=(0, 101), xlabel="False positives a scan", ylabel="Sensitivity, %")
    axes.legend(loc="lower right")
    plot.savefig(figure, dpi=110)
    print("\n| Sensitivity setting | False positives a scan | " + " | ".join(kinds) + " |\n" + "|---" * 5 + "|")
    for setting in (0, 0.25, 0.5, 0.75, 1):
        cutoff = score_cutoff(setting)
        shares = " | ".join(f"{np.mean(np.greater_equal(found, cutoff)):.0%}" for found in kinds.values())
        print(f"| {setting} | {np.sum(false >= cutoff) / scans:.1f} | {shares} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("build/detection-examples.pickle"))
    parser.add_argument("--figure", type=Path, default=Path("docs/froc.png"))
    args = parser.parse_args()
    report(cross_validate(args.data, args.cache), len(host_patients(args.data)), args.figure)


if __name__ == "__main__":
    main()
