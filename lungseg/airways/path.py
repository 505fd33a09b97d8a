"""The way through the airways to a lesion, as a bronchoscope would take it."""

from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from lungseg.airways.branches import evenly_spaced
from lungseg.airways.result import AirwayResult, Branch, line_length_mm
from lungseg.ct.lobes.anatomy import in_words
from lungseg.errors import InputError
from lungseg.imaging.grid import Grid
from lungseg.imaging.masks import erode

_STEP_MM = 3.0  # A curve with points this far apart is smooth, and can still be edited.
# Of two ways that come equally near, the shorter is taken: 2 cm more of airway must bring the lesion 1 mm nearer.
_COST_OF_LENGTH = 0.05


@dataclass(frozen=True, eq=False)
class AirwayPath:
    """A curve from the top of the trachea along the centre lines, and then straight on to the lesion's surface."""

    points_lps: np.ndarray = field(repr=False)
    """They are about 3 mm apart."""
    branches: tuple[Branch, ...] = field(repr=False)
    airway_mm: float
    """How much of it lies in the airways."""
    gap_mm: float
    """The straight rest, where no airway was found."""
    narrowest_mm: float
    """The diameter of its narrowest branch."""

    @property
    def names(self) -> list[str]:
        """The named bronchi that it passes."""
        return list(dict.fromkeys(each.name for each in self.branches if each.name))

    @property
    def words(self) -> str:
        end = f"ends {self.gap_mm:.0f} mm from the lesion" if self.gap_mm >= _STEP_MM else "reaches the lesion"
        return f"By the {in_words(self.names[-1])}. The airway found narrows to {self.narrowest_mm:.0f} mm, and {end}."


def path_to(airways: AirwayResult, lesion: sitk.Image, lobe: str | None = None) -> AirwayPath:
    """Return the path that ends nearest to a mask. It ends in no other lobe than ``lobe``, if that is known."""
    if not airways.branches:
        raise InputError("No airways were found in this scan, so there is no path to the lesion.")
    inside = np.pad(sitk.GetArrayViewFromImage(lesion) != 0, 1)
    surface = KDTree(Grid.of(lesion).to_lps(np.argwhere(inside & ~erode(inside)) - 1))
    lines: list[tuple[Branch, ...]] = []
    starts_mm: list[float] = []
    choices = []
    for branch in airways.branches:
        above = () if branch.parent is None else lines[branch.parent]
        lines.append((*above, branch))
        starts_mm.append(starts_mm[above[-1].number] + above[-1].length_mm if above else 0.0)
        if lobe is None or branch.lobe in (None, lobe):
            along_mm = starts_mm[-1] + np.linspace(0, branch.length_mm, len(branch.centre_line_lps))
            costs = (surface.query(branch.centre_line_lps)[0] + _COST_OF_LENGTH * along_mm)[1:]
            choices.append((costs.min(), branch.number, int(costs.argmin()) + 1))
    _, number, last = min(choices)
    *passed, final = lines[number]
    line = np.vstack([*(each.centre_line_lps[:-1] for each in passed), final.centre_line_lps[: last + 1]])
    gap_mm, nearest = surface.query(line[-1])
    rest = np.linspace(line[-1], surface.data[nearest], round(gap_mm / _STEP_MM) + 1)[1:]
    points = np.vstack([evenly_spaced(line, 2.0, _STEP_MM), rest])
    narrowest_mm = min(each.diameter_mm for each in lines[number])
    return AirwayPath(points, lines[number], line_length_mm(line), float(gap_mm), narrowest_mm)
