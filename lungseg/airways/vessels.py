"""The vessels in the lungs: bright ridges that are curved across two axes and straight along the third.

Fissures and bronchial walls are curved across one axis only, and nodules across all three, so neither is taken.
"""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import SimpleITK as sitk

from lungseg.airways.region import lung_region, lungs_on
from lungseg.ct.from_labels import LungsChoice, as_lungs
from lungseg.ct.lobes.result import LobeResult
from lungseg.ct.result import LungResult
from lungseg.ct.segment import segment_lungs
from lungseg.imaging.box_mask import BoxMask, label_map
from lungseg.imaging.hounsfield import AERATED_HU, check_ct
from lungseg.imaging.mask_result import MaskResult
from lungseg.imaging.masks import dilate, erode
from lungseg.imaging.resample import blur, halve
from lungseg.imaging.runs import Runs
from lungseg.imaging.working_grid import native_mask
from lungseg.notices import Notice
from lungseg.progress import Progress, span
from lungseg.threads import both, one_blas_thread, side_by_side

LUNG_VESSELS = "lung_vessels"
RIDGES = "ridges of the Hessian"
_SIGMA = 0.9  # This much smoothing, in voxels, damps the noise and keeps a vessel of 1 mm.
_DENSEST_HU = 50  # Contrast agent must not make a vessel wider.
# The least curvature across a ridge, in HU per voxel squared, on cubes of 1, 2 and 4 mm. On the coarser two it is what
# a solid vessel of 3 and of 7 mm has. On the finest it is also kept clear of the noise.
_LEAST_CURVATURES = (16.0, 60.0, 80.0)
_NOISE_DEVIATIONS = 2.5  # Noise alone rarely curves so much.
_LEAST_CONTRAST_HU = 50  # Fainter ridges are the lung's own texture.
_PLEURA_MM = 2  # The chest wall brightens the lung this far in, and half a slice farther at the diaphragm.
_SMALLEST_PIECE_MM3 = 20  # A smaller piece that is joined to nothing is noise.
_CHUNK = 2**15  # So many voxels at a time stay in the processor's cache.
_AROUND = np.array([step for step in product((-1, 0, 1), repeat=3) if np.abs(step).sum() < 3])


@dataclass(frozen=True, eq=False)
class VesselResult(MaskResult):
    """The arteries and veins inside the lungs, which are not told apart."""

    method: str = RIDGES
    warnings: tuple[str, ...] = ()

    @property
    def mask(self) -> sitk.Image:
        """1 in the vessels and 0 elsewhere, on the input's grid."""
        return label_map(dict(enumerate(self.masks.values(), 1)), self.grid)

    @property
    def volume_ml(self) -> float:
        return sum(self.volumes_ml.values(), 0.0)

    def volumes_by_lobe_ml(self, lobes: LobeResult) -> dict[str, float]:
        """Return the volume in each lobe that is there, under keys such as "right_upper_lobe"."""
        counts = {
            key: sum(int(np.count_nonzero(np.logical_and(*lobe.overlap(each)))) for each in self.masks.values())
            for key, lobe in lobes.on_grid(self.grid).masks.items()
        }
        return {key: count * self.grid.voxel_mm3 / 1000 for key, count in counts.items()}


@one_blas_thread()
def segment_vessels(
    image: sitk.Image, lungs: LungsChoice | None = None, *, progress: Progress | None = None
) -> VesselResult:
    """Segment the arteries and veins inside the lungs, from about 1 mm wide, as one mask.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units, in any orientation, with or without contrast agent.
    lungs
        A result of ``segment_lungs`` or ``read_labels``, or a label map. None segments them.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    VesselResult
        The mask on the grid of ``image``, and its volume. Masses and other dense lung are left out.

    Raises
    ------
    InputError
        For a small animal.
    """
    start = 0.5 if lungs is None else 0.0
    found = segment_lungs(image, progress=span(progress, 0.0, start)) if lungs is None else as_lungs(image, lungs)
    report = span(progress, start)
    report(0.0, "Finding the vessels")
    hu, grid = lung_region(check_ct(image)[0], found)
    inside = np.logical_or.reduce(lungs_on(grid, found))
    if dense := found.masks.get("recovered"):
        inside &= ~grid.read_mask(dense.voxels, found.grid.cropped(dense.box))
    report(0.3, "Finding the vessels")
    vessels = vessel_voxels(hu, inside, found.grid.voxel_mm)
    report(0.8, "Drawing the vessels")
    mask = native_mask(vessels, grid, found.grid, 0.0, lambda values, _: values >= 0.5)
    _keep_in_lungs(mask, found)
    report(1.0, "Done")
    warnings = found.warnings
    if found.is_largely_dense:
        warnings += (Notice("Much of the lungs is dense, and the vessels there are missing.", "hidden-vessels"),)
    return VesselResult(found.grid, {LUNG_VESSELS: mask.tight()} if mask.voxels.any() else {}, RIDGES, warnings)


