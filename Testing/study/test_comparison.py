"""Lesions are matched one to one, looked for in the other scan, and fill in the guidelines."""

import math
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import visits
from hypothesis import given
from hypothesis import strategies as st
from lesions import Scene

import lungseg
from lungseg.export.study import LESION_PARTS, study_findings
from lungseg.imaging.grid import Grid
from lungseg.nodules.outline import DOUBTFUL
from lungseg.study.change import status_of
from lungseg.study.matching import COPIED, _is_remnant, match
from lungseg.study.state import Prompt
from lungseg.study.tissue import TissueChange, roundness

EARLIER, LATER = ("stable", "shrinking", "gone"), ("new", "growing", "stable")


def compare(earlier, later, days=200, **options):
    return lungseg.compare(earlier, later, days, registration=visits.registration(), **options)


def by_place(comparison):
    return {
        min(visits.PLACES, key=lambda name: math.dist(visits.PLACES[name], each.earlier_lps)): each
        for each in comparison.lesions
    }


def resized(result, **measurements):
    return replace(result, measurements=replace(result.measurements, **measurements))


@pytest.fixture(scope="module")
def comparison():
    return compare(visits.study(0, *EARLIER), visits.study(1, *LATER))


def test_each_lesion_gets_its_status_whichever_scan_it_was_outlined_in(comparison):
    assert len(comparison.lesions) == 5
    assert {name: each.status for name, each in by_place(comparison).items()} == {name: name for name in visits.PLACES}
    gone, new = by_place(comparison)["gone"], by_place(comparison)["new"]
    assert gone.later is None and new.earlier is None and gone.doubling_days is None
    assert math.dist(gone.later_lps, visits.later_place(visits.PLACES["gone"])) < 2


def test_a_pair_has_its_changes_and_doubling_time(comparison):
    grown, doublings = by_place(comparison)["growing"], 3 * math.log2(16 / 12)
    assert grown.diameter_change_mm == pytest.approx(4, abs=1.2)
    assert grown.solid_change_mm == grown.diameter_change_mm
    assert grown.tissue_ratio == pytest.approx(2**doublings, rel=0.15)
    assert grown.doubling_days == pytest.approx(200 / doublings, rel=0.25)
    assert by_place(comparison)["shrinking"].doubling_days < 0


def test_the_given_studies_keep_their_lesions():
    earlier, later = visits.study(0, "stable"), visits.study(1)
    found = compare(earlier, later)
    assert (len(later.lesions), len(found.later.lesions)) == (0, 1)
    assert len(compare(found.earlier, found.later).lesions) == 1


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_lesion_beyond_the_other_scan_is_neither_new_nor_gone(is_padded):
    def cut(image, kept):
        if not is_padded:
            return lungseg.Study(image[kept, :, :])
        hu = np.full(image.GetSize()[::-1], -2000, np.int16)
        hu[..., kept] = sitk.GetArrayViewFromImage(image)[..., kept]
        return lungseg.Study(Grid.of(image).to_image(hu))

    right, left = slice(0, 124), slice(124, None)
    assert [e.status for e in compare(visits.study(0, "stable"), cut(visits.scans()[1], right)).lesions] == [
        "not covered"
    ]
    assert [e.status for e in compare(cut(visits.scans()[0], left), visits.study(1, "new")).lesions] == ["not covered"]


def test_tissue_that_the_outliner_misses_is_not_gone(monkeypatch):
    def refuse(*_, **__):
        raise lungseg.NoLesionError

    earlier, later = visits.study(0, "stable", "gone"), visits.study(1)
    monkeypatch.setattr("lungseg.study.parts.lesions.outline_lesion", refuse)
    kept, gone = compare(earlier, later).lesions
    assert (kept.status, gone.status) == ("stable", "gone")
    assert COPIED in kept.later.warnings


@pytest.mark.parametrize(("on_wall", "share", "status"), [(False, 0.3, True), (False, 0.02, False), (True, 0.3, False)])
def test_a_doubtful_remnant_must_hold_the_lesions_tissue_and_be_more_than_wall(on_wall, share, status):
    lesion = visits.study(0, "stable").nodules[0]
    third = {"volume_mm3": lesion.measurements.volume_mm3 / 3, "equivalent_diameter_mm": 8.0}
    found = replace(resized(lesion, pleural_contact=on_wall, **third), warnings=(DOUBTFUL,))
    assert _is_remnant(found, lesion, share, visits.scans()[0]) is status


def test_a_denser_lung_around_a_lesion_is_no_tissue_of_its_own():
    study = visits.study(0, "stable")
    hu = sitk.GetArrayFromImage(study.image).astype(np.float32)
    exhaled = Grid.of(study.image).to_image(hu + 80 * np.clip((50 - hu) / 900, 0, 1))
    assert TissueChange.of(study.image, study.nodules, exhaled, lambda at: at).ratio == pytest.approx(1, abs=0.05)


