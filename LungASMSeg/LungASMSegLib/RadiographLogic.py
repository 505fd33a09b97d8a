"""Lung fields and heart of a radiograph as nodes. It needs no panel."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
from slicer.i18n import tr as _

from LungASMSegLib.Colours import GREEN, RED
from LungASMSegLib.RadiographMeasures import LINES, TABLE, masksOf, measure, writeMeasures
from LungASMSegLib.Results import BeforeApply
from lungseg.export.findings import Findings, Row, Segment
from lungseg.export.xray import measured_findings
from lungseg.imaging.formats import format_of
from lungseg.mrml import segments
from lungseg.mrml.images import image_from_volume, state_of
from lungseg.mrml.own_segments import as_shown
from lungseg.mrml.points import SAME_POINT_MM, new_point_list, place_points, swap_ras_lps
from lungseg.mrml.records import RADIOGRAPH_NODES, RadiographRecord
from lungseg.mrml.scene import (
    Segmentation,
    Volume,
    all_or_nothing,
    file_beside,
    link_part,
    require_present,
    while_present,
)
from lungseg.mrml.undo import UndoHistory
from lungseg.progress import Progress
from lungseg.terminology import SEGMENTS
from lungseg.xray.layout import ORGANS
from lungseg.xray.result import XrayResult
from lungseg.xray.segment import segment_xray
from lungseg.xray.settings import XraySettings

LANDMARKS = "LungSeg.Landmarks"  # the role under which a segmentation refers to its point list
LANDMARK_SCALE = 1.3  # % of the view
OUTLINE_FILL = 0.12


class LastFit:
    def __init__(self) -> None:
        self._last: tuple[tuple[Any, ...], XrayResult] | None = None

    def get(self, volume: Volume, record: RadiographRecord, progress: Progress | None) -> XrayResult:
        """Fits anew if the volume, the model or the settings differ from the last ones."""
        key = volume.GetID(), state_of(volume), record.modelPath, record.settings
        if self._last is None or self._last[0] != key:
            image, settings = image_from_volume(volume), XraySettings(**record.settings)
            result = segment_xray(image, record.modelPath, settings=settings, progress=while_present(progress, volume))
            require_present(volume)
            self._last = key, result
        return self._last[1]

    def forgetIfDeleted(self) -> None:
        """Free the fit of a volume that has left the scene."""
        if self._last is not None and slicer.mrmlScene.GetNodeByID(self._last[0][0]) is None:
            self.forget()

    def forget(self) -> None:
        self._last = None


def isRadiograph(volume: Volume | None) -> bool:
    sides = sorted(volume.GetImageData().GetDimensions()) if volume and volume.GetImageData() else [0, 0]
    return sides[0] == 1 < sides[1]


class RadiographLogic:
    def __init__(self) -> None:
        self.notes: list[str] = []
        """What became of the user's edits in the last call."""
        self.lastFit = LastFit()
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
        record = RadiographRecord.new(model, settings or XraySettings())
        self.lastFit.forget()
        before, points = BeforeApply.of(output, ORGANS), _landmarkList(output)
        normal = (
            [points.GetNthControlPointSelected(i) for i in range(points.GetNumberOfControlPoints())] if points else []
        )
        fields = self._update(volume, output, record, self.movedLandmarks(output), progress)
        roles, restored = (TABLE, LANDMARKS, *LINES), partial(_afterUndo, fields, normal)
        self.history.add(before.step(fields, roles, lambda: bool(self.movedLandmarks(fields)), restored))
        return fields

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
        warnings = [*record.warnings, *(f"{SEGMENTS[organ].name} was edited by hand." for organ in _changed(fields))]
        settings, masks = XraySettings(**record.settings), masksOf(fields)
        found = measured_findings(image_from_volume(volume), masks, *measure(masks, record), record.modelName, settings)
        found = replace(found, warnings=warnings, settings={**found.settings, "moved_landmarks": len(record.moved)})
        ids = [segments.segment_ids(fields)[part.kind] for part in found.segments]
        return as_shown(found, fields, ids, lambda segmentId: _area(fields, segmentId, record), len(ORGANS))

    def _update(
        self,
        volume: Volume,
        fields: Segmentation | None,
        record: RadiographRecord,
        moved: list[int],
        progress: Progress | None,
    ) -> Segmentation:
        result = fit = self.lastFit.get(volume, record, while_present(progress, fields))
        points = _landmarkList(fields)
        if points is not None and moved and points.GetNumberOfControlPoints() == len(result.landmarks_lps):
            result = result.refitted({i: swap_ras_lps(points.GetNthControlPointPositionWorld(i)) for i in moved})
        else:
            moved = []
        parts = [fields.GetNodeReference(role) for role in (TABLE, LANDMARKS)] if fields else []
        with all_or_nothing(fields, *parts):
            known = segments.segment_ids(fields) if fields else {}
            fields = fields or segments.new_segmentation(volume, _("{name} lung fields").format(name=volume.GetName()))
            segments.attach(fields, volume)
            file_beside(volume, fields)
            self.notes = segments.write_segments(fields, _segmentsOf(result, fit))
            for organ, segmentId in segments.segment_ids(fields).items():
                if organ not in known:  # the film must show through
                    fields.GetDisplayNode().SetSegmentOpacity2DFill(segmentId, OUTLINE_FILL)
            replace(
                record,
                modelName=result.model_name,
                group=result.group,
                acrossAxis=result.across_axis,
                tiltDegrees=result.tilt_degrees,
                inMillimetres=result.areas_cm2 is not None and not _hasScreenSpacing(volume),
                landmarks=_writeLandmarks(fields, volume, result),
                moved=moved,
                warnings=list(result.warnings),
            ).storeIn(fields)
            writeMeasures(fields)
        return fields