def vessel_voxels(hu: np.ndarray, inside: np.ndarray, slice_mm: float) -> np.ndarray:
    """Return the vessels among the voxels ``inside``, on cubes of 1 mm."""
    if not inside[::2, ::2, ::2].any():
        return np.zeros_like(inside)
    lung_hu = np.median(hu[::2, ::2, ::2][inside[::2, ::2, ::2]])
    # With lung in place of the chest wall, a vessel at the pleura or the hilum is a ridge like any other.
    core = erode(erode(inside, _PLEURA_MM), round(slice_mm / 2), axes=(0,))
    filled = np.where(core, np.minimum(hu, np.float32(_DENSEST_HU)), lung_hu)
    narrow, near_wide = both(lambda: _narrow(filled, core, lung_hu), lambda: _near_wide(filled, lung_hu))
    runs = Runs.of((narrow | (near_wide & (hu > AERATED_HU))) & inside)
    return runs.paint(runs.sizes[runs.labels] >= _SMALLEST_PIECE_MM3)


def _narrow(hu: np.ndarray, inside: np.ndarray, lung_hu: float) -> np.ndarray:
    """Return each ridge out to about half its height, since a narrow vessel never reaches the density of blood."""
    smooth = blur(hu, _SIGMA)
    bends = np.diff(smooth[::4, ::4], 2)[inside[::4, ::4, 1:-1]]
    noise = 1.48 * float(np.median(np.abs(bends))) if bends.size else 0.0
    at, curvatures = _ridges(smooth, lung_hu, max(_LEAST_CURVATURES[0], _NOISE_DEVIATIONS * noise))
    vessels, flat = np.zeros(hu.size, bool), smooth.ravel()
    least = flat[at] - 0.55 * curvatures
    for step in _AROUND @ _strides(hu):
        vessels[(at + step)[flat[at + step] > least]] = True
    return vessels.reshape(hu.shape)


def _near_wide(hu: np.ndarray, lung_hu: float) -> np.ndarray:
    """Return the voxels around the ridges of two coarser grids."""
    levels = [halve(hu)]
    levels.append(halve(levels[0]))
    near = np.zeros([(size + 1) // 2 for size in levels[1].shape], bool)
    for level, least in zip(levels[::-1], _LEAST_CURVATURES[:0:-1], strict=True):
        ridges = np.zeros(level.shape, bool)
        ridges.ravel()[_ridges(blur(level, _SIGMA), lung_hu, least)[0]] = True
        near = _doubled(near, level.shape) | dilate(ridges)
    return _doubled(near, hu.shape)


def _ridges(smooth: np.ndarray, lung_hu: float, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of the voxels on a ridge, and the lesser curvature across it."""
    is_bright = np.zeros(smooth.shape, bool)
    is_bright[1:-1, 1:-1, 1:-1] = smooth[1:-1, 1:-1, 1:-1] > lung_hu + _LEAST_CONTRAST_HU
    flat, strides, bright = smooth.ravel(), _strides(smooth), np.flatnonzero(is_bright)

    def among(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = at[6 * flat[at] - sum(flat[at + step] + flat[at - step] for step in strides) > 1.5 * least]
        ahead, behind = flat[at + strides[:, None]], flat[at - strides[:, None]]
        mixed = [
            (flat[at + a - b] + flat[at - a + b] - flat[at + a + b] - flat[at - a - b]) / 4
            for a, b in combinations(strides, 2)
        ]
        most, middle, along = _eigenvalues(2 * flat[at] - ahead - behind, np.array(mixed))
        # The flank of a nodule is curved like a ridge too, but it slopes.
        is_crest = np.linalg.norm(ahead - behind, axis=0) / 2 < 0.8 * middle
        is_ridge = is_crest & (middle > np.maximum(least, 0.3 * most)) & (along < 0.55 * middle)
        return at[is_ridge], middle[is_ridge]

    found = side_by_side(among, np.array_split(bright, len(bright) // _CHUNK + 1))
    return np.concatenate([each[0] for each in found]), np.concatenate([each[1] for each in found])


def _eigenvalues(diagonal: np.ndarray, mixed: np.ndarray) -> np.ndarray:
    """Return those of symmetric 3x3 matrices, largest first, by Smith's closed form. ``mixed`` is (01, 02, 12)."""
    mean = diagonal.mean(axis=0)
    (a, b, c), (d, e, f) = diagonal - mean, mixed
    spread = np.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6) + np.float32(1e-6)
    determinant = a * (b * c - f * f) - d * (d * c - e * f) + e * (d * f - b * e)
    angle = np.arccos((determinant / (2 * spread**3)).clip(-1, 1)) / 3
    return mean + 2 * spread * np.cos(angle + np.array([[0], [-2 * np.pi / 3], [2 * np.pi / 3]], np.float32))


def _strides(array: np.ndarray) -> np.ndarray:
    return np.array([array[0].size, array.shape[2], 1])


def _doubled(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return mask.repeat(2, 2).repeat(2, 1).repeat(2, 0)[*map(slice, shape)]


def _keep_in_lungs(mask: BoxMask, lungs: LungResult) -> None:
    outside = BoxMask.union([mask])
    for lung in lungs.lung_masks:
        outside.remove(lung)
    mask.remove(outside)
    if dense := lungs.masks.get("recovered"):
        mask.remove(dense)
