"""Telling which structures of a mask are the lungs, and on which side of the patient each part lies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lungseg.errors import InputError
from lungseg.imaging.anatomy import HEART, LEFT, RIGHT, SIDE_NAMES, SIDES
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.label_names import meaning
from lungseg.imaging.labels import Labels, Structure
from lungseg.imaging.masks import components
from lungseg.imaging.sides import split_sides
from lungseg.imaging.working_grid import to_working_grid
from lungseg.notices import OPERATOR, Notice

HOW_TO_CHOOSE = "Name them with the command's label option, or with Labels.only in Python"
# TotalSegmentator 2 and 1 number the lobes so, the left ones first. A numbering counts only if the places agree.
WHOLE_BODY_LOBES = (range(10, 15), range(13, 18))
_MOST_LOBES = 6  # Some programs count the lingula.
_SAMPLED_VOXELS = 40_000  # So many tell where a structure lies, whatever its size.
_WIDTH_IN_CUBES = 120  # These are about 2.5 mm in an adult, as ``split_sides`` expects.
_HOLDS_AIR_HU = -400
"""It lies above ``AERATED_HU``, so that ground glass counts as lung."""
_SURELY_AIR_HU = -700
"""A scan with nothing darker is not in HU or shows no lung, so its values are not used."""

Parts = Sequence[Structure]


@dataclass(frozen=True)
class LungMatch:
    """``masks`` holds the right lung, the left lung and the heart by their labels, as far as they were found."""

    masks: dict[int, BoxMask]
    parts: Parts
    warnings: tuple[str, ...]


def match_lungs(labels: Labels, image: sitk.Image | None = None) -> LungMatch:
    """Find the lungs by name or code, or else by position. ``image`` lies on the grid of ``labels``."""
    filled = [each for each in labels.structures if each.size]
    if not filled:
        raise InputError("The mask is empty. Choose one that holds the lungs.")
    layout = _Layout(labels.grid, filled, image)
    parts = filled if labels.is_chosen else _named_lungs(filled, labels) or layout.unnamed_lungs()
    if not parts or not (labels.is_chosen or meaning(parts[0]).organ or layout.is_bulky(parts)):
        raise InputError(
            f"Cannot tell which labels of the mask are the lungs. {HOW_TO_CHOOSE}. Choose among: {labels.choices}."
        )
    if not layout.holds_air(parts):
        raise InputError("The mask covers no aerated lung. Give a mask of this scan's lungs.")
    masks, taken = layout.sides(parts)
    others = [each for each in filled if each not in parts]
    hearts = [each for each in others if meaning(each).organ == "heart"] or layout.unnamed_heart(parts, others)
    if len(hearts) == 1:
        masks[HEART] = hearts[0].mask
    return LungMatch(masks, parts, tuple(_warnings(taken, [each for each in others if each not in hearts])))


def _named_lungs(filled: Parts, labels: Labels) -> Parts:
    """Prefer each lung to its lobes, and those to a mask of both. Two outlines of one lung are ambiguous."""
    parts: list[Structure] = []
    for sides in (SIDES, (None,)):
        for side in sides if len({meaning(each).side for each in parts}) < 2 else ():
            lungs, lobes = ([each for each in filled if meaning(each) == (organ, side)] for organ in ("lung", "lobe"))
            parts += lungs or lobes
    for first, second in combinations(parts, 2):
        shared = np.count_nonzero(np.logical_and(*first.mask.overlap(second.mask)))
        if meaning(first) == meaning(second) and shared > min(first.size, second.size) / 2:
            raise InputError(
                f"The labels {first.name} and {second.name} outline the same lung. Which ones count? "
                f"{HOW_TO_CHOOSE}. Choose among: {labels.choices}."
            )
    return parts


def _warnings(taken: dict[int | None, Parts], left_out: Parts) -> Iterator[str]:
    pairs = [(side, each) for side, parts in taken.items() for each in parts]
    if swapped := [each.name for side, each in pairs if side and meaning(each).side not in (side, None)]:
        text = f"By their place, the labels {', '.join(swapped)} are named for the wrong side."
        brief = "The supplied lungs were named for the opposite sides. The sides in this report follow the scan."
        yield Notice(f"{text} Their place was followed.", "swapped-labels", brief=brief)
    is_named = all(meaning(each).organ == "lung" for _, each in pairs)
    is_plain = not left_out and all(side is None or side == each.value for side, each in pairs) and len(pairs) <= 2
    if not (is_named or is_plain):
        said = [
            f"{', '.join(each.name for each in parts)} as {f'the {SIDE_NAMES[side]} lung' if side else 'both lungs'}"
            for side, parts in taken.items()
        ]
        rest = f" The other {len(left_out)} were left out." if len(left_out) > 1 else ""
        rest = f" The label {left_out[0].name} was left out." if len(left_out) == 1 else rest
        yield Notice(f"Of the mask's labels, lungseg took {' and '.join(said)}.{rest}", "mask-reading", OPERATOR)


class _Layout:
    """Where the structures lie, judged on a sample of their voxels: ``across`` to the left and ``along`` the body."""

    def __init__(self, grid: Grid, structures: Parts, image: sitk.Image | None) -> None:
        self.grid, self.structures, self.sizes = grid, structures, {each: each.size for each in structures}
        voxels = None if image is None or 1 in grid.shape else sitk.GetArrayViewFromImage(image)
        self.hu = voxels if voxels is not None and (voxels[::3, ::5, ::5] < _SURELY_AIR_HU).any() else None
        self.indices, self.across, self.along = {}, {}, {}
        for each in structures:
            step = max(1, int((self.sizes[each] / _SAMPLED_VOXELS) ** (1 / 3)))
            found = np.argwhere(each.mask.voxels[::step, ::step, ::step]) * step
            found = found if len(found) else np.argwhere(each.mask.voxels)
            self.indices[each] = found + [side.start for side in each.mask.box]
            x, y, z = grid.to_lps(self.indices[each]).T
            self.across[each], self.along[each] = x, y if np.ptp(grid.corners_lps[:, 2]) == 0 else z

    def unnamed_lungs(self) -> Parts:
        """Return the first set of structures that lies as lungs do. Those named as something else are left out."""
        free = [each for each in self.structures if meaning(each).organ is None]
        if len(self.structures) == 1:
            return free
        if 1 in self.grid.shape:  # A radiograph shows no lobes, and a third label is the heart between the lungs.
            ordered = sorted(free, key=lambda each: self.across[each].mean())
            return outer if len(free) in (2, 3) and self._pair(outer := [ordered[0], ordered[-1]]) else []
        for numbers in WHOLE_BODY_LOBES:
            lobes = [each for each in free if each.value in numbers]
            pair = self._pair(lobes) if len(lobes) > 3 else None
            if pair and all((each.value < numbers[2]) == (each in pair[LEFT]) for each in lobes):
                return lobes
        by_size = sorted(free, key=self.sizes.__getitem__, reverse=True)
        aerated = [each for each in by_size if self._air_share([each]) > 0.5]
        large = [each for each in aerated if self.sizes[each] > 0.05 * self.sizes[aerated[0]]]
        # Two lungs or five lobes count as a whole, because one of them may be airless.
        if len(free) in (2, 5) and self._pair(free) and (self.hu is None or 2 * len(aerated) >= len(free)):
            return free
        if self.hu is not None:
            return large if len(large) == 1 or self._pair(large) else []
        for pair_of in combinations(by_size[:3], 2):
            others = [each for each in free if each not in pair_of]
            if self._pair(pair_of) and all(self._is_small_or_central(each, pair_of) for each in others):
                return pair_of
        return free if len(free) <= _MOST_LOBES and self._pair(free) else []

    def unnamed_heart(self, lungs: Parts, others: Parts) -> Parts:
        """On a radiograph, the label between the two lungs is the heart."""
        return others if 1 in self.grid.shape and len(lungs) == 2 and not any(e.given_name for e in others) else []

    def is_bulky(self, parts: Parts) -> bool:
        """Tell lungs, which fill a good part of the box around them, from scattered nodules."""
        box = np.ptp(self._points(self.indices, parts), axis=0) + 1
        return bool(sum(self.sizes[each] for each in parts) > 0.08 * box.prod())

    def holds_air(self, parts: Parts) -> bool:
        return self.hu is None or self._air_share(parts) > 0.1

    def sides(self, parts: Parts) -> tuple[dict[int, BoxMask], dict[int | None, Parts]]:
        """Return each lung's mask, and the structures by their side, which is None for those that span both."""
        named = {side: [each for each in parts if meaning(each).side == side] for side in SIDES}
        is_named = sum(map(len, named.values())) == len(parts)
        union = BoxMask.union([each.mask for each in parts])
        if is_named and all(named.values()):
            right, left = sorted(named.values(), key=lambda group: self._points(self.across, group).mean())
            pair: dict[int, Parts] | None = {RIGHT: right, LEFT: left}
        else:
            pair = self._pair(parts)
        if pair:
            masks = {side: BoxMask.union([each.mask for each in group]) for side, group in pair.items()}
            masks[LEFT].remove(masks[RIGHT])
            return masks, dict(zip(SIDES, pair.values(), strict=True))
        if (midline := self._gap_between_lungs(parts)) is not None:
            return _split(union, self.grid, midline), {None: parts}
        side = self._side_in_body(parts) or next((side for side in SIDES if is_named and named[side]), None)
        if side is None:
            raise InputError("The mask does not show two lungs, and neither its name nor a CT tells the side of one.")
        return {side: union}, {side: parts}

    def _points(self, values: dict[Structure, np.ndarray], parts: Parts) -> np.ndarray:
        """Pool the samples of several structures in proportion to their sizes."""
        share = _SAMPLED_VOXELS / sum(self.sizes[each] for each in parts)
        picks = [np.linspace(0, len(values[each]) - 1, int(share * self.sizes[each]) + 1).astype(int) for each in parts]
        return np.concatenate([values[each][pick] for each, pick in zip(parts, picks, strict=True)])

    def _pair(self, parts: Parts) -> dict[int, Parts] | None:
        """Group the structures by side, if they form two bodies of like size that lie level and next to each other."""
        if len(parts) < 2:
            return None
        ordered = sorted(parts, key=lambda each: self.across[each].mean())
        cut = 1 + int(np.diff([self.across[each].mean() for each in ordered]).argmax())
        groups = ordered[:cut], ordered[cut:]
        right, left = (np.quantile(self._points(self.across, group), (0.01, 0.1, 0.9, 0.99)) for group in groups)
        ends = np.array([np.quantile(self._points(self.along, group), (0.01, 0.99)) for group in groups])
        sizes = [sum(self.sizes[each] for each in group) for group in groups]
        is_apart = right[2] < left[1] and left[3] - right[0] < 1.7 * (np.ptp(right) + np.ptp(left))
        # More parts could be lungs and a liver, so they must lie more nearly level.
        is_level = np.abs(ends[0] - ends[1]).max() <= (0.6 if len(parts) == 2 else 0.3) * np.ptp(ends)
        return (
            dict(zip(SIDES, groups, strict=True)) if is_apart and is_level and min(sizes) > 0.1 * max(sizes) else None
        )

    def _is_between(self, structure: Structure, lungs: Parts) -> bool:
        right, left = np.quantile(self._points(self.across, lungs), (0.02, 0.98))
        middle = self.across[structure].mean()
        low, high = np.quantile(self.across[structure], (0.02, 0.98))
        return bool(abs(middle - (right + left) / 2) < 0.17 * (left - right) and high - low < 0.85 * (left - right))

    def _is_small_or_central(self, structure: Structure, lungs: Parts) -> bool:
        return self.sizes[structure] < 0.1 * min(map(self.sizes.__getitem__, lungs)) or self._is_between(
            structure, lungs
        )

    def _air_share(self, parts: Parts) -> float:
        return 0.0 if self.hu is None else float((self.hu[*self._points(self.indices, parts).T] < _HOLDS_AIR_HU).mean())

    def _gap_between_lungs(self, parts: Parts) -> float | None:
        """Return the LPS x of the sagittal plane where a mask of both lungs is thinnest, or None if it has no waist."""
        across = self._points(self.across, parts)
        columns = len(np.unique(np.round(across, 1)))
        counts, edges = np.histogram(across, max(3, min(24, columns // 2)))
        lesser_peak = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        depth = ndimage.uniform_filter1d((lesser_peak - counts) * 1.0, 3) + lesser_peak - counts
        waist = int(depth.argmax())
        has_waist = counts[waist] < 0.5 * lesser_peak[waist] and lesser_peak[waist] > 0.1 * counts.max()
        return float(edges[waist : waist + 2].mean()) if has_waist else None

    def _side_in_body(self, parts: Parts) -> int | None:
        """Tell the side of a single lung from the middle of the tissue in the scan, unless it lies too near it."""
        if self.hu is None:
            return None
        across, along = self._points(self.across, parts), self._points(self.along, parts)
        x, _, z = self.grid.to_lps(np.argwhere(self.hu[::2, ::4, ::4] > _HOLDS_AIR_HU) * (2, 4, 4)).T
        level = x[(z >= along.min()) & (z <= along.max())]
        offset = across.mean() - level.mean() if len(level) else 0
        return None if abs(offset) < 0.1 * np.ptp(across) else LEFT if offset > 0 else RIGHT


def _split(lungs: BoxMask, grid: Grid, midline_x: float) -> dict[int, BoxMask]:
    """Part a mask of both lungs. Separate pieces stay whole, and the others are cut where they are thinnest."""
    own = grid.cropped(lungs.box)
    if 1 in grid.shape:
        is_left = own.to_lps(np.moveaxis(np.indices(own.shape), 0, -1))[..., 0] > midline_x
    else:
        share, coarse = to_working_grid(
            lungs.to_image(grid), np.ptp(own.corners_lps[:, 0]) / _WIDTH_IN_CUBES, outside=0
        )
        sides = split_sides(share > 0.5, coarse.to_indices([midline_x, 0, 0])[2])
        nearest = ndimage.distance_transform_edt(sides == 0, return_distances=False, return_indices=True)
        is_left = own.read(sitk.ZeroFluxNeumannPad(coarse.to_image(sides[*nearest]), [2] * 3, [2] * 3)) == LEFT
    pieces, sizes = components(lungs.voxels)
    left_share = np.bincount(pieces[is_left & lungs.voxels], minlength=len(sizes)) / np.maximum(sizes, 1)
    is_left = ((is_left & (left_share > 0.03)[pieces]) | (left_share > 0.97)[pieces]) & lungs.voxels
    return {RIGHT: BoxMask(lungs.voxels & ~is_left, lungs.box), LEFT: BoxMask(is_left, lungs.box)}
