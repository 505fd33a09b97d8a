"""Turning a DICOM series into one image on a regular grid."""

import os
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from scipy import ndimage

from lungseg.errors import InputError
from lungseg.imaging.buffers import new_image
from lungseg.imaging.dicom_series import Frame, Series
from lungseg.imaging.formats import check_size, damaged
from lungseg.imaging.notes import add_stored_slices, add_technique, add_warnings, derived_kind_of
from lungseg.imaging.slabs import GAP_RATIO
from lungseg.notices import OPERATOR, Notice
from lungseg.threads import side_by_side, thread_count

# Positions are stored rounded; a slice this near its place on the grid is taken to be there.
TOLERANCE_VOXELS = 0.2
LONGEST_GAP_MM, LONGEST_GAP_SLICES = 15.0, 3  # Interpolating a wider gap would invent anatomy.
_FILES_A_THREAD = 8  # So few keep the threads busy and take little memory.
_HOLE = bytes(512)  # A failed copy leaves at least one disk sector of zeros.


def series_image(series: Series) -> sitk.Image:
    """Return a stack in its modality's units, or a 2D radiograph in which bone is bright."""
    check_size(series.files[0].parent, (*series.layout.size, len(series.frames)))
    if series.is_stack:
        return _stack(series)
    image = _gathered(_slices(series), (1, *series.layout.size[::-1]))[:, :, 0]
    image.SetSpacing(series.layout.spacing_mm or (1.0, 1.0))
    return image


def _stored_pixels(path: Path) -> np.ndarray:
    """Return a file's grey values by frame, row and column, before any rescale and with MONOCHROME1 inverted."""
    try:
        data = pydicom.dcmread(path, force=True)
        syntax = data.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian).value
        if syntax.is_deflated and not _ends_with_last_element(data):
            raise EOFError
        colours = data.get("PhotometricInterpretation", "MONOCHROME2")
        data.PhotometricInterpretation = colours.replace("MONOCHROME1", "MONOCHROME2")
        pixels = _decoded_by_gdcm(data) if syntax.is_compressed or "MONO" not in colours else data.pixel_array
        if syntax.is_compressed and _has_hole(data, pixels):
            raise EOFError
        if colours == "MONOCHROME1":
            pixels = (-1 if data.PixelRepresentation else 2**data.BitsStored - 1) - pixels
        return pixels.reshape(-1, data.Rows, data.Columns)
    except MemoryError:
        raise
    except Exception as error:  # pydicom has no one error for pixels that it cannot read.
        raise damaged(path, "its pixels end early or cannot be decoded") from error


def _ends_with_last_element(data: pydicom.FileDataset) -> bool:
    """A deflated file has no checksum, but damage changes the length that it unpacks to."""
    last: Any = data.get_item(list(data.keys())[-1])
    return bool(data.buffer and last.is_raw and last.value_tell + last.length == data.buffer.seek(0, os.SEEK_END))


def _has_hole(data: pydicom.Dataset, pixels: np.ndarray) -> bool:
    """Tell whether zeros replace a part of the compressed pixels, which have no checksum.

    Only JPEG writes long runs of zeros, and only if they code a flat area. A hole is then decoded as one, so the
    picture is full before the data end, and changing their end changes nothing.
    """
    packed, is_jpeg = data.PixelData, data.file_meta.TransferSyntaxUID in pydicom.uid.JPEGTransferSyntaxes
    if _HOLE not in packed[packed.find(b"\xff\xda") if is_jpeg else 0 :]:
        return False
    if not is_jpeg or re.search(rb"\xff\xc4.{19}[^\0]", packed[: packed.find(b"\xff\xda")], re.DOTALL):
        return True
    end = packed.rindex(b"\xff\xd9")
    data.PixelData = packed[: end - 32] + bytes(byte + 1 & 0x7F for byte in packed[end - 32 : end]) + packed[end:]
    with suppress(RuntimeError):
        return np.array_equal(_decoded_by_gdcm(data), pixels)
    return False


