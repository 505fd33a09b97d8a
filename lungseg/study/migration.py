"""Reading the state that release 0.2.0 stored, in study files of version 1 and in scenes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lungseg.study.history import EarlierVisit
from lungseg.study.parts import ORGANS, PARTS
from lungseg.study.parts.density import DENSITY
from lungseg.study.records import from_json
from lungseg.study.state import Edit, StudyState
from lungseg.terminology import SEGMENTS


def state_of_version_1(stored: dict[str, Any], arrays: Mapping[str, np.ndarray] | None = None) -> StudyState:
    """It noted no bases, named edits only in warnings, and cut unreviewed candidates out of the density."""
    state = from_json(StudyState, {name: value for name, value in stored.items() if name != "density_lesions"}, arrays)
    scores = {each.lesion_number: each.candidate.score for each in reversed(state.candidates.values())}
    state = replace(state, lesions=tuple(replace(each, score=scores.get(each.number)) for each in state.lesions))
    if pasts := [*filter(None, (each.history for each in state.lesions)), *state.lost]:
        state = replace(state, earlier_visit=EarlierVisit(pasts[0].visits[-1].days_before, hands_down_numbers=False))
    for part, result in ((each, each.result(state)) for each in ORGANS if each.result(state)):
        said = {f"{SEGMENTS[key].name} was edited by hand.": key for key in part.labels}
        edits = {said[each]: Edit() for each in result.warnings if each in said}
        result = replace(result, warnings=tuple(each for each in result.warnings if each not in said))
        state = replace(state, edits={**state.edits, **edits}, **{part.name: result})
    for held in (each for each in PARTS if each.result(state) and (state.lungs or each.name != "search")):
        state = held.noted(state)
    accepted = [each.measurements for each in state.accepted]
    is_current = stored.get("density_lesions", []) == [[*each.centre_lps, each.volume_mm3] for each in accepted]
    return state if is_current or state.density is None else DENSITY.dropped(state)
