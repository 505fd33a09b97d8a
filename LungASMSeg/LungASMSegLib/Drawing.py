"""Small charts that are drawn into the panel itself."""

from collections.abc import Callable

import qt

WIDTH, HEIGHT = 380, 140
OVERSAMPLING = 2  # stays sharp on dense screens
GRID_COLOUR, TEXT_COLOUR = "#60808080", "#808080"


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
