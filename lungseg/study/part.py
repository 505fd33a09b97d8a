"""A part of a study: one kind of result, with what it rests on, how it is computed and what it says.

A part is stale when the hash of what it rests on differs from the one that was noted when it was computed. That holds
however the state came about: by a step, from a file, from the scene or by Undo.
"""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import SimpleITK as sitk

from lungseg.ct.result import LungResult
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.notices import OPERATOR, Notice
from lungseg.progress import Progress, span
from lungseg.study.contribution import AlgorithmType, Contribution, Segment, rounded_row
from lungseg.study.state import Edit, Snapshot, StudyState
from lungseg.terminology import SEGMENTS


class Part:
    """A subclass states what it needs, and overrides ``given``, ``digest``, ``compute`` and ``describe``."""

    name: ClassVar[str]
    """Unless the part overrides ``settled``, this is the field of ``StudyState`` that holds its result."""
    needs: ClassVar[tuple["Part", ...]] = ()
    """A change of one of these makes it stale."""
    requires: ClassVar[tuple["Part", ...]] = ()
    """These are computed before it if the study lacks them."""
    is_repeated_unasked: ClassVar[bool] = True
    """Whether it is computed again as soon as somebody reads it stale."""

    def given(self, state: StudyState) -> object:
        """Return what the user gave this part, as a value whose ``repr`` tells it from any other."""
        return ()

    def digest(self, state: StudyState) -> object:
        """Return a value whose ``repr`` changes whenever the result does, for the parts that need this one."""
        return ()

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        """Return the state with the result. What the part needs is up to date."""
        return study.state

    def describe(self, state: StudyState, result: Any) -> Contribution:
        """Return the result's segments, measurements, warnings and sentences. This computes nothing anew."""
        return Contribution()

    def contribution(self, study: Snapshot) -> Contribution:
        result = self.result(study.state)
        return Contribution() if result is None else self.describe(study.state, result)

    def result(self, state: StudyState) -> Any:
        return getattr(state, self.name)

    def settled(self, state: StudyState) -> StudyState:
        """Return a state that has just been changed, without a result that no longer holds."""
        is_held = self.result(state) is not None or self.name in state.problems
        return self.dropped(state) if is_held and self.is_stale(state) else state

    def basis(self, state: StudyState) -> str:
        rests_on = self.given(state), [each.digest(state) for each in self.needs]
        return hashlib.sha256(repr(rests_on).encode()).hexdigest()[:16]

    def is_stale(self, state: StudyState) -> bool:
        """Tell whether the part has been asked for, and what it rests on has changed since."""
        return self.name in state.bases and state.bases[self.name] != self.basis(state)

    def is_current(self, state: StudyState) -> bool:
        return self.result(state) is not None and not self.is_stale(state)

    def noted(self, state: StudyState) -> StudyState:
        """Return the state in which the result that it holds counts as up to date."""
        return replace(state, bases={**state.bases, self.name: self.basis(state)})

    def dropped(self, state: StudyState) -> StudyState:
        """Return the state without the result, which is computed again when it is next read."""
        without: dict[str, Any] = {self.name: None, "problems": without_keys(state.problems, [self.name])}
        return replace(state, bases={**state.bases, self.name: ""}, **without)

    def computed(self, study: Snapshot, progress: Progress | None = None) -> StudyState:
        """Return the state with the result computed anew, after whatever it needs that was stale."""
        study = self._with_needs(study, progress)
        missing = [each for each in self.requires if not each.is_current(study.state)]
        share = 1 / (len(missing) + 1)
        for done, each in enumerate(missing):
            study = study.with_state(each.computed(study, span(progress, done * share, (done + 1) * share)))
        state = self.compute(study, span(progress, len(missing) * share))
        return self.noted(replace(state, problems=without_keys(state.problems, [self.name])))

    def ensured(self, study: Snapshot, progress: Progress | None = None) -> StudyState:
        return study.state if self.is_current(study.state) else self.computed(study, progress)

    def attempted(self, study: Snapshot, progress: Progress | None = None) -> StudyState:
        """Do as ``computed`` does, but note why the scan can have no such result, in place of raising that."""
        try:
            return self.computed(study, progress)
        except InputError as error:
            return self.failed(study.state, error)

    def failed(self, state: StudyState, error: InputError) -> StudyState:
        """Return the state that tells why there is no result, until something that it rests on changes."""
        problem = Notice(str(error), error.code or f"no-{self.name}")
        return self.noted(replace(state, problems={**state.problems, self.name: problem}))

    def refreshed(self, study: Snapshot, progress: Progress | None = None) -> StudyState:
        """Return the state in which this part and what it needs are up to date, as far as they were asked for."""
        study = self._with_needs(study, progress)
        is_due = self.is_repeated_unasked and self.is_stale(study.state)
        return self.attempted(study, progress) if is_due else study.state

    def _with_needs(self, study: Snapshot, progress: Progress | None) -> Snapshot:
        for each in self.needs:
            study = study.with_state(each.refreshed(study, span(progress, 0.0, 0.0)))
        return study


