"""Segmentation nodes: writing results into them without losing a user's work, and reading them back.

Each segment that lungseg writes is tagged with a key and with a fingerprint of the computed voxels. A segment that no
longer matches its fingerprint has been edited.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.export.findings import AlgorithmType, Segment
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.mrml import tags
from lungseg.mrml.editor import segments_changed
from lungseg.mrml.images import square_ijk_to_world
from lungseg.mrml.labelmaps import LABELMAP, Labelmap, cover_volume, has_stored_edits, store_edits, with_edits
from lungseg.mrml.scene import Segmentation, Volume, add_node, copied, file_beside, present
from lungseg.mrml.tags import ALGORITHM_TYPE_TAG, FINGERPRINT_TAG, KEY_TAG, segment_ids, segments_of, source_volume, tag
from lungseg.progress import Progress
from lungseg.study.state import Look
from lungseg.terminology import BODY, SEGMENTS

SURFACE = slicer.vtkSegmentationConverter.GetSegmentationClosedSurfaceRepresentationName()
SURFACE_NETS = {"Conversion method": "1", "SurfaceNets smoothing": "1"}  # several times faster than Slicer's default
ORGAN_OPACITY_3D = 0.35
ORGAN_FILL_2D = 0.35
_NUMBERED_KINDS = ("nodule", "mass", "lymph_node", "normal_node")
_written: WeakKeyDictionary[BoxMask, object] = WeakKeyDictionary()
"""For each organ's mask, the state of the segment that showed exactly that mask when it was last written."""


@dataclass(frozen=True)
class Organ:
    """A lung, a lobe or the like, for ``write_segments``. Making an image of so large a mask would take longer."""

    kind: str
    mask: BoxMask
    grid: Grid
    algorithm_type: AlgorithmType = "automatic"


def new_segmentation(volume: Volume, name: str) -> Segmentation:
    """Return an empty segmentation of ``volume``. It follows the volume's transform, unless that warps or shears."""
    node = add_node("vtkMRMLSegmentationNode", name)
    for parameter, value in SURFACE_NETS.items():
        node.GetSegmentation().SetConversionParameter(parameter, value)
    attach(node, volume)
    return node


def attach(node: Segmentation, volume: Volume) -> None:
    """Make ``volume`` the source of a segmentation, file it there, and let Segment Editor paint anywhere in it."""
    is_empty = not segments_of(node)
    if is_empty and source_volume(node) is not volume:
        node.SetAndObserveTransformNodeID(None if square_ijk_to_world(volume) is None else volume.GetTransformNodeID())
    node.SetNodeReferenceID(tags.SOURCE_ROLE, volume.GetID())
    cover_volume(node, volume, keep_own_grid=not is_empty)
    file_beside(volume, node)


def holds_other_results(node: Segmentation | None, volume: Volume) -> bool:
    """Tell whether ``node`` has segments that belong to another volume."""
    if node is None or source_volume(node) is volume:
        return False
    return bool(segment_ids(node) or (source_volume(node) and segments_of(node)))


def others_in(node: Segmentation | None) -> dict[str, slicer.vtkSegment]:
    """Return the segments that lungseg did not write, by their IDs."""
    ours = set(segment_ids(node).values())
    return {id_: each for id_, each in segments_of(node).items() if id_ not in ours}


def stamp(node: Segmentation, segment_id: str | None) -> object:
    """Return a value that changes when a segment is painted or moved. It reads no voxel."""
    segment, parent = node.GetSegmentation().GetSegment(segment_id or ""), node.GetParentTransformNode()
    data = segment and segment.GetRepresentation(LABELMAP)
    return segment_id, data and data.GetMTime(), parent and parent.GetTransformToWorldMTime()


def labelmap_of(node: Segmentation, segment_id: str) -> Labelmap:
    _require_labelmaps(node)
    return Labelmap.from_segment(node.GetSegmentation().GetSegment(segment_id))


def read_mask(node: Segmentation, segment_id: str) -> sitk.Image | None:
    """Return the segment as it is now: a 0/1 image in world space, cropped to its box. None if it is empty."""
    return labelmap_of(node, segment_id).to_mask(node)


def read_union(node: Segmentation, ids: Sequence[str]) -> sitk.Image | None:
    """Do as ``read_mask`` does, for several segments together."""
    if not ids:
        return None
    _require_labelmaps(node)
    merged, names = slicer.vtkOrientedImageData(), vtk.vtkStringArray()
    for segment_id in ids:
        names.InsertNextValue(segment_id)
    node.GenerateMergedLabelmapForAllSegments(merged, slicer.vtkSegmentation.EXTENT_UNION_OF_SEGMENTS, None, names)
    return Labelmap.from_vtk(merged).to_mask(node)


def volume_ml(node: Segmentation, segment_id: str) -> float:
    """Return the volume of the segment as it is now, in world space."""
    return labelmap_of(node, segment_id).volume_ml(node)


def colour_of(segment: slicer.vtkSegment) -> tuple[int, int, int]:
    red, green, blue = (round(255 * channel) for channel in segment.GetColor())
    return red, green, blue


