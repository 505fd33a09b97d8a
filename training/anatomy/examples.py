"""Labelled chests with painted disease, and the crops of them that the network learns from. Lengths are in voxels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn import functional

from lungseg.anatomy.network import Frame, mean_chest_places, windows
from lungseg.ct.mask_fit import fit_to_mask
from lungseg.ct.result import IMPORTED, LUNG_KEYS, LungResult
from lungseg.imaging.anatomy import LEFT
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.imaging.masks import closed, dilate
from lungseg.imaging.resample import blur, resample
from training.anatomy.labels import BONES, LABELS, is_any
from training.anatomy.nodes import paint_node
from training.anatomy.scans import LabelledScan
from training.painting.chests import Chest, vary_build, vary_contrast
from training.painting.donors import Mark
from training.painting.examples import Example, paint_background, paint_masses, paint_mimics, rise_and_shift
from training.painting.masses import paint_outline
from training.painting.noise import smooth_noise
from training.painting.views import Batch, draw_batch

BACKGROUNDS = {
    "clear": 0.38, "collapse": 0.11, "opaque side": 0.14, "consolidation": 0.03, "pneumonia": 0.02, "ards": 0.02,
    "effusion": 0.22, "pneumothorax": 0.08,
}  # fmt: skip
_REAL_CANCERS, _PAINTED_MASSES = 0.3, 0.2  # Half of the chests get no mass.
_NODES = (0.2, 0.05, 0.1, 0.15, 0.2, 0.15, 0.15)
"""The share of the chests with no enlarged node, with one, and so on."""
_REFITTED_FROM = 0.05
"""The shape model follows lungs that have lost this share to fluid or air, so the coordinates must do so too."""
_RIM_HU = -600  # Clinicians draw a tumour out to about this level.
_OFFSET_HU = 9
"""It is small, since only some 25 HU tell fluid from airless lung."""
_SAC_BIT = 128
_KNOTS = (6, 7, 7)
_MISFIT = (3.0, 1.5, 1.5)
"""Without this error in the coordinates, the network would learn the few training scans by heart."""
_AERATED_ONLY = 0.25
"""This share of the crops gets lungs without their dense parts, so that a mass that the lungs lack is still seen."""
_AROUND_THE_CARINA, _ANYWHERE = (9.0, 3.0, 4.0), (18.0, 8.0, 14.0)
_LARGEST_CENTRAL_CROP = 200_000
"""Small crops are of the mediastinum, where the hard classes lie, and large ones are of the whole chest."""


@dataclass(frozen=True, eq=False)
class Cancer:
    """Where one patient's tumour and nodes lie, in a box around them."""

    share: np.ndarray
    frame: Frame
    """That patient's lungs, in indices of ``share``."""


@dataclass(frozen=True, eq=False)
class PaintedChest:
    example: Example
    labels: Tensor
    """Values of ``LABELS``, with one more bit for the pericardial sac."""
    landmarks: np.ndarray
    """The indices of the fitted shape model's."""
    foci: np.ndarray
    """Points in what was painted in the pleura or else in the masses, from the example's centre."""


@dataclass(frozen=True, eq=False)
class Crop:
    """Tensors are indexed (example, z, y, x), and ``inputs`` has the channels last."""

    inputs: Tensor
    labels: Tensor
    sac: Tensor
    in_scan: Tensor


def read_cancers(folder: Path) -> list[Cancer]:
    """Read the maps in which 1 is lung and 2 is a lesion that took up FDG."""
    cancers = []
    for path in sorted(folder.glob("*.nii.gz")):
        labels = sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(path), "LPS"))
        if (labels == 2).any():
            box, (low, high) = bounding_box(labels == 2, 2), np.percentile(np.argwhere(labels), (0.2, 99.8), axis=0)
            cancers.append(Cancer(blur(labels[box] == 2, 0.6), Frame((low + high) / 2, (high - low) / 2).within(box)))
    return cancers


