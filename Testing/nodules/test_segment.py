from itertools import permutations, product

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from images import OBLIQUE
from lesions import Scene, ball, voxels_of

import lungseg
from lungseg import Cancelled, InputError
from lungseg.ct.phantom import MASS_CENTRE
from lungseg.errors import NoLesionError
from lungseg.imaging.metrics import dice
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.result import METHODS

CENTRE = (0, 0, 0)
ORIENTATIONS = ["".join(letters) for axes in permutations(("LR", "PA", "SI")) for letters in product(*axes)]


@pytest.fixture(scope="module")
def attached():
    """A nodule on a wall, with a vessel running into it."""
    scene = Scene()
    scene.paint((scene.x + 1) ** 2 + (scene.z - scene.y / 3) ** 2 < 1.4**2)
    wall = scene.paint(scene.x > 4.5)
    truth = scene.paint(scene.ellipsoid((13, 14, 12))) & ~wall
    image = scene.image()
    return image, truth, lungseg.segment_nodule(image, CENTRE)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_cuts_off_vessel_and_wall_and_repeats_itself(attached, method):
    image, truth, _ = attached
    first, second = (lungseg.segment_nodule(image, (-2, 1, 1), method) for _ in range(2))
    assert dice(voxels_of(first, image), truth) > 0.85
    assert first.measurements == second.measurements
    assert first.measurements.pleural_contact
    assert first.method == method
    assert first.histogram.ks < 0.1
    assert first.histogram.correlation > 0.9
    np.testing.assert_allclose(sum(each.density for each in first.histogram.components), first.histogram.fitted)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("core_mm", [0.1, 7])
def test_every_method_keeps_ground_glass(method, core_mm):
    scene = Scene()
    truth = scene.paint(scene.ellipsoid(16), -600)
    scene.paint(scene.ellipsoid(core_mm))
    image = scene.image()
    result = lungseg.segment_nodule(image, CENTRE, method)
    assert dice(voxels_of(result, image), truth) > 0.85
    assert result.measurements.nodule_type == ("part-solid" if core_mm > 1 else "ground-glass")


@pytest.mark.parametrize(("diameter_mm", "pixel_mm"), [(3, 0.5), (5, 0.6), (12, 0.7), (50, 1.0), (120, 1.6), (2, 0.12)])
def test_the_long_axis_is_right_from_the_smallest_nodule_to_the_largest_mass(diameter_mm, pixel_mm):
    image, _ = ball(diameter_mm, spacing=(pixel_mm,) * 3)
    found = lungseg.segment_nodule(image, (diameter_mm / 4, 0, 0)).measurements
    assert found.long_axis_mm == pytest.approx(diameter_mm, abs=min(0.5, pixel_mm), rel=0.03)


@pytest.mark.parametrize("slices_mm", [0.5, 2.5, 5, 8])
def test_any_slice_thickness_gives_the_lesion(slices_mm):
    image, truth = ball(24, spacing=(0.8, 0.8, slices_mm))
    assert dice(voxels_of(lungseg.segment_nodule(image, CENTRE), image), truth) > 0.92


@settings(max_examples=10)
@given(st.tuples(*[st.floats(-3.4, 3.4)] * 3))
def test_any_click_in_the_lesion_gives_nearly_the_same_outline(attached, point):
    image, _, central = attached
    assert dice(voxels_of(lungseg.segment_nodule(image, point), image), voxels_of(central, image)) > 0.95


def test_all_axis_orders_and_flips_give_the_same_upright_voxels_and_lead_back_to_their_own_grid(attached):
    expected, box = UprightScan.of(attached[0]), (slice(1, 9), slice(2, 12), slice(3, 15))
    for orientation in ORIENTATIONS:
        turned = sitk.DICOMOrient(attached[0], orientation)
        scan = UprightScan.of(turned)
        np.testing.assert_array_equal(scan.voxels, expected.voxels)
        np.testing.assert_allclose(scan.grid.corners_lps, expected.grid.corners_lps, atol=1e-6)
        part = scan.to_image(scan.voxels[box], box)
        assert (part.GetDirection(), part.GetSpacing()) == (turned.GetDirection(), turned.GetSpacing())
        assert sitk.Hash(sitk.Resample(turned, part, sitk.Transform(), sitk.sitkNearestNeighbor)) == sitk.Hash(part)


def test_each_axis_order_gives_the_same_outline_on_the_inputs_grid(attached):
    image, _, expected = attached
    for orientation in ORIENTATIONS[::9]:
        turned = sitk.DICOMOrient(image, orientation)
        result = lungseg.segment_nodule(turned, CENTRE)
        assert result.measurements.as_row() == pytest.approx(expected.measurements.as_row(), abs=0.011), orientation
        np.testing.assert_array_equal(voxels_of(result, image), voxels_of(expected, image))
        assert (result.mask.GetDirection(), result.mask.GetSpacing()) == (turned.GetDirection(), turned.GetSpacing())
        corner = turned.TransformPhysicalPointToContinuousIndex(result.mask.GetOrigin())
        np.testing.assert_allclose(corner, np.rint(corner), atol=1e-6)


