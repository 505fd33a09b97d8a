"""Lungs in CT, beside their baselines: python benchmarks/lungs.py DATA_FOLDER [PART ...]

"real" and "changes" score the scans that are marked for evaluation. "painted" and "crops" use the scans of --hosts.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from painted import DIFFUSE, INVADING, Host
from scipy import ndimage

import lungseg
from lungseg.ct.native import NativeDrawing
from lungseg.ct.pieces import CoarseLungs, CoarsePiece, coarse_lungs
from lungseg.ct.presegment import presegment
from lungseg.ct.result import LUNG_KEYS, OTHER
from lungseg.ct.settings import LungSettings
from lungseg.ct.sites import SITES
from lungseg.imaging.box_mask import BoxMask, label_map
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.imaging.masks import signed_distance
from lungseg.imaging.metrics import dice, jaccard, tumour_kept
from lungseg.imaging.resample import blur

REAL_MASSES = ("lung1_001", "lung1_003", "interobs_05", "qin_LSC-0064", "qin_LSC-0088", "ibsi_PAT2", "ibsi_PAT4")
ADVANCED = ("lung1_005", "lung1_007", "lung1_009")
"""The first and the last are central."""
UNCONTOURED = (
    "LIDC-IDRI-0295", "LIDC-IDRI-0580", "riderpilot_0117", "pd1_00002", "pd1_00009", "lctsc_Train-S3-012",
    "LIDC-IDRI-0314",
)  # fmt: skip
PNEUMONIA = "ricord_419639-001012"
HOSTS = ("LIDC-IDRI-0580", "LIDC-IDRI-0295", "qin_LSC-0088")
"""Scans without a large mass that trained no model."""
THRESHOLD, CLOSING, PAPER, RELEASE, NETWORK, WHOLE = METHODS = (
    "Threshold", "25 mm closing", "The paper's", "0.1.0", "Network alone", "lungseg",
)  # fmt: skip
CLOSING_VOXELS = 10
RIM_MM = 5
RELEASE_SERVER = """
import sys, lungseg, SimpleITK as sitk
for path in map(str.strip, sys.stdin):
    try:
        sitk.WriteImage(lungseg.segment_lungs(sitk.ReadImage(path)).labels, path)
    except lungseg.InputError:
        sitk.WriteImage(sitk.ReadImage(path) > 10**4, path)
    print(flush=True)
