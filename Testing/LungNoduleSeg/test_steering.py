"""Points, diameters and merging, and what the review of a candidate shows."""

import threading

import numpy as np
import pytest
import slicer

from lungseg.ct.phantom import MASS_CENTRE, NODULES
from lungseg.mrml.points import points_lps, swap_ras_lps
from lungseg.nodules.result import METHODS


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
    assert int(row[2]) - 1 == pytest.approx(
        phantom.image.TransformPhysicalPointToContinuousIndex(centres[0])[2], abs=0.51
    )
    outline, lungs = map(slicer.util.getNode, ("Outline of the candidate", "Lungs around the nodules"))
    assert outline.GetDisplayVisibility() and lungs.GetDisplayVisibility()
    assert outline.GetPolyData().GetCenter() == pytest.approx(swap_ras_lps(centres[0]), abs=1.5)
    low, high = np.reshape(lungs.GetPolyData().GetBounds(), (3, 2)).T
    assert all(((low < swap_ras_lps(each)) & (swap_ras_lps(each) < high)).all() for each in centres)
    assert not reader.study.nodules()
    reader.user.go_to(None)
    assert not (outline.GetDisplayVisibility() or lungs.GetDisplayVisibility())


def test_the_soft_tissue_window_is_one_tick_away_and_follows_the_views(reader, nodule, volume, centres):
    display, check = volume.GetDisplayNode(), reader.scan.ui.softTissueCheck
    reader.press(check)
    reader.click_at(centres[1])
    assert (display.GetWindow(), display.GetLevel(), check.checked) == (400, 40, True)
    reader.press(check)
    assert (display.GetWindow(), display.GetLevel()) == (1500, -500)
    reader.press(check)
    display.SetWindowLevel(900, 0)
    assert not check.checked


def test_comparing_the_methods_changes_nothing_until_one_is_used(reader, nodule, centres):
    ui = reader.methods.ui
    reader.press(ui.compareButton)
    rows = reader.rows(ui.methodTable)
    assert len(rows) == len(METHODS) and rows[0][3] == "1.000"
    assert all(0.6 < float(row[3]) < 1 for row in rows[1:])
    assert reader.nodules.selected.result.method == "auto" and not reader.nodules.ui.undoButton.enabled
    reader.pick(ui.methodTable, 3)
    outline = slicer.util.getNode("Outline of the method")
    assert outline.GetPolyData().GetCenter() == pytest.approx(swap_ras_lps(centres[0]), abs=1.5)
    reader.press(ui.useButton)
    result = reader.nodules.selected.result
    assert (result.method, f"{result.measurements.volume_mm3:.0f} mm³") == (list(METHODS)[3], rows[3][2])
    reader.pick(ui.methodTable, 1)
    reader.click_at(centres[1])
    assert not (reader.rows(ui.methodTable) or outline.GetDisplayVisibility())


@pytest.mark.parametrize("action", ["Nodule", "Mass", "close the scene"])
def test_the_user_can_act_while_the_lungs_are_found(
    with_lobes, reader, coarse_phantom, phantom_lungs, monkeypatch, action
):
    """A nodule is outlined at once. A mass needs the lungs, and so asks for them itself."""
    user, tables, calls = reader.user, [], []
    point = {"Nodule": NODULES[0].centre_lps, "Mass": MASS_CENTRE}.get(action)

    def slow_lungs(image, *_, progress):
        calls.append(image)
        if len(calls) == 1:
            user.click_in_view(swap_ras_lps(point)) if point else user.close_scene()
        progress(0.5, "Finding the lungs")
        if threading.current_thread() is threading.main_thread():  # A mass asks for the lungs in a thread.
            tables.append(reader.rows(reader.nodules.ui.noduleTable))
        return phantom_lungs

    monkeypatch.setattr("lungseg.study.parts.lungs.segment_lungs", slow_lungs)
    user.load_volume(coarse_phantom.image)
    reader.press(reader.nodules.ui.addButton)
    if point:
        listed = tables[0] if action == "Nodule" else reader.rows(reader.nodules.ui.noduleTable)
        assert [row[0] for row in listed] == [f"{action} 1"]
        assert reader.nodules.selected.result.measurements.lobe
        assert slicer.util.getNode("Lungs around the nodules").GetDisplayVisibility()
    else:
        assert not (tables or user.desktop.dialogs or user.shown_nodes())
