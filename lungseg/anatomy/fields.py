"""From the working grid's evidence to a field for each structure, which is positive inside it.

Lengths are in working voxels, which measure 2.5 mm in an adult. Interpolating a field gives a smooth border.
"""

from typing import NamedTuple

import numpy as np

from lungseg.anatomy.network import CLASSES, SAC
from lungseg.ct.scale import body_of
from lungseg.imaging.grid import Box, bounding_box, within
from lungseg.imaging.hounsfield import AERATED_HU, FLUID_HU
from lungseg.imaging.masks import components, dilate, erode, fill_holes
from lungseg.imaging.resample import blur
from lungseg.threads import in_slabs

LEAST_PART_SHARES = {
    "heart": 1.0, "aorta": 0.1, "pulmonary_artery": 0.03, "pulmonary_veins": 0.05, "vena_cava": 0.1,
    "oesophagus": 0.1, "spinal_canal": 0.05, "vertebrae": 0.02, "ribs": 0.02, "liver": 0.2,
}  # fmt: skip
"""The network's structures. A part that is smaller than this share of the largest is a stray."""
LEAST_SIGN_VOXELS = {"azygos_vein": 12, "neck_vessels": 12, "sternum": 64}
LEAST_DISEASE_VOXELS = {"mass": 24, "pleural_fluid": 640, "pleural_air": 640}
"""Smaller parts are dropped. A node of 9 mm has 24 voxels, and 640 are 10 ml."""
DISEASE_LOG_ODDS = {
    "mass": {"mass": -1.0, "possible_mass": -2.5},
    "pleural_fluid": {"pleural_fluid": 1.5},
    "pleural_air": {"pleural_air": 0.0},
}
"""The signs that each class gives, with their least odds against the best rival.

At 0, masses that are painted into training scans come out too small, and effusions too large.
"""
LIMIT = 4.0
"""A field runs from minus this to this."""
_LEAST_VOXELS = 12  # A part under 0.2 ml is noise.
_SMOOTHING = 0.65
"""The least that evens out a pattern of single voxels."""
_THICK = ("heart", "liver")
"""What hangs on these by a thin bridge is a stray too."""
_OWN_CLASSES = {
    "heart": ("other", "chambers", "aorta", "vena_cava", "pulmonary_artery", "pulmonary_veins"),
    "neck_vessels": ("arch_branches", "brachiocephalic_veins"),
}
_WHOLE_SLICE_SHARE = 0.6
"""The sac narrows by less than this in 7.5 mm, so a slice with less of it lies above its top."""
_PLEURAL_AIR_HU = (-1100, -920)  # Free air is darker than all but the worst emphysema.
_LEAST_PLEURAL_SHARE = 0.15
"""The network takes much of a wide pneumothorax for bowel gas, so a pocket of air is judged as a whole."""
_SKIN_HU_A_UNIT = 120  # It scales the grey values at the skin to the range of the other fields.


class Field(NamedTuple):
    values: np.ndarray
    box: Box


def likeliest_classes(logits: np.ndarray) -> np.ndarray:
    classes = np.empty(logits.shape[:3], np.uint8)
    in_slabs(lambda some: np.copyto(classes[some], logits[some, ..., :SAC].argmax(axis=-1), "unsafe"), classes, 2**14)
    return classes


def fill_oesophagus(logits: np.ndarray, classes: np.ndarray) -> None:
    """Give the oesophagus the gas that it surrounds in a slice, which the network takes for airway or lung."""
    number = CLASSES.index("oesophagus")
    if (wall := classes == number).any():
        box = bounding_box(wall, 1)
        gas = fill_holes(wall[box], by_slice=True) & ~wall[box]
        _give(logits[box], classes[box], gas, number)


def weigh_pleura(logits: np.ndarray, classes: np.ndarray, hu: np.ndarray, lungs: np.ndarray, body: np.ndarray) -> None:
    """Let the lungs' mask settle what fills the pleural cavity, since the lungs' network is the surer of the two.

    What this network puts in the cavity, and that one leaves out of the lungs, is fluid or air if it has their grey.
    """
    lung, mass, fluid, air = map(CLASSES.index, ("lung", "mass", "pleural_fluid", "pleural_air"))
    left_out = np.logical_or.reduce([classes == each for each in (lung, mass, fluid, air)]) & ~lungs
    parts, sizes = components(erode(body & ~lungs & (hu < _PLEURAL_AIR_HU[1])))
    is_pleural = np.bincount(parts[left_out], minlength=len(sizes)) > _LEAST_PLEURAL_SHARE * sizes
    left_out |= dilate((is_pleural & (sizes >= LEAST_DISEASE_VOXELS["pleural_air"])).take(parts), 2) & body & ~lungs
    if (thick := erode(left_out)).any():
        box = bounding_box(thick, 2)
        grey, near = blur(hu[box], 1.0), left_out[box]
        for number, (low, high) in ((fluid, FLUID_HU), (air, _PLEURAL_AIR_HU)):
            parts, sizes = components(thick[box] & (grey > low) & (grey < high))
            own = dilate((sizes >= LEAST_DISEASE_VOXELS[CLASSES[number]]).take(parts), 2) & near
            _give(logits[box], classes[box], own & (hu[box] < high + 100) & (hu[box] > low - 300), number)
    _give(logits, classes, lungs & ((classes == fluid) | (classes == air)), lung)


