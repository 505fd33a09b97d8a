"""Which outlines of a study are the gross tumour volume of a plan."""

import re
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.study.state import LesionRecord, StudyState

GTV, NODAL_GTV = "GTV", "GTVn"
GTV_NAMES = re.compile("I?GTV", re.IGNORECASE)
"""How the name of a user's own GTV begins."""


class Tumour(NamedTuple):
    key: str
    name: str
    mask: sitk.Image
    is_node: bool = False

    def on(self, grid: Grid) -> BoxMask | None:
        mask = BoxMask.of(self.mask, grid)
        return mask.tight() if mask.voxels.any() else None


def gross_lesions(state: StudyState) -> list[LesionRecord]:
    """Return the lesions that the user accepted or outlined, except those entered as something other than tumour."""
    entered = ((each, state.facts_of(each)) for each in state.accepted)
    return [each for each, facts in entered if facts.role != "not-tumour" and (facts.role or not facts.is_no_tumour)]


def tumours_of(state: StudyState) -> list[Tumour]:
    """Return the primary tumours and then the nodes.

    A segment of the user's that is named GTV or GTVn takes the place of ours. If there is no primary tumour at all,
    their segments with names such as GTV-1 count.
    """
    own = [Tumour(e.name, e.name, e.mask) for e in state.own_segments if GTV_NAMES.match(e.name)]
    lesions = [Tumour(e.key, state.names[e.key], e.outline.mask) for e in gross_lesions(state)]
    own_nodes = [each._replace(is_node=True) for each in own if each.name.lower() == NODAL_GTV.lower()]
    others = [each for each in own if each.name.lower() != NODAL_GTV.lower()]
    nodes = [Tumour(e.key, e.name, e.result.mask, True) for e in state.involved_nodes]
    return [*([each for each in own if each.name.upper() == GTV] or lesions or others), *(own_nodes or nodes)]


def tumours_digest(state: StudyState) -> object:
    """Return a value that changes with any of those outlines.

    A lesion or node counts by its measurements, which a scene knows before it has read the voxels.
    """
    outlined = {each.key: each.result for each in state.lesions} | {e.key: e.result for e in state.lymph_nodes}
    sizes: dict[str, Any] = {key: each.measurements for key, each in outlined.items() if each}

    def digest(tumour: Tumour) -> object:
        if size := sizes.get(tumour.key):
            return np.round([*size.centre_lps, size.volume_mm3], 3).tolist()
        return sitk.Hash(tumour.mask), np.round(tumour.mask.GetOrigin(), 2).tolist()

    return [(each.key, digest(each)) for each in tumours_of(state)]
