"""Masks of other programs, measured or used as the lungs."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

import lungseg
from lungseg.cli import main

NODULE = (82, 48, -30)


@pytest.fixture
def measure(phantom_file, tmp_path):
    def run(masks, *options):
        folder = tmp_path / "masks"
        folder.mkdir(exist_ok=True)
        for name, mask in masks.items():
            sitk.WriteImage(mask, folder / f"{name}.nii.gz")
        path = folder if len(masks) > 1 else next(folder.iterdir())
        code = main(["measure", str(phantom_file), str(path), "-o", str(tmp_path / "a.json"), *options])
        return code or json.loads((tmp_path / "a.json").read_text(encoding="utf-8"))

    return run


def millilitres(mask):
    return np.count_nonzero(sitk.GetArrayViewFromImage(mask)) * np.prod(mask.GetSpacing()) / 1000


def lobe_map(lungs):
    """Lobes numbered as TotalSegmentator orders them, so that 1 and 2 lie in the left lung."""
    sides = sitk.GetArrayFromImage(lungs)
    z = np.arange(len(sides))[:, None, None] - np.nonzero(sides)[0].mean()
    left, right = sides == 2, sides == 1
    lobes = sitk.GetImageFromArray(
        np.select([left & (z > 0), left, right & (z > 4), right & (z > -4), right], [1, 2, 3, 4, 5]).astype("u1")
    )
    lobes.CopyInformation(lungs)
    return lobes


@pytest.mark.parametrize("store", [lobe_map, lambda lungs: lungs > 0, lambda lungs: (3 - lungs) * (lungs > 0)])
def test_a_left_nodule_is_left_however_the_lungs_are_numbered(coarse_phantom, store):
    image, given = coarse_phantom.image, store(coarse_phantom.lungs)
    assert lungseg.segment_nodule(image, NODULE, lungs=given).measurements.side == "left"
    lungs = lungseg.lungs_from_labels(image, given)
    assert lungs.volumes_ml["left_lung"] == pytest.approx(millilitres(coarse_phantom.lungs == 2), rel=0.01)
    assert lungs.volumes_ml["recovered"] == pytest.approx(millilitres(coarse_phantom.mass), rel=0.25)


def test_named_lungs_and_a_tumour_are_measured_and_staged_together(measure, coarse_phantom):
    lungs, mass = coarse_phantom.lungs, coarse_phantom.mass
    result = measure({"Lung_R": lungs == 1, "Lung_L": lungs == 2, "GTV": mass}, "--role", "primary")
    tumour = result["segments"][-1]
    assert result["summary"]["right_lung_ml"] == pytest.approx(millilitres(lungs == 1), abs=0.01)
    assert (tumour["segment"], tumour["side"]) == ("GTV", "right")
    assert tumour["volume_mm3"] == pytest.approx(1000 * millilitres(mass), rel=1e-4)
    assert tumour["clinical_t"].startswith("cT")


def test_an_unnamed_mask_is_told_by_what_it_covers(measure, coarse_phantom):
    assert "nodules" not in measure({"a": coarse_phantom.lungs})["summary"]
    two = coarse_phantom.mass | sitk.Resample(
        lungseg.segment_nodule(coarse_phantom.image, NODULE).mask, coarse_phantom.mass
    )
    assert [row["segment"] for row in measure({"a": two})["segments"]] == ["Mass 1", "Nodule 2"]


def test_an_organ_is_refused_with_the_choices(measure, coarse_phantom, capsys):
    assert measure({"a": (coarse_phantom.image > 0) * 7}) == 2
    assert "--label. Choose among: 7" in capsys.readouterr().err
