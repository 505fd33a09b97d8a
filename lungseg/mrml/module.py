"""What a module adds to Slicer outside its panel: links under Help, Sample Data and the Data module's menu."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from lungseg.mrml import manual
from lungseg.mrml.editor import EditorWatcher
from lungseg.mrml.own_scan import guard_slice_controllers, scan_watcher
from lungseg.mrml.scene import segmentations
from lungseg.mrml.tags import segment_ids

SAMPLE_CATEGORY = "LungSegExtension"


class Sample(NamedTuple):
    name: str
    thumbnail: str
    """A file in the module's Resources/Icons."""
    generate: Callable[[], Any]
    """Gives a 3D SimpleITK image."""


class Module(ScriptedLoadableModule):
    """The module's file also has a subclass of ``VolumeMenu``, named after the module + "SubjectHierarchyPlugin"."""

    samples: Sequence[Sample] = ()

    def __init__(self, parent: Any, helpText: str, acknowledgementText: str, dependencies: Sequence[str]) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = [*dependencies, "SampleData", "SubjectHierarchy"]
        parent.contributors = ["LungSegExtension contributors"]
        notice = _("For research only. This is not a medical device; check every result.")
        tutorial = manual.link(f"docs/{self.moduleName.lower()}.md", _("Open the manual"))
        parent.helpText = f"{helpText}<p><b>{notice}</b></p><p>{tutorial}</p>"
        links = manual.link("docs/models.md", _("Data credits")), manual.link("LICENSE", _("Licence"))
        parent.acknowledgementText = f"<p>{acknowledgementText}</p><p>{' · '.join(links)}</p>"

    def setup(self) -> None:
        """Slicer calls this once, when the modules that this one depends on are loaded."""
        import SampleData

        shared()
        slicer.qSlicerSubjectHierarchyScriptedPlugin(None).setPythonSource(self.parent.path)
        for sample in self.samples:
            thumbnail = Path(self.parent.path).resolve().parent / "Resources" / "Icons" / sample.thumbnail
            SampleData.SampleDataLogic.registerCustomSampleDataSource(
                category=SAMPLE_CATEGORY,
                sampleName=sample.name,
                uris=thumbnail.as_uri(),
                fileNames=f"{sample.name}.{self.moduleName}Sample",
                nodeNames=sample.name,
                loadFileTypes=f"{self.moduleName}Sample",
                customDownloader=lambda _source, sample=sample: _load(sample),
                thumbnailFileName=str(thumbnail),
            )


class SampleReader:
    """Generates a sample for ``SampleData.downloadSample``, which knows no custom downloader and insists on a file.

    That file is a copy of the thumbnail, of which only the name counts. The module's file has a subclass, named after
    the module + "FileReader".
    """

    module: type[Module]

    def __init__(self, parent: Any) -> None:
        self.parent = parent

    def fileType(self) -> str:
        return f"{self.module.__name__}Sample"

    def description(self) -> str:
        return _("Generated sample")

    def extensions(self) -> list[str]:
        return [f"{self.description()} (*.{self.fileType()})"]

    def load(self, properties: dict[str, Any]) -> bool:
        name = Path(properties["fileName"]).stem
        volumes = [_load(each) for each in self.module.samples if each.name == name]
        self.parent.loadedNodes = [each.GetID() for each in volumes if each]
        return any(volumes)


class VolumeMenu:
    """An entry in the Data module's menu of a volume, which opens a module and starts it on that volume."""

    moduleName: str
    text: str
    takesRadiographs: bool

    def __init__(self, scriptedPlugin: Any) -> None:
        scriptedPlugin.name = self.moduleName
        self.scriptedPlugin = scriptedPlugin  # Python owns it
        self._volumeId = ""
        self._action = qt.QAction(self.text, scriptedPlugin)
        self._action.connect("triggered()", self._start)
        slicer.qSlicerSubjectHierarchyPluginHandler.instance().registerPlugin(scriptedPlugin)

    def itemContextMenuActions(self) -> list[qt.QAction]:
        return [self._action]

    def showContextMenuActionsForItem(self, itemID: int) -> None:
        node = slicer.mrmlScene.GetSubjectHierarchyNode().GetItemDataNode(itemID) if itemID else None
        if node is None or not node.IsA("vtkMRMLScalarVolumeNode") or node.IsA("vtkMRMLLabelMapVolumeNode"):
            return
        if image := node.GetImageData():
            is_film = min(image.GetDimensions()) == 1
            self._volumeId = node.GetID()
            self._action.visible = self.takesRadiographs if is_film else image.GetNumberOfScalarComponents() == 1

    def _start(self) -> None:
        if volume := slicer.mrmlScene.GetNodeByID(self._volumeId):
            slicer.util.selectModule(self.moduleName)
            slicer.util.getModuleWidget(self.moduleName).startOn(volume)


@functools.cache
def shared() -> tuple[manual.Manual, EditorWatcher]:
    """Start what both modules need once."""
    slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, _upgradeScene)
    scan_watcher()
    guard_slice_controllers()
    return manual.Manual(), EditorWatcher(_markEdits)


def _markEdits(node: slicer.vtkMRMLSegmentationNode) -> None:
    from lungseg.mrml.segments import mark_edits

    mark_edits(node)


def _upgradeScene(*_event: object) -> None:
    for node in filter(segment_ids, segmentations()):
        from lungseg.mrml.upgrade import upgrade

        upgrade(node)


def _load(sample: Sample) -> slicer.vtkMRMLScalarVolumeNode | None:
    from lungseg.mrml.waiting import progress_dialog, waiting_for

    with slicer.util.tryWithErrorDisplay(_("The sample could not be generated.")), progress_dialog() as progress:
        image = waiting_for(sample.generate, progress, _("Generating {name}").format(name=sample.name))
        from lungseg.mrml import views
        from lungseg.mrml.images import volume_from_image

        volume = volume_from_image(image, sample.name)
        slicer.app.applicationLogic().GetSelectionNode().SetActiveVolumeID(volume.GetID())
        (views.show_film if image.GetDepth() == 1 else views.show_ct)(volume)
        return volume
    return None
