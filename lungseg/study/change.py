"""One lesion across two scans: how it has changed, whether that exceeds the error of measuring, and how to say it."""

import math
from dataclasses import dataclass, field

from lungseg.guidelines import Nodule, Sizes, growth, lung_rads
from lungseg.guidelines.entries import GROUND_GLASS, PART_SOLID, SOLID
from lungseg.guidelines.nodule import rounded
from lungseg.imaging.grid import Point
from lungseg.nodules.result import NoduleResult
from lungseg.notices import OPERATOR, Notice
from lungseg.study.contribution import Value
from lungseg.study.history import COPIED, GROWING, SHRINKING, STABLE, Visit

_GROWTH = 1 + growth.GROWTH_PERCENT / 100
_CONFIRMING_RATIO = 1.1
"""From this ratio of tissue, the grey values bear out a denser or a smaller lesion."""
_DECISIVE_RATIO = 2.0
"""From this ratio of tissue, the grey values decide alone, because an outline that says otherwise has leaked."""
_EARLIER_SIZES = ("long_axis_mm", "mean_diameter_mm", "solid_mean_diameter_mm", "volume_mm3")


@dataclass(frozen=True, eq=False)
class LesionChange:
    """A lesion in the earlier scan, the later one or both. Changes are None unless it is measured in both."""

    name: str
    status: str
    """One of "new", "gone", "growing", "shrinking", "stable" and "not covered"."""
    earlier: NoduleResult | None = field(repr=False)
    later: NoduleResult | None = field(repr=False)
    earlier_number: int | None
    later_number: int | None
    earlier_lps: Point
    later_lps: Point
    """Its centre in each scan, or the mapped place where it has no outline."""
    visits: tuple[Visit, ...] = field(repr=False)
    """Its sizes at every known visit, from the oldest to the later scan."""
    tissue_ratio: float | None = None
    """Its later tissue over its earlier, from the grey values."""
    is_target: bool = False
    is_reviewed: bool = True
    is_fragment: bool = False
    """Whether it is new or gone only because lesions have split or merged."""
    notes: tuple[str, ...] = ()

    @property
    def is_measured(self) -> bool:
        return self.status in (GROWING, STABLE, SHRINKING)

    @property
    def pair(self) -> tuple[NoduleResult, NoduleResult] | None:
        """The earlier and the later outline, if they can be compared."""
        return (self.earlier, self.later) if self.is_measured and self.earlier and self.later else None

    @property
    def days(self) -> float | None:
        return self.visits[-2].days_before

    @property
    def diameter_change_mm(self) -> float | None:
        """The change of the mean of the long and short axes."""
        return self._gain("mean_diameter_mm")

    @property
    def solid_change_mm(self) -> float | None:
        """The change of the solid part's mean diameter."""
        return self._gain("solid_mean_diameter_mm")

    @property
    def volume_change_mm3(self) -> float | None:
        return self._gain("volume_mm3")

    @property
    def volume_change_percent(self) -> float | None:
        gain = self.volume_change_mm3
        return 100 * gain / self.earlier.measurements.volume_mm3 if self.earlier and gain is not None else None

    @property
    def outlines_mislead(self) -> bool:
        """Whether the outlines' volumes say otherwise than the status, since the grey values overruled them."""
        return self.pair is not None and self.status != status_of(*self.pair, None)

    @property
    def doubling_days(self) -> float | None:
        """Negative if it shrinks, and None without an interval. It goes by the tissue if the outlines mislead."""
        percent = self.volume_change_percent
        if percent is None or not self.days:
            return None
        ratio = self.tissue_ratio if self.outlines_mislead and self.tissue_ratio else 1 + percent / 100
        return growth.doubling_days(1.0, ratio, self.days)

    @property
    def growth_curve(self) -> growth.GrowthCurve | None:
        """None for a lesion with fewer than three measurements at known intervals."""
        seen = [(-each.days_before, each.sizes) for each in self.visits if each.sizes and each.days_before is not None]
        return growth.growth_curve([day for day, _ in seen], [sizes.volume_mm3 for _, sizes in seen])

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.notes, *filter(None, [self._disagreement()]))

    def _gain(self, name: str) -> float | None:
        return self.pair and getattr(self.pair[1].measurements, name) - getattr(self.pair[0].measurements, name)

    def _disagreement(self) -> str:
        pair, percent, gain_mm = self.pair, self.volume_change_percent, self.diameter_change_mm
        if pair is None or percent is None or gain_mm is None:
            return ""
        volume, diameter, said = f"{percent:+.0f}%", f"{rounded(gain_mm):+} mm", []
        if self.outlines_mislead and self.tissue_ratio:
            volume = f"{100 * (self.tissue_ratio - 1):+.0f}%"
            said.append(
                f"The outlines differ by {percent:+.0f}% in volume, but the grey values show {volume} of tissue, "
                f"so it counts as {self.status}. Check both outlines."
            )
        by_diameter = GROWING if rounded(gain_mm) > lung_rads.GROWTH_MM else STABLE
        is_denser = self.status == GROWING and _has_more_solid(*pair)
        if is_denser:
            said.append(f"Its solid part has grown by {rounded(self.solid_change_mm or 0)} mm.")
        elif (self.status == GROWING) != (by_diameter == GROWING):
            said.append(f"Diameter says {by_diameter} ({diameter}), but volume says {self.status} ({volume}).")
            said.append("Lung-RADS goes by diameter.")
        if is_denser and len(said) == 1:
            return Notice(said[0], "solid-growth", OPERATOR)
        brief = "Diameter, volume and grey values do not all agree on the change."
        return Notice(" ".join(said), "uncertain-growth", brief=brief)


