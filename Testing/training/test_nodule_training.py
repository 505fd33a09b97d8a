import numpy as np
import pytest
import SimpleITK as sitk
import torch
from lesions import ball

from lungseg.nodules.channels import Marks
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.model import SuspicionModel, TextureModel, shipped_outline_model
from training.detection.donors import lift
from training.nodules import build
from training.nodules.data import Case, case_of
from training.nodules.examples import Scene
from training.nodules.hosts import Host, HostFile
from training.nodules.network import training_steps
from training.nodules.painted import blended_cases, painted_cases
from training.nodules.scenes import warped
from training.nodules.suspicion import Rated, train_suspicion_model
from training.nodules.texture import Readings, train_texture_model
from training.nodules.user import corrected
from training.unet import TorchUNet


def ball_case(diameter_mm):
    return case_of("ball", "patient", *ball(diameter_mm), {})


def test_training_lowers_the_loss_on_a_target_that_the_network_gets_wrong():
    rng = np.random.default_rng(0)
    example = Scene.of(ball_case(12)).example(rng)
    example.target[:16] = 0
    network = TorchUNet(shipped_outline_model().networks[0])
    first, *_, last = training_steps(network, lambda: example, 4, 0.01, rng, batch=2)
    assert last < first
    assert all(torch.isfinite(each).all() for each in network.parameters())


def test_a_training_view_shows_the_lesion_where_its_target_and_its_marks_are(coarse_phantom, tmp_path):
    for table in ("nodules", "ignore_findings"):
        (tmp_path / f"{table}.csv").write_text("id\n")
    scans = (UprightScan.of(each) for each in (coarse_phantom.image, coarse_phantom.lungs))
    host, rng, (image, truth) = Host(HostFile("a", tmp_path, True, True), *scans), np.random.default_rng(0), ball(14)
    mask = sitk.GetImageFromArray(truth.astype(np.uint8))
    donors = [lift("b", image, mask)]
    cases = [*painted_cases(host, donors, 5, rng), *blended_cases(host, donors, 4, rng), warped(ball_case(9), rng)]
    assert len(cases) >= 7
    for example in (Scene.of(case).example(rng) for case in cases):
        assert np.average(example.image[0], weights=example.target) > np.percentile(example.image[0], 3) + 0.1
        assert np.linalg.norm(np.argwhere(example.target > 0.3) - example.marks.inside[0], axis=1).min() < 3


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
