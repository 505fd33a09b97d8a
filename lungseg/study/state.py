"""What a study holds beside its scan. It is frozen, so an earlier state is an undo step. Points are LPS millimetres.

A study file stores these classes field by field, through ``lungseg.study.records``.
"""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import SimpleITK as sitk

from lungseg.airways.result import AirwayResult
from lungseg.airways.vessels import VesselResult
from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.density.result import DensityResult
from lungseg.ct.density.thresholds import DensityThresholds
from lungseg.ct.lobes.prompt import LobePrompt
from lungseg.ct.lobes.result import LobeResult
from lungseg.ct.result import LungResult
from lungseg.errors import InputError
from lungseg.guidelines import Assessment, NoduleFacts, Patient
from lungseg.guidelines.entries import INVASIONS
from lungseg.guidelines.nodes import n_category
from lungseg.guidelines.resection import LungFunction, SurgicalPlan
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Point, as_point, value_at
from lungseg.memo import Memo
from lungseg.nodules.detection.result import LIKELY_FROM, SURE_FROM, Candidate
from lungseg.nodules.result import Measurements, NoduleResult
from lungseg.planning.margins import Margins
from lungseg.planning.result import Structures, Targets
from lungseg.staging.chest import ChestMap
from lungseg.staging.contacts import Surroundings
from lungseg.staging.great_vessels import DILATED_FROM_MM, GreatVessels
from lungseg.staging.node_search import NodeCandidate
from lungseg.staging.pleura import EFFUSIONS, PleuraResult
from lungseg.study.breathing import Breathing
from lungseg.study.change import LesionChange
from lungseg.study.history import EarlierVisit, History, ManualMatch, known_facts, without_course
from lungseg.study.lymph_nodes import EarlierNode, LymphNode
from lungseg.study.registration import Registration

DERIVED = {"derived": True}
"""Marks a field that follows from the others, so that Undo need not keep it."""
UNSTORED = {"derived": True, "stored": False}


@dataclass(frozen=True)
class Prompt:
    """What the user asked of ``segment_nodule``. The fields are its arguments."""

    point_lps: Point | None = None
    method: str = "auto"
    looseness: float = 0.0
    include: tuple[Point, ...] = ()
    exclude: tuple[Point, ...] = ()
    diameter: tuple[Point, ...] | None = None

    def __post_init__(self) -> None:
        """Take points as any sequences, and keep them as tuples."""
        if self.point_lps is not None:
            object.__setattr__(self, "point_lps", as_point(self.point_lps))
        for name in ("include", "exclude", "diameter"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, tuple(map(as_point, getattr(self, name))))


@dataclass(frozen=True, eq=False)
class LesionRecord:
    """One nodule or mass, with how it came about and what the user entered about it."""

    number: int = field(metadata=DERIVED)
    """No other lesion of the study ever has it, until a comparison gives each lesion its number of the last visit."""
    result: NoduleResult | None
    """None if there is no outline to measure."""
    prompt: Prompt | None = None
    """None for an outline that the user drew or imported."""
    facts: NoduleFacts = field(default_factory=NoduleFacts)
    """Here ``same_cancer_as`` is the ``key`` of the primary tumour, which outlasts its name."""
    given_name: str = ""
    is_reviewed: bool = True
    """False for a candidate that was outlined, and that nobody has accepted."""
    is_automatic: bool = False
    """Whether the search chose the point and the user has not changed the outline."""
    history: History | None = field(default=None, metadata=DERIVED)
    """What earlier scans showed of it, once the study has been compared with one."""
    serial: int = 0
    """The number that it first had in this study, which never changes."""
    score: float | None = None
    """That of the candidate which it came from."""
    is_review_inherited: bool = False
    """Whether it counts as accepted only because it was accepted at the earlier visit."""
    is_retrospective: bool = False
    """Whether it was found in this scan by looking back from a later one."""
    own_uid: str = ""
    """The UID that it got with its first outline, or that came with the user's mask. See ``tracking_uid``."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "serial", self.serial or self.number)
        if self.result and not self.own_uid:
            object.__setattr__(self, "own_uid", _first_uid(self.serial, self.result))

    @property
    def tracking_uid(self) -> str:
        """What DICOM knows it by, in every export. A lesion that an earlier visit had keeps that visit's UID."""
        return (self.history and self.history.tracking_uid) or self.own_uid

    @property
    def key(self) -> str:
        return f"nodule_{self.serial}"

    @property
    def outline(self) -> NoduleResult:
        """The result, for a step that cannot do without one."""
        if self.result is None:
            raise InputError(f"{self.name} has no outline. Draw it first.")
        return self.result

    @property
    def measurements(self) -> Measurements:
        return self.outline.measurements

    @property
    def kind(self) -> str:
        return "mass" if self.result and self.result.measurements.is_mass else "nodule"

    @property
    def name(self) -> str:
        return self.given_name or f"{self.kind.capitalize() if self.is_reviewed else 'Candidate'} {self.number}"

    @property
    def side(self) -> str | None:
        """That of the lobe which the user entered, or else the measured one."""
        if self.facts.lobe:
            return self.facts.lobe.split("-")[0]
        return self.result.measurements.side if self.result else None

    @property
    def is_weak(self) -> bool:
        """Whether it is an unreviewed candidate that is probably false. A report only counts those."""
        return not self.is_reviewed and self.score is not None and self.score < LIKELY_FROM

    @property
    def is_sure(self) -> bool:
        """Whether it is accepted, or so likely that a report's impression may name it."""
        return self.is_reviewed or self.score is None or self.score >= SURE_FROM

    def accepted(self) -> "LesionRecord":
        return replace(self, is_reviewed=True, is_review_inherited=False)

    def holds(self, point_lps: Point) -> bool:
        return self.result is not None and bool(value_at(self.result.mask, point_lps))


