"""``Study``: the one model of a CT, with whatever has been found in it or entered about it."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from lungseg.airways.path import AirwayPath
from lungseg.airways.result import AirwayResult
from lungseg.airways.vessels import VesselResult
from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.density.result import DensityResult
from lungseg.ct.density.thresholds import DensityThresholds
from lungseg.ct.from_labels import LungsChoice, as_lungs
from lungseg.ct.lobes.prompt import FissurePoints, LobePrompt
from lungseg.ct.lobes.result import LobeResult
from lungseg.ct.model import ModelChoice
from lungseg.ct.result import LungResult, Points
from lungseg.ct.settings import LungSettings
from lungseg.errors import InputError
from lungseg.guidelines import Assessment, Verdict, stage
from lungseg.guidelines.resection import SurgicalPlan
from lungseg.imaging.grid import Grid, as_point
from lungseg.imaging.hounsfield import stored_offset
from lungseg.imaging.visit import header_of, is_uid
from lungseg.memo import Memo
from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY
from lungseg.nodules.result import NoduleResult
from lungseg.planning.bronchial_tree import CENTRAL_WITHIN_MM, TREE
from lungseg.planning.margins import Margins
from lungseg.planning.phases import PhaseSource, phases_of
from lungseg.planning.result import Structures, Targets
from lungseg.progress import Progress, span
from lungseg.staging.contacts import Surroundings, surroundings_of
from lungseg.staging.great_vessels import GreatVessels
from lungseg.staging.nodes import NodeResult
from lungseg.staging.pleura import PleuraResult
from lungseg.study import painting, review, steering
from lungseg.study.answering import answered, with_stage_confirmed
from lungseg.study.archive import read_study, write_study
from lungseg.study.breathing import follow
from lungseg.study.contradictions import CANCER_ROLES
from lungseg.study.decisions import decided
from lungseg.study.lymph_nodes import LymphNode
from lungseg.study.own_segments import OwnSegment
from lungseg.study.part import OrganPart, Part
from lungseg.study.parts import PARTS, settled
from lungseg.study.parts.airways import AIRWAYS, path_of
from lungseg.study.parts.anatomy import ANATOMY
from lungseg.study.parts.chest import CHEST
from lungseg.study.parts.density import DENSITY
from lungseg.study.parts.follow_up import FOLLOW_UP
from lungseg.study.parts.great_vessels import GREAT_VESSELS
from lungseg.study.parts.lesions import LESIONS, measured, outlined, put
from lungseg.study.parts.lobes import LOBES
from lungseg.study.parts.lungs import LUNGS, same_pieces
from lungseg.study.parts.lymph_nodes import with_entries, with_node_at, without_node
from lungseg.study.parts.node_search import NODE_SEARCH
from lungseg.study.parts.pleura import PLEURA
from lungseg.study.parts.risk_organs import CENTRALITY, RISK_ORGANS
from lungseg.study.parts.search import SEARCH, listed, with_candidates_outlined
from lungseg.study.parts.surgery import SURGERY
from lungseg.study.parts.surroundings import SURROUNDINGS, known_surroundings
from lungseg.study.parts.targets import TARGETS, gross_masks
from lungseg.study.parts.verdicts import VERDICTS
from lungseg.study.parts.vessels import VESSELS
from lungseg.study.proposals import Proposal, proposals
from lungseg.study.registration import Registration, register
from lungseg.study.same_patient import check_headers, checked_visit
from lungseg.study.state import CandidateRecord, LesionRecord, Prompt, Snapshot, StudyState
from lungseg.study.tumours import tumours_of
from lungseg.study.undo import undone


class Study:
    """One CT, and whatever has been found in it or entered about it.

    A result is computed when it is first read, and again when it is read after something that it rests on has changed.
    A step that fails or is cancelled changes no lesion. Lesions are named by their ``number``, and candidates by their
    rank from 1.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units. It is not copied, so leave it unchanged while the study is in use.
    """

    def __init__(self, image: sitk.Image) -> None:
        stored_offset(image)
        self.image, self._state, self._memo = image, StudyState(), Memo()
        self.header = header_of(image)
        """For ``compare``: the DICOM date and hashes of the identity. It is never saved."""
        self._saved_work: set[str] = set()

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Study":
        study = cls(snapshot.image)
        study.state, study._memo = snapshot.state, snapshot.memo
        return study

    @classmethod
    def open(cls, path: str | os.PathLike[str], image: sitk.Image) -> "Study":
        """Return the study that ``save`` wrote. ``image`` must be its CT, in any format and axis order."""
        study = cls(image)
        study.state = read_study(Path(path), image, study._saved_work)
        return study

    def save(self, path: str | os.PathLike[str]) -> Path | None:
        """Write a ``*.study.zip`` file, which holds neither the scan's voxels nor the patient's identity.

        A file of that name which holds somebody else's work is kept under another name, which is returned.
        """
        self.refresh()
        return write_study(self.snapshot, Path(path), self._saved_work)

    # The parts

    @property
    def state(self) -> StudyState:
        """All of it, frozen. Assign an earlier one to undo."""
        return self._state

    @state.setter
    def state(self, state: StudyState) -> None:
        self._state = settled(state)

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.image, self._state, self._memo)

    def refresh(self, *parts: Part, progress: Progress | None = None) -> None:
        """Compute again those of these parts, or of all, that were asked for and have gone stale."""
        for part in parts or PARTS:
            self.state = part.refreshed(self.snapshot, progress)

    def ensure(self, part: Part, progress: Progress | None = None) -> Any:
        """Return the result of a part that needs the lungs, after computing it if there is none."""
        start = 0.0 if self.state.lungs or part is LUNGS else 0.5
        if part is not LUNGS:
            self.ensure(LUNGS, span(progress, 0.0, start))
        self.refresh(*part.needs or [part])
        if getattr(self.state, part.name) is None:
            self.state = part.computed(self.snapshot, span(progress, start))
        return getattr(self.state, part.name)

    def attempt(self, part: Part, progress: Progress | None = None) -> None:
        """Do as ``ensure`` does, but note in ``state.problems`` if the scan can have no such result."""
        self.ensure(LUNGS, span(progress, 0.0, 0.0))
        self.refresh(part, progress=progress)
        if getattr(self.state, part.name) is None and part.name not in self.state.problems:
            self.state = part.attempted(self.snapshot, progress)

    def complete(
        self, sensitivity: float = DEFAULT_SENSITIVITY, *, search: bool = True, progress: Progress | None = None
    ) -> tuple[str, ...]:
        """Compute the lungs, lesions, lobes and density that the study lacks, and return why any is left out.

        Candidates down to ``sensitivity`` are outlined as unreviewed lesions, unless ``search`` is False. A staging
        also gets what ``propose_stage`` adds.
        """
        is_staged = self.state.known_patient.setting == "staging" or SURROUNDINGS.name in self.state.bases
        whole, progress = progress, span(progress, 0.0, 0.75 if is_staged else 1.0)
        self.ensure_lungs(span(progress, 0.0, 0.3))
        if search:
            self.outline_candidates(sensitivity, span(progress, 0.3, 0.75))
        self.attempt(LOBES, span(progress, 0.75, 0.95))
        self.attempt(DENSITY, span(progress, 0.95))
        if is_staged:
            self.propose_stage(span(whole, 0.75))
        return tuple(self.state.problems.values())

    def undo(self, before: StudyState, after: StudyState) -> None:
        """Take back the change from one state to another, and keep what has been changed since."""
        self.state = undone(self.snapshot, before, after)

    def take(self, part: OrganPart, other: StudyState) -> None:
        """Take over an organ that was computed on a copy of this study, unless it has gone stale since."""
        self.state = painting.taken(self.state, part, other)

    def edit_segment(self, key: str, mask: sitk.Image) -> None:
        """Give an organ, such as "right_lung", these voxels. What that adds and removes outlasts each new result."""
        self.refresh()
        self.state = painting.edited(self.snapshot, key, mask)

    # Lungs, lobes, density and anatomy

    @property
    def lungs(self) -> LungResult:
        """The current lungs, segmented now if there are none. Assign a result, ``read_labels``' or a label image."""
        return self.ensure_lungs()

    @lungs.setter
    def lungs(self, given: LungsChoice) -> None:
        self.state = painting.adopted(self.snapshot, LUNGS, as_lungs(self.image, given), {})

    def ensure_lungs(self, progress: Progress | None = None) -> LungResult:
        return self.ensure(LUNGS, progress)

    def segment_lungs(
        self, model: ModelChoice = None, *, settings: LungSettings | None = None, progress: Progress | None = None
    ) -> LungResult:
        """Segment the lungs anew, as ``lungseg.segment_lungs`` does, and make them the current ones."""
        self.lungs = LUNGS.fit(self.snapshot, model, settings, progress)
        return self.lungs

    def refit_lungs(
        self,
        model: ModelChoice,
        settings: LungSettings | None,
        points: Sequence[Points] = ((), ()),
        progress: Progress | None = None,
    ) -> LungResult:
        """Segment the lungs anew with these lung and not-lung points. Dropped pieces and painting stay in force."""
        state, old = self.state, self.state.lungs
        if any(not each.is_known for each in LUNGS.edits(state).values()):
            with suppress(InputError):  # With another model, their voxels cannot be told.
                state = LUNGS.refitted(self.snapshot, model, span(progress, 0.0, 0.0))
        fit = LUNGS.fit(self.snapshot, model, settings, progress)
        fitted, dropped = self.snapshot.with_state(replace(state, lungs=fit)), old.dropped_pieces if old else ()
        if fit.corrector is not None and (any(points) or dropped):
            self.state = LUNGS.corrected(fitted, points[0], points[1], same_pieces(dropped, fit))
        else:
            self.state = LUNGS.with_result(fitted, fit)
        return self.lungs

    def correct_lungs(
        self,
        lung_points: Points = (),
        not_lung_points: Points = (),
        dropped: Sequence[int] = (),
        *,
        model: ModelChoice = None,
        progress: Progress | None = None,
    ) -> LungResult:
        """Make the lungs honour all these LPS points, without the pieces numbered in ``dropped``.

        A reopened study needs ``model`` again, if it was your own.
        """
        old = self.lungs
        fitted = self.snapshot.with_state(LUNGS.refitted(self.snapshot, model, progress))
        if fitted.state.lungs is not old and fitted.state.lungs is not None:
            pieces = {each.number: each for each in old.pieces if not each.is_added}
            unknown = [number for number in dropped if number not in pieces]
            dropped = [*same_pieces((pieces[n] for n in dropped if n in pieces), fitted.state.lungs), *unknown]
        self.state = LUNGS.corrected(fitted, lung_points, not_lung_points, dropped)
        return self.lungs

    @property
    def anatomy(self) -> AnatomyResult:
        """The structures around the current lungs, found now if there are none."""
        return self.ensure(ANATOMY)

    @property
    def lobes(self) -> LobeResult:
        """The lobes of the current lungs, found now if there are none."""
        return self.ensure(LOBES)

    def segment_lobes(
        self,
        points: FissurePoints | None = None,
        missing: Iterable[str] | None = None,
        *,
        progress: Progress | None = None,
    ) -> LobeResult:
        """Find the lobes anew, as ``lungseg.segment_lobes`` does. None keeps the points or missing lobes of before."""
        prompt, start = self._lobe_prompt(points, missing), 0.0 if self.state.lungs else 0.5
        self.ensure_lungs(span(progress, 0.0, start))
        asked = self.snapshot.with_state(replace(self.state, lobe_prompt=prompt))
        self.state = LOBES.computed(asked, span(progress, start))
        return self.lobes

    def choose(
        self,
        *,
        fissure_points: FissurePoints | None = None,
        missing_lobes: Iterable[str] | None = None,
        thresholds: DensityThresholds | None = None,
        keep_masses: bool | None = None,
    ) -> None:
        """Keep these choices for the lobes and the density, and compute nothing yet. None keeps a choice as it is."""
        self.state = replace(
            self.state,
            lobe_prompt=self._lobe_prompt(fissure_points, missing_lobes),
            thresholds=thresholds or self.state.thresholds,
            keep_masses=self.state.keep_masses if keep_masses is None else keep_masses,
        )

    def locate_lesions(self, progress: Progress | None = None) -> None:
        """Find the lobes if a lesion lacks its own. In a crop or a small animal the lesions stay without."""
        if any(e.measurements.lobe is None and e.measurements.human_sized for e in self.state.outlines.values()):
            with suppress(InputError):
                self.ensure(LOBES, progress)

    @property
    def density(self) -> DensityResult:
        """The density of the lungs and of any lobes found so far, without the accepted lesions."""
        return self.ensure(DENSITY)

    def measure_density(
        self, thresholds: DensityThresholds | None = None, *, keep_masses: bool | None = None
    ) -> DensityResult:
        """Return ``density`` with these choices, which the study keeps. None keeps those of before."""
        self.choose(thresholds=thresholds, keep_masses=keep_masses)
        return self.density

    # Lesions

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
        result = (self.state.lesion_with(lesion.key) or lesion).result
        assert result is not None
        return result

    def add_lesion(self, prompt: Prompt | None, *, progress: Progress | None = None) -> LesionRecord:
        """Do as ``add_nodule`` does, and return the whole record. It has a lobe only if the lobes are known.

        Without a prompt it has no outline, which ``set_outline`` can give it.
        """
        if prompt and prompt.point_lps and (known := self.lesion_at(prompt.point_lps)):
            if prompt.include or prompt.exclude or prompt.diameter:
                return self.redo_lesion(known.number, progress=progress, **vars(prompt))
            return self._put(known.accepted())
        result = self._outline(prompt, None, progress) if prompt else None
        review.check_is_another(self.state, result)
        return self._put(LesionRecord(self.state.last_number + 1, result, prompt))

    def add_outline(self, mask: sitk.Image, name: str = "", *, tracking_uid: str = "") -> LesionRecord:
        """Measure an outline of your own, on any grid, and add it as a lesion, with the DICOM UID that it may have."""
        is_free = is_uid(tracking_uid) and all(each.tracking_uid != tracking_uid for each in self.state.lesions)
        result, uid = measured(self.snapshot, mask), tracking_uid if is_free else ""
        return self._put(LesionRecord(self.state.last_number + 1, result, given_name=name, own_uid=uid))

    def set_outline(self, number: int, mask: sitk.Image) -> LesionRecord:
        """Give a lesion an outline of your own, which accepts it. Its prompt, name and entries stay."""
        return self._put(steering.with_outline(self.snapshot, self.lesion(number), mask))

    def redo_lesion(self, number: int, *, progress: Progress | None = None, **prompt: Any) -> LesionRecord:
        """Outline a lesion again, with these fields of its prompt changed. Its name and entries stay."""
        old = self.lesion(number)
        start = steering.prompt_of(old)
        new = replace(start, **prompt) if start else Prompt(**prompt)
        result = self._outline(new, old.facts.texture, progress)
        return self._put(replace(old.accepted(), result=result, prompt=new, is_automatic=False))

    def steer_lesion(
        self, number: int, include: Points = (), exclude: Points = (), *, progress: Progress | None = None
    ) -> LesionRecord:
        """Give a lesion these include and exclude points, in LPS millimetres, in place of those that it has.

        An outline that was painted or merged is kept, and changes only around the new points.
        """
        if not steering.is_handmade(old := self.lesion(number)):
            return self.redo_lesion(number, include=include, exclude=exclude, progress=progress)
        return self._put(steering.steered(self.snapshot, old, include, exclude, progress))

    def merge_lesions(self, number: int, other: int) -> LesionRecord:
        """Add the outline of lesion ``other`` to that of ``number``, which keeps its name and entries."""
        gone = self.lesion(other)
        whole = steering.merged(self.snapshot, self.lesion(number), gone)
        self.state = review.without(put(self.state, whole), gone, whole)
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

    # Staging

    def propose_stage(self, progress: Progress | None = None) -> list[Proposal]:
        """Measure the pleura, the great vessels and each lesion's contacts, search for nodes, and return ``proposals``.

        Where the scan can have no anatomy, ``state.problems`` says why.
        """
        self.ensure_lungs(span(progress, 0.0, 0.25))
        self.attempt(LOBES, span(progress, 0.25, 0.45))
        self.attempt(ANATOMY, span(progress, 0.45, 0.7))
        for index, part in enumerate((PLEURA, SURROUNDINGS, GREAT_VESSELS, NODE_SEARCH) if self.state.anatomy else ()):
            self.attempt(part, span(progress, 0.7 + 0.05 * index, 1.0 if part is NODE_SEARCH else 0.75 + 0.05 * index))
        return self.proposals

    @property
    def proposals(self) -> list[Proposal]:
        """What the image suggests for T, N, M and Lung-RADS S. Each counts only once ``answer`` confirms it."""
        self.refresh(LESIONS, PLEURA, SURROUNDINGS, GREAT_VESSELS, NODE_SEARCH)
        return proposals(self.state)

    def answer(self, key: str, is_confirmed: bool | None = True, progress: Progress | None = None) -> None:
        """Confirm or deny the proposal with this key. None opens it again."""
        self.state = answered(self.snapshot, key, is_confirmed, progress)

    def confirm_stage(self) -> Verdict | None:
        """Deny the open proposals, take the main tumour as N0 M0 unless more is known, and return its stage group."""
        self.state = with_stage_confirmed(self.snapshot)
        assert self.state.main_tumour is not None
        return self.assessment.get(stage.SYSTEM, self.state.names[self.state.main_tumour.key])

    @property
    def pleura(self) -> PleuraResult:
        """Any effusion and pneumothorax, found now if that has not been done."""
        return self.ensure(PLEURA)

    @property
    def great_vessels(self) -> GreatVessels:
        """The diameters of the ascending aorta and the main pulmonary artery, measured now if need be."""
        return self.ensure(GREAT_VESSELS)

    def distances_mm(self, number: int, progress: Progress | None = None) -> dict[str, float | None]:
        """Return how far a lesion's surface lies from each structure: 0 on contact, and None if the scan lacks it."""
        return dict(self.surroundings(number, progress).distances_mm)

    def surroundings(self, number: int, progress: Progress | None = None) -> Surroundings:
        """Return a lesion's distances and contacts, after finding the lobes and the anatomy if need be."""
        if (result := self.lesion(number).result) is None:
            raise InputError(f"{self.lesion(number).name} has no outline to measure from.")
        self.ensure_lungs(span(progress, 0.0, 0.3))
        self.attempt(LOBES, span(progress, 0.3, 0.6))
        if known := known_surroundings(self.state, self.lesion(number)):
            return known
        self.state = CHEST.ensured(self.snapshot, span(progress, 0.6))
        assert self.state.chest is not None
        return surroundings_of(result.mask, self.image, self.state.chest)

    @property
    def lymph_nodes(self) -> tuple[LymphNode, ...]:
        return self.state.lymph_nodes

    def add_lymph_node(self, point_lps: Sequence[float], *, progress: Progress | None = None) -> NodeResult:
        """Outline the hilar or mediastinal node at a point. From a short axis of 10 mm it counts for N."""
        self.state, node = with_node_at(self.snapshot, as_point(point_lps), progress)
        return node.result

    def enter_lymph_node(self, number: int, **entries: Any) -> LymphNode:
        """Set a node's ``station``, or whether it is ``involved`` or a ``recist_target``. None takes those two back."""
        self.state = with_entries(self.state, number, entries)
        return self.state.lymph_node(number)

    def remove_lymph_node(self, number: int) -> None:
        self.state = without_node(self.state, number)

    # Airways, vessels and surgery

    @property
    def airways(self) -> AirwayResult:
        """The airway tree of the current lungs, found now if there is none."""
        return self.ensure(AIRWAYS)

    @property
    def vessels(self) -> VesselResult:
        """The vessels in the current lungs, found now if there are none."""
        return self.ensure(VESSELS)

    def path_to(self, number: int, progress: Progress | None = None) -> AirwayPath:
        """Return the way through the airways to a lesion, which ends in the lesion's own lobe."""
        self.lesion(number)  # An unknown number is refused before the long work.
        airways = self.ensure(AIRWAYS, span(progress, 0.0, 0.7))
        self.locate_lesions(span(progress, 0.7))
        return path_of(airways, self.lesion(number))

    def enter_lung_function(self, **tests: float | None) -> None:
        """Set ``fev1_litres``, ``fev1_percent`` or ``dlco_percent``; None takes one back."""
        self.state = replace(self.state, lung_function=replace(self.state.lung_function, **tests))

    def plan_surgery(self, progress: Progress | None = None) -> SurgicalPlan:
        """Return each tumour's margins and what each resection leaves, and find all that the surgeon's sheet shows."""
        self.ensure(LOBES, span(progress, 0.0, 0.3))
        self.attempt(DENSITY, span(progress, 0.3, 0.35))
        self.attempt(AIRWAYS, span(progress, 0.35, 0.6))
        self.attempt(VESSELS, span(progress, 0.6, 0.75))
        return self.ensure(SURGERY, span(progress, 0.75))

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
        return self._outline(Prompt(review.candidate(self.state, rank).candidate.point_lps, method), None, None)

    def accept_candidate(self, rank: int, method: str = "auto", progress: Progress | None = None) -> LesionRecord:
        """Outline a candidate, unless that was done, and count it as a reviewed lesion."""
        chosen, last = review.candidate(self.state, rank), self.state.last_number
        lesion = next((e for e in self.state.lesions if e.number == chosen.lesion_number and e.result), None)
        lesion = lesion or self.add_lesion(Prompt(chosen.candidate.point_lps, method), progress=progress)
        self.state = review.linked(self.state, rank, lesion)
        is_automatic, score = lesion.is_automatic or lesion.serial > last, lesion.score or chosen.candidate.score
        return self._put(replace(lesion.accepted(), is_automatic=is_automatic, score=score))

    def reject_candidate(self, rank: int) -> None:
        """Mark a candidate as false, and drop its outline if nobody has accepted that."""
        number = review.candidate(self.state, rank).lesion_number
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

    # The earlier visit

    def compare_with(
        self,
        earlier: "Study",
        days: float | None = None,
        *,
        insist: bool = False,
        registration: Registration | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Do as ``lungseg.compare`` does, in this study. Until it is saved, it holds on to the earlier scan."""
        check_headers(earlier.header, self.header, days, insist)
        if registration is None:
            for index, study in enumerate((earlier, self)):
                with suppress(InputError):  # A tight crop has no lungs to segment, and is registered without them.
                    study.ensure_lungs(span(progress, 0.18 * index, 0.18 * (index + 1)))
            lungs = {"earlier_lungs": earlier.state.lungs, "later_lungs": self.state.lungs}
            registration = register(earlier.image, self.image, **lungs, progress=span(progress, 0.36, 0.6))
        visit = checked_visit((earlier.image, self.image), (earlier.header, self.header), registration, days, insist)
        earlier.refresh(FOLLOW_UP)
        count, state = len(self.state.lesions), FOLLOW_UP.detached(self.state)
        state = settled(FOLLOW_UP.attached(state, earlier.snapshot, registration, visit))
        self.state = FOLLOW_UP.computed(self.snapshot.with_state(state), span(progress, 0.6, 0.95))
        if len(self.state.lesions) > count:
            self.locate_lesions()
        span(progress)(1.0, "Done")

    def match_lesions(self, earlier_number: int, later_number: int, is_same: bool = True) -> None:
        """Say that a lesion of the earlier scan and one of this scan are, or are not, the same."""
        self.state = decided(self.state, (earlier_number, later_number), is_same)

    def remove_comparison(self) -> None:
        """Take the comparison back, with all that it filled in. The outlines stay."""
        self.state = replace(FOLLOW_UP.detached(self.state), matches=())

    # Radiotherapy

    def plan(self, progress: Progress | None = None) -> None:
        """Compute what a structure set holds: the organs at risk, and the targets that were asked for."""
        self.ensure_targets(span(progress, 0.0, 0.3))
        self.attempt(ANATOMY, span(progress, 0.3, 0.5))
        if self.state.anatomy:
            self.attempt(AIRWAYS, span(progress, 0.5, 0.85))
            self.attempt(RISK_ORGANS, span(progress, 0.85))
            self.attempt(CENTRALITY)

    @property
    def risk_organs(self) -> Structures:
        """The chest wall of each side and the proximal bronchial tree, found now if there are none."""
        self.ensure(ANATOMY)
        self.attempt(AIRWAYS)
        return self.ensure(RISK_ORGANS)

    def is_central(self, number: int) -> bool | None:
        """Tell whether a tumour lies within 20 mm of the proximal bronchial tree. None without that, or for no GTV."""
        key = self.lesion(number).key
        distance_mm = self.ensure(CENTRALITY).get(key) if TREE in self.risk_organs.masks else None
        return None if distance_mm is None else distance_mm <= CENTRAL_WITHIN_MM

    @property
    def targets(self) -> Targets:
        """The ITV, CTV and PTV that the phases and the margins ask for, and the tumours' motion."""
        self.ensure_targets()
        return self.state.targets or Targets(Grid.of(self.image), {})

    def ensure_targets(self, progress: Progress | None = None) -> None:
        """Bring the targets up to date, or say why the margins and phases give none."""
        if self.state.margins.ctv_mm and tumours_of(self.state):
            with suppress(InputError):  # A tight crop has no lungs, and its CTV gets a warning.
                self.attempt(ANATOMY, span(progress, 0.0, 0.7))
        self.refresh(TARGETS, progress=span(progress, 0.7))
        if not TARGETS.is_complete(self.state):
            self.state = TARGETS.computed(self.snapshot, span(progress, 0.7))

    def set_margins(self, ctv_mm: float | None = None, ptv_mm: float | None = None) -> None:
        """Ask for a CTV and a PTV with these margins, and compute nothing yet. None leaves that target out."""
        self.state = TARGETS.asked(replace(self.state, margins=Margins(ctv_mm, ptv_mm)))

    def follow_breathing(
        self, phases: PhaseSource | Iterable[PhaseSource], *, insist: bool = False, progress: Progress | None = None
    ) -> None:
        """Carry the GTV through the phases of a 4D CT, in place of any earlier ones. ``targets`` then has the ITV.

        A phase is an image or a path, and may hold them all. ``insist`` accepts one that looks like another patient's.
        """
        tumours = {name: mask for (_, name), mask in gross_masks(self.state, Grid.of(self.image)).items()}
        listed, start = phases_of(phases), 0.0 if self.state.lungs else 0.2
        with suppress(InputError):  # A tight crop has no lungs to segment, and is registered without them.
            self.ensure_lungs(span(progress, 0.0, start))
        breathing = follow(self.image, self.header, self.state.lungs, tumours, listed, insist, span(progress, start))
        self.state = TARGETS.asked(replace(self.state, breathing=breathing))

    def remove_phases(self) -> None:
        self.state = replace(self.state, breathing=None)

    # Entries

    def enter_patient(self, **entries: Any) -> None:
        """Set fields of ``lungseg.guidelines.Patient``; None takes one back."""
        self.state = replace(self.state, patient=replace(self.state.patient, **entries))

    def enter_reading(self, **texts: str) -> None:
        """Set the name of the report's ``reader``, or their ``comment``."""
        self.state = replace(self.state, reading=replace(self.state.reading, **texts))

    def add_own_segment(self, mask: sitk.Image, name: str) -> None:
        """Keep a 0/1 mask of your own, on any grid, to export it with the rest. It replaces one of that name."""
        others = (each for each in self.state.own_segments if each.name != name)
        self.state = replace(self.state, own_segments=(*others, OwnSegment(name, painting.cropped(mask))))

    def _lobe_prompt(self, points: FissurePoints | None, missing: Iterable[str] | None) -> LobePrompt:
        old = self.state.lobe_prompt
        return LobePrompt.of(old.points if points is None else points, old.missing if missing is None else missing)

    def _outline(self, prompt: Prompt, nodule_type: str | None, progress: Progress | None) -> NoduleResult:
        """Outline a lesion. If that takes the lungs, the study keeps them."""

        def find_lungs(report: Progress) -> LungResult | None:
            with suppress(InputError):  # A crop holds no whole lung.
                return self.ensure_lungs(report)
            return None

        return outlined(self.snapshot, prompt, nodule_type, find_lungs, progress)

    def _put(self, lesion: LesionRecord) -> LesionRecord:
        self.state = put(self.state, lesion)
        return self.lesion(lesion.number)
