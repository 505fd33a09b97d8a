"""Reading PNG, JPEG, TIFF and BMP files."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageOps

from lungseg.errors import InputError
from lungseg.imaging.formats import damaged


def read_picture_file(path: Path, *, palette_indices: bool = False) -> sitk.Image:
    """Return a grey 2D image, upright as viewers show it. Its spacing is unknown, whatever its dots per inch."""
    try:
        with Image.open(path) as stored:
            stored.verify()
        if stored.format == "JPEG" and b"\xff\xd9" not in path.read_bytes().rpartition(b"\xff\xda")[2]:
            raise damaged(path, "its last scan has no end")
        with Image.open(path) as stored:
            pages = getattr(stored, "n_frames", 1) if stored.format == "TIFF" else 1
            picture = ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} has too many pixels for a radiograph. Scale it down.") from error
    except (OSError, SyntaxError, ValueError, IndexError) as error:
        raise damaged(path) from error
    if pages > 1:
        raise InputError(
            f"{path} is a stack of {pages} pictures with no patient geometry. "
            "Save a CT as DICOM, NIfTI or NRRD, and a radiograph as one picture."
        )
    keep = picture.mode.startswith(("I", "F")) or (palette_indices and picture.mode == "P")
    pixels = np.asarray(picture if keep else picture.convert("L"))
    return sitk.GetImageFromArray(pixels.astype(pixels.dtype.newbyteorder("=")))
