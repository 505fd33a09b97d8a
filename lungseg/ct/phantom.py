"""A generated adult chest CT with known lungs, mass, airways and nodules, for the demo and for tests.

Every part is a signed distance in LPS millimetres (negative inside), painted with partial-volume edges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import SimpleITK as sitk

Point = tuple[float, float, float]
Axes = tuple[np.ndarray, np.ndarray, np.ndarray]  # x, y and z, shaped to broadcast over [z, y, x]
Tube = tuple[np.ndarray, np.ndarray, float]  # start, end and radius

FIELD_OF_VIEW_MM = (372.0, 282.0, 336.0)
SLAB_VOXELS = 300_000

ROOM_AIR_HU, PARENCHYMA_HU, GROUND_GLASS_HU, FAT_HU = -1000, -860, -560, -100
TUMOUR_HU, BLOOD_HU, MUSCLE_HU, LIVER_HU, CARTILAGE_HU = 35, 45, 50, 60, 110
MARROW_HU, TABLE_HU, BONE_HU = 220, 250, 650
NOISE_HU = 14

CARINA = (0.0, 10.0, 48.0)
HILA = {1: (-40.0, 8.0, 16.0), 2: (44.0, 14.0, 18.0)}
HEART_CENTRE = (20.0, -43.0, -44.0)
AORTA = ((-2, -28, -5), (-6, -28, 45), (4, -16, 70), (20, 12, 74), (25, 36, 52), (23, 38, -30), (10, 26, -175))
AORTA_RADIUS_MM = 13.0
MASS_CENTRE, MASS_DIAMETER_MM = (-126.0, 14.0, 8.0), 50.0
RIB_PITCH_MM, VERTEBRA_PITCH_MM = 27.0, 25.0
VESSEL_ENDS = 256


@dataclass(frozen=True)
class PhantomNodule:
    """A sphere. ``texture`` is "solid", "part-solid" or "ground-glass"."""

    centre_lps: Point
    diameter_mm: float
    solid_diameter_mm: float
    texture: str


NODULES = (
    PhantomNodule((82.0, 48.0, -30.0), 12.0, 12.0, "solid"),
    PhantomNodule((-62.0, -22.0, 68.0), 7.0, 7.0, "solid"),
    PhantomNodule((76.0, -14.0, 58.0), 18.0, 8.0, "part-solid"),
    PhantomNodule((-70.0, 58.0, -42.0), 14.0, 0.0, "ground-glass"),
)


@dataclass(frozen=True)
class Phantom:
    """``lungs`` is 1 right and 2 left, with the mass and without the airways; ``mass`` and ``airways`` are 0 or 1."""

    image: sitk.Image
    lungs: sitk.Image
    mass: sitk.Image
    airways: sitk.Image
    nodules: tuple[PhantomNodule, ...]


def chest_phantom(
    spacing_mm: Sequence[float] = (1.5, 1.5, 2.0), *, mass: bool = True, nodules: bool = True, seed: int = 0
) -> Phantom:
    """Return a chest with a 5 cm mass on the right lateral wall. ``seed`` sets the vessels and the noise."""
    random = np.random.default_rng(seed)
    scan = _Scan(spacing_mm)
    planted = NODULES if nodules else ()
    lungs = _paint_body(scan)
    _paint_vessels(scan, lungs, planted, random)
    airways = _paint_airways(scan)
    lungs[airways] = 0
    tumour = _paint_mass(scan) if mass else np.zeros_like(airways)
    for nodule in planted:
        _paint_nodule(scan, nodule)
    for plane in scan.hu:
        plane += NOISE_HU * random.standard_normal(plane.shape, np.float32)
    hu = np.rint(scan.hu).clip(-1024, None).astype(np.int16)
    masks = (scan.image(mask.astype(np.uint8)) for mask in (lungs, tumour & (lungs > 0), airways))
    return Phantom(scan.image(hu), *masks, nodules=planted)  # type: ignore[misc]


@dataclass(frozen=True)
class _Patch:
    """A box of the scan: where it lies in the array, its voxels and their positions."""

    where: tuple[slice, ...]
    hu: np.ndarray
    axes: Axes
    edge_mm: float

    def paint(self, distance: np.ndarray, hu: float | np.ndarray) -> None:
        share = np.clip(0.5 - distance / self.edge_mm, 0, 1)
        self.hu[...] += share * (hu - self.hu)


class _Scan:
    def __init__(self, spacing_mm: Sequence[float]) -> None:
        self.spacing = np.array(spacing_mm, float)
        self.size = np.rint(FIELD_OF_VIEW_MM / self.spacing).astype(int)
        self.origin = -(self.size - 1) * self.spacing / 2
        self.hu = np.full(self.size[::-1], ROOM_AIR_HU, np.float32)
        self.edge_mm = float(self.spacing.prod() ** (1 / 3))

    def patch(self, start: Sequence[int], stop: Sequence[int]) -> _Patch:
        ranges = [np.arange(first, last) for first, last in zip(start, stop, strict=True)]
        x, y, z = (np.float32(self.origin[axis] + ranges[axis] * self.spacing[axis]) for axis in range(3))
        where = tuple(map(slice, start, stop))[::-1]
        return _Patch(where, self.hu[where], np.ix_(z, y, x)[::-1], self.edge_mm)  # type: ignore[arg-type]

    def around(self, points: Sequence, reach_mm: float) -> _Patch:
        low = (np.min(points, axis=0) - reach_mm - self.edge_mm - self.origin) / self.spacing
        high = (np.max(points, axis=0) + reach_mm + self.edge_mm - self.origin) / self.spacing + 1
        return self.patch(*(np.clip(corner, 0, self.size).astype(int).tolist() for corner in (low, high)))

    def slabs(self) -> Iterator[_Patch]:
        """Yield the scan in pieces that fit the processor's cache."""
        columns, rows, slices = self.size
        step = max(1, SLAB_VOXELS // (columns * rows))
        for first in range(0, slices, step):
            yield self.patch((0, 0, first), (columns, rows, min(first + step, slices)))

    def image(self, array: np.ndarray) -> sitk.Image:
        image = sitk.GetImageFromArray(array)
        image.SetSpacing(self.spacing.tolist())
        image.SetOrigin(self.origin.tolist())
        return image


def _ellipsoid(axes: Sequence[np.ndarray], centre: Sequence[float], radii: Sequence[float]) -> np.ndarray:
    """Given two axes, this is an elliptic cylinder."""
    squares = sum(((axis - middle) / radius) ** 2 for axis, middle, radius in zip(axes, centre, radii, strict=True))
    return (np.sqrt(squares) - 1) * min(radii)


def _tube(axes: Sequence[np.ndarray], tube: Tube) -> np.ndarray:
    start, end, radius = tube
    offsets = [axis - float(first) for axis, first in zip(axes, start, strict=True)]
    steps = (end - start).tolist()
    along = sum(offset * step for offset, step in zip(offsets, steps, strict=True)) / sum(s * s for s in steps)
    along = np.clip(along, 0, 1)
    return np.sqrt(sum((offset - along * step) ** 2 for offset, step in zip(offsets, steps, strict=True))) - radius


def _chain(points: Sequence, radius_mm: float) -> list[Tube]:
    return [(start, end, radius_mm) for start, end in pairwise(np.array(points, float))]


def _blend(first: np.ndarray, second: np.ndarray, width_mm: float) -> np.ndarray:
    """Return the union of two shapes, with the crease between them filled."""
    overlap = np.maximum(width_mm - np.abs(first - second), 0)
    return np.minimum(first, second) - overlap * overlap / (4 * width_mm)


def _curve(along: np.ndarray, knots: Sequence[float], values: Sequence[float]) -> np.ndarray:
    return np.interp(along, knots, values).astype(np.float32)


def _rib_cage(axes: Axes) -> np.ndarray:
    """Return the inside of the chest wall: a barrel that narrows and leans back towards the apices."""
    x, y, z = axes
    height = np.maximum(z + 70, 0) / 210
    forward = y - 26 * height**2
    across = np.abs(x / 146) ** 2.6 + np.abs(forward / (100 - 12 * height)) ** 2.6
    scale = (across + height**2.3) ** 0.4 + 1e-6
    return (1 - 1 / scale) * np.sqrt(x**2 + forward**2 + (170 * height) ** 2 + 1)


def _spine_y(z: np.ndarray) -> np.ndarray:
    return 60 - 14 * ((z + 10) / 150) ** 2


def _heart(axes: Axes) -> np.ndarray:
    """Its apex points left, forward and down."""
    x, y, z = axes
    leftward = x - HEART_CENTRE[0]
    return _ellipsoid((x, y + 0.22 * leftward, z + 0.2 * leftward), HEART_CENTRE, (66, 54, 52))


def _diaphragm(axes: Axes) -> np.ndarray:
    """Negative in the abdomen. The right dome is the higher, and both fall to deep posterior recesses."""
    x, y, z = axes
    top = -71 - 8 * np.tanh(x / 40)
    outward = np.maximum(np.abs(x) - 62, 0.4 * (62 - np.abs(x)))
    height = top - 46 * (outward / 84) ** 2 - 58 * ((y + 28) / 122) ** 2
    return 0.8 * (z - height)


def _mediastinum(axes: Axes) -> np.ndarray:
    x, y, z = axes
    half_width = _curve(y, (-85, -62, -35, 5, 28, 55, 85, 110), (3, 5, 23, 21, 13, 21, 22, 40))
    neck = _curve(z, (85, 135), (0, 1)) * _curve(y, (-20, 30), (24, 0))
    septum = np.abs(x - 2) - half_width - neck
    aorta = _ellipsoid((x, y), (23, 38), (15, 15)) + np.maximum(z - 60, 0)
    arch = _ellipsoid(axes, (16, 8, 70), (21, 42, 20))
    hila = np.minimum(*(_ellipsoid(axes, (0.7 * hx, hy, hz), (19, 17, 26)) for hx, hy, hz in HILA.values()))
    return _blend(_blend(septum, np.minimum(np.minimum(aorta, arch), hila), 8), _heart(axes) - 3, 22)


def _lungs(axes: Axes, cage: np.ndarray, diaphragm: np.ndarray) -> np.ndarray:
    return -_blend(_blend(-cage, _mediastinum(axes), 16), diaphragm, 8)


def _paint_body(scan: _Scan) -> np.ndarray:
    """Paint all but the airways and what lies in the lungs, and return the lungs' labels."""
    labels = np.zeros(scan.hu.shape, np.uint8)
    for slab in scan.slabs():
        x, y, _ = slab.axes
        cage, diaphragm = _rib_cage(slab.axes), _diaphragm(slab.axes)
        _paint_wall(slab, cage)
        _paint_organs(slab, cage, diaphragm)
        _paint_bones(slab, cage)
        lungs = _lungs(slab.axes, cage, diaphragm)
        slab.paint(lungs, PARENCHYMA_HU + 0.25 * y)  # the dependent lung is denser
        labels[slab.where] = (lungs < 0) * np.where(x < 2, np.uint8(1), np.uint8(2))
    for tube in _chain(AORTA, AORTA_RADIUS_MM):
        patch = scan.around(tube[:2], AORTA_RADIUS_MM)
        patch.paint(np.where(labels[patch.where], np.inf, _tube(patch.axes, tube)), BLOOD_HU)
    return labels


def _paint_wall(slab: _Patch, cage: np.ndarray) -> None:
    x, y, z = slab.axes
    front, back = _curve(z, (-60, 20, 90, 168), (-126, -120, -92, -48)), _curve(z, (40, 168), (125, 104))
    half_depth = (back - front) / 2
    skin = ((np.abs(x / 176) ** 2.8 + np.abs((y - back + half_depth) / half_depth) ** 2.8) ** (1 / 2.8) - 1) * 125
    slab.paint(np.maximum(np.abs(y - 136 + (x / 60) ** 2) - 2.5, np.abs(x) - 170), TABLE_HU)
    slab.paint(skin, MUSCLE_HU)
    slab.paint(skin + 2, FAT_HU)
    slab.paint(skin + 10, MUSCLE_HU)
    slab.paint(np.maximum(np.abs(cage - 24) - 2.5, skin + 10), FAT_HU)
    slab.paint(cage - 2, FAT_HU)


def _paint_organs(slab: _Patch, cage: np.ndarray, diaphragm: np.ndarray) -> None:
    x, _, z = slab.axes
    if z.min() > 25:
        return
    slab.paint(np.maximum(_heart(slab.axes), cage), BLOOD_HU)
    abdomen = np.maximum(diaphragm, cage)
    slab.paint(abdomen, MUSCLE_HU)
    slab.paint(np.maximum(abdomen + 4, 15 - x), FAT_HU)
    slab.paint(np.maximum(abdomen + 4, x - 15), LIVER_HU)
    stomach = _ellipsoid(slab.axes, (66, -24, -121), (38, 40, 32))
    slab.paint(stomach, TUMOUR_HU)
    slab.paint(np.maximum(stomach + 5, slab.axes[1] + 26), ROOM_AIR_HU)


def _paint_bones(slab: _Patch, cage: np.ndarray) -> None:
    x, y, z = slab.axes
    off_rib = np.abs((z - 0.42 * y) % RIB_PITCH_MM - RIB_PITCH_MM / 2)
    ribs = np.maximum(_ellipsoid((cage, off_rib), (7, 0), (4.5, 7)), z - 0.42 * y - 135)
    slab.paint(ribs, np.where((y < 0) & (np.abs(x) < 60), np.float32(CARTILAGE_HU), np.float32(BONE_HU)))
    sternum = np.maximum(_ellipsoid((x, cage), (0, 8), (16, 6)), np.maximum(np.abs(z - 15) - 90, y))
    behind = y - _spine_y(z)
    vertebrae = _ellipsoid((x, behind), (0, 0), (17, 16))
    arches = np.minimum(_ellipsoid((x, behind), (0, 25), (14, 13)), _ellipsoid((x, behind), (0, 43), (4, 11)))
    bone = np.minimum(np.minimum(vertebrae, arches), sternum)
    slab.paint(bone, BONE_HU)
    slab.paint(bone + 2.5, MARROW_HU)
    slab.paint(np.maximum(vertebrae - 1, np.abs(z % VERTEBRA_PITCH_MM - 12) - 2.5), CARTILAGE_HU)
    slab.paint(_ellipsoid((x, behind), (0, 24), (8, 8)), TUMOUR_HU)


def _tree(start: np.ndarray, ends: np.ndarray) -> Iterator[Tube]:
    """Branches that halve the region which they supply, with radii by Murray's cube law."""
    fork = start + (0.42 if len(ends) > 1 else 0.8) * (ends.mean(axis=0) - start)
    yield start, fork, 0.74 * len(ends) ** (1 / 3)
    if len(ends) > 1:
        for half in np.array_split(ends[ends[:, np.ptp(ends, axis=0).argmax()].argsort()], 2):
            yield from _tree(fork, half)


def _paint_vessels(
    scan: _Scan, lungs: np.ndarray, nodules: Sequence[PhantomNodule], random: np.random.Generator
) -> None:
    """The trees do not depend on the spacing, and keep clear of the nodules so that their size is known."""
    points = (random.random((20 * 2 * VESSEL_ENDS, 3)) - 0.5) * FIELD_OF_VIEW_MM
    axes = (points[:, 0], points[:, 1], points[:, 2])
    points = points[_lungs(axes, _rib_cage(axes), _diaphragm(axes)) < -3]
    centres = np.reshape([nodule.centre_lps for nodule in nodules], (-1, 3)).T
    clearance_mm = np.array([nodule.diameter_mm / 2 + 3 for nodule in nodules])
    for hilum in HILA.values():
        ends = points[points[:, 0] * hilum[0] > 0][:VESSEL_ENDS]
        for tube in _tree(np.add(hilum, (0, -11, -4)), ends):
            if (_tube(list(centres), tube) > clearance_mm).all():
                patch = scan.around(tube[:2], tube[2])
                patch.paint(np.where(lungs[patch.where], _tube(patch.axes, tube), np.inf), BLOOD_HU)


def _paint_airways(scan: _Scan) -> np.ndarray:
    tubes = _chain([(0, -6, 175), CARINA], 8.5)
    for hilum in HILA.values():
        outward = np.sign(hilum[0])
        tubes += _chain([CARINA, hilum], 6.0)
        for x, y, z in ((20, 2, 26), (24, -24, -10), (16, 18, -34)):
            lobar = np.add(hilum, (outward * x, y, z))
            tubes += _chain([hilum, lobar], 3.4)
            for turn in (-8, 8):
                tubes += _chain([lobar, lobar + np.array((outward * (0.5 * x + turn), 0.5 * y, 0.5 * z))], 1.8)
    patches = [scan.around(tube[:2], tube[2] + 2) for tube in tubes]
    distances = [_tube(patch.axes, tube) for patch, tube in zip(patches, tubes, strict=True)]
    lumen = np.zeros(scan.hu.shape, bool)
    for patch, distance in zip(patches, distances, strict=True):
        patch.paint(distance - 1.6, MUSCLE_HU)
    for patch, distance in zip(patches, distances, strict=True):
        patch.paint(distance, ROOM_AIR_HU)
        lumen[patch.where] |= distance < 0
    return lumen


def _paint_mass(scan: _Scan) -> np.ndarray:
    radius = MASS_DIAMETER_MM / 2
    patch = scan.around([MASS_CENTRE], radius)
    ball, cage = _ellipsoid(patch.axes, MASS_CENTRE, (radius,) * 3), _rib_cage(patch.axes)
    # It reaches past the pleura by the width of an edge, or a dark line of partial volume would part it from the wall.
    patch.paint(np.maximum(ball, cage - patch.edge_mm), TUMOUR_HU)
    mass = np.zeros(scan.hu.shape, bool)
    mass[patch.where] = ball < 0
    return mass


def _paint_nodule(scan: _Scan, nodule: PhantomNodule) -> None:
    patch = scan.around([nodule.centre_lps], nodule.diameter_mm / 2)
    from_centre = _ellipsoid(patch.axes, nodule.centre_lps, (1, 1, 1)) + 1
    if nodule.solid_diameter_mm < nodule.diameter_mm:
        patch.paint(from_centre - nodule.diameter_mm / 2, GROUND_GLASS_HU)
    if nodule.solid_diameter_mm:
        patch.paint(from_centre - nodule.solid_diameter_mm / 2, TUMOUR_HU)
