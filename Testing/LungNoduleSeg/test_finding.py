"""Searching, and stepping through the candidates."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
import qt
import slicer
from host import gui

from lungseg.errors import Cancelled
from lungseg.nodules.detection.result import NOTHING_FOUND, Candidate, Detection
from lungseg.study.parts import lesions


def decisions(reader):
    return [row[0].split(maxsplit=1)[1] for row in reader.rows(reader.find.ui.candidateTable)]


def test_candidates_are_listed_and_none_is_staged_unasked(reader, searched, volume, centres):
    assert decisions(reader) == ["To review"] * 3
    assert reader.logic.assessment(volume).verdicts == ()
    assert "neither accepted nor rejected: 3" in reader.logic.findings(volume).warnings[0]
    ring = slicer.util.getNode("Current candidate").GetPolyData()
    assert np.multiply(ring.GetCenter(), (-1, -1, 1)) == pytest.approx(centres[0], abs=0.1)


def test_each_decision_goes_on_to_the_next_candidate(reader, searched, centres):
    for button in (reader.find.ui.rejectButton, reader.find.ui.acceptButton, reader.find.ui.rejectButton):
        reader.press(button)
    assert decisions(reader) == ["✗ Rejected", "✓ Nodule 1", "✗ Rejected"]
    assert [each.holds(centres[1]) for each in reader.study.nodules()] == [True]
    assert not reader.find.ui.acceptButton.enabled
    assert not slicer.util.getNode("Current candidate").GetDisplayVisibility()


def test_after_the_last_candidate_the_views_show_the_nodule_that_the_panel_describes(reader, searched, centres):
    for button in (reader.find.ui.acceptButton, reader.find.ui.rejectButton, reader.find.ui.rejectButton):
        reader.press(button)
    middle = slicer.util.arrayFromVTKMatrix(reader.user.view("Red").GetSliceToRAS())[:3, 3]
    assert reader.nodules.isOpen and middle * (-1, -1, 1) == pytest.approx(centres[0], abs=4)


def test_an_accepted_nodule_takes_one_row_however_often_it_was_found(reader, volume, centres, monkeypatch):
    points = [centres[0], tuple(np.add(centres[0], (3, 0, 0))), centres[1]]
    found = Detection(tuple(Candidate(point, 0.99, 8.0) for point in points), (), "known")
    monkeypatch.setattr("lungseg.study.parts.search.detect_nodules", lambda image, lungs, method, progress, **_: found)
    reader.press(reader.find.ui.findButton)
    reader.press(reader.find.ui.acceptButton)
    assert decisions(reader) == ["✓ Nodule 1", "To review"]


def test_accept_takes_the_outline_that_was_previewed(reader, searched, monkeypatch):
    assert slicer.util.getNode("Outline of the candidate").GetDisplayVisibility()
    clicks, outline = [], lesions.outline_lesion
    monkeypatch.setattr(lesions, "outline_lesion", lambda *a, **k: clicks.append(k["point_lps"]) or outline(*a, **k))
    reader.press(reader.find.ui.acceptButton)
    assert decisions(reader)[0] == "✓ Nodule 1"
    assert clicks == [reader.find.candidates[1].pointLps], "only the next candidate is outlined"


def test_one_key_decides(reader, searched):
    window = reader.panel.parent.window()
    window.activateWindow()
    reader.user.wait_until(lambda: window.isActiveWindow)
    for key, row in (("y", 0), ("n", 1)):
        gui.type_text(window, key)
        reader.user.wait_until(lambda row=row: decisions(reader)[row] != "To review" and reader.panel.idle, 10)
    assert decisions(reader) == ["✓ Nodule 1", "✗ Rejected", "To review"]


def test_the_focus_stays_where_it_was_during_a_job(reader, searched):
    window, table = reader.panel.parent.window(), reader.find.ui.candidateTable
    window.activateWindow()
    reader.user.wait_until(lambda: window.isActiveWindow)
    table.setFocus()
    gui.type_text(table, "y")
    reader.user.wait_until(lambda: reader.study.nodules() and reader.panel.idle, 10)
    assert table.hasFocus()


def test_no_candidate_can_be_decided_once_the_user_has_turned_to_a_nodule(reader, searched, centres):
    reader.click_at(centres[1])
    assert decisions(reader) == ["To review", "✓ Nodule 1", "To review"]
    assert not reader.find.ui.rejectButton.enabled


def test_a_decision_can_be_reversed(reader, searched):
    for button, decision, count in [
        ("acceptButton", "✓ Nodule 1", 1),
        ("rejectButton", "✗ Rejected", 0),
        ("acceptButton", "✓ Nodule 2", 1),
    ]:
        reader.pick(reader.find.ui.candidateTable, 0)
        reader.press(getattr(reader.find.ui, button))
        assert (decisions(reader)[0], len(reader.study.nodules())) == (decision, count)


def test_a_candidate_that_cannot_be_outlined_stays_open(reader, searched):
    reader.pick(reader.find.ui.candidateTable, 2)
    reader.press(reader.find.ui.acceptButton)
    assert "Nothing was outlined" in reader.find.status.text
    assert decisions(reader) == ["To review"] * 3


def test_the_slider_filters_and_never_hides_an_accepted_candidate(reader, searched):
    reader.find.ui.sensitivitySlider.value = 1
    reader.pick(reader.find.ui.candidateTable, 3)
    reader.press(reader.find.ui.acceptButton)
    reader.find.ui.sensitivitySlider.value = 0
    ranks = [row[0][0] for row in reader.rows(reader.find.ui.candidateTable)]
    assert (ranks[0], ranks[-1], "3" in ranks) == ("1", "4", False)


def test_decisions_survive_a_second_search_and_reopening(reader, searched):
    reader.press(reader.find.ui.acceptButton)
    reader.press(reader.find.ui.rejectButton)
    reader.press(reader.find.ui.findButton)
    reader.user.save_and_reopen_scene()
    reader.settle()
    assert decisions(reader) == ["✓ Nodule 1", "✗ Rejected", "To review"]
    assert slicer.mrmlScene.GetFirstNodeByName("Current candidate") is None


def test_an_empty_list_rules_nothing_out(reader, volume, monkeypatch):
    monkeypatch.setattr(
        "lungseg.study.parts.search.detect_nodules",
        lambda image, lungs, method, progress, **_: Detection((), ("Thick.",), ""),
    )
    reader.press(reader.find.ui.findButton)
    assert reader.find.ui.summaryLabel.text == NOTHING_FOUND
    assert "Thick." in reader.find.status.text
    assert list(reader.logic.findings(volume).warnings) == ["Thick.", NOTHING_FOUND]


@pytest.mark.parametrize("interruption", ["cancel", "close the scene"])
def test_an_interrupted_search_leaves_nothing_behind(reader, volume, monkeypatch, interruption):
    """The search reports no progress here, and the panel does not wait for its end."""
    has_begun, is_released = threading.Event(), threading.Event()

    def search(*_, **__):
        has_begun.set()
        assert is_released.wait(60)
        raise Cancelled

    def interrupt():
        if not has_begun.is_set():
            qt.QTimer.singleShot(10, interrupt)
        else:
            reader.find.status.cancelButton.click() if interruption == "cancel" else reader.user.close_scene()

    monkeypatch.setattr("lungseg.study.parts.search.detect_nodules", search)
    interrupt()
    reader.press(reader.find.ui.findButton)
    is_released.set()
    assert slicer.util.getNodesByClass("vtkMRMLSegmentationNode") == []
    assert reader.user.desktop.dialogs == []
    assert reader.find.ui.findButton.enabled == (interruption == "cancel")


def test_the_cohort_job_gets_the_sensitivity_and_no_entries(reader, nodule):
    reader.enter(setting="staging")
    reader.find.ui.sensitivitySlider.value = 0.7
    assert reader.cohort.arguments("nodules") == ["--sensitivity", "0.7"]


def test_the_last_decision_turns_to_the_nodules_and_the_next_scan_starts_with_the_search(reader, searched):
    for _candidate in range(3):
        assert reader.find.isOpen
        reader.press(reader.find.ui.rejectButton)
    assert reader.nodules.isOpen and not reader.find.ui.findButton.visible
    assert "read the scan as well" in reader.nodules.status.text
    reader.user.close_scene()
    assert reader.find.ui.findButton.visible


def test_a_row_gives_dicoms_own_number_of_its_slice(reader, searched, volume, monkeypatch):
    counted = int(reader.rows(reader.find.ui.candidateTable)[0][2])
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(map(str, range(volume.GetImageData().GetDimensions()[2]))))
    database = SimpleNamespace(isOpen=True, instanceValue=lambda uid, tag: {"0020,0013": str(500 - int(uid))}[tag])
    monkeypatch.setattr(slicer, "dicomDatabase", database, raising=False)
    reader.panel.refresh()
    assert int(reader.rows(reader.find.ui.candidateTable)[0][2]) == 501 - counted
