"""The user's decisions on whether a lesion of an earlier scan and one of a later scan are the same."""

import math
from dataclasses import replace

from lungseg.errors import InputError
from lungseg.notices import OPERATOR, Notice
from lungseg.study.history import ManualMatch
from lungseg.study.state import StudyState

Pair = tuple[int, int]
"""The numbers of an earlier and a later lesion."""
SLACK_MM = 2.5
"""This allows for the error of the registration."""


def decisions_of(earlier: StudyState, later: StudyState, scan: str) -> tuple[dict[Pair, bool], list[str]]:
    """Return the decisions that the later study keeps about an earlier scan, and warn of those that no longer fit."""
    decisions, warnings = dict[Pair, bool](), list[str]()
    sizes, names = {e.number: e.measurements for e in earlier.outlined}, {e.number: e.name for e in later.lesions}
    for kept in (each for each in later.matches if each.earlier_scan == scan and each.later_number in names):
        apart_mm = {number: math.dist(each.centre_lps, kept.earlier_lps) for number, each in sizes.items()}
        first = min(apart_mm, key=apart_mm.__getitem__, default=None)
        if first is not None and apart_mm[first] <= max(SLACK_MM, sizes[first].equivalent_diameter_mm / 2):
            decisions = _with_decision(decisions, (first, kept.later_number), kept.is_same)
        elif kept.is_same:
            text = f"The lesion that you matched with {names[kept.later_number]} has no earlier outline now."
            warnings.append(Notice(text, "lost-match", OPERATOR))
    return decisions, warnings


def decided(state: StudyState, pair: Pair, is_same: bool) -> StudyState:
    """Return the later study's state with the user's word on whether two lesions are one."""
    if state.prior is None:
        raise InputError("Lesions are matched in a comparison. Compare this study with its earlier scan first.")
    earlier, scan = state.prior.visit.state, state.prior.fingerprint
    for outlines, number, which in zip((earlier.outlines, state.outlines), pair, ("earlier", "later"), strict=True):
        if number not in outlines:
            raise InputError(f"The {which} scan has no outlined lesion {number}.")
    mine = [
        ManualMatch(scan, earlier.lesion(first).measurements.centre_lps, second, is_made)
        for (first, second), is_made in _with_decision(decisions_of(earlier, state, scan)[0], pair, is_same).items()
    ]
    return replace(state, matches=(*(each for each in state.matches if each.earlier_scan != scan), *mine))


def _with_decision(decisions: dict[Pair, bool], pair: Pair, is_same: bool) -> dict[Pair, bool]:
    """A new match takes the place of any other match of either lesion."""
    rivals = [each for each in decisions if is_same and decisions[each] and (each[0] == pair[0] or each[1] == pair[1])]
    return {each: is_made for each, is_made in decisions.items() if each not in rivals} | {pair: is_same}
