import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer
from host.transforms import put_under_matrix, put_under_slice_shifts

from lungseg.ct.model import shipped_model
from lungseg.mrml import segments, views

PARTS = ("right_lung", "left_lung", "airways", "recovered")


def voxels(node, segment_id):
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id) > 0


def centre_lps(mask):
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(mask)
    return shapes.GetCentroid(1)


def scene_nodes():
    return list(slicer.mrmlScene.GetNodes())


def during_the_run(action):
    qt.QTimer.singleShot(0, action)


def test_apply_says_why_it_is_disabled_until_a_ct_is_loaded(user, lungs, phantom_file):
    assert not lungs.ui.applyButton.enabled
    assert "Load a chest CT" in lungs.ui.applyButton.toolTip
    assert "Load a chest CT" in lungs.status.text
    assert lungs.ui.advancedBox.collapsed
    user.load_volume(phantom_file)
    assert lungs.ui.applyButton.enabled
    assert lungs.status.text == ""


def test_apply_gives_the_librarys_result_then_a_surface(user, panel, lungs, volume, phantom_lungs):
    user.click(lungs.ui.applyButton)
    segmentation = lungs.result
    labels = sitk.GetArrayFromImage(phantom_lungs.labels)
    parts = [segmentation.GetSegmentation().GetSegment(key) for key in PARTS]
    assert np.array_equal(voxels(segmentation, "right_lung"), labels == 1)
    assert np.array_equal(voxels(segmentation, "left_lung"), labels == 2)
    assert len({part.GetColor() for part in parts}) == len({part.GetTerminology() for part in parts}) == 4
    shown = [float(lungs.ui.volumesTable.item(row, 1).text()) for row in range(4)]
    assert shown == pytest.approx([phantom_lungs.volumes_ml[key] for key in PARTS], abs=0.06)
    assert parts[0].GetRepresentation("Closed surface") is None
    user.wait_until(lambda: panel.idle)
    assert all(part.GetRepresentation("Closed surface").GetNumberOfPolys() for part in parts)


def test_the_slices_show_the_recovered_mass(user, panel, segmentation):
    for name in ("Red", "Green", "Yellow"):
        red, _green, blue = np.moveaxis(np.asarray(user.view_picture(name), int), 2, 0)
        assert (red - blue > 80).sum() > 500


def test_applying_twice_adds_nothing_and_keeps_the_users_work(user, lungs, segmentation):
    segmentation.GetSegmentation().AddEmptySegment("mine", "Mine")
    edited = voxels(segmentation, "left_lung")
    edited[:30] = False
    slicer.util.updateSegmentBinaryLabelmapFromArray(edited.astype(np.uint8), segmentation, "left_lung")
    before = scene_nodes()
    user.click(lungs.ui.applyButton)
    assert scene_nodes() == before
    assert segmentation.GetSegmentation().GetSegmentIDs() == (*PARTS, "mine")
    assert np.array_equal(voxels(segmentation, "left_lung"), edited)
    assert "edits to Left lung were kept" in lungs.status.text


def test_the_volumes_follow_edits_made_in_another_module(panel, lungs, segmentation):
    panel.exit()
    segmentation.GetSegmentation().ClearSegment("left_lung")
    segmentation.RemoveSegment("airways")
    panel.enter()
    assert (lungs.ui.volumesTable.rowCount, lungs.ui.volumesTable.item(1, 1).text()) == (3, "0")


def test_another_ct_never_overwrites_the_first_ones_lungs(user, lungs, volume, segmentation, coarse_phantom):
    first = voxels(segmentation, "right_lung")
    lungs.scan.ui.inputSelector.setCurrentNode(user.load_volume(coarse_phantom.image[:, :, 8:], "Second"))
    assert lungs.ui.outputSelector.currentNode() is None
    lungs.ui.outputSelector.setCurrentNode(segmentation)
    user.click(lungs.ui.applyButton)
    assert lungs.result.GetName() == "Second lungs"
    assert np.array_equal(voxels(segmentation, "right_lung"), first)
    lungs.scan.ui.inputSelector.setCurrentNode(volume)
    assert lungs.result is segmentation


def test_deleting_the_result_does_not_make_another_segmentation_the_output(user, lungs, segmentation):
    mine = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    slicer.mrmlScene.RemoveNode(segmentation)
    user.click(lungs.ui.applyButton)
    assert lungs.result is not mine
    assert mine.GetSegmentation().GetNumberOfSegments() == 0


