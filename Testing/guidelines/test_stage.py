from itertools import pairwise

import pytest

from lungseg.guidelines import Patient, assess, tnm
from lungseg.guidelines.entries import M_CATEGORIES, N_CATEGORIES
from lungseg.guidelines.stage import ORDER, SYSTEM, stage_group


def staged(*nodules):
    return assess(nodules, Patient(setting="incidental"), human=True).get(SYSTEM, "A")


@pytest.mark.parametrize(
    ("mm", "n", "m", "group"),
    [
        (9, "N0", "M0", "IA1"),
        (25, "N0", "M0", "IA3"),
        (25, "N1", "M0", "IIA"),
        (25, "N2a", "M0", "IIB"),
        (35, "N2b", "M0", "IIIB"),
        (45, "N0", "M0", "IIA"),
        (60, "N2a", "M0", "IIIA"),
        (80, "N3", "M0", "IIIC"),
        (9, None, "M1b", "IVA"),
        (9, "N0", "M1c1", "IVB"),
    ],
)
def test_n_and_m_give_the_stage_group(ball, mm, n, m, group):
    assert staged(ball(mm, n_category=n, m_category=m)).value == group


def test_neither_n0_nor_m0_is_assumed(ball):
    assert staged(ball(20, role="primary")) is None
    assert staged(ball(20, n_category="N1")).missing == ("m_category",)
    assert staged(ball(20, m_category="M0")).missing == ("n_category",)


def test_a_nodule_of_the_cancer_in_the_other_lung_overrules_m0(ball):
    primary = ball(20, side="left", role="primary", n_category="N0", m_category="M0")
    assert staged(primary, ball(6, name="B", side="right", role="same-cancer")).value == "IVA"


def test_a_carcinoma_in_situ_is_stage_0_and_has_no_nodes(ball):
    assert [staged(ball(12, "ground-glass", n_category=n, m_category="M0")).value for n in ("N0", "N1")] == ["0", ""]


def test_more_disease_never_gives_a_lower_stage():
    ts, ns, ms = tnm.ORDER[1:], list(N_CATEGORIES), list(M_CATEGORIES)
    paths = [[(t, n, "M0") for t in ts] for n in ns] + [[(t, n, "M0") for n in ns] for t in ts]
    for path in [*paths, [("T4", "N3", m) for m in ms]]:
        assert all(a <= b for a, b in pairwise(ORDER.index(stage_group(*each)) for each in path))
