"""Writing an image whole or not at all."""

import os
import shutil
import tempfile
from pathlib import Path

import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.files import written_whole
from lungseg.imaging.formats import image_stem
from lungseg.imaging.read import read_file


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


def check_name(path: Path) -> None:
    """Refuse a name under which other programs could not read the file."""
    if path.suffix.lower() in (".mhd", ".nhdr") and "%" in path.name:
        raise InputError(
            f"{path.name} has a % in its name, which ITK and Slicer misread. Leave it out, or save a .mha."
        )