class OrganPart(Part):
    """A part whose result is a ``MaskResult`` with ``warnings``. A subclass overrides ``find``.

    The user can paint its segments, and the scene shows it as a segmentation of its own.
    """

    result_type: ClassVar[Any]
    labels: ClassVar[Mapping[str, int]]
    """The keys of the masks that are segments, each with its value in a label map, or 0 if it is left out there."""

    def find(self, study: Snapshot, lungs: LungResult, progress: Progress) -> Any:
        raise NotImplementedError

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        """Lungs that the user has deleted do not come back just because an organ beside them is read."""
        lungs = study.state.lungs
        return self.with_result(study, self.find(study, lungs, progress)) if lungs else study.state

    def describe(self, state: StudyState, result: Any) -> Contribution:
        volumes_ml = rounded_row(result.volumes_ml)
        return Contribution(
            segments=self.segments(state),
            last_label=max(self.labels.values()),
            rows={SEGMENTS[key].name: {"volume_ml": volumes_ml[key]} for key in self.labels if key in result.masks},
            summary={f"{key}_ml": ml for key, ml in volumes_ml.items()},
            warnings=[*result.warnings, *self.edit_warnings(state)],
        )

    def digest(self, state: StudyState) -> object:
        result = self.result(state)
        return result and sorted((key, mask.digest) for key, mask in result.masks.items())

    def origin(self, state: StudyState, key: str) -> AlgorithmType:
        return "semiautomatic" if key in state.edits else "automatic"

    def segments(self, state: StudyState) -> list[Segment]:
        boxes = self.result(state).boxes
        return [
            Segment(key, boxes[key], label=label, algorithm_type=self.origin(state, key))
            for key, label in self.labels.items()
            if key in boxes
        ]

    def edits(self, state: StudyState) -> dict[str, Edit]:
        return {key: state.edits[key] for key in self.labels if key in state.edits}

    def edit_warnings(self, state: StudyState) -> list[str]:
        return [Notice(f"{SEGMENTS[key].name} was edited by hand.", "edited", OPERATOR) for key in self.edits(state)]

    def with_result(self, study: Snapshot, result: Any) -> StudyState:
        """Return the state with this result, to which the user's edits have been applied."""
        if result is not None and (edits := self.edits(study.state)):
            result = self.edited(study, result, edits)
        return replace(study.state, **{self.name: result})

    def adopted(self, study: Snapshot, result: Any, edits: Mapping[str, Edit]) -> StudyState:
        """Return the state with a result from outside, or with None, and with these edits in place of its own."""
        state = replace(study.state, edits={**without_keys(study.state.edits, self.labels), **edits})
        return self.with_result(study.with_state(state), result)

    def painted(self, study: Snapshot, key: str, mask: sitk.Image) -> StudyState:
        """Return the state in which the segment of that key has the voxels of ``mask``."""
        result, before = self.result(study.state), study.state.edits.get(key, Edit())
        old, new = result.masks.get(key), BoxMask.of(mask, result.grid)
        gained, lost = difference(new, old), difference(old, new)
        edit = Edit(with_edit(before.painted, Edit(gained, lost)), with_edit(before.erased, Edit(lost, gained)))
        return self.adopted(study, result, self.edits(study.state) | {key: edit}) if gained or lost else study.state

    def taken(self, state: StudyState, other: StudyState) -> StudyState:
        """Return the state with the result, edits, basis and problem that another state has."""
        taken = {self.name: self.result(other)}
        for name, keys in (("edits", self.labels), ("bases", [self.name]), ("problems", [self.name])):
            theirs = {key: each for key, each in getattr(other, name).items() if key in keys}
            taken[name] = without_keys(getattr(state, name), keys) | theirs
        return replace(state, **taken)

    def edited(self, study: Snapshot, result: Any, edits: Mapping[str, Edit]) -> Any:
        """Return a result with these edits. Applying them twice must change nothing more."""
        masks = dict(result.masks)
        for key, edit in edits.items():
            if (mask := with_edit(masks.pop(key, None), edit)) is not None:
                masks[key] = mask
        return replace(result, masks=masks)


def with_edit(mask: BoxMask | None, edit: Edit) -> BoxMask | None:
    """Return a mask with the painted voxels and without the erased ones, or None if it is empty then."""
    if not edit.is_known:
        return mask
    parts = [each for each in (mask, edit.painted) if each is not None]
    return difference(BoxMask.union(parts), edit.erased) if parts else None


def difference(mask: BoxMask | None, other: BoxMask | None) -> BoxMask | None:
    """Return the voxels of a mask that another lacks, or None if there are none."""
    if mask is None:
        return None
    rest = BoxMask.union([mask])
    if other is not None:
        rest.remove(other)
    return rest.tight() if rest.voxels.any() else None


def without_keys(mapping: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}
