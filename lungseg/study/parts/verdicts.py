"""The guidelines' verdicts, within what the product may claim.

A weak candidate has no part in them. A likely one sets a provisional Lung-RADS or Fleischner category, and only a
lesion that the user accepted or outlined gets a T category.
"""

from dataclasses import replace

from lungseg.ct.checks import CUT_OFF
from lungseg.guidelines import Assessment, Nodule, Verdict, assess, brock, fleischner, growth, lung_rads, stage, tnm
from lungseg.guidelines.entries import Entries
from lungseg.guidelines.verdict import not_applicable
from lungseg.progress import Progress
from lungseg.study.contradictions import contradictions
from lungseg.study.contribution import Category, Contribution, Value
from lungseg.study.history import sizes_of
from lungseg.study.part import Part
from lungseg.study.parts.follow_up import FOLLOW_UP
from lungseg.study.parts.lesions import LESIONS
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.parts.lymph_nodes import LYMPH_NODES
from lungseg.study.state import Snapshot, StudyState

_TEXT_COLUMNS = {
    tnm.SYSTEM: "clinical_t",
    lung_rads.SYSTEM: "lung_rads",
    fleischner.SYSTEM: "fleischner",
    stage.SYSTEM: "stage_group",
}
_NUMBER_COLUMNS = {brock.SYSTEM: ("brock_probability", 4), growth.SYSTEM: ("doubling_time_days", 1)}
VERDICT_COLUMNS = (*_TEXT_COLUMNS.values(), *(key for key, _ in _NUMBER_COLUMNS.values()))


class Verdicts(Part):
    """They are quick and need no voxel, so every study has them, and no file stores them."""

    name, needs = "assessment", (LUNGS, LESIONS, FOLLOW_UP, LYMPH_NODES)

    def given(self, state: StudyState) -> object:
        return state.patient, state.earlier_visit, [each.history for each in state.lesions], state.answers

    def is_stale(self, state: StudyState) -> bool:
        return state.assessment is None or super().is_stale(state)

    def settled(self, state: StudyState) -> StudyState:
        return super().settled(state) if state.assessment else state

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        return replace(study.state, assessment=assessment_of(study.state))

    def describe(self, state: StudyState, assessment: Assessment) -> Contribution:
        assessed, names = [each for each in state.outlined if not each.is_weak], state.names
        provisional = {"provisional": not all(each.is_reviewed for each in assessed)} if assessed else {}
        return Contribution(
            rows={names[e.key]: row(assessment, names[e.key]) | _entered(e.facts, names) for e in assessed},
            summary=row(assessment) | provisional | _entered(state.known_patient, names),
            categories=categories(assessment),
            warnings=list(contradictions(state)),
        )


VERDICTS = Verdicts()


def assessment_of(state: StudyState) -> Assessment:
    claimed, names, patient = [each for each in state.lesions if not each.is_weak], state.names, state.known_patient
    nodules = [
        Nodule(names[each.key], sizes_of(each.result), replace(facts, same_cancer_as=names.get(primary or "", primary)))
        for each in claimed
        if each.result
        for facts in [state.facts_of(each)]
        for primary in [facts.same_cancer_as]
    ]
    if claimed and not nodules:
        patient = replace(patient, reviewed=None)  # A lesion without an outline still keeps a scan from being negative.
    if patient.whole_lungs is None and state.lungs and CUT_OFF in state.lungs.warnings:
        patient = replace(patient, whole_lungs=False)
    assessment = assess(nodules, patient, human=all(each.measurements.human_sized for each in state.outlines.values()))
    unreviewed = {names[each.key] for each in claimed if not each.is_reviewed}
    verdicts = (_unstaged(each) if each.subject in unreviewed else each for each in assessment.verdicts)
    return replace(assessment, verdicts=tuple(verdicts))


def categories(assessment: Assessment) -> list[Category]:
    """Every verdict, also those that say why a guideline was not applied."""
    return [Category(each.system, each.full_text, each.reason, each.subject) for each in assessment.verdicts]


def row(assessment: Assessment, name: str = "") -> dict[str, Value]:
    """Table columns for the nodule called ``name``, or for the study. A guideline that was not applied gives None."""
    columns: dict[str, Value] = {}
    for verdict in assessment.of(name):
        if verdict.system in _TEXT_COLUMNS:
            columns[_TEXT_COLUMNS[verdict.system]] = verdict.text if verdict.value else None
            columns[f"{_TEXT_COLUMNS[verdict.system]}_borderline"] = verdict.alternative or None
        else:
            key, decimals = _NUMBER_COLUMNS[verdict.system]
            columns[key] = None if verdict.number is None else round(verdict.number, decimals)
    return columns


def _unstaged(verdict: Verdict) -> Verdict:
    if verdict.system not in (tnm.SYSTEM, stage.SYSTEM):
        return verdict
    return replace(not_applicable(verdict.system, "not staged until a reader has accepted it"), subject=verdict.subject)


def _entered(entries: Entries, names: dict[str, str]) -> dict[str, Value]:
    """Return what the user entered as columns. Another lesion is given by its name."""
    return {f"entered_{name}": names.get(value, value) for name, value in entries.entered().items()}
