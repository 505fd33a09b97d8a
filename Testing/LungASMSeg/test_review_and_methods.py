"""Reviewing the density of a cohort, and comparing the methods."""

import csv
import shutil

import pytest
import slicer
from host import gui
from host.reader import Reader

from lungseg.cli import main
from lungseg.mrml import segments


@pytest.fixture
def run_cohort(user, section, phantom_file, tmp_path, monkeypatch):
    """Runs a job of the cohort section on one phantom, in this process."""
    cohort, scans = section("LungCohortSection"), tmp_path / "scans"
    scans.mkdir()
    shutil.copy(phantom_file, scans / "a.nii.gz")
    monkeypatch.setattr("lungseg.cohort.local.run_locally", lambda tasks, *_: ((e, e.run()) for e in tasks))
    monkeypatch.setattr(cohort, "runChild", lambda words, _finished: main([*words, "--format", "json"]))
    cohort.ui.inputPath.currentPath, cohort.ui.outputPath.currentPath = str(scans), str(tmp_path / "out")

    def run(job):
        cohort.ui.jobBox.currentIndex = cohort.ui.jobBox.findData(job)
        user.click(cohort.ui.runButton)

    return run


def test_the_density_of_a_cohort_is_reviewed_and_a_moved_fissure_reaches_the_tables(
    user, panel, section, run_cohort, tmp_path
):
    review, lobes = section("LungReviewSection"), section("LobesSection")

    def press(button):
        user.click(button)
        user.wait_until(lambda: panel.idle)

    def upper_lobe_ml():
        with (tmp_path / "out" / "summary.csv").open(encoding="utf-8") as file:
            return float(next(csv.DictReader(file))["left_upper_lobe_ml"])

    run_cohort("density")
    press(review.ui.startButton)
    assert review.isOpen and lobes.isOpen and review.ui.acceptButton.visible
    before, shown = upper_lobe_ml(), {row[0]: row[1] for row in Reader.rows(lobes.ui.densityTable)}
    assert float(shown["Left upper lobe"]) == pytest.approx(before, rel=0.02)
    press(lobes.ui.leftObliqueButton)
    user.click_in_view((-85, -55, -30))
    user.wait_until(lambda: panel.idle)
    press(review.ui.acceptButton)
    assert upper_lobe_ml() > before + 200

    review.ui.studyBox.currentIndex = 0
    user.wait_until(lambda: panel.idle)
    assert lobes.ui.undoButton.enabled, "the point on the fissure is back"
    press(review.ui.endButton)
    assert not (user.desktop.dialogs or user.shown_nodes())
    assert review.isOpen and not lobes.isOpen
    lobes.open()
    assert not review.ui.startButton.visible


def test_candidates_that_nobody_has_seen_cannot_be_accepted_here(
    user, section, run_cohort, planted_search, monkeypatch
):
    monkeypatch.setattr("lungseg.study.parts.search.detect_nodules", planted_search)
    monkeypatch.setattr(section("LungCohortSection"), "arguments", lambda job: [])
    section("LungCohortSection").ui.jobBox.addItem("Whole study", "report")
    run_cohort("report")
    user.click(section("LungReviewSection").ui.startButton)
    assert "LungNoduleSeg" in user.desktop.dialogs[-1]
    assert not slicer.util.getNodesByClass("vtkMRMLVolumeNode")


def test_the_density_job_takes_the_thresholds_and_refuses_settings_that_it_would_ignore(user, section, lungs, volume):
    cohort = section("LungCohortSection")
    section("LobesSection").ui.laaSpin.value = -910
    assert cohort.arguments("density")[:2] == ["--laa", "-910"]
    user.click(lungs.ui.medianCheck)
    assert "usual settings" in cohort.obstacle("density")


def test_the_methods_are_compared_with_the_shown_lungs_and_one_can_be_used(user, section, lungs, segmentation):
    ui = section("LungMethodsSection").ui
    user.click(ui.compareButton)
    network, _paper, otsu, _iterative = Reader.rows(ui.methodTable)
    assert (network[3], otsu[2]) == ("1.000", "0") and float(network[2]) > 20 and float(otsu[3]) < 0.999
    assert "recovered" in segments.segment_ids(segmentation)
    ui.methodTable.setCurrentCell(2, 0)
    assert slicer.util.getNode("Outline of the method").GetDisplayVisibility()
    user.click(ui.useButton)
    assert not lungs.settings.recover_tissue and "recovered" not in segments.segment_ids(segmentation)


def test_your_own_model_gets_rows_of_its_own_and_a_bad_one_spoils_no_others(
    user, section, lungs, segmentation, tmp_path
):
    methods = section("LungMethodsSection")
    lungs.useModel(tmp_path / "gone.npz")
    user.click(methods.ui.compareButton)
    assert [row[0] for row in Reader.rows(methods.ui.methodTable)][:2] == [
        "Network and shape model",
        "Shape model (the paper)",
    ]
    assert "Your model alone: " in methods.status.text and "gone.npz" in methods.status.text


def test_every_choice_can_be_read_in_its_closed_box(user, panel):
    for box in slicer.util.findChildren(panel.parent, className="QComboBox"):
        user.reveal(box)
        assert user.clipped_choices(panel) == []


def test_a_place_in_a_warning_is_a_link_to_that_place(user, lungs, volume):
    lungs.status.say("", ["Look <here>, at LPS (10, -20.5, 30)."])
    label = lungs.status.label
    user.panel_picture(lungs.panel)
    gui.click(label, label.fontMetrics().horizontalAdvance("⚠ Look <here>, at LPS"), label.height // 2)
    offsets = [abs(user.view(name).GetSliceOffset()) for name in ("Yellow", "Green", "Red")]
    assert offsets == pytest.approx([10, 20.5, 30])