def _decoded_by_gdcm(data: pydicom.Dataset) -> np.ndarray:
    """Give ITK the pixels alone, since it aborts on some file names and refuses some geometries."""
    bare = pydicom.Dataset({each.tag: each for each in data.group_dataset(0x28) if each.VR != "DS"})
    bare.file_meta, bare["PixelData"] = data.file_meta, data["PixelData"]
    bare.SOPClassUID, bare.SOPInstanceUID = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, "2.25.1"
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(Path(folder, "pixels.dcm"), enforce_file_format=True)
        image = sitk.ReadImage(Path(folder, "pixels.dcm"), imageIO="GDCMImageIO")
    pixels = sitk.GetArrayFromImage(image)
    return pixels.mean(axis=-1, dtype=np.float32) if image.GetNumberOfComponentsPerPixel() > 1 else pixels


def _slices(series: Series) -> Iterator[np.ndarray]:
    """Yield the frames in their modality's units. A few files at a time are decoded side by side."""
    runs = [list(frames) for _, frames in groupby(series.frames, lambda frame: frame.path)]
    count = _FILES_A_THREAD * thread_count()
    for some in (runs[start : start + count] for start in range(0, len(runs), count)):
        with warnings.catch_warnings(action="ignore"):
            decoded = side_by_side(_stored_pixels, [frames[0].path for frames in some])
        yield from (_rescaled(pixels, frame) for run, pixels in zip(some, decoded, strict=True) for frame in run)


def _rescaled(pixels: np.ndarray, frame: Frame) -> np.ndarray:
    if frame.index >= len(pixels) or (len(pixels) > 1 and not frame.position_lps):
        raise InputError(f"{frame.path} has {len(pixels)} frames without positions. Use a CT series or one radiograph.")
    slope, intercept = frame.rescale
    kind = np.int32 if slope.is_integer() and intercept.is_integer() and pixels.dtype.kind != "f" else np.float32
    return pixels[frame.index].astype(kind) * kind(slope) + kind(intercept)


