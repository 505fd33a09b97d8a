"""Measuring the density of lungs and lobes on the scan's own voxels."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import SimpleITK as sitk

from lungseg.ct.density.blocks import Blocks
from lungseg.ct.density.result import BINS_HU, BOTH_LUNGS, DensityResult, Histogram
from lungseg.ct.density.technique import check_plain_ct, grey_value_warnings, technique_of, technique_warnings
from lungseg.ct.density.thresholds import DensityThresholds
from lungseg.ct.from_labels import LungsChoice, plain_lungs
from lungseg.ct.lobes.anatomy import LOBES, in_words
from lungseg.ct.lobes.result import LobeResult
from lungseg.ct.parenchyma import not_parenchyma
from lungseg.ct.result import LUNG_KEYS
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import check_ct, clean_hu
from lungseg.notices import OPERATOR, Notice
from lungseg.threads import side_by_side

_SLAB_VOXELS = 2**20  # A slab of this size stays in the processor's cache.
_MUCH_LEFT_OUT = 0.01  # A smaller share of masses hardly changes a figure, and needs no warning.
_SMALLEST_LOBE_ML = 1.0  # A percentile of fewer voxels is noise.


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

    Raises
    ------
    InputError
        If the series is an intensity projection or a material map.
    """
    image, grid = check_ct(image)[0], Grid.of(image)
    masks, others = _parts(image, regions, keep_masses)
    lungs, left_out = BoxMask.union(list(masks.values())), [*others.values(), *(BoxMask.of(e, grid) for e in without)]
    check_plain_ct(image, lungs)
    voxels, voxel_ml = sitk.GetArrayViewFromImage(image), grid.voxel_mm3 / 1000
    blocks = Blocks.of(image, lungs.box)
    counted = side_by_side(lambda mask: _histograms(voxels, blocks, mask, left_out), masks.values())
    raw, filtered = (_with_sums(dict(zip(masks, each, strict=True))) for each in zip(*counted, strict=True))
    both = raw[BOTH_LUNGS]
    if not both.counts.any():
        raise InputError("The lungs hold nothing but airways and lesions, so they have no density to measure.")
    technique = technique_of(image, lungs, others.get("airways"), both)
    warnings = [*technique_warnings(technique), *grey_value_warnings(image, both), *_tiny_lobes(raw, voxel_ml)]
    if not keep_masses and both.left_out > _MUCH_LEFT_OUT * both.counts.sum():
        text = (
            f"Density leaves out {both.left_out * voxel_ml:.0f} ml that are outlined or look like tumour. "
            "If that is pneumonia, choose to keep the masses."
        )
        warnings.append(Notice(text, "left-out", OPERATOR))
    raw = {key: each for key, each in raw.items() if each.counts.any()}
    thresholds = thresholds or DensityThresholds()
    return DensityResult(raw, voxel_ml, technique, thresholds, tuple(warnings), keep_masses, filtered)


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
    for mask in (*left_out.values(), *(BoxMask.of(each, grid) for each in without)):
        lungs.remove(mask)
    classes = lungs.voxels.view(np.uint8)
    for layer, hu in zip(classes, sitk.GetArrayViewFromImage(image)[lungs.box], strict=True):
        layer *= sum(((hu >= limit).view(np.uint8) for limit in thresholds.aeration_limits_hu), np.uint8(1))
    return grid.cropped(lungs.box).to_image(classes)


def _parts(
    image: sitk.Image, regions: LobeResult | LungsChoice, keep_masses: bool
) -> tuple[dict[str, BoxMask], dict[str, BoxMask]]:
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
    return dict(masks), {key: mask for key, mask in others.items() if not (keep_masses and key == "masses")}


def _histograms(
    voxels: np.ndarray, blocks: Blocks, region: BoxMask, left_out: Sequence[BoxMask]
) -> tuple[Histogram, Histogram]:
    """Return a region's histogram of the scan's own voxels, and that of the noise filter's blocks."""
    kept = BoxMask(region.voxels.copy(), region.box)
    for mask in left_out:
        kept.remove(mask)
    step = max(1, _SLAB_VOXELS // kept.voxels[0].size)
    slabs = (slice(start, start + step) for start in range(0, len(kept.voxels), step))
    raw = reduce(operator.add, (_histogram(clean_hu(voxels[kept.box][each][kept.voxels[each]])) for each in slabs))
    left_out_voxels = int(np.count_nonzero(region.voxels) - raw.counts.sum())
    return replace(raw, left_out=left_out_voxels), _histogram(np.rint(blocks.within(kept)))


def _histogram(hu: np.ndarray) -> Histogram:
    counts = np.bincount(np.floor(hu).astype(np.intp) - BINS_HU[0], minlength=len(BINS_HU))
    return Histogram(counts, float(hu.sum(dtype=np.float64)), 0)


def _with_sums(parts: dict[str, Histogram]) -> dict[str, Histogram]:
    """Return the histograms of both lungs and of each lung, followed by those of any lobes."""
    sums = {BOTH_LUNGS: reduce(operator.add, parts.values())}
    for side, key in LUNG_KEYS.items():
        keys = [key, *(lobe.key for lobe in LOBES.values() if lobe.side == side)]
        if own := [parts[each] for each in keys if each in parts]:
            sums[key] = reduce(operator.add, own)
    return sums | parts


def _tiny_lobes(histograms: dict[str, Histogram], voxel_ml: float) -> Iterator[Notice]:
    for name, lobe in LOBES.items():
        if lobe.key in histograms and histograms[lobe.key].counts.sum() * voxel_ml < _SMALLEST_LOBE_ML:
            yield Notice(
                f"The {in_words(name)} lobe has under {_SMALLEST_LOBE_ML:g} ml of parenchyma, "
                "too little for a density. It may be collapsed, removed, outside the scan or wrongly outlined.",
                "tiny-lobe",
            )
