"""A CT's ``lungseg.Study`` as the scene holds it. Both modules share it, through ``scene_study``.

Only this file and its adapters watch the scene for changes. What is stale after one, the study itself knows.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk
import slicer
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.guidelines import Assessment
from lungseg.imaging.notes import add_technique
from lungseg.mrml import earlier_scan, segments
from lungseg.mrml.editor import is_being_edited
from lungseg.mrml.images import image_from_volume, own_matrix, state_of
from lungseg.mrml.lungs import LUNG_NODES
from lungseg.mrml.nodules import LesionSegments, NodeSegments, Nodule
from lungseg.mrml.organs import OrganNodes
from lungseg.mrml.own_segments import own_gtvs, segmentations_of
from lungseg.mrml.scene import (
    Deleted,
    Observer,
    Segmentation,
    Volume,
    all_or_nothing,
    link,
    present,
    require_present,
    while_present,
)
from lungseg.mrml.sources import technique_of
from lungseg.mrml.study_record import STUDY_NODES, StudyRecord
from lungseg.mrml.tags import segments_of
from lungseg.mrml.waiting import Result, in_thread
from lungseg.progress import Progress
from lungseg.study.part import OrganPart
from lungseg.study.parts import LUNGS, ORGANS, VERDICTS
from lungseg.study.state import OwnSegment, Snapshot, StudyState
from lungseg.study.study import Study

ORGAN_NODES = {part: LUNG_NODES if part is LUNGS else OrganNodes(part) for part in ORGANS}
FOLLOWED_TRANSFORM = "LungSeg.FollowedTransform"
FILL_OPACITY = 0.1  # The texture of a nodule must stay readable.
MOST_KEPT = 3
"""So many CTs keep their copy of the image and what was computed from it."""
_kept: list["SceneStudy"] = []


def scene_study(volume: Volume) -> "SceneStudy":
    study = next((each for each in _kept if each.volume is volume), None) or SceneStudy(volume)
    _kept[:] = [*(each for each in _kept if each is not study), study]
    for each in _kept[:-MOST_KEPT]:
        each.forget()
    return study


class _Carried(NamedTuple):
    """An organ's node when it last agreed with the study."""

    stamp: object = None
    source: object = None
    result: object = None


