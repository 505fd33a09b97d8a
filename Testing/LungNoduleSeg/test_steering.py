"""Points, diameters and merging, and what the review of a candidate shows."""

import numpy as np
import pytest
import slicer

from lungseg.mrml.points import points_lps, swap_ras_lps


def test_a_point_is_added_dragged_and_taken_back_and_survives_reopening(reader, nodule, centres):
    ui, (first, second) = reader.nodules.ui, (tuple(np.add(centres[0], (step, 0, 0))) for step in (4, -4))
    assert not reader.click_at(first, ui.excludeButton).holds(first)
    points = reader.nodules.points.lists["exclude"]
    points.InvokeEvent(points.PointStartInteractionEvent)
    points.SetNthControlPointPositionWorld(0, *swap_ras_lps(second))
    reader.panel.refresh()
    points.InvokeEvent(points.PointEndInteractionEvent)
    reader.settle()
    assert [reader.nodules.selected.holds(each) for each in (first, second)] == [True, False]
    reader.press(ui.undoButton)
    np.testing.assert_allclose(points_lps(points), [first])
    reader.user.save_and_reopen_scene()
    reader.settle()
    np.testing.assert_allclose(points_lps(reader.nodules.points.lists["exclude"]), [first])
    reader.nodules.points.lists["exclude"].RemoveNthControlPoint(0)
    reader.settle()
    assert reader.nodules.selected.result.measurements.volume_mm3 == nodule.result.measurements.volume_mm3


def test_a_point_keeps_what_the_user_painted(reader, nodule, centres):
    reader.erase_top(nodule)
    beside = tuple(np.add(centres[0], (7.5, 0, -1.5)))
    steered = reader.click_at(beside, reader.nodules.ui.includeButton)
    assert (steered.holds(beside), steered.holds(np.add(centres[0], (-2, 0, 4)))) == (True, False)


def test_a_nodule_is_added_by_its_diameter_and_merged_and_parted_again(reader, nodule, centres):
    reader.user.click(reader.nodules.ui.diameterButton)
    for step in (-3.5, 3.5):
        reader.user.click_in_view(swap_ras_lps(np.add(centres[1], (step, 0, 0))))
        reader.settle()
    sizes = [each.result.measurements.volume_mm3 for each in reader.study.nodules()]
    assert reader.nodules.selected.holds(centres[1])
    reader.choose(reader.nodules.ui.mergeBox, nodule.key)
    (whole,) = reader.study.nodules()
    assert (whole.name[-1], whole.result.measurements.volume_mm3) == ("2", pytest.approx(sum(sizes)))
    reader.press(reader.nodules.ui.undoButton)
    assert [each.result.measurements.volume_mm3 for each in reader.study.nodules()] == sizes


def test_a_candidate_shows_its_slice_its_outline_and_the_lungs_before_it_is_accepted(
    reader, searched, phantom, centres
):
    row = reader.rows(reader.find.ui.candidateTable)[0]
    assert int(row[2]) == pytest.approx(phantom.image.TransformPhysicalPointToContinuousIndex(centres[0])[2], abs=0.51)
    outline, lungs = map(slicer.util.getNode, ("Outline of the candidate", "Lungs around the candidate"))
    assert outline.GetDisplayVisibility() and lungs.GetDisplayVisibility()
    assert outline.GetPolyData().GetCenter() == pytest.approx(swap_ras_lps(centres[0]), abs=1.5)
    low, high = np.reshape(lungs.GetPolyData().GetBounds(), (3, 2)).T
    assert all(((low < swap_ras_lps(each)) & (swap_ras_lps(each) < high)).all() for each in centres)
    assert not reader.study.nodules()
    reader.user.go_to(None)
    assert not (outline.GetDisplayVisibility() or lungs.GetDisplayVisibility())
