"""Lung fields and heart of a radiograph as nodes. It needs no panel."""

import os
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
from slicer.i18n import tr as _

from lungseg.export.findings import Findings, Segment
from lungseg.export.xray import measured_findings
from lungseg.imaging.formats import format_of
from lungseg.mrml import segments
from lungseg.mrml.images import image_from_volume, state_of
from lungseg.mrml.labelmaps import COMPUTED, Labelmap
from lungseg.mrml.points import GREEN, RED, SAME_POINT_MM, new_line, place_points, point_list_of, swap_ras_lps
from lungseg.mrml.records import RADIOGRAPH_NODES, RadiographRecord
from lungseg.mrml.scene import (
    Segmentation,
    Volume,
    all_or_nothing,
    link_part,
    present,
    require_present,
    while_present,
)
from lungseg.mrml.tables import write_part_table
from lungseg.mrml.undo import Step, UndoHistory, first_result_step
from lungseg.mrml.waiting import in_thread
from lungseg.progress import Progress
from lungseg.study.contribution import unique_name
from lungseg.terminology import OTHER, SEGMENTS, kind_from_terminology
from lungseg.xray.group_rule import group_at_ratio
from lungseg.xray.layout import ORGANS
from lungseg.xray.result import XrayResult
from lungseg.xray.segment import segment_xray
from lungseg.xray.settings import XraySettings, chosen_group
from lungseg.xray.sizes import Sizes, measure_masks

LANDMARK_SCALE = 1.3  # % of the view
OUTLINE_FILL = 0.12
# Roles under which a segmentation refers to the nodes that belong to it.
TABLE, LANDMARKS = "LungSeg.RadiographTable", "LungSeg.Landmarks"
LINES = {
    "LungSeg.HeartLine": (_("{name} heart width"), (1.0, 0.85, 0.1)),
    "LungSeg.ChestLine": (_("{name} chest width"), (0.1, 1, 1)),
}
GROUP_LABELS = {"normal": _("Other"), "raised diaphragm": _("Raised diaphragm"), "enlarged heart": _("Enlarged heart")}


def isRadiograph(volume: Volume | None) -> bool:
    sides = sorted(volume.GetImageData().GetDimensions()) if volume and volume.GetImageData() else [0, 0]
    return sides[0] == 1 < sides[1]


