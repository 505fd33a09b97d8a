import csv
import json

import dicom_files
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from lungseg.cli import main
from lungseg.imaging.metrics import dice
from lungseg.imaging.read import read_image


def picture(name, convert=lambda grey: (grey // 16).astype(np.uint8)):
    def write(grey, folder):
        Image.fromarray(convert(grey)).save(folder / name, dpi=(60, 60))
        return folder / name

    return write


def dicom(interpretation, **tags):
    def write(grey, folder):
        pixels = 4095 - grey if interpretation == "MONOCHROME1" else grey
        data = dicom_files.radiograph(pixels, PhotometricInterpretation=interpretation, **tags)
        return dicom_files.write([data], folder)[0]

    return write


FILES = {
    "8-bit PNG": picture("film é.png"),
    "16-bit PNG": picture("film.png", lambda grey: grey * 16),
    "RGB JPEG": picture("film.jpg", lambda grey: np.dstack([grey // 16] * 3).astype(np.uint8)),
    "16-bit TIFF": picture("film.tif", lambda grey: grey),
    "DICOM": dicom("MONOCHROME2"),
    "MONOCHROME1 with spacing": dicom("MONOCHROME1", PixelSpacing=[0.78125, 0.78125]),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_gives_the_same_result(film, fitted, tmp_path, capsys, kind):
    source = FILES[kind](sitk.GetArrayFromImage(film.image), tmp_path)
    assert main(["xray", str(source), "-o", str(tmp_path / "x.labels.png"), "-o", str(tmp_path / "x.json")]) == 0
    assert capsys.readouterr().err == ""
    found, clean = (sitk.GetArrayFromImage(each) for each in (read_image(tmp_path / "x.labels.png"), fitted.labels))
    assert min(dice(found == label, clean == label) for label in (1, 2, 3)) > 0.98
    summary = json.loads((tmp_path / "x.json").read_text())["summary"]
    assert summary["cardiothoracic_ratio"] == pytest.approx(fitted.cardiothoracic_ratio, abs=0.01)
    assert summary["heart_width_mm"] == (pytest.approx(fitted.heart_width_mm, abs=2) if "spacing" in kind else None)


def test_a_batch_has_a_row_for_each_film(film, tmp_path):
    for name in ("a.png", "b.png"):
        sitk.WriteImage(film.image, tmp_path / name)
    assert (
        main(["batch", str(tmp_path), "-o", str(tmp_path / "out"), "--job", "xray", "--group", "enlarged-heart"]) == 0
    )
    with (tmp_path / "out" / "summary.csv").open(encoding="utf-8-sig") as file:
        assert [row["group"] for row in csv.DictReader(file)] == ["enlarged heart"] * 2


def test_each_job_refuses_the_others_image_and_names_the_right_one(film, phantom_file, tmp_path, capsys):
    sitk.WriteImage(film.image, tmp_path / "film.png")
    assert main(["xray", str(phantom_file)]) == 2
    assert "lungseg lungs" in capsys.readouterr().err
    assert main(["lungs", str(tmp_path / "film.png")]) == 2
    assert "lungseg xray" in capsys.readouterr().err
