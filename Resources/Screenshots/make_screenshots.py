"""Redraws the pictures in this folder, on generated chests: make screenshots SLICER=path"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "Testing"))

from desktop import run  # noqa: E402

run.take_over_the_host()

import visits  # noqa: E402
from host.reader import Reader  # noqa: E402
from host.user import User  # noqa: E402
from lobed import lobed_chest  # noqa: E402

from lungseg.ct.phantom import MASS_CENTRE, chest_phantom  # noqa: E402
from lungseg.mrml import views  # noqa: E402
from lungseg.xray.phantom import radiograph_phantom  # noqa: E402

WINDOW_SIZE = (1400, 930)
SPACING_MM = (1.0, 1.0, 1.25)


def write_training_masks(folder: Path) -> None:
    """The phantom's lungs in twelve proportions, one of them with the bite that the mass leaves."""
    phantom, random = chest_phantom((2.5, 2.5, 3.0)), np.random.default_rng(0)
    for number in range(1, 13):
        mask = phantom.lungs * (1 - phantom.mass * int(number == 7))
        mask.SetSpacing((mask.GetSpacing() * random.uniform(0.9, 1.1, 3)).tolist())
        sitk.WriteImage(mask, folder / f"phantom {number}_lungs.nii.gz")


def open_lung_panel(user: User) -> tuple[Any, dict[str, Any]]:
    panel = user.open_module("LungASMSeg")
    return panel, {type(section).__name__.removesuffix("Section"): section for section in panel.sections}


def shoot(user: User, panel: Any, name: str) -> None:
    user.wait_until(lambda: panel.idle, timeout_s=300)
    user.screenshot(panel, HERE / f"{name}.png")


def lungs(user: User) -> None:
    panel, sections = open_lung_panel(user)
    user.load_volume(chest_phantom(SPACING_MM).image, "Phantom")
    user.click(sections["Lungs"].ui.applyButton)
    shoot(user, panel, "LungASMSeg")
    user.click(sections["Correction"].ui.surfaceCheck)
    user.click(sections["Correction"].ui.thresholdCheck)
    shoot(user, panel, "LungASMSegInspect")


def review(user: User) -> None:
    panel, sections = open_lung_panel(user)
    ui = sections["LungCohort"].ui
    with tempfile.TemporaryDirectory() as scans, tempfile.TemporaryDirectory() as results:
        for number in (1, 2):
            sitk.WriteImage(lobed_chest()[0], Path(scans, f"phantom {number}.nrrd"))
        ui.jobBox.currentIndex, ui.namesCheck.checked = ui.jobBox.findData("density"), True
        ui.inputPath.currentPath, ui.outputPath.currentPath = scans, results
        user.click(ui.runButton)
        user.wait_until(lambda: panel.idle, timeout_s=300)
        user.click(sections["LungReview"].ui.startButton)
        shoot(user, panel, "LungASMSegReview")


def training(user: User) -> None:
    panel, sections = open_lung_panel(user)
    with tempfile.TemporaryDirectory() as folder:
        write_training_masks(Path(folder))
        sections["Training"].ui.folderPath.currentPath = folder
        user.desktop.answers.append(Path(folder, "my-model.npz"))
        user.click(sections["Training"].ui.trainButton)
        user.wait_until(lambda: panel.idle, timeout_s=300)
    sections["Training"].status.say("")  # It names the temporary folder.
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUp3DView)
    slicer.util.getNodesByClass("vtkMRMLCameraNode")[0].GetCamera().Azimuth(-60)  # towards the bite
    user.panel_picture(panel)
    panel.tabs.area.verticalScrollBar().value = panel.tabs.area.verticalScrollBar().maximum
    shoot(user, panel, "LungASMSegModel")


def radiograph(user: User) -> None:
    panel, sections = open_lung_panel(user)
    user.load_volume(sitk.JoinSeries(radiograph_phantom(opacity=True).image), "Radiograph phantom")
    user.click(sections["Radiograph"].ui.applyButton)
    user.click(sections["Radiograph"].ui.landmarksCheck)
    shoot(user, panel, "LungASMSegRadiograph")


def nodules(user: User) -> None:
    reader, phantom = Reader(user), chest_phantom(SPACING_MM, mass=False)
    user.load_volume(phantom.image, "Phantom")
    reader.press(reader.find.ui.findButton)
    reader.press(reader.find.ui.acceptButton)
    shoot(user, reader.panel, "LungNoduleSegFind")

    for nodule in phantom.nodules:
        reader.click_at(nodule.centre_lps)
    rows = [each.holds(phantom.nodules[2].centre_lps) for each in reader.study.nodules()]
    reader.pick(reader.nodules.ui.noduleTable, rows.index(True))
    reader.enter(setting="first-screening", age_years=64, sex="female", family_history="no", emphysema="no")
    reader.enter(spiculated="no", pattern="none")
    shoot(user, reader.panel, "LungNoduleSegStaging")


def overview(user: User) -> None:
    """The README's picture: the lesions with their categories, among the lobes, airways and vessels."""
    reader, phantom = Reader(user), chest_phantom(SPACING_MM)
    user.load_volume(phantom.image, "Phantom")
    for centre in (MASS_CENTRE, *(each.centre_lps for each in phantom.nodules)):
        reader.click_at(centre)
    reader.enter(setting="first-screening")
    reader.press(reader.surgery.ui.planButton)
    reader.nodules.open()
    reader.pick(reader.nodules.ui.noduleTable, 0)
    slicer.util.resetSliceViews()
    views.jump_to(np.mean(reader.nodules.selected.result.measurements.long_axis_lps, axis=0))
    view = slicer.util.getNodesByClass("vtkMRMLViewNode")[0]
    view.SetBoxVisible(False)
    view.SetAxisLabelsVisible(False)
    for paint in (view.SetBackgroundColor, view.SetBackgroundColor2):  # A gradient would show bands in 256 colours.
        paint(0.08, 0.09, 0.12)
    slicer.util.getNodesByClass("vtkMRMLCameraNode")[0].GetCamera().Zoom(1.25)
    shoot(user, reader.panel, "LungNoduleSeg")


def follow_up(user: User) -> None:
    reader = Reader(user)
    earlier, later = map(user.load_volume, visits.scans(), ("Last year", "Now"))
    reader.scan.ui.inputSelector.setCurrentNode(later)
    for name in ("growing", "stable", "gone"):
        reader.logic.addNodule(earlier, visits.PLACES[name])
    reader.click_at(visits.later_place(visits.PLACES["new"]))
    ui = reader.compare.ui
    ui.earlierSelector.setCurrentNode(earlier)
    ui.daysBox.value = 365
    reader.press(ui.compareButton)
    shoot(user, reader.panel, "LungNoduleSegCompare")


def draw_all() -> None:
    for scene in (lungs, review, training, radiograph, nodules, follow_up, overview):
        with User() as sitting:
            slicer.util.setDataProbeVisible(False)
            slicer.util.setStatusBarVisible(False)  # Its icon turns red at any warning, also one from Slicer's start.
            slicer.util.mainWindow().resize(*WINDOW_SIZE)
            scene(sitting)


if __name__ == "__main__":
    run.main(draw_all)
