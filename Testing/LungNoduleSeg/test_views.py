"""Whatever is drawn belongs to the CT that the views show and the panel names, and every step fits the screen."""

import random
import threading

import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer
from vtk.util.numpy_support import vtk_to_numpy

from lungseg.mrml import own_scan, views
from lungseg.mrml.tags import source_volume
from lungseg.mrml.waiting import waiting_for

RAS = np.array([-1, -1, 1])


def red_view():
    return own_scan.slice_views()[0]


def drawn_in(view):
    """The names of the segmentations, lines and points in a view."""
    nodes = (each for kind in ("Segmentation", "Markups") for each in slicer.util.getNodesByClass(f"vtkMRML{kind}Node"))
    listed = (each for each in nodes if not each.GetHideFromEditors())
    return {each.GetName() for each in listed if each.GetDisplayNode().GetVisibility(view.GetID())}


@pytest.fixture
def patients(user, reader, coarse_phantom, centres):
    """Ann has lungs from the other module, and Bob, who lies two metres away, a nodule."""
    lung_panel, far_away = user.open_module("LungASMSeg"), sitk.Image(coarse_phantom.image)
    far_away.SetOrigin(np.add(far_away.GetOrigin(), (0, 0, 2000)).tolist())
    ann = user.load_volume(coarse_phantom.image, "Ann")
    user.click(lung_panel.sections[1].ui.applyButton)
    user.wait_until(lambda: lung_panel.idle)
    user.go_to(reader.panel)
    bob = user.load_volume(far_away, "Bob")
    reader.click_at(np.add(centres[0], (0, 0, 2000)))
    return lung_panel, ann, bob


def test_results_stay_on_their_own_ct_through_any_steps(user, reader, patients):
    (lung_panel, *scans), choose = patients, random.Random(0).choice
    panels, names = [lung_panel, reader.panel], {"Ann": "Ann lungs", "Bob": "Bob nodules"}
    steps = [
        lambda: user.go_to(choose([*panels, None])),
        lambda: slicer.util.setSliceViewerLayers(background=choose(scans)),
        lambda: [each.sections[0].choose(choose(scans)) for each in panels if each.isEntered],
    ]
    for _step in range(30):
        choose(steps)()
        user.wait_until(lambda: lung_panel.idle and reader.panel.idle)
        shown = own_scan.layers_of(red_view()).GetNodeReference("backgroundVolume")
        assert all(each.sections[0].volume is shown for each in panels if each.isEntered)
        for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode"):
            assert names[shown.GetName()] in drawn_in(view)
            assert {name.split()[0] for name in drawn_in(view)} == {shown.GetName()}


def test_views_with_different_scans_each_draw_their_own_results(user, patients):
    _panel, ann, _bob = patients
    user.go_to(None)
    red, other, _third = own_scan.slice_views()[:3]
    own_scan.layers_of(other).SetBackgroundVolumeID(ann.GetID())
    assert drawn_in(other) == {"Ann lungs"} and "Ann lungs" not in drawn_in(red)
    slicer.mrmlScene.RemoveNode(ann)
    assert source_volume(slicer.util.getNode("Ann lungs")) is None and "Ann lungs" not in drawn_in(red)


@pytest.mark.parametrize("leaves_by", ["reopening", "removal"])
def test_no_segment_is_hidden_when_a_segmentation_leaves_the_scene(user, patients, leaves_by):
    if leaves_by == "reopening":
        user.save_and_reopen_scene()
    else:
        slicer.mrmlScene.RemoveNode(slicer.util.getNode("Ann lungs"))
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        assert all(map(node.GetDisplayNode().GetSegmentVisibility, node.GetSegmentation().GetSegmentIDs()))


def test_the_3d_view_frames_the_chosen_cts_lungs_alone(reader, patients):
    reader.scan.choose(patients[1])
    reader.settle()
    camera, bounds = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCameraNode").GetCamera(), [0.0] * 6
    slicer.util.getNode("Ann lungs").GetRASBounds(bounds)
    assert camera.GetFocalPoint() == pytest.approx(np.reshape(bounds, (3, 2)).mean(axis=1), abs=5)
    view_mm = 2 * camera.GetDistance() * np.tan(np.radians(camera.GetViewAngle() / 2))
    assert 0.5 < (bounds[1] - bounds[0]) / view_mm < 1


