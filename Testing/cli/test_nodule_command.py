import csv

import pytest
import SimpleITK as sitk
from lesions import Scene

from lungseg.cli import main


@pytest.fixture
def scan(tmp_path):
    scene = Scene(26)
    scene.paint(scene.ellipsoid(12, (8, -6, 3)))
    sitk.WriteImage(scene.image(), tmp_path / "scan é.nrrd")
    return str(tmp_path / "scan é.nrrd")


def row_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return next(csv.DictReader(file))


@pytest.mark.parametrize("point", [["--lps", "8", "-6", "3"], ["--ras", "-8", "6", "3"]])
def test_a_point_in_either_space_is_outlined_staged_and_saved(scan, tmp_path, capsys, point):
    outputs = [word for name in ("a.csv", "a.seg.nrrd", "a.html") for word in ("-o", str(tmp_path / name))]
    assert main(["nodule", scan, *point, "--setting", "first-screening", "--role", "primary", *outputs]) == 0
    row = row_of(tmp_path / "a.csv")
    assert float(row["long_axis_mm"]) == pytest.approx(12, abs=0.5)
    assert float(row["centre_lps_x_mm"]) == pytest.approx(8, abs=0.3)
    assert row["lung_rads"] == "4A"
    assert "T1b" in capsys.readouterr().out
    assert sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.seg.nrrd")).any()


def test_the_method_and_an_overruled_type_reach_the_table(scan, tmp_path):
    options = ["--method", "flicm", "--texture", "ground-glass", "-o", str(tmp_path / "a.csv")]
    assert main(["nodule", scan, "--lps", "8", "-6", "3", *options]) == 0
    row = row_of(tmp_path / "a.csv")
    assert (row["method"], row["nodule_type"]) == ("flicm", "ground-glass")


def test_a_click_on_nothing_says_so_and_writes_no_file(scan, tmp_path, capsys):
    assert main(["nodule", scan, "--lps", "-15", "15", "-10", "-o", str(tmp_path / "a.csv")]) == 2
    assert "No nodule" in capsys.readouterr().err
    assert not (tmp_path / "a.csv").exists()


def test_the_report_of_a_whole_scan_shows_the_lungs_and_its_label_map_does_not(phantom_file, tmp_path):
    outputs = ["-o", str(tmp_path / "a.html"), "-o", str(tmp_path / "a.nii")]
    assert main(["nodule", str(phantom_file), "--lps", "82", "48", "-30", *outputs]) == 0
    assert "Left lung" in (tmp_path / "a.html").read_text(encoding="utf-8")
    assert 0 < sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.nii")).sum() < 200


def test_further_points_and_a_diameter_steer_the_outline(scan, tmp_path, capsys):
    def volume(*options):
        assert main(["nodule", scan, *options, "-o", str(tmp_path / "a.csv")]) == 0
        return float(row_of(tmp_path / "a.csv")["volume_mm3"])

    plain = volume("--ras", "-8", "6", "3")
    assert volume("--ras", "-8", "6", "3", "--exclude", "-12", "6", "3") < plain
    assert volume("--lps", "8", "-6", "3", "--include", "15", "-6", "3", "--include", "1", "-6", "3") > plain
    diameter = ["--diameter", "2", "-6", "3", "14", "-6", "3"]
    assert volume(*diameter, "--space", "lps") == pytest.approx(plain, rel=0.1)
    assert (main(["nodule", scan, *diameter]), main(["nodule", scan])) == (2, 2)
    assert "--space" in capsys.readouterr().err
