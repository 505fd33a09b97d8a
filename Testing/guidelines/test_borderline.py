from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungseg.guidelines import Nodule, NoduleFacts, Patient, Sizes, assess, lung_rads, tnm
from lungseg.nodules.texture import types_of


def sizes(size_mm, margin_mm=0.4):
    return Sizes("solid", size_mm, size_mm, size_mm, size_mm**3 / 2, margin_mm=margin_mm)


def verdict(sizes, system=lung_rads.SYSTEM, subject="a", **facts):
    nodules = [Nodule("a", sizes, NoduleFacts(**facts))]
    return assess(nodules, Patient(setting="first-screening"), human=True).get(system, subject)


@pytest.mark.parametrize(
    ("size_mm", "value", "other"), [(7.4, "3", ""), (7.8, "3", "4A"), (8.1, "4A", "3"), (8.6, "4A", "")]
)
def test_a_size_near_a_threshold_names_both_categories(size_mm, value, other):
    for found in (verdict(sizes(size_mm)), verdict(sizes(size_mm), subject="")):
        assert (found.value, found.alternative) == (value, other)
        assert (f"{value} as measured, and {other} if" in found.reason) == bool(other)
        assert found.full_text == (f"{value} (borderline: {other})" if other else value)


def test_the_t_category_can_be_borderline():
    found = verdict(sizes(30.3, 0.9), tnm.SYSTEM, role="primary")
    assert ("T2a" in found.value, "T1c" in found.alternative) == (True, True)


def test_an_uncertain_type_is_named_until_the_user_enters_one():
    uncertain = replace(sizes(11), other=replace(sizes(11), texture="ground-glass"))
    assert "4A as measured, and 2 if it is ground-glass" in verdict(uncertain).reason
    assert not verdict(uncertain, texture="solid").alternative


@given(st.floats(0.1, 80), st.floats(-1, 1))
def test_a_change_within_the_margin_gives_a_category_that_was_named(size_mm, share):
    found = verdict(sizes(size_mm))
    assert verdict(sizes(max(size_mm + 0.4 * share, 0.01), 0)).value in (found.value, found.alternative)


def test_a_rating_near_a_bound_gives_a_second_type():
    assert [types_of(rating) for rating in (1, 2.3, 3, 3.7, 5)] == [
        ("ground-glass", None),
        ("ground-glass", "part-solid"),
        ("part-solid", None),
        ("solid", "part-solid"),
        ("solid", None),
    ]
