"""The search for nodules, and the outlines of its candidates."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from lungseg.errors import InputError
from lungseg.nodules.detection.detect import detect_nodules
from lungseg.nodules.detection.result import LIKELY_FROM, NOTHING_FOUND, WEAK_SENSITIVITY, Candidate, score_cutoff
from lungseg.nodules.measure import measure_outline
from lungseg.nodules.result import NoduleResult
from lungseg.notices import Notice
from lungseg.progress import Progress
from lungseg.study.contribution import Contribution, Row
from lungseg.study.part import Part
from lungseg.study.parts.lesions import outlined, put
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.state import CandidateRecord, LesionRecord, Prompt, SearchRecord, Snapshot, StudyState
from lungseg.threads import side_by_side, thread_count

LUNGS_CHANGED = Notice(
    "The lungs have changed since the search for nodules, so parts of them may not have been searched. Search again.",
    "stale-search",
    brief="The lungs were changed after the search for nodules, so parts of them may not have been searched.",
)
_SAME_CANDIDATE_MM = 3.0  # A repeated search moves a candidate by less than this.


class NoduleSearch(Part):
    """It takes seconds and asks for a review, so it is only repeated on request. Until then a stale one says so."""

    name = "search"
    needs = (LUNGS,)
    is_repeated_unasked = False

    def digest(self, state: StudyState) -> object:
        return [(each.candidate.point_lps, each.is_rejected) for each in state.candidates.values()]

    def is_stale(self, state: StudyState) -> bool:
        return state.lungs is not None and super().is_stale(state)

    def settled(self, state: StudyState) -> StudyState:
        return state

    def searched(self, study: Snapshot, method: str, progress: Progress) -> StudyState:
        """Return the state with new candidates. Decisions carry over, and unreviewed outlines of others go."""
        state, records = study.state, []
        detection = detect_nodules(
            study.image, state.lungs, method, anatomy=state.anatomy, memo=study.memo, progress=progress
        )
        for found in detection:
            same = (e for e in state.candidates.values() if is_same_place(e.candidate, found))
            records.append(replace(next(same, CandidateRecord(found)), candidate=found))
        scores = {each.lesion_number: each.candidate.score for each in reversed(records)}
        unlisted = {each.lesion_number for each in state.candidates.values()} - scores.keys()
        lesions = tuple(
            replace(each, score=scores[each.number]) if each.number in scores else each
            for each in state.lesions
            if each.is_reviewed or each.number not in unlisted or each.facts.entered()
        )
        search = SearchRecord(tuple(records), detection.warnings, detection.model_name, method)
        return self.noted(replace(state, search=search, lesions=lesions))

    def contribution(self, study: Snapshot) -> Contribution:
        state, search, names = study.state, study.state.search, study.state.names
        if search is None:
            return Contribution()
        origins = {each.lesion_number: _row(each.candidate) for each in reversed(search.candidates)}
        scores = [each.candidate.score for each in listed(state, WEAK_SENSITIVITY).values() if is_open(state, each)]
        undecided = sum(each >= LIKELY_FROM for each in scores)
        weak = len(scores) - undecided + sum(each.is_weak for each in state.lesions)
        warnings = [*search.warnings, *[LUNGS_CHANGED] * self.is_stale(state)]
        if undecided:
            text = f"Candidates of the search that were neither accepted nor rejected: {undecided}."
            brief = f"Likely candidates of the search that are neither outlined nor rejected: {undecided}."
            warnings.append(Notice(text, "open-candidates", brief=brief))
        if not state.lesions and all(each.candidate.score < LIKELY_FROM for each in search.candidates):
            warnings.append(NOTHING_FOUND)
        method = "support vector machine and network" if search.method == "auto" else "the paper's pipeline"
        return Contribution(
            rows={names[each.key]: origins[each.number] for each in state.lesions if each.number in origins},
            summary={"candidates": sum(each.number in origins for each in state.lesions), "weak_candidates": weak},
            warnings=warnings,
            sentences=[f"Weak candidates of the search, probably false and not listed: {weak}."] if weak else [],
            method=method if search.method == "auto" else f"{method}, {search.method}",
            model=search.model_name,
        )


SEARCH = NoduleSearch()


def listed(state: StudyState, sensitivity: float) -> dict[int, CandidateRecord]:
    """Return the candidates by rank, down to a sensitivity from 0 to 1. Outlined ones are always listed."""
    cutoff = score_cutoff(sensitivity)
    return {
        rank: each for rank, each in state.candidates.items() if each.candidate.score >= cutoff or each.lesion_number
    }


def is_open(state: StudyState, record: CandidateRecord) -> bool:
    """Tell whether a candidate is neither rejected nor part of a lesion."""
    return not (record.is_rejected or record.lesion_number or state.lesion_at(record.candidate.point_lps))


def is_same_place(one: Candidate, other: Candidate) -> bool:
    return math.dist(one.point_lps, other.point_lps) < _SAME_CANDIDATE_MM


def with_candidates_outlined(study: Snapshot, sensitivity: float, progress: Progress) -> StudyState:
    """Return the state in which each open candidate down to a sensitivity is an unreviewed lesion."""
    state, candidates = study.state, listed(study.state, sensitivity)
    assert state.search is not None
    method, ranks, step = state.search.method, list(candidates), 2 * thread_count()
    places = KDTree(np.reshape([each.candidate.point_lps for each in candidates.values()], (-1, 3)))

    def is_repeat(lesion: LesionRecord, rank: int) -> bool:
        """Tell whether an outline has run into a likelier lesion of its size, which must not be listed twice."""
        own, reach_mm = (
            candidates[rank].candidate,
            lesion.result.measurements.longest_diameter_mm if lesion.result else 0,
        )
        near = (ranks[index] for index in places.query_ball_point(own.point_lps, reach_mm))
        better = (candidates[each].candidate for each in near if each < rank and not candidates[each].is_rejected)
        return any(2 * other.diameter_mm > own.diameter_mm and lesion.holds(other.point_lps) for other in better)

    for start in range(0, len(ranks), step):
        progress(start / len(ranks), "Outlining candidates")
        batch = {
            rank: candidates[rank].candidate for rank in ranks[start : start + step] if is_open(state, candidates[rank])
        }
        results = side_by_side(lambda found: outline_of(study, found, method), batch.values())
        for (rank, found), result in zip(batch.items(), results, strict=True):
            number, prompt = state.last_number + 1, Prompt(found.point_lps, method)
            lesion = LesionRecord(number, result, prompt, is_reviewed=False, is_automatic=True, score=found.score)
            if is_open(state, candidates[rank]) and not is_repeat(lesion, rank):
                state = put(state, lesion).with_decision(rank, lesion_number=number)
    return state


def outline_of(study: Snapshot, candidate: Candidate, method: str) -> NoduleResult | None:
    """Return None if no border is found. A paper's pipeline keeps the outline that its classes gave."""
    with suppress(InputError):
        if candidate.mask is None:
            return outlined(study, Prompt(candidate.point_lps, method))
        return replace(measure_outline(study.image, candidate.mask, use_network=False), method=method)
    return None


def _row(candidate: Candidate) -> Row:
    point = {f"point_lps_{axis}_mm": round(value, 2) for axis, value in zip("xyz", candidate.point_lps, strict=True)}
    return {"score": round(candidate.score, 4), **point}
