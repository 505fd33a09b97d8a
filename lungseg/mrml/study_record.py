"""What a scene stores of a study, on the segmentation of its nodules.

Outlines are the segments themselves, and measurements are taken from those. Points are stored in LPS millimetres
without the CT's parent transforms, so they stay right whatever transform it is put under.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.guidelines import NoduleFacts, Patient
from lungseg.imaging.grid import Point
from lungseg.mrml.images import from_world, ijk_to_local, to_world
from lungseg.mrml.points import swap_ras_lps
from lungseg.mrml.records import load_record, store_record
from lungseg.nodules.detection.result import Candidate
from lungseg.study.records import with_points_moved
from lungseg.study.state import CandidateRecord, LesionRecord, Prompt, SearchRecord, StudyState

ATTRIBUTE = "LungSeg.Nodules"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Provenance:
    """What measuring a segment cannot tell about the outline that was computed for it."""

    method: str
    model_name: str
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class StudyRecord:
    state: StudyState = field(default_factory=StudyState)
    """It has no masks or measurements. A lesion outlives a segment that is removed, since Undo may bring that back."""
    provenance: dict[int, Provenance] = field(default_factory=dict)
    """By the number of the lesion."""
    selected_key: str | None = None
    ijk_to_ras: tuple[float, ...] = ()
    """The CT's own matrix when the record was stored. It changes when a transform is hardened."""

    @classmethod
    def stored_in(cls, node: slicer.vtkMRMLSegmentationNode) -> "StudyRecord":
        """Return the record as it is stored, in the present format."""
        record = load_record(node, ATTRIBUTE, cls, FORMAT_VERSION, {1: _from_version_1})
        if record is None:
            message = _(
                "{name} was saved by a later release, or is damaged. Update the extension, or delete that node."
            )
            raise InputError(message.format(name=node.GetName()))
        return record

    def in_world(self, volume: slicer.vtkMRMLVolumeNode) -> "StudyRecord":
        """Return a stored record with its points where they now lie in the world."""
        transform = to_world(volume)
        hardened = ijk_to_local(volume) @ np.linalg.inv(np.reshape(self.ijk_to_ras, (4, 4)))

        def move(point: Point) -> Point:
            return swap_ras_lps(transform.TransformPoint((hardened @ [*swap_ras_lps(point), 1])[:3]))

        is_unmoved = volume.GetParentTransformNode() is None and np.allclose(hardened, np.eye(4), rtol=0, atol=1e-9)
        return self if is_unmoved else with_points_moved(self, move)

    def store_in(self, node: slicer.vtkMRMLSegmentationNode, volume: slicer.vtkMRMLVolumeNode) -> None:
        lesions = tuple(replace(each, result=None, given_name="") for each in self.state.lesions)
        state = replace(
            self.state, lungs=None, lobes=None, density=None, density_lesions=(), own_segments=(), lesions=lesions
        )
        record = replace(self, state=state, ijk_to_ras=tuple(ijk_to_local(volume).ravel().tolist()))
        if volume.GetParentTransformNode() is not None:
            transform = from_world(volume)
            record = with_points_moved(record, lambda at: swap_ras_lps(transform.TransformPoint(swap_ras_lps(at))))
        store_record(node, ATTRIBUTE, record, FORMAT_VERSION)


def _from_version_1(old: dict[str, Any]) -> StudyRecord:
    """Version 1 held voxel indices of the CT, and named lesions by the keys of their segments."""

    def lps(ijk: list[float]) -> Point:
        return swap_ras_lps((np.reshape(old["ijkToRas"], (4, 4)) @ [*ijk, 1])[:3].tolist())

    candidates = [
        CandidateRecord(
            Candidate(lps(each["pointIjk"]), each["score"], each["diameterMm"]),
            each["rejected"],
            each["noduleKey"] and int(each["noduleKey"].removeprefix("nodule_")),
        )
        for each in old.get("candidates") or ()
    ]
    lesions, provenance = [], {}
    for each in old["nodules"]:
        number, method = each["number"], each["method"]
        prompt = Prompt(lps(each["clickIjk"]), method, each.get("looseness", 0.0)) if each["clickIjk"] else None
        accepted_at = [found.candidate.point_lps for found in candidates if found.lesion_number == number]
        is_automatic = bool(
            prompt
            and not prompt.looseness
            and any(np.allclose(at, lps(each["clickIjk"]), atol=0.01) for at in accepted_at)
        )
        lesions.append(LesionRecord(number, None, prompt, NoduleFacts(**each["facts"]), is_automatic=is_automatic))
        provenance[number] = Provenance(method, each.get("modelName", ""), tuple(each.get("warnings", ())))
    search = SearchRecord(tuple(candidates), tuple(old.get("searchWarnings", ())))
    state = StudyState(
        lesions=tuple(lesions),
        last_number=old["lastNumber"],
        search=None if old.get("candidates") is None else search,
        patient=Patient(**old["patient"]),
    )
    return StudyRecord(state, provenance, old.get("selectedKey"), tuple(old["ijkToRas"]))
