"""Bringing a result before the user's eyes."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from scipy import ndimage

from lungseg.imaging.grid import Point, as_point
from lungseg.mrml import segments
from lungseg.mrml.images import ijk_to_local, times, to_world, voxels_of
from lungseg.mrml.own_scan import LENT, all_layers, layers_of, own_slice_views, slice_views
from lungseg.mrml.points import ijk_of, swap_ras_lps
from lungseg.mrml.scene import Segmentation, Volume, link

LUNG_WINDOW, SOFT_TISSUE_WINDOW = (1500, -500), (400, 40)  # width and level in HU
WINDOW_WAS_SET = "LungSeg.WindowWasSet"
FILL_WAS_HIDDEN = "LungSeg.FillWasHidden"
FILM_VIEW = "LungSeg.FilmView"  # the role under which the layout refers to the view that was maximised for a film
SEARCH_VOXELS = 48  # along the longest side of a mask
MARGIN_3D = 1.25
SLAB_MM = 8.0  # A vessel shows as a branch in such a slab, and a nodule still as a dot.
USUAL_OVERSAMPLING = 2.0  # This is Slicer's default.
STEP_MM = 0.25
SAME_HU = 30  # Tissue within the noise of the densest voxel counts as densest.
OUR_SLAB = "LungSeg.Slab"  # marks a slice view whose slab the panel has turned on


def show_ct(volume: Volume) -> None:
    """Put a CT behind the slice views, in a lung window unless the user has chosen a window."""
    set_lung_window(volume)
    restore_layout()
    show_volume(volume)


def set_lung_window(volume: Volume) -> None:
    volume.CreateDefaultDisplayNodes()
    display = volume.GetDisplayNode()
    if display.GetAutoWindowLevel() or (_has_scanners_window(display) and not display.GetAttribute(WINDOW_WAS_SET)):
        set_window(volume, LUNG_WINDOW)


def set_window(volume: Volume, width_and_level_hu: tuple[int, int]) -> None:
    volume.CreateDefaultDisplayNodes()
    display = volume.GetDisplayNode()
    display.SetAttribute(WINDOW_WAS_SET, "1")
    display.SetAutoWindowLevel(False)
    display.SetWindowLevel(*width_and_level_hu)


def has_window(volume: Volume, width_and_level_hu: tuple[int, int]) -> bool:
    display = volume.GetDisplayNode()
    return display is not None and (display.GetWindow(), display.GetLevel()) == width_and_level_hu


def lent_volume() -> Volume | None:
    """Return the earlier scan that is on view beside the current one."""
    layers = next((layers_of(view) for view in slice_views() if view.GetAttribute(LENT)), None)
    return layers and layers.GetNodeReference("backgroundVolume")


def show_film(volume: Volume) -> None:
    """Show a volume of one slice, and maximise the view that faces it, since the others see only its edge."""
    show_volume(volume)
    sides, to_local, transform = volume.GetImageData().GetDimensions(), ijk_to_local(volume), to_world(volume)
    middle = times(to_local, np.subtract(sides, 1) / 2)
    normal = transform.TransformVectorAtPoint(middle, to_local[:3, np.argmin(sides)])
    jump_to(swap_ras_lps(transform.TransformPoint(middle)))
    shown = [view for view in slice_views() if view.IsMappedInLayout()]
    layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    if layout is not None and len(shown) > 1 and layout.GetNumberOfMaximizedViewNodes() == 0:
        facing = max(shown, key=lambda view: abs(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2] @ normal))
        layout.AddMaximizedViewNode(facing)
        link(layout, FILM_VIEW, facing)


def restore_layout() -> None:
    """Undo what ``show_film`` did. A view that the user has maximised stays so."""
    layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    if view := layout and layout.GetNodeReference(FILM_VIEW):
        layout.RemoveMaximizedViewNode(view)
        link(layout, FILM_VIEW, None)


def show_volume(volume: Volume) -> None:
    """Put a volume behind the slice views. Views that show it already keep their zoom."""
    if any(layers.GetBackgroundVolumeID() != volume.GetID() for layers in all_layers()):
        slicer.util.setSliceViewerLayers(background=volume, fit=True)


def hide_fill(segmentation: Segmentation) -> None:
    """Draw only the outlines in the slices, until ``restore_fill``."""
    display = segmentation.GetDisplayNode()
    if display is not None and display.GetVisibility2DFill():
        display.SetVisibility2DFill(False)
        display.SetAttribute(FILL_WAS_HIDDEN, "1")


def restore_fill(segmentation: Segmentation) -> None:
    display = segmentation.GetDisplayNode()
    if display is not None and display.GetAttribute(FILL_WAS_HIDDEN):
        display.SetVisibility2DFill(True)
        display.RemoveAttribute(FILL_WAS_HIDDEN)


def jump_to(point_lps: Sequence[float]) -> None:
    """Move every slice to pass through a point."""
    is_linked = lent_volume() is not None  # Two scans are aligned best in the middle of their views.
    for view in own_slice_views():
        (view.JumpSliceByCentering if is_linked else view.JumpSliceByOffsetting)(*swap_ras_lps(point_lps))


def jump_into(node: Segmentation, *keys: str) -> None:
    """Move every slice to the thickest part of the first of these segments that has any voxels."""
    masks = (segments.read_mask(node, each) for each in map(segments.segment_ids(node).get, keys) if each)
    if (mask := next((each for each in masks if each is not None), None)) is None:
        return
    step = max(1, round(max(mask.GetSize()) / SEARCH_VOXELS))
    inside = np.pad(sitk.GetArrayViewFromImage(mask)[::step, ::step, ::step], 1)
    depth = ndimage.distance_transform_edt(inside, mask.GetSpacing()[::-1])[1:-1, 1:-1, 1:-1]
    index = np.array(np.unravel_index(depth.argmax(), depth.shape)) * step
    jump_to(mask.TransformIndexToPhysicalPoint(index[::-1].tolist()))


def frame_in_3d(node: slicer.vtkMRMLDisplayableNode) -> None:
    """Look at a node from the front, so that it fills the 3D views. Slicer's own reset would take in every scan."""
    bounds = [0.0] * 6
    node.GetRASBounds(bounds)
    low, high = np.array(bounds[::2]), np.array(bounds[1::2])
    if (low > high).any():
        return
    for view in slicer.util.getNodesByClass("vtkMRMLViewNode"):
        view.InvokeEvent(view.ResetFocalPointRequestedEvent)  # or the view's box would cut through the lungs
    centre, (width, depth, height) = (low + high) / 2, high - low
    reach = MARGIN_3D * max(width, height) / 2
    for each in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        distance = depth / 2 + reach / np.tan(np.radians(each.GetViewAngle()) / 2)
        with slicer.util.NodeModify(each):
            each.SetFocalPoint(*centre)
            each.SetPosition(*np.add(centre, (0, distance, 0)))
            each.SetViewUp(0, 0, 1)
            each.SetParallelScale(reach)
        each.ResetClippingRange()