def fingerprint(node: Segmentation, segment_id: str) -> str:
    """Return a hash of the segment's voxels as they are now."""
    return Labelmap.from_segment(node.GetSegmentation().GetSegment(segment_id)).fingerprint()


def is_edited(node: Segmentation, segment_id: str) -> bool:
    """Tell whether the voxels of a segment differ from those that lungseg computed."""
    return fingerprint(node, segment_id) != tag(node.GetSegmentation().GetSegment(segment_id), FINGERPRINT_TAG)


def algorithm_type(node: Segmentation, segment_id: str) -> AlgorithmType:
    """Return how the segment, as it is now, came about."""
    segment = node.GetSegmentation().GetSegment(segment_id)
    tagged = tag(segment, ALGORITHM_TYPE_TAG).lower()
    if tagged == "automatic" and segment.HasTag(FINGERPRINT_TAG) and is_edited(node, segment_id):
        return "semiautomatic"
    return cast(AlgorithmType, tagged) if tagged in ("automatic", "semiautomatic") else "manual"


def mark_edits(node: Segmentation) -> None:
    """Bring the tags that Slicer's Export to DICOM reads up to date with the user's edits."""
    for segment_id, segment in segments_of(node).items():
        if segment.HasTag(FINGERPRINT_TAG):
            segment.SetTag(ALGORITHM_TYPE_TAG, algorithm_type(node, segment_id).upper())


def write_segments(
    node: Segmentation, segments: Mapping[str, Segment | Organ | None], *, keep_edits: bool = True
) -> list[str]:
    """Add or replace the segment of each key, or remove it for None. Returns a note on each segment that has edits.

    A replaced segment keeps its name, colour and place and, with ``keep_edits``, every voxel that the user has painted
    or erased. Call ``show_in_3d`` afterwards, once the slices are drawn.
    """
    if node.GetSegmentation().GetSourceRepresentationName() != LABELMAP:
        message = _("{name} is made of surfaces or contours. Choose a new segmentation as the output.")
        raise InputError(message.format(name=node.GetName()))
    node.CreateDefaultDisplayNodes()
    notes = [_write(node, key, new, keep_edits) for key, new in segments.items()]
    return [note for note in notes if note]


def add_own_segment(node: Segmentation, new: Segment) -> None:
    """Add a segment that is the user's, and that no result will replace."""
    segment = _new_segment("", new)
    segment.RemoveTag(KEY_TAG)
    _put(node, segment, Labelmap.from_mask(new.mask, node), "", None)


def looks_in(node: Segmentation | None) -> dict[str, Look]:
    """Return the names and colours that the user has given to our segments. A lesion keeps its name itself."""
    looks, shown = {}, segments_of(node)
    for key, segment_id in segment_ids(node).items():
        segment, organ = shown[segment_id], SEGMENTS.get(key)
        usual = [each.colour for each in ([organ] if organ else map(SEGMENTS.__getitem__, _NUMBERED_KINDS))]
        name = segment.GetName() if organ and segment.GetName() != organ.name else ""
        looks[key] = Look(name, None if colour_of(segment) in usual else colour_of(segment))
    return {key: each for key, each in looks.items() if each != Look()}


def give_look(node: Segmentation, segment_id: str, look: Look | None) -> None:
    segment = node.GetSegmentation().GetSegment(segment_id)
    if look and look.name:
        segment.SetName(look.name)
    if look and look.colour:
        segment.SetColor([channel / 255 for channel in look.colour])


def remove_segment(node: Segmentation, segment_id: str) -> None:
    node.RemoveSegment(segment_id)
    segments_changed(node)


def has_surface(node: Segmentation) -> bool:
    return node.GetSegmentation().ContainsRepresentation(SURFACE)


def show_in_3d(node: Segmentation) -> None:
    node.CreateClosedSurfaceRepresentation()


def _require_labelmaps(node: Segmentation) -> None:
    if not node.GetSegmentation().CreateRepresentation(LABELMAP):
        raise InputError(_("{name} cannot be turned into a label map.").format(name=node.GetName()))


def _write(node: Segmentation, key: str, new: Segment | Organ | None, keep_edits: bool) -> str:
    """A correction hands back most organs as they were. Their segments are not read, unless they have been touched."""
    if not isinstance(new, Organ):
        return _write_segment(
            node, key, new, Labelmap.from_mask(new.mask, node) if new else Labelmap.empty(), keep_edits
        )
    if _written.get(new.mask) == (new.algorithm_type, stamp(node, segment_ids(node).get(key))):
        return ""
    described = Segment(new.kind, sitk.Image(), algorithm_type=new.algorithm_type)
    if not (note := _write_segment(node, key, described, Labelmap.from_box(new.mask, new.grid, node), keep_edits)):
        _written[new.mask] = new.algorithm_type, stamp(node, segment_ids(node).get(key))
    return note


