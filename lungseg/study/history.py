"""What earlier scans showed of a lesion, and the guidelines' entries that follow from it.

A study file stores these classes. They hold intervals, and no dates.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise

from lungseg.guidelines import Nodule, NoduleFacts, Patient, Sizes, lung_rads
from lungseg.guidelines.entries import QUESTIONS
from lungseg.guidelines.lung_rads import SCREENINGS
from lungseg.guidelines.nodule import rounded
from lungseg.imaging.grid import Point
from lungseg.nodules.result import NoduleResult
from lungseg.notices import Notice

STATUSES = (
    NEW := "new",
    GROWING := "growing",
    STABLE := "stable",
    SHRINKING := "shrinking",
    GONE := "gone",
    NOT_COVERED := "not covered",
)
COPIED = Notice(
    "No border was found here, so the outline of the other scan was copied. Check it.",
    "copied-outline",
    brief="No border was seen in one scan, so the size there is that of the other.",
)
_LASTING_FACTS = ("lobe", "recist_target", "role")
_FACTS_OF_APPEARANCE = ("pattern", "spiculated")
_PATIENT_ENTRIES_OF_A_VISIT = ("age_years", "reviewed", "whole_lungs", "significant_finding")


@dataclass(frozen=True)
class Visit:
    """A lesion on one scan."""

    days_before: float | None
    """Before the study's own scan, or None if an interval is not known."""
    sizes: Sizes | None
    """None if the lesion was not there, or not covered."""
    is_covered: bool = True

    @property
    def long_axis_mm(self) -> float | None:
        """It is 0 for a lesion that was not there, and None for one that was not covered."""
        return self.sizes.long_axis_mm if self.sizes else (0.0 if self.is_covered else None)


@dataclass(frozen=True)
class EarlierVisit:
    """What a study keeps of the visit that it was compared with, beside the histories of its lesions."""

    days: float | None
    warnings: tuple[str, ...] = ()
    is_same_scan: bool = False
    """A scan that is compared with itself shows no course, so nothing is filled in from it."""
    patient: Patient = field(default_factory=Patient)
    """The earlier entries that still hold."""
    missing_lobes: tuple[str, ...] = ()
    hands_down_numbers: bool = True
    """False for a comparison of release 0.2.0, whose lesions keep the numbers that its report gave them."""

    @property
    def is_same_visit(self) -> bool:
        """A scan that is given twice is one visit, unless the user has entered days between the two."""
        return self.is_same_scan and not self.days

    @property
    def elapsed_days(self) -> float | None:
        return 0.0 if self.is_same_visit else self.days


@dataclass(frozen=True)
class ManualMatch:
    """The user's word on whether two lesions are one.

    The earlier lesion is known by its place, since it may get another number when its scan is read again.
    """

    earlier_scan: str
    """The hash of that scan's fingerprint."""
    earlier_lps: tuple[float, ...]
    """It is no ``Point``, because it must not move with this study's scan."""
    later_number: int
    is_same: bool


@dataclass(frozen=True)
class History:
    visits: tuple[Visit, ...]
    """The earlier scans, the oldest first."""
    status: str
    """Since the last of them."""
    facts: NoduleFacts = field(default_factory=NoduleFacts)
    """The earlier entries that still hold, and the earlier Lung-RADS category."""
    name: str = ""
    is_fragment: bool = False
    """Whether it has split from another lesion or merged into one, so that it is not truly new or gone."""
    outlines_mislead: bool = False
    """Whether the grey values overruled the outlines' volumes, which then give no doubling time."""
    was_reviewed: bool | None = None
    """Whether a reader had accepted it on the earlier scan."""
    place_lps: Point | None = None
    """Where a lesion that the study's own scan lacks would lie in it, so that it is known if it comes back."""
    compared_mm3: float | None = None
    """The volume of the outline that ``status`` is about."""
    number: int | None = None
    """The number that earlier reports have given it, if a reader had accepted it."""
    is_compared: bool = True
    """False for a lesion that was added when the earlier scan was not at hand."""
    tracking_uid: str = ""
    """The UID that it had at the earlier visit."""
    split_from: str = ""
    merged_into: str = ""
    """Both are the tracking UID of the other lesion. They last through later visits, as ``is_fragment`` does not."""

    def until_now(self, now: NoduleResult | None = None) -> tuple[Visit, ...]:
        """Return the visits with the study's own scan as the last. ``now`` is None if that lacks the lesion."""
        if now is None or (self.status == NOT_COVERED and self.visits[-1].sizes):
            return (*self.visits, Visit(0, None, self.status == GONE))
        return (*self.visits, Visit(0, sizes_of(now)))


def aged(days_before: float | None, interval_days: float | None) -> float | None:
    """Return how long before the next scan a visit lies, or None if either span is not known."""
    return None if days_before is None or interval_days is None else days_before + interval_days


