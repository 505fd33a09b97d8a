"""Telling a large effusion, which the network takes for airless lung, by its density. Lengths are in working voxels."""

import numpy as np

from lungseg.ct.fitted_lungs import FittedLungs
from lungseg.ct.presegment import Presegmentation
from lungseg.imaging.grid import bounding_box
from lungseg.imaging.hounsfield import FLUID_HU, SOLID_HU
from lungseg.imaging.masks import closed, components, dilate, erode
from lungseg.imaging.resample import blur

_LEAST_VOXELS = 12_800
"""200 ml. The network knows smaller effusions."""
_BELOW_BLOOD_HU = 18  # The patient's own blood is the reference, since a scanner's offset moves both alike.
_MOST_MEDIAN_HU, _LEAST_BEARING_SHARE = 18, 0.4
"""A very large tumour can be nearly as grey as water, but it has a living rim and does not lie as a fluid does."""


def large_effusion(scan: Presegmentation, dense: np.ndarray, fitted: FittedLungs) -> np.ndarray:
    """Return the part of ``dense`` that is as grey as water throughout, and lies under the aerated lung."""
    effusion = np.zeros_like(dense)
    if np.count_nonzero(dense) < _LEAST_VOXELS or np.count_nonzero(thick := erode(dense)) < _LEAST_VOXELS:
        return effusion
    box = bounding_box(thick, 4)
    hu, (low, high) = blur(scan.hu[box], 1.0), FLUID_HU
    watery = thick[box] & (hu > low) & (hu < high)
    if np.count_nonzero(watery) < _LEAST_VOXELS:
        return effusion
    watery &= hu < _blood_hu(scan, fitted) - _BELOW_BLOOD_HU
    labels, sizes = components(dilate(erode(watery, 2), 2))
    for label in np.flatnonzero(sizes >= _LEAST_VOXELS):
        part = dilate(closed(labels == label, 2), 4) & (hu < high + _BELOW_BLOOD_HU) & (scan.lungs[box] == 0)
        if np.median(hu[labels == label]) < _MOST_MEDIAN_HU and _bears_lung(part & thick[box], scan.lungs[box] > 0):
            effusion[box] |= part
    return effusion


def _bears_lung(part: np.ndarray, aerated: np.ndarray) -> bool:
    """Tell whether aerated lung lies right in front of most of a part, as it floats on fluid in a supine patient."""
    z, x = np.nonzero(part.any(axis=1))
    front = np.maximum(part.argmax(axis=1)[z, x] - 3, 0)
    return bool(np.count_nonzero(aerated[z, front, x]) > _LEAST_BEARING_SHARE * len(z))


def _blood_hu(scan: Presegmentation, fitted: FittedLungs) -> float:
    """Return the grey where the shape model expects the heart, so that a scan that is too dark makes no fluid."""
    voxels = 6 * np.argwhere(scan.hu[::6, ::6, ::6] > SOLID_HU)
    heart = voxels[fitted.organ_shares(scan.grid.to_lps(voxels), ("heart",)) > 0.8]
    return float(np.percentile(scan.hu[*heart.T], 60)) if len(heart) else -np.inf
