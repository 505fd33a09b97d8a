"""What is proposed, what an answer does, and how the report says it."""

from dataclasses import replace

import pydicom
import pytest
from chests import ball, mapped_study, proposed_study
from dicom_files import ct_slices, write
from hypothesis import given, settings
from hypothesis import strategies as st
from states import plain

import lungseg
from lungseg.cli import main
from lungseg.ct.phantom import NODULES
from lungseg.export.narrative import narrate
from lungseg.export.report_text import report_text
from lungseg.export.study import study_findings
from lungseg.imaging.grid import Grid
from lungseg.staging.great_vessels import GreatVessels

WALL, EFFUSION = "nodule_1:chest-wall", "left_effusion"


@pytest.fixture
def study():
    return proposed_study()


def answers(study):
    return {each.key: each.answer for each in study.proposals}


def text_of(study):
    return report_text(narrate(study_findings(study)))


def test_nothing_counts_until_it_is_confirmed(study):
    assert answers(study) == dict.fromkeys([WALL, "node:4R", "node:7", EFFUSION])
    assert study.state.facts_of(study.lesion(1)).entered() == {}
    assert "To check: Mass 1 abuts the chest wall over" in text_of(study)
    assert "cT3 N0 M0" in study.confirm_stage().reason
    assert set(answers(study).values()) == {False}
    for key, stage in ((WALL, "IIB"), ("node:7", "IIIA"), ("node:4R", "IIIB"), (EFFUSION, "IVA")):
        study.answer(key)
        assert (answers(study)[key], study.assessment.get("TNM 9 stage", "Mass 1").value) == (True, stage)
    assert study.state.facts_of(study.lesion(1)).invasion == "chest-wall"


@settings(max_examples=8)
@given(
    st.lists(st.tuples(st.sampled_from([WALL, EFFUSION, "node:7"]), st.sampled_from([True, False, None])), max_size=4)
)
def test_the_last_answer_holds_and_undo_takes_all_back(steps):
    study = proposed_study()
    before, expected = study.state, answers(study) | dict(steps)
    for key, answer in steps:
        study.answer(key, answer)
    assert answers(study) == expected
    study.undo(before, study.state)
    assert set(answers(study).values()) == {None}


def test_a_wrong_key_names_the_right_ones(study):
    with pytest.raises(lungseg.InputError, match=f"The proposals are: {WALL}"):
        study.answer("aorta")
    study.remove_lesion(1)
    with pytest.raises(lungseg.InputError, match="no tumour"):
        study.confirm_stage()


def test_a_confirmed_invasion_stays_in_sight_when_the_outline_leaves_the_wall(study):
    study.answer(WALL)
    study.set_outline(1, ball(Grid.of(study.image), (-100, 14, 8), 20))
    assert (answers(study)[WALL], study.assessment.get("TNM 9", "Nodule 1").value) == (True, "cT3")
    study.answer(WALL, False)
    assert study.assessment.get("TNM 9", "Nodule 1").value.startswith("cT1")


@pytest.mark.parametrize(
    ("point", "said", "staged"),
    [
        (NODULES[0].centre_lps, "the other lung: M1a", "cT3 M1a"),
        ((-70, 70, -60), "another lobe of that lung: T4", "cT4"),
    ],
)
def test_another_nodule_is_offered_by_where_it_lies(study, point, said, staged):
    study.add_outline(ball(Grid.of(study.image), point, 10))
    (offered,) = (each for each in study.proposals if each.key == "nodule_2:same-cancer")
    assert said in offered.text
    for answer, value in ((True, staged), (False, "cT3")):
        study.answer(offered.key, answer)
        assert (answers(study)[offered.key], study.assessment.get("TNM 9", "Mass 1").value) == (answer, value)


@pytest.mark.parametrize(("score", "is_offered"), [(0.5, False), (0.95, True)])
def test_a_candidate_is_offered_for_m1a_only_if_it_is_sure_or_accepted(study, score, is_offered):
    other, key = study.add_outline(ball(Grid.of(study.image), NODULES[0].centre_lps, 10)), "nodule_2:same-cancer"
    study.state = study.state.with_lesion(replace(other, is_reviewed=False, score=score))
    assert (key in answers(study)) == is_offered != ("once they are accepted: Candidate 2" in text_of(study))
    study.accept_lesion(2)
    assert key in answers(study)


def test_a_screening_is_asked_about_a_dilated_aorta_and_not_about_t_or_m(study):
    aorta = replace(study.great_vessels.diameters["ascending_aorta"], diameter_mm=44.0)
    study.state = replace(study.state, great_vessels=GreatVessels({"ascending_aorta": aorta}))
    study.enter_patient(setting="first-screening")
    assert {each.category for each in study.proposals} == {"N", "S"}
    assert not study.assessment.of()[0].value.endswith("S")
    study.answer("ascending_aorta")
    assert study.assessment.of()[0].value.endswith("S")
    assert "Ascending aorta 44 mm (dilated from 40 mm)." in text_of(study)


def test_an_erased_effusion_is_not_asked_about(study):
    study.edit_segment(EFFUSION, study.pleura.boxes[EFFUSION] * 0)
    assert EFFUSION not in answers(study)
    assert "no effusion or pneumothorax was found" in text_of(study)


def test_a_study_that_was_not_asked_proposes_nothing():
    study = mapped_study()
    assert (study.proposals, study_findings(study).sections) == ([], [])


def test_the_command_line_stages_a_saved_study_into_each_format(study, tmp_path, capsys):
    study.answer("node:7", False)
    study.save(saved := tmp_path / "a.study.zip")
    assert plain(lungseg.Study.open(saved, study.image).state) == plain(study.state)
    write(ct_slices(study.image), ct := tmp_path / "ct")
    outputs = [word for name in ("r.html", "r.sr.dcm") for word in ("-o", str(tmp_path / name))]
    options = ["--no-search", "--confirm", "nodule_1:chest-wall", "node:4R", "--station", "1=2r", "--confirm-stage"]
    assert main(["report", str(ct), "--study", str(saved), *options, *outputs]) == 0
    said, page = capsys.readouterr().out, (tmp_path / "r.html").read_text(encoding="utf-8")
    for words in ("T: tumour", "N: lymph nodes", "M: metastases", "What this chest CT cannot stage"):
        assert words.upper() in said
        assert f"<h2>{words}</h2>" in page
    assert "stage IIIA by cT3 N2a M0" in said
    assert 'alt="Node 1: station 2R' in page
    assert 'alt="Ascending aorta 26 mm"' in page
    report = str(pydicom.dcmread(tmp_path / "r.sr.dcm"))
    for words in (
        "IASLC station",
        "'2R'",
        "Distance to the aorta",
        "Diameter of the ascending aorta",
        "Pleural effusion",
    ):
        assert words in report


@pytest.mark.parametrize("options", ["--station 1=4", "--station 4R", "--involved 1=maybe"])
def test_a_bad_option_is_refused_before_the_scan_is_read(options, capsys):
    with pytest.raises(SystemExit):
        main(["report", "missing.nii", *options.split()])
    assert options.split()[0] in capsys.readouterr().err
