"""How a scan was made, and where that makes its density unreliable."""

import re
from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

from lungseg.ct.density.references import blood_hu, tracheal_air_hu
from lungseg.ct.density.result import BINS_HU, Histogram, Technique
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import AERATED_HU, ENHANCED_BLOOD_HU, NOMINAL_AIR_HU, clean_hu
from lungseg.imaging.notes import derived_kind_of, kernel_of, slice_thickness_of
from lungseg.notices import OPERATOR, Notice

_THICKEST_SLICE_MM = 1.5  # Thicker slices average emphysema with the lung around it.
_MOST_NOISE_HU = 45.0  # More noise pushes much normal lung under -950 HU.
_EXPIRATORY_FROM_HU = -800  # The median of a lung in inspiration is darker.
_MOST_AIR_ERROR_HU = 30.0  # Scatter alone moves the air of a calibrated scanner by less.
# Siemens from 50 up, Canon's lung and bone kernels, and the names and letters of GE and Philips.
_SHARP_KERNEL = re.compile(r"\b([BHIU][a-z]?[5-9]\d|FC[358]\d|Y[A-F]\b|[DEL]\b)|(?i:lung|bone|edge|sharp)")
_NOISE_SLICES, _NOISE_LAG_MM = 12, 1.5  # Voxels this far apart share little of their noise.
_REPEATED_SHARES, _LEAST_COMPARED_VOXELS = (0.2, 0.95), 500
"""In a projection, many voxels equal the next slice's. If nearly all do, the slice is a copy."""
_PILED_SHARE = 0.01  # So many voxels at one extreme value are a sign of clipping.
_HIGHEST_CLIPPED_HU, _RIPPLE_HU = 600, 12  # Bone is brighter, and resampling ripples a clipped level.
_COARSEST_STEP_HU, _LEAST_LEVELS = 4, 20  # Coarser steps come from 8-bit copies. Few levels are a phantom.


def check_plain_ct(image: sitk.Image, lungs: BoxMask) -> None:
    """Refuse a projection or a material map, whose values are not the density of the lungs."""
    if kind := derived_kind_of(image):
        raise InputError(f"Density is not measured, because this series is {kind} and not a plain CT.")
    if _repeats_extremes(image, lungs):
        raise InputError(
            "Density is not measured, because neighbouring slices share many of their values, "
            "as those of an intensity projection (MIP or MinIP) do."
        )


