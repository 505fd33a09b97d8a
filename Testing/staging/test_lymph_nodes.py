"""A node's outline, station and entries, and what they do to N and to RECIST."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from chests import NODES, mapped_study
from hypothesis import given
from hypothesis import strategies as st
from states import plain

import lungseg
from lungseg.ct.phantom import AORTA, MASS_CENTRE
from lungseg.export.study import study_findings
from lungseg.guidelines.entries import N_CATEGORIES
from lungseg.guidelines.nodes import STATIONS, n_category
from lungseg.staging.stations import station_at
from lungseg.study.history import EarlierVisit
from lungseg.study.response import response_of
from lungseg.study.state import Prior

PARATRACHEAL, SUBCARINAL = (centre for centre, _ in NODES.values())


@pytest.fixture(scope="module")
def both():
    study = mapped_study()
    for point in (PARATRACHEAL, SUBCARINAL):
        study.add_lymph_node(np.add(point, (2, -1, 2)))
    return study.snapshot


@pytest.fixture
def study(both):
    return lungseg.Study.of(both)


def n_of(study):
    return study.state.facts_of(study.lesion(1)).n_category


def test_a_click_gives_the_short_axis_and_the_station(study):
    found = {each.result.station: each.result.measurements.short_axis_mm for each in study.lymph_nodes}
    assert found == pytest.approx({station: size_mm for station, (_, size_mm) in NODES.items()}, abs=2)
    assert study.add_lymph_node(SUBCARINAL) is study.lymph_nodes[1].result
    assert len(study.lymph_nodes) == 2


@pytest.mark.parametrize(
    ("point", "why"),
    [
        ((0, 2, 100), "only fat or air"),
        (AORTA[5], "in the aorta"),
        (MASS_CENTRE, "in Mass 1"),
        ((160, 0, 0), "far from the mediastinum"),
        ((0, 0, 900), "outside the scan"),
        ((0, 0), "three numbers"),
    ],
)
def test_a_click_beside_any_node_is_refused(study, point, why):
    with pytest.raises(lungseg.InputError, match=why):
        study.add_lymph_node(point)
    assert len(study.lymph_nodes) == 2


@pytest.mark.parametrize(
    ("station", "point"),
    [
        ("1L", (20, -10, 140)), ("2R", (-15, -5, 100)), ("3p", (0, 20, 100)), ("4L", (14, 8, 48)), ("5", (32, 0, 52)),
        ("6", (26, -30, 72)), ("10R", (-32, 0, 25)), ("11L", (55, 14, 15)),
    ],
)  # fmt: skip
def test_each_place_has_its_station(study, station, point):
    assert station_at(np.array(point, float), study.state.chest) == station


def test_confirmed_nodes_fill_in_n_and_follow_the_entries(study):
    study.enter_facts(1, n_category="N0", m_category="M0")
    assert "N2b M0" in study.assessment.get("TNM 9 stage", "Mass 1").reason
    study.enter_lymph_node(1, station="4l")
    assert "N3 M0" in study.assessment.get("TNM 9 stage", "Mass 1").reason
    study.enter_lymph_node(1, involved=False)
    assert n_of(study) == "N2a"
    study.remove_lymph_node(2)
    assert n_of(study) == "N0"
    for entries in ({"station": "15"}, {"involved": "yes"}, {"size": 3}):
        with pytest.raises(lungseg.InputError):
            study.enter_lymph_node(1, **entries)


@pytest.mark.parametrize(
    ("stations", "right", "left"),
    [
        ((), "N0", "N0"), (("10R", "11R"), "N1", "N3"), (("7", "7"), "N2a", "N2a"), (("5", "6", "10L"), "N3", "N2b"),
        (("4R", "10R"), "N2a", "N3"), (("1R",), "N3", "N3"), (("3a", "3p"), "N3", "N2b"),
    ],
)  # fmt: skip
def test_n_follows_the_stations_and_the_side(stations, right, left):
    assert [n_category([(each, "left") for each in stations], side) for side in ("right", "left")] == [right, left]


@given(st.lists(st.sampled_from(list(STATIONS)), min_size=1, max_size=5), st.sampled_from(["right", "left"]))
def test_a_further_node_never_lowers_n(stations, side):
    fewer, more = (n_category([(each, side) for each in some], side) for some in (stations[1:], stations))
    assert list(N_CATEGORIES).index(more) >= max(list(N_CATEGORIES).index(fewer), 1)


def test_nodes_are_exported_and_outlast_the_file_in_any_axis_order(study, tmp_path):
    study.enter_lymph_node(2, involved=False)
    findings = study_findings(study)
    assert [each.kind for each in findings.segments if each.name.startswith("Node")] == ["lymph_node", "normal_node"]
    assert findings.row_of("Node 1")["station"] == "4R"
    study.save(path := tmp_path / "nodes.study.zip")
    assert plain(lungseg.Study.open(path, study.image).state) == plain(study.state)
    turned = lungseg.Study.open(path, sitk.DICOMOrient(study.image, "RAS"))
    assert turned.add_lymph_node(PARATRACHEAL) is turned.lymph_nodes[0].result


def visit_after(earlier, short_axis_mm, is_repeated=False, node=None):
    """The same scan, in which the first node has this size or was not outlined."""
    node = node or earlier.lymph_nodes[0]
    sizes = replace(node.result.measurements, short_axis_mm=short_axis_mm)
    nodes = (replace(node, result=replace(node.result, measurements=sizes), recist_target=None),)
    prior = Prior(earlier.snapshot, SimpleNamespace(to_later=lambda point: np.add(point, 3)), "")
    later = lungseg.Study(earlier.image)
    later.state = replace(
        later.state,
        lymph_nodes=nodes * bool(short_axis_mm),
        prior=prior,
        earlier_visit=EarlierVisit(None if is_repeated else 60, is_same_scan=is_repeated),
    )
    return later


@pytest.mark.parametrize(
    ("sizes_mm", "response"),
    [
        ([15.0], "Stable disease"), ([10.2], "Partial response"), ([8.0], "Complete response"),
        ([22.0], "Progressive disease"), ([None], "Not evaluable"), ([4.0, 9.5], "Complete response"),
        ([10.0, 15.2], "Progressive disease"),
    ],
)  # fmt: skip
def test_a_target_node_counts_in_recist_by_its_short_axis(study, sizes_mm, response):
    study.enter_lymph_node(1, recist_target=True)
    for size_mm in sizes_mm:
        study = visit_after(study, size_mm)
    assert response_of(study.state).value == response


@pytest.mark.parametrize("again_mm", [10.2, None])
def test_a_scan_that_is_given_twice_neither_confirms_a_nodes_response_nor_loses_its_baseline(study, again_mm):
    study.enter_lymph_node(1, recist_target=True)
    repeated = visit_after(visit_after(study, 10.2), again_mm, is_repeated=True)
    last = visit_after(repeated, 13.0, node=study.lymph_nodes[0])
    assert (response_of(last.state).value, last.state.earlier_nodes[0].days_before) == ("Stable disease", (120, 60))


def test_a_node_under_15_mm_is_no_target(study):
    small = visit_after(study, 14.0)
    small.state = replace(small.state, prior=None, earlier_visit=None)
    small.enter_lymph_node(1, recist_target=True)
    assert "a target takes 15" in response_of(visit_after(small, 9.0).state).reason
