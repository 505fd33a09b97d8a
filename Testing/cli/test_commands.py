import json
import shutil
import subprocess
import sys
from pathlib import Path

import dicom_files
import pytest
import SimpleITK as sitk
from images import assert_same, lung_sides, noise_ct

from lungseg import cli
from lungseg.cli import COMMANDS, main
from lungseg.imaging.label_files import read_labels


def lungseg(*words):
    return main([str(word) for word in words])


def test_help_lists_every_command_without_loading_numpy():
    code = "import sys, lungseg.cli\ntry: lungseg.cli.main(['--help'])\nfinally: assert 'numpy' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_explains_itself(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        lungseg(command, "--help")
    assert f"usage: lungseg {command}" in capsys.readouterr().out


def test_the_demo_keeps_the_mass_and_writes_its_files(tmp_path, capsys):
    assert lungseg("demo", "-o", tmp_path) == 0
    assert {"lungs.seg.nrrd", "overlay.png", "phantom.nii.gz"} < {path.name for path in tmp_path.iterdir()}
    assert int(capsys.readouterr().out.split("% of the mass")[0].split()[-1]) > 90


def test_lungs_writes_each_output_and_reports_progress_as_json(phantom_file, phantom_lungs, tmp_path, capsys):
    labels, table = tmp_path / "é new" / "a b.seg.nrrd", tmp_path / "a.json"
    assert lungseg("lungs", phantom_file, "-o", labels, "-o", table, "--progress", "json") == 0
    assert_same(lung_sides(read_labels(labels))[0], phantom_lungs.labels)
    volume_ml = json.loads(table.read_text())["summary"]["left_lung_ml"]
    assert volume_ml == pytest.approx(phantom_lungs.volumes_ml["left_lung"], abs=0.01)
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    fractions = [event["progress"] for event in events if "progress" in event]
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1]) == (0, 1)


def test_a_run_needs_no_writable_install_and_outlives_a_closed_pipe(phantom_file, tmp_path):
    install = shutil.copytree(Path(cli.__file__).parents[1], tmp_path / "é install" / "lungseg")
    before = {path: path.stat().st_mtime_ns for path in install.parent.rglob("*")}
    words = [sys.executable, "-B", "-m", "lungseg", "lungs", phantom_file, "-o", tmp_path / "a.html"]
    with subprocess.Popen(words, cwd=install.parent, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert (process.returncode, (tmp_path / "a.html").exists()) == (0, True)
    assert {path: path.stat().st_mtime_ns for path in install.parent.rglob("*")} == before


def test_series_chooses_among_the_cts_of_a_dicom_folder(coarse_phantom, tmp_path, capsys):
    chest = sitk.BinShrink(coarse_phantom.image, (1, 1, 2))
    dicom_files.write(dicom_files.ct_slices(noise_ct(), 2) + dicom_files.ct_slices(chest, 5), tmp_path)
    assert lungseg("lungs", tmp_path) == 2
    assert "5: CT" in capsys.readouterr().err
    assert lungseg("lungs", tmp_path, "--series", 5, "--threshold-only", "-o", tmp_path / "seg.dcm") == 0
    assert sitk.ReadImage(tmp_path / "seg.dcm").GetSize()[:2] == chest.GetSize()[:2]
    assert not any(secret in "".join(capsys.readouterr()) for secret in dicom_files.SECRETS)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("lungs gone.nii -o new/a.nii", "does not exist"),
        ("lungs cut.nii.gz -o a.nii", "truncated"),
        ("lungs ct.nii.gz -o ct.nii.gz", "is an input"),
        ("lungs ct.nii.gz -o a.nii -o a.xyz", "which format"),
        ("lungs ct.nii.gz -o a.nii -o a.dcm", "not DICOM"),
        ("lungs ct.nii.gz -o cut.nii.gz/a.nii", "Not a directory"),
        ("lungs ct.nii.gz --model cut.nii.gz -o a.nii", "not a model"),
        ("lungs film.png -o a.nii", "lungseg xray"),
        ("xray ct.nii.gz -o a.nii", "lungseg lungs"),
        ("batch gone -o out", "not a folder"),
        ("batch . -o .", "among the inputs"),
        ("batch . -o out --format xyz", "Unknown --format"),
        ("batch . -o out --model gone.npz", "does not exist"),
        ("evaluate ct.nii.gz ct.nii.gz", "not a label map"),
    ],
)
def test_bad_input_gets_its_cause_and_changes_no_file(phantom_file, tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ct.nii.gz").write_bytes(phantom_file.read_bytes())
    (tmp_path / "cut.nii.gz").write_bytes(phantom_file.read_bytes()[:5000])
    sitk.WriteImage(sitk.Cast(noise_ct()[:, :, 0], sitk.sitkUInt8), "film.png")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert lungseg(*words.split()) == 2
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_read_only_folder_is_refused_before_the_work(tmp_path, monkeypatch, capsys):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("pathlib.Path.mkdir", refuse)  # file modes do not stop root
    assert lungseg("lungs", "unread.nii", "-o", tmp_path / "a.nii") == 2
    assert "a.nii: Permission denied" in capsys.readouterr().err


def test_each_output_of_nodules_is_a_file_or_a_folder_by_its_name(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("lungseg.cli.nodules.run_job", lambda _, args, __: asked.extend(args.output))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.run").mkdir()
    assert lungseg("nodules", "ct", "-o", "a.nii.gz", "-o", "a.csv", "-o", "1.2.840", "-o", "old.run") == 0
    assert [path.parts[0] for path in asked] == ["a.nii.gz", "a.csv", *["1.2.840"] * 4, *["old.run"] * 4]
