"""Following tumours through the phases of a 4D CT, by the deformable registration of ``register``.

``register`` leaves masses out, since they change between visits. Within one breath they do not, so here the tumour
and the lung around it are what is matched. The ribs and muscles are not, since the lung slides along them.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from lungseg.ct.result import LungResult
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Box, Grid
from lungseg.imaging.hounsfield import AIR_HU, SOFT_TISSUE_HU, check_ct
from lungseg.imaging.interpolation import interpolate
from lungseg.imaging.mask_geometry import around, on_box
from lungseg.imaging.masks import dilate, erode
from lungseg.imaging.resample import blur, halve, resample
from lungseg.imaging.visit import VisitHeader, header_of
from lungseg.imaging.working_grid import to_working_grid
from lungseg.notices import Notice
from lungseg.planning.phases import Phase, check_phase, doubted
from lungseg.progress import Progress
from lungseg.study.deformation import Deformation, Stage, deep_values, fit_to_textures
from lungseg.study.texture import FINEST_VOXEL_MM, Texture, pattern
from lungseg.threads import one_blas_thread, side_by_side, thread_count

SAME_PATIENT_FROM, SURE_FROM = 0.5, 0.75
"""The agreements below which a phase does not look like the CT's patient, and a tumour's place in it is in doubt."""
_FARTHEST_MM = (36.0, 16.0, 12.0)
"""How far a tumour is sought along z, y and x. Breathing seldom moves one by more than 3 cm."""
_MATCHED_MM = 24.0
"""So much lung around a tumour is matched with it."""
_ROOM_MM = 12.0
"""The motion is kept this far around a tumour, so that its outline can be corrected without the phases."""
_LEAST_CONTRAST_HU = (25.0, 12.0)  # One for each scale. The coarser has less noise.
_STAGES = (Stage(1, 3, 100, 6), Stage(0, 4, 30, 8))
_MOST_POINTS = 2000  # So many give a steady mean, whatever the tumour's size.
_LEAST_LEVEL = 0.3
"""A mask that keeps its volume only below this level is leaving the scan."""
_STILL_MM = 0.05  # Even a fixed tumour's surroundings move more, so the phases are copies.


@dataclass(frozen=True, eq=False)
class Track:
    """How the tissue around one tumour moves."""

    nodes: Grid
    offsets_mm: np.ndarray
    """For each phase, the x, y and z of the way from each node of the CT to the same tissue in that phase."""

    def deformation(self, phase: int) -> Deformation:
        return Deformation(np.eye(4), self.nodes, self.offsets_mm[phase].astype(np.float32))

    def shifts_mm(self, mask: BoxMask, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Return the centre of a mask of the CT, and how far that has moved in each phase."""
        points = grid.cropped(mask.box).to_lps(np.argwhere(mask.voxels))
        some = np.random.default_rng(0).choice(points, _MOST_POINTS)
        shifts = [(self.deformation(each).forward(some) - some).mean(axis=0) for each in range(len(self.offsets_mm))]
        return points.mean(axis=0), np.array(shifts)

    def carried(self, mask: BoxMask, grid: Grid, phase: int) -> BoxMask:
        """Return a mask of the CT as it lies in a phase. It may be empty, if it has left the scan."""
        deformation, own = self.deformation(phase), grid.cropped(mask.box)
        ways = grid.to_indices(grid.origin_lps + deformation.offsets_mm.reshape(3, -1).T)
        starts = np.floor([each.start for each in mask.box] + ways.min(axis=0)).clip(0, np.array(grid.shape) - 1)
        stops = np.ceil([each.stop for each in mask.box] + ways.max(axis=0)).clip(starts + 1, grid.shape)
        box = tuple(map(slice, starts.astype(int).tolist(), stops.astype(int).tolist()))
        there, steps = grid.cropped(box), self.nodes.voxel_mm / 2 / grid.spacing_mm
        coarse = np.moveaxis(np.indices(tuple(np.ceil(there.shape / steps).astype(int) + 1)), 0, -1) * steps
        sources = own.to_indices(deformation.backward(there.to_lps(coarse).reshape(-1, 3))).T.reshape(
            3, *coarse.shape[:3]
        )
        centres = [np.arange(size) / step for size, step in zip(there.shape, steps, strict=True)]
        # The blurred half lets the outline change between slices, where the mask alone would jump by whole ones.
        padded = np.pad(mask.voxels, 3)
        level = interpolate(padded + blur(padded, 1.0), np.stack([resample(each + 3, centres) for each in sources]))
        # Blurring would shrink a small nodule, and a tumour keeps its volume.
        count = min(int(np.count_nonzero(mask.voxels)), level.size)
        least = np.partition(level.ravel(), -count)[-count]
        return BoxMask(level >= least if _LEAST_LEVEL < least <= 1 else level > 1, box)


