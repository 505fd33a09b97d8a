"""The chosen image, and what the sections for CT and for radiographs share: a segmentation, a model and Apply."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from LungASMSegLib.RadiographLogic import isRadiograph
from lungseg.export.findings import Findings
from lungseg.mrml import segments, views
from lungseg.mrml.dialogs import typed_path
from lungseg.mrml.parameters import set_choices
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
        if isRadiograph(self.volume):
            views.show_volume(self.volume)
        elif self.volume is not None:
            views.restore_layout()
            views.show_volume(self.volume)


class SegmentingSection(Section):
    """Its .ui file has ``outputSelector``, Apply and Undo, and ``modelBox`` and ``modelPath`` in ``advancedBox``."""

    modelKind: str
    """A key of ``ModelKinds.KINDS``."""
    resultNodes: RecordedNodes[Any]

    @property
    def settings(self) -> Any:
        raise NotImplementedError

    def inputObstacle(self) -> str:
        """Why the chosen volume cannot be segmented, or ""."""
        raise NotImplementedError

    def segment(self, volume: Volume, output: Segmentation | None, progress: Progress) -> Segmentation:
        raise NotImplementedError

    def present(self, volume: Volume, result: Segmentation, *, isNew: bool) -> None:
        """Bring the result of Apply into the views."""
        raise NotImplementedError

    def setup(self) -> None:
        self.whenApplied: list[Callable[[], None]] = []
        self.whenUndone: list[Callable[[], None]] = []
        self.image = self.panel.section(ImageSection)
        self._volumeId: str | None = None
        self._reported: object = None
        set_choices(self.ui.modelBox, {"shipped": _("Built in"), "file": _("From a file")})
        self.ui.applyButton.connect("clicked()", self.apply)
        self._undo = UndoButton(self, self.ui.undoButton, lambda: self.result, self._onUndone)

    def refresh(self) -> None:
        self._followVolume()
        self._undo.refresh()
        self.ui.modelPath.enabled = self.ui.modelPathLabel.enabled = self._usesModelFile
        self.enable(self.ui.applyButton, self.inputObstacle() or self.modelObstacle, hint=True)
        if self._state() != self._reported and not self.status.running:
            self.report("")

    def results(self) -> dict[str, Callable[[], Findings]]:
        return {self.title: lambda: self.logic.findings(self.result)} if self.result else {}

    def sceneClosing(self) -> None:
        super().sceneClosing()
        self._volumeId = None

    def apply(self) -> None:
        if not (self.inputObstacle() or self.modelObstacle):
            self.run(self._apply)

    @property
    def volume(self) -> Volume | None:
        return self.image.volume

    def report(self, message: str) -> None:
        """Say ``message``, above the warnings of the result."""
        record = self.resultNodes.of(self.result)
        self._reported = self._state()
        self.status.say(message, record.warnings if record else ())

    @property
    def result(self) -> Segmentation | None:
        """The chosen segmentation, if it holds a result of the chosen volume."""
        node = self.ui.outputSelector.currentNode()
        return (
            node if self.volume and self.resultNodes.of(node) and segments.source_volume(node) is self.volume else None
        )

    @property
    def modelPath(self) -> Path | None:
        """None stands for the built-in model."""
        return typed_path(self.ui.modelPath) if self._usesModelFile else None

    @property
    def modelObstacle(self) -> str:
        lacksFile = self._usesModelFile and self.modelPath is None
        return _("Choose a model file under Advanced, or the built-in model.") if lacksFile else ""

    def useModel(self, path: Path | None) -> None:
        if path is not None:
            self.ui.modelPath.currentPath = str(path)
        self.ui.modelBox.currentIndex = self.ui.modelBox.findData("file" if path else "shipped")
        self.ui.advancedBox.collapsed = False
        self.open()

    @property
    def _usesModelFile(self) -> bool:
        return self.ui.modelBox.currentData == "file"

    def _state(self) -> object:
        return self.result and self.result.GetID(), self.resultNodes.of(self.result)

    def _followVolume(self) -> None:
        """Each volume has its own result. A reopened scene keeps the output that it was saved with."""
        before, self._volumeId = self._volumeId, self.volume and self.volume.GetID()
        output = self.ui.outputSelector.currentNode()
        if self._volumeId != before and (before or not output or segments.holds_other_results(output, self.volume)):
            self.ui.outputSelector.setCurrentNode(self.resultNodes.newestOf(self.volume))

    def _onUndone(self, message: str) -> None:
        self.report(message)
        for listener in self.whenUndone:
            listener()

    def _apply(self, progress: Progress) -> None:
        volume, output = self.volume, self.ui.outputSelector.currentNode()
        try:
            result = self.segment(volume, output, progress)
        finally:
            self._reported = self._state()  # or the message about a deleted node would be wiped at once
        self.image.choose(volume)
        self.ui.outputSelector.setCurrentNode(result)
        for listener in self.whenApplied:
            listener()
        self.logic.showOnly(result)
        self.present(volume, result, isNew=result is not output)
        self.report(" ".join(self.logic.notes))
