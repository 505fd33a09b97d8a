import argparse
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lungseg import InputError
from lungseg.cli import clinical
from lungseg.guidelines import Nodule, NoduleFacts, Patient, Sizes, Status, assess
from lungseg.guidelines.entries import TEXTURES
from lungseg.guidelines.study import SYSTEMS
from lungseg.study.parts.verdicts import categories, row

SCREENED = Patient(setting="first-screening")
INCIDENTAL = Patient(setting="incidental", age_years=60, known_cancer=False, immunosuppressed=False, high_risk=True)
quick = settings(derandomize=True, deadline=None, max_examples=120)


def test_a_study_takes_the_category_of_its_most_urgent_nodule(ball):
    study = [ball(5), ball(9, name="B"), ball(20, name="C", pattern="benign")]
    verdict = assess(study, SCREENED, human=True).get("Lung-RADS v2022")
    assert (verdict.value, verdict.reason[:2]) == ("4A", "B:")


def test_a_study_has_no_category_while_one_nodule_lacks_entries(ball):
    assessment = assess([ball(3, change="new"), ball(12, name="B")], Patient(setting="repeat-screening"), human=True)
    assert assessment.get("Lung-RADS v2022").status is Status.NEEDS_ENTRIES


def test_a_study_does_not_wait_for_entries_that_cannot_change_its_advice(ball):
    repeat, open_risk = Patient(setting="repeat-screening"), replace(INCIDENTAL, high_risk=None)
    assert assess([ball(3), ball(12, name="B", change="new")], repeat, human=True).get("Lung-RADS v2022").value == "4B"
    assert "PET" in assess([ball(3), ball(25, name="B")], open_risk, human=True).get("Fleischner 2017").value


def test_a_screening_that_misses_part_of_the_lungs_is_category_0_and_keeps_its_nodules_advice(ball):
    patient = replace(SCREENED, reviewed=True, whole_lungs=False)
    studies = ([], [ball(4)], [ball(7)], [ball(20)])
    found = [assess(each, patient, human=True).get("Lung-RADS v2022") for each in studies]
    assert [each.value for each in found] == ["0", "0", "0", "4B"]
    assert all("could not be evaluated" in each.reason for each in found)
    assert "CT in 6 months" in found[2].next_step
    assert assess([], replace(INCIDENTAL, whole_lungs=False), human=True).verdicts == ()


def test_a_small_nodule_does_not_speak_for_a_study_with_a_mass_or_a_cyst(ball):
    assert "mass" in assess([ball(4), ball(45, name="B")], INCIDENTAL, human=True).get("Fleischner 2017").reason
    assert not assess([ball(4), ball(9, name="B", pattern="cyst")], INCIDENTAL, human=True).get("Fleischner 2017").value


@pytest.mark.parametrize("order", [1, -1])
def test_among_nodules_of_one_category_the_study_cites_the_most_worrying(ball, order):
    for patient, other in [(INCIDENTAL, ball(8, name="B")), (SCREENED, ball(11, "part-solid", 4, name="B"))]:
        assessment = assess([ball(6), other][::order], patient, human=True)
        (overall,) = (each for each in assessment.of() if each.value)
        assert assessment.get(overall.system, "A").value == overall.value
        assert (overall.reason[:2], assessment.by_concern) == ("B:", ("B", "A"))


def test_a_screening_that_was_read_and_has_no_nodule_is_category_1():
    (verdict,) = assess([], replace(SCREENED, reviewed=True), human=True).verdicts
    assert (verdict.value, verdict.next_step) == ("1", "screening CT in 12 months")
    assert assess([], replace(INCIDENTAL, reviewed=True), human=True).verdicts == ()
    assert assess([], replace(SCREENED, reviewed=True), human=False).verdicts == ()


def test_the_modifier_s_belongs_to_the_study_and_not_to_a_nodule(ball):
    patient = replace(SCREENED, reviewed=True, significant_finding=True)
    assessment = assess([ball(9)], patient, human=True)
    assert [assessment.get("Lung-RADS v2022", name).value for name in ("", "A")] == ["4AS", "4A"]
    assert assess([], patient, human=True).get("Lung-RADS v2022").value == "1S"


