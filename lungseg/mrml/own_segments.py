"""The segments that the user has added to any segmentation of a CT."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace

import slicer

from lungseg.export.findings import Findings, Row, Segment
from lungseg.mrml import segments
from lungseg.mrml.labelmaps import LABELMAP
from lungseg.mrml.lungs import LUNG_NODES, lungs_node
from lungseg.mrml.scene import Segmentation, Volume
from lungseg.study.contribution import unique_name
from lungseg.study.own_segments import OwnSegment
from lungseg.study.study import Study
from lungseg.study.tumours import GTV_NAMES
from lungseg.terminology import OTHER, SEGMENTS, SegmentKind, kind_from_terminology


def segmentations_of(volume: Volume) -> list[Segmentation]:
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [node for node in nodes if segments.source_volume(node) is volume]


def with_added_segments(study: Study, volume: Volume, nodes: Iterable[Segmentation | None] | None = None) -> Study:
    """Return a copy of the CT's study that holds those of ``nodes``, or of all. Its lungs are not among them.

    They may be many and large, so they are read only for an export.
    """
    study, nodes = copy(study), segmentations_of(volume) if nodes is None else nodes
    study.state = replace(study.state, own_segments=tuple(_added(volume, filter(None, nodes))))
    return study


def own_gtvs(volume: Volume, known: tuple[object, tuple[OwnSegment, ...]]) -> tuple[object, tuple[OwnSegment, ...]]:
    """Return a stamp and the added segments that are named as a GTV. They are read only if ``known`` is outdated."""
    found = [
        (node, each, segment)
        for node in segmentations_of(volume)
        for each in node.GetSegmentation().GetSegmentIDs()
        if GTV_NAMES.match((segment := node.GetSegmentation().GetSegment(each)).GetName() or "")
        if not segment.HasTag(segments.KEY_TAG)
    ]
    stamp = [
        (node.GetID(), each, segment.GetName(), data and data.GetMTime(), parent and parent.GetTransformToWorldMTime())
        for node, each, segment in found
        for data, parent in [(segment.GetRepresentation(LABELMAP), node.GetParentTransformNode())]
    ]
    if stamp == known[0]:
        return known
    masks = ((segment.GetName(), segments.read_mask(node, each)) for node, each, segment in found)
    return stamp, tuple(OwnSegment(name, mask) for name, mask in masks if mask is not None)


def empty_segment_warnings(node: Segmentation | None) -> list[str]:
    own = segments.segment_ids(node).values() if node else ()
    ids = [each for each in node.GetSegmentation().GetSegmentIDs() if each not in own] if node else []
    names = (
        node.GetSegmentation().GetSegment(e).GetName() for e in ids if node and segments.read_mask(node, e) is None
    )
    return [f"{name} is empty and is left out." for name in names]


def _added(volume: Volume, nodes: Iterable[Segmentation]) -> Iterator[OwnSegment]:
    plain = SEGMENTS[OTHER]
    for node in nodes:
        taken = {
            *segments.segment_ids(node).values(),
            *(LUNG_NODES.segment_ids(node) if node is lungs_node(volume) else ()),
        }
        for segment_id in (each for each in node.GetSegmentation().GetSegmentIDs() if each not in taken):
            segment = node.GetSegmentation().GetSegment(segment_id)
            if (mask := segments.read_mask(node, segment_id)) is not None:
                colour, codes = segments.colour_of(segment), segment.GetTerminology()
                yield OwnSegment(
                    segment.GetName(),
                    mask,
                    None if colour == plain.colour else colour,
                    codes * (codes != plain.terminology()),
                )


def as_shown(
    findings: Findings,
    node: slicer.vtkMRMLSegmentationNode,
    ids: Sequence[str],
    measure: Callable[[str], Row],
    last_label: int,
) -> Findings:
    """Complete findings from the segmentation that they were read from.

    Parameters
    ----------
    ids
        The segment ID of each of ``findings.segments``. All other segments of ``node`` are added after them.
    measure
        Gives the sizes of an added segment, from its ID.
    last_label
        The highest value that label maps reserve for the job's own segments.
    """
    segmentation, parts, warnings = node.GetSegmentation(), list[Segment](), list(findings.warnings)

    def described(part: Segment, segment_id: str, style: SegmentKind) -> Segment:
        segment = segmentation.GetSegment(segment_id)
        return replace(
            part,
            name=unique_name(segment.GetName(), [each.name for each in parts]),
            algorithm_type=segments.algorithm_type(node, segment_id),
            own_style=replace(style, colour=segments.colour_of(segment)),
        )

    for part, segment_id in zip(findings.segments, ids, strict=True):
        parts.append(described(part, segment_id, part.style))
    renamed = {old.name: new.name for old, new in zip(findings.segments, parts, strict=True)}
    rows = [{**row, "segment": renamed.get(str(row["segment"]), row["segment"])} for row in findings.rows]
    for segment_id in (each for each in segmentation.GetSegmentIDs() if each not in ids):
        segment, mask = segmentation.GetSegment(segment_id), segments.read_mask(node, segment_id)
        if mask is None:
            warnings.append(f"{segment.GetName()} is empty and is left out.")
            continue
        last_label += 1
        style = kind_from_terminology(segment.GetName(), segment.GetTerminology())
        parts.append(described(Segment(OTHER, mask, label=last_label), segment_id, style))
        rows.append({"segment": parts[-1].name, **measure(segment_id)})
    return replace(findings, segments=parts, rows=rows, warnings=warnings)
