"""LungASMSeg among Slicer's other modules: Segment Editor, Markups, Data, Sample Data and Help."""

import gc
import re
from pathlib import Path

import numpy as np
import pytest
import qt
import SampleData
import SimpleITK as sitk
import slicer
import vtk
from host import hierarchy
from host.other_modules import context_menu
from host.transforms import put_under_matrix

from lungseg.mrml import module, segments
from lungseg.mrml.points import points_lps


def voxels(node, segment_id):
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id) > 0


def tagged_type(node, segment_id):
    return segments.tag(node.GetSegmentation().GetSegment(segment_id), "DICOM.SegmentAlgorithmType")


def sample(name):
    (source,) = (each for each in slicer.modules.sampleDataSources["LungSegExtension"] if each.sampleName == name)
    assert Path(source.thumbnailFileName).is_file()
    return source.customDownloader(source)


@pytest.fixture
def correction(section):
    return section("CorrectionSection")


@pytest.fixture
def remove_mass(user, correction, coarse_phantom):
    def act():
        shapes = sitk.LabelShapeStatisticsImageFilter()
        shapes.Execute(coarse_phantom.mass)
        user.click(correction.ui.notLungButton)
        user.click_in_view(np.multiply(shapes.GetCentroid(1), (-1, -1, 1)))
        user.wait_until(lambda: correction.panel.idle)

    return act


