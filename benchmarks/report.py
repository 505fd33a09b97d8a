"""Time and memory of a whole study from DICOM, by the command and in a batch.

python benchmarks/report.py CT [CT ...] [--batch N]

Each CT is resampled to 512 x 512 x 300 and written as a DICOM series. A batch gets N series, taken from them in turn.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

sys.path.insert(0, str(Path(__file__).parent.parent / "Testing"))
import dicom_files

SIZE = (512, 512, 300)
OUTPUTS = {
    "report and results": ("a.html", "a.json"),
    "with RTSTRUCT": ("a.html", "a.json", "a.rtstruct.dcm"),
    "every format of a hand-over": ("a.html", "a.txt", "a.json", "a.rtstruct.dcm", "a.dcm", "a.sr.dcm", "a.seg.nrrd"),
}


def write_series(path: Path, folder: Path) -> None:
    image = sitk.ReadImage(path)
    spacing = (np.multiply(image.GetSize(), image.GetSpacing()) / SIZE).tolist()
    place = (image.GetOrigin(), spacing, image.GetDirection())
    image = sitk.Resample(image, SIZE, sitk.Transform(), sitk.sitkLinear, *place, -1024)
    dicom_files.write(dicom_files.ct_slices(sitk.Clamp(image, sitk.sitkInt16, -1024, 3071)), folder)


def timed(*words: object) -> tuple[float, float, float]:
    """Return the wall and CPU seconds of a command, and the peak memory of its largest process in GB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "lungseg", *map(str, words)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def main(scans: list[Path], batch: int, folder: Path) -> None:
    print("| Scan | Outputs | Wall s | CPU s | GB |\n|---|---|---|---|---|")
    for number in range(max(batch, len(scans))):
        write_series(scans[number % len(scans)], folder / "scans" / str(number))
    for number, scan in enumerate(scans):
        for label, names in OUTPUTS.items():
            outputs = [word for name in names for word in ("-o", folder / name)]
            figures = timed("report", folder / "scans" / str(number), "--setting", "first-screening", *outputs)
            print(f"| {scan.name} | {label} | {figures[0]:.1f} | {figures[1]:.1f} | {figures[2]:.2f} |", flush=True)
    if batch:
        count = max(batch, len(scans))
        wall, cpu, memory = timed("batch", folder / "scans", "-o", folder / "out", "--job", "report")
        print(
            f"Batch: {3600 * count / wall:.0f} studies an hour; {cpu / count:.1f} CPU s each; {memory:.2f} GB a worker"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--batch", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.scans, arguments.batch, Path(scratch))
