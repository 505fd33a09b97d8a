"""What a scene stores of a study, on the segmentation of its nodules.

The outlines are the segments themselves, and each organ has a node and a record of its own.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import SimpleITK as sitk
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.guidelines import NoduleFacts, Patient
from lungseg.imaging.grid import Point
from lungseg.mrml.images import own_matrix, times
from lungseg.mrml.points import swap_ras_lps
from lungseg.mrml.records import RecordedNodes, into_world, out_of_world
from lungseg.mrml.scene import Segmentation, Volume
from lungseg.nodules.detection.result import Candidate
from lungseg.nodules.result import NoduleResult
from lungseg.study.migration import state_of_version_1
from lungseg.study.parts import ORGANS
from lungseg.study.records import from_json, to_json
from lungseg.study.state import CandidateRecord, LesionRecord, Prompt, SearchRecord, StudyState

_NO_MASK = sitk.Image([1, 1, 1], sitk.sitkUInt8)


@dataclass(frozen=True)
class Provenance:
    """What measuring a segment cannot tell about the outline that was computed for it."""

    method: str
    model_name: str
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, result: NoduleResult) -> Self:
        return cls(result.method, result.model_name, result.warnings)


@dataclass(frozen=True)
class StudyRecord:
    state: StudyState = field(default_factory=StudyState)
    """It has no organs, and the masks of its lesions and lymph nodes are empty."""
    provenance: dict[int, Provenance] = field(default_factory=dict)
    selected_key: str | None = None
    ijk_to_ras: tuple[float, ...] = ()
    """The CT's own matrix when the record was stored. It changes when a transform is hardened."""
    measured: dict[int, str] = field(default_factory=dict)
    """A hash of the voxels that each lesion's measurements are of. Like ``provenance``, it goes by its serial."""

    @classmethod
    def of(cls, state: StudyState, selected_key: str | None) -> Self:
        lesions = tuple(replace(e, result=replace(e.result, mask=_NO_MASK)) if e.result else e for e in state.lesions)
        absent: dict[str, Any] = dict.fromkeys(("prior", "assessment", "chest", *(each.name for each in ORGANS)))
        absent["lymph_nodes"] = tuple(replace(e, result=replace(e.result, mask=_NO_MASK)) for e in state.lymph_nodes)
        return cls(replace(state, lesions=lesions, own_segments=(), edits={}, **absent), selected_key=selected_key)

    @classmethod
    def stored_in(cls, node: Segmentation, volume: Volume) -> "StudyRecord":
        """Return the node's record in the present format, with its points where they now lie in the world."""
        record = STUDY_NODES.of(node)
        if record is None or not record.ijk_to_ras:
            message = _(
                "{name} was saved by a later release, or is damaged. Update the extension, or delete that node."
            )
            raise InputError(message.format(name=node.GetName()))
        return into_world(record, volume, record.ijk_to_ras)

    def store_in(self, node: Segmentation, volume: Volume) -> None:
        STUDY_NODES.store(node, out_of_world(replace(self, ijk_to_ras=own_matrix(volume)), volume))

    def with_organs_of(self, other: StudyState) -> StudyState:
        """Return the record's state with the organs of another. One that it lacks is found again when it is read."""
        organs = {each.name: getattr(other, each.name) for each in ORGANS}
        bases = {name: "" if name in organs else each for name, each in self.state.bases.items()}
        bases |= {name: each for name, each in other.bases.items() if name in organs}
        return replace(self.state, edits=other.edits, bases=bases, **organs)


def _from_version_2(old: dict[str, Any]) -> StudyRecord:
    """Version 2 held no measurements, and kept the lesions whose segments had been deleted."""
    return replace(from_json(StudyRecord, {**old, "state": {}}), state=state_of_version_1(old["state"]))


def _from_version_1(old: dict[str, Any]) -> StudyRecord:
    """Version 1 held voxel indices of the CT, and named lesions by the keys of their segments."""

    def lps(ijk: list[float]) -> Point:
        return swap_ras_lps(times(np.reshape(old["ijkToRas"], (4, 4)), ijk))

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
        is_at_candidate = prompt and any(np.allclose(at, lps(each["clickIjk"]), atol=0.01) for at in accepted_at)
        is_automatic = bool(is_at_candidate) and not each.get("looseness")
        lesions.append(LesionRecord(number, None, prompt, NoduleFacts(**each["facts"]), is_automatic=is_automatic))
        provenance[number] = Provenance(method, each.get("modelName", ""), tuple(each.get("warnings", ())))
    search = SearchRecord(tuple(candidates), tuple(old.get("searchWarnings", ())))
    state = StudyState(
        lesions=tuple(lesions),
        last_number=old["lastNumber"],
        search=None if old.get("candidates") is None else search,
        patient=Patient(**old["patient"]),
    )
    return StudyRecord(state_of_version_1(to_json(state)), provenance, old.get("selectedKey"), tuple(old["ijkToRas"]))


STUDY_NODES = RecordedNodes[StudyRecord](
    "LungSeg.Nodules", {1: _from_version_1, 2: _from_version_2, 3: partial(from_json, StudyRecord)}
)
