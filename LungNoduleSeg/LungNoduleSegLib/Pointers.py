"""What the views show during the review of candidates. These are pointers and not results, so none is saved."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from lungseg.ct.result import LUNG_KEYS, LungResult
from lungseg.imaging.resample import blur
from lungseg.mrml.images import from_world, ijk_to_ras
from lungseg.mrml.points import swap_ras_lps
from lungseg.mrml.scene import add_node

RING_RGB, OUTLINE_RGB, LUNGS_RGB = (1.0, 0.45, 0.1), (1.0, 0.9, 0.2), (0.75, 0.8, 0.9)
RING_MARGIN_MM, FACETS = 7.0, 32
LUNGS_STEP_MM = 4.0


class Pointer:
    """A model that is made when it is first shown."""

    def __init__(self, name: str, rgb: Sequence[float], opacity: float, isInSlices: bool = True) -> None:
        self._style = name, rgb, opacity, isInSlices
        self._model: slicer.vtkMRMLModelNode | None = None

    @property
    def model(self) -> slicer.vtkMRMLModelNode | None:
        return self._model if self._model is not None and slicer.mrmlScene.IsNodePresent(self._model) else None

    @property
    def isShown(self) -> bool:
        return bool(self.model and self.model.GetDisplayVisibility())

    def show(self, volume: slicer.vtkMRMLVolumeNode, worldMesh: vtk.vtkPolyData) -> None:
        model = self._model = self.model or self._newModel()
        model.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        model.SetAndObservePolyData(_transformed(worldMesh, from_world(volume)))
        model.SetDisplayVisibility(True)

    def hide(self) -> None:
        if model := self.model:
            model.SetDisplayVisibility(False)

    def remove(self) -> None:
        if model := self.model:
            slicer.mrmlScene.RemoveNode(model)

    def _newModel(self) -> slicer.vtkMRMLModelNode:
        name, rgb, opacity, isInSlices = self._style
        model = add_node("vtkMRMLModelNode", name)
        display = model.GetDisplayNode()
        display.SetColor(*rgb)
        display.SetOpacity(opacity)
        display.SetVisibility2D(isInSlices)
        display.SetSliceIntersectionThickness(2)
        for node in (model, display):
            node.SetSaveWithScene(False)
        return model


def newPointers() -> tuple[Pointer, Pointer, Pointer]:
    """Return those for the ring, the candidate's outline and the lungs."""
    return (
        Pointer(_("Current candidate"), RING_RGB, 0.25),
        Pointer(_("Outline of the candidate"), OUTLINE_RGB, 1.0),
        Pointer(_("Lungs around the candidate"), LUNGS_RGB, 0.2, isInSlices=False),
    )


def ringMesh(pointLps: Sequence[float], diameterMm: float) -> vtk.vtkPolyData:
    """It is a sphere, so that every slice through it shows a ring."""
    sphere = vtk.vtkSphereSource()
    sphere.SetCenter(swap_ras_lps(pointLps))
    sphere.SetRadius(diameterMm / 2 + RING_MARGIN_MM)
    sphere.SetThetaResolution(FACETS)
    sphere.SetPhiResolution(FACETS)
    sphere.Update()
    return sphere.GetOutput()


def outlineMesh(mask: sitk.Image) -> vtk.vtkPolyData:
    return _surface(np.pad(sitk.GetArrayViewFromImage(mask), 1), ijk_to_ras(mask), 1, np.ones(3))


def lungsMesh(lungs: LungResult) -> vtk.vtkPolyData:
    both, steps = vtk.vtkAppendPolyData(), np.maximum(1, np.rint(LUNGS_STEP_MM / lungs.grid.spacing_mm)).astype(int)
    for lung in filter(None, map(lungs.masks.get, LUNG_KEYS.values())):
        coarse = np.pad(lung.voxels[:: steps[0], :: steps[1], :: steps[2]], 2)
        corner = lungs.grid.cropped(tuple(slice(side.start, side.start + 1) for side in lung.box))
        both.AddInputData(
            _surface(blur(coarse, 0.8), ijk_to_ras(corner.to_image(np.zeros((1, 1, 1), np.uint8))), 2, steps)
        )
    both.Update()
    return both.GetOutput()


def _surface(values: np.ndarray, toRas: np.ndarray, padding: int, steps: np.ndarray) -> vtk.vtkPolyData:
    """Return the surface at 0.5 of padded values that lie ``steps`` voxels apart, in world coordinates."""
    data = vtk.vtkImageData()
    data.SetDimensions(values.shape[::-1])
    data.SetSpacing(steps[::-1].tolist())
    data.SetOrigin((-padding * steps[::-1]).tolist())
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(values.astype(np.float32).ravel(), deep=True))
    contour, transform = vtk.vtkFlyingEdges3D(), vtk.vtkTransform()
    contour.SetInputData(data)
    contour.SetValue(0, 0.5)
    contour.ComputeScalarsOff()
    contour.Update()
    transform.SetMatrix(toRas.ravel().tolist())
    return _transformed(contour.GetOutput(), transform)


def _transformed(mesh: vtk.vtkPolyData, transform: vtk.vtkAbstractTransform) -> vtk.vtkPolyData:
    mover = vtk.vtkTransformPolyDataFilter()
    mover.SetInputData(mesh)
    mover.SetTransform(transform)
    mover.Update()
    return mover.GetOutput()
