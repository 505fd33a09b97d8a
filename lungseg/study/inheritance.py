"""What a lesion keeps from one visit to the next: its number, and whether it was accepted or rejected."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lungseg.guidelines import growth
from lungseg.imaging.grid import Point
from lungseg.nodules.result import NoduleResult
from lungseg.study.decisions import SLACK_MM, Pair
from lungseg.study.matching import PointMap, dismissals, is_covered
from lungseg.study.parts.search import is_open, outline_of
from lungseg.study.registration import Registration
from lungseg.study.review import rejected, without
from lungseg.study.state import LesionRecord, Snapshot, StudyState
from lungseg.study.tissue import TissueChange


def hands_down(earlier: LesionRecord) -> bool:
    """Tell whether a lesion was a finding of its own visit, so that the next visit takes over its number and review."""
    return earlier.is_reviewed and not earlier.is_retrospective


def reserved_numbers(earlier: StudyState) -> set[int]:
    """Return the numbers that earlier reports have used for accepted lesions."""
    return {each.number for each in earlier.lesions if hands_down(each)} | {e.number for e in earlier.lost if e.number}


def with_reviews(earlier: StudyState, later: StudyState, pairs: Sequence[Pair]) -> StudyState:
    """Return the later state, in which exactly the partners of accepted lesions inherit their acceptance."""
    heirs = {second for first, second in pairs if hands_down(earlier.lesion(first))}
    for each in later.lesions:
        is_heir = each.number in heirs
        if (each.is_review_inherited or not each.is_reviewed) and each.is_reviewed != is_heir:
            later = later.with_lesion(replace(each, is_reviewed=is_heir, is_review_inherited=is_heir))
    return later


def with_numbers(
    later: StudyState, handed_down: dict[int, int], reserved: set[int]
) -> tuple[StudyState, dict[int, int]]:
    """Give lesions the numbers that were handed down to them, and a new one to any other that has a reserved number.

    Returns the state, and the new number of each lesion by its old one.
    """
    last, numbers = max([later.last_number, *reserved]), {}
    for each in later.lesions:
        if each.number in reserved and each.number not in handed_down:
            last = numbers[each.number] = last + 1
        else:
            numbers[each.number] = handed_down.get(each.number, each.number)
    for rank, record in later.candidates.items():
        if record.lesion_number and numbers.get(record.lesion_number) != record.lesion_number:
            later = later.with_decision(rank, lesion_number=numbers.get(record.lesion_number))
    lesions = tuple(e if numbers[e.number] == e.number else replace(e, number=numbers[e.number]) for e in later.lesions)
    matches = tuple(
        replace(e, later_number=numbers[e.later_number]) for e in later.matches if e.later_number in numbers
    )
    return replace(later, lesions=lesions, matches=matches, last_number=last), numbers


def with_rejections(earlier: Snapshot, later: Snapshot, registration: Registration, matched: set[int]) -> StudyState:
    """Return the later state without the candidates that were rejected at the earlier visit, unless they have grown."""
    state, points = later.state, [each.point_lps for each in dismissals(earlier.state)]
    if not points:
        return state
    places = registration.to_later(np.array(points))

    def is_unchanged(result: NoduleResult) -> bool:
        if not is_covered(result, earlier.image, registration.to_earlier):
            return False
        earlier_share = TissueChange.of(later.image, [result], earlier.image, registration.to_earlier).ratio
        return earlier_share * (1 + growth.GROWTH_PERCENT / 100) > 1

    for lesion in (each for each in state.lesions if not each.is_reviewed and each.number not in matched):
        own = [each.candidate for each in state.candidates.values() if each.lesion_number == lesion.number]
        is_there = _is_at(lesion.result, places) or any(_is_near(e.point_lps, e.diameter_mm, places) for e in own)
        if is_there and (lesion.result is None or is_unchanged(lesion.result)):
            state = rejected(state, lesion, is_inherited=True)
    for rank, each in state.candidates.items():
        if _is_near(each.candidate.point_lps, each.candidate.diameter_mm, places) and is_open(state, each):
            result = outline_of(later, each.candidate, "auto")
            if result is None or is_unchanged(result):
                state = state.with_decision(rank, is_rejected=True, is_rejection_inherited=True)
    return state


def without_rejected_counterparts(
    earlier: StudyState, later: StudyState, to_earlier: PointMap, matched: set[int]
) -> StudyState:
    """Return the earlier state without the automatic outlines whose later counterparts the user has rejected.

    Those were no findings of the earlier visit, so they must not be reported as gone.
    """
    if points := [each.point_lps for each in dismissals(later)]:
        places = to_earlier(np.array(points))
        for each in (each for each in earlier.lesions if each.is_automatic and not hands_down(each)):
            if each.number not in matched and _is_at(each.result, places):
                earlier = without(earlier, each)
    return earlier


def disinherited(state: StudyState) -> StudyState:
    """Return a state without anything that an earlier visit has given it, apart from outlines and numbers."""
    for rank in (rank for rank, each in state.candidates.items() if each.is_rejection_inherited):
        state = state.with_decision(rank, is_rejected=False, is_rejection_inherited=False)
    lesions = tuple(replace(each, history=None) for each in with_reviews(state, state, ()).lesions)
    return replace(state, lesions=lesions, lost=(), earlier_visit=None, prior=None)


def _is_at(result: NoduleResult | None, places: np.ndarray) -> bool:
    sizes = result and result.measurements
    return bool(sizes and _is_near(sizes.centre_lps, sizes.equivalent_diameter_mm, places))


def _is_near(centre_lps: Point, diameter_mm: float, places: np.ndarray) -> bool:
    return any(math.dist(centre_lps, each) < diameter_mm / 2 + SLACK_MM for each in places)
