"""Seconds from click to measured outline, and to find all nodules, in whole scans with the shipped models (Linux).

python benchmarks/nodule_speed.py DATA
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from lungs_speed import SCANS, added_memory_mb, command, full_size
from lungs_speed import seconds as median_seconds

import lungseg
from lungseg.nodules.result import METHODS
from training.nodules.data import Case, whole_scan_cases


def seconds(case: Case, method: str) -> float:
    scan = case.truth.scan
    point = scan.to_lps(case.click_mm(np.random.default_rng(0), 0.5))
    return median_seconds(partial(lungseg.segment_nodule, scan.image, point, method), 3)


def time_outlines(data: Path) -> None:
    cases = whole_scan_cases(data)
    small = np.array([float(case.row["diameter_mm"]) <= 30 for case in cases])
    print(f"| Method | {small.sum()} nodules to 30 mm, median | Slowest | {(~small).sum()} larger, slowest |")
    print("|---|---|---|---|")
    for method in METHODS:
        times = np.array([seconds(case, method) for case in cases])
        print(f"| {method} | {np.median(times[small]):.3f} | {times[small].max():.3f} | {times[~small].max():.3f} |")


def time_detection(data: Path) -> None:
    print("| Scan at 512×512×300 | detect_nodules, s | Memory above the image, MB | `nodules`, s | `nodule`, s |")
    print("|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "ct.nii")
        for name in SCANS:
            thin = full_size(lungseg.read_image(data / "ct" / f"{name}_ct.nii.gz"))
            sitk.WriteImage(thin, file)
            detect = partial(lungseg.detect_nodules, thin)
            memory, alone = added_memory_mb(detect), median_seconds(detect, 3)
            found = median_seconds(partial(command, "nodules", file, "-o", Path(scratch, name)), 1)
            one = median_seconds(partial(command, "nodule", file, "--lps", *detect()[0].point_lps), 1)
            print(f"| {name} | {alone:.1f} | {memory:.0f} | {found:.1f} | {one:.1f} |", flush=True)


if __name__ == "__main__":
    time_outlines(Path(sys.argv[1]))
    time_detection(Path(sys.argv[1]))
