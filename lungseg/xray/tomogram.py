"""Telling a picture of a CT slice from a radiograph, when no Hounsfield units give it away."""

import numpy as np
from PIL import Image
from scipy import ndimage

from lungseg.imaging.masks import components, dilate, fill_holes

_SIDE = 160
_DARK_LEVELS = (0.1, 0.25, 0.45)
_LEAST_LUNG_SHARE = 0.015
_LEAST_STEP = 0.22


def has_sharp_lungs(pixels: np.ndarray) -> bool:
    """Tell whether dark regions inside a picture, whose grey levels span 0 to 1, end in a step nearly all around.

    A slice cuts through the pleura, so its lungs do. A projection fades out along most of their border.
    """
    grey = np.asarray(Image.fromarray(pixels.astype(np.float32)).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    steps = ndimage.morphological_gradient(grey, 3)
    for level in _DARK_LEVELS:
        pieces, sizes = components(fill_holes(grey >= level) & (grey < level))
        lungs = (sizes > _LEAST_LUNG_SHARE * grey.size)[pieces]
        if lungs.any() and np.quantile(steps[dilate(lungs) & ~lungs], 0.2) > _LEAST_STEP:
            return True
    return False
