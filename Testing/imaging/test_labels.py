"""Masks as other programs store, number and name them."""

import dicom_files
import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from images import OBLIQUE, assert_same, lung_sides, noise_ct
from PIL import Image
from pydicom.sr.codedict import codes

from lungseg import InputError, read_labels
from lungseg.export.findings import Findings, Segment
from lungseg.export.save import save
from lungseg.imaging.cases import find_cases
from lungseg.imaging.label_names import lesions_of, meaning_of
from lungseg.imaging.labels import Labels, image_like
from lungseg.imaging.metrics import dice
from lungseg.imaging.read import read_scan

LOBES = ("upper_lobe_left", "lower_lobe_left", "upper_lobe_right", "middle_lobe_right", "lower_lobe_right")
array = sitk.GetArrayFromImage


@pytest.fixture(scope="module")
def chest(coarse_phantom):
    """A small CT, its lungs, and its lobes numbered in the order of ``LOBES`` with a liver as 6."""
    image, lungs = coarse_phantom.image[::2, ::2, ::2], coarse_phantom.lungs[::2, ::2, ::2]
    sides = array(lungs)
    z = np.arange(len(sides))[:, None, None] - np.nonzero(sides)[0].mean()
    left, right = sides == 2, sides == 1
    liver = np.roll(right & (z < 0), -10, axis=0) & (array(image) > -200)
    return image, lungs, np.select([left & (z > 0), left, right & (z > 3), right & (z > -3), right, liver], range(1, 7))


def numbered(chest, numbers):
    return image_like(np.array([0, *numbers], np.uint16)[chest[2]], chest[0])


@pytest.mark.parametrize("with_scan", [False, True])
@pytest.mark.parametrize(
    ("numbers", "said"),
    [
        ((2, 2, 1, 1, 1, 0), None),
        ((255, 255, 255, 255, 255, 0), None),
        ((1, 1, 2, 2, 2, 0), "2 as the right lung and 1 as the left lung"),
        ((258, 258, 259, 259, 259, 0), "259 as the right"),
        ((1, 2, 3, 4, 5, 0), "1, 2 as the left|2, 1 as the left"),
        ((10, 11, 12, 13, 14, 5), "label 5 was left out"),
        ((13, 14, 15, 16, 17, 5), "label 5 was left out"),
    ],
)
def test_sides_follow_the_patient_in_any_numbering(chest, numbers, said, with_scan):
    image, lungs, _ = chest
    sides, warnings = lung_sides(sitk.DICOMOrient(numbered(chest, numbers), "IRA"), image if with_scan else None)
    assert_same(sides if with_scan else sitk.DICOMOrient(sides, "LPS"), lungs)
    assert warnings == () if said is None else any(part in warnings[0] for part in said.split("|"))


def test_unnamed_organs_are_told_by_the_scan_or_refused_with_the_choices(chest):
    image, lungs, _ = chest
    organs = numbered(chest, (3, 3, 3, 3, 3, 1))
    assert_same(lung_sides(organs, image)[0], lungs)
    with pytest.raises(InputError, match="Choose among: 1, 3"):
        lung_sides(organs)
    assert_same(lung_sides(Labels.of(organs).only([3]))[0], lungs)
    with pytest.raises(InputError, match="no aerated lung"):
        lung_sides(organs == 1, image)


def test_lungs_that_touch_are_split_and_one_lung_takes_its_side_from_the_scan(chest):
    image, lungs, _ = chest
    joined = array(lungs) > 0
    z, y, x = np.nonzero(joined)
    joined[int(z.mean()) : int(z.mean()) + 4, int(y.mean()) - 8 : int(y.mean()) - 5, x.min() + 9 : x.max() - 9] = True
    sides = array(lung_sides(image_like(np.uint8(joined), image))[0])
    assert min(dice(sides == side, array(lungs) == side) for side in (1, 2)) > 0.98
    assert_same(lung_sides(lungs == 2, image)[0], (lungs == 2) * 2)
    with pytest.raises(InputError, match="does not show two lungs"):
        lung_sides(lungs == 2)


