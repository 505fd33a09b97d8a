"""An RT Structure Set that ours is added to. Its structures reach the new file as they are, digit for digit."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pydicom
from pydicom.tag import Tag

from lungseg.errors import InputError
from lungseg.export.dicom_derived import item
from lungseg.export.planning import Structure
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.dicom_labels import source_of
from lungseg.imaging.formats import damaged, format_of
from lungseg.imaging.grid import Grid
from lungseg.imaging.label_files import read_labels
from lungseg.imaging.read import Scan
from lungseg.imaging.visit import MismatchError, header_of
from lungseg.notices import OPERATOR, Notice
from lungseg.study.state import OwnSegment
from lungseg.study.tumours import GTV_NAMES

LISTS = ("StructureSetROISequence", "RTROIObservationsSequence", "ROIContourSequence")
_CONTOUR_DATA = Tag("ContourData")


class ExistingSet:
    """Reads a set, and refuses it unless it was drawn on this scan or the user insists."""

    def __init__(self, path: Path, scan: Scan, *, insist: bool = False) -> None:
        self.path, self._scan, self.warnings = path, scan, list[str]()
        if scan.series is None:
            raise InputError("A structure set refers to its source series, and this CT is not DICOM.")
        if path.is_dir() or format_of(path) != "DICOM":
            raise InputError(f"{path} is no RT Structure Set. Choose the one file that holds the structures.")
        try:
            with warnings.catch_warnings(action="ignore"):  # pydicom quotes the values that it doubts.
                self._data = data = pydicom.dcmread(path, force=True)
                if data.get("Modality") != "RTSTRUCT":
                    raise InputError(f"{path} is DICOM, but no RT Structure Set. Choose another file.")
                _decode(data)
                rois, notes, contours = (data.get(keyword) or () for keyword in LISTS)
                if not all(keyword in data for keyword in LISTS):
                    raise EOFError
                types = {each.ReferencedROINumber: str(each.get("RTROIInterpretedType") or "") for each in notes}
                self.types = {str(each.get("ROIName") or ""): types.get(each.ROINumber, "") for each in rois}
                """The type of each structure, by its name."""
                numbers = [e.ROINumber for e in rois] + [e.ReferencedROINumber for e in (*notes, *contours)]
                self.last_number = max(map(int, numbers + [e.get("ObservationNumber") or 0 for e in notes]), default=0)
                self._source = source_of(data)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # pydicom has no one error for a file that it cannot parse.
            raise damaged(path, "its structures cannot be read") from error
        if doubt := self._doubt():
            if not insist:
                raise MismatchError(doubt)
            self.warnings.append(Notice(f"{doubt} It was used nevertheless.", "foreign-set"))
        if data.get("ApprovalStatus") == "APPROVED":
            self.warnings.append(
                Notice("The existing set was approved, and the new one is not.", "unapproved", OPERATOR)
            )

    def gross_targets(self) -> list[OwnSegment]:
        """Return the structures whose names say that they are a GTV."""
        if not any(map(GTV_NAMES.match, self.types)):
            return []
        labels = read_labels(self.path, self._scan.image, insist=True)
        found = (each for each in labels.structures if each.size and GTV_NAMES.match(each.name))
        return [OwnSegment(each.name, each.mask.to_image(labels.grid)) for each in found]

    def without_copies(self, listed: Sequence[Structure], grid: Grid) -> list[Structure]:
        """Leave out the user's own segments that were read from this set, and that have not been changed since."""
        names = {each.description for each in listed if each.algorithm_type == "manual"} & self.types.keys()
        try:
            labels = read_labels(self.path, self._scan.image, insist=True) if names else None
        except InputError:  # It holds nothing that a segment could have been read from.
            labels = None
        held = [(e.name, e.mask.to_image(labels.grid)) for e in labels.structures if e.name in names] if labels else []
        masks = [(name, BoxMask.of(each, grid)) for name, each in held]
        copies = {(name, each.digest) for name, each in masks if each.voxels.any()}
        return [e for e in listed if e.description not in names or (e.description, e.mask.digest) not in copies]

    def frame_for(self, ct: pydicom.Dataset) -> str:
        """Some programs give a set of the same series a frame of reference of its own, which its structures share."""
        is_renamed = len(self._source.frames) == 1 and ct.SeriesInstanceUID in self._source.series
        return min(self._source.frames) if is_renamed else ct.FrameOfReferenceUID

    def successor(self, ours: pydicom.Dataset) -> pydicom.Dataset:
        """Give our header this set's structures and its references to other scans, and name it as the predecessor."""
        theirs, (frame,) = self._data, ours.ReferencedFrameOfReferenceSequence
        series = frame.RTReferencedStudySequence[0].RTReferencedSeriesSequence[0].SeriesInstanceUID
        frames = list(theirs.get("ReferencedFrameOfReferenceSequence") or ())
        if series not in self._source.series:
            same = [each for each in frames if each.get("FrameOfReferenceUID") == frame.FrameOfReferenceUID]
            frame.RTReferencedStudySequence += [e for each in same for e in each.get("RTReferencedStudySequence") or ()]
            frames = [frame, *(each for each in frames if each not in same)]
        ours.ReferencedFrameOfReferenceSequence = frames
        ours.FrameOfReferenceUID = self.frame_for(
            item(SeriesInstanceUID=series, FrameOfReferenceUID=ours.FrameOfReferenceUID)
        )
        ours.update(item(**{keyword: theirs.get(keyword) or [] for keyword in LISTS}))
        if earlier := theirs.get("SOPInstanceUID"):
            ours.PredecessorStructureSetSequence = [
                item(ReferencedSOPClassUID=ours.SOPClassUID, ReferencedSOPInstanceUID=earlier)
            ]
        return ours

    def _doubt(self) -> str:
        theirs, ct = self._source, header_of(self._scan.image)
        if (listed := " and ".join(theirs.differences(ct))) and not theirs.is_renamed(ct):
            return f"The structure set is of another patient: the DICOM headers differ in the {listed}."
        if theirs.is_elsewhere(ct):
            return "The structure set was drawn on another scan: the frame of reference differs."
        if theirs.series and ct.series and not theirs.series & ct.series:
            return "The structure set was drawn on another series, and a planning system takes a set for one alone."
        return ""


def _decode(data: pydicom.Dataset) -> None:
    """Make a data set ready to be written in implicit VR and UTF-8. The points of its contours stay the stored text."""
    for tag in list(data.keys()):
        if tag == _CONTOUR_DATA:
            stored: Any = data.get_item(tag)
            if stored.is_raw and len(stored.value or b"") != stored.length:
                raise EOFError
        elif data[tag].VR == "SQ":
            for each in data[tag].value:
                _decode(each)
        elif data[tag].VR == "PN" and data[tag].VM == 1:
            data[tag].value = str(data[tag].value)
    data.set_original_encoding(True, True)
