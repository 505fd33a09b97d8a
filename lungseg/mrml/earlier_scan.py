"""What a scene stores of a comparison beside the study's own record: the earlier CT, the interval and the map."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.imaging.grid import Grid
from lungseg.imaging.visit import IDENTIFIERS, VisitHeader
from lungseg.mrml.records import RecordedNodes
from lungseg.mrml.scene import Segmentation, Volume, link
from lungseg.study.parts.follow_up import FOLLOW_UP
from lungseg.study.records import from_json
from lungseg.study.registration import Registration
from lungseg.study.same_patient import checked_visit
from lungseg.study.state import StudyState
from lungseg.study.study import Study

EARLIER = "LungSeg.EarlierScan"
STEPS_A_MM = 100  # Whole hundredths pack well, and are far finer than the registration.


@dataclass(frozen=True)
class FollowUpRecord:
    days: float | None = None
    """As entered. The scans' dates are read anew each time."""
    searched: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
    """The earlier and later lesions that version 1 had looked for. It noted no deleted outlines to keep away."""


@dataclass(frozen=True)
class StoredMap:
    registration: Registration
    """Its offsets are whole hundredths of a millimetre, which keeps the scene small."""
    grids: tuple[Grid, Grid]
    """Where the earlier and the later scan lay in the world."""


def _from_version_1(old: dict[str, Any]) -> FollowUpRecord:
    """It also held the user's matches, which the study's record has too."""
    first, second = map(tuple, old["decisions"]["searched"])
    return FollowUpRecord(old["days"], (first, second))


RECORDS = RecordedNodes[FollowUpRecord]("LungSeg.FollowUp", {1: _from_version_1, 2: partial(from_json, FollowUpRecord)})
MAPS = RecordedNodes[StoredMap]("LungSeg.Registration", {1: partial(from_json, StoredMap)})


def earlier_volume(node: Segmentation | None) -> Volume | None:
    """Return the scan that the study on this node has been compared with, if that is still in the scene."""
    return node and node.GetNodeReference(EARLIER)


def record_of(node: Segmentation | None) -> FollowUpRecord:
    return RECORDS.of(node) or FollowUpRecord()


def store_days(node: Segmentation, days: float | None) -> None:
    RECORDS.store(node, replace(record_of(node), days=days))


def store_link(node: Segmentation, earlier: Volume, later: Study, days: float | None) -> None:
    """Store the comparison that a study has just been given."""
    prior = later.state.prior
    assert prior is not None
    offsets = np.rint(STEPS_A_MM * prior.registration.deformation.offsets_mm).astype(np.int32)
    grids = Grid.of(prior.visit.image), Grid.of(later.image)
    MAPS.store(node, StoredMap(_with_offsets(prior.registration, offsets), grids))
    RECORDS.store(node, FollowUpRecord(days))
    link(node, EARLIER, earlier)


def remove_link(node: Segmentation) -> None:
    link(node, EARLIER, None)
    for each in (RECORDS, MAPS):
        node.RemoveAttribute(each.attribute)


def attached(node: Segmentation, earlier: Study, later: Study, *, is_checked: bool) -> StudyState:
    """Return the later state with the earlier study as it is now. Unless ``is_checked``, the interval is read anew."""
    prior, visit, record = later.state.prior, later.state.earlier_visit, record_of(node)
    is_loaded = prior is not None and prior.visit.image is earlier.image
    registration = prior.registration if prior and is_loaded else _registration(node, earlier, later)
    if visit is None or not (is_checked and is_loaded):
        images, headers = (earlier.image, later.image), (earlier.header, later.header)
        checked = checked_visit(images, headers, registration, record.days, True)
        visit = replace(checked, hands_down_numbers=visit is None or visit.hands_down_numbers)
    state = FOLLOW_UP.attached(later.state, earlier.snapshot, registration, visit)
    if is_loaded or state.prior is None:
        return state
    sides = zip((earlier.state, state), record.searched, strict=True)
    searched = (e.result.mask for side, serials in sides for e in side.lesions if e.result and e.serial in serials)
    return replace(state, prior=replace(state.prior, searched=tuple(searched)))


def header_of(volume: Volume) -> VisitHeader:
    """Return the patient and the date under which the DICOM module has filed a volume."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item, keywords = hierarchy.GetItemByDataNode(volume), (*IDENTIFIERS, "StudyDate")
    tags = {each: hierarchy.GetAttributeFromItemAncestor(item, f"DICOM.{each}") for each in keywords if item}
    if tags.get("PatientID", "").startswith("Patient-") and "." in tags["PatientID"]:
        del tags["PatientID"]  # Slicer makes this up from the study's UID, where the files have no ID.
    return VisitHeader.from_tags(tags)


def _registration(node: Segmentation, earlier: Study, later: Study) -> Registration:
    if (stored := MAPS.of(node)) is None:
        raise InputError(_("The comparison was saved by a later release, or is damaged. Press Compare again."))
    if not all(map(Grid.matches, (Grid.of(earlier.image), Grid.of(later.image)), stored.grids)):
        raise InputError(_("One of the scans has been moved since they were compared. Press Compare again."))
    return _with_offsets(stored.registration, stored.registration.deformation.offsets_mm / np.float32(STEPS_A_MM))


def _with_offsets(registration: Registration, offsets: np.ndarray) -> Registration:
    return replace(registration, deformation=replace(registration.deformation, offsets_mm=offsets))
