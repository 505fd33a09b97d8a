"""Turns nodes into images, calls the library and writes nodes. It needs no panel."""

import os
from dataclasses import replace
from functools import partial

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from lungseg.ct.result import FITTED_METHODS, LUNG_KEYS, PARTS, LungResult
from lungseg.ct.segment import segment_lungs
from lungseg.ct.settings import LungSettings
from lungseg.errors import InputError
from lungseg.export.findings import Findings
from lungseg.export.study import study_findings
from lungseg.mrml import segments
from lungseg.mrml.lungs import LUNG_NODES, LUNG_POINTS, NOT_LUNG_POINTS, has_points, placed_points, point_list
from lungseg.mrml.meshes import colour_by, write_mesh
from lungseg.mrml.own_segments import empty_segment_warnings, segmentations_of, with_added_segments
from lungseg.mrml.points import are_same_points
from lungseg.mrml.scene import (
    Segmentation,
    Volume,
    add_node,
    all_or_nothing,
    link_part,
    remove_nodes,
    require_present,
    while_present,
)
from lungseg.mrml.study import scene_study
from lungseg.mrml.tables import write_part_table
from lungseg.mrml.undo import Change, Step, UndoHistory, first_result_step
from lungseg.mrml.waiting import in_thread
from lungseg.progress import Progress
from lungseg.study.parts import LUNGS, OWN_SEGMENTS
from lungseg.study.study import Study

# Roles under which a lung segmentation refers to the nodes that belong to it.
VOLUMES_TABLE = "LungSeg.Volumes"
FITTED_MODEL = "LungSeg.FittedModel"
THRESHOLD_ONLY = "LungSeg.ThresholdOnly"
ROLES = (VOLUMES_TABLE, LUNG_POINTS, NOT_LUNG_POINTS, FITTED_MODEL, THRESHOLD_ONLY)
MAGENTA = (1.0, 0.2, 1.0)


