import csv
import json
import shutil

import dicom_files
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer
from host.transforms import put_under_matrix, put_under_slice_shifts

from lungseg.mrml import segments


@pytest.fixture
def export(section):
    return section("ExportSection")


@pytest.fixture
def cohort(section):
    return section("LungCohortSection")


@pytest.fixture
def export_as(user, export):
    def act(ending, *answers):
        box = export.ui.formatBox
        box.currentIndex = next(index for index in range(box.count) if f"({ending})" in box.itemText(index))
        user.desktop.answers.extend(answers)
        user.click(export.ui.exportButton)

    return act


def test_there_is_nothing_to_export_before_apply(export, volume):
    assert not export.ui.reportButton.enabled
    assert "no result" in export.status.text


def test_the_report_is_saved_and_opened_and_names_no_node(user, export, volume, segmentation, tmp_path):
    volume.SetName("Testperson")
    segmentation.SetName("Testperson lungs")
    user.desktop.answers.append(tmp_path / "rapport é")
    user.click(export.ui.reportButton)
    assert user.desktop.opened == [tmp_path / "rapport é.html"]
    report = user.desktop.opened[0].read_text(encoding="utf-8")
    assert "Right lung" in report
    assert "Testperson" not in report


def test_every_format_on_offer_is_written(user, export, segmentation, tmp_path):
    box = export.ui.formatBox
    for index in range(box.count):
        box.currentIndex = index
        if "DICOM" not in box.currentText:
            user.desktop.answers.append(tmp_path / box.currentData)
            user.click(export.ui.exportButton)
            assert (tmp_path / box.currentData).stat().st_size > 100
    reread = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(tmp_path / "segmentation.seg.nrrd"))
    found = [segments.volume_ml(reread, id_) for id_ in reread.GetSegmentation().GetSegmentIDs()]
    ids = segmentation.GetSegmentation().GetSegmentIDs()
    assert found == pytest.approx([segments.volume_ml(segmentation, id_) for id_ in ids])


def test_exports_hold_the_users_edits_and_say_so(export_as, segmentation, tmp_path):
    edited = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, "left_lung")
    edited[:50] = 0
    slicer.util.updateSegmentBinaryLabelmapFromArray(edited, segmentation, "left_lung")
    export_as(".nii.gz", tmp_path / "a.nii.gz")
    export_as(".json", tmp_path / "a.json")
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.nii.gz")) == 2, edited > 0)
    assert "Left lung was edited by hand." in json.loads((tmp_path / "a.json").read_text())["warnings"]


def test_exports_hold_the_users_own_segments_names_and_colours(user, export, export_as, segmentation, tmp_path):
    parts = segmentation.GetSegmentation()
    mine = parts.AddEmptySegment("", "<b>Mine é", (1, 0, 0))
    parts.GetSegment(mine).SetTerminology("List~SCT^123037004^Anatomical Structure~SCT^113197003^Rib~^^~Regions~^^~^^")
    parts.GetSegment("right_lung").SetName("Rechts")
    parts.AddEmptySegment("", "Blank")
    in_lung = np.argwhere(slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, "right_lung"))[:40]
    painted = user.segment_editor.stroke(segmentation, mine, tuple(in_lung.T))
    for ending in (".nii.gz", ".json", ".seg.nrrd"):
        export_as(ending, tmp_path / f"a{ending}")
    user.desktop.answers.append(tmp_path / "a.html")
    user.click(export.ui.reportButton)

    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.nii.gz")) == 3, painted)
    table = (tmp_path / "a.json").read_text(encoding="utf-8")
    assert "Rechts" in table
    assert "Blank is empty and is left out." in json.loads(table)["warnings"]
    report = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Mine" in report
    assert "<b>Mine" not in report
    reread = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(tmp_path / "a.seg.nrrd"))
    last = reread.GetSegmentation().GetNthSegment(4)
    assert (last.GetName(), last.GetColor()) == ("<b>Mine é", (1, 0, 0))
    assert "113197003" in last.GetTerminology()
    types = [segments.algorithm_type(reread, id_) for id_ in reread.GetSegmentation().GetSegmentIDs()]
    assert types == ["automatic"] * 4 + ["manual"]


def test_a_loaded_file_is_never_overwritten(user, export, export_as, segmentation, phantom_file, tmp_path):
    other = shutil.copy(phantom_file, tmp_path)
    user.load_volume(other)
    slicer.util.setSliceViewerLayers(background=slicer.util.getNode("chest"))
    export_as(".nii.gz", other)
    assert "never overwritten" in export.status.text
    assert (tmp_path / phantom_file.name).read_bytes() == phantom_file.read_bytes()


