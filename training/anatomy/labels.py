"""The labels of one training scan: a network's or the atlas's, then rules of anatomy, then the table of corrections.

Arrays lie on the working grid, and lengths are in its voxels of 2.5 mm.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.special import softmax
from skimage.morphology import convex_hull_image

from lungseg.anatomy.network import CLASSES, SAC
from lungseg.imaging.hounsfield import BRIGHTEST_FAT_HU, CALCIUM_HU, SOLID_HU
from lungseg.imaging.masks import closed, components, connected_to, dilate, erode, fill_holes, largest_component
from lungseg.imaging.resample import blur
from training.anatomy.corrections import Correction

PARTIAL = {
    "unknown": CLASSES,
    "no_organ": ("other", "lung", "mass", "pleural_fluid"),
    "no_mass": tuple(name for name in CLASSES if name not in ("mass", "pleural_fluid", "pleural_air")),
    "lung_or_mass": ("lung", "mass"),
    "chambers_or_artery": ("chambers", "pulmonary_artery"),
    "maybe_oesophagus": ("other", "oesophagus"),
    "maybe_bone": ("other", "ribs", "sternum", "vertebrae"),
    "maybe_azygos": ("other", "lung", "azygos_vein"),
    "node": ("mass",),
}
"""Labels that say only that a voxel has one of several classes."""
LABELS = {name: np.uint8(number) for number, name in enumerate((*CLASSES, *PARTIAL))}
VESSELS = ("aorta", "arch_branches", "vena_cava", "brachiocephalic_veins", "pulmonary_artery", "pulmonary_veins")
BONES = ("vertebrae", "ribs", "sternum")
_ATLAS_NUMBERS = {
    "lung": range(10, 15), "chambers": (51, 61), "aorta": (52,), "arch_branches": range(54, 59), "vena_cava": (62, 63),
    "brachiocephalic_veins": (59, 60), "pulmonary_veins": (53,), "oesophagus": (15,), "airway": (16,),
    "spinal_canal": (79,), "vertebrae": range(25, 51), "ribs": range(92, 116), "sternum": (116,), "liver": (5,),
    "spleen": (1,),
}  # fmt: skip
_IN_ONE_PIECE = ("chambers", "aorta", "oesophagus", "airway", "spinal_canal", "liver", "spleen")
_LEAST_PROBABILITY = 0.55  # A less sure voxel gets a partial label, so that the teacher's doubts do not harden.
_GAS_HU = -150  # Fat is brighter.
_OESOPHAGUS_VOXELS = 30
"""The most in one slice, which is 190 mm². The four training references have medians of 94 to 162 mm², and the
network's wider outlines take in the azygos vein and lymph nodes."""


def is_any(labels: np.ndarray, *names: str) -> np.ndarray:
    return np.isin(np.arange(len(LABELS)), [LABELS[name] for name in names]).take(labels)


def atlas_labels(numbers: np.ndarray) -> np.ndarray:
    """Translate TotalSegmentator's numbers. In the atlas scan, its heart includes the pulmonary artery."""
    table = np.zeros(256, np.uint8)
    for name, own in _ATLAS_NUMBERS.items():
        table[list(own)] = LABELS[name]
    return table.take(numbers)


def network_labels(logits: np.ndarray, hu: np.ndarray) -> np.ndarray:
    """Return what a network is sure of. Its masses are mostly vessels of the hilum, so they count as no mass."""
    found = softmax(logits[..., :SAC], axis=-1)
    labels = found.argmax(axis=-1).astype(np.uint8)
    is_doubtful = (found.max(axis=-1) < _LEAST_PROBABILITY) | is_any(labels, "mass", "pleural_fluid", "pleural_air")
    for name in _IN_ONE_PIECE:
        parts, sizes = components(dilate(own := labels == LABELS[name]))
        is_doubtful |= own & (sizes < 0.2 * sizes.max()).take(parts)
    labels[is_doubtful] = LABELS["no_mass"]
    labels[is_any(labels, "liver", "spleen") & (blur(hu, 0.7) < BRIGHTEST_FAT_HU) & (hu > _GAS_HU)] = LABELS["no_mass"]
    _trim_liver(labels, hu)
    if hu.max() < CALCIUM_HU:  # The scan comes from 8-bit pictures, in which bone hardly stands out.
        labels[(labels == LABELS["other"]) & (hu > 0.8 * hu.max())] = LABELS["maybe_bone"]
    return labels


def _trim_liver(labels: np.ndarray, hu: np.ndarray) -> None:
    """Take from the left lobe what has another density than the liver, or hangs on by a thread: the stomach."""
    liver, smooth = labels == LABELS["liver"], blur(hu, 1.0)
    is_left = np.arange(hu.shape[2]) > np.median(np.nonzero(labels == LABELS["spinal_canal"])[2]) + 10
    alike = liver & (~is_left | (np.abs(smooth - np.median(smooth[liver])) < 25))
    body = dilate(largest_component(erode(alike, 2)), 3)
    labels[liver & is_left & ~body] = LABELS["no_mass"]
    labels[liver & is_left & ~dilate(body, 2)] = LABELS["other"]


