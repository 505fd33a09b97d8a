"""A lesion's volumes at all visits and the exponential through them, as a plot chart."""

import numpy as np
import slicer
from slicer.i18n import tr as _

from lungseg.guidelines.growth import GrowthCurve
from lungseg.mrml.scene import add_node, link, link_part
from lungseg.mrml.tables import write_table

CHART, TABLE, SERIES = "LungSeg.GrowthChart", "LungSeg.GrowthTable{number}", "LungSeg.GrowthSeries{number}"
DAYS, VOLUME = "days", "volume_mm3"
COLOUR, CURVE_POINTS = (0.0, 0.45, 0.7), 25


def update(segmentation: slicer.vtkMRMLSegmentationNode, name: str, curve: GrowthCurve) -> slicer.vtkMRMLPlotChartNode:
    chart = segmentation.GetNodeReference(CHART) or add_node("vtkMRMLPlotChartNode", _("Growth curve"))
    link_part(segmentation, CHART, chart)
    fitted = [(day, curve.fitted_mm3(day)) for day in np.linspace(0, curve.days[-1], CURVE_POINTS).tolist()]
    lines = {_("Measured"): list(zip(curve.days, curve.volumes_mm3, strict=True)), _("Exponential fit"): fitted}
    chart.RemoveAllPlotSeriesNodeIDs()
    for number, (title, points) in enumerate(lines.items()):
        tableRole, seriesRole = TABLE.format(number=number), SERIES.format(number=number)
        rows = [{DAYS: round(float(day), 1), VOLUME: round(volume, 1)} for day, volume in points]
        table = write_table(segmentation.GetNodeReference(tableRole), _("Growth: {part}").format(part=title), rows)
        series = segmentation.GetNodeReference(seriesRole) or add_node("vtkMRMLPlotSeriesNode", title)
        link_part(segmentation, tableRole, table)
        link(segmentation, seriesRole, series)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName(DAYS)
        series.SetYColumnName(VOLUME)
        series.SetPlotType(series.PlotTypeScatter)
        series.SetMarkerStyle(series.MarkerStyleNone if points is fitted else series.MarkerStyleCircle)
        series.SetLineStyle(series.LineStyleSolid if points is fitted else series.LineStyleNone)
        series.SetColor(*COLOUR)
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    chart.SetTitle(name)
    chart.SetXAxisTitle(_("Days from the first scan"))
    chart.SetYAxisTitle(_("Volume (mm³)"))
    return chart
