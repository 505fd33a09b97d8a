"""Writing an image whole or not at all."""

import os
import shutil
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.files import written_whole
from lungseg.imaging.formats import image_stem
from lungseg.imaging.read import read_file
from lungseg.threads import side_by_side, thread_count

_GZIP_HEADER, _LAST_DEFLATE_BLOCK = b"\x1f\x8b\x08\0\0\0\0\0\x04\xff", b"\x03\0"
_BLOCKS_A_THREAD = 16
_NIFTI_HEADER_BYTES, _NIFTI_SIZE_BYTES = 352, slice(42, 48)


def write_image(image: sitk.Image, path: str | os.PathLike[str]) -> None:
    """Write in the format that the extension names, compressed where that format allows.

    ITK aborts on some names and does not report a full disk. So it writes under a plain name in the temporary folder,
    and the file is read back before it is copied.
    """
    target = Path(path)
    check_name(target)
    stem = image_stem(target)
    with written_whole(target) as scratch, tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "plain" + target.name.removeprefix(stem).lower())
        try:
            sitk.WriteImage(image, plain, useCompression=True)
            read_file(plain)
        except (RuntimeError, InputError) as error:
            cause = f"{Path(folder).parent} is full, or the format cannot hold this image"
            raise InputError(f"Cannot write {target}: {cause}. Free some space, or choose another format.") from error
        for data in set(Path(folder).iterdir()) - {plain}:
            name = stem + data.name.removeprefix("plain")
            plain.write_bytes(plain.read_bytes().replace(os.fsencode(data.name), os.fsencode(name)))
            shutil.copyfile(data, scratch.with_name(name))
        shutil.copyfile(plain, scratch)


def is_packed_nifti(path: Path, like: sitk.Image) -> bool:
    """Tell whether ``write_packed_nifti`` can write a volume of that size under that name."""
    size = like.GetSize()
    return path.name.lower().endswith(".nii.gz") and len(size) == 3 and 1 < min(size) <= max(size) < 2**15


def write_packed_nifti(plane: Callable[[int], np.ndarray], like: sitk.Image, path: Path) -> None:
    """Write bytes on the grid of ``like``, slice by slice. ITK would need them all in memory, and pack on one core."""
    corner = sitk.Image([2, 2, 2], sitk.sitkUInt8)
    corner.CopyInformation(like[:2, :2, :2])
    with tempfile.TemporaryDirectory() as folder:
        write_image(corner, plain := Path(folder, "corner.nii"))
        header = np.fromfile(plain, np.uint8, _NIFTI_HEADER_BYTES)
    header[_NIFTI_SIZE_BYTES].view(np.int16)[:] = like.GetSize()
    with written_whole(path) as scratch, scratch.open("wb") as file:
        file.writelines(gzipped(lambda index: plane(index - 1) if index else header, 1 + like.GetDepth()))


def gzipped(block: Callable[[int], np.ndarray], count: int) -> Iterator[bytes]:
    """Yield one gzip stream of the contiguous arrays ``block(0)``, ``block(1)`` and so on, packed on all cores."""

    def packed(index: int) -> tuple[np.ndarray, bytes]:
        values, packer = block(index), zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
        return values, packer.compress(values.data) + packer.flush(zlib.Z_SYNC_FLUSH)

    yield _GZIP_HEADER
    checksum, length, step = 0, 0, _BLOCKS_A_THREAD * thread_count()
    for start in range(0, count, step):
        for values, deflated in side_by_side(packed, range(start, min(start + step, count))):
            checksum, length = zlib.crc32(values.data, checksum), length + values.nbytes
            yield deflated
    yield _LAST_DEFLATE_BLOCK + struct.pack("<II", checksum, length % 2**32)


def check_name(path: Path) -> None:
    """Refuse a name under which other programs could not read the file."""
    if path.suffix.lower() in (".mhd", ".nhdr") and "%" in path.name:
        raise InputError(
            f"{path.name} has a % in its name, which ITK and Slicer misread. Leave it out, or save a .mha."
        )
