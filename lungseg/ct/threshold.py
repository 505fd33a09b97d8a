"""The grey level that separates air from tissue."""

import numpy as np

_LEVELS_HU = np.arange(-1000, 201, 4)
_PLAUSIBLE_HU = (-600.0, -350.0)  # A scan with little air or little tissue would give a level outside these.


def air_threshold(hu: np.ndarray, method: str) -> float:
    """Return Otsu's or the iterative (isodata) threshold. Bone and padding are clipped so as not to move it."""
    bins = np.rint((np.clip(hu.ravel(), _LEVELS_HU[0], _LEVELS_HU[-1]) - _LEVELS_HU[0]) / 4).astype(np.intp)
    counts = np.bincount(bins, minlength=len(_LEVELS_HU)) + 1e-6
    below, mass = counts.cumsum()[:-1], (counts * _LEVELS_HU).cumsum()[:-1]
    above = counts.sum() - below
    dark, bright = mass / below, (counts @ _LEVELS_HU - mass) / above
    if method == "otsu":
        level = _LEVELS_HU[np.argmax(below * above * (bright - dark) ** 2)]
    else:
        level = -500.0
        for _ in range(20):
            level = np.interp(level, _LEVELS_HU[:-1], (dark + bright) / 2)
    return float(np.clip(level, *_PLAUSIBLE_HU))
