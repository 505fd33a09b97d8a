"""Masks in world space as the labelmaps of a segmentation node, and back.

The node also stores, for each key, the voxels that were computed and those that the user has changed. A changed voxel
keeps the user's value through all later results, until the segment is deleted.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from vtk.util import numpy_support

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.mrml import images
from lungseg.mrml.images import grid_to_ras, ijk_to_ras, linear_to_world, shift
from lungseg.mrml.scene import Segmentation, Volume
from lungseg.mrml.tags import source_volume

LABELMAP = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()
REFERENCE_GEOMETRY = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
TOLERANCE_VOXELS = 1e-3
NEAR_VOXELS = 0.2  # release 0.1.0 resampled DICOM with rounded positions onto a grid that is this close to its own
SCALARS_NAME = "ImageScalars"  # Export to DICOM takes a segment for empty if its array has another name
ENCODING_VERSION = 1
SAME_SIZE = 0.99  # A reference geometry with this share of the volume's size covers it.
COMPUTED, CHANGED = "LungSeg.Computed.{key}", "LungSeg.Changed.{key}"


class Labelmap:
    """The voxels of one segment, cropped to their box, in the coordinates of the segmentation node."""

    def __init__(self, inside: np.ndarray, to_ras: np.ndarray) -> None:
        box = _box_of(inside)
        self.inside = np.ascontiguousarray(inside[box])
        self.to_ras = to_ras @ shift([axis.start for axis in box[::-1]])

    @classmethod
    def empty(cls) -> "Labelmap":
        return cls(np.zeros((0, 0, 0), bool), np.eye(4))

    @classmethod
    def from_vtk(cls, data: slicer.vtkOrientedImageData, label: int | None = None) -> "Labelmap":
        empty = data.IsEmpty() or data.GetPointData().GetScalars() is None
        voxels = np.zeros((0, 0, 0)) if empty else images.voxels_of(data)
        return cls(voxels != 0 if label is None else voxels == label, matrix_of(data) @ shift(data.GetExtent()[::2]))

    @classmethod
    def from_segment(cls, segment: slicer.vtkSegment) -> "Labelmap":
        data = segment.GetRepresentation(LABELMAP)
        return cls.empty() if data is None else cls.from_vtk(data, segment.GetLabelValue())

    @classmethod
    def from_mask(cls, mask: sitk.Image, node: Segmentation) -> "Labelmap":
        return cls(sitk.GetArrayViewFromImage(mask) != 0, ijk_to_ras(mask))._moved(node, into_world=False)

    @classmethod
    def from_box(cls, mask: BoxMask, grid: Grid, node: Segmentation) -> "Labelmap":
        return cls(mask.voxels, grid_to_ras(grid.cropped(mask.box)))._moved(node, into_world=False)

    def to_mask(self, node: Segmentation) -> sitk.Image | None:
        """Return the 0/1 image in world space, or None if it would be empty."""
        in_world = self._moved(node, into_world=True)
        return images.placed_image(in_world.inside.view(np.uint8), in_world.to_ras) if in_world.inside.size else None

    def volume_ml(self, node: Segmentation) -> float:
        """Return the volume in world space."""
        in_world = self._moved(node, into_world=True)
        return float(np.count_nonzero(in_world.inside) * abs(np.linalg.det(in_world.to_ras)) / 1000)

    def to_vtk(self, node: Segmentation | None = None) -> slicer.vtkOrientedImageData:
        """Return a part of the node's reference grid if it lies on that, so that editing resamples nothing."""
        start, to_ras = np.zeros(3, int), self.to_ras
        if (reference := _reference_grid(node)) is not None:
            offset = _offset(matrix_of(reference), self.to_ras) if self.inside.size else start
            if offset is not None:
                start, to_ras = offset, matrix_of(reference)
        data = slicer.vtkOrientedImageData()
        data.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(to_ras))
        data.SetExtent(np.column_stack([start, start + self.inside.shape[::-1] - 1]).ravel().tolist())
        data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(self.inside.view(np.uint8).ravel(), deep=True))
        data.GetPointData().GetScalars().SetName(SCALARS_NAME)
        return data

    def encoded(self, node: Segmentation) -> str:
        """Return compact text. It holds the place in the reference grid too, which moves if a transform is hardened."""
        reference, bits = _reference_grid(node), zlib.compress(np.packbits(self.inside).tobytes(), 1)
        fields = {"version": ENCODING_VERSION, "shape": self.inside.shape, "toRas": self.to_ras.tolist()}
        if reference is not None:
            in_reference = np.linalg.inv(matrix_of(reference)) @ self.to_ras
            fields |= {"extent": reference.GetExtent(), "toReference": in_reference.tolist()}
        return json.dumps(fields | {"bits": base64.b64encode(bits).decode()})

    @classmethod
    def decoded(cls, text: str | None, node: Segmentation) -> "Labelmap | None":
        """Undo ``encoded``, or return None if there is no text that this release can read."""
        try:
            fields = json.loads(text or "")
            if fields["version"] > ENCODING_VERSION:
                return None
            bits = np.frombuffer(zlib.decompress(base64.b64decode(fields["bits"])), np.uint8)
            inside = np.unpackbits(bits)[: np.prod(fields["shape"])].view(bool).reshape(fields["shape"])
        except (ValueError, KeyError, TypeError, zlib.error):
            return None
        reference = _reference_grid(node)
        if reference is not None and list(reference.GetExtent()) == fields.get("extent"):
            return cls(inside, matrix_of(reference) @ fields["toReference"])
        return cls(inside, np.array(fields["toRas"]))

    def fingerprint(self) -> str:
        """Changes with any voxel, and not with moving, saving or sharing a layer. The first field is its version."""
        digest = hashlib.sha256(repr(self.inside.shape).encode() + np.packbits(self.inside).tobytes())
        return "1-" + digest.hexdigest()[:32]

    def _moved(self, node: Segmentation, *, into_world: bool) -> "Labelmap":
        if not self.inside.size or node.GetParentTransformNode() is None:
            return self
        transform = (images.to_world if into_world else images.from_world)(node)
        if (matrix := linear_to_world(node, source_volume(node))) is not None:
            transform = images.linear_transform(matrix if into_world else np.linalg.inv(matrix))
        data = self.to_vtk()
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(data, transform)
        return Labelmap.from_vtk(data)


