"""Lung density as plain data. Every figure follows from a region's histogram, so thresholds change at no cost."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lungseg.ct.density.thresholds import AERATION_CLASSES, DensityThresholds
from lungseg.ct.lobes.anatomy import LOBES
from lungseg.ct.opacities import Extent
from lungseg.imaging.hounsfield import AIR_HU, DENSEST_HU, NOMINAL_AIR_HU

BOTH_LUNGS = "both_lungs"
BINS_HU = np.arange(int(AIR_HU), int(DENSEST_HU) + 1)
EMPHYSEMA_HU, GAS_TRAPPING_HU = -950, -856  # These are the usual limits, in inspiration and in expiration.
_PERCENTILE = 15


@dataclass(frozen=True, eq=False)
class Histogram:
    counts: np.ndarray
    """The voxels from each of ``BINS_HU`` up to the next."""
    sum_hu: float
    left_out: int
    """The voxels of airways, masses and lesions, which are not counted."""

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram(self.counts + other.counts, self.sum_hu + other.sum_hu, self.left_out + other.left_out)

    def emphysema_figures(self, air_hu: float | None = NOMINAL_AIR_HU) -> tuple[float | None, float | None]:
        """Return LAA-950 and Perc15 after scaling the values so that ``air_hu`` reads -1000 and water still reads 0."""
        cumulative = np.r_[0, self.counts.cumsum()]
        if air_hu is None or not cumulative[-1]:
            return None, None
        scale = NOMINAL_AIR_HU / air_hu
        # A whole value stands for those within half a unit of it, so the limit may cut through a bin.
        under = np.interp((EMPHYSEMA_HU - 0.5) / scale, BINS_HU - 0.5, cumulative[:-1])
        perc15_hu = BINS_HU[np.searchsorted(100 * cumulative[1:], _PERCENTILE * cumulative[-1])]
        return float(100 * under / cumulative[-1]), float(scale * perc15_hu)

    @property
    def median_hu(self) -> int:
        return int(BINS_HU[np.searchsorted(2 * self.counts.cumsum(), self.counts.sum())])


@dataclass(frozen=True)
class RegionDensity:
    """Percentages are of the region's volume, which is without airways and masses."""

    volume_ml: float
    left_out_ml: float
    mass_g: float
    mean_hu: float
    perc15_hu: float
    laa950_percent: float
    laa856_percent: float
    laa_percent: float
    """Under the threshold that was set."""
    haa_percent: float
    over_inflated_percent: float
    normally_aerated_percent: float
    poorly_aerated_percent: float
    non_aerated_percent: float
    laa950_corrected_percent: float | None = None
    perc15_corrected_hu: float | None = None
    """Corrected figures are calibrated to the air in the trachea. They are None if the scan shows no trachea."""
    laa950_filtered_percent: float | None = None
    perc15_filtered_hu: float | None = None
    """Filtered figures come from means over blocks of one size, and so depend less on noise and slice thickness."""
    laa950_filtered_corrected_percent: float | None = None
    perc15_filtered_corrected_hu: float | None = None
    ground_glass_percent: float | None = None
    consolidation_percent: float | None = None
    """The extent of these opacities, without vessels, masses and listed lesions. Only a study measures it."""

    @classmethod
    def of(
        cls,
        histogram: Histogram,
        voxel_ml: float,
        thresholds: DensityThresholds,
        filtered: Histogram | None = None,
        air_hu: float | None = None,
    ) -> "RegionDensity":
        cumulative = np.r_[0, histogram.counts.cumsum()]
        total = int(cumulative[-1])

        def under(hu: int) -> int:
            return int(cumulative[hu - BINS_HU[0]])

        classes = np.diff([0, *map(under, thresholds.aeration_limits_hu), total]).tolist()
        variants = {"corrected": histogram.emphysema_figures(air_hu)}
        if filtered:
            variants["filtered"] = filtered.emphysema_figures()
            variants["filtered_corrected"] = filtered.emphysema_figures(air_hu)
        further: dict[str, Any] = {}
        for name, (laa_percent, perc15_hu) in variants.items():
            further |= {f"laa950_{name}_percent": laa_percent, f"perc15_{name}_hu": perc15_hu}
        return cls(
            volume_ml=total * voxel_ml,
            left_out_ml=histogram.left_out * voxel_ml,
            mass_g=(total + histogram.sum_hu / 1000) * voxel_ml,
            mean_hu=histogram.sum_hu / total,
            perc15_hu=float(BINS_HU[np.searchsorted(100 * cumulative[1:], _PERCENTILE * total)]),
            laa950_percent=100 * under(EMPHYSEMA_HU) / total,
            laa856_percent=100 * under(GAS_TRAPPING_HU) / total,
            laa_percent=100 * under(thresholds.laa_hu) / total,
            haa_percent=100 * (under(thresholds.haa_to_hu + 1) - under(thresholds.haa_from_hu)) / total,
            **{f"{name}_percent": 100 * count / total for name, count in zip(AERATION_CLASSES, classes, strict=True)},
            **further,
        )


@dataclass(frozen=True)
class Technique:
    """What moves density by several points from one scan to another."""

    slice_thickness_mm: float
    """From the DICOM header, or else the distance between the slices."""
    kernel: str | None
    noise_hu: float | None
    """The standard deviation between near voxels of aerated lung, without its vessels."""
    tracheal_air_hu: float | None = None
    """It would be -1000 in a perfect scanner. None if the scan shows too little of the trachea."""
    blood_hu: float | None = None
    """Of the heart and great vessels. None if the scan shows too little of them."""
    looks_sharp: bool | None = None
    """Whether the kernel has the name of a sharp one, or the lungs are as noisy as with one."""
    looks_enhanced: bool | None = None
    """Whether the blood is as bright as only a contrast agent makes it."""
    looks_expiratory: bool | None = None
    """Whether the lungs are too dense for a full inspiration. Diffuse disease has the same effect."""


@dataclass(frozen=True, eq=False)
class DensityResult(Mapping[str, RegionDensity]):
    """The figures by region: "both_lungs", "right_lung", "left_lung", and lobes such as "right_upper_lobe".

    A region that the scan does not hold is absent.
    """

    histograms: Mapping[str, Histogram] = field(repr=False)
    voxel_ml: float
    technique: Technique
    thresholds: DensityThresholds
    warnings: tuple[str, ...] = ()
    keep_masses: bool = False
    filtered: Mapping[str, Histogram] = field(default_factory=dict, repr=False)
    """The histograms after the noise filter. A result that was stored without them has no filtered figures."""
    opacities: Mapping[str, Extent] = field(default_factory=dict, repr=False)

    def with_thresholds(self, thresholds: DensityThresholds) -> "DensityResult":
        return replace(self, thresholds=thresholds)

    @cached_property
    def _regions(self) -> dict[str, RegionDensity]:
        air_hu = self.technique.tracheal_air_hu
        regions = {
            key: RegionDensity.of(each, self.voxel_ml, self.thresholds, self.filtered.get(key), air_hu)
            for key, each in self.histograms.items()
        }
        return regions | {key: replace(regions[key], **vars(each)) for key, each in self.opacities.items()}

    def __getitem__(self, key: str) -> RegionDensity:
        return self._regions[LOBES[key].key if key in LOBES else key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.histograms)

    def __len__(self) -> int:
        return len(self.histograms)
