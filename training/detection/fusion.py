"""Learning how much each piece of evidence about a candidate counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.optimize import minimize
from scipy.special import expit

from lungseg.ct.network import shipped_network
from lungseg.ct.segment import segment_lungs
from lungseg.guidelines.nodule import is_mass
from lungseg.imaging.grid import Grid
from lungseg.imaging.read import read_image
from lungseg.memo import Memo
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.detection.detect import judge_candidates
from lungseg.nodules.detection.evidence import Fusion
from lungseg.nodules.detection.second_look import SecondLook
from lungseg.nodules.detection.volume import standard_volume
from lungseg.nodules.model import OutlineModel
from lungseg.nodules.tissue_map import tissue_map
from lungseg.progress import Progress
from training.detection.blend import Graft, blend
from training.detection.data import FALSE, Reference, read_donors
from training.detection.disease import DISEASES, PaintedReference, with_disease
from training.detection.donors import Donor
from training.detection.examples import balls_in
from training.nodules.data import is_held_out
from training.painting.donors import read_donor
from training.scans import HostFile, host_files

FIRST_FUSION = Fusion({"screen": 0.25, "presence": 0.8, "large but no mass": -1.4}, -0.8)
"""It decides which candidates are looked at for training."""
GRAFTS = 24  # So many nodules fit into one scan without crowding it.
REAL, BLENDED, PAINTED = "real", "blended", "painted"
_WEIGHTS = {(BLENDED, True): 0.15, (PAINTED, True): 0.3, (PAINTED, False): 0.06}
"""For added lesions and opacities. Each kind then comes to about one a scan, which keeps the odds near real ones."""
_SIGNS = dict.fromkeys(("screen", "presence", "mass"), 1)
_SIGNS |= dict.fromkeys(("attached", "flat", "long", "haze", "in an organ", "large but no mass"), -1)
"""The evidence that can only count for, or only against, a lesion. So few scans could teach otherwise by chance."""
_PENALTY = 1.0  # It is a prior of unit variance on each standardised weight.


@dataclass(frozen=True)
class LabelledEvidence:
    patient: str
    evidence: dict[str, float]
    is_lesion: bool
    origin: str = REAL


def gather_rows(data: Path, model: OutlineModel, progress: Progress) -> list[LabelledEvidence]:
    """Return the candidates of every training scan, as it is and with each painted disease.

    Nodules are also blended into the scans that taught no negatives. They are those of the held-out patients, judged by
    the network that never saw them.
    """
    files, rows = [file for file in host_files(data) if file.may_train], list[LabelledEvidence]()
    donors = [each for each in read_donors(data) if is_held_out(each.patient)]
    for number, file in enumerate(files):
        progress(number / len(files), f"Searching scan {number + 1} of {len(files)}")
        image, reference = read_image(file.path("ct")), Reference.of(file)
        rows += judged_rows(file, image, reference, model)
        chest, rng = read_donor(file.path("ct"), shipped_network()), np.random.default_rng(number)
        for disease in DISEASES:
            rows += judged_rows(file, *with_disease(image, chest, reference, disease, rng), model, PAINTED)
        if not file.is_complete:
            image, added = with_nodules(image, reference, donors, np.random.default_rng(number))
            rows += (e for e in judged_rows(file, image, added, model.held_out(), BLENDED) if e.is_lesion)
    return rows


def judged_rows(
    file: HostFile, image: sitk.Image, reference: Reference | PaintedReference, model: OutlineModel, origin: str = REAL
) -> Iterator[LabelledEvidence]:
    """Yield the false candidates, and the best one of each lesion."""
    scan, lungs, found = UprightScan.of(image), segment_lungs(image), set[int]()
    judge = SecondLook(scan, model, FIRST_FUSION, tissue_map(scan, lungs, Memo()))
    for look in sorted(judge_candidates(judge, lungs), key=lambda each: -each.log_odds):
        verdict = reference.judge(scan.to_lps(look.point_mm))
        if origin == PAINTED and not is_mass(look.diameter_mm):  # A small painted patch looks just like a nodule.
            continue
        if verdict == FALSE or (verdict >= 0 and verdict not in found):
            found.add(verdict)
            yield LabelledEvidence(file.patient, look.evidence, verdict >= 0, origin)


def with_nodules(
    image: sitk.Image, reference: Reference, donors: Sequence[Donor], rng: np.random.Generator, count: int = GRAFTS
) -> tuple[sitk.Image, Reference]:
    """Return a scan with real nodules blended into its own voxels, and where they are."""
    volume = standard_volume(image, segment_lungs(image))
    taken = balls_in(volume, np.vstack([reference.lesions, reference.ignored]))
    blended, planted = blend(volume, [Graft(donors[each]) for each in rng.permutation(len(donors))[:count]], taken, rng)
    grid = Grid.of(image)
    added = grid.read(volume.grid.to_image(blended.hu - volume.hu), linear=True)
    balls = np.reshape([[*volume.grid.to_lps(each.centre), each.graft.radius_mm + 1] for each in planted], (-1, 4))
    voxels = np.rint(sitk.GetArrayViewFromImage(image) + added).astype(np.int16)
    return grid.to_image(voxels), Reference(balls, np.empty((0, 4)))


def fit_fusion(rows: Sequence[LabelledEvidence], features: Sequence[str] | None = None) -> Fusion:
    """Fit a logistic regression with a penalty on its standardised weights."""
    names = list(features or rows[0].evidence)
    values = np.array([[each.evidence[name] for name in names] for each in rows])
    labels = np.array([each.is_lesion for each in rows], float)
    weights = np.array([_WEIGHTS.get((each.origin, each.is_lesion), 1.0) for each in rows])
    centre, spread = values.mean(axis=0), values.std(axis=0) + 1e-6
    inputs, is_slope = np.column_stack([(values - centre) / spread, np.ones(len(rows))]), np.r_[np.ones(len(names)), 0]

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds, penalised = inputs @ slopes, _PENALTY * is_slope * slopes
        value = weights @ (np.logaddexp(0, log_odds) - labels * log_odds) + penalised @ slopes / 2
        return value, inputs.T @ (weights * (expit(log_odds) - labels)) + penalised

    bounds = [{1: (0, None), -1: (None, 0), 0: (None, None)}[_SIGNS.get(name, 0)] for name in (*names, "")]
    *slopes, bias = minimize(loss, np.zeros(len(names) + 1), jac=True, bounds=bounds).x
    return Fusion(dict(zip(names, (slopes / spread).tolist(), strict=True)), float(bias - centre @ (slopes / spread)))
