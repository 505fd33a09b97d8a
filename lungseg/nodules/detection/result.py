"""What ``detect_nodules`` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, overload

from lungseg.errors import InputError
from lungseg.notices import OPERATOR, Notice

if TYPE_CHECKING:
    import SimpleITK as sitk

DEFAULT_SENSITIVITY = 0.3
"""It lists the likely candidates, whose scores are 0.3 or more. Cross-validation over whole scans chose it."""
WEAK_SENSITIVITY = 0.5
"""It lists the weak candidates too, which a report only counts."""
NOTHING_FOUND: str = Notice(
    "No candidate reached the cut-off. The search misses some nodules, so this rules nothing out: read the scan.",
    "nothing-found",
    OPERATOR,
)
_STRICTEST_ODDS, _LAXEST_ODDS = 4.0, 0.0025  # The sensitivity runs between these odds on a log scale.


def score_cutoff(sensitivity: float = DEFAULT_SENSITIVITY) -> float:
    """Return the lowest score that is listed at a sensitivity from 0 (only the surest) to 1 (all candidates)."""
    if not 0 <= sensitivity <= 1:
        raise InputError(f"The sensitivity must be from 0 to 1, not {sensitivity}.")
    odds = _STRICTEST_ODDS * (_LAXEST_ODDS / _STRICTEST_ODDS) ** sensitivity
    return odds / (1 + odds)


LIKELY_FROM = score_cutoff(DEFAULT_SENSITIVITY)
SURE_FROM = 0.85
"""Only from this score does an impression name an unreviewed candidate. In cross-validation, false ones reach 0.75."""


@dataclass(frozen=True)
class Candidate:
    point_lps: tuple[float, float, float]
    """A point inside the lesion, to give to ``segment_nodule``."""
    score: float
    """From 0 to 1, the probability that this is a nodule or mass. It says nothing about malignancy."""
    diameter_mm: float
    """A rough size. ``segment_nodule`` measures."""
    side: str | None = None
    """The lung that it lies in or on, "right" or "left"."""
    mask: "sitk.Image | None" = field(default=None, compare=False, repr=False)
    """The outline that a paper's pipeline gives it, on a grid of its own. None for "auto"."""


@dataclass(frozen=True)
class Detection(Sequence[Candidate]):
    """The candidates of one scan, best first, down to the cut-off of the highest sensitivity."""

    candidates: tuple[Candidate, ...]
    warnings: tuple[str, ...]
    model_name: str

    def shortlist(self, sensitivity: float = DEFAULT_SENSITIVITY) -> tuple[Candidate, ...]:
        cutoff = score_cutoff(sensitivity)
        return tuple(candidate for candidate in self.candidates if candidate.score >= cutoff)

    def __len__(self) -> int:
        return len(self.candidates)

    @overload
    def __getitem__(self, index: int) -> Candidate: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Candidate, ...]: ...
    def __getitem__(self, index: int | slice) -> Candidate | tuple[Candidate, ...]:
        return self.candidates[index]
