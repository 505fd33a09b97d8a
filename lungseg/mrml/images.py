"""Volume nodes as SimpleITK images in world space, and back."""

import functools

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from lungseg.errors import InputError
from lungseg.imaging.dicom_image import TOLERANCE_VOXELS
from lungseg.imaging.grid import Grid
from lungseg.mrml.scene import Volume, add_node

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # and back
MAX_SHEAR = 1e-3  # cosine between two axes that still count as perpendicular
WARP_STEP_MM = 6.0  # a warp is inverted at this distance within each slice and interpolated in between
PROBES_PER_SLICE_SIDE = 7  # These find the box around a warped volume.
MAX_BEND_VOXELS = 0.05  # A slice that is bent by less is moved as a whole.
WARP_PROBES_PER_SLICE_SIDE = 17  # These find out whether a warp moves any voxel.
# Saving a scene changes the last bits of a spacing. That is enough to change a few voxels of the lungs.
GEOMETRY_DIGITS = 10


def image_from_volume(volume: Volume) -> sitk.Image:
    """Return a copy of the volume as it lies in the world, under its parent transforms.

    The voxels are the volume's own, unless it is warped or sheared: then they are resampled onto a square grid. A
    warp far below a voxel does not count.
    """
    data = volume.GetImageData()
    if data is None or data.GetNumberOfPoints() == 0:
        raise InputError(_("{name} holds no image. Choose another volume.").format(name=volume.GetName()))
    ijk_to_world = square_ijk_to_world(volume)
    if ijk_to_world is None:
        return placed_image(*_resampled(volume))
    return placed_image(voxels_of(data), ijk_to_world @ shift(data.GetExtent()[::2]))


def state_of(volume: Volume) -> object:
    """Return a value that stays equal for as long as ``image_from_volume`` would give the same image."""
    data, parent = volume.GetImageData(), volume.GetParentTransformNode()
    return data and data.GetMTime(), own_matrix(volume), parent and (parent.GetID(), parent.GetTransformToWorldMTime())


def world_grid(volume: Volume) -> tuple[np.ndarray, list[int]]:
    """Return the ``ijk_to_ras`` and the size of what ``image_from_volume`` gives, without its voxels."""
    data, ijk_to_world = volume.GetImageData(), square_ijk_to_world(volume)
    if ijk_to_world is None:
        return _covering_grid(data, _warped_ijk_to_world(volume))
    return ijk_to_world @ shift(data.GetExtent()[::2]), list(data.GetDimensions())


def volume_from_image(image: sitk.Image, name: str, kind: str = "vtkMRMLScalarVolumeNode") -> Volume:
    """Add a scalar 3D image to the scene."""
    return fill_volume(add_node(kind, name), image)


def fill_volume(volume: Volume, image: sitk.Image) -> Volume:
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(ijk_to_ras(image)))
    slicer.util.updateVolumeFromArray(volume, sitk.GetArrayViewFromImage(image))
    return volume


def ijk_to_ras(image: sitk.Image) -> np.ndarray:
    """Return the 4x4 matrix from the voxel indices of a 3D image to RAS millimetres."""
    matrix = shift(image.GetOrigin())
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return RAS_TO_LPS @ matrix


def grid_to_ras(grid: Grid) -> np.ndarray:
    """Return the same matrix for a grid."""
    return ijk_to_ras(grid.place(sitk.Image(1, 1, 1, sitk.sitkUInt8)))


