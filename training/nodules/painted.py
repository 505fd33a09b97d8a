"""Lesions painted into real scans, for what the patches lack: masses, cavities and part-solid nodules.

Central tumours wrap bronchi and vessels, spread along the mediastinum, and border collapsed lung.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lungseg.guidelines.nodule import LARGEST_NODULE_MM
from lungseg.imaging.hounsfield import AERATED_HU, SOFT_TISSUE_HU
from lungseg.imaging.masks import closed, dilate, erode, fill_holes, largest_component
from lungseg.imaging.resample import blur
from lungseg.nodules.tissue_map import Tissue
from training.nodules.canvas import Canvas
from training.nodules.data import Case, generated_case
from training.nodules.hosts import Host
from training.painting import disease
from training.painting.donors import Mark, packed_flags
from training.painting.masses import grow, invaded_tissue
from training.painting.noise import Random, log_uniform, one_of, random_direction, unit
from training.painting.scanner import thickened
from training.painting.shapes import Shapes, interpolated, lengths, lump, tumour_depth

_GROUND_GLASS, _PART_SOLID, _SOLID = 1, 3, 5
"""Textures, as LIDC's readers rate them."""
_LEAST_VOXELS = 40  # A smaller remnant is hidden by what it was painted into.


class Mix(NamedTuple):
    """The range of some lesions' radii, and their share at each of the host's places."""

    radii_mm: tuple[float, float]
    places: Mapping[str, float]


NODULES = Mix((3.5, 18), {"lung": 0.6, "border": 0.25, "hilum": 0.15})
MASSES = Mix((12, 55), {"lung": 0.25, "border": 0.35, "hilum": 0.4})
CENTRAL_TUMOURS = Mix((17, 56), {"root": 0.36, "hilum": 0.12, "mediastinum": 0.24, "border": 0.22, "lung": 0.06})


class Painted(NamedTuple):
    case: Case
    tissues: np.ndarray
    """The ``Tissue`` flags of its voxels, as the networks of the whole chest might draw them."""


def painted_lesion(host: Host, mix: Mix, shapes: Shapes, rng: Random, zoom: float = 1) -> Painted | None:
    """Return a lesion, or None if it found no room."""
    radius_mm, place = log_uniform(rng, *mix.radii_mm), one_of(list(mix.places), rng, list(mix.places.values()))
    if not len(host.places_mm[place]):
        return None
    foot_mm = host.place_mm(place, rng)
    centre_mm = host.inside_mm(foot_mm, radius_mm * rng.uniform(0, 0.8) * (place != "lung"), rng)
    centre_mm += rng.uniform(0.3, 1) * (foot_mm - centre_mm) * (place == "root")
    if host.clearance_mm(centre_mm) < 1.25 * radius_mm + 3:
        return None
    canvas = Canvas.at(host, centre_mm, radius_mm, rng, zoom)
    chest, offsets, radius, is_mass = canvas.chest, canvas.offsets, canvas.radius, 2 * radius_mm > LARGEST_NODULE_MM
    depth = (
        lump(offsets, radius, rng, is_straggling=True)
        if rng.random() < 0.28
        else tumour_depth(offsets, radius, shapes, rng)
    )
    if mix is not CENTRAL_TUMOURS and rng.random() < (0.04 if is_mass else 0.3) + 0.2 * (12 < radius_mm < 22):
        texture, beside = _paint_subsolid(canvas, depth), np.zeros_like(chest.lung)
    else:
        is_central = is_mass and place not in ("lung", "border")
        texture, beside = _SOLID, _paint_beside(canvas, centre_mm - host.hilum_mm(centre_mm), is_mass, is_central)
        _paint_solid(canvas, depth, is_mass, is_central)
    if np.count_nonzero(chest.mass) < _LEAST_VOXELS * canvas.slice_voxels:
        return None
    chest.mass[:] &= largest_component(closed(chest.mass))
    outline = _as_drawn(canvas, is_mass)
    if mix is not CENTRAL_TUMOURS and rng.random() < 0.3:  # Readers differ on a neighbour, so only a point can tell.
        outline = largest_component(outline | beside)
    mask = thickened(outline.astype(np.float32), canvas.slice_voxels) > 0.45
    if not mask.any():
        return None
    case = generated_case(host.file.patient, canvas.scanned(), mask, canvas.spacing_mm, {"texture": str(texture)})
    return Painted(case, thickened(_as_mapped(canvas, beside), canvas.slice_voxels))


