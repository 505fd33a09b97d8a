import csv

import dicom_files
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import lungseg
from lungseg.cli import main
from lungseg.ct.phantom import AORTA, HEART_CENTRE
from lungseg.export.study import study_findings
from lungseg.imaging.grid import value_at


@pytest.fixture(autouse=True, scope="module")
def found(coarse_phantom, phantom_lungs):
    """To save time, every command here is handed the same lungs and anatomy."""
    found = lungseg.segment_anatomy(coarse_phantom.image, phantom_lungs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lungseg.study.parts.organs.anatomy_with", lambda *_, **__: found)
        yield found


def test_the_command_writes_a_label_map_a_plan_and_a_study_that_opens_whole(coarse_phantom, found, tmp_path):
    dicom_files.write(dicom_files.ct_slices(coarse_phantom.image), tmp_path / "ct")
    labels, plan, saved = (tmp_path / name for name in ("a.nii", "a.rtstruct.dcm", "a.study.zip"))
    assert main(["anatomy", str(tmp_path / "ct"), *(f"--output={each}" for each in (labels, plan, saved))]) == 0
    assert [value_at(sitk.ReadImage(labels), point) for point in (HEART_CENTRE, AORTA[5], (-60, 0, -120))] == [1, 2, 10]
    data = pydicom.dcmread(plan)
    pairs = zip(data.StructureSetROISequence, data.RTROIObservationsSequence, strict=True)
    types = {roi.ROIName: seen.RTROIInterpretedType for roi, seen in pairs}
    assert types.items() >= {"Heart": "ORGAN", "A_Aorta": "ORGAN", "SpinalCanal": "ORGAN", "Body": "EXTERNAL"}.items()
    assert lungseg.Study.open(saved, coarse_phantom.image).state.anatomy.volumes_ml == pytest.approx(found.volumes_ml)


def test_the_anatomy_adds_columns_to_a_cohort_and_changes_no_label_of_the_lungs(phantom_file, found, tmp_path):
    options = ["--anatomy", "--workers", "1", "--format", "nii.gz"]
    assert main(["batch", str(phantom_file.parent), "-o", str(tmp_path), *options]) == 0
    (row,) = csv.DictReader((tmp_path / "summary.csv").read_text(encoding="utf-8-sig").splitlines())
    assert float(row["heart_ml"]) == pytest.approx(found.volumes_ml["heart"], abs=0.1)
    (labels,) = tmp_path.glob("studies/*/*.nii.gz")
    assert np.unique(sitk.GetArrayFromImage(sitk.ReadImage(labels))).tolist() == [0, 1, 2]


def test_new_lungs_make_the_anatomy_stale_and_the_users_edit_stays(coarse_phantom, phantom_lungs, found):
    study = lungseg.Study(coarse_phantom.image)
    study.lungs = phantom_lungs
    study.edit_segment("liver", study.anatomy.mask("heart"))
    study.edit_segment("left_lung", coarse_phantom.mass)
    assert study.state.anatomy is None
    assert study_findings(study).summary["liver_ml"] == pytest.approx(found.volumes_ml["heart"], abs=0.1)
