"""The structure set's speed, and what other programs read of it: python benchmarks/planning.py DATA PART [--python EXE]

"speed" makes lung1_001 a DICOM scan of 512 x 512 x 300 with ten phases, which takes 1.6 GB of disk. "readers" needs
plastimatch, dciodvfy, and a Python that has rt-utils. That package also writes the existing set that ours is added to.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from report import timed
from timing import added_memory_mb, full_size

import lungseg
from lungseg.export.dicom_slices import Slices
from lungseg.export.planning import structures
from lungseg.export.save import save
from lungseg.export.study import study_findings
from lungseg.imaging.mask_geometry import on_box
from lungseg.imaging.metrics import dice
from lungseg.imaging.read import Scan, read_scan
from lungseg.study.parts import AIRWAYS, ANATOMY, CENTRALITY, RISK_ORGANS

sys.path.insert(0, str(Path(__file__).parent.parent / "Testing"))
import dicom_files

RT_UTILS_WRITES = """
import sys, numpy, rt_utils
made = rt_utils.RTStructBuilder.create_new(sys.argv[1])
mask = numpy.zeros((512, 512, len(made.series_data)), bool)
mask[200:260, 220:300, 40:50] = True
made.add_roi(mask, name="Heart")
made.save(sys.argv[2])
"""
RT_UTILS_READS = """
import sys, numpy, rt_utils
read = rt_utils.RTStructBuilder.create_from(sys.argv[1], sys.argv[2])
for name in read.get_roi_names():
    numpy.save(f"{sys.argv[3]}/{name}.npy", numpy.packbits(read.get_roi_mask_by_name(name).transpose(2, 0, 1)))
"""


def shifted(image: sitk.Image, slices: int) -> sitk.Image:
    moved = sitk.GetImageFromArray(np.roll(sitk.GetArrayViewFromImage(image), slices, axis=0))
    moved.CopyInformation(image)
    return moved


def as_dicom(image: sitk.Image, folder: Path, number: int = 1) -> None:
    tags = {"StudyTime": "120000", "StudyID": "1", "InstanceNumber": 1}  # rt-utils needs these.
    dicom_files.write(dicom_files.ct_slices(sitk.Clamp(image, sitk.sitkInt16, -1024, 3071), number, **tags), folder)


def step(name: str, action: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    memory_mb = added_memory_mb(action)
    print(
        f"| {name} | {time.perf_counter() - wall:.1f} | {time.process_time() - cpu:.1f} | {memory_mb:.0f} |", flush=True
    )


def speed(data: Path, folder: Path, _python: str) -> None:
    image = full_size(lungseg.read_image(data / "ct/lung1_001_ct.nii.gz"))
    for number in range(10):
        as_dicom(shifted(image, round(12 * np.sin(np.pi * number / 10) ** 2)), folder / "4d" / str(number), number + 1)
    scan, path = read_scan(folder / "4d/0"), folder / "plan.rtstruct.dcm"
    study = lungseg.Study(scan.image)
    study.add_outline(sitk.ReadImage(data / "ct/lung1_001_tumor.nii.gz") == 1)
    study.complete(search=False)
    print("| Step | Wall s | CPU s | Added MB |\n|---|---|---|---|")
    step("Anatomy and airways", lambda: [study.ensure(each) for each in (ANATOMY, AIRWAYS)])
    step("Chest wall, tree and centrality", lambda: [study.ensure(each) for each in (RISK_ORGANS, CENTRALITY)])
    study.set_margins(5, 5)
    step("CTV and PTV", study.ensure_targets)
    step("Writing the set", lambda: save(study_findings(study), path, scan))
    study.save(folder / "a.study.zip")
    study.set_margins()
    step("Ten phases, read from DICOM", lambda: study.follow_breathing(folder / "4d"))
    step("The ITV", study.ensure_targets)
    point = study.lesion(1).result.measurements.centre_lps
    words = ("--lps", *point, "--no-search", "--ctv-mm", 5, "--ptv-mm", 5, "-o", path)
    wall, cpu, memory = timed("report", folder / "4d", "--phase", folder / "4d", *words)
    print(f"| The whole command | {wall:.1f} | {cpu:.1f} | {1000 * memory:.0f} at its peak |")


def readers(data: Path, folder: Path, python: str) -> None:
    as_dicom(lungseg.read_image(data / "ct/lung1_003_ct.nii.gz"), folder / "ct")
    scan, theirs = read_scan(folder / "ct"), folder / "theirs.dcm"
    subprocess.run([python, "-c", RT_UTILS_WRITES, folder / "ct", theirs], check=True)
    study = lungseg.Study(scan.image)
    study.add_outline(sitk.ReadImage(data / "ct/lung1_003_tumor.nii.gz") == 1)
    print("| Set | Structure | ml | plastimatch | rt-utils | Its excess, % |\n|---|---|---|---|---|---|")
    study.ensure_lungs()
    save(study_findings(study), folder / "added.rtstruct.dcm", scan, add_to=theirs)
    _read_back(study, scan, folder / "added.rtstruct.dcm", python, {"Heart": ""})
    study.complete(search=False)
    study.follow_breathing([shifted(scan.image, each) for each in (1, 3)])
    study.set_margins(5, 5)
    study.plan()
    save(study_findings(study), folder / "plan.rtstruct.dcm", scan)
    _read_back(study, scan, folder / "plan.rtstruct.dcm", python, {})


def _read_back(study: lungseg.Study, scan: Scan, path: Path, python: str, existing: dict[str, str]) -> None:
    ct, out, slices = scan.files[0].parent, path.with_suffix(""), Slices(scan.series)
    out.mkdir()
    words = ["convert", "--input", path, "--referenced-ct", ct, "--output-prefix", out, "--prefix-format", "mha"]
    subprocess.run(["plastimatch", *words], check=True, capture_output=True)
    subprocess.run([python, "-c", RT_UTILS_READS, ct, path, out], check=True, capture_output=True)
    for each in structures(study_findings(study), slices.mask, existing):
        ours = on_box([each.mask], tuple(slice(0, size) for size in slices.grid.shape)).voxels
        first = sitk.GetArrayFromImage(sitk.ReadImage(out / f"{each.name}.mha")) > 0
        second = np.unpackbits(np.load(out / f"{each.name}.npy"))[: ours.size].reshape(ours.shape).view(bool)
        count = np.count_nonzero(ours)
        figures = (
            f"{dice(ours, first):.4f} | {dice(ours, second):.3f} | {100 * (np.count_nonzero(second) / count - 1):.1f}"
        )
        print(f"| {path.name} | {each.name} | {count * slices.grid.voxel_mm3 / 1000:.1f} | {figures} |", flush=True)
    print(
        f"Also read: {[name for name in existing if (out / f'{name}.mha').exists() and (out / f'{name}.npy').exists()]}"
    )
    inherited = dicom_files.errors_in(path.with_name("theirs.dcm")) if existing else []
    errors = set(dicom_files.errors_in(path)) - set(inherited)
    print(f"Errors of ours by dciodvfy: {errors or None}; {path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["speed", "readers"])
    parser.add_argument("--python", default=sys.executable, help="the Python that has rt-utils")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"speed": speed, "readers": readers}[arguments.part](arguments.data, Path(scratch), arguments.python)