def ijk_to_local(volume: Volume) -> np.ndarray:
    """Return the same matrix for a volume node, without its parent transforms."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def own_matrix(volume: Volume) -> tuple[float, ...]:
    """Return ``ijk_to_local`` as it is stored. It changes when a transform is hardened."""
    return tuple(ijk_to_local(volume).ravel().tolist())


def linear_transform(matrix: np.ndarray) -> vtk.vtkTransform:
    transform = vtk.vtkTransform()
    transform.SetMatrix(matrix.ravel().tolist())
    return transform


def placed_image(voxels: np.ndarray, to_ras: np.ndarray) -> sitk.Image:
    """Return the image whose ``ijk_to_ras`` is ``to_ras``."""
    to_lps = RAS_TO_LPS @ to_ras
    spacing = np.linalg.norm(to_lps[:3, :3], axis=0)
    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetOrigin(to_lps[:3, 3].round(GEOMETRY_DIGITS).tolist())
    image.SetSpacing(spacing.round(GEOMETRY_DIGITS).tolist())
    image.SetDirection((to_lps[:3, :3] / spacing).ravel().tolist())
    return image


def voxels_of(data: vtk.vtkImageData) -> np.ndarray:
    """Return a view of the voxels, indexed (k, j, i), and then by component if there are several."""
    values = numpy_support.vtk_to_numpy(data.GetPointData().GetScalars())
    return values.reshape(*data.GetDimensions()[::-1], *values.shape[1:])


def shift(offset: np.typing.ArrayLike) -> np.ndarray:
    """Return the 4x4 matrix of a translation."""
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    return matrix


def times(matrix: np.ndarray, points: np.typing.ArrayLike) -> np.ndarray:
    """Apply a 4x4 matrix to a point, or to one in each row."""
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def to_world(node: slicer.vtkMRMLTransformableNode) -> vtk.vtkGeneralTransform:
    """Return the transform from the node's own coordinates to the world."""
    return _between(node.GetParentTransformNode(), None)


def from_world(node: slicer.vtkMRMLTransformableNode) -> vtk.vtkGeneralTransform:
    return _between(None, node.GetParentTransformNode())


def linear_to_world(node: slicer.vtkMRMLTransformableNode, volume: Volume | None) -> np.ndarray | None:
    """Return ``to_world`` as a 4x4 matrix, or None if it warps.

    Slicer puts a DICOM series under a warp as soon as its slice positions are rounded. Warps that move no voxel of
    ``volume`` by more than the library's own reader tolerates are left out.
    """
    linear = vtk.vtkTransform()
    if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(to_world(node), linear):
        return slicer.util.arrayFromVTKMatrix(linear.GetMatrix())
    if volume is None or volume.GetImageData() is None:
        return None
    parent, grid = node.GetParentTransformNode(), (own_matrix(volume), volume.GetImageData().GetExtent())
    return _without_warps(parent.GetID(), parent.GetTransformToWorldMTime(), parent.GetMTime(), *grid)


@functools.lru_cache(maxsize=8)
def _without_warps(
    transform_id: str, _chain_time: int, _node_time: int, ijk_to_node: tuple[float, ...], extent: tuple[int, ...]
) -> np.ndarray | None:
    first = link = slicer.mrmlScene.GetNodeByID(transform_id)
    matrix, voxel_to_node = np.eye(4), np.reshape(ijk_to_node, (4, 4))
    while link is not None:
        if link.IsLinear():
            matrix = slicer.util.arrayFromTransformMatrix(link) @ matrix
        link = link.GetParentTransformNode()
    probes = _probes(extent, WARP_PROBES_PER_SLICE_SIDE)
    world = _transformed(_between(first, None), times(voxel_to_node, probes))
    moved_voxels = times(np.linalg.pinv(matrix @ voxel_to_node), world) - probes
    return matrix if np.abs(moved_voxels).max() <= TOLERANCE_VOXELS else None


def _probes(extent: tuple[int, ...], per_slice_side: int) -> np.ndarray:
    """Voxel indices on a coarse grid in every slice, one to a row."""
    counts = (per_slice_side, per_slice_side, max(extent[5] - extent[4] + 1, 2))
    ends = zip(extent[::2], extent[1::2], counts, strict=True)
    lines = [np.linspace(low, max(high, low + 1e-3), count) for low, high, count in ends]
    return np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 3)


def _transformed(transform: vtk.vtkAbstractTransform, points: np.ndarray) -> np.ndarray:
    before, after = vtk.vtkPoints(), vtk.vtkPoints()
    before.SetData(numpy_support.numpy_to_vtk(points, deep=True))
    after.SetDataTypeToDouble()
    transform.TransformPoints(before, after)
    return numpy_support.vtk_to_numpy(after.GetData()).copy()


def _between(*source_and_target: slicer.vtkMRMLTransformNode | None) -> vtk.vtkGeneralTransform:
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*source_and_target, transform)
    return transform


