from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from lesions import Scene, voxels_of

import lungseg
from lungseg import InputError
from lungseg.imaging.grid import value_at
from lungseg.imaging.metrics import dice
from lungseg.nodules.detection.result import Candidate, Detection
from lungseg.nodules.finder import LesionFinder
from lungseg.nodules.result import METHODS
from lungseg.study.state import Prompt

LEFT, RIGHT = (-7, 0, 0), (7, 0, 0)
POINTS = st.lists(st.tuples(*[st.integers(-18, 18)] * 3), max_size=3)


@pytest.fixture(scope="module")
def twins():
    """Two nodules that touch, which may be one lesion or two."""
    scene = Scene(30)
    left, right = (scene.paint(scene.ellipsoid(15, centre)) for centre in (LEFT, RIGHT))
    return scene.image(), left, right


@settings(max_examples=12)
@given(POINTS, POINTS, st.sampled_from(["auto", "auto", "dsem-improved"]), st.sampled_from([0, 0, -1, 1]))
def test_an_outline_holds_its_include_points_and_never_its_exclude_points(twins, include, exclude, method, looseness):
    assume(not {LEFT, *include} & set(exclude))
    mask = lungseg.segment_nodule(twins[0], LEFT, method, include=include, exclude=exclude, looseness=looseness).mask
    assert all(value_at(mask, point) for point in (LEFT, *include))
    assert not any(value_at(mask, point) for point in exclude)


def test_one_point_takes_a_neighbour_in_or_leaves_it_out(twins):
    image, left, right = twins
    assert dice(voxels_of(lungseg.segment_nodule(image, LEFT, include=[RIGHT]), image), left | right) > 0.9
    assert dice(voxels_of(lungseg.segment_nodule(image, LEFT, exclude=[RIGHT]), image), left) > 0.85


def test_a_further_point_keeps_what_an_earlier_one_did(twins):
    image, left, right = twins
    joined = voxels_of(lungseg.segment_nodule(image, LEFT, include=[RIGHT], exclude=[(13, 0, 0)]), image)
    parted = voxels_of(lungseg.segment_nodule(image, LEFT, include=[(-15, 0, 0)], exclude=[RIGHT]), image)
    assert joined[right].mean() > 0.6
    assert parted[right & ~left].mean() < 0.25


def test_a_diameter_alone_says_which_lesion_is_meant(twins):
    image, left, right = twins
    both = lungseg.segment_nodule(image, diameter=[(-14.5, 0, 0), (14.5, 0, 0)])
    one = lungseg.segment_nodule(image, None, diameter=np.array([(-7, -7.5, 0), (-7, 7.5, 0)]))
    assert dice(voxels_of(both, image), left | right) > 0.9
    assert dice(voxels_of(one, image), left) > 0.85


@pytest.mark.parametrize("point", [(0, 0, 0), (0, 12.5, 0)], ids=["cavity", "wall"])
@pytest.mark.parametrize("method", ["auto", "flicm"])
def test_a_hollow_nodule_is_outlined_whole_and_has_a_wall_thickness(point, method):
    scene = Scene(34)
    truth = scene.paint(scene.ellipsoid(29))
    scene.paint(scene.ellipsoid(20, (1, 0, 0)), -990)
    image = scene.image()
    result = lungseg.segment_nodule(image, point, method)
    assert dice(voxels_of(result, image), truth) > 0.9
    assert result.measurements.nodule_type == "solid"
    assert result.measurements.wall_thickness_mm == pytest.approx(5.5, abs=1)
    assert result.measurements.cavity_volume_mm3 == pytest.approx(np.pi / 6 * 20**3, rel=0.15)


def test_the_volume_hardly_depends_on_where_the_slices_fall():
    volumes = []
    for offset_mm in np.arange(0, 2.5, 0.5):
        thin = Scene(20, (0.7, 0.7, 0.5))
        thin.paint(thin.ellipsoid(7, (0, 0, offset_mm)))
        image = sitk.BinShrink(thin.image(), (1, 1, 5))
        volumes.append(lungseg.segment_nodule(image, (0, 0, offset_mm)).measurements.volume_mm3)
    assert max(volumes) / min(volumes) < 1.15


@pytest.mark.parametrize("method", list(METHODS)[1:])
def test_a_papers_method_draws_its_border_by_its_own_classes(method):
    """The network closes a narrow notch of air. Grey classes cannot, unless they are ignored."""
    scene = Scene()
    ball = scene.paint(scene.ellipsoid(22))
    notch = scene.paint(ball & (np.abs(scene.y) < 1.2) & (scene.x > 0), -850)
    image = scene.image()
    outline = voxels_of(lungseg.segment_nodule(image, (-4, 0, 0), method), image)
    assert outline[ball & ~notch].mean() > 0.95
    assert outline[notch].mean() < 0.3
    assert outline[~ball].sum() < 0.1 * ball.sum()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Give a point"),
        ({"exclude": [RIGHT]}, "Give a point"),
        ({"diameter": [LEFT]}, "two points"),
        ({"diameter": [LEFT, LEFT]}, "a pixel apart"),
        ({"point_lps": LEFT, "include": RIGHT}, "three numbers"),
        ({"point_lps": LEFT, "include": [(0, 0, 400)]}, "outside the scan"),
        ({"point_lps": LEFT, "exclude": [LEFT]}, "both as lesion and as not"),
    ],
)
def test_marks_that_cannot_be_meant_are_refused_by_name(twins, options, cause):
    with pytest.raises(InputError, match=cause):
        lungseg.segment_nodule(twins[0], **options)


