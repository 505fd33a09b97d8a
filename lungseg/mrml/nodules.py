"""The adapters that carry a study's lesions and lymph nodes to the segments of one node, and the user's edits back."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
import slicer
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.imaging.grid import Grid, as_point
from lungseg.imaging.mask_geometry import cropped
from lungseg.mrml import segments
from lungseg.mrml.editor import segments_changed
from lungseg.mrml.scene import Segmentation
from lungseg.mrml.study_record import Provenance, StudyRecord
from lungseg.mrml.tags import set_algorithm_type
from lungseg.nodules.result import EDITED, NoduleResult
from lungseg.staging.nodes import measure_node
from lungseg.study import review
from lungseg.study.contribution import Segment
from lungseg.study.lymph_nodes import LymphNode
from lungseg.study.parts.lesions import located, measured, origin
from lungseg.study.state import LesionRecord, Snapshot, StudyState
from lungseg.study.undo import for_undo, undone
from lungseg.terminology import SEGMENTS


@dataclass(frozen=True)
class Nodule:
    """A lesion with its segment. If it cannot be measured, ``result`` is None and ``problem`` says why."""

    record: LesionRecord
    segmentId: str
    name: str
    isEdited: bool
    problem: str

    @property
    def key(self) -> str:
        return self.record.key

    @property
    def result(self) -> NoduleResult | None:
        return self.record.result

    @property
    def isHandmade(self) -> bool:
        """Whether the outline was painted or merged, so that its prompt would not give it again."""
        return self.isEdited or (self.result is not None and self.result.method == EDITED)

    def holds(self, pointLps: Sequence[float]) -> bool:
        return self.record.holds(as_point(pointLps))


@dataclass(frozen=True)
class _Shown:
    """A segment when it last agreed with its lesion."""

    stamp: object
    mask: sitk.Image | None
    """The lesion's own object, so that a new outline is known at once."""
    basis: str
    name: str
    provenance: Provenance | None
    is_edited: bool = False
    problem: str = ""


