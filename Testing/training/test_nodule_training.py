from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lesions import ball
from scipy.special import expit

from lungseg.memo import Memo
from lungseg.nodules.channels import Marks, input_channels
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.detection.evidence import Fusion
from lungseg.nodules.model import SuspicionModel, TextureModel
from lungseg.nodules.tissue_map import tissue_map
from training.detection.data import Cube
from training.detection.fusion import LabelledEvidence, fit_fusion
from training.feed import Feed
from training.nodules import batches, build
from training.nodules.batches import Buffer, inputs_of, packed
from training.nodules.data import Case, case_of
from training.nodules.examples import Example, Scene
from training.nodules.hosts import Host
from training.nodules.network import batch_losses, untrained_network
from training.nodules.painted import CENTRAL_TUMOURS, painted_lesion
from training.nodules.scenes import KINDS
from training.nodules.sources import Sources
from training.nodules.suspicion import Rated, train_suspicion_model
from training.nodules.texture import Readings, train_texture_model
from training.nodules.user import corrected
from training.scans import HostFile
from training.unet import TorchUNet, Trainer


def ball_case(diameter_mm):
    return case_of("ball", "patient", *ball(diameter_mm), {})


def test_training_lowers_the_loss_on_a_target_that_the_network_gets_wrong():
    rng = np.random.default_rng(0)
    example = Scene.of(ball_case(12)).example(np.ones(3), rng)
    example.target[:] = 1
    network, feed = TorchUNet(untrained_network()), Feed(lambda _: packed([example] * 2), 0)
    before = next(batch_losses(network, feed, 1, rng))
    list(Trainer(network, 4, 0.01, warm_up=1).run(batch_losses(network, feed, 1, rng)))
    assert next(batch_losses(network, feed, 1, rng)) < 0.8 * before
    assert all(torch.isfinite(each).all() for each in network.parameters())


def test_training_and_outlining_show_the_network_the_same_input():
    rng, scene = np.random.default_rng(1), Scene.of(ball_case(12))
    examples = [scene.example(np.ones(3), rng) for _ in range(2)]
    points = rng.uniform(4, 27, (4, 3)).astype(np.float32)
    examples[0] = replace(examples[0], marks=Marks(points[:1], points[1:3], points[3:]))
    examples[1] = replace(examples[1], marks=Marks(diameter=points[:2]), previous=examples[1].target)
    arrays = {name: torch.as_tensor(each).float() for name, each in packed(examples).items()}
    inputs = inputs_of(
        arrays | {"hu": arrays["volumes"][:, 0], "previous": arrays["volumes"][:, 3], "chest": arrays["volumes"][:, 4:]}
    )
    for example, shown in zip(examples, inputs.float().numpy(), strict=True):
        previous = 0 if example.previous is None else example.previous
        expected = input_channels(example.hu, example.context, example.marks, previous)
        np.testing.assert_allclose(np.moveaxis(shown, -1, 0), expected, atol=0.03)


@settings(max_examples=8)
@given(st.integers(0, 99))
def test_a_mirrored_example_keeps_its_click_and_is_corrected_where_it_is_wrong(seed):
    rng, target = np.random.default_rng(seed), np.zeros((32, 32, 32), np.float32)
    target[2:9, 4:11, 20:27] = 1
    example = Example(target, np.ones(5), Marks(click=np.array([[5, 7, 23]])), target, np.ones_like(target), True, 1.0)
    buffer = Buffer(1, torch.device("cpu"))
    buffer.add(packed([example] * 2))
    batch = buffer.draw(1, rng)
    assert batch["target"][0][tuple(batch["click"][0, 0].int())] == 1
    for found, kind, other, wanted in ((0.0, "include", "exclude", 1), (1.0, "exclude", "include", 0)):
        following = batches.corrected(batch, torch.full_like(batch["target"], found), torch.zeros(2), 1)
        (point,) = (each for each in following[kind][0] if each.abs().max() < 100)
        assert following["target"][0][tuple(point.round().int())] == wanted
        assert following[other].abs().min() > 100


