"""LungNoduleSeg among Slicer's other modules: Segment Editor, Markups, Data and Sample Data."""

import gc

import numpy as np
import pytest
import qt
import slicer
import vtk
from host import hierarchy
from host.other_modules import context_menu
from host.transforms import put_under_matrix, put_under_slice_shifts

from lungseg.mrml import segments
from lungseg.mrml.points import swap_ras_lps


def types(reader):
    return {each.name: each.algorithm_type for each in reader.logic.findings(reader.study.volume).segments}


def test_each_segment_says_how_it_came_about(reader, searched, centres):
    reader.press(reader.find.ui.acceptButton)
    reader.click_at(centres[2])
    node, editor = reader.study.node, reader.user.segment_editor
    reader.press(reader.nodules.ui.drawButton)
    editor.stroke(node, editor.node.GetSelectedSegmentID(), np.s_[60:63, 100:104, 60:64])
    editor.stroke(node, node.GetSegmentation().AddEmptySegment("", "Scar"), np.s_[70, 100:104, 60:64])
    expected = {"Nodule 1": "automatic", "Nodule 2": "semiautomatic", "Nodule 3": "manual", "Scar": "manual"}
    assert types(reader) == expected
    for segment_id in node.GetSegmentation().GetSegmentIDs():  # as release 0.1.0 saved them
        node.GetSegmentation().GetSegment(segment_id).RemoveTag("DICOM.SegmentAlgorithmType")
    reader.user.go_to(reader.panel)
    reader.user.save_and_reopen_scene()
    assert types(reader) == expected
    reader.erase_top(reader.study.nodules()[0])
    assert types(reader)["Nodule 1"] == "semiautomatic"


def test_segment_editors_undo_spares_a_nodule_that_was_added_since(reader, nodule, centres):
    editor = reader.user.segment_editor
    editor.stroke(reader.study.node, nodule.segmentId, np.s_[60, 100, 60])
    reader.click_at(centres[1])
    editor.undo()
    assert len(reader.study.nodules()) == 2


@pytest.mark.parametrize("has_list", [False, True])
def test_the_users_next_point_is_no_nodule(reader, volume, centres, has_list):
    mine = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode") if has_list else None
    logic = slicer.app.applicationLogic()
    logic.GetInteractionNode().SetPlaceModePersistence(has_list)
    reader.click_at(centres[0])
    assert reader.lines()
    assert logic.GetSelectionNode().GetActivePlaceNodeID() == (mine and mine.GetID())
    assert logic.GetInteractionNode().GetPlaceModePersistence() == has_list


def test_only_the_first_nodule_moves_the_3d_view(reader, volume, centres):
    camera = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCameraNode")
    camera.SetPosition(1, 2, 3)
    reader.click_at(centres[0])
    assert camera.GetPosition() != (1, 2, 3)
    camera.SetPosition(1, 2, 3)
    reader.click_at(centres[1])
    reader.user.save_and_reopen_scene()
    reader.settle()
    assert camera.GetPosition() == (1, 2, 3)


def test_results_are_filed_under_the_study(reader, volume, centres):
    hierarchy.file_under_study(volume)
    reader.click_at(centres[0])
    reader.press(reader.nodules.ui.histogramButton)
    kinds = ("vtkMRMLSegmentationNode", "vtkMRMLMarkupsNode", "vtkMRMLTableNode", "vtkMRMLPlotChartNode")
    listed = (node for kind in kinds for node in slicer.util.getNodesByClass(kind) if not node.GetHideFromEditors())
    assert set(map(hierarchy.parent_name, listed)) == {"Study"}


