"""The pictures of each lesion in a report, with the earlier scan beside the later where there is one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lungseg.export.findings import FOCAL_KINDS, Category, Findings, Segment
from lungseg.export.impression import shown_verdicts
from lungseg.export.narrative import Narrative
from lungseg.export.page import figure, group, tag
from lungseg.export.pictures import PLANES, Painter, extent
from lungseg.guidelines import growth
from lungseg.study.change import LesionChange
from lungseg.study.parts.follow_up import CHANGE, changes_by_name

LESIONS_WITH_PICTURES = 20  # With many metastases, more would make the file slow to write and to open.
_COMPARED_PLANES = ("axial", "coronal")


def key_pictures(findings: Findings, narrative: Narrative, painter: Painter) -> Iterator[str]:
    segments = {each.name: each for each in findings.segments if each.kind in FOCAL_KINDS}
    titles = {each.name: f"{each.title}: {each.phrase}" for each in (*narrative.rows, *narrative.folded)}
    if findings.assessment is None:  # Without verdicts no lesion is left out as weak.
        titles |= {name: name for name in segments if name not in titles}
    changes, earlier = {}, None
    if comparison := findings.comparison:
        changes = changes_by_name(findings.state)
        earlier = Painter(replace(findings, image=comparison.earlier.image, segments=[]))
    titles |= {name: f"{name}: {each.status}" for name, each in changes.items() if not each.later}
    for name, title in list(titles.items())[:LESIONS_WITH_PICTURES]:
        views = [figure(painter.locator(segments[name]), "Whole slice")] if name in segments else []
        views += _beside_earlier(earlier, painter, changes[name], name) if earlier else _planes(painter, segments[name])
        yield group("section", [tag("h3", title), group("div", views, "close"), _reasons(findings, name)])


def _planes(painter: Painter, segment: Segment) -> Iterator[str]:
    for view, plane in zip(painter.close_ups(segment), PLANES, strict=True):
        yield figure(view, plane.capitalize(), f"{segment.name}, {plane}")


def _beside_earlier(earlier: Painter, later: Painter, change: LesionChange, name: str) -> Iterator[str]:
    """Show both scans at one scale. Where a scan has no outline, its picture is of the place that corresponds."""
    size_mm = max(extent(each.mask)[1] for each in (change.earlier, change.later) if each)
    width_mm = later.close_width_mm(size_mm)
    visits = (("Earlier", earlier, change.earlier, change.earlier_lps), ("Now", later, change.later, change.later_lps))
    for plane in _COMPARED_PLANES:
        for when, painter, result, centre_lps in visits:
            outlines = [Segment("mass" if result.measurements.is_mass else "nodule", result.mask)] if result else []
            view = painter.close_up(plane, np.array(centre_lps), width_mm, outlines)
            yield figure(view, f"{when}, {plane}", f"{name}, {when.lower()}, {plane}")
    if curve := change.growth_curve:
        yield _plot(curve)


def _plot(curve: growth.GrowthCurve) -> str:
    """Draw the volumes over time, from zero, with the exponential that fits them."""
    last_day, top_mm3 = curve.days[-1], max(*curve.volumes_mm3, *map(curve.fitted_mm3, curve.days))

    def place(day: float, volume_mm3: float) -> tuple[float, float]:
        return round(8 + 84 * day / last_day, 1), round(84 - 68 * volume_mm3 / top_mm3, 1)

    line = " ".join("{},{}".format(*place(day, curve.fitted_mm3(day))) for day in np.linspace(0, last_day, 20))
    dots = (
        '<circle cx="{}" cy="{}" r="2.5"/>'.format(*place(*each))
        for each in zip(curve.days, curve.volumes_mm3, strict=True)
    )
    drawing = (
        f'<svg viewBox="0 0 100 100" font-size="9" role="img"><path d="M8 14V84H94" fill="none" stroke="grey"/>'
        f'<polyline points="{line}" fill="none" stroke="#d98e04"/>{"".join(dots)}<text x="4" y="10">{top_mm3:.0f} mm³'
        f'</text><text x="96" y="96" text-anchor="end">{last_day:.0f} days</text></svg>'
    )
    return group("figure", [drawing, tag("figcaption", "Growth")])


def _reasons(findings: Findings, name: str) -> str:
    """Explain a lesion's change, and the categories that it has."""
    categories = findings.categories_of(name)
    if findings.assessment:
        verdicts = shown_verdicts(findings, name) if name in findings.nodules else []
        categories = [each for each in categories if each.system == CHANGE]
        repeated = (growth.SYSTEM,) if categories else ()
        categories += [
            Category(each.system, each.text, each.reason) for each in verdicts if each.system not in repeated
        ]
    return group("ul", (tag("li", f"{each.system}: {each.value}. {each.reason}") for each in categories), "small")