class RadiographLogic:
    def __init__(self) -> None:
        self.notes: list[str] = []
        """What became of the user's edits in the last call."""
        self._lastFit: tuple[tuple[Any, ...], XrayResult] | None = None
        """It makes dragging a landmark quick, and stands after all that it was computed from."""
        self.history = UndoHistory()
        """``history.undo(fields)`` takes the last ``segment`` back."""

    def segment(
        self,
        volume: Volume,
        output: Segmentation | None = None,
        *,
        model: str | os.PathLike[str] | None = None,
        settings: XraySettings | None = None,
        progress: Progress | None = None,
    ) -> Segmentation:
        """Segment into ``output``, through its dragged landmarks if it has any, and return that node.

        A new node is made if there is no ``output`` or if it holds the results of another volume.
        """
        output = None if segments.holds_other_results(output, volume) else output
        record = RadiographRecord(os.path.abspath(model) if model else None, asdict(settings or XraySettings()))
        restore, self._lastFit = _restorer(output), None
        fields = self._update(volume, output, record, self.movedLandmarks(output), progress)
        ours = RADIOGRAPH_NODES.attribute, ORGANS, (TABLE, LANDMARKS, *LINES)
        first = first_result_step(fields, bool(output), *ours, self.movedLandmarks)
        self.history.add(Step(fields, _("Apply"), restore) if restore else first)
        return fields

    def freeFitOfDeletedVolume(self) -> None:
        if self._lastFit and not present(self._lastFit[0][0]):
            self._lastFit = None

    def showOnly(self, fields: Segmentation) -> None:
        """Show this result, and hide the other results of its radiograph."""
        film = segments.source_volume(fields)
        for other in (each for each in RADIOGRAPH_NODES.nodes() if segments.source_volume(each) is film):
            roles = LINES if other is fields else (*LINES, LANDMARKS)
            for node in filter(None, (other, *map(other.GetNodeReference, roles))):
                node.SetDisplayVisibility(other is fields)

    def movedLandmarks(self, fields: Segmentation | None) -> list[int]:
        """Return the landmarks that the fit goes through, and those that were dragged since."""
        record = RADIOGRAPH_NODES.of(fields)
        return sorted({*record.moved, *_dragged(fields)}) if record and _landmarkList(fields) else []

    def needsRefit(self, fields: Segmentation) -> bool:
        return bool(_dragged(fields))

    def refit(self, fields: Segmentation, progress: Progress | None = None, *, reset: bool = False) -> None:
        """Make the outlines pass through the dragged landmarks, or with ``reset`` let go of them."""
        volume, record = RADIOGRAPH_NODES.origin(fields)
        self._update(volume, fields, record, [] if reset else self.movedLandmarks(fields), progress)

    def findings(self, fields: Segmentation) -> Findings:
        """Return the segments as they are now, with the user's edits and own segments, for ``export.save.save``."""
        volume, record = RADIOGRAPH_NODES.origin(fields)
        ids = segments.segment_ids(fields)
        edited = (organ for organ in ORGANS if organ not in ids or segments.is_edited(fields, ids[organ]))
        warnings = [*record.warnings, *(f"{SEGMENTS[organ].name} was edited by hand." for organ in edited)]
        settings, masks = XraySettings(**record.settings), masksOf(fields)
        found = measured_findings(image_from_volume(volume), masks, *measure(masks, record), record.modelName, settings)
        found = replace(found, warnings=warnings, settings={**found.settings, "moved_landmarks": len(record.moved)})
        return _asShown(found, fields, record)

    def _update(
        self,
        volume: Volume,
        fields: Segmentation | None,
        record: RadiographRecord,
        moved: list[int],
        progress: Progress | None,
    ) -> Segmentation:
        basis, progress = (
            (volume, state_of(volume), record.modelPath, record.settings),
            while_present(progress, volume, fields),
        )
        if self._lastFit is None or self._lastFit[0] != basis:
            work = partial(
                segment_xray, image_from_volume(volume), record.modelPath, settings=XraySettings(**record.settings)
            )
            self._lastFit = basis, in_thread(lambda report: work(progress=report), progress)
        require_present(volume)
        result = fit = self._lastFit[1]
        points = _landmarkList(fields)
        if points is not None and moved and points.GetNumberOfControlPoints() == len(result.landmarks_lps):
            result = result.refitted({i: swap_ras_lps(points.GetNthControlPointPositionWorld(i)) for i in moved})
        else:
            moved = []
        parts = [fields.GetNodeReference(role) for role in (TABLE, LANDMARKS)] if fields else []
        with all_or_nothing(fields, *parts):
            known = segments.segment_ids(fields)
            fields = fields or segments.new_segmentation(volume, _("{name} lung fields").format(name=volume.GetName()))
            segments.attach(fields, volume)
            self.notes = segments.write_segments(fields, _segmentsOf(result, fit))
            for organ, segmentId in segments.segment_ids(fields).items():
                if organ not in known:  # the film must show through
                    fields.GetDisplayNode().SetSegmentOpacity2DFill(segmentId, OUTLINE_FILL)
            record = replace(
                record,
                modelName=result.model_name,
                group=result.group,
                acrossAxis=result.across_axis,
                tiltDegrees=result.tilt_degrees,
                inMillimetres=result.areas_cm2 is not None and not _hasScreenSpacing(volume),
                landmarks=_writeLandmarks(fields, result),
                moved=moved,
                warnings=list(result.warnings),
            )
            RADIOGRAPH_NODES.store(fields, record)
            writeMeasures(fields)
        return fields


def _segmentsOf(result: XrayResult, automatic: XrayResult) -> dict[str, Segment | None]:
    """A mask that differs from the ``automatic`` one was shaped by the user's landmarks."""

    def segment(organ: str) -> Segment:
        mask, plain = result.boxes[organ], automatic.boxes.get(organ)
        isSame = plain is not None and np.array_equal(*map(sitk.GetArrayViewFromImage, (mask, plain)))
        return Segment(organ, mask, algorithm_type="automatic" if isSame else "semiautomatic")

    return {organ: segment(organ) if organ in result.boxes else None for organ in ORGANS}


def _restorer(fields: Segmentation | None) -> Callable[[], None] | None:
    """Return a call that brings back the result that the node holds now, if any. Later edits are carried back to it."""
    if fields is None or (record := RADIOGRAPH_NODES.of(fields)) is None:
        return None
    ids, points = segments.segment_ids(fields), _landmarkList(fields)
    saved = {e: (fields.GetAttribute(COMPUTED.format(key=e)), segments.algorithm_type(fields, ids[e])) for e in ids}
    areNormal = list(map(points.GetNthControlPointSelected, range(len(record.landmarks)))) if points else []

    def restore() -> None:
        earlier: dict[str, Segment | None] = dict.fromkeys(each for each in ORGANS if each not in saved)
        for organ in filter(saved.__contains__, ORGANS):
            if labelmap := Labelmap.decoded(saved[organ][0], fields):  # Otherwise Apply has left the segment alone.
                mask = labelmap.to_mask(fields)
                earlier[organ] = None if mask is None else Segment(organ, mask, algorithm_type=saved[organ][1])
        dragged = RADIOGRAPH_NODES.origin(fields)[1].moved  # These stay where they are, to be fitted through.
        with all_or_nothing(fields):
            segments.write_segments(fields, earlier)
            RADIOGRAPH_NODES.store(fields, record)
            if points := _landmarkList(fields):
                with slicer.util.NodeModify(points):
                    for index, isNormal in enumerate(areNormal):
                        points.SetNthControlPointSelected(index, isNormal)
                        if index not in dragged:
                            points.SetNthControlPointPosition(index, *record.landmarks[index])
            writeMeasures(fields)

    return restore


