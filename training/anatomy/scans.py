"""The training scans with their labels, ready to be painted on."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg.anatomy.network import Frame, find_logits
from lungseg.ct.mask_fit import fit_to_mask
from lungseg.ct.result import LungResult
from lungseg.ct.scale import working_array
from lungseg.ct.segment import segment_lungs
from lungseg.imaging.anatomy import LEFT
from lungseg.imaging.grid import Grid
from lungseg.imaging.masks import dilate
from lungseg.imaging.read import read_image
from lungseg.learning.unet import UNet
from training.anatomy import labels as recipe
from training.anatomy.corrections import Correction, read_corrections
from training.anatomy.labels import BONES, LABELS, VESSELS, is_any
from training.anatomy.nodes import node_sites
from training.painting.donors import Donor, Mark, between_lungs, labelled_donor

_CLINICIANS_HEART, _CLINICIANS_ORGANS = 1, {"oesophagus": 2, "spinal_canal": 3}
_UNYIELDING = ("aorta", "arch_branches", "vena_cava", "pulmonary_artery", "oesophagus", "spinal_canal", "liver", *BONES)


@dataclass(frozen=True, eq=False)
class LabelledScan:
    donor: Donor
    labels: np.ndarray
    """Values of ``LABELS``."""
    sac: np.ndarray
    frame: Frame
    landmarks_lps: np.ndarray

    @cached_property
    def node_sites(self) -> list[np.ndarray]:
        return node_sites(self.labels, self.donor.fields[0], self.sac, self.donor.hila + self.donor.centre)


def read_scan(path: Path, teacher: UNet) -> LabelledScan:
    """Label a scan with ``teacher``, unless ``anatomy/`` has its labels, and correct that."""
    image = read_image(path)
    return label_scan(path, *working_array(image), segment_lungs(image), teacher)


def label_scan(path: Path, hu: np.ndarray, grid: Grid, lungs: LungResult, teacher: UNet) -> LabelledScan:
    """Do as ``read_scan`` does for a scan that is on the working grid already."""
    name, landmarks_lps = path.name.removesuffix("_ct.nii.gz"), fit_to_mask(lungs).landmarks_lps
    box = Frame.around(grid.to_indices(landmarks_lps)).chest(hu.shape)
    hu, grid = np.ascontiguousarray(hu[box]), grid.cropped(box)
    landmarks = grid.to_indices(landmarks_lps)
    frame, sides = Frame.around(landmarks), grid.read(lungs.labels)
    masses = grid.read(lungs.masses) > 0
    for outline in (path.with_name(f"{name}_{part}.nii.gz") for part in ("tumor", "nodules")):
        masses |= outline.exists() and grid.read(sitk.ReadImage(outline)) > 0
    if (atlas := path.parent.parent / "anatomy" / f"{name}_labels.nii.gz").exists():
        labels = recipe.atlas_labels(grid.read(sitk.ReadImage(atlas)))
    else:
        labels = recipe.network_labels(find_logits(teacher, hu, np.ones(hu.shape, bool), sides > 0, landmarks), hu)
        recipe.divide_veins_and_bones(labels)
    labels = recipe.with_lungs(labels, hu, sides > 0, masses)
    sac = _correct(labels, hu, read_corrections(name, grid))
    if (organs := path.with_name(f"{name}_organs.nii.gz")).exists():
        sac = _take_clinicians_organs(labels, grid.read(sitk.ReadImage(organs)))
    in_lungs = (sides > 0) & ~is_any(labels, *_UNYIELDING)
    blood = is_any(labels, "chambers", "chambers_or_artery", "azygos_vein", *VESSELS)
    marks = {
        Mark.MASS: labels == LABELS["mass"],
        Mark.MEDIASTINUM: (between_lungs(in_lungs) | dilate(blood, 2)) & ~dilate(is_any(labels, *BONES)),
        Mark.ORGAN: sac | is_any(labels, *_UNYIELDING),
    }
    donor = labelled_donor(name, grid, hu, in_lungs, sides == LEFT, marks, landmarks)
    return LabelledScan(donor, labels, sac, frame, landmarks_lps)


def _correct(labels: np.ndarray, hu: np.ndarray, corrections: list[Correction]) -> np.ndarray:
    """Apply the corrections in the order of their table, and return the pericardial sac."""
    recipe.narrow_oesophagus(labels, hu, [each for each in corrections if each.label == "oesophagus_path"])
    for correction in corrections:
        if correction.label in LABELS:
            recipe.correct(labels, hu, correction)
    recipe.smooth_oesophagus(labels, hu)
    (top,) = (round(each.points[0, 0]) for each in corrections if each.label == "heart_top")
    return recipe.divide_heart(labels, hu, top)


def _take_clinicians_organs(labels: np.ndarray, organs: np.ndarray) -> np.ndarray:
    """Replace the oesophagus and the canal in the slices where clinicians drew them, and return their heart."""
    for name, number in _CLINICIANS_ORGANS.items():
        drawn = organs == number
        labels[is_any(labels, name, "maybe_oesophagus") & drawn.any(axis=(1, 2), keepdims=True)] = LABELS["other"]
        labels[drawn] = LABELS[name]
    return organs == _CLINICIANS_HEART
