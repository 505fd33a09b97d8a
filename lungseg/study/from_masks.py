"""Taking the lungs, lesions and other structures of a user's mask into a study."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg.ct.from_labels import lungs_from_labels
from lungseg.ct.result import LungResult
from lungseg.errors import InputError
from lungseg.imaging.anatomy import is_small_animal
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.file_names import name_from_file
from lungseg.imaging.formats import image_stem
from lungseg.imaging.label_names import LESION_CODES, meaning
from lungseg.imaging.labels import Labels, Structure, listed
from lungseg.imaging.masks import components, dilate
from lungseg.notices import OPERATOR, Notice
from lungseg.study.state import OwnSegment
from lungseg.study.study import Study

_LEAST_LUNG_ML = 150.0  # A smaller aerated mask may be a ground-glass lesion.
_LARGEST_UNNAMED_LESION_ML = 600.0  # A larger mask without a name is likelier an organ.
_MOST_LESIONS = 200  # More pieces are the noise of a threshold, and would take minutes.
_SAME_SHARE = 0.98  # Two copies of a contour differ by less after rasterising.


def add_masks(study: Study, labels: Labels) -> tuple[str, ...]:
    """Make a mask's lungs the study's, add each separate piece of its lesions, and return warnings.

    Names and codes decide which is which. Where they tell nothing, the mask is either lungs or lesions.
    """
    filled = [each for each in labels.structures if each.size]
    if not filled:
        raise InputError("The mask is empty, so there is nothing to measure.")
    organs = {each: meaning(each).organ for each in filled}
    lesions = [each for each in filled if organs[each] == "lesion"]
    if {"lung", "lobe"} & set(organs.values()):
        lungs: LungResult | None = lungs_from_labels(study.image, Labels(tuple(filled), labels.grid))
        lesions += [each for each in filled if labels.is_chosen and organs[each] is None]
    else:
        lungs = None if lesions else _unnamed_lungs(study.image, labels)
        lesions = [] if lungs else filled if labels.is_chosen else lesions or _unnamed_lesions(labels, filled)
    single = _each_once(lesions)
    pieces = [(*piece, each.tracking_uid) for each in single for piece in _pieces(each, labels)]
    if len(pieces) > _MOST_LESIONS:
        raise InputError(f"The mask has {len(pieces)} separate pieces, and at most {_MOST_LESIONS} are measured.")
    if lungs:
        study.lungs = lungs
    for name, mask, uid in pieces:
        study.add_outline(mask, name, tracking_uid=uid)
    others = [each.name for each in filled if lesions and each not in lesions and organs[each] in (None, "heart")]
    notes = {
        "are not named as lungs or lesions": others,
        "only repeat other lesions of the mask": [each.name for each in lesions if each not in single],
    }
    said = (f"These labels {why}, and were left out: {listed(names)}." for why, names in notes.items() if names)
    return (*labels.warnings, *(Notice(text, "mask-reading", OPERATOR) for text in said))


def own_segments_of(labels: Labels, path: Path) -> list[OwnSegment]:
    """Return each structure of a mask file. One without a name is called after the file, but never after a patient."""
    stem, structures = image_stem(path) or path.name, [each for each in labels.structures if each.size]
    if not structures:
        raise InputError(f"{path} holds no segment on this scan.")
    segments = []
    for each in structures:
        name = each.given_name or name_from_file(stem, each.mask) + (f" {each.value}" if structures[1:] else "")
        segments.append(OwnSegment(name, each.mask.to_image(labels.grid)))
    return segments


def _each_once(lesions: list[Structure]) -> list[Structure]:
    """Return the lesions without any that is the union of others, as ``GTV`` is of ``GTV1`` and ``GTV2``, or a copy."""
    kept: list[Structure] = []
    for each in sorted(lesions, key=lambda each: each.size):
        rest = BoxMask(each.mask.voxels.copy(), each.mask.box)
        for part in kept:
            if np.count_nonzero(np.logical_and(*each.mask.overlap(part.mask))) >= _SAME_SHARE * part.size:
                rest.remove(part.mask)
        if np.count_nonzero(rest.voxels) > (1 - _SAME_SHARE) * each.size or _has_piece_of_its_own(each, rest):
            kept.append(each)
    return [each for each in lesions if each in kept]


def _has_piece_of_its_own(structure: Structure, rest: BoxMask) -> bool:
    """Tell whether a separate piece, however small, lies wholly in the ``rest`` that no other lesion covers."""
    if not rest.voxels.any():
        return False
    numbers, _ = components(dilate(structure.mask.voxels))
    return not set(np.unique(numbers[rest.voxels])) <= set(np.unique(numbers[structure.mask.voxels & ~rest.voxels]))


def _unnamed_lungs(image: sitk.Image, labels: Labels) -> LungResult | None:
    """Return the lungs if the mask is laid out like them, and is too large for a ground-glass lesion."""
    with suppress(InputError):
        lungs = lungs_from_labels(image, labels)
        sides_ml = [lungs.volumes_ml[key] for key in ("right_lung", "left_lung")]
        is_aerated = lungs.volumes_ml["recovered"] < sum(sides_ml) / 2
        if is_aerated and (sum(sides_ml) >= _LEAST_LUNG_ML or (is_small_animal(image.GetSpacing()) and all(sides_ml))):
            return lungs
    return None


def _unnamed_lesions(labels: Labels, filled: list[Structure]) -> list[Structure]:
    largest_ml = max(each.size for each in filled) * labels.grid.voxel_mm3 / 1000
    if largest_ml > _LARGEST_UNNAMED_LESION_ML or any(meaning(each).organ for each in filled):
        raise InputError(
            f"Cannot tell which labels are lungs or lesions. Name them with --label. Choose among: {labels.choices}."
        )
    return filled


def _pieces(structure: Structure, labels: Labels) -> Iterator[tuple[str, sitk.Image]]:
    """Yield each piece with its name, the largest first. A diameter across two nodules would mean nothing."""
    whole = structure.mask.tight()
    if structure.is_ours and structure.codes & LESION_CODES:
        yield structure.given_name, whole.to_image(labels.grid)
        return
    numbers, sizes = components(dilate(whole.voxels))
    for rank, number in enumerate(np.argsort(-sizes, kind="stable")[:-1][: _MOST_LESIONS + 1], 1):
        name = f"{structure.given_name} {rank}" if structure.given_name and len(sizes) > 2 else structure.given_name
        yield name, BoxMask(whole.voxels & (numbers == number), whole.box).tight().to_image(labels.grid)
