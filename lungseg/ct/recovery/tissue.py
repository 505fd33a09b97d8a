"""From a fit to the lungs with their dense tissue."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungseg.ct.fit import LungFit
from lungseg.ct.presegment import Presegmentation
from lungseg.ct.recovery.cascade import Cascade, Networks
from lungseg.ct.recovery.features import FitView
from lungseg.imaging.grid import Box, bounding_box
from lungseg.imaging.masks import closed, components, connected_to, dilate, fill_holes
from lungseg.imaging.resample import blur

_KEPT_BELIEF = 0.5
_SURE_BELIEF = 0.97
_LEAST_SURE_VOXELS = 25
_DEPTHS_VOXELS, _LEAST_SURE_SHARES = (2.6, 3.4), (0.6, 0.2)
"""A thin blob may be a vessel at the hilum, so more of it has to be sure."""
_LEAST_AERATED_BORDER = 0.2
_AMPLE_CONTACT_VOXELS = 600


@dataclass(frozen=True)
class Recovery:
    fit: LungFit
    belief: np.ndarray
    """The cascade's belief, on the half grid, before it drew the border."""
    aerated: np.ndarray
    dense: np.ndarray
    """The aerated lungs and the recovered tissue on the working grid: 0, or the side that each belongs to."""


def recover_tissue(cascade: Cascade, fit: LungFit, networks: Networks) -> Recovery:
    belief = cascade.find(FitView(cascade.around, fit)).answer(networks["find"])
    fit = cascade.released(fit, belief)
    view = FitView(cascade.around, fit)
    belief = cascade.grow(view, belief).answer(networks["grow"])
    scan = cascade.search.scan
    return Recovery(
        fit, belief, scan.lungs, lesions_of(scan, cascade.outline(view, belief).answer(networks["outline"]))
    )


def lesions_of(scan: Presegmentation, belief: np.ndarray) -> np.ndarray:
    """The blobs of a fine belief that have a sure core and bulge into a lung, labelled as the lung each meets most."""
    dense = np.zeros_like(scan.lungs)
    if not (belief > _KEPT_BELIEF).any():
        return dense
    box = bounding_box(belief > _KEPT_BELIEF, 3)
    free = (scan.lungs[box] == 0) & ~scan.airways[box]
    smooth = blur(belief[box], 0.6) / (blur(free, 0.6) + 1e-6)
    labels, sizes = components((smooth > _KEPT_BELIEF) & free)
    sure = np.bincount(labels[belief[box] > _SURE_BELIEF], minlength=len(sizes))
    for label, part in enumerate(ndimage.find_objects(labels), 1):
        part = tuple(slice(max(axis.start - 3, 0), axis.stop + 3) for axis in part)
        if sure[label] >= _LEAST_SURE_VOXELS and _is_sure(blob := labels[part] == label, sure[label] / sizes[label]):
            _attach(dense[box][part], blob, scan, box, part)
    return dense


def _is_sure(blob: np.ndarray, sure_share: float) -> bool:
    if sure_share >= max(_LEAST_SURE_SHARES):
        return True
    depth = ndimage.distance_transform_edt(closed(blob)).max()
    return bool(sure_share >= np.interp(depth, _DEPTHS_VOXELS, _LEAST_SURE_SHARES))


def _attach(dense: np.ndarray, blob: np.ndarray, scan: Presegmentation, box: Box, part: Box) -> None:
    """Mark a blob with the cavities in it and the crevices between it and its lung."""
    lungs, airways = scan.lungs[box][part], scan.airways[box][part]
    border = dilate(blob) & ~blob
    contact = np.bincount(lungs[border], minlength=2)[1:]
    if contact.sum() < min(_LEAST_AERATED_BORDER * border.sum(), _AMPLE_CONTACT_VOXELS):
        return
    side = contact.argmax() + 1
    blob = blob | connected_to(scan.loose_air[box][part], dilate(blob)) & dilate(blob, 2)
    whole = fill_holes(closed(blob | (lungs == side), 2))
    dense[connected_to(whole & fill_holes(dilate(blob, 2)) & (lungs == 0) & ~airways, blob)] = side
