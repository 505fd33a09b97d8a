"""Reading the masks of a DICOM Segmentation or an RT Structure Set. Both store a structure one plane at a time."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pydicom
from scipy import ndimage

from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.dicom_series import frame_value
from lungseg.imaging.formats import check_size, damaged, format_of
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.labels import EMPTY, Labels, Structure, covering

_CONTOUR_PIXEL_MM = 0.5
_THICKEST_SLICE_MM = 10.0
_FLAT_MM = 0.1


@dataclass(frozen=True)
class _Plane:
    """The pixels of one structure on a grid that is one slice deep."""

    number: int
    pixels: np.ndarray
    grid: Grid


def is_dicom_mask(path: Path) -> bool:
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        is_dicom = format_of(path) == "DICOM"
        return is_dicom and pydicom.dcmread(path, force=True, specific_tags=["Modality"]).Modality in (
            "SEG",
            "RTSTRUCT",
        )
    return False


def dicom_labels(path: Path, lattice: Grid | None) -> Labels:
    """Read the structures on the voxels of ``lattice``, extended as far as they reach, or on a grid of their own."""
    try:
        with warnings.catch_warnings(action="ignore"):  # pydicom quotes the values that it doubts, names among them.
            data = pydicom.dcmread(path, force=True)
            if data.Modality not in ("SEG", "RTSTRUCT"):
                raise InputError(f"{path} is a DICOM image, and neither a DICOM SEG nor an RT Structure Set.")
            is_seg = data.Modality == "SEG"
            described = list(_segments(data) if is_seg else _regions(data))
            planes = list(_frames(data) if is_seg else _contours(data, lattice, path))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # pydicom has no one error for a file that it cannot parse.
        raise damaged(path, "its structures cannot be read") from error
    if not planes:
        raise InputError(f"{path} holds no outline. Choose another mask.")
    planes = _with_thickness(planes)
    thinnest = min((plane.grid for plane in planes), key=lambda grid: grid.spacing_mm[0])
    grid = covering(lattice or thinnest, [plane.grid for plane in planes])
    masks = defaultdict(list)
    for plane in planes:
        # A voxel midway between two planes must fall into one of them.
        slab = replace(plane.grid, origin_lps=plane.grid.origin_lps + plane.grid.axes_lps[0] * _FLAT_MM / 10)
        masks[plane.number].append(BoxMask.of(slab.to_image(plane.pixels[None]), grid))
    return Labels(tuple(replace(each, mask=BoxMask.union(masks[each.value] or [EMPTY])) for each in described), grid)


def _with_thickness(planes: list[_Plane]) -> list[_Plane]:
    """Let each plane reach halfway to its neighbours, except across a gap. A few planes keep their stated thickness."""
    normal = planes[0].grid.axes_lps[0]
    depths, places = np.unique(np.round([each.grid.origin_lps @ normal for each in planes], 2), return_inverse=True)
    if len(depths) < 5:
        return planes
    steps = np.diff(depths)
    usual = ndimage.median_filter(steps, 5, mode="mirror")
    usual = np.where(usual > _THICKEST_SLICE_MM, planes[0].grid.spacing_mm[0], usual)
    if np.ptp(usual) < _FLAT_MM:  # The positions of even slices differ only by rounding.
        reach = np.full(len(depths) + 1, np.ptp(depths) / max(np.rint(steps / np.median(usual)).sum(), 1) / 2)
    else:
        reach = np.pad(np.where(steps < 1.5 * usual, steps, usual), 1, mode="edge") / 2

    def thickened(grid: Grid, below: float, above: float) -> Grid:
        spacing = np.array([below + above, *grid.spacing_mm[1:]])
        return replace(grid, origin_lps=grid.origin_lps + normal * (above - below) / 2, spacing_mm=spacing)

    return [
        replace(each, grid=thickened(each.grid, *reach[at : at + 2])) for each, at in zip(planes, places, strict=True)
    ]


def _codes(*sequences: list[pydicom.Dataset] | None) -> frozenset[str]:
    """Return the values of coded concepts and of the modifiers inside them."""
    elements = (element for sequence in sequences for item in sequence or () for element in item.iterall())
    return frozenset(str(element.value) for element in elements if element.keyword == "CodeValue")


def _segments(data: pydicom.Dataset) -> Iterator[Structure]:
    for item in data.SegmentSequence:
        if item.SegmentNumber:
            codes = _codes(item.get("SegmentedPropertyTypeCodeSequence"))
            yield Structure(int(item.SegmentNumber), EMPTY, str(item.get("SegmentLabel") or ""), codes)


def _frames(data: pydicom.Dataset) -> Iterator[_Plane]:
    for index, group in enumerate(data.PerFrameFunctionalGroupsSequence):
        position = frame_value(data, group, "PlanePositionSequence", "ImagePositionPatient") or (0, 0, 0)
        cosines = frame_value(data, group, "PlaneOrientationSequence", "ImageOrientationPatient") or (1, 0, 0, 0, 1, 0)
        spacing, between, thickness = (
            frame_value(data, group, "PixelMeasuresSequence", keyword)
            for keyword in ("PixelSpacing", "SpacingBetweenSlices", "SliceThickness")
        )
        across, down = np.array(cosines, float).reshape(2, 3)
        steps = np.abs(np.array([between or thickness or 1, *(spacing or (1, 1))], float))
        axes = np.array([np.cross(across, down), down, across])
        grid = Grid((1, data.Rows, data.Columns), np.array(position, float), steps, axes)
        pixels = _frame_pixels(data, index)
        if data.SegmentationType == "LABELMAP":
            masks = {int(value): pixels == value for value in np.unique(pixels) if value}
        else:
            number = frame_value(data, group, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
            masks = {int(number): pixels > (data.get("MaximumFractionalValue") or 1) / 2}
        for number, mask in masks.items():
            box = bounding_box(mask) if mask.any() else (slice(0, 1),) * 2
            yield _Plane(number, mask[box].copy(), grid.cropped((slice(None), *box)))


def _frame_pixels(data: pydicom.Dataset, index: int) -> np.ndarray:
    """Unpack one frame. Frames of one bit follow each other without regard to where a byte ends."""
    if data.BitsAllocated > 1 or data.file_meta.TransferSyntaxUID.is_compressed:
        return pydicom.pixels.pixel_array(data, index=index)
    count = data.Rows * data.Columns
    start, skipped = divmod(index * count, 8)
    bits = np.unpackbits(np.frombuffer(data.PixelData, np.uint8)[start : start + count // 8 + 2], bitorder="little")
    return bits[skipped : skipped + count].reshape(data.Rows, data.Columns)


def _regions(data: pydicom.Dataset) -> Iterator[Structure]:
    notes = {each.ReferencedROINumber: each for each in data.get("RTROIObservationsSequence", [])}
    for item in data.StructureSetROISequence:
        codes = _codes(notes.get(item.ROINumber, pydicom.Dataset()).get("RTROIIdentificationCodeSequence"))
        yield Structure(int(item.ROINumber), EMPTY, str(item.get("ROIName") or ""), codes)


def _contours(data: pydicom.Dataset, lattice: Grid | None, path: Path) -> Iterator[_Plane]:
    """Fill the closed contours of each structure and plane together, so that one inside another is a hole."""
    contours = [
        (int(region.ReferencedROINumber), np.array(contour.ContourData, float).reshape(-1, 3))
        for region in data.ROIContourSequence
        for contour in region.get("ContourSequence", [])
        if contour.ContourGeometricType.startswith("CLOSED")
    ]
    grid = _contour_grid([points for _, points in contours], lattice, path)
    planes = defaultdict(list)
    for number, points in contours:
        indices = grid.to_indices(points)
        planes[number, round(indices[:, 0].mean(), 2)].append(indices[:, 1:])
    for (number, depth), outlines in planes.items():
        corner = np.floor(np.vstack(outlines).min(axis=0))
        pixels = _filled([outline - corner for outline in outlines], path)
        origin = grid.to_lps(np.array([depth, *corner]))
        yield _Plane(number, pixels, replace(grid, shape=(1, *pixels.shape), origin_lps=origin))


def _contour_grid(contours: list[np.ndarray], lattice: Grid | None, path: Path) -> Grid:
    """Return a grid whose slices are parallel to the contours. It has the voxels of ``lattice`` if that has such."""
    turned = [
        replace(lattice, spacing_mm=np.roll(lattice.spacing_mm, turn), axes_lps=np.roll(lattice.axes_lps, turn, axis=0))
        for turn in range(3)
        if lattice
    ]
    for grid in (*turned, Grid((1, 1, 1), np.zeros(3), np.array([1, *[_CONTOUR_PIXEL_MM] * 2]), np.eye(3)[::-1])):
        if all(np.ptp(grid.to_indices(points)[:, 0]) * grid.spacing_mm[0] < _FLAT_MM for points in contours):
            return grid
    raise InputError(f"The contours in {path} are not axial. Give the CT that they were drawn on.")


def _filled(outlines: list[np.ndarray], path: Path) -> np.ndarray:
    """Return the pixels whose centres have an odd number of edges to their left. Points are rows and columns."""
    starts, ends = np.vstack(outlines), np.vstack([np.roll(each, 1, axis=0) for each in outlines])
    shape = (np.ceil(starts.max(axis=0)) + 2).astype(int).tolist()
    check_size(path, shape)
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((starts[:, 0] <= rows) != (ends[:, 0] <= rows))
    rise, run = (ends - starts)[edge].T
    crossings = np.zeros(shape, bool)
    np.logical_xor.at(
        crossings, (row, np.ceil(starts[edge, 1] + (row - starts[edge, 0]) / rise * run).astype(int)), True
    )
    return np.logical_xor.accumulate(crossings, axis=1)
