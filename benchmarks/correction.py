"""Correcting real scans with points: python benchmarks/correction.py DATA_FOLDER

A simulated user puts each "lung" point at the deepest spot of the largest missed part of the tumour, and a "not lung"
point at the deepest spot of each piece over 2 ml, unless that lies in the tumour.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from lungs import REAL_MASSES
from scipy import ndimage

import lungseg
from lungseg.imaging.grid import bounding_box
from lungseg.imaging.masks import largest_component
from lungseg.imaging.metrics import tumour_kept

WANTED_SHARE = 0.95
MOST_POINTS = 2
LEAST_PIECE_ML = 2
LINGULA_LPS = (106.0, -259.0, -496.0)
"""In the consolidation that adjoins the tumour of lung1_001."""


def deepest_point(mask: np.ndarray, image: sitk.Image) -> tuple[float, ...]:
    box = bounding_box(mask, 1)
    depth = ndimage.distance_transform_edt(mask[box], sampling=image.GetSpacing()[::-1])
    index = np.add(np.unravel_index(depth.argmax(), depth.shape), [axis.start for axis in box])
    return image.TransformIndexToPhysicalPoint(index[::-1].tolist())


def corrected(result, **points) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    labels = result.corrected(**points).labels
    seconds = time.perf_counter() - start
    return sitk.GetArrayFromImage(labels) > 0, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for name in REAL_MASSES:
        folder = next(data.glob(f"ct*/{name}_ct.nii.gz")).parent
        image = lungseg.read_image(folder / f"{name}_ct.nii.gz")
        tumour = sitk.GetArrayFromImage(sitk.ReadImage(folder / f"{name}_tumor.nii.gz")) == 1
        result, voxel_ml = lungseg.segment_lungs(image), np.prod(image.GetSpacing()) / 1000
        first = lungs = sitk.GetArrayFromImage(result.labels) > 0
        print(f"{name}: {tumour_kept(lungs, tumour):.1%} kept without points")
        points = []
        while tumour_kept(lungs, tumour) < WANTED_SHARE and len(points) < MOST_POINTS:
            points.append(deepest_point(largest_component(tumour & ~lungs), image))
            lungs, seconds = corrected(result, lung_points=points)
            other_ml = (lungs & ~first & ~tumour).sum() * voxel_ml
            kept = tumour_kept(lungs, tumour)
            print(f"  {len(points)} lung point(s): {kept:.1%} kept, {other_ml:.1f} ml else added, {seconds:.2f} s")
        others = [piece.centre_lps for piece in result.pieces if piece.volume_ml > LEAST_PIECE_ML]
        for point in [*others, *[LINGULA_LPS] * (name == "lung1_001")]:
            if not tumour[image.TransformPhysicalPointToIndex(point)[::-1]]:
                lungs, seconds = corrected(result, not_lung_points=[point])
                removed_ml, kept = (first & ~lungs).sum() * voxel_ml, tumour_kept(lungs, tumour)
                print(f"  not lung at {np.rint(point)}: {removed_ml:.0f} ml removed, {kept:.1%} kept, {seconds:.2f} s")


if __name__ == "__main__":
    main()
