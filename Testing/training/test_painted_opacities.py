import numpy as np
import pytest
import SimpleITK as sitk

from lungseg.ct.phantom import chest_phantom
from lungseg.imaging.grid import Grid
from training.detection.data import FALSE, IGNORED, Reference
from training.detection.disease import DISEASES, with_disease
from training.painting.donors import phantom_donor

NOTHING = Reference(np.empty((0, 4)), np.empty((0, 4)))


@pytest.fixture(scope="module")
def scan_and_donor():
    return chest_phantom((2.5, 2.5, 2.5), mass=False, nodules=False, seed=1).image, phantom_donor()


@pytest.mark.parametrize(("seed", "disease"), list(enumerate(DISEASES)))
def test_only_what_was_painted_is_judged(scan_and_donor, seed, disease):
    painted, reference = with_disease(*scan_and_donor, NOTHING, disease, np.random.default_rng(seed))
    grid = Grid.of(reference.verdicts)
    verdicts, before, after = map(grid.read, (reference.verdicts, scan_and_donor[0], painted))
    assert np.median((after - before)[verdicts == FALSE]) > 300
    assert np.median(np.abs(after - before)[verdicts == IGNORED]) == 0
    assert verdicts.max() > 0 and np.median(after[verdicts > 0]) > -100
    assert Grid.of(painted).matches(Grid.of(scan_and_donor[0])) and painted.GetPixelID() == sitk.sitkInt16


def test_an_opacity_over_one_of_the_scans_own_lesions_counts_neither_way(scan_and_donor):
    own = Reference(np.array([[0, 0, 0, 1000.0]]), np.empty((0, 4)))
    plain, covered = (
        with_disease(*scan_and_donor, e, "pneumonia", np.random.default_rng(0))[1] for e in (NOTHING, own)
    )
    point = Grid.of(plain.verdicts).to_lps(np.argwhere(sitk.GetArrayViewFromImage(plain.verdicts) == FALSE)[0])
    assert (plain.judge(point), covered.judge(point)) == (FALSE, IGNORED)
