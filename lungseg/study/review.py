"""Rejecting, removing and merging lesions, so that nothing is left that refers to one that has gone."""

from dataclasses import replace

from lungseg.study.history import GONE, NOT_COVERED
from lungseg.study.state import Dismissal, LesionRecord, StudyState


def without_unreviewed_past(state: StudyState) -> StudyState:
    """Return the state without the earlier scan's unreviewed candidates that no lesion of this scan matches."""
    lost = tuple(each for each in state.lost if each.was_reviewed is not False)
    if (prior := state.prior) is None:
        return replace(state, lost=lost)
    earlier, numbers = prior.visit.state, {each.number for each in state.lesions}
    matched = {each.earlier_number for each in prior.changes if each.later_number in numbers}
    for each in (each for each in earlier.lesions if not each.is_reviewed and each.number not in matched):
        earlier = without(earlier, each)
    prior = replace(prior, visit=prior.visit.with_state(earlier))
    return replace(state, lost=lost, prior=prior, bases={**state.bases, "earlier_visit": ""})


def rejected(state: StudyState, lesion: LesionRecord, *, is_inherited: bool = False) -> StudyState:
    """Return the state without a lesion. The candidates that led to it count as rejected."""
    for rank, each in state.candidates.items():
        if each.lesion_number == lesion.number or lesion.holds(each.candidate.point_lps):
            state = state.with_decision(rank, is_rejected=True, is_rejection_inherited=is_inherited)
    return without(state if is_inherited else with_dismissal(state, lesion), lesion)


def with_dismissal(state: StudyState, lesion: LesionRecord) -> StudyState:
    if lesion.result is None:
        return state
    place = Dismissal(lesion.result.measurements.centre_lps, lesion.is_reviewed)
    return replace(state, dismissed=tuple(dict.fromkeys([*state.dismissed, place])))


def without(state: StudyState, lesion: LesionRecord, heir: LesionRecord | None = None) -> StudyState:
    """Return the state without a lesion. What referred to it then refers to the ``heir`` that it was merged into."""
    for rank, each in state.candidates.items():
        if each.lesion_number == lesion.number:
            state = state.with_decision(rank, lesion_number=heir and heir.number)
    lesions = tuple(_released(each, lesion, heir) for each in state.lesions if each.key != lesion.key)
    matches = tuple(each for each in state.matches if each.later_number != lesion.number)
    state, past = replace(state, lesions=lesions, matches=matches), lesion.history
    if past is None or not (past.visits[-1].sizes and past.was_reviewed):
        return state
    # What the earlier scan showed stays true, and a target must not drop out of the RECIST sum unseen.
    facts = replace(past.facts, recist_target=state.facts_of(lesion).recist_target)
    status = NOT_COVERED if past.status == NOT_COVERED else GONE
    place = lesion.result.measurements.centre_lps if lesion.result else None
    gone = replace(past, status=status, facts=facts, name=earlier_name(lesion), place_lps=place, is_fragment=bool(heir))
    gone = replace(gone, merged_into=heir.tracking_uid if heir else "")
    return replace(state, lost=(*state.lost, gone))


def earlier_name(lesion: LesionRecord) -> str:
    return f"Earlier {lesion.given_name or lesion.name.lower()}"


def _released(lesion: LesionRecord, gone: LesionRecord, heir: LesionRecord | None) -> LesionRecord:
    """A nodule of a cancer that has been removed must not be taken for a nodule of another."""
    if lesion.facts.same_cancer_as != gone.key:
        return lesion
    if heir is not None and heir.key != lesion.key:
        return replace(lesion, facts=replace(lesion.facts, same_cancer_as=heir.key))
    return replace(lesion, facts=replace(lesion.facts, role=gone.facts.role if heir else None, same_cancer_as=None))