def status_of(earlier: NoduleResult, later: NoduleResult, tissue_ratio: float | None) -> str:
    """Return "growing", "stable" or "shrinking". Without a ratio of tissue, the outlines decide alone.

    A change counts if either measure shows 25% and the other does not deny it. The tissue must show half of
    the outlines' growth, since an outline that triples around the same tissue has leaked.
    """
    volume = later.measurements.volume_mm3 / earlier.measurements.volume_mm3
    if tissue_ratio is not None and COPIED in (*earlier.warnings, *later.warnings):
        volume = tissue_ratio
    is_denser = _has_more_solid(earlier, later) and (tissue_ratio is None or tissue_ratio >= _CONFIRMING_RATIO)
    return _status(volume, volume if tissue_ratio is None else tissue_ratio, is_denser)


def status_by_sizes(earlier: Sizes, later: Sizes) -> str:
    """Do as ``status_of`` does for outlines alone, when only their sizes are left."""
    volume, solid_mm = later.volume_mm3 / earlier.volume_mm3, [Nodule("", e).solid_mean_mm for e in (earlier, later)]
    return _status(
        volume, volume, earlier.texture != SOLID and rounded(solid_mm[1] - solid_mm[0]) > lung_rads.GROWTH_MM
    )


def _status(volume: float, tissue: float, is_denser: bool) -> str:
    if not 1 / _DECISIVE_RATIO < tissue < _DECISIVE_RATIO:
        return GROWING if is_denser or tissue > 1 else SHRINKING
    if is_denser or (volume >= _GROWTH and tissue >= min(volume**0.5, _GROWTH)) or (tissue >= _GROWTH and volume >= 1):
        return GROWING
    is_smaller = volume <= 2 - _GROWTH and tissue <= 1 / _CONFIRMING_RATIO
    return SHRINKING if is_smaller else STABLE


def _has_more_solid(earlier: NoduleResult, later: NoduleResult) -> bool:
    """Tell whether a subsolid lesion's solid part has grown or appeared, which it can without any gain in volume."""
    before, now = earlier.measurements, later.measurements
    gain_mm = rounded(now.solid_mean_diameter_mm - before.solid_mean_diameter_mm)
    return before.nodule_type in (GROUND_GLASS, PART_SOLID) and gain_mm > lung_rads.GROWTH_MM


def change_row(change: LesionChange) -> dict[str, Value]:
    """Return a lesion's change as columns. Only a growing lesion has a doubling time there."""
    curve, tissue = change.growth_curve, change.tissue_ratio
    before = change.earlier.measurements if change.earlier else None
    numbers = {f"earlier_{key}": getattr(before, key, None) for key in _EARLIER_SIZES}
    numbers |= {
        "diameter_change_mm": change.diameter_change_mm,
        "solid_change_mm": change.solid_change_mm,
        "volume_change_percent": change.volume_change_percent,
        "tissue_change_percent": tissue and 100 * (tissue - 1),
        "doubling_time_days": _doubling_days(change),
        "curve_doubling_time_days": curve and curve.doubling_days,
    }
    finite = {key: None if value is None or math.isinf(value) else round(value, 2) for key, value in numbers.items()}
    return {"status": change.status, "earlier_lesion": change.earlier_number, **finite}


def change_text(change: LesionChange) -> str:
    """Return a lesion's change in a sentence or two."""
    if change.pair is None:
        return _unmeasured_text(change)
    before, now = (each.measurements for each in change.pair)
    parts = [
        f"Mean diameter {before.mean_diameter_mm:.1f} to {now.mean_diameter_mm:.1f} mm",
        f"volume {before.volume_mm3:.0f} to {now.volume_mm3:.0f} mm³ ({change.volume_change_percent:+.0f}%)",
    ]
    if "part-solid" in (before.nodule_type, now.nodule_type):
        parts.append(f"solid part {before.solid_mean_diameter_mm:.1f} to {now.solid_mean_diameter_mm:.1f} mm")
    text = ", ".join(parts) + (f" in {change.days:g} days" if change.days else "")
    if change.outlines_mislead and change.tissue_ratio:
        text += f"; the grey values show {100 * (change.tissue_ratio - 1):+.0f}% of tissue, which decides"
    if days := _doubling_days(change):
        text += f"; doubling time {days:.0f} days"
    return f"{text}. {_curve_text(curve)}" if (curve := change.growth_curve) else f"{text}."


def _unmeasured_text(change: LesionChange) -> str:
    if change.earlier and change.later:
        return "It reaches beyond one of the scans."
    if change.earlier:
        where = "nothing was found at its place" if change.visits[-1].is_covered else "its place lies outside this scan"
        where = "it has no outline of its own now" if change.is_fragment else where
        return f"Its mean diameter was {change.earlier.measurements.mean_diameter_mm:.1f} mm, and {where}."
    if change.visits[-2].is_covered:
        return "No lesion of the earlier scan matches it."
    return "Its place lies outside the earlier scan."


def _curve_text(curve: growth.GrowthCurve) -> str:
    volumes = ", ".join(f"{volume:.0f}" for volume in curve.volumes_mm3)
    is_growing = curve.fitted_mm3(curve.days[-1]) >= _GROWTH * curve.fitted_mm3(0)
    doubling = f", doubling in {curve.doubling_days:.0f} days" if is_growing else ""
    return f"Over {len(curve.days)} visits in {curve.days[-1]:g} days: {volumes} mm³{doubling}."


def _doubling_days(change: LesionChange) -> float | None:
    days = change.doubling_days
    return days if change.status == GROWING and days and 0 < days < math.inf else None