def _asShown(findings: Findings, fields: Segmentation, record: RadiographRecord) -> Findings:
    """Give the segments the names, colours and origins that the scene shows, and add those that the user has made."""
    ids, shown, rows = segments.segment_ids(fields), segments.segments_of(fields), list(findings.rows)
    parts = {ids[each.kind]: each for each in findings.segments}
    labels, warnings = count(len(ORGANS) + 1), list(findings.warnings)
    for segmentId in [each for each in shown if each not in parts]:
        segment, mask = shown[segmentId], segments.read_mask(fields, segmentId)
        if mask is None:
            warnings.append(f"{segment.GetName()} is empty and is left out.")
            continue
        style, sizes = (
            kind_from_terminology(segment.GetName(), segment.GetTerminology()),
            measure({ORGANS[0]: mask}, record)[0],
        )
        parts[segmentId] = Segment(OTHER, mask, f"{OTHER} {segmentId}", label=next(labels), own_style=style)
        areaCm2 = round(sizes.areas_cm2[ORGANS[0]], 1) if sizes.areas_cm2 else None
        rows.append({"segment": parts[segmentId].name, "area_cm2": areaCm2, "area_px": sizes.areas_px[ORGANS[0]]})
    names: dict[object, str] = {}
    for segmentId, part in parts.items():
        name = names[part.name] = unique_name(shown[segmentId].GetName(), list(names.values()))
        style, origin = (
            replace(part.style, colour=segments.colour_of(shown[segmentId])),
            segments.algorithm_type(fields, segmentId),
        )
        parts[segmentId] = replace(part, name=name, algorithm_type=origin, own_style=style)
    rows = [{**row, "segment": names.get(row["segment"], row["segment"])} for row in rows]
    return replace(findings, segments=list(parts.values()), rows=rows, warnings=warnings)


def _hasScreenSpacing(volume: Volume) -> bool:
    """Slicer takes the pixel size of a picture file from its dots per inch, which say nothing about the patient."""
    storage = volume.GetStorageNode()
    path = Path((storage and storage.GetFileName()) or "")
    if not path.is_file() or format_of(path) != "picture":
        return False
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return bool(np.allclose(reader.GetSpacing()[:2], volume.GetSpacing()[:2]))


def _landmarkList(fields: Segmentation | None) -> slicer.vtkMRMLMarkupsNode | None:
    """Return the list of landmarks, or None unless it still has one point for each."""
    record, points = RADIOGRAPH_NODES.of(fields), fields and fields.GetNodeReference(LANDMARKS)
    return points if record and points and points.GetNumberOfControlPoints() == len(record.landmarks) else None


def _dragged(fields: Segmentation) -> list[int]:
    points, record = _landmarkList(fields), RADIOGRAPH_NODES.of(fields)
    if points is None or record is None:
        return []
    distances = np.linalg.norm(slicer.util.arrayFromMarkupsControlPoints(points) - record.landmarks, axis=1)
    dragged = np.flatnonzero(distances > 10 * SAME_POINT_MM).tolist()
    return dragged if len(dragged) < len(distances) else []  # all move when a transform is hardened


def _writeLandmarks(fields: Segmentation, result: XrayResult) -> list[list[float]]:
    """Hidden until asked for. Abnormal landmarks are drawn as not selected."""
    points = fields.GetNodeReference(LANDMARKS)
    if points is None:
        points = point_list_of(fields, LANDMARKS, _("{name} landmarks"), GREEN)
        points.GetDisplayNode().SetColor(*RED)
        points.GetDisplayNode().SetGlyphScale(LANDMARK_SCALE)
        points.SetDisplayVisibility(False)
    with slicer.util.NodeModify(points):
        points.SetFixedNumberOfControlPoints(False)
        place_points(points, result.landmarks_lps.tolist())
        for index, abnormal in enumerate(result.abnormal.tolist()):
            points.SetNthControlPointSelected(index, not abnormal)
        points.SetFixedNumberOfControlPoints(True)
    return slicer.util.arrayFromMarkupsControlPoints(points).tolist()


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
    for (role, (title, colour)), ends in zip(LINES.items(), (sizes.heart_line_lps, sizes.chest_line_lps), strict=True):
        line = fields.GetNodeReference(role)
        if line is None or not line.GetLocked():  # a line that the user unlocked is theirs
            line = link_part(fields, role, new_line(title.format(name=volume.GetName()), colour))
            line.SetAndObserveTransformNodeID(fields.GetTransformNodeID())
        place_points(line, ends.tolist())
    rows = [{_("Measure"): title, _("Value"): value} for title, value in _tableRows(sizes, group).items()]
    write_part_table(fields, TABLE, _("{name} measurements"), rows)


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
