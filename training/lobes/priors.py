"""Learning where fissures lie and how they vary, from scattered points on them."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lungseg.ct.lobes.anatomy import FISSURE_LOBES, FISSURE_SIDES, LOBES
from lungseg.ct.lobes.fissure import Fissure
from lungseg.ct.lobes.model import NODE_MM, FissurePrior, cosine_waves, lung_map, node_plane
from lungseg.ct.mask_fit import MaskFit, fit_to_mask
from lungseg.ct.model import shipped_model
from lungseg.ct.result import IMPORTED, LUNG_KEYS, LungResult
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.masks import dilate, largest_component

Case = dict[str, np.ndarray]
"""One patient's points on each fissure, in the mean lung."""

_POINTS_OF_A_MASK = 150  # The atlas has about as many for a patient, so all count alike.
_MARGIN_MM = 12.0
_STRAY_MM = 70.0  # A point farther from the plane is mislabelled.
_POINT_ERROR_MM = 1.5
_TYPICAL_HEIGHT_MM = 12.0
_LONGEST_HALF_WAVE_MM = 220.0
_SMOOTH_CASES = 12
"""How many patients' worth of plain smoothness steadies the covariance."""
_ROUNDS = 25


def lungs_of(labels: sitk.Image, right: Sequence[int], left: Sequence[int]) -> LungResult:
    """Return the lungs of a label map without an image."""
    array, grid = sitk.GetArrayViewFromImage(labels), Grid.of(labels)
    whole = tuple(slice(0, size) for size in array.shape)
    masks = [BoxMask(np.isin(array, values), whole).tight() for values in (right, left)]
    return LungResult(grid, dict(zip(LUNG_KEYS.values(), masks, strict=True)), IMPORTED, IMPORTED)


def in_mean_lung(points_lps: np.ndarray, fit: MaskFit, fissure: str) -> np.ndarray:
    matrix = lung_map(shipped_model().shapes.mean, fit, FISSURE_SIDES[fissure])
    return (points_lps - matrix[3]) @ np.linalg.inv(matrix[:3])


def atlas_cases(folder: Path) -> list[Case]:
    fit = fit_to_mask(lungs_of(sitk.ReadImage(folder / "atlas_lungs.nii.gz"), [1], [2]))
    patients: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    with (folder / "atlas_fissure_points.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            patients[row["patient"]][row["fissure"]].append([float(row[f"{axis}_lps"]) for axis in "xyz"])
    return [
        {name: in_mean_lung(np.array(points), fit, name) for name, points in each.items()} for each in patients.values()
    ]


def mask_case(labels: sitk.Image) -> Case:
    """Return points from where the lobes of a label map meet. Stray islands of a lobe are left out."""
    array, fit, case = sitk.GetArrayFromImage(labels), fit_to_mask(lungs_of(labels, [1, 2, 3], [4, 5])), {}
    for name, groups in FISSURE_LOBES.items():
        above, below = (largest_component(np.isin(array, [LOBES[lobe].label for lobe in each])) for each in groups)
        border = np.argwhere(dilate(above) & dilate(below))
        chosen = np.random.default_rng(0).choice(border, _POINTS_OF_A_MASK, replace=False)
        case[name] = in_mean_lung(Grid.of(labels).to_lps(chosen), fit, name)
    return case


def scan_case(fissures: Mapping[str, Fissure], fit: MaskFit) -> Case:
    """Return points from the seen parts of a scan's model-labelled fissures."""
    seen = {name: each.nodes_lps[each.seen & each.inside] for name, each in fissures.items()}
    rng = np.random.default_rng(0)
    return {name: in_mean_lung(rng.permutation(each)[:_POINTS_OF_A_MASK], fit, name) for name, each in seen.items()}


def plane_through(cases: Sequence[Case], fissure: str) -> Grid:
    """Return the nodes of the plane that best fits a fissure's points, as far as its lung reaches."""
    patients, model = [case[fissure] for case in cases if fissure in case], shipped_model()
    centre = np.median(np.vstack(patients), axis=0)
    offsets = np.vstack([points - np.median(points, axis=0) for points in patients])
    normal = np.linalg.svd(offsets[np.linalg.norm(offsets, axis=1) < 150], full_matrices=False)[2][2]
    normal *= np.sign(normal[2])
    across = np.array([1.0, 0, 0]) - normal[0] * normal
    across /= np.linalg.norm(across)
    axes = np.array([normal, np.cross(normal, across), across])
    lung = (model.shapes.mean[model.sides == FISSURE_SIDES[fissure]] - centre) @ axes.T
    lung = lung[np.abs(lung[:, 0]) < 40, 1:]
    shape = 4 * np.ceil((np.ptp(lung, axis=0) + 2 * _MARGIN_MM) / NODE_MM / 4).astype(int)
    corner = (lung.min(axis=0) + lung.max(axis=0) - (shape - 1) * NODE_MM) / 2
    return node_plane((1, *shape.tolist()), centre + corner @ axes[1:], axes)


def learn_prior(plane: Grid, patients: Sequence[np.ndarray], weights: Sequence[float]) -> FissurePrior:
    """Estimate the mean and covariance of surfaces by expectation maximisation, from each patient's points."""
    waves, rates = cosine_waves(plane)
    smooth = (1 + (rates * _LONGEST_HALF_WAVE_MM) ** 2) ** -1.6
    smooth *= _TYPICAL_HEIGHT_MM**2 / (smooth @ np.square(waves).mean(axis=(1, 2)))
    observed = []
    for points in patients:
        indices = plane.to_indices(points)
        is_over_plane = np.all((indices[:, 1:] >= 0) & (indices[:, 1:] <= np.array(plane.shape[1:]) - 1), axis=1)
        indices = indices[is_over_plane & (np.abs(indices[:, 0]) < _STRAY_MM)]
        design = np.array([ndimage.map_coordinates(wave, indices[:, 1:].T, float, order=1) for wave in waves]).T
        observed.append((design, indices[:, 0], np.full(len(design), _POINT_ERROR_MM**2)))
    mean, covariance, total = np.zeros(len(waves)), np.diag(smooth), sum(weights)
    for _ in range(_ROUNDS):
        shifts, scatter = [], _SMOOTH_CASES * np.diag(smooth)
        for (design, heights, errors), weight in zip(observed, weights, strict=True):
            gain = np.linalg.solve(design @ covariance @ design.T + np.diag(errors), design @ covariance).T
            shifts.append(gain @ (heights - design @ mean))
            scatter += weight * (np.outer(shifts[-1], shifts[-1]) + covariance - gain @ design @ covariance)
            # A point that its patient's surface does not explain counts for less, as under Student's t.
            errors[:] = (4 * _POINT_ERROR_MM**2 + (heights - design @ (mean + shifts[-1])) ** 2) / 5
        mean, covariance = mean + np.average(shifts, axis=0, weights=weights), scatter / (total + _SMOOTH_CASES)
    variances, vectors = np.linalg.eigh(covariance)
    return FissurePrior(plane, mean.astype(np.float32), (vectors * np.sqrt(variances)).T[::-1].astype(np.float32))
