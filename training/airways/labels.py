"""What is known of the airways in real scans. No person drew them: they are model-labelled."""

import numpy as np
import SimpleITK as sitk

from lungseg.airways.network import follow_lumen
from lungseg.airways.region import bounds_of, lung_region, lungs_on
from lungseg.airways.segment import ABOVE_LUNGS_MM, caution_for
from lungseg.airways.skeleton import trace
from lungseg.ct.result import LungResult
from lungseg.imaging.masks import closed, dilate, erode
from lungseg.imaging.resample import blur
from lungseg.learning.unet import UNet
from lungseg.progress import span
from training.airways.examples import LUMEN, THIN_SLICE_MM, UNKNOWN, LabelledScan
from training.airways.region_growing import grow_region, out_to_wall

TRAINING_SCANS = (
    "LIDC-IDRI-0293", "LIDC-IDRI-0513_png", "LIDC-IDRI-0646_png", "LIDC-IDRI-0745_png", "LIDC-IDRI-0001",
    "LIDC-IDRI-0003", "LIDC-IDRI-0012", "LIDC-IDRI-0028", "LIDC-IDRI-0021", "qin_LSC-0003", "qin_LSC-0028", "pd1_00003",
)  # fmt: skip
# Region growing finds every airway of this radius, so other air in which such a ball fits is lung.
_WIDEST_MISSED_MM = 3
# No airway can be seen this near the pleura, so all that is dark there is lung.
_RIND_MM = 14
_BEYOND_TREE_MM = 10  # An airway that the teacher missed mostly continues one that it found.


def labelled(image: sitk.Image, lungs: LungResult, teacher: UNet | None, caution: float = 0.0) -> LabelledScan:
    """Label a scan by region growing, and by the tree that a teacher finds with its log odds lowered by ``caution``.

    Narrow air is unknown wherever a further airway may be visible: near the tree, and on thin slices deep in the lungs.
    """
    hu, grid = lung_region(image, lungs, ABOVE_LUNGS_MM)
    bounds, lung = bounds_of(hu, grid, lungs), np.logical_or.reduce(lungs_on(grid, lungs))
    lumen, is_thin = out_to_wall(grow_region(blur(hu, 0.7), bounds.seeds), hu), lungs.grid.voxel_mm < THIN_SLICE_MM
    places = np.argwhere((lumen & ~erode(lumen))[::3, ::3, ::3]) * 3
    if teacher:
        indices, logits = follow_lumen(teacher, hu, bounds, 0.0, span(None))
        skeleton = trace(indices, logits - caution - caution_for(lungs.grid), bounds.seeds[-1])
        is_tree = skeleton.lumen & (hu[*indices.T] < -400)
        lumen[*np.vstack([indices[is_tree], skeleton.points.astype(int)]).T] = True
        # The teacher's leaks are shown too, so that its pupil learns that they are none.
        leaks = indices[~dilate(lumen, 3)[*indices.T] & (logits > 0)]
        places = np.vstack([places, skeleton.points.astype(int), leaks[:: len(leaks) // 500 + 1]])
    possible = dilate(lumen, _BEYOND_TREE_MM) & (lung | dilate(lumen, 3))
    if is_thin:
        inner = erode(closed(np.pad(lung[::2, ::2, ::2], 8), 7), _RIND_MM // 2)[8:-8, 8:-8, 8:-8]
        possible |= inner.repeat(2, 0).repeat(2, 1).repeat(2, 2)[*map(slice, hu.shape)]
    open_lung = dilate(erode(lung & (hu < -650) & ~dilate(lumen, 2), _WIDEST_MISSED_MM), _WIDEST_MISSED_MM)
    labels = np.where(lumen, np.uint8(LUMEN), (possible & (hu < -450) & ~open_lung) * np.uint8(UNKNOWN))
    in_lung = 4 * np.argwhere(lung[::4, ::4, ::4])
    return LabelledScan(hu.astype(np.int16), labels, lungs.grid.spacing_mm, places, in_lung)
