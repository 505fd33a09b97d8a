"""Slices with segments drawn on them, as a radiologist reads them: the patient's right on the left."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from lungseg.export.findings import Findings, Segment
from lungseg.files import written_whole
from lungseg.imaging.grid import Box, Grid
from lungseg.imaging.hounsfield import AIR_HU, check_ct
from lungseg.imaging.labels import as_volume, is_flat
from lungseg.study.contribution import KeyPicture
from lungseg.terminology import BODY, OTHER

LUNG_WINDOW_HU, SOFT_TISSUE_WINDOW_HU = (-1200.0, 350.0), (-200.0, 300.0)
FILL_OPACITY = 0.16
TILE_PIXELS, CLOSE_PIXELS = 420, 280
SHARP_MARGIN, BLUR_SIGMA = 0.05, 0.02  # as shares of a radiograph's longer side
_SAMPLES_PER_AXIS = 96  # So many find a lesion's middle, whatever its size.
_MARK = (120, 255, 120)

# The LPS directions of a picture's rightward and downward axes, and the letters at its left and top edges.
_Axes = tuple[Sequence[float], Sequence[float], str]
PLANES: dict[str, _Axes] = {
    "axial": ((1, 0, 0), (0, 1, 0), "RA"),
    "coronal": ((1, 0, 0), (0, 0, -1), "RS"),
    "sagittal": ((0, 1, 0), (0, 0, -1), "AS"),
}


@dataclass(frozen=True)
class _Region:
    """A box along the patient's axes."""

    centre_lps: np.ndarray
    size_mm: np.ndarray