def test_a_name_completed_to_an_existing_file_is_asked_about(export_as, segmentation, tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    export_as(".csv", tmp_path / "a", False)
    export_as(".csv", "")
    assert (tmp_path / "a.csv").read_text() == "mine"
    export_as(".csv", tmp_path / "a", True)
    assert "volume_ml" in (tmp_path / "a.csv").read_text()


def test_dicom_seg_refers_to_the_loaded_series_unless_it_was_moved(
    user, lungs, export, export_as, coarse_phantom, tmp_path
):
    slices = dicom_files.ct_slices(sitk.Clamp(coarse_phantom.image, lowerBound=-1024))
    volume = user.load_volume(dicom_files.write_in_order(slices, tmp_path / "series"))
    put_under_slice_shifts(volume, -200, 200, [0.004, -0.005] * 50)  # as for positions with two decimals
    user.click(lungs.ui.applyButton)
    user.segment_editor.stroke(lungs.result, "left_lung", np.s_[:2, :2, :2])
    user.segment_editor.stroke(lungs.result, lungs.result.GetSegmentation().AddEmptySegment("", "Rib"), np.s_[9, 9, :5])
    export_as(".dcm", tmp_path / "a.dcm")
    described = pydicom.dcmread(tmp_path / "a.dcm").SegmentSequence
    assert {each.SegmentLabel: each.SegmentAlgorithmType for each in described} == {
        **dict.fromkeys(("Right lung", "Airways", "Recovered tissue"), "AUTOMATIC"),
        "Left lung": "SEMIAUTOMATIC",
        "Rib": "MANUAL",
    }
    assert "AnatomicRegionSequence" not in described[-1]
    assert (
        pydicom.dcmread(tmp_path / "a.dcm").ReferencedSeriesSequence[0].SeriesInstanceUID == slices[0].SeriesInstanceUID
    )
    put_under_matrix(volume, [[1, 0, 0, 9], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    export_as(".dcm", tmp_path / "b.dcm")
    assert "neither moved" in export.status.text
    assert not (tmp_path / "b.dcm").exists()


def test_a_cohort_uses_the_panels_settings_and_survives_a_bad_study(user, panel, lungs, cohort, phantom_file, tmp_path):
    (tmp_path / "in é").mkdir()
    shutil.copy(phantom_file, tmp_path / "in é")
    (tmp_path / "in é" / "<b>cut.nii.gz").write_bytes(phantom_file.read_bytes()[:5000])
    assert "Choose the folder" in cohort.status.text
    cohort.ui.inputPath.currentPath, cohort.ui.outputPath.currentPath = str(tmp_path / "in é"), str(tmp_path / "out")
    user.click(lungs.ui.recoverCheck)
    user.click(cohort.ui.namesCheck)
    user.click(cohort.ui.runButton)
    user.close_scene()
    assert cohort.status.running
    user.wait_until(lambda: panel.idle)

    with open(tmp_path / "out" / "summary.csv", encoding="utf-8-sig") as file:
        rows = {row["status"]: row for row in csv.DictReader(file)}
    assert float(rows["done"]["recovered_ml"]) == 0
    assert "1 done, 1 failed" in cohort.status.text
    assert "<b>cut" in cohort.status.text
    user.click(cohort.ui.sheetButton)
    assert user.desktop.opened == [tmp_path / "out" / "index.html"]


def test_the_codes_of_a_cohort_are_explained_without_command_line_options(user, panel, cohort, tmp_path):
    (tmp_path / "in").mkdir()
    sitk.WriteImage(sitk.Image(8, 8, 8, sitk.sitkInt16), tmp_path / "in" / "Doe.nrrd")
    cohort.ui.inputPath.currentPath, cohort.ui.outputPath.currentPath = str(tmp_path / "in"), str(tmp_path / "out")
    user.click(cohort.ui.runButton)
    user.wait_until(lambda: panel.idle)
    assert "tick Keep file names" in cohort.status.text and "--keep-names" not in cohort.status.text


def test_a_missing_cohort_folder_is_named(user, panel, cohort, tmp_path):
    cohort.ui.inputPath.currentPath, cohort.ui.outputPath.currentPath = str(tmp_path / "nowhere"), str(tmp_path / "out")
    user.click(cohort.ui.runButton)
    user.wait_until(lambda: panel.idle)
    assert "nowhere is not a folder" in user.desktop.dialogs[0]
