"""What ``segment_nodule`` and ``measure_nodule`` return. Importing this loads nothing heavy."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING

from lungseg.errors import InputError
from lungseg.guidelines.entries import SOLID, TEXTURES
from lungseg.guidelines.nodule import is_mass, rounded

if TYPE_CHECKING:
    import numpy as np
    import SimpleITK as sitk

    from lungseg.nodules.methods.mixture import HistogramFit

Point = tuple[float, float, float]
Line = tuple[Point, Point]

METHODS = {
    "auto": "Automatic (trained network)",
    "apso-gmm": "Particle swarm, Gaussian mixture",
    "apso-gamma": "Particle swarm, gamma mixture",
    "dsem": "Dictionary stochastic EM",
    "dsem-improved": "Dictionary stochastic EM, improved",
    "neighbourhood": "Self-selected mixture with neighbourhood prior",
    "flicm": "Fuzzy local information c-means",
}
EDITED = "edited"
NODULE_TYPES = tuple(TEXTURES)
SPICULATED_FROM = 0.35  # Spiculation is proposed below even odds, since the user confirms it.
SUSPICION_NOTE = (
    "Suspicion predicts how radiologists of the LIDC study would rate the lesion's look. "
    "It is not a probability of cancer, and no guideline category depends on it."
)
_LEAST_MARGIN_MM, _MARGIN_SHARE = 0.4, 0.03  # A shift of the voxels changes a length by about the larger of these.
_LEAST_FAT_SHARE = 0.03  # A smaller focus of fat may be noise.
_JUXTAPLEURAL_UNDER_MM = 10.0  # This is the bound of Lung-RADS.
_MOST_SPICULATION, _LEAST_SPHERICITY = 0.2, 0.85  # A lymph node is smooth and compact.
_MOST_ROUNDNESS = 0.75  # An oval or triangular section fills less than this of the circle on its long axis.


@dataclass(frozen=True)
class LobePlace:
    lobe: str | None = None
    note: str = ""
    is_on_fissure: bool = False
    """Whether the lesion touches a part of a fissure that the scan shows."""


@dataclass(frozen=True)
class Measurements:
    """Sizes come from the outline alone. Axial ones are taken in the scan's plane that is nearest to axial."""

    nodule_type: str
    """One of ``NODULE_TYPES``."""
    volume_mm3: float
    longest_diameter_mm: float
    """In any direction."""
    long_axis_mm: float
    """The longest in any axial slice."""
    short_axis_mm: float
    """The longest chord across the long axis, in the same slice."""
    mean_diameter_mm: float
    """The mean of the long and short axes."""
    equivalent_diameter_mm: float
    """Of the ball with the same volume."""
    area_mm2: float
    """Of the largest axial section, as are the perimeter and eccentricity."""
    perimeter_mm: float
    eccentricity: float
    sphericity: float
    mean_hu: float
    median_hu: float
    sd_hu: float
    min_hu: float
    max_hu: float
    solid_volume_mm3: float
    """The solid sizes are the whole lesion's if it is solid, and 0 if it is ground glass."""
    solid_longest_diameter_mm: float
    solid_long_axis_mm: float
    solid_short_axis_mm: float
    solid_mean_diameter_mm: float
    calcification: str
    """ "none", "complete", "central" or "eccentric"."""
    calcified_fraction: float
    side: str | None
    """ "right" or "left"; None if the image shows too little of the chest to tell."""
    pleural_contact: bool
    slice_spacing_mm: float
    human_sized: bool
    """False in a small animal, to which no guideline applies."""
    centre_lps: Point
    longest_diameter_lps: Line
    long_axis_lps: Line
    short_axis_lps: Line
    other_type: str | None = None
    """The type that readers could as well give, if the lesion lies near the bound between two."""
    dense_part_mm: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The longest diameter, long axis and short axis that the solid part has under ``other_type``."""
    cavity_volume_mm3: float = 0.0
    """The cavity is part of the lesion, and of its volume."""
    wall_thickness_mm: float | None = None
    """The greatest, in the axial slice where the cavity is widest. None without a cavity."""
    fat_volume_mm3: float = 0.0
    """Of the largest focus of fat inside the lesion."""
    known_place: LobePlace = field(default=LobePlace(), compare=False)

    @property
    def place(self) -> LobePlace:
        return self.known_place

    @property
    def lobe(self) -> str | None:
        """Such as "right-upper", or None if there are no lobes."""
        return self.place.lobe

    @property
    def lobe_note(self) -> str:
        """Why the lobe is uncertain, or an empty text if it is not."""
        return self.place.note

    @property
    def is_on_fissure(self) -> bool:
        return self.place.is_on_fissure

    @property
    def is_mass(self) -> bool:
        return is_mass(self.longest_diameter_mm)

    @property
    def margin_mm(self) -> float:
        """By how much a length could differ if the grid of voxels lay elsewhere."""
        return round(max(_LEAST_MARGIN_MM, _MARGIN_SHARE * self.mean_diameter_mm), 1)

    def as_row(self) -> dict[str, str | float | bool | None]:
        """Return the measurements flat and rounded, for tables. The lines are left out."""
        row = {
            each.name: getattr(self, each.name) for each in fields(self) if not each.name.endswith(("_lps", "_place"))
        }
        row |= {"lobe": self.lobe, "lobe_uncertain": self.lobe and bool(self.lobe_note)}
        del row["dense_part_mm"]
        row |= {f"centre_lps_{axis}_mm": value for axis, value in zip("xyz", self.centre_lps, strict=True)}
        return {key: round(value, 2) if isinstance(value, float) else value for key, value in row.items()}


@dataclass(frozen=True)
class ProposedPattern:
    pattern: str
    """What to enter as the lesion's ``pattern`` to confirm it: "benign" or "juxtapleural"."""
    reason: str
    """A phrase such as "completely calcified"."""


