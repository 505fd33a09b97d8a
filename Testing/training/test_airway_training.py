import bronchi
import numpy as np
import pytest

pytest.importorskip("torch")

from lungseg.airways.network import shipped_network
from training.airways.examples import LUMEN, draw_example
from training.airways.labels import labelled
from training.airways.network import train
from training.airways.trees import draw_trees


def test_region_growing_labels_a_scan_and_the_network_learns_from_it_and_from_painted_trees():
    depths, rng = bronchi.airway_depths(), np.random.default_rng(0)
    scan, drawing = labelled(*bronchi.small_chest(depths), None), draw_trees(rng)
    assert np.count_nonzero(scan.labels == LUMEN) == pytest.approx(bronchi.lumen_without(depths).sum(), rel=0.25)
    examples = [draw_example([scan], [drawing], 0.0, rng) for _ in range(8)]
    lumen_hu = np.hstack([each.hu[each.is_lumen] for each in examples])
    assert len(lumen_hu) > 500 and np.median(lumen_hu) < -650
    start = shipped_network()
    trained, _, loss = train(start, [scan], [drawing], 2, 0.001, 0.5)
    assert 0 < loss < 3 and not np.array_equal(trained.weights["fine1"], start.weights["fine1"])
