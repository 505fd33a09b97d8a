"""Outlined nodules with the guidelines' verdicts, for the panel, the command line and the report alike."""

from collections.abc import Sequence
from dataclasses import replace

import SimpleITK as sitk

from lungseg.export.findings import Category, Findings, Row, Value
from lungseg.export.nodules import default_names, nodule_findings
from lungseg.guidelines import (
    Assessment,
    Nodule,
    NoduleFacts,
    Patient,
    assess,
    brock,
    fleischner,
    growth,
    lung_rads,
    stage,
    tnm,
)
from lungseg.guidelines.entries import Entries
from lungseg.nodules.lobe import with_lobe
from lungseg.nodules.result import NoduleResult
from lungseg.study.history import sizes_of

_TEXT_COLUMNS = {
    tnm.SYSTEM: "clinical_t",
    lung_rads.SYSTEM: "lung_rads",
    fleischner.SYSTEM: "fleischner",
    stage.SYSTEM: "stage_group",
}
_NUMBER_COLUMNS = {brock.SYSTEM: ("brock_probability", 4), growth.SYSTEM: ("doubling_time_days", 1)}
VERDICT_COLUMNS = (*_TEXT_COLUMNS.values(), *(key for key, _ in _NUMBER_COLUMNS.values()))


def assess_nodules(
    nodules: Sequence[NoduleResult],
    *,
    names: Sequence[str] | None = None,
    facts: Sequence[NoduleFacts] | None = None,
    patient: Patient | None = None,
) -> Assessment:
    """Assess all nodules of one study. ``names`` and ``facts`` have an item for each."""
    described = zip(names or default_names(nodules), nodules, facts or [NoduleFacts()] * len(nodules), strict=True)
    study = [Nodule(name, sizes_of(each), entries) for name, each, entries in described]
    return assess(study, patient, human=all(each.measurements.human_sized for each in nodules))


def staged_findings(
    image: sitk.Image,
    nodules: Sequence[NoduleResult],
    *,
    names: Sequence[str] | None = None,
    facts: Sequence[NoduleFacts] | None = None,
    patient: Patient | None = None,
    extra: Sequence[Row] | None = None,
    warnings: Sequence[str] = (),
    settings: Row | None = None,
) -> Findings:
    """Return ``nodule_findings`` with the verdicts and the entries that they rest on."""
    names, facts = names or default_names(nodules), facts or [NoduleFacts()] * len(nodules)
    nodules = [with_lobe(n, None, f.lobe) if f.lobe else n for n, f in zip(nodules, facts, strict=True)]
    assessment = assess_nodules(nodules, names=names, facts=facts, patient=patient)
    columns = [
        {**more, **row(assessment, name), **entered(entries)}
        for name, entries, more in zip(names, facts, extra or [{}] * len(nodules), strict=True)
    ]
    found = nodule_findings(
        image,
        nodules,
        names=names,
        categories=categories(assessment),
        extra=columns,
        warnings=warnings,
        settings=settings,
    )
    summary = {**found.summary, **row(assessment), **entered(patient or Patient())}
    return replace(found, summary=summary, assessment=assessment)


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


def entered(entries: Entries) -> dict[str, Value]:
    """Return what the user entered about the patient or a nodule, as columns."""
    return {f"entered_{name}": value for name, value in entries.entered().items()}
