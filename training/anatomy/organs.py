"""Averaging the labelled scans in the shape model's mean chest."""

from collections.abc import Sequence

import numpy as np

from lungseg.ct.model import shipped_model
from lungseg.ct.organs import MEAN_GRID, ORGANS, OrganMap, warped
from lungseg.imaging.resample import blur
from training.anatomy.labels import is_any
from training.anatomy.scans import LabelledScan

_OTHER_VESSELS = ("arch_branches", "brachiocephalic_veins", "vena_cava", "pulmonary_artery")


def learn_organs(scans: Sequence[LabelledScan]) -> OrganMap:
    mean_points = MEAN_GRID.to_lps(np.indices(MEAN_GRID.shape).reshape(3, -1).T)
    sums, counts = np.zeros((len(ORGANS), len(mean_points))), np.zeros(len(mean_points))
    for scan in scans:
        points = warped(mean_points, shipped_model().shapes.mean, scan.landmarks_lps)
        is_seen = scan.donor.grid.holds(points)
        for total, name in zip(sums, ORGANS, strict=True):
            classes = _OTHER_VESSELS if name == "other vessels" else (name,)
            mask = scan.sac if name == "heart" else is_any(scan.labels, *classes) & ~scan.sac
            total += is_seen * scan.donor.grid.nearest(mask, points)
        counts += is_seen
    shares = (sums / np.maximum(counts, 3)).reshape(-1, *MEAN_GRID.shape)
    return OrganMap(np.rint([100 * blur(each, 0.5) for each in shares]).astype(np.uint8))