def _tumour_rank(lesion: LesionRecord) -> tuple[bool, bool, float]:
    return lesion.facts.role is not None, lesion.facts.has_n_or_m, lesion.measurements.longest_diameter_mm


def _first_uid(serial: int, result: NoduleResult) -> str:
    """Derive a UID from an outline and its grey values, so that a command which is run again gives the same one."""
    sizes = result.measurements
    facts = " ".join(f"{each:.2f}" for each in (serial, *sizes.centre_lps, sizes.volume_mm3, sizes.mean_hu))
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, f'lungseg lesion {facts}').int}"


@dataclass(frozen=True)
class CandidateRecord:
    """A candidate of the search, and the user's decision on it."""

    candidate: Candidate
    is_rejected: bool = False
    lesion_number: int | None = None
    """The lesion that it was outlined as."""
    is_rejection_inherited: bool = False
    """Whether it counts as rejected only because it was rejected at the earlier visit, and has not changed."""


@dataclass(frozen=True)
class SearchRecord:
    """The candidates of the last search, best first."""

    candidates: tuple[CandidateRecord, ...]
    warnings: tuple[str, ...] = ()
    model_name: str = ""
    method: str = "auto"


@dataclass(frozen=True)
class Dismissal:
    """The place of a lesion that the user removed, so that no comparison brings it back."""

    point_lps: Point
    was_reviewed: bool = False


@dataclass(frozen=True, eq=False)
class Edit:
    """The voxels of an organ that the user has changed. They keep the user's value in every later result.

    Both are None if only the fact of an edit is known, as in a study file of version 1.
    """

    painted: BoxMask | None = None
    erased: BoxMask | None = None

    @property
    def is_known(self) -> bool:
        return bool(self.painted or self.erased)


@dataclass(frozen=True)
class Look:
    """The name and colour that the user has given to one of the study's segments."""

    name: str = ""
    colour: tuple[int, int, int] | None = None


@dataclass(frozen=True, eq=False)
class OwnSegment:
    """A structure that the user brings, such as the heart or a planning target. A study keeps and exports it."""

    name: str
    mask: sitk.Image
    """0 and 1, on any grid."""
    colour: tuple[int, int, int] | None = None
    """Red, green and blue from 0 to 255."""
    terminology: str = ""
    """Slicer's ``TerminologyEntry`` tag."""


@dataclass(frozen=True)
class Reading:
    """What the reader adds to the report. Both are free text, and appear as they were typed."""

    reader: str = ""
    comment: str = ""


