import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from lungseg import InputError
from lungseg.imaging.metrics import dice
from lungseg.xray.drawing import draw_labels
from lungseg.xray.film import Film
from lungseg.xray.group_rule import ENLARGED_HEART, NORMAL, group_by_rule
from lungseg.xray.landmarks import landmarks_of_mask
from lungseg.xray.layout import DIAPHRAGM, FINEST, HEART_OUTLINE, LEFT_OUTLINE, RIGHT_OUTLINE, WALL, Layout
from lungseg.xray.settings import POINTS
from lungseg.xray.variation import random_warp, varied


@pytest.fixture(scope="module")
def labels(film):
    return sitk.GetArrayFromImage(film.labels)


@pytest.fixture(scope="module")
def points(labels):
    return landmarks_of_mask(labels)


@pytest.mark.parametrize("count", POINTS)
def test_landmarks_give_their_mask_back(labels, points, count):
    layout = Layout(count)
    drawn = draw_labels(layout.convert(points, FINEST), layout, labels.shape[::-1])
    assert layout.organs[RIGHT_OUTLINE].stop == count
    assert min(dice(drawn == label, labels == label) for label in (1, 2, 3)) > (0.96 if count == 21 else 0.985)


@pytest.mark.parametrize("lung", [RIGHT_OUTLINE, LEFT_OUTLINE])
def test_major_points_are_the_apex_and_the_costophrenic_angle(labels, points, lung):
    rows = np.flatnonzero((labels == lung + 1).any(axis=1))
    assert points[FINEST.arc(lung, WALL).start, 1] == pytest.approx(rows[0], abs=2)
    assert points[FINEST.arc(lung, DIAPHRAGM).start, 1] == pytest.approx(rows[-1], abs=4)


def test_minor_points_are_evenly_spaced(points):
    steps = np.linalg.norm(np.diff(points[FINEST.arc(RIGHT_OUTLINE, WALL)], axis=0), axis=1)
    assert steps == pytest.approx(steps.mean(), rel=0.05)


def test_normals_point_out_of_each_organ(labels, points):
    x, y = (points + 4 * FINEST.normals(points)).astype(int).T
    assert (labels[y, x] != FINEST.places // 3 + 1).mean() > 0.98


@pytest.mark.parametrize("values", [(0, 255, 255, 0), (0, 2, 1, 0), (0, 3, 3, 0)])
def test_sides_go_by_position_and_a_missing_heart_is_nan(labels, points, values):
    found = landmarks_of_mask(np.take(values, labels))
    assert found[FINEST.organs[RIGHT_OUTLINE]] == pytest.approx(points[FINEST.organs[RIGHT_OUTLINE]])
    assert np.isnan(found[FINEST.organs[HEART_OUTLINE]]).all()


@pytest.mark.parametrize("spoil", [lambda mask: mask * 0, lambda mask: mask == 1, lambda mask: mask.T])
def test_a_mask_without_two_lungs_side_by_side_is_refused(labels, spoil):
    with pytest.raises(InputError, match="lungs"):
        landmarks_of_mask(spoil(labels).astype(np.uint8))


@pytest.mark.parametrize(("ratio", "group"), [(0.49, NORMAL), (0.51, ENLARGED_HEART)])
def test_the_rule_calls_a_heart_enlarged_above_half_the_chest(points, ratio, group):
    points, heart = points.copy(), FINEST.organs[HEART_OUTLINE]
    points[heart, 0] *= ratio * np.ptp(points[FINEST.lungs, 0]) / np.ptp(points[heart, 0])
    assert group_by_rule(points, FINEST) == group


@given(st.integers(0, 10**6))
def test_a_warp_and_its_source_undo_each_other(points, seed):
    warp = random_warp(points, np.random.default_rng(seed))
    assert warp.source(warp.apply(points)) == pytest.approx(points, abs=0.5)


@given(st.integers(0, 10**6))
def test_a_varied_film_keeps_its_landmarks_on_the_lungs(labels, points, seed):
    film, moved = varied(Film(0.8 - 0.6 * np.isin(labels, (1, 2))), points, np.random.default_rng(seed))
    inside, outside = (film.sample((moved + side * FINEST.normals(moved))[FINEST.lungs], 1) for side in (-2, 2))
    assert (inside < outside).mean() > 0.8