def test_the_3d_view_takes_no_click_and_the_data_module_lists_no_tool(reader, searched, centres):
    reader.press(reader.nodules.ui.addButton)
    reader.user.click_in_view(RAS * centres[0], slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLViewNode"))
    reader.settle()
    assert reader.nodules.ui.addButton.checked and not reader.study.nodules()
    assert [each.GetName() for each in reader.user.shown_nodes()] == ["CT", "CT nodules"]


@pytest.mark.parametrize("slice_mm", [0.6, 1.0, 2.5])
def test_the_slab_is_as_thick_as_it_says_whatever_the_slices(reader, slice_mm):
    count = round(20 / slice_mm) * 2 + 1
    heights_mm = np.abs(np.arange(count) - count // 2) * slice_mm
    image = sitk.GetImageFromArray(np.tile(100 * heights_mm[:, None, None], (1, 40, 40)).astype(np.int16))
    image.SetSpacing((1, 1, slice_mm))
    reader.user.load_volume(image)
    reader.press(reader.scan.ui.slabCheck)
    views.jump_to((20, 20, count // 2 * slice_mm))
    reslice = slicer.app.applicationLogic().GetSliceLogic(red_view()).GetBackgroundLayer().GetReslice()
    reslice.Update()
    reach_mm = vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars()).max() / 100
    assert 2 * reach_mm + slice_mm == pytest.approx(views.SLAB_MM, abs=1.01)


def test_a_click_on_the_slab_finds_a_nodule_off_its_plane_and_the_slab_ends_with_the_module(reader, volume, centres):
    reader.press(reader.scan.ui.slabCheck)
    beside = np.add(centres[1], (0, 0, 5))
    reader.user.click(reader.nodules.ui.addButton)
    reader.user.click_in_view(RAS * beside, red_view())
    reader.settle()
    assert abs(reader.nodules.selected.record.prompt.point_lps[2] - centres[1][2]) < 3.5
    reader.user.go_to(None)
    assert not red_view().GetSlabReconstructionEnabled()
    reader.user.go_to(reader.panel)
    assert red_view().GetSlabReconstructionEnabled()


def test_no_text_is_cut_off_on_a_later_visit_and_every_step_fits(reader, searched, centres):
    user = reader.user
    for _visit in range(2):
        user.go_to(None)
        user.go_to(reader.panel)
        user.panel_picture(reader.panel)
    for centre in centres:
        reader.click_at(centre)
    reader.enter(setting="repeat-screening")
    for section in (reader.find, reader.nodules, reader.compare, reader.staging, reader.export):
        section.open()
        for form in (0, 1):
            reader.staging.ui.formTabs.currentIndex = form
            assert (section.tab, user.out_of_sight(reader.panel)) == (section.tab, (0, 0))
        section.status.say("A long message. " * 60, ["A long warning. " * 30] * 3)
        assert user.cut_off(reader.panel) == []


def test_progress_and_cancel_show_on_every_tab(reader, volume):
    seen = []

    def job(progress):
        reader.export.open()
        progress(0.5, "Working")
        seen.append(reader.find.status.cancelButton.visible)

    reader.find.run(job)
    assert [*seen, reader.find.status.cancelButton.visible] == [True, False]


@pytest.mark.parametrize("writes", [False, True])
def test_cancel_abandons_a_silent_call_unless_it_writes(reader, volume, writes):
    section, released, results = reader.export, threading.Event(), []

    def job(progress):
        def report(fraction, step):
            if fraction and section.status.cancelButton.enabled:  # The first report comes before the work begins.
                section.status.cancelButton.click()
                qt.QTimer.singleShot(300, released.set)
            progress(fraction, step)

        results.append(waiting_for(lambda: released.wait(30), report, "Working", writes=writes))

    section.run(job)
    assert (results, "Cancelled" in section.status.text) == (([True], False) if writes else ([], True))
    reader.user.wait_until(released.is_set)


def test_unasked_work_shows_its_progress_and_stays_cancelled(with_lobes, reader, volume, monkeypatch):
    seen = []

    def find_lungs(_study, _part, progress):
        seen.append(reader.nodules.status.cancelButton.visible and reader.find.ui.findButton.enabled)
        reader.nodules.status.cancelButton.click()
        progress(0.5, "Finding the lungs")

    monkeypatch.setattr("lungseg.Study.ensure", find_lungs)
    reader.press(reader.nodules.ui.addButton)
    assert seen == [True] and not reader.nodules.status.cancelButton.visible


def test_redo_in_segment_editor_outlasts_a_nodules_turning_into_a_mass(user, reader, nodule, volume, centres):
    reader.press(reader.nodules.ui.editButton)
    editor, node = user.segment_editor, reader.study.node
    k, j, i = np.argwhere(slicer.util.arrayFromSegmentBinaryLabelmap(node, nodule.segmentId, volume)).mean(axis=0)
    k, j, i = int(k), int(j), int(i)
    for reach in (14, 16):  # The second stroke comes before the first has changed the segment's tags.
        editor.stroke(node, nodule.segmentId, np.s_[k - 3 : k + 3, j - reach : j + reach, i - reach : i + reach])
    reader.settle()
    painted = reader.voxel_count(nodule)
    user.wait(0.6)
    editor.undo()
    user.wait(0.6)
    assert reader.voxel_count(nodule) < painted
    editor.redo()
    assert reader.voxel_count(nodule) == painted
    editor.undo()
    user.go_to(reader.panel)
    reader.settle()
    assert reader.nodules.selected.name == "Mass 1"
