"""The way back from deleting a nodule, merging it or outlining it anew. Each step touches that nodule alone."""

import math
from dataclasses import replace

from slicer.i18n import tr as _

from lungseg.mrml import segments
from lungseg.mrml.nodules import Nodule
from lungseg.mrml.scene import all_or_nothing
from lungseg.mrml.study import SceneStudy, scene_study
from lungseg.mrml.study_record import StudyRecord
from lungseg.mrml.undo import Step

SAME_POINT_MM = 0.01


def beforeRedo(study: SceneStudy, nodule: Nodule) -> Step:
    """Entries that the user makes after the new outline stay."""
    node, key, name = study.node, nodule.key, nodule.name

    def question() -> str:
        segmentId = segments.segment_ids(node).get(key)
        isEdited = segmentId is not None and segments.is_edited(node, segmentId)
        return _("You have edited {name} since. Undo that too?").format(name=name) if isEdited else ""

    return replace(_step(study, nodule, _("the new outline of {name}").format(name=name)), question=question)


def beforeDelete(study: SceneStudy, nodule: Nodule) -> Step:
    """The candidates that it was accepted from count as accepted again."""
    return _step(study, nodule, _("deleting {name}").format(name=nodule.name))


def beforeMerge(study: SceneStudy, kept: Nodule, other: Nodule) -> Step:
    """Both nodules come back as they were."""
    gone, changed = beforeDelete(study, other), beforeRedo(study, kept)
    name = _("merging {other} into {kept}").format(other=other.name, kept=kept.name)
    return replace(changed, name=name, revert=lambda: (gone.revert(), changed.revert()))


def _step(study: SceneStudy, nodule: Nodule, name: str) -> Step:
    """The step holds the record without transforms, and no CT, so it neither goes stale nor keeps a scan alive."""
    node, number, key = study.node, nodule.record.number, nodule.key
    saved, then = segments.SavedSegment.of(node, nodule.segmentId), StudyRecord.stored_in(node)

    def revert() -> None:
        study = scene_study(segments.source_volume(node))
        record, old = study.record, then.in_world(study.volume)
        lesions = {each.number: each for each in record.state.lesions}
        lesion = next(each for each in old.state.lesions if each.number == number)
        lesions[number] = replace(lesion, facts=lesions.get(number, lesion).facts)
        state = replace(record.state, lesions=tuple(lesions[each] for each in sorted(lesions)))
        if state.search and old.state.search:
            accepted = [
                each.candidate.point_lps for each in old.state.search.candidates if each.lesion_number == number
            ]
            candidates = tuple(
                replace(each, is_rejected=False, lesion_number=number)
                if any(math.dist(at, each.candidate.point_lps) < SAME_POINT_MM for at in accepted)
                else each
                for each in state.search.candidates
            )
            state = replace(state, search=replace(state.search, candidates=candidates))
        provenance = record.provenance | {each: old.provenance[each] for each in old.provenance.keys() & {number}}
        with all_or_nothing(node):
            saved.put_back(node)
            study.store(replace(record, state=state, provenance=provenance, selected_key=key))

    return Step(node, name, revert)
