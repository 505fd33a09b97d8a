"""The segments that the user has added to any segmentation of a CT."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace

from lungseg.mrml import segments
from lungseg.mrml.lungs import LUNG_NODES, lungs_node
from lungseg.mrml.scene import Segmentation, Volume, segmentations
from lungseg.mrml.tags import KEY_TAG, segments_of
from lungseg.study.state import OwnSegment
from lungseg.study.study import Study
from lungseg.study.tumours import GTV_NAMES
from lungseg.terminology import OTHER, SEGMENTS


def segmentations_of(volume: Volume) -> list[Segmentation]:
    return [node for node in segmentations() if segments.source_volume(node) is volume]


def with_added_segments(study: Study, volume: Volume, nodes: Iterable[Segmentation | None] | None = None) -> Study:
    """Return a copy of the CT's study that holds those of ``nodes``, or of all. Its lungs are not among them.

    They may be many and large, so they are read only for an export.
    """
    study, nodes = copy(study), segmentations_of(volume) if nodes is None else nodes
    study.state = replace(study.state, own_segments=tuple(_added(volume, filter(None, nodes))))
    return study


def own_gtvs(volume: Volume, known: tuple[object, tuple[OwnSegment, ...]]) -> tuple[object, tuple[OwnSegment, ...]]:
    """Return a stamp and the added segments that are named as a GTV. They are read only if ``known`` is outdated."""
    others = ((node, *each) for node in segmentations_of(volume) for each in segments_of(node).items())
    found = [
        (node, id_, e.GetName())
        for node, id_, e in others
        if not e.HasTag(KEY_TAG) and GTV_NAMES.match(e.GetName() or "")
    ]
    if (stamp := [(node.GetID(), name, segments.stamp(node, id_)) for node, id_, name in found]) == known[0]:
        return known
    masks = ((name, segments.read_mask(node, id_)) for node, id_, name in found)
    return stamp, tuple(OwnSegment(name, mask) for name, mask in masks if mask is not None)


def empty_segment_warnings(node: Segmentation | None) -> list[str]:
    empty = (each for id_, each in segments.others_in(node).items() if segments.read_mask(node, id_) is None)
    return [f"{each.GetName()} is empty and is left out." for each in empty]


def _added(volume: Volume, nodes: Iterable[Segmentation]) -> Iterator[OwnSegment]:
    plain = SEGMENTS[OTHER]
    for node in nodes:
        lungs = LUNG_NODES.segment_ids(node) if node is lungs_node(volume) else ()
        for segment_id, segment in segments.others_in(node).items():
            if segment_id not in lungs and (mask := segments.read_mask(node, segment_id)) is not None:
                colour, codes = segments.colour_of(segment), segment.GetTerminology()
                look = None if colour == plain.colour else colour, "" if codes == plain.terminology() else codes
                yield OwnSegment(segment.GetName(), mask, *look)
