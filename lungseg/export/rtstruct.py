"""Segments as a DICOM RT Structure Set, whose contours lie on the slices of the source series."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain, combinations
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid

from lungseg import __version__
from lungseg.errors import InputError
from lungseg.export.contours import polygons
from lungseg.export.dicom_derived import MANUFACTURER, MODEL_NAME, Encoder, item, series_identity, write_object
from lungseg.export.dicom_slices import Slices
from lungseg.export.dicom_source import frame_reference, source_header
from lungseg.export.existing_set import LISTS, ExistingSet
from lungseg.export.findings import NOTICE, Findings
from lungseg.export.planning import Structure, structures
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.dicom_series import Series
from lungseg.imaging.grid import widened
from lungseg.imaging.mask_geometry import on_box
from lungseg.imaging.masks import dilate
from lungseg.threads import side_by_side

# Explicit VR would limit a contour to 64 kB.
_ENCODER = Encoder(is_implicit=True)
_DETACHED_STUDY_MANAGEMENT = "1.2.840.10008.3.1.2.3.1"
_OF_THE_SOURCE_ALONE = ("NumberOfFrames", "LossyImageCompression")
_LONGEST_DESCRIPTION = 250
_LAYERS_AT_A_TIME = 32  # Tracing a whole body at once would take too much memory.
_SHARED: list[bytes] = []
"""Stands for the contours of a frame in which a structure has those of its parts."""
_TAILS = np.array([b".%03d\\" % each for each in range(1000)])


def write_rtstruct(findings: Findings, path: Path, series: Series, add_to: ExistingSet | None = None) -> None:
    """Write the structures of ``planning.structures``, unapproved, after those of the set that they are added to."""
    slices = Slices(series)
    listed = structures(findings, partial(slices.mask, may_share=True), add_to.types if add_to else None)
    if not listed:
        raise InputError("Nothing was found, and a structure set cannot be empty. Save a table or the report instead.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom quotes the values that it doubts, and names are among them.
        source = source_header(series)
        references = [frame_reference(source, frame) for frame in series.frames]
        dataset, first = _header(findings, source, references), 1
        if add_to:
            listed, first = add_to.without_copies(listed, slices.grid), add_to.last_number + 1
            dataset = add_to.successor(dataset)
        numbered, frame = list(enumerate(listed, first)), source.FrameOfReferenceUID
        frame = add_to.frame_for(source) if add_to else frame
        old = {keyword: list(dataset.get(keyword) or ()) for keyword in LISTS}
        dataset.StructureSetROISequence = [*old[LISTS[0]], *(_roi(*each, frame) for each in numbered)]
        dataset.RTROIObservationsSequence = [*old[LISTS[1]], *(_observation(*each) for each in numbered)]
        contours = chain(map(_ENCODER.elements, old[LISTS[2]]), _contours(numbered, slices, references))
        _ENCODER.set_sequence(dataset, LISTS[2], contours)
        write_object(dataset, path)


def _header(findings: Findings, source: pydicom.Dataset, references: list[pydicom.Dataset]) -> pydicom.Dataset:
    dataset, now = pydicom.Dataset(), datetime.now()
    dataset.update({element.tag: element for element in source if element.keyword not in _OF_THE_SOURCE_ALONE})
    number, description = series_identity(findings, "RTSTRUCT")
    series = item(SeriesInstanceUID=source.SeriesInstanceUID, ContourImageSequence=references)
    study = item(
        ReferencedSOPClassUID=_DETACHED_STUDY_MANAGEMENT,
        ReferencedSOPInstanceUID=source.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    frame = item(FrameOfReferenceUID=source.FrameOfReferenceUID, RTReferencedStudySequence=[study])
    own = item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        SeriesInstanceUID=uid.generate_uid(),
        SeriesNumber=number,
        SeriesDescription=description,
        InstanceNumber=1,
        OperatorsName=None,
        PositionReferenceIndicator=None,
        Manufacturer=MANUFACTURER,
        ManufacturerModelName=MODEL_NAME,
        SoftwareVersions=__version__,
        StructureSetLabel=f"lungseg {number}",
        StructureSetName=description,
        StructureSetDescription=NOTICE,
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ReferencedFrameOfReferenceSequence=[frame],
        ApprovalStatus="UNAPPROVED",
    )
    dataset.update(own)
    dataset.file_meta = pydicom.dataset.FileMetaDataset(item(TransferSyntaxUID=uid.ImplicitVRLittleEndian))
    return dataset


def _roi(number: int, structure: Structure, frame_of_reference: str) -> pydicom.Dataset:
    return item(
        ROINumber=number,
        ReferencedFrameOfReferenceUID=frame_of_reference,
        ROIName=structure.name,
        ROIDescription=" ".join(structure.description.split())[:_LONGEST_DESCRIPTION],
        ROIGenerationAlgorithm=structure.algorithm_type.upper(),
    )


def _observation(number: int, structure: Structure) -> pydicom.Dataset:
    observation = item(
        ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType=structure.type, ROIInterpreter=None
    )
    if code := structure.code:
        observation.RTROIIdentificationCodeSequence = [
            item(CodeValue=code.value, CodingSchemeDesignator=code.scheme, CodeMeaning=code.meaning)
        ]
    return observation


def _contours(
    numbered: Sequence[tuple[int, Structure]], slices: Slices, references: list[pydicom.Dataset]
) -> Iterator[bytes]:
    """Yield the encoded item of each structure."""
    starts = [
        _ENCODER.elements(item(ContourImageSequence=[each], ContourGeometricType="CLOSED_PLANAR"))
        for each in references
    ]

    def traced(mask: BoxMask, layers: np.ndarray) -> dict[int, list[bytes]]:
        """Return the encoded contours in these layers of a mask, by frame."""
        first, *corner = (axis.start for axis in mask.box)
        found = defaultdict(list)
        for some in np.array_split(layers, len(layers) // _LAYERS_AT_A_TIME + 1):
            if not (drawn := list(polygons(mask.voxels[some])) if len(some) else ()):
                continue
            counts, frames = np.array([len(each) for _, each in drawn]), first + some[[each for each, _ in drawn]]
            points = slices.to_lps(frames.repeat(counts), np.concatenate([each for _, each in drawn]) + corner)
            text, ends = _decimals(points.ravel())
            stops = ends[3 * counts.cumsum() - 1].tolist()
            for frame, count, start, stop in zip(frames.tolist(), counts.tolist(), [0, *stops], stops, strict=False):
                number = _ENCODER.text("NumberOfContourPoints", b"%d" % count)
                found[frame].append(starts[frame] + number + _ENCODER.text("ContourData", text[start : stop - 1]))
        return found

    def own_contours(structure: Structure) -> dict[int, list[bytes]]:
        has_parts = structure.parts and all(id(each) in written for each in structure.parts)
        is_own = ~_is_as_its_parts(structure) if has_parts else np.ones(len(structure.mask.voxels), bool)
        shared = (np.flatnonzero(~is_own) + structure.mask.box[0].start).tolist()
        return traced(structure.mask, np.flatnonzero(is_own)) | dict.fromkeys(shared, _SHARED)

    written = {id(each.mask): each for _, each in numbered}
    contours = dict(zip(written, side_by_side(own_contours, written.values()), strict=True))
    for number, structure in numbered:
        items = (
            each
            for frame, own in sorted(contours[id(structure.mask)].items())
            for found in ([contours[id(part)].get(frame, []) for part in structure.parts] if own is _SHARED else [own])
            for each in found
        )
        yield (
            _ENCODER.elements(item(ROIDisplayColor=list(structure.colour)))
            + _ENCODER.sequence("ContourSequence", items)
            + _ENCODER.elements(item(ReferencedROINumber=number))
        )


def _is_as_its_parts(union: Structure) -> np.ndarray:
    """Tell in which of its layers a structure has all the pixels of its parts, and no two of those touch."""
    first, counts = union.mask.box[0].start, np.array([np.count_nonzero(each) for each in union.mask.voxels])
    for part in union.parts:
        counts[part.box[0].start - first : part.box[0].stop - first] -= [np.count_nonzero(each) for each in part.voxels]
    is_same = counts == 0
    for pair in combinations(union.parts, 2):
        first_box, second_box = (widened(each.box, 1, [side.stop for side in union.mask.box]) for each in pair)
        sides = zip(first_box, second_box, union.mask.box, strict=True)
        box = tuple(slice(max(a.start, b.start, c.start), min(a.stop, b.stop)) for a, b, c in sides)
        if all(side.start < side.stop for side in box):
            one, other = (on_box([each], box).voxels for each in pair)
            is_touching = (dilate(dilate(one, axes=(1,)), axes=(2,)) & other).any(axis=(1, 2))
            is_same[box[0].start - first : box[0].stop - first] &= ~is_touching
    return is_same


def _decimals(values: np.ndarray) -> tuple[bytes, np.ndarray]:
    """Return numbers with three decimals, each followed by a backslash, and where each ends. Python is slower."""
    signed = np.rint(1000 * values).astype(np.int64)
    whole, thousandths = np.divmod(np.abs(signed), 1000)
    low, high = int(whole.min()), int(whole.max())
    heads = np.array([b"%s%d" % (sign, each) for each in range(low, high + 1) for sign in (b"", b"-")])
    at = 2 * (whole - low) + (signed < 0)
    texts = np.empty(len(values), [("head", heads.dtype), ("tail", _TAILS.dtype)])
    texts["head"], texts["tail"] = heads.take(at), _TAILS.take(thousandths)
    return texts.tobytes().replace(b"\0", b""), (np.char.str_len(heads).take(at) + _TAILS.itemsize).cumsum()
