"""What every result that consists of named masks has."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import SimpleITK as sitk

from lungseg.imaging.box_mask import BoxMask, moved_to
from lungseg.imaging.grid import Grid
from lungseg.imaging.mask_geometry import volume_ml


@dataclass(frozen=True, eq=False)
class MaskResult:
    grid: Grid = field(repr=False)
    masks: Mapping[str, BoxMask] = field(repr=False)
    """None of them is empty."""

    @property
    def names(self) -> tuple[str, ...]:
        """The keys of ``volumes_ml``. A subclass may add those that were sought and not found."""
        return tuple(self.masks)

    @property
    def boxes(self) -> dict[str, sitk.Image]:
        """Each mask as an image that is cropped from the input's grid."""
        return {name: mask.to_image(self.grid) for name, mask in self.masks.items()}

    @cached_property
    def volumes_ml(self) -> dict[str, float]:
        found = {name: volume_ml(mask.voxels, self.grid) for name, mask in self.masks.items()}
        return {name: found.get(name, 0.0) for name in self.names}

    def on_grid(self, grid: Grid) -> Self:
        """Return the same result on other voxels, such as those of the scan in another file format."""
        if grid.matches(self.grid):
            return self
        return replace(self, grid=grid, masks=moved_to(grid, self.masks, self.grid))
