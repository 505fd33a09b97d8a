"""What the Segment Editor effect does with a prompt. All positions are in the segmentation's own coordinates."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import SimpleITK as sitk
import slicer
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.memo import Memo
from lungseg.mrml.images import from_world, ijk_to_ras, placed_image, shift, voxels_of
from lungseg.mrml.labelmaps import Labelmap, matrix_of, on_one_grid
from lungseg.mrml.points import Point, swap_ras_lps
from lungseg.mrml.waiting import waiting_for
from lungseg.nodules.result import NoduleResult
from lungseg.nodules.segment import outline_lesion
from lungseg.progress import Progress
from lungseg.study.state import Prompt

NEXT_LESION_MM = 15.0
"""A click that lies this far beyond the lesion's own size starts another."""


@dataclass(frozen=True, eq=False)
class Step:
    """One outline of the current lesion."""

    prompt: Prompt
    result: NoduleResult
    before: Labelmap
    """What the segment held before the lesion was begun. No point takes any of that away."""
    state: tuple[str, str, str] = ("", "", "")
    """The segmentation, the segment and its fingerprint afterwards."""

    def isNear(self, point: Point) -> bool:
        measured = self.result.measurements
        return math.dist(point, measured.centre_lps) < measured.longest_diameter_mm + NEXT_LESION_MM


class LesionTool:
    """The steps are matched to the segment as it is now, so the editor's Undo and Redo also apply to the points."""

    def __init__(self, effect: Any) -> None:
        self._effect = effect
        self._steps: list[Step] = []
        self._source: tuple[int, sitk.Image] | None = None
        self._memo = Memo()

    def finish(self) -> None:
        self._steps = []

    def prompt(self, pointsRas: list[list[float]], isExcluded: bool, progress: Progress) -> str:
        """Take one world point, or the two ends of a diameter, and return what to tell the user."""
        toNode = from_world(self._effect.parameterSetNode().GetSegmentationNode())
        points = tuple(swap_ras_lps(toNode.TransformPoint(point)) for point in pointsRas)
        current, state = self._segment()
        done = self._done(state)
        last = self._steps[done - 1] if done else None
        if last and not (isExcluded or any(map(last.isNear, points))):
            last, done = None, 0
        try:
            prompt = _extended(last.prompt if last else None, points, isExcluded)
            outline = partial(outline_lesion, self._image(), **vars(prompt), memo=self._memo)
            result = waiting_for(outline, progress, _("Outlining the lesion"))
        except InputError as error:
            return str(error)
        step = Step(prompt, result, last.before if last else current)
        self._apply(step, last)
        self._steps = [*self._steps[:done], replace(step, state=self._segment()[1])]
        return self.summary()

    def summary(self) -> str:
        """Describe the lesion as the segment holds it now. It is "" after Undo of its first point, or another edit."""
        editor = self._effect.parameterSetNode()
        node = self._steps and editor.GetSegmentationNode()
        isThere = node and node.GetSegmentation().GetSegment(editor.GetSelectedSegmentID() or "")
        if not (done := self._done(self._segment()[1]) if isThere else 0):
            return ""
        result = self._steps[done - 1].result
        measured = result.measurements
        summary = _("{long:.1f} x {short:.1f} mm, {volume:,.0f} mm³, {texture}.").format(
            long=measured.long_axis_mm,
            short=measured.short_axis_mm,
            volume=measured.volume_mm3,
            texture=measured.nodule_type,
        )
        return " ".join([summary, *result.warnings])

    def _done(self, state: tuple[str, str, str]) -> int:
        """Return how many of the steps have led to this state of the segment."""
        return max((index + 1 for index, step in enumerate(self._steps) if step.state == state), default=0)

    def _apply(self, step: Step, last: Step | None) -> None:
        """Change the segment through the editor, which applies its masking, as one step of its Undo."""
        modes, node = slicer.qSlicerSegmentEditorAbstractEffect, self._effect.parameterSetNode().GetSegmentationNode()
        outline = _labelmap(step.result)
        self._effect.saveStateForUndo()
        if last and (aligned := on_one_grid([_labelmap(last.result), outline, step.before])):
            (old, new, before), toRas = aligned
            if (dropped := Labelmap(old & ~new & ~before, toRas)).inside.size:
                self._effect.modifySelectedSegmentByLabelmap(dropped.to_vtk(node), modes.ModificationModeRemove)
        self._effect.modifySelectedSegmentByLabelmap(outline.to_vtk(node), modes.ModificationModeAdd)

    def _segment(self) -> tuple[Labelmap, tuple[str, str, str]]:
        editor = self._effect.parameterSetNode()
        node, segmentId = editor.GetSegmentationNode(), editor.GetSelectedSegmentID()
        labelmap = Labelmap.from_segment(node.GetSegmentation().GetSegment(segmentId))
        return labelmap, (node.GetID(), segmentId, labelmap.fingerprint())

    def _image(self) -> sitk.Image:
        data = self._effect.sourceVolumeImageData()
        if data is None:
            raise InputError(_("Choose the CT as the source volume."))
        if self._source is None or self._source[0] != data.GetMTime():
            self._memo = Memo()
            self._source = (
                data.GetMTime(),
                placed_image(voxels_of(data), matrix_of(data) @ shift(data.GetExtent()[::2])),
            )
        return self._source[1]


def _extended(prompt: Prompt | None, points: tuple[Point, ...], isExcluded: bool) -> Prompt:
    if isExcluded:
        if prompt is None:
            raise InputError(_("Click in a lesion first. Then Ctrl+click on what does not belong to it."))
        return replace(prompt, exclude=(*prompt.exclude, *points))
    if len(points) == 2:
        return replace(prompt or Prompt(), diameter=points)
    return replace(prompt, include=(*prompt.include, *points)) if prompt else Prompt(points[0])


def _labelmap(result: NoduleResult) -> Labelmap:
    return Labelmap(sitk.GetArrayViewFromImage(result.mask) != 0, ijk_to_ras(result.mask))
