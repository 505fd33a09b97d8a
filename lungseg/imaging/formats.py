"""Telling the format of a file from its first bytes, and the refusals that all readers share."""

import bz2
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lungseg.errors import InputError
from lungseg.notices import Notice

MAX_VOXELS = 2**31  # A larger scan would not fit in a laptop's memory.
VOLUME_SUFFIXES = {
    "NIfTI": (".nii", ".nii.gz", ".hdr", ".hdr.gz"),
    "NRRD": (".nrrd", ".nhdr"),
    "MetaImage": (".mha", ".mhd"),
}
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
IMAGE_SUFFIXES = (*(suffix for group in VOLUME_SUFFIXES.values() for suffix in group), *PICTURE_SUFFIXES)
NO_ORIENTATION = Notice("The file's header gives no orientation, so left and right may be swapped.", "no-orientation")
SIGNATURES = {
    # DICOM comes first because its preamble may hold a TIFF header. Old files start at group 2 or 8 with no preamble.
    "DICOM": rb".{128}DICM|[\x02\x08]\x00[\x00-\x18]\x00",
    "NRRD": rb"NRRD000",
    "NIfTI": rb"\x5c\x01\x00\x00|\x00\x00\x01\x5c|.{4}n[+i]2\x00",
    "MetaImage": rb"[\s -~]*\b(ObjectType|NDims) *=",
    "picture": rb"\x89PNG|\xff\xd8\xff|II[*+]\x00|MM\x00[*+]|BM",
    "gzip": rb"\x1f\x8b",
    "zip": rb"PK\x03\x04",
}


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Turn the operating system's refusal to read ``path`` into an ``InputError``."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror or error}.") from error


def format_of(path: Path) -> str | None:
    """Return the format that the content shows, whatever the file is called."""
    with opening(path), path.open("rb") as file:
        start = file.read(1024)
    return next((name for name, pattern in SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None)


def unpacked(path: Path, packing: str | None = None, start: int = 0) -> Iterator[bytes]:
    """Yield a file's bytes from ``start`` on, and verify their checksum at the end.

    ``packing`` is "gz" for gzip and zlib, "bz" for bzip2 and "" for none. None tells gzip from none by the content.
    """
    packing = ("gz" if format_of(path) == "gzip" else "") if packing is None else packing
    with opening(path), path.open("rb") as file:
        file.seek(start)
        if not packing:
            yield from iter(lambda: file.read(1 << 20), b"")
            return
        try:
            while (position := file.tell()) == start or file.read(2) in (b"\x1f\x8b", b"BZ"):  # Streams may be chained.
                file.seek(position)
                decoder = bz2.BZ2Decompressor() if packing == "bz" else zlib.decompressobj(zlib.MAX_WBITS | 32)
                while not decoder.eof:
                    if not (packed := file.read(1 << 16)):
                        raise EOFError
                    yield decoder.decompress(packed)
                file.seek(-len(decoder.unused_data), 1)
        except (EOFError, OSError, zlib.error) as error:
            raise damaged(path, "its compressed data end early or fail their checksum") from error


def image_stem(path: Path) -> str:
    """Return the file name without its image extension, which may have two parts."""
    suffix = next((suffix for suffix in (".seg.nrrd", *IMAGE_SUFFIXES) if path.name.lower().endswith(suffix)), "")
    return path.name[: len(path.name) - len(suffix)]


def check_size(path: Path, size: Sequence[int], components: int = 1) -> None:
    if math.prod(size) * components > MAX_VOXELS:
        raise InputError(
            f"{path} has {' x '.join(map(str, size))} voxels by its header, more than the limit of 2^31. "
            "Crop it to the chest or resample it."
        )


def damaged(path: Path, detail: object = "") -> InputError:
    reason = f" ({detail})" if str(detail) else ""
    return InputError(f"{path} is truncated or damaged{reason}. Copy or export it again.")
