import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from host.transforms import put_under_matrix, put_under_slice_shifts
from host.user import User
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lungseg import InputError
from lungseg.mrml.images import image_from_volume, placed_image, state_of, volume_from_image

BALL_RAS = np.array([12.0, -8.0, 10.0])


def ball_volume():
    z, y, x = np.mgrid[-40:41:2, -40:41:2, -40:41:2]
    inside = (x - BALL_RAS[0]) ** 2 + (y - BALL_RAS[1]) ** 2 + (z - BALL_RAS[2]) ** 2 <= 14**2
    matrix = np.array([[2.0, 0, 0, -40], [0, 2, 0, -40], [0, 0, 2, -40], [0, 0, 0, 1]])
    return slicer.util.addVolumeFromArray(np.where(inside, 0, -1000).astype(np.int16), matrix)


def ball_of(image):
    """Its centre in RAS and its volume in cubic millimetres."""
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(image > -500)
    return np.array(shapes.GetCentroid(1)) * (-1, -1, 1), shapes.GetPhysicalSize(1)


def test_a_volume_is_the_image_that_slicer_read(user):
    image = sitk.GetImageFromArray(np.arange(60, dtype=np.int16).reshape(3, 4, 5))
    image.SetSpacing((0.5, 0.7, 3))
    image.SetOrigin((10, -20, 30))
    image.SetDirection(Rotation.from_euler("xz", (0.3, 1.0)).as_matrix().ravel())
    for volume in (user.load_volume(image), volume_from_image(image, "CT")):
        found = image_from_volume(volume)
        assert np.array_equal(sitk.GetArrayFromImage(found), sitk.GetArrayFromImage(image))
        assert np.allclose(
            found.TransformIndexToPhysicalPoint((4, 3, 2)), image.TransformIndexToPhysicalPoint((4, 3, 2))
        )


@given(
    st.tuples(*[st.floats(-3, 3)] * 3), st.tuples(*[st.floats(0.7, 1.5)] * 3), st.sampled_from([0, 0.3]), st.booleans()
)
def test_any_linear_parent_moves_and_scales_what_is_in_the_image(angles, scales, shear, mirrored):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", angles).as_matrix() @ [[1, 0, 0], [0, 1, shear], [0, 0, 1]] * scales
    matrix[:3, 0] *= -1 if mirrored else 1
    matrix[:3, 3] = (5, -100, 30)
    with User():
        volume = ball_volume()
        size = ball_of(image_from_volume(volume))[1]
        put_under_matrix(volume, matrix)
        image = image_from_volume(volume)
    centre, moved_size = ball_of(image)
    axes = np.reshape(image.GetDirection(), (3, 3))
    assert np.allclose(axes.T @ axes, np.eye(3), atol=1e-3)
    assert np.allclose(centre, matrix[:3] @ [*BALL_RAS, 1], atol=0.5)
    assert moved_size == pytest.approx(size * np.prod(scales), rel=0.06)


def test_a_warp_under_a_linear_transform_is_honoured(user):
    volume = ball_volume()
    size = ball_of(image_from_volume(volume))[1]
    warp = put_under_slice_shifts(volume, -40, 40, [0, 0, 0, 0, 5, 10, 15, 20, 25])  # stretches by 1.5 above z = -10
    put_under_matrix(warp, [[1, 0, 0, 50], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    centre, warped_size = ball_of(image_from_volume(volume))
    assert np.allclose(centre, BALL_RAS + np.array([50, 0, 10]), atol=0.5)
    assert warped_size == pytest.approx(1.5 * size, rel=0.05)


def test_a_warp_far_below_a_voxel_is_no_warp(user):
    volume, shift = ball_volume(), [[1, 0, 0, 50], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    put_under_matrix(volume, shift)
    plain = image_from_volume(volume)
    put_under_matrix(put_under_slice_shifts(volume, -40, 40, [0.005, -0.005] * 9), shift)
    image = image_from_volume(volume)
    assert (sitk.Hash(image), image.GetOrigin()) == (sitk.Hash(plain), plain.GetOrigin())
    assert image.GetSpacing() == plain.GetSpacing()


def test_a_warp_that_bends_the_slices_is_honoured(user):
    volume, corners = ball_volume(), [np.array(corner) * 80.0 - 40 for corner in np.ndindex(2, 2, 2)]
    spline, landmarks = vtk.vtkThinPlateSplineTransform(), (vtk.vtkPoints(), vtk.vtkPoints())
    for points, moved in zip(landmarks, (0, 6), strict=True):
        for point in (*corners, BALL_RAS + np.array([moved, 0, 0])):
            points.InsertNextPoint(point)
    spline.SetBasisToR()
    spline.SetSourceLandmarks(landmarks[0])
    spline.SetTargetLandmarks(landmarks[1])
    put_under_matrix(volume, np.eye(4)).SetAndObserveTransformToParent(spline)
    moved = ball_of(image_from_volume(volume))[0] - BALL_RAS
    assert moved == pytest.approx((5, 0, 0), abs=1)


def test_a_colour_picture_keeps_its_channels(user):
    volume = slicer.util.addVolumeFromArray(np.zeros((1, 4, 5, 3), np.uint8), nodeClassName="vtkMRMLVectorVolumeNode")
    image = image_from_volume(volume)
    assert (image.GetSize(), image.GetNumberOfComponentsPerPixel()) == ((5, 4, 1), 3)


def test_empty_and_flattened_volumes_are_refused(user):
    empty, flat = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"), ball_volume()
    put_under_matrix(flat, np.diag([1, 1, 0, 1]))
    with pytest.raises(InputError, match="no image"):
        image_from_volume(empty)
    empty.SetAndObserveImageData(vtk.vtkImageData())
    with pytest.raises(InputError, match="no image"):
        image_from_volume(empty)
    with pytest.raises(InputError, match="flattens"):
        image_from_volume(flat)


def test_the_state_changes_with_voxels_geometry_and_transform(user):
    volume = ball_volume()
    transform = put_under_matrix(volume, np.eye(4))
    for change in (
        lambda: slicer.util.arrayFromVolumeModified(volume),
        lambda: volume.SetOrigin(1, 2, 3),
        lambda: transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.diag([2.0, 1, 1, 1]))),
    ):
        before = state_of(volume)
        image_from_volume(volume)
        assert state_of(volume) == before
        change()
        assert state_of(volume) != before


def test_the_last_bits_of_a_spacing_do_not_reach_the_image():
    """They change when a scene is saved, and the search would then call the same lungs changed."""
    before, after = (placed_image(np.zeros((2, 2, 2)), np.diag([0.9, 0.9, mm, 1])) for mm in (1.25, 1.25 + 4e-16))
    assert before.GetSpacing() == after.GetSpacing()
