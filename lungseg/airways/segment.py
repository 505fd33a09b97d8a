"""The airway tree of a chest CT."""

from collections.abc import Iterator, Sequence

import numpy as np
import SimpleITK as sitk

from lungseg.airways.branches import branches_of, draw_centre_lines
from lungseg.airways.naming import MAIN_BRONCHI, name_branches
from lungseg.airways.network import follow_lumen, shipped_network
from lungseg.airways.region import bounds_of, lung_region
from lungseg.airways.result import AIRWAY_TREE, NETWORK, AirwayResult, Branch
from lungseg.airways.skeleton import trace
from lungseg.ct.from_labels import LungsChoice, plain_lungs
from lungseg.ct.lobes.anatomy import LOBES, in_words
from lungseg.ct.result import LUNG_KEYS, LungResult
from lungseg.ct.segment import segment_lungs
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import check_ct
from lungseg.imaging.masks import largest_component
from lungseg.imaging.working_grid import native_mask
from lungseg.learning.unet import UNet
from lungseg.notices import Notice
from lungseg.progress import Progress, span
from lungseg.threads import one_blas_thread

ABOVE_LUNGS_MM = 10.0
"""The tree begins this far above the lungs, which is below the larynx."""
_THICKEST_THIN_SLICE_MM = 1.5  # Thicker slices blur the lumen of the small bronchi away.
# The network was taught that missing a narrow airway is worse than inventing one, so it draws them too wide.
_WALL_LOGIT = 1.3
_WALL_HU = -700  # The ridge is too thin to reach the density of tissue.
_NO_TRACHEA = Notice("The scan shows no trachea, so the airways could not be followed.", "no-trachea")


def segment_airways(
    image: sitk.Image, lungs: LungsChoice | None = None, *, progress: Progress | None = None
) -> AirwayResult:
    """Segment the lumen of the airways from the trachea outwards, and name the bronchi down to the lobes.

    Parameters
    ----------
    image
        A 3D CT in Hounsfield units, in any orientation. Slices up to 1.25 mm show the most.
    lungs
        A result of ``segment_lungs`` or ``read_labels``, or a label map. None segments them.
    progress
        Gets the fraction done and the step's name, and may raise ``Cancelled``.

    Returns
    -------
    AirwayResult
        The mask on the grid of ``image``, in one piece, and the branches with their centre lines. Both are empty,
        with a warning, if the scan shows no trachea.

    Raises
    ------
    InputError
        For a small animal.
    """
    start = 0.4 if lungs is None else 0.0
    found = segment_lungs(image, progress=span(progress, 0.0, start)) if lungs is None else plain_lungs(image, lungs)
    return airways_with(check_ct(image)[0], found, shipped_network(), span(progress, start))


@one_blas_thread()
def airways_with(image: sitk.Image, lungs: LungResult, network: UNet, report: Progress) -> AirwayResult:
    """Do as ``segment_airways`` does with every part given, so that other networks can be scored."""
    report(0.0, "Finding the trachea")
    hu, grid = lung_region(image, lungs, ABOVE_LUNGS_MM)
    bounds = bounds_of(hu, grid, lungs)
    if not len(bounds.seeds):
        return AirwayResult(lungs.grid, {}, warnings=(*lungs.warnings, _NO_TRACHEA))
    caution = caution_for(lungs.grid)
    indices, logits = follow_lumen(network, hu, bounds, caution, span(report, 0.1, 0.95))
    report(0.8, "Finding the branches")
    skeleton = trace(indices, logits, bounds.seeds[-1], _WALL_LOGIT - caution)
    branches = name_branches(branches_of(skeleton, grid))
    mask = _native_lumen(indices[skeleton.lumen], grid, lungs.grid, branches)
    report(1.0, "Done")
    warnings = (*lungs.warnings, *_warnings(branches, lungs))
    return AirwayResult(lungs.grid, {AIRWAY_TREE: mask}, branches, _carina(branches, hu, grid), NETWORK, warnings)


def caution_for(grid: Grid) -> float:
    """Return by how much to lower the log odds. On thick slices the air beside a vessel looks more like an airway."""
    return float(np.interp(grid.voxel_mm, (_THICKEST_THIN_SLICE_MM, 2.5), (0.3, 1.3)))


def _native_lumen(indices: np.ndarray, grid: Grid, native: Grid, branches: Sequence[Branch]) -> BoxMask:
    low = indices.min(axis=0) - 2
    lumen = np.zeros(indices.max(axis=0) - low + 3, np.float32)
    lumen[*(indices - low).T] = 1
    part = Grid.isotropic(lumen.shape, grid.to_lps(low), grid.voxel_mm)
    mask = native_mask(lumen, part, native, 0.0, lambda values, _: values >= 0.5)
    draw_centre_lines(branches, mask, native)
    return BoxMask(largest_component(mask.voxels), mask.box).tight()


def _carina(branches: Sequence[Branch], hu: np.ndarray, grid: Grid) -> np.ndarray | None:
    """Return where a line from the trachea's fork, midway between the main bronchi, meets the wall."""
    lines = [[each.centre_line_lps for each in branches if each.name == name] for name in MAIN_BRONCHI.values()]
    if not all(lines):
        return None
    fork = lines[0][0][0]
    ways = [np.vstack(each)[:20][-1] - fork for each in lines]
    way = np.sum([each / np.linalg.norm(each) for each in ways], axis=0)
    points = fork + np.arange(0, 25, 0.5)[:, None] * way / np.linalg.norm(way)
    return points[(grid.sample(hu, points) > _WALL_HU).argmax()]


def _warnings(branches: Sequence[Branch], lungs: LungResult) -> Iterator[str]:
    if (thickest := lungs.grid.voxel_mm) > _THICKEST_THIN_SLICE_MM:
        yield Notice(
            f"Slices of {thickest:.3g} mm hide the smaller airways, so the tree is short.", "short-airway-tree"
        )
    supplied = {each.lobe for each in branches}
    sought = [lobe for lobe in LOBES if LUNG_KEYS[LOBES[lobe].side] in lungs.masks]
    if missing := [in_words(lobe) for lobe in sought if lobe not in supplied]:
        text = f"No bronchus was found to these lobes: {', '.join(missing)}."
        yield Notice(f"{text} It may be blocked, resected or too faint.", "missing-bronchus")
