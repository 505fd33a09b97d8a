import numpy as np
import pytest
import slicer
from bronchi import planned_phantom
from host import gui

from lungseg import Study
from lungseg.mrml import whole_study
from lungseg.mrml.points import points_lps


def test_the_tab_gives_a_path_and_a_plan_that_outlast_the_scene_and_a_sheet(reader, with_lobes, tmp_path, monkeypatch):
    monkeypatch.setattr("lungseg.mrml.section.Section.buildSurfacesSoon", lambda section, node: None)
    monkeypatch.setattr("lungseg.export.surgery._views", lambda *_: ())
    sections = {type(each).__name__: each for each in reader.panel.sections}
    airways, surgery = sections["AirwaysSection"], sections["SurgerySection"]
    assert not airways.ui.pathButton.enabled
    whole_study.show_study(Study.of(planned_phantom()), "CT")
    reader.settle()
    airways.open()
    reader.press(airways.ui.pathButton)
    assert "By the right" in airways.status.text
    curve = whole_study.curve_to(reader.study, "nodule_1")
    assert np.array(points_lps(curve)) == pytest.approx(reader.study.current().path_to(1).points_lps, abs=0.01)

    for text in ("many", "50"):
        surgery.form.editors["fev1_percent"].text = text
        gui.press_enter(surgery.form.editors["fev1_percent"])
        assert ("must be a number" in surgery.status.text) == (text == "many")
    reader.press(surgery.ui.planButton)
    rows = reader.rows(surgery.ui.resectionsTable)
    assert len(rows) == 9 and float(rows[0][2]) == pytest.approx(0.5 * float(rows[0][1]), abs=1)
    assert "pleura in contact" in surgery.ui.marginsLabel.text and reader.user.out_of_sight(reader.panel) == (0, 0)
    reader.press(airways.ui.vesselsButton)
    assert "ml of vessels: right upper" in airways.status.text
    length_mm = reader.study.current().state.airways.length_mm

    reader.user.save_and_reopen_scene()
    surgery.open()
    assert reader.study.current().state.airways.length_mm == length_mm
    assert reader.rows(surgery.ui.resectionsTable) == rows
    reader.user.desktop.answers.append(tmp_path / "a.surgery.html")
    reader.press(surgery.ui.sheetButton)
    assert "Right upper lobectomy" in reader.user.desktop.opened[0].read_text(encoding="utf-8")
    assert reader.rows(surgery.ui.resectionsTable) == rows
    reader.press(airways.ui.pathButton)
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsCurveNode")) == 1
