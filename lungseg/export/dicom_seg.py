"""Segments as a DICOM Segmentation object that refers to the slices they were found on.

highdicom makes the header. The frames are added here, from each segment's own box, because highdicom wants every
segment as a whole volume and takes several milliseconds for each frame.
"""

import warnings
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from pydicom.sr.coding import Code as DicomCode
from pydicom.valuerep import format_number_as_ds

from lungseg import __version__
from lungseg.errors import InputError
from lungseg.export.dicom_derived import EQUIPMENT, Encoder, item, series_identity, tracking_uid, write_object
from lungseg.export.dicom_slices import Slices
from lungseg.export.dicom_source import frame_reference, long_string, source_header
from lungseg.export.findings import Findings, Segment
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.dicom_series import Series
from lungseg.imaging.grid import Grid
from lungseg.imaging.labels import as_volume
from lungseg.terminology import LUNG, SIDES, Code

_NOT_OF_A_SLICE = ("SOPClassUID", "NumberOfFrames")
_ALGORITHM_FAMILY = DicomCode("123110", "DCM", "Artificial Intelligence")
_ENCODER = Encoder(is_implicit=False)
_FRAMES_PACKED_TOGETHER = 8
"""Frames are not padded, and so many always fill whole bytes."""

_Frame = tuple[int, int]
"""A segment's index and that of a source frame."""


def write_dicom_seg(findings: Findings, path: Path, series: Series) -> None:
    """Write a SEG whose frames lie on the source's slices, also where a tilted or uneven series was resampled."""
    if not findings.segments:
        raise InputError("Nothing was found, and a DICOM SEG cannot be empty. Save a table or the report instead.")
    grid, positions_lps, masks = _on_source(findings, series)
    frames = [
        (index, mask.box[0].start + layer)
        for index, mask in enumerate(masks)
        for layer in np.flatnonzero(mask.voxels.any(axis=(1, 2))).tolist()
    ] or [(0, 0)]
    header = source_header(series)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom and highdicom quote the values that they doubt, names among them.
        references = [frame_reference(header, frame) for frame in series.frames]
        segmentation = _without_frames(findings, header, grid, references)
        overlap = any(np.logical_and(*one.overlap(other)).any() for one, other in combinations(masks, 2))
        segmentation.SegmentsOverlap = "YES" if overlap else "NO"
        segmentation.NumberOfFrames = len(frames)
        segmentation.add_new("PixelData", "OB", b"".join(_bits(frames, masks, grid)))
        example = segmentation.PerFrameFunctionalGroupsSequence[0]
        groups = _frame_groups(example, frames, positions_lps, references)
        _ENCODER.set_sequence(segmentation, "PerFrameFunctionalGroupsSequence", groups)
        write_object(segmentation, path)


def _on_source(findings: Findings, series: Series) -> tuple[Grid, np.ndarray, list[BoxMask]]:
    """Return the grid of the source, the position of each of its frames, and each segment's pixels in those frames."""
    if series.is_stack:
        slices = Slices(series)
        return slices.grid, slices.positions_lps, [slices.mask(e.mask, may_share=True) for e in findings.segments]
    grid = Grid.of(as_volume(findings.image))
    return grid, grid.origin_lps[None], [BoxMask.of(as_volume(each.mask), grid) for each in findings.segments]


def _without_frames(
    findings: Findings, header: pydicom.Dataset, grid: Grid, references: Sequence[pydicom.Dataset]
) -> pydicom.Dataset:
    number, description = series_identity(findings, "SEG")
    segmentation = highdicom.seg.Segmentation(
        source_images=[_stand_in(header, grid)],
        pixel_array=np.ones((1, *grid.shape[1:]), np.uint8),
        segmentation_type=highdicom.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[_description(*each, header) for each in enumerate(findings.segments, 1)],
        series_instance_uid=highdicom.UID(),
        series_number=number,
        series_description=description,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        content_label="LUNGSEG",
        **EQUIPMENT,
    )
    segmentation.SpecificCharacterSet = header.SpecificCharacterSet
    if "PatientOrientation" in header:
        segmentation.PatientOrientation = header.PatientOrientation
    instances = {each.ReferencedSOPInstanceUID: each[:"ReferencedFrameNumber"] for each in references}
    segmentation.SourceImageSequence = list(instances.values())
    segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(instances.values())
    return segmentation