def sizes_of(nodule: NoduleResult) -> Sizes:
    measured = nodule.measurements
    sizes = Sizes(
        texture=measured.nodule_type,
        longest_mm=measured.longest_diameter_mm,
        long_axis_mm=measured.long_axis_mm,
        short_axis_mm=measured.short_axis_mm,
        volume_mm3=measured.volume_mm3,
        solid_longest_mm=measured.solid_longest_diameter_mm,
        solid_long_axis_mm=measured.solid_long_axis_mm,
        solid_short_axis_mm=measured.solid_short_axis_mm,
        side=measured.side,
        lobe=measured.lobe,
        is_lobe_uncertain=bool(measured.lobe_note),
        calcified=measured.calcification in ("complete", "central"),
        looks_spiculated=nodule.looks_spiculated,
        margin_mm=measured.margin_mm,
    )
    if measured.other_type is None:
        return sizes
    longest, long, short = measured.dense_part_mm
    part = replace(sizes, solid_longest_mm=longest, solid_long_axis_mm=long, solid_short_axis_mm=short)
    return replace(sizes, other=replace(part, texture=measured.other_type))


def known_facts(entered: NoduleFacts, now: NoduleResult, history: History | None, patient: Patient) -> NoduleFacts:
    """Return a lesion's entries, with those that the user left open filled in from its history."""
    if history is None or not history.is_compared:
        return entered
    last, filled = history.visits[-1], history.facts.entered()
    filled["days_since"] = last.days_before
    if history.status == NEW and not history.is_fragment:
        filled["change"] = "new"
    elif last.sizes and history.status in (GROWING, STABLE, SHRINKING):
        before = Nodule("", last.sizes)
        filled["earlier_volume_mm3"] = None if history.outlines_mislead else round(last.sizes.volume_mm3, 2)
        filled["earlier_mean_mm"], filled["earlier_solid_mm"] = rounded(before.mean_mm), rounded(before.solid_mean_mm)
        filled["change"] = _change(Nodule("", sizes_of(now), entered), history, patient)
    return replace(entered, **_within_limits(filled) | entered.entered())


def without_course(entered: NoduleFacts, history: History | None) -> NoduleFacts:
    """Return a lesion's entries, with only those earlier ones that say nothing of a change, such as being a target."""
    lasting = {name: getattr(history.facts, name) for name in _LASTING_FACTS} if history else {}
    return replace(entered, **lasting | entered.entered())


def lasting_facts(earlier: Nodule, patient: Patient, status: str) -> NoduleFacts:
    """Return what holds for the next scan too. A lesion that has changed may have lost its benign look."""
    facts = earlier.facts
    names = _LASTING_FACTS + (_FACTS_OF_APPEARANCE if status == STABLE else ())
    names += ("proven_benign",) if status != GROWING else ()
    kept = {name: value for name in names if (value := getattr(facts, name)) not in ("infection", "same-cancer")}
    # 4X and the special patterns are no categories to step down from, so the one by size and course is taken.
    plain = replace(earlier, facts=replace(facts, spiculated=None, suspicious=None, proven_benign=None))
    if facts.pattern in ("benign", "infection"):
        plain = replace(plain, facts=replace(plain.facts, pattern=None))
    setting = "repeat-screening" if facts.change or facts.earlier_mean_mm else "first-screening"
    category = lung_rads.lung_rads(
        plain, Patient(setting=patient.setting if patient.setting in SCREENINGS else setting)
    )
    is_listed = category.value in (QUESTIONS["earlier_category"].choices or ())
    return NoduleFacts(**kept, earlier_category=category.value if is_listed else None)


def lasting_patient(earlier: Patient, days: float | None) -> Patient:
    """Return the entries about the patient that hold for the next visit too."""
    filled = {name: value for name, value in earlier.entered().items() if name not in _PATIENT_ENTRIES_OF_A_VISIT}
    if earlier.setting in SCREENINGS:
        filled["setting"] = "repeat-screening"
    if earlier.age_years and days:
        filled["age_years"] = round(earlier.age_years + days / 365.25, 1)
    return Patient(**_within_limits(filled))


def _change(now: Nodule, history: History, patient: Patient) -> str | None:
    """Lung-RADS has its own test of growth, by diameter, and is only told of growth that took several rounds."""
    if patient.setting not in SCREENINGS:
        return "growing" if history.status == GROWING else "stable"
    means_mm = [Nodule("", visit.sizes).mean_mm for visit in history.visits if visit.sizes]
    # Growth that showed between two scans was graded then, so only the gain since counts as slow.
    grown_mm = [b for a, b in pairwise(means_mm) if lung_rads.change_of(a, b, days=0) != "stable"]
    start_mm = grown_mm[-1] if grown_mm else means_mm[0]
    first, last = (lung_rads.change_of(each, now.mean_mm, days=0) for each in (start_mm, means_mm[-1]))
    return "slowly-growing" if last == "stable" != first else None


def _within_limits(entries: dict) -> dict:
    limits = {name: QUESTIONS[name].limits for name, value in entries.items() if value is not None}
    return {name: min(max(entries[name], span[0]), span[1]) if span else entries[name] for name, span in limits.items()}