def test_a_piece_of_an_earlier_lesion_is_not_new_to_the_guidelines():
    earlier, later = visits.study(0, "growing"), visits.study(1, "growing")
    earlier.enter_facts(1, recist_target=True)
    core = later.nodules[0].mask
    later.add_outline(sitk.BinaryErode(sitk.ConstantPad(core, [1] * 3, [1] * 3), [2] * 3))
    found = compare(earlier, later)
    found = found.with_match(1, found.lesions[0].later_number)
    assert (found.lesions[1].status, found.lesions[1].is_fragment) == ("new", True)
    assert "new" not in found.recist.reason
    assert found.later.state.facts_of(found.later.lesions[1]).change is None


def test_a_vessel_is_not_round():
    ball, tube = Scene(), Scene()
    mask = ball.mask(ball.paint(ball.ellipsoid(5)))
    tube.paint(tube.ellipsoid((4, 4, 200)))
    outline = lungseg.measure_nodule(ball.image(), mask)
    assert roundness(tube.image(), outline) < 0.2 < 0.7 < roundness(ball.image(), outline)


def test_a_lesion_keeps_its_number_and_no_other_gets_that(comparison):
    numbers = {name: each.later_number for name, each in by_place(comparison).items()}
    assert (numbers["stable"], numbers["shrinking"], numbers["gone"]) == (1, 2, None)
    assert min(numbers["new"], numbers["growing"]) > 3


def test_the_user_breaks_and_makes_matches(comparison):
    broken = comparison.without_match(1, 1)
    apart = broken.lesions[2]
    assert (apart.status, [each.status for each in broken.lesions if each.earlier_number == 1]) == ("new", ["gone"])
    again = compare(broken.earlier, broken.later)
    assert len(again.lesions) == len(broken.lesions) == 6
    assert by_place(broken.with_match(1, apart.later_number))["stable"].later_number == 1 != apart.later_number
    joined = comparison.with_match(3, comparison.lesions[0].later_number)
    assert (len(joined.lesions), joined.lesions[0].earlier_number, joined.lesions[0].status) == (4, 3, "stable")
    with pytest.raises(lungseg.InputError, match="earlier scan has no outlined lesion 9"):
        comparison.with_match(9, 1)


def test_a_saved_study_keeps_the_users_matches_whatever_the_earlier_numbers(comparison, tmp_path):
    decided = comparison.without_match(1, 1).with_match(3, comparison.lesions[0].later_number)
    decided.later.save(tmp_path / "a.study.zip")
    later = lungseg.Study.open(tmp_path / "a.study.zip", visits.scans()[1])
    again = compare(visits.study(0, "gone", "shrinking"), later)
    assert [each.status for each in again.lesions] == [each.status for each in decided.lesions]
    assert (again.lesions[0].earlier_number, again.lesions[2].status) == (1, "new")
    assert "you matched with Nodule" in compare(visits.study(0, "stable"), later).warnings[0]
    assert compare(lungseg.Study(visits.scans()[0] + 1), later).lesions[2].status == "stable"


def test_a_new_nodule_that_is_outlined_with_its_neighbour_is_not_silently_stable():
    earlier, later = visits.study(0, "stable"), visits.study(1, "stable")
    assert not compare(earlier, later).lesions[0].warnings
    click = Prompt(visits.later_place(visits.PLACES["new"]))
    later.state = later.state.with_lesion(replace(later.lesions[0], prompt=click))
    assert "marked point is new" in compare(earlier, later).lesions[0].warnings[0]


@given(st.permutations(range(12)), st.lists(st.floats(-1.5, 1.5), min_size=12, max_size=12), st.integers(0, 12))
def test_crowded_lesions_are_matched_one_to_one(order, errors_mm, count):
    ball = resized(visits.study(0, "stable").nodules[0], equivalent_diameter_mm=6.0)
    earlier = {i: resized(ball, centre_lps=(7.0 * i, 0, 0)) for i in range(count)}
    later = {n: resized(ball, centre_lps=(7.0 * i + errors_mm[i], 1, 0)) for n, i in enumerate(order)}
    pairs = match(earlier, later, lambda points: points, {})
    assert sorted(pairs) == [(i, order.index(i)) for i in range(count)]


@pytest.mark.parametrize(
    ("volume", "tissue", "status"),
    [
        (1.24, None, "stable"),
        (1.26, None, "growing"),
        (0.76, None, "stable"),
        (0.74, None, "shrinking"),
        (1.6, 1.0, "stable"),
        (3.4, 1.15, "stable"),
        (3.4, 1.3, "growing"),
        (0.5, 1.0, "stable"),
        (9.0, 0.3, "shrinking"),
        (0.3, 2.5, "growing"),
        (1.2, 1.2, "stable"),
        (1.15, 1.5, "growing"),
    ],
)
def test_growth_takes_a_quarter_more_volume_that_the_grey_values_do_not_deny(volume, tissue, status):
    before = visits.study(0, "stable").nodules[0]
    assert status_of(before, resized(before, volume_mm3=volume * before.measurements.volume_mm3), tissue) == status