def paint_chest(scans: Sequence[LabelledScan], cancers: Sequence[Cancer], rng: np.random.Generator) -> PaintedChest:
    scan, is_left = scans[int(rng.integers(len(scans)))], bool(rng.random() < 0.5)
    donor, background = scan.donor, rng.choice(list(BACKGROUNDS), p=list(BACKGROUNDS.values()))
    chest, labels, sac, hilum = Chest.of(donor), scan.labels.copy(), scan.sac.copy(), donor.hila[int(is_left)]
    if rng.random() < 0.5:
        vary_build(chest, rng)
    was_lung = chest.lung.copy()
    paint_background(chest, background, hilum, is_left, rng)
    pleura = was_lung & ~chest.lung
    labels[pleura] = LABELS["pleural_air" if background == "pneumothorax" else "pleural_fluid"]
    if background == "clear":
        _paint_mimics(chest, labels, sac, rng)
    was_mass = chest.mass.copy()
    if (chance := rng.random() + (background == "pneumothorax")) < _REAL_CANCERS and cancers:
        _paint_cancer(chest, cancers[int(rng.integers(len(cancers)))], scan.frame, rng)
    elif chance < _REAL_CANCERS + _PAINTED_MASSES:
        paint_masses(chest, hilum, is_left, (), rng)
    labels[chest.has(Mark.MAYBE_MASS) & (labels == LABELS["lung"])] = LABELS["lung_or_mass"]
    if (mass := chest.mass & ~was_mass).any():
        box = bounding_box(mass, 4)
        _label_mass(labels[box], sac[box], mass[box], chest.hu[box])
    for _ in range(rng.choice(len(_NODES), p=_NODES) if scan.node_sites else 0):
        sites = scan.node_sites[int(rng.integers(len(scan.node_sites)))]
        paint_node(chest, labels, sac, sites[rng.integers(len(sites))] + rng.uniform(-0.5, 0.5, 3), rng)
    if rng.random() < 0.5:  # Taking the contrast agent away also takes the texture by which a node shows.
        vary_contrast(chest, rng)
    marks = chest.marks | chest.lung * np.uint8(Mark.LUNG)
    volume = torch.from_numpy(np.stack([np.rint(chest.hu).astype(np.int16), marks]))
    loss = np.array([1 if is_left else -1, *rise_and_shift(background, rng)])
    example = Example(volume, donor.centre, donor.hila, rng.normal([0, -4, 4], [20, 14, 10]), loss)
    foci = 3 * np.argwhere((pleura if pleura.any() else mass)[::3, ::3, ::3]) - donor.centre
    packed = torch.from_numpy(labels | sac * np.uint8(_SAC_BIT))
    is_shrunken = np.count_nonzero(pleura) > _REFITTED_FROM * np.count_nonzero(was_lung)
    landmarks_lps = _fitted_landmarks(chest, donor.grid) if is_shrunken else scan.landmarks_lps
    return PaintedChest(example, packed, donor.grid.to_indices(landmarks_lps), foci)


def _fitted_landmarks(chest: Chest, grid: Grid) -> np.ndarray:
    whole = tuple(slice(0, side) for side in grid.shape)
    sides = {key: chest.lung & chest.side(side == LEFT) for side, key in LUNG_KEYS.items()}
    masks = {key: BoxMask(mask, whole).tight() for key, mask in sides.items() if mask.any()}
    return fit_to_mask(LungResult(grid, masks, IMPORTED, IMPORTED)).landmarks_lps


def _paint_mimics(chest: Chest, labels: np.ndarray, sac: np.ndarray, rng: np.random.Generator) -> None:
    """Paint bowel gas, a hernia or a lipoma, which are neither pleural air nor a mass."""
    before = chest.hu.copy()
    paint_mimics(chest, rng)
    changed = np.abs(chest.hu - before) > 30
    labels[changed & ~chest.lung], sac[changed] = LABELS["maybe_oesophagus"], False


def _label_mass(labels: np.ndarray, sac: np.ndarray, mass: np.ndarray, hu: np.ndarray) -> None:
    """Label a mass as clinicians draw it: with its rim, and with the bronchi and the vessels that it surrounds."""
    rim = dilate(mass) & is_any(labels, "lung", "lung_or_mass")
    labels[rim] = LABELS["lung_or_mass"]
    wrapped = closed(mass, 3) & ~sac & ~is_any(labels, "aorta", "oesophagus", "spinal_canal", "liver", *BONES)
    labels[mass | wrapped | rim & (hu > _RIM_HU)], sac[mass] = LABELS["mass"], False


