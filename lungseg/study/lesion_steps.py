"""The steps of a study that outline, correct and review lesions and the search's candidates."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from lungseg.ct.result import Points
from lungseg.errors import InputError, NoLesionError
from lungseg.guidelines import Assessment
from lungseg.guidelines.entries import SOLID
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid, Point, as_point
from lungseg.imaging.masks import connected_to
from lungseg.imaging.visit import is_uid
from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY
from lungseg.nodules.result import EDITED, NoduleResult
from lungseg.progress import Progress, span
from lungseg.study import review
from lungseg.study.base import StudyBase
from lungseg.study.contradictions import CANCER_ROLES
from lungseg.study.parts import FOLLOW_UP, LESIONS, SEARCH, VERDICTS
from lungseg.study.parts.lesions import measured, outlined, put
from lungseg.study.parts.search import listed, with_candidates_outlined
from lungseg.study.state import CandidateRecord, LesionRecord, Prompt


class LesionSteps(StudyBase):
    @property
    def lesions(self) -> tuple[LesionRecord, ...]:
        """Every lesion with its name, prompt and entries, in the order in which they were added."""
        self.refresh(LESIONS, FOLLOW_UP)
        return self.state.lesions

    @property
    def nodules(self) -> list[NoduleResult]:
        """The outlines and measurements of the lesions."""
        return [each.result for each in self.lesions if each.result]

    @property
    def assessment(self) -> Assessment:
        """The guidelines' verdicts on the lesions, with the entries."""
        self.refresh(VERDICTS)
        assert self.state.assessment is not None
        return self.state.assessment

    def lesion(self, number: int) -> LesionRecord:
        return self.state.lesion(number)

    def lesion_at(self, point_lps: Sequence[float]) -> LesionRecord | None:
        return self.state.lesion_at(as_point(point_lps))

    def add_nodule(
        self,
        point_lps: Sequence[float] | None = None,
        method: str = "auto",
        *,
        progress: Progress | None = None,
        **prompt: Any,
    ) -> NoduleResult:
        """Outline the lesion at a point and return it. ``prompt`` takes the further options of ``segment_nodule``.

        A point in a lesion that the study already has gives that lesion, and adds no second one. Further points
        or a diameter then redraw it.
        """
        point = None if point_lps is None else as_point(point_lps)
        lesion = self.add_lesion(Prompt(point, method, **prompt), progress=span(progress, 0.0, 0.5))
        self.locate_lesions(span(progress, 0.5))
        return (self.state.lesion_with(lesion.key) or lesion).outline

    def add_lesion(self, prompt: Prompt | None, *, progress: Progress | None = None) -> LesionRecord:
        """Do as ``add_nodule`` does, and return the whole record. It has a lobe only if the lobes are known.

        Without a prompt it has no outline, which ``set_outline`` can give it.
        """
        if prompt and prompt.point_lps and (known := self.lesion_at(prompt.point_lps)):
            if prompt.include or prompt.exclude or prompt.diameter:
                return self.redo_lesion(known.number, progress=progress, **vars(prompt))
            return self._put(known.accepted())
        result = self._outline(prompt, None, progress) if prompt else None
        if result and (known := self.lesion_at(result.measurements.centre_lps)):
            raise NoLesionError(
                f"The outline from here is that of {known.name}. If this is another lesion, click further from it."
            )
        return self._put(LesionRecord(self.state.last_number + 1, result, prompt))

    def add_outline(self, mask: sitk.Image, name: str = "", *, tracking_uid: str = "") -> LesionRecord:
        """Measure an outline of your own, on any grid, and add it as a lesion, with the DICOM UID that it may have."""
        is_free = is_uid(tracking_uid) and all(each.tracking_uid != tracking_uid for each in self.state.lesions)
        result, uid = measured(self.snapshot, mask), tracking_uid if is_free else ""
        return self._put(LesionRecord(self.state.last_number + 1, result, given_name=name, own_uid=uid))

    def set_outline(self, number: int, mask: sitk.Image) -> LesionRecord:
        """Give a lesion an outline of your own, which accepts it. Its prompt, name and entries stay."""
        return self._put(self._with_outline(self.lesion(number), mask))

    def redo_lesion(self, number: int, *, progress: Progress | None = None, **prompt: Any) -> LesionRecord:
        """Outline a lesion again, with these fields of its prompt changed. Its name and entries stay."""
        old = self.lesion(number)
        new = replace(_prompt_of(old), **prompt)
        result = self._outline(new, old.facts.texture, progress)
        return self._put(replace(old.accepted(), result=result, prompt=new, is_automatic=False))

    def steer_lesion(
        self, number: int, include: Points = (), exclude: Points = (), *, progress: Progress | None = None
    ) -> LesionRecord:
        """Give a lesion these include and exclude points, in LPS millimetres, in place of those that it has.

        An outline that was painted or merged is kept, and changes only around the new points.
        """
        if not ((old := self.lesion(number)).result and old.outline.method == EDITED):
            return self.redo_lesion(number, include=include, exclude=exclude, progress=progress)
        start, before = _prompt_of(old), old.outline.mask
        new = replace(start, include=tuple(map(as_point, include)), exclude=tuple(map(as_point, exclude)))
        added = [point for point in (*new.include, *new.exclude) if point not in (*start.include, *start.exclude)]
        with suppress(NoLesionError):  # Only the masks are used, and a given type spares the work of telling it.
            before = outlined(self.snapshot, start, SOLID).mask
        redrawn = outlined(self.snapshot, new, SOLID, progress=progress).mask
        mask = _patched(Grid.of(self.image), old.outline.mask, before, redrawn, added)
        return self._put(replace(self._with_outline(old, mask), prompt=new))

    def merge_lesions(self, number: int, other: int) -> LesionRecord:
        """Add the outline of lesion ``other`` to that of ``number``, which keeps its name and entries.

        The whole gets those points of both that agree with it.
        """
        kept, gone, grid = self.lesion(number), self.lesion(other), Grid.of(self.image)
        if kept is gone or not (kept.result and gone.result):
            raise InputError("Merging needs two different lesions that both have an outline.")
        union = BoxMask.union([BoxMask.of(each.outline.mask, grid) for each in (kept, gone)])
        whole, first, second = self._with_outline(kept, union.to_image(grid)), _prompt_of(kept), _prompt_of(gone)
        prompt = replace(
            first,
            include=tuple(filter(whole.holds, (*first.include, *filter(None, [second.point_lps]), *second.include))),
            exclude=tuple(point for point in (*first.exclude, *second.exclude) if not whole.holds(point)),
            diameter=None if first.point_lps else first.diameter,
        )
        self.state = review.without(put(self.state, replace(whole, prompt=prompt)), gone, whole)
        return self.lesion(number)

    def accept_lesion(self, number: int) -> LesionRecord:
        """Count an outlined candidate as reviewed."""
        return self._put(self.lesion(number).accepted())

    def remove_lesion(self, number: int) -> None:
        """Remove a lesion with its entries. The candidates that led to it count as rejected."""
        self.state = review.rejected(self.state, self.lesion(number))

    def decide_on_unreviewed(self, is_accepted: bool) -> None:
        """Accept or reject every lesion that nobody has reviewed, at this visit or the earlier one."""
        for lesion in (each for each in self.lesions if not each.is_reviewed):
            (self.accept_lesion if is_accepted else self.remove_lesion)(lesion.number)
        if not is_accepted:
            self.state = review.without_unreviewed_past(self.state)

    def enter_facts(self, number: int, **entries: Any) -> LesionRecord:
        """Set fields of a lesion's ``NoduleFacts``; None takes one back. ``same_cancer_as`` is a lesion's number.

        Entering a candidate as a cancer or as a RECIST target accepts it.
        """
        if isinstance(entries.get("same_cancer_as"), int):
            entries["same_cancer_as"] = self.lesion(entries["same_cancer_as"]).key
        old = self.lesion(number)
        facts, result = replace(old.facts, **entries), old.result
        if result is not None and facts.texture != old.facts.texture:
            result = replace(result, measurements=measured(self.snapshot, result.mask, facts.texture).measurements)
        is_tumour = facts.role in CANCER_ROLES or facts.has_n_or_m or facts.recist_target
        return self._put(replace(old.accepted() if is_tumour else old, facts=facts, result=result))

    # The search

    def find_candidates(self, progress: Progress | None = None, method: str = "auto") -> dict[int, CandidateRecord]:
        """Search the current lungs and return ``candidates()``. Decisions on those of an earlier search carry over.

        A paper's ``method`` that finds no lungs in the study takes its own, by a threshold.
        """
        start = 0.0 if self.state.lungs or method != "auto" else 0.35
        if start:
            self.ensure_lungs(span(progress, 0.0, start))
        self.state = SEARCH.searched(self.snapshot, method, span(progress, start))
        self.refresh(FOLLOW_UP, progress=span(progress, 1.0))
        return self.candidates()

    def candidates(self, sensitivity: float = DEFAULT_SENSITIVITY) -> dict[int, CandidateRecord]:
        """Return the candidates by rank, down to a sensitivity from 0 to 1. Outlined ones are always listed."""
        return listed(self.state, sensitivity)

    def preview_candidate(self, rank: int, method: str = "auto") -> NoduleResult:
        """Return the outline that accepting a candidate would give it, and change nothing."""
        return self._outline(Prompt(self._candidate(rank).candidate.point_lps, method), None, None)

    def accept_candidate(self, rank: int, method: str = "auto", progress: Progress | None = None) -> LesionRecord:
        """Outline a candidate, unless that was done, and count it as a reviewed lesion."""
        chosen, last = self._candidate(rank), self.state.last_number
        lesion = next((e for e in self.state.lesions if e.number == chosen.lesion_number and e.result), None)
        lesion = lesion or self.add_lesion(Prompt(chosen.candidate.point_lps, method), progress=progress)
        for each in self.state.lesions:  # An earlier outline of it that found no border goes.
            if each.number == chosen.lesion_number and each.key != lesion.key and not each.is_reviewed:
                self.state = review.without(self.state, each)
        self.state = self.state.with_decision(
            rank, is_rejected=False, is_rejection_inherited=False, lesion_number=lesion.number
        )
        is_automatic, score = lesion.is_automatic or lesion.serial > last, lesion.score or chosen.candidate.score
        return self._put(replace(lesion.accepted(), is_automatic=is_automatic, score=score))

    def reject_candidate(self, rank: int) -> None:
        """Mark a candidate as false, and drop its outline if nobody has accepted that."""
        number = self._candidate(rank).lesion_number
        self.state = self.state.with_decision(rank, is_rejected=True, is_rejection_inherited=False)
        if number and not self.lesion(number).is_reviewed:
            self.remove_lesion(number)

    def outline_candidates(
        self, sensitivity: float = DEFAULT_SENSITIVITY, progress: Progress | None = None, method: str = "auto"
    ) -> None:
        """Outline each open candidate that lies in no lesion yet, as an unreviewed one. Search first if need be."""
        search = self.state.search
        if start := 0.7 * (search is None or search.method != method or SEARCH.is_stale(self.state)):
            self.find_candidates(span(progress, 0.0, start), method)
        self.state = with_candidates_outlined(self.snapshot, sensitivity, span(progress, start))

    def _outline(self, prompt: Prompt, nodule_type: str | None, progress: Progress | None) -> NoduleResult:
        """Outline a lesion. If that takes the lungs, the study keeps them."""
        return outlined(self.snapshot, prompt, nodule_type, self._lungs_if_any, progress)

    def _with_outline(self, lesion: LesionRecord, mask: sitk.Image) -> LesionRecord:
        return replace(
            lesion.accepted(), result=measured(self.snapshot, mask, lesion.facts.texture), is_automatic=False
        )

    def _candidate(self, rank: int) -> CandidateRecord:
        if rank not in self.state.candidates:
            raise InputError(f"There is no candidate of rank {rank}.")
        return self.state.candidates[rank]

    def _put(self, lesion: LesionRecord) -> LesionRecord:
        self.state = put(self.state, lesion)
        return self.lesion(lesion.number)


