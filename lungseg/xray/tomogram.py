"""Telling a picture of a CT slice from a radiograph, when no Hounsfield units give it away."""

import numpy as np
from PIL import Image
from scipy import ndimage

from lungseg.imaging.masks import components, dilate, erode, fill_holes

_SIDE = 160  # At this size a slice's pleura is a step, and noise is gone.
_DARK_LEVELS = (0.1, 0.25, 0.45)  # The picture's window is unknown, so several are tried.
_LEAST_LUNG_SHARE = 0.015  # Smaller dark pieces are gas or letters.
_LEAST_STEP = 0.22  # The border of a lung on a radiograph is mostly fainter.
VIEW_SIDE, _MARGIN = 128, 12
"""In pixels. The margin may hold the skin, which is a sharp edge on a radiograph too."""
_LEAST_SHARE_OF_VIEW = 0.03
_DARK_BELOW, _SHARP_FROM, _VESSELS_FROM, _EVEN_BELOW, _BLACK_BELOW = 0.35, 0.55, 0.2, 0.2, 0.004
"""Shares of the view's contrast."""


def has_sharp_lungs(pixels: np.ndarray) -> bool:
    """Tell whether dark regions inside a picture, whose grey levels span 0 to 1, end in a step nearly all around.

    A slice cuts through the pleura, so its lungs do. A projection fades out along most of their border.
    """
    grey = np.asarray(Image.fromarray(pixels.astype(np.float32)).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    steps = ndimage.morphological_gradient(grey, 3)
    for level in _DARK_LEVELS:
        lungs = _large_pieces(fill_holes(grey >= level) & (grey < level), _LEAST_LUNG_SHARE)
        if lungs.any() and np.quantile(steps[dilate(lungs) & ~lungs], 0.2) > _LEAST_STEP:
            return True
    return False


def has_sharp_chest(view: np.ndarray) -> bool:
    """Tell whether the lungs in a view that frames a chest end in a step, and are black or show vessels but no ribs.

    A coronal slice looks like a chest, and its lungs often reach the edge of the picture or open into the trachea.
    The view is NaN beyond the picture.
    """
    view = view[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    is_shown = np.isfinite(view)
    if not is_shown.any():
        return False
    low, middle, high = np.percentile(view[is_shown], (15, 50, 85))
    grey = np.where(is_shown, view, middle)
    dark = _large_pieces(grey < low + _DARK_BELOW * (high - low), _LEAST_SHARE_OF_VIEW)
    lungs = ~_large_pieces(~dark, _LEAST_SHARE_OF_VIEW)
    rim, deep = dilate(lungs) & ~lungs & erode(is_shown), erode(lungs, 2) & is_shown
    if not (rim.any() and deep.any() and high > low):
        return False
    grey = grey / (high - low)
    step = np.quantile(ndimage.morphological_gradient(grey, 3)[rim], 0.25)
    unevenness = np.ptp(np.quantile(grey[deep], (0.1, 0.6)))
    has_vessels = np.quantile(ndimage.white_tophat(grey, 3)[deep], 0.99) > _VESSELS_FROM
    return bool(step > _SHARP_FROM and unevenness < (_EVEN_BELOW if has_vessels else _BLACK_BELOW))


def _large_pieces(mask: np.ndarray, least_share: float) -> np.ndarray:
    pieces, sizes = components(mask)
    return (sizes > least_share * mask.size)[pieces]