def _give(logits: np.ndarray, classes: np.ndarray, voxels: np.ndarray, number: int) -> None:
    logits[voxels, number] = logits[voxels, :SAC].max(axis=-1) + 2
    classes[voxels] = number


def structure_field(name: str, logits: np.ndarray, classes: np.ndarray, body: np.ndarray) -> Field | None:
    """Return by how much a structure is likelier than its best rival, or None if the scan does not show it.

    At a border two such fields never add up to more than 0, so interpolating them keeps their structures apart.
    """
    own = [CLASSES.index(each) for each in _OWN_CLASSES.get(name, (name,))]
    found = logits[..., SAC] > 0 if name == "heart" else np.logical_or.reduce([classes == each for each in own])
    if not (found & body).any():
        return None
    box = bounding_box(found & body, 2)
    whole = found[box] & body[box]
    parts, sizes = components(erode(whole, 2) if name in _THICK else whole)
    least = LEAST_SIGN_VOXELS.get(name) or max(LEAST_PART_SHARES[name] * sizes.max(), _LEAST_VOXELS)
    kept = (sizes >= least).take(parts)
    if not kept.any():
        return None
    kept = dilate(kept, 5) & whole if name in _THICK else kept
    values = np.where(kept, np.float32(LIMIT), np.float32(-LIMIT))
    near = dilate(kept, 2) & (kept | ~found[box])
    # The heart is judged throughout, since it must yield to a neighbour that the network sees within the sac.
    border = np.nonzero(near if name == "heart" else near & ~erode(kept, 2))
    rows = logits[box][border]
    values[border] = _margin(rows, np.isin(range(SAC), own))
    if name == "heart":
        values[border] = np.minimum(values[border], rows[:, SAC])
        _level_top(values)
    return Field(values.clip(-LIMIT, LIMIT), box)


def _level_top(heart: np.ndarray) -> None:
    """End the heart's field in one slice, as radiotherapy does. The network is unsure which, and ends it in steps."""
    areas = np.count_nonzero(heart > 0, axis=(1, 2))
    whole = int(np.flatnonzero(areas >= _WHOLE_SLICE_SHARE * areas.max())[-1])
    while whole + 1 < len(areas) and areas[whole + 1] > _WHOLE_SLICE_SHARE * areas[max(whole - 2, 0)]:
        whole += 1
    heart[whole + 1 :] = -LIMIT


def disease_odds(name: str, logits: np.ndarray, classes: np.ndarray, least: float = 0.0) -> Field | None:
    """Return the log odds of a class against its best rival, wherever they may exceed ``least``.

    They are smoothed, since the network's last step leaves a chequered pattern where it is unsure over a wide region.
    """
    number = CLASSES.index(name)
    is_own = classes == number
    if not (is_own.any() or least < 0):
        return None
    box = bounding_box(is_own, 2) if least >= 0 else tuple(map(slice, (0, 0, 0), classes.shape))
    logits, is_own = logits[box], is_own[box]
    odds = logits[..., number] - np.take_along_axis(logits, classes[box][..., None], axis=-1)[..., 0]
    odds[is_own] = _margin(logits[is_own], np.arange(SAC) == number)
    return Field(blur(odds.clip(-2 * LIMIT, 2 * LIMIT), _SMOOTHING), box)


def disease_field(odds: Field, allowed: np.ndarray, least_voxels: int, least: float = 0.0) -> Field | None:
    """Return by how much the odds exceed ``least``, without the parts that are too small."""
    parts, sizes = components((odds.values > least) & allowed[odds.box])
    if not (kept := (sizes >= least_voxels).take(parts)).any():
        return None
    box = bounding_box(kept, 2)
    values = odds.values[box] - np.float32(least)
    return Field(np.where(kept[box] | (values <= 0), values, -LIMIT).clip(-LIMIT, LIMIT), within(odds.box, box))


def _margin(rows: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    columns = rows.T[:SAC]
    return columns[is_own].max(axis=0) - columns[~is_own].max(axis=0)


def filled_body(hu: np.ndarray, lungs: np.ndarray) -> np.ndarray:
    """Return the patient without the table, and with the lungs and all other air that a slice encloses."""
    return fill_holes(body_of(hu) | lungs, by_slice=True)


def body_field(hu: np.ndarray, body: np.ndarray) -> Field:
    """Return a field whose border is the skin of ``filled_body``."""
    box = bounding_box(body, 2)
    values = ((hu[box] - np.float32(AERATED_HU)) / _SKIN_HU_A_UNIT).clip(-LIMIT, LIMIT)
    values[~dilate(body[box])] = -LIMIT
    values[erode(body[box])] = LIMIT
    return Field(values, box)