def test_an_oblique_scan_gives_the_same_sizes(attached):
    image, _, expected = attached
    oblique = sitk.Resample(
        image, (81, 81, 61), sitk.Transform(), sitk.sitkLinear, np.reshape(OBLIQUE, (3, 3)) @ (-28, -28, -30),
        image.GetSpacing(), OBLIQUE, useNearestNeighborExtrapolator=True,
    )  # fmt: skip
    found = lungseg.segment_nodule(oblique, CENTRE).measurements
    assert found.volume_mm3 == pytest.approx(expected.measurements.volume_mm3, rel=0.12)
    assert found.centre_lps == pytest.approx(expected.measurements.centre_lps, abs=0.6)


@pytest.mark.parametrize("padding", [-2000, -3024, np.nan])
def test_padding_and_float_voxels_change_nothing(padding):
    scene = Scene()
    scene.paint(scene.ellipsoid(12))
    outside = scene.paint(scene.x > 15, -1024)
    clean = scene.image(0)
    voxels = np.where(outside, padding, sitk.GetArrayFromImage(clean)).astype(np.float32)
    padded = sitk.GetImageFromArray(voxels)
    padded.CopyInformation(clean)
    assert lungseg.segment_nodule(padded, CENTRE).measurements == lungseg.segment_nodule(clean, CENTRE).measurements


def test_a_stored_offset_is_undone_and_named(phantom):
    point = phantom.nodules[0].centre_lps
    result = lungseg.segment_nodule(phantom.image + 1024, point)
    assert result.measurements == lungseg.segment_nodule(phantom.image, point).measurements
    assert any("1024" in warning for warning in result.warnings)


def test_nodules_in_a_chest_have_their_size_type_and_side(phantom):
    for nodule in phantom.nodules:
        found = lungseg.segment_nodule(phantom.image, nodule.centre_lps).measurements
        assert found.equivalent_diameter_mm == pytest.approx(nodule.diameter_mm, abs=1.2)
        assert found.nodule_type == nodule.texture
        assert found.side == ("left" if nodule.centre_lps[0] > 0 else "right")
        assert found.human_sized
        assert not found.pleural_contact


def test_a_mass_on_the_wall_is_the_same_with_or_without_the_lungs(coarse_phantom, phantom_lungs):
    image = coarse_phantom.image
    alone, given_lungs = (lungseg.segment_nodule(image, MASS_CENTRE, lungs=each) for each in (None, phantom_lungs))
    assert dice(voxels_of(alone, image), sitk.GetArrayFromImage(coarse_phantom.mass) > 0) > 0.85
    assert alone.measurements == given_lungs.measurements
    assert (alone.measurements.is_mass, alone.measurements.pleural_contact) == (True, True)
    assert alone.measurements.side == "right"


def test_a_rats_nodule_is_outlined_and_marked_as_not_human(phantom):
    rat, nodule = sitk.Image(phantom.image), phantom.nodules[0]
    rat.SetSpacing(np.multiply(rat.GetSpacing(), 0.14))
    rat.SetOrigin(np.multiply(rat.GetOrigin(), 0.14))
    result = lungseg.segment_nodule(rat, np.multiply(nodule.centre_lps, 0.14))
    assert result.measurements.equivalent_diameter_mm == pytest.approx(0.14 * nodule.diameter_mm, rel=0.1)
    assert (result.measurements.human_sized, result.measurements.side) == (False, "left")
    assert any("too small" in warning for warning in result.warnings)


@pytest.mark.parametrize("method", ["auto", "dsem-improved", "flicm"])
def test_each_step_of_looseness_adds_voxels(attached, method):
    image = attached[0]
    steps = [lungseg.segment_nodule(image, CENTRE, method, looseness=each) for each in (-1, -0.25, 0, 0.25, 1)]
    assert np.all(np.diff([each.measurements.volume_mm3 for each in steps]) > 30)


def test_measuring_the_outline_again_gives_the_same_numbers(attached):
    image, _, result = attached
    again = lungseg.measure_nodule(image, result.mask)
    assert (again.measurements, again.suspicion, again.method) == (result.measurements, result.suspicion, "edited")


@pytest.mark.parametrize("point", [(-14, 14, 14), (16, 0, 14), (-12, -12, 0)], ids=["lung", "wall", "near"])
def test_a_click_on_nothing_says_so(attached, point):
    with pytest.raises(NoLesionError, match="No nodule"):
        lungseg.segment_nodule(attached[0], point)


@pytest.mark.parametrize("point", [(0, -20, -20), (0, 95, 0), (150, -120, 0)], ids=["heart", "back", "air"])
def test_a_click_outside_the_lungs_says_so(coarse_phantom, phantom_lungs, point):
    with pytest.raises(NoLesionError):
        lungseg.segment_nodule(coarse_phantom.image, point, lungs=phantom_lungs)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"point_lps": (500, 0, 0)}, "outside the scan"),
        ({"point_lps": (0, 0)}, "three numbers"),
        ({"point_lps": (0, np.nan, 0)}, "finite"),
        ({"method": "magic"}, "flicm"),
        ({"looseness": 3}, "between -1"),
        ({"looseness": np.nan}, "between -1"),
        ({"image": sitk.Image(20, 20, sitk.sitkInt16)}, "xray"),
        ({"image": sitk.Image(20, 20, 20, sitk.sitkInt16)}, "Hounsfield"),
    ],
)
def test_bad_input_is_refused_by_name(attached, options, cause):
    with pytest.raises(InputError, match=cause):
        lungseg.segment_nodule(**{"image": attached[0], "point_lps": CENTRE} | options)


def test_progress_can_cancel(attached):
    def cancel(fraction, step):
        if fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        lungseg.segment_nodule(attached[0], CENTRE, progress=cancel)
