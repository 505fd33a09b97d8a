"""The contours are filled again by a reader that shares no code with their writer."""

import dicom_files
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from images import OBLIQUE, noise_ct, on_grid
from scipy import ndimage
from skimage.draw import polygon2mask

from lungseg import InputError
from lungseg.export.contours import polygons
from lungseg.export.findings import Findings, Segment
from lungseg.export.save import save
from lungseg.export.study import study_findings
from lungseg.imaging.labels import image_like
from lungseg.imaging.mask_geometry import cropped
from lungseg.imaging.read import Scan, read_scan
from lungseg.study.state import StudyState


def filled(path, scan):
    """Each structure's type and its pixels in the frames of the series."""
    data, series = pydicom.dcmread(path), scan.series
    frames = {frame.instance_uid: (index, frame) for index, frame in enumerate(series.frames)}
    structures = {}
    for roi, contours, seen in zip(
        data.StructureSetROISequence, data.ROIContourSequence, data.RTROIObservationsSequence, strict=True
    ):
        assert roi.ROINumber == contours.ReferencedROINumber == seen.ReferencedROINumber
        mask = np.zeros((len(frames), *series.layout.size[::-1]), bool)
        for contour in contours.ContourSequence:
            index, frame = frames[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
            points = np.array(contour.get_item("ContourData").value.split(b"\\"), float).reshape(
                contour.NumberOfContourPoints, 3
            )
            along_mm = (points - frame.position_lps) @ series.layout.axes
            assert np.abs(along_mm[:, 2]).max() < 0.01
            mask[index] ^= polygon2mask(mask.shape[1:], (along_mm[:, :2] / series.layout.spacing_mm)[:, ::-1])
        structures[roi.ROIName] = seen.RTROIInterpretedType, mask
    return structures


def names(findings, scan, tmp_path):
    save(findings, tmp_path / "a.rtstruct.dcm", scan)
    return {
        each.ROIName: each.ROIDescription
        for each in pydicom.dcmread(tmp_path / "a.rtstruct.dcm").StructureSetROISequence
    }


@settings(max_examples=150)
@given(arrays(bool, (2, 9, 10), elements=st.booleans(), fill=st.just(True)) | arrays(bool, (2, 9, 10)))
def test_the_polygons_of_any_mask_fill_it_exactly_and_never_overlap(mask):
    count = np.zeros(mask.shape, int)
    for layer, vertices in polygons(mask):
        count[layer] += polygon2mask(mask.shape[1:], vertices)
        assert len(np.unique(vertices, axis=0)) == len(vertices) >= 3
    np.testing.assert_array_equal(count, mask)


@given(st.integers(0, 10**6), st.floats(0.5, 3))
def test_smoothing_moves_no_pixel_in_or_out(seed, size):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 30, 32)), (0, size, size)) > 0
    count = np.zeros(mask.shape, int)
    for layer, vertices in polygons(mask):
        count[layer] += polygon2mask(mask.shape[1:], vertices)
    np.testing.assert_array_equal(count, mask)


@pytest.mark.parametrize("radius", [5, 12, 40])
def test_a_disc_gets_a_round_contour_and_not_steps(radius):
    ((_, vertices),) = polygons((np.hypot(*(np.indices((90, 90)) - 44.3)) < radius)[None])
    length = np.linalg.norm(vertices - np.roll(vertices, 1, axis=0), axis=1).sum()
    assert length == pytest.approx(2 * np.pi * radius, rel=0.015)
    assert np.hypot(*(vertices - 44.3).T).std() < 0.13


@pytest.mark.parametrize("direction", [np.eye(3).ravel(), np.ravel(OBLIQUE)])
def test_holes_and_islands_come_back_voxel_for_voxel(tmp_path, direction):
    image = noise_ct()
    image.SetDirection(direction.tolist())
    dicom_files.write(dicom_files.ct_slices(image), tmp_path / "ct")
    scan = read_scan(tmp_path / "ct")
    mask = np.random.default_rng(0).random(image.GetSize()[::-1]) < 0.75
    findings = Findings(scan.image, [Segment("left_lung", image_like(mask.astype(np.uint8), scan.image))], [], "", "")
    save(findings, tmp_path / "rtstruct.dcm", scan)
    np.testing.assert_array_equal(filled(tmp_path / "rtstruct.dcm", scan)["Lung_L"][1], mask)
    assert dicom_files.errors_in(tmp_path / "rtstruct.dcm") == []


