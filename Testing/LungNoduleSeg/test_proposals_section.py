"""Staging from the image, in the panel."""

import numpy as np
import pytest
import slicer
from chests import NODES, proposed_study

from lungseg.mrml import segments
from lungseg.mrml.meshes import outline_mesh
from lungseg.mrml.whole_study import show_study


@pytest.fixture
def ui(reader):
    reader.scan.startOn(show_study(proposed_study(), "Chest"))
    reader.settle()
    reader.press(reader.staging.ui.proposeButton)
    return reader.staging.ui


def axial_height():
    return slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed").GetSliceOffset()


def test_a_few_answers_give_a_stage_which_outlasts_edits_and_the_scene(reader, ui):
    assert "abuts the chest wall" in reader.rows(ui.proposalTable)[0][0].replace("\n", " ")
    reader.press(ui.yesButton)
    assert axial_height() == pytest.approx(NODES["4R"][0][2], abs=5)
    reader.press(ui.yesButton)
    reader.user.desktop.answers.append(True)
    reader.press(ui.confirmButton)
    assert "cT3 N2a M0" in ui.verdictLabel.text
    assert reader.user.out_of_sight(reader.panel) == (0, 0)

    reader.click_at(NODES["7"][0], ui.nodeButton)
    assert "cT3 N2b M0" in ui.verdictLabel.text
    reader.choose(ui.stationBox, "4L")
    assert "cT3 N3 M0" in ui.verdictLabel.text
    reader.press(ui.removeButton)
    assert "lymph_node_2" not in segments.segment_ids(reader.study.node)
    reader.press(ui.undoButton)
    assert ("N3" in ui.verdictLabel.text, reader.study.otherSegmentIds()) == (True, [])

    def shrink(voxels):
        voxels[:, :, round(np.nonzero(voxels)[2].mean()) :] = 0
        return voxels

    reader.paint(segments.segment_ids(reader.study.node)["lymph_node_2"], shrink)
    nodes = [(each.result.station, each.is_involved, each.short_axis_mm) for each in reader.study.current().lymph_nodes]
    assert [each[:2] for each in nodes] == [("4R", True), ("4L", False)]
    reader.user.save_and_reopen_scene()
    reader.settle()
    assert [(e.result.station, e.is_involved, e.short_axis_mm) for e in reader.study.current().lymph_nodes] == nodes
    assert "cT3 N2a M0" in ui.verdictLabel.text


def test_a_proposed_node_is_outlined_and_is_not_denied_without_a_question(reader, ui):
    reader.press(ui.noButton)
    outline = slicer.util.getNode("Place to check").GetPolyData().GetBounds()
    assert not reader.study.current().lymph_nodes
    reader.user.desktop.answers.append(False)
    reader.press(ui.confirmButton)
    assert "station 4R" in reader.user.desktop.dialogs[-1] and "N0" not in ui.verdictLabel.text
    reader.press(ui.yesButton)
    assert outline == pytest.approx(outline_mesh(reader.study.current().lymph_nodes[0].result.mask).GetBounds())
