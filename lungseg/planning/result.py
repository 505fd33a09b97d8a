"""The structures of a plan as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.box_mask import label_map
from lungseg.imaging.grid import Point
from lungseg.imaging.mask_result import MaskResult


@dataclass(frozen=True, eq=False)
class Structures(MaskResult):
    warnings: tuple[str, ...] = ()

    def mask(self, name: str) -> sitk.Image:
        """Return 1 in a structure and 0 elsewhere, on the input's grid."""
        if name not in self.masks:
            raise InputError(f"There is no structure '{name}'. There are: {', '.join(self.masks) or 'none'}.")
        return label_map({1: self.masks[name]}, self.grid)


@dataclass(frozen=True)
class Motion:
    """How the centre of one tumour moves."""

    centres_lps: tuple[Point, ...]
    """Its place in each phase."""
    range_mm: tuple[float, ...]
    """From peak to peak along x, y and z: left-right, anterior-posterior and superior-inferior. The CT counts too."""


@dataclass(frozen=True, eq=False)
class Targets(Structures):
    """Those of "itv", "ctv" and "ptv" that were asked for."""

    motions: Mapping[str, Motion] = field(default_factory=dict)
    """By the ``key`` of a lesion or node, or the name of the user's own GTV. It is empty without phases."""
    gtv_ml: float = 0.0
