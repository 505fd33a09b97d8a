import os
import shutil
import tempfile
import zipfile

import dicom_files
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import ct_slices, radiograph, write
from images import OBLIQUE, assert_same, noise_ct, volume
from pydicom import uid

from lungseg import InputError, read_image
from lungseg.imaging.notes import has_spacing, warnings_of

GREY = np.random.default_rng(0).integers(0, 4096, (30, 20)).astype(np.uint16)


def ramp(points_lps):
    """Grey values that linear interpolation reproduces, so that any misplaced slice shows."""
    return points_lps @ (3.0, 9.0, 14.0)


def ramp_of(image):
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return ramp(np.indices(image.GetSize()).T @ axes.T + image.GetOrigin())


def ramp_ct(slices=24, direction=None):
    geometry = {"spacing": (1.0, 1.0, 2.0), "origin": (0.0, 0.0, 0.0), "direction": direction}
    return volume(np.rint(ramp_of(volume(np.zeros((slices, 40, 20)), **geometry))).astype(np.int16), **geometry)


def test_shuffled_names_in_sub_folders_with_other_objects_beside_them(tmp_path):
    image = noise_ct(direction=OBLIQUE)
    slices = ct_slices(image)
    write(slices[::2], tmp_path / "é a")
    write(slices[1::2], tmp_path / "b" / "c")
    shutil.copytree(tmp_path / "b", tmp_path / "b copy")
    scout = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"], "SeriesInstanceUID": slices[0].SeriesInstanceUID}
    structures = dicom_files.dataset(None, uid.RTStructureSetStorage, Modality="RTSTRUCT")
    dose_report = dicom_files.dataset(GREY, uid.SecondaryCaptureImageStorage, Modality="CT")
    write([*ct_slices(image, **scout)[:2], structures, dose_report, *ct_slices(image, 3, Modality="PT")], tmp_path)
    (tmp_path / "notes.txt").write_text("no image")
    found = read_image(tmp_path)
    assert_same(found, image)
    assert found.GetMetaDataKeys() == ("0018|0050",)  # The slice thickness travels, and nothing of the patient.


def test_one_slice_stands_for_its_series(tmp_path):
    paths = write(ct_slices(noise_ct()), tmp_path)
    write(ct_slices(ramp_ct(), 3), tmp_path, "other")
    assert_same(read_image(paths[4]), noise_ct())


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless])
def test_compressed_slices(tmp_path, syntax):
    slices = ct_slices(noise_ct())
    for data in slices:
        data.compress(syntax)
    paths = write(slices, tmp_path)
    assert_same(read_image(tmp_path), noise_ct())
    os.truncate(paths[3], paths[3].stat().st_size - 500)
    with pytest.raises(InputError, match=f"{paths[3].name} is truncated"):
        read_image(tmp_path)


@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000"])
def test_lossless_jpeg_slices(tmp_path, compressor):
    for path in write(ct_slices(noise_ct()), tmp_path):
        data = pydicom.dcmread(path)
        sitk.WriteImage(
            sitk.GetImageFromArray(data.pixel_array), path, True, imageIO="GDCMImageIO", compressor=compressor
        )
        packed = pydicom.dcmread(path)
        data["PixelData"], data.file_meta.TransferSyntaxUID = packed["PixelData"], packed.file_meta.TransferSyntaxUID
        data.save_as(path)
    assert data.file_meta.TransferSyntaxUID.is_compressed
    assert_same(read_image(tmp_path), noise_ct())


def test_old_files_without_a_preamble(tmp_path):
    for index, data in enumerate(ct_slices(noise_ct())):
        del data.file_meta
        data.save_as(tmp_path / str(index), implicit_vr=True, little_endian=True)
    assert_same(read_image(tmp_path), noise_ct())


