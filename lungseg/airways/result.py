"""The airways of one CT as plain data."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.box_mask import label_map
from lungseg.imaging.mask_result import MaskResult

AIRWAY_TREE = "airway_tree"
NETWORK = "U-Net followed from the trachea"


def line_length_mm(points: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())


@dataclass(frozen=True, eq=False)
class Branch:
    """An airway from one fork to the next."""

    number: int
    """Its place in ``branches``. The trachea is 0, and a branch comes after its parent."""
    parent: int | None
    """The parent's number, or None for the first."""
    generation: int
    """The number of forks above it."""
    centre_line_lps: np.ndarray = field(repr=False)
    """Points about 1 mm apart, from the last point of its parent outwards."""
    radii_mm: np.ndarray = field(repr=False)
    """The distance from each of those points to the nearest wall."""
    name: str | None = None
    """Such as "left_upper_lobe_bronchus". A small side branch divides a bronchus into two with the same name."""
    lobe: str | None = None
    """The lobe that it supplies, such as "left-upper", from the lobar bronchus on."""

    @cached_property
    def length_mm(self) -> float:
        return line_length_mm(self.centre_line_lps)

    @property
    def diameter_mm(self) -> float:
        """The median width of the lumen, in its narrowest direction."""
        return 2 * float(np.median(self.radii_mm))


@dataclass(frozen=True, eq=False)
class AirwayResult(MaskResult):
    """The lumen of the airways in one piece, and its branches. It is empty if the scan shows no trachea."""

    branches: tuple[Branch, ...] = field(default=(), repr=False)
    carina_lps: np.ndarray | None = None
    """The ridge between the main bronchi."""
    method: str = NETWORK
    warnings: tuple[str, ...] = ()

    @property
    def mask(self) -> sitk.Image:
        """1 in the lumen and 0 elsewhere, on the input's grid."""
        return label_map(dict(enumerate(self.masks.values(), 1)), self.grid)

    @property
    def volume_ml(self) -> float:
        return sum(self.volumes_ml.values(), 0.0)

    @cached_property
    def length_mm(self) -> float:
        """The length of all centre lines."""
        return sum((each.length_mm for each in self.branches), 0.0)

    def named(self, name: str) -> list[Branch]:
        """Return the branches with a name, from the trachea outwards. There are none if it was not found."""
        return [each for each in self.branches if each.name == name]
