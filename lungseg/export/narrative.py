"""What the first page of a CT's report says. The HTML page, the text and the DICOM SR take their words from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lungseg.export import acquisition
from lungseg.export.findings import NOT_REVIEWED, Findings, Row
from lungseg.export.impression import category, impression
from lungseg.export.lesion_words import LesionWords, describe
from lungseg.guidelines.entries import SETTINGS
from lungseg.imaging.read import Scan

TITLE = "Chest CT report"


@dataclass(frozen=True)
class Narrative:
    """Texts that do not apply are empty. ``lesions`` has the most worrying first."""

    context: dict[str, str]
    """The patient if asked for, the indication, the technique and the comparison, by their headings."""
    lesions: Sequence[LesionWords]
    lungs: str
    impression: Sequence[str]
    limitations: Sequence[str]
    comment: str
    reader: str


def narrate(findings: Findings, source: Scan | None = None, *, identify: bool = False) -> Narrative:
    """Put a CT's findings into words. Without ``identify`` they hold no name, ID or date of the patient."""
    scan = source or Scan(findings.image, ())
    names = findings.assessment.by_concern if findings.assessment else tuple(findings.nodules)
    lesions = [describe(findings, name, scan, category(findings, name)) for name in names]
    context = {
        "Patient": acquisition.identity(scan) if identify else "",
        "Indication": _indication(findings.summary),
        "Technique": acquisition.technique(scan),
        "Comparison": _comparison(findings) if lesions or findings.summary.get("entered_reviewed") else "",
    }
    return Narrative(
        context={heading: text for heading, text in context.items() if text},
        lesions=lesions,
        lungs=_lungs(findings.summary),
        impression=list(impression(findings, lesions)),
        limitations=[each for each in findings.warnings if not each.startswith(NOT_REVIEWED)],
        comment=findings.reading.comment,
        reader=findings.reading.reader,
    )


def _indication(summary: Row) -> str:
    age = summary.get("entered_age_years")
    parts = (SETTINGS.get(str(summary.get("entered_setting"))), summary.get("entered_sex"), age and f"{age:g} years")
    text = ", ".join(str(part) for part in parts if part)
    return text and f"{text[0].upper()}{text[1:]}."


def _comparison(findings: Findings) -> str:
    days = sorted({round(float(each)) for row in findings.rows if (each := row.get("entered_days_since"))})
    if days:
        return f"Values entered from {' and '.join(map(str, days))} days earlier."
    return "As entered by the reader." if any(row.get("entered_change") for row in findings.rows) else "None."


def _lungs(summary: Row) -> str:
    return " ".join(_lung_sentences(summary))


def _lung_sentences(summary: Row) -> Iterator[str]:
    if both_ml := summary.get("both_lungs_ml"):
        sides = ", ".join(f"{side} {summary[f'{side}_lung_ml']:.0f}" for side in ("right", "left"))
        yield f"Volume {both_ml:.0f} ml ({sides})."
    if (laa := summary.get("both_lungs_laa950_percent")) is not None:
        yield f"LAA-950 {laa:.1f}%, Perc15 {summary['both_lungs_perc15_hu']:.0f} HU."
