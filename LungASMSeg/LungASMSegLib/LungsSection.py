"""Pick a CT, press Apply."""

from pathlib import Path

from slicer.i18n import tr as _

from LungASMSegLib.Logic import VOLUMES_TABLE
from LungASMSegLib.RadiographLogic import isRadiograph
from LungASMSegLib.SegmentingSection import SegmentingSection
from lungseg.ct.settings import LungSettings
from lungseg.mrml import segments, views
from lungseg.mrml.lungs import LUNG_NODES
from lungseg.mrml.parameters import set_choices
from lungseg.mrml.scene import Segmentation, Volume
from lungseg.mrml.tables import read_table, show_rows
from lungseg.progress import Progress


class LungsSection(SegmentingSection):
    title = _("Lungs in CT")
    tab = _("Lungs")
    uiFile = "UI/LungASMSegLungs.ui"
    modelKind = "ct"
    resultNodes = LUNG_NODES
    parameters = {
        "OutputSegmentation": "outputSelector",
        "Model": "modelBox",
        "ModelPath": "modelPath",
        "Threshold": "thresholdBox",
        "MedianFilter": "medianCheck",
        "RecoverTissue": "recoverCheck",
        "UseNetwork": "networkCheck",
    }

    def setup(self) -> None:
        super().setup()
        self.whenUndone.append(self.showIn3dSoon)
        set_choices(self.ui.thresholdBox, {"otsu": _("Otsu"), "iterative": _("Iterative")}, LungSettings.threshold)

    @property
    def settings(self) -> LungSettings:
        ui = self.ui
        return LungSettings(
            ui.thresholdBox.currentData, ui.medianCheck.checked, ui.recoverCheck.checked, ui.networkCheck.checked
        )

    def inputObstacle(self) -> str:
        return "" if self.volume else _("Load a chest CT first, with Add Data or the DICOM module.")

    def segment(self, volume: Volume, output: Segmentation | None, progress: Progress) -> Segmentation:
        return self.logic.segmentLungs(
            volume, output, model=self.modelPath, settings=self.settings, show3D=False, progress=progress
        )

    def present(self, volume: Volume, result: Segmentation, *, isNew: bool) -> None:
        views.show_ct(volume)
        if isNew:
            self._bringIntoView(result)
        self.showIn3dSoon()

    def startOn(self, volume: Volume) -> None:
        if not isRadiograph(volume):
            self.open()
            self.apply()

    def applyWith(self, model: Path | None, settings: LungSettings) -> None:
        """Put a model and settings under Advanced, and press Apply."""
        ui = self.ui
        self.useModel(model)
        ui.thresholdBox.currentIndex = ui.thresholdBox.findData(settings.threshold)
        ui.medianCheck.checked, ui.networkCheck.checked = settings.median_filter, settings.use_network
        ui.recoverCheck.checked = settings.recover_tissue
        self.apply()

    def showResultOf(self, volume: Volume) -> None:
        """Turn to a CT whose lungs were put into the scene by other means than Apply."""
        lungs = LUNG_NODES.newestOf(volume)
        self.image.choose(volume)
        self.ui.outputSelector.setCurrentNode(lungs)
        self.logic.showOnly(lungs)
        self.logic.writeVolumes(lungs)
        self.present(volume, lungs, isNew=True)

    def showIn3dSoon(self) -> None:
        self.buildSurfacesSoon(self.result)

    def refresh(self) -> None:
        super().refresh()
        show_rows(self.ui.volumesTable, read_table(self.result and self.result.GetNodeReference(VOLUMES_TABLE)))

    def enter(self) -> None:
        for lungs in LUNG_NODES.nodes():
            views.restore_fill(lungs)
        if self.result is not None:
            self.logic.updateVolumes(self.result)  # the user may come from the Segment Editor
            self.refresh()

    def _bringIntoView(self, lungs: Segmentation) -> None:
        """Go to the likeliest mass, which is what most needs checking, or else into a lung."""
        ids = segments.segment_ids(lungs)
        if pieces := self.logic.pieces(lungs):
            views.jump_to(pieces[0].centre_lps)
        elif (mask := segments.read_mask(lungs, ids.get("right_lung") or ids["left_lung"])) is not None:
            views.jump_into(mask)
        self.image.frameIn3d(lungs)
