"""Whether two scans are one scan, or of one patient and in the right order, and how far apart they are."""

import hashlib
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.guidelines.entries import QUESTIONS
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import clean_hu
from lungseg.imaging.visit import MismatchError, VisitHeader
from lungseg.nodules.crop import UprightScan
from lungseg.notices import Notice
from lungseg.study.history import EarlierVisit
from lungseg.study.registration import SAME_ANATOMY_FROM, Registration

NO_INTERVAL = Notice(
    "The scans' dates give no interval, so their order is not checked and there is no doubling time. "
    "Enter the days between them (--days-since, or days= in Python).",
    "no-interval",
    brief="The interval is not known, so there is no doubling time and the order of the scans is not checked.",
)
SAME_SCAN = Notice(
    "The earlier scan is the same scan as this one, so it shows no course and no category rests on it. "
    "Choose the scan of the earlier visit.",
    "same-scan",
)


@dataclass(frozen=True, eq=False)
class ScanFingerprint:
    """It recognises a scan in any file format and axis order. The scan cannot be rebuilt from it."""

    grid: Grid
    sha256: str

    @classmethod
    def of(cls, image: sitk.Image) -> "ScanFingerprint":
        digest = hashlib.sha256()
        for layer in UprightScan.of(image).voxels[:, ::4, ::4]:
            digest.update(np.rint(clean_hu(layer)).astype("<i2").tobytes())
        return cls(Grid.of(image), digest.hexdigest())

    def difference(self, other: "ScanFingerprint") -> str:
        """Say how another scan differs from this one, or return an empty text if it is the same."""
        mine, theirs = self.grid.upright()[0], other.grid.upright()[0]
        if mine.shape != theirs.shape:
            sizes = [" x ".join(map(str, grid.shape[::-1])) for grid in (theirs, mine)]
            return f"this scan has {sizes[0]} voxels, and the study's had {sizes[1]}"
        if not mine.matches(theirs):
            return "this scan has another position, voxel spacing or orientation"
        return "" if self.sha256 == other.sha256 else "this scan has the same size and position, but other grey values"


def checked_visit(
    images: tuple[sitk.Image, sitk.Image],
    headers: tuple[VisitHeader, VisitHeader],
    registration: Registration,
    days: float | None,
    insist: bool,
) -> EarlierVisit:
    """Return the earlier visit's interval and warnings, or refuse it. Each pair has the earlier scan first."""
    interval, warnings = check_headers(*headers, days, insist)
    if registration.agreement < SAME_ANATOMY_FROM:
        found = f"agreement {registration.agreement:.2f}, where one patient's reach {SAME_ANATOMY_FROM}"
        text = f"The scans do not look like one patient: the vessels of their lungs do not match ({found})."
        warnings += _doubt(text, insist)
    is_same = images[0].GetNumberOfPixels() == images[1].GetNumberOfPixels()
    is_same = is_same and len({ScanFingerprint.of(each).sha256 for each in images}) == 1
    return EarlierVisit(days, (SAME_SCAN,), is_same_scan=True) if is_same else EarlierVisit(interval, tuple(warnings))


def check_headers(
    earlier: VisitHeader, later: VisitHeader, days: float | None, insist: bool
) -> tuple[float | None, list[str]]:
    """Return the interval in days, and warnings. No message quotes a date or an identifier."""
    if days is not None:
        QUESTIONS["days_since"].check(days)
    dated = (later.day - earlier.day).days if earlier.day and later.day else 0
    warnings: list[str] = []
    if earlier.is_renamed(later):
        warnings.append(
            Notice("The scans give different names, with the same patient ID and birth date.", "other-name")
        )
    elif listed := " and ".join(earlier.differences(later)):
        warnings += _doubt(f"The scans do not look like one patient: their headers differ in the {listed}.", insist)
    if dated < 0:
        order = f"The scans are in the wrong order: the one given as earlier was taken {-dated} days after the other."
        warnings += _doubt(order, insist)
    if days is None and dated > 0:
        return dated, warnings
    if days is None:
        warnings.append(NO_INTERVAL)
    elif dated > 0 and abs(days - dated) >= 1:
        text = f"The entered interval of {days:g} days was used. The scans' dates are {dated} days apart."
        warnings.append(Notice(text, "entered-interval"))
    return days, warnings


def _doubt(text: str, insist: bool) -> list[str]:
    if not insist:
        raise MismatchError(text)
    return [Notice(f"{text} They were compared nevertheless.", "mismatch")]
