import numpy as np
import pytest

from lungseg.ct.network import find_evidence, load_network, save_network, shipped_network
from lungseg.imaging.metrics import dice
from training.lungs import examples
from training.lungs.donors import phantom_donor
from training.lungs.network import fine_tune


@pytest.fixture(scope="module")
def donors():
    return [phantom_donor()]


@pytest.fixture(autouse=True)
def small_crops(monkeypatch):
    monkeypatch.setattr(examples, "SHAPES", ((48, 64, 64),))


@pytest.mark.parametrize("background", examples.BACKGROUNDS)
def test_a_painted_example_has_labels_that_fit_its_grey_values(donors, background):
    example = examples.draw_example(donors, np.random.default_rng(3), background)
    assert np.isfinite(example.hu).all()
    assert example.sides[example.mass].all()
    if background == "clear":
        assert np.median(example.hu[(example.sides > 0) & ~example.mass]) < -500


def test_fine_tuning_changes_the_weights_and_keeps_the_lungs(donors, tmp_path):
    start = shipped_network()
    ((step, loss, network),) = fine_tune(start, donors, 2)
    save_network(tmp_path / "network.npz", network, {})
    hu, distance, _ = donors[0].fields[:, 40:88]
    evidence = find_evidence(load_network(tmp_path / "network.npz"), hu, np.ones(hu.shape, bool))
    assert step == 2 and np.isfinite(loss)
    assert not np.array_equal(network.weights["down1"], start.weights["down1"])
    assert dice(evidence.lung > 0, distance < 0) > 0.95