def _has_scanners_window(display: slicer.vtkMRMLScalarVolumeDisplayNode) -> bool:
    """The DICOM module applies the series' own window as the first preset. It often blacks out the lungs."""
    return display.GetNumberOfWindowLevelPresets() > 0 and np.allclose(
        (display.GetWindow(), display.GetLevel()), (display.GetWindowPreset(0), display.GetLevelPreset(0))
    )


def show_slab(is_on: bool) -> None:
    """Show a maximum intensity projection of a thin slab in all slice views, or end it where it was begun here.

    Its thickness depends on the scan and on the view's orientation, so call this again when those change.
    """
    for view in slice_views():
        logic = slicer.app.applicationLogic().GetSliceLogic(view)
        if logic is None or not (is_on or view.GetAttribute(OUR_SLAB)):
            continue
        slice_mm = logic.GetLowestVolumeSliceSpacing()[2]
        count = max(3, 2 * int(SLAB_MM / slice_mm / 2) + 1)  # odd, so that no slice is interpolated
        with slicer.util.NodeModify(view):
            view.SetAttribute(OUR_SLAB, "1" if is_on else None)
            view.SetSlabReconstructionEnabled(is_on)
            view.SetSlabReconstructionType(vtk.VTK_IMAGE_SLAB_MAX)
            view.SetSlabReconstructionThickness(int(10 * count * slice_mm + 1) / 10)  # Slicer rounds the count down.
            # Slicer steps by the square of the spacing over this factor, so its slab would be thinner than it says.
            # At a step of exactly one slice, VTK would shift the slab by half a slice.
            view.SetSlabReconstructionOversamplingFactor(1.001 * slice_mm if is_on else USUAL_OVERSAMPLING)


def point_seen(view: slicer.vtkMRMLSliceNode, volume: Volume, click_lps: Point) -> Point:
    """Return the place that a click on a projection means: the middle of the densest tissue along its line of sight."""
    if not view.GetSlabReconstructionEnabled() or view.GetSlabReconstructionType() != vtk.VTK_IMAGE_SLAB_MAX:
        return click_lps
    reach_mm = view.GetSlabReconstructionThickness() / 2
    depths_mm = np.arange(-reach_mm, reach_mm + STEP_MM / 2, STEP_MM)
    normal = np.array(swap_ras_lps(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2]))
    voxels = voxels_of(volume.GetImageData())
    indices = np.rint([ijk_of(volume, click_lps + depth * normal)[::-1] for depth in depths_mm]).astype(int)
    hu = voxels[tuple(np.clip(indices, 0, np.subtract(voxels.shape, 1)).T)].astype(float)
    densest = depths_mm[hu >= hu.max() - SAME_HU]
    return as_point(click_lps + densest[len(densest) // 2] * normal)
