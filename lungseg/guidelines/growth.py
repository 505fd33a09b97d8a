"""Volume doubling time, read as the British Thoracic Society and the NELSON trial do."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lungseg.errors import InputError
from lungseg.guidelines.entries import SOLID
from lungseg.guidelines.nodule import Nodule, rounded
from lungseg.guidelines.verdict import Verdict, needs, not_applicable, sentence

SYSTEM = "Doubling time"
GROWTH_PERCENT = 25.0  # a smaller change is within the error of volumetry
SUSPICIOUS_BELOW_DAYS, BENIGN_ABOVE_DAYS = 400, 600
FEWEST_VISITS = 3


def doubling_days(earlier_mm3: float, now_mm3: float, days: float) -> float:
    """Negative for a nodule that shrinks, and infinite for one that is unchanged."""
    if not all(0 < value < math.inf for value in (earlier_mm3, now_mm3, days)):
        raise InputError("A doubling time needs two volumes and an interval, all above zero.")
    doublings = math.log2(now_mm3 / earlier_mm3)
    return days / doublings if doublings else math.inf


def doubling_time(nodule: Nodule) -> Verdict:
    earlier_mm3, days, now_mm3 = nodule.facts.earlier_volume_mm3, nodule.facts.days_since, nodule.sizes.volume_mm3
    if nodule.facts.change == "new" or not now_mm3:
        return not_applicable(SYSTEM, "it takes a volume on both scans")
    if earlier_mm3 is None or days is None:
        return needs(SYSTEM, nodule.facts.missing("earlier_volume_mm3", "days_since"))
    percent = rounded(100 * (now_mm3 / earlier_mm3 - 1))
    change = f"{earlier_mm3:.0f} to {now_mm3:.0f} mm³ ({percent:+}%) in {days:g} days"
    if percent <= -GROWTH_PERCENT:
        return Verdict(SYSTEM, "Smaller", sentence(change))
    if percent < GROWTH_PERCENT:
        return Verdict(SYSTEM, "No measurable growth", sentence(change, f"growth takes {GROWTH_PERCENT:g}%"))
    doubling = doubling_days(earlier_mm3, now_mm3, days)
    whole_days = rounded(doubling, 0)
    reading = _reading(whole_days) if nodule.texture == SOLID else "not graded, since subsolid cancers grow slowly"
    return Verdict(SYSTEM, f"{whole_days:.0f} days", sentence(change, reading), number=doubling, rank=1 / doubling)


def _reading(days: float) -> str:
    if days < SUSPICIOUS_BELOW_DAYS:
        return f"under {SUSPICIOUS_BELOW_DAYS} days is suspicious"
    if days <= BENIGN_ABOVE_DAYS:
        return f"{SUSPICIOUS_BELOW_DAYS}-{BENIGN_ABOVE_DAYS} days is indeterminate"
    return f"over {BENIGN_ABOVE_DAYS} days is probably benign"


@dataclass(frozen=True)
class GrowthCurve:
    """A lesion's volume at three or more visits, and the exponential that fits it best."""

    days: tuple[float, ...]
    """From the first visit."""
    volumes_mm3: tuple[float, ...]

    @property
    def doubling_days(self) -> float:
        """Negative for a lesion that shrinks, and infinite for one that is unchanged."""
        slope = self._line().slope
        return 1 / slope if abs(slope) > 1e-12 else math.inf

    def fitted_mm3(self, day: float) -> float:
        slope, intercept = self._line()
        return 2 ** (intercept + slope * day)

    def _line(self) -> Any:
        return statistics.linear_regression(self.days, [math.log2(volume) for volume in self.volumes_mm3])


def growth_curve(days: Sequence[float], volumes_mm3: Sequence[float]) -> GrowthCurve | None:
    """Return the curve through volumes on these days, which may count from any day. It takes three different days."""
    if len(set(days)) < FEWEST_VISITS:
        return None
    return GrowthCurve(tuple(day - min(days) for day in days), tuple(volumes_mm3))
