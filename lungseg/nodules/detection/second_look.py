"""The prompt network's opinion of the best candidates. It also tells which of them are parts of one lesion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from lungseg.imaging.grid import as_point
from lungseg.learning.unet import UNet
from lungseg.nodules.channels import Marks
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.detection.result import Candidate, score_cutoff
from lungseg.nodules.search import Estimate, Search
from lungseg.nodules.view import View
from lungseg.progress import Progress, span

_MOST_LOOKS = 24
_LOOK_RADII = 1.5
"""The radius that the view is made for, over the spot's."""
_LARGE_MM = 16.0
_GROWS = 1.3
_WEIGHTS, _BIAS = (0.9, 0.6), -0.7
"""Of the log odds of the support vector machine and of the network."""
_UNSEEN_PRESENCE, _MOST_PRESENCE = -3.0, 6.0
_SUREST = 3.0
_LEAST_SCORE = 1e-4
_SIZE_WEIGHT, _SMALL_MM = 1.2, 6.0


@dataclass(frozen=True, eq=False)
class _Look:
    point_mm: np.ndarray
    diameter_mm: float
    screen_score: float
    estimate: Estimate | None = None

    @property
    def score(self) -> float:
        """Among lesions that are sure, the larger scores higher."""
        presence = min(self.estimate.presence, _MOST_PRESENCE) if self.estimate else _UNSEEN_PRESENCE
        screened = float(logit(np.clip(self.screen_score, _LEAST_SCORE, 1 - _LEAST_SCORE)))
        odds = np.dot(_WEIGHTS, (screened, presence)) + _BIAS
        by_size = _SIZE_WEIGHT * np.log(max(self.diameter_mm, _SMALL_MM) / _SMALL_MM) * expit(odds)
        return float(expit(-np.logaddexp(-odds, -_SUREST) + by_size))

    def holds(self, point_mm: np.ndarray) -> bool:
        return self.estimate is not None and self.estimate.presence > -1 and not self.estimate.distance_mm(point_mm)


def second_look(
    scan: UprightScan,
    screened: Sequence[Candidate],
    masses: Sequence[Candidate],
    networks: Sequence[UNet],
    progress: Progress | None = None,
) -> list[Candidate]:
    """Return one candidate for each lesion, best first. ``masses`` are looked at whatever their score."""
    report, looks = span(progress), list[_Look]()
    chosen = sorted([*masses, *screened[:_MOST_LOOKS]], key=lambda each: -each.diameter_mm)
    for done, each in enumerate([*chosen, *screened[_MOST_LOOKS:]]):
        report(min(done / len(chosen), 1), "Looking closer at candidates")
        point_mm = scan.from_lps(each.point_lps)
        look = _Look(point_mm, each.diameter_mm, each.score)
        if done < len(chosen) and not any(other.holds(point_mm) for other in looks):
            look = _looked_at(look, Search(scan, Marks(click=point_mm[None]), networks))
        looks.append(look)
    found = [Candidate(as_point(scan.to_lps(each.point_mm)), each.score, each.diameter_mm) for each in _merged(looks)]
    return sorted((each for each in found if each.score >= score_cutoff(1.0)), key=lambda each: -each.score)


def _looked_at(look: _Look, search: Search) -> _Look:
    """Look once at a small spot. Follow a large one, or one that is part of something larger, to its whole extent."""
    estimate = search.predict(View.of_ball(look.point_mm, _LOOK_RADII * look.diameter_mm / 2, search.scan.pixel_mm))
    grows = search.view_for(estimate).scale_mm > _GROWS * estimate.view.scale_mm
    if estimate.presence < _UNSEEN_PRESENCE or not (grows or look.diameter_mm > _LARGE_MM):
        return _Look(look.point_mm, look.diameter_mm, look.screen_score, estimate)
    estimate = search.settled(estimate)
    return _Look(estimate.middle_mm, estimate.diameter_mm, look.screen_score, estimate)


def _merged(looks: list[_Look]) -> list[_Look]:
    """Let each lesion take in the smaller ones that lie in it, and the best of their screen's scores."""
    kept: list[_Look] = []
    for look in sorted(looks, key=lambda each: (each.estimate is None, -each.diameter_mm)):
        index = next((index for index, other in enumerate(kept) if other.holds(look.point_mm)), None)
        if index is None:
            kept.append(look)
        elif look.screen_score > (whole := kept[index]).screen_score:
            kept[index] = _Look(whole.point_mm, whole.diameter_mm, look.screen_score, whole.estimate)
    return kept
