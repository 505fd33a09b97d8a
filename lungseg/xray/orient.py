"""Finding the chest on a film that may be tilted, turned, mirrored or a negative."""

from dataclasses import dataclass

import numpy as np

from lungseg.errors import InputError
from lungseg.progress import Progress
from lungseg.shape.procrustes import align
from lungseg.xray.film import Film
from lungseg.xray.layout import LEFT_OUTLINE, MEDIASTINUM, RIGHT_OUTLINE, STANDARD, WALL
from lungseg.xray.locator import CONVINCING_LOGIT, Estimate, Locator
from lungseg.xray.prepare import Plane
from lungseg.xray.tomogram import VIEW_SIDE, has_sharp_chest, has_sharp_lungs

_MIRRORED_LOGIT = 3.5  # Mirrored films are rare, so the judge must be sure.
_LEAST_GAIN_LOGIT = 3.0  # Of seven other readings, one may do a little better by chance.
_SHARP_FILM_LOGIT = 4.0  # A surer chest is a radiograph, even if its lungs end sharply.
# Patients lean by up to about this angle on a film that is straight.
_LEAST_TILT_DEGREES, _NAMED_TILT_DEGREES = 6.0, 10.0
_CT_SLICE = "This looks like a slice of a CT, not a radiograph. Give the whole series to 'lungseg lungs'."
_TURNS = ("", "lies on its side", "is upside down", "lies on its side")


@dataclass(frozen=True)
class Chest:
    """A plane with bone bright, the head up and the heart on the right of the picture, and coarse landmarks on it."""

    plane: Plane
    points: np.ndarray
    logit: float
    sides_swapped: bool
    """Whether the lung on the left of this plane is the left one by the image's own layout."""
    warnings: tuple[str, ...]


def find_chest(plane: Plane, locator: Locator, progress: Progress) -> Chest:
    """Find the chest. The film is taken as it lies, unless that is doubtful and another reading is convincing."""
    best, turns, is_negative = locator.locate(Film(plane.pixels)), 0, False
    if best.logit < _SHARP_FILM_LOGIT and has_sharp_lungs(plane.pixels):
        raise InputError(_CT_SLICE)
    if best.logit < CONVINCING_LOGIT:
        needed = max(CONVINCING_LOGIT, best.logit + _LEAST_GAIN_LOGIT)
        for reading in range(1, 8):
            progress(reading / 8, "Trying the film turned and as a negative")
            other = locator.locate(Film(_read_as(plane, *divmod(reading, 2)).pixels), thorough=False)
            if other.logit > needed:
                best, needed, turns, is_negative = other, other.logit, reading // 2, bool(reading % 2)
    plane = _read_as(plane, turns, is_negative)
    if has_sharp_chest(Film(plane.pixels).view(locator.frame.affine(best.points), VIEW_SIDE)):
        raise InputError(_CT_SLICE)
    plane, best, degrees = _straightened(plane, best, locator)
    points, warnings = best.points, []
    if abs(degrees) >= _NAMED_TILT_DEGREES:
        warnings.append(
            f"The chest is tilted by about {abs(degrees):.0f} degrees, and was measured along its own axes."
        )
    if is_negative:
        warnings.append("The radiograph shows bone dark, so it was read as a negative.")
    if turns:
        warnings.append(f"The radiograph {_TURNS[turns]}. It was turned, and left and right were told by the heart.")
    odds = locator.mirror_logit(Film(plane.pixels), points)
    is_mirrored = odds > (0 if turns else _MIRRORED_LOGIT)
    if is_mirrored:
        plane = plane.mirrored()
        points = locator.locate(Film(plane.pixels)).points
    if is_mirrored and not turns:
        warnings.append(
            "The heart seems to lie on the patient's right: a mirrored picture, dextrocardia or a shadow beside it. "
            "The lungs are labelled as the picture lies, so check its side marker and the heart's outline."
        )
    return Chest(plane, points, best.logit, is_mirrored and not turns, tuple(warnings))


def _straightened(plane: Plane, estimate: Estimate, locator: Locator) -> tuple[Plane, Estimate, float]:
    """Turn a tilted chest upright, and return the angle too. The first estimate falls short, so a second follows."""
    best, degrees = (plane, estimate, 0.0), _tilt_degrees(estimate, locator)
    for _ in range(2 if abs(degrees) > _LEAST_TILT_DEGREES else 0):
        turned = plane.rotated(degrees)
        found = locator.locate(Film(turned.pixels))
        if found.logit > min(estimate.logit, CONVINCING_LOGIT):
            best = turned, found, degrees
        degrees += _tilt_degrees(found, locator)
    return best


def _tilt_degrees(estimate: Estimate, locator: Locator) -> float:
    """Return the clockwise tilt of the upper half of the lungs, which a raised diaphragm does not change."""
    indices = np.arange(STANDARD.size)
    upper = np.concatenate(
        [
            np.array_split(indices[STANDARD.arc(lung, arc)], 2)[half]
            for lung in (RIGHT_OUTLINE, LEFT_OUTLINE)
            for arc, half in ((WALL, 0), (MEDIASTINUM, 1))
        ]
    )
    rotation = align(locator.frame.mean[upper], estimate.points[upper]).rotation
    return float(np.degrees(np.arctan2(rotation[1, 0], rotation[0, 0])))


def _read_as(plane: Plane, turns: int, is_negative: int) -> Plane:
    return (Plane(1 - plane.pixels, plane.to_lps) if is_negative else plane).turned(turns)
