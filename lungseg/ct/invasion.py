"""Following a mass from the lung into the hilum and the mediastinum, between the organs that the shape model expects.

Lengths are in working voxels. The constants were chosen on masses painted into training scans.
"""

import numpy as np
from scipy import ndimage

from lungseg.ct.fitted_lungs import FittedLungs
from lungseg.ct.presegment import Presegmentation
from lungseg.ct.sites import SITES
from lungseg.imaging.grid import widened
from lungseg.imaging.masks import components, dilate, erode
from lungseg.imaging.resample import blur

_LEAST_CORE_VOXELS = 100  # A core under 1.5 ml gives no reliable grey value.
_REACH = 8  # A mass is followed for 2 cm, beyond which its grey says little.
_ALIKE_HU = 30  # This spans a tumour's noise, and leaves out fat and enhanced vessels.
_MOST_ORGAN_SHARE = 0.6  # Where more patients have an organ, equal grey is no sign of invasion.
_OPEN_SITES = [SITES.index("hilum"), SITES.index("mediastinum")]
"""At the wall and the diaphragm, muscle has the grey of a mass and no plane of fat stops the growth."""


def invaded_tissue(scan: Presegmentation, masses: np.ndarray, fitted: FittedLungs) -> np.ndarray:
    """Return the thick tissue that is joined to a mass, has its grey, and lies where few patients have an organ."""
    labels, sizes = components(erode(masses))
    invaded, boxes = np.zeros_like(masses), ndimage.find_objects(labels)
    for label in np.flatnonzero(sizes >= _LEAST_CORE_VOXELS).tolist():
        box = widened(boxes[label - 1], _REACH + 2, masses.shape)
        grown, hu = labels[box] == label, blur(scan.hu[box], 0.5)
        free = (np.abs(hu - np.median(hu[grown])) < _ALIKE_HU) & dilate(grown, _REACH + 1)
        beyond = free & ~masses[box]
        points = scan.grid.cropped(box).to_lps(np.argwhere(beyond))
        is_open = np.isin(fitted.sites[fitted.heights(points)[1]], _OPEN_SITES)
        is_open[is_open] = fitted.organ_shares(points[is_open]) < _MOST_ORGAN_SHARE
        free[beyond] = is_open
        thick = erode(free)
        for _ in range(_REACH):
            grown |= dilate(grown) & thick
        invaded[box] |= dilate(grown, 2) & (free | dilate(grown & thick))
    return invaded & ~masses
