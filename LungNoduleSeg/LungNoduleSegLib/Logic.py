"""Turns nodes into images, calls the library and writes nodes. It needs no panel. Points are LPS mm in world space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from LungNoduleSegLib import Calipers, HistogramPlot, UndoSteps
from LungNoduleSegLib.Placement import ijkOf, lpsOf
from LungNoduleSegLib.Study import Nodule, Study, studyNodes
from LungNoduleSegLib.StudyRecord import CandidateRecord, NoduleRecord
from lungseg.errors import InputError, NoLesionError
from lungseg.export.findings import AlgorithmType, Findings, Segment
from lungseg.export.guidelines import assess_nodules, staged_findings
from lungseg.export.terminology import SEGMENTS
from lungseg.guidelines import Assessment, NoduleFacts, Patient
from lungseg.mrml import segments
from lungseg.mrml.editor import segments_changed
from lungseg.mrml.points import Point
from lungseg.mrml.scene import Deleted, link_part
from lungseg.mrml.shown import as_shown
from lungseg.mrml.tables import write_table
from lungseg.mrml.tags import set_algorithm_type
from lungseg.mrml.undo import History
from lungseg.nodules.detection.detect import detect_nodules
from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY, NOTHING_FOUND, score_cutoff
from lungseg.nodules.result import NoduleResult
from lungseg.nodules.segment import segment_nodule
from lungseg.progress import Progress

TABLE = "LungSeg.NoduleTable"
SAME_CANDIDATE_MM = 3.0
NAMES = {"nodule": _("Nodule {number}"), "mass": _("Mass {number}")}

Volume: TypeAlias = slicer.vtkMRMLScalarVolumeNode


@dataclass(frozen=True)
class Candidate:
    """``nodule`` is the one that it was accepted as, or lies in."""

    rank: int
    pointLps: Point
    score: float
    diameterMm: float
    isRejected: bool
    nodule: Nodule | None

    @property
    def isOpen(self) -> bool:
        return not self.isRejected and self.nodule is None


class LungNoduleSegLogic(ScriptedLoadableModuleLogic):
    """Every call names the CT that it is about, and a nodule by its ``key``."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        self._study: Study | None = None
        self.history = History()
        """``history.undo(study(volume).node)`` takes the last ``redoNodule`` or ``removeNodule`` back."""

    def study(self, volume: Volume) -> Study:
        if self._study is None or self._study.volume is not volume:
            self._study = Study(volume)
        return self._study

    def forgetStudy(self) -> None:
        """Free the copy of the last CT."""
        self._study = None

    def nodules(self, volume: Volume) -> list[Nodule]:
        return self.study(volume).nodules()

    def addNodule(
        self, volume: Volume, pointLps: Sequence[float], method: str = "auto", progress: Progress | None = None
    ) -> Nodule:
        """Outline the lesion at a point. If the point lies in a nodule, that one is returned as it is."""
        return self._add(volume, pointLps, method, "semiautomatic", progress)

    def _add(
        self, volume: Volume, pointLps: Sequence[float], method: str, origin: AlgorithmType, progress: Progress | None
    ) -> Nodule:
        study = self.study(volume)
        if known := study.noduleAt(pointLps):
            return known
        result = segment_nodule(study.image(), pointLps, method, progress=study.whilePresent(progress))
        if known := study.noduleAt(result.measurements.centre_lps):
            message = _("The outline from here is that of {name}. If this is another lesion, click further from it.")
            raise NoLesionError(message.format(name=known.name))
        with study.changing(withSegments=True) as record:
            new = record.newNodule()
            new.clickIjk, new.method = ijkOf(volume, pointLps), method
            _write(study, new, result, origin)
        return self._nodule(volume, new.key)

    def redoNodule(
        self,
        volume: Volume,
        key: str,
        *,
        pointLps: Sequence[float] | None = None,
        method: str | None = None,
        looseness: float | None = None,
        discardEdits: bool = False,
        progress: Progress | None = None,
    ) -> Nodule:
        """Outline a nodule again. What is left out stays as it was, as do its name and entries."""
        study, nodule = self.study(volume), self._nodule(volume, key)
        if nodule.isEdited and not discardEdits:
            raise InputError(
                _("{name} has been edited, and a new outline would replace that.").format(name=nodule.name)
            )
        point = self._seed(volume, nodule) if pointLps is None else pointLps
        other = study.noduleAt(point)
        if other is not None and not nodule.holds(point):
            raise InputError(_("That point lies in {name}. Click outside it.").format(name=other.name))
        old = nodule.record
        method, looseness = method or old.method, old.looseness if looseness is None else looseness
        texture, progress = old.facts.get("texture"), study.whilePresent(progress)
        result = segment_nodule(
            study.image(), point, method, looseness=looseness, nodule_type=texture, progress=progress
        )
        if (now := study.nodule(key)) is None:
            raise Deleted(nodule.name)
        step = UndoSteps.beforeRedo(study.node, now)
        with study.changing(withSegments=True) as record:
            new = record.nodule(key)
            new.clickIjk, new.method, new.looseness = ijkOf(volume, point), method, looseness
            _write(study, new, result, "semiautomatic")
        self.history.add(step)
        return self._nodule(volume, key)

    def addEmptyNodule(self, volume: Volume) -> Nodule:
        """A nodule for the user to draw."""
        study = self.study(volume)
        with study.changing() as record:
            new, style = record.newNodule(), SEGMENTS["nodule"]
            name = NAMES["nodule"].format(number=new.number)
            segment = study.segment(study.node.GetSegmentation().AddEmptySegment("", name, style.rgb))
            segment.SetTerminology(style.terminology())
            segment.SetTag(segments.KEY_TAG, new.key)
            set_algorithm_type(segment, "manual")
            segments_changed(study.node)
        return self._nodule(volume, new.key)

    def adoptSegment(self, volume: Volume, segmentId: str) -> Nodule:
        """Measure and stage a segment that the user has drawn in the segmentation of the nodules."""
        study = self.study(volume)
        with study.changing() as record:
            new = record.newNodule()
            segment = study.segment(segmentId)
            segment.SetTag(segments.KEY_TAG, new.key)
            segment.SetTag(segments.ALGORITHM_TYPE_TAG, segments.algorithm_type(study.node, segmentId).upper())
            segment.RemoveTag(segments.FINGERPRINT_TAG)
            segments_changed(study.node)
        return self._nodule(volume, new.key)

    def removeNodule(self, volume: Volume, key: str) -> None:
        """Remove a nodule with its entries. The candidates that led to it count as rejected."""
        study, nodule = self.study(volume), self._nodule(volume, key)
        ranks = [each.rank for each in self.candidates(volume, 1.0) if each.nodule and each.nodule.key == key]
        step = UndoSteps.beforeDelete(study.node, nodule)
        with study.changing() as record:
            segments.remove_segment(study.node, nodule.segmentId)
            record.nodules.remove(record.nodule(key))
            for rank in ranks:
                _candidate(record.candidates, rank).rejected = True
        self.history.add(step)

    def enterPatient(self, volume: Volume, **entries: Any) -> None:
        """Set fields of ``lungseg.guidelines.Patient`` for this study. None takes one back."""
        with self.study(volume).changing() as record:
            record.patient = Patient(**record.patient | entries).entered()

    def enterFacts(self, volume: Volume, key: str, **entries: Any) -> None:
        """Set fields of ``lungseg.guidelines.NoduleFacts``, with a key for ``same_cancer_as``."""
        self._nodule(volume, key)
        with self.study(volume).changing() as record:
            record.nodule(key).facts = NoduleFacts(**record.nodule(key).facts | entries).entered()

    def findCandidates(self, volume: Volume, progress: Progress | None = None) -> list[Candidate]:
        """Search the CT. Decisions on candidates of an earlier search carry over."""
        study = self.study(volume)
        detection = detect_nodules(study.image(), progress=study.whilePresent(progress))
        with study.changing() as record:
            earlier = [(lpsOf(volume, each.pointIjk), each) for each in record.candidates or ()]
            record.candidates, record.searchWarnings = [], list(detection.warnings)
            for each in detection:
                same = next((old for at, old in earlier if math.dist(at, each.point_lps) < SAME_CANDIDATE_MM), None)
                decision = (same.rejected, same.noduleKey) if same else ()
                found = ijkOf(volume, each.point_lps), float(each.score), float(each.diameter_mm)
                record.candidates.append(CandidateRecord(*found, *decision))
        return self.candidates(volume)

    def candidates(self, volume: Volume, sensitivity: float = DEFAULT_SENSITIVITY) -> list[Candidate]:
        """Best first, from rank 1. Those that the user has accepted are listed at any sensitivity."""
        study, listed = self.study(volume), []
        nodules, cutoff = study.nodules(), score_cutoff(sensitivity)
        for rank, each in enumerate(study.record.candidates or (), 1):
            if each.score < cutoff and each.noduleKey is None:
                continue
            point = lpsOf(volume, each.pointIjk)
            nodule = next((n for n in nodules if n.key == each.noduleKey or n.holds(point)), None)
            if each.score >= cutoff or nodule:
                listed.append(Candidate(rank, point, each.score, each.diameterMm, each.rejected and not nodule, nodule))
        return listed

    def acceptCandidate(
        self, volume: Volume, rank: int, method: str = "auto", progress: Progress | None = None
    ) -> Nodule:
        study = self.study(volume)
        chosen = _candidate(study.record.candidates, rank)
        nodule = study.nodule(chosen.noduleKey) or self._add(
            volume, lpsOf(volume, chosen.pointIjk), method, "automatic", progress
        )
        with study.changing() as record:
            chosen = _candidate(record.candidates, rank)
            chosen.rejected, chosen.noduleKey = False, nodule.key
        return nodule

    def rejectCandidate(self, volume: Volume, rank: int) -> None:
        """This removes no nodule; ``removeNodule`` does."""
        with self.study(volume).changing() as record:
            _candidate(record.candidates, rank).rejected = True

    def assessment(self, volume: Volume) -> Assessment:
        """The guidelines' verdicts on the nodules. Candidates that were not accepted have no part in it."""
        results, entries = self._measuredWithEntries(volume)
        return assess_nodules(results, **entries)

    def findings(self, volume: Volume, sensitivity: float = DEFAULT_SENSITIVITY) -> Findings:
        """The nodules as they are now, with the user's edits and own segments, for ``lungseg.export.save.save``."""
        study, found = self.study(volume), self._noduleFindings(volume, sensitivity)
        if study.node is None:
            return found
        return as_shown(
            found,
            study.node,
            [each.segmentId for each in study.nodules() if each.result],
            lambda segmentId: {"volume_mm3": round(1000 * segments.volume_ml(study.node, segmentId), 1)},
            len(found.segments),
        )

    def _noduleFindings(self, volume: Volume, sensitivity: float = DEFAULT_SENSITIVITY) -> Findings:
        study, (results, entries) = self.study(volume), self._measuredWithEntries(volume)
        warnings = [f"{each.name} is not measured. {each.problem}" for each in study.nodules() if each.problem]
        record, candidates = study.record, self.candidates(volume, sensitivity)
        warnings += [*study.overlaps(), *record.searchWarnings]
        if record.candidates is not None and not candidates and not results:
            warnings.append(NOTHING_FOUND)
        if undecided := sum(each.isOpen for each in candidates):
            warnings.append(f"Candidates of the search that were neither accepted nor rejected: {undecided}.")
        return staged_findings(study.image(), results, warnings=warnings, **entries)

    def updateDisplay(self, volume: Volume) -> None:
        """Bring the diameter lines, the table node and the 3D surfaces up to date."""
        study = self.study(volume)
        node = study.node
        if node is None:
            return
        for each in study.nodules():
            _matchKind(node, each)
        nodules = study.nodules()
        Calipers.update(node, nodules)
        if nodules or node.GetNodeReference(TABLE):
            name = _("{name} nodule measurements").format(name=volume.GetName())
            link_part(node, TABLE, write_table(node.GetNodeReference(TABLE), name, self._noduleFindings(volume).rows))
        if nodules:
            segments.show_in_3d(node)

    def showOnly(self, volume: Volume | None) -> None:
        """Show this CT's nodules and hide those of all others, which would be drawn over a scan that is not theirs."""
        for node in studyNodes():
            isWanted = volume is not None and segments.source_volume(node) is volume
            if bool(node.GetDisplayVisibility()) != isWanted:
                for part in (node, *Calipers.linesOf(node)):
                    part.SetDisplayVisibility(isWanted)

    def plotHistogram(self, volume: Volume, key: str) -> slicer.vtkMRMLPlotChartNode:
        """Draw the nodule's grey values and their mixture in the study's one chart."""
        study, nodule = self.study(volume), self._nodule(volume, key)
        if nodule.result is None:
            raise InputError(f"{nodule.name}: {nodule.problem}")
        result, record = nodule.result, nodule.record
        if not nodule.isEdited and record.method != "auto":  # a method's own fit is not saved with the scene
            result = segment_nodule(
                study.image(), self._seed(volume, nodule), record.method, looseness=record.looseness
            )
        return HistogramPlot.update(study.node, nodule.name, result.histogram)

    def _nodule(self, volume: Volume, key: str) -> Nodule:
        nodule = self.study(volume).nodule(key)
        if nodule is None:
            raise InputError(_("{name} has no nodule {key}.").format(name=volume.GetName(), key=key))
        return nodule

    def _seed(self, volume: Volume, nodule: Nodule) -> Sequence[float]:
        if nodule.record.clickIjk is not None:
            return lpsOf(volume, nodule.record.clickIjk)
        if nodule.result is None:
            raise InputError(f"{nodule.name}: {nodule.problem}")
        return nodule.result.measurements.centre_lps

    def _measuredWithEntries(self, volume: Volume) -> tuple[list[NoduleResult], dict[str, Any]]:
        study = self.study(volume)
        nodules = [each for each in study.nodules() if each.result]
        return [each.result for each in nodules if each.result], {
            "names": [each.name for each in nodules],
            "facts": [study.factsOf(each, nodules) for each in nodules],
            "patient": Patient(**study.record.patient),
        }


