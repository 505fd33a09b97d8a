"""The module's actions on a CT's study. It needs no panel. Points are LPS millimetres in world space."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from LungNoduleSegLib import Calipers, Plots
from LungNoduleSegLib.FollowUp import FollowUp
from lungseg.errors import InputError
from lungseg.export.findings import Findings
from lungseg.export.study import LESION_PARTS, findings_of, study_findings
from lungseg.guidelines import Assessment
from lungseg.imaging.grid import Point, as_point
from lungseg.mrml import segments
from lungseg.mrml.editor import segments_changed
from lungseg.mrml.nodules import Nodule
from lungseg.mrml.own_segments import empty_segment_warnings, with_added_segments
from lungseg.mrml.scene import Volume, link_part
from lungseg.mrml.study import SceneStudy, scene_study
from lungseg.mrml.tables import write_table
from lungseg.mrml.undo import UndoHistory
from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY
from lungseg.progress import Progress
from lungseg.study.parts import OWN_SEGMENTS
from lungseg.study.state import Prompt
from lungseg.study.study import Study

TABLE = "LungSeg.NoduleTable"


@dataclass(frozen=True)
class Candidate:
    """``nodule`` is the one that it was accepted as, or lies in."""

    rank: int
    pointLps: Point
    score: float
    diameterMm: float
    isRejected: bool
    nodule: Nodule | None
    side: str | None = None

    @property
    def isOpen(self) -> bool:
        return not self.isRejected and self.nodule is None


class LungNoduleSegLogic(ScriptedLoadableModuleLogic):
    """Every call names the CT that it is about, and a nodule by its ``key``."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        self.history = UndoHistory()
        """``history.undo(study(volume).node)`` takes the last new outline, merge or removal back."""
        self.followUp = FollowUp()
        """``followUp.compare(volume, earlier)`` compares a CT with an earlier one."""

    def study(self, volume: Volume) -> SceneStudy:
        return scene_study(volume)

    def nodules(self, volume: Volume) -> list[Nodule]:
        return self.study(volume).nodules()

    def addNodule(
        self, volume: Volume, pointLps: Sequence[float], method: str = "auto", progress: Progress | None = None
    ) -> Nodule:
        """Outline the lesion at a point. If the point lies in a nodule, that one is returned as it is."""
        return self._add(volume, Prompt(as_point(pointLps), method), progress)

    def addNoduleByDiameter(
        self, volume: Volume, endsLps: Sequence[Sequence[float]], method: str = "auto", progress: Progress | None = None
    ) -> Nodule:
        """Outline the lesion that a line crosses from border to border. A nodule that it crosses is outlined anew."""
        scene, ends = self.study(volume), tuple(map(as_point, endsLps))
        if crossed := next((each for each in scene.nodules() if each.holds(np.mean(ends, axis=0).tolist())), None):
            return self.redoNodule(volume, crossed.key, diameter=ends, progress=progress)
        return self._add(volume, Prompt(None, method, diameter=ends), progress)

    def steerNodule(
        self,
        volume: Volume,
        key: str,
        include: Sequence[Sequence[float]] = (),
        exclude: Sequence[Sequence[float]] = (),
        progress: Progress | None = None,
    ) -> Nodule:
        """Give a nodule these points in place of those that it has. Painting is kept, except around a new point."""
        scene, nodule = self.study(volume), self._nodule(volume, key)
        with self._outliningAnew(scene, nodule) as study:
            for point in include:
                if (other := study.lesion_at(point)) and not nodule.holds(point):
                    raise InputError(_("That point lies in {name}. Merge the two instead.").format(name=other.name))
            study.steer_lesion(nodule.record.number, include, exclude, progress=scene.whilePresent(progress))
        return self._nodule(volume, key)

    def mergeNodules(self, volume: Volume, key: str, otherKey: str) -> Nodule:
        """Make two nodules one, with the name and entries of the first."""
        scene, kept, other = self.study(volume), self._nodule(volume, key), self._nodule(volume, otherKey)
        name = _("merging {other} into {kept}").format(other=other.name, kept=kept.name)
        with self._outliningAnew(scene, kept, name) as study:
            study.merge_lesions(kept.record.number, other.record.number)
        return self._nodule(volume, key)

    def redoNodule(
        self,
        volume: Volume,
        key: str,
        *,
        pointLps: Sequence[float] | None = None,
        discardEdits: bool = False,
        progress: Progress | None = None,
        **prompt: Any,
    ) -> Nodule:
        """Outline a nodule again, with fields of its ``Prompt`` such as ``method`` and ``looseness`` changed.

        What is left out or None stays as it was, as do its name and entries. A new point drops the earlier ones.
        """
        scene, nodule = self.study(volume), self._nodule(volume, key)
        if nodule.isHandmade and not discardEdits:
            raise InputError(
                _("{name} has been edited, and a new outline would replace that.").format(name=nodule.name)
            )
        prompt = {name: value for name, value in prompt.items() if value is not None}
        with self._outliningAnew(scene, nodule) as study:
            if pointLps is not None:
                prompt = {"point_lps": as_point(pointLps), "include": (), "exclude": (), "diameter": None} | prompt
                if (other := study.lesion_at(pointLps)) and not nodule.holds(pointLps):
                    raise InputError(_("That point lies in {name}. Click outside it.").format(name=other.name))
            elif nodule.record.prompt is None and nodule.problem:
                raise InputError(f"{nodule.name}: {nodule.problem}")
            study.redo_lesion(nodule.record.number, progress=scene.whilePresent(progress), **prompt)
        return self._nodule(volume, key)

    def addEmptyNodule(self, volume: Volume) -> Nodule:
        """Add a nodule for the user to draw."""
        return self._add(volume, None, None)

    def adoptSegment(self, volume: Volume, segmentId: str) -> Nodule:
        """Measure and stage a segment that the user has drawn in the segmentation of the nodules."""
        scene = self.study(volume)
        segment = scene.segment(segmentId)
        with scene.changing() as study:
            lesion = study.add_lesion(None)
            segment.SetTag(segments.KEY_TAG, lesion.key)
            segment.SetTag(segments.ALGORITHM_TYPE_TAG, segments.algorithm_type(scene.node, segmentId).upper())
            segment.RemoveTag(segments.FINGERPRINT_TAG)
        segments_changed(scene.node)
        return self._nodule(volume, lesion.key)

    def removeNodule(self, volume: Volume, key: str) -> None:
        """Remove a nodule with its entries. The candidates that led to it count as rejected."""
        scene, nodule = self.study(volume), self._nodule(volume, key)
        with self.history.changing(scene, _("deleting {name}").format(name=nodule.name), key) as study:
            study.remove_lesion(nodule.record.number)

    def enterPatient(self, volume: Volume, **entries: Any) -> None:
        """Set fields of ``lungseg.guidelines.Patient`` for this study. None takes one back."""
        with self.study(volume).changing() as study:
            study.enter_patient(**entries)

    def enterFacts(self, volume: Volume, key: str, **entries: Any) -> None:
        """Set fields of ``lungseg.guidelines.NoduleFacts``, with a key for ``same_cancer_as``."""
        with self.study(volume).changing() as study:
            study.enter_facts(self._nodule(volume, key).record.number, **entries)

    def findCandidates(self, volume: Volume, progress: Progress | None = None) -> list[Candidate]:
        """Search the CT's lungs. Decisions on candidates of an earlier search carry over."""
        self.study(volume).compute(Study.find_candidates, progress)
        return self.candidates(volume)

    def candidates(self, volume: Volume, sensitivity: float = DEFAULT_SENSITIVITY) -> list[Candidate]:
        """Return them best first, from rank 1. Those that the user has accepted are listed at any sensitivity."""
        scene, listed = self.study(volume), list[Candidate]()
        if scene.record.state.search is None:
            return listed
        nodules = [each for each in scene.nodules() if each.record.is_reviewed]
        for rank, each in scene.current().candidates(sensitivity).items():
            found = each.candidate
            nodule = next(
                (n for n in nodules if n.record.number == each.lesion_number or n.holds(found.point_lps)), None
            )
            isRejected = each.is_rejected and not nodule
            listed.append(
                Candidate(rank, found.point_lps, found.score, found.diameter_mm, isRejected, nodule, found.side)
            )
        return listed

    def acceptCandidate(
        self, volume: Volume, rank: int, method: str = "auto", progress: Progress | None = None
    ) -> Nodule:
        scene = self.study(volume)
        lesion = scene.compute(lambda study, report: study.accept_candidate(rank, method, report), progress)
        return self._nodule(volume, lesion.key)

    def rejectCandidate(self, volume: Volume, rank: int) -> None:
        """This removes no accepted nodule; ``removeNodule`` does."""
        with self.study(volume).changing() as study:
            study.reject_candidate(rank)

    def assessment(self, volume: Volume) -> Assessment:
        """Return the guidelines' verdicts on the nodules. Candidates without an outline have no part in it."""
        return self.study(volume).assessment()

    def findings(self, volume: Volume) -> Findings:
        """Return the nodules as they are now, with the user's edits and own segments, for ``export.save.save``."""
        scene = self.study(volume)
        self.followUp.current(volume)
        study = with_added_segments(scene.current(), volume, [scene.node])
        return study_findings(study, parts=(*LESION_PARTS, OWN_SEGMENTS), warnings=empty_segment_warnings(scene.node))

    def updateDisplay(self, volume: Volume) -> None:
        """Bring the diameter lines, the table node and the 3D surfaces up to date."""
        study = self.study(volume)
        node = study.node
        if node is None:
            return
        study.matchNames()
        nodules = study.nodules()
        Calipers.update(node, nodules)
        if nodules or node.GetNodeReference(TABLE):
            name = _("{name} nodule measurements").format(name=volume.GetName())
            study.assessment()
            rows = findings_of(study.current(), LESION_PARTS).rows
            link_part(node, TABLE, write_table(node.GetNodeReference(TABLE), name, rows))
        if nodules:
            segments.show_in_3d(node)

    def plotHistogram(self, volume: Volume, key: str) -> slicer.vtkMRMLPlotChartNode:
        """Draw the nodule's grey values and their mixture in the study's one chart."""
        study, nodule = self.study(volume), self._nodule(volume, key)
        if nodule.result is None:
            raise InputError(f"{nodule.name}: {nodule.problem}")
        result, prompt = nodule.result, nodule.record.prompt
        if prompt and prompt.method != "auto" and not nodule.isEdited and result.method_fit is None:
            # An older scene stores no fit.
            result = copy(study.current()).redo_lesion(nodule.record.number).result or result
        return Plots.histogram(study.node, nodule.name, result.histogram)

    def _add(self, volume: Volume, prompt: Prompt | None, progress: Progress | None) -> Nodule:
        lesion = self.study(volume).compute(lambda study, report: study.add_lesion(prompt, progress=report), progress)
        return self._nodule(volume, lesion.key)

    def _outliningAnew(self, scene: SceneStudy, nodule: Nodule, name: str = "") -> AbstractContextManager[Study]:
        """Return a step of Undo, which asks first if the user has painted the new outline since."""
        node, key, label = scene.node, nodule.key, nodule.name

        def question() -> str:
            segmentId = segments.segment_ids(node).get(key)
            isEdited = segmentId is not None and segments.is_edited(node, segmentId)
            return _("You have edited {name} since. Undo that too?").format(name=label) if isEdited else ""

        return self.history.changing(scene, name or _("the new outline of {name}").format(name=label), key, question)

    def _nodule(self, volume: Volume, key: str) -> Nodule:
        nodule = self.study(volume).nodule(key)
        if nodule is None:
            raise InputError(_("{name} has no nodule {key}.").format(name=volume.GetName(), key=key))
        return nodule
