import numpy as np

from lungseg.imaging.metrics import dice
from lungseg.nodules.model import OutlineModel, SuspicionModel, shipped_outline_model
from lungseg.nodules.view import CHANNELS
from training.nodules import build, outline
from training.nodules.data import Case
from training.nodules.network import fit_unet
from training.nodules.suspicion import Rated, train_suspicion_model
from training.nodules.synthetic import ellipsoid_cases, painted_cases
from training.nodules.views import Scene


def test_the_outlining_network_learns_to_find_blobs():
    rng = np.random.default_rng(0)

    def blob_example():
        inside = np.linalg.norm(np.moveaxis(np.indices((8, 8, 8)), 0, -1) - rng.uniform(2, 5, 3), axis=-1) < 2.5
        volume = inside[..., None] + rng.normal(0, 0.3, (8, 8, 8, len(CHANNELS)))
        return volume.astype(np.float32), inside.astype(np.float32), np.ones(inside.shape, np.float32)

    network = fit_unet(blob_example, 50, 0, lambda share: None)
    volume, truth, _ = blob_example()
    assert dice(network.logit(volume) > 0, truth > 0) > 0.8


def test_a_training_view_shows_the_lesion_where_its_target_is(coarse_phantom):
    rng, image = np.random.default_rng(0), coarse_phantom.image
    marked = np.zeros(image.GetSize()[::-1], bool)
    for case in painted_cases("patient", image, coarse_phantom.lungs, marked, 4, rng):
        volume, target, _ = Scene.of(case).example(rng)
        assert np.average(volume[..., 0], weights=target) > np.percentile(volume[..., 0], 10) + 0.3


def test_perceptrons_are_trained_saved_and_loaded(tmp_path):
    networks = shipped_outline_model().networks
    cases = list(ellipsoid_cases(9, np.random.default_rng(0)))
    border, present = zip(*outline.lesion_rows(outline.Material(cases, [], [], []), networks), strict=True)
    absent = [outline.Rows(each.fold, np.zeros_like(each.features), ~each.labels) for each in present]
    model = OutlineModel(
        networks, outline.fit_border(border, outline.Effort()), outline.fit_presence([*present, *absent])
    )
    model.save(tmp_path / "outline.npz", {})
    loaded, rows = OutlineModel.load(tmp_path / "outline.npz"), border[0]
    assert np.mean((loaded.border[rows.fold - 1].logit(rows.features) > 0) == rows.labels) > 0.9
    assert loaded.presence[rows.fold - 1].probability(present[0].features) > 0.5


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
