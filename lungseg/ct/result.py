"""The lungs of one CT as plain data, however they were made."""

from collections.abc import Collection, Mapping, Sequence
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

_LARGELY_DENSE_ML = 250
LUNG_KEYS = {RIGHT: "right_lung", LEFT: "left_lung"}
PARTS = (*LUNG_KEYS.values(), "airways", "recovered")
SHAPE_MODEL, THRESHOLD_ONLY, IMPORTED = "robust active shape model", "threshold", "given mask"
NETWORK_AND_SHAPE_MODEL = "U-Net with a robust active shape model"
FITTED_METHODS = (NETWORK_AND_SHAPE_MODEL, SHAPE_MODEL)
MASS, OTHER = "mass", "other"
Points = Sequence[Sequence[float]]


@dataclass(frozen=True, eq=False)
class FittedSurface:
    """The shape model where it came to rest."""

    vertices_lps: np.ndarray
    faces: np.ndarray
    abnormal: np.ndarray
    """For each vertex, whether no aerated lung reaches it, so that it followed the shape model."""


@dataclass(frozen=True)
class Piece:
    """One piece of the dense tissue that was recovered."""

    number: int
    """From 1. The likeliest mass comes first, and what correction points add comes last."""
    side: str
    """"right" or "left"."""
    kind: str
    """"mass" if it looks like tumour, else "other": consolidation, ground glass or collapse."""
    volume_ml: float
    centre_lps: Point
    """The point deepest inside it, or for a mass inside the half that looks most like tumour."""
    mass_probability: float
    is_kept: bool = True
    is_added: bool = False
    """Whether a correction point added it."""


class Corrector(Protocol):
    def corrected(self, lung_points: Points, not_lung_points: Points, dropped: Collection[int]) -> "LungResult": ...


@dataclass(frozen=True, eq=False)
class LungResult:
    """Both lungs with their airways and recovered tissue. It shares no memory with the scan, and can be pickled."""

    grid: Grid = field(repr=False)
    masks: Mapping[str, BoxMask] = field(repr=False)
    """Each of ``PARTS``, and "masses", that is not empty."""
    method: str
    model_name: str
    warnings: tuple[str, ...] = ()
    settings: LungSettings | None = None
    """None for lungs that came from a mask."""
    surface: FittedSurface | None = field(default=None, repr=False)
    lung_points: tuple[Point, ...] = ()
    not_lung_points: tuple[Point, ...] = ()
    """The correction points that the masks honour."""
    pieces: tuple[Piece, ...] = ()
    """The recovered tissue, piece by piece. Dropped pieces stay listed."""
    added_ml: tuple[float, ...] = ()
    removed_ml: tuple[float, ...] = ()
    """What each of ``lung_points`` added, and each of ``not_lung_points`` removed."""
    corrector: Corrector | None = field(default=None, repr=False, metadata={"stored": False})
    given_lobes: Mapping[str, BoxMask] = field(default_factory=dict, repr=False)
    """The lobes that came with the user's mask, under keys such as "right_upper_lobe". They fill the lungs."""
    reshaped: tuple[str, ...] | None = None
    """The keys of the masks that points or dropped pieces have changed, where a study has noted that."""

    @property
    def lung_masks(self) -> list[BoxMask]:
        """The right and the left lung, as far as they are there."""
        return [self.masks[key] for key in LUNG_KEYS.values() if key in self.masks]

    @property
    def digest(self) -> tuple[tuple[str, int], ...]:
        """Checksums that tell these masks from any others on the same grid."""
        return tuple((key, mask.digest) for key, mask in self.masks.items())

    @cached_property
    def labels(self) -> sitk.Image:
        """1 for the right lung and 2 for the left, recovered tissue included, on the input's grid."""
        return self._label_map(LUNG_KEYS)

    @cached_property
    def recovered(self) -> sitk.Image:
        """The dense tissue that was kept inside the lungs, on the input's grid."""
        return self._label_map({1: "recovered"})

    @cached_property
    def masses(self) -> sitk.Image:
        """The part of ``recovered`` that looks like tumour, on the input's grid."""
        return self._label_map({1: "masses"})

    @property
    def dropped(self) -> tuple[int, ...]:
        """The numbers of the pieces that the user has dropped."""
        return tuple(piece.number for piece in self.dropped_pieces)

    @property
    def dropped_pieces(self) -> tuple[Piece, ...]:
        return tuple(piece for piece in self.pieces if not piece.is_kept)

    @property
    def is_corrected(self) -> bool:
        return bool(self.lung_points or self.not_lung_points or self.dropped)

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

    @property
    def is_largely_dense(self) -> bool:
        """Whether about a segment or more holds no air, which hides the vessels in it and the organs beside it."""
        return self.volumes_ml["recovered"] > _LARGELY_DENSE_ML

    def corrected(
        self, lung_points: Points = (), not_lung_points: Points = (), dropped: Collection[int] = ()
    ) -> "LungResult":
        """Return the lungs that honour the user's points and choice of pieces.

        Parameters
        ----------
        lung_points, not_lung_points
            Points in LPS millimetres. Pass all of them each time; none gives the first result back.
        dropped
            The numbers of the first result's ``pieces`` to leave out.
        """
        if self.corrector is None:
            raise InputError("Points correct the shape model's fit, and these lungs hold none. Segment them first.")
        return self.corrector.corrected(lung_points, not_lung_points, dropped)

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
