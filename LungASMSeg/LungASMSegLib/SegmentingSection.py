"""The chosen image, and what the sections for CT and for radiographs share: a segmentation, a model and Apply."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from LungASMSegLib.RadiographLogic import isRadiograph
from lungseg.export.findings import Findings
from lungseg.mrml import segments, views
from lungseg.mrml.dialogs import typed_path
from lungseg.mrml.parameters import set_choices, set_value
from lungseg.mrml.records import RecordedNodes
from lungseg.mrml.scene import Segmentation, Volume
from lungseg.mrml.section import Section
from lungseg.mrml.undo import UndoButton
from lungseg.mrml.volume_section import VolumeSection
from lungseg.progress import Progress


class ImageSection(VolumeSection):
    title = _("CT or radiograph")
    uiFile = "UI/LungASMSegImage.ui"

    def show(self) -> None:
        if not isRadiograph(self.volume):
            views.restore_layout()
        views.show_volume(self.volume)


class SegmentingSection(Section):
    """Its .ui file has ``outputSelector``, Apply and Undo, and ``modelBox`` and ``modelPath`` in ``advancedBox``."""

    modelKind: str
    """A key of ``ModelSection.KINDS``."""
    resultNodes: RecordedNodes[Any]
    segment: Callable[..., Segmentation]
    """It takes the arguments of ``LungASMSegLogic.segmentLungs``."""

    @property
    def settings(self) -> Any:
        raise NotImplementedError

    def inputObstacle(self) -> str:
        """Why the chosen volume cannot be segmented, or ""."""
        raise NotImplementedError

    def present(self, result: Segmentation, *, isNew: bool) -> None:
        """Bring the result of Apply into the views."""
        raise NotImplementedError

    def setup(self) -> None:
        self.whenApplied: list[Callable[[], None]] = []
        self.whenUndone: list[Callable[[], None]] = []
        self._hadVolume = False
        self._reported: object = None
        set_choices(self.ui.modelBox, {"shipped": _("Built in"), "file": _("From a file")})
        self.ui.applyButton.connect("clicked()", self.apply)
        self._undo = UndoButton(self, self.ui.undoButton, lambda: self.result, self._onUndone)

    def refresh(self) -> None:
        self._undo.refresh()
        self.ui.modelPath.enabled = self.ui.modelPathLabel.enabled = self.ui.modelBox.currentData == "file"
        self.enable(self.ui.applyButton, self.inputObstacle() or self.modelObstacle, hint=True)
        if self._state() != self._reported and not self.status.running:
            self.report("")

    def scanChanged(self) -> None:
        """Each volume has its own result. A reopened scene keeps the output that it was saved with."""
        hadVolume, self._hadVolume, output = self._hadVolume, bool(self.volume), self.ui.outputSelector.currentNode()
        if hadVolume or not output or segments.holds_other_results(output, self.volume):
            self.ui.outputSelector.setCurrentNode(self.resultNodes.newest_of(self.volume))

    def sceneClosing(self) -> None:
        super().sceneClosing()
        self._hadVolume = False

    def startOn(self, volume: Volume) -> None:
        if isRadiograph(volume) == (self.modelKind == "xray"):
            self.open()
            self.apply()

    def results(self) -> dict[str, Callable[[], Findings]]:
        return {self.title: lambda: self.logic.findings(self.result)} if self.result else {}

    def apply(self) -> None:
        if not (self.inputObstacle() or self.modelObstacle):
            self.run(self._apply)

    def report(self, message: str) -> None:
        """Say ``message``, above the warnings of the result."""
        record = self.resultNodes.of(self.result)
        self._reported = self._state()
        self.status.say(message, record.warnings if record else ())

    @property
    def result(self) -> Segmentation | None:
        """The chosen segmentation, if it holds a result of the chosen volume."""
        node = self.ui.outputSelector.currentNode()
        isOwn = self.volume and self.resultNodes.of(node) and segments.source_volume(node) is self.volume
        return node if isOwn else None

    @property
    def modelPath(self) -> Path | None:
        """None stands for the built-in model."""
        return typed_path(self.ui.modelPath) if self.ui.modelBox.currentData == "file" else None

    @property
    def modelObstacle(self) -> str:
        lacksFile = self.ui.modelBox.currentData == "file" and self.modelPath is None
        return _("Choose a model file under Advanced, or the built-in model.") if lacksFile else ""

    def useModel(self, path: Path | None) -> None:
        if path is not None:
            self.ui.modelPath.currentPath = str(path)
        set_value(self.ui.modelBox, "file" if path else "shipped")
        self.ui.advancedBox.collapsed = False
        self.open()

    def _state(self) -> object:
        return self.result and self.result.GetID(), self.resultNodes.of(self.result)

    def _onUndone(self, message: str) -> None:
        self.report(message)
        for listener in self.whenUndone:
            listener()

    def _apply(self, progress: Progress) -> None:
        volume, output = self.volume, self.ui.outputSelector.currentNode()
        try:
            result = self.segment(volume, output, model=self.modelPath, settings=self.settings, progress=progress)
        finally:
            self._reported = self._state()  # or the message about a deleted node would be wiped at once
        self.scan.choose(volume)
        self.ui.outputSelector.setCurrentNode(result)
        for listener in self.whenApplied:
            listener()
        self.logic.showOnly(result)
        self.present(result, isNew=result is not output)
        self.report(" ".join(self.logic.notes))