def _stack(series: Series) -> sitk.Image:
    folder = series.files[0].parent
    if series.mixes_volumes:
        raise InputError(f"The series in {folder} is 4D: it mixes the slices of several volumes. Export one phase.")
    if not series.layout.spacing_mm:
        raise InputError(f"The series in {folder} has no pixel spacing. Export it again from its source.")
    offsets = series.offsets_mm
    depths, shifts = offsets[:, 2], offsets[:, :2] / series.layout.spacing_mm
    step = depths[-1] / (len(depths) - 1)
    notes = []
    if np.abs(depths / step - np.arange(len(depths))).max() > TOLERANCE_VOXELS:
        notes += _spacing_warnings(series)
        step = depths[-1] / round(depths[-1] / np.quantile(np.diff(depths), 0.25, method="lower"))
    if np.abs(shifts).max() > TOLERANCE_VOXELS:
        tilt = np.degrees(np.arctan2(np.linalg.norm(offsets[-1, :2]), depths[-1]))
        text = f"The gantry was tilted by {tilt:.1f} degrees; the slices were shifted onto a square grid."
        notes.append(Notice(text, "tilt", OPERATOR))
    else:
        shifts = np.zeros_like(shifts)
    corner = np.floor(shifts.min(axis=0) + 1e-3)
    columns, rows = np.ceil(shifts.max(axis=0) - corner - 1e-3) + series.layout.size
    size = (int(columns), int(rows), round(depths[-1] / step) + 1)
    check_size(folder, size)
    slices: Iterator[np.ndarray] = (
        _shifted(*each, size[:2]) for each in zip(_slices(series), shifts - corner, strict=True)
    )
    if notes:
        slices = _evenly_spaced(slices, depths / step)
    image = _gathered(slices, size[::-1])
    axes = series.layout.axes
    image.SetOrigin((series.frames[0].position_lps + axes[:, :2] @ (corner * series.layout.spacing_mm)).tolist())
    image.SetSpacing((*series.layout.spacing_mm, float(step)))
    image.SetDirection(axes.ravel().tolist())
    if notes:
        add_stored_slices(image, depths / step)
    add_technique(image, *series.frames[len(series.frames) // 2].technique)
    if kind := derived_kind_of(image):
        notes.append(Notice(f"This series is {kind}, so sizes, types and grey values are unreliable.", "derived"))
    add_warnings(image, notes)
    return image


def _spacing_warnings(series: Series) -> list[str]:
    """Name the gaps, which are steps much longer than those around them, or else the uneven spacing."""
    steps = np.diff(series.offsets_mm[:, 2])
    usual = ndimage.median_filter(steps, 7, mode="mirror")
    gaps = np.flatnonzero(steps > GAP_RATIO * usual)
    if not len(gaps):
        text = f"The slices are unevenly spaced ({steps.min():.3g} to {steps.max():.3g} mm) and were interpolated."
        return [Notice(text, "uneven-slices")]
    widest = gaps[steps[gaps].argmax()]
    heights = [(frame.position_lps or (0, 0, 0))[2] for frame in series.frames[widest : widest + 2]]
    missing = int(np.rint(steps[gaps] / usual[gaps] - 1).sum())
    gap = f"a gap of {steps[widest]:.3g} mm between LPS z = {heights[0]:.1f} and {heights[1]:.1f} mm"
    if steps[widest] > max(LONGEST_GAP_MM, LONGEST_GAP_SLICES * usual[widest]):
        raise InputError(f"{missing} slices are missing, with {gap}: too wide to bridge. Copy the series again.")
    count = "1 slice is missing," if missing == 1 else f"{missing} slices are missing, at worst"
    brief = f"{count} leaving a gap of {steps[widest]:.3g} mm, in which a nodule could be missed."
    return [Notice(f"{count} leaving {gap}, which was interpolated.", "missing-slices", brief=brief)]


def _shifted(pixels: np.ndarray, shift_xy: np.ndarray, size_xy: tuple[int, ...]) -> np.ndarray:
    if pixels.shape == size_xy[::-1]:
        return pixels
    moved = ndimage.affine_transform(
        pixels, np.eye(2), -shift_xy[::-1], size_xy[::-1], np.float32, order=1, mode="grid-constant", cval=pixels.min()
    )
    return _like(moved, pixels)


def _evenly_spaced(slices: Iterator[np.ndarray], places: np.ndarray) -> Iterator[np.ndarray]:
    """Yield slices at 0, 1, 2 and so on, from slices at ``places``. Two are in memory at a time."""
    below = above = next(slices)
    reached = 0
    for place in range(round(places[-1]) + 1):
        while places[reached] < place - TOLERANCE_VOXELS:
            below, above, reached = above, next(slices), reached + 1
        if places[reached] <= place + TOLERANCE_VOXELS:
            yield above
        else:
            share = np.float32((place - places[reached - 1]) / (places[reached] - places[reached - 1]))
            yield _like((1 - share) * below + share * above, above)


def _like(values: np.ndarray, original: np.ndarray) -> np.ndarray:
    return values if original.dtype.kind == "f" else np.rint(values).astype(original.dtype)


def _gathered(slices: Iterator[np.ndarray], shape: tuple[int, ...]) -> sitk.Image:
    """Stack slices in 16 bits while their values allow it. Each has its own rescale, so any may need more."""
    image, volume = new_image(shape, np.int16)
    for index, pixels in enumerate(slices):
        volume[index] = pixels
        if volume.dtype == np.int16 and not np.array_equal(volume[index], pixels):
            earlier, (image, volume) = volume[:index], new_image(shape, np.float32)
            volume[:index], volume[index] = earlier, pixels
            del earlier
    return image
