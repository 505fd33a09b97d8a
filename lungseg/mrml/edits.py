"""Carries a user's edits of a segment over to its next result.

The segmentation node stores, for each key, the voxels that were computed and those that the user has changed. A changed
voxel keeps the user's value through all later results, until the segment is deleted.
"""

import numpy as np
import slicer

from lungseg.mrml.labelmaps import Labelmap, on_one_grid

COMPUTED, CHANGED = "LungSeg.Computed.{key}", "LungSeg.Changed.{key}"


def store(node: slicer.vtkMRMLSegmentationNode, key: str, computed: Labelmap | None, changed: Labelmap | None) -> None:
    for name, labelmap in ((COMPUTED, computed), (CHANGED, changed)):
        if labelmap is None:
            node.RemoveAttribute(name.format(key=key))
        else:
            node.SetAttribute(name.format(key=key), labelmap.encoded(node))


def encoded_result(node: slicer.vtkMRMLSegmentationNode, key: str) -> str | None:
    """Return the voxels that were last computed for ``key``, for ``Labelmap.decoded``."""
    return node.GetAttribute(COMPUTED.format(key=key))


def were_carried(node: slicer.vtkMRMLSegmentationNode, key: str) -> bool:
    """Tell whether earlier edits are in force, as they are even while the computed result agrees with them."""
    return bool(node.GetAttribute(CHANGED.format(key=key)))


def carried_over(
    node: slicer.vtkMRMLSegmentationNode, key: str, current: Labelmap, new: Labelmap
) -> tuple[Labelmap, Labelmap] | None:
    """Return ``new`` with the edits that led to ``current``, and the changed voxels.

    None if the edits cannot be told.
    """
    computed, changed = (
        Labelmap.decoded(node.GetAttribute(name.format(key=key)), node) for name in (COMPUTED, CHANGED)
    )
    aligned = computed and on_one_grid([current, new, computed, changed or Labelmap.empty()])
    if not aligned:
        return None
    (now, wanted, before, touched), to_ras = aligned
    touched |= now != before
    return Labelmap(np.where(touched, now, wanted), to_ras), Labelmap(touched, to_ras)