@pytest.mark.parametrize("patient", [SCREENED, INCIDENTAL])
def test_a_nodule_found_by_screening_or_by_chance_is_staged_only_if_entered_as_a_cancer(ball, patient):
    study = [ball(9), ball(9, name="B", role="primary"), ball(31, name="C")]
    texts = [assess(study, patient, human=True).get("TNM 9", name).text for name in "ABC"]
    assert texts == ["not applicable", "cT1a", "cT2a if a lung cancer"]


def test_a_study_without_nodules_is_not_called_negative():
    assert assess([], SCREENED, human=True).verdicts == ()


def test_no_guideline_is_applied_to_an_animal(ball):
    verdicts = assess([ball(4, earlier_volume_mm3=5, days_since=20)], SCREENED, human=False).verdicts
    assert {(each.status, each.value) for each in verdicts} == {(Status.NOT_APPLICABLE, "")}


def test_nodules_need_distinct_names(ball):
    with pytest.raises(InputError, match="name of its own"):
        assess([ball(4), ball(5)], human=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Patient(age_years=-3),
        lambda: Patient(age_years=math.nan),
        lambda: Patient(sex="f"),
        lambda: Patient(emphysema="no"),
        lambda: NoduleFacts(days_since=0),
        lambda: Sizes("fluffy", 1, 1, 1, 1),
        lambda: Sizes("solid", math.nan, 1, 1, 1),
    ],
)
def test_an_impossible_entry_is_refused(make):
    with pytest.raises(InputError, match="must be"):
        make()


def test_findings_get_values_where_given_and_reasons_always(ball):
    assessment = assess([ball(9, earlier_volume_mm3=100, days_since=200)], SCREENED, human=True)
    assert row(assessment) == {"lung_rads": "4A"} | dict.fromkeys(
        ["lung_rads_borderline", "fleischner", "fleischner_borderline"]
    )
    assert row(assessment, "A")["clinical_t"] is None
    assert row(assessment, "A")["doubling_time_days"] == pytest.approx(103.5, abs=0.1)
    assert [each.system for each in categories(assessment) if each.subject == "A" and each.reason] == list(SYSTEMS)


def test_the_command_line_enters_only_what_it_is_given():
    parser = argparse.ArgumentParser()
    clinical.add_entry_options(parser, Patient)
    clinical.add_entry_options(parser, NoduleFacts)
    args = parser.parse_args(["--age-years", "61", "--emphysema", "no", "--lobe", "left-upper", "--spiculated", "yes"])
    assert clinical.entries_from(args, Patient) == Patient(age_years=61, emphysema=False)
    assert clinical.entries_from(args, NoduleFacts) == NoduleFacts(lobe="left-upper", spiculated=True)


def entries(kind):
    def answer(question):
        if question.choices:
            return st.sampled_from(list(question.choices))
        return st.floats(*question.limits) if question.limits else st.booleans()

    return st.builds(kind, **{name: st.none() | answer(question) for name, question in kind.questions().items()})


@quick
@given(
    st.lists(st.tuples(st.floats(0, 120), st.sampled_from(list(TEXTURES)), entries(NoduleFacts)), max_size=3),
    entries(Patient),
)
def test_any_entries_give_one_line_from_each_system_in_any_order(described, patient):
    study = [
        Nodule(f"N{index}", Sizes(texture, mm + index, mm, mm, mm**3, mm / 2, mm / 2, mm / 3), facts)
        for index, (mm, texture, facts) in enumerate(described)
    ]
    forwards, backwards = (assess(each, patient, human=True) for each in (study, study[::-1]))
    for nodule in study:
        verdicts = forwards.of(nodule.name)
        assert [each.system for each in verdicts if each.system != "TNM 9 stage"] == list(SYSTEMS)
        assert [each.value for each in verdicts] == [each.value for each in backwards.of(nodule.name)]
        for each in verdicts:
            assert each.reason.endswith(".")
            assert bool(each.value) == (each.status in (Status.GIVEN, Status.CONDITIONAL))
            assert bool(each.missing) == (each.status is Status.NEEDS_ENTRIES)


def test_solid_masses_lead_by_size_whatever_their_lobe(ball):
    smaller = ball(55, name="Smaller", lobe="left-upper", spiculated=True)
    nodule = ball(29, name="Nodule", lobe="right-upper", spiculated=True)
    study = [nodule, smaller, ball(66, name="Larger", lobe="right-middle")]
    assert assess(study, Patient(setting="staging"), human=True).by_concern == ("Larger", "Smaller", "Nodule")