def _repeats_extremes(image: sitk.Image, lungs: BoxMask) -> bool:
    """Tell a projection without a header: where its slabs overlap, one voxel is the extreme of several of them."""
    order = Grid.of(image).upright()[1]
    hu, inside = sitk.GetArrayViewFromImage(image)[lungs.box].transpose(order), lungs.voxels.transpose(order)
    least, most = _REPEATED_SHARES
    votes = []
    for z in range(0, len(hu) - 1, max(1, len(hu) // _NOISE_SLICES)):
        both = (inside[z] & inside[z + 1])[:, 1:]
        if np.count_nonzero(both) >= _LEAST_COMPARED_VOXELS:
            across, along = (np.mean((hu[z, :, 1:] == other)[both]) for other in (hu[z + 1, :, 1:], hu[z, :, :-1]))
            votes.append(max(least, 2 * along) < across < most)
    return len(votes) > 2 and bool(np.mean(votes) > 0.75)


def technique_of(image: sitk.Image, lungs: BoxMask, airways: BoxMask | None, histogram: Histogram) -> Technique:
    kernel, noise_hu, heart_hu = kernel_of(image), _noise_hu(image, lungs), blood_hu(image, lungs)
    return Technique(
        slice_thickness_mm=slice_thickness_of(image) or _slice_spacing_mm(Grid.of(image)),
        kernel=kernel,
        noise_hu=noise_hu,
        tracheal_air_hu=tracheal_air_hu(image, airways),
        blood_hu=heart_hu,
        looks_sharp=_is_sharp(kernel) or (noise_hu or 0) > _MOST_NOISE_HU,
        looks_enhanced=None if heart_hu is None else heart_hu >= ENHANCED_BLOOD_HU,
        looks_expiratory=histogram.median_hu >= _EXPIRATORY_FROM_HU,
    )


def _is_sharp(kernel: str | None) -> bool:
    return bool(_SHARP_KERNEL.search(kernel or ""))


def _noise_hu(image: sitk.Image, lung: BoxMask) -> float | None:
    grid, order, _ = Grid.of(image).upright()
    some = slice(None, None, max(1, lung.voxels.shape[order[0]] // _NOISE_SLICES))
    hu = clean_hu(sitk.GetArrayViewFromImage(image)[lung.box].transpose(order)[some])
    aerated, lag = (
        lung.voxels.transpose(order)[some] & (hu < AERATED_HU),
        round(_NOISE_LAG_MM / grid.spacing_mm[2]) or 1,
    )
    steps = np.abs(hu[..., lag:] - hu[..., :-lag])[aerated[..., lag:] & aerated[..., :-lag]]
    return float(np.median(steps)) / 0.6745 / 2**0.5 if steps.size else None


def _slice_spacing_mm(grid: Grid) -> float:
    """Pixels are square, so the slices lie along the axis whose spacing is unlike the others'."""
    least, middle, most = np.sort(grid.spacing_mm).tolist()
    return least if np.isclose(middle, most, 1e-3) else most


def technique_warnings(technique: Technique) -> Iterator[Notice]:
    if technique.slice_thickness_mm > _THICKEST_SLICE_MM:
        yield Notice(
            f"The slices are {technique.slice_thickness_mm:.3g} mm thick, which lowers LAA and raises Perc15. "
            "Their usual limits hold for about 1 mm. The filtered figures depend less on the thickness.",
            "density-thick-slices",
        )
    if technique.looks_sharp:
        cause = (
            f"The kernel {technique.kernel} is a sharp one"
            if _is_sharp(technique.kernel)
            else f"The lungs are noisy ({technique.noise_hu:.0f} HU), as with a sharp kernel or a low dose"
        )
        yield Notice(f"{cause}. That raises LAA and lowers Perc15. The filtered figures depend less on it.", "noise")
    if technique.looks_enhanced:
        yield Notice(
            f"The blood measures {technique.blood_hu:.0f} HU, as after a contrast agent, "
            "which lowers LAA and raises Perc15 and the lungs' mass.",
            "contrast",
        )
    if technique.looks_expiratory:
        yield Notice(
            "The lungs are as dense as in expiration, shallow breathing or diffuse disease, "
            "so LAA-950 and Perc15 may understate emphysema.",
            "expiration",
        )
    if technique.tracheal_air_hu and abs(technique.tracheal_air_hu - NOMINAL_AIR_HU) > _MOST_AIR_ERROR_HU:
        yield Notice(
            f"The air in the trachea measures {technique.tracheal_air_hu:.0f} HU instead of -1000, "
            "which shifts LAA and Perc15. The corrected figures allow for that.",
            "air-offset",
        )


def grey_value_warnings(image: sitk.Image, lungs: Histogram) -> Iterator[Notice]:
    """Yield a warning for grey values that were cut off at either end, or stored in coarse steps."""
    sample = np.floor(clean_hu(sitk.GetArrayViewFromImage(image)[::3, ::5, ::5]))
    levels, total = BINS_HU[lungs.counts > 0], lungs.counts.sum()
    piled, *next_shares = lungs.counts[lungs.counts > 0][:6] / total
    if piled > _PILED_SHARE and (
        levels[0] <= sample.min() or (len(levels) >= _LEAST_LEVELS and piled > sum(next_shares))
    ):
        clipped = f"The grey values are clipped at {levels[0]} HU, where {piled:.0%} of the lungs lie"
        if levels[0] > NOMINAL_AIR_HU:
            yield Notice(f"{clipped}, so LAA, Perc15 and the mean are unreliable.", "grey-values")
        else:
            yield Notice(f"{clipped}, so the mean and mass are too high.", "clipped-air", OPERATOR)
    highest = sample.max()
    if len(levels) >= _LEAST_LEVELS:
        if highest < _HIGHEST_CLIPPED_HU and np.mean(sample > highest - _RIPPLE_HU) > _PILED_SHARE:
            text = f"The grey values are clipped at {highest:+.0f} HU, as in a windowed copy. Measure on the original."
            yield Notice(text, "grey-values")
        if (step := np.median(np.diff(levels))) >= _COARSEST_STEP_HU:
            text = f"The grey values are stored in steps of {step:.0f} HU, so shares under a threshold are approximate."
            yield Notice(text, "grey-values")
