"""Whose scan it is and when it was taken, for comparing two scans.

This is an attribute of the Python object and not a header field of the image, so no file that is written from the
image can hold it, and no copy of the image has it.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

import SimpleITK as sitk

IDENTIFIERS = {"PatientID": "patient ID", "PatientBirthDate": "birth date", "PatientName": "name"}
_ATTRIBUTE = "_lungseg_visit"


@dataclass(frozen=True)
class VisitHeader:
    day: date | None = field(default=None, repr=False)
    digests: Mapping[str, str] = field(default_factory=dict, repr=False)
    """A hash of each of ``IDENTIFIERS`` that the header gives."""

    @classmethod
    def from_tags(cls, tags: Mapping[str, str]) -> "VisitHeader":
        """Read DICOM values by their keywords. Case, punctuation and the order of a name's parts do not count."""
        words = {key: re.findall(r"\w+", tags.get(key, "").casefold()) for key in IDENTIFIERS}
        words["PatientName"].sort()
        digests = {key: hashlib.sha256("".join(each).encode()).hexdigest() for key, each in words.items() if each}
        try:
            return cls(date.fromisoformat(tags.get("StudyDate", "").strip().replace(".", "")), digests)
        except ValueError:
            return cls(None, digests)


def header_of(image: sitk.Image) -> VisitHeader:
    """Return what the DICOM source said. It is empty for an image from any other source."""
    return getattr(image, _ATTRIBUTE, VisitHeader())


def with_header(image: sitk.Image, header: VisitHeader) -> sitk.Image:
    setattr(image, _ATTRIBUTE, header)
    return image
