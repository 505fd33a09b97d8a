"""Segments as Slicer's ``.seg.nrrd`` and as plain label maps, both on the scan's own grid."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg import __version__
from lungseg.errors import InputError
from lungseg.export.findings import Findings, Segment
from lungseg.files import written_whole
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.buffers import new_image
from lungseg.imaging.grid import Grid
from lungseg.imaging.labels import MOST_LABELS, as_volume
from lungseg.imaging.write import gzipped, is_packed_nifti, write_image, write_packed_nifti
from lungseg.terminology import OTHER


@dataclass(frozen=True)
class _Placed:
    """A segment's voxels in a box of the scan, and where the file stores them."""

    segment: Segment
    mask: BoxMask
    layer: int
    value: int


def write_segmentation(findings: Findings, path: Path) -> None:
    """Write a ``.seg.nrrd`` in which segments that overlap lie on separate layers.

    ITK would mark the layers as a vector, which slicerio refuses, and would need them all in memory.
    """
    grid = as_volume(findings.image)
    parts: list[_Placed] = []
    for segment in findings.segments:
        parts.append(_on_free_layer(segment, grid, parts))
    layers = 1 + max((part.layer for part in parts), default=0)
    with written_whole(path) as scratch, scratch.open("wb") as file:
        file.write("".join(f"{line}\n" for line in _header(grid, layers, parts)).encode())
        file.writelines(gzipped(partial(_plane, grid, layers, parts), grid.GetDepth()))


def write_label_map(findings: Findings, path: Path) -> None:
    """Write the segments that have a label. Where they overlap, one that the user added wins, or else the first."""
    grid = as_volume(findings.image)
    parts, by_priority = [], sorted(findings.segments, key=lambda segment: segment.kind != OTHER)
    for segment in reversed(by_priority):
        if segment.label > MOST_LABELS:
            raise InputError(f"A label map holds at most {MOST_LABELS} segments. Save a .seg.nrrd instead.")
        if segment.label:
            parts.append(_Placed(segment, _voxels_of(segment, grid), 0, segment.label))
    if is_packed_nifti(path, grid):
        write_packed_nifti(partial(_plane, grid, 1, parts), grid, path)
        return
    image, labels = new_image(grid.GetSize()[::-1], np.uint8)
    for part in parts:
        np.copyto(labels[part.mask.box], part.value, where=part.mask.voxels)
    del labels
    image.CopyInformation(grid)
    if findings.image.GetDimension() == 2 or path.suffix.lower() == ".png":
        image = image[tuple(0 if side == 1 else slice(None) for side in image.GetSize())]
    write_image(image, path)


def _voxels_of(segment: Segment, grid: sitk.Image) -> BoxMask:
    """Share the mask's memory, except for a radiograph, since its temporary volume is freed after this call."""
    return BoxMask.of(as_volume(segment.mask), Grid.of(grid), may_share=segment.mask.GetDimension() == 3)


def _plane(grid: sitk.Image, layers: int, parts: list[_Placed], z: int) -> np.ndarray:
    voxels = np.zeros((grid.GetHeight(), grid.GetWidth(), layers), np.uint8)
    for part in parts:
        slices, rows, columns = part.mask.box
        if slices.start <= z < slices.stop:
            np.copyto(voxels[rows, columns, part.layer], part.value, where=part.mask.voxels[z - slices.start])
    return voxels


def _on_free_layer(segment: Segment, grid: sitk.Image, earlier: list[_Placed]) -> _Placed:
    mask = _voxels_of(segment, grid)
    taken = {
        other.layer
        for other in earlier
        if other.value == MOST_LABELS or any(map(np.any, map(np.logical_and, *other.mask.overlap(mask))))
    }
    layer = min(set(range(len(taken) + 1)) - taken)
    return _Placed(segment, mask, layer, 1 + sum(other.layer == layer for other in earlier))


def _header(grid: sitk.Image, layers: int, parts: list[_Placed]) -> Iterator[str]:
    steps = (np.reshape(grid.GetDirection(), (3, 3)) * grid.GetSpacing()).T
    axes = [(str(size), _vector(step), "domain") for size, step in zip(grid.GetSize(), steps, strict=True)]
    if layers > 1:
        axes.insert(0, (str(layers), "none", "list"))
    sizes, directions, kinds = map(" ".join, zip(*axes, strict=True))
    yield from ("NRRD0004", "type: unsigned char", f"dimension: {len(axes)}", "space: left-posterior-superior")
    yield from (f"sizes: {sizes}", f"space directions: {directions}", f"kinds: {kinds}", "encoding: gzip")
    yield f"space origin: {_vector(grid.GetOrigin())}"
    yield "Segmentation_MasterRepresentation:=Binary labelmap"
    yield "Segmentation_ContainedRepresentationNames:=Binary labelmap|"
    yield "Segmentation_ReferenceImageExtentOffset:=0 0 0"
    for index, part in enumerate(parts):
        yield from (f"Segment{index}_{key}:={value}" for key, value in _fields(part, index).items())
    yield ""


def _vector(values: Iterable[float]) -> str:
    return f"({','.join(repr(float(value)) for value in values)})"


def _fields(part: _Placed, index: int) -> dict[str, str]:
    segment = part.segment
    tags = {"DICOM.SegmentAlgorithmType": segment.algorithm_type.upper()}  # Slicer's Export to DICOM reads both
    if segment.algorithm_type != "manual":
        tags["DICOM.SegmentAlgorithmName"] = f"lungseg {__version__}"
    tags["TerminologyEntry"] = segment.style.terminology(segment.side)
    return {
        "ID": f"{segment.kind}_{index + 1}",
        "Name": " ".join(segment.name.split()).replace("\\", "\\\\"),
        "NameAutoGenerated": "0",
        "Color": " ".join(f"{channel:.6g}" for channel in segment.style.rgb),
        "ColorAutoGenerated": "0",
        "Layer": str(part.layer),
        "LabelValue": str(part.value),
        "Extent": " ".join(f"{axis.start} {axis.stop - 1}" for axis in part.mask.box[::-1]),
        "Tags": "".join(f"{name}:{value}|" for name, value in tags.items()),
    }