def multi_frame(slices):
    """One Enhanced CT file, with each slice's position and rescale in its own functional group."""

    def item(source, *keywords):
        return [pydicom.Dataset({source[keyword].tag: source[keyword] for keyword in keywords})]

    data = dicom_files.dataset(
        np.stack([each.pixel_array for each in slices]), uid.EnhancedCTImageStorage, Modality="CT"
    )
    shared, data.PerFrameFunctionalGroupsSequence = pydicom.Dataset(), [pydicom.Dataset() for _ in slices]
    shared.PlaneOrientationSequence = item(slices[0], "ImageOrientationPatient")
    shared.PixelMeasuresSequence = item(slices[0], "PixelSpacing")
    data.SharedFunctionalGroupsSequence = [shared]
    for group, each in zip(data.PerFrameFunctionalGroupsSequence, slices, strict=True):
        group.PlanePositionSequence = item(each, "ImagePositionPatient")
        group.PixelValueTransformationSequence = item(each, "RescaleSlope", "RescaleIntercept")
        if "TemporalPositionIndex" in each:
            group.FrameContentSequence = item(each, "TemporalPositionIndex")
    return data


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEGLSLossless])
def test_each_frame_of_a_multi_frame_ct_has_its_own_rescale(tmp_path, syntax):
    slices = ct_slices(noise_ct())
    slices[3] = ct_slices(noise_ct() + 500, RescaleIntercept=-1524)[3]
    data = multi_frame(slices[::-1])
    if syntax:
        data.compress(syntax)
    assert_same(read_image(write([data], tmp_path)[0]), noise_ct())


def test_the_phases_of_a_multi_frame_ct_are_listed(tmp_path):
    phases = [each for step in (1, 2) for each in ct_slices(noise_ct() + step, TemporalPositionIndex=step)]
    assert_same(read_image(write([multi_frame(phases)], tmp_path)[0], series="0.2"), noise_ct() + 2)


def test_each_slice_has_its_own_rescale(tmp_path):
    slices = ct_slices(noise_ct())
    slices[5].RescaleIntercept = -1023.5
    write(slices, tmp_path)
    expected = sitk.GetArrayFromImage(noise_ct()) + 0.5 * (np.arange(12) == 5)[:, None, None]
    np.testing.assert_array_equal(sitk.GetArrayFromImage(read_image(tmp_path)), expected)


def test_several_ct_series_are_listed_and_one_can_be_chosen(tmp_path):
    thin = ct_slices(ramp_ct(), 7, SeriesDescription="thin")
    write([*ct_slices(noise_ct(), 2, SeriesDescription="thick"), *thin], tmp_path)
    with pytest.raises(InputError, match=r"(?s)2 series.*--series.*2: CT.*thick.*7: CT.*thin"):
        read_image(tmp_path)
    with pytest.raises(InputError, match="no series 9"):
        read_image(tmp_path, series=9)
    assert_same(read_image(tmp_path, series=2), noise_ct())
    assert_same(read_image(tmp_path, series=thin[0].SeriesInstanceUID), ramp_ct())


def test_phases_in_one_series_part_by_acquisition_or_are_refused_as_4d(tmp_path):
    series = {"SeriesInstanceUID": uid.generate_uid()}
    first, second = (ct_slices(noise_ct() + step, AcquisitionNumber=step, **series) for step in (1, 2))
    write(first + second, tmp_path / "numbered")
    assert_same(read_image(tmp_path / "numbered", series="2.2"), noise_ct() + 2)
    write(ct_slices(noise_ct(), **series) + ct_slices(noise_ct() + 1, **series), tmp_path / "mixed")
    with pytest.raises(InputError, match="4D"):
        read_image(tmp_path / "mixed")