@pytest.fixture
def study():
    scene = Scene(30)
    for centre in ((-12, 0, 0), (12, 0, 0), (0, 18, 0)):
        scene.paint(scene.ellipsoid(10, centre))
    study = lungseg.Study(scene.image())
    study.add_nodule((-12, 0, 0))
    study.add_nodule(diameter=[(7, 0, 0), (17, 0, 0)])
    return study


def test_points_are_kept_in_a_saved_study_and_can_be_taken_back(study, tmp_path):
    before = study.lesion(1).result.measurements
    assert not study.steer_lesion(1, exclude=[(-15, 0, 0)]).holds((-15, 0, 0))
    study.save(tmp_path / "a.study.zip")
    opened = lungseg.Study.open(tmp_path / "a.study.zip", study.image)
    assert [each.prompt for each in opened.lesions] == [each.prompt for each in study.lesions]
    assert opened.steer_lesion(1).result.measurements == before


def test_merging_gives_the_union_and_a_further_point_keeps_it(study):
    volumes = [each.measurements.volume_mm3 for each in study.nodules]
    study.add_nodule((0, 18, 0))
    study.enter_facts(3, same_cancer_as=2)
    whole = study.merge_lesions(1, 2)
    assert [each.number for each in study.lesions] == [1, 3]
    assert whole.result.measurements.volume_mm3 == pytest.approx(sum(volumes))
    assert study.lesion(3).facts.same_cancer_as == whole.key
    steered = study.steer_lesion(1, whole.prompt.include, [(-16, 0, 0)])
    assert (steered.holds((-16, 0, 0)), steered.holds((-11, 0, 0)), steered.holds((15, 0, 0))) == (False, True, True)
    with pytest.raises(InputError, match="two different"):
        study.merge_lesions(1, 1)


def test_a_point_changes_the_outline_most_where_it_lies():
    scene = Scene(34)
    scene.paint(scene.ellipsoid(30))
    image = scene.image()
    plain, steered = (voxels_of(lungseg.segment_nodule(image, (0, 0, 0), include=p), image) for p in ([], [(19, 0, 0)]))
    gained = steered & ~plain
    assert (gained & (scene.x > 0)).sum() > 5 * (gained & (scene.x < 0)).sum() + 200


@pytest.mark.parametrize(("second_mm", "lesions"), [(15, 1), (40, 2)], ids=["the same size", "a mass around it"])
def test_a_candidate_whose_outline_runs_into_a_likelier_one_is_not_listed_again(study, monkeypatch, second_mm, lesions):
    scene = Scene(30)
    own, both = scene.mask(scene.ellipsoid(10, (-12, 0, 0))), scene.mask(scene.ellipsoid((40, 12, 12)))
    found = (Candidate((-12, 0, 0), 0.9, 10, mask=own), Candidate((12, 0, 0), 0.8, second_mm, mask=both))
    monkeypatch.setattr("lungseg.study.parts.search.detect_nodules", lambda *_, **__: Detection(found, (), "test"))
    fresh = lungseg.Study(study.image)
    fresh.outline_candidates(method="dsem")
    assert len(fresh.lesions) == lesions


def test_a_search_whose_first_view_shows_nothing_starts_again_from_closer(monkeypatch):
    scene, real, scales = Scene(), LesionFinder.predict, []
    scene.paint(scene.ellipsoid(9))

    def blind_until_zoomed(search, view, *args, **options):
        scales.append(view.scale_mm)
        estimate = real(search, view, *args, **options)
        is_blind = not any(each < 0.7 * scales[0] for each in scales)
        return replace(estimate, presence=-9.0) if is_blind else estimate

    monkeypatch.setattr(LesionFinder, "predict", blind_until_zoomed)
    monkeypatch.setattr(LesionFinder, "view_for", lambda _search, estimate: estimate.view)
    assert lungseg.segment_nodule(scene.image(), (0, 0, 0)).measurements.long_axis_mm == pytest.approx(9, abs=1.5)


def test_a_further_point_costs_one_step_and_gives_the_outline_of_a_new_study(twins, monkeypatch):
    study, real, steps = lungseg.Study(twins[0]), LesionFinder.predict, []
    study.add_lesion(Prompt(LEFT, include=[RIGHT]))
    expected = lungseg.segment_nodule(twins[0], LEFT, include=[RIGHT], exclude=[(13, 0, 0)])
    monkeypatch.setattr(
        LesionFinder, "predict", lambda *args, **options: steps.append(options) or real(*args, **options)
    )
    result = study.steer_lesion(1, [RIGHT], [(13, 0, 0)]).result
    assert ["previous" in each for each in steps] == [True, False]  # The second rates the texture.
    assert sitk.Hash(result.mask) == sitk.Hash(expected.mask)
