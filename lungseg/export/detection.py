"""Outlined candidates as findings."""

from dataclasses import replace

import SimpleITK as sitk

from lungseg.export.findings import Findings, Row
from lungseg.export.nodules import nodule_findings
from lungseg.nodules.detection.outline import Outlined
from lungseg.nodules.detection.result import NOTHING_FOUND, Candidate, Detection, score_cutoff

UNREVIEWED = "These are unreviewed candidates, and some may be false. No guideline was applied to them."


def detection_findings(image: sitk.Image, detection: Detection, outlined: Outlined, sensitivity: float) -> Findings:
    """A candidate without an outline keeps its row, with its point and score."""
    names = {candidate: f"Candidate {rank}" for rank, candidate in enumerate(outlined, 1)}
    nodules = {names[candidate]: nodule for candidate, nodule in outlined.items() if nodule}
    borderless = [name for name in names.values() if name not in nodules]
    notes = [UNREVIEWED if outlined else NOTHING_FOUND]
    notes += [f"No border was found for {', '.join(borderless)}; only the point is given."] if borderless else []
    findings = nodule_findings(
        image,
        list(nodules.values()),
        names=list(nodules),
        warnings=[*detection.warnings, *notes],
        settings={"sensitivity": sensitivity, "score_cutoff": round(score_cutoff(sensitivity), 4)},
    )
    measured = {row["segment"]: row for row in findings.rows}
    return replace(
        findings.with_algorithm_types(["automatic"] * len(nodules)),
        rows=[{"segment": name, **_row(candidate), **measured.get(name, {})} for candidate, name in names.items()],
        summary={"candidates": len(outlined), "largest_diameter_mm": findings.summary["largest_diameter_mm"]},
        method="support vector machine" + (f", outlined by {findings.method}" if nodules else ""),
        model=detection.model_name + (f", {findings.model}" if nodules else ""),
    )


def _row(candidate: Candidate) -> Row:
    point = {f"point_lps_{axis}_mm": round(value, 2) for axis, value in zip("xyz", candidate.point_lps, strict=True)}
    return {"score": round(candidate.score, 4), **point}