def on_one_grid(labelmaps: Sequence[Labelmap]) -> tuple[list[np.ndarray], np.ndarray] | None:
    """Return the voxels of each in the box around them all with its ``to_ras``, or None if their grids differ."""
    filled = [each for each in labelmaps if each.inside.size]
    to_ras = filled[0].to_ras if filled else np.eye(4)
    starts = {e: at[::-1] for e in filled if (at := _offset(to_ras, e.to_ras, NEAR_VOXELS)) is not None}
    if len(starts) < len(filled):
        return None
    low = np.min([np.zeros(3, int), *starts.values()], axis=0)
    high = np.max([np.zeros(3, int), *(start + each.inside.shape for each, start in starts.items())], axis=0)
    arrays = {each: np.zeros(high - low, bool) for each in labelmaps}
    for each, start in starts.items():
        arrays[each][*map(slice, start - low, start - low + each.inside.shape)] = each.inside
    return list(arrays.values()), to_ras @ shift(low[::-1])


def store_edits(node: Segmentation, key: str, computed: Labelmap | None, changed: Labelmap | None) -> None:
    for name, labelmap in ((COMPUTED, computed), (CHANGED, changed)):
        node.SetAttribute(name.format(key=key), labelmap and labelmap.encoded(node))


def has_stored_edits(node: Segmentation, key: str) -> bool:
    """Tell whether earlier edits are in force, as they are even while the computed result agrees with them."""
    return bool(node.GetAttribute(CHANGED.format(key=key)))


def with_edits(node: Segmentation, key: str, current: Labelmap, new: Labelmap) -> tuple[Labelmap, Labelmap] | None:
    """Return ``new`` with the edits that led to ``current``, and the changed voxels. None if those cannot be told."""
    computed, changed = (Labelmap.decoded(node.GetAttribute(e.format(key=key)), node) for e in (COMPUTED, CHANGED))
    if not (aligned := computed and on_one_grid([current, new, computed, changed or Labelmap.empty()])):
        return None
    (now, wanted, before, touched), to_ras = aligned
    touched |= now != before
    return Labelmap(np.where(touched, now, wanted), to_ras), Labelmap(touched, to_ras)


def cover_volume(node: Segmentation, volume: Volume, *, keep_own_grid: bool) -> None:
    """Make the whole volume the node's reference geometry, outside which Segment Editor cannot paint.

    With ``keep_own_grid``, a geometry that is about as large as the volume stays, since the user may have refined it.
    """
    grid_to_world, size = images.world_grid(volume)
    matrix = linear_to_world(node, volume)
    to_ras = images.ijk_to_local(volume) if matrix is None else np.linalg.inv(matrix) @ grid_to_world
    size = list(volume.GetImageData().GetDimensions()) if matrix is None else size
    if keep_own_grid and (own := _reference_grid(node)) is not None:
        own_size_mm3 = abs(np.linalg.det(matrix_of(own))) * np.prod(own.GetDimensions())
        if own_size_mm3 > SAME_SIZE * abs(np.linalg.det(to_ras)) * np.prod(size):
            return
    grid = slicer.vtkOrientedImageData()
    grid.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(to_ras))
    grid.SetDimensions(size)
    geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(grid)
    node.GetSegmentation().SetConversionParameter(REFERENCE_GEOMETRY, geometry)


def _reference_grid(node: Segmentation | None) -> slicer.vtkOrientedImageData | None:
    grid = slicer.vtkOrientedImageData()
    geometry = node.GetSegmentation().GetConversionParameter(REFERENCE_GEOMETRY) if node else ""
    is_read = geometry and slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, grid, False)
    return grid if is_read else None


def _offset(whole_to_ras: np.ndarray, part_to_ras: np.ndarray, slack_voxels: float = 0.0) -> np.ndarray | None:
    """Return the (i, j, k) at which a part starts in a grid, or None if its voxels are not the grid's."""
    relative = np.linalg.inv(whole_to_ras) @ part_to_ras
    start = np.rint(relative[:3, 3])
    is_aligned = np.allclose(relative[:3, :3], np.eye(3), rtol=0, atol=TOLERANCE_VOXELS)
    is_near = np.abs(relative[:3, 3] - start).max() <= TOLERANCE_VOXELS + slack_voxels
    return start.astype(int) if is_aligned and is_near else None


def _box_of(inside: np.ndarray) -> tuple[slice, ...]:
    """Return the box from two projections, which is quicker than looking along each axis."""
    plane, slices = np.asarray(inside.any(axis=0)), np.asarray(inside.any(axis=(1, 2)))
    if not plane.any():
        return (slice(0, 0),) * 3
    return *bounding_box(slices), *bounding_box(plane)


def matrix_of(data: slicer.vtkOrientedImageData) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    data.GetImageToWorldMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)
