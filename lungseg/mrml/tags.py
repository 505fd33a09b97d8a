"""The tags that say which result a segment is and how it came about. Slicer loads this file at its start."""

import slicer
import vtk

from lungseg import __version__

KEY_TAG = "LungSeg.Key"
FINGERPRINT_TAG = "LungSeg.Fingerprint"
# Slicer's Export to DICOM reads these two, and calls a segment without them manual.
ALGORITHM_TYPE_TAG = "DICOM.SegmentAlgorithmType"
ALGORITHM_NAME_TAG = "DICOM.SegmentAlgorithmName"
SOURCE_ROLE = slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole()


def tag(segment: slicer.vtkSegment, name: str) -> str:
    """Return the value of a tag, or "" if the segment lacks it."""
    value = vtk.reference("")
    return str(value) if segment.GetTag(name, value) else ""


def set_algorithm_type(segment: slicer.vtkSegment, algorithm_type: str) -> None:
    """Mark a segment as "automatic", "semiautomatic" or "manual"."""
    segment.SetTag(ALGORITHM_TYPE_TAG, algorithm_type.upper())
    if algorithm_type != "manual":
        segment.SetTag(ALGORITHM_NAME_TAG, f"lungseg {__version__}")


def source_volume(node: slicer.vtkMRMLSegmentationNode) -> slicer.vtkMRMLVolumeNode | None:
    return node.GetNodeReference(SOURCE_ROLE)


def segment_ids(node: slicer.vtkMRMLSegmentationNode) -> dict[str, str]:
    """Return the ID of each segment that lungseg wrote, by key."""
    segmentation = node.GetSegmentation()
    keys = {id_: tag(segmentation.GetSegment(id_), KEY_TAG) for id_ in reversed(segmentation.GetSegmentIDs())}
    return {key: id_ for id_, key in keys.items() if key}  # a copy of a segment has its tags too: the first one counts


def holds_results(node: slicer.vtkMRMLSegmentationNode | None) -> bool:
    """Tell whether lungseg made one of the segments, in this scene or for a file that was loaded."""
    if node is None:
        return False
    segments = map(node.GetSegmentation().GetSegment, node.GetSegmentation().GetSegmentIDs())
    return any(each.HasTag(KEY_TAG) or tag(each, ALGORITHM_NAME_TAG).startswith("lungseg") for each in segments)
