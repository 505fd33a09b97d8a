"""Time and memory of every CT feature in Python and on the command line (Linux).

python benchmarks/speed.py DATA [PART ...] [--scratch FOLDER] [--release FOLDER]

The part "peer" needs ``pip install --no-deps lungmask``, or that package on ``PYTHONPATH``. It times that tool's
network with random weights, which cost the same as trained ones, at several batch sizes, and scales the fastest to the
scan. So only time is compared, never accuracy.
The parts "peer" and "reading" also time the checkout of an earlier lungseg that ``--release`` names.
"""

import argparse
import importlib.util
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from timing import SCANS, SIZE, added_memory_mb, command, full_size, memory_mb, seconds

import lungseg
from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY
from lungseg.study.parts.search import listed

CHECKOUT = Path(__file__).parent.parent
SIZES = ((256, 256, 120), SIZE, (512, 512, 3000), (1024, 1024, 750))
SCALED_SCAN = "LIDC-IDRI-0007"
PEER_BATCHES = (1, 2, 4, 8, 20)  # The last is lungmask's default.
PEER_SLICES, TRAINING_MASKS = 8, 150
READ = "image = lungseg.read_image(path)"
TIMER = """
import json, re, statistics, sys, time, lungseg
def megabytes(field):
    return int(re.findall(field + r":\\s*(\\d+)", open("/proc/self/status").read())[0]) / 1000
path, times, peaks = sys.argv[1], [], []
exec(sys.argv[3])
before = megabytes("VmRSS")
for _ in range(int(sys.argv[4])):
    wall, cpu = time.perf_counter(), time.process_time()
    exec(sys.argv[2])
    times.append((time.perf_counter() - wall, time.process_time() - cpu))
    peaks.append(megabytes("VmHWM"))
print(json.dumps([*map(statistics.median, zip(*times)), round(peaks[0]), round(peaks[0] - before)]))
"""


@dataclass(frozen=True)
class Places:
    data: Path
    scratch: Path
    release: Path | None

    def scan(self, name: str, size: tuple[int, int, int] = SIZE) -> Path:
        path = self.scratch / f"{name}_{'x'.join(map(str, size))}.nii"
        if not path.exists():
            sitk.WriteImage(full_size(lungseg.read_image(self.data / "ct" / f"{name}_ct.nii.gz"), size), path)
        return path

    def saved_as(self, ending: str) -> Path:
        """One scan in a compressed format, or as a folder of "dicom" or "jpeg-ls" slices."""
        path = self.scratch / f"saved.{ending}"
        if not path.exists():
            sys.path.insert(0, str(CHECKOUT / "Testing"))
            import dicom_files
            from pydicom.uid import JPEGLSLossless

            image = sitk.Clamp(sitk.ReadImage(self.scan(SCALED_SCAN)), sitk.sitkInt16, -1024, 3071)
            if ending not in ("dicom", "jpeg-ls"):
                sitk.WriteImage(image, path, useCompression=True)
                return path
            slices = dicom_files.ct_slices(image)
            for each in slices if ending == "jpeg-ls" else ():
                each.compress(JPEGLSLossless)
            dicom_files.write(slices, path)
        return path