def test_renaming_the_ct_keeps_the_chosen_output(lungs, volume):
    mine = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    lungs.ui.outputSelector.setCurrentNode(mine)
    volume.SetName("Renamed")
    assert lungs.ui.outputSelector.currentNode() is mine


def test_the_panel_starts_with_the_volume_on_view(user, coarse_phantom):
    volumes = [user.load_volume(coarse_phantom.image[:9, :9, :9], name) for name in ("First", "Second")]
    assert user.open_module("LungASMSeg").sections[0].ui.inputSelector.currentNode() is volumes[1]


def test_a_ct_loaded_in_another_module_is_ready_on_return(user, panel, lungs, phantom_file):
    user.go_to(None)
    user.load_volume(phantom_file)
    user.go_to(panel)
    assert lungs.ui.applyButton.enabled


def test_the_window_of_a_dicom_series_gives_way_to_a_lung_window_once(user, volume):
    display = volume.GetDisplayNode()
    display.AddWindowLevelPreset(350, 40)
    for expected in ((1500, -500), (350, 40)):
        display.SetWindowLevelFromPreset(0)
        views.show_ct(volume)
        assert (display.GetWindow(), display.GetLevel()) == expected


def test_without_recovery_the_mass_is_left_out(user, lungs, section, segmentation, coarse_phantom):
    user.click(lungs.ui.recoverCheck)
    user.click(lungs.ui.applyButton)
    assert "recovered" not in segments.segment_ids(segmentation)
    assert voxels(segmentation, "right_lung")[sitk.GetArrayFromImage(coarse_phantom.mass) > 0].mean() < 0.3
    assert "without the shape model" in section("CorrectionSection").ui.lungButton.toolTip


@pytest.mark.parametrize("warped", [False, True])
def test_volumes_and_places_are_those_of_the_world(user, lungs, volume, phantom_lungs, warped):
    if warped:
        put_under_slice_shifts(volume, -200, 200, [-20, 20])
    else:
        put_under_matrix(volume, np.diag([1, 1, 1.1, 1]))
    put_under_matrix(volume.GetParentTransformNode(), [[1, 0, 0, 200], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    user.click(lungs.ui.applyButton)
    x, y, z = centre_lps(phantom_lungs.boxes["left_lung"])
    assert centre_lps(segments.read_mask(lungs.result, "left_lung")) == pytest.approx((x - 200, y, 1.1 * z), abs=1.5)
    bounds = [0.0] * 6
    lungs.result.GetRASBounds(bounds)
    assert (bounds[0] + bounds[1]) / 2 == pytest.approx(200, abs=10)
    assert segments.volume_ml(lungs.result, "left_lung") == pytest.approx(
        1.1 * phantom_lungs.volumes_ml["left_lung"], rel=0.03
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda image: sitk.Cast(sitk.RescaleIntensity(image), sitk.sitkUInt8), "Hounsfield"),
        (lambda image: image[:, :, 40:41], "radiograph"),
    ],
)
def test_what_is_not_a_ct_is_refused_by_name(user, lungs, coarse_phantom, spoil, cause):
    user.load_volume(spoil(coarse_phantom.image))
    user.wait_until(lambda: lungs.panel.idle)
    before = scene_nodes()
    user.click(lungs.ui.applyButton)
    assert cause in lungs.status.text
    assert user.desktop.dialogs == [lungs.status.text]
    assert scene_nodes() == before
    assert lungs.ui.applyButton.enabled


def test_warnings_are_shown_and_saved_with_the_scene(user, lungs, coarse_phantom):
    user.load_volume(coarse_phantom.image + 1024)
    user.click(lungs.ui.applyButton)
    assert "1024" in lungs.status.text
    user.save_and_reopen_scene()
    assert "1024" in lungs.status.text


def test_cancel_leaves_the_scene_as_it_was(user, lungs, volume):
    before = scene_nodes()
    user.reveal(lungs.ui.applyButton)
    during_the_run(lambda: user.click(lungs.status.cancelButton))
    lungs.ui.applyButton.click()
    assert "Cancelled" in lungs.status.text
    assert scene_nodes() == before
    assert not lungs.status.cancelButton.visible


@pytest.mark.parametrize("whole_scene", [False, True])
def test_losing_the_ct_during_a_run_cancels_it(user, lungs, volume, phantom_file, whole_scene):
    during_the_run(user.close_scene if whole_scene else lambda: slicer.mrmlScene.RemoveNode(volume))
    lungs.ui.applyButton.click()
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert not lungs.ui.applyButton.enabled
    user.load_volume(phantom_file)
    assert lungs.ui.applyButton.enabled