def _prompt_of(lesion: LesionRecord) -> Prompt:
    """Return a lesion's prompt or, for an outline that the user drew, a click at its centre."""
    return lesion.prompt or Prompt(lesion.measurements.centre_lps if lesion.result else None)


def _patched(
    grid: Grid, outline: sitk.Image, before: sitk.Image, redrawn: sitk.Image, points: list[Point]
) -> sitk.Image:
    """Return an outline that follows ``redrawn`` only in those pieces of their difference that hold a point.

    Where the outline differs from ``before``, which was drawn without the points, the user has painted or erased.
    Those parts are pieces of their own, so that a point elsewhere does not undo them.
    """
    mine, earlier, theirs = BoxMask.on_one_box([BoxMask.of(each, grid) for each in (outline, before, redrawn)])
    part, seeds = grid.cropped(mine.box), np.zeros_like(mine.voxels)
    for index in np.rint(part.to_indices(np.reshape(points, (-1, 3)))).astype(int):
        if (index >= 0).all() and (index < seeds.shape).all():
            seeds[tuple(index)] = True
    is_edited, changed = mine.voxels != earlier.voxels, np.zeros_like(seeds)
    for difference in (theirs.voxels & ~mine.voxels, mine.voxels & ~theirs.voxels):
        changed |= connected_to(difference & is_edited, seeds) | connected_to(difference & ~is_edited, seeds)
    return part.to_image(mine.voxels ^ changed)
