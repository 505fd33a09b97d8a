"""Times the LungASMSeg panel in the test host: python benchmarks/panel.py DATA_FOLDER"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "Testing"))

REPEATS = 5
CHEST = (slice(76, 436), slice(76, 436), slice(20, 120))
THIN_SIZE = (512, 512, 300)  # the chest at 0.7 x 0.7 x 1 mm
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


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def report(name: str, seconds: list[float]) -> None:
    print(f"| {name} | {statistics.median(seconds):.2f} | {min(seconds):.2f} | {max(seconds):.2f} |", flush=True)


def time_first_use(module: str) -> None:
    runs = [
        subprocess.check_output([sys.executable, "-c", FIRST_USE, module], cwd=ROOT).split() for _ in range(REPEATS)
    ]
    report("Added to Slicer's start", [float(run[0]) for run in runs])
    report("Opening the panel for the first time", [float(run[1]) for run in runs])


def full_size(scan: sitk.Image) -> sitk.Image:
    spacing = np.multiply(scan.GetSpacing(), scan.GetSize()) / THIN_SIZE
    grid = scan.GetOrigin(), spacing.tolist(), scan.GetDirection()
    return sitk.Resample(scan, THIN_SIZE, sitk.Transform(), sitk.sitkLinear, *grid, -1000)


def time_clicks(data: Path) -> None:
    import slicer
    from host.transforms import put_under_slice_shifts
    from host.user import User

    import lungseg

    scan = lungseg.read_image(data / "ct" / "lung1_001_ct.nii.gz")
    thin = full_size(scan[CHEST])
    tumour = sitk.LabelShapeStatisticsImageFilter()
    tumour.Execute(sitk.ReadImage(data / "ct" / "lung1_001_tumor.nii.gz", sitk.sitkUInt8))
    x, y, z = tumour.GetCentroid(1)

    with User() as user:
        panel = user.open_module("LungASMSeg")
        lungs, correction = panel.sections[:2]
        views = [slicer.app.layoutManager().views[name] for name in ("Red", "Green", "Yellow")]

        def draw() -> None:
            for view in views:
                view.picture()

        def apply() -> None:
            user.click(lungs.ui.applyButton)
            draw()

        def correct(click: Callable[[], object]) -> None:
            before = correction.status.text
            click()
            user.wait_until(lambda: correction.status.text != before and correction.idle)
            draw()

        def settle() -> None:
            user.wait_until(lambda: panel.idle)

        for image in (scan, thin):
            times: dict[str, list[float]] = {}
            for _ in range(REPEATS):
                user.close_scene()
                user.load_volume(image)
                draw()
                steps = {
                    "segment_lungs alone": lambda image=image: lungseg.segment_lungs(image),
                    "Apply to drawn slices": apply,
                    "then the 3D surfaces": settle,
                    "A point to drawn slices": lambda: correct(
                        lambda: (user.click(correction.ui.notLungButton), user.click_in_view((-x, -y, z)))
                    ),
                    "then the 3D surfaces again": settle,
                }
                for name, step in steps.items():
                    times.setdefault(name, []).append(timed(step))
            for name, seconds in times.items():
                report(f"{'x'.join(map(str, image.GetSize()))}: {name}", seconds)

        user.close_scene()
        put_under_slice_shifts(user.load_volume(thin), z - 200, z + 200, [0, 2, -1, 3, 0])
        report("512x512x300 under a warp: Apply to drawn slices", [timed(apply)])


def time_radiographs(data: Path) -> None:
    from host.user import User
    from PIL import Image

    film = Image.open(data / "xray" / "WS100.jpg").convert("L")
    with User() as user, tempfile.TemporaryDirectory() as scratch:
        button = user.open_module("LungASMSeg").sections[3].ui.applyButton
        for side in (512, 3000):
            image, seconds = sitk.GetImageFromArray(np.asarray(film.resize((side, side)))), []
            for _ in range(REPEATS):
                user.close_scene()
                user.load_volume(sitk.JoinSeries(image))
                seconds.append(timed(lambda: user.click(button)))
            report(f"Radiograph of {side}: Apply", seconds)
            sitk.WriteImage(image, Path(scratch, "film.png"))
            words = sys.executable, "-m", "lungseg", "xray", f"{scratch}/film.png", "-o", f"{scratch}/film.labels.png"
            report("... by the command", [timed(partial(subprocess.check_output, words)) for _ in range(REPEATS)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the unpacked data folder")
    folder = parser.parse_args().data
    print("| Step | Median [s] | Fastest | Slowest |\n|---|---|---|---|")
    time_first_use("LungASMSeg")
    time_clicks(folder)
    time_radiographs(folder)
