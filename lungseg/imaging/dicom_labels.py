"""Reading the masks of a DICOM Segmentation or an RT Structure Set. Both store a structure one plane at a time."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.dicom_contours import Contours
from lungseg.imaging.dicom_series import frame_value
from lungseg.imaging.formats import damaged, format_of
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.labels import EMPTY, Labels, Structure, covering, listed
from lungseg.imaging.notes import stored_slices_of
from lungseg.imaging.slabs import Drawing, Plane, Stack, extent_of, mask_of
from lungseg.imaging.visit import IDENTIFIERS, VisitHeader, header_of
from lungseg.notices import OPERATOR, READER, Notice

_PARALLEL_COSINE = 0.9999  # This is under one degree, and allows for rounded directions.
_UNCLOSED = "Points and open lines enclose nothing, and were left out of: {}."
_SLANTED = "These labels were left empty, because their contours lie in no plane of the scan: {}."
_VANISHED = "These labels came out empty, because they cover less than half of any voxel: {}."
_GAPPED = "These labels have no outline on a slice between two similar ones, and were left empty there: {}."
_GUESSED = "The mask does not tell how thick its slices are, so the volumes of these labels are uncertain: {}."


def is_dicom_mask(path: Path) -> bool:
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        is_dicom = format_of(path) == "DICOM"
        return is_dicom and pydicom.dcmread(path, force=True, specific_tags=["Modality"]).Modality in (
            "SEG",
            "RTSTRUCT",
        )
    return False


def dicom_labels(path: Path, lattice: Grid | None, image: sitk.Image | None = None) -> Labels:
    """Read the structures on the voxels of ``lattice``, extended as far as they reach, or on a grid of their own.

    ``image`` is the scan that has the grid ``lattice``, if there is one.
    """
    doubts: dict[str, Collection[int]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # pydicom quotes the values that it doubts, names among them.
            data = pydicom.dcmread(path, force=True)
            if data.Modality not in ("SEG", "RTSTRUCT"):
                raise InputError(f"{path} is a DICOM image, and neither a DICOM SEG nor an RT Structure Set.")
            source = source_of(data)
            if data.Modality == "SEG":
                described, frames = list(_segments(data, source)), list(_frames(data, path))
                parallel, drawing = [frames] if frames else [], Drawing(False, _stated_mm(data, None))
            else:
                described, contours = list(_regions(data, source)), Contours(data, lattice, path)
                parallel, drawing = contours.stacks, Drawing(True)
                doubts = {_UNCLOSED: contours.unclosed, _SLANTED: contours.slanted}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # pydicom has no one error for a file that it cannot parse.
        raise damaged(path, "its structures cannot be read") from error
    if not parallel and doubts.get(_SLANTED):
        raise InputError(f"The contours in {path} are not axial. Give the CT that they were drawn on.")
    if not parallel:
        only = ", but only points or open lines" if doubts.get(_UNCLOSED) else ""
        raise InputError(f"{path} holds no outline{only}. Choose another mask.")
    drawing = replace(drawing, is_on_scan=image is not None and bool(source.series & header_of(image).series))
    stacks = [Stack(each, replace(drawing, scan_slices_mm=_slices_mm(each[0], lattice, image))) for each in parallel]
    planes = [plane for each in parallel for plane in each]
    structures = {each.value: each for each in described}
    for number in sorted({plane.number for plane in planes}.union(*doubts.values()) - structures.keys()):
        structures[number] = Structure(number, EMPTY, source=source)
    slabs = defaultdict(list)
    for slab in (slab for stack in stacks for slab in stack.slabs):
        slabs[slab.number].append(slab)
    extents = [*(each.grid for each in planes), *(extent_of(slab) for each in slabs.values() for slab in each)]
    grid = covering(lattice or stacks[0].own_grid(), extents)
    structures |= {number: replace(structures[number], mask=mask_of(own, grid)) for number, own in slabs.items()}
    drawn = {plane.number for plane in planes if drawing.are_contours or plane.pixels.size > 1} | slabs.keys()
    doubts[_VANISHED] = [number for number in drawn if not structures[number].size]
    doubts[_GAPPED] = [number for stack in stacks for number in stack.gapped if drawing.are_contours]
    doubts[_GUESSED] = {each.number for stack in stacks if stack.is_guessed for each in stack.slabs}
    return Labels(tuple(structures.values()), grid, warnings=tuple(_warnings(doubts, structures)))


def _warnings(doubts: Mapping[str, Collection[int]], structures: Mapping[int, Structure]) -> Iterator[Notice]:
    for text, numbers in doubts.items():
        if numbers:
            said = text.format(listed([structures[each].name for each in sorted(numbers)]))
            yield Notice(said, "mask-reading", READER if text in (_GAPPED, _GUESSED) else OPERATOR)


def _slices_mm(plane: Plane, lattice: Grid | None, image: sitk.Image | None) -> np.ndarray | None:
    """Return the depths of the scan's slices that are parallel to a plane, without those that were interpolated."""
    if lattice is None:
        return None
    normal = plane.grid.axes_lps[0]
    axis = int(np.abs(lattice.axes_lps @ normal).argmax())
    if abs(lattice.axes_lps[axis] @ normal) < _PARALLEL_COSINE:
        return None
    stored = stored_slices_of(image) if image is not None and axis == 0 else None
    indices = np.array(stored or range(lattice.shape[axis]), float)
    return np.sort(lattice.to_lps(np.outer(indices, np.eye(3)[axis])) @ normal)