def test_a_union_is_one_contour_only_where_its_parts_touch(tmp_path):
    dicom_files.write(dicom_files.ct_slices(sitk.Image(24, 24, 4, sitk.sitkInt16)), tmp_path / "ct")
    scan, (right, left) = read_scan(tmp_path / "ct"), np.zeros((2, 4, 24, 24), np.uint8)
    right[:3, 2:10, 2:10] = left[0, 2:10, 10:18] = left[1, 10:18, 10:18] = left[2:, 2:10, 12:18] = 1
    masks = {"right_lung": right, "left_lung": left}
    segments = [Segment(kind, cropped(image_like(mask, scan.image))) for kind, mask in masks.items()]
    save(Findings(scan.image, segments, [], "", ""), tmp_path / "a.rtstruct.dcm", scan)
    np.testing.assert_array_equal(filled(tmp_path / "a.rtstruct.dcm", scan)["Lungs"][1], right | left)
    assert len(pydicom.dcmread(tmp_path / "a.rtstruct.dcm").ROIContourSequence[2].ContourSequence) == 1 + 1 + 2 + 1


def test_the_contours_of_a_tilted_and_uneven_series_lie_on_its_own_slices(tmp_path):
    image = sitk.Image(40, 40, 14, sitk.sitkInt16)
    image.SetDirection((1, 0, 0, 0, 1, 0.4, 0, 0, 1))
    slices = dicom_files.ct_slices(image)
    dicom_files.write(slices[:6] + slices[7:], tmp_path / "ct")
    scan = read_scan(tmp_path / "ct")
    box = scan.image[10:20, 15:25, 2:12] > -1
    save(Findings(scan.image, [Segment("other", box, "Box")], [], "", ""), tmp_path / "a.rtstruct.dcm", scan)
    mask = filled(tmp_path / "a.rtstruct.dcm", scan)["Box"][1]
    assert mask.sum(axis=(1, 2)).tolist() == [0, 0, *[100] * 9, 0, 0]
    assert np.nonzero(mask[2])[0].min() - np.nonzero(mask[9])[0].min() in (3, 4)


def test_a_study_has_the_names_and_types_of_tg_263(study, dicom_chest, tmp_path):
    tumour = max(study.lesions, key=lambda each: each.result.measurements.volume_mm3)
    study.accept_lesion(tumour.number)
    study.add_own_segment(study.image[60:64, 90:94, 5:40] > -5000, "SpinalCord")
    save(study_findings(study), tmp_path / "a.rtstruct.dcm", dicom_chest)
    found = filled(tmp_path / "a.rtstruct.dcm", dicom_chest)
    lungs, gtv = (
        sitk.GetArrayFromImage(on_grid(each, study.image)) for each in (study.lungs.labels, tumour.result.mask)
    )
    expected = {"Lung_R": lungs == 1, "Lung_L": lungs == 2, "Lungs": lungs > 0, "GTV": gtv > 0}
    for name, mask in (expected | {"Lungs-GTV": (lungs > 0) & (gtv == 0)}).items():
        assert found[name][0] == ("GTV" if name == "GTV" else "ORGAN")
        np.testing.assert_array_equal(found[name][1], mask)
    assert found["SpinalCord"][1].sum() == 4 * 4 * 35
    assert max(map(len, found)) <= 16
    assert dicom_files.errors_in(tmp_path / "a.rtstruct.dcm") == []


def test_only_lesions_that_may_be_tumour_are_targets(study, dicom_chest, tmp_path):
    unreviewed = names(study_findings(study), dicom_chest, tmp_path)
    assert "GTV" not in unreviewed and "not reviewed" in unreviewed["zCandidate_1"]
    first, second = (study.accept_lesion(each.number) for each in study.lesions[:2])
    assert {"GTV", "GTV1", "GTV2"} <= names(study_findings(study), dicom_chest, tmp_path).keys()
    study.enter_facts(second.number, role="not-tumour")
    assert names(study_findings(study), dicom_chest, tmp_path)["GTV"] == first.name


def test_the_users_own_gtv_is_the_one_that_the_lungs_lose(study, dicom_chest, tmp_path):
    study.accept_lesion(1)
    for name in ("GTV", "Heart", "heart"):
        study.add_own_segment(study.image[30:40, 50:60, 40:50] > -5000, name)
    found = names(study_findings(study), dicom_chest, tmp_path)
    assert (found["GTV"], found["Lungs-GTV"]) == ("GTV", "Lungs without GTV")
    assert "GTV^lungseg" in found
    assert sum(name.lower().startswith("heart") for name in {name.lower() for name in found}) == 2


def test_without_dicom_there_is_no_structure_set(study, tmp_path):
    with pytest.raises(InputError, match="not DICOM"):
        save(study_findings(study), tmp_path / "a.rtstruct.dcm", Scan(study.image, ()))


def test_lungs_alone_give_no_target(study, dicom_chest, tmp_path):
    study.state = StudyState(study.lungs)
    found = names(study_findings(study), dicom_chest, tmp_path)
    assert "Lungs" in found and not {"GTV", "Lungs-GTV"} & found.keys()