def _write(study: Study, record: NoduleRecord, result: NoduleResult, origin: AlgorithmType) -> None:
    record.modelName, record.warnings = result.model_name, list(result.warnings)
    kind = _kind(result)
    segment = Segment(kind, result.mask, NAMES[kind].format(number=record.number), result.measurements.side)
    segments.write_segments(study.node, {record.key: replace(segment, algorithm_type=origin)}, keep_edits=False)
    study.remember(record, result)


def _kind(result: NoduleResult) -> str:
    return "mass" if result.measurements.is_mass else "nodule"


def _matchKind(node: slicer.vtkMRMLSegmentationNode, nodule: Nodule) -> None:
    """A nodule that has become a mass, or the reverse, changes its name and colour, unless the user has named it."""
    names = {kind: name.format(number=nodule.record.number) for kind, name in NAMES.items()}
    if nodule.result is not None and nodule.name in names.values() and nodule.name != names[_kind(nodule.result)]:
        segment, kind = node.GetSegmentation().GetSegment(nodule.segmentId), _kind(nodule.result)
        segment.SetName(names[kind])
        segment.SetColor(SEGMENTS[kind].rgb)
        segment.SetTerminology(SEGMENTS[kind].terminology(nodule.result.measurements.side))


def _candidate(candidates: Sequence[CandidateRecord] | None, rank: int) -> CandidateRecord:
    if not candidates or not 1 <= rank <= len(candidates):
        raise InputError(_("There is no candidate of rank {rank}.").format(rank=rank))
    return candidates[rank - 1]