class SceneStudy:
    """All that lasts is in the scene. This object adds a copy of the image and the study that was read from it.

    ``current`` gives the study as the user sees it, and ``changing`` takes what is done to it back into the scene.
    """

    def __init__(self, volume: Volume) -> None:
        self.volume = volume
        self.lungsProblem = self.comparisonProblem = ""
        """Why the scene's lungs, or its earlier scan, could not be used."""
        self.notes: list[str] = []
        """What became of the user's edits when an organ was last shown."""
        self._study: Study | None = None
        self._imageState: object = None
        self._record: tuple[object, StudyRecord] = (None, StudyRecord())
        self._loaded: StudyRecord | None = None
        self._lesions = LesionSegments(StudyRecord())
        self._lymphNodes = NodeSegments()
        self._organs: dict[OrganPart, _Carried] = {}
        self._earlier: tuple[object, StudyState | None] = (None, None)
        self._ownGtvs: tuple[object, tuple[OwnSegment, ...]] = ([], ())
        self._reads = 0
        self._removals, scene = Observer(self._onRemoved), slicer.mrmlScene
        self._removals.watch([scene], scene.NodeRemovedEvent, scene.EndCloseEvent)

    def forget(self) -> None:
        """Free the copy of the CT."""
        self._removals.watch()
        _kept[:] = [each for each in _kept if each is not self]

    @property
    def node(self) -> Any:
        """The segmentation node that holds the nodules and the record. It is None until the first change."""
        return next((e for e in segmentations_of(self.volume) if e.GetAttribute(STUDY_NODES.attribute)), None)

    def nodeOf(self, part: OrganPart) -> Any:
        return ORGAN_NODES[part].node_of(self.volume)

    @property
    def record(self) -> StudyRecord:
        """The prompts, decisions and entries, without reading a voxel."""
        node = self.node
        if (stamp := self._recordStamp(node)) != self._record[0]:
            self._record = stamp, StudyRecord.stored_in(node, self.volume) if node else StudyRecord()
        return self._record[1]

    @property
    def isRead(self) -> bool:
        """Whether the CT has been copied. The first reading of a stored study takes about a second."""
        return self._study is not None

    def image(self) -> sitk.Image:
        if self._study is None or self._imageState != state_of(self.volume):
            image = image_from_volume(self.volume)
            add_technique(image, *technique_of(self.volume))
            if self._study is not None:  # Other voxels, or the same ones elsewhere, are measured anew.
                self._record = self._record[0], replace(self.record, measured={})
            self._study, self._imageState = Study(image), state_of(self.volume)
            self._loaded, self._organs, self._earlier = None, {}, (None, None)
        return self._study.image

    def current(self) -> Study:
        """Return the study with the scene's segments and its earlier scan as they are now.

        What is computed on it is kept for the next call. Any other change needs ``changing``.
        """
        study, node = self._read(), self.node
        volume = earlier_scan.earlier_volume(node)
        earlier = volume and scene_study(volume)._read()
        stamp = earlier and (volume, earlier.header, study.header, earlier_scan.record_of(node))
        if earlier and (stamp != self._earlier[0] or _is_changed(earlier.state, self._earlier[1])):
            try:
                self.comparisonProblem = ""
                study.state = earlier_scan.attached(node, earlier, study, is_checked=stamp == self._earlier[0])
            except InputError as error:
                self.comparisonProblem = str(error)
        if (not earlier or self.comparisonProblem) and study.state.prior:
            study.state = replace(study.state, prior=None)
        self._earlier = stamp, earlier.state if earlier else None
        return study

    @contextmanager
    def changing(self) -> Iterator[Study]:
        """Yield a copy of ``current()``, and then bring the scene into line with it, whole or not at all."""
        require_present(self.volume)
        working, node = copy(self.current()), self.node  # A refresh during a long step must not disturb the copy.
        before, reads = working.state, self._reads
        yield working
        require_present(self.volume, node)
        study = self._read()
        if study.image is not working.image:
            raise InputError(_("{name} was moved or changed meanwhile. Try again.").format(name=self.volume.GetName()))
        if reads != self._reads:  # What the user has painted in the meantime stays.
            for each in (e for e in before.lesions if study.state.lesion_with(e.key) is None):
                if (redone := working.state.lesion_with(each.key)) and redone.prompt != each.prompt:
                    raise Deleted(each.name)
            working.undo(study.state, before)
        self._write(study, working.state)

    def compute(self, action: Callable[[Study, Progress], Result], progress: Progress | None = None) -> Result:
        """Call ``action(study, report)`` as ``changing`` would, in a thread, so that Cancel acts at once."""
        with self.changing() as study:
            return in_thread(partial(action, study), self.whilePresent(progress))

    @contextmanager
    def comparing(self, volume: Volume, days: float | None) -> Iterator[tuple[Study, Study]]:
        """Yield an earlier CT's study and a copy of this one, and then store the comparison that the copy has."""
        earlier = scene_study(volume)._read()
        with self.changing() as study:
            yield earlier, study
            require_present(volume)
            self._earlier = None, None  # Whatever it was compared with before gets none of these outlines.
        assert study.state.prior is not None
        self._writeEarlier(volume, study.state.prior.visit.state)
        earlier_scan.store_link(self.node, volume, study, days)
        stamp = volume, earlier.header, study.header, earlier_scan.record_of(self.node)
        self._earlier, self.comparisonProblem = (stamp, earlier.state), ""

    def show(
        self,
        part: OrganPart,
        study: Study | None = None,
        node: Segmentation | None = None,
        modelPath: str | None = None,
    ) -> Segmentation:
        """Write an organ of the CT's study into its segmentation, or one of ``study`` into ``node`` or a new one."""
        nodes, own = ORGAN_NODES[part], self._read()
        if study is None:
            node = nodes.node_of(self.volume)
            modelPath = record.model_path if (record := nodes.of(node)) else None
        state = (study or own).state
        with all_or_nothing(node):
            node, self.notes = nodes.write(node, self.volume, state, modelPath)
        if node is nodes.node_of(self.volume):
            own.take(part, state)
            stamp = None if self.notes else nodes.stamp(node)  # A segment with edits may differ, and is read back.
            self._organs[part] = _Carried(stamp, nodes.source(node), getattr(own.state, part.name))
        return node

    def withLungsOf(self, node: Segmentation | None) -> Study:
        """Return a copy of the study that has the lungs of this node, which need not be the CT's, or none."""
        study = copy(self._read())
        if node is None or node is not LUNG_NODES.node_of(self.volume) or not LUNG_NODES.of(node):
            study.state = LUNG_NODES.read(node if LUNG_NODES.of(node) else None, study.snapshot)
            study.state = replace(study.state, looks={**study.state.looks, **segments.looks_in(node)})
        return study

    def requireLungs(self) -> None:
        """Begin a job on the lungs that the scene holds."""
        if self.current().state.lungs is None or self.lungsProblem:
            raise InputError(self.lungsProblem or _("Segment the lungs first."))
        self.notes = []

    def select(self, key: str | None) -> None:
        """Note which nodule the user is looking at, so that a reopened scene shows it again."""
        study = self.current()
        self._write(study, study.state, key)

    def whilePresent(self, progress: Progress | None) -> Progress:
        """Return ``progress``, which stops the job once the CT or its nodules have been deleted."""
        return while_present(progress, self.volume, self.node)

    def nodules(self) -> list[Nodule]:
        """Return the lesions that have a segment, in their order."""
        if not self.record.state.lesions:
            return []
        state = self._read().state
        return self._lesions.nodules(self.node, state)

    def nodule(self, key: str | None) -> Nodule | None:
        return next((each for each in self.nodules() if each.key == key), None)

    def matchNames(self) -> None:
        """Rename a nodule that painting has made a mass, or the reverse, unless Segment Editor is open on it."""
        if self.nodules() and not is_being_edited(self.node):
            self._lesions.match_names(self.node, self._read().state)

    def assessment(self) -> Assessment:
        """Return the verdicts on the lesions as they are now, without waiting for stale lobes or a comparison."""
        study = self._read()
        if VERDICTS.is_stale(study.state):
            study.state = VERDICTS.noted(VERDICTS.compute(study.snapshot, lambda *_progress: None))
        assert study.state.assessment is not None
        return study.state.assessment

    def segment(self, segmentId: str) -> slicer.vtkSegment:
        segment = self.node and self.node.GetSegmentation().GetSegment(segmentId)
        if segment is None:
            raise InputError(_("The nodules of this CT have no segment {id}.").format(id=segmentId))
        return segment

    def otherSegmentIds(self) -> list[str]:
        """Return the IDs of the segments that the user has added to the segmentation, and that are not nodules."""
        ids = segments.segment_ids(self.node)
        taken = {ids.get(each.key) for kind in (self.nodules(), self.record.state.lymph_nodes) for each in kind}
        return [each for each in segments_of(self.node) if each not in taken]

    def _read(self) -> Study:
        """Bring the study into line with the scene, apart from its earlier scan."""
        if node := self.node:
            self._followVolume(node)
        image, record, study = self.image(), self.record, self._study
        assert study is not None
        state = before = study.state
        if record is not self._loaded:
            state, self._lesions = record.with_organs_of(state), LesionSegments(record)
            self._loaded, self._earlier, self._lymphNodes = record, (None, None), NodeSegments()
        self._ownGtvs = own_gtvs(self.volume, self._ownGtvs)  # The targets rest on them.
        if state.own_segments != self._ownGtvs[1]:
            state = replace(state, own_segments=self._ownGtvs[1])
        looks = dict(state.looks)
        for nodes in ORGAN_NODES.values():
            state = self._readOrgan(nodes, own := nodes.node_of(self.volume), Snapshot(image, state))
            looks = _with_looks(looks, own if nodes.of(own) else None)
        if node:
            state, looks = self._lesions.read(node, Snapshot(image, state)), _with_looks(looks, node)
            state = self._lymphNodes.read(node, Snapshot(image, state))
        if state is not before or looks != state.looks:
            study.state, self._reads = replace(state, looks=looks), self._reads + 1
        study.header = earlier_scan.header_of(self.volume)
        return study

    def _readOrgan(self, nodes: OrganNodes, node: Segmentation | None, study: Snapshot) -> StudyState:
        part, stamp, carried = nodes.part, nodes.stamp(node), self._organs.get(nodes.part, _Carried())
        if stamp == carried.stamp and nodes.source(node) == carried.source:
            return study.state
        try:
            state, problem = nodes.read(node, study), ""
        except InputError as error:
            state = nodes.read(None, study)
            problem = _("{name} is not used as the lungs. {why}").format(name=node and node.GetName(), why=error)
        if part is LUNGS:
            self.lungsProblem, old = problem, study.state.lungs
            if state.lungs and old and nodes.source(node) == carried.source:  # Paint leaves the fit as it was.
                state = replace(state, lungs=replace(state.lungs, corrector=old.corrector))
        self._organs[part] = _Carried(stamp, nodes.source(node), getattr(state, part.name))
        return state

    def _write(self, study: Study, state: StudyState, selected: str | None = None) -> None:
        snapshot, selected = Snapshot(study.image, state), selected or self.record.selected_key
        volume, lesions = earlier_scan.earlier_volume(self.node), copy(self._lesions)
        if volume and state.prior and self._earlier[1] and _is_changed(state.prior.visit.state, self._earlier[1]):
            self._writeEarlier(volume, state.prior.visit.state)
        isNodeChanged = state.lymph_nodes != study.state.lymph_nodes
        with all_or_nothing(self.node if any(lesions.changes(state)) or isNodeChanged else None):
            node = self.node or self._newNode()
            lesions.write(node, snapshot)
            self._lymphNodes.write(node, state)
            record = lesions.recorded(StudyRecord.of(state, selected))
            record.store_in(node, self.volume)
        record = replace(record, ijk_to_ras=own_matrix(self.volume))
        self._lesions, self._record, self._loaded = lesions, (self._recordStamp(node), record), record
        study.state = state
        for part, nodes in ORGAN_NODES.items():
            result = getattr(state, part.name)
            if result and nodes.of(nodes.node_of(self.volume)) and result is not self._organs[part].result:
                self.show(part)

    def _writeEarlier(self, volume: Volume, state: StudyState) -> None:
        """Give the earlier CT the outlines that comparing has added to it, or taken from it."""
        with scene_study(volume).changing() as earlier:
            earlier.state = replace(
                earlier.state, lesions=state.lesions, search=state.search, last_number=state.last_number
            )
        self._earlier = self._earlier[0], earlier.state

    def _recordStamp(self, node: Segmentation | None) -> object:
        return node and (node.GetAttribute(STUDY_NODES.attribute), state_of(self.volume))

    def _onRemoved(self, *_event: object) -> None:
        if not present(self.volume):
            self.forget()

    def _newNode(self) -> Segmentation:
        node = segments.new_segmentation(self.volume, _("{name} nodules").format(name=self.volume.GetName()))
        node.GetDisplayNode().SetOpacity2DFill(FILL_OPACITY)
        node.GetDisplayNode().SetSliceIntersectionThickness(2)
        link(node, FOLLOWED_TRANSFORM, self.volume.GetParentTransformNode())
        return node

    def _followVolume(self, node: Segmentation) -> None:
        """If the CT has been put under another transform, put ``node`` there too, unless the user placed it apart."""
        record = self.record
        wasHardened = not np.allclose(own_matrix(self.volume), record.ijk_to_ras, atol=1e-3)
        if wasHardened:
            record.store_in(node, self.volume)
        before, now = node.GetNodeReference(FOLLOWED_TRANSFORM), self.volume.GetParentTransformNode()
        if now is not before:
            if node.GetParentTransformNode() is before and not wasHardened:
                node.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())
            link(node, FOLLOWED_TRANSFORM, now)


def _is_changed(state: StudyState, before: StudyState | None) -> bool:
    """Tell whether an earlier study has changed in anything that a comparison with it rests on."""
    names = ("lesions", "search", "lost", "dismissed", "known_patient", "missing_lobes", "lymph_nodes", "earlier_nodes")
    return before is None or any(getattr(state, name) != getattr(before, name) for name in names)


def _with_looks(looks: dict[str, Any], node: Segmentation | None) -> dict[str, Any]:
    """A segment that is absent keeps its look, for when it is written again."""
    shown = segments.segment_ids(node)
    return {key: each for key, each in looks.items() if key not in shown} | segments.looks_in(node)