@dataclass(frozen=True, eq=False)
class Breathing:
    """What a study keeps of a 4D CT. It holds none of the phases' voxels."""

    grid: Grid = field(repr=False)
    phases: tuple[str, ...]
    tracks: tuple[Track, ...] = field(repr=False)
    warnings: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> object:
        return self.phases, [zlib.crc32(each.offsets_mm.tobytes()) for each in self.tracks]

    def track_of(self, mask: BoxMask, grid: Grid) -> Track | None:
        """Return the motion around a mask, or None if it was not followed or the CT has been moved since."""
        if not grid.upright()[0].matches(self.grid.upright()[0]):
            return None
        corners = grid.cropped(mask.box).corners_lps
        holding = (each for each in self.tracks if each.nodes.holds(corners).all())
        middle = corners.mean(axis=0)
        return min(
            holding, key=lambda e: float(np.linalg.norm(e.nodes.corners_lps.mean(axis=0) - middle)), default=None
        )


@one_blas_thread()
def follow(
    image: sitk.Image,
    header: VisitHeader,
    lungs: LungResult | None,
    tumours: Mapping[str, BoxMask],
    phases: Sequence[Phase],
    insist: bool,
    progress: Progress,
) -> Breathing:
    """Register the surroundings of each named tumour of a CT to each phase. Only one phase is in memory at a time."""
    grid, image = Grid.of(image), check_ct(image)[0]
    regions = [_Region(image, lungs, each) for each in tumours.values()]
    warnings, fits, waiting = list[str](), list[list[tuple[Deformation, float]]](), list[list[list[Texture]]]()
    for index, phase in enumerate(phases):
        progress(index / len(phases), f"Following the tumour into phase {phase.name}")
        scan = phase.near(np.concatenate([each.part.corners_lps for each in regions])).read().image
        headers, (scan, notes) = (header, header_of(scan)), check_ct(scan)
        warnings += check_phase(phase.name, scan, grid, headers, insist)
        warnings += [e.about(f"Phase {phase.name}") for e in map(Notice.of, notes) if e.code == "missing-slices"]
        waiting.append([each.textures(scan) for each in regions])
        del scan
        if len(waiting) == thread_count() or index == len(phases) - 1:
            fits += side_by_side(lambda seen: [each.fit(e) for each, e in zip(regions, seen, strict=True)], waiting)
            for done in range(len(fits) - len(waiting), len(fits)):
                warnings += _doubts(phases[done].name, list(tumours), [each for _, each in fits[done]], insist)
            waiting = []
    tracks = tuple(region.track([each[index][0] for each in fits]) for index, region in enumerate(regions))
    if max(np.abs(each.offsets_mm).max() for each in tracks) < _STILL_MM:
        warnings.append(Notice("The phases do not differ from the CT, so the ITV holds no motion.", "no-motion"))
    return Breathing(grid, tuple(each.name for each in phases), tracks, tuple(warnings))


def _doubts(phase: str, names: Sequence[str], agreements: Sequence[float], insist: bool) -> Iterator[str]:
    if max(agreements) < SAME_PATIENT_FROM:
        found = f"agreement {max(agreements):.2f}, where the phases of one scan reach {SAME_PATIENT_FROM}"
        yield from doubted(
            f"Phase {phase} does not look like this patient's: the lungs do not match ({found}).", insist
        )
    for name, agreement in zip(names, agreements, strict=True):
        if agreement < SURE_FROM:
            yield Notice(f"{name} matches poorly in phase {phase}. Check the ITV there.", f"poor-phase-{phase}")