def _stand_in(header: pydicom.Dataset, grid: Grid) -> pydicom.Dataset:
    """Return a faultless CT slice, since highdicom refuses sources that are rounded or anonymised.

    A radiograph gets the plane in which ITK and Slicer load it, because dcmqi reads no SEG without one.
    """
    source = pydicom.Dataset()
    source.update({element.tag: element for element in header if element.keyword not in _NOT_OF_A_SLICE})
    source.SOPClassUID, source.SOPInstanceUID = pydicom.uid.CTImageStorage, "2.25.0"
    source.Rows, source.Columns = grid.shape[1:]
    source.ImagePositionPatient = _decimals(grid.origin_lps)
    source.ImageOrientationPatient = _decimals(grid.axes_lps[:0:-1].ravel())
    source.PixelSpacing = _decimals(grid.spacing_mm[1:])
    source.SliceThickness, source.SpacingBetweenSlices = _decimals([grid.spacing_mm[0]] * 2)
    return source


def _decimals(values: Sequence[float] | np.ndarray) -> list[str]:
    return [format_number_as_ds(round(float(value), 9)) for value in values]


def _bits(frames: Sequence[_Frame], masks: Sequence[BoxMask], grid: Grid) -> Iterator[bytes]:
    for start in range(0, len(frames), _FRAMES_PACKED_TOGETHER):
        some = frames[start : start + _FRAMES_PACKED_TOGETHER]
        pixels = np.zeros((len(some), *grid.shape[1:]), bool)
        for layer, (index, frame) in zip(pixels, some, strict=True):
            mask = masks[index]
            if frame >= mask.box[0].start:
                layer[mask.box[1:]] = mask.voxels[frame - mask.box[0].start]
        yield np.packbits(pixels, bitorder="little").tobytes()


def _frame_groups(
    example: pydicom.Dataset, frames: Sequence[_Frame], positions_lps: np.ndarray, references: Sequence[pydicom.Dataset]
) -> Iterator[bytes]:
    """Yield each frame's encoded item, like highdicom's ``example``. What a slice's segments share is encoded once."""
    derivation, shared = example.DerivationImageSequence[0], {}
    source = derivation.SourceImageSequence[0]
    purpose = _ENCODER.elements(source["SpatialLocationsPreserved":])
    code = _ENCODER.elements(derivation["DerivationCodeSequence":])
    for place, frame in enumerate(sorted({frame for _, frame in frames}), 1):
        image = _ENCODER.sequence("SourceImageSequence", [_ENCODER.elements(references[frame]) + purpose])
        position = _ENCODER.elements(item(ImagePositionPatient=_decimals(positions_lps[frame])))
        shared[frame] = (
            place,
            _ENCODER.sequence("DerivationImageSequence", [image + code]),
            _ENCODER.sequence("PlanePositionSequence", [position]),
        )
    segments = {
        index: _ENCODER.elements(item(SegmentIdentificationSequence=[item(ReferencedSegmentNumber=index + 1)]))
        for index in {index for index, _ in frames}
    }
    for index, frame in frames:
        place, derived_from, position = shared[frame]
        content = _ENCODER.elements(item(DimensionIndexValues=[index + 1, place]))
        yield derived_from + _ENCODER.sequence("FrameContentSequence", [content]) + position + segments[index]


def _description(number: int, segment: Segment, source: pydicom.Dataset) -> highdicom.seg.SegmentDescription:
    style, label = segment.style, long_string(segment.name) or segment.style.name
    algorithm = highdicom.AlgorithmIdentificationSequence("lungseg", _ALGORITHM_FAMILY, __version__)
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=label,
        tracking_id=label,
        tracking_uid=tracking_uid(segment, source),
        segmented_property_category=coded(style.category),
        segmented_property_type=coded(style.type),
        algorithm_type=segment.algorithm_type.upper(),
        algorithm_identification=None if segment.algorithm_type == "manual" else algorithm,
        anatomic_regions=[coded(LUNG)] if style.is_lesion else None,
        display_color=highdicom.color.CIELabColor.from_rgb(*style.colour),
    )
    if style.modifier:
        description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [
            coded(style.modifier)
        ]
    if style.is_lesion and segment.side:
        description.AnatomicRegionSequence[0].AnatomicRegionModifierSequence = [coded(SIDES[segment.side])]
    return description


def coded(code: Code) -> highdicom.sr.CodedConcept:
    return highdicom.sr.CodedConcept(code.value, code.scheme, code.meaning)
