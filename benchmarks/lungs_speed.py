"""Time and memory of lungs in CT, and of training (Linux): python benchmarks/lungs_speed.py DATA_FOLDER [PART ...]

The part "lungmask" needs ``pip install lungmask``. It times that tool's network with random weights, which costs the
same as with trained ones, on a few slices and scales to the scan. So only time is compared, never accuracy.
"""

import argparse
import re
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

import lungseg
from lungseg.ct.train import train_lung_model
from training.lungs.build import TrainingData

SCANS = ("lung1_001", "lung1_003", "interobs_05", "LIDC-IDRI-0007", "tcgalusc_34-2605")
SIZE, SPACING_MM = (512, 512, 300), (0.7, 0.7, 1.1)
TIMER = """
import re, sys, time, lungseg, SimpleITK as sitk
image, times = sitk.ReadImage(sys.argv[1]), []
for _ in range(5):
    wall, cpu = time.perf_counter(), time.process_time()
    lungseg.segment_lungs(image).labels
    times.append((time.perf_counter() - wall, time.process_time() - cpu))
peak_kb = int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
print(*(f"{min(each):.2f}" for each in zip(*times)), peak_kb // 1000)
"""
PEER_SLICES = 20
TRAINING_MASKS = 150


def seconds(action: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def memory_mb(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def added_memory_mb(action: Callable[[], object]) -> float:
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's high-water mark.
    before = memory_mb("VmRSS")
    action()
    return memory_mb("VmHWM") - before


def full_size(scan: sitk.Image) -> sitk.Image:
    """The chest of an upright scan as a thin-slice study."""
    centre = lungseg.segment_lungs(scan).surface.vertices_lps.mean(axis=0)
    origin = centre - np.multiply(SIZE, SPACING_MM) / 2
    return sitk.Resample(
        scan, SIZE, sitk.Transform(), sitk.sitkLinear, origin.tolist(), SPACING_MM, defaultPixelValue=-1000
    )


def labels(image: sitk.Image) -> sitk.Image:
    return lungseg.segment_lungs(image).labels


def command(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "lungseg", *map(str, words)], check=True, capture_output=True)


def time_lungs(data: Path) -> None:
    print(
        "| Scan | As stored, s | 512×512×300, s | Memory above the image, MB | Command line, s |\n" + "|---" * 5 + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name in SCANS:
            scan = lungseg.read_image(data / "ct" / f"{name}_ct.nii.gz")
            thin = full_size(scan)
            memory = added_memory_mb(partial(labels, thin))
            small, large = (seconds(partial(labels, image)) for image in (scan, thin))
            sitk.WriteImage(thin, Path(scratch, "ct.nii"))
            whole = seconds(
                partial(command, "lungs", Path(scratch, "ct.nii"), "-o", Path(scratch, "lungs.seg.nrrd")), 3
            )
            print(f"| {name} | {small:.2f} | {large:.2f} | {memory:.0f} | {whole:.2f} |", flush=True)
    print(f"lungseg --help: {seconds(partial(command, '--help')):.2f} s")


def compare_release(data: Path, release: Path) -> None:
    """Time this checkout and another in turn, each in a process of its own."""
    print("| Scan at 512×512×300 | 0.1.0, s | CPU s | lungseg, s | CPU s | Peak, MB |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in SCANS[:3]:
            path = Path(scratch, "ct.mha")
            sitk.WriteImage(full_size(lungseg.read_image(data / "ct" / f"{name}_ct.nii.gz")), path)
            old, new = (
                subprocess.check_output([sys.executable, "-c", TIMER, path], cwd=folder, text=True).split()
                for folder in (release, Path(lungseg.__file__).parent.parent)
            )
            print("| " + " | ".join([name, *old[:2], *new]) + " |", flush=True)


def time_training(data: Path) -> None:
    cases, start = TrainingData.find(data).shapes[:TRAINING_MASKS], time.perf_counter()
    added_memory_mb(partial(train_lung_model, cases))
    print(f"Training on {len(cases)} masks: {time.perf_counter() - start:.0f} s, {memory_mb('VmHWM'):.0f} MB in all")


def time_lungmask(_: Path) -> None:
    import torch
    from lungmask.resunet import UNet

    network = UNet(n_classes=3, padding=True, depth=5, up_mode="upsample", batch_norm=True, residual=False).eval()
    with torch.inference_mode():
        each = seconds(partial(network, torch.rand(PEER_SLICES, 1, 256, 256)), 1) / PEER_SLICES
    print(f"lungmask's network alone, random weights: {each:.2f} s a slice, {each * SIZE[2]:.0f} s for {SIZE[2]}")


def main() -> None:
    parts = {"lungs": time_lungs, "training": time_training, "lungmask": time_lungmask}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["lungs", "training"], help=", ".join(parts))
    parser.add_argument("--release", type=Path, help="a checkout of lungseg 0.1.0; only compares with that")
    args = parser.parse_args()
    if args.release:
        compare_release(args.data, args.release)
        return
    for part in args.parts:
        parts[part](args.data)


if __name__ == "__main__":
    main()
