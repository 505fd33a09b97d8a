"""Outlined nodules as findings."""

from collections.abc import Sequence

import SimpleITK as sitk

from lungseg.export.findings import Category, Findings, Row, Segment
from lungseg.nodules.result import SUSPICION_NOTE, NoduleResult


def default_names(nodules: Sequence[NoduleResult]) -> list[str]:
    return [f"{'Mass' if each.measurements.is_mass else 'Nodule'} {number}" for number, each in enumerate(nodules, 1)]


def nodule_findings(
    image: sitk.Image,
    nodules: Sequence[NoduleResult],
    *,
    names: Sequence[str] | None = None,
    categories: Sequence[Category] = (),
    extra: Sequence[Row] | None = None,
    warnings: Sequence[str] = (),
    settings: Row | None = None,
) -> Findings:
    """``extra`` holds further columns for each nodule, and a category names its nodule as its subject."""
    named = list(zip(names or default_names(nodules), nodules, strict=True))
    segments = [
        Segment(kind, each.mask, name, each.measurements.side, label, "semiautomatic")
        for label, (name, each) in enumerate(named, 1)
        for kind in ["mass" if each.measurements.is_mass else "nodule"]
    ]
    rows = [
        {"segment": name, **each.measurements.as_row(), "suspicion": round(each.suspicion, 2), "method": each.method}
        | {"looks_spiculated": each.looks_spiculated}
        | dict(more)
        for (name, each), more in zip(named, extra or [{}] * len(named), strict=True)
    ]
    lobe_notes = [f"{name}: {note}" for name, each in named if (note := each.measurements.lobe_note)]
    largest_mm = max((round(each.measurements.longest_diameter_mm, 2) for each in nodules), default=None)
    return Findings(
        image=image,
        segments=segments,
        rows=rows,
        method=", ".join(dict.fromkeys(each.method for each in nodules)) or "none",
        model=", ".join(dict.fromkeys(each.model_name for each in nodules)) or "none",
        warnings=list(dict.fromkeys([*warnings, *_nodule_warnings(named), *lobe_notes])),
        summary={"nodules": len(nodules), "largest_diameter_mm": largest_mm},
        categories=categories,
        nodules=dict(named),
        settings=dict(settings or {}) | ({"suspicion": SUSPICION_NOTE} if nodules else {}),
    )


def _nodule_warnings(named: Sequence[tuple[str, NoduleResult]]) -> list[str]:
    """Give each warning once, with the names of the nodules that have it unless all do."""
    warnings = dict.fromkeys(warning for _, each in named for warning in each.warnings)
    holders = {warning: [name for name, each in named if warning in each.warnings] for warning in warnings}
    return [text if len(names) == len(named) else f"{', '.join(names)}: {text}" for text, names in holders.items()]
