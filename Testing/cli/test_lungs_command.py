import json

import pytest

import lungseg
from lungseg.cli import main


def test_a_listed_piece_can_be_dropped_and_the_study_remembers_it(phantom_file, phantom_lungs, tmp_path):
    outputs = ["-o", str(tmp_path / "a.json"), "-o", str(tmp_path / "a.study.zip")]
    assert main(["lungs", str(phantom_file), "--drop-piece", "1", *outputs]) == 0
    summary, mass = json.loads((tmp_path / "a.json").read_text())["summary"], phantom_lungs.pieces[0]
    first = summary["pieces"].split(";")[0]
    assert first.startswith("1: right mass") and first.endswith("dropped")
    assert summary["right_lung_ml"] == pytest.approx(phantom_lungs.volumes_ml["right_lung"] - mass.volume_ml, abs=10)
    study = lungseg.Study.open(tmp_path / "a.study.zip", lungseg.read_image(phantom_file))
    assert study.lungs.dropped == (1,)
    assert study.correct_lungs().pieces[0].is_kept


def test_the_papers_method_is_named_as_such(phantom_file, tmp_path):
    assert main(["lungs", str(phantom_file), "--no-network", "-o", str(tmp_path / "a.json")]) == 0
    assert json.loads((tmp_path / "a.json").read_text())["method"] == "robust active shape model"
