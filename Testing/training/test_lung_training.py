from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from lungseg.ct.network import find_evidence, input_channels, load_network, save_network, shipped_network
from lungseg.imaging.metrics import dice
from training.feed import Feed
from training.lungs import network
from training.lungs.examples import BACKGROUNDS, draw_example
from training.painting import views
from training.painting.donors import Mark, phantom_donor
from training.painting.shapes import tumour_shapes
from training.unet import TorchUNet

CROP = (48, 64, 64)


@pytest.fixture(scope="module")
def donors():
    return [phantom_donor()]


@pytest.fixture(scope="module")
def paint(donors, tmp_path_factory):
    cubes = tmp_path_factory.mktemp("cubes")
    ball = np.linalg.norm(np.indices((40, 40, 40)) - 18, axis=0) < 8
    for part, voxels in {"ct": np.where(ball, 30, -850), "mask": ball}.items():
        sitk.WriteImage(sitk.GetImageFromArray(voxels.astype(np.int16)), cubes / f"a_{part}.nii.gz")
    (shape,) = tumour_shapes(cubes)
    assert (shape > 0).mean() == pytest.approx(4 / 3 * np.pi / 4**3, rel=0.15)
    return partial(draw_example, donors, [shape])


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_a_painted_chest_has_labels_that_fit_its_grey_values(paint, background):
    hu, marks = paint(np.random.default_rng(3), background).volume.numpy()
    lung, mass = (marks & Mark.LUNG) > 0, (marks & Mark.MASS) > 0
    assert lung[mass].all()
    assert not mass.any() or np.percentile(hu[mass], 75) > -50
    if background == "clear":
        assert mass.any() and np.median(hu[lung & ~mass]) < -500


@pytest.mark.parametrize("mirrored_share", [0, 1])
def test_labels_follow_the_warp_and_the_left_lung_lies_left_even_in_a_mirror(paint, mirrored_share):
    torch.manual_seed(0)
    rng = np.random.default_rng(3)
    batch = views.draw_batch([paint(rng, "clear")] * 3, (32, 64, 112), rng, mirrored_share)
    assert batch.hu[batch.lung & ~batch.mass].median() < -500 < batch.hu[batch.is_organ].median()
    right, left = ((batch.lung & (batch.is_left == side)).nonzero()[:, 3].float().mean() for side in (False, True))
    assert left > right + 20


def test_training_gives_the_network_the_same_inputs_as_the_library():
    hu, in_scan = np.linspace(-1100, 1500, 240, dtype=np.float32).reshape(4, 6, 10), np.indices((4, 6, 10))[0] > 0
    inputs = network.batch_inputs(torch.from_numpy(hu), torch.from_numpy(in_scan))
    np.testing.assert_allclose(inputs, input_channels(hu, in_scan), atol=1e-5)


def test_a_batch_stays_on_the_device_of_its_chests(paint):
    rng = np.random.default_rng(0)
    chest = paint(rng, "clear")
    batch = views.draw_batch([replace(chest, volume=chest.volume.to("meta"))], CROP, rng)
    assert network.batch_loss(TorchUNet(shipped_network()).to("meta"), batch).is_meta


def test_fine_tuning_changes_the_weights_and_keeps_the_lungs(donors, paint, tmp_path, monkeypatch):
    monkeypatch.setattr(network, "SHAPES", (CROP,))
    monkeypatch.setattr(network, "_BATCH_VOXELS", {"cpu": 1, "cuda": 1})
    start = shipped_network()
    *_, last = network.fine_tune(start, Feed(paint, 0), steps=2)
    save_network(tmp_path / "network.npz", last.network, {})
    hu, distance, _ = donors[0].fields[:, 40:88]
    evidence = find_evidence(load_network(tmp_path / "network.npz"), hu, np.ones(hu.shape, bool))
    assert last.steps == 2 and np.isfinite(last.loss)
    assert not np.array_equal(last.network.weights["down1"], start.weights["down1"])
    assert dice(evidence.lung > 0, distance < 0) > 0.95
