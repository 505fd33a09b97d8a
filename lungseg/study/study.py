"""``Study``: the steps from a CT to its lungs and lesions, each computed once and kept."""

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from lungseg.ct.density.result import DensityResult
from lungseg.ct.density.thresholds import DensityThresholds
from lungseg.ct.from_labels import LungsChoice, as_lungs
from lungseg.ct.lobes.prompt import FissurePoints, LobePrompt
from lungseg.ct.lobes.result import LobeResult
from lungseg.ct.lobes.segment import segment_lobes
from lungseg.ct.model import ModelChoice, chosen_model
from lungseg.ct.result import FITTED_METHODS, LungResult, Points
from lungseg.ct.segment import segment_lungs
from lungseg.ct.settings import LungSettings
from lungseg.errors import InputError, NoLesionError
from lungseg.imaging.grid import Grid, as_point
from lungseg.imaging.hounsfield import check_ct
from lungseg.imaging.visit import header_of
from lungseg.nodules.detection.detect import detect_nodules
from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY, score_cutoff
from lungseg.nodules.measure import measure_nodule, with_side
from lungseg.nodules.result import EDITED, NoduleResult
from lungseg.nodules.segment import segment_nodule
from lungseg.progress import Progress, span
from lungseg.study import whole
from lungseg.study.archive import read_study, write_study
from lungseg.study.lobes import located, with_density, with_lobes
from lungseg.study.own_segments import OwnSegment
from lungseg.study.state import CandidateRecord, LesionRecord, Prompt, SearchRecord, StudyState
from lungseg.study.steering import merged, patched, prompt_of

_SAME_CANDIDATE_MM = 3.0


