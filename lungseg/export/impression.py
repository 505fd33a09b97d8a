"""The few lines that conclude a report: the finding that matters most, its category and the next step."""

from collections.abc import Iterator, Sequence

from lungseg.export.findings import Findings
from lungseg.export.lesion_words import LesionWords
from lungseg.export.limitations import listed
from lungseg.guidelines import Status, Verdict, fleischner, lung_rads, recist, stage, tnm
from lungseg.guidelines.entries import GROUND_GLASS, PART_SOLID, QUESTIONS
from lungseg.guidelines.nodule import rounded

_MOST_STAGED, _MOST_NAMED = 3, 4  # The impression must stay a few lines long.
_WORRYING_COURSES = ("growing", "growing slowly", "new")


def shown_verdicts(findings: Findings, name: str) -> list[Verdict]:
    """Return the verdicts with a value. A nodule that nobody calls a cancer gets a T only in a staging."""
    is_staged = findings.patient.setting == "staging" or findings.nodules[name].measurements.is_mass
    verdicts = findings.assessment.of(name) if findings.assessment else []
    return [each for each in verdicts if each.value and (is_staged or each.status is not Status.CONDITIONAL)]


def impression(findings: Findings, lesions: Sequence[LesionWords]) -> Iterator[str]:
    yield from _provisional(lesions)
    yield _lead(findings, lesions) if lesions else _without_lesions(findings)
    yield from list(_stages(findings, lesions))[:_MOST_STAGED]
    responses = (each for each in findings.categories_of("") if each.system == recist.SYSTEM)
    yield from (f"{each.system}: {each.value}. {each.reason}" for each in responses)
    yield from _advice(findings, lesions)
    yield from findings.conclusions
    if findings.patient.significant_finding:
        see = ": see the comment" if findings.state.reading.comment else ""
        yield f"There is a significant finding other than lung cancer{see}."


def _provisional(lesions: Sequence[LesionWords]) -> Iterator[str]:
    if count := sum(not each.is_reviewed for each in lesions):
        verb = "are" if count > 1 else "is"
        which = f"{count} of {len(lesions)} findings {verb}" if lesions[1:] else "The finding is"
        yield f"Provisional. {which} automatic and not reviewed, and may be false."


def _lead(findings: Findings, lesions: Sequence[LesionWords]) -> str:
    """Name the most worrying lesion, and the others that are growing, new or hollow."""
    first, sizes_mm = lesions[0], [each.size_mm for each in lesions[1:]]
    if not first.is_sure:
        largest_mm = max(each.size_mm for each in lesions)
        return f"No lesion is sure enough to be named. Candidates of up to {largest_mm} mm need review."
    sentences = [f"{first.name}: {first.phrase} ({first.image})."]
    if first.proposal:
        sentences.append(
            f"It may have a benign pattern ({first.proposal}), which no category counts until it is confirmed."
        )
    if sizes_mm:
        count = "One further lesion of" if len(sizes_mm) == 1 else f"{len(sizes_mm)} further lesions of up to"
        sentences.append(f"{count} {max(sizes_mm)} mm.")
    for course in _WORRYING_COURSES:
        if names := [each.name for each in lesions[1:] if each.course == course]:
            sentences.append(f"{course.capitalize()}: {listed(names, _MOST_NAMED)}.")
    if names := [each.name for each in lesions[1:] if findings.nodules[each.name].measurements.wall_thickness_mm]:
        sentences.append(f"Cavitary: {listed(names, _MOST_NAMED)}.")
    return " ".join(sentences)


def _without_lesions(findings: Findings) -> str:
    if any(not each.is_weak for each in findings.state.lesions):
        return "No lesion could be outlined; see the limitations."
    if findings.patient.reviewed:
        return "No pulmonary nodule."
    if findings.state.search:
        return "No nodule is listed. Until a reader has searched the whole scan, this does not make it negative."
    return "The lungs were not searched for nodules."


def _stages(findings: Findings, lesions: Sequence[LesionWords]) -> Iterator[str]:
    """A T in the impression reads as a diagnosis, so only the leading lesion gets one unless entered as a cancer."""
    for lesion in lesions:
        verdicts = {each.system: each for each in shown_verdicts(findings, lesion.name)}
        leads, size = lesion is lesions[0], _t_size(findings, lesion.name)
        if group := verdicts.get(stage.SYSTEM):
            yield f"{tnm.SYSTEM}, {lesion.name}: {group.reason[0].lower()}{group.reason[1:]} {size}"
        elif (t := verdicts.get(tnm.SYSTEM)) and (t.status is Status.GIVEN or leads):
            yield f"{tnm.SYSTEM}, {lesion.name}: {t.full_text}. {size} The stage group needs N and M."
    if findings.patient.setting == "staging" and lesions and not lesions[0].is_reviewed:
        yield f"{lesions[0].name} gets no T category until a reader has accepted it."


def _t_size(findings: Findings, name: str) -> str:
    measured = findings.nodules[name].measurements
    texture = findings.state.facts_of(findings.lesions[name]).texture or measured.nodule_type
    if texture == PART_SOLID:
        return f"The solid part's longest diameter is {rounded(measured.solid_longest_diameter_mm)} mm."
    unsolid = ", with no solid part" * (texture == GROUND_GLASS)
    return f"Its longest diameter is {rounded(measured.longest_diameter_mm)} mm{unsolid}."


def _advice(findings: Findings, lesions: Sequence[LesionWords]) -> Iterator[str]:
    """Give the study's category with its next step or, where a guideline is silent, what keeps it so."""
    verdicts = findings.assessment.of() if findings.assessment else []
    for verdict in verdicts:
        if verdict.value and verdict.system == lung_rads.SYSTEM:
            yield f"{verdict.system} category {verdict.full_text}. Next step: {verdict.next_step}."
        elif verdict.value and verdict.next_step:
            yield f"Next step by {verdict.system}: {verdict.full_text}."
        elif verdict.value:
            yield f"{verdict.system}: {verdict.full_text}. {verdict.reason}"
        elif verdict.status is Status.NOT_APPLICABLE and verdict.rank:
            yield f"Outside {verdict.system}. {verdict.reason}"
    missing = dict.fromkeys(name for each in verdicts for name in each.missing)
    if missing and not any(each.value for each in verdicts):
        wanted = ", ".join(QUESTIONS[name].label.lower() for name in missing)
        yield f"{_work_up(findings, lesions)}No guideline was applied. Not stated: {wanted}."
    elif findings.patient.setting == "incidental" and not any(e.value or e.rank for e in verdicts):
        yield from (f"No next step by {e.system}. {e.reason}" for e in verdicts if e.system == fleischner.SYSTEM)


def _work_up(findings: Findings, lesions: Sequence[LesionWords]) -> str:
    masses = [each for each in lesions if findings.nodules[each.name].measurements.is_mass]
    if any(each.is_sure for each in masses):
        return "A mass needs a work-up. "
    return "If a candidate proves to be a mass, it needs a work-up. " if masses else ""
