"""Gives the segmentations in a scene of release 0.1.0 what later releases store with theirs."""

import json

import slicer

from lungseg.mrml import edits, segments
from lungseg.mrml.labelmaps import Labelmap
from lungseg.mrml.scene import file_beside
from lungseg.mrml.tags import ALGORITHM_TYPE_TAG, FINGERPRINT_TAG, segment_ids, set_algorithm_type, source_volume

NODULE_KEY = "nodule_"


def upgrade(node: slicer.vtkMRMLSegmentationNode) -> None:
    """No voxel changes. A segmentation that needs nothing is left alone."""
    get, volume = node.GetSegmentation().GetSegment, source_volume(node)
    ids = {key: id_ for key, id_ in segment_ids(node).items() if not get(id_).HasTag(ALGORITHM_TYPE_TAG)}
    if ids and volume is not None and volume.GetImageData() is not None:
        segments.attach(node, volume)
        file_beside(volume, node)
    for key, segment_id in ids.items():
        segment = get(segment_id)
        if not segment.HasTag(FINGERPRINT_TAG):
            set_algorithm_type(segment, "manual")
        elif segments.is_edited(node, segment_id):
            set_algorithm_type(segment, "semiautomatic")
        else:
            set_algorithm_type(segment, "semiautomatic" if _was_guided(node, key) else "automatic")
            if not key.startswith(NODULE_KEY):
                edits.store(node, key, Labelmap.from_segment(segment), None)


def _was_guided(node: slicer.vtkMRMLSegmentationNode, key: str) -> bool:
    """Whether the record of the segment, in format version 1, holds a click, a point or a dragged landmark."""
    if key.startswith(NODULE_KEY):
        record = _record(node, "LungSeg.Nodules")
        nodule: dict = next((each for each in record.get("nodules", ()) if f"{NODULE_KEY}{each['number']}" == key), {})
        accepted_at = [each["pointIjk"] for each in record.get("candidates") or () if each["noduleKey"] == key]
        at_candidate = any(
            all(abs(a - b) < 1e-3 for a, b in zip(point, nodule.get("clickIjk") or point, strict=True))
            for point in accepted_at
        )
        return not at_candidate or bool(nodule.get("looseness"))
    record = _record(node, "LungSeg.Lungs") | _record(node, "LungSeg.Radiograph")
    return any(map(record.get, ("lungPointsLps", "notLungPointsLps", "moved")))


def _record(node: slicer.vtkMRMLSegmentationNode, attribute: str) -> dict:
    try:
        return json.loads(node.GetAttribute(attribute) or "")["record"]
    except (ValueError, KeyError, TypeError):
        return {}
