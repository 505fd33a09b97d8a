"""Shaded 3D views of masks, drawn without a graphics card."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from lungseg.imaging.grid import Grid
from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import blur
from lungseg.imaging.runs import Runs
from lungseg.imaging.working_grid import to_working_grid

# Each view has the LPS directions of the picture's right and of the viewer's gaze, and the letters at its sides.
VIEWS = {
    "front": ((1, 0, 0), (0, 1, 0), "RL"),
    "back": ((-1, 0, 0), (0, -1, 0), "LR"),
    "right": ((0, -1, 0), (1, 0, 0), "PA"),
    "left": ((0, 1, 0), (-1, 0, 0), "AP"),
}
_PIXEL_MM, _BORDER_MM = 0.5, 14
_BACKGROUND = (22, 26, 34)
_LIGHT = np.array([-0.35, -0.35, -0.87])  # It comes from the viewer's upper left, as (down, right, gaze).
_HIDDEN_OPACITY = 0.7
_SMALLEST_PIECE_MM3 = 100  # Smaller pieces would only speckle the picture.


class Solid(NamedTuple):
    """A mask smoothed on upright cubes. Its surface lies at ``level``, so a higher one leaves thin parts out."""

    field: np.ndarray
    grid: Grid
    colour: tuple[int, int, int]
    level: float
    is_glass: bool
    shines_through: bool

    @classmethod
    def of(
        cls,
        mask: sitk.Image,
        colour: tuple[int, int, int],
        level: float = 0.3,
        *,
        is_glass: bool = False,
        shines_through: bool = False,
    ) -> "Solid":
        voxel_mm = 2.0 if is_glass else 1.0
        margin = [int(np.ceil(4 * voxel_mm / step)) for step in mask.GetSpacing()]
        values, grid = to_working_grid(sitk.ConstantPad(mask, margin, margin), voxel_mm, outside=0)
        field = blur(values, 1.2 if is_glass else 0.8)
        level *= float(field.max())
        runs = Runs.of(field >= level)
        if not (is_glass or shines_through):  # Of a thin tube only specks would be left.
            field *= dilate(runs.paint(runs.sizes[runs.labels] >= min(_SMALLEST_PIECE_MM3, runs.sizes.max())), 2)
        return cls(field, grid, colour, level, is_glass, shines_through)

    def beside(self, others: Sequence["Solid"]) -> "Solid":
        """Return the part that lies no farther to the right or the left than the others do."""
        spans = np.vstack([each.grid.corners_lps for each in others])[:, 0]
        across = self.grid.origin_lps[0] + np.arange(self.field.shape[2]) * self.grid.voxel_mm
        return self._replace(field=self.field * ((across >= spans.min()) & (across <= spans.max())))


def render(
    solids: Sequence[Solid], view: str, lines_lps: Sequence[np.ndarray], line_colour: tuple[int, int, int]
) -> Image.Image:
    """Return a parallel projection from one of ``VIEWS``. All pictures of the same solids have the same scale."""
    right, gaze, letters = VIEWS[view]
    axes = np.array([(0, 0, -1), right, gaze], float)
    corners = np.vstack([each.grid.corners_lps for each in solids]) @ axes.T
    low = corners.min(axis=0)[:2] - _BORDER_MM
    shape = np.ceil((corners.max(axis=0)[:2] + _BORDER_MM - low) / _PIXEL_MM).astype(int)
    picture, nearest = np.full((*shape, 3), _BACKGROUND, np.float32), np.full(shape, np.inf, np.float32)
    for solid in sorted(solids, key=lambda each: (not each.is_glass, each.shines_through)):
        cover, depth, light, facing = _seen(solid, axes, low, tuple(shape))
        if solid.is_glass:
            opacity = cover * (0.27 + 0.6 * (1 - facing) ** 2)
        else:
            opacity = cover * np.where(depth < nearest, 1, _HIDDEN_OPACITY * solid.shines_through)
            nearest = np.where(cover > 0.5, np.minimum(depth, nearest), nearest)
        picture += opacity[..., None] * (light[..., None] * np.array(solid.colour) - picture)
    image = Image.fromarray(picture.clip(0, 255).astype(np.uint8))
    pen = ImageDraw.Draw(image)
    for line in lines_lps:
        pen.line([(x, y) for y, x in ((line @ axes[:2].T - low) / _PIXEL_MM).tolist()], line_colour, 3, "curve")
    for letter, x in zip(letters, (14, image.width - 14), strict=True):
        pen.text((x, image.height / 2), letter, "white", ImageFont.load_default(20), "mm")
    return image


def _seen(solid: Solid, axes: np.ndarray, low: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Return for each pixel how much of it the solid covers, its depth, its brightness and how it faces the viewer."""
    cosines = axes @ solid.grid.axes_lps.T
    order = np.abs(cosines).argmax(axis=1)
    field = np.flip(solid.field.transpose(order), tuple(np.flatnonzero(cosines.sum(axis=1) < 0).tolist()))
    first, step = (solid.grid.corners_lps @ axes.T).min(axis=0), solid.grid.voxel_mm
    peaks = field.max(axis=2)
    # Beside the outline, a ray takes its shade from where it passes nearest.
    hits = (field >= np.minimum(peaks, solid.level)[..., None]).argmax(axis=2)
    at, limits = np.array([*np.indices(hits.shape), hits]), np.array(field.shape)[:, None, None] - 1
    steps = np.eye(3, dtype=int)[:, :, None, None]
    normals = np.array([field[*(at - each).clip(0, limits)] - field[*(at + each).clip(0, limits)] for each in steps])
    normals /= np.maximum(np.linalg.norm(normals, axis=0), 1e-6)
    light = 0.35 + 0.7 * np.tensordot(_LIGHT, normals, 1).clip(0)
    depth = np.where(peaks > solid.level / 2, first[2] + step * hits, first[2] + step * field.shape[2])
    peaks, depth, light, facing = (
        ndimage.affine_transform(each, [_PIXEL_MM / step] * 2, (low - first[:2]) / step, shape, np.float32, order)
        for each, order in ((peaks, 1), (depth, 0), (light, 1), (np.abs(normals[2]), 1))
    )
    return [(0.5 + 4 * (peaks - solid.level) / solid.level).clip(0, 1), depth, light, facing]