class LungASMSegLogic(ScriptedLoadableModuleLogic):
    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        self.notes: list[str] = []
        """What became of the user's edits in the last call."""
        self.history = UndoHistory()
        """``history.undo(lungs)`` takes the last ``segmentLungs`` back."""

    def segmentLungs(
        self,
        volume: Volume,
        output: Segmentation | None = None,
        *,
        model: str | os.PathLike[str] | None = None,
        settings: LungSettings | None = None,
        show3D: bool = True,
        progress: Progress | None = None,
    ) -> Segmentation:
        """Segment the lungs into ``output``, with its correction points if it has any, and return that node.

        A new node is made if there is no ``output`` or if it holds the results of another volume.
        """
        output = None if segments.holds_other_results(output, volume) else output
        study, old = scene_study(volume).withLungsOf(output), LUNG_NODES.of(output)
        before, points = study.state, placed_points(output)
        in_thread(
            partial(study.refit_lungs, model, settings or LungSettings(), points),
            while_present(progress, volume, output),
        )
        lungs = self._show(volume, study, output, os.path.abspath(model) if model else None)
        if old is None or before.lungs is None:
            self.history.add(first_result_step(lungs, bool(output), LUNG_NODES.attribute, PARTS, ROLES, has_points))
        else:
            revert = partial(self._revert, lungs, Change.of(before, study), old.model_path)
            self.history.add(Step(lungs, _("Apply"), revert))
        if show3D:
            segments.show_in_3d(lungs)
        return lungs

    def showOnly(self, lungs: Segmentation) -> None:
        """Show these lungs, and hide the other lungs of their CT."""
        for other in set(segmentations_of(segments.source_volume(lungs))) - {lungs}:
            parts = map(other.GetNodeReference, (LUNG_POINTS, NOT_LUNG_POINTS, FITTED_MODEL, THRESHOLD_ONLY))
            for node in filter(None, (other, *parts)) if LUNG_NODES.of(other) else ():
                node.SetDisplayVisibility(False)
        lungs.SetDisplayVisibility(True)

    def pointList(self, lungs: Segmentation, role: str) -> slicer.vtkMRMLMarkupsNode:
        """Return the list of ``LUNG_POINTS`` or ``NOT_LUNG_POINTS``, made if need be. ``correctLungs`` applies both."""
        return point_list(lungs, role)

    def needsCorrection(self, lungs: Segmentation) -> bool:
        """Tell whether the points have changed since the segments were written."""
        result = LUNG_NODES.described(lungs)
        areApplied = all(map(are_same_points, placed_points(lungs), (result.lung_points, result.not_lung_points)))
        return result.method in FITTED_METHODS and not areApplied

    def correctLungs(self, lungs: Segmentation, progress: Progress | None = None) -> None:
        """Make the segments honour the points as they are now. In a reopened scene, the first call fits anew."""
        self._correct(lungs, set(LUNG_NODES.described(lungs).dropped), progress)

    def keepPiece(self, lungs: Segmentation, number: int, isKept: bool, progress: Progress | None = None) -> None:
        """Drop a piece from the lungs, or take it back."""
        result = LUNG_NODES.described(lungs)
        if not any(each.number == number and not each.is_added for each in result.pieces):
            raise InputError(_("These lungs have no piece {number} to drop or keep.").format(number=number))
        self._correct(lungs, {*result.dropped} - {number} if isKept else {*result.dropped, number}, progress)

    def fittedModel(self, lungs: Segmentation, progress: Progress | None = None) -> slicer.vtkMRMLModelNode:
        """Return the fitted shape model as a model node, with its abnormal landmarks in red."""
        volume = LUNG_NODES.origin(lungs)[0]
        if scene_study(volume).withLungsOf(lungs).lungs.surface is None:  # The CT has been moved since it was fitted.
            self.correctLungs(lungs, progress)
        result = scene_study(volume).withLungsOf(lungs).lungs
        if result.surface is None:
            raise InputError(_("No shape model was fitted to these lungs, so there is none to show."))
        with all_or_nothing(lungs, lungs.GetNodeReference(FITTED_MODEL)):
            if lungs.GetNodeReference(FITTED_MODEL) is None:
                node = add_node("vtkMRMLModelNode", _("{name} fitted model").format(name=volume.GetName()))
                node.SetAndObserveTransformNodeID(lungs.GetTransformNodeID())
                node.GetDisplayNode().SetVisibility2D(True)
                node.GetDisplayNode().SetSliceIntersectionThickness(2)
                link_part(lungs, FITTED_MODEL, node)
            _writeFittedModel(lungs, result)
        return lungs.GetNodeReference(FITTED_MODEL)

    def thresholdOnly(self, lungs: Segmentation, progress: Progress | None = None) -> Segmentation:
        """Return what thresholding alone finds, as a second segmentation that is drawn as an outline."""
        volume, record = LUNG_NODES.origin(lungs)
        settings = replace(record.result.settings or LungSettings(), recover_tissue=False)
        image, progress = scene_study(volume).image(), while_present(progress, volume, lungs)
        result = in_thread(lambda report: segment_lungs(image, settings=settings, progress=report), progress)
        node = lungs.GetNodeReference(THRESHOLD_ONLY)
        with all_or_nothing(node):
            node = node or segments.new_segmentation(volume, _("{name} threshold only").format(name=volume.GetName()))
            organs = {key: segments.Organ(key, mask, result.grid) for key, mask in result.masks.items()}
            self.notes = segments.write_segments(node, {key: organs.get(key) for key in LUNG_KEYS.values()})
            for segmentId in segments.segment_ids(node).values():
                node.GetSegmentation().GetSegment(segmentId).SetColor(MAGENTA)
            node.GetDisplayNode().SetVisibility2DFill(False)
            node.GetDisplayNode().SetSliceIntersectionThickness(2)
            link_part(lungs, THRESHOLD_ONLY, node)
        return node

    def writeVolumes(self, lungs: Segmentation) -> None:
        rows = [
            {_("Segment"): segment.GetName(), _("Volume [ml]"): round(segments.volume_ml(lungs, segmentId), 1)}
            for segmentId, segment in segments.segments_of(lungs).items()
        ]
        write_part_table(lungs, VOLUMES_TABLE, _("{name} lung volumes"), rows)

    def findings(self, lungs: Segmentation) -> Findings:
        """Return the segments as they are now, with the user's edits and own segments, for ``export.save.save``."""
        volume = LUNG_NODES.origin(lungs)[0]
        study = with_added_segments(scene_study(volume).withLungsOf(lungs), volume, [lungs])
        return study_findings(study, parts=(LUNGS, OWN_SEGMENTS), warnings=empty_segment_warnings(lungs))

    def _correct(self, lungs: Segmentation, dropped: set[int], progress: Progress | None) -> None:
        volume, record = LUNG_NODES.origin(lungs)
        if record.result.method in FITTED_METHODS:
            study, (keep, leave_out) = scene_study(volume).withLungsOf(lungs), placed_points(lungs)
            correct = partial(study.correct_lungs, keep, leave_out, sorted(dropped), model=record.model_path)
            in_thread(lambda report: correct(progress=report), while_present(progress, volume, lungs))
            self._show(volume, study, lungs, record.model_path)

    def _revert(self, lungs: Segmentation, change: Change, modelPath: str | None) -> None:
        """The two inspection nodes show the fit that is taken back. They are made again when asked for."""
        volume = LUNG_NODES.origin(lungs)[0]
        change.revert(study := scene_study(volume).withLungsOf(lungs))
        if lungs.GetNodeReference(FITTED_MODEL) is not None:
            lungs.GetDisplayNode().SetVisibility3D(True)
        remove_nodes(map(lungs.GetNodeReference, (FITTED_MODEL, THRESHOLD_ONLY)))
        self._show(volume, study, lungs, modelPath)

    def _show(self, volume: Volume, study: Study, lungs: Segmentation | None, modelPath: str | None) -> Segmentation:
        require_present(volume, lungs)
        scene = scene_study(volume)
        parts = [lungs.GetNodeReference(role) for role in (VOLUMES_TABLE, FITTED_MODEL)] if lungs else []
        with all_or_nothing(lungs, *parts):
            lungs = scene.show(LUNGS, study, lungs, modelPath)
            self.writeVolumes(lungs)
            _writeFittedModel(lungs, study.lungs)
        self.notes = scene.notes
        return lungs


def _writeFittedModel(lungs: Segmentation, result: LungResult) -> None:
    if (node := lungs.GetNodeReference(FITTED_MODEL)) and result.surface is None:
        node.GetDisplayNode().SetVisibility(False)
    elif node and result.surface:
        write_mesh(node, result.surface.vertices_lps, result.surface.faces)
        colour_by(node, "Abnormal landmark", result.surface.abnormal, 1.0)