def test_a_growing_solid_part_is_growth():
    before = resized(visits.study(0, "stable").nodules[0], nodule_type="part-solid", solid_mean_diameter_mm=3.0)
    assert status_of(before, resized(before, solid_mean_diameter_mm=5.0), 1.15) == "growing"
    assert status_of(before, resized(before, solid_mean_diameter_mm=5.0), 1.0) == "stable"


def test_it_says_so_where_diameter_and_volume_or_outline_and_tissue_disagree(comparison):
    change = by_place(comparison)["growing"]
    narrow = replace(
        change, later=resized(change.later, mean_diameter_mm=change.earlier.measurements.mean_diameter_mm + 1)
    )
    assert not change.warnings
    assert "Diameter says stable (+1.0 mm), but volume says growing" in narrow.warnings[0]
    assert "Check both outlines" in replace(change, status="stable", tissue_ratio=1.02).warnings[0]


def test_the_earlier_values_fill_in_the_guidelines():
    earlier, later = visits.study(0, *EARLIER), visits.study(1, *LATER)
    earlier.enter_patient(setting="first-screening", age_years=60)
    found = compare(earlier, later, 365)
    verdicts = found.later.assessment
    new, growing, stable = (each.name for each in found.lesions[:3])
    assert [verdicts.get("Lung-RADS v2022", name).value for name in (new, growing, stable)] == ["4B", "4B", "3"]
    assert verdicts.get("Doubling time", growing).number == pytest.approx(found.lesions[1].doubling_days, rel=1e-3)
    assert found.later.state.known_patient.age_years == 61
    found.later.enter_facts(1, earlier_category="3")
    assert found.later.assessment.get("Lung-RADS v2022", stable).value == "2"
    found.later.enter_patient(setting="incidental", known_cancer=False, immunosuppressed=False, high_risk=False)
    assert "growing" in found.later.assessment.get("Fleischner 2017", growing).reason


def test_recist_follows_the_targets_and_new_lesions():
    earlier = visits.study(0, *EARLIER)
    assert not compare(earlier, visits.study(1)).recist.value
    for number in (2, 3):
        earlier.enter_facts(number, recist_target=True)
    assert compare(earlier, visits.study(1)).recist.value == "Partial response"
    assert compare(earlier, visits.study(1, "new")).recist.value == "Progressive disease"


def test_a_third_visit_through_a_saved_study_keeps_the_baseline_and_gives_a_curve(tmp_path):
    first = visits.study(0, "growing", "gone")
    first.enter_facts(1, recist_target=True)
    first.enter_facts(2, recist_target=True)
    second = compare(first, visits.study(1), 100)
    second.later.save(tmp_path / "second.study.zip")
    third = lungseg.Study(visits.with_balls(visits.scans()[1], [visits.later_place(visits.PLACES["growing"])], [21.3]))
    third.lungs = visits.lungs()[1]
    found = lungseg.compare(lungseg.Study.open(tmp_path / "second.study.zip", visits.scans()[1]), third, 100)
    (change,) = found.lesions
    assert second.lesions[0].growth_curve is None
    assert change.growth_curve.days == (0, 100, 200)
    assert change.growth_curve.doubling_days == pytest.approx(100 / (3 * math.log2(16 / 12)), rel=0.2)
    baseline_mm = sum(each.measurements.long_axis_mm for each in first.nodules)
    assert found.recist.number == pytest.approx(100 * (change.later.measurements.long_axis_mm / baseline_mm - 1), abs=1)
    assert found.recist.value == "Progressive disease"


def test_a_target_that_comes_back_counts_in_the_sum_and_not_as_new():
    first = visits.study(0, "growing", "gone")
    for number in (1, 2):
        first.enter_facts(number, recist_target=True)
    second, place = compare(first, visits.study(1), 100), visits.later_place(visits.PLACES["gone"])
    third = lungseg.Study(visits.with_balls(visits.scans()[1], [place], [9]))
    third.lungs = visits.lungs()[1]
    third.add_lesion(Prompt(place))
    found = lungseg.compare(second.later, third, 100)
    assert (found.lesions[0].status, found.lesions[0].is_target, found.later.state.lost) == ("new", True, ())
    now_mm, baseline_mm = (sum(e.measurements.long_axis_mm for e in each.nodules) for each in (found.later, first))
    assert found.recist.number == pytest.approx(100 * (now_mm / baseline_mm - 1), abs=1)
    assert "new" not in found.recist.reason


def test_findings_have_a_row_for_every_lesion_and_call_nothing_entered_that_was_not(comparison):
    found = study_findings(comparison.later, parts=LESION_PARTS)
    assert [row["status"] for row in found.rows] == ["new", "growing", "stable", "shrinking", "gone"]
    assert found.rows[-1]["segment"] == "Earlier nodule 3"
    assert not [key for row in found.rows for key in row if key.startswith("entered_")]
    assert (found.summary["interval_days"], found.summary["lesions_gone"]) == (200, 1)
