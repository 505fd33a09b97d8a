"""One CT with its nodules, as they are in the scene now."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk
import slicer
from slicer.i18n import tr as _

from LungNoduleSegLib import Placement
from LungNoduleSegLib.StudyRecord import ATTRIBUTE, NoduleRecord, StudyRecord
from lungseg.errors import InputError
from lungseg.guidelines import NoduleFacts
from lungseg.mrml import segments
from lungseg.mrml.images import ijk_to_local, ijk_to_ras, image_from_volume, state_of
from lungseg.mrml.labelmaps import LABELMAP
from lungseg.mrml.scene import all_or_nothing, link, require_present, while_present
from lungseg.mrml.shown import unique_name
from lungseg.nodules.measure import measure_nodule
from lungseg.nodules.result import NoduleResult
from lungseg.progress import Progress

FILL_OPACITY = 0.1  # the texture of a nodule must stay readable


@dataclass(frozen=True)
class Nodule:
    """A segment with its record. If it cannot be measured, ``result`` is None and ``problem`` says why."""

    record: NoduleRecord
    segmentId: str
    name: str
    isEdited: bool
    result: NoduleResult | None
    problem: str

    @property
    def key(self) -> str:
        return self.record.key

    def holds(self, pointLps: Sequence[float]) -> bool:
        if self.result is None:
            return False
        mask = self.result.mask
        index = mask.TransformPhysicalPointToIndex([float(value) for value in pointLps])
        return all(0 <= at < size for at, size in zip(index, mask.GetSize(), strict=True)) and bool(mask[index])


class _Measured(NamedTuple):
    stamp: object
    """Quick to get, and changes whenever ``basis`` may have."""
    basis: object
    isEdited: bool
    result: NoduleResult | None
    problem: str


def studyNodes() -> list[slicer.vtkMRMLSegmentationNode]:
    return [node for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if node.GetAttribute(ATTRIBUTE)]


class Study:
    """All that lasts is in the scene. This object adds a copy of the image and the measurements, to be quick."""

    def __init__(self, volume: slicer.vtkMRMLScalarVolumeNode) -> None:
        self.volume = volume
        self._image: tuple[object, sitk.Image] | None = None
        self._followed: object = None
        self._measured: dict[str, _Measured] = {}

    @property
    def node(self) -> Any:
        """The segmentation node that holds the nodules. It is None until the first change."""
        return next((node for node in studyNodes() if segments.source_volume(node) is self.volume), None)

    @property
    def record(self) -> StudyRecord:
        """A copy; ``changing`` gives one that is stored."""
        return StudyRecord.of(self.node)

    def image(self) -> sitk.Image:
        if self._image is None or self._image[0] != state_of(self.volume):
            self._image = state_of(self.volume), image_from_volume(self.volume)
        return self._image[1]

    def whilePresent(self, progress: Progress | None) -> Progress:
        """``progress``, which stops the job once the CT or its nodules have been deleted."""
        return while_present(progress, self.volume, self.node)

    @contextmanager
    def changing(self, *, withSegments: bool = False) -> Iterator[StudyRecord]:
        """Store the record after the block. If that fails, the scene is as it was."""
        require_present(self.volume)
        record = self.record
        with all_or_nothing(self.node if withSegments else None):
            node = self.node or self._newNode(record)
            yield record
            record.storeIn(node)

    def segment(self, segmentId: str) -> slicer.vtkSegment:
        segment = self.node and self.node.GetSegmentation().GetSegment(segmentId)
        if segment is None:
            raise InputError(_("The nodules of this CT have no segment {id}.").format(id=segmentId))
        return segment

    def nodules(self) -> list[Nodule]:
        """In the order in which they were added. Those that have changed are measured again."""
        node = self.node
        if node is None:
            return []
        record, state = StudyRecord.of(node), state_of(self.volume)
        if state != self._followed:
            self._followVolume(node, record)
            self._followed = state
        ids, found = segments.segment_ids(node), list[Nodule]()
        for each in record.nodules:
            if each.key in ids:
                name = unique_name(node.GetSegmentation().GetSegment(ids[each.key]).GetName(), [n.name for n in found])
                measured = self._measure(node, ids[each.key], each, state)
                found.append(Nodule(each, ids[each.key], name, measured.isEdited, measured.result, measured.problem))
        return found

    def nodule(self, key: str | None) -> Nodule | None:
        return next((each for each in self.nodules() if each.key == key), None)

    def noduleAt(self, pointLps: Sequence[float]) -> Nodule | None:
        return next((each for each in self.nodules() if each.holds(pointLps)), None)

    def overlaps(self) -> list[str]:
        """A warning for each two nodules of which one covers the other's centre."""

        def covers(one: Nodule, other: Nodule) -> bool:
            return other.result is not None and one.holds(other.result.measurements.centre_lps)

        message = _("{0} and {1} overlap. If they are one lesion, delete one of them.")
        return [
            message.format(a.name, b.name) for a, b in combinations(self.nodules(), 2) if covers(a, b) or covers(b, a)
        ]

    def factsOf(self, nodule: Nodule, others: Sequence[Nodule]) -> NoduleFacts:
        facts = dict(nodule.record.facts)
        if primary := facts.get("same_cancer_as"):  # one that is gone keeps its key, which names no other nodule
            facts["same_cancer_as"] = next((each.name for each in others if each.key == primary), primary)
        return NoduleFacts(**facts)

    def otherSegmentIds(self) -> list[str]:
        """Of the segments that the user has added to the segmentation, and which are not nodules."""
        node, taken = self.node, {each.segmentId for each in self.nodules()}
        return [each for each in node.GetSegmentation().GetSegmentIDs() if each not in taken] if node else []

    def remember(self, record: NoduleRecord, result: NoduleResult) -> None:
        """Take ``result`` for the segment that has just been written from it."""
        node = self.node
        self._measured.pop(record.key, None)
        self._measure(node, segments.segment_ids(node)[record.key], record, state_of(self.volume), result)

    def _newNode(self, record: StudyRecord) -> slicer.vtkMRMLSegmentationNode:
        node = segments.new_segmentation(self.volume, _("{name} nodules").format(name=self.volume.GetName()))
        node.GetDisplayNode().SetOpacity2DFill(FILL_OPACITY)
        node.GetDisplayNode().SetSliceIntersectionThickness(2)
        link(node, Placement.FOLLOWED_TRANSFORM, self.volume.GetParentTransformNode())
        record.ijkToRas = ijk_to_local(self.volume).ravel().tolist()
        record.storeIn(node)
        return node

    def _followVolume(self, node: slicer.vtkMRMLSegmentationNode, record: StudyRecord) -> None:
        geometry = ijk_to_local(self.volume).ravel().tolist()
        wasHardened = not np.allclose(geometry, record.ijkToRas, atol=1e-3)
        if wasHardened:
            replace(record, ijkToRas=geometry).storeIn(node)
        Placement.follow(node, self.volume, wasHardened)

    def _measure(
        self,
        node: slicer.vtkMRMLSegmentationNode,
        segmentId: str,
        record: NoduleRecord,
        state: object,
        known: NoduleResult | None = None,
    ) -> _Measured:
        segment, parent = node.GetSegmentation().GetSegment(segmentId), node.GetParentTransformNode()
        labelmap, context = segment.GetRepresentation(LABELMAP), (state, record.facts.get("texture"))
        stamp = context, labelmap and labelmap.GetMTime(), parent and parent.GetTransformToWorldMTime()
        last = self._measured.get(record.key)
        if last is not None and last.stamp == stamp:
            return last
        basis, isEdited = None, True
        try:
            mask, isEdited = segments.read_mask(node, segmentId), segments.is_edited(node, segmentId)
            if mask is None:
                raise InputError(_("Its segment is empty. Draw it in Segment Editor, or delete it."))
            basis = context, sitk.Hash(mask), mask.GetSize(), ijk_to_ras(mask).tolist()
            known = last.result if last is not None and last.basis == basis else known
            measured = _Measured(stamp, basis, isEdited, known or self._resultOf(mask, record, isEdited), "")
        except InputError as error:
            measured = _Measured(stamp, basis, isEdited, None, str(error))
        self._measured[record.key] = measured
        return measured

    def _resultOf(self, mask: sitk.Image, record: NoduleRecord, isEdited: bool) -> NoduleResult:
        result = measure_nodule(self.image(), mask, nodule_type=record.facts.get("texture"))
        if isEdited:
            return result
        warnings = tuple(dict.fromkeys([*record.warnings, *result.warnings]))
        return replace(result, method=record.method, model_name=record.modelName, warnings=warnings)
