"""How a scan was made, and where that makes its density unreliable."""

import re
from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

from lungseg.ct.density.result import BINS_HU, Histogram, Technique
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import AERATED_HU, clean_hu
from lungseg.imaging.notes import kernel_of, slice_thickness_of

_THICKEST_SLICE_MM = 1.5
_MOST_NOISE_HU = 45.0
# Siemens from 50 up, Canon's lung and bone kernels, and the names and letters of GE and Philips.
_SHARP_KERNEL = re.compile(r"\b([BHIU][a-z]?[5-9]\d|FC[358]\d|Y[A-F]\b|[DEL]\b)|(?i:lung|bone|edge|sharp)")
_NOISE_SLICES, _NOISE_LAG_MM = 12, 1.5
_PILED_SHARE = 0.01
_HIGHEST_CLIPPED_HU, _RIPPLE_HU = 600, 12
_COARSEST_STEP_HU, _LEAST_LEVELS = 4, 20


def technique_of(image: sitk.Image, lung: BoxMask) -> Technique:
    grid, order, _ = Grid.of(image).upright()
    thickness_mm = slice_thickness_of(image) or _slice_spacing_mm(grid)
    some = slice(None, None, max(1, lung.voxels.shape[order[0]] // _NOISE_SLICES))
    hu = clean_hu(sitk.GetArrayViewFromImage(image)[lung.box].transpose(order)[some])
    aerated, lag = (
        lung.voxels.transpose(order)[some] & (hu < AERATED_HU),
        round(_NOISE_LAG_MM / grid.spacing_mm[2]) or 1,
    )
    steps = np.abs(hu[..., lag:] - hu[..., :-lag])[aerated[..., lag:] & aerated[..., :-lag]]
    noise_hu = float(np.median(steps)) / 0.6745 / 2**0.5 if steps.size else None
    return Technique(thickness_mm, kernel_of(image), noise_hu)


def _slice_spacing_mm(grid: Grid) -> float:
    """Pixels are square, so the slices lie along the axis whose spacing is unlike the others'."""
    least, middle, most = np.sort(grid.spacing_mm).tolist()
    return least if np.isclose(middle, most, 1e-3) else most


def technique_warnings(technique: Technique) -> Iterator[str]:
    if technique.slice_thickness_mm > _THICKEST_SLICE_MM:
        yield (
            f"The slices are {technique.slice_thickness_mm:.3g} mm thick, which lowers LAA and raises Perc15. "
            "Their usual limits hold for about 1 mm; compare only with scans of the same thickness."
        )
    if technique.kernel and _SHARP_KERNEL.search(technique.kernel):
        yield f"The kernel {technique.kernel} is a sharp one, which raises LAA and lowers Perc15. Use a soft kernel."
    elif technique.noise_hu and technique.noise_hu > _MOST_NOISE_HU:
        yield (
            f"The lungs are noisy ({technique.noise_hu:.0f} HU), as with a sharp kernel or a low dose. "
            "That raises LAA and lowers Perc15."
        )


def grey_value_warnings(image: sitk.Image, lungs: Histogram) -> Iterator[str]:
    """Yield a warning for grey values that were cut off at either end, or stored in coarse steps."""
    sample = np.floor(clean_hu(sitk.GetArrayViewFromImage(image)[::3, ::5, ::5]))
    levels, total = BINS_HU[lungs.counts > 0], lungs.counts.sum()
    piled, *next_shares = lungs.counts[lungs.counts > 0][:6] / total
    if piled > _PILED_SHARE and (
        levels[0] <= sample.min() or (len(levels) >= _LEAST_LEVELS and piled > sum(next_shares))
    ):
        effect = "LAA, Perc15 and the mean are unreliable" if levels[0] > -1000 else "the mean and mass are too high"
        yield f"The grey values are clipped at {levels[0]} HU, where {piled:.0%} of the lungs lie, so {effect}."
    highest = sample.max()
    if len(levels) >= _LEAST_LEVELS:
        if highest < _HIGHEST_CLIPPED_HU and np.mean(sample > highest - _RIPPLE_HU) > _PILED_SHARE:
            yield f"The grey values are clipped at {highest:+.0f} HU, as in a windowed copy. Measure on the original."
        if (step := np.median(np.diff(levels))) >= _COARSEST_STEP_HU:
            yield f"The grey values are stored in steps of {step:.0f} HU, so shares under a threshold are approximate."