def _paint_cancer(chest: Chest, cancer: Cancer, frame: Frame, rng: np.random.Generator) -> None:
    """Paint another patient's lesions at the same place in these lungs."""
    steps, middle = cancer.frame.half / frame.half, frame.middle + rng.normal(0, 2, 3)
    low, high = (middle + (end - cancer.frame.middle) / steps for end in (0, np.array(cancer.share.shape) - 1))
    box = tuple(slice(max(int(a), 0), min(int(b) + 1, n)) for a, b, n in zip(low, high, chest.hu.shape, strict=True))
    if all(side.stop > side.start + 2 for side in box):
        places = [(np.r_[side] - start) * step for side, start, step in zip(box, low, steps, strict=True)]
        depth = 6 * (resample(cancer.share, places) - rng.uniform(0.3, 0.5))
        depth += rng.uniform(0, 0.6) * smooth_noise(depth.shape, 2.5, rng)
        paint_outline(chest, box, depth, (low + high) / 2, 8.0, rng, is_central=True)


def draw_crop(chest: PaintedChest, shape: tuple[int, ...], rng: np.random.Generator) -> Crop:
    """Warp, crop and scan a chest anew."""
    chance, foci = rng.random(), chest.foci
    focus: np.ndarray | None
    spread, focus = _AROUND_THE_CARINA, np.array([14.0, -2, 0])
    if np.prod(shape) > _LARGEST_CENTRAL_CROP:
        spread, focus = _ANYWHERE, 0.7 * foci[rng.integers(len(foci))] if chance < 0.5 and len(foci) else None
    batch = draw_batch([chest.example], shape, rng, mirrored_share=0, spread=spread, focus=focus, offset_hu=_OFFSET_HU)
    volume = chest.labels.float()[None, None]
    both = functional.grid_sample(volume, batch.sources, "nearest", align_corners=True)[0].long() * batch.in_view
    inputs = batch_inputs(batch.hu, batch.in_scan, _flawed_lungs(batch, rng), _places(chest, batch, rng))
    return Crop(inputs, both % _SAC_BIT, both >= _SAC_BIT, batch.in_scan)


def _places(chest: PaintedChest, batch: Batch, rng: np.random.Generator) -> Tensor:
    """Return the crop's places in the mean chest. Like a real fit, they follow the chest's warp only roughly."""
    shape, (*axes, middle) = batch.hu.shape[1:], batch.poses[0].numpy()
    knots = functional.interpolate(batch.sources.movedim(-1, 1), _KNOTS, mode="trilinear", align_corners=True)
    bent = (knots[0].flip(0).flatten(1).T.numpy() + 1) / 2 * (np.array(chest.labels.shape) - 1)
    offsets = (np.indices(_KNOTS).reshape(3, -1).T / (np.array(_KNOTS) - 1) - 0.5) * (np.array(shape) - 1)
    straight = offsets @ np.array(axes) + middle + chest.example.centre
    points = straight + rng.uniform(0.2, 1) * (bent - straight) + rng.normal(0, _MISFIT)
    points += offsets * rng.normal(0, 0.04, 3)
    places = torch.from_numpy(mean_chest_places(points, chest.landmarks).T.reshape(1, 3, *_KNOTS))
    return functional.interpolate(places, shape, mode="trilinear", align_corners=True).movedim(1, -1)


def _flawed_lungs(batch: Batch, rng: np.random.Generator) -> Tensor:
    """Return the lungs as a user may give them: right where they hold air, and rough or missing where they do not."""
    is_aerated = batch.hu < SOLID_HU
    if rng.random() < _AERATED_ONLY:
        return batch.lung & is_aerated
    share = functional.avg_pool3d(batch.lung.float()[None], 4)
    errors = functional.interpolate(torch.randn(1, 1, 5, 5, 5), share.shape[2:], mode="trilinear")
    errors = rng.uniform(0, 2) * errors * (functional.max_pool3d(share, 3, 1, 1) > 0.3) * rng.choice([0.3, 1.0])
    rough = functional.interpolate(share + errors, batch.hu.shape[1:], mode="trilinear")[0] > 0.5
    return torch.where(is_aerated, batch.lung, rough & batch.in_view)


def batch_inputs(hu: Tensor, in_scan: Tensor, lungs: Tensor, places: Tensor) -> Tensor:
    """Return what ``lungseg.anatomy.network.input_channels`` does."""
    wide, tissue, air = windows(torch.where(in_scan, hu, -1000))
    return torch.stack([wide, tissue, *places.unbind(-1), (~in_scan).float(), air, lungs.float()], -1)
