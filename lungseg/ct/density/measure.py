"""Measuring the density of lungs and lobes on the scan's own voxels."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
import SimpleITK as sitk

from lungseg.ct.density.result import BINS_HU, BOTH_LUNGS, DensityResult, Histogram
from lungseg.ct.density.technique import grey_value_warnings, technique_of, technique_warnings
from lungseg.ct.density.thresholds import DensityThresholds
from lungseg.ct.from_labels import LungsChoice, plain_lungs
from lungseg.ct.lobes.anatomy import LOBES
from lungseg.ct.lobes.result import LobeResult
from lungseg.ct.parenchyma import not_parenchyma
from lungseg.ct.result import LUNG_KEYS
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import check_ct, clean_hu
from lungseg.threads import side_by_side

_SLAB_VOXELS = 2**20
_MUCH_LEFT_OUT = 0.01


def measure_density(
    image: sitk.Image,
    regions: LobeResult | LungsChoice,
    thresholds: DensityThresholds | None = None,
    *,
    without: Iterable[sitk.Image] = (),
    keep_masses: bool = False,
) -> DensityResult:
    """Measure volume, mass, mean, LAA, Perc15, high attenuation and aeration, without airways or masses.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units.
    regions
        A result of ``segment_lobes``, ``segment_lungs`` or ``read_labels``, or a label map.
    thresholds
        The limits of the classes in HU. None gives the usual ones.
    without
        Masks of further lesions to leave out, on any grid.
    keep_masses
        Whether to count what looks like tumour, since dense pneumonia can look so too.

    Returns
    -------
    DensityResult
        The figures for "both_lungs", each lung and any lobes, with the scan's technique and warnings.
    """
    image, grid = check_ct(image)[0], Grid.of(image)
    masks, left_out = _parts(image, regions, keep_masses)
    left_out += [BoxMask.of(mask, grid) for mask in without]
    voxels = sitk.GetArrayViewFromImage(image)
    parts = dict(zip(masks, side_by_side(lambda mask: _histogram(voxels, mask, left_out), masks.values()), strict=True))
    if not any(each.counts.any() for each in parts.values()):
        raise InputError("The lungs hold nothing but airways and lesions, so they have no density to measure.")
    histograms = {BOTH_LUNGS: reduce(operator.add, parts.values())}
    for side, key in LUNG_KEYS.items():
        keys = [key, *(lobe.key for lobe in LOBES.values() if lobe.side == side)]
        if own := [parts[each] for each in keys if each in parts]:
            histograms[key] = reduce(operator.add, own)
    histograms = {key: each for key, each in (histograms | parts).items() if each.counts.any()}
    both, voxel_ml = histograms[BOTH_LUNGS], grid.voxel_mm3 / 1000
    technique = technique_of(image, masks[max(parts, key=lambda key: parts[key].counts.sum())])
    warnings = [*technique_warnings(technique), *grey_value_warnings(image, both)]
    if not keep_masses and both.left_out > _MUCH_LEFT_OUT * both.counts.sum():
        warnings.append(
            f"Density leaves out {both.left_out * voxel_ml:.0f} ml that are outlined or look like tumour. "
            "If that is pneumonia, choose to keep the masses."
        )
    return DensityResult(
        histograms, voxel_ml, technique, thresholds or DensityThresholds(), tuple(warnings), keep_masses
    )


def aeration_classes(
    image: sitk.Image,
    regions: LobeResult | LungsChoice,
    thresholds: DensityThresholds,
    without: Iterable[sitk.Image] = (),
    keep_masses: bool = False,
) -> sitk.Image:
    """Return the measured voxels as 1 over-inflated, 2 normally, 3 poorly and 4 non-aerated, in the lungs' box."""
    image, grid = check_ct(image)[0], Grid.of(image)
    masks, left_out = _parts(image, regions, keep_masses)
    lungs = BoxMask.union(list(masks.values()))
    for mask in (*left_out, *(BoxMask.of(each, grid) for each in without)):
        lungs.remove(mask)
    classes = lungs.voxels.view(np.uint8)
    for layer, hu in zip(classes, sitk.GetArrayViewFromImage(image)[lungs.box], strict=True):
        layer *= sum(((hu >= limit).view(np.uint8) for limit in thresholds.aeration_limits_hu), np.uint8(1))
    return grid.cropped(lungs.box).to_image(classes)


def _parts(
    image: sitk.Image, regions: LobeResult | LungsChoice, keep_masses: bool
) -> tuple[dict[str, BoxMask], list[BoxMask]]:
    """Return the lobes or else the lungs, and the masks to leave out of them."""
    if isinstance(regions, LobeResult):
        lobes = regions.on_grid(Grid.of(image))
        if not lobes.masks:
            raise InputError("The lobes lie outside the scan. Give the lobes of this scan.")
        masks, others = lobes.masks, lobes.not_parenchyma
    else:
        lungs = plain_lungs(image, regions)
        masks = lungs.given_lobes or {key: lungs.masks[key] for key in LUNG_KEYS.values() if key in lungs.masks}
        others = not_parenchyma(lungs)
    return dict(masks), [mask for key, mask in others.items() if not (keep_masses and key == "masses")]


def _histogram(voxels: np.ndarray, region: BoxMask, left_out: Sequence[BoxMask]) -> Histogram:
    kept = BoxMask(region.voxels.copy(), region.box)
    for mask in left_out:
        kept.remove(mask)
    counts, sum_hu, step = np.zeros(len(BINS_HU), np.int64), 0.0, max(1, _SLAB_VOXELS // kept.voxels[0].size)
    for start in range(0, len(kept.voxels), step):
        hu = clean_hu(voxels[kept.box][start : start + step][kept.voxels[start : start + step]])
        sum_hu += float(hu.sum(dtype=np.float64))
        counts += np.bincount(np.floor(hu).astype(np.intp) - BINS_HU[0], minlength=len(BINS_HU))
    return Histogram(counts, sum_hu, int(np.count_nonzero(region.voxels) - counts.sum()))