def test_undo_brings_back_a_deleted_nodule_with_its_edits_and_entries(reader, searched):
    ui = reader.nodules.ui
    assert not ui.undoButton.enabled
    reader.press(reader.find.ui.acceptButton)
    reader.erase_top(reader.nodules.selected)
    reader.enter(lobe="right-upper")
    before, lines = reader.nodules.selected, reader.lines()
    reader.user.desktop.answers.append(True)
    reader.press(ui.deleteButton)
    reader.press(reader.find.ui.acceptButton)
    reader.enter(setting="incidental")
    assert ui.undoButton.toolTip == "<p>Undo deleting Nodule 1.</p>"
    reader.press(ui.undoButton)
    back = reader.nodules.selected
    assert (back.isHandmade, back.result.measurements) == (True, before.result.measurements)
    assert (back.key, back.record.prompt, back.record.facts) == (before.key, before.record.prompt, before.record.facts)
    assert lines.items() <= reader.lines().items()
    assert [each.name for each in reader.study.nodules()] == ["Nodule 1", "Nodule 2"]
    assert reader.study.record.state.patient.entered() == {"setting": "incidental"}
    assert reader.find.candidates[0].nodule.key == back.key


def test_undo_goes_back_through_each_new_outline_and_asks_about_later_edits(reader, nodule):
    ui, answers = reader.nodules.ui, reader.user.desktop.answers
    reader.erase_top(nodule)
    edited = reader.voxel_count(nodule)
    answers.append(True)
    reader.press(ui.looserButton)
    loose = reader.voxel_count(nodule)
    reader.press(ui.looserButton)
    reader.enter(lobe="right-upper")
    reader.erase_top(nodule)
    answers += [False, True]
    reader.press(ui.undoButton)
    assert ui.loosenessValue.text == "+0.5"
    for count, looseness in ((loose, "+0.25"), (edited, "0")):
        reader.press(ui.undoButton)
        assert (reader.voxel_count(nodule), ui.loosenessValue.text) == (count, looseness)
    assert reader.nodules.selected.record.facts.entered() == {"lobe": "right-upper"}
    assert not ui.undoButton.enabled


@pytest.mark.parametrize("is_hardened", [False, True])
def test_undo_follows_a_ct_that_was_moved(reader, volume, nodule, centres, is_hardened):
    ui, first = reader.nodules.ui, reader.voxel_count(nodule)
    reader.press(ui.looserButton)
    other = reader.click_at(centres[1])
    reader.press(ui.deleteButton)
    turn = np.array([[0.8, -0.6, 0, 30], [0.6, 0.8, 0, -20], [0, 0, 1, 50], [0, 0, 0, 1]])
    put_under_matrix(volume, turn)
    reader.settle()
    for each in (reader.study.node, volume) if is_hardened else ():
        each.HardenTransform()
    reader.enter(lobe="right-upper")
    reader.press(ui.undoButton)
    reader.press(ui.undoButton)
    back = reader.study.nodules()
    assert [each.key for each in back] == [nodule.key, other.key]
    for now, old, centre in zip(back, (nodule, other), centres, strict=False):
        moved = swap_ras_lps((turn @ [*swap_ras_lps(centre), 1])[:3])
        assert now.holds(moved) and now.record.prompt.point_lps == pytest.approx(moved, abs=0.01)
        assert now.result.measurements.centre_lps == pytest.approx(moved, abs=1) and not now.isEdited
        assert now.result.measurements.volume_mm3 == pytest.approx(old.result.measurements.volume_mm3)
    assert reader.voxel_count(back[0]) == first and back[0].record.facts.lobe == "right-upper"


def test_undo_is_refused_while_the_ct_is_warped(reader, volume, nodule):
    reader.press(reader.nodules.ui.looserButton)
    put_under_slice_shifts(volume, -200, 200, [0, 6, -4, 9, 0])
    reader.press(reader.nodules.ui.undoButton)
    assert "warped" in reader.nodules.status.text
    volume.SetAndObserveTransformNodeID(None)
    reader.press(reader.nodules.ui.undoButton)
    assert reader.nodules.ui.loosenessValue.text == "0"


