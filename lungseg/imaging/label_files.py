"""``read_labels``: masks with their names, from label maps, segmentations, structure sets and folders."""

import os
import re
from collections import Counter
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.file_names import name_from_file, names_no_patient
from lungseg.imaging.formats import IMAGE_SUFFIXES, format_of, image_stem, unpacked
from lungseg.imaging.grid import Grid
from lungseg.imaging.labels import EMPTY, Labels, Structure, as_volume, covering, is_label_map, masks_by_value
from lungseg.imaging.nifti_file import nifti_pair
from lungseg.imaging.notes import warnings_of
from lungseg.imaging.read import read_file
from lungseg.imaging.visit import header_of
from lungseg.notices import OPERATOR, Notice

# TotalSegmentator lists its names like this in an extension of the NIfTI header.
_NIFTI_NAME = re.compile(rb'<Label Key="(\d+)"[^>]*>\s*(?:<!\[CDATA\[)?([^<\]]+)')
_LEAST_BLACK_AND_WHITE_SHARE = 0.95  # A mask is grey only along its border.


def read_labels(path: str | os.PathLike[str], image: sitk.Image | None = None, *, insist: bool = False) -> Labels:
    """Read masks with their names.

    Parameters
    ----------
    path
        A label map, a ``.seg.nrrd``, a DICOM SEG, an RT Structure Set, or a folder with one file a structure.
    image
        The scan on whose grid the masks are wanted. With None they stay on the file's own grid.
    insist
        Use a DICOM SEG or an RT Structure Set even if its header names another patient or frame of reference than
        that of ``image``.

    Returns
    -------
    Labels
        Its ``names`` lists the structures, and ``mask(name)`` gives one as a 0/1 image.
    """
    if image is None:
        return stored_labels(Path(path), None)
    labels = stored_labels(Path(path), Grid.of(as_volume(image)), image)
    return labels.belonging_to(header_of(image), insist=insist).on_image(image)


def stored_labels(path: Path, lattice: Grid | None, image: sitk.Image | None = None) -> Labels:
    """Read masks whole, on a grid of their own. DICOM objects take the voxels of ``lattice`` if it is given.

    ``image`` is the scan that has that grid, if there is one.
    """
    labels = (_folder_labels if path.is_dir() else _file_labels)(path, lattice, image)
    totals = Counter(labels.names)
    unique = (
        replace(each, given_name=f"{each.name} ({number})", file_name=each.file_name and f"{name} ({number})")
        if totals[name] > 1
        else each
        for number, (each, name) in enumerate(zip(labels.structures, labels.names, strict=True), 1)
    )
    return replace(labels, structures=tuple(unique))


def mask_files(folder: Path) -> list[Path]:
    """Return the image files, DICOM SEGs and RT Structure Sets in a folder and its sub-folders."""
    from lungseg.imaging.dicom_labels import is_dicom_mask  # pydicom is slow to import.
    from lungseg.imaging.dicom_series import files_under

    return [path for path in files_under(folder) if path.name.lower().endswith(IMAGE_SUFFIXES) or is_dicom_mask(path)]


def _file_labels(path: Path, lattice: Grid | None, image: sitk.Image | None, *, may_be_scan: bool = False) -> Labels:
    content = format_of(nifti_pair(path)[0])
    if content == "DICOM":
        from lungseg.imaging.dicom_labels import dicom_labels

        return dicom_labels(path, lattice, image)
    stored = read_file(path, palette_indices=True)
    if stored.HasMetaDataKey("Segment0_ID") or stored.HasMetaDataKey("Segment0_LabelValue"):
        return _segments(stored, path)
    if content == "picture" and not is_label_map(stored):
        return _thresholded(stored, path, may_be_scan)
    if may_be_scan and not is_label_map(stored):
        return Labels((), Grid.of(as_volume(stored)), 0)
    header = next(unpacked(nifti_pair(path)[0])) if content in ("NIfTI", "gzip") else b""
    names = {int(value): name.decode(errors="replace").strip() for value, name in _NIFTI_NAME.findall(header)}
    return replace(Labels.of(stored, names, path), warnings=warnings_of(stored))


