"""The way back from deleting a nodule or outlining it anew. Each step touches that nodule alone."""

from dataclasses import replace

import slicer
from slicer.i18n import tr as _

from LungNoduleSegLib.Study import Nodule
from LungNoduleSegLib.StudyRecord import StudyRecord
from lungseg.mrml import segments
from lungseg.mrml.scene import all_or_nothing
from lungseg.mrml.undo import Step


def beforeRedo(node: slicer.vtkMRMLSegmentationNode, nodule: Nodule) -> Step:
    """Entries that the user makes after the new outline stay."""
    saved, old = segments.SavedSegment.of(node, nodule.segmentId), nodule.record
    key, name = nodule.key, nodule.name

    def revert() -> None:
        record = StudyRecord.of(node)
        record.nodules = [replace(old, facts=each.facts) if each.key == key else each for each in record.nodules]
        _putBack(node, saved, record, key)

    def question() -> str:
        segmentId = segments.segment_ids(node).get(key)
        isEdited = segmentId is not None and segments.is_edited(node, segmentId)
        return _("You have edited {name} since. Undo that too?").format(name=name) if isEdited else ""

    return Step(node, _("the new outline of {name}").format(name=name), revert, question)


def beforeDelete(node: slicer.vtkMRMLSegmentationNode, nodule: Nodule) -> Step:
    """A candidate that lies in a nodule never counts as rejected, so the decisions come back with the segment."""
    saved, old = segments.SavedSegment.of(node, nodule.segmentId), nodule.record

    def revert() -> None:
        record = StudyRecord.of(node)
        record.nodules = sorted([*record.nodules, old], key=lambda each: each.number)
        _putBack(node, saved, record, old.key)

    return Step(node, _("deleting {name}").format(name=nodule.name), revert)


def _putBack(node: slicer.vtkMRMLSegmentationNode, saved: segments.SavedSegment, record: StudyRecord, key: str) -> None:
    with all_or_nothing(node):
        saved.put_back(node)
        replace(record, selectedKey=key).storeIn(node)