class Study:
    """One CT, and whatever has been found in it or entered about it.

    Every step uses the current lungs, whether computed, corrected or imported. A step that fails or is cancelled
    changes no lesion. Lesions are named by their ``number``, and candidates by their rank from 1.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units. It is not copied, so leave it unchanged while the study is in use.
    """

    def __init__(self, image: sitk.Image) -> None:
        check_ct(image)
        self.image, self.state = image, StudyState()
        self.header = header_of(image)
        """For ``compare``: the DICOM date and hashes of the identity. It is never saved."""

    @classmethod
    def open(cls, path: str | os.PathLike[str], image: sitk.Image) -> "Study":
        """Return the study that ``save`` wrote. ``image`` must be its CT, in any format and axis order."""
        study = cls(image)
        study.state = read_study(Path(path), image)
        return study

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ``*.study.zip`` file, which holds neither the scan's voxels nor the patient's identity."""
        write_study(self.state, self.image, Path(path))

    def complete(
        self, sensitivity: float = DEFAULT_SENSITIVITY, *, search: bool = True, progress: Progress | None = None
    ) -> tuple[str, ...]:
        """Compute the lungs, lesions, lobes and density that the study lacks, and return why any lobes are left out.

        Candidates down to ``sensitivity`` are outlined as unreviewed lesions, unless ``search`` is False.
        """
        return whole.complete(self, sensitivity, search, progress)

    # Lungs

    @property
    def lungs(self) -> LungResult:
        """The current lungs, segmented now if there are none. Assign a result, ``read_labels``' or a label image."""
        return self.ensure_lungs()

    @lungs.setter
    def lungs(self, given: LungsChoice) -> None:
        lungs = as_lungs(self.image, given)
        lesions = [replace(each, result=each.result and with_side(each.result, lungs)) for each in self.lesions]
        had_lobes = self.state.lobes is not None
        self.state = with_lobes(replace(self.state, lungs=lungs, lesions=tuple(lesions)), None)
        if had_lobes:
            self.locate_lesions()

    def ensure_lungs(self, progress: Progress | None = None) -> LungResult:
        """Return the current lungs, after segmenting them if there are none."""
        return self.state.lungs or self.segment_lungs(progress=progress)

    def segment_lungs(
        self, model: ModelChoice = None, *, settings: LungSettings | None = None, progress: Progress | None = None
    ) -> LungResult:
        """Segment the lungs anew, as ``lungseg.segment_lungs`` does, and make them the current ones."""
        self.lungs = segment_lungs(self.image, model, settings=settings, progress=progress)
        return self.lungs

    def correct_lungs(
        self,
        lung_points: Points = (),
        not_lung_points: Points = (),
        dropped: Sequence[int] = (),
        *,
        model: ModelChoice = None,
    ) -> LungResult:
        """Make the lungs honour all these LPS points, without the pieces numbered in ``dropped``.

        A reopened study needs ``model`` again, if it was your own.
        """
        lungs = self.lungs
        if lungs.corrector is None and lungs.method in FITTED_METHODS:
            if (model := chosen_model(model)).name != lungs.model_name:
                raise InputError(f"These lungs were fitted with the model '{lungs.model_name}'. Give it as 'model'.")
            lungs = segment_lungs(self.image, model, settings=lungs.settings)
        self.lungs = lungs.corrected(lung_points, not_lung_points, dropped)
        return self.lungs

    # Lobes and density

    @property
    def lobes(self) -> LobeResult:
        """The lobes of the current lungs, found now if there are none."""
        return self.ensure_lobes()

    def ensure_lobes(self, progress: Progress | None = None) -> LobeResult:
        """Return the lobes, after finding them if there are none."""
        return self.state.lobes or self.segment_lobes(progress=progress)

    def segment_lobes(
        self,
        points: FissurePoints | None = None,
        missing: Iterable[str] | None = None,
        *,
        progress: Progress | None = None,
    ) -> LobeResult:
        """Find the lobes anew, as ``lungseg.segment_lobes`` does. None keeps the points or missing lobes of before."""
        old, start = self.state.lobe_prompt, 0.0 if self.state.lungs else 0.5
        prompt = LobePrompt.of(old.points if points is None else points, old.missing if missing is None else missing)
        lungs = self.ensure_lungs(span(progress, 0.0, start))
        lobes = segment_lobes(self.image, lungs, **vars(prompt), progress=span(progress, start))
        self.state = with_lobes(replace(self.state, lobe_prompt=prompt), lobes)
        return lobes

    def locate_lesions(self, progress: Progress | None = None) -> None:
        """Find the lobes if a lesion lacks its own. In a crop or a small animal the lesions stay without."""
        if any(each.measurements.lobe is None and each.measurements.human_sized for each in self.nodules):
            with suppress(InputError):
                self.ensure_lobes(progress)

    @property
    def density(self) -> DensityResult:
        """The density of the lungs and of any lobes found so far, without the lesions."""
        return self.measure_density()

    def measure_density(
        self, thresholds: DensityThresholds | None = None, *, keep_masses: bool | None = None
    ) -> DensityResult:
        """Return ``density`` with these choices, which the study keeps. None keeps those of before."""
        self.ensure_lungs()
        keep_masses = self.state.keep_masses if keep_masses is None else keep_masses
        if (thresholds or self.state.thresholds, keep_masses) != (self.state.thresholds, self.state.keep_masses):
            self.state = replace(self.state, thresholds=thresholds or self.state.thresholds, keep_masses=keep_masses)
        self.state = with_density(self.state, self.image)
        assert self.state.density is not None
        return self.state.density

    # Lesions

    @property
    def lesions(self) -> tuple[LesionRecord, ...]:
        """Every lesion with its name, prompt and entries, in the order in which they were added."""
        return self.state.lesions

    @property
    def nodules(self) -> list[NoduleResult]:
        """The outlines and measurements of the lesions."""
        return [each.result for each in self.lesions if each.result]

    def lesion(self, number: int) -> LesionRecord:
        for each in self.lesions:
            if each.number == number:
                return each
        raise InputError(f"This study has no lesion {number}.")

    def lesion_at(self, point_lps: Sequence[float]) -> LesionRecord | None:
        point = as_point(point_lps)
        return next((each for each in self.lesions if each.holds(point)), None)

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
        result = self.lesion(lesion.number).result
        assert result is not None
        return result

    def add_lesion(self, prompt: Prompt, *, progress: Progress | None = None) -> LesionRecord:
        """Do as ``add_nodule`` does, and return the whole record. It has a lobe only if the lobes are known."""
        if prompt.point_lps and (known := self.lesion_at(prompt.point_lps)):
            if prompt.include or prompt.exclude or prompt.diameter:
                return self.redo_lesion(known.number, progress=progress, **vars(prompt))
            return self._put(replace(known, is_reviewed=True))
        result = self._outline(prompt, None, progress)
        if known := self.lesion_at(result.measurements.centre_lps):
            raise NoLesionError(
                f"The outline from here is that of {known.name}. If this is another lesion, click further from it."
            )
        return self._put(LesionRecord(self.state.last_number + 1, result, prompt))

    def add_outline(self, mask: sitk.Image, name: str = "") -> LesionRecord:
        """Measure an outline of your own, on any grid, and add it as a lesion."""
        result = measure_nodule(self.image, mask, lungs=self.state.lungs)
        return self._put(LesionRecord(self.state.last_number + 1, result, given_name=name))

    def redo_lesion(self, number: int, *, progress: Progress | None = None, **prompt: Any) -> LesionRecord:
        """Outline a lesion again, with these fields of its prompt changed. Its name and entries stay."""
        old = self.lesion(number)
        start = prompt_of(old)
        new = replace(start, **prompt) if start else Prompt(**prompt)
        result = self._outline(new, old.facts.texture, progress)
        return self._put(replace(old, result=result, prompt=new, is_reviewed=True, is_automatic=False))

    def accept_lesion(self, number: int) -> LesionRecord:
        """Count an outlined candidate as reviewed."""
        return self._put(replace(self.lesion(number), is_reviewed=True))

    def steer_lesion(
        self, number: int, include: Points = (), exclude: Points = (), *, progress: Progress | None = None
    ) -> LesionRecord:
        """Give a lesion these include and exclude points, in LPS millimetres, in place of those that it has.

        An outline that was painted or merged is kept, and changes only around the new points.
        """
        old, start = self.lesion(number), prompt_of(self.lesion(number)) or Prompt()
        if old.result is None or old.result.method != EDITED:
            return self.redo_lesion(number, include=include, exclude=exclude, progress=progress)
        new = replace(start, include=tuple(map(as_point, include)), exclude=tuple(map(as_point, exclude)))
        added = [point for point in (*new.include, *new.exclude) if point not in (*start.include, *start.exclude)]
        mask = patched(Grid.of(self.image), old.result.mask, self._outline(new, None, progress).mask, added)
        return self._put(replace(self._with_outline(old, mask), prompt=new))

    def merge_lesions(self, number: int, other: int) -> LesionRecord:
        """Add the outline of lesion ``other`` to that of ``number``, which keeps its name and entries."""
        kept, gone = self.lesion(number), self.lesion(other)
        if kept is gone or not (kept.result and gone.result):
            raise InputError("Merging needs two different lesions that both have an outline.")
        mask, prompt = merged(Grid.of(self.image), kept, gone)
        whole = replace(self._with_outline(kept, mask), prompt=prompt)
        for rank, each in self.candidates(1.0).items():
            if each.lesion_number == other:
                self._decide(rank, lesion_number=number)
        self.state = replace(self.state, lesions=tuple(each for each in self.lesions if each is not gone))
        self._put(whole)
        for lesion in self.lesions:
            if lesion.facts.same_cancer_as == gone.key:
                self.enter_facts(lesion.number, same_cancer_as=None if lesion is whole else number)
        return self.lesion(number)

    def remove_lesion(self, number: int) -> None:
        """Remove a lesion with its entries. The candidates that led to it count as rejected."""
        lesion = self.lesion(number)
        for rank, each in self.candidates(1.0).items():
            if each.lesion_number == number or lesion.holds(each.candidate.point_lps):
                self._decide(rank, is_rejected=True, lesion_number=None)
        self.state = replace(self.state, lesions=tuple(each for each in self.lesions if each is not lesion))

    def enter_facts(self, number: int, **entries: Any) -> LesionRecord:
        """Set fields of a lesion's ``NoduleFacts``; None takes one back. ``same_cancer_as`` is a lesion's number."""
        if isinstance(entries.get("same_cancer_as"), int):
            entries["same_cancer_as"] = self.lesion(entries["same_cancer_as"]).key
        old = self.lesion(number)
        facts, result = replace(old.facts, **entries), old.result
        if result is not None and facts.texture != old.facts.texture:
            measured = measure_nodule(self.image, result.mask, nodule_type=facts.texture, lungs=self.state.lungs)
            result = replace(result, measurements=measured.measurements)
        return self._put(replace(old, facts=facts, result=result))

    def enter_patient(self, **entries: Any) -> None:
        """Set fields of ``lungseg.guidelines.Patient``; None takes one back."""
        self.state = replace(self.state, patient=replace(self.state.patient, **entries))

    def add_own_segment(self, mask: sitk.Image, name: str) -> None:
        """Keep a 0/1 mask of your own, on any grid, to export it with the rest. It replaces one of that name."""
        others = (each for each in self.state.own_segments if each.name != name)
        self.state = replace(self.state, own_segments=(*others, OwnSegment(name, mask)))

    def enter_reading(self, **texts: str) -> None:
        """Set the name of the report's ``reader``, or their ``comment``."""
        self.state = replace(self.state, reading=replace(self.state.reading, **texts))

    # The search

    def find_candidates(self, progress: Progress | None = None, method: str = "auto") -> dict[int, CandidateRecord]:
        """Search the current lungs and return ``candidates()``. Decisions on those of an earlier search carry over.

        A paper's ``method`` that finds no lungs in the study takes its own, by a threshold.
        """
        start = 0.0 if self.state.lungs or method != "auto" else 0.35
        lungs = self.ensure_lungs(span(progress, 0.0, start)) if method == "auto" else self.state.lungs
        detection = detect_nodules(self.image, lungs, method, progress=span(progress, start))
        earlier = self.candidates(1.0)
        records = []
        for found in detection:
            same = (
                e for e in earlier.values() if math.dist(e.candidate.point_lps, found.point_lps) < _SAME_CANDIDATE_MM
            )
            records.append(replace(next(same, CandidateRecord(found)), candidate=found))
        search = SearchRecord(tuple(records), detection.warnings, detection.model_name, method)
        self.state = replace(self.state, search=search)
        return self.candidates()

    def candidates(self, sensitivity: float = DEFAULT_SENSITIVITY) -> dict[int, CandidateRecord]:
        """Return the candidates by rank, down to a sensitivity from 0 to 1. Outlined ones are always listed."""
        cutoff, found = score_cutoff(sensitivity), self.state.search.candidates if self.state.search else ()
        return {
            rank: each for rank, each in enumerate(found, 1) if each.candidate.score >= cutoff or each.lesion_number
        }

    def preview_candidate(self, rank: int, method: str = "auto") -> NoduleResult:
        """Return the outline that accepting a candidate would give it, and change nothing."""
        return self._outline(Prompt(self._candidate(rank).candidate.point_lps, method), None, None)

    def accept_candidate(self, rank: int, method: str = "auto", progress: Progress | None = None) -> LesionRecord:
        """Outline a candidate, unless that was done, and count it as a reviewed lesion."""
        chosen, last = self._candidate(rank), self.state.last_number
        lesion = next((each for each in self.lesions if each.number == chosen.lesion_number and each.result), None)
        lesion = lesion or self.add_lesion(Prompt(chosen.candidate.point_lps, method), progress=progress)
        self._decide(rank, is_rejected=False, lesion_number=lesion.number)
        return self._put(replace(lesion, is_reviewed=True, is_automatic=lesion.is_automatic or lesion.number > last))

    def reject_candidate(self, rank: int) -> None:
        """Mark a candidate as false, and drop its outline if nobody has accepted that."""
        number = self._candidate(rank).lesion_number
        self._decide(rank, is_rejected=True)
        if number and not self.lesion(number).is_reviewed:
            self.remove_lesion(number)

    def outline_candidates(
        self, sensitivity: float = DEFAULT_SENSITIVITY, progress: Progress | None = None, method: str = "auto"
    ) -> None:
        """Outline each open candidate that lies in no lesion yet, as an unreviewed one. Search first if need be.

        The candidates of a paper's ``method`` keep the outlines that its classes gave them.
        """
        is_searched = self.state.search is not None and self.state.search.method == method
        start = 0.0 if is_searched else 0.7
        if not is_searched:
            self.find_candidates(span(progress, 0.0, start), method)
        report, listed = span(progress, start), self.candidates(sensitivity)
        for done, (rank, each) in enumerate(listed.items()):
            report(done / len(listed), "Outlining candidates")
            if each.is_rejected or each.lesion_number or self.lesion_at(each.candidate.point_lps):
                continue
            prompt, result = Prompt(each.candidate.point_lps, method), None
            with suppress(InputError):
                if each.candidate.mask is None:
                    result = self._outline(prompt, None, None)
                else:
                    result = measure_nodule(self.image, each.candidate.mask, lungs=self.state.lungs)
                    result = replace(result, method=method)
            lesion = LesionRecord(self.state.last_number + 1, result, prompt, is_reviewed=False, is_automatic=True)
            self._decide(rank, lesion_number=self._put(lesion).number)

    def _outline(self, prompt: Prompt, nodule_type: str | None, progress: Progress | None) -> NoduleResult:
        lungs = self.state.lungs
        return segment_nodule(self.image, **vars(prompt), nodule_type=nodule_type, lungs=lungs, progress=progress)

    def _with_outline(self, lesion: LesionRecord, mask: sitk.Image) -> LesionRecord:
        result = measure_nodule(self.image, mask, nodule_type=lesion.facts.texture, lungs=self.state.lungs)
        return replace(lesion, result=result, is_reviewed=True, is_automatic=False)

    def _put(self, lesion: LesionRecord) -> LesionRecord:
        lesion = located(lesion, self.state.lobes)
        self.state = self.state.with_lesion(lesion)
        return lesion

    def _candidate(self, rank: int) -> CandidateRecord:
        if self.state.search is None or not 1 <= rank <= len(self.state.search.candidates):
            raise InputError(f"There is no candidate of rank {rank}.")
        return self.state.search.candidates[rank - 1]

    def _decide(self, rank: int, **decision: Any) -> None:
        decided, search = replace(self._candidate(rank), **decision), self.state.search
        assert search is not None
        records = (*search.candidates[: rank - 1], decided, *search.candidates[rank:])
        self.state = replace(self.state, search=replace(search, candidates=records))
