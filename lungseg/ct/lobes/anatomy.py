"""The lobes and the fissures between them."""

from typing import NamedTuple

from lungseg.imaging.anatomy import LEFT, RIGHT


class Lobe(NamedTuple):
    label: int
    """Its value in label maps."""
    side: int
    key: str
    """Its name as a region or a segment."""


# A lobe's own name is the one that the guidelines' entries use.
LOBES = {
    "right-upper": Lobe(1, RIGHT, "right_upper_lobe"),
    "right-middle": Lobe(2, RIGHT, "right_middle_lobe"),
    "right-lower": Lobe(3, RIGHT, "right_lower_lobe"),
    "left-upper": Lobe(4, LEFT, "left_upper_lobe"),
    "left-lower": Lobe(5, LEFT, "left_lower_lobe"),
}
RIGHT_OBLIQUE, HORIZONTAL, LEFT_OBLIQUE = "right_oblique", "right_horizontal", "left_oblique"
FISSURE_SIDES = {RIGHT_OBLIQUE: RIGHT, HORIZONTAL: RIGHT, LEFT_OBLIQUE: LEFT}
# The lobes above each fissure, and those below it.
FISSURE_LOBES = {
    RIGHT_OBLIQUE: (("right-upper", "right-middle"), ("right-lower",)),
    HORIZONTAL: (("right-upper",), ("right-middle",)),
    LEFT_OBLIQUE: (("left-upper",), ("left-lower",)),
}


def in_words(name: str) -> str:
    """Return a lobe's or a fissure's name as it stands in a sentence."""
    return name.replace("-", " ").replace("_", " ")