def _write_segment(node: Segmentation, key: str, new: Segment | None, computed: Labelmap, keep_edits: bool) -> str:
    fingerprint, old_id = computed.fingerprint(), segment_ids(node).get(key)
    shown, changed, note = computed, None, ""
    if old_id is not None:
        old = node.GetSegmentation().GetSegment(old_id)
        current, written = Labelmap.from_segment(old), tag(old, FINGERPRINT_TAG)
        edited = current.fingerprint() != written
        if keep_edits and (edited or has_stored_edits(node, key)):
            note = _("Your edits to {name} were kept.").format(name=old.GetName())
            if fingerprint == written:
                return note
            if (carried := with_edits(node, key, current, computed)) is None:
                message = _("{name} was left as you edited it. To get the new result, delete it and press Apply.")
                return message.format(name=old.GetName())
            shown, changed = carried
        elif new and not edited and fingerprint == written and np.allclose(computed.to_ras, current.to_ras, atol=1e-3):
            tags.set_algorithm_type(old, new.algorithm_type)
            return ""
    if new is None and not shown.inside.size:
        store_edits(node, key, None, None)
        if old_id is not None:
            remove_segment(node, old_id)
        return ""
    segment = _new_segment(key, cast(Segment, new)) if old_id is None else copied(old)
    segment.SetTag(FINGERPRINT_TAG, fingerprint)
    tags.set_algorithm_type(segment, new.algorithm_type if new and changed is None else "semiautomatic")
    segment_id = _put(node, segment, shown, key, old_id)
    if keep_edits:
        store_edits(node, key, computed, changed)
    if old_id is None and new and not new.style.is_lesion:
        is_filled = new.kind != BODY  # The body would tint all that it holds.
        node.GetDisplayNode().SetSegmentOpacity3D(segment_id, ORGAN_OPACITY_3D * is_filled)
        node.GetDisplayNode().SetSegmentOpacity2DFill(segment_id, ORGAN_FILL_2D * is_filled)
    return note


def _new_segment(key: str, new: Segment) -> slicer.vtkSegment:
    segment = slicer.vtkSegment()
    segment.SetName(new.name)
    segment.SetColor(new.style.rgb)
    segment.SetTerminology(new.style.terminology(new.side))
    segment.SetTag(KEY_TAG, key)
    return segment


def _put(
    node: Segmentation,
    segment: slicer.vtkSegment,
    labelmap: Labelmap,
    wanted_id: str,
    old_id: str | None,
) -> str:
    """Add ``segment`` in the place of ``old_id`` and with its look, or else at the end. Returns its ID."""
    segmentation, display = node.GetSegmentation(), node.GetDisplayNode()
    node.RemoveClosedSurfaceRepresentation()  # or adding a segment would wait for its surface
    look, index = {}, None
    if old_id is not None:
        wanted_id, index = old_id, segmentation.GetSegmentIndex(old_id)
        aspects = ("Visibility", "Opacity3D", "Opacity2DFill", "Opacity2DOutline")
        look = {aspect: getattr(display, f"GetSegment{aspect}")(old_id) for aspect in aspects}
        segmentation.RemoveSegment(old_id)
    segment.SetLabelValue(1)
    segment.AddRepresentation(LABELMAP, labelmap.to_vtk(node))
    before = "" if index is None else next(iter(segmentation.GetSegmentIDs()[index:]), "")
    if not segmentation.AddSegment(segment, "" if segmentation.GetSegment(wanted_id) else wanted_id, before):
        raise RuntimeError(f"Slicer refused the segment {segment.GetName()}")
    segment_id = segmentation.GetSegmentIdBySegment(segment)
    if index is not None and segmentation.GetSegmentIndex(segment_id) != index:
        segmentation.SetSegmentIndex(segment_id, index)  # Desktop Slicer moves a new segment to the end.
    for aspect, value in ({"Visibility": True} | look).items():
        getattr(display, f"SetSegment{aspect}")(segment_id, value)
    segments_changed(node)
    return segment_id


def build_surfaces(node: Segmentation, progress: Progress) -> None:
    """Do as ``show_in_3d`` does, one segment at a time. If the segments change meanwhile, nothing is shown."""
    segmentation, parts, meshes = node.GetSegmentation(), segments_of(node), []
    if has_surface(node) or any(each.GetRepresentation(LABELMAP) is None for each in parts.values()):
        show_in_3d(node)
        return
    before = [stamp(node, each) for each in parts]
    for done, segment in enumerate(parts.values()):
        progress(done / len(parts), _("Building the 3D surfaces"))
        if not present(node) or [stamp(node, each) for each in segments_of(node)] != before:
            return
        alone, copy = slicer.vtkSegmentation(), copied(segment, LABELMAP)
        alone.CopyConversionParameters(segmentation)
        alone.AddSegment(copy, "alone")
        alone.CreateRepresentation(SURFACE)
        meshes.append(copy.GetRepresentation(SURFACE))
    with slicer.util.NodeModify(node):
        for segment, mesh in zip(parts.values(), meshes, strict=True):
            segment.AddRepresentation(SURFACE, mesh)
    segmentation.InvokeEvent(segmentation.ContainedRepresentationNamesModified)
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera.ResetClippingRange()  # It was placed while there was nothing to see.