@dataclass(frozen=True, eq=False)
class Prior:
    """The earlier scan of a comparison, for as long as it is at hand. No file stores it."""

    visit: "Snapshot"
    registration: Registration
    fingerprint: str
    searched: tuple[sitk.Image, ...] = ()
    """The outlines of either scan that have been looked for in the other."""
    changes: tuple[LesionChange, ...] = ()
    """Those of the later scan's lesions in their order, and then those that only the earlier scan has."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class StudyState:
    lungs: LungResult | None = None
    lesions: tuple[LesionRecord, ...] = ()
    last_number: int = field(default=0, metadata=DERIVED)
    search: SearchRecord | None = None
    patient: Patient = field(default_factory=Patient)
    """As it was entered for this visit. See ``known_patient``."""
    lobes: LobeResult | None = field(default=None, metadata=DERIVED)
    lobe_prompt: LobePrompt = field(default_factory=LobePrompt)
    density: DensityResult | None = field(default=None, metadata=DERIVED)
    thresholds: DensityThresholds = field(default_factory=DensityThresholds)
    keep_masses: bool = False
    """Whether density counts what looks like tumour."""
    anatomy: AnatomyResult | None = field(default=None, metadata=DERIVED)
    chest: ChestMap | None = field(default=None, metadata=UNSTORED)
    pleura: PleuraResult | None = field(default=None, metadata=DERIVED)
    great_vessels: GreatVessels | None = field(default=None, metadata=DERIVED)
    surroundings: Mapping[str, Surroundings] | None = field(default=None, metadata=DERIVED)
    node_candidates: tuple[NodeCandidate, ...] | None = field(default=None, metadata=DERIVED)
    dismissed_nodes: tuple[Point, ...] = ()
    lymph_nodes: tuple[LymphNode, ...] = ()
    earlier_nodes: tuple[EarlierNode, ...] = field(default=(), metadata=DERIVED)
    answers: Mapping[str, bool] = field(default_factory=dict)
    """The user's yes or no to what the image suggests, by the key of each proposal."""
    risk_organs: Structures | None = field(default=None, metadata=DERIVED)
    tree_distances_mm: Mapping[str, float] | None = field(default=None, metadata=DERIVED)
    margins: Margins = field(default_factory=Margins)
    breathing: Breathing | None = None
    targets: Targets | None = field(default=None, metadata=DERIVED)
    airways: AirwayResult | None = field(default=None, metadata=DERIVED)
    vessels: VesselResult | None = field(default=None, metadata=DERIVED)
    lung_function: LungFunction = field(default_factory=LungFunction)
    surgery: SurgicalPlan | None = field(default=None, metadata=DERIVED)
    reading: Reading = field(default_factory=Reading)
    own_segments: tuple[OwnSegment, ...] = ()
    edits: Mapping[str, Edit] = field(default_factory=dict)
    looks: Mapping[str, Look] = field(default_factory=dict)
    """Both are by the key of the segment."""
    dismissed: tuple[Dismissal, ...] = ()
    earlier_visit: EarlierVisit | None = None
    lost: tuple[History, ...] = field(default=(), metadata=DERIVED)
    """The lesions of earlier scans that are gone from this one, or lie outside it."""
    matches: tuple[ManualMatch, ...] = ()
    prior: Prior | None = field(default=None, metadata=UNSTORED)
    assessment: Assessment | None = field(default=None, metadata=UNSTORED)
    bases: Mapping[str, str] = field(default_factory=dict, metadata=DERIVED)
    """For each part that has been asked for, a hash of what it was computed from."""
    problems: Mapping[str, str] = field(default_factory=dict, metadata=DERIVED)
    """Why a part that was asked for could not be computed."""

    @property
    def candidates(self) -> dict[int, CandidateRecord]:
        """All candidates of the last search, by their rank from 1."""
        return dict(enumerate(self.search.candidates if self.search else (), 1))

    @property
    def outlined(self) -> list[LesionRecord]:
        return [each for each in self.lesions if each.result]

    @property
    def accepted(self) -> list[LesionRecord]:
        """The lesions with an outline that the user has made or reviewed."""
        return [each for each in self.outlined if each.is_reviewed]

    @property
    def outlines(self) -> dict[int, NoduleResult]:
        """The lesions that have an outline, by their numbers."""
        return {each.number: each.result for each in self.lesions if each.result}

    @property
    def names(self) -> dict[str, str]:
        """A name of its own for each lesion, by its key."""
        names: dict[str, str] = {}
        for each in self.lesions:
            names[each.key] = f"{each.name} ({each.number})" if each.name in names.values() else each.name
        return names

    @property
    def known_patient(self) -> Patient:
        """What the user entered about the patient, completed by the entries of the earlier visit."""
        known = replace(self.earlier_visit.patient, **self.patient.entered()) if self.earlier_visit else self.patient
        is_dilated = any(map(self.answers.get, DILATED_FROM_MM))
        return replace(known, significant_finding=True) if is_dilated else known

    @property
    def repeats_earlier_scan(self) -> bool:
        return self.earlier_visit is not None and self.earlier_visit.is_same_scan

    @property
    def repeats_earlier_visit(self) -> bool:
        return self.earlier_visit is not None and self.earlier_visit.is_same_visit

    @property
    def involved_nodes(self) -> list[LymphNode]:
        return [each for each in self.lymph_nodes if each.is_involved]

    @property
    def main_tumour(self) -> LesionRecord | None:
        """The lesion that nodes and effusions count for: the largest primary cancer, or else the largest accepted."""
        tumours = (
            each
            for each in self.accepted
            if each.facts.role in ("primary", "multifocal") or not (each.facts.role or each.facts.is_no_tumour)
        )
        return max(tumours, key=_tumour_rank, default=None)

    @property
    def missing_lobes(self) -> tuple[str, ...]:
        """A lobe that the patient lacked at the earlier visit has not grown back."""
        earlier = self.earlier_visit.missing_lobes if self.earlier_visit else ()
        return LobePrompt.of(missing=(*self.lobe_prompt.missing, *earlier)).missing

    def facts_of(self, lesion: LesionRecord) -> NoduleFacts:
        """Return what the user entered about a lesion, completed by what they confirmed and earlier scans showed."""
        if lesion.result is None:
            return lesion.facts
        facts = self._with_confirmed(lesion) if self.answers or self.lymph_nodes else lesion.facts
        if self.repeats_earlier_scan:
            return without_course(facts, lesion.history)
        return known_facts(facts, lesion.result, lesion.history, self.known_patient)

    def _with_confirmed(self, lesion: LesionRecord) -> NoduleFacts:
        """Return a lesion's entries, raised by what was confirmed. Nodes and effusions count for the main tumour."""
        facts = lesion.facts.raised(invasion=[each for each in INVASIONS if self.answers.get(f"{lesion.key}:{each}")])
        if not ((main := self.main_tumour) and main.key == lesion.key):
            return facts
        places = [(each.result.station, each.result.side) for each in self.involved_nodes if each.result.station]
        return facts.raised(
            n_category=[n_category(places, lesion.side)] if places and lesion.side else [],
            m_category=["M1a" for key in EFFUSIONS if self.answers.get(key)],
        )

    def lesion(self, number: int) -> LesionRecord:
        for each in self.lesions:
            if each.number == number:
                return each
        raise InputError(f"This study has no lesion {number}.")

    def lymph_node(self, number: int) -> LymphNode:
        for each in self.lymph_nodes:
            if each.number == number:
                return each
        raise InputError(f"This study has no lymph node {number}.")

    def lesion_with(self, key: str | None) -> LesionRecord | None:
        return next((each for each in self.lesions if each.key == key), None)

    def lesion_at(self, point_lps: Point) -> LesionRecord | None:
        return next((each for each in self.lesions if each.holds(point_lps)), None)

    def node_at(self, point_lps: Point) -> LymphNode | None:
        return next((each for each in self.lymph_nodes if value_at(each.result.mask, point_lps)), None)

    def with_lesion(self, lesion: LesionRecord) -> "StudyState":
        """Return the state with a lesion added, or in place of the one that has its key."""
        lesions = {each.key: each for each in (*self.lesions, lesion)}
        return replace(self, lesions=tuple(lesions.values()), last_number=max(self.last_number, lesion.number))

    def with_decision(self, rank: int, **decision: Any) -> "StudyState":
        """Return the state with these fields of a candidate's record changed."""
        assert self.search is not None
        records = self.candidates | {rank: replace(self.candidates[rank], **decision)}
        return replace(self, search=replace(self.search, candidates=tuple(records.values())))


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A scan, and its study's state at one moment."""

    image: sitk.Image
    state: StudyState
    memo: Memo = field(default_factory=Memo)

    def with_state(self, state: StudyState) -> "Snapshot":
        return replace(self, state=state)