def test_names_on_the_wrong_side_yield_to_the_place_and_two_outlines_of_one_lung_are_refused(chest, tmp_path):
    image, lungs, _ = chest
    sides, (warning,) = lung_sides(Labels.of(lungs, {1: "Lung_L", 2: "Lung_R"}))
    assert_same(sides, lungs)
    assert "wrong side" in warning
    for name in ("Lung_R", "right lung", "Lung_L"):
        sitk.WriteImage(lungs == 1 + name.endswith("L"), tmp_path / f"{name}.nrrd")
    with pytest.raises(InputError, match=r"same lung.*Choose among: Lung_L, Lung_R, right lung"):
        lung_sides(read_labels(tmp_path), image)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[(name, ("lung", 1)) for name in ("Lung_R", "RightLung", "RT LUNG", "Lung-Right", "R_Lung1", "Lunge re")],
        *[(name, ("lobe", 2)) for name in ("lung_upper_lobe_left", "LLL", "superior lobe of left lung")],
        *[(name, (None, None)) for name in ("lung_vessels", "Lungs-GTV", "Lung_L-GTV", "liver left lobe", "3")],
        *[(name, ("lesion", None)) for name in ("GTV-1", "Lung nodule", "Mass 2")],
        ("Lungs", ("lung", None)),
    ],
)
def test_what_a_name_means(name, expected):
    assert meaning_of(name) == expected


def test_a_folder_of_structures_beside_their_scan(chest, tmp_path):
    image, lungs, parts = chest
    (tmp_path / "s1" / "segmentations").mkdir(parents=True)
    sitk.WriteImage(image, tmp_path / "s1" / "ct.nii")
    for value, name in enumerate([*(f"lung_{lobe}" for lobe in LOBES), "liver", "brain"], 1):
        sitk.WriteImage(image_like(np.uint8(parts == value), image), tmp_path / "s1" / "segmentations" / f"{name}.nii")
    labels = read_labels(tmp_path / "s1", image)
    assert (len(labels.names), array(labels.mask("brain")).any()) == (7, False)
    np.testing.assert_array_equal(array(labels.mask("Liver")), parts == 6)
    mask, ct, warnings = find_cases(tmp_path)[0].read()
    assert_same(mask, lungs)
    assert_same(ct, image)
    assert "liver was left out" in warnings[0]
    with pytest.raises(InputError, match="Choose among: brain, liver"):
        labels.mask("spleen")


def test_names_in_a_nifti_header_and_values_that_scaling_blurred(chest, tmp_path):
    nifti = nibabel.Nifti1Image(chest[2].T.astype(float), np.eye(4), dtype=np.int16)
    table = "".join(f'<Label Key="{n}" Red="1"><![CDATA[lung_{lobe}]]></Label>\n' for n, lobe in enumerate(LOBES, 1))
    nifti.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, table.encode()))
    nifti.to_filename(tmp_path / "total.nii.gz")
    assert read_labels(tmp_path / "total.nii.gz").names == (*(f"lung_{lobe}" for lobe in LOBES), "6")


def test_an_older_segmentation_has_a_layer_a_segment(chest, tmp_path):
    mask = sitk.Compose(chest[1] == 2, chest[1] == 1)
    for index, name in enumerate(["left lung", "right lung"]):
        mask.SetMetaData(f"Segment{index}_ID", name)
        mask.SetMetaData(f"Segment{index}_Name", name)
    sitk.WriteImage(mask, tmp_path / "a.seg.nrrd")
    assert_same(lung_sides(read_labels(tmp_path / "a.seg.nrrd"))[0], chest[1])


def test_a_jpeg_is_one_mask_and_a_scan_is_none(chest, tmp_path):
    mask = np.kron(array(chest[1])[:, 30] > 0, np.ones((8, 8), bool))
    Image.fromarray(np.uint8(mask * 255)).save(tmp_path / "mask.jpg")
    Image.fromarray(np.uint8(np.indices((99, 99)).sum(axis=0))).save(tmp_path / "film.png")
    np.testing.assert_array_equal(array((labels := read_labels(tmp_path / "mask.jpg")).mask(*labels.names)), mask)
    with pytest.raises(InputError, match="not a label map"):
        read_labels(tmp_path / "film.png")