def _segmentsOf(result: XrayResult, automatic: XrayResult) -> dict[str, Segment | None]:
    """A mask that differs from the ``automatic`` one was shaped by the user's landmarks."""

    def segment(organ: str) -> Segment:
        mask, plain = result.boxes[organ], automatic.boxes.get(organ)
        isSame = plain is not None and np.array_equal(*map(sitk.GetArrayViewFromImage, (mask, plain)))
        return Segment(organ, mask, algorithm_type="automatic" if isSame else "semiautomatic")

    return {organ: segment(organ) if organ in result.boxes else None for organ in ORGANS}


def _area(fields: Segmentation, segmentId: str, record: RadiographRecord) -> Row:
    sizes = measure({ORGANS[0]: segments.read_mask(fields, segmentId)}, record)[0]
    areaCm2 = round(sizes.areas_cm2[ORGANS[0]], 1) if sizes.areas_cm2 else None
    return {"area_cm2": areaCm2, "area_px": sizes.areas_px[ORGANS[0]]}


def _afterUndo(fields: Segmentation, normal: list[bool], undone: RadiographRecord | None) -> None:
    """Put the landmarks where the earlier fit had them. Those that the user dragged stay, to be fitted through."""
    points, record = _landmarkList(fields), RADIOGRAPH_NODES.origin(fields)[1]
    if points is not None:
        with slicer.util.NodeModify(points):
            for index, (position, isNormal) in enumerate(zip(record.landmarks, normal, strict=False)):
                points.SetNthControlPointSelected(index, isNormal)
                if undone is None or index not in undone.moved:
                    points.SetNthControlPointPosition(index, *position)
    writeMeasures(fields)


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


def _changed(fields: Segmentation) -> list[str]:
    ids = segments.segment_ids(fields)
    return [organ for organ in ORGANS if organ not in ids or segments.is_edited(fields, ids[organ])]


def _writeLandmarks(fields: Segmentation, volume: Volume, result: XrayResult) -> list[list[float]]:
    """Hidden until asked for. Abnormal landmarks are drawn as not selected."""
    points = fields.GetNodeReference(LANDMARKS)
    if points is None:
        points = new_point_list(_("{name} landmarks").format(name=volume.GetName()), GREEN, volume)
        points.GetDisplayNode().SetColor(*RED)
        points.GetDisplayNode().SetGlyphScale(LANDMARK_SCALE)
        points.SetDisplayVisibility(False)
        link_part(fields, LANDMARKS, points)
    with slicer.util.NodeModify(points):
        points.SetFixedNumberOfControlPoints(False)
        place_points(points, result.landmarks_lps.tolist())
        for index, abnormal in enumerate(result.abnormal.tolist()):
            points.SetNthControlPointSelected(index, not abnormal)
        points.SetFixedNumberOfControlPoints(True)
    return slicer.util.arrayFromMarkupsControlPoints(points).tolist()