class LesionSegments:
    """It serves one study, from the moment at which that was loaded from its record."""

    def __init__(self, record: StudyRecord) -> None:
        self._record = record
        self._shown: dict[str, _Shown] = {}
        self._removed: dict[str, tuple[StudyState, StudyState]] = {}
        """The states around each deletion of a segment, since Segment Editor's Undo may bring it back."""
        self._unread = {each.key for each in record.state.lesions if _has_segment(each) or not record.measured}

    def nodules(self, node: Segmentation, state: StudyState) -> list[Nodule]:
        ids, names = segments.segment_ids(node), state.names
        return [
            Nodule(each, ids[each.key], names[each.key], shown.is_edited, shown.problem)
            for each in state.lesions
            if each.key in ids and (shown := self._shown.get(each.key))
        ]

    def recorded(self, record: StudyRecord) -> StudyRecord:
        """Return a record with what is needed to read its lesions back."""
        shown = {e.serial: self._shown[e.key] for e in record.state.lesions if e.key in self._shown}
        provenance = {serial: each.provenance for serial, each in shown.items() if each.provenance}
        return replace(record, provenance=provenance, measured={serial: each.basis for serial, each in shown.items()})

    def read(self, node: Segmentation, study: Snapshot) -> StudyState:
        """Return the study's state with whatever the user has done to the segments. It is the same one if nothing."""
        state, ids = study.state, segments.segment_ids(node)
        for key in self._removed.keys() & ids.keys():
            state = undone(study.with_state(state), *self._removed.pop(key))
        for lesion in state.lesions:
            if lesion.key in ids:
                now = state.lesion_with(lesion.key) or lesion
                new = self._read(node, ids[lesion.key], study.with_state(state), now)
                state = state if new is now else state.with_lesion(new)
            elif lesion.key in self._unread or lesion.key in self._shown:
                self._shown.pop(lesion.key, None)
                before, state = state, review.without(review.with_dismissal(state, lesion), lesion)
                self._removed[lesion.key] = for_undo(before), for_undo(state)
        self._unread.clear()
        return state

    def changes(self, state: StudyState) -> tuple[list[LesionRecord], list[str]]:
        """Return the lesions that are to be drawn, and the keys of the segments that are to go."""
        shown = self._shown
        drawn = [e for e in state.lesions if (_mask(e) is not shown[e.key].mask if e.key in shown else _has_segment(e))]
        return drawn, [key for key in self._shown if state.lesion_with(key) is None]

    def write(self, node: Segmentation, study: Snapshot) -> None:
        (drawn, removed), ids = self.changes(study.state), segments.segment_ids(node)
        for key in filter(ids.__contains__, removed):
            segments.remove_segment(node, ids[key])
        shown = {key: each for key, each in self._shown.items() if key not in removed}
        for lesion in drawn:
            if lesion.result or lesion.key in shown or lesion.key not in ids:
                _draw(node, lesion, study.state)
            if lesion.key not in ids:
                _put_in_order(node, lesion, study.state)
            result, segment_id = lesion.result, segments.segment_ids(node)[lesion.key]
            if result is not None:
                stamp, name = segments.stamp(node, segment_id), node.GetSegmentation().GetSegment(segment_id).GetName()
                shown[lesion.key] = _Shown(stamp, result.mask, _basis(result.mask, study), name, Provenance.of(result))
            else:
                shown.pop(lesion.key, None)
        self._shown = shown
        self.match_names(node, study.state)

    def match_names(self, node: Segmentation, state: StudyState) -> None:
        """Rename a segment whose lesion has another number, has been accepted, or has become a mass or a nodule."""
        ids = segments.segment_ids(node)
        for lesion in (each for each in state.lesions if each.key in ids and each.key in self._shown):
            segment: slicer.vtkSegment = node.GetSegmentation().GetSegment(ids[lesion.key])
            if lesion.result is not None and segment.GetName() != lesion.name:
                segment.SetName(lesion.name)
                segment.SetColor(SEGMENTS[lesion.kind].rgb)
                segment.SetTerminology(SEGMENTS[lesion.kind].terminology(lesion.result.measurements.side))
                segments.give_look(node, ids[lesion.key], state.looks.get(lesion.key))
                self._shown[lesion.key] = replace(self._shown[lesion.key], name=lesion.name)

    def _read(self, node: Segmentation, segment_id: str, study: Snapshot, lesion: LesionRecord) -> LesionRecord:
        name, stamp = node.GetSegmentation().GetSegment(segment_id).GetName(), segments.stamp(node, segment_id)
        provenance = self._record.provenance.get(lesion.serial)
        stored = _Shown(None, None, self._record.measured.get(lesion.serial, ""), "", provenance)
        shown = self._shown.get(lesion.key) or stored
        if name != shown.name:
            is_default = name in (f"{kind} {lesion.number}" for kind in ("Nodule", "Mass", "Candidate"))
            lesion = replace(lesion, given_name="" if is_default else name.strip() or "Unnamed")
        if stamp != shown.stamp:
            lesion, shown = _measured(node, segment_id, study, lesion, shown)
        self._shown[lesion.key] = replace(shown, stamp=stamp, name=name)
        return lesion


def _measured(
    node: Segmentation, segment_id: str, study: Snapshot, lesion: LesionRecord, shown: _Shown
) -> tuple[LesionRecord, _Shown]:
    """Measure a segment, unless the lesion's result is of these very voxels."""
    result, basis, is_edited, problem = None, "", True, ""
    try:
        mask, is_edited = segments.read_mask(node, segment_id), segments.is_edited(node, segment_id)
        if mask is None:
            raise InputError(_("Its segment is empty. Draw it in Segment Editor, or delete it."))
        basis, past = _basis(mask, study), shown.provenance
        if lesion.result is not None and basis == shown.basis:
            result = lesion.result if shown.mask is not None else replace(lesion.result, mask=mask)
            lesion = lesion if result is lesion.result else replace(lesion, result=result)
            return lesion, replace(shown, mask=result.mask, is_edited=is_edited)
        result = measured(study, mask, lesion.facts.texture)
        if past and not is_edited:
            warnings = tuple(dict.fromkeys([*past.warnings, *result.warnings]))
            result = replace(result, method=past.method, model_name=past.model_name, warnings=warnings)
    except InputError as error:
        problem = str(error)
    lesion = located(replace(lesion.accepted() if is_edited else lesion, result=result), study.state)
    return lesion, replace(shown, mask=_mask(lesion), basis=basis, is_edited=is_edited, problem=problem)


def _draw(node: Segmentation, lesion: LesionRecord, state: StudyState) -> None:
    """Add or replace a lesion's segment. One without a result gets an empty segment, for the user to draw."""
    old_id = segments.segment_ids(node).get(lesion.key)
    if lesion.result is None:
        segmentation, style = node.GetSegmentation(), SEGMENTS["nodule"]
        if old_id is not None:
            segments.remove_segment(node, old_id)
        segment = segmentation.GetSegment(segmentation.AddEmptySegment("", lesion.name, style.rgb))
        segment.SetTerminology(style.terminology())
        segment.SetTag(segments.KEY_TAG, lesion.key)
        set_algorithm_type(segment, "manual")
        segments_changed(node)
    else:
        side = lesion.result.measurements.side
        new = Segment(lesion.kind, lesion.result.mask, lesion.name, side, algorithm_type=origin(lesion))
        segments.write_segments(node, {lesion.key: new}, keep_edits=False)
    segments.give_look(node, segments.segment_ids(node)[lesion.key], state.looks.get(lesion.key))


