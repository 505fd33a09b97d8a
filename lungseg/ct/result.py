"""The lungs of one CT as plain data, however they were made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import SimpleITK as sitk

from lungseg.ct.settings import LungSettings
from lungseg.errors import InputError
from lungseg.imaging.anatomy import LEFT, RIGHT
from lungseg.imaging.box_mask import BoxMask, label_map, moved_to
from lungseg.imaging.grid import Grid, Point

LUNG_KEYS = {RIGHT: "right_lung", LEFT: "left_lung"}
PARTS = (*LUNG_KEYS.values(), "airways", "recovered")
SHAPE_MODEL, THRESHOLD_ONLY, IMPORTED = "robust active shape model", "threshold", "given mask"
Points = Sequence[Sequence[float]]


@dataclass(frozen=True, eq=False)
class FittedSurface:
    """The shape model where it came to rest."""

    vertices_lps: np.ndarray
    faces: np.ndarray
    abnormal: np.ndarray
    """For each vertex, whether it followed the shape model alone."""


class Corrector(Protocol):
    def corrected(self, lung_points: Points, not_lung_points: Points) -> "LungResult": ...


@dataclass(frozen=True, eq=False)
class LungResult:
    """Both lungs with their airways and recovered tissue. It shares no memory with the scan, and can be pickled."""

    grid: Grid = field(repr=False)
    masks: Mapping[str, BoxMask] = field(repr=False)
    """Each of ``PARTS`` that is not empty."""
    method: str
    model_name: str
    warnings: tuple[str, ...] = ()
    settings: LungSettings | None = None
    """None for lungs that came from a mask."""
    surface: FittedSurface | None = field(default=None, repr=False)
    lung_points: tuple[Point, ...] = ()
    not_lung_points: tuple[Point, ...] = ()
    """The correction points that the masks honour."""
    corrector: Corrector | None = field(default=None, repr=False, metadata={"stored": False})
    given_lobes: Mapping[str, BoxMask] = field(default_factory=dict, repr=False)
    """The lobes that came with the user's mask, under keys such as "right_upper_lobe". They fill the lungs."""

    @cached_property
    def labels(self) -> sitk.Image:
        """1 for the right lung and 2 for the left, recovered tissue included, on the input's grid."""
        return self._label_map(LUNG_KEYS)

    @cached_property
    def recovered(self) -> sitk.Image:
        """The dense tissue that was kept inside the lungs, on the input's grid."""
        return self._label_map({1: "recovered"})

    @cached_property
    def airways(self) -> sitk.Image:
        """The trachea and main bronchi, on the input's grid."""
        return self._label_map({1: "airways"})

    @cached_property
    def boxes(self) -> dict[str, sitk.Image]:
        """Each part that is not empty, as a mask cropped from the input's grid."""
        return {key: mask.to_image(self.grid) for key, mask in self.masks.items()}

    @cached_property
    def volumes_ml(self) -> dict[str, float]:
        counts = {key: int(np.count_nonzero(mask.voxels)) for key, mask in self.masks.items()}
        return {key: counts.get(key, 0) * self.grid.voxel_mm3 / 1000 for key in PARTS}

    def corrected(self, lung_points: Points = (), not_lung_points: Points = ()) -> "LungResult":
        """Return the lungs that honour the user's points.

        Parameters
        ----------
        lung_points, not_lung_points
            Points in LPS millimetres. Pass all of them each time; none gives the first result back.
        """
        if self.corrector is None:
            raise InputError("Points correct the shape model's fit, and these lungs hold none. Segment them first.")
        return self.corrector.corrected(lung_points, not_lung_points)

    def on_grid(self, grid: Grid) -> "LungResult":
        """Return the same lungs on other voxels, such as those of the scan in another file format."""
        if grid.matches(self.grid):
            return self
        masks, lobes = (moved_to(grid, each, self.grid) for each in (self.masks, self.given_lobes))
        return replace(self, grid=grid, masks=masks, given_lobes=lobes, corrector=None)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached images, which are large and quick to make again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def _label_map(self, keys: Mapping[int, str]) -> sitk.Image:
        return label_map({value: self.masks[key] for value, key in keys.items() if key in self.masks}, self.grid)