def propose_pattern(measured: Measurements, spiculation: float | None) -> ProposedPattern | None:
    if not measured.human_sized:
        return None
    if measured.calcification == "complete" and not measured.is_mass:
        return ProposedPattern("benign", "completely calcified")
    if measured.nodule_type == SOLID and measured.fat_volume_mm3 >= _LEAST_FAT_SHARE * measured.volume_mm3:
        return ProposedPattern("benign", "contains fat")
    if _is_shaped_like_a_lymph_node(measured, spiculation):
        if measured.pleural_contact:
            return ProposedPattern("juxtapleural", "smooth, oval or triangular, on the pleura")
        if measured.is_on_fissure:
            return ProposedPattern("juxtapleural", "smooth, oval or triangular, on a fissure")
    return None


def _is_shaped_like_a_lymph_node(measured: Measurements, spiculation: float | None) -> bool:
    return (
        measured.nodule_type == SOLID
        and rounded(measured.mean_diameter_mm) < _JUXTAPLEURAL_UNDER_MM
        # A nodule that is no wider than a slice is thick shows no shape.
        and measured.mean_diameter_mm > measured.slice_spacing_mm
        and spiculation is not None
        and spiculation < _MOST_SPICULATION
        and measured.sphericity >= _LEAST_SPHERICITY
        and measured.area_mm2 < _MOST_ROUNDNESS * math.pi / 4 * measured.long_axis_mm**2
    )


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"'{method}' is not a method. Choose one of: {', '.join(METHODS)}.")


@dataclass(frozen=True, eq=False)
class NoduleResult:
    mask: "sitk.Image" = field(repr=False)
    """0 and 1, on a small box of the input's grid."""
    measurements: Measurements
    suspicion: float
    """From 0 to 1; see ``SUSPICION_NOTE``."""
    method: str
    """A key of ``METHODS``, or ``EDITED``."""
    model_name: str
    warnings: tuple[str, ...]
    grey_counts: "np.ndarray" = field(repr=False)
    """The histogram of the lesion and a rim around it."""
    method_fit: "HistogramFit | None" = field(default=None, repr=False)
    spiculation: float | None = None
    """From 0 to 1, how likely radiologists are to call the lesion spiculated. No category depends on it."""

    @property
    def looks_spiculated(self) -> bool:
        """Whether spiculation is proposed, for the user to confirm."""
        return (self.spiculation or 0) >= SPICULATED_FROM

    @property
    def proposed_pattern(self) -> ProposedPattern | None:
        """A benign pattern that the image suggests, with its reason, for the user to confirm."""
        return propose_pattern(self.measurements, self.spiculation)

    @cached_property
    def histogram(self) -> "HistogramFit":
        """A mixture method's own fit. For the others, ``dsem-improved`` is fitted on first use."""
        from lungseg.nodules.methods.dsem import fit_improved

        return self.method_fit or fit_improved(self.grey_counts).scored(self.grey_counts)
