"""A nodule's histogram and the mixture fitted to it, as a plot chart."""

import slicer
from slicer.i18n import tr as _

from lungseg.mrml.scene import add_node, link, link_part
from lungseg.mrml.tables import write_table
from lungseg.nodules.methods.mixture import HistogramFit

CHART, TABLE, SERIES = "LungSeg.HistogramChart", "LungSeg.HistogramTable", "LungSeg.HistogramSeries{number}"
GREY, BLACK = (0.6, 0.6, 0.6), (0.0, 0.0, 0.0)
COMPONENT_COLOURS = ((0.0, 0.45, 0.7), (0.84, 0.37, 0.0), (0.0, 0.62, 0.45), (0.8, 0.47, 0.65), (0.9, 0.62, 0.0))
HU_COLUMN = "HU"
PERCENT_PER_100_HU = 100 * 100


def isShown(segmentation: slicer.vtkMRMLSegmentationNode | None) -> bool:
    """Tell whether the layout has a view of this study's chart."""
    chart = segmentation and segmentation.GetNodeReference(CHART)
    views = slicer.util.getNodesByClass("vtkMRMLPlotViewNode")
    return chart is not None and any(view.IsMappedInLayout() and view.GetPlotChartNode() is chart for view in views)


def update(segmentation: slicer.vtkMRMLSegmentationNode, name: str, fit: HistogramFit) -> slicer.vtkMRMLPlotChartNode:
    curves = {_("Observed"): (fit.observed, GREY), _("Mixture"): (fit.fitted, BLACK)}
    for index, each in enumerate(fit.components):
        title = f"{index + 1}: {each.family}, {each.mean_hu:.0f} HU, {each.weight:.0%}"
        curves[title] = each.density, COMPONENT_COLOURS[index % len(COMPONENT_COLOURS)]
    rows = [
        {HU_COLUMN: round(float(hu), 1)}
        | {title: round(float(values[index]) * PERCENT_PER_100_HU, 3) for title, (values, _colour) in curves.items()}
        for index, hu in enumerate(fit.hu)
    ]
    table = write_table(segmentation.GetNodeReference(TABLE), _("Nodule histogram values"), rows)
    chart = segmentation.GetNodeReference(CHART) or add_node("vtkMRMLPlotChartNode", _("Nodule histogram"))
    link_part(segmentation, TABLE, table)
    link_part(segmentation, CHART, chart)
    with slicer.util.NodeModify(chart):
        chart.RemoveAllPlotSeriesNodeIDs()
        for number, (title, (_values, colour)) in enumerate(curves.items()):
            chart.AddAndObservePlotSeriesNodeID(_series(segmentation, number, table, title, colour).GetID())
        title = _("{name} and its surroundings: KS {ks:.3f}, correlation {correlation:.3f}")
        chart.SetTitle(title.format(name=name, ks=fit.ks, correlation=fit.correlation))
        chart.SetXAxisTitle(_("Attenuation (HU)"))
        chart.SetYAxisTitle(_("% of voxels per 100 HU"))
        chart.SetTitleFontSize(14)
        chart.SetLegendFontSize(12)
    return chart


def _series(
    segmentation: slicer.vtkMRMLSegmentationNode,
    number: int,
    table: slicer.vtkMRMLTableNode,
    column: str,
    colour: tuple[float, float, float],
) -> slicer.vtkMRMLPlotSeriesNode:
    role = SERIES.format(number=number)
    series = segmentation.GetNodeReference(role) or add_node("vtkMRMLPlotSeriesNode", column)
    link(segmentation, role, series)
    with slicer.util.NodeModify(series):
        series.SetName(column)  # the legend shows it
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName(HU_COLUMN)
        series.SetYColumnName(column)
        series.SetPlotType(series.PlotTypeScatter)
        series.SetMarkerStyle(series.MarkerStyleNone)
        series.SetLineStyle(series.LineStyleSolid if colour in (GREY, BLACK) else series.LineStyleDash)
        series.SetColor(*colour)
    return series
