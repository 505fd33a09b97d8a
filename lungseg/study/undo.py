"""Taking back one change of a study while keeping the changes that followed it."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from lungseg.guidelines import NoduleFacts, Patient
from lungseg.imaging.grid import Grid, as_point
from lungseg.nodules.result import NoduleResult
from lungseg.study.parts import ORGANS
from lungseg.study.parts.lesions import LESIONS, measured
from lungseg.study.parts.search import is_same_place
from lungseg.study.records import with_points_moved
from lungseg.study.state import CandidateRecord, LesionRecord, Reading, SearchRecord, Snapshot, StudyState

_BY_FIELD = (StudyState, LesionRecord, NoduleFacts, Patient, Reading, SearchRecord, CandidateRecord)


def for_undo(state: StudyState) -> StudyState:
    """Return a state without what is derived, so that a step of Undo keeps neither a scan nor a fit alive."""
    given = {each.name: getattr(state, each.name) for each in fields(state) if not each.metadata.get("derived")}
    return replace(StudyState(**given), lungs=state.lungs and replace(state.lungs, corrector=None))


def undone(study: Snapshot, before: StudyState, after: StudyState) -> StudyState:
    """Return the study's state, in which whatever differs between ``before`` and ``after`` is as it was before."""
    now: StudyState = study.state
    state = _reverted(now, before, after)
    for part in ORGANS:
        if (result := part.result(state)) not in (None, part.result(now)):
            state = part.with_result(study.with_state(state), result)
    taken = {each.number for each in now.lesions}
    for lesion in state.lesions:
        if lesion.result and lesion.facts.texture not in (None, lesion.result.measurements.nodule_type):
            sizes = measured(study, lesion.result.mask, lesion.facts.texture).measurements
            lesion = replace(lesion, result=replace(lesion.result, measurements=sizes))
        if now.lesion_with(lesion.key) is None:
            number = state.last_number + 1 if lesion.number in taken else lesion.number
            lesion = replace(lesion, number=number)
            state = replace(state, lost=tuple(each for each in state.lost if each.number != number))
        state = state.with_lesion(lesion)
    return replace(state, bases={**state.bases, LESIONS.name: ""})


def following_scan(study: Snapshot, old: Grid, before: StudyState, after: StudyState) -> tuple[StudyState, StudyState]:
    """Return both states with whatever differs between them moved as the scan's voxels have moved from ``old``."""
    grid = Grid.of(study.image)
    names = (each.name for each in fields(before))
    same = {name: getattr(before, name) for name in names if _is_same(getattr(before, name), getattr(after, name))}
    before, after = (
        replace(with_points_moved(each, lambda at: as_point(grid.to_lps(old.to_indices(at)))), **same)
        for each in (before, after)
    )

    def placed(mask: sitk.Image) -> sitk.Image:
        origin, *next_voxels = grid.to_lps(old.to_indices(Grid.of(mask).to_lps(np.eye(4, 3, -1))))
        spacing_mm = np.linalg.norm(steps := next_voxels - origin, axis=1)
        return Grid(mask.GetSize()[::-1], origin, spacing_mm, steps / spacing_mm[:, None]).place(sitk.Image(mask))

    # A lesion that comes back is measured again, since a turn of the scan changes the sizes in an axial plane.
    for lesion in before.lesions:
        if lesion.result and not any(_is_same(lesion.result, each) for each in after.outlines.values()):
            new = measured(study, placed(lesion.result.mask), lesion.facts.texture)
            result = replace(lesion.result, mask=new.mask, measurements=new.measurements)
            before = before.with_lesion(replace(lesion, result=result))
    if "lymph_nodes" not in same:
        nodes = (replace(e, result=replace(e.result, mask=placed(e.result.mask))) for e in before.lymph_nodes)
        before = replace(before, lymph_nodes=tuple(nodes))
    if "lungs" not in same and before.lungs:
        before = replace(before, lungs=replace(before.lungs, grid=grid, surface=None))
    return before, after


def _reverted(now: Any, before: Any, after: Any) -> Any:
    if _is_same(before, after):
        return now
    if not all(isinstance(each, _BY_FIELD) for each in (now, before, after)):
        return before
    values = {}
    for name in (each.name for each in fields(now) if not each.metadata.get("derived")):
        revert: Any = {"lesions": _lesions, "candidates": _candidates, "dismissed": _members}.get(name, _reverted)
        values[name] = revert(*(getattr(each, name) for each in (now, before, after)))
    return replace(now, **values)


def _is_same(before: Any, after: Any) -> bool:
    """A lesion that has only been given its lobe, and lungs that have only lost their fit, have not been changed."""
    if isinstance(before, NoduleResult) and isinstance(after, NoduleResult):
        return before.mask is after.mask and before.measurements.nodule_type == after.measurements.nodule_type
    if hasattr(before, "masks") and hasattr(after, "masks"):
        return before.masks is after.masks
    return bool(before == after)


def _lesions(*versions: tuple[LesionRecord, ...]) -> tuple[LesionRecord, ...]:
    now, before, after = ({each.serial: each for each in lesions} for lesions in versions)
    kept = (
        _reverted(now.get(n), before.get(n), after.get(n)) for n in sorted(now | before) if n in now or n not in after
    )
    return tuple(filter(None, kept))


def _candidates(
    now: tuple[CandidateRecord, ...], *versions: tuple[CandidateRecord, ...]
) -> tuple[CandidateRecord, ...]:
    """Candidates are known by their places, since the search may have been repeated."""
    records = []
    for record in now:
        same = [next((e for e in each if is_same_place(e.candidate, record.candidate)), None) for each in versions]
        records.append(_reverted(record, *same) if all(same) else record)
    return tuple(records)


def _members(now: tuple, before: tuple, after: tuple) -> tuple:
    return tuple(each for each in now if each in before or each not in after)