def _thresholded(picture: sitk.Image, path: Path, may_be_scan: bool) -> Labels:
    """Read a black and white picture that JPEG or resizing has blurred."""
    grey = sitk.GetArrayViewFromImage(picture)
    middle = float(grey.max()) / 2
    if middle > 16 and (abs(grey - middle) > middle / 2).mean() > _LEAST_BLACK_AND_WHITE_SHARE:
        note = "The mask has grey values, as JPEG and resizing leave them, and was cut at half its brightness."
        return replace(Labels.of(picture > middle), warnings=(Notice(note, "mask-reading", OPERATOR),))
    if may_be_scan:
        return Labels((), Grid.of(as_volume(picture)), 0)
    raise InputError(f"{path} is not a label map: it has too many grey values. JPEG is lossy, so save masks as PNG.")


def _segments(stored: sitk.Image, path: Path) -> Labels:
    """Read a Slicer segmentation. Older ones state neither layer nor value, and give each segment its own layer."""
    fields = {key: stored.GetMetaData(key) for key in stored.GetMetaDataKeys()}
    voxels = sitk.GetArrayViewFromImage(stored)
    if stored.GetDimension() == 4:
        layers, stored = list(voxels), stored[..., 0]
    else:
        layers = list(np.moveaxis(voxels.reshape(*as_volume(stored).GetSize()[::-1], -1), -1, 0))
    masks, structures = dict(enumerate(masks_by_value(layer, path) for layer in layers)), []
    for index in sorted({int(found[1]) for key in fields if (found := re.match(r"Segment(\d+)_", key))}):
        prefix = f"Segment{index}_"
        layer = masks.get(int(fields.get(prefix + "Layer", index)), {})
        value = int(fields.get(prefix + "LabelValue", max(layer, default=0)))
        # A terminology entry lists its context, category, type and modifier, and then the region.
        entry = fields.get(prefix + "Tags", "").partition("TerminologyEntry:")[2].split("~")[2:4]
        codes = frozenset(code.split("^")[1] for code in entry if "^" in code)
        number = value if len(layers) == 1 else index + 1
        is_ours = bool(re.fullmatch(r"(nodule|mass)(_\d+)?", fields.get(prefix + "ID", "")))
        name = fields.get(prefix + "Name", "")
        structures.append(Structure(number, layer.get(value, EMPTY), name, codes, is_ours=is_ours))
    return Labels(tuple(structures), Grid.of(as_volume(stored)), stored.GetDimension(), warnings_of(stored))


def _folder_labels(folder: Path, lattice: Grid | None, image: sitk.Image | None) -> Labels:
    """Name each mask after its file, and pass over the scans beside them."""
    read = {path: _file_labels(path, lattice, image, may_be_scan=True) for path in mask_files(folder)}
    files = {path: labels for path, labels in read.items() if labels.dimension}
    if not files:
        raise InputError(f"{folder} holds no mask. Choose a label map, a segmentation or a folder of masks.")
    first, *others = files.values()
    grid = covering(first.grid, [each.grid for each in others])
    # A case's name before each structure's, as in "case7_lung_left", is left out.
    starts = (set(accumulate(re.findall(r"[^_ -]*[_ -]", path.name))) for path in files)
    shared = max(set.intersection(*starts), key=len, default="")
    prefix = "" if re.search("lung|lobe|left|right", shared, re.IGNORECASE) else shared
    structures: list[Structure] = []
    for path, labels in files.items():
        stem = image_stem(path).removeprefix(prefix)
        for each in labels.on_grid(grid).structures or [Structure(0, EMPTY)]:
            if not each.given_name:
                number = f" {each.value}" if len(labels.structures) > 1 else ""
                name = name_from_file(stem if names_no_patient(stem) else image_stem(path), each.mask)
                each = replace(each, given_name=name + number, file_name=stem + number)
            structures.append(replace(each, value=len(structures) + 1))
    warnings = dict.fromkeys(text for labels in files.values() for text in labels.warnings)
    return Labels(tuple(structures), grid, first.dimension, tuple(warnings))
