"""Landmarks from a mask: anatomical major points, with minor ones spaced evenly between them."""

import numpy as np
from scipy import ndimage

from lungseg.errors import InputError
from lungseg.imaging.masks import components, fill_holes, largest_component
from lungseg.xray.layout import FINEST, HEART_OUTLINE, LEFT_OUTLINE, MEDIASTINUM, RIGHT_OUTLINE

_HEART_LABEL = 3
_LEAST_LUNG_SHARE = 0.15  # A smaller piece is a stray mark and no lung.
_LEAST_LUNG_PIXELS = 100  # A smaller one has fewer border pixels than landmarks.
_TRACE_POINTS = 600  # They are several times as many as the finest layout's.
# A major point is the outline's farthest point in a direction: (towards the patient's left, towards the feet).
_APEX = (0.0, -1.0)
_LOWER_MAJOR_POINTS = {
    RIGHT_OUTLINE: ((-0.8, 1.0), (1.0, 1.0)),
    LEFT_OUTLINE: ((0.8, 1.0), (-1.0, 0.9)),
    HEART_OUTLINE: ((-1.0, 0.8), (1.0, 0.6)),
}
_LEAST_ARC_SHARE = 0.02  # It keeps two major points from falling together.
_BASE_SHARE = 0.3  # The cardiophrenic angle is sought in this lower part of a lung.


def landmarks_of_mask(labels: np.ndarray) -> np.ndarray:
    """Return landmarks in the finest layout, from an upright label map. Those of a heart that is not labelled are NaN.

    The lungs are the two largest pieces, told apart by position whatever their values; 3 is the heart.
    """
    has_heart = (labels == _HEART_LABEL).any() and len(np.unique(labels[labels > 0])) > 1
    heart = (labels == _HEART_LABEL) & has_heart
    masks = [*_two_lungs(np.where(heart, 0, labels)), *([largest_component(heart)] if has_heart else [])]
    across = [ndimage.center_of_mass(mask)[1] for mask in masks]
    if has_heart and not across[RIGHT_OUTLINE] < across[HEART_OUTLINE] < across[LEFT_OUTLINE]:
        raise InputError("the heart in its mask (label 3) does not lie between the lungs")
    points = np.full((FINEST.size, 2), np.nan)
    for organ, mask in reversed(list(enumerate(masks))):
        heart_apex = (
            points[FINEST.arc(HEART_OUTLINE, MEDIASTINUM).start] if has_heart and organ == LEFT_OUTLINE else None
        )
        points[FINEST.organs[organ]] = _spread(_trace(mask, organ), organ, heart_apex)
    return points


def _two_lungs(labels: np.ndarray) -> list[np.ndarray]:
    values, counts = np.unique(labels[labels > 0], return_counts=True)
    common = values[counts > _LEAST_LUNG_SHARE * counts.sum()]
    if len(common) == 2:
        lungs = [largest_component(labels == value) for value in common]
    else:
        pieces, sizes = components(labels > labels.max() / 2 if len(values) > 2 else labels > 0)
        lungs = [pieces == piece for piece in np.argsort(sizes)[-2:] if sizes[piece]]
    areas = [int(lung.sum()) for lung in lungs]
    if len(lungs) < 2 or min(areas) < max(_LEAST_LUNG_SHARE * sum(areas), _LEAST_LUNG_PIXELS):
        raise InputError("its mask does not show two lungs")
    right, left = sorted(lungs, key=lambda lung: ndimage.center_of_mass(lung)[1])
    down, across = np.subtract(ndimage.center_of_mass(left), ndimage.center_of_mass(right))
    if abs(down) > across:
        raise InputError("the lungs in its mask do not lie side by side")
    return [right, left]


def _trace(mask: np.ndarray, organ: int) -> np.ndarray:
    """Return the border as evenly spaced points, starting at the apex and running in the layout's direction."""
    from skimage.measure import find_contours

    border = max(find_contours(np.pad(fill_holes(mask), 1), 0.5), key=len)[:, ::-1] - 0.5
    x, y = border.T
    if (x[:-1] @ y[1:] - x[1:] @ y[:-1] > 0) != (organ == LEFT_OUTLINE):
        border = border[::-1]
    border = ndimage.gaussian_filter1d(_evenly(border, _TRACE_POINTS), 1.0, axis=0, mode="wrap")
    rounded = ndimage.gaussian_filter1d(border, _TRACE_POINTS / 60, axis=0, mode="wrap")
    return np.roll(border, -int((rounded @ _APEX).argmax()), axis=0)


def _spread(border: np.ndarray, organ: int, heart_apex: np.ndarray | None) -> np.ndarray:
    """A large heart flattens the left cardiophrenic angle, which is then better told by the heart's apex."""
    least = round(_LEAST_ARC_SHARE * len(border))
    outer, inner = (border @ direction for direction in _LOWER_MAJOR_POINTS[organ])
    second = least + int(outer[least : -3 * least].argmax())
    at_base = border[:, 1] > border[second, 1] - _BASE_SHARE * np.ptp(border[:, 1])
    if heart_apex is not None:
        inner, at_base = -np.linalg.norm(border - heart_apex, axis=1), np.ones(len(border), bool)
    third = second + least + int(np.where(at_base, inner, -np.inf)[second + least : -least].argmax())
    closed = np.vstack([border, border[:1]])
    arcs = closed[: second + 1], closed[second : third + 1], closed[third:]
    return np.vstack([_evenly(arc, FINEST.counts[3 * organ + part]) for part, arc in enumerate(arcs)])


def _evenly(line: np.ndarray, count: int) -> np.ndarray:
    """Return ``count`` points along a line, from its start to one step before its end."""
    travelled = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
    wanted = np.arange(count) * travelled[-1] / count
    return np.column_stack([np.interp(wanted, travelled, axis) for axis in line.T])
