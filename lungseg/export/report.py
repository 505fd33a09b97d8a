"""One study as a self-contained HTML page, with no name, ID, date or path in it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path

from lungseg.export.findings import FOCAL_KINDS, Category, Findings, Segment
from lungseg.export.page import embedded, group, pairs, table, tag, write_page
from lungseg.export.pictures import PLANES, Painter


def write_report(findings: Findings, path: Path) -> None:
    painter = Painter(replace(findings, segments=[*findings.backdrop, *findings.segments]))
    write_page(
        "Chest radiograph report" if painter.is_radiograph else "Chest CT report", _body(findings, painter), path
    )


def _body(findings: Findings, painter: Painter) -> Iterator[str]:
    focal = [] if painter.is_radiograph else [each for each in findings.segments if each.kind in FOCAL_KINDS]
    focal_names = {segment.name for segment in focal}
    yield from (tag("p", warning, "warning") for warning in findings.warnings)
    yield tag("h2", "Overview")
    yield group("div", (embedded(view, "Overview with the segments outlined") for view in painter.overview()), "views")
    for style in dict.fromkeys(segment.style for segment in painter.segments):
        yield f'<span class="key" style="border-color: rgb{style.colour}">{escape(style.name)}</span>'
    if painter.is_radiograph:
        yield tag("p", "The picture is blurred away from the outlines, where radiographs may carry a name.")
    yield tag("h2", "Measurements")
    yield pairs(findings.summary, per_column=5)
    if rows := [row for row in findings.telling_rows if row.get("segment") not in focal_names]:
        yield table(rows)
    yield from _categories(findings.categories_of(""))
    for segment in focal:
        yield group("section", _lesion(findings, painter, segment))
    yield tag("h2", "Method")
    yield pairs({"method": findings.method, "model": findings.model, **findings.settings}, per_column=5)


def _lesion(findings: Findings, painter: Painter, segment: Segment) -> Iterator[str]:
    yield tag("h2", segment.name)
    views = zip(painter.close_ups(segment), PLANES, strict=True)
    yield group("div", (embedded(view, f"{segment.name}, {plane}") for view, plane in views), "views")
    yield from _categories(findings.categories_of(segment.name))
    for row in findings.rows:
        if row.get("segment") == segment.name:
            yield pairs({key: value for key, value in row.items() if key != "segment"}, per_column=11)


def _categories(categories: Sequence[Category]) -> Iterator[str]:
    if categories:
        yield table([{"system": each.system, "category": each.value, "reason": each.reason} for each in categories])