def test_a_fault_while_writing_leaves_the_scene_as_it_was(user, lungs, volume, monkeypatch):
    before = scene_nodes()
    monkeypatch.setattr("LungASMSegLib.Logic.write_part_table", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        user.click(lungs.ui.applyButton)
    assert scene_nodes() == before
    assert len(user.desktop.dialogs) == 1
    assert lungs.ui.applyButton.enabled


def test_settings_are_saved_with_the_scene_and_reset_with_it(user, lungs, volume, coarse_phantom):
    path = 'C:\\a b; é "%20<.npz'
    lungs.scan.ui.inputSelector.setCurrentNode(user.load_volume(coarse_phantom.image[:9, :9, :9], "Second"))
    lungs.ui.thresholdBox.currentIndex, lungs.ui.modelPath.currentPath = 1, path
    user.click(lungs.ui.medianCheck)
    user.save_and_reopen_scene()
    assert lungs.scan.ui.inputSelector.currentNode().GetName() == "Second"
    assert (lungs.settings.threshold, lungs.settings.median_filter) == ("iterative", True)
    assert lungs.ui.modelPath.currentPath == path
    user.close_scene()
    assert lungs.settings == type(lungs.settings)()


def test_a_scene_with_two_cts_opens_on_the_chosen_one_whatever_is_loaded(user, lungs, volume, segmentation):
    for name in ("Before", "After"):
        user.load_volume(sitk.Image(4, 4, 4, sitk.sitkInt16), name)
    lungs.scan.choose(slicer.util.getNode("Before"))
    lungs.ui.thresholdBox.currentIndex = 1
    user.wait_until(lambda: lungs.panel.idle)
    bundle = user.save_scene()
    user.close_scene()
    user.load_volume(sitk.Image(4, 4, 4, sitk.sitkInt16), "Loaded first")
    user.open_scene(bundle)
    user.wait_until(lambda: lungs.panel.idle)
    assert (lungs.volume.GetName(), lungs.result, lungs.settings.threshold) == ("Before", None, "iterative")
    lungs.scan.choose(slicer.util.getNode("chest"))
    assert lungs.result.GetName() == "chest lungs"


def test_a_path_that_was_cleared_stays_cleared(user, lungs, volume):
    lungs.ui.modelBox.currentIndex, lungs.ui.modelPath.currentPath = 1, "a.npz"
    lungs.ui.modelPath.currentPath = ""
    assert not lungs.ui.applyButton.enabled
    user.go_to(lungs.panel)
    assert lungs.ui.modelPath.currentPath == ""


def test_a_model_file_is_used_and_a_damaged_one_is_named(user, panel, lungs, volume, tmp_path):
    lungs.ui.modelBox.currentIndex = 1
    assert "model file" in lungs.ui.applyButton.toolTip
    path = tmp_path / "my modèl.npz"
    path.write_text("not a model")
    lungs.ui.modelPath.currentPath = f'"{path}"'
    user.click(lungs.ui.applyButton)
    assert "damaged" in lungs.status.text
    shipped_model().save(path)
    user.click(lungs.ui.applyButton)
    assert panel.logic.findings(lungs.result).model == "my modèl"


def test_no_section_is_wider_than_slicers_panel(user, panel, segmentation):
    for section in panel.sections:
        for widget in vars(section.ui).values():
            if widget.isWidgetType():
                user.reveal(widget)
        assert user.out_of_sight(panel)[1] == 0
    assert panel.parent.minimumSizeHint.width() <= 450


def test_each_step_fits_the_screen_and_no_text_is_cut_off_on_a_later_visit(user, panel, section, lungs, volume):
    user.panel_picture(panel)
    user.go_to(None)
    for button in (lungs.ui.applyButton, section("LobesSection").ui.findButton):
        user.click(button)
        user.wait_until(lambda: panel.idle)
    for each in panel.sections:
        each.open()
        assert (each.tab, user.out_of_sight(panel), user.cut_off(panel)) == (each.tab, (0, 0), [])


def test_a_button_above_the_tabs_opens_its_page_and_stays_down_while_that_shows(user, panel, section, lungs):
    button = panel.tabs.sideButtons["Train"]
    for _ in range(2):
        user.click(button)
        assert (section("TrainingSection").isOpen, lungs.isOpen, button.checked) == (True, False, True)
    lungs.open()
    assert not button.checked


def test_the_self_test_passes(panel):
    slicer.selfTests["LungASMSeg"]()
    assert slicer.util.getNode("Radiograph phantom lung fields").GetSegmentation().GetNumberOfSegments() == 3
