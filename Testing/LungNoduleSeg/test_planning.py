from dataclasses import replace

import breath
import dicom_files
import numpy as np
import pydicom
import pytest
import qt
import slicer
from breath import GRID, SHIFTS_MM, ball

from lungseg.imaging.read import read_scan
from lungseg.mrml import phases, segments
from lungseg.mrml.study import ORGAN_NODES
from lungseg.study.parts import AIRWAYS, ANATOMY, LUNGS, TARGETS


@pytest.fixture
def ct(reader, tmp_path, monkeypatch):
    """A piece of a chest from DICOM, whose organs are known, so that no network runs."""
    monkeypatch.setattr("lungseg.Study.complete", lambda *_, **__: ())
    first = dicom_files.write_in_order(dicom_files.ct_slices(breath.scan()), tmp_path / "ct")
    volume = reader.user.load_volume(first)
    reader.settle()
    with reader.study.changing() as study:
        study.state = breath.study().state
    for part in (LUNGS, ANATOMY, AIRWAYS):
        reader.study.show(part)
    return volume


def node(reader):
    return ORGAN_NODES[TARGETS].node_of(reader.study.volume)


def shown(reader, key):
    return GRID.read(segments.read_mask(node(reader), segments.segment_ids(node(reader))[key])) > 0


def test_targets_are_made_follow_the_users_painting_and_are_seen_before_they_are_written(reader, ct, tmp_path):
    user, section, ui = reader.user, reader.planning, reader.planning.ui
    for check in (ui.ctvCheck, ui.ptvCheck):
        reader.press(check)
    ui.ptvBox.value = 3
    reader.press(ui.makeButton)
    assert [row[0].split(":")[0] for row in reader.rows(ui.volumesTable)] == ["GTV", "CTV", "PTV"]
    assert shown(reader, "ptv")[ball(radius_mm=15) & (breath.X < 0) & (breath.Y > 0)].all()
    assert user.out_of_sight(reader.panel) == (0, 0)

    user.segment_editor.stroke(node(reader), "ctv", np.s_[4:7, 4:7, 4:7])
    reader.panel.refresh()
    assert "not up to date" in section.status.text
    dicom_files.structure_set(read_scan(tmp_path / "ct").series, tmp_path / "old.dcm", {"Theirs": "ORGAN"})
    ui.addToPath.currentPath = str(tmp_path / "old.dcm")
    user.desktop.answers += [tmp_path / "new", False]
    reader.press(ui.exportButton)
    assert "targets" in user.desktop.dialogs[-1] and not (tmp_path / "new.rtstruct.dcm").exists()
    assert shown(reader, "ptv")[3:8, 5, 5].all() and "not up to date" not in section.status.text
    user.desktop.answers.append(tmp_path / "new")
    reader.press(ui.exportButton)
    names = [each.ROIName for each in pydicom.dcmread(tmp_path / "new.rtstruct.dcm").StructureSetROISequence]
    assert names[0] == "Theirs" and {"GTV", "CTV", "PTV"} <= set(names)

    user.save_and_reopen_scene()
    reader.settle()
    assert (ui.ptvCheck.checked, ui.ptvBox.value) == (True, 3) and reader.study.current().state.targets
    own = segments.new_segmentation(reader.study.volume, "Mine")
    user.segment_editor.stroke(own, own.GetSegmentation().AddEmptySegment("", "GTV"), np.s_[28:31, 34:38, 8:12])
    reader.press(ui.makeButton)
    assert shown(reader, "ptv")[27:32, 36, 10].all() and not shown(reader, "ptv")[ball()].any()


def test_targets_stay_up_to_date_when_making_the_structures_also_finds_the_anatomy(reader, ct, monkeypatch):
    known = reader.study.current().state
    for part in (ANATOMY, AIRWAYS):
        slicer.mrmlScene.RemoveNode(ORGAN_NODES[part].node_of(ct))
        result = {part.name: getattr(known, part.name)}
        monkeypatch.setattr(type(part), "compute", lambda _, study, _report, new=result: replace(study.state, **new))
    ui = reader.planning.ui
    reader.press(ui.ptvCheck)
    reader.press(ui.makeButton)
    assert [row[0].split(":")[0] for row in reader.rows(ui.volumesTable)] == ["GTV", "PTV"]
    assert "not up to date" not in reader.planning.status.text


def test_the_gtv_is_followed_through_loaded_phases_and_the_views_step_through_them(reader, ct, bars_during):
    user, ui = reader.user, reader.breathing.ui
    for number, image in enumerate([*breath.phases(), breath.scan(patient=1)]):
        stranger = user.load_volume(image, f"Gated {30 * number}%")
    reader.settle()
    reader.scan.choose(ct)
    reader.settle()
    reader.press(ui.allButton)
    user.desktop.answers.append(False)
    reader.press(ui.followButton)
    assert "does not look like this patient" in user.desktop.dialogs[-1] and node(reader) is None

    for each in (ct, stranger):
        ui.volumesSelector.setCheckState(each, qt.Qt.Unchecked)
    reader.press(ui.followButton)
    assert shown(reader, "itv")[ball(SHIFTS_MM[1], 7)].all() and "moves 1" in reader.planning.ui.summaryLabel.text
    bars = bars_during(phases, "outline_mesh")
    for ui.phaseSlider.value in (1, 2):
        reader.settle()
        assert bars == [True, True], "the first step draws both phases, under a progress bar"
    layers = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    phase = slicer.mrmlScene.GetNodeByID(layers.GetForegroundVolumeID())
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(phase), GRID.read(breath.phases()[1]))
    assert ui.phaseLabel.text == phase.GetName() == "Phase 30%"
    assert reader.scan.volume is ct and node(reader).GetDisplayVisibility()
    outline = slicer.mrmlScene.GetFirstNodeByName("GTV in this phase").GetPolyData()
    assert outline.GetCenter() == pytest.approx(SHIFTS_MM[1] * (-1, -1, 1), abs=1.5)
    reader.nodules.open()
    assert layers.GetForegroundVolumeID() is None

    user.save_and_reopen_scene()
    reader.settle()
    assert reader.study.current().state.targets.motions and ui.phaseSlider.maximum == 2
    reader.press(ui.removeButton)
    assert not segments.segment_ids(node(reader))
