import json

import numpy as np
import pytest

from lungseg import InputError
from lungseg.learning.perceptron import Perceptron, train_perceptron
from lungseg.modelfile import SHIPPED, load_model, save_model


def write_header(path, **changes):
    header = {"kind": "toy", "format_version": 1, "provenance": {}} | changes
    np.savez(path, lungseg=np.array(json.dumps(header)))


def write_truncated(path):
    save_model(path, "toy", {"values": np.arange(1000)}, {})
    path.write_bytes(path.read_bytes()[:-200])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("not a model"), "damaged or is not a model"),
        (write_truncated, "damaged"),
        (lambda path: np.savez(path, values=np.ones(3)), "not a lungseg model"),
        (lambda path: np.savez(path, values=np.array([{}], object)), "damaged or is not a model"),
        (lambda path: write_header(path, format_version=2), "newer lungseg"),
        (lambda path: write_header(path, kind="other"), "kind 'other'"),
    ],
)
def test_an_unusable_model_file_is_refused_by_cause(tmp_path, write, cause):
    write(tmp_path / "model.npz")
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "model.npz", "toy")


def test_a_perceptron_learns_a_ring_and_survives_its_file(tmp_path):
    features = np.random.default_rng(0).normal([500, -3], [100, 0.01], (3000, 2))
    labels = np.hypot(*((features - [500, -3]) / [100, 0.01]).T) < 1
    stored = train_perceptron(features, labels, batch=64).to_arrays(["x", "y"])
    save_model(tmp_path / "m.npz", "toy", stored, {"cases": ["a"]})
    arrays, provenance = load_model(tmp_path / "m.npz", "toy")
    assert provenance == {"cases": ["a"]}
    assert ((Perceptron.from_arrays(arrays, ["x", "y"]).probability(features) > 0.5) == labels).mean() > 0.95
    with pytest.raises(InputError, match="lacks 'weight0'"):
        Perceptron.from_arrays(arrays.part("absent"), ["x", "y"])
    with pytest.raises(InputError, match=r"needs a perceptron of \['y', 'x'\]"):
        Perceptron.from_arrays(arrays, ["y", "x"])


def test_each_kind_has_its_own_version_and_reads_its_earlier_ones(tmp_path):
    save_model(tmp_path / "m.npz", "toy", {"values": np.ones(2)}, {}, version=2)
    assert [len(load_model(tmp_path / "m.npz", "toy", version)[0]) for version in (2, 3)] == [1, 1]
    with pytest.raises(InputError, match="kind 'toy'"):
        load_model(tmp_path / "m.npz", "other", 1)


def test_the_shipped_models_are_small_and_say_where_they_came_from():
    files = list(SHIPPED.glob("*.npz"))
    assert 0 < sum(file.stat().st_size for file in files) < 30e6
    for file in files:
        with np.load(file) as arrays:
            assert "command" in json.loads(str(arrays["lungseg"]))["provenance"], file.name
