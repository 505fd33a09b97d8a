"""Segments as a DICOM Segmentation object that refers to the slices they were found on."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from pydicom.sr.coding import Code as DicomCode
from pydicom.valuerep import format_number_as_ds

from lungseg import __version__
from lungseg.errors import InputError
from lungseg.export.dicom_source import frame_reference, long_string, source_header
from lungseg.export.findings import Findings, Segment
from lungseg.export.terminology import LUNG, SIDES, Code
from lungseg.files import written_whole
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.dicom_series import Series
from lungseg.imaging.grid import Grid
from lungseg.imaging.labels import as_volume

SERIES_NUMBER = 900
_NOT_OF_A_SLICE = ("SOPClassUID", "NumberOfFrames")
_ALGORITHM_FAMILY = DicomCode("123110", "DCM", "Artificial Intelligence")


def write_dicom_seg(findings: Findings, path: Path, series: Series) -> None:
    """Write a SEG whose frames lie on the source's slices, also where a tilted or uneven series was resampled."""
    if not findings.segments:
        raise InputError("Nothing was found, and a DICOM SEG cannot be empty. Save a table or the report instead.")
    header = source_header(series)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom and highdicom quote the values that they doubt, names among them.
        segmentation = highdicom.seg.Segmentation(
            source_images=list(_stand_ins(header, findings, series)),
            pixel_array=_frames(findings, series),
            segmentation_type=highdicom.seg.SegmentationTypeValues.BINARY,
            segment_descriptions=[_description(*each) for each in enumerate(findings.segments, 1)],
            series_instance_uid=highdicom.UID(),
            series_number=SERIES_NUMBER,
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            manufacturer="LungSegExtension",
            manufacturer_model_name="lungseg",
            software_versions=__version__,
            device_serial_number="0",
            series_description="lungseg, for research use only",
            content_label="LUNGSEG",
        )
        segmentation.SpecificCharacterSet = header.SpecificCharacterSet
        if "PatientOrientation" in header:
            segmentation.PatientOrientation = header.PatientOrientation
        _refer_to_source(segmentation, [frame_reference(header, frame) for frame in series.frames])
        with written_whole(path) as scratch:
            segmentation.save_as(scratch)


def _stand_ins(header: pydicom.Dataset, findings: Findings, series: Series) -> Iterator[pydicom.Dataset]:
    """Yield a faultless CT slice for each frame, whose instance UID ends in the frame's number.

    highdicom refuses sources that are rounded, anonymised or spread over several multi-frame files. A radiograph gets
    the plane in which ITK and Slicer load it, because dcmqi reads no SEG without one.
    """
    for number, grid in enumerate(_grids(findings, series)):
        source = pydicom.Dataset()
        source.update({element.tag: element for element in header if element.keyword not in _NOT_OF_A_SLICE})
        source.SOPClassUID, source.SOPInstanceUID = pydicom.uid.CTImageStorage, f"2.25.{number}"
        source.Columns, source.Rows = series.layout.size
        source.ImagePositionPatient = _decimals(grid.origin_lps)
        source.ImageOrientationPatient = _decimals(grid.axes_lps[:0:-1].ravel())
        source.PixelSpacing = _decimals(grid.spacing_mm[1:])
        source.SliceThickness, source.SpacingBetweenSlices = _decimals([grid.spacing_mm[0]] * 2)
        yield source


def _decimals(values: Sequence[float] | np.ndarray) -> list[str]:
    return [format_number_as_ds(round(float(value), 9)) for value in values]


def _refer_to_source(segmentation: pydicom.Dataset, references: Sequence[pydicom.Dataset]) -> None:
    """Replace each reference to a stand-in by one to the frame that it stood for."""
    for group in segmentation.PerFrameFunctionalGroupsSequence:
        derivation = group.DerivationImageSequence[0]
        item = copy.deepcopy(derivation.SourceImageSequence[0])  # The segments of one slice share this item.
        item.update(references[int(item.ReferencedSOPInstanceUID.rpartition(".")[2])])
        derivation.SourceImageSequence = [item]
    instances = {each.ReferencedSOPInstanceUID: each[:"ReferencedFrameNumber"] for each in references}
    segmentation.SourceImageSequence = list(instances.values())
    segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(instances.values())


def _frames(findings: Findings, series: Series) -> np.ndarray:
    """Return the masks in an array of source frames, rows, columns and segments."""
    frames = np.zeros((len(findings.segments), len(series.frames), *series.layout.size[::-1]), np.uint8)
    for number, segment in enumerate(findings.segments):
        mask = as_volume(segment.mask)
        for index, grid in enumerate(_grids(findings, series)):
            depths = grid.to_indices(Grid.of(mask).corners_lps)[:, 0]
            if depths.min() - 1 < 0 < depths.max() + 1:
                inside = BoxMask.of(mask, grid)
                frames[number, index][inside.box[1:]] = inside.voxels[0]
    return np.moveaxis(frames, 0, -1)


def _grids(findings: Findings, series: Series) -> list[Grid]:
    """Return the grid of each source frame."""
    whole = Grid.of(as_volume(findings.image))
    if not series.is_stack:
        return [whole]
    shape = (1, *series.layout.size[::-1])
    return [replace(whole, shape=shape, origin_lps=np.array(frame.position_lps)) for frame in series.frames]


def _description(number: int, segment: Segment) -> highdicom.seg.SegmentDescription:
    style = segment.style
    algorithm = highdicom.AlgorithmIdentificationSequence("lungseg", _ALGORITHM_FAMILY, __version__)
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=long_string(segment.name) or style.name,
        segmented_property_category=_coded(style.category),
        segmented_property_type=_coded(style.type),
        algorithm_type=segment.algorithm_type.upper(),
        algorithm_identification=None if segment.algorithm_type == "manual" else algorithm,
        anatomic_regions=[_coded(LUNG)] if style.is_lesion else None,
        display_color=highdicom.color.CIELabColor.from_rgb(*style.colour),
    )
    if style.modifier:
        description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [
            _coded(style.modifier)
        ]
    if style.is_lesion and segment.side:
        description.AnatomicRegionSequence[0].AnatomicRegionModifierSequence = [_coded(SIDES[segment.side])]
    return description


def _coded(code: Code) -> highdicom.sr.CodedConcept:
    return highdicom.sr.CodedConcept(code.value, code.scheme, code.meaning)
