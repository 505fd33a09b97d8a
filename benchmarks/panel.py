"""Times both panels in the test host, on a small and a large CT: python benchmarks/panel.py DATA_FOLDER

A step ends when the three slice views are drawn. What follows it unasked, such as 3D surfaces, has a row of its own.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import SimpleITK as sitk
import slicer
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "Testing"))

from host.editor_effects import ActiveEffect  # noqa: E402
from host.reader import Reader  # noqa: E402
from host.transforms import put_under_slice_shifts  # noqa: E402
from host.user import User  # noqa: E402

CHEST = (slice(76, 436), slice(76, 436), slice(20, 120))
SIZES = {"256x256x120": (256, 256, 120), "512x512x300": (512, 512, 300)}
NODULE_SCAN, MASS_SCAN = "LIDC-IDRI-0003", "lung1_001"
TO_RAS = np.array([-1, -1, 1])
FIRST_USE = """
import sys, time
from pathlib import Path
sys.path.append("Testing")
from host import application
application.start()
times = [time.perf_counter()]
for step in (application.discover, application.open_panel):
    step(Path(sys.argv[1], sys.argv[1] + ".py").resolve())
    times.append(time.perf_counter())
print(times[1] - times[0], times[2] - times[1])
"""


class Clock:
    """Collects the seconds of each step, by the size of the scan."""

    def __init__(self, user: User) -> None:
        self.user, self.size = user, ""
        self.seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def note(self, name: str, seconds: float) -> None:
        self.seconds[name][self.size].append(seconds)

    def draw(self) -> None:
        for name in ("Red", "Green", "Yellow"):
            slicer.app.layoutManager().views[name].picture()

    def step(self, name: str, action: Callable[[], object], done: Callable[[], object] = lambda: True) -> None:
        start = time.perf_counter()
        action()
        self.user.wait_until(done)
        self.draw()
        self.note(name, time.perf_counter() - start)

    def press(self, name: str, button: Any, answer: Path | None = None) -> None:
        self.user.reveal(button)
        self.user.desktop.answers += [answer] if answer else []
        self.step(name, lambda: self.user.click(button))

    def point(self, name: str, section: Any, button: Any, point_lps: Any, state: Callable[[], object]) -> None:
        """Time a click in a view, until ``state`` has changed. The user aims for as long as the panel is busy."""
        self.user.click(button)
        self.settle(section.panel)
        before = state()
        self.step(name, lambda: self.user.click_in_view(TO_RAS * point_lps), lambda: state() != before or section.idle)
        if state() == before:
            self.seconds[name][self.size].pop()
            print(f"{name} at {self.size} changed nothing, and is left out: {section.status.text}")

    def settle(self, panel: Any, name: str = "") -> None:
        start = time.perf_counter()
        self.user.wait_until(lambda: panel.idle)
        if name:
            self.note(name, time.perf_counter() - start)
        self.draw()

    def load(self, image: sitk.Image) -> Any:
        volume = self.user.load_volume(image)
        self.draw()
        return volume

    def print(self) -> None:
        print(f"| Step: median (most), s | {' | '.join(SIZES)} |\n|---|---|---|")
        for name, by_size in self.seconds.items():
            runs = (by_size.get(size) for size in SIZES)
            cells = (f"{statistics.median(each):.2f} ({max(each):.2f})" if each else "" for each in runs)
            print(f"| {name} | {' | '.join(cells)} |")


def resized(scan: sitk.Image, size: tuple[int, ...]) -> sitk.Image:
    spacing = np.multiply(scan.GetSpacing(), scan.GetSize()) / size
    grid = scan.GetOrigin(), spacing.tolist(), scan.GetDirection()
    return sitk.Resample(scan, size, sitk.Transform(), sitk.sitkLinear, *grid, -1000)


def time_lungs(clock: Clock, image: sitk.Image, tumour_lps: np.ndarray, scratch: Path) -> None:
    volume, panel = clock.load(image), clock.user.open_module("LungASMSeg")
    _image, lungs, correction, lobes, _anatomy, _radiograph, export, methods, *_others = panel.sections
    clock.press("Apply", lungs.ui.applyButton)
    clock.settle(panel, "... then its 3D surfaces")
    clock.point(
        "A correction point", correction, correction.ui.notLungButton, tumour_lps, lambda: correction.status.text
    )
    clock.settle(panel)
    clock.press("Lobes and density", lobes.ui.findButton)
    clock.settle(panel)
    middle_lobe = lobes.lobes.update().lobes.masks["right_middle_lobe"]
    inside = np.array([(axis.start + axis.stop) / 2 for axis in middle_lobe.box])
    point = lobes.lobes.update().lobes.grid.to_lps(inside)
    clock.point("A fissure point", lobes, lobes.ui.horizontalButton, point, lambda: Reader.rows(lobes.ui.densityTable))
    clock.settle(panel)
    clock.press("Export of the lobes as .seg.nrrd", export.ui.exportButton, scratch / "lobes.seg.nrrd")
    if not clock.seconds["Comparing the lung methods"][clock.size]:
        clock.press("Comparing the lung methods", methods.ui.compareButton)
        clock.user.close_scene()
        volume, height = clock.load(image), tumour_lps[2]
        put_under_slice_shifts(volume, height - 200, height + 200, [0, 2, -1, 3, 0])
        clock.press("Apply, under the warp of irregular DICOM", lungs.ui.applyButton)
    clock.user.close_scene()


def time_nodules(clock: Clock, image: sitk.Image, points_lps: np.ndarray, scratch: Path) -> None:
    user, volume, reader = clock.user, clock.load(image), Reader(clock.user)
    nodules, ui = reader.nodules, reader.nodules.ui
    clock.press("Find nodules, lungs included", reader.find.ui.findButton)
    clock.settle(reader.panel, "... then the first outline, and the lobes")
    for point in points_lps:
        clock.point("A nodule", nodules, ui.addButton, point, lambda: ui.noduleTable.rowCount)
        clock.settle(reader.panel, "... then its lines and 3D surface")
    rim = np.array(nodules.selected.result.measurements.long_axis_lps[0])
    clock.point("A further point", nodules, ui.excludeButton, rim, lambda: nodules.selected.record.prompt)
    clock.settle(reader.panel)
    clock.step("Selecting a row", lambda: ui.noduleTable.setCurrentCell(0, 0))
    clock.press("Comparing the nodule methods", reader.methods.ui.compareButton)
    clock.press("Report", reader.export.ui.reportButton, scratch / "report.html")
    clock.settle(reader.panel)
    if not clock.seconds["Compare with an earlier CT"][clock.size]:
        earlier = user.load_volume(image[:, :, 4:], "Earlier")
        reader.settle()  # The panel turns to the scan that was loaded last.
        reader.scan.choose(volume)
        reader.settle()
        reader.compare.ui.earlierSelector.setCurrentNode(earlier)
        reader.settle()
        clock.press("Compare with an earlier CT", reader.compare.ui.compareButton)
    user.go_to(None)
    editor, node = user.segment_editor, slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    editor.setSegmentationNode(node)
    editor.setSourceVolumeNode(volume)
    editor.setCurrentSegmentID(node.GetSegmentation().AddEmptySegment())
    effect = ActiveEffect(editor, "Lung lesion")
    for point in points_lps:
        clock.step("A nodule in Segment Editor", lambda point=point: effect.drag(TO_RAS * point))
    user.close_scene()


def time_mass(clock: Clock, image: sitk.Image, tumour_lps: np.ndarray) -> None:
    clock.load(image)
    nodules = Reader(clock.user).nodules
    events, process = list[float](), slicer.app.processEvents

    def noted() -> None:
        events.append(time.perf_counter())
        process()

    clock.user.click(nodules.ui.addButton)
    with mock.patch.object(slicer.app, "processEvents", noted):
        clock.settle(nodules.panel, "The lungs, while the user aims")
    clock.note("... the longest pause in them", float(np.diff(events).max()))
    table = nodules.ui.noduleTable
    clock.step("A mass", lambda: clock.user.click_in_view(TO_RAS * tumour_lps), lambda: table.rowCount)
    clock.settle(nodules.panel, "... then its surface, and the lobes")
    clock.step("Drawing alone, in software", lambda: None)
    clock.user.close_scene()


def time_radiograph(clock: Clock, film: Image.Image, side: int) -> None:
    clock.load(sitk.JoinSeries(sitk.GetImageFromArray(np.asarray(film.resize((side, side))))))
    clock.press("A radiograph of 512² or 3000²", clock.user.open_module("LungASMSeg").sections[5].ui.applyButton)
    clock.user.close_scene()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the unpacked data folder")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    ct = args.data / "ct"
    with (ct / "nodules.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["id"] == NODULE_SCAN]
    points = np.array([[float(row[f"{axis}_lps"]) for axis in "xyz"] for row in rows])
    tumour = sitk.LabelShapeStatisticsImageFilter()
    tumour.Execute(sitk.ReadImage(ct / f"{MASS_SCAN}_tumor.nii.gz", sitk.sitkUInt8))
    centre, film = np.array(tumour.GetCentroid(1)), Image.open(args.data / "xray" / "WS100.jpg").convert("L")
    scans = sitk.ReadImage(ct / f"{MASS_SCAN}_ct.nii.gz")[CHEST], sitk.ReadImage(ct / f"{NODULE_SCAN}_ct.nii.gz")
    with User() as user, tempfile.TemporaryDirectory() as scratch:
        clock = Clock(user)
        for (clock.size, size), side in zip(SIZES.items(), (512, 3000), strict=True):
            with_mass, with_nodules = (resized(scan, size) for scan in scans)
            for _ in range(args.repeats):
                time_lungs(clock, with_mass, centre, Path(scratch))
                time_nodules(clock, with_nodules, points, Path(scratch))
                time_mass(clock, with_mass, centre)
                time_radiograph(clock, film, side)
    clock.print()
    for module in ("LungASMSeg", "LungNoduleSeg"):
        start, opening = map(
            float, subprocess.check_output([sys.executable, "-c", FIRST_USE, module], cwd=ROOT).split()
        )
        print(f"{module} adds {start:.2f} s to Slicer's start, and takes {opening:.2f} s when it is first opened.")


if __name__ == "__main__":
    main()
