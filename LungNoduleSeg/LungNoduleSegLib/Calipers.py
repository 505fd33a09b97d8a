"""The diameters of the nodules as line markups. They are locked; one that the user unlocks is theirs from then on."""

from collections.abc import Sequence
from typing import TypeAlias

import slicer
from slicer.i18n import tr as _

from lungseg.mrml.nodules import Nodule
from lungseg.mrml.points import new_line, place_points
from lungseg.mrml.scene import Segmentation, file_beside, references, remove_nodes, rename
from lungseg.mrml.tags import source_volume

Line: TypeAlias = slicer.vtkMRMLMarkupsLineNode
ROLE, OWNER = "LungSeg.Calipers", "LungSeg.Caliper"
# By field of Measurements: the name, the colour, and whether it lies in a slice.
LINES = {
    "long_axis_lps": (_("{name} long axis"), (0.1, 1.0, 1.0), True),
    "short_axis_lps": (_("{name} short axis"), (0.4, 1.0, 0.4), True),
    "longest_diameter_lps": (_("{name} longest diameter"), (1.0, 0.4, 0.3), False),
}


def linesOf(segmentation: Segmentation) -> list[Line]:
    return [line for line in references(segmentation, ROLE) if line.GetAttribute(OWNER)]


def update(segmentation: Segmentation, nodules: Sequence[Nodule]) -> None:
    for line in linesOf(segmentation):
        if not line.GetLocked():
            line.RemoveAttribute(OWNER)
    spare = {line.GetAttribute(OWNER): line for line in linesOf(segmentation)}
    scanName = (source_volume(segmentation) or segmentation).GetName()
    with slicer.util.RenderBlocker():
        for nodule in nodules:
            for field, (name, colour, isInSlice) in LINES.items() if nodule.result else ():
                owner = f"{nodule.key} {field}"
                line = spare.pop(owner, None) or _newLine(segmentation, owner, colour, isInSlice)
                rename(line, name.format(name=f"{scanName} {nodule.name}"))
                line.SetAndObserveTransformNodeID(segmentation.GetTransformNodeID())
                place_points(line, getattr(nodule.result and nodule.result.measurements, field))
        remove_nodes(spare.values())


def _newLine(segmentation: Segmentation, owner: str, colour: Sequence[float], isInSlice: bool) -> Line:
    line = new_line(owner, colour)
    line.SetAttribute(OWNER, owner)
    display = line.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetVisibility(segmentation.GetDisplayVisibility())
        display.SetVisibility2D(isInSlice)
        display.SetOccludedVisibility(True)
    segmentation.AddNodeReferenceID(ROLE, line.GetID())
    file_beside(segmentation, line)
    return line
