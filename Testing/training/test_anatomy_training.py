from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from lungseg.anatomy.network import CLASSES, SAC, Frame, input_channels, mean_chest_places, shipped_network
from lungseg.ct.model import shipped_model
from lungseg.ct.organs import warped
from lungseg.ct.phantom import HEART_CENTRE
from lungseg.ct.scale import working_array
from lungseg.imaging.grid import Grid
from training.anatomy import corrections, examples, labels, network
from training.anatomy.labels import LABELS
from training.anatomy.nodes import paint_node
from training.anatomy.organs import learn_organs
from training.anatomy.scans import label_scan
from training.feed import Feed

TABLE = """scan,label,radius_mm,path_lps
phantom,heart_top,0,0 0 -5
phantom,oesophagus_path,6,0 30 100; 0 20 -60
phantom,no_organ,10,-60 0 -120
other,aorta,50,0 0 0
"""


@pytest.fixture(scope="module")
def scan(coarse_phantom, phantom_lungs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "corrections.csv").write_text(TABLE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corrections, "TABLE", folder / "corrections.csv")
        path = folder / "ct" / "phantom_ct.nii.gz"
        return label_scan(path, *working_array(coarse_phantom.image), phantom_lungs, shipped_network())


@pytest.fixture(scope="module")
def paint(scan, coarse_phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("masses")
    sitk.WriteImage(sitk.Maximum(coarse_phantom.lungs > 0, 2 * coarse_phantom.mass), folder / "a.nii.gz")
    return partial(examples.paint_chest, [scan], examples.read_cancers(folder))


def test_the_table_of_corrections_has_known_labels_and_one_top_of_the_heart_for_each_scan():
    grid = Grid.isotropic((1, 1, 1), np.zeros(3), 2.5)
    assert len(corrections.corrected_scans()) > 20
    for name in corrections.corrected_scans():
        used = [each.label for each in corrections.read_corrections(name, grid)]
        assert used.count("heart_top") == 1
        assert set(used) <= {*LABELS, "heart_top", "oesophagus_path"}


def test_a_scan_gets_its_own_corrections_and_a_sac_that_ends_at_the_given_level(scan):
    def at(array, point):
        return scan.donor.grid.nearest(array, np.array([point], float))[0]

    assert at(scan.labels, (-60, 0, -120)) == LABELS["no_organ"]
    assert at(scan.labels, (0, 25, 20)) == LABELS["oesophagus"]
    assert at(scan.labels, HEART_CENTRE) == LABELS["chambers"]
    assert at(scan.sac, HEART_CENTRE)
    assert scan.donor.grid.to_lps(np.argwhere(scan.sac))[:, 2].max() == pytest.approx(-5, abs=1.3)
    assert not (scan.sac & (scan.labels == LABELS["lung"])).any()


def test_a_mass_that_the_teacher_calls_an_artery_is_labelled_as_a_mass():
    guessed, hu = np.full((12, 12, 12), LABELS["pulmonary_artery"]), np.full((12, 12, 12), 40.0)
    mass = np.pad(np.ones((6, 6, 6), bool), 3)
    result = labels.with_lungs(guessed, hu, mass, mass)
    assert result[6, 6, 6] == LABELS["mass"]
    assert np.array_equal(result == LABELS["pulmonary_artery"], ~mass)


def test_crops_have_labels_and_coordinates_that_follow_the_warp(paint, monkeypatch):
    monkeypatch.setattr(examples, "BACKGROUNDS", {"clear": 1})
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    crop = examples.draw_crop(paint(rng), (48, 64, 64), rng)
    hu, height = crop.inputs[..., 0] * 600, crop.inputs[..., 2]
    lung, aorta = (crop.labels == int(LABELS[name]) for name in ("lung", "aorta"))
    assert hu[lung].median() < -500 < -50 < hu[aorta].median()
    assert -0.7 < height[crop.sac].mean() < 0


def test_another_patients_cancer_is_painted_at_the_same_place_in_the_lungs(scan):
    chest, share = examples.Chest.of(scan.donor), np.pad(np.ones((8, 8, 8), np.float32), 2)
    cancer = examples.Cancer(share, Frame(np.array([5.5, 5.5, -14.5]), np.full(3, 40.0)))
    before = chest.mass.copy()
    examples._paint_cancer(chest, cancer, scan.frame, np.random.default_rng(0))
    place = (np.argwhere(chest.mass & ~before).mean(axis=0) - scan.frame.middle) / scan.frame.half
    assert place == pytest.approx([0, 0, 0.5], abs=0.15)


def test_training_gives_the_network_the_same_inputs_as_the_library():
    hu, in_scan = np.linspace(-1100, 1500, 240, dtype=np.float32).reshape(4, 6, 10), np.indices((4, 6, 10))[0] > 0
    lungs, landmarks = hu < -500, shipped_model().shapes.mean[:, ::-1] / 2.5
    places = mean_chest_places(np.argwhere(np.ones(hu.shape)), landmarks).reshape(*hu.shape, 3)
    inputs = examples.batch_inputs(*map(torch.from_numpy, (hu, in_scan, lungs, places)))
    np.testing.assert_allclose(inputs, input_channels(hu, in_scan, lungs, landmarks), atol=1e-4)


@pytest.mark.parametrize(("answer", "is_allowed"), [("lung", True), ("mass", True), ("aorta", False)])
def test_a_partial_label_is_content_with_any_of_its_classes(answer, is_allowed):
    logits, everywhere = torch.full((1, 8, 8, 8, SAC + 1), -10.0), torch.ones(1, 8, 8, 8, dtype=torch.bool)
    logits[..., CLASSES.index(answer)] = 10
    crop = examples.Crop(logits, everywhere * int(LABELS["lung_or_mass"]), ~everywhere, everywhere)
    assert (network.crop_loss(logits, crop) < 0.01) == is_allowed


def test_fine_tuning_changes_the_weights(paint, monkeypatch):
    monkeypatch.setattr(network, "SHAPES", ((32, 32, 32),))
    *_, last = network.fine_tune(shipped_network(), Feed(paint, 0), steps=2)
    assert last.steps == 2 and np.isfinite(last.loss)
    assert not np.array_equal(last.network.weights["out"], shipped_network().weights["out"])


def test_a_node_pushes_an_organ_aside_and_leaves_most_of_it(scan):
    chest, painted, sac = examples.Chest.of(scan.donor), scan.labels.copy(), scan.sac.copy()
    tube = np.argwhere(painted == LABELS["oesophagus"])
    centre = tube[len(tube) * 3 // 4] + np.array([0.2, 0.3, 2.4])
    paint_node(chest, painted, sac, centre, np.random.default_rng(0))
    node = painted == LABELS["node"]
    assert np.argwhere(node).mean(axis=0) == pytest.approx(centre, abs=1.5)
    assert 10 < chest.hu[*np.rint(centre).astype(int)] < 110
    assert np.count_nonzero(painted == LABELS["oesophagus"]) > 0.95 * len(tube)


def test_the_organs_of_one_scan_come_back_at_their_place(scan):
    points = warped(np.array([HEART_CENTRE, (-80, 0, 40)], float), scan.landmarks_lps, shipped_model().shapes.mean)
    assert learn_organs([scan] * 3).shares(points, ("heart",)) == pytest.approx([1, 0], abs=0.02)