class _Region:
    """The part of the CT in which one tumour may move."""

    def __init__(self, image: sitk.Image, lungs: LungResult | None, tumour: BoxMask) -> None:
        native = Grid.of(image)
        self.part = native.cropped(around(tumour.box, native, _MATCHED_MM + max(_FARTHEST_MM)))
        self._kept = native.cropped(around(tumour.box, native, _ROOM_MM)).corners_lps
        plain = self.textures(image)
        grid = plain[0].grid
        own = dilate(grid.read_mask(dilate(np.pad(tumour.voxels, 1)), _padded(native, tumour.box)))
        box = around(tumour.box, native, _MATCHED_MM)
        lung = on_box(list(lungs.lung_masks), box).voxels if lungs else np.ones(native.cropped(box).shape, bool)
        lung = grid.read_mask(lung, native.cropped(box)) & dilate(own, int(_MATCHED_MM / FINEST_VOXEL_MM))
        matched, deep = erode(lung) | own, erode(lung, 3) | own
        self._fixed = [
            replace(plain[0], is_near_lung=matched, is_deep=deep),
            replace(plain[1], is_near_lung=halve(matched.view(np.uint8)) > 0.4),
        ]
        self._own = halve(dilate(own).view(np.uint8)) > 0
        self._region = grid.cropped(BoxMask(matched, tuple(slice(0, size) for size in grid.shape)).tight().box)

    def textures(self, scan: sitk.Image) -> list[Texture]:
        """Return this part of a scan at two scales. Bone looks like any other tissue."""
        corners = np.rint(Grid.of(scan).to_indices(self.part.corners_lps)).astype(int)
        box = tuple(map(slice, corners.min(axis=0).tolist(), (corners.max(axis=0) + 1).tolist()))
        hu, grid = to_working_grid(scan[box[::-1]], FINEST_VOXEL_MM)
        tissue, found = hu.clip(AIR_HU, SOFT_TISSUE_HU), list[Texture]()
        for least_hu in _LEAST_CONTRAST_HU:
            if found:
                tissue, grid = halve(tissue), grid.halved()
            everywhere = np.ones(grid.shape, bool)
            values = pattern(tissue, everywhere.astype(np.float32), least_hu)
            found.append(Texture(grid, values, everywhere, everywhere, everywhere))
        return found

    def fit(self, moving: list[Texture]) -> tuple[Deformation, float]:
        """Return the deformation into a phase, and how well the lung around the tumour then agrees, up to 1."""
        start = Deformation.of_affine(self._shift(moving[1]), self._region)
        found = fit_to_textures(start, self._region, self._fixed, moving, _STAGES)
        first, second = deep_values(found, self._fixed[0], moving[0])
        return found, float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))

    def track(self, deformations: Sequence[Deformation]) -> Track:
        low, step_mm = self._kept.min(axis=0), deformations[0].nodes.voxel_mm
        nodes = Grid.isotropic(np.ceil(np.ptp(self._kept, axis=0)[::-1] / step_mm) + 1, low, step_mm)
        points = nodes.to_lps(np.indices(nodes.shape).reshape(3, -1).T)
        offsets = [(each.forward(points) - points).T.reshape(3, *nodes.shape) for each in deformations]
        return Track(nodes, np.array(offsets, np.float16))

    def _shift(self, moving: Texture) -> np.ndarray:
        """Try every shift by whole coarse voxels, since descending from none finds only what is near.

        The tumour counts as much as all the lung around it, which may move otherwise.
        """
        fixed, reach = self._fixed[1], np.rint(np.array(_FARTHEST_MM) / moving.grid.voxel_mm).astype(int)
        padded = np.pad(moving.values, [(each, each) for each in reach])
        shifts = np.indices(tuple(2 * reach + 1)).reshape(3, -1)
        scores = np.zeros(shifts.shape[1])
        for chosen in (fixed.is_near_lung, self._own):
            at = np.argwhere(chosen)
            at = at[:: len(at) // _MOST_POINTS + 1].T
            seen = padded.take(
                np.add.outer(*(np.ravel_multi_index(tuple(each), padded.shape) for each in (shifts, at)))
            )
            own = fixed.values[*at]
            scores += seen @ own / (np.linalg.norm(seen, axis=1) * np.linalg.norm(own) + 1e-6)
        ways = shifts.T - reach
        affine = np.eye(4)
        # Of equally good shifts, as along a wall without any texture, the shortest wins.
        affine[:3, 3] = ways[(scores - 0.002 * np.linalg.norm(ways, axis=1)).argmax()][::-1] * moving.grid.voxel_mm
        return affine


def _padded(grid: Grid, box: Box) -> Grid:
    """Return the grid of a box with one more voxel on each side, also beyond the scan."""
    part = grid.cropped(box)
    return replace(part, shape=tuple(size + 2 for size in part.shape), origin_lps=part.to_lps(np.full(3, -1)))
