"""Seconds from click to measured outline, by each method, in whole scans with the shipped models (Linux).

python benchmarks/nodule_speed.py DATA
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing import seconds as median_seconds

import lungseg
from lungseg.nodules.result import METHODS
from training.nodules.data import Case
from training.nodules.user import whole_scan_cases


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


if __name__ == "__main__":
    time_outlines(Path(sys.argv[1]))
