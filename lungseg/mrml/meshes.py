"""Model nodes: coloured meshes, and the shapes that the views show for a moment, such as a candidate's outline."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from vtk.util import numpy_support

from lungseg.ct.result import LungResult
from lungseg.imaging.resample import blur
from lungseg.mrml.images import RAS_TO_LPS, from_world, grid_to_ras, ijk_to_ras, linear_transform, shift
from lungseg.mrml.points import RED, swap_ras_lps
from lungseg.mrml.scene import add_node, link, present, remove_nodes, unsaved
from lungseg.mrml.tags import SOURCE_ROLE

RING_MARGIN_MM, FACETS = 7.0, 32
LUNGS_PADDING = 2
PALE = (0.9, 0.9, 0.85)


class Pointer:
    """A model that is made when first shown, and never saved. With an ``opacity`` of None only the slices show it."""

    def __init__(self, name: str, rgb: Sequence[float], opacity: float | None, isInSlices: bool = True) -> None:
        self._style = name, rgb, opacity, isInSlices
        self._model: slicer.vtkMRMLModelNode | None = None

    @property
    def model(self) -> slicer.vtkMRMLModelNode | None:
        return present(self._model)

    @property
    def isShown(self) -> bool:
        return bool(self.model and self.model.GetDisplayVisibility())

    def show(self, volume: slicer.vtkMRMLVolumeNode, worldMesh: vtk.vtkPolyData) -> None:
        model = self._model = self.model or self._newModel()
        link(model, SOURCE_ROLE, volume)
        model.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        model.SetAndObservePolyData(_transformed(worldMesh, from_world(volume)))
        model.SetDisplayVisibility(True)

    def hide(self) -> None:
        if model := self.model:
            model.SetDisplayVisibility(False)

    def remove(self) -> None:
        remove_nodes([self._model])

    def _newModel(self) -> slicer.vtkMRMLModelNode:
        name, rgb, opacity, isInSlices = self._style
        model = add_node("vtkMRMLModelNode", name, is_listed=False)
        display = model.GetDisplayNode()
        display.SetColor(*rgb)
        display.SetOpacity(opacity or 1.0)
        display.SetVisibility3D(opacity is not None)
        display.SetVisibility2D(isInSlices)
        display.SetSliceIntersectionThickness(2)
        return unsaved(model)


def ring_mesh(point_lps: Sequence[float], diameter_mm: float) -> vtk.vtkPolyData:
    """Return a sphere around a lesion, so that every slice through it shows a ring."""
    sphere = vtk.vtkSphereSource()
    sphere.SetCenter(swap_ras_lps(point_lps))
    sphere.SetRadius(diameter_mm / 2 + RING_MARGIN_MM)
    sphere.SetThetaResolution(FACETS)
    sphere.SetPhiResolution(FACETS)
    sphere.Update()
    return sphere.GetOutput()


def outline_mesh(mask: sitk.Image) -> vtk.vtkPolyData:
    return _surface(np.pad(sitk.GetArrayViewFromImage(mask), 1), ijk_to_ras(mask) @ shift(-1))


def lungs_mesh(lungs: LungResult, step_mm: float) -> vtk.vtkPolyData:
    """Return the smoothed surface of both lungs, from voxels that lie about ``step_mm`` apart."""
    both, steps = vtk.vtkAppendPolyData(), np.maximum(1, np.rint(step_mm / lungs.grid.spacing_mm)).astype(int)
    for lung in lungs.lung_masks:
        coarse = np.pad(lung.voxels[:: steps[0], :: steps[1], :: steps[2]], LUNGS_PADDING)
        to_ras = grid_to_ras(lungs.grid.cropped(lung.box)) @ np.diag([*steps[::-1], 1]) @ shift(-LUNGS_PADDING)
        both.AddInputData(_surface(blur(coarse, 0.8), to_ras))
    both.Update()
    return both.GetOutput()


def _surface(values: np.ndarray, to_ras: np.ndarray) -> vtk.vtkPolyData:
    """Return the surface at 0.5, in world coordinates."""
    data = vtk.vtkImageData()
    data.SetDimensions(values.shape[::-1])
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(values.astype(np.float32).ravel(), deep=True))
    contour = vtk.vtkFlyingEdges3D()
    contour.SetInputData(data)
    contour.SetValue(0, 0.5)
    contour.ComputeScalarsOff()
    contour.Update()
    return _transformed(contour.GetOutput(), linear_transform(to_ras))


def _transformed(mesh: vtk.vtkPolyData, transform: vtk.vtkAbstractTransform) -> vtk.vtkPolyData:
    mover = vtk.vtkTransformPolyDataFilter()
    mover.SetInputData(mesh)
    mover.SetTransform(transform)
    mover.Update()
    return mover.GetOutput()


def write_mesh(node: slicer.vtkMRMLModelNode, vertices_lps: np.ndarray, faces: np.ndarray) -> None:
    """Give ``node`` the mesh that lies at these world positions."""
    points, cells, mesh = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
    points.SetData(numpy_support.numpy_to_vtk(vertices_lps @ RAS_TO_LPS[:3, :3], deep=True))
    cells.SetData(3, numpy_support.numpy_to_vtkIdTypeArray(faces.astype(np.int64).ravel(), deep=True))
    mesh.SetPoints(points)
    mesh.SetPolys(cells)
    normals = vtk.vtkPolyDataNormals()
    normals.SetInputData(_transformed(mesh, from_world(node)))
    normals.SplittingOff()
    normals.Update()
    node.SetAndObservePolyData(normals.GetOutput())


def colour_by(node: slicer.vtkMRMLModelNode, name: str, values: np.ndarray, red_from: float) -> None:
    """Colour the mesh by ``values``, from almost white at 0 to red."""
    array = numpy_support.numpy_to_vtk(values.astype(np.float32), deep=True)
    array.SetName(name)
    node.AddPointScalars(array)
    display = node.GetDisplayNode()
    scale = display.GetColorNode()
    if scale is None or scale.GetSingletonTag() or not scale.IsA("vtkMRMLProceduralColorNode"):
        scale = add_node("vtkMRMLProceduralColorNode", name)
    function = vtk.vtkColorTransferFunction()
    function.AddRGBPoint(0.0, *PALE)
    function.AddRGBPoint(red_from, *RED)
    scale.SetAndObserveColorTransferFunction(function)
    with slicer.util.NodeModify(display):
        display.SetActiveScalar(name, vtk.vtkAssignAttribute.POINT_DATA)
        display.SetAndObserveColorNodeID(scale.GetID())
        display.SetScalarRangeFlag(display.UseColorNodeScalarRange)
        display.SetScalarVisibility(True)
