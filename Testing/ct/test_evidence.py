"""What is done to a chest before the network sees it, and with the evidence afterwards."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lungseg
from lungseg.ct import chest, segment
from lungseg.ct.correct import CorrectionPoint, include
from lungseg.ct.doubt import doubts
from lungseg.ct.invasion import invaded_tissue
from lungseg.ct.network import Evidence, shipped_network
from lungseg.ct.organs import warped
from lungseg.ct.phantom import HEART_CENTRE, HILA, MASS_CENTRE
from lungseg.ct.pieces import CoarseLungs, coarse_lungs, weigh_evidence
from lungseg.ct.settings import LungSettings
from lungseg.imaging.masks import dilate

BACK_OF_LEFT_LUNG = (85, 70, -30)


@pytest.fixture(scope="module")
def found(phantom_lungs):
    return phantom_lungs.corrector


@pytest.fixture(scope="module")
def scan(found):
    return found.drawing.scan


@pytest.fixture(scope="module")
def ball(scan):
    points = scan.grid.to_lps(np.moveaxis(np.indices(scan.hu.shape), 0, -1))
    return lambda centre, radius_mm: np.linalg.norm(points - centre, axis=-1) < radius_mm


class SeenError(Exception):
    """Carries what the network was given."""


def network_input(monkeypatch, scan, hu):
    def stop(_, hu, in_scan):
        raise SeenError(hu, in_scan)

    monkeypatch.setattr(chest, "find_evidence", stop)
    with pytest.raises(SeenError) as seen:
        chest.read_chest(hu.astype(np.float32), scan.grid, scan.grid, shipped_network(), LungSettings())
    return seen.value.args


def test_only_a_very_noisy_chest_is_smoothed(monkeypatch, scan):
    noise = np.random.default_rng(0).standard_normal(scan.hu.shape)
    mild, harsh = (network_input(monkeypatch, scan, scan.hu + level * noise)[0] for level in (20, 90))
    assert np.median(np.abs(np.diff(mild))) > 19
    assert np.median(np.abs(np.diff(harsh))) < 45


def test_a_shaded_chest_is_brightened(monkeypatch, scan):
    shaded = scan.hu - 120 * np.clip(scan.hu / 1000 + 1, 0, 1)
    plain, mended = (np.percentile(network_input(monkeypatch, scan, hu)[0], 75) for hu in (scan.hu, shaded))
    assert mended == pytest.approx(plain, abs=40)


def test_padding_counts_as_beyond_the_scan(monkeypatch, scan):
    hu, in_scan = network_input(monkeypatch, scan, np.where(np.indices(scan.hu.shape)[1] < 30, -1024, scan.hu))
    assert (hu == -1024).any() and in_scan.any()
    assert not in_scan[(hu == -1024).all(axis=0) & np.ones_like(in_scan)].any()


def test_the_box_grows_where_the_lungs_touch_it(monkeypatch, scan):
    monkeypatch.setattr(chest, "_air_box", lambda hu: (slice(36, len(hu)), *map(slice, (0, 0), hu.shape[1:])))
    again, _ = chest.read_chest(scan.hu, scan.grid, scan.grid, shipped_network(), LungSettings())
    assert np.count_nonzero(scan.whole[:28]) > 0.02 * np.count_nonzero(scan.whole)
    assert np.count_nonzero(again.whole) == pytest.approx(np.count_nonzero(scan.whole), rel=0.005)


def test_a_part_without_air_is_no_lung_and_a_stray_label_joins_its_neighbour(monkeypatch, found, scan, ball):
    heart, evidence = ball(HEART_CENTRE, 20), found.evidence
    stray = ball(found.fitted.points_lps[found.fitted.points_lps[:, 0].argmin()], 22) & (scan.lungs == 1)
    mistaken = Evidence(np.where(heart, np.float32(5), evidence.lung), evidence.is_left | stray, evidence.mass)
    monkeypatch.setattr(chest, "_air_box", lambda hu: tuple(slice(0, side) for side in hu.shape))
    monkeypatch.setattr(chest, "find_evidence", lambda *_: mistaken)
    again, _ = chest.read_chest(scan.hu, scan.grid, scan.grid, shipped_network(), LungSettings())
    assert not again.whole[heart].any()
    assert (again.whole[stray] == 1).all()


@pytest.mark.parametrize("is_lung_cut", [False, True])
def test_a_pocket_in_the_last_slice_counts_only_if_that_slice_cuts_its_lung(is_lung_cut):
    found = np.zeros((40, 30, 50), bool)
    found[5 : 40 if is_lung_cut else 30, :, :30] = found[36:, 10:14, 40:44] = True
    assert chest._sides(found, found, found, np.zeros_like(found))[-1, 12, 42] == is_lung_cut


def opaque(found, where, lung, mass, hu=40):
    """Return the scan and the evidence with that part of the lungs filled, and judged with those log odds."""
    scan, evidence = found.drawing.scan, found.evidence
    scan = replace(scan, hu=np.where(where, np.float32(hu), scan.hu), lungs=scan.lungs * ~where)
    lung, mass = np.where(where, np.float32(lung), evidence.lung), np.where(where, np.float32(mass), evidence.mass)
    return scan, Evidence(lung, evidence.is_left, mass)


def test_a_piece_is_cut_into_its_mass_and_its_other_tissue(found, scan, ball):
    where, core = ball(BACK_OF_LEFT_LUNG, 40) & (scan.lungs > 0), ball(np.add(BACK_OF_LEFT_LUNG, (0, 0, 22)), 20)
    filled, evidence = opaque(found, where, 5, -5)
    evidence.mass[where & core] = 5
    mass, other = (piece for piece in coarse_lungs(filled, evidence).pieces if piece.side == 2)
    assert (mass.kind, other.kind) == ("mass", "other")
    assert core[mass.mask.box][mass.mask.voxels].mean() > 0.6
    assert mass.mask.voxels.sum() + other.mask.voxels.sum() == pytest.approx(where.sum(), rel=0.1)


@pytest.mark.parametrize("kind", ["unsure", "thin", "apart"])
def test_a_piece_needs_a_sure_and_thick_core_and_a_lung_beside_it(found, scan, ball, kind):
    left = scan.lungs == 2
    where = {
        "unsure": ball(BACK_OF_LEFT_LUNG, 25) & left,
        "thin": dilate(left) & ~left & ball(BACK_OF_LEFT_LUNG, 60),
        "apart": ball(HEART_CENTRE, 20),
    }[kind]
    assert where.sum() > 500
    filled, evidence = opaque(found, where, 1 if kind == "unsure" else 5, -5)
    evidence.lung[dilate(where, 4) & ~where] = -5
    assert not coarse_lungs(filled, evidence).labels[where].any()


def test_the_doubtful_rim_of_a_mass_gets_support(found, scan, ball):
    rim = ball(MASS_CENTRE, 60) & (found.evidence.mass > 0) & ~dilate(scan.lungs > 0)
    weighed = weigh_evidence(scan, found.evidence, found.fitted)
    assert np.median((weighed.lung - found.evidence.lung)[rim]) > 0


@pytest.mark.parametrize(
    ("centre", "hu", "misfit_mm", "is_kept"),
    [(BACK_OF_LEFT_LUNG, 40, 2, True), (BACK_OF_LEFT_LUNG, 8, 2, False), (BACK_OF_LEFT_LUNG, 40, 5, False),
     (HEART_CENTRE, 40, 2, False)],
    ids=["mass", "fluid", "poor fit", "heart"],
)  # fmt: skip
def test_a_good_fit_supplies_a_block_that_the_network_overlooks(found, scan, ball, centre, hu, misfit_mm, is_kept):
    where = ball(centre, 22) & (scan.lungs == (0 if centre == HEART_CENTRE else 2))
    (filled, evidence), fitted = opaque(found, where, -2, -2, hu), replace(found.fitted, misfit_mm=misfit_mm)
    coarse = coarse_lungs(filled, weigh_evidence(filled, evidence, fitted))
    assert (coarse.labels[where] > 0).mean() == pytest.approx(float(is_kept), abs=0.1)
    assert any("little visible border" in each for each in doubts(filled, evidence, fitted, coarse)) == is_kept


@pytest.mark.parametrize(
    ("centre", "radius_mm", "judged", "words"),
    [
        (BACK_OF_LEFT_LUNG, 20, (-1, -5), "may be a mass or other lung"),
        (BACK_OF_LEFT_LUNG, 35, (-8, -5), "expects about"),
        (BACK_OF_LEFT_LUNG, 45, (-8, -5, -1000), "pneumothorax"),
        (BACK_OF_LEFT_LUNG, 35, (5, -5), "little visible border"),
        (HILA[2], 28, (5, 5), "meets the mediastinum"),
    ],
)
def test_each_doubt_is_named_with_its_place(found, scan, ball, centre, radius_mm, judged, words):
    filled, evidence = opaque(found, ball(centre, radius_mm) & (scan.lungs == 2), *judged)
    (warning,) = doubts(filled, evidence, found.fitted, coarse_lungs(filled, evidence))
    assert words in warning
    assert "near the left" in warning


def test_the_result_has_the_veto_and_its_warning(monkeypatch, coarse_phantom, found, scan, ball):
    heart = ball(HEART_CENTRE, 60) & (scan.lungs == 0)
    mistaken = replace(found.evidence, lung=np.where(heart, np.float32(4), found.evidence.lung))
    monkeypatch.setattr(segment, "read_chest", lambda *_: (scan, mistaken))
    result = lungseg.segment_lungs(coarse_phantom.image)
    assert not result.labels[result.labels.TransformPhysicalPointToIndex(HEART_CENTRE)]
    assert any("was left out" in text and "LPS" in text for text in result.warnings)


@pytest.mark.parametrize(("other_hu", "rim"), [(-100, 3), (700, 1)], ids=["fat", "bone"])
def test_a_lung_point_takes_only_tissue_like_its_own(found, scan, ball, other_hu, rim):
    where = ball(BACK_OF_LEFT_LUNG, 30) & (scan.lungs == 2)
    other = where & ball(np.add(BACK_OF_LEFT_LUNG, (0, 0, 32)), 20)
    filled, evidence = opaque(found, where, 0, -5, np.where(other, other_hu, 40))
    spot = CorrectionPoint.of(BACK_OF_LEFT_LUNG, filled, found.fitted)
    labels = include(spot, CoarseLungs(filled.lungs, ()), filled, evidence, found.fitted).labels
    assert (labels[where & ~dilate(other, 2)] == 2).mean() > 0.9
    assert (labels[other & ~dilate(filled.lungs > 0, rim)] > 0).mean() < 0.2


def test_the_shape_model_knows_where_the_heart_is_also_in_a_mirror_image(found):
    fitted, points = found.fitted, np.array([HEART_CENTRE, BACK_OF_LEFT_LUNG], float)
    mirrored = replace(fitted, points_lps=fitted.points_lps * [-1, 1, 1])
    assert fitted.organ_shares(points, ("heart",)) == pytest.approx([1, 0], abs=0.1)
    assert mirrored.organ_shares(points * [-1, 1, 1], ("heart",)) == pytest.approx([1, 0], abs=0.1)


@given(st.integers(0, 10**6))
def test_the_warp_between_landmarks_follows_any_affine_map(seed):
    random = np.random.default_rng(seed)
    source, points = random.normal(0, 80, (2, 40, 3))
    matrix, shift = np.eye(3) + random.normal(0, 0.2, (3, 3)), random.normal(0, 300, 3)
    assert warped(points, source, source @ matrix + shift) == pytest.approx(points @ matrix + shift, abs=1e-3)


def test_a_mass_is_followed_through_its_own_grey_but_not_into_the_heart(found, scan, ball):
    whole = ball(HILA[1], 38)
    mass = whole & (scan.lungs > 0)
    filled, _ = opaque(found, whole, 0, 0, hu=75)
    invaded = invaded_tissue(filled, mass, found.fitted)
    in_heart = found.fitted.organ_shares(scan.grid.to_lps(np.argwhere(whole & ~mass)), ("heart",)) > 0.9
    assert invaded[whole & ~mass][~in_heart].mean() > 0.4
    assert in_heart.any() and not invaded[whole & ~mass][in_heart].any()
    assert not invaded[~dilate(whole, 2) & (scan.hu < -30)].any()


@pytest.mark.parametrize(("hu", "is_behind", "is_fluid"), [(8, True, True), (40, True, False), (8, False, False)])
def test_half_a_chest_is_fluid_if_it_is_as_grey_as_water_and_lies_behind(found, scan, hu, is_behind, is_fluid):
    left = scan.lungs == 2
    half = left & ((np.indices(left.shape)[1] > np.median(np.nonzero(left)[1])) == is_behind)
    filled, evidence = opaque(found, half, 6, -5, hu)
    kept = weigh_evidence(filled, evidence, found.fitted).lung[half] > 0
    assert kept.mean() < 0.1 if is_fluid else kept.mean() > 0.9
