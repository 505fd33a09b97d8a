"""Pick a CT, press Apply."""

from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from LungASMSegLib.Logic import VOLUMES_TABLE
from LungASMSegLib.SegmentingSection import SegmentingSection
from lungseg.ct.settings import LungSettings
from lungseg.mrml import views
from lungseg.mrml.lungs import LUNG_NODES, lungs_node
from lungseg.mrml.parameters import set_choices, set_value
from lungseg.mrml.scene import Segmentation, Volume
from lungseg.mrml.tables import read_table, show_rows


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
        self.segment = partial(self.logic.segmentLungs, show3D=False)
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

    def present(self, result: Segmentation, *, isNew: bool) -> None:
        """New lungs are shown at the likeliest mass, which is what most needs checking, or else inside a lung."""
        views.show_ct(self.volume)
        self.showIn3dSoon()
        if not isNew:
            return
        if pieces := LUNG_NODES.described(result).pieces:
            views.jump_to(pieces[0].centre_lps)
        else:
            views.jump_into(result, "right_lung", "left_lung")
        self.scan.frameIn3d(result)

    def ensureLungs(self) -> bool:
        """Press Apply if the CT has no lungs, and tell whether it has some then."""
        if self.volume and lungs_node(self.volume) is None:
            self.apply()
        return bool(self.volume and lungs_node(self.volume))

    def applyWith(self, model: Path | None, settings: LungSettings) -> None:
        """Put a model and settings under Advanced, and press Apply."""
        ui = self.ui
        self.useModel(model)
        set_value(ui.thresholdBox, settings.threshold)
        ui.medianCheck.checked, ui.networkCheck.checked = settings.median_filter, settings.use_network
        ui.recoverCheck.checked = settings.recover_tissue
        self.apply()

    def showResultOf(self, volume: Volume) -> None:
        """Turn to a CT whose lungs were put into the scene by other means than Apply."""
        lungs = LUNG_NODES.newest_of(volume)
        self.scan.choose(volume)
        self.ui.outputSelector.setCurrentNode(lungs)
        self.logic.showOnly(lungs)
        self.logic.writeVolumes(lungs)
        self.present(lungs, isNew=True)

    def showIn3dSoon(self) -> None:
        self.buildSurfacesSoon(self.result)

    def refresh(self) -> None:
        super().refresh()
        show_rows(self.ui.volumesTable, read_table(self.result and self.result.GetNodeReference(VOLUMES_TABLE)))

    def enter(self) -> None:
        for lungs in LUNG_NODES.nodes():
            views.restore_fill(lungs)
        if self.result and self.result.GetNodeReference(VOLUMES_TABLE):  # The user may come from Segment Editor.
            self.logic.writeVolumes(self.result)
            self.refresh()