class Painter:
    """Draws views of one study."""

    def __init__(self, findings: Findings) -> None:
        self.segments = [each for each in findings.segments if each.kind != BODY]  # It would tint the whole picture.
        self._organs = [each.mask for each in self.segments if not each.style.is_lesion and each.kind != OTHER]
        image = as_volume(findings.image)
        self.is_radiograph = is_flat(image)
        if self.is_radiograph:
            self.image = sitk.PermuteAxes(image, sorted(range(3), key=lambda axis: image.GetSize()[axis] == 1))
        else:
            self.image = check_ct(image)[0]

    def overview(self, pixels: int = TILE_PIXELS, *, brief: bool = False) -> list[Image.Image]:
        """Three planes through the largest lesion, then three slices of any lungs. ``brief`` keeps the first two."""
        if self.is_radiograph:
            return [self._radiograph(pixels if brief else 2 * pixels)]
        region = self._chest()
        focus = self._largest_lesion_lps(default=region.centre_lps + region.size_mm * (-0.25, 0.05, 0))
        cuts = [(plane, focus) for plane in PLANES]
        if self._organs:
            cuts += [("axial", region.centre_lps + region.size_mm * (0, 0, share)) for share in (0.25, 0, -0.25)]
        width_mm = 1.15 * float(region.size_mm.max())
        views = []
        for plane, point in cuts[:2] if brief else cuts:
            normal = np.cross(*PLANES[plane][:2])
            centre = region.centre_lps + normal * ((point - region.centre_lps) @ normal)
            views.append(self._slice(plane, centre, width_mm, pixels, self.segments, FILL_OPACITY))
        return views

    def close_ups(self, segment: Segment) -> list[Image.Image]:
        """Three planes through a nodule, outlined only, so that its texture shows."""
        centre, size_mm = extent(segment.mask)
        return [self.close_up(plane, centre, self.close_width_mm(size_mm), [segment]) for plane in PLANES]

    def close_width_mm(self, size_mm: float) -> float:
        return max(2 * size_mm, 64 * min(self.image.GetSpacing()))

    def close_up(self, plane: str, centre_lps: np.ndarray, width_mm: float, outlines: Sequence[Segment]) -> Image.Image:
        return self._slice(plane, centre_lps, width_mm, CLOSE_PIXELS, outlines, 0.0)

    def locator(self, segment: Segment, pixels: int = CLOSE_PIXELS) -> Image.Image:
        """Return the axial slice through a nodule, across the whole chest, with a ring around the nodule."""
        region, (point, size_mm) = self._chest(), extent(segment.mask)
        centre, width_mm = np.array([*region.centre_lps[:2], point[2]]), 1.1 * float(region.size_mm[:2].max())
        picture = self._slice("axial", centre, width_mm, pixels, [], 0.0)
        at, radius = (0.5 + (point - centre)[:2] / width_mm) * pixels, 0.7 * size_mm * pixels / width_mm + 6
        ImageDraw.Draw(picture).ellipse([*(at - radius), *(at + radius)], outline=segment.style.colour, width=2)
        return picture

    def key_picture(self, key: KeyPicture, pixels: int = CLOSE_PIXELS) -> Image.Image:
        centre, axes = np.array(key.centre_lps), PLANES["axial"]
        if key.line_lps and key.rim_lps:
            axes = _nearest_view(np.cross(key.line_lps[0] - centre, key.rim_lps - centre))
        outlines = [each for each in self.segments if each.key in key.keys]
        picture = self._cut(axes, centre, key.width_mm, pixels, outlines, 0.0, SOFT_TISSUE_WINDOW_HU)
        draw, middle = ImageDraw.Draw(picture), pixels / 2
        if key.line_lps:
            ends = middle + (key.line_lps - centre) @ np.transpose(axes[:2]) * pixels / key.width_mm
            draw.line(ends.ravel().tolist(), _MARK, 1)
            if key.rim_lps:
                draw.circle((middle, middle), float(np.linalg.norm(ends[0] - middle)), outline=_MARK)
        for way in np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]) if key.is_marked else ():
            draw.line([*(middle + 24 * way), *(middle + 36 * way)], _MARK, 2)
        return picture

    def _chest(self) -> _Region:
        return _region(self._organs or [self.image])

    def _largest_lesion_lps(self, default: np.ndarray) -> np.ndarray:
        largest, point = 0.0, default
        for mask in (segment.mask for segment in self.segments if segment.style.is_lesion):
            x, y, z = (slice(None, None, side // _SAMPLES_PER_AXIS + 1) for side in mask.GetSize())
            coarse = mask[x, y, z]
            pieces, count = ndimage.label(sitk.GetArrayViewFromImage(coarse))
            if count:
                voxels = np.argwhere(pieces == np.bincount(pieces.ravel())[1:].argmax() + 1)
                middle = voxels[np.linalg.norm(voxels - voxels.mean(axis=0), axis=1).argmin()]
                if (volume := len(voxels) * float(np.prod(coarse.GetSpacing()))) > largest:
                    largest, point = volume, np.array(coarse.TransformIndexToPhysicalPoint(middle[::-1].tolist()))
        return point

    def _slice(
        self, plane: str, centre: np.ndarray, width_mm: float, pixels: int, segments: Sequence[Segment], opacity: float
    ) -> Image.Image:
        return self._cut(PLANES[plane], centre, width_mm, pixels, segments, opacity, LUNG_WINDOW_HU)

    def _cut(
        self,
        axes: _Axes,
        centre: np.ndarray,
        width_mm: float,
        pixels: int,
        segments: Sequence[Segment],
        opacity: float,
        window_hu: tuple[float, float],
    ) -> Image.Image:
        right, down, letters = axes
        pixel_mm = width_mm / pixels
        grid = sitk.Image(pixels, pixels, 1, sitk.sitkUInt8)
        grid.SetSpacing([pixel_mm] * 3)
        grid.SetDirection(np.column_stack([right, down, np.cross(right, down)]).ravel().astype(float).tolist())
        grid.SetOrigin((centre - np.add(right, down) * (width_mm - pixel_mm) / 2).tolist())
        grey = np.nan_to_num(_sampled(self.image, grid, AIR_HU), nan=AIR_HU)
        picture = _drawn(grey, window_hu, grid, segments, opacity)
        _annotate(picture, letters, pixel_mm)
        return picture

    def _radiograph(self, pixels: int) -> Image.Image:
        size_mm = np.multiply(self.image.GetSize(), self.image.GetSpacing())[:2]
        size = np.maximum(np.rint(size_mm * pixels / size_mm.max()), 1).astype(int)
        grid = sitk.Image(*size.tolist(), 1, sitk.sitkUInt8)
        grid.SetSpacing([*(size_mm / size).tolist(), self.image.GetSpacing()[2]])
        grid.SetDirection(self.image.GetDirection())
        first = (np.divide(self.image.GetSize()[:2], size) - 1) / 2
        grid.SetOrigin(self.image.TransformContinuousIndexToPhysicalPoint([*first.tolist(), 0.0]))
        grey = np.nan_to_num(_sampled(self.image, grid, 0))
        low, high = np.percentile(grey, (0.5, 99.5))
        masks = [_sampled(as_volume(segment.mask), grid, 0) >= 0.5 for segment in self.segments]
        grey = _blurred_beyond(grey, np.any([np.zeros_like(grey), *masks], axis=0))
        return _drawn(grey, (low, max(high, low + 1e-6)), grid, self.segments, FILL_OPACITY)


def write_overlay(findings: Findings, path: Path) -> None:
    """Write the overview with a legend, as one picture."""
    painter, font = Painter(findings), ImageFont.load_default(14)
    views, legend = tiled(painter.overview(), columns=3), []
    left, down = 10.0, views.height + 15
    for style in dict.fromkeys(segment.style for segment in painter.segments):
        if left + font.getlength(f"{style.name}    Research use only") > views.width - 10:
            left, down = 10.0, down + 22
        legend.append(((left, down), style))
        left += font.getlength(style.name) + 20
    sheet = Image.new("RGB", (views.width, down + 15))
    sheet.paste(views)
    draw = ImageDraw.Draw(sheet)
    for place, style in legend:
        draw.text(place, style.name, style.colour, font, anchor="lm")
    draw.text((sheet.width - 10, views.height + 15), "Research use only", "silver", font, anchor="rm")
    with written_whole(path) as scratch:
        sheet.save(scratch, "PNG", compress_level=3)


def tiled(views: Sequence[Image.Image], columns: int) -> Image.Image:
    width, height = views[0].size
    sheet = Image.new("RGB", (width * min(columns, len(views)), height * -(-len(views) // columns)))
    for index, view in enumerate(views):
        sheet.paste(view, (index % columns * width, index // columns * height))
    return sheet


def extent(mask: sitk.Image) -> tuple[np.ndarray, float]:
    """Return a mask's centre in LPS, and the longest side of its box in millimetres."""
    shape = sitk.LabelShapeStatisticsImageFilter()
    shape.ComputePerimeterOff()
    shape.Execute(mask != 0)
    if not shape.HasLabel(1):
        return _region([mask]).centre_lps, 0.0
    return np.array(shape.GetCentroid(1)), float(np.max(np.multiply(shape.GetBoundingBox(1)[3:], mask.GetSpacing())))


def _nearest_view(normal: np.ndarray) -> _Axes:
    """Return the usual plane that lies nearest to an oblique one, tilted onto it."""
    normal = normal / np.linalg.norm(normal)
    right, down, letters = max(PLANES.values(), key=lambda each: abs(np.cross(*each[:2]) @ normal))
    normal *= np.sign(np.cross(right, down) @ normal)
    tilted = right - normal * (right @ normal)
    tilted /= np.linalg.norm(tilted)
    return tilted.tolist(), np.cross(normal, tilted).tolist(), letters


def _region(images: Sequence[sitk.Image]) -> _Region:
    corners = np.vstack([Grid.of(each).outer_corners_lps for each in images])
    return _Region((corners.min(axis=0) + corners.max(axis=0)) / 2, np.ptp(corners, axis=0))


def _sampled(image: sitk.Image, grid: sitk.Image, outside: float) -> np.ndarray:
    resampled = sitk.Resample(image, grid, sitk.Transform(), sitk.sitkLinear, outside, sitk.sitkFloat32)
    return sitk.GetArrayFromImage(resampled)[0]


def _blurred_beyond(grey: np.ndarray, organs: np.ndarray) -> np.ndarray:
    """Radiographs often carry the patient's name in their pixels, beside the chest."""
    side = max(grey.shape)
    distance = ndimage.distance_transform_edt(~organs) if organs.any() else np.full(grey.shape, side)
    share = np.clip(4 * (distance / (SHARP_MARGIN * side) - 1), 0, 1)
    return grey + share * (ndimage.gaussian_filter(grey, BLUR_SIGMA * side) - grey)


def _drawn(
    grey: np.ndarray, window: tuple[float, float], grid: sitk.Image, segments: Sequence[Segment], opacity: float
) -> Image.Image:
    low, high = window
    colour = np.repeat(255 * np.clip((grey - low) / (high - low), 0, 1)[..., None], 3, axis=-1)
    for segment in segments:
        if box := _pixels_near(mask := as_volume(segment.mask), grid):
            inside, part = _sampled(mask, grid[box[1], box[0], :], 0) >= 0.5, colour[box]
            part[inside] += opacity * (segment.style.colour - part[inside])
            part[ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)] = segment.style.colour
    return Image.fromarray(colour.astype(np.uint8))


def _pixels_near(mask: sitk.Image, grid: sitk.Image) -> Box | None:
    """Return the rows and columns of a picture that hold a mask's box and its outline, or None if it misses them."""
    picture, own = Grid.of(grid), Grid.of(mask)
    corners = picture.to_indices(own.outer_corners_lps)
    low = np.maximum(np.floor(corners.min(axis=0)) - 1, 0).astype(int).tolist()
    high = np.minimum(np.ceil(corners.max(axis=0)) + 2, picture.shape).astype(int).tolist()
    return tuple(map(slice, low[1:], high[1:])) if np.less(low, high).all() else None


def _annotate(picture: Image.Image, letters: str, pixel_mm: float) -> None:
    """Side letters, and a scale bar of a round length."""
    draw, side = ImageDraw.Draw(picture), picture.width
    bar_mm = max((mm for mm in (1, 2, 5, 10, 20, 50, 100) if mm <= side * pixel_mm / 4), default=1)
    draw.line((8, side - 8, 8 + bar_mm / pixel_mm, side - 8), "white", 2)
    font = ImageFont.load_default(13)
    for place, text, anchor in (
        ((5, side / 2), letters[0], "lm"),
        ((side / 2, 4), letters[1], "mt"),
        ((8, side - 13), f"{bar_mm} mm", "ls"),
    ):
        draw.text(place, text, "white", font, anchor, stroke_width=1, stroke_fill="black")
