"""The labels of our label maps, and the one rule that tells a small animal from a person."""

from collections.abc import Iterable

RIGHT, LEFT, HEART = 1, 2, 3
SIDES = (RIGHT, LEFT)
SIDE_NAMES = {RIGHT: "right", LEFT: "left"}

SMALLEST_HUMAN_WIDTH_MM = 90.0  # A newborn's chest is about this wide.
_COARSEST_ANIMAL_PIXEL_MM = 0.45  # Scanners for small animals have finer pixels.


def is_small_animal(spacing_mm: Iterable[float], body_width_mm: float = 0.0) -> bool:
    """Tell whether the body is narrower than a baby's and finely scanned. Without a width, tell whether it may be."""
    return min(spacing_mm) <= _COARSEST_ANIMAL_PIXEL_MM and body_width_mm < SMALLEST_HUMAN_WIDTH_MM
