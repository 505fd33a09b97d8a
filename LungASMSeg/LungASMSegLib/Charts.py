"""Small charts that are drawn into the panel itself."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import qt
from slicer.i18n import tr as _

WIDTH, HEIGHT = 380, 140
OVERSAMPLING = 2  # stays sharp on dense screens
GRID_COLOUR, TEXT_COLOUR = "#60808080", "#808080"
LEFT, RIGHT, TOP, BOTTOM = 44, WIDTH - 14, 26, HEIGHT - 20
CURVE_COLOUR = "#4292e2"


def chart(draw: Callable[[qt.QPainter], None]) -> qt.QPixmap:
    """Return what ``draw`` paints on a clear ground of ``WIDTH`` by ``HEIGHT``."""
    image = qt.QImage(WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING, qt.QImage.Format_ARGB32)
    image.fill(qt.QColor(0, 0, 0, 0))
    image.setDevicePixelRatio(OVERSAMPLING)
    painter = qt.QPainter()
    painter.begin(image)
    try:
        draw(painter)
    finally:
        painter.end()
    return qt.QPixmap.fromImage(image)


def pen(colour: str, width: int = 1) -> qt.QPen:
    result = qt.QPen()
    result.setColor(qt.QColor(colour))
    result.setWidth(width)
    return result


def varianceCurve(explained: np.ndarray, keptModes: int) -> qt.QPixmap:
    """``explained`` is the cumulative share of the variance after each mode."""
    shares = [0.0, *explained[:keptModes].tolist()]
    count = max(len(shares) - 1, 1)

    def x(modes: int) -> int:
        return round(LEFT + (RIGHT - LEFT) * modes / count)

    def y(share: float) -> int:
        return round(BOTTOM + (TOP - BOTTOM) * share)

    def draw(painter: qt.QPainter) -> None:
        painter.setRenderHint(qt.QPainter.Antialiasing)
        painter.setPen(pen(GRID_COLOUR, 1))
        for share in (0.0, 0.5, 1.0):
            painter.drawLine(LEFT, y(share), RIGHT, y(share))
        painter.setPen(pen(TEXT_COLOUR, 1))
        painter.drawText(
            0, 14, _("Variance explained: {share:.0%} by {count} modes").format(share=shares[-1], count=count)
        )
        for share in (0.0, 0.5, 1.0):
            painter.drawText(0, y(share) + 4, f"{share:.0%}")
        for modes in {round(count * quarter / 4) for quarter in range(5)}:
            painter.drawText(x(modes) - 5, HEIGHT - 4, str(modes))
        painter.setPen(pen(CURVE_COLOUR, 2))
        for modes, (before, after) in enumerate(pairwise(shares)):
            painter.drawLine(x(modes), y(before), x(modes + 1), y(after))

    return chart(draw)
