"""The step that the papers' methods share: cutting away vessels and walls, which have the lesion's grey value."""

import numpy as np

from lungseg.imaging.resample import blur
from lungseg.nodules.methods.classes import Sample
from lungseg.nodules.region import Region

_REACH = 2.0
"""In units of the view's scale."""


def sample_of(region: Region) -> Sample:
    return Sample(region.hu, region.spacing_mm, region.window, region.lung_hu, region.lesion_hu)


def cut_attachments(region: Region, membership: np.ndarray) -> np.ndarray:
    """Return a score that is above 0 in the lesion.

    Where the lesion's classes end near the rough outline, the method's border stands. Where they run on, they are a
    vessel or a wall, and are cut at the rough outline.
    """
    running_on = (membership > 0.5) & ~region.grown(region.rough, _REACH)
    attached = region.grown(running_on, _REACH) & ~region.rough
    kept = np.where(attached, 0, membership)
    return 8 * (0.7 * kept + 0.3 * blur(kept, 0.8) - 0.5)
