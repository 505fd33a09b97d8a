"""Training cases: pairing the masks and images of a folder, and reading them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.formats import image_stem
from lungseg.imaging.labels import read_labels
from lungseg.imaging.read import read_image

LEAST_CASES = 5
# The stems of one case's files differ by these endings.
MASK_ENDING = re.compile(r"([_. -](lungs?|lobes|masks?|seg|segmentations?|labels?|rtstruct))+$", re.IGNORECASE)
TUMOUR_ENDING = re.compile(r"[_. -](tumou?r|gtv)$", re.IGNORECASE)
SCAN_ENDING = re.compile(r"[_. -](ct|image|img|xray|cxr)$", re.IGNORECASE)
_MOST_LABELS = 16


@dataclass(frozen=True)
class TrainingCase:
    """A mask, a CT or radiograph, or both."""

    name: str
    mask: sitk.Image | Path | None = None
    image: sitk.Image | Path | None = None

    def read(self) -> tuple[sitk.Image | None, sitk.Image | None]:
        """The mask and the image. An image without a mask that turns out to be a label map is taken as the mask."""
        mask = read_labels(self.mask) if isinstance(self.mask, Path) else self.mask
        image = read_image(self.image) if isinstance(self.image, Path) else self.image
        return (image, None) if mask is None and image is not None and _is_label_map(image) else (mask, image)

    def skipped(self, error: InputError) -> str:
        return f"Skipped {self.name}: {str(error).rstrip('.')}."


def find_cases(folder: str | os.PathLike[str]) -> list[TrainingCase]:
    """Pair NAME_lungs (or _mask, _seg, _label) with NAME_ct, NAME_image or NAME. A sub-folder is a DICOM series."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Choose the folder that holds the training masks and images.")
    masks: dict[str, Path] = {}
    scans: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        stem = image_stem(path)
        if path.name.startswith(".") or (stem == path.name and not path.is_dir()):
            continue
        found, ending = (
            (masks, MASK_ENDING) if MASK_ENDING.search(stem) or ".seg." in path.name else (scans, SCAN_ENDING)
        )
        name = ending.sub("", stem)
        if name in found:
            raise InputError(f"{found[name].name} and {path.name} are the same case. Keep one of them in {folder}.")
        found[name] = path
    return [TrainingCase(name, masks.get(name), scans.get(name)) for name in sorted(masks | scans)]


def check_enough(count: int, skipped: list[str]) -> None:
    if count < LEAST_CASES:
        raise InputError(" ".join([f"Training needs at least {LEAST_CASES} usable cases, and has {count}.", *skipped]))


def _is_label_map(image: sitk.Image) -> bool:
    sample = sitk.GetArrayViewFromImage(image).ravel()[::97]
    return bool(sample.min() >= 0 and len(np.unique(sample)) <= _MOST_LABELS)
