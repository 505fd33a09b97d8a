import numpy as np
import pytest
from lesions import Scene

import lungseg
from lungseg.export.guidelines import assess_nodules
from lungseg.guidelines import NoduleFacts, Patient


def measured(diameter_mm, spicules):
    scene = Scene()
    body = scene.ellipsoid([diameter_mm] * 3)
    scene.paint(body)
    for angle in np.linspace(0, 2 * np.pi, spicules, endpoint=False):
        for away_mm in np.arange(diameter_mm / 2 - 1, diameter_mm / 2 + 5, 0.5):
            scene.paint(scene.ellipsoid((1.3, 1.3, 12), (away_mm * np.cos(angle), away_mm * np.sin(angle), 0)))
    return lungseg.measure_nodule(scene.image(), scene.mask(body))


@pytest.mark.parametrize("diameter_mm", [10, 24])
def test_a_lesion_with_strands_looks_spiculated_and_a_smooth_one_does_not(diameter_mm):
    assert [measured(diameter_mm, count).looks_spiculated for count in (0, 10)] == [False, True]


def test_the_proposal_changes_no_category_until_it_is_confirmed():
    nodule, patient = measured(10, 10), Patient(setting="first-screening")
    verdicts = [
        assess_nodules([nodule], facts=[NoduleFacts(spiculated=answer)], patient=patient).get("Lung-RADS v2022")
        for answer in (None, False, True)
    ]
    assert [each.value for each in verdicts] == ["4A", "4A", "4X"]
    assert ["looks spiculated" in each.reason for each in verdicts] == [True, False, False]