def with_lungs(labels: np.ndarray, hu: np.ndarray, lungs: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Put in the lungs and the masses that ``segment_lungs`` or a collection's outlines give.

    No organ may lie in a mass. Otherwise a network that labels its own scans learns that hilar tumours are arteries.
    """
    labels, is_solid = labels.copy(), hu > SOLID_HU
    is_free = is_any(labels, "other", "lung", "no_mass")
    labels[~lungs & (labels == LABELS["lung"])] = LABELS["no_mass"]
    labels[lungs & (is_free | ~is_solid)] = LABELS["lung"]
    labels[dilate(erode(lungs & is_solid), 2) & lungs & is_free] = LABELS["lung_or_mass"]
    labels[dilate(masses, 2) & is_free & is_solid] = LABELS["unknown"]
    labels[masses] = LABELS["lung_or_mass"]
    labels[masses & is_solid & dilate(erode(masses))] = LABELS["mass"]
    return labels


def divide_veins_and_bones(labels: np.ndarray) -> None:
    """Part the brachiocephalic veins from the vena cava, and the sternum from the ribs, by where they lie."""
    z, y, x = np.ogrid[*map(slice, labels.shape)]
    arch = np.percentile(np.nonzero(labels == LABELS["aorta"])[0], 99)
    veins = is_any(labels, "vena_cava", "brachiocephalic_veins")
    cava = np.median(np.nonzero(veins & (z < arch - 8) & (z > arch - 20))[2])
    labels[veins] = LABELS["vena_cava"]
    labels[veins & ((z > arch - 3) | (z > arch - 14) & (x > cava + 7))] = LABELS["brachiocephalic_veins"]
    front = is_any(labels, "ribs", "sternum") & (y < np.median(np.nonzero(labels == LABELS["aorta"])[1]) - 8)
    middle = np.median(np.nonzero(labels == LABELS["spinal_canal"])[2])
    for _ in range(3):
        near = front & (np.abs(x - middle) < 12)
        middle = np.median(np.nonzero(near)[2]) if near.any() else middle
    labels[front] = LABELS["ribs"]
    labels[front & (np.abs(x - middle) < np.where(z > arch - 6, 15, 11))] = LABELS["no_mass"]
    labels[front & (np.abs(x - middle) < np.where(z > arch - 6, 9, 6))] = LABELS["sternum"]


def divide_heart(labels: np.ndarray, hu: np.ndarray, top: int) -> np.ndarray:
    """Part the pulmonary artery from the chambers, and return the pericardial sac up to the slice ``top``.

    The sac is the hull of the chambers and the roots of the aorta and the superior vena cava, with a coat of fat.
    """
    z, y, x = np.ogrid[*map(slice, labels.shape)]
    blood = is_any(labels, "chambers", "pulmonary_artery")
    parts, sizes = components((labels == LABELS["aorta"]) & (z <= top))
    root = parts == min(np.argsort(sizes)[-2:], key=lambda part: np.nonzero(parts[top] == part)[0].min(initial=999))
    _, root_y, root_x = np.argwhere(root & (z > top - 3)).mean(axis=0)
    near_root = (z > top - 12) & (np.hypot(y - root_y, x - root_x) < 18)
    chambers = dilate(connected_to(erode(blood & (z <= top), 3), near_root), 4) & blood & (z <= top)
    core = chambers | root | (labels == LABELS["vena_cava"]) & (z > top - 12) & (z <= top)
    hull = np.stack([convex_hull_image(layer) if layer.any() else layer for layer in closed(core, 3)])
    for height in range(top - 8, top + 1):  # The sac narrows more slowly than the ventricles, over the coronary fat.
        hull[height] |= erode(hull[height - 1]) if height % 3 == 0 else hull[height - 1]
    hull[top + 1 :] = hull[top]
    sac = blur(hull, 1.5) > np.where(hu < BRIGHTEST_FAT_HU, 0.15, 0.3)
    beside = is_any(labels, "lung", "lung_or_mass", "mass", "oesophagus", "airway", *BONES)
    beside |= (labels == LABELS["aorta"]) & ~dilate(root) | is_any(labels, "liver", "spleen") & ~hull
    sac = fill_holes(largest_component(sac & ~beside & (hu > SOLID_HU) & (z <= top)), by_slice=True)
    sac &= core.any(axis=(1, 2), keepdims=True)

    labels[blood] = LABELS["chambers"]
    labels[blood & (z <= top - 14) & ~dilate(sac, 2)] = LABELS[
        "other"
    ]  # A stomach with contrast agent passes for heart.
    labels[blood & ((z > top) | (z > top - 14) & (~dilate(sac, 3) | (y > root_y + 8) & ~dilate(sac)))] = LABELS[
        "pulmonary_artery"
    ]
    labels[blood & (z > top) & (x < root_x) & (y < root_y + 5)] = LABELS["no_mass"]  # The right auricle lies here.
    left = blood & (x > root_x + np.where(z > top, 10, 4)) & (z >= top - 4) & (z <= top + 2) & (y < root_y + 18)
    labels[left] = LABELS["chambers_or_artery"]  # The left auricle lies behind the trunk.
    labels[left & (y < root_y + 4) & (z > top - 3)] = LABELS["pulmonary_artery"]
    is_fat = (hu < BRIGHTEST_FAT_HU) & erode(hu > _GAS_HU)
    labels[is_any(labels, "pulmonary_artery", "pulmonary_veins") & is_fat] = LABELS["other"]
    return sac


def narrow_oesophagus(labels: np.ndarray, hu: np.ndarray, paths: Sequence[Correction]) -> None:
    """Keep in each slice the tissue and gas nearest to the middle of the oesophagus, or to a path through it."""
    found = fill_holes(closed(labels == LABELS["oesophagus"]), by_slice=True)
    tissue = found & ((hu > BRIGHTEST_FAT_HU) | (hu < _GAS_HU))
    _, y, x = np.ogrid[*map(slice, labels.shape)]
    sums = [ndimage.gaussian_filter1d((tissue * axis).sum(axis=(1, 2)).astype(float), 2) for axis in (1, y, x)]
    middles = np.stack(sums[1:], axis=1) / np.maximum(sums[0], 1e-6)[:, None]
    for path in paths:
        heights, *across = path.points[np.argsort(path.points[:, 0])].T
        slices = np.arange(round(heights[0]), round(heights[-1]) + 1)
        middles[slices] = np.stack([np.interp(slices, heights, axis) for axis in across], axis=1)
        tissue |= path.tube(labels.shape) & ~is_any(labels, "aorta", "airway", "chambers", "pulmonary_artery", *BONES)
    kept = np.zeros_like(tissue)
    for own, layer, middle in zip(kept, tissue, middles, strict=True):
        voxels = np.argwhere(layer)
        away = np.linalg.norm(voxels - middle, axis=1)
        own[*voxels[np.argsort(away, kind="stable")[: min(_OESOPHAGUS_VOXELS, np.sum(away < 5))]].T] = True
    kept = fill_holes(kept | (blur(kept, 0.8) > 0.4), by_slice=True) & (found | tissue)
    was_oesophagus = labels == LABELS["oesophagus"]
    labels[was_oesophagus] = LABELS["other"]
    labels[was_oesophagus & dilate(kept) & (hu > BRIGHTEST_FAT_HU)] = LABELS["maybe_oesophagus"]
    labels[kept] = LABELS["oesophagus"]
    end = np.flatnonzero(kept.any(axis=(1, 2)))[-1] - 4  # The network loses it too early in the neck.
    neck = labels[end:]
    neck[dilate(kept[end], 2) & (neck == LABELS["other"]) & (hu[end:] > BRIGHTEST_FAT_HU)] = LABELS["maybe_oesophagus"]


def smooth_oesophagus(labels: np.ndarray, hu: np.ndarray) -> None:
    """Make a smooth tube of it, without the fat and the tails that each round of labelling by a network adds."""
    was = labels == LABELS["oesophagus"]
    share = ndimage.gaussian_filter(was.astype(np.float32), (1.5, 1, 1))
    is_free = is_any(labels, "other", "no_mass", "maybe_oesophagus") & (hu > -400)
    is_fat = (hu < BRIGHTEST_FAT_HU) & ~dilate(was & (hu < _GAS_HU))
    tube = (was | is_free) & (share > np.where(is_fat, 0.5, 0.36))
    if (drawn := tube.any(axis=(1, 2), keepdims=True)).any():
        labels[was] = LABELS["maybe_oesophagus"]
        labels[is_any(labels, "maybe_oesophagus") & drawn & (share > 0.05) & (is_fat | (share < 0.3))] = LABELS["other"]
        labels[tube] = LABELS["oesophagus"]


def correct(labels: np.ndarray, hu: np.ndarray, correction: Correction) -> None:
    """Give the tissue in a tube its label. The azygos arch takes nothing from its neighbours, and its edge is vague."""
    tube = correction.tube(labels.shape)
    if correction.label in ("azygos_vein", "maybe_azygos"):
        is_free = is_any(labels, "other", "lung", "no_mass", "maybe_azygos", "azygos_vein")
        labels[correction.tube(labels.shape, 2) & is_free & (hu > -500)] = LABELS["maybe_azygos"]
        tube &= is_free | (labels == LABELS["mass"])
    is_vague = correction.label in ("unknown", "no_mass", "no_organ", "other")
    labels[tube & (is_vague | (hu > -100))] = LABELS[correction.label]
