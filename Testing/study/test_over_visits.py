"""Lesions that split, merge, respond and grow over several visits, and the UIDs that follow them."""

from functools import cache

import numpy as np
import pytest
import visits

import lungseg
from lungseg.imaging.grid import Grid

PLACE, BESIDE, FAR = np.array([85.0, 20, 10]), np.array([0, 10.5, 0]), np.array([-70.0, 58, -42])


@cache
def registration():
    image, lungs = visits.plain_chest(), visits.lungs()[0]
    return lungseg.register(image, image, earlier_lungs=lungs, later_lungs=lungs)


def ball(centre, diameter_mm):
    grid = Grid.of(visits.plain_chest())
    part = grid.cropped(tuple(slice(at - 15, at + 16) for at in grid.to_indices(centre).astype(int)))
    distances = np.linalg.norm(part.to_lps(np.moveaxis(np.indices(part.shape), 0, -1)) - centre, axis=-1)
    return part.to_image(distances <= diameter_mm / 2)


def visit(*lesions, after=None, targets=(), days=60, is_repeated=False):
    """A study with these balls outlined. A changed first slice keeps any two scans apart."""
    image = visits.plain_chest() + 0
    for mask in (masks := [ball(*each) for each in lesions]):
        image = image + (Grid.of(image).to_image(Grid.of(image).read(mask).astype(np.int16)) * (35 - image))
    image[:, :, 0] += len(after.lesions[0].history.visits) + 2 if after and after.lesions[0].history else bool(after)
    study = lungseg.Study(after.image if is_repeated else image)
    for mask in masks:
        study.add_outline(mask)
    for number in targets:
        study.enter_facts(number, recist_target=True)
    return lungseg.compare(after, study, days, registration=registration()) if after else study


def long_axes_mm(study):
    return sum(each.measurements.long_axis_mm for each in study.nodules)


def test_the_fragments_of_a_target_are_added_at_every_later_visit_and_are_never_new():
    first = visit((PLACE, 40), targets=[1])
    second = visit((PLACE - BESIDE, 19), (PLACE + BESIDE, 15), after=first)
    third = visit((PLACE - BESIDE, 18), (PLACE + BESIDE, 15), after=second.later)
    for each in (second, third):
        assert (each.recist.value, "includes these fragments" in each.recist.reason) == ("Stable disease", True)
        assert each.recist.number == pytest.approx(100 * (long_axes_mm(each.later) / long_axes_mm(first) - 1), abs=0.5)
    assert visit((PLACE + BESIDE, 15), after=third.later).recist.value == "Partial response"


@pytest.mark.parametrize(("targets", "response"), [([1, 2], "Stable disease"), ([2], "Not evaluable")])
def test_a_target_that_has_merged_has_not_gone(targets, response):
    first = visit((PLACE - BESIDE, 20), (PLACE + BESIDE, 14), targets=targets)
    assert visit((PLACE, 36), after=first).recist.value == response


def test_a_confirmed_response_lasts_until_progression():
    study, responses = visit((PLACE, 40), targets=[1]), []
    for diameter_mm in (26, 26, 29.5, 36):
        comparison = visit((PLACE, diameter_mm), after=study)
        study = comparison.later
        responses.append(comparison.recist.value)
    assert responses == [*["Partial response"] * 3, "Progressive disease"]


def test_a_scan_compared_with_itself_has_no_response_and_keeps_its_target():
    again = lungseg.compare(visit((PLACE, 40), targets=[1]), visit((PLACE, 40)), 60, registration=registration())
    assert (again.recist.value, visit((PLACE, 26), after=again.later).recist.value) == ("", "Partial response")


@pytest.mark.parametrize(
    ("entered_days", "response", "days"),
    [(None, "Stable disease", (0, 60, 120)), (30, "Partial response", (0, 60, 90, 150))],
)
def test_a_scan_that_is_given_twice_is_one_visit_unless_days_are_entered(entered_days, response, days):
    second = visit((PLACE, 26), after=visit((PLACE, 40), targets=[1])).later
    third = visit((PLACE, 29.5), after=visit((PLACE, 26), after=second, days=entered_days, is_repeated=True).later)
    assert (third.recist.value, third.lesions[0].growth_curve.days) == (response, days)


@pytest.mark.parametrize(("diameters_mm", "change"), [((8, 12, 12), None), ((16, 17, 18), "slowly-growing")])
def test_only_small_steps_add_up_to_slow_growth(diameters_mm, change):
    study = visit((PLACE, diameters_mm[0]))
    study.enter_patient(setting="first-screening")
    for each in diameters_mm[1:]:
        study = visit((PLACE, each), after=study, days=365).later
    assert study.state.facts_of(study.lesions[0]).change == change


def test_a_lesion_stays_proven_benign_until_it_grows():
    first = visit((PLACE, 20))
    first.enter_patient(setting="first-screening")
    first.enter_facts(1, proven_benign=True)
    later = (visit((PLACE, mm), after=first, days=365).later for mm in (16, 26))
    assert [each.assessment.get("Lung-RADS v2022").value for each in later] == ["2", "4B"]


def test_a_tracking_uid_follows_its_lesion_through_edits_files_and_visits(tmp_path):
    first = visit((PLACE, 12), (FAR, 12))
    uids = [each.tracking_uid for each in first.lesions]
    assert uids == [each.tracking_uid for each in visit((PLACE, 12), (FAR, 12)).lesions]
    first.set_outline(1, ball(PLACE, 13))
    first.save(tmp_path / "a.study.zip")
    second = visit((PLACE, 16), after=lungseg.Study.open(tmp_path / "a.study.zip", first.image))
    assert [each.tracking_uid for each in second.later.lesions] == uids[:1]
    assert second.without_match(1, 1).later.lesions[0].tracking_uid not in uids
    third = visit((FAR, 10), (PLACE, 16), after=second.later)
    assert [each.tracking_uid for each in third.later.lesions] == uids[::-1]
