"""What the prompt network makes of one view."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import blur
from lungseg.nodules.view import LESION_RADIUS, POSITIONS, View

LARGE_MM = 16.0  # A larger estimate may be a part of a mass, and may hold several candidates.
OUTSIDE_LOGIT = -8.0  # These are the log odds of a cell that is surely no lesion.
DOUBTED_BELOW = 1.0  # An estimate with lower log odds of being a lesion gets a warning.


@dataclass(frozen=True, eq=False)
class Estimate:
    """A lesion in a view, with the log odds that each cell belongs to it."""

    view: View
    hu: np.ndarray
    logit: np.ndarray
    presence: float
    """The log odds that this is a lesion, not a vessel, a wall or an organ. They are -inf far from the click."""
    texture: float
    """From 1 (ground glass) to 5 (solid), as LIDC's readers would rate it."""

    @cached_property
    def probability(self) -> np.ndarray:
        return expit(self.logit)

    @cached_property
    def part(self) -> np.ndarray:
        """The cells of the lesion. There is at least one."""
        return self.probability >= self.probability.max() / 2

    @property
    def diameter_mm(self) -> float:
        """The lesion's rough size, once the view has settled."""
        return 2 * LESION_RADIUS * self.view.scale_mm

    @cached_property
    def near(self) -> np.ndarray:
        """The lesion with two more cells around it, which hold its blurred border."""
        return dilate(self.part, 2)

    @cached_property
    def attached_share(self) -> float:
        """The share of the lesion's surroundings that is tissue and not lung."""
        rim = dilate(self.near) & ~self.near
        return float(np.mean(self.hu[rim] > SOLID_HU)) if rim.any() else 1.0

    @property
    def middle_mm(self) -> np.ndarray:
        """The point of the lesion that lies deepest in it."""
        return self.view.centre_mm + POSITIONS.reshape(-1, 3)[blur(self.part, 3.0).argmax()] * self.view.scale_mm

    def logit_in(self, view: View) -> np.ndarray:
        """Return the log odds at the cells of another view. What this one does not show is no lesion."""
        if view.scale_mm == self.view.scale_mm and (view.centre_mm == self.view.centre_mm).all():
            return self.logit
        framed = np.pad(self.logit[1:-1, 1:-1, 1:-1], 1, constant_values=OUTSIDE_LOGIT)
        return self.view.spread(framed, list(view.axes_mm))

    def distance_mm(self, point_mm: np.ndarray) -> float:
        offsets = self.points_mm - point_mm
        return max(0.0, float(np.sqrt(np.einsum("ci,ci->c", offsets, offsets).min())) - self.view.scale_mm)

    @cached_property
    def points_mm(self) -> np.ndarray:
        return POSITIONS[self.part] * self.view.scale_mm + self.view.centre_mm
