"""Cases in a folder: telling masks from scans by their names, pairing them, and reading them for training."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.anatomy import HEART
from lungseg.imaging.formats import image_stem
from lungseg.imaging.label_files import read_labels
from lungseg.imaging.label_names import meaning_of
from lungseg.imaging.labels import Labels, is_label_map
from lungseg.imaging.lung_labels import match_lungs
from lungseg.imaging.read import read_image
from lungseg.imaging.visit import MismatchError, header_of

LEAST_CASES = 5  # Fewer give no meaningful modes.
# The stems of one case's files differ by these endings.
MASK_ENDING = re.compile(r"([_. -](lungs?|lobes|masks?|seg|segmentations?|labels?|rtstruct))+$", re.IGNORECASE)
TUMOUR_ENDING = re.compile(r"[_. -](tumou?r|gtv)$", re.IGNORECASE)
SCAN_ENDING = re.compile(r"[_. -](ct|image|img|xray|cxr)$", re.IGNORECASE)


@dataclass(frozen=True)
class TrainingCase:
    """A mask, a CT or radiograph, or both. ``labels`` names the mask's lungs, where the user has chosen them."""

    name: str
    mask: sitk.Image | Path | None = None
    image: sitk.Image | Path | None = None
    labels: tuple[str, ...] = ()

    def read(self) -> tuple[sitk.Image | None, sitk.Image | None, tuple[str, ...]]:
        """Return the lungs, the image, and warnings that say which labels were taken.

        The lungs are one mask, or 1 and 2 for the sides, with 3 for a radiograph's heart. An image without a mask that
        turns out to be a label map is taken as the mask.
        """
        source, image = self.mask, read_image(self.image) if isinstance(self.image, Path) else self.image
        if source is None and image is not None and is_label_map(image):
            source, image = self.image, None
        if source is None:
            return None, image, ()
        labels = read_labels(source) if isinstance(source, Path) else Labels.of(source)
        labels = labels.only(self.labels) if self.labels else labels
        try:
            labels = labels if image is None else labels.belonging_to(header_of(image))
        except MismatchError as error:  # Training has no way to insist.
            raise InputError(error.doubt) from None
        if len(labels.structures) < 2:
            return labels.to_image({1: labels.union()}), image, labels.warnings
        if image is not None and 1 not in labels.grid.shape and image.GetDimension() == 3:
            labels = labels.on_image(image)
            match = match_lungs(labels, image)
        else:
            match = match_lungs(labels)
        masks = dict(match.masks)
        if (heart := masks.pop(HEART, None)) and 1 in labels.grid.shape:
            for lung in masks.values():
                lung.remove(heart)
            masks[HEART] = heart
        return labels.to_image(masks), image, (*labels.warnings, *match.warnings)

    def skipped(self, error: InputError) -> str:
        return f"Skipped {self.name}: {str(error).rstrip('.')}."


def find_cases(folder: str | os.PathLike[str], labels: Iterable[str] = ()) -> list[TrainingCase]:
    """Pair NAME_lungs (or _mask, _seg, _label) with NAME_ct, NAME_image or NAME.

    A sub-folder is a DICOM series, or holds one file a structure and perhaps ``ct.nii.gz``.
    """
    from lungseg.imaging.dicom_labels import is_dicom_mask  # pydicom is slow to import.

    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Choose the folder that holds the training masks and images.")
    masks: dict[str, Path] = {}
    scans: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        stem = case_stem(path)
        if stem == path.name and not path.is_dir():
            continue
        is_mask = MASK_ENDING.search(stem) or ".seg." in path.name or is_dicom_mask(path) or holds_structures(path)
        found, name = (masks, MASK_ENDING.sub("", stem)) if is_mask else (scans, SCAN_ENDING.sub("", stem))
        if name in found:
            raise InputError(f"{found[name].name} and {path.name} are the same case. Keep one of them in {folder}.")
        found[name] = path
        if is_mask and path.is_dir():
            scans.update((name, file) for file in path.iterdir() if SCAN_ENDING.fullmatch(f"_{image_stem(file)}"))
    return [TrainingCase(name, masks.get(name), scans.get(name), tuple(labels)) for name in sorted(masks | scans)]


def case_stem(path: Path) -> str:
    """Return the name of an image, a DICOM file or a zip without its extension."""
    return path.stem if path.suffix.lower() in (".dcm", ".zip") else image_stem(path)


def case_name(path: Path) -> str:
    """Return a relative path without the extension and the endings by which the files of one case differ."""
    stem = case_stem(path).removesuffix(".labels")
    for ending in (MASK_ENDING, TUMOUR_ENDING, SCAN_ENDING):
        stem = ending.sub("", stem)
    return (path.parent / stem).as_posix()


def holds_structures(folder: Path) -> bool:
    """Tell whether a folder has one file a structure, which shows in a name such as ``lung_upper_lobe_left.nii.gz``."""
    stems = (image_stem(path) for pattern in ("*.*", "segmentations/*.*") for path in folder.glob(pattern))
    return any(meaning_of(stem).side and not re.search(r"\d", stem) for stem in stems)


def counted(warnings: Iterable[str]) -> list[str]:
    """Give each warning of many cases once, with their number."""
    return [f"In {count} case{'s' * (count > 1)}: {text}" for text, count in Counter(warnings).items()]


def check_enough(count: int, skipped: list[str]) -> None:
    if count < LEAST_CASES:
        raise InputError(" ".join([f"Training needs at least {LEAST_CASES} usable cases, and has {count}.", *skipped]))
