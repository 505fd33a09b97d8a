"""Comparing with an earlier CT in the panel."""

import numpy as np
import pytest
import slicer
import visits

from lungseg.mrml import study as scene_module

RAS = np.array([-1, -1, 1])


def view(name):
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")


def background(name):
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode").GetNodeReference("backgroundVolume")


def centre_lps(name):
    return RAS * slicer.util.arrayFromVTKMatrix(view(name).GetSliceToRAS())[:3, 3]


def caption(name):
    annotation = slicer.app.layoutManager().sliceWidget(name).sliceView().cornerAnnotation()
    return annotation.GetText(annotation.UpperEdge)


def statuses(reader):
    return [row[1] for row in reader.rows(reader.compare.ui.changeTable)]


def file_under(volume, patient_id, date):
    """As the DICOM module does."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Patient")
    study = hierarchy.CreateStudyItem(patient, "Study")
    hierarchy.SetItemAttribute(patient, "DICOM.PatientID", patient_id)
    hierarchy.SetItemAttribute(study, "DICOM.StudyDate", date)
    hierarchy.SetItemParent(hierarchy.GetItemByDataNode(volume), study)


@pytest.fixture
def scans(reader, monkeypatch):
    """The later CT is the current one, and the earlier one is chosen. They are registered already."""
    earlier, later = (reader.user.load_volume(*each) for each in zip(visits.scans(), ("Before", "Now"), strict=True))
    monkeypatch.setattr("lungseg.study.study.register", lambda *_, **__: visits.registration())
    monkeypatch.setattr("lungseg.Study.ensure_lungs", lambda *_: None)
    monkeypatch.setattr("lungseg.Study.locate_lesions", lambda *_: None)
    reader.scan.ui.inputSelector.setCurrentNode(later)
    reader.settle()
    assert not reader.compare.ui.compareButton.enabled
    reader.compare.ui.earlierSelector.setCurrentNode(earlier)
    reader.settle()
    return earlier, later


def test_a_follow_up_from_compare_to_a_reopened_scene(reader, scans, bars_during):
    (earlier, later), ui, places = scans, reader.compare.ui, visits.PLACES
    file_under(earlier, "Patient-1.2.3", "20200102")
    file_under(later, "Patient-1.2.4", "20200720")
    reader.logic.addNodule(earlier, places["gone"])
    reader.logic.enterPatient(earlier, setting="first-screening")
    reader.click_at(visits.later_place(places["growing"]))
    reader.press(ui.compareButton)
    assert statuses(reader) == ["Growing", "Gone"]
    assert "200 days" in ui.summaryLabel.text
    labels = reader.scan.ui.inputSelectorLabel.text, ui.earlierSelectorLabel.text
    assert labels == ("CT of 2020-07-20:", "Earlier CT of 2020-01-02:")
    assert reader.logic.assessment(later).get("Lung-RADS v2022").value == "4B"
    assert reader.staging.noduleForm.editors["days_since"].text == "200"

    assert (background("Red"), background("Yellow"), view("Yellow").GetOrientation()) == (later, earlier, "Axial")
    assert view("Yellow").IsMappedInLayout() and not view("Green").IsMappedInLayout()
    assert [caption(name) for name in ("Red", "Yellow")] == ["Current: 2020-07-20", "Earlier: 2020-01-02"]
    assert centre_lps("Yellow") == pytest.approx(places["growing"], abs=2), "the views go to the growing nodule"
    files = [each.GetName() for each in slicer.util.getNodesByClass("vtkMRMLStorableNode") if each.GetSaveWithScene()]
    assert len(set(files)) == len(files), "a scene that is saved as .mrml names each file after its node"
    for volume, shown in ((earlier, [False, True]), (later, [True, False])):
        display = reader.logic.study(volume).node.GetDisplayNode()
        assert [bool(display.GetVisibility(view(name).GetID())) for name in ("Red", "Yellow")] == shown
    reader.pick(ui.changeTable, 1)
    assert centre_lps("Yellow") == pytest.approx(places["gone"], abs=1.5)
    assert centre_lps("Red") == pytest.approx(visits.later_place(places["gone"]), abs=2)
    for name in ("Red", "Yellow"):
        before = centre_lps("Yellow")
        view(name).SetSliceOffset(view(name).GetSliceOffset() - 40)
        assert centre_lps("Yellow")[2] < before[2] - 30
        assert centre_lps("Red") == pytest.approx(visits.later_place(centre_lps("Yellow")), abs=2)

    reader.pick(ui.changeTable, 0)
    reader.press(ui.targetCheck)
    assert "Stable disease" in ui.summaryLabel.text
    reader.choose(ui.partnerBox, "")
    assert statuses(reader) == ["New", "Gone", "Gone"]

    bars = bars_during(scene_module, "image_from_volume")
    reader.user.save_and_reopen_scene()
    reader.settle()
    assert bars == [True, True], "both scans are read under a progress bar"
    assert statuses(reader) == ["New", "Gone", "Gone"]
    assert (ui.earlierSelector.currentNode().GetName(), background("Yellow").GetName()) == ("Before", "Before")
    reader.pick(ui.changeTable, 0)
    assert centre_lps("Yellow") == pytest.approx(places["growing"], abs=2)
    reader.choose(ui.partnerBox, "2")
    ui.daysBox.value = 100
    reader.settle()
    reader.press(reader.export.ui.copyButton)
    assert "days earlier" in reader.user.clipboard() and "growing, mean was" in reader.user.clipboard()
    found = reader.logic.findings(reader.scan.volume)
    assert [row["status"] for row in found.rows] == ["growing", "gone"]
    assert found.rows[0]["doubling_time_days"] == pytest.approx(80, rel=0.25)

    reader.press(ui.clearButton)
    assert view("Green").IsMappedInLayout() and view("Yellow").GetOrientation() == "Sagittal"
    assert background("Yellow") is reader.scan.volume and not caption("Red")
    assert reader.study.node.GetDisplayNode().GetVisibility(view("Yellow").GetID())
    assert reader.logic.assessment(reader.scan.volume).get("Doubling time", found.rows[0]["segment"]).missing


def test_a_doubt_is_put_to_the_user_and_the_table_follows_later_work(reader, scans):
    (earlier, later), ui, desktop = scans, reader.compare.ui, reader.user.desktop
    file_under(earlier, "A", "")
    file_under(later, "B", "")
    desktop.answers += [False, True]
    reader.press(ui.compareButton)
    assert "patient ID" in desktop.dialogs[0]
    assert reader.study.node is None
    reader.press(ui.compareButton)
    assert "patient ID" in ui.summaryLabel.text and "Enter the interval" in ui.summaryLabel.text

    reader.user.click(reader.nodules.ui.addButton)
    reader.user.click_in_view(RAS * visits.PLACES["stable"], view("Yellow"))
    reader.settle()
    assert statuses(reader) == ["Stable"]
    reader.logic.removeNodule(earlier, "nodule_1")
    reader.panel.refresh()
    reader.settle()
    assert statuses(reader) == ["New"]

    moved = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(moved, np.eye(4) + 20 * np.eye(4, k=3))
    earlier.SetAndObserveTransformNodeID(moved.GetID())
    reader.panel.refresh()
    reader.settle()
    assert "Press Compare again" in reader.compare.status.text
    slicer.mrmlScene.RemoveNode(earlier)
    reader.settle()
    assert not ui.resultBox.visible and background("Yellow") is later


def test_a_growth_curve_is_plotted(reader):
    from LungNoduleSegLib import Plots

    from lungseg.guidelines.growth import growth_curve

    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    for volumes in ([1, 2, 3], [100, 200, 400]):
        chart = Plots.growth(node, "Nodule 1", growth_curve([0, 90, 180], volumes))
    ends = [chart.GetNthPlotSeriesNode(index).GetTableNode() for index in range(chart.GetNumberOfPlotSeriesNodes())]
    assert [float(each.GetCellText(each.GetNumberOfRows() - 1, 1)) for each in ends] == [400, 400]


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_visits_that_are_loaded_the_later_is_read(reader, coarse_phantom, order):
    for day in ["20190101", "20200101"][::order]:
        file_under(reader.user.load_volume(coarse_phantom.image[::4, ::4, ::4], day), "A", day)
        reader.settle()
    assert reader.scan.volume.GetName() == background("Red").GetName() == "20200101"
    assert reader.compare.ui.earlierSelector.currentNode().GetName() == "20190101"


def test_the_same_patients_last_earlier_scan_is_offered(reader, coarse_phantom):
    filed = {"old": ("A", "20180101"), "last": ("A", "20190101"), "other": ("B", "20190601"), "now": ("A", "20200101")}
    volumes = {name: reader.user.load_volume(coarse_phantom.image[::4, ::4, ::4], name) for name in filed}
    for name, volume in volumes.items():
        file_under(volume, *filed[name])
    for current, offered in (("now", "last"), ("other", None), ("old", None), ("last", "old")):
        reader.scan.ui.inputSelector.setCurrentNode(volumes[current])
        reader.settle()
        assert reader.compare.ui.earlierSelector.currentNode() is volumes.get(offered)
    reader.compare.ui.earlierSelector.setCurrentNode(None)
    reader.settle()
    assert reader.compare.ui.earlierSelector.currentNode() is None
