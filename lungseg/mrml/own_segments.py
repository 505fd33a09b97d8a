"""The segments that the user has added to any segmentation of a CT."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import slicer

from lungseg.export.findings import Findings
from lungseg.mrml import segments
from lungseg.mrml.lungs import lung_segment_ids, lungs_node
from lungseg.mrml.records import Segmentation, Volume
from lungseg.study.own_segments import OwnSegment
from lungseg.study.study import Study


def segmentations_of(volume: Volume) -> list[Segmentation]:
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [node for node in nodes if segments.source_volume(node) is volume]


def with_added_segments(study: Study, volume: Volume) -> Study:
    """Return a copy of the CT's study that holds them. Segments that serve as its lungs are not among them."""
    study = copy(study)
    study.state = replace(study.state, own_segments=tuple(_added(volume)))
    return study


def with_shown_origins(findings: Findings, *nodes: Segmentation | None) -> Findings:
    """Say of each organ that is a segment of these nodes whether the user has changed it."""
    shown = {
        kind: segments.algorithm_type(node, each)
        for node in filter(None, nodes)
        for kind, each in segments.segment_ids(node).items()
    }
    return findings.with_algorithm_types([shown.get(each.kind, each.algorithm_type) for each in findings.segments])


def _added(volume: Volume) -> Iterator[OwnSegment]:
    for node in segmentations_of(volume):
        taken = {*segments.segment_ids(node).values(), *(lung_segment_ids(node) if node is lungs_node(volume) else ())}
        for segment_id in (each for each in node.GetSegmentation().GetSegmentIDs() if each not in taken):
            segment = node.GetSegmentation().GetSegment(segment_id)
            if (mask := segments.read_mask(node, segment_id)) is not None:
                yield OwnSegment(segment.GetName(), mask, segments.colour_of(segment), segment.GetTerminology())