def test_painting_a_lung_with_default_settings_spares_the_recovered_tissue(user, segmentation):
    editor, recovered = user.segment_editor, voxels(segmentation, "recovered")
    editor.stroke(segmentation, "right_lung", recovered)
    assert np.array_equal(voxels(segmentation, "recovered"), recovered)
    editor.setSegmentationNode(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode"))
    assert editor.node.GetOverwriteMode() == editor.node.OverwriteAllSegments


def test_the_user_can_still_choose_to_overwrite(user, segmentation):
    editor = user.segment_editor
    editor.setSegmentationNode(segmentation)
    editor.node.SetOverwriteMode(editor.node.OverwriteAllSegments)
    editor.stroke(segmentation, "right_lung", voxels(segmentation, "recovered"))
    assert not voxels(segmentation, "recovered").any()


def test_an_edit_in_another_module_ends_a_segments_being_automatic(user, segmentation):
    user.go_to(None)
    user.segment_editor.stroke(segmentation, "left_lung", np.s_[0, 0, 0])
    user.wait_until(lambda: tagged_type(segmentation, "left_lung") == "SEMIAUTOMATIC", 5)
    assert tagged_type(segmentation, "right_lung") == "AUTOMATIC"


def test_a_point_after_an_edit_gives_one_lung_with_both(user, lungs, segmentation, remove_mass, coarse_phantom):
    painted = user.segment_editor.stroke(segmentation, "right_lung", np.s_[:3, :3, :3])
    remove_mass()
    exported = lungs.logic.findings(segmentation).segments[0]
    lung = sitk.GetArrayFromImage(sitk.Resample(exported.mask, coarse_phantom.image, interpolator=1)) > 0
    assert np.array_equal(lung, voxels(segmentation, "right_lung"))
    assert lung[painted].all()
    assert lung[sitk.GetArrayFromImage(coarse_phantom.mass) > 0].mean() < 0.3
    assert tagged_type(segmentation, "airways") == "AUTOMATIC"
    user.segment_editor.undo()
    assert np.array_equal(lung, voxels(segmentation, "right_lung"))


@pytest.mark.parametrize("has_list", [False, True])
def test_the_users_next_point_is_not_a_correction(user, segmentation, remove_mass, has_list):
    mine = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode") if has_list else None
    remove_mass()
    assert slicer.app.applicationLogic().GetSelectionNode().GetActivePlaceNodeID() == (mine and mine.GetID())
    assert tagged_type(segmentation, "right_lung") == "SEMIAUTOMATIC"


def test_results_are_filed_under_the_study(user, lungs, correction, volume, remove_mass):
    hierarchy.file_under_study(volume)
    user.click(lungs.ui.applyButton)
    remove_mass()
    user.click(correction.ui.surfaceCheck)
    user.save_and_reopen_scene()
    made = [node for node in slicer.util.getNodes("chest*").values() if node.IsA("vtkMRMLStorableNode")]
    assert [hierarchy.parent_name(node) for node in made] == ["Study"] * 5


def test_undo_goes_back_through_each_apply_and_keeps_later_edits(user, lungs, segmentation):
    first = voxels(segmentation, "right_lung"), lungs.logic.findings(segmentation).settings
    user.click(lungs.ui.recoverCheck)
    user.click(lungs.ui.applyButton)
    painted = user.segment_editor.stroke(segmentation, "right_lung", np.s_[:3, :3, :3])
    user.click(lungs.ui.undoButton)
    assert np.array_equal(voxels(segmentation, "right_lung"), first[0] | painted)
    assert lungs.logic.findings(segmentation).settings == first[1]
    assert lungs.ui.volumesTable.rowCount == 4
    user.desktop.answers += [False, True]
    user.click(lungs.ui.undoButton)
    assert lungs.result is segmentation
    user.click(lungs.ui.undoButton)
    assert not slicer.util.getNodes("chest lung*")
    assert not lungs.ui.undoButton.enabled


def test_undo_follows_a_ct_that_was_moved(user, lungs, segmentation):
    first = voxels(segmentation, "right_lung")
    user.click(lungs.ui.recoverCheck)
    user.click(lungs.ui.applyButton)
    assert not np.array_equal(voxels(segmentation, "right_lung"), first)
    transform = put_under_matrix(lungs.volume, [[0.8, -0.6, 0, 30], [0.6, 0.8, 0, -20], [0, 0, 1, 50], [0, 0, 0, 1]])
    segmentation.SetAndObserveTransformNodeID(transform.GetID())
    user.click(lungs.ui.undoButton)
    assert np.array_equal(voxels(segmentation, "right_lung"), first)


def test_undo_honours_a_point_that_was_placed_since(user, lungs, segmentation, remove_mass):
    user.click(lungs.ui.medianCheck)
    user.click(lungs.ui.applyButton)
    remove_mass()
    user.click(lungs.ui.undoButton)
    user.wait_until(lambda: lungs.panel.idle)
    settings = lungs.logic.findings(segmentation).settings
    assert (settings["median_filter"], settings["not_lung_points"]) == (False, 1)
    assert len(points_lps(segmentation.GetNodeReference("LungSeg.NotLungPoints"))) == 1


@pytest.mark.parametrize("victim", ["chest", "chest lungs"])
@pytest.mark.parametrize("action", ["applyButton", "thresholdCheck"])
def test_deleting_a_node_during_a_job_gives_a_message(user, lungs, correction, segmentation, action, victim):
    owner = lungs if action == "applyButton" else correction
    user.wait_until(lambda: lungs.panel.idle)
    qt.QTimer.singleShot(0, lambda: slicer.mrmlScene.RemoveNode(slicer.util.getNode(victim)))
    getattr(owner.ui, action).click()
    assert f"{victim} was deleted" in owner.status.text


@pytest.mark.parametrize("whole_scene", [False, True])
def test_a_ct_is_freed_when_it_leaves_the_scene(user, panel, lungs, phantom_file, whole_scene):
    ct = vtk.vtkWeakReference()
    ct.Set(user.load_volume(phantom_file))
    user.click(lungs.ui.applyButton)
    user.wait_until(lambda: panel.idle)
    user.go_to(None)
    user.close_scene() if whole_scene else slicer.mrmlScene.RemoveNode(lungs.volume)
    gc.collect()
    assert ct.Get() is None


def test_a_script_gets_a_sample_in_slicers_usual_way(user, panel):
    film = SampleData.downloadSample("ChestRadiograph")
    assert (film.GetName(), film.GetImageData().GetDimensions()[2]) == ("ChestRadiograph", 1)


def test_a_sample_is_segmented_from_the_data_modules_menu(user, panel, section, lungs, volume):
    film, radiograph = sample("ChestRadiograph"), section("RadiographSection")
    user.go_to(None)
    for chosen, owner, other in ((film, radiograph, lungs), (volume, lungs, radiograph)):
        context_menu(chosen)["Segment lungs"].trigger()
        user.wait_until(lambda: panel.idle)
        assert segments.source_volume(owner.result) is chosen
        assert (panel.isEntered, owner.isOpen, other.isOpen) == (True, True, False)
    assert not context_menu(lungs.result)
    assert "Find nodules" not in context_menu(film)


def test_the_links_under_help_open_the_installed_pages(panel):
    about, titles = slicer.modules.lungasmseg, []
    for address in re.findall('href="(.*?)"', about.helpText + about.acknowledgementText):
        qt.QDesktopServices.openUrl(qt.QUrl(address))
        titles.append(module.shared()[0].browser.toPlainText().partition("\n")[0])
    module.shared()[0].browser.close()
    assert [title.split()[0] for title in titles] == ["LungASMSeg:", "Shipped", "BSD"]


def test_the_manuals_pictures_fit_its_window(user, panel):
    qt.QDesktopServices.openUrl(qt.QUrl("lungseg-manual:docs/lungasmseg.md"))
    browser = module.shared()[0].browser
    user.panel_picture(panel)
    sizes = browser.document.size.width(), browser.viewport().width
    browser.close()
    assert sizes[0] <= sizes[1]


def test_a_scene_of_the_first_release_gains_tags_and_keeps_later_edits(user, lungs, segmentation, remove_mass):
    for segment_id in segmentation.GetSegmentation().GetSegmentIDs():
        segmentation.GetSegmentation().GetSegment(segment_id).RemoveTag("DICOM.SegmentAlgorithmType")
        segmentation.RemoveAttribute(f"LungSeg.Computed.{segment_id}")
    user.save_and_reopen_scene()
    assert tagged_type(lungs.result, "right_lung") == "AUTOMATIC"
    before = voxels(lungs.result, "right_lung").sum()
    painted = user.segment_editor.stroke(lungs.result, "right_lung", np.s_[:3, :3, :3])
    remove_mass()
    assert voxels(lungs.result, "right_lung")[painted].all()
    assert voxels(lungs.result, "right_lung").sum() < before
