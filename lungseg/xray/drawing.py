"""Outlines as a label map."""

import numpy as np
from PIL import Image, ImageDraw

from lungseg.xray.layout import HEART_OUTLINE, LEFT_OUTLINE, RIGHT_OUTLINE, Layout


def draw_labels(
    points: np.ndarray, layout: Layout, size: tuple[int, int], values: tuple[int, int, int] = (1, 2, 3)
) -> np.ndarray:
    """Draw the right lung, left lung and heart on an array of this width and height.

    Lungs win where they overlap it.
    """
    normals, heart = layout.normals(points), layout.organs[HEART_OUTLINE]
    outwards = np.sign(((points[heart] - points[heart].mean(axis=0)) * normals[heart]).sum())  # -1 if mirrored
    # Pillow fills every pixel that an outline touches, so the outlines move half a pixel inwards.
    inside = points - 0.5 * outwards * normals
    picture = Image.new("L", size)
    for organ in (HEART_OUTLINE, LEFT_OUTLINE, RIGHT_OUTLINE):
        ImageDraw.Draw(picture).polygon(inside[layout.organs[organ]].ravel().tolist(), fill=values[organ])
    return np.asarray(picture)
