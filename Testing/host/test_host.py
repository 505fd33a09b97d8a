"""The host must refuse what Slicer refuses, or the panel tests prove nothing."""

from concurrent.futures import ThreadPoolExecutor

import ctk
import pytest
import qt
import slicer
import vtk


def test_a_property_is_an_attribute_that_hides_its_getter():
    label = qt.QLabel("a")
    label.text = "b"
    assert label.text == "b"
    with pytest.raises(TypeError):
        label.text()


@pytest.mark.parametrize("name", ["enbled", "width"])
def test_unknown_and_read_only_attributes_are_refused(name):
    with pytest.raises(AttributeError):
        setattr(qt.QPushButton(), name, 1)


def test_a_layout_without_a_visible_widget_is_false():
    parent = qt.QWidget()
    layout, label = qt.QVBoxLayout(parent), qt.QLabel("a")
    assert not layout
    layout.addWidget(label)
    parent.show()
    assert layout
    label.hide()
    assert not layout


def test_a_path_box_is_silent_about_text_that_misses_its_filter():
    edit, heard = ctk.ctkPathLineEdit(), []
    edit.nameFilters = ["Model (*.npz)"]
    edit.connect("currentPathChanged(QString)", lambda text: heard.append(text))
    for text in ("a.npz", '"b.npz"', ""):
        edit.currentPath = text
        assert edit.currentPath == text
    assert heard == ["a.npz"]


def test_a_selector_signals_after_the_scene_has_stopped_being_busy(user):
    box, heard = slicer.qMRMLNodeComboBox(), []
    box.nodeTypes, box.addEnabled, box.removeEnabled = ["vtkMRMLTextNode"], False, False
    box.setMRMLScene(slicer.mrmlScene)
    slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTextNode")
    box.connect("currentNodeChanged(vtkMRMLNode*)", lambda: heard.append(slicer.mrmlScene.IsBatchProcessing()))
    user.save_and_reopen_scene()
    assert set(heard) == {False}


def test_enums_are_plain_and_unscoped():
    assert qt.Qt.Checked == 2
    with pytest.raises(AttributeError):
        _ = qt.Qt.CheckState


@pytest.mark.parametrize("signature", ["clickd()", "clicked(int)", "checkStateChanged(Qt::CheckState)"])
def test_unknown_and_qt6_signals_are_refused(signature):
    with pytest.raises(AttributeError):
        qt.QCheckBox().connect(signature, print)


def test_a_slot_gets_as_many_arguments_as_it_takes():
    box, calls = qt.QCheckBox(), []
    box.connect("toggled(bool)", lambda: calls.append("none"))
    box.connect("toggled(bool)", lambda value="default": calls.append(value))
    box.checked = True
    assert calls == ["none", True]


def test_exceptions_in_slots_and_observers_fail_the_test(user):
    button, node = qt.QPushButton(), slicer.vtkMRMLTableNode()
    button.connect("clicked()", lambda: 1 / 0)
    node.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: 1 / 0)
    for trigger in (button.click, node.Modified):
        trigger()
        with pytest.raises(ZeroDivisionError):
            user.raise_unseen_errors()


def test_errors_that_vtk_only_logs_fail_the_test(user):
    slicer.vtkMRMLMarkupsFiducialNode().RemoveNthControlPoint(3)
    with pytest.raises(RuntimeError, match="control point"):
        user.raise_unseen_errors()


@pytest.mark.parametrize(
    ("widget", "complaint"),
    [
        ('<widget class="QLabel" name="a"><property name="txet"><string>a</string></property></widget>', "txet"),
        ('<widget class="ctkSliderWidget" name="a"/>', "customwidgets"),
        ('<widget class="QFrame" name="a"><property name="x"><enum>QFrame::Shape::Box</enum></property></widget>', "6"),
    ],
)
def test_faulty_ui_files_are_refused(tmp_path, widget, complaint):
    (tmp_path / "a.ui").write_text(f'<ui version="4.0">{widget}</ui>')
    with pytest.raises((AttributeError, ValueError), match=complaint):
        slicer.util.loadUI(str(tmp_path / "a.ui"))


def test_a_selector_moves_on_to_the_neighbour_of_a_deleted_node(user):
    box = slicer.qMRMLNodeComboBox()
    box.nodeTypes, box.noneEnabled = ["vtkMRMLTableNode"], True
    box.setMRMLScene(slicer.mrmlScene)
    first, second = (slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode") for _ in range(2))
    box.setCurrentNode(first)
    slicer.mrmlScene.RemoveNode(first)
    assert box.currentNode() is second


def test_qt_is_out_of_bounds_for_other_threads(user):
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="main thread"):
        pool.submit(lambda: qt.QApplication.processEvents()).result()