def square_ijk_to_world(volume: Volume) -> np.ndarray | None:
    """Return the matrix that places the volume's own voxels, or None if it is warped or sheared."""
    linear = linear_to_world(volume, volume)
    if linear is None:
        return None
    matrix = linear @ ijk_to_local(volume)
    if abs(np.linalg.det(matrix)) < 1e-12:
        raise InputError(_("The transform of {name} flattens it. Fix the transform.").format(name=volume.GetName()))
    axes = matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0)
    return matrix if np.allclose(axes.T @ axes, np.eye(3), atol=MAX_SHEAR) else None


def _warped_ijk_to_world(volume: Volume) -> vtk.vtkGeneralTransform:
    ijk_to_world = to_world(volume)
    ijk_to_world.PreMultiply()
    ijk_to_world.Concatenate(slicer.util.vtkMatrixFromArray(ijk_to_local(volume)))
    return ijk_to_world


def _resampled(volume: Volume) -> tuple[np.ndarray, np.ndarray]:
    data, ijk_to_world = volume.GetImageData(), _warped_ijk_to_world(volume)
    grid_to_world, size = _covering_grid(data, ijk_to_world)
    grid_to_ijk = vtk.vtkGeneralTransform()
    grid_to_ijk.Concatenate(ijk_to_world.GetInverse())
    grid_to_ijk.Concatenate(slicer.util.vtkMatrixFromArray(grid_to_world))

    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(data)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetInterpolationModeToLinear()
    reslice.SetBackgroundLevel(data.GetScalarRange()[0])
    table = _tabulated(grid_to_ijk, size, np.linalg.norm(grid_to_world[:3, :3], axis=0))
    warp = vtk.vtkGridTransform()
    warp.SetDisplacementGridData(table)
    voxels = np.empty((*size[::-1], *voxels_of(data).shape[3:]), voxels_of(data).dtype)
    for k, layer in enumerate(voxels):
        reslice.SetResliceTransform(_linear_in_slice(table, k) or warp)
        reslice.SetOutputExtent(0, size[0] - 1, 0, size[1] - 1, k, k)
        reslice.Update()
        layer[...] = voxels_of(reslice.GetOutput())[0]
    return voxels, grid_to_world


def _linear_in_slice(table: vtk.vtkImageData, k: int) -> vtk.vtkTransform | None:
    """Irregular DICOM moves whole slices, and VTK resamples a linear transform several times faster than a warp."""
    shifts = voxels_of(table)[k]
    j, i = np.indices(shifts.shape[:2]).reshape(2, -1)
    places = np.column_stack([i * table.GetSpacing()[0], j * table.GetSpacing()[1], np.ones(len(i))])
    fit = np.linalg.lstsq(places, shifts.reshape(-1, 3))[0]
    if np.abs(places @ fit - shifts.reshape(-1, 3)).max() > MAX_BEND_VOXELS:
        return None
    matrix = np.eye(4)
    matrix[:3, [0, 1, 3]] += fit.T.round(6)
    return linear_transform(matrix)


def _covering_grid(data: vtk.vtkImageData, ijk_to_world: vtk.vtkAbstractTransform) -> tuple[np.ndarray, list[int]]:
    """Return the square grid that is closest to the transformed voxels, keeps their slice plane and covers them all."""
    probes = _probes(data.GetExtent(), PROBES_PER_SLICE_SIDE)
    world = _transformed(ijk_to_world, probes)
    affine = np.linalg.lstsq(probes - probes.mean(axis=0), world - world.mean(axis=0))[0].T
    directions, triangle = np.linalg.qr(affine)
    axes = directions * np.diag(triangle)
    indices = world @ np.linalg.inv(axes).T
    grid_to_world = shift(axes @ indices.min(axis=0))
    grid_to_world[:3, :3] = axes
    return grid_to_world, (np.rint(np.ptp(indices, axis=0)).astype(int) + 1).tolist()


def _tabulated(transform: vtk.vtkAbstractTransform, size: list[int], spacing_mm: np.ndarray) -> vtk.vtkImageData:
    """Return ``transform`` as shifts in each slice, since inverting a warp at every voxel takes minutes."""
    steps = [max(1, int(WARP_STEP_MM / spacing)) for spacing in spacing_mm[:2]] + [1]
    table = vtk.vtkTransformToGrid()
    table.SetInput(transform)
    table.SetGridSpacing(steps)
    table.SetGridExtent([end for count, step in zip(size, steps, strict=True) for end in (0, -(-(count - 1) // step))])
    table.Update()
    return table.GetOutput()
