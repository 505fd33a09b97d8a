"""Both modules work on one study, with the lungs that the user sees."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import lungseg
from lungseg.ct.phantom import MASS_CENTRE
from lungseg.export.save import save
from lungseg.export.study import study_findings
from lungseg.mrml.lungs import LUNG_NODES
from lungseg.nodules.detection.result import Detection

SCENE_OF_RELEASE_0_1_0 = Path(__file__).with_name("scene-version-1.mrb")


@pytest.fixture
def ct(reader, phantom_file):
    return reader.user.load_volume(phantom_file)


@pytest.fixture
def searched_ml(reader, monkeypatch):
    """Presses Find, and gives the volumes of the lungs that were searched. Segmenting them anew is an error."""
    given = []
    monkeypatch.setattr("lungseg.study.parts.lungs.segment_lungs", None)
    monkeypatch.setattr(
        "lungseg.study.parts.search.detect_nodules",
        lambda _, lungs, method, **__: given.append(lungs) or Detection((), (), ""),
    )

    def press():
        reader.press(reader.find.ui.findButton)
        return given[-1].volumes_ml

    return press


def voxel_counts(name, volume):
    node = slicer.util.getNode(name)
    ids = node.GetSegmentation().GetSegmentIDs()
    return {each: slicer.util.arrayFromSegmentBinaryLabelmap(node, each, volume).sum() for each in ids}


def imported(volume, masks, name="Imported"):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for segment_name, mask in masks.items():
        segment_id = node.GetSegmentation().AddEmptySegment("", segment_name)
        slicer.util.updateSegmentBinaryLabelmapFromArray(sitk.GetArrayFromImage(mask), node, segment_id, volume)
    return node


def millilitres(mask):
    return np.count_nonzero(sitk.GetArrayViewFromImage(mask)) * np.prod(mask.GetSpacing()) / 1000


def test_the_search_takes_the_lungs_as_corrected_and_then_as_painted(reader, ct, phantom_lungs, searched_ml):
    logic = reader.user.open_module("LungASMSeg").logic
    with mock.patch("lungseg.study.parts.lungs.segment_lungs", return_value=phantom_lungs):
        lungs = logic.segmentLungs(ct, show3D=False)
    logic.pointList(lungs, "LungSeg.NotLungPoints").AddControlPointWorld(np.multiply(MASS_CENTRE, (-1, -1, 1)))
    logic.correctLungs(lungs)
    reader.user.go_to(reader.panel)
    corrected = searched_ml()
    assert corrected["right_lung"] < phantom_lungs.volumes_ml["right_lung"] - 5
    assert lungs.GetName() in reader.scan.ui.lungsLabel.text

    left = slicer.util.arrayFromSegmentBinaryLabelmap(lungs, "left_lung", ct)
    left[: len(left) // 2] = 0
    slicer.util.updateSegmentBinaryLabelmapFromArray(left, lungs, "left_lung", ct)
    painted = searched_ml()
    assert painted["left_lung"] == pytest.approx(left.sum() * np.prod(ct.GetSpacing()) / 1000)
    assert painted["right_lung"] == pytest.approx(corrected["right_lung"])


def test_lobes_of_another_program_are_taken_by_name_and_its_liver_is_not(reader, ct, coarse_phantom, searched_ml):
    lungs = coarse_phantom.lungs
    imported(ct, {"lung_upper_lobe_left": lungs == 2, "liver": lungs == 0, "superior lobe of right lung": lungs == 1})
    volumes = searched_ml()
    assert (volumes["right_lung"], volumes["left_lung"]) == pytest.approx([millilitres(lungs == n) for n in (1, 2)])


def test_an_unnamed_mask_counts_once_it_is_chosen_and_until_it_is_deleted(reader, ct, coarse_phantom, searched_ml):
    node = imported(ct, {"Segment_1": coarse_phantom.lungs > 0})
    other = imported(ct, {"Segment_1": coarse_phantom.mass}, "Other")
    assert reader.study.current().state.lungs is None
    reader.scan.ui.lungsSelector.setCurrentNode(other)
    assert "Other is not used as the lungs" in reader.scan.status.text
    reader.scan.ui.lungsSelector.setCurrentNode(node)
    assert searched_ml()["left_lung"] == pytest.approx(millilitres(coarse_phantom.lungs == 2), rel=0.01)
    slicer.mrmlScene.RemoveNode(node)
    assert reader.scan.ui.lungsSelector.currentNode() is None
    assert reader.study.current().state.lungs is None


def test_a_scene_of_the_first_release_opens_whole_and_goes_on(reader, tmp_path):
    reader.user.open_scene(str(SCENE_OF_RELEASE_0_1_0))
    reader.settle()
    volume = reader.study.volume
    for _ in ("as it was saved", "after saving it again"):
        lungs = {"right_lung": 173965, "left_lung": 159755, "airways": 2140, "recovered": 3272}
        assert voxel_counts("CT lungs", volume) == lungs
        assert voxel_counts("CT nodules", volume) == {"nodule_1": 3, "nodule_2": 86}
        assert LUNG_NODES.described(slicer.util.getNode("CT lungs")).lung_points == (pytest.approx(MASS_CENTRE),)
        study = reader.study.current()
        first, second = study.lesions
        assert "Left lung was edited by hand." in study_findings(study).warnings
        assert (first.name, first.is_automatic, second.name, second.is_automatic) == (
            "Index lesion",
            True,
            "Nodule 2",
            False,
        )
        assert (second.prompt.method, second.prompt.looseness, second.result.method) == ("dsem", 0.25, "dsem")
        assert second.prompt.point_lps == pytest.approx((82, 48, -30))
        assert second.facts.entered() == {"lobe": "left-lower", "role": "same-cancer", "same_cancer_as": first.key}
        assert study.state.patient.entered() == {"setting": "staging", "age_years": 70}
        accepted, rejected, undecided = reader.logic.candidates(volume)[:3]
        assert (accepted.nodule.key, rejected.isRejected, undecided.isOpen) == (first.key, True, True)
        assert rejected.pointLps == pytest.approx((-98.64, 2.10, 28.51), abs=0.01)
        assert reader.logic.findings(volume).rows[0]["clinical_t"].endswith("M1a")
        reader.logic.enterPatient(volume, age_years=70)
        reader.user.save_and_reopen_scene()
        reader.settle()
        volume = reader.study.volume

    save(reader.logic.findings(volume), tmp_path / "ct.study.zip")
    opened = lungseg.Study.open(tmp_path / "ct.study.zip", reader.study.image())
    assert [each.name for each in opened.lesions] == ["Index lesion", "Nodule 2"]
    assert np.count_nonzero(opened.lungs.masks["left_lung"].voxels) == lungs["left_lung"]
