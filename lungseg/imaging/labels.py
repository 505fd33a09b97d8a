"""Masks with their names, and small helpers for label images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask, label_map
from lungseg.imaging.formats import MAX_VOXELS
from lungseg.imaging.grid import Grid
from lungseg.imaging.notes import has_spacing
from lungseg.imaging.visit import MismatchError, VisitHeader, header_of
from lungseg.notices import OPERATOR, Notice

MOST_LABELS = 255
EMPTY = BoxMask(np.zeros((1, 1, 1), bool), (slice(0, 1),) * 3)
_MOST_STRUCTURES, _LARGEST_VALUE = 1000, 2**20  # With more, the image is a scan and no label map.
_MOST_VALUES_IN_PICTURE, _MOST_VALUES_IN_VOLUME = 32, 128  # An 8-bit scan has more, and an atlas fewer.
_NAMES_LISTED = 30
_LEAST_SHARE_ON_SCAN = 0.9  # Resampling alone loses less.


@dataclass(frozen=True, eq=False)
class Structure:
    """One mask of a file. ``value`` is its label or segment number, and ``codes`` are those of its type and side."""

    value: int
    mask: BoxMask
    given_name: str = ""
    codes: frozenset[str] = frozenset()
    source: VisitHeader = field(default_factory=VisitHeader)
    """The patient and the scan that a DICOM file says it was drawn on."""
    is_ours: bool = False
    """Whether lungseg wrote it, so that a lesion is one lesion even if it has several pieces."""
    tracking_uid: str = ""
    file_name: str = ""
    """What its file in a folder calls it. That may name the patient, so results take ``name`` instead."""

    @property
    def stated_name(self) -> str:
        """What the user calls it, which tells what it is."""
        return self.file_name or self.given_name

    @property
    def name(self) -> str:
        return self.given_name or str(self.value)

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.mask.voxels))


@dataclass(frozen=True, eq=False)
class Labels:
    """Named masks on one grid. They may overlap.

    Attributes
    ----------
    warnings
        What was doubtful about the file.
    is_chosen
        Whether the user picked these structures with ``only``, so that all of them count whatever they are called.
    """

    structures: tuple[Structure, ...]
    grid: Grid
    dimension: int = 3
    warnings: tuple[str, ...] = ()
    is_chosen: bool = False

    @classmethod
    def of(cls, image: sitk.Image, names: Mapping[int, str] | None = None, source: object = "The image") -> "Labels":
        """Make a structure of each value other than 0 in a label image, with its name if ``names`` has one."""
        if image.GetDimension() > 3 or image.GetNumberOfComponentsPerPixel() > 1:
            raise InputError(f"{source} is 4D or in colour. Save the mask as one label map.")
        volume = as_volume(image)
        masks = masks_by_value(sitk.GetArrayViewFromImage(volume), source)
        structures = (Structure(value, mask, (names or {}).get(value, "")) for value, mask in masks.items())
        return cls(tuple(structures), Grid.of(volume), image.GetDimension())

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each structure. One that has none goes by its label value, such as "3"."""
        return tuple(each.stated_name or each.name for each in self.structures)

    @property
    def choices(self) -> str:
        """The names as a list for a message."""
        return listed(self.names)

    @property
    def source(self) -> VisitHeader | None:
        """The patient and the scan that the first structure from a DICOM file was drawn on."""
        return next((each.source for each in self.structures if each.source != VisitHeader()), None)

    def mask(self, name: str | int) -> sitk.Image:
        """Return one structure as a 0/1 image on the whole grid.

        Parameters
        ----------
        name
            One of ``names``, in any case, or a label value.
        """
        return self.to_image({1: self._find(name).mask})

    def only(self, names: Iterable[str | int]) -> "Labels":
        """Return these structures alone, as when they are the lungs and nothing else tells so."""
        return replace(self, structures=tuple(dict.fromkeys(map(self._find, names))), is_chosen=True)

    def union(self) -> BoxMask:
        return BoxMask.union([each.mask for each in self.structures] or [EMPTY])

    def to_image(self, masks: Mapping[int, BoxMask]) -> sitk.Image:
        """Paint masks of this grid that do not overlap, each with its value."""
        image = label_map(masks, self.grid)
        return image[:, :, 0] if self.dimension == 2 else image

    def belonging_to(self, header: VisitHeader, *, insist: bool = False) -> "Labels":
        """Return the labels if DICOM does not say that they are of another patient or scan, or if the user insists.

        No message quotes an identifier.
        """
        differing = dict.fromkeys(
            word
            for each in self.structures
            if not each.source.is_renamed(header)
            for word in each.source.differences(header)
        )
        foreign = [each.name for each in self.structures if each.source.is_elsewhere(header)]
        if differing:
            doubt = f"The mask is of another patient: the DICOM headers differ in the {' and '.join(differing)}."
        elif foreign:
            which = "The mask was" if len(foreign) == len(self.structures) else f"The labels {listed(foreign)} were"
            doubt = f"{which} drawn on another scan: the frame of reference differs, so the outlines may be misplaced."
        else:
            return self
        if not insist:
            raise MismatchError(doubt)
        warning = Notice(f"{doubt} It was used nevertheless.", "foreign-mask")
        structures = tuple(replace(each, source=header) for each in self.structures)
        return replace(self, structures=structures, warnings=(*self.warnings, warning))

    def on_image(self, image: sitk.Image) -> "Labels":
        """Return the structures on an image's grid. A picture has no geometry, so it is matched pixel by pixel."""
        grid, own = Grid.of(as_volume(image)), self.belonging_to(header_of(image))
        if is_flat(image) and grid.shape == self.grid.shape and 2 in (self.dimension, image.GetDimension()):
            own = replace(self, grid=grid)
        elif self.dimension == 2 and not (is_flat(image) and has_spacing(self.to_image({}))):
            raise InputError(f"The mask is a picture of {self.grid.shape[:0:-1]} pixels, and the image is not.")
        moved = replace(own.on_grid(grid), dimension=image.GetDimension())
        volumes = [np.array([each.size for each in it.structures]) * it.grid.voxel_mm3 for it in (own, moved)]
        before, after = map(sum, volumes)
        if before and not after:
            raise InputError("The mask lies outside the image. Check that it belongs to this scan.")
        if after < _LEAST_SHARE_ON_SCAN * before:
            note = f"{1 - after / before:.0%} of the mask is not on the image. Check that it belongs to this scan."
            brief = "Part of a supplied outline lies outside this scan, and was not measured."
            moved = replace(moved, warnings=(*moved.warnings, Notice(note, "mask-off-scan", brief=brief)))
        reduced = [e.name for e, a, b in zip(self.structures, *volumes, strict=True) if b < _LEAST_SHARE_ON_SCAN * a]
        if reduced and len(self.structures) > 1:
            note = f"These labels lose volume, as they reach beyond the image or between its slices: {listed(reduced)}."
            moved = replace(moved, warnings=(*moved.warnings, Notice(note, "mask-reading", OPERATOR)))
        return moved

    def on_grid(self, grid: Grid) -> "Labels":
        if grid.matches(self.grid):
            return replace(self, grid=grid)
        moved = (replace(each, mask=BoxMask.of(each.mask.to_image(self.grid), grid)) for each in self.structures)
        return replace(self, structures=tuple(moved), grid=grid)

    def _find(self, name: str | int) -> Structure:
        text = str(name)
        for found in (
            [each for each in self.structures if name in (each.name, each.file_name)],
            [each for each in self.structures if (each.stated_name or each.name).casefold() == text.casefold()],
            [each for each in self.structures if str(each.value) == text],
        ):
            if len(found) == 1:
                return found[0]
        raise InputError(f"The mask has no single label called {text}. Choose among: {self.choices}.")