@pytest.mark.parametrize("degrees", [-12, 12])
def test_gantry_tilt_keeps_every_voxel_in_its_place(tmp_path, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    write(ct_slices(ramp_ct(direction=(1, 0, 0, 0, cos, 0, 0, sin, 1))), tmp_path)
    image = read_image(tmp_path)
    direction = np.reshape(image.GetDirection(), (3, 3))
    np.testing.assert_allclose(direction.T @ direction, np.eye(3), atol=1e-6)
    np.testing.assert_allclose(sitk.GetArrayFromImage(image)[:, 12:-12], ramp_of(image)[:, 12:-12], atol=1.1)
    assert "tilted by 12.0" in warnings_of(image)[0]


def test_a_missing_slice_is_bridged_and_named(tmp_path):
    write(ct_slices(ramp_ct()), tmp_path)[7].unlink()
    image = read_image(tmp_path)
    assert_same(image, ramp_ct())
    assert "1 slice is missing" in warnings_of(image)[0]
    assert "z = 12.0 and 16.0" in warnings_of(image)[0]


def test_uneven_spacing_is_resampled(tmp_path):
    slices = ct_slices(ramp_ct(31))
    write(slices[:16] + slices[18::3], tmp_path)
    image = read_image(tmp_path)
    assert_same(image, ramp_ct(31))
    assert "unevenly spaced (2 to 6 mm)" in warnings_of(image)[0]


def test_a_wide_gap_is_refused(tmp_path):
    slices = ct_slices(ramp_ct())
    write(slices[:6] + slices[17:], tmp_path)
    with pytest.raises(InputError, match="11 slices are missing"):
        read_image(tmp_path)


def test_rounded_numbers_neither_split_a_series_nor_resample_it(tmp_path):
    image = noise_ct(spacing=(0.7, 0.7, 0.625))
    slices = ct_slices(image)
    for index, data in enumerate(slices):
        data.ImagePositionPatient = [round(value, 1) for value in data.ImagePositionPatient]
        data.PixelSpacing = [0.7, "0.700001" if index % 2 else 0.7]
    write(slices, tmp_path)
    assert warnings_of(read_image(tmp_path)) == ()


def test_slices_that_lost_their_common_uid_are_refused_by_that_cause(tmp_path):
    slices = ct_slices(noise_ct())
    for data in slices:
        data.SeriesInstanceUID = uid.generate_uid()
    write(slices, tmp_path)
    with pytest.raises(InputError, match=r"12 CT slices .* do not form a volume"):
        read_image(tmp_path)


def test_a_truncated_slice_is_named(tmp_path):
    path = write(ct_slices(noise_ct()), tmp_path)[-1]
    os.truncate(path, path.stat().st_size - 100)
    with pytest.raises(InputError, match=f"{path.name} is truncated"):
        read_image(tmp_path)


@pytest.mark.parametrize("size", range(0, 900, 60))
def test_a_last_slice_cut_in_its_header_never_goes_unnoticed(tmp_path, size):
    path = write(ct_slices(noise_ct()), tmp_path)[-1]
    os.truncate(path.rename(path.with_suffix(".dcm")), size)
    try:
        said = " ".join(warnings_of(read_image(tmp_path)))
    except InputError as error:
        said = str(error)
    assert "damaged" in said


def test_a_radiograph_keeps_its_spacing_if_it_has_one(tmp_path):
    with_spacing, without = write([radiograph(GREY, ImagerPixelSpacing=[0.2, 0.15]), radiograph(GREY)], tmp_path)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(read_image(with_spacing)), GREY)
    assert read_image(with_spacing).GetSpacing() == (0.15, 0.2)
    assert not has_spacing(read_image(without))


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("compressed", [False, True])
def test_monochrome1_is_inverted(tmp_path, bits, compressed):
    grey = GREY if bits > 8 else GREY.astype(np.uint8)
    data = radiograph(2**bits - 1 - grey, PhotometricInterpretation="MONOCHROME1", BitsStored=bits, HighBit=bits - 1)
    if compressed:
        data.compress(uid.RLELossless)
    write([data], tmp_path)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(read_image(tmp_path)), grey)


ONE_SERIES = {"SeriesInstanceUID": "2.25.7"}


