"""Measuring an outline, whether a method or a person drew it."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from lungseg.ct.result import LungResult
from lungseg.errors import InputError
from lungseg.guidelines.entries import GROUND_GLASS, SOLID
from lungseg.imaging.grid import Point, bounding_box, within
from lungseg.imaging.hounsfield import check_ct
from lungseg.nodules import density, geometry
from lungseg.nodules.appearance import appearance
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.location import locate_in_chest, side_in_lungs, touches_pleura
from lungseg.nodules.methods.mixture import HistogramFit, histogram
from lungseg.nodules.model import MODEL_NAME, shipped_outline_model, shipped_suspicion_model, shipped_texture_model
from lungseg.nodules.result import EDITED, NODULE_TYPES, Line, Measurements, NoduleResult
from lungseg.nodules.spiculation import margin_features, shipped_spiculation_model
from lungseg.nodules.texture import seen_texture, texture_features, types_of
from lungseg.notices import Notice
from lungseg.threads import both

THICKEST_SLICES_MM = 2.5  # Lung-RADS asks for slices no thicker than this.
_ANIMAL_SCALE = 0.15  # A rat's chest wall and vessels are about this much thinner than a person's.
_RIM_RADII, _WIDEST_RIM_MM = 0.35, 5.0  # Such a rim gives the histogram about as much lung as lesion.


def measure_outline(
    image: sitk.Image, mask: sitk.Image, *, nodule_type: str | None = None, use_network: bool = True
) -> NoduleResult:
    """Do the work of ``lungseg.measure_nodule``, without the lobe."""
    check_type(nodule_type)
    hu_image, warnings = check_ct(image)
    return result_of(_lesion_of(UprightScan.of(hu_image), mask), EDITED, warnings, nodule_type, None, use_network)


def with_side(result: NoduleResult, lungs: LungResult | None) -> NoduleResult:
    """Return the lesion with the side of the lung that it lies in, if the lungs tell that."""
    side = lungs and side_in_lungs(result.mask, lungs)
    return replace(result, measurements=replace(result.measurements, side=side)) if side else result


def check_type(nodule_type: str | None) -> None:
    if nodule_type is not None and nodule_type not in NODULE_TYPES:
        raise InputError(f"'{nodule_type}' is not a nodule type. Choose one of: {', '.join(NODULE_TYPES)}.")


def result_of(
    lesion: Lesion,
    method: str,
    warnings: tuple[str, ...],
    nodule_type: str | None = None,
    fit: HistogramFit | None = None,
    use_network: bool = True,
) -> NoduleResult:
    measurements, margin = both(lambda: measure(lesion, nodule_type, use_network), lambda: margin_features(lesion))
    tight = bounding_box(lesion.mask, 1)
    mask = lesion.scan.to_image(lesion.mask[tight].astype(np.uint8), within(lesion.box, tight))
    warnings += _warnings(lesion, measurements)
    suspicion = shipped_suspicion_model().rate(appearance(lesion, measurements))
    counts = histogram(lesion.hu[lesion.grown(min(_RIM_RADII * lesion.radius_mm, _WIDEST_RIM_MM))])
    spiculation = shipped_spiculation_model().rate(margin)
    return NoduleResult(mask, measurements, suspicion, method, MODEL_NAME, warnings, counts, fit, spiculation)


def measure(lesion: Lesion, nodule_type: str | None = None, use_network: bool = True) -> Measurements:
    (cavity, nodule_type, other_type), (whole, sphericity) = both(
        lambda: _cavity_and_types(lesion, nodule_type, use_network),
        lambda: (
            geometry.diameters(lesion.mask, lesion.spacing_mm),
            geometry.sphericity(lesion.mask, lesion.spacing_mm),
        ),
    )
    solid_volume_mm3, solid = _solid_sizes(lesion, nodule_type, whole)
    dense = _solid_sizes(lesion, other_type or GROUND_GLASS, whole)[1]
    calcification, calcified_fraction = density.calcification(lesion)
    side, human_sized = locate_in_chest(lesion)
    values = lesion.values_hu
    return Measurements(
        nodule_type=nodule_type,
        volume_mm3=lesion.volume_mm3,
        **_lengths(whole),
        equivalent_diameter_mm=2 * lesion.radius_mm,
        **geometry.largest_section(lesion.mask, lesion.spacing_mm)._asdict(),
        sphericity=sphericity,
        mean_hu=float(values.mean()),
        median_hu=float(np.median(values)),
        sd_hu=float(values.std()),
        min_hu=float(values.min()),
        max_hu=float(values.max()),
        solid_volume_mm3=solid_volume_mm3,
        **{f"solid_{name}": min(size, _lengths(whole)[name]) for name, size in _lengths(solid).items()},
        calcification=calcification,
        calcified_fraction=calcified_fraction,
        side=side,
        pleural_contact=touches_pleura(lesion, 1.0 if human_sized else _ANIMAL_SCALE),
        slice_spacing_mm=float(lesion.spacing_mm.max()),
        human_sized=human_sized,
        centre_lps=_point(lesion, lesion.centre_mm),
        longest_diameter_lps=_line(lesion, whole.longest),
        long_axis_lps=_line(lesion, whole.long_axis),
        short_axis_lps=_line(lesion, whole.short_axis),
        other_type=other_type,
        dense_part_mm=dense.lengths_mm,
        cavity_volume_mm3=int(np.count_nonzero(cavity)) * lesion.scan.grid.voxel_mm3,
        fat_volume_mm3=density.fat_volume_mm3(lesion),
        wall_thickness_mm=density.wall_thickness_mm(lesion, cavity),
    )


def _cavity_and_types(lesion: Lesion, given: str | None, use_network: bool) -> tuple[np.ndarray, str, str | None]:
    cavity = density.cavity_of(lesion)
    if given:
        return cavity, given, None
    seen = seen_texture(lesion, shipped_outline_model().networks) if use_network else None
    return cavity, *types_of(shipped_texture_model().rate(texture_features(lesion, cavity), seen))


def _solid_sizes(lesion: Lesion, nodule_type: str, whole: geometry.Diameters) -> tuple[float, geometry.Diameters]:
    if nodule_type == SOLID:
        return lesion.volume_mm3, whole
    if nodule_type == GROUND_GLASS:
        return 0.0, geometry.Diameters(*np.zeros((3, 2, 3)))
    solid = density.solid_part(lesion)
    return int(np.count_nonzero(solid)) * lesion.scan.grid.voxel_mm3, geometry.diameters(solid, lesion.spacing_mm)


def _lengths(diameters: geometry.Diameters) -> dict:
    longest_mm, long_mm, short_mm = diameters.lengths_mm
    return {
        "longest_diameter_mm": longest_mm,
        "long_axis_mm": long_mm,
        "short_axis_mm": short_mm,
        "mean_diameter_mm": (long_mm + short_mm) / 2,
    }


def _point(lesion: Lesion, position_mm: np.ndarray) -> Point:
    x, y, z = lesion.to_lps(position_mm).tolist()
    return x, y, z


def _line(lesion: Lesion, ends_mm: np.ndarray) -> Line:
    return _point(lesion, ends_mm[0]), _point(lesion, ends_mm[1])


def _warnings(lesion: Lesion, measurements: Measurements) -> tuple[str, ...]:
    warnings = []
    if measurements.slice_spacing_mm > THICKEST_SLICES_MM + 0.01:
        text = (
            f"The slices are {measurements.slice_spacing_mm:.1f} mm apart. Above {THICKEST_SLICES_MM} mm, "
            "the size and type of a nodule are unreliable; use a thinner reconstruction if there is one."
        )
        warnings.append(Notice(text, "thick-slices"))
    if any(np.moveaxis(lesion.mask, axis, 0)[[0, -1]].any() for axis in range(3)):
        text = "The lesion reaches the edge of the scan, so it may be larger than measured."
        warnings.append(Notice(text, "lesion-cut-off"))
    if not measurements.human_sized:
        text = "This chest is too small to be a person's. Guidelines and suspicion do not apply to it."
        warnings.append(Notice(text, "small-animal"))
    return tuple(warnings)


def _lesion_of(scan: UprightScan, mask: sitk.Image) -> Lesion:
    if mask.GetDimension() != 3 or mask.GetNumberOfComponentsPerPixel() != 1:
        raise InputError("The outline must be a 3D label map.")
    drawn = sitk.GetArrayViewFromImage(mask) != 0
    if not drawn.any():
        raise InputError("The outline is empty, so there is nothing to measure.")
    low, high = np.array([(axis.start - 0.5, axis.stop - 0.5) for axis in bounding_box(drawn)[::-1]]).T
    corners = (low + np.array(list(np.ndindex(2, 2, 2))) * (high - low)).tolist()
    positions = scan.from_lps(np.array([mask.TransformContinuousIndexToPhysicalPoint(each) for each in corners]))
    box = scan.box_around(positions.mean(axis=0), np.ptp(positions, axis=0) / 2)
    inside = scan.sample(mask, box) != 0
    if not inside.any():
        raise InputError("The outline covers no voxel of this scan. Check that the two belong together.")
    return Lesion.of(scan, box, inside)
