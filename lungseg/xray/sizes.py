"""Areas, widths and the cardiothoracic ratio, from masks, so that edited ones are measured as fitted ones are."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.xray.layout import HEART_OUTLINE, ORGANS

_MM2_PER_CM2 = 100


@dataclass(frozen=True)
class Sizes:
    """Points are LPS, with z = 0 for a 2D image. Without a pixel size, millimetres and square centimetres are None."""

    cardiothoracic_ratio: float
    """The heart's greatest width over that of both lung fields. NaN if one of the three is missing."""
    heart_line_lps: np.ndarray
    chest_line_lps: np.ndarray
    """The two ends of each line whose lengths give the ratio; no ends if there is nothing to measure."""
    heart_width_mm: float | None
    chest_width_mm: float | None
    areas_px: Mapping[str, int]
    """By "right_lung", "left_lung" and "heart"."""
    areas_cm2: Mapping[str, float] | None
    across_axis: int
    """The image axis that runs from side to side."""
    tilt_degrees: float
    """The angle from that axis towards the other one, along which the widths are measured."""


def measure_masks(masks: Mapping[str, sitk.Image], across_axis: int, in_mm: bool, tilt_degrees: float = 0.0) -> Sizes:
    """Measure 0/1 images by organ, which are any boxes of one radiograph's grid."""
    areas_px = {organ: _pixels(masks[organ]) if organ in masks else 0 for organ in ORGANS}
    heart_line, chest_line = (
        _width_line([masks[organ] for organ in organs], across_axis, math.radians(tilt_degrees))
        if all(areas_px[organ] for organ in organs)
        else np.empty((0, 3))
        for organs in (ORGANS[HEART_OUTLINE:], ORGANS[:HEART_OUTLINE])
    )
    heart, chest = (math.dist(*line) if len(line) else None for line in (heart_line, chest_line))
    pixel_cm2 = (
        _pixel_mm2(max(masks.values(), key=lambda mask: mask.GetNumberOfPixels())) / _MM2_PER_CM2 if masks else 0
    )
    return Sizes(
        cardiothoracic_ratio=heart / chest if heart and chest else math.nan,
        heart_line_lps=heart_line,
        chest_line_lps=chest_line,
        heart_width_mm=heart if in_mm else None,
        chest_width_mm=chest if in_mm else None,
        areas_px=areas_px,
        areas_cm2={organ: area * pixel_cm2 for organ, area in areas_px.items()} if in_mm else None,
        across_axis=across_axis,
        tilt_degrees=tilt_degrees,
    )


def _pixels(mask: sitk.Image) -> int:
    return int(np.count_nonzero(sitk.GetArrayViewFromImage(mask)))


def _pixel_mm2(mask: sitk.Image) -> float:
    return float(np.take(mask.GetSpacing(), np.argsort(mask.GetSize())[-2:]).prod())


def _width_line(masks: Sequence[sitk.Image], axis: int, tilt: float) -> np.ndarray:
    """Return a line that runs across the chest, halfway up between the two outermost points."""
    ends = np.vstack([_row_ends(mask, axis) for mask in masks])
    axes = np.reshape(masks[0].GetDirection(), (ends.shape[1], -1)).T
    other = next(each for each in np.argsort(masks[0].GetSize())[::-1] if each != axis)
    across = math.cos(tilt) * axes[axis] + math.sin(tilt) * axes[other]
    places = ends @ across
    first, last = (ends[np.abs(places - extreme) < 1e-6].mean(axis=0) for extreme in (places.min(), places.max()))
    line = (first + last) / 2 + np.outer((-0.5, 0.5), (last - first) @ across * across)
    return np.pad(line, ((0, 0), (0, 3 - line.shape[1])))


def _row_ends(mask: sitk.Image, axis: int) -> np.ndarray:
    """Return the outer edges of the first and last pixel of each row along ``axis``, as physical points."""
    rows = np.moveaxis(sitk.GetArrayViewFromImage(mask).T, axis, -1)
    filled = np.nonzero(rows.any(axis=-1))
    edges = rows[filled].argmax(axis=-1) - 0.5, rows.shape[-1] - rows[filled][:, ::-1].argmax(axis=-1) - 0.5
    indices = np.vstack([np.insert(np.transpose(filled).astype(float), axis, edge, axis=1) for edge in edges])
    return (indices * mask.GetSpacing()) @ np.reshape(mask.GetDirection(), (indices.shape[1], -1)).T + mask.GetOrigin()
