"""The rule that defines the three groups by their outlines, where the paper had a radiologist."""

import numpy as np

from lungseg.xray.layout import DIAPHRAGM, HEART_OUTLINE, LEFT_OUTLINE, RIGHT_OUTLINE, Layout
from lungseg.xray.settings import GROUPS

NORMAL, RAISED_DIAPHRAGM, ENLARGED_HEART = range(len(GROUPS))
LARGEST_NORMAL_RATIO = 0.5  # This is the usual limit on a posteroanterior film.
# As shares of the chest's width. The left dome normally lies a little lower than the right.
_LEAST_LUNG_HEIGHT = 0.52
_LEFT_MINUS_RIGHT_HEIGHT = (-0.08, 0.15)  # The left dome normally lies a little lower.


def group_by_rule(points: np.ndarray, layout: Layout) -> int:
    """Return an index of ``GROUPS``. A lung's height runs from its apex to the mean level of its diaphragm."""
    width = np.ptp(points[layout.lungs, 0])
    right, left = (
        (points[layout.arc(lung, DIAPHRAGM), 1].mean() - points[layout.organs[lung].start, 1]) / width
        for lung in (RIGHT_OUTLINE, LEFT_OUTLINE)
    )
    least, most = _LEFT_MINUS_RIGHT_HEIGHT
    if min(right, left) < _LEAST_LUNG_HEIGHT or not least <= left - right <= most:
        return RAISED_DIAPHRAGM
    return _by_heart(np.ptp(points[layout.organs[HEART_OUTLINE], 0]) / width)


def group_at_ratio(group: str, ratio: float) -> str:
    """The rule's group once the ratio has been measured on the masks, so that the two never disagree."""
    return group if group == GROUPS[RAISED_DIAPHRAGM] or np.isnan(ratio) else GROUPS[_by_heart(ratio)]


def _by_heart(ratio: float) -> int:
    return ENLARGED_HEART if ratio > LARGEST_NORMAL_RATIO else NORMAL