@pytest.fixture(scope="module")
def host(coarse_phantom, phantom_lungs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    for table in ("nodules", "ignore_findings"):
        (folder / f"{table}.csv").write_text("id\n")
    scan, lungs = (UprightScan.of(each) for each in (coarse_phantom.image, coarse_phantom.lungs))
    return Host(HostFile("a", folder, True, True), scan, lungs, tissue_map(scan, phantom_lungs, Memo()))


def test_a_painted_central_tumour_is_dense_and_is_mostly_a_mass_in_its_map(host):
    rng, shares = np.random.default_rng(0), []
    for case, tissues in filter(None, (painted_lesion(host, CENTRAL_TUMOURS, (), rng) for _ in range(8))):
        example = replace(Scene.of(case), tissues=tissues).example(np.ones(3), rng)
        assert np.average(example.hu, weights=example.target) > -600
        _, mass, organ, _ = (np.average(each, weights=example.target) for each in example.chest)
        shares.append((mass, organ))
    mass, organ = np.mean(shares, axis=0)
    assert len(shares) > 3 and mass > 0.4 and organ < 0.15


def test_the_fusion_is_calibrated_heeds_the_signs_and_survives_its_file(tmp_path):
    values = np.random.default_rng(0).normal(size=(2000, 2))
    is_lesion = np.random.default_rng(1).random(2000) < expit(values @ (2, 1) - 1)
    rows = [
        LabelledEvidence("a", {"screen": a, "haze": b}, label) for (a, b), label in zip(values, is_lesion, strict=True)
    ]
    fit_fusion(rows).save(tmp_path / "fusion.npz", {})
    fusion = Fusion.load(tmp_path / "fusion.npz")
    assert fusion.weights["haze"] == 0 and fusion.weights["screen"] == pytest.approx(1.7, abs=0.25)
    assert np.mean([expit(fusion.log_odds(each.evidence)) for each in rows]) == pytest.approx(
        is_lesion.mean(), abs=0.005
    )


def test_every_kind_of_scene_shows_its_lesion_where_its_target_and_its_marks_are(host):
    rng, balls = np.random.default_rng(0), [ball_case(14)]
    spots = np.column_stack([host.places_mm["vessel"][:9], np.full(9, 3)])
    cube = Cube("b", ball(14, spacing=(1, 1, 1))[0], None)
    sources = Sources(balls, balls, balls, [host], [(host, spots)], [(cube, np.array([[9, 9, 9, 2]]))])
    for name, kind in KINDS.items():
        twins = next(filter(None, (kind.make(sources, rng) for _ in range(20))))
        for example in (scene.example(np.ones(3), rng) for scene in twins):
            assert example.is_lesion == example.weight.any(), name
            if example.is_lesion:
                assert np.average(example.hu, weights=example.target) > np.percentile(example.hu, 3) + 60, name
                assert np.linalg.norm(np.argwhere(example.target > 0.3) - example.marks.inside[0], axis=1).min() < 4


def test_the_simulated_user_points_at_the_error():
    small, large = ball_case(10).truth, ball_case(10).truth
    small.mask[:, :, : small.mask.shape[2] // 2] = False
    assert (len(corrected(Marks(), small, large).include), len(corrected(Marks(), large, small).exclude)) == (1, 1)


def test_the_type_follows_the_steady_feature_and_not_the_unsteady_one(tmp_path):
    rng = np.random.default_rng(0)
    readings = [
        Readings([{"steady": rating, "shaky": rating + rng.normal()} for _ in range(3)], rating, number % 3)
        for number, rating in enumerate(rng.uniform(1, 5, 60).tolist())
    ]
    train_texture_model(readings).save(tmp_path / "texture.npz", {})
    assert TextureModel.load(tmp_path / "texture.npz").rate({"shaky": 3.5, "steady": 2}) == pytest.approx(2, abs=0.2)


def test_suspicion_learns_the_feature_that_the_ratings_follow(tmp_path):
    rng, rated = np.random.default_rng(0), []
    for number, size in enumerate(rng.uniform(1, 5, 90)):
        row = {"malignancy": size, "label": "malignant" if size > 3 else "benign"}
        rated.append(Rated(Case("", f"patient {number}", None, row), {"size": size, "noise": rng.random()}, True))
    train_suspicion_model(rated).save(tmp_path / "suspicion.npz", {})
    model = SuspicionModel.load(tmp_path / "suspicion.npz")
    assert model.rate({"noise": 0.5, "size": 1.5}) < 0.1 < 0.9 < model.rate({"noise": 0.5, "size": 4.5})


def test_building_from_the_wrong_folder_names_what_is_missing(tmp_path, capsys):
    assert build.main([str(tmp_path), "-o", str(tmp_path / "models")]) == 2
    assert "index.csv is missing" in capsys.readouterr().err
    assert not any((tmp_path / "models").iterdir())
