import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk
from images import volume

from lungseg import Study
from lungseg.cli import main
from lungseg.export.save import save
from lungseg.export.study import study_findings

LOBES = [("Right", "upper"), ("Right", "middle"), ("Right", "lower"), ("Left", "upper"), ("Left", "lower")]


def lungs(shift=0):
    labels = np.zeros((10, 20, 30), np.uint8)
    labels[2:8, 5 + shift : 15 + shift, 2:12], labels[2:8, 5:15, 18:28] = 1, 2
    return volume(labels)


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    def run(images, words, code=0):
        for name, image in images.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            sitk.WriteImage(image, name)
        assert main(["evaluate", *words.split(), "-o", "scores.json"]) == code
        return json.loads((tmp_path / "scores.json").read_text()) if code < 2 else None

    monkeypatch.chdir(tmp_path)
    return run


def test_a_pair_is_scored_whole_and_by_label_in_physical_space(evaluate):
    tumour = lungs(-5) == 1
    images = {"a.nrrd": sitk.DICOMOrient(lungs(2), "SAR"), "b.nii": lungs(), "t.nii": tumour * 3 + (lungs() == 2)}
    whole, right, left = evaluate(images, "a.nrrd b.nii --tumour t.nii --tumour-label 3")["cases"]
    assert [row["dice"] for row in (whole, right, left)] == [0.9, 0.8, 1]
    assert (whole["tumour_kept"], right["surface_distance_95_mm"]) == (0.3, 1.4)


def test_what_was_found_beyond_a_cropped_reference_counts(evaluate):
    (row,) = evaluate({"a.nii": lungs(), "b.nii": lungs()[2:12, 5:15, 2:8]}, "a.nii b.nii")["cases"]
    assert (row["jaccard"], row["true_positive_fraction"], row["ruma"]) == (0.5, 1, 1)


def test_masks_of_different_scans_are_refused(evaluate, capsys):
    elsewhere = lungs()
    elsewhere.SetOrigin((500, 0, 0))
    evaluate({"a.nii": lungs(), "b.nii": elsewhere}, "a.nii b.nii", code=2)
    assert "different places" in capsys.readouterr().err


def test_distances_between_pictures_are_in_pixels(evaluate):
    pictures = [sitk.GetImageFromArray(sitk.GetArrayFromImage(each)[4]) for each in (lungs(2), lungs())]
    whole = evaluate({"a.png": pictures[0], "b.png": pictures[1]}, "a.png b.png")["cases"][0]
    assert (whole["surface_distance_95_px"], "surface_distance_95_mm" in whole) == (2, False)


def test_folders_pair_by_name_and_a_missing_result_fails(evaluate, tmp_path):
    images = {"ours/p1.nrrd": lungs(2), "ours/=p2_ct.nii": lungs(), "truth/p1_ct.nii": lungs() * 0}
    images |= {f"truth/{name}_lungs.nii.gz": lungs() for name in ("p1", "=p2", "p3")}
    scores = evaluate(images, "ours truth --keep-names", code=1)
    assert (scores["means"][0]["case"], scores["means"][0]["dice"]) == ("mean of 2", 0.95)
    assert scores["cases"][-1] == {"case": "p3", "label": "all", "error": "There is no result for this reference."}
    main(["evaluate", "ours", "truth", "--keep-names", "-o", "scores.csv"])
    assert next(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))["case"] == "'=p2"


def test_scores_name_no_patient_unless_the_names_are_asked_for(evaluate, tmp_path, capsys):
    names = ("Testperson Anna", "ID47110815", "p3")
    images = {f"{folder}/{name}_lungs.nii": lungs() for folder in ("ours", "Testklinik") for name in names}
    evaluate(images, "ours Testklinik")
    assert "Testperson" not in capsys.readouterr().out
    (tmp_path / "Testklinik/Testperson Anna_lungs.nii").write_bytes(b"damaged")
    scores = evaluate({}, "ours Testklinik", code=1)
    assert not any(word in json.dumps(scores) for word in ("Test", "Anna", "4711", "p3"))
    assert len({row["case"] for row in scores["cases"]}) == len(names)
    assert [row["error"][:26] for row in scores["cases"] if "error" in row] == ["The reference is truncated"]
    one = evaluate({}, "ours/ID47110815_lungs.nii Testklinik/ID47110815_lungs.nii")["cases"][0]
    assert one == scores["cases"][0]
    assert {row["case"] for row in evaluate({}, "ours Testklinik --keep-names", code=1)["cases"]} == set(names)