"""
array = sitk.GetArrayFromImage


class Bench:
    """Runs the methods and gathers their scores. A method that refuses a scan scores as an empty mask."""

    def __init__(self, data: Path, methods: list[str], release: Path | None) -> None:
        self.data, self.methods = data, [each for each in methods if release or each != RELEASE]
        self.scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self.is_warned = False
        self.outcomes: list[tuple[bool, bool]] = []
        """Whether each result of the whole method was wrong, and whether it was warned about."""
        if RELEASE in self.methods:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self.release = subprocess.Popen([sys.executable, "-c", RELEASE_SERVER], cwd=release, **pipes)

    def read(self, name: str, part: str = "ct") -> sitk.Image | None:
        path = next(self.data.glob(f"ct*/{name}_{part}.nii.gz"), None)
        return path and sitk.DICOMOrient(sitk.ReadImage(path), "LPS")

    def outlines(self, image: sitk.Image) -> Iterator[tuple[str, np.ndarray]]:
        for method in sorted(self.methods, key=lambda each: each != WHOLE):
            try:
                yield method, array(self._labels(method, image))
            except lungseg.InputError:
                yield method, np.zeros(image.GetSize()[::-1], np.uint8)

    def judge(self, method: str, kept: float, wrong_ml: float) -> None:
        if method == WHOLE:
            self.outcomes.append((kept < 0.8 or wrong_ml > 50, self.is_warned))

    def row(self, title: str, style: str, keys: list[str] | None = None, summary=np.mean) -> None:
        cells = [[value for key in keys or [title] for value in self.scores[key][method]] for method in self.methods]
        print(f"| {title} | " + " | ".join(format(summary(cell), style) for cell in cells) + " |", flush=True)

    def _labels(self, method: str, image: sitk.Image) -> sitk.Image:
        if method == WHOLE:
            self.whole = None
            self.whole = lungseg.segment_lungs(image)
            self.is_warned = any("Check" in warning for warning in self.whole.warnings)
            return self.whole.labels
        if method == NETWORK:
            found = (self.whole or lungseg.segment_lungs(image)).corrector
            return _drawn(found.drawing, coarse_lungs(found.drawing.scan, found.evidence))
        if method == CLOSING:
            return _closing(image)
        if method == RELEASE:
            with tempfile.TemporaryDirectory() as folder:
                sitk.WriteImage(image, path := Path(folder, "ct.mha"))
                print(path, file=self.release.stdin, flush=True)
                self.release.stdout.readline()
                return sitk.ReadImage(path)
        settings = LungSettings(recover_tissue=method == PAPER, use_network=False)
        return lungseg.segment_lungs(image, settings=settings).labels


def _drawn(drawing: NativeDrawing, coarse: CoarseLungs) -> sitk.Image:
    masks = drawing.masks(coarse)
    return label_map({side: masks[key] for side, key in LUNG_KEYS.items() if key in masks}, drawing.grid)


def _closing(image: sitk.Image) -> sitk.Image:
    scan, pieces = presegment(image), []
    for side in scan.sides:
        grown = signed_distance(np.pad(scan.lungs == side, CLOSING_VOXELS)) <= CLOSING_VOXELS
        closing = (signed_distance(grown) < -CLOSING_VOXELS)[(slice(CLOSING_VOXELS, -CLOSING_VOXELS),) * 3]
        added = closing & (scan.lungs == 0) & ~scan.airways
        pieces.append(CoarsePiece(BoxMask(added, tuple(slice(0, size) for size in added.shape)), side, OTHER, 0))
    return _drawn(NativeDrawing(image, scan), CoarseLungs(scan.lungs, tuple(pieces)))


def millilitres(mask: np.ndarray, image: sitk.Image) -> float:
    return np.count_nonzero(mask) * Grid.of(image).voxel_mm3 / 1000


def with_rim(tumour: np.ndarray, grid: Grid) -> np.ndarray:
    wider = tumour.copy()
    if tumour.any():
        box = bounding_box(tumour, int(RIM_MM / grid.spacing_mm.min()) + 1)
        wider[box] = ndimage.distance_transform_edt(~tumour[box], grid.spacing_mm) <= RIM_MM
    return wider


def real(bench: Bench, _: argparse.Namespace) -> None:
    """Other tissue is what a method holds beyond the threshold's lungs and the tumour: disease, or a mistake.

    Its far and solid part leaves out the air that the threshold lost, and the rim of the tumour.
    """
    for name in REAL_MASSES + UNCONTOURED + ADVANCED:
        image, tumour, lungs = (bench.read(name, part) for part in ("ct", "tumor", "lungs"))
        found = dict(bench.outlines(image))
        tumour = array(tumour) == 1 if tumour else np.zeros(image.GetSize()[::-1], bool)
        far_and_solid = (array(image) > SOLID_HU) & ~with_rim(tumour, Grid.of(image))
        for method, labels in found.items():
            other_ml = millilitres(other := (labels > 0) & (found[THRESHOLD] == 0) & ~tumour, image)
            bench.scores[f"Far and solid, {name}, ml"][method].append(millilitres(other & far_and_solid, image))
            bench.scores[f"Other tissue, {name}, ml"][method].append(other_ml)
            if tumour.any():
                bench.scores[f"Tumour kept, {name}"][method].append(kept := tumour_kept(labels, tumour))
                bench.judge(method, kept, other_ml)
            if lungs:
                bench.scores[f"Jaccard, {name}"][method].append(jaccard(labels > 0, tumour | (array(lungs) > 0)))
    for start, style in (("Tumour kept", ".1%"), ("Other tissue", ".1f"), ("Far and solid", ".1f"), ("Jaccard", ".3f")):
        titles = [title for title in bench.scores if title.startswith(start)]
        for title in titles:
            bench.row(title, style)
        bench.row("... mean", style, titles)
    pieces = lungseg.segment_lungs(bench.read(PNEUMONIA)).pieces
    print(f"Pieces in {PNEUMONIA}: " + ", ".join(f"{piece.kind} {piece.volume_ml:.0f} ml" for piece in pieces))


def painted(bench: Bench, args: argparse.Namespace) -> None:
    for seed, name in enumerate(args.hosts):
        host = Host(image := bench.read(name), seed)
        is_solid = host.hu > SOLID_HU
        for method, labels in bench.outlines(image):
            bench.scores["added"][method].append(added_ml := millilitres((labels > 0) & ~host.lungs, image))
            bench.scores["solid"][method].append(millilitres((labels > 0) & ~host.lungs & is_solid, image))
            bench.judge(method, 1, added_ml)
        for cases in (host.masses(args.masses_a_site), host.diffuse()):
            for case in cases:
                for method, labels in bench.outlines(case.image):
                    wrong_ml = millilitres((labels > 0) & ~case.lungs, image)
                    kept = 1.0 if case.mass is None else tumour_kept(labels, case.mass)
                    bench.scores[case.kind][method].append(dice(labels > 0, case.lungs) if case.mass is None else kept)
                    bench.scores[f"spill {case.kind}"][method].append(wrong_ml)
                    bench.judge(method, kept, wrong_ml)
    bench.row(f"Tumour kept, {len(args.hosts) * len(SITES) * args.masses_a_site} painted masses", ".1%", SITES)
    for site in (*SITES, INVADING):
        bench.row(f"... at the {site}", ".1%", [site])
    bench.row("Spill with a painted mass, ml", ".1f", [f"spill {site}" for site in (*SITES, INVADING)])
    bench.row("Added without a mass, ml", ".1f", ["added"])
    bench.row("... of which solid", ".1f", ["solid"])
    for kind in DIFFUSE:
        bench.row(f"Lung Dice, painted {kind}", ".3f", [kind])


def changed_scans(image: sitk.Image, tumour: np.ndarray) -> Iterator[tuple[str, sitk.Image]]:
    grid, hu, random = Grid.of(image), array(image).astype(np.float32), np.random.default_rng(0)
    half = sitk.TranslationTransform(3, [0.5 * step for step in image.GetSpacing()])
    yield "half-voxel shift", sitk.Resample(image, half, sitk.sitkLinear, -1000, useNearestNeighborExtrapolator=True)
    yield "one row cropped", image[:, 1:, :]
    box = bounding_box(tumour)
    specks, calcified = blur(random.standard_normal(hu[box].shape), 3.0), hu.copy()
    calcified[box][tumour[box] & (specks > np.percentile(specks[tumour[box]], 70))] = 500
    across = np.linspace(-1, 1, hu.shape[2], dtype=np.float32) ** 2
    changes = {
        "noise of 30 HU": hu + 30 * random.standard_normal(hu.shape, np.float32),
        "+30 HU": hu + 30,
        "-30 HU": hu - 30,
        "shading of -120 HU": hu - 120 * (1 - across) * np.clip(hu / 1000 + 1, 0, 1),
        "30% calcified": calcified,
    }
    yield from ((name, grid.to_image(voxels.astype(np.int16))) for name, voxels in changes.items())


def changes(bench: Bench, _: argparse.Namespace) -> None:
    for name in REAL_MASSES:
        image, tumour = bench.read(name), bench.read(name, "tumor") == 1
        before = {method: tumour_kept(labels, array(tumour)) for method, labels in bench.outlines(image)}
        for change, changed in changed_scans(image, array(tumour) > 0):
            for method, labels in bench.outlines(changed):
                kept = tumour_kept(labels, Grid.of(changed).read(tumour))
                bench.scores[f"Most points lost, {change}"][method].append(100 * (before[method] - kept))
                bench.judge(method, kept, 0)
    for title in [title for title in bench.scores if title.startswith("Most points")]:
        bench.row(title, ".1f", summary=np.max)


def cropped_scans(image: sitk.Image, labels: np.ndarray) -> Iterator[tuple[str, sitk.Image, np.ndarray]]:
    """Yield each crop with its part of the whole scan's labels."""
    grid, hu, (z, y, x) = Grid.of(image), array(image), bounding_box(labels > 0)
    centre = np.array([0.55 * y.start + 0.45 * y.stop, 0.47 * x.start + 0.53 * x.stop])
    rows, columns = np.ogrid[: hu.shape[1], : hu.shape[2]]
    for width_mm in (160, 200, 250):
        view = np.hypot((rows - centre[0]) * grid.spacing_mm[1], (columns - centre[1]) * grid.spacing_mm[2])
        box = (slice(z.start, (z.start + 2 * z.stop) // 3), *bounding_box(view < width_mm / 2))
        round_hu = np.where(view < width_mm / 2, hu, np.int16(-3024))
        yield (
            "160 to 250 mm field of view",
            grid.cropped(box).to_image(round_hu[box]),
            (labels * (round_hu > -3000))[box],
        )
    slab, middle = int(60 / grid.spacing_mm[0]), (x.start + x.stop) // 2
    boxes = {
        "slab": [np.s_[z.start : z.start + slab, :, :], np.s_[z.stop - slab : z.stop, :, :]],
        "one-sided crop": [np.s_[:, :, :middle], np.s_[:, :, middle:]],
    }
    for kind, each in boxes.items():
        yield from ((kind, grid.cropped(box).to_image(hu[box]), labels[box]) for box in each)


def crops(bench: Bench, args: argparse.Namespace) -> None:
    """The reference is the threshold's result for the whole scan. A lung counts if 50 ml of it is in the crop."""
    for name in args.hosts:
        image = bench.read(name)
        whole = array(lungseg.segment_lungs(image, settings=LungSettings(recover_tissue=False)).labels)
        for kind, crop, truth in cropped_scans(image, whole):
            sides = [side for side in LUNG_KEYS if millilitres(truth == side, image) > 50]
            for method, labels in bench.outlines(crop):
                bench.scores[f"Dice, {kind}"][method] += [dice(labels == side, truth == side) for side in sides]
    for title in [title for title in bench.scores if title.startswith("Dice")]:
        bench.row(title, ".3f")
        bench.row("... worst lung", ".3f", [title], np.min)


def main() -> None:
    parts = {"real": real, "painted": painted, "changes": changes, "crops": crops}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--release", type=Path, help="a checkout of lungseg 0.1.0, to score it too")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--hosts", nargs="+", default=HOSTS)
    parser.add_argument("--masses-a-site", type=int, default=1, help="on each host")
    args = parser.parse_args()
    bench = Bench(args.data, args.methods, args.release)
    print("| Measure | " + " | ".join(bench.methods) + " |\n" + "|---" * (1 + len(bench.methods)) + "|")
    for part in args.parts:
        parts[part](bench, args)
    for is_wrong, name in ((True, "Wrong"), (False, "Other")):
        warned = [is_warned for wrong, is_warned in bench.outcomes if wrong == is_wrong]
        print(f"{name} results with a warning: {sum(warned)} of {len(warned)}")


if __name__ == "__main__":
    main()
