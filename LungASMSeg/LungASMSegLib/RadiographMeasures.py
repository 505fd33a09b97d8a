"""The sizes of a radiograph's segments, as a table and as the two lines of the cardiothoracic ratio."""

import numpy as np
import SimpleITK as sitk
from slicer.i18n import tr as _

from lungseg.mrml import segments
from lungseg.mrml.points import new_line, place_points
from lungseg.mrml.records import RADIOGRAPH_NODES, RadiographRecord
from lungseg.mrml.scene import Segmentation, link_part
from lungseg.mrml.tables import write_table
from lungseg.terminology import SEGMENTS
from lungseg.xray.group_rule import group_at_ratio
from lungseg.xray.layout import ORGANS
from lungseg.xray.settings import XraySettings, chosen_group
from lungseg.xray.sizes import Sizes, measure_masks

# Roles under which a segmentation refers to the nodes that belong to it.
TABLE = "LungSeg.RadiographTable"
HEART_LINE = "LungSeg.HeartLine"
CHEST_LINE = "LungSeg.ChestLine"
LINES = {HEART_LINE: (_("{name} heart width"), (1.0, 0.85, 0.1)), CHEST_LINE: (_("{name} chest width"), (0.1, 1, 1))}
GROUP_LABELS = {"normal": _("Other"), "raised diaphragm": _("Raised diaphragm"), "enlarged heart": _("Enlarged heart")}


def masksOf(fields: Segmentation) -> dict[str, sitk.Image]:
    ids = segments.segment_ids(fields)
    masks = {organ: segments.read_mask(fields, ids[organ]) for organ in ORGANS if organ in ids}
    return {organ: mask for organ, mask in masks.items() if mask is not None}


def measure(masks: dict[str, sitk.Image], record: RadiographRecord) -> tuple[Sizes, str]:
    """Return the sizes of the segments as they are now, and their group."""
    sizes = measure_masks(masks, record.acrossAxis, record.inMillimetres, record.tiltDegrees)
    isGrouped = XraySettings(**record.settings).route != "none"
    return sizes, record.group if isGrouped else group_at_ratio(record.group, sizes.cardiothoracic_ratio)


def writeMeasures(fields: Segmentation) -> None:
    """Bring the table and the lines up to date with the segments, which the user may have edited."""
    volume, record = RADIOGRAPH_NODES.origin(fields)
    sizes, group = measure(masksOf(fields), record)
    name = volume.GetName()
    for (role, (title, colour)), ends in zip(LINES.items(), (sizes.heart_line_lps, sizes.chest_line_lps), strict=True):
        line = fields.GetNodeReference(role)
        if line is None or not line.GetLocked():  # a line that the user unlocked is theirs
            line = new_line(title.format(name=name), colour)
            line.SetAndObserveTransformNodeID(fields.GetTransformNodeID())
            link_part(fields, role, line)
        place_points(line, ends.tolist())
    rows = [{_("Measure"): title, _("Value"): value} for title, value in _tableRows(sizes, group).items()]
    title = _("{name} measurements").format(name=name)
    link_part(fields, TABLE, write_table(fields.GetNodeReference(TABLE), title, rows))


def _tableRows(sizes: Sizes, group: str) -> dict[str, str]:
    ratio = sizes.cardiothoracic_ratio
    label = GROUP_LABELS[chosen_group(group)]
    rows = {_("Cardiothoracic ratio"): "" if np.isnan(ratio) else f"{ratio:.2f}", _("Shape group"): label}
    for title, width in ((_("Heart width [mm]"), sizes.heart_width_mm), (_("Chest width [mm]"), sizes.chest_width_mm)):
        if width is not None:
            rows[title] = f"{width:.0f}"
    title = _("{name} area [cm²]") if sizes.areas_cm2 else _("{name} area [pixels]")
    areas = sizes.areas_cm2 or sizes.areas_px
    return rows | {title.format(name=SEGMENTS[organ].name): f"{area:.0f}" for organ, area in areas.items()}