def listed(names: Sequence[str]) -> str:
    """Return names as a list for a message."""
    more = len(names) - _NAMES_LISTED
    return (", ".join(names[:_NAMES_LISTED]) or "none") + (f" and {more} more" if more > 0 else "")


def masks_by_value(voxels: np.ndarray, source: object) -> dict[int, BoxMask]:
    """Return the mask of each value other than 0. A scaled NIfTI may store 1 as 1.00002, so values are rounded."""
    whole = np.rint(np.nan_to_num(voxels)) if voxels.dtype.kind == "f" else voxels
    if (
        whole.min() >= 0
        and whole.max() <= _LARGEST_VALUE
        and (whole is voxels or not (abs(voxels - whole) > 0.02).any())
    ):
        whole = whole.astype(np.uint32) if whole is not voxels else whole
        boxes = {value: box for value, box in enumerate(ndimage.find_objects(whole), 1) if box}
        if len(boxes) <= _MOST_STRUCTURES:
            return {value: BoxMask(whole[box] == value, box) for value, box in boxes.items()}
    raise InputError(f"{source} is not a label map: its values are not a few whole numbers from 0 upwards.")


def is_label_map(image: sitk.Image) -> bool:
    """Tell a label map from a scan or a picture, which has negative values or many more of them."""
    voxels = sitk.GetArrayViewFromImage(image).ravel()
    values = np.unique(voxels[:: 2 * (voxels.size // 200_000) + 1])
    most = _MOST_VALUES_IN_PICTURE if is_flat(image) else _MOST_VALUES_IN_VOLUME
    return bool(len(values) <= most and abs(values[0]) < 0.02)


def covering(grid: Grid, others: Sequence[Grid]) -> Grid:
    """Return ``grid`` widened by whole voxels until it holds the others."""
    corners = np.rint([grid.to_indices(each.corners_lps) for each in (grid, *others)]).reshape(-1, 3)
    shape = np.ptp(corners, axis=0) + 1
    if not shape.prod() <= MAX_VOXELS:
        raise InputError("The masks lie in different places. Check that they are of one scan.")
    return replace(grid, shape=tuple(shape.astype(int).tolist()), origin_lps=grid.to_lps(corners.min(axis=0)))


def image_like(array: np.ndarray, grid: sitk.Image) -> sitk.Image:
    image = sitk.GetImageFromArray(array, isVector=array.ndim > grid.GetDimension())
    image.CopyInformation(grid)
    return image


def as_volume(image: sitk.Image) -> sitk.Image:
    """Return a radiograph as a volume of one slice, as Slicer holds it."""
    return sitk.JoinSeries([image]) if image.GetDimension() == 2 else image


def is_flat(image: sitk.Image) -> bool:
    """Tell whether an image is 2D, or one voxel thick along some axis."""
    return image.GetDimension() == 2 or 1 in image.GetSize()
