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
from lungseg.nodules.finder import LesionFinder, may_be_mass, reconsidered
from lungseg.nodules.model import OutlineModel
from lungseg.nodules.tissue_map import Tissue, TissueMap
from lungseg.nodules.view import View
from lungseg.progress import Progress, span
from lungseg.threads import side_by_side

_PATIENCE = 24
"""The looking ends after so many candidates in a row that were no lesion. So there is no limit to their number."""
_LOOKS_AT_ONCE = 4
"""It is fixed, so that the cores do not change the result. A mass goes alone, since it holds many candidates."""
_LOOK_RADII = 1.5  # The screen's radius is that of a lesion's core, so the first view is wider.
_GROWS = 1.3  # An estimate that needs a view this much wider is more than the candidate.
_NORMAL_LOG_ODDS = -4.0
"""Below these log odds a candidate gets no second view. In the training scans, one never got it listed."""


@dataclass(frozen=True, eq=False)
class JudgedCandidate:
    point_mm: np.ndarray
    diameter_mm: float
    estimate: Estimate
    evidence: dict[str, float]
    log_odds: float
    """The log odds that this is a lesion."""

    @property
    def is_large(self) -> bool:
        return self.diameter_mm > LARGE_MM

    def holds(self, point_mm: np.ndarray) -> bool:
        is_near = np.abs(point_mm - self.point_mm).max() < 1.5 * self.estimate.diameter_mm
        return bool(is_near) and not self.estimate.distance_mm(point_mm)

    def is_same_lesion(self, other: "JudgedCandidate") -> bool:
        """Tell whether both show one lesion. A doubtful estimate does not hide a likelier one inside it."""
        if self.is_large and other.is_large and other.diameter_mm < 2 * self.diameter_mm and other.holds(self.point_mm):
            return True
        return self.log_odds >= min(other.log_odds, 0) and self.holds(other.point_mm)


@dataclass(frozen=True)
class SecondLook:
    scan: UprightScan
    model: OutlineModel
    fusion: Fusion
    chest: TissueMap | None = None

    def at(self, candidates: Sequence[Candidate], progress: Progress | None = None) -> list[JudgedCandidate]:
        """Return one look for each lesion among candidates that come in the order of their promise."""
        report, looks, done, last_found, fraction = span(progress), list[JudgedCandidate](), 0, 0, 0.0
        while done < (end := min(last_found + _PATIENCE, len(candidates))):
            report(fraction := max(fraction, done / end), "Looking closer at candidates")
            lesions = [each for each in looks if each.log_odds > 0]
            batch = candidates[done : done + (1 if self._is_in_mass(candidates[done]) else _LOOKS_AT_ONCE)]
            new = side_by_side(partial(self._look, lesions), batch)
            looks += filter(None, new)
            done += len(new)
            last_found += len(new) if not all(new) else 0  # A part of a known lesion costs no patience.
            last_found = done if any(each and each.log_odds > 0 for each in new) else min(last_found, done)
        kept: list[JudgedCandidate] = []
        for look in sorted(looks, key=lambda each: (not each.is_large, -each.log_odds)):
            if not any(other.is_same_lesion(look) for other in kept):
                kept.append(look)
        return kept

    def _look(self, lesions: Sequence[JudgedCandidate], candidate: Candidate) -> JudgedCandidate | None:
        """Look at a candidate and, unless it is plainly normal, again in the view that fits it. Both opinions count.

        A large candidate, or one that is part of something larger, is judged as a click in its middle would be. So its
        row is the lesion that will be outlined. One that lies in a known lesion needs no look.
        """
        point_mm, diameter_mm = self.scan.from_lps(candidate.point_lps), candidate.diameter_mm
        if any(each.holds(point_mm) and 2 * each.diameter_mm > diameter_mm for each in lesions):
            return None
        finder = LesionFinder(self.scan, Marks(click=point_mm[None]), self.model.networks)
        first = finder.predict(View.of_ball(point_mm, _LOOK_RADII * diameter_mm / 2, self.scan.pixel_mm))
        look, is_in_mass = self._judged(candidate, first, point_mm, diameter_mm), self._is_in_mass(candidate)
        if look.log_odds < _NORMAL_LOG_ODDS and not is_in_mass:
            return look
        view = finder.view_for(first)
        if view.scale_mm < _GROWS * first.view.scale_mm and diameter_mm < LARGE_MM:
            estimate = finder.predict(view, first=1)
            estimate = replace(estimate, presence=(first.presence + estimate.presence) / 2)
            return self._judged(candidate, estimate, point_mm, diameter_mm)
        finder = replace(finder, marks=Marks(click=(point_mm if is_in_mass else first.middle_mm)[None]))
        estimate = finder.first_estimate(view)
        estimate = replace(estimate, presence=(first.presence + 2 * estimate.presence) / 3)  # Each vote counts once.
        if self.chest and may_be_mass(estimate) and (is_in_mass or estimate.presence > 0):
            _, estimate = reconsidered(finder, estimate, self.chest, self.model.mass_network)
        return self._judged(candidate, estimate, estimate.middle_mm, estimate.diameter_mm)

    def _judged(
        self, candidate: Candidate, estimate: Estimate, point_mm: np.ndarray, diameter_mm: float
    ) -> JudgedCandidate:
        evidence = evidence_of(candidate.score, estimate, self.chest)
        return JudgedCandidate(point_mm, diameter_mm, estimate, evidence, self.fusion.log_odds(evidence))

    def _is_in_mass(self, candidate: Candidate) -> bool:
        return bool(self.chest and self.chest.has(Tissue.MASS, self.scan.from_lps(candidate.point_lps)))