def _put_in_order(node: Segmentation, lesion: LesionRecord, state: StudyState) -> None:
    """A lesion that Undo has brought back takes its old place among the segments."""
    ids, segmentation = segments.segment_ids(node), node.GetSegmentation()
    if later := [ids[each.key] for each in state.lesions if each.serial > lesion.serial and each.key in ids]:
        segmentation.SetSegmentIndex(ids[lesion.key], min(map(segmentation.GetSegmentIndex, later)))


def _basis(mask: sitk.Image, study: Snapshot) -> str:
    """Return a hash of an outline's voxels, and of where they and the scan lie."""
    tight = cropped(mask)
    places = np.round([Grid.of(each).corners_lps for each in (tight, study.image)], 2) + 0.0
    return hashlib.sha256(f"{sitk.Hash(tight)} {places.tolist()}".encode()).hexdigest()[:16]


def _has_segment(lesion: LesionRecord) -> bool:
    """A candidate that has neither an outline nor the user's acceptance is not drawn."""
    return bool(lesion.result or lesion.is_reviewed)


def _mask(lesion: LesionRecord) -> sitk.Image | None:
    return lesion.result.mask if lesion.result else None


class NodeSegments:
    """It serves one study, from the moment at which that was loaded from its record."""

    def __init__(self) -> None:
        self._shown: dict[str, tuple[object, sitk.Image]] = {}
        """Each segment's stamp, and the mask that it then showed."""
        self._removed: dict[str, LymphNode] = {}
        """Those whose segments were deleted or emptied, since Segment Editor's Undo may bring them back."""

    def read(self, holder: Segmentation, study: Snapshot) -> StudyState:
        """Return the study's state with whatever the user has done to the segments. It is the same one if nothing."""
        state, ids, found = study.state, segments.segment_ids(holder), []
        for key, node in (self._removed | {each.key: each for each in state.lymph_nodes}).items():
            self._removed.pop(key, None)
            if now := key in ids and self._read(holder, ids[key], study.image, node):
                found.append(now)
            else:
                self._removed[key] = node
        nodes = tuple(sorted(found, key=lambda each: each.number))
        return state if nodes == state.lymph_nodes else replace(state, lymph_nodes=nodes)

    def write(self, holder: Segmentation, state: StudyState) -> None:
        nodes, ids = {each.key: each for each in state.lymph_nodes}, segments.segment_ids(holder)
        for key in (self._shown.keys() - nodes.keys() - self._removed.keys()) & ids.keys():
            segments.remove_segment(holder, ids[key])
        shown = {}
        for key, node in nodes.items():
            mask = node.result.mask
            if key not in ids or mask is not self._shown.get(key, (None, None))[1]:
                new = Segment(node.kind, mask, node.name, algorithm_type="semiautomatic")
                segments.write_segments(holder, {key: new}, keep_edits=False)
            segment_id = segments.segment_ids(holder)[key]
            holder.GetSegmentation().GetSegment(segment_id).SetColor(SEGMENTS[node.kind].rgb)
            segments.give_look(holder, segment_id, state.looks.get(key))
            shown[key] = segments.stamp(holder, segment_id), mask
        self._shown = shown

    def _read(self, holder: Segmentation, segment_id: str, image: sitk.Image, node: LymphNode) -> LymphNode | None:
        name, stamp = holder.GetSegmentation().GetSegment(segment_id).GetName(), segments.stamp(holder, segment_id)
        if name != node.name:
            node = replace(node, given_name=name)
        if stamp != self._shown.get(node.key, (None,))[0]:
            try:
                if (mask := segments.read_mask(holder, segment_id)) is None:
                    return None
                new = measure_node(image, mask)
            except InputError:
                return None
            sizes = [(e.volume_mm3, e.mean_hu, *e.centre_lps) for e in (new.measurements, node.result.measurements)]
            kept = node.result.measurements if np.allclose(sizes[0], sizes[1], atol=0.01) else new.measurements
            node = replace(node, result=replace(node.result, mask=new.mask, measurements=kept))
            self._shown[node.key] = stamp, new.mask
        return node
