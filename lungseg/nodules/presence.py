"""Whether what the search found is a lesion, and not a vessel, a wall or noise."""

import numpy as np

from lungseg.imaging.masks import dilate
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.search import Estimate
from lungseg.nodules.view import RADIUS

REFUSED_BELOW = 0.04
DOUBTED_BELOW = 0.5


def presence_features(scan: UprightScan, estimate: Estimate) -> np.ndarray:
    hu = np.clip(estimate.hu, -1024, 600)
    inside, rim = hu[estimate.part], hu[estimate.rim] if estimate.rim.any() else hu.ravel()
    low, middle, high = np.percentile(inside, (10, 50, 90))
    rim_levels = np.percentile(rim, (10, 50, 80, 95, 99))
    contrast = max(high - rim_levels[0], 20)
    offsets = (estimate.points_mm - estimate.points_mm.mean(axis=0)) / estimate.view.scale_mm
    spreads = np.sqrt(np.linalg.eigvalsh(offsets.T @ offsets / len(offsets)) + 0.1)
    beyond = dilate(estimate.part, 4) & ~dilate(estimate.part, 2) | (RADIUS > 19)
    as_bright = hu > rim_levels[0] + 0.6 * contrast
    return np.array(
        [
            estimate.confidence,
            np.clip(estimate.logit.max(), -3, 12),
            np.log(estimate.part.sum()),
            estimate.attached_share,
            low,
            middle,
            high,
            *rim_levels,
            np.log(contrast),
            np.log(max(middle - rim_levels[1], 10)),
            *np.minimum((rim_levels[1:] - rim_levels[0]) / contrast, 2),
            np.sqrt(as_bright[beyond].mean()),
            *np.log(spreads),
            np.log(np.clip(estimate.view.scale_mm / scan.pixel_mm, 0.5, 4)),
            np.log(scan.spacing_mm[0] / scan.pixel_mm),
        ],
        np.float32,
    )
