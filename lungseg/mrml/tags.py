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


def segments_of(node: slicer.vtkMRMLSegmentationNode | None) -> dict[str, slicer.vtkSegment]:
    """Return all segments in their order, by their IDs."""
    return {e: node.GetSegmentation().GetSegment(e) for e in node.GetSegmentation().GetSegmentIDs()} if node else {}


def segment_ids(node: slicer.vtkMRMLSegmentationNode | None) -> dict[str, str]:
    """Return the ID of each segment that lungseg wrote, by key. A copy has the same tags, so the first one counts."""
    return {key: id_ for id_, segment in reversed(segments_of(node).items()) if (key := tag(segment, KEY_TAG))}


def holds_results(node: slicer.vtkMRMLSegmentationNode | None) -> bool:
    """Tell whether lungseg made one of the segments, in this scene or for a file that was loaded."""
    return any(
        e.HasTag(KEY_TAG) or tag(e, ALGORITHM_NAME_TAG).startswith("lungseg") for e in segments_of(node).values()
    )
