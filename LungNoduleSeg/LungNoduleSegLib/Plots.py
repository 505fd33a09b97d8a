"""The plot charts of a lesion: its histogram with the fitted mixture, and its volumes at all visits."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
import slicer
from slicer.i18n import tr as _

from lungseg.guidelines.growth import GrowthCurve
from lungseg.mrml.scene import Segmentation, add_node, link, link_part
from lungseg.mrml.tables import Rows, write_table
from lungseg.nodules.methods.mixture import HistogramFit

HISTOGRAM, GROWTH = "LungSeg.Histogram", "LungSeg.Growth"
"""These begin the roles under which the segmentation of the nodules refers to a chart, its tables and its series."""
GREY, BLACK = (0.6, 0.6, 0.6), (0.0, 0.0, 0.0)
COLOURS = ((0.0, 0.45, 0.7), (0.84, 0.37, 0.0), (0.0, 0.62, 0.45), (0.8, 0.47, 0.65), (0.9, 0.62, 0.0))
HU, DAYS, VOLUME = "HU", "days", "volume_mm3"
PERCENT_PER_100_HU = 100 * 100
CURVE_POINTS = 25
Series = slicer.vtkMRMLPlotSeriesNode


class _Line(NamedTuple):
    """One column of a table, drawn over its first column. Without a line, its points are drawn."""

    title: str
    table: slicer.vtkMRMLTableNode
    column: str
    rgb: Sequence[float]
    style: int = Series.LineStyleSolid


def isHistogramShown(node: Segmentation | None) -> bool:
    """Tell whether the layout has a view of this study's histogram."""
    chart = node and node.GetNodeReference(f"{HISTOGRAM}Chart")
    views = slicer.util.getNodesByClass("vtkMRMLPlotViewNode")
    return chart is not None and any(view.IsMappedInLayout() and view.GetPlotChartNode() is chart for view in views)


def histogram(node: Segmentation, name: str, fit: HistogramFit) -> slicer.vtkMRMLPlotChartNode:
    parts = {f"{n}: {e.family}, {e.mean_hu:.0f} HU, {e.weight:.0%}": e.density for n, e in enumerate(fit.components, 1)}
    wholes = {_("Observed"): fit.observed, _("Mixture"): fit.fitted}
    rows = [
        {HU: round(float(hu), 1)}
        | {title: round(float(values[index]) * PERCENT_PER_100_HU, 3) for title, values in (wholes | parts).items()}
        for index, hu in enumerate(fit.hu)
    ]
    if shown := node.GetNodeReference(f"{HISTOGRAM}Chart"):  # A view logs errors while a series lacks its column.
        shown.RemoveAllPlotSeriesNodeIDs()
    table = _table(node, f"{HISTOGRAM}Table", _("Nodule histogram values"), rows)
    lines = [_Line(title, table, title, rgb) for title, rgb in zip(wholes, (GREY, BLACK), strict=True)]
    lines += [_Line(title, table, title, rgb, Series.LineStyleDash) for title, rgb in zip(parts, cycle(COLOURS))]
    chart = _chart(node, HISTOGRAM, _("Nodule histogram"), lines)
    title = _("{name} and its surroundings: KS {ks:.3f}, correlation {correlation:.3f}")
    chart.SetTitle(title.format(name=name, ks=fit.ks, correlation=fit.correlation))
    chart.SetXAxisTitle(_("Attenuation (HU)"))
    chart.SetYAxisTitle(_("% of voxels per 100 HU"))
    return chart


def growth(node: Segmentation, name: str, curve: GrowthCurve) -> slicer.vtkMRMLPlotChartNode:
    days, lines = np.linspace(0, curve.days[-1], CURVE_POINTS).tolist(), list[_Line]()
    for title, points, style in (
        (_("Measured"), zip(curve.days, curve.volumes_mm3, strict=True), Series.LineStyleNone),
        (_("Exponential fit"), zip(days, map(curve.fitted_mm3, days), strict=True), Series.LineStyleSolid),
    ):
        rows = [{DAYS: round(float(day), 1), VOLUME: round(volume, 1)} for day, volume in points]
        table = _table(node, f"{GROWTH}Table{len(lines)}", _("Growth: {part}").format(part=title), rows)
        lines.append(_Line(title, table, VOLUME, COLOURS[0], style))
    chart = _chart(node, GROWTH, _("Growth curve"), lines)
    chart.SetTitle(name)
    chart.SetXAxisTitle(_("Days from the first scan"))
    chart.SetYAxisTitle(_("Volume (mm³)"))
    return chart


def _table(node: Segmentation, role: str, name: str, rows: Rows) -> slicer.vtkMRMLTableNode:
    return link_part(node, role, write_table(node.GetNodeReference(role), name, rows))


def _chart(node: Segmentation, kind: str, name: str, lines: Sequence[_Line]) -> slicer.vtkMRMLPlotChartNode:
    role = f"{kind}Chart"
    chart = link_part(node, role, node.GetNodeReference(role) or add_node("vtkMRMLPlotChartNode", name))
    with slicer.util.NodeModify(chart):
        chart.RemoveAllPlotSeriesNodeIDs()
        for number, line in enumerate(lines):
            chart.AddAndObservePlotSeriesNodeID(_series(node, f"{kind}Series{number}", line).GetID())
        chart.SetTitleFontSize(14)
        chart.SetLegendFontSize(12)
    return chart


def _series(node: Segmentation, role: str, line: _Line) -> slicer.vtkMRMLPlotSeriesNode:
    series = node.GetNodeReference(role) or add_node("vtkMRMLPlotSeriesNode", line.title)
    link(node, role, series)
    with slicer.util.NodeModify(series):
        series.SetName(line.title)  # The legend shows it.
        series.SetAndObserveTableNodeID(line.table.GetID())
        series.SetXColumnName(line.table.GetColumnName(0))
        series.SetYColumnName(line.column)
        series.SetPlotType(Series.PlotTypeScatter)
        series.SetMarkerStyle(
            Series.MarkerStyleCircle if line.style == Series.LineStyleNone else Series.MarkerStyleNone
        )
        series.SetLineStyle(line.style)
        series.SetColor(*line.rgb)
    return series