@pytest.mark.parametrize("victim", ["CT", "CT nodules", "Nodule 1"])
def test_deleting_something_during_looser_gives_a_message(reader, nodule, victim):
    node = reader.study.node

    def delete():
        if victim == "Nodule 1":
            node.RemoveSegment(nodule.segmentId)
        else:
            slicer.mrmlScene.RemoveNode(slicer.util.getNode(victim))

    qt.QTimer.singleShot(0, delete)
    reader.nodules.ui.looserButton.click()
    reader.settle()
    assert f"{victim} was deleted" in reader.nodules.status.text


@pytest.mark.parametrize("victim", ["CT", "CT nodules"])
@pytest.mark.parametrize("button", ["findButton", "acceptButton"])
def test_deleting_a_node_during_a_search_or_accept_gives_a_message(reader, searched, monkeypatch, button, victim):
    monkeypatch.undo()
    qt.QTimer.singleShot(0, lambda: slicer.mrmlScene.RemoveNode(slicer.util.getNode(victim)))
    getattr(reader.find.ui, button).click()
    reader.settle()
    assert f"{victim} was deleted" in reader.find.status.text
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")


def test_a_row_whose_segment_has_just_gone_gives_a_message(reader, nodule, centres):
    reader.click_at(centres[1])
    reader.study.node.RemoveSegment(nodule.segmentId)
    reader.pick(reader.nodules.ui.noduleTable, 0)
    assert "deleted" in reader.nodules.status.text


@pytest.mark.parametrize("whole_scene", [False, True])
def test_a_ct_is_freed_when_it_leaves_the_scene(reader, phantom, centres, whole_scene):
    ct = vtk.vtkWeakReference()
    ct.Set(reader.user.load_volume(phantom.image))
    reader.click_at(centres[0])
    reader.press(reader.nodules.ui.looserButton)
    reader.user.go_to(None)
    reader.user.close_scene() if whole_scene else slicer.mrmlScene.RemoveNode(reader.scan.volume)
    gc.collect()
    assert ct.Get() is None


def test_the_self_test_passes(reader):
    slicer.selfTests["LungNoduleSeg"]()
    assert slicer.util.getNode("Phantom nodules").GetSegmentation().GetNumberOfSegments() == 1


def test_the_sample_is_searched_from_the_data_modules_menu(reader, coarse_phantom):
    reader.user.load_volume(coarse_phantom.image[:9, :9, :9])
    (source,) = (each for each in slicer.modules.sampleDataSources["LungSegExtension"] if "Nodules" in each.sampleName)
    sample = source.customDownloader(source)
    reader.user.go_to(None)
    context_menu(sample)["Find nodules"].trigger()
    reader.settle()
    assert segments.source_volume(reader.study.node) is sample
    assert reader.find.candidates


@pytest.mark.parametrize("name", ["Nodule 1", "Spiculated lesion in the right upper lobe", "RUL_0123456789_" * 3])
def test_the_panel_fits_with_everything_open_and_cuts_off_no_name(reader, searched, centres, name):
    nodule = reader.click_at(centres[2])
    reader.study.segment(nodule.segmentId).SetName(name)
    reader.enter(setting="repeat-screening")
    reader.enter(change="new")
    for section in reader.panel.sections:
        for widget in vars(section.ui).values():
            if widget.isWidgetType():
                reader.user.reveal(widget)
        assert reader.user.out_of_sight(reader.panel)[1] == 0
    assert reader.panel.parent.minimumSizeHint.width() <= 450
    for table in (reader.nodules.ui.noduleTable, reader.find.ui.candidateTable):
        reader.user.reveal(table)
        assert table.horizontalHeader().length() <= table.viewport().width
        assert table.verticalHeader().length() <= table.viewport().height
        for row, cells in enumerate(reader.rows(table)):
            lines = cells[0].splitlines()
            assert max(map(table.fontMetrics().horizontalAdvance, lines)) < table.columnWidth(0) - 6
            assert len(lines) * table.fontMetrics().height() <= table.rowHeight(row)
    assert "".join(reader.rows(reader.nodules.ui.noduleTable)[0][0].split()) == name.replace(" ", "")
