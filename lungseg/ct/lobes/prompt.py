"""What a user can say about the lobes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from lungseg.ct.lobes.anatomy import FISSURE_SIDES, LOBES
from lungseg.errors import InputError
from lungseg.imaging.grid import Point, as_point

FissurePoints = Mapping[str, Iterable[Sequence[float]]]
MOST_POINTS = 200  # The time grows with the square of their number, and a correction needs only a few.


@dataclass(frozen=True)
class LobePrompt:
    points: Mapping[str, tuple[Point, ...]] = field(default_factory=dict)
    """For each fissure, the LPS points that it passes through."""
    missing: tuple[str, ...] = ()

    @classmethod
    def of(cls, points: FissurePoints | None = None, missing: Iterable[str] = ()) -> "LobePrompt":
        """Check what the user gave."""
        points, missing = points or {}, {missing} if isinstance(missing, str) else set(missing)
        if not isinstance(points, Mapping) or points.keys() - FISSURE_SIDES.keys():
            raise InputError(f"'points' must give the points of each fissure by name: {', '.join(FISSURE_SIDES)}.")
        if unknown := missing - LOBES.keys():
            raise InputError(f"'{unknown.pop()}' is not a lobe. Choose from: {', '.join(LOBES)}.")
        checked = {name: tuple(map(as_point, each)) for name, each in points.items()}
        if any(len(each) > MOST_POINTS for each in checked.values()):
            raise InputError(f"A fissure takes at most {MOST_POINTS} points.")
        return cls({name: each for name, each in checked.items() if each}, tuple(n for n in LOBES if n in missing))
