"""Distances and contacts, on shapes whose geometry is known."""

import numpy as np
import pytest
from chests import ball, mapped_study
from hypothesis import given, settings
from hypothesis import strategies as st

import lungseg
from lungseg.ct.phantom import NODULES
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.mask_geometry import border_points
from lungseg.staging.chest import NO_POINTS, ChestMap
from lungseg.staging.contacts import STRUCTURES, surroundings_of

GRID = Grid((60, 100, 100), np.array([-50.0, -50, -45]), np.array([1.5, 1, 1]), np.eye(3)[::-1])
POINTS = GRID.to_lps(np.moveaxis(np.indices(GRID.shape), 0, -1))
WHOLE = tuple(map(slice, (0, 0, 0), GRID.shape))
RADIUS_MM = 14.0


def from_axis(axis):
    return np.linalg.norm(np.cross(POINTS, axis / np.linalg.norm(axis)), axis=-1)


def beside_aorta(axis, lesion, between_hu=-800):
    aorta = BoxMask(from_axis(np.array(axis, float)) < RADIUS_MM, WHOLE)
    surfaces = dict.fromkeys(STRUCTURES, NO_POINTS) | {"aorta": border_points(aorta, GRID, 2.0)[0]}
    hu = np.where(aorta.voxels | lesion, 40, between_hu).astype(np.int16)
    hu[:10] = -1000
    return surroundings_of(GRID.to_image(lesion), GRID.to_image(hu), ChestMap(GRID, surfaces, {"aorta": aorta}, None))


@settings(max_examples=6)
@given(st.floats(4, 20), st.floats(3, 7), st.floats(0, 1))
def test_the_distance_is_between_the_surfaces(gap_mm, radius_mm, slope):
    lesion = np.linalg.norm(POINTS - (RADIUS_MM + gap_mm + radius_mm, 0, 0), axis=-1) < radius_mm
    found = beside_aorta((0, slope, 1), lesion)
    assert found.distances_mm["aorta"] == pytest.approx(gap_mm, abs=1.5)
    assert (found.distances_mm["heart"], found.contacts) == (None, {})


@pytest.mark.parametrize(("axis", "degrees"), [((0, 0, 1), 60), ((0, 1, 1), 140), ((0, 1, 0), 220)])
def test_the_arc_is_measured_around_the_vessel_however_that_runs(axis, degrees):
    away, along = from_axis(np.array(axis, float)), POINTS @ axis / np.linalg.norm(axis)
    is_facing = POINTS[..., 0] > np.cos(np.radians(degrees / 2)) * away
    found = beside_aorta(axis, (away >= RADIUS_MM) & (away < 26) & (np.abs(along) < 15) & is_facing)
    chord_mm = 2 * RADIUS_MM * np.sin(np.radians(min(degrees, 180) / 2))
    assert found.distances_mm["aorta"] == 0
    assert found.contacts["aorta"].arc_degrees == pytest.approx(degrees, abs=20)
    assert found.contacts["aorta"].length_mm == pytest.approx(np.hypot(30, chord_mm), abs=4)


@pytest.mark.parametrize(("between_hu", "touches"), [(-100, False), (40, True)])
def test_a_plane_of_fat_is_no_contact(between_hu, touches):
    lesion = np.linalg.norm(POINTS - (RADIUS_MM + 12, 0, 0), axis=-1) < 10.3
    assert ("aorta" in beside_aorta((0, 0, 1), lesion, between_hu).contacts) == touches


def test_a_study_gives_each_lesion_its_distances():
    study = mapped_study()
    nodule = study.add_outline(ball(Grid.of(study.image), NODULES[0].centre_lps, 12))
    on_the_wall, inside = study.distances_mm(1), study.distances_mm(nodule.number)
    assert on_the_wall["pleura"] == on_the_wall["chest_wall"] == 0 < on_the_wall["diaphragm"]
    assert inside["aorta"] == pytest.approx(np.hypot(82 - 23, 48 - 38) - 13 - 6, abs=1.5)
    assert all(each > 0 for each in inside.values() if each is not None)
    with pytest.raises(lungseg.InputError, match="no outline"):
        study.distances_mm(study.add_lesion(None).number)
