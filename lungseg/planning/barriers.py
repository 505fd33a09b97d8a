"""What a tumour does not spread into unseen: bone, the heart, the great vessels, and the air around the patient."""

import numpy as np
import SimpleITK as sitk

from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.result import LungResult
from lungseg.imaging.grid import Box
from lungseg.imaging.hounsfield import CALCIUM_HU, clean_hu, stored_offset
from lungseg.imaging.mask_geometry import on_box
from lungseg.imaging.masks import components, fill_holes
from lungseg.imaging.resample import blur

BARRIERS = ("vertebrae", "ribs", "spinal_canal", "heart", "aorta", "pulmonary_artery", "pulmonary_veins", "vena_cava")
# What is dense and smaller than this is noise, a clip or a calcified node.
_LEAST_BONE_MM3 = 300.0


def barriers_in(box: Box, image: sitk.Image, lungs: LungResult, anatomy: AnatomyResult) -> np.ndarray:
    """Return the barriers within a box of the scan.

    The anatomy has no sternum, scapula or clavicle, so whatever is as dense as bone outside the lungs counts too.
    """
    hu = blur(clean_hu(sitk.GetArrayViewFromImage(image)[box]), 0.7) - stored_offset(image)
    labels, sizes = components((hu > CALCIUM_HU) & ~on_box(lungs.lung_masks, box).voxels)
    bone = (sizes * anatomy.grid.voxel_mm3 >= _LEAST_BONE_MM3).take(labels)
    across = np.abs(anatomy.grid.axes_lps[:, 2]).argmax()
    bone = np.moveaxis(fill_holes(np.ascontiguousarray(np.moveaxis(bone, across, 0)), by_slice=True), 0, across)
    found = on_box(map(anatomy.masks.get, BARRIERS), box).voxels | bone
    if "body" in anatomy.masks:
        found |= ~on_box([anatomy.masks["body"]], box).voxels
    return found