def _paint_subsolid(canvas: Canvas, depth: np.ndarray) -> int:
    """Paint ground glass, mostly with a solid core, and return its texture."""
    rng, deepest = canvas.rng, max(float(depth.max()), 1.0)
    haze = rng.uniform(0.1, 0.42) * np.exp(rng.uniform(0, 0.2) * canvas.noise(3) + 0.08 * canvas.noise(1.5))
    haze *= np.clip(0.55 + depth / (deepest * rng.uniform(0.05, 1.2)), 0.55, 1)
    has_core = rng.random() < 0.6
    haze += has_core * np.clip(0.5 + depth + deepest * (0.1 * canvas.noise(4) - rng.uniform(0.3, 0.75)), 0, 1)
    disease.fill(canvas.chest, np.clip(0.5 + depth / 1.5, 0, 1) * np.minimum(haze, 1), SOFT_TISSUE_HU, vessels=1)
    canvas.chest.mass[:] = (depth > 0) & canvas.chest.lung
    return _PART_SOLID if has_core else _GROUND_GLASS


def _paint_beside(canvas: Canvas, from_hilum: np.ndarray, is_mass: bool, is_central: bool) -> np.ndarray:
    """At times paint fluid, and collapse, pneumonia or another lump. Return the lung that these last fill."""
    chest, rng, radius, kind = canvas.chest, canvas.rng, canvas.radius, canvas.rng.random()
    if is_mass and rng.random() < 0.08 and chest.lung.any():
        disease.paint_effusion(chest, False, rng)
    before, away = chest.hu.copy(), radius * random_direction(rng)
    if kind < (0.3 if is_central else 0.08 * is_mass):
        way = unit(from_hilum) + 0.6 * random_direction(rng)
        disease.paint_collapse(chest, np.zeros(3), False, rng.uniform(0.1, 0.4), rng, way)
    elif kind > 0.87:
        centre = rng.uniform(0.8, 1.5) * away - canvas.offsets[0, 0, 0]
        disease.paint_consolidation(chest, centre, radius * rng.uniform(0.45, 1), rng)
    elif kind > 0.8:
        depth = lump(canvas.offsets - rng.uniform(1.1, 1.7) * away, radius * rng.uniform(0.4, 0.85), rng)
        grow(chest, depth, np.zeros_like(chest.lung), rng)
    return closed(chest.lung & (chest.hu > AERATED_HU) & (chest.hu > before + 100))


def _paint_solid(canvas: Canvas, depth: np.ndarray, is_mass: bool, is_central: bool) -> None:
    chest, rng = canvas.chest, canvas.rng
    invaded = invaded_tissue(chest, rng, is_central=is_central) & is_mass
    if is_central:  # It follows the bronchi, the vessels and the mediastinal pleura, and mostly spares the vessels.
        spread = blur(invaded & ~chest.lung | canvas.is_vessel, 3.0)
        depth = depth + rng.uniform(0, 0.9) * canvas.radius * (np.minimum(spread, 0.6) - 0.2)
        invaded &= ~erode(canvas.is_vessel, int(rng.integers(2))) | (rng.random() < 0.25)
    if rng.random() < 0.4:  # Spicules radiate from its surface.
        side = int(rng.integers(9, 24))
        places = (canvas.offsets / lengths(canvas.offsets)[..., None] + 1) * ((side - 1) / 2)
        (rays,) = interpolated(rng.standard_normal((1, side, side, side)), places + 0.15 * canvas.noise(4)[..., None])
        fading = np.exp(np.minimum(depth, 0) / (rng.uniform(0.12, 0.5) * canvas.radius)) * rng.uniform(0.6, 2)
        disease.fill(chest, np.clip((rays - rng.uniform(0, 0.6)) * fading, 0, 1), SOFT_TISSUE_HU, vessels=1)
    grow(chest, depth, invaded, rng)
    if rng.random() < 0.2 and not is_central:  # Air is left between the strands of its rim.
        loose = 1.3 * np.exp(-np.abs(depth) / (rng.uniform(0.05, 0.3) * canvas.radius)) - rng.uniform(0.7, 1.2)
        air = np.clip(0.55 * canvas.noise(2) + loose, 0, 1) * (depth > 0) * chest.lung
        chest.hu[:] -= air * rng.uniform(0.4, 0.9) * (chest.hu + 1000)
    chest.mass[:] = (depth > 0) & (chest.lung | invaded)


