"""The prompt network's opinion of the best candidates. It also tells which of them are parts of one lesion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lungseg.nodules.channels import Marks
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.detection.evidence import Fusion, evidence_of
from lungseg.nodules.detection.result import Candidate
from lungseg.nodules.estimate import LARGE_MM, Estimate
from lungseg.nodules.model import OutlineModel
from lungseg.nodules.search import Search, may_be_mass, reconsidered
from lungseg.nodules.tissue_map import Tissue, TissueMap
from lungseg.nodules.view import View
from lungseg.progress import Progress, span
from lungseg.threads import side_by_side

_PATIENCE = 24
"""The looking ends after so many candidates in a row that were no lesion. So there is no limit to their number."""
_LOOKS_AT_ONCE = 4
"""It is fixed, so that the result does not depend on the number of cores. A mass goes alone, as it holds many spots."""
_LOOK_RADII = 1.5  # The screen's radius is that of a lesion's core, so the first view is wider.
_GROWS = 1.3  # A find that needs a view this much wider is more than the spot.
_NORMAL_ODDS = -4.0
"""Below these log odds a spot gets no second view. In the training scans, that never made one even a weak candidate."""


@dataclass(frozen=True, eq=False)
class Look:
    point_mm: np.ndarray
    diameter_mm: float
    estimate: Estimate
    evidence: dict[str, float]
    odds: float
    """The log odds that this is a lesion."""

    @property
    def is_large(self) -> bool:
        return self.diameter_mm > LARGE_MM

    def holds(self, point_mm: np.ndarray) -> bool:
        is_near = np.abs(point_mm - self.point_mm).max() < 1.5 * self.estimate.diameter_mm
        return bool(is_near) and not self.estimate.distance_mm(point_mm)

    def is_same_lesion(self, other: "Look") -> bool:
        """Tell whether another look shows the same lesion. A doubtful find does not hide a likelier one inside it."""
        if self.is_large and other.is_large and other.diameter_mm < 2 * self.diameter_mm and other.holds(self.point_mm):
            return True
        return self.odds >= min(other.odds, 0) and self.holds(other.point_mm)


@dataclass(frozen=True)
class SecondLook:
    scan: UprightScan
    model: OutlineModel
    fusion: Fusion
    chest: TissueMap | None = None

    def at(self, spots: Sequence[Candidate], progress: Progress | None = None) -> list[Look]:
        """Return one look for each lesion among spots that come in the order of their promise."""
        report, looks, done, last_found, fraction = span(progress), list[Look](), 0, 0, 0.0
        while done < (end := min(last_found + _PATIENCE, len(spots))):
            report(fraction := max(fraction, done / end), "Looking closer at candidates")
            lesions = [each for each in looks if each.odds > 0]
            batch = spots[done : done + (1 if self._is_in_mass(spots[done]) else _LOOKS_AT_ONCE)]
            new = side_by_side(partial(self._look, lesions), batch)
            looks += filter(None, new)
            done += len(new)
            last_found += len(new) if not all(new) else 0  # A part of a known lesion costs no patience.
            last_found = done if any(each and each.odds > 0 for each in new) else min(last_found, done)
        kept: list[Look] = []
        for look in sorted(looks, key=lambda each: (not each.is_large, -each.odds)):
            if not any(other.is_same_lesion(look) for other in kept):
                kept.append(look)
        return kept

    def _look(self, lesions: Sequence[Look], spot: Candidate) -> Look | None:
        """Look at a spot and, unless it is plainly normal, again in the view that fits it. Both opinions count.

        A large spot, or one that is part of something larger, is judged as a click in its middle would be, so that its
        row is the lesion that will be outlined. One that lies in a known lesion needs no look.
        """
        point_mm, diameter_mm = self.scan.from_lps(spot.point_lps), spot.diameter_mm
        if any(each.holds(point_mm) and 2 * each.diameter_mm > diameter_mm for each in lesions):
            return None
        search = Search(self.scan, Marks(click=point_mm[None]), self.model.networks)
        first = search.predict(View.of_ball(point_mm, _LOOK_RADII * diameter_mm / 2, self.scan.pixel_mm))
        look, is_in_mass = self._judged(spot, first, point_mm, diameter_mm), self._is_in_mass(spot)
        if look.odds < _NORMAL_ODDS and not is_in_mass:
            return look
        view = search.view_for(first)
        if view.scale_mm < _GROWS * first.view.scale_mm and diameter_mm < LARGE_MM:
            find = search.predict(view, first=1)
            find = replace(find, presence=(first.presence + find.presence) / 2)
            return self._judged(spot, find, point_mm, diameter_mm)
        search = replace(search, marks=Marks(click=(point_mm if is_in_mass else first.middle_mm)[None]))
        find = search.first_find(view)
        find = replace(find, presence=(first.presence + 2 * find.presence) / 3)  # Each vote counts once.
        if self.chest and may_be_mass(find) and (is_in_mass or find.presence > 0):
            _, find = reconsidered(search, find, self.chest, self.model.mass_network)
        return self._judged(spot, find, find.middle_mm, find.diameter_mm)

    def _judged(self, spot: Candidate, find: Estimate, point_mm: np.ndarray, diameter_mm: float) -> Look:
        evidence = evidence_of(spot.score, find, self.chest)
        return Look(point_mm, diameter_mm, find, evidence, self.fusion.odds(evidence))

    def _is_in_mass(self, spot: Candidate) -> bool:
        return bool(self.chest and self.chest.has(Tissue.MASS, self.scan.from_lps(spot.point_lps)))