def table(heading: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    heading = list(heading)
    print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for row in rows:
        print(f"| {' | '.join(f'{each:.2f}' if isinstance(each, float) else str(each) for each in row)} |", flush=True)


def in_checkout(
    folder: Path, path: Path, code: str, setup: str = "", repeats: int = 5, **variables: str
) -> list[float]:
    """Return the median clock and CPU seconds of some code, the peak MB of its process, and what it added to them."""
    words = [sys.executable, "-c", TIMER, str(path), code, setup, str(repeats)]
    return json.loads(subprocess.check_output(words, cwd=folder, env=os.environ | variables))


def lungmask_seconds() -> dict[int, tuple[float, float]]:
    """Return for each batch size the clock and CPU seconds of lungmask's network alone for a whole scan."""
    import torch

    package = importlib.util.find_spec("lungmask").submodule_search_locations[0]
    unet = runpy.run_path(f"{package}/resunet.py")["UNet"]
    network = unet(n_classes=3, padding=True, depth=5, up_mode="upsample", batch_norm=True, residual=False).eval()
    times = {}
    with torch.inference_mode():
        for size in PEER_BATCHES:
            run = partial(network, torch.rand(size, 1, 256, 256))
            run()  # The first run of a shape prepares its kernels.
            clocks = np.min([clocked(run) for _ in range(-(-PEER_SLICES // size))], axis=0)
            times[size] = tuple((clocks * SIZE[2] / size).tolist())
    return times


def clocked(work: Callable[[], object]) -> tuple[float, float]:
    """Return the clock and CPU seconds of one run."""
    cpu = time.process_time()
    return seconds(work, 1), time.process_time() - cpu


def peer(places: Places) -> None:
    times = in_new_process(lungmask_seconds)
    table(["lungmask's network alone, batch size", "s", "CPU s"], ([size, *each] for size, each in times.items()))
    wall, cpu = np.min(list(times.values()), axis=0).tolist()

    def row(name: str) -> list[object]:
        job = (places.scan(name), "segment(image).labels", f"segment = lungseg.segment_lungs; {READ}")
        own, own_cpu, *memory = in_checkout(CHECKOUT, *job, repeats=7)
        earlier = in_checkout(places.release, *job)[0] if places.release else ""
        return [name, own, own_cpu, round(wall / own), round(cpu / own_cpu), *memory, earlier]

    heading = ["Lungs", "s", "CPU s", "Times lungmask's speed", "By CPU", "Peak MB", "Above the image", "Release, s"]
    table(heading, map(row, SCANS))


def study(places: Places) -> None:
    code, setup = "lungseg.Study(image).complete()", f"lungseg.Study; {READ}"
    rows = ([name, *in_checkout(CHECKOUT, places.scan(name), code, setup, 3)] for name in SCANS)
    table(["Study.complete()", "s", "CPU s", "Peak MB", "Above the image"], rows)


def clicks(places: Places) -> None:
    """Click on each likely candidate, in a study that has its lungs, lobes and search."""

    def rows(name: str) -> Iterator[list[object]]:
        searched = lungseg.Study(lungseg.read_image(places.scan(name)))
        searched.lobes  # noqa: B018 (finds them)
        searched.find_candidates()
        before = searched.state
        for each in (each.candidate for each in listed(before, DEFAULT_SENSITIVITY).values()):
            searched.state = before
            times = clocked(partial(searched.add_nodule, each.point_lps))
            yield [name, round(searched.state.lesions[0].result.measurements.longest_diameter_mm), *times]

    table(["A click", "mm", "s", "CPU s"], (row for name in SCANS for row in rows(name)))


def jobs(image: sitk.Image, scratch: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield the name and the work of each feature. What comes between the yields is not timed."""
    from lungseg.export.save import save
    from lungseg.export.study import study_findings

    study = lungseg.Study(image)
    lungs, lobes = study.lungs, study.lobes  # This also loads their models.
    yield "Lungs", lambda: lungseg.segment_lungs(image).labels
    points = iter(lungs.surface.vertices_lps[::500])
    yield "A correction point", lambda: lungs.corrected(not_lung_points=[next(points)])
    yield "Lobes", lambda: lungseg.segment_lobes(image, lungs)
    yield "Density", lambda: lungseg.measure_density(image, lobes)
    point = lungseg.detect_nodules(image, lungs)[0].point_lps
    yield "Finding, after the lungs", lambda: lungseg.detect_nodules(image, lungs)
    study.add_nodule(point)
    yield "A click on the first candidate", lambda: lungseg.segment_nodule(image, point, lungs=lungs)
    study.measure_density()
    yield "Study.complete()", lambda: lungseg.Study(image).complete()
    for ending in (".html", ".seg.nrrd", ".nii.gz", ".stl", ".study.zip"):
        yield f"Writing {ending}", lambda ending=ending: save(study_findings(study), scratch / f"result{ending}")
    again = lungseg.Study(image)
    again.lungs = lungs
    yield "Comparing, after the lungs", lambda: lungseg.compare(study, again, 365)


def time_jobs(path: Path) -> dict[str, tuple[float, float]]:
    """Return the seconds of each feature, and the most MB that it added to the process."""
    found = {}
    for name, work in jobs(lungseg.read_image(path), path.parent):
        times: list[float] = []
        megabytes = added_memory_mb(lambda work=work, times=times: times.append(seconds(work, 1)))
        found[name] = times[0], megabytes
    return found


def in_new_process(work: Callable, *arguments: object):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def print_jobs(columns: dict[str, dict[str, tuple[float, float]]]) -> None:
    names = next(iter(columns.values()))
    rows = ([name, *("{:.2f} s, {:.0f} MB".format(*each[name]) for each in columns.values())] for name in names)
    table(["Job", *columns], rows)


def python(places: Places) -> None:
    print_jobs({name: in_new_process(time_jobs, places.scan(name)) for name in SCANS})


def sizes(places: Places) -> None:
    print_jobs({str(size): in_new_process(time_jobs, places.scan(SCALED_SCAN, size)) for size in SIZES})


def commands(places: Places) -> None:
    def timed(*words: object) -> str:
        peaks: list[float] = []
        return f"{seconds(lambda: peaks.append(command(*words)), 1):.2f} s, {peaks[0]:.0f} MB"

    def row(name: str) -> list[str]:
        path, result = places.scan(name), places.scratch / "result"
        point = lungseg.detect_nodules(lungseg.read_image(path))[0].point_lps
        return [
            name,
            timed("lungs", path, "-o", f"{result}.seg.nrrd"),
            timed("nodule", path, "--lps", *point, "-o", f"{result}.json"),
            timed("nodules", path, "-o", result),
            timed("report", path, "-o", f"{result}.html", "-o", f"{result}.json"),
        ]

    table(["Scan", "lungs", "nodule", "nodules", "report"], map(row, SCANS))
    start = partial(subprocess.run, [sys.executable, "-m", "lungseg", "--help"], capture_output=True, check=True)
    print(f"lungseg --help: {seconds(start):.2f} s")


def reading(places: Places) -> None:
    def row(ending: str) -> list[object]:
        job = (places.saved_as(ending), "lungseg.read_image(path)", "lungseg.read_image", 3)
        return [
            ending,
            *(each for at in filter(None, (CHECKOUT, places.release)) for each in in_checkout(at, *job)[:3]),
        ]

    heading = ["Format", "s", "CPU s", "Peak MB", *(["Release, s", "CPU s", "Peak MB"] if places.release else [])]
    table(heading, map(row, ("nii.gz", "nrrd", "dicom", "jpeg-ls")))


def threads(places: Places) -> None:
    def row(name: str) -> list[object]:
        job = (places.scan(SCALED_SCAN), f"lungseg.{name}(image)", READ, 3)
        return [name, *(in_checkout(CHECKOUT, *job, LUNGSEG_THREADS=count)[0] for count in ("1", ""))]

    table(["Seconds", "One thread", "All cores"], map(row, ("segment_lungs", "segment_lobes", "detect_nodules")))


def training(places: Places) -> None:
    from lungseg.ct.train import train_lung_model
    from training.lungs.build import TrainingData

    cases = TrainingData.find(places.data).shapes[:TRAINING_MASKS]
    taken = seconds(partial(added_memory_mb, partial(train_lung_model, cases)), 1)
    print(f"Training on {len(cases)} masks: {taken:.0f} s, {memory_mb('VmHWM'):.0f} MB in all")


def main() -> None:
    parts = {part.__name__: part for part in (peer, study, clicks, python, commands, reading, threads, sizes, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--scratch", type=Path, help="keeps the resampled scans (5 GB) for another run")
    parser.add_argument("--release", type=Path, help="a checkout of an earlier lungseg")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (args.scratch or Path(temporary)).resolve()
        scratch.mkdir(parents=True, exist_ok=True)
        for name in args.parts:
            parts[name](Places(args.data, scratch, args.release))


if __name__ == "__main__":
    main()