def _as_drawn(canvas: Canvas, is_mass: bool) -> np.ndarray:
    """Return the outline as a reader draws it: smoother, and a mass with the vessels and bronchi that it surrounds."""
    rng, mask, is_free = canvas.rng, canvas.chest.mass, ~canvas.chest.has(Mark.ORGAN)
    if is_mass:
        rim = closed(mask, max(1, round(rng.uniform(3, 8) / canvas.voxel_mm))) | dilate(
            mask, int(rng.integers(2)), (1, 2)
        )
        mask = mask | (closed(mask) | rim & (canvas.chest.hu > AERATED_HU)) & is_free
    mask = fill_holes(mask, by_slice=True)
    if canvas.radius < 8 or rng.random() < 0.3:
        return mask
    level = rng.uniform(0.3, 0.54) + 0.06 * canvas.noise(7) + rng.normal(0, 0.03, (len(mask), 1, 1))
    return largest_component((blur(mask, rng.choice([0.6, 0.9, 1.3])) > level.clip(0.12)) & (is_free | mask))


def _as_mapped(canvas: Canvas, beside: np.ndarray) -> np.ndarray:
    """Return ``Tissue`` flags with the errors that the networks make.

    Their masses are too tight, lack parts, above all in the mediastinum, and take in collapse and nodes.
    """
    rng, chest, noise = canvas.rng, canvas.chest, canvas.noise
    near, outside, is_organ = blur(chest.mass, 2.0), blur(chest.distance > 0, 1.0), chest.has(Mark.ORGAN)

    def mass() -> np.ndarray:
        likeness = blur(chest.mass | beside & (noise(14) > rng.uniform(-3.5, 2)), 0.8)
        likeness += (rng.random() < 0.4) * outside * np.clip(0.55 * noise(7) + 6 * near - 1.6, 0, 1)
        likeness -= outside * rng.uniform(-0.1, 0.7) + np.clip(0.55 * noise(10) - rng.uniform(0.3, 2.5), 0, 1)
        is_found = rng.random() > (0.3 if canvas.radius * canvas.voxel_mm < 20 else 0.1)
        return (likeness + 0.04 * noise(4) > rng.uniform(0.35, 0.62)) & (chest.hu > AERATED_HU) & is_found

    def spilt(own: np.ndarray, most_steps: int) -> np.ndarray:
        return own | dilate(own, int(rng.integers(most_steps))) & chest.mass & (noise(8) > 0.5)

    lungs_mass, anatomys_mass = mass() & (~is_organ | (rng.random() < 0.3)), mass()
    lung = chest.lung & ~(chest.mass & (outside > 0.15)) | lungs_mass
    is_free, fluid = ~anatomys_mass & ~lung, (chest.distance < -1) & ~chest.lung & (rng.random() < 0.6)
    flags = {
        Tissue.LUNG: lung,
        Tissue.LUNGS_MASS: lungs_mass,
        Tissue.ANATOMYS_MASS: anatomys_mass,
        Tissue.OTHER_ORGAN: (spilt(is_organ, 2) & (0.55 * noise(12) + 4 * near < 2.8) | fluid) & is_free,
        Tissue.VESSEL: spilt(canvas.is_vessel, 5) & is_free,
    }
    return packed_flags(flags)