def source_of(data: pydicom.Dataset) -> VisitHeader:
    """Return the patient, the frames of reference and the series that a file says it was drawn on."""
    frames = data.get("ReferencedFrameOfReferenceSequence") or [data]
    studies = [study for frame in frames for study in frame.get("RTReferencedStudySequence") or ()]
    series = [each for study in studies for each in study.get("RTReferencedSeriesSequence") or ()]
    return VisitHeader.from_tags(
        {keyword: str(data.get(keyword) or "") for keyword in IDENTIFIERS},
        frames=(each.get("FrameOfReferenceUID") for each in frames),
        series=(each.get("SeriesInstanceUID") for each in (*series, *(data.get("ReferencedSeriesSequence") or ()))),
    )


def _codes(*sequences: list[pydicom.Dataset] | None) -> frozenset[str]:
    """Return the values of coded concepts and of the modifiers inside them."""
    elements = (element for sequence in sequences for item in sequence or () for element in item.iterall())
    return frozenset(str(element.value) for element in elements if element.keyword == "CodeValue")


def _segments(data: pydicom.Dataset, source: VisitHeader) -> Iterator[Structure]:
    for item in data.SegmentSequence:
        if item.SegmentNumber:
            codes, name = _codes(item.get("SegmentedPropertyTypeCodeSequence")), str(item.get("SegmentLabel") or "")
            yield Structure(
                int(item.SegmentNumber), EMPTY, name, codes, source, _is_ours(data), str(item.get("TrackingUID") or "")
            )


def _is_ours(data: pydicom.Dataset) -> bool:
    return bool(data.get("ManufacturerModelName") == "lungseg")


def _stated_mm(data: pydicom.Dataset, group: pydicom.Dataset | None) -> float | None:
    """Return the spacing of a segmentation's slices as it states it, or else their thickness."""
    group = group or data.PerFrameFunctionalGroupsSequence[0]
    between, thickness = (
        frame_value(data, group, "PixelMeasuresSequence", keyword)
        for keyword in ("SpacingBetweenSlices", "SliceThickness")
    )
    return abs(float(between or thickness or 0)) or None


def _frames(data: pydicom.Dataset, path: Path) -> Iterator[Plane]:
    """Yield the pixels of each segment in each frame. Those of an empty frame are a single one."""
    unplaced: set[int] = set()
    for index, group in enumerate(data.PerFrameFunctionalGroupsSequence):
        position = frame_value(data, group, "PlanePositionSequence", "ImagePositionPatient")
        cosines = frame_value(data, group, "PlaneOrientationSequence", "ImageOrientationPatient") or (1, 0, 0, 0, 1, 0)
        spacing = frame_value(data, group, "PixelMeasuresSequence", "PixelSpacing") or (1, 1)
        across, down = np.array(cosines, float).reshape(2, 3)
        steps = np.abs(np.array([_stated_mm(data, group) or 1, *spacing], float))
        axes = np.array([np.cross(across, down), down, across])
        grid = Grid((1, data.Rows, data.Columns), np.array(position or (0, 0, 0), float), steps, axes)
        pixels = _frame_pixels(data, index)
        if data.SegmentationType == "LABELMAP":
            masks = {int(value): pixels == value for value in np.unique(pixels) if value}
        else:
            number = frame_value(data, group, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
            masks = {int(number): pixels > (data.get("MaximumFractionalValue") or 1) / 2}
        if not position and unplaced & masks.keys():
            raise InputError(f"The frames of {path} have no positions. Export it again, or as a label map.")
        unplaced |= set() if position else masks.keys()
        for number, mask in masks.items():
            covered = mask if mask.any() else pixels > 0
            box = bounding_box(covered) if covered.any() else (slice(0, 1),) * 2
            yield Plane(number, mask[box].copy(), grid.cropped((slice(None), *box)))


def _frame_pixels(data: pydicom.Dataset, index: int) -> np.ndarray:
    """Unpack one frame. Frames of one bit follow each other without regard to where a byte ends."""
    if data.BitsAllocated > 1 or data.file_meta.TransferSyntaxUID.is_compressed:
        return pydicom.pixels.pixel_array(data, index=index)
    count = data.Rows * data.Columns
    start, skipped = divmod(index * count, 8)
    bits = np.unpackbits(np.frombuffer(data.PixelData, np.uint8)[start : start + count // 8 + 2], bitorder="little")
    return bits[skipped : skipped + count].reshape(data.Rows, data.Columns)


def _regions(data: pydicom.Dataset, source: VisitHeader) -> Iterator[Structure]:
    notes = {each.ReferencedROINumber: each for each in data.get("RTROIObservationsSequence", [])}
    for item in data.StructureSetROISequence:
        codes = _codes(notes.get(item.ROINumber, pydicom.Dataset()).get("RTROIIdentificationCodeSequence"))
        frames = VisitHeader.from_tags({}, frames=[item.get("ReferencedFrameOfReferenceUID")]).frames
        # Where the regions lie in several frames of reference, only its own frame tells where one belongs.
        is_mixed = bool(frames) and len(source.frames) > 1
        own = replace(source, frames=frames, series=frozenset()) if is_mixed else source
        own = replace(own, frames=own.frames | frames)
        yield Structure(int(item.ROINumber), EMPTY, str(item.get("ROIName") or ""), codes, own, _is_ours(data))