def test_names_without_room_for_a_patients_are_kept(evaluate):
    images = {f"{folder}/case_{number}.nii": lungs() for folder in ("ours", "truth") for number in (1, 2)}
    assert {row["case"] for row in evaluate(images, "ours truth")["cases"]} == {"case_1", "case_2"}


def test_sides_and_lobes_are_matched_by_their_place(evaluate, capsys):
    swapped, lobes = lungs(), lungs()
    swapped = sitk.ChangeLabel(swapped, {1: 2, 2: 1})
    lobes[:, :, 5:] *= 3
    for reference in (swapped, lobes):
        rows = evaluate({"a.nii": lungs(2), "b.nii": reference}, "a.nii b.nii")["cases"]
        assert {row["label"]: row["dice"] for row in rows} == {"all": 0.9, "1": 0.8, "2": 1}
        assert "In the reference: Of the mask's labels" in capsys.readouterr().err
    rows = evaluate({"a.nii": sitk.ChangeLabel(lobes, {1: 6, 6: 1})}, "a.nii b.nii")["cases"]
    assert {row["label"]: row["dice"] for row in rows} == dict.fromkeys(
        ["all", "1", "2", *(f"lobe {value}" for value in (1, 2, 3, 6))], 1
    )


def test_the_lobes_of_a_segmentation_are_scored_beside_its_lungs_in_named_rows(evaluate, coarse_phantom, phantom_lungs):
    study = Study(coarse_phantom.image)
    study.lungs = phantom_lungs
    lobes = study.lobes.labels
    save(study_findings(study), "a.seg.nrrd")
    names = [f"{side} {level} lobe" for side, level in LOBES]
    files = {f"b/{side[0]}{level[0].upper()}L.nii": lobes == value for value, (side, level) in enumerate(LOBES, 1)}
    files["b.nii"] = sitk.ChangeLabel(lobes, {1: 5, 5: 1})
    for reference in ("b.nii", "b"):
        dice = {row["name"]: row["dice"] for row in evaluate(files, f"a.seg.nrrd {reference}")["cases"]}
        assert dice == pytest.approx(dict.fromkeys(["Both lungs", "Right lung", "Left lung", *names], 1), abs=1e-3)
    rows = evaluate({"b/RML.nii": lobes == 3, "b/RLL.nii": lobes == 2}, "a.seg.nrrd b")["cases"]
    assert {row["label"] for row in rows if row["dice"] == 0} == {"RML", "RLL"}


def test_a_heart_on_one_side_only_is_left_out_and_named(evaluate, capsys):
    film = sitk.GetArrayFromImage(lungs())[4]
    with_heart = film.copy()
    with_heart[9:15, 12:18] = 3
    pictures = {"a.png": sitk.GetImageFromArray(with_heart), "b.png": sitk.GetImageFromArray(np.uint8(film > 0) * 255)}
    assert [row["dice"] for row in evaluate(pictures, "a.png b.png")["cases"]] == [1]
    assert "Only the result has a heart" in capsys.readouterr().err


def test_a_folder_of_structures_is_one_case_and_its_labels_can_be_chosen(evaluate, capsys):
    tumour = lungs() * 0
    tumour[4:7, 7:10, 3:6] = 1
    images = {"a.nii": lungs(), "t.nii": tumour, "b/gtv.nii": tumour, "b/lung_left.nii": lungs() == 2}
    (whole, *_) = evaluate(images | {"b/lung_right.nii": lungs() == 1}, "a.nii b --tumour b")["cases"]
    assert (whole["dice"], whole["tumour_kept"]) == (1, 1)
    evaluate({}, "t.nii b", code=2)
    assert "Choose among: gtv, lung_left, lung_right" in capsys.readouterr().err
    assert evaluate({}, "t.nii b --reference-label gtv")["cases"][0]["dice"] == 1