def moved(image, *shift_mm):
    copy = sitk.Image(image)
    copy.SetOrigin(np.add(image.GetOrigin(), shift_mm).tolist())
    return copy


def numbered(slices, keyword, numbers):
    for data, number in zip(slices, numbers, strict=False):
        setattr(data, keyword, number)
    return slices


@pytest.mark.parametrize("slices_an_acquisition", [100, 4, 1])
@pytest.mark.parametrize("again", [slice(5, 6), slice(0, 1), slice(-1, None), slice(None)])
def test_slices_that_were_sent_twice_count_once(tmp_path, slices_an_acquisition, again):
    first, second = (
        numbered(
            ct_slices(ramp_ct(), **ONE_SERIES), "AcquisitionNumber", (n // slices_an_acquisition for n in range(24))
        )
        for _ in range(2)
    )
    write(first + second[again], tmp_path)
    assert_same(read_image(tmp_path), ramp_ct())
    assert warnings_of(read_image(tmp_path)) == ()


@pytest.mark.parametrize("acquisitions", [(1, 2, 3), (3, 2, 1), (9, 11, 10), (1, 1, 1)])
def test_passes_of_the_table_that_overlap_make_one_volume(tmp_path, acquisitions):
    passes = [ct_slices(ramp_ct(45), AcquisitionNumber=number, **ONE_SERIES) for number in acquisitions]
    write(passes[0][:17] + passes[1][14:31] + passes[2][29:], tmp_path)
    assert_same(read_image(tmp_path), ramp_ct(45))


@pytest.mark.parametrize("shift_mm", [0, 0.7, 1, 10.7])
@pytest.mark.parametrize(
    "keyword", ["AcquisitionNumber", "ConvolutionKernel", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"]
)
def test_two_phases_or_patients_under_one_uid_are_listed_and_never_merged(tmp_path, keyword, shift_mm):
    images = {"1": ramp_ct(), "2": moved(ramp_ct() + 9, 0, 0, shift_mm)}
    for name, image in images.items():
        write(ct_slices(image, **ONE_SERIES, **{keyword: name}), tmp_path, name)
    with pytest.raises(InputError, match=r"(?s)2\.1.*2\.2"):
        read_image(tmp_path)
    assert_same(read_image(tmp_path, series="2.2"), images["2"])


def test_two_phases_of_several_acquisitions_each_are_listed(tmp_path):
    phases = ct_slices(ramp_ct(), **ONE_SERIES) + ct_slices(ramp_ct() + 9, **ONE_SERIES)
    write(numbered(phases, "AcquisitionNumber", (n // 4 for n in range(48))), tmp_path)
    assert_same(read_image(tmp_path, series="2.2"), ramp_ct() + 9)


@pytest.mark.parametrize("shift_mm", [(0, 0, 0.7), (5, 0, 1)])
def test_interleaved_volumes_that_no_tag_tells_apart_are_refused(tmp_path, shift_mm):
    write(ct_slices(ramp_ct(), **ONE_SERIES) + ct_slices(moved(ramp_ct(), *shift_mm), **ONE_SERIES), tmp_path)
    with pytest.raises(InputError, match="several volumes"):
        read_image(tmp_path)


def test_without_a_series_uid_each_folder_is_a_series(tmp_path):
    for name in (0, 1):
        write(ct_slices(moved(ramp_ct(), 0, 0, name), SeriesInstanceUID=""), tmp_path / str(name))
    assert_same(read_image(tmp_path, series="2.1"), ramp_ct())


def test_a_frame_of_reference_for_each_slice_does_not_split_a_series(tmp_path):
    write(numbered(ct_slices(noise_ct()), "FrameOfReferenceUID", (f"2.25.{n}" for n in range(12))), tmp_path)
    assert_same(read_image(tmp_path), noise_ct())


@pytest.mark.parametrize("spacing", [0, -2.5, 40])
@pytest.mark.parametrize("compressed", [False, True])
def test_the_positions_count_and_not_the_spacing_between_slices(tmp_path, spacing, compressed):
    slices = ct_slices(noise_ct(), SpacingBetweenSlices=spacing, SliceThickness=0)
    for data in slices * compressed:
        data.compress(uid.RLELossless)
    write(slices, tmp_path)
    assert_same(read_image(tmp_path), noise_ct())


def test_hidden_macos_files_are_passed_over(tmp_path):
    paths = [path.rename(path.with_suffix(".dcm")) for path in write(ct_slices(noise_ct()), tmp_path)]
    paths[0].with_name(f"._{paths[0].name}").write_bytes(b"\0\5\26\7" + bytes(4092))
    assert warnings_of(read_image(paths[3])) == warnings_of(read_image(tmp_path)) == ()


@pytest.mark.parametrize("compressor", [uid.RLELossless, uid.JPEGLSLossless, "JPEG", "JPEG2000"])
@pytest.mark.parametrize("length", [None, 4096], ids=["tail", "hole"])
@pytest.mark.parametrize("padding", [0, 200])
def test_zeros_in_compressed_pixels_are_refused(tmp_path, compressor, length, padding):
    grey = np.random.default_rng(0).integers(0, 4096, (128, 128)).astype(np.uint16)
    data = radiograph(np.pad(grey, ((padding, padding), (0, 0))))
    (path,) = write([data], tmp_path)
    if compressor.startswith("JPEG"):
        sitk.WriteImage(sitk.ReadImage(path), path, True, imageIO="GDCMImageIO", compressor=compressor)
    else:
        data.compress(compressor)
        data.save_as(path)
    whole = path.read_bytes()
    read_image(path)
    for start in range(len(whole) // 4, len(whole) - 8000, 3000):
        zeros = bytes(length or len(whole) - start)
        path.write_bytes(whole[:start] + zeros + whole[start + len(zeros) :])
        with pytest.raises(InputError, match="damaged"):
            read_image(path)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A zip of one series, and the temporary folder that it is unpacked in."""
    write(ct_slices(noise_ct()), tmp_path / "export" / "DICOM" / "1")
    (tmp_path / "export" / "viewer.exe").write_bytes(b"MZ")
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    yield tmp_path / shutil.make_archive(tmp_path / "study", "zip", tmp_path / "export")
    assert list((tmp_path / "temp").iterdir()) == []


def test_a_zip_of_dicom_is_read_and_leaves_nothing_behind(archive):
    assert_same(read_image(archive), noise_ct())
    with pytest.raises(InputError, match=r"study\.zip has no series 5"):
        read_image(archive, series=5)


def test_a_damaged_or_huge_zip_is_refused(archive, monkeypatch):
    whole = archive.read_bytes()
    for content in (whole[:9000] + bytes(500) + whole[9500:], whole[:9000]):
        archive.write_bytes(content)
        with pytest.raises(InputError, match=r"study\.zip is truncated or damaged"):
            read_image(archive)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("zeros", bytes(2_000_000))
    monkeypatch.setattr("lungseg.imaging.read.MOST_UNPACKED_GB", 0.001)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_image(archive)


@pytest.mark.parametrize("share", [0.3, 0.45, 0.6, 0.75])
def test_a_hole_in_a_deflated_slice_never_passes_unnoticed(tmp_path, share):
    image = noise_ct()
    slices = ct_slices(image)
    for each in slices:
        each.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    write(slices, tmp_path)
    assert_same(read_image(tmp_path), image)
    path = sorted(tmp_path.iterdir())[5]
    data = bytearray(path.read_bytes())
    data[int(share * len(data)) : int(share * len(data)) + 256] = bytes(256)
    path.write_bytes(data)
    try:
        said = " ".join(warnings_of(read_image(tmp_path)))
    except InputError as error:
        said = str(error)
    assert "damaged" in said