@pytest.mark.parametrize("ending", [".dcm", ".seg.nrrd"])
@pytest.mark.parametrize("kept", [slice(None), [*range(14), *range(14, 40, 2)]], ids=["even", "uneven"])
def test_our_own_segments_come_back_with_their_codes(chest, tmp_path, ending, kept):
    image, lungs = sitk.Image(chest[0]), sitk.Image(chest[1])
    for each in (image, lungs):
        each.SetSpacing((4, 4, 4))
    slices = dicom_files.ct_slices(image)
    dicom_files.write([slices[index] for index in np.arange(len(slices))[kept]], tmp_path / "ct")
    scan = read_scan(tmp_path / "ct")
    nodule = sitk.BinaryErode(lungs == 2, [4] * 3)
    segments = [
        Segment("left_lung", lungs == 2, "A"),
        Segment("right_lung", lungs == 1, "B"),
        Segment("mass", nodule, "C"),
    ]
    save(Findings(scan.image, segments, [], "", ""), tmp_path / f"a{ending}", scan)
    labels = read_labels(tmp_path / f"a{ending}", scan.image)
    sides, warnings = lung_sides(labels, scan.image)
    assert (labels.names, lesions_of(labels).names, warnings) == (("A", "B", "C"), ("C",), ())
    expected = array(lungs)[: scan.image.GetDepth()]
    assert dice(array(sides) == 2, expected == 2) >= (1 if kept == slice(None) else 0.95)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_of_highdicom_is_read_with_and_without_its_scan(tmp_path, kind):
    image = noise_ct(direction=OBLIQUE)[:37, :33, :]
    empty = dict.fromkeys(["PatientSex", "StudyTime", "StudyID", "AccessionNumber"], "")
    values = np.uint8(array(image) % 3)
    values[4:6] = 0
    described = [
        highdicom.seg.SegmentDescription(number, f"é{number}", codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for number in (1, 2)
    ]
    sources = dicom_files.ct_slices(image, **empty)
    highdicom.seg.Segmentation(sources, values, kind, described, "2.25.1", 1, "2.25.2", 1, *"abcd").save_as(
        tmp_path / "a"
    )
    for labels in (read_labels(tmp_path / "a", image), read_labels(tmp_path / "a")):
        assert_same(labels.mask("é2"), image_like(np.uint8(values == 2), image))


def structure_set(image, regions, path):
    """``regions`` holds, by name, outlines as lists of (x, y, z) indices."""
    data = dicom_files.dataset(None, pydicom.uid.RTStructureSetStorage, Modality="RTSTRUCT")
    data.StructureSetROISequence, data.ROIContourSequence = [], []
    for number, (name, outlines) in enumerate(regions.items(), 1):
        region, drawn = pydicom.Dataset(), pydicom.Dataset()
        region.ROINumber, region.ROIName, drawn.ReferencedROINumber = number, name, number
        drawn.ContourSequence = [pydicom.Dataset() for _ in outlines]
        for contour, outline in zip(drawn.ContourSequence, outlines, strict=True):
            points = [image.TransformContinuousIndexToPhysicalPoint(list(map(float, each))) for each in outline]
            contour.ContourGeometricType, contour.ContourData = "CLOSED_PLANAR", dicom_files.decimals(np.ravel(points))
        data.StructureSetROISequence.append(region)
        data.ROIContourSequence.append(drawn)
    data.save_as(path, enforce_file_format=True)
    return path


def square(low, high, z):
    return [
        (low - 0.4, low - 0.4, z),
        (high - 0.6, low - 0.4, z),
        (high - 0.6, high - 0.6, z),
        (low - 0.4, high - 0.6, z),
    ]


@pytest.mark.parametrize("direction", [None, OBLIQUE])
def test_a_structure_set_is_filled_with_its_holes_on_any_grid(tmp_path, direction):
    image = noise_ct(direction=direction)
    outlines = [square(4, 20, z) for z in (1, 2, 3, 4, 5, 9)] + [square(8, 12, 3)]
    path = structure_set(image, {"GTV-1": outlines, "Couch": []}, tmp_path / "rs.dcm")
    expected = np.zeros((12, 34, 40), np.uint8)
    expected[(1, 2, 3, 4, 5, 9), 4:20, 4:20], expected[3, 8:12, 8:12] = 1, 0
    assert read_labels(path, image).names == ("GTV-1", "Couch")
    for orientation in ("LPS", "SAR"):
        wanted = sitk.DICOMOrient(image_like(expected, image), orientation)
        assert_same(read_labels(path, wanted).mask("GTV-1"), wanted)
    if direction is None:
        own = read_labels(path)
        assert own.structures[0].size * own.grid.voxel_mm3 == pytest.approx(expected.sum() * 1.4, rel=0.06)
    image.SetOrigin((0, 0, 900))
    with pytest.raises(InputError, match="outside the image"):
        read_labels(path, image)


@given(st.lists(st.tuples(st.floats(1, 30), st.floats(1, 30)), min_size=3, max_size=8, unique=True), st.integers(0, 9))
def test_a_contour_fills_what_matplotlib_finds_inside_it(tmp_path_factory, corners, seed):
    from matplotlib.path import Path

    corners = corners + np.random.default_rng(seed).uniform(0.05, 0.45, (len(corners), 2))
    path = structure_set(noise_ct(), {"a": [[(*each, 2) for each in corners]]}, tmp_path_factory.getbasetemp() / "rs")
    inside = Path(corners).contains_points(np.indices((40, 34)).T.reshape(-1, 2)).reshape(34, 40)
    np.testing.assert_array_equal(array(read_labels(path, noise_ct()).mask("a"))[2], inside)
